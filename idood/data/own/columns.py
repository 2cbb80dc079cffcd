"""Choosing the columns of a user's table that a model learns from, and telling their kinds."""

import numpy as np
import pandas as pd

from idood.data.images import IMAGE_SUFFIXES
from idood.data.own.labels import MISSING_LABELS
from idood.errors import InputError
from idood.reading.cells import to_text
from idood.reading.columns import Columns, count, renumber
from idood.reading.names import words

_IDENTIFIER_WORDS = {"id", "uid", "uuid", "guid", "index", "idx", "unnamed", "identifier"}
MIN_ROWS_TO_JUDGE = 20
MAX_WORDS_IN_CATEGORY = 4


def default_inputs(columns: Columns, candidates: list[str], labels: np.ndarray) -> list[str]:
    """The candidates that do not copy the label. Raise an error if one may leak it otherwise."""
    remedy = "Drop it, or name the input columns with --input."
    text = to_text(pd.Series(labels))
    is_labelled = ~text.str.lower().isin(MISSING_LABELS).to_numpy(bool)
    classes, names = pd.factorize(text[is_labelled])[0], []
    for name in candidates:
        if _looks_like_identifier(columns, name):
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
    is_unique = len(column) >= MIN_ROWS_TO_JUDGE and column.astype(str).is_unique
    is_named_so = bool(set(words(name)) & _IDENTIFIER_WORDS)
    if kind != "numbers":
        are_codes = column.astype(str).str.fullmatch(r"[\x21-\x7e]*\d[\x21-\x7e]*").all()
        return is_named_so or (is_unique and are_codes)
    values = columns.numbers(name).values
    if not (values == values.round()).all():
        return False  # It is a measurement, even if it is called an index.
    counts_rows = np.ptp(values) < 2 * len(values)
    return is_named_so or (is_unique and (counts_rows or len(column) >= 100))


def kind_of(columns: Columns, name: str) -> str:
    """What most of the cells hold: "numbers", "images", "categories" or "text"."""
    if pd.api.types.is_numeric_dtype(columns.table[name]):
        return "numbers"
    text = columns.table[name].astype(str).str.strip().str.lower()
    if text.str.endswith(IMAGE_SUFFIXES).mean() > 0.5:
        return "images"
    if (~columns.numbers(name).unreadable | text.isin(["true", "false"])).mean() > 0.5:
        return "numbers"
    distinct = text.dropna().drop_duplicates()
    if len(distinct) > len(text) / 2:
        return "text"
    return "categories" if distinct.str.count(r"\S+").median() <= MAX_WORDS_IN_CATEGORY else "text"
