"""CSV and its relatives, as UTF-8 whose lines end in a line feed."""

import csv
import io
import itertools
import re
from collections.abc import Callable
from pathlib import Path

import clevercsv
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from idood.errors import InputError
from idood.reading.cells import looks_numeric
from idood.reading.files.header import ROWS_SEARCHED, find_header, name_cells
from idood.reading.log import Log, Remarks, check_size

SEPARATORS = [",", ";", "\t", "|"]


def read_delimited(path: Path, content: bytes) -> Log:
    check_size(path, rows=content.count(b"\n") - 1)
    separator, header, n_lines = _find_layout(path, content)
    body = content.split(b"\n", n_lines)[-1]
    if separator == " ":
        body = re.sub(rb"(?m)^ +| +$| (?= )", b"", body)
    elif b' "' in body:
        body = re.sub(rb'(?<=[%s]) +"' % separator.encode(), b'"', body)
    is_cut = _ends_half_written(body, separator, len(header))
    body = body[: body.rfind(b"\n") + 1] if is_cut else body
    cells = _split(path, body, separator, len(header))
    if b'"' in body:
        has_break = np.any([pc.match_substring(column, "\n") for column in cells], axis=0)
        for row in zip(*(column.filter(has_break).to_pylist() for column in cells), strict=True):
            refuse_stray_quote(path, list(row), separator, len(header), _has_number)
    return name_cells(cells, header).adding(Remarks(left_out={"half-written line": int(is_cut)}))


def _find_layout(path: Path, content: bytes) -> tuple[str, list[str], int]:
    """The separator, the header's cells, and the number of lines up to the header's end."""
    no_table = InputError(
        f"Found no table in {path}. It needs a row of column names, and below it rows with "
        "numbers, separated by commas, semicolons or tabs."
    )
    start = io.StringIO(content[:1_000_000].decode(errors="replace"))
    lines = list(itertools.islice(start, ROWS_SEARCHED))
    # The words of titles and comments would count as cells, so the sample leaves them out.
    sample = [line for line in lines if not line.startswith("# ")]
    first = next((n for n, line in enumerate(sample) if re.search(r"\d[^\d.]+\d", line)), 0)
    try:
        dialect = clevercsv.Sniffer().sniff(
            "".join(sample[max(0, first - 1) :]), [*SEPARATORS, " "]
        )
        if dialect is None or not dialect.delimiter:
            raise no_table
        trimmed = (line.rstrip(" \n") + "\n" for line in lines)
        reader = csv.reader(trimmed, delimiter=dialect.delimiter, skipinitialspace=True)
        rows, line_numbers = zip(*((row, reader.line_num) for row in reader), strict=True)
    except (csv.Error, clevercsv.Error) as error:
        raise no_table from error
    if (found := find_header(list(rows))) is None:
        raise no_table
    header, last_row = found
    return dialect.delimiter, header, line_numbers[last_row]


def _cells_of(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _split(path: Path, body: bytes, separator: str, width: int) -> list[pa.Array]:
    """The text of each column. Arrow passes over rows of another width, which are put back."""
    ragged: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        ragged[row.number - 1] = row.text
        return "skip"

    names = list(map(str, range(width)))
    table = pyarrow.csv.read_csv(
        pa.BufferReader(body + b"\n"),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(body) + 2),
        pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, invalid_row_handler=set_aside
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    if not ragged:
        return table.columns
    csv.field_size_limit(2**31 - 1)
    rows = []
    for number, line in ragged.items():
        cells = _cells_of(line, separator)
        refuse_stray_quote(path, cells, separator, width, _has_number)
        if any(map(str.strip, cells[width:])) and not line.startswith("#"):
            raise InputError(
                f"Data row {number + 1} of {path} has more cells than the header's {width}: "
                f"{line[:120]!r}. Put quotes around any value that contains {separator!r}. If the "
                "header changes there, save each part as a file of its own, and give them all."
            )
        rows.append([*cells, *[""] * width][:width])
    table = pa.concat_tables([table, pa.table(list(map(list, zip(*rows, strict=True))), names)])
    whole = np.delete(np.arange(len(table)), list(ragged))
    return table.take(np.argsort(np.r_[whole, list(ragged)])).columns


def _has_number(cells: list[str]) -> bool:
    return any(looks_numeric(cell.strip()) for cell in cells)


def refuse_stray_quote(
    path: Path, cells: list[str], separator: str, width: int, is_row: Callable[[list[str]], object]
) -> None:
    """A cell may span lines, but not if each of those lines would be a row by itself."""
    lines = [line.split(separator) for line in separator.join(cells).split("\n") if line]
    n_rows = sum(len(line) >= width and bool(is_row(line)) for line in lines)
    if n_rows > max(1, 0.8 * len(lines)):
        raise InputError(
            f"A stray quote in {path} joins {len(lines):,} rows into one, from "
            f"{separator.join(lines[0])[:80]!r} on. Remove it, or put quotes around that cell and "
            "double those inside it."
        )


def _ends_half_written(body: bytes, separator: str, width: int) -> bool:
    """Whether a last line without a line break lacks cells, or stops inside its last number."""
    *earlier, last = body[-100_000:].decode(errors="replace").split("\n")[-40:]
    if not last.strip() or not earlier:
        return False
    if last.count('"') % 2:
        return body.count(b'"') % 2 == 1
    *rows, cells = (_cells_of(line, separator) for line in [*earlier, last])
    if len(cells) != width:
        return len(cells) < width and all(len(row) == width for row in rows[-3:] if row)
    if re.fullmatch(r"\d+[.,]", cells[-1]):
        return True
    # A number counts as cut if it is three characters shorter than all those above it.
    above = [row[-1] for row in rows if len(row) == width and re.fullmatch(r"\d+[.,]\d+", row[-1])]
    return len(above) >= 5 and 0 < len(cells[-1]) <= min(map(len, above)) - 3
