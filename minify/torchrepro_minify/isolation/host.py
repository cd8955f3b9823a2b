"""Chooses what this kernel offers, and sets the stage for each run."""

import contextlib
import getpass
import os
import pwd
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

from torchrepro_minify.contract.errors import BadInputError
from torchrepro_minify.contract.spec import Access
from torchrepro_minify.isolation import overlays
from torchrepro_minify.isolation.scene import UNPROTECTED, Refusal, Scene, is_within
from torchrepro_minify.isolation.scratch import scratch
from torchrepro_minify.isolation.stage import Stage, mirrored

_KEEPER = "import sys; sys.path.append({!r}); from torchrepro_minify.isolation.keeper import main; main()"
_OFFLINE = {"HF_HUB_OFFLINE": "1", "WANDB_MODE": "offline"}
"""Told so, these use what they have. Otherwise they try the network for minutes."""
_SURVEYED_ENTRIES = 2000


@dataclass(frozen=True)
class Files:
    """The user's project as a run is to see it."""

    root: Path
    texts: Mapping[Path, str | None] = field(default_factory=dict)
    """Whatever the disk holds at these paths. None is no file."""

    def edits(self) -> dict[str, str | None]:
        return {
            str(path.parent.resolve() / path.name): text for path, text in self.texts.items() if not _holds(path, text)
        }


def _holds(path: Path, text: str | None) -> bool:
    try:
        return text is not None and path.read_bytes().rstrip() == text.encode().rstrip()
    except OSError:
        return text is None


