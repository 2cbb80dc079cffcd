"""The columns of a user's table: finding one by name, and parsing each at most once."""

import difflib
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from idood.errors import InputError
from idood.reading import names as known
from idood.reading.cells import MISSING, looks_numeric, plain_numbers, to_numbers, to_steps, to_text

MAX_LISTED = 30
SAMPLE_SIZE = 500


class Columns:
    """`numbers`, `steps`, `codes`, `is_filled` and `sample` take a name, and remember the result.

    `table` has distinct text names and an index from 0. `rows` is the index that it came with.
    """

    def __init__(self, table: pd.DataFrame) -> None:
        self.rows = table.index
        self.table = table = with_plain_names(table).reset_index(drop=True)
        self.names: list[str] = list(table)
        self.numbers = cache(lambda name: to_numbers(table[name]))
        self.steps = cache(lambda name: to_steps(table[name]))
        self.codes = cache(lambda name: _label_codes(table[name]))
        self.is_filled = cache(lambda name: _is_filled(table[name]))
        self.sample = cache(lambda name: _sample(table[name]))

    def __len__(self) -> int:
        return len(self.table)

    def take(self, mask: np.ndarray) -> "Columns":
        return self if mask.all() else Columns(self.table.set_axis(self.rows)[mask])

    def assign(self, new: dict[str, Any]) -> "Columns":
        """With these columns added or replaced."""
        if not new:
            return self
        kept = self.table.drop(columns=list(new), errors="ignore")
        return Columns(pd.concat([kept, pd.DataFrame(new)], axis=1).set_axis(self.rows))

    def matches(self, name: object) -> list[str]:
        """Case, spaces and punctuation do not count, and "lr" also finds "hparams.lr"."""
        if str(name) in self.names:
            return [str(name)]
        loose = [column for column in self.names if known.is_same(column, name)]
        return loose or [column for column in self.names if known.last_part(column) == name]

    def find(self, name: object, argument: str) -> str:
        matches = self.matches(name)
        if len(matches) == 1:
            return matches[0]
        close = matches or difflib.get_close_matches(str(name), self.names)
        hint = f"Did you mean {' or '.join(map(repr, close))}? " if close else ""
        raise InputError(
            f"There is no single column {name!r} for {argument.rstrip('=')}. {hint}The columns are "
            f"{listing(self.names)}."
        )

    def find_all(self, names: Any, argument: str) -> list[str]:
        """As `find`, for one name, a list, or names joined by commas. "" and [] mean none."""
        found = []
        for name in names if pd.api.types.is_list_like(names) else [names]:
            is_one = name != "" and (not isinstance(name, str) or self.matches(name))
            parts = [name] if is_one else name.split(",")
            found += [self.find(part, argument) for part in parts if part not in ("", None)]
        return list(dict.fromkeys(found))

    def is_numeric(self, name: str) -> bool:
        if pd.api.types.is_datetime64_any_dtype(self.table[name]):
            return True
        cells = [cell for cell in self.sample(name) if cell.lower() not in MISSING]
        return sum(map(looks_numeric, cells)) > len(cells) / 2

    def n_values(self, name: str) -> int:
        return count(self.codes(name))

    def combined(self, names: Iterable[str], *codes: np.ndarray) -> np.ndarray:
        """Number the distinct combinations of `codes` and these columns, in sorted order."""
        return combine(np.zeros(len(self), int), *codes, *map(self.codes, names))

    def needed(self, candidates: Sequence[str], *codes: np.ndarray) -> list[str]:
        """The candidates that it takes, beside `codes`, to tell as many rows apart as all can.

        Of two that would do, the earlier stays.
        """
        before = [self.combined([], *codes)]
        for name in candidates:
            if count(before[-1]) < len(self):
                before.append(combine(before[-1], self.codes(name)))
        needed: list[str] = []
        for name, earlier in reversed(list(zip(candidates, before[:-1], strict=False))):
            if count(self.combined(needed, earlier)) < count(before[-1]):
                needed.insert(0, name)
        return needed

    def describe(self, rows: Any, names: Sequence[str]) -> list[list[str]]:
        """Each row's values in these columns, as in ["seed 3", "epoch 10"]."""
        cells = self.table[list(names)].iloc[rows].to_numpy(object)
        return [list(map(_describe_cell, names, values)) for values in cells]


