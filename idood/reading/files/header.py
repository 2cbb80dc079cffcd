"""Finding the table inside a grid of text: among titles, comments and repeated headers."""

import itertools
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from idood.errors import InputError
from idood.reading.cells import MISSING, looks_numeric
from idood.reading.log import Log, Remarks

ROWS_SEARCHED = 200
_HEADING = re.compile(r"acc|\bid|ood|loss|err|score|epoch|step|seed", re.IGNORECASE)


def find_header(rows: list[list[str]]) -> tuple[list[str], int] | None:
    """The names of the columns, and the position of the last row that they take."""
    position = _most_named_row(rows)
    if position is None:
        return None
    for upper in (position, position - 1):
        if upper >= 0 and (names := _two_levels(rows[upper], rows[upper + 1])):
            return _with_index_names(names, rows, upper + 1)
    return rows[position], position


def _two_levels(upper: list[str], lower: list[str]) -> list[str] | None:
    """Names such as "ID acc", if it takes both rows to tell the columns apart."""
    upper, lower = [cell.strip() for cell in upper], [cell.strip() for cell in lower]
    if len(upper) != len(lower) or any(map(looks_numeric, upper + lower)):
        return None
    # A merged cell has its text in its first column only.
    spanning = upper[:1]
    for cell in upper[1:]:
        spanning.append(cell or spanning[-1])
    pairs = [(top, below) for top, below in zip(spanning, lower, strict=True) if top and below]
    each_repeats = all(len(set(level)) < len(pairs) for level in zip(*pairs, strict=True))
    if not pairs or not each_repeats or len(set(pairs)) < len(pairs):
        return None
    return [
        f"{top} {below}".strip() if below else own
        for own, top, below in zip(upper, spanning, lower, strict=True)
    ]


def _with_index_names(names: list[str], rows: list[list[str]], last: int) -> tuple[list[str], int]:
    """Below a header of two levels, pandas names the index in a row of its own."""
    below = [cell.strip() for cell in rows[last + 1]] if last + 1 < len(rows) else []
    index = list(itertools.takewhile(bool, below))
    if index and not any(below[len(index) :]) and len(index) < len(names):
        return index + names[len(index) :], last + 1
    return names, last


def _most_named_row(rows: list[list[str]]) -> int | None:
    """The position of the row with the most distinct names, above rows with numbers.

    Between rows with equally many names, one that has a usual heading wins.
    """
    best, n_data_rows = None, 0
    best_rank = (1, True)  # The highest rank of a row with one name, which is never a header.
    for position, row in enumerate(rows):
        cells = [cell.strip() for cell in row if cell.strip().lower() not in MISSING]
        names = {cell for cell in cells if not looks_numeric(cell)}
        rank = (len(names), any(map(_HEADING.search, names)))
        if n_data_rows and len(names.intersection(rows[best or 0])) >= 2:
            break  # The header is repeated, perhaps with further columns.
        if rank > best_rank and not cells[0].startswith("# "):
            best, best_rank, n_data_rows = position, rank, 0
        elif best is not None and len(cells) >= 2 and any(map(looks_numeric, cells)):
            n_data_rows += 1
            if n_data_rows >= 3 and (best_rank[1] or best_rank[0] > 2):
                break
    return best if n_data_rows else None


def name_cells(cells: list[pa.Array], header: list[str]) -> Log:
    """Name the columns of text, and leave out empty rows, comments and repeated headers."""
    header = [name.strip() for name in header]
    cells = [pc.utf8_trim_whitespace(column.fill_null("")) for column in cells]
    table = pd.DataFrame(dict(enumerate(map(_as_pandas, cells))))
    is_filled = np.array([pc.not_equal(column, "") for column in cells], bool)
    is_row = is_filled.any(axis=0)

    # A # starts a comment, unless every row starts with one, or it is a spreadsheet's #N/A.
    is_comment = np.array(pc.starts_with(cells[0], "#"), bool)
    is_comment[is_comment] = ~table[0][is_comment].str.fullmatch(r"#(N/A|[A-Z/0]+[!?])")
    is_comment &= (is_row & ~is_comment).any()
    has_scores = any(map(looks_numeric, table[is_comment].head(ROWS_SEARCHED).to_numpy().flat))
    warning = "Rows that start with # are left out as comments. To keep one, remove its #."

    names = pa.array([form for name in header if name for form in (name, name.lower())])
    is_header = np.sum([pc.is_in(column, names) for column in cells], axis=0) >= 2
    is_header[is_header] = [
        list(row) == header or not any(map(looks_numeric, row))
        for row in table[is_header].to_numpy()
    ]
    table = _in_first_order(table, header, is_header & ~is_comment)

    is_row &= ~is_comment & ~is_header
    used = [n for n, name in enumerate(header) if name or is_filled[n, is_row].any()]
    table = table[used].set_axis([header[n] or f"column {n + 1}" for n in used], axis=1)
    left_out = {"commented out with #": is_comment.sum(), "repeated header": is_header.sum()}
    remarks = Remarks([], [warning] * has_scores, {why: int(n) for why, n in left_out.items()})
    return Log(table if is_row.all() else table[is_row], remarks)


def _as_pandas(column: pa.Array) -> pd.arrays.ArrowStringArray:
    return pd.arrays.ArrowStringArray(column.cast(pa.large_string()))


def _in_first_order(table: pd.DataFrame, header: list[str], is_header: np.ndarray) -> pd.DataFrame:
    """Below a header that is repeated in another order, the cells are put in the first order."""
    names = [name.lower() for name in header]
    orders = [tuple(map(str.lower, row)) for row in table[is_header].to_numpy()]
    in_force = np.cumsum(is_header) - 1
    for order in set(orders) - {tuple(names)}:
        if sorted(order) != sorted(names) or len(set(names)) < len(names):
            raise InputError(
                f"The header is repeated with other columns: {', '.join(order)}. Save each part "
                "as a file of its own, and give them all."
            )
        rows = np.isin(in_force, [n for n, other in enumerate(orders) if other == order])
        moved = table[[order.index(name) for name in names]].set_axis(table.columns, axis=1)
        table = pd.concat([table[~rows], moved[rows]]).sort_index()
    return table
