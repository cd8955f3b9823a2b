"""One log format for every process of the service. A line about a job has `job=ID` in it."""

import logging
import warnings

from sqlalchemy.exc import SADeprecationWarning

from torchrepro_server.settings import Settings


def configure(settings: Settings) -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    for package in ("torchrepro_server", "torchrepro_worker"):
        logging.getLogger(package).setLevel(settings.log_level)
    # About kombu's SQLite transport, and nothing that an operator can mend.
    warnings.filterwarnings("ignore", category=SADeprecationWarning, module="kombu")
