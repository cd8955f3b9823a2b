"""What a sandbox uses, read from its own /proc and its tmpfs mounts."""

import os
import re
from contextlib import suppress
from functools import partial

INODE_BYTES = 4096
"""An empty file takes no block, but does take the kernel's memory."""

_FIELD = re.compile(rb"^(\w+):\s+(\d+)", re.MULTILINE)


def scratch(mount: int) -> int:
    status = os.fstatvfs(mount)
    return (status.f_blocks - status.f_bfree) * status.f_frsize + (status.f_files - status.f_ffree) * INODE_BYTES


def memory_and_tasks(proc: int, memory_limit: int) -> tuple[int, int]:
    """Bytes of memory that no file backs, and threads."""
    statuses = {pid: _fields(proc, f"{pid}/status") for pid in os.listdir(proc) if pid.isdigit()}
    tasks = sum(status.get(b"Threads", 0) for status in statuses.values())
    resident = {pid: status.get(b"RssAnon", 0) + status.get(b"RssShmem", 0) for pid, status in statuses.items()}
    if sum(resident.values()) * 1024 > memory_limit:
        # Forks share pages, which that sum counts once for each. Sharing them out is exact, but slow.
        for pid in resident:
            if b"Pss_Anon" in (shares := _fields(proc, f"{pid}/smaps_rollup")):
                resident[pid] = shares[b"Pss_Anon"] + shares[b"Pss_Shmem"]
            elif b"RssAnon" not in _fields(proc, f"{pid}/status"):
                resident[pid] = 0
    return sum(resident.values()) * 1024, tasks


def _fields(proc: int, path: str) -> dict[bytes, int]:
    with suppress(OSError), open(path, "rb", opener=partial(os.open, dir_fd=proc)) as file:
        return {name: int(value) for name, value in _FIELD.findall(file.read())}
    return {}
