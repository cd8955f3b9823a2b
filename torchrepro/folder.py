"""The folder that a job's artifacts are saved in. It may hold other things, and it may have been used before."""

import fcntl
import hashlib
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from torchrepro_minify.contract.errors import BadInputError, quoted
from torchrepro_minify.intake import ARTIFACT_LIST, listed_artifacts

_RESULTS = ("report.json", "repro.py", "issue.md", "fix.patch")


class OutFolder:
    """Keeps a list of what it wrote, so that it removes an earlier job's artifacts and nothing else.

    Any other file that is in the way, such as a repro that the user has edited since, is renamed.
    """

    def __init__(self, path: Path, say: Callable[[str], None] = lambda _: None) -> None:
        self.path = path
        self._say = say
        self._is_held = False

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep other runs out. A folder that was made for this and stays empty is removed again."""
        if self._is_held:
            yield
            return
        is_new = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        with alone_at(self.path, os.O_RDONLY):
            self._is_held = True
            try:
                yield
            finally:
                self._is_held = False
                if is_new and not any(self.path.iterdir()):
                    self.path.rmdir()

    def check(self, source: Path) -> None:
        """Fail before the job, not after it, if its results could not be saved."""
        if source.parent.resolve() == self.path.resolve() and source.name in (*_RESULTS, *listed_artifacts(self.path)):
            raise BadInputError(f"The results would replace the input, {quoted(str(source))}.", "Choose another --out.")
        check_writable(self.path)

    def clear(self) -> None:
        self.save({})

    def save(self, artifacts: Mapping[str, bytes]) -> None:
        """Make these the folder's artifacts, in place of any earlier ones."""
        if odd := [name for name in artifacts if Path(name).name != name or name[:1] in "." or not name.isprintable()]:
            raise ValueError(f"{quoted(odd[0])} is not a plain file name, so it cannot be an artifact's.")
        with self.held():
            self._replace_with(artifacts)

    def _replace_with(self, artifacts: Mapping[str, bytes]) -> None:
        for name, digest in listed_artifacts(self.path).items():
            with suppress(FileNotFoundError, IsADirectoryError):
                if _digest((self.path / name).read_bytes()) == digest:
                    (self.path / name).unlink()
        for name in dict.fromkeys((*_RESULTS, *artifacts)):
            self._move_aside(self.path / name)
        (self.path / ARTIFACT_LIST).unlink(missing_ok=True)
        if not artifacts:
            return
        listing = "".join(f"{_digest(data)}  {name}\n" for name, data in artifacts.items())
        (self.path / ARTIFACT_LIST).write_text(listing, encoding="utf-8")
        # Whoever waits for report.json finds the rest already there.
        for name in sorted(artifacts, key=lambda name: name == "report.json"):
            (self.path / name).write_bytes(artifacts[name])

    def _move_aside(self, path: Path) -> None:
        if os.path.lexists(path):
            backups = (path.with_name(f"{path.name}.bak{number or ''}") for number in count())
            backup = next(backup for backup in backups if not os.path.lexists(backup))
            path.rename(backup)
            self._say(f"{path} was written or changed by someone else, and is kept as {backup.name}.")


@contextmanager
def alone_at(out: Path, flags: int) -> Iterator[None]:
    """The kernel drops the lock when its holder ends, however it does."""
    descriptor = os.open(out, flags, 0o600)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BadInputError(
                f"Another run is using {quoted(str(out))}.", "Wait for it to end, or choose another --out."
            ) from None
        except OSError:  # Some cluster file systems have no locks, and results must still be saved there.
            pass
        yield
    finally:
        os.close(descriptor)


def check_writable(folder: Path) -> None:
    """`folder` need not exist yet."""
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise BadInputError(f"{quoted(str(nearest))} is a file, not a folder.", "Choose another --out.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise BadInputError(f"The folder {quoted(str(nearest))} cannot be written to.", "Choose another --out.")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
