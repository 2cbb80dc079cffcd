"""A file with a row per example. Its cells may be free text, so none is tidied or dropped."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import clevercsv
import pandas as pd

from idood.errors import InputError
from idood.reading.columns import listing
from idood.reading.files import tables
from idood.reading.files.delimited import SEPARATORS, refuse_stray_quote
from idood.reading.files.header import ROWS_SEARCHED
from idood.reading.files.json_tables import read_json
from idood.reading.names import bare

_USUAL_SPLIT = re.compile(r"(?i)train|id|ood(_\w+)?|dev|val(id|idation)?|test")


def read_examples(path: Path, *needed: str) -> pd.DataFrame:
    """The table whose header has the `needed` columns. Titles above it are passed over."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    content = path.read_bytes()
    if content.startswith(tables.PARQUET):
        return tables.read_parquet(path, content)
    if content.startswith(tables.WORKBOOK):
        return _below_header(path, _workbook_rows(path, content, needed), needed)
    content = tables.as_utf8(path, content)
    if not tables.is_json(path, content):
        return _below_header(path, _delimited_rows(path, content.decode(), needed), needed)
    log = read_json(path, content)
    if n_invalid := sum(log.remarks.left_out.values()):
        raise InputError(f"{n_invalid:,} lines of {path} are not JSON objects. Mend or drop them.")
    return log.table


def _is_header(cells: list[str], needed: tuple[str, ...]) -> bool:
    return set(map(bare, needed)) <= set(map(bare, cells))


def _delimited_rows(path: Path, text: str, needed: tuple[str, ...]) -> Iterator[list[str]]:
    """The separator is sought in the header alone, since free text holds every one of them."""
    start = list(itertools.islice(io.StringIO(text[:1_000_000]), ROWS_SEARCHED))
    naming = (line for line in start if all(bare(name) in bare(line) for name in needed))
    dialect = clevercsv.Sniffer().sniff(next(naming, start[0]), SEPARATORS)
    separator = dialect.delimiter if dialect and dialect.delimiter else ","
    csv.field_size_limit(2**31 - 1)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        rows = list(reader)
    except csv.Error as error:
        raise InputError(
            f"Line {reader.line_num} of {path} has a stray or unclosed quote ({error}). Put quotes "
            "around that cell and double those inside it, or save the table as Parquet."
        ) from error
    # Each line of a swallowed row still holds the name of a split, as whole rows do.
    header = next((row for row in rows[:ROWS_SEARCHED] if _is_header(row, needed)), [])
    for position in (n for n, name in enumerate(header) if bare(name) == bare(needed[-1])):
        names_split = partial(_names_split, {row[position] for row in rows if len(row) > position})
        for row in rows:
            refuse_stray_quote(path, row, separator, len(header), names_split)
    return iter(rows)


def _names_split(splits: set[str], cells: list[str]) -> bool:
    """The usual names count too, since a quote may have swallowed every row of a split."""
    return any(cell in splits or _USUAL_SPLIT.fullmatch(cell) for cell in map(str.strip, cells))


def _workbook_rows(path: Path, content: bytes, needed: tuple[str, ...]) -> Iterator[list[str]]:
    sheets = tables.read_sheets(path, content)
    grids = {name: cells.to_numpy().tolist() for name, cells in sheets.items()}
    with_header = [
        name
        for name, rows in grids.items()
        if any(_is_header(row, needed) for row in rows[:ROWS_SEARCHED])
    ]
    if len(with_header) > 1:
        raise InputError(f"{path} has examples in the sheets {listing(with_header)}. Join them.")
    return iter(grids[(with_header or list(grids))[0]])


def _below_header(path: Path, rows: Iterator[list[str]], needed: tuple[str, ...]) -> pd.DataFrame:
    rows = (row for row in rows if any(map(str.strip, row)))
    above = list(itertools.islice(rows, ROWS_SEARCHED))
    position = next((n for n, row in enumerate(above) if _is_header(row, needed)), None)
    if position is None:
        raise InputError(
            f"{path} has no row of column names with {listing(needed)}. Its first row has "
            f"{listing(above[0] if above else [])}. Check --label, and --split or --domain."
        )
    header, examples = above[position], [*above[position + 1 :], *rows]
    if header[0].strip() and {len(row) for row in examples} == {len(header) + 1}:
        header = ["", *header] if any(row[-1] for row in examples) else header  # R's row names.
    for number, row in enumerate(examples, 1):
        if len(row) < len(header) or any(row[len(header) :]):
            raise InputError(
                f"Row {number} of {path} has {len(row)} cells, and the header {len(header)}: "
                f"{str(row)[:120]}. Put quotes around any cell that holds the separator."
            )
    table = pd.DataFrame([row[: len(header)] for row in examples], columns=range(len(header)))
    used = [n for n, name in enumerate(header) if name.strip() or (table[n] != "").any()]
    if not header[0].strip() and 0 in used and (table[0].is_unique or table[0].str.isdigit().all()):
        used.remove(0)  # The index, as pandas and R save it. It repeats in concatenated tables.
    return table[used].set_axis([header[n].strip() for n in used], axis=1)
