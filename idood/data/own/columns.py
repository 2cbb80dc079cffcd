"""Choosing the columns of a user's table that a model learns from, and reading their cells."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from idood.data.images import IMAGE_SUFFIXES
from idood.data.own.labels import MISSING_IN_FILES, MISSING_LABELS
from idood.errors import InputError
from idood.reading.cells import MISSING, is_thousands_or_decimals, to_text
from idood.reading.columns import Columns, count, renumber
from idood.reading.names import words

_IDENTIFIER_WORDS = {"id", "uid", "uuid", "guid", "index", "idx", "unnamed", "identifier"}
MIN_ROWS_TO_JUDGE = 20
MAX_WORDS_IN_CATEGORY = 4
MAX_LEVELS = 10  # Of a column such as 0, 1, 2, 3+, which holds categories though most are numbers.


def default_inputs(
    columns: Columns, candidates: list[str], labels: np.ndarray, part: str
) -> list[str]:
    """The candidates that do not copy the label. Raise an error if one may leak it otherwise.

    The column `part` names each row's split or domain.
    """
    remedy = "Drop it, or name the input columns with --input."
    text = to_text(pd.Series(labels))
    is_labelled = ~text.str.lower().isin(MISSING_LABELS).to_numpy(bool)
    classes, names = pd.factorize(text[is_labelled])[0], []
    for name in candidates:
        if _looks_like_identifier(columns, name) or _counts_rows_of(columns, name, part):
            raise InputError(
                f"The column {name!r} looks like an identifier, which a model must not learn "
                f"from. {remedy}"
            )
        relation = _relation_to_label(renumber(columns.codes(name)[is_labelled]), classes)
        if relation == "derived":
            raise InputError(
                f"The column {name!r} follows the label so closely that one was probably derived "
                f"from the other. {remedy}"
            )
        if relation != "copy":
            names.append(name)
    return names


def copies_column(columns: Columns, name: str, other: str) -> bool:
    return _relation_to_label(columns.codes(name), columns.codes(other)) == "copy"


def _relation_to_label(values: np.ndarray, classes: np.ndarray) -> str | None:
    """A "copy" renames the classes. A "derived" column merges, divides or nearly copies them."""
    n_values, n_classes = count(values), count(classes)
    if n_classes < 2 or not 2 <= n_values <= 10 * n_classes:
        return None
    counts = pd.DataFrame({"value": values, "class": classes}).value_counts()
    if len(counts) == n_values == n_classes:
        return "copy"
    if len(values) < max(MIN_ROWS_TO_JUDGE, 10 * n_values, 10 * n_classes):
        return None
    n_errors = len(values) - counts.groupby("value").max().sum()
    n_errors_of_majority = len(values) - np.bincount(classes).max()
    is_derived = len(counts) == n_classes or n_errors <= 0.02 * n_errors_of_majority
    return "derived" if is_derived else None


def _looks_like_identifier(columns: Columns, name: str) -> bool:
    """Judge by the column's name, and by whether it counts the rows or gives each its own code."""
    kind, column = kind_of(columns, name), columns.table[name]
    if kind == "images":
        return False
    column = column[_is_present(column)]
    is_unique = len(column) >= MIN_ROWS_TO_JUDGE and column.astype(str).is_unique
    is_named_so = bool(set(words(name)) & _IDENTIFIER_WORDS)
    if kind != "numbers":
        are_codes = column.astype(str).str.fullmatch(r"[\x21-\x7e]*\d[\x21-\x7e]*").all()
        return is_named_so or (is_unique and are_codes)
    values = columns.numbers(name).values[column.index]
    if not len(values) or not (values == values.round()).all():
        return False  # It is a measurement, even if it is called an index.
    counts_rows = np.ptp(values) < 2 * len(values)
    return is_named_so or (is_unique and (counts_rows or len(column) >= 100))


def _counts_rows_of(columns: Columns, name: str, part: str) -> bool:
    """Whether the column numbers the rows afresh in each split or domain."""
    if len(columns) < MIN_ROWS_TO_JUDGE or kind_of(columns, name) != "numbers":
        return False
    by_part = pd.Series(columns.numbers(name).values).groupby(columns.codes(part))
    return bool((by_part.rank() == by_part.obj - by_part.transform("min") + 1).all())


def _is_present(column: pd.Series) -> np.ndarray:
    if pd.api.types.is_numeric_dtype(column):
        return column.notna().to_numpy()
    return ~to_text(column).str.lower().isin(MISSING).to_numpy(bool)


def kind_of(columns: Columns, name: str) -> str:
    """What most of the cells that are not missing hold: numbers, images, categories or text."""
    column = columns.table[name]
    if pd.api.types.is_numeric_dtype(column) or not (is_present := _is_present(column)).any():
        return "numbers"
    text = to_text(column)[is_present].str.lower()
    if text.str.endswith(IMAGE_SUFFIXES).mean() > 0.5:
        return "images"
    is_number = ~columns.numbers(name).unreadable[is_present] | text.isin(["true", "false"])
    distinct = text.drop_duplicates()
    repeats = len(distinct) <= len(column) / 2
    if is_number.all() or (is_number.mean() > 0.5 and (len(distinct) > MAX_LEVELS or not repeats)):
        return "numbers"
    is_short = distinct.str.count(r"\S+").median() <= MAX_WORDS_IN_CATEGORY
    return "categories" if repeats and is_short else "text"


def read_cells(
    columns: Columns, names: Sequence[str], are_categories: Sequence[bool]
) -> np.ndarray:
    """A row of inputs per example, for training and for prediction alike.

    A number is a float, or NaN if it is missing. A category is text, or "" if it is missing.
    """
    parts = [
        _categories(columns.table[name]) if is_category else _numbers(columns, name)
        for name, is_category in zip(names, are_categories, strict=True)
    ]
    return np.stack(parts, axis=1)


def _categories(column: pd.Series) -> np.ndarray:
    """Case, surrounding space, Unicode form and a whole number's decimal point do not count."""
    text = to_text(column).str.normalize("NFC").str.lower()
    text = text.str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)
    return text.mask(text.isin(MISSING_IN_FILES), "").to_numpy(object)


def _numbers(columns: Columns, name: str) -> np.ndarray:
    column, numbers = columns.table[name], columns.numbers(name)
    values = numbers.values
    if not pd.api.types.is_any_real_numeric_dtype(column):
        if is_thousands_or_decimals(column):
            raise InputError(
                f"A comma in {name!r} could mark thousands or decimals. Save the numbers without "
                "separators of thousands, and with decimal points."
            )
        truth = column.astype(str).str.strip().str.lower().map({"false": 0.0, "true": 1.0})
        values = np.where(truth.notna(), truth, values)
    if (bad := np.flatnonzero(np.isnan(values) & numbers.unreadable)).size:
        raise InputError(
            f"{name!r} is not a number in {len(bad):,} rows, first in row "
            f"{columns.rows[bad[0]] + 1}: {str(column.iloc[bad[0]])[:40]!r}. Correct those cells, "
            "empty them, or leave the column out."
        )
    return values
