"""The design of a sweep, as its columns give it: the kind of each, and how they part the rows."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from idood.reading import names as known
from idood.reading.columns import Columns, count
from idood.reading.log import Log
from idood.reading.options import as_list
from idood.reading.paths import names_checkpoints

NAMES = ("run", "name", "model", "seed")  # The kinds of column that name a run.
Kinds = dict[str, str | None]


def find_kinds(columns: Columns, log: Log, levels: list[str], scores: list[str]) -> Kinds:
    """The kind of each column that is no score, from the format or its name. None is unknown.

    Besides those of `names.kind`, "origin" is a row's path, and "level" a part of that path.
    """
    kinds: Kinds = {name: known.kind(name) for name in columns.names if name not in scores}
    for name, kind in kinds.items():
        if name == log.origin:
            kinds[name] = "origin"
        elif name in levels:
            kinds[name] = "level"
        elif name in log.test_sets:
            kinds[name] = "test set"
        elif name in log.settings and kind in ("step", "part", "measurement"):
            kinds[name] = "setting"
        elif kind == "part" and known.SPLITS.issuperset(map(str.lower, columns.sample(name))):
            kinds[name] = None  # Its values are splits, as where `phase` is val or test.
        elif kind in ("step", "measurement", None) and not columns.is_numeric(name):
            cells = {cell.lower() for cell in columns.sample(name)}
            if cells and cells <= known.PARTS:
                kinds[name] = "part"
            elif kind != "step" or not names_checkpoints(columns, name):
                kinds[name] = "model" if kind == "step" else None
    return kinds


@dataclass(frozen=True)
class Design:
    """`options` are the user's arguments, and the columns `test_sets` name each row's test set."""

    columns: Columns
    kinds: Kinds
    log: Log
    options: dict[str, Any]
    step: str | None = None
    test_sets: Collection[str] = ()

    @cached_property
    def test_set(self) -> np.ndarray:
        return self.columns.combined(self.test_sets)

    @property
    def steps(self) -> np.ndarray:
        return self.columns.steps(self.step) if self.step else np.full(len(self.columns), np.nan)

    @property
    def step_columns(self) -> list[str]:
        return [self.step, *self.varying("step")] if self.step else []

    def given(self, argument: str) -> list[str]:
        """The columns that an argument names. A name that matches none is passed over."""
        names = as_list(self.options.get(argument))
        names += [part for name in names for part in str(name).split(",")]
        return [match for name in names for match in self.columns.matches(name)]

    def varying(self, *kinds: str | None) -> list[str]:
        """The columns of these kinds that have several values, in the order of `kinds`."""
        found = (name for kind in kinds for name in self.kinds if self.kinds[name] == kind)
        found = (name for name in found if name != self.step and name not in self.test_sets)
        return [name for name in found if self.columns.n_values(name) > 1]

    def number(self, names: Collection[str]) -> np.ndarray:
        """Number the combinations of these columns within each test set."""
        return self.columns.combined(names, self.test_set)

    def is_unique(self, names: Collection[str]) -> bool:
        return count(self.number(names)) == len(self.columns)

    def repeats(self, name: str) -> bool:
        return self.columns.n_values(name) <= len(self.columns) / 2

    def early_share(self, name: str) -> float:
        """The share of rows whose value is there from the start, unlike a scheduled rate."""
        steps, codes = pd.Series(self.steps), self.columns.codes(name)
        is_late = steps.groupby(codes).min() > steps.min() + 0.2 * (steps.max() - steps.min())
        return float((~is_late.to_numpy()[codes]).mean())

    def separating(self, key: list[str], within: list[str]) -> list[str]:
        """The further columns that it takes to tell apart the rows that agree in all of these."""
        columns, base = self.columns, self.number([*key, *within])
        if count(base) == len(base):
            return []
        has_steps = self.step in within
        candidates = [
            name
            for kind in ("setting", None, "measurement", "bookkeeping")
            for name in sorted(self.varying(kind), key=columns.n_values)
            if self.repeats(name) or not (has_steps or kind or columns.is_numeric(name))
            if not has_steps or self.early_share(name) >= (1 if kind == "bookkeeping" else 0.75)
        ]
        needed = columns.needed(candidates, base)
        # A setting brings rows with each run that it adds. Noise splits runs, and settles few rows.
        n_settled = count(columns.combined(needed, base)) - count(base)
        n_added = count(self.number([*key, *needed])) - count(self.number(key))
        return needed if n_settled >= n_added else []
