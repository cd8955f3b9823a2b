"""A small process that has the intake loaded, and forks once for each upload that is to be checked.

A new interpreter would cost each upload a quarter of a second. multiprocessing's fork server needs room on the
temporary disk to start, and has each child import the program's main module again.
"""

import os
import signal
import socket
import tempfile
import traceback
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

from torchrepro_minify import intake
from torchrepro_minify.contract.errors import BadInputError
from torchrepro_minify.contract.options import JobOptions
from torchrepro_minify.contract.spec import UnpackLimits


@dataclass(frozen=True)
class Check:
    name: str
    options: JobOptions
    limits: UnpackLimits
    max_bytes: int
    scratch: str
    niceness: int


def main() -> None:
    """Each message on standard input brings a connection and an upload's file. This ends when the API does."""
    orders = socket.socket(fileno=0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while descriptors := socket.recv_fds(orders, 1, 2)[1]:
        if os.fork() == 0:
            try:
                orders.close()
                _answer(Connection(descriptors[0]), descriptors[1])
            except Exception:
                traceback.print_exc()
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)
    os.killpg(os.getpid(), signal.SIGKILL)


def _answer(api: Connection, upload: int) -> None:
    api.send(os.getpid())
    check: Check = api.recv()
    os.nice(check.niceness)
    tempfile.tempdir = check.scratch
    try:
        # Opened anew, since the descriptor shares its position with the API's.
        with Path(f"/proc/self/fd/{upload}").open("rb") as data:
            api.send(intake.check_upload(check.name, data, check.options, check.limits, check.max_bytes))
    except (BadInputError, OSError) as error:
        api.send(error)


if __name__ == "__main__":
    main()
