"""One log format for every process of the service. A line about a job has `job=ID` in it."""

import logging
import threading
import warnings

from sqlalchemy.exc import SADeprecationWarning

from torchrepro_server.settings import Settings

QUIET_SECONDS = 60


class Repeats(logging.Filter):
    """An outage says the same thing at every request and every retry. A warning passes once a minute."""

    def __init__(self) -> None:
        super().__init__()
        self._lock = threading.Lock()
        self._said: dict[str, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno != logging.WARNING:
            return True
        text = record.getMessage()
        with self._lock:
            self._said = {old: at for old, at in self._said.items() if record.created - at < QUIET_SECONDS}
            is_new = text not in self._said
            self._said.setdefault(text, record.created)
        return is_new


def configure(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.addFilter(Repeats())
    logging.basicConfig(
        level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s", handlers=[handler]
    )
    for package in ("torchrepro_server", "torchrepro_worker"):
        logging.getLogger(package).setLevel(settings.log_level)
    # About kombu's SQLite transport, and nothing that an operator can mend.
    warnings.filterwarnings("ignore", category=SADeprecationWarning, module="kombu")
