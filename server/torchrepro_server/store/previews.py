"""Stored files that are small enough to handle as text."""

from torchrepro_server.store import blobs
from torchrepro_server.store.database import Database

MAX_PREVIEW = 256 * 1024


def preview(database: Database, blob_id: int | None) -> str | None:
    """The whole text or none, because a page's copy button copies what the page shows."""
    data = b""
    for chunk in blobs.stream(database, blob_id) if blob_id is not None else ():
        data += chunk
        if len(data) > MAX_PREVIEW:
            return None
    return data.decode(errors="replace") or None
