"""bubblewrap's command line."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from torchrepro_worker.sandbox.view import View

# Of /etc, only what the loader, the compiler and openssl read.
SYSTEM = [
    "/usr",
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/ld.so.conf",
    "/etc/ld.so.conf.d",
    "/etc/os-release",
    "/etc/ssl/openssl.cnf",
    "/sys/devices/system/cpu",
    "/sys/devices/system/node",
]
OFTEN_LINKS = ["/bin", "/sbin", "/lib", "/lib32", "/lib64"]

MADE_UP_FILES = {
    "/etc/passwd": "job:x:1000:1000::/tmp/job/home:/bin/sh\n",
    "/etc/group": "job:x:1000:\n",
    "/etc/hosts": "127.0.0.1 localhost sandbox\n",
}


def arguments(view: View, scratch_bytes: int, files: Mapping[str, int]) -> list[str]:
    """`files` maps each of `MADE_UP_FILES` to a descriptor with its text."""
    words: list[object] = ["--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"]
    words += ["--die-with-parent", "--new-session", "--clearenv"]
    words += ["--uid", 1000, "--gid", 1000, "--hostname", "sandbox", "--chdir", "/"]
    words += ["--proc", "/proc", "--dev", "/dev"]
    for folder in ("/tmp", "/dev/shm"):
        words += ["--size", scratch_bytes, "--perms", "1777", "--tmpfs", folder]
    for device in view.devices:
        words += ["--dev-bind-try", device, device]

    system = [Path(path) for path in (*SYSTEM, *(["/sys"] if view.devices else []))]
    for path in map(Path, OFTEN_LINKS):
        if path.is_symlink():
            words += ["--symlink", path.readlink(), path]
        else:
            system.append(path)
    bound = _outermost([*system, *view.readable, *(path.resolve() for path in view.readable)])
    for path in bound:
        words += ["--ro-bind", path, path]
    for secret in _outermost(view.hidden):
        for path in bound:
            if secret.is_relative_to(path.resolve()):
                place = path / secret.relative_to(path.resolve())
                words += (
                    ["--tmpfs", place, "--remount-ro", place] if secret.is_dir() else ["--ro-bind", "/dev/null", place]
                )
    for toolchain, mount in view.toolchains.items():
        words += ["--ro-bind", toolchain, mount]
    for name, descriptor in files.items():
        words += ["--ro-bind-data", descriptor, name]
    # Otherwise both are writable memory of no fixed size.
    words += ["--remount-ro", "/dev", "--remount-ro", "/"]
    return [str(word) for word in words]


def _outermost(paths: Iterable[Path]) -> list[Path]:
    kept: list[Path] = []
    for path in sorted(set(paths)):
        if path.exists() and path.parent != path and not any(path.is_relative_to(outer) for outer in kept):
            kept.append(path)
    return kept
