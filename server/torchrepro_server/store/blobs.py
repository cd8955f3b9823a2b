"""Bytes in SQL: stored once per content, compressed, and moved one chunk per transaction.

Short transactions keep memory flat, and let heartbeats through on SQLite, which has one writer at a time.
"""

import hashlib
import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from typing import IO

from sqlalchemy import exists
from sqlalchemy.exc import SQLAlchemyError
from sqlmodel import Session, col, delete, select, update

from torchrepro_server.store.bug_tables import Bug
from torchrepro_server.store.database import Database, is_full, now, take_lock
from torchrepro_server.store.tables import Artifact, Blob, Chunk, Job

CHUNK_BYTES = 2**20
GRACE = timedelta(hours=1)
"""How long a blob may go unused between being stored and being referred to."""


def put(database: Database, source: IO[bytes], size: int | None = None) -> Blob:
    """Store a file's first `size` bytes, or all of it. The digest is of what was stored, even if the file changes."""
    chunks = _chunks(source, size)
    first, more = next(chunks, b""), next(chunks, None)
    return _put_in_chunks(database, source, size) if more else _put_at_once(database, first)


def stream(database: Database, blob_id: int) -> Iterator[bytes]:
    """The blob's bytes. No connection is held while the consumer has a chunk."""
    with database.read() as session:
        left = session.get_one(Blob, blob_id).size
    position = 0
    while left > 0:
        with database.read() as session:
            packed = session.get_one(Chunk, (blob_id, position)).data
        data = zlib.decompress(packed)
        left -= len(data)
        position += 1
        yield data


def read(database: Database, blob_id: int) -> bytes:
    return b"".join(stream(database, blob_id))


def collect_garbage(database: Database, grace: timedelta = GRACE) -> int:
    """Remove the blobs that nothing refers to, and count them."""
    with database.read() as session:
        unused = (
            (col(Blob.touched_at) < now(session) - grace)
            & ~exists().where(col(Job.upload_id) == Blob.id)
            & ~exists().where(col(Artifact.blob_id) == Blob.id)
            & ~exists().where(col(Bug.repro_id) == Blob.id)
            & ~exists().where(col(Bug.issue_id) == Blob.id)
        )
        candidates = session.exec(select(Blob.id).where(unused)).all()
    removed = 0
    for blob_id in candidates:
        with database.write(bulk=True) as session:
            # Once the digest is gone, `put` cannot find the blob, so its chunks may go one by one.
            if not session.exec(update(Blob).where(col(Blob.id) == blob_id, unused).values(digest=None)).rowcount:
                continue
        _remove(database, blob_id)
        removed += 1
    return removed


def prove_room(database: Database) -> None:
    """Store a quarter of a chunk and remove it again. Raises as `put` would."""
    with database.write(bulk=True) as session:
        blob = Blob(size=0, touched_at=now(session))
        session.add(blob)
        session.flush()
        session.add(Chunk(blob_id=blob.id, position=0, data=os.urandom(CHUNK_BYTES // 4)))
    _remove(database, blob.id)


def _put_at_once(database: Database, data: bytes) -> Blob:
    digest, packed = hashlib.sha256(data).hexdigest(), _compress(data)
    with database.write() as session:
        take_lock(session, digest)
        if known := _touch(session, digest):
            return known
        blob = Blob(digest=digest, size=len(data), touched_at=now(session))
        session.add(blob)
        session.flush()
        if data:
            session.add(Chunk(blob_id=blob.id, position=0, data=packed))
    return blob


def _put_in_chunks(database: Database, source: IO[bytes], size: int | None) -> Blob:
    expected = _digest(source, size)
    with database.write() as session:
        if known := _touch(session, expected):
            return known
        blob = Blob(size=0, touched_at=now(session))
        session.add(blob)

    digest = hashlib.sha256()
    try:
        for position, data in enumerate(_chunks(source, size)):
            digest.update(data)
            blob.size += len(data)
            chunk = Chunk(blob_id=blob.id, position=position, data=_compress(data))
            with database.write(bulk=True) as session:
                session.add(chunk)
    except SQLAlchemyError as error:
        if is_full(error):  # What did fit would keep the disk full until it is collected.
            with suppress(SQLAlchemyError):
                _remove(database, blob.id)
        raise

    with database.write() as session:
        take_lock(session, digest.hexdigest())
        if known := _touch(session, digest.hexdigest()):
            return known
        blob.digest = digest.hexdigest()
        blob.touched_at = now(session)
        session.add(blob)
    return blob


def _remove(database: Database, blob_id: int) -> None:
    with database.read() as session:
        positions = session.exec(select(Chunk.position).where(Chunk.blob_id == blob_id)).all()
    for position in positions:
        with database.write(bulk=True) as session:
            session.exec(delete(Chunk).where(col(Chunk.blob_id) == blob_id, col(Chunk.position) == position))
    with database.write(bulk=True) as session:
        session.exec(delete(Blob).where(col(Blob.id) == blob_id))


def _compress(data: bytes) -> bytes:
    """Archives and weights do not shrink, and are the slowest to try it on. A sample tells."""
    sample = data[len(data) // 2 :][: 2**14]
    return zlib.compress(data, 1 if len(zlib.compress(sample, 1)) < 0.95 * len(sample) else 0)


def _touch(session: Session, digest: str) -> Blob | None:
    blob = session.exec(select(Blob).where(Blob.digest == digest).with_for_update()).first()
    if blob:
        blob.touched_at = now(session)
    return blob


def _digest(source: IO[bytes], size: int | None) -> str:
    digest = hashlib.sha256()
    for data in _chunks(source, size):
        digest.update(data)
    return digest.hexdigest()


def _chunks(source: IO[bytes], size: int | None) -> Iterator[bytes]:
    source.seek(0)
    while data := source.read(CHUNK_BYTES if size is None else min(CHUNK_BYTES, size - source.tell())):
        yield data
