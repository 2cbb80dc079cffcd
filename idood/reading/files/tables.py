"""Reading one table file."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import python_calamine

from idood.errors import InputError
from idood.reading import log as limits
from idood.reading.columns import listing, with_index_as_columns
from idood.reading.files.delimited import read_delimited
from idood.reading.files.header import ROWS_SEARCHED, find_header, name_cells
from idood.reading.files.json_tables import read_json
from idood.reading.log import Log, Remarks, check_size
from idood.reading.options import spell

FORMATS = "CSV, TSV, JSON, JSON Lines, Parquet or xlsx"
PARQUET, WORKBOOK = b"PAR1", b"PK\x03\x04"
_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_COLOUR_CODE = re.compile(rb"\x1b\[[0-9;]*[mK]")


def read_table(path: Path, sheet: str | None = None) -> Log:
    check_size(path, size=path.stat().st_size)
    content = _unpacked(path, path.read_bytes())
    if content.startswith(WORKBOOK):
        return _read_workbook(path, content, sheet)
    if sheet is not None:
        raise InputError(f"{path} is not a workbook. Leave out {spell('sheet', sheet)}.")
    if content.startswith(PARQUET):
        return Log(with_index_as_columns(read_parquet(path, content)))
    content = _COLOUR_CODE.sub(b"", as_utf8(path, content))
    return read_json(path, content) if is_json(path, content) else read_delimited(path, content)


def _unpacked(path: Path, content: bytes) -> bytes:
    for start, unpack in _UNPACKERS.items():
        if content.startswith(start):
            try:
                content = unpack(io.BytesIO(content)).read(limits.MAX_BYTES + 1)
            except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
                raise InputError(f"{path} is a damaged archive ({error}). Repack it.") from error
            check_size(f"{path}, unpacked,", size=len(content))
    return content


def as_utf8(path: Path, content: bytes) -> bytes:
    """From Unicode, or else Windows-1252, with lines that end in a line feed."""
    try:  # This decoder lets a log end in the middle of a letter.
        text = codecs.getincrementaldecoder(json.detect_encoding(content))().decode(content)
    except UnicodeError:
        text = content.decode("cp1252", "replace")
    text = text.replace("\0", "").rstrip("\x1a")  # A crash can leave a log padded with zeros.
    if len(re.findall("[\x01-\x06\x0e-\x19]", text[:2000])) > 20:
        raise InputError(f"{path} is not text. Unpack it, or save it as {FORMATS}.")
    if not text or text.isspace():
        raise InputError(f"{path} is empty. Give a table with a header and rows below it.")
    return text.replace("\r\n", "\n").replace("\r", "\n").encode()


def is_json(path: Path, content: bytes) -> bool:
    return path.suffix.lower() in (".json", ".jsonl") or bool(re.match(rb"\s*(\[\s*)?{", content))


def read_parquet(path: Path, content: bytes) -> pd.DataFrame:
    try:
        check_size(path, rows=pq.ParquetFile(pa.BufferReader(content)).metadata.num_rows)
        return pd.read_parquet(io.BytesIO(content), page_checksum_verification=True)
    except InputError:
        raise
    except Exception as error:  # Damage to what pandas notes in the file can raise anything.
        raise InputError(f"{path} is a damaged Parquet file ({error}). Save it again.") from error


def read_sheets(path: Path, content: bytes) -> dict[str, pd.DataFrame]:
    """The cells of each sheet of a workbook, as text."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_size(f"{path}, unpacked,", size=sum(item.file_size for item in archive.filelist))
        stream = io.BytesIO(content)
        sheets = pd.read_excel(stream, None, header=None, na_filter=False, engine="calamine")
    except (zipfile.BadZipFile, python_calamine.CalamineError) as error:
        raise InputError(f"{path} is not a readable workbook. Save it as {FORMATS}.") from error
    return {name: cells.astype(str) for name, cells in sheets.items()}


def _read_workbook(path: Path, content: bytes, sheet: str | None) -> Log:
    sheets = read_sheets(path, content)
    headers = {
        name: found
        for name, cells in sheets.items()
        if (found := find_header(cells.head(ROWS_SEARCHED).to_numpy().tolist()))
    }
    if not headers:
        raise InputError(f"No sheet of {path} has column names above rows of numbers. Add them.")
    if sheet is None and len(headers) == 1:
        (sheet,) = headers
    if sheet not in headers:
        names = listing(list(headers))
        raise InputError(f"{path} has tables in the sheets {names}. Choose with {spell('sheet')}.")
    header, last_row = headers[sheet]
    cells = sheets[sheet].iloc[last_row + 1 :]
    log = name_cells([pa.array(column, pa.string()) for _, column in cells.items()], header)
    return log.adding(Remarks([f"Read the sheet {sheet!r}."] if len(sheets) > 1 else []))
