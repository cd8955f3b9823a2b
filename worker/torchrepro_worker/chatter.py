"""What the engine prints. The upload shares its sandbox and can print there too, so all of it is bounded."""

import queue
import threading
from contextlib import suppress
from subprocess import Popen
from typing import IO

from pydantic import ValidationError

from torchrepro_minify.contract.events import Event

MAX_LINE = 16 * 2**20
MAX_CANDIDATE = 200_000


class Chatter:
    def __init__(self, process: Popen[bytes], max_noise: int) -> None:
        assert process.stdout and process.stderr
        self._max_noise = max_noise
        self._noise = bytearray()
        self._events: queue.Queue[Event] = queue.Queue(maxsize=200)
        self._abandoned = False
        self.spoke = False
        """Once the engine has sent an event, it is ready for a signal."""
        self._readers = [
            threading.Thread(target=self._read_events, args=[process.stdout], daemon=True),
            threading.Thread(target=self._read_noise, args=[process.stderr], daemon=True),
        ]
        for reader in self._readers:
            reader.start()

    @property
    def noise(self) -> bytes:
        """All that was no event."""
        return bytes(self._noise)

    @property
    def flooded(self) -> bool:
        return len(self._noise) > self._max_noise

    @property
    def exhausted(self) -> bool:
        return not any(reader.is_alive() for reader in self._readers) and self._events.empty()

    def take(self, seconds: float) -> list[Event]:
        """The events that have come, after waiting a while for the first."""
        try:
            first = self._events.get(timeout=seconds)
        except queue.Empty:
            return []
        return [first, *(self._events.get_nowait() for _ in range(self._events.qsize()))]

    def close(self) -> None:
        self._abandoned = True
        self.take(0)

    def _read_events(self, stream: IO[bytes]) -> None:
        with suppress(ValueError):  # The box has closed the stream.
            while not self._abandoned and (line := stream.readline(MAX_LINE)):
                try:
                    event = Event.model_validate_json(line)
                except ValidationError:
                    self._keep(line)
                else:
                    self.spoke = True
                    self._events.put(event.model_copy(update={"text": event.text[:MAX_CANDIDATE]}))

    def _read_noise(self, stream: IO[bytes]) -> None:
        with suppress(ValueError):
            while data := stream.readline(2**16):
                self._keep(data)

    def _keep(self, data: bytes) -> None:
        if not self.flooded:
            self._noise += data
