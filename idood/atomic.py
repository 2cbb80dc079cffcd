"""Writing files so that an interruption leaves either the old content or the new."""

import errno
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from idood.errors import DiskFullError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """Open a neighbour of `path` for writing, and rename it to `path` on success."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with room_for(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(path)
    finally:
        with suppress(FileNotFoundError, NotADirectoryError):
            partial.unlink()


@contextmanager
def room_for(path: Path) -> Iterator[None]:
    """Around writes to `path`: name a full disk as the cause."""
    try:
        yield
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        raise DiskFullError(
            f"There is no room to write {path} ({error.strerror}). Free some space, which on "
            "Google Drive includes its Trash, and run again: finished work is kept."
        ) from error


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    with atomic_write(path) as stream:
        stream.write(content)
