"""Reading a user's labels and groups as categories, however they were typed or saved."""

import numbers
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from idood.errors import InputError

# How databases, spreadsheets and Python write a missing label. "None" is too common a class.
MISSING_LABELS = ("", "n/a", "#n/a", "<na>", "nan", "null")
# R and the UCI repository write these too. In a DataFrame, they can be classes.
MISSING_IN_FILES = (*MISSING_LABELS, "na", "?")


def parse_cells(column: pd.Series, missing: Collection[str]) -> np.ndarray:
    """Recover the whole numbers or truth values that a file holds as text.

    A column with anything else in it stays text, so that codes such as 250.0 and 401.9 are kept.
    """
    if not pd.api.types.is_string_dtype(column):
        return column.to_numpy(object)
    text = column.str.strip()
    text = text.mask(text.str.lower().isin(missing))
    lower = text.str.lower()
    if lower.dropna().isin(["false", "true"]).all():
        return lower.map({"false": False, "true": True}).to_numpy(object)
    digits = lower.replace({"false": "0", "true": "1"})
    if digits.dropna().str.fullmatch(r"-?(0|[1-9]\d{0,14})([.,]0+)?").all():
        return digits.str.replace(",", ".").to_numpy(float, na_value=np.nan)
    return text.to_numpy(object)


def as_categories(
    values: Any, what: str, names: np.ndarray, missing: Collection[str] = ("",)
) -> np.ndarray | None:
    """One split's labels or groups, as integers, truth values or text. None if all are missing.

    `what` and the examples' `names` appear in error messages.
    """
    if values is None:
        return None
    array = np.asarray(values, object if isinstance(values, list | tuple) else None)
    if array.shape not in ((len(names),), (len(names), 1)):
        raise InputError(
            f"{what} have shape {array.shape}, for {len(names)} rows of inputs. Give one per row"
            + (", and not one-hot vectors." if array.ndim > 1 else ".")
        )
    column = pd.Series(array.ravel()).infer_objects()
    if column.dtype == object and all(isinstance(cell, numbers.Real) for cell in column):
        column = column.astype(float)  # It mixes truth values with numbers.
    is_text, is_missing = not pd.api.types.is_numeric_dtype(column), column.isna().to_numpy()
    if is_text:
        column = column.map(lambda cell: cell.decode() if isinstance(cell, bytes) else str(cell))
        column = column.astype(object)
        is_missing = is_missing | column.str.strip().str.lower().isin(missing).to_numpy()
    if is_missing.all():
        return None
    if is_missing.any():
        raise InputError(
            f"{what} hold NaN or nothing, first in {names[is_missing.argmax()]}. Fill that in, or "
            "drop the example. A class that is really called null or N/A needs another name."
        )
    if is_text or column.dtype == bool:
        return column.to_numpy()
    if (column != column.round()).any() or np.isinf(column).any():
        raise InputError(f"{what} hold fractions. Give categories, as whole numbers or text.")
    if column.abs().max() >= 2**63:
        raise InputError(f"{what} hold numbers too large for 64 bits. Give them as text.")
    return column.to_numpy(np.int64)


def in_one_spelling(columns: Mapping[str, np.ndarray | None]) -> dict[str, np.ndarray]:
    """The columns that are not None, with truth values as 0 and 1.

    Unicode has several ways to write "café", and all become the one that occurs first.
    """
    first_spelling: dict[str, str] = {}

    def spelling(text: str) -> str:
        return first_spelling.setdefault(unicodedata.normalize("NFC", text), text)

    return {
        name: np.vectorize(spelling, [object])(column) if column.dtype == object else column + 0
        for name, column in columns.items()
        if column is not None
    }


def check_distinct(what: str, names: Iterable[str]) -> None:
    """Refuse two names that could be one category, typed in two ways."""
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(name.strip().lower().removesuffix(".0"), name)) != name:
            raise InputError(
                f"{other!r} and {name!r} differ only in case, spacing or a decimal point. If they "
                f"are one {what}, spell them alike; if not, rename one."
            )
