"""Uploads wait only for others of their own weight."""

import os
from collections.abc import Sequence
from typing import IO, Literal

from anyio import CapacityLimiter

from torchrepro_minify import intake
from torchrepro_server.settings import MIB

Weight = Literal["light", "medium", "heavy"]


def weigh(files: Sequence[IO[bytes]]) -> Weight:
    """However small an archive is, it may unpack to anything."""
    size, has_archive = 0, False
    for file in files:
        has_archive |= intake.starts_archive(file.read(512))
        size += file.seek(0, os.SEEK_END)
        file.seek(0)
    return "heavy" if size > 4 * MIB else "medium" if has_archive or size > MIB // 16 else "light"


class Lanes:
    """A burst of uploads must not take every thread, nor all of the memory or the temporary disk."""

    def __init__(self) -> None:
        self._limiters = {"light": CapacityLimiter(4), "medium": CapacityLimiter(2), "heavy": CapacityLimiter(1)}

    def for_upload(self, files: Sequence[IO[bytes]]) -> CapacityLimiter:
        return self._limiters[weigh(files)]
