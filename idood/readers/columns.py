"""The columns of a user's table: finding one by name, and parsing each at most once."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from idood.errors import InputError
from idood.readers.cells import to_numbers, to_steps

MOST_LISTED = 30
ROWS_SAMPLED = 5000


class Columns:
    """`numbers`, `steps` and `codes` each take a column's name, and remember their result."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table = _with_plain_names(table)
        self.names: list[str] = list(table)
        self.numbers = cache(lambda name: to_numbers(table[name]))
        self.steps = cache(lambda name: to_steps(table[name]))
        self.codes = cache(lambda name: _label_codes(table[name]))

    def find(self, name: object, flag: str) -> str:
        """The column called `name`, whatever its case, spaces and punctuation.

        A nested name, such as "hparams.lr", is also found by its last part.
        """
        matches = self.matches(name)
        if len(matches) == 1:
            return matches[0]
        close = matches or difflib.get_close_matches(str(name), self.names)
        hint = f"Did you mean {' or '.join(map(repr, close))}? " if close else ""
        raise InputError(
            f"There is no single column {name!r} for {flag}. {hint}The columns are "
            f"{listing(self.names)}."
        )

    def matches(self, name: object) -> list[str]:
        if str(name) in self.names:
            return [str(name)]
        loose = [column for column in self.names if is_same_name(column, name)]
        return loose or [column for column in self.names if last_part(column) == name]

    def find_all(self, names: Any, flag: str) -> list[str]:
        """As `find`, for one name, a list, or names joined by commas. "" and [] mean none."""
        found = []
        for name in names if pd.api.types.is_list_like(names) else [names]:
            is_one = not isinstance(name, str) or self.matches(name)
            parts = [name] if is_one else name.split(",")
            found += [self.find(part, flag) for part in parts if part != ""]
        return list(dict.fromkeys(found))

    def combination_codes(self, names: Sequence[str]) -> np.ndarray:
        """Number the distinct combinations of these columns, in sorted order."""
        if not names:
            return np.zeros(len(self.table), int)
        return self.table.groupby([self.codes(name) for name in names]).ngroup().to_numpy()

    def could_label(self, name: str) -> bool:
        """False for a long column of values that hardly repeat, which is slow to number."""
        start = self.table[name].head(ROWS_SAMPLED)
        return len(start) < ROWS_SAMPLED or start.astype(str).nunique() < ROWS_SAMPLED / 2

    def is_blank(self, names: list[str]) -> pd.Series:
        """Marks the rows in which all of these columns are empty."""
        return (self.table[names].isna() | self.table[names].isin([""])).all(axis=1)

    def describe(self, rows: Any, names: Sequence[str]) -> list[list[str]]:
        """Each row's values in these columns, as in ["seed 3", "epoch 10"]."""
        cells = self.table[list(names)].iloc[rows].to_numpy(object)
        return [list(map(_describe_cell, names, values)) for values in cells]


def words(name: object) -> list[str]:
    """The lower-case words of a column name, whatever separates them."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", str(name))
    return re.findall(r"[^\W_]+", spaced.lower())


def bare_name(name: object) -> str:
    """Without case, spaces or punctuation."""
    return "".join(words(name))


def is_same_name(first: object, second: object) -> bool:
    """Whether they differ only in case, spaces, and punctuation that is no part of a number."""

    def numbers_and_signs(name: object) -> list[str]:
        return re.findall(r"(?:(?<![^\W_])[-.])?\d+|\+", str(name))

    same_letters = bare_name(first) == bare_name(second)
    return same_letters and numbers_and_signs(first) == numbers_and_signs(second)


def last_part(name: str) -> str:
    """The innermost key of a nested name, such as "lr" of "config/optimiser.lr"."""
    return re.split(r"[./](?=[^\W\d])", name)[-1]


def listing(names: Sequence[str]) -> str:
    shown = ", ".join(map(repr, names[:MOST_LISTED]))
    return f"{shown} and {len(names) - MOST_LISTED} more" if len(names) > MOST_LISTED else shown


def with_index_as_columns(table: pd.DataFrame) -> pd.DataFrame:
    levels = [name for name in table.index.names if name is not None and name not in table]
    return table.reset_index(levels) if levels else table


def _with_plain_names(table: pd.DataFrame) -> pd.DataFrame:
    """`table` with rows that count from 0, and with distinct text names."""
    table = with_index_as_columns(table).reset_index(drop=True)
    names = [
        ".".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)
        for name in table
    ]
    totals, seen = Counter(names), Counter[str]()
    for position, name in enumerate(names):
        seen[name] += 1
        names[position] = f"{name} ({seen[name]})" if totals[name] > 1 else name
    return table.set_axis(names, axis=1)


def _label_codes(column: pd.Series) -> np.ndarray:
    """A number for each distinct label, in sorted order. Spacing and Unicode form do not count."""
    if pd.api.types.is_numeric_dtype(column):
        return pd.factorize(column, sort=True, use_na_sentinel=False)[0]
    if column.dtype == object:
        column = column.map(str)
    codes, labels = pd.factorize(column, use_na_sentinel=False)
    tidied = [" ".join(unicodedata.normalize("NFKC", str(label)).split()) for label in labels]
    return pd.factorize(np.array(tidied, object), sort=True)[0][codes]


def _describe_cell(name: str, value: object) -> str:
    text = f"{value:.12g}" if isinstance(value, float) else str(value)
    text = "".join(letter if letter.isprintable() else " " for letter in text) or "(blank)"
    starts_with_name = words(text)[:1] == words(name)
    return text if starts_with_name else f"{name} {text}"