class Isolation:
    """With no `access`, the job is in a sandbox already, and each run only starts from the same files."""

    def __init__(self, work: Path, access: Access | None = None, leftovers: Path | None = None) -> None:
        self.work, self.access, self._leftovers = work, access, leftovers
        self._files = Files(Path(tempfile.gettempdir()).resolve())
        self._opened: set[str] = set()
        self._seen: set[str] = set()

    def admit(self, files: Files) -> None:
        """Choose the mechanism that suits this project, or refuse the job."""
        self._files = files
        _ = self.scene

    @cached_property
    def scene(self) -> Scene:
        """What all runs have in common."""
        bare = Scene("none", str(self.work), os.getpid(), leftovers=str(self._leftovers or ""))
        if self.access is None:
            return bare
        bare = replace(bare, writable=[str(path.resolve()) for path in self.access.writable])
        if not self.access.isolated:
            return bare
        bare = replace(bare, network=self.access.network, cache=str(self._own_cache()), is_guarded=True)
        needed = [str(path.resolve()) for path in (self._files.root, Path.home(), Path(tempfile.gettempdir()))]
        overlaid = replace(bare, mechanism="overlay", overlaid=overlays.folders_to_overlay(needed))
        self._opened |= set(needed)
        choices = [overlaid, replace(bare, mechanism="landlock")]
        troubles = []
        for scene in [
            *(choices if self._suits_overlays(overlaid) else choices[::-1]),
            replace(overlaid, is_guarded=False),
        ]:
            if not (trouble := self._trouble_with(scene)):
                return scene
            troubles.append(f"{'Landlock' if scene.mechanism == 'landlock' else 'overlays'}: {trouble}")
        raise BadInputError(
            f"This kernel cannot keep the script from changing your files ({'; '.join(troubles[:2])}).",
            "That takes Linux 5.13, with user namespaces or Landlock. To run it unprotected, add --no-isolation.",
        )

    @property
    def is_offline(self) -> bool:
        return self.scene.mechanism != "none" and not self.scene.network

    @property
    def lasting(self) -> list[str]:
        """The paths below which a run may change the user's own files."""
        return ["/"] if self.access and not self.access.isolated else self.scene.writable

    @property
    def users_caches(self) -> list[Path]:
        """Where torch keeps what the user's own runs compile. A service's job has no such user."""
        named = os.environ.get("TORCHINDUCTOR_CACHE_DIR")
        usual = [Path(tempfile.gettempdir(), name) for name in _names_of_torchs_cache()]
        return [] if self.access is None else [Path(named)] if named else usual

    def _own_cache(self) -> Path:
        """Beside torch's, and not in it: a killed job must not leave half a header there."""
        cache = Path(tempfile.gettempdir(), f"torchrepro-cache-{os.geteuid()}")
        with contextlib.suppress(OSError):
            cache.mkdir(mode=0o700, exist_ok=True)
            if not cache.is_symlink() and cache.stat().st_uid == os.geteuid():
                return cache.resolve()
        (cache := self.work / "headers").mkdir(exist_ok=True)
        return cache

    def _suits_overlays(self, scene: Scene) -> bool:
        """Whether they would take what the script writes in its project. Folders that need it are opened."""
        if not is_within(str(self._files.root), scene.work, *scene.overlaid):
            return False
        added_or_removed = [path for path, text in self._files.edits().items() if not (text and Path(path).exists())]
        if any(is_within(path, *scene.writable) for path in added_or_removed):
            return False
        for path in islice(_breadth_first(self._files.root), _SURVEYED_ENTRIES if os.geteuid() else 0):
            if os.access(path, os.W_OK) and overlays.is_someone_elses(path.stat()):
                if path.is_file():
                    return False
                self._opened.add(str(path.resolve()))
        return True

    def _trouble_with(self, scene: Scene) -> str:
        with scratch("trial-", self.work) as folder:
            scene = replace(scene, folder=str(folder), root=str(self._files.root))
            command = [*_keeper(scene), sys.executable, "-I", "-S", "-c", "open('written', 'w')"]
            done = subprocess.run(command, cwd=folder, input=b"", capture_output=True, check=False)
        last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return (
            last_line.removeprefix(f"{UNPROTECTED}: ").rpartition("] ")[2] or f"exit status {done.returncode}"
            if done.returncode
            else ""
        )

    @contextlib.contextmanager
    def stage(
        self,
        folder: Path,
        env: Mapping[str, str],
        files: Files | None = None,
        args: Sequence[str] = (),
        keeper: int = 0,
        is_parent: bool = False,
    ) -> Iterator[Stage]:
        """For a run whose own scratch is `folder`. A fork names the `keeper` of its parent."""
        scene = replace(self.scene, folder=str(folder), opened=sorted(self._opened), keeper=keeper, is_parent=is_parent)
        scene = replace(scene, root=str(files.root), edits=files.edits()) if files else scene
        env = {**_OFFLINE, **env} if self.is_offline else env
        if scene.cache:
            temporary = Path(env.get("TMPDIR") or tempfile.gettempdir()).resolve()
            scene = replace(scene, caches=[str(temporary / name) for name in _names_of_torchs_cache()])
        stage = Stage(scene, _keeper(scene) if self.access else [], dict(env), list(args), self._seen)
        with mirrored(stage) if scene.mechanism != "overlay" else contextlib.nullcontext():
            yield stage

    def opens_more(self, refusals: Sequence[Refusal]) -> bool:
        """Whether the run would get further if it were made again."""
        more = {refusal.subject for refusal in refusals if refusal.kind == "unopened"} - self._opened
        self._opened |= more
        return bool(more)

    def in_cache(self, path: Path) -> Path:
        """Where the controller finds what a run keeps at the top of torch's cache."""
        return Path(self.scene.cache, path.name) if self.scene.cache else path


def _keeper(scene: Scene) -> list[str]:
    return [sys.executable, "-I", "-S", "-c", _KEEPER.format(str(Path(__file__).parents[2])), scene.save()]


def _names_of_torchs_cache() -> set[str]:
    """It is named after the user, whom a clean environment and the script's own may name differently."""
    users = {f"uid_{os.getuid()}"}
    with contextlib.suppress(KeyError, OSError):
        users = {getpass.getuser()}
    try:
        users.add(pwd.getpwuid(os.getuid()).pw_name)
    except KeyError:
        users.add(f"uid_{os.getuid()}")
    return {"torchinductor_" + re.sub(r'[\\/:*?"<>|]', "_", user) for user in users}


def _breadth_first(root: Path) -> Iterator[Path]:
    folders = [root]
    for folder in folders:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in islice(entries, _SURVEYED_ENTRIES // 10):
                yield Path(entry.path)
                folders += [Path(entry.path)] if entry.is_dir() else []
