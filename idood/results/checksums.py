"""Parquet and JSON files that carry a checksum, so that any damage shows when they are read."""

import hashlib
import json
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow

from idood.atomic import write_bytes

# Parquet's own checksums leave out the footer. Before that, where readers look for nothing, comes
# this mark and the SHA-256 of all the rest.
MARK = b"idood SHA-256:"
HASH_BYTES = 32


def write_table(path: Path, table: pd.DataFrame) -> None:
    content = table.to_parquet(index=False, compression="zstd", write_page_checksum=True)
    footer = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    write_bytes(path, content[:footer] + MARK + hashlib.sha256(content).digest() + content[footer:])


def read_table(path: Path) -> pd.DataFrame | None:
    """None if the file is absent or damaged. One without the mark has only its pages checked."""
    try:
        content = path.read_bytes()
        pages, mark, rest = content.rpartition(MARK)
        if mark and hashlib.sha256(pages + rest[HASH_BYTES:]).digest() != rest[:HASH_BYTES]:
            return None
        return pd.read_parquet(pyarrow.BufferReader(content), page_checksum_verification=True)
    except (OSError, ValueError, KeyError, TypeError, pyarrow.ArrowException):
        return None


def write_json(path: Path, content: dict[str, Any]) -> None:
    text = json.dumps(content | {"checksum": _sha256(content)}, indent=2)
    write_bytes(path, f"{text}\n".encode())


def read_json(path: Path) -> dict[str, Any]:
    """Raises ValueError if the file is damaged. One without a checksum need only parse."""
    content = dict(json.loads(path.read_bytes()))
    if (checksum := content.pop("checksum", None)) is not None and checksum != _sha256(content):
        raise ValueError("its content does not match its checksum")
    return content


def _sha256(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()