def count(codes: np.ndarray) -> int:
    """How many values there are, where they count from 0 without gaps."""
    return int(codes.max(initial=-1)) + 1


def combine(combined: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """Number the distinct combinations of several codes from 0, in sorted order."""
    for codes in others:
        pairs = combined * count(codes) + codes
        if count(pairs) <= 4 * len(pairs):  # Counting is much quicker than sorting.
            combined = (np.cumsum(np.bincount(pairs) > 0) - 1)[pairs]
        else:
            combined = np.unique(pairs, return_inverse=True)[1]
    return combined


def renumber(codes: np.ndarray) -> np.ndarray:
    return combine(np.zeros(len(codes), int), codes)


def first_rows(codes: np.ndarray) -> np.ndarray:
    """The position at which each code first occurs."""
    first = np.zeros(count(codes), int)
    first[codes[::-1]] = np.arange(len(codes))[::-1]
    return first


def determines(codes: np.ndarray, other: np.ndarray) -> bool:
    """Whether rows that agree in `codes` also agree in `other`."""
    return bool((other[first_rows(codes)][codes] == other).all())


def listing(names: Sequence[str]) -> str:
    shown = ", ".join(map(repr, names[:MAX_LISTED]))
    return f"{shown} and {len(names) - MAX_LISTED} more" if len(names) > MAX_LISTED else shown


def with_index_as_columns(table: pd.DataFrame) -> pd.DataFrame:
    """With rows that count from 0. Each level of the index that has a name becomes a column."""
    levels = [name for name in table.index.names if name is not None and name not in table]
    return (table.reset_index(levels) if levels else table).reset_index(drop=True)


def with_plain_names(table: pd.DataFrame) -> pd.DataFrame:
    names = [
        ".".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)
        for name in table
    ]
    totals, seen = Counter(names), Counter[str]()
    for position, name in enumerate(names):
        seen[name] += 1
        names[position] = f"{name} ({seen[name]})" if totals[name] > 1 else name
    return table.set_axis(names, axis=1)


def _is_filled(column: pd.Series) -> np.ndarray:
    if pd.api.types.is_numeric_dtype(column):
        return column.notna().to_numpy()
    return (to_text(column) != "").to_numpy(bool)


def _sample(column: pd.Series) -> list[str]:
    """The first few hundred filled cells, as text."""
    if not _is_filled(column.head(SAMPLE_SIZE)).all():
        column = column[_is_filled(column)]
    return to_text(column.head(SAMPLE_SIZE)).tolist()


def _label_codes(column: pd.Series) -> np.ndarray:
    """A number for each distinct label, in sorted order.

    Spacing and Unicode form do not count. Case and a number's spelling count only in a run's name.
    """
    if pd.api.types.is_numeric_dtype(column):
        return pd.factorize(column, sort=True, use_na_sentinel=False)[0]
    encoded = pa.table([to_text(column)], ["text"])["text"].combine_chunks().dictionary_encode()
    labels = pc.utf8_normalize(encoded.dictionary, "NFKC")
    labels = pc.replace_substring_regex(labels, r"\s\s+|[\t\n]", " ")
    if known.kind(str(column.name)) not in ("run", "name", "seed") and column.name != "file":
        numbers = plain_numbers(pd.Series(pd.arrays.ArrowStringArray(labels)))
        labels = pc.utf8_lower(labels) if numbers is None else pa.array(numbers, from_pandas=True)
    return np.asarray(pc.rank(labels, tiebreaker="dense"), int)[encoded.indices] - 1


def label(value: object) -> str:
    text = f"{value:.12g}" if isinstance(value, float) else str(value)
    return " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())


def _describe_cell(name: str, value: object) -> str:
    text = "(blank)" if pd.isna(value) else label(value) or "(blank)"
    return text if known.words(text)[:1] == known.words(name) else f"{name} {text}"
