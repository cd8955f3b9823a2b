"""The first program in the sandbox: `launcher.py SOCKET MAX_TASKS`.

It runs before any of the upload does, so the worker can trust it. It hands the worker handles to what exists only
inside, waits for the worker to lay out the job, and becomes the command that it is then sent.
"""

import json
import os
import resource
import socket
import sys
from pathlib import Path


def main() -> None:
    with socket.socket(fileno=int(sys.argv[1])) as worker:
        folders = [os.open(path, os.O_RDONLY | os.O_DIRECTORY) for path in ("/tmp", "/dev/shm", "/proc")]
        socket.send_fds(worker, [b"."], [*folders, os.pidfd_open(1), os.pidfd_open(os.getpid())])
        with worker.makefile("rb") as orders:
            order = json.load(orders)

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # A backstop behind the worker's own count, which names the cause. Root is exempt from it.
    ceiling = resource.getrlimit(resource.RLIMIT_NPROC)[1]
    tasks = 2 * int(sys.argv[2])
    if ceiling == resource.RLIM_INFINITY or tasks < ceiling:
        resource.setrlimit(resource.RLIMIT_NPROC, (tasks, tasks))
    # When the machine runs short of memory or time, the job gives way, and the worker keeps its lease.
    Path("/proc/self/oom_score_adj").write_text("1000")
    os.nice(2)
    if not order["with_input"]:
        os.dup2(os.open(os.devnull, os.O_RDWR), 0)
    os.chdir(order["cwd"])
    os.execve(order["command"][0], order["command"], order["env"])


if __name__ == "__main__":
    main()
