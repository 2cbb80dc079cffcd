"""The rules for selecting a model. The audit, `compare`, `choose` and the book all use these."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from idood.analysis.scores import max_by

# Columns by the names of a results table, with higher scores better.
Table: TypeAlias = pd.DataFrame | Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Rule:
    """Picks the rows with the highest merit, and never one whose merit is NaN.

    `merit` takes a table and a group number for each row. Each group is a separate choice, such as
    the checkpoints of one run. Where rows tie, a rule's score is their mean. `ranks_all` says that
    every checkpoint competes, so that a longer run gives the rule more to choose from.
    """

    name: str
    merit: Callable[[Table, np.ndarray], np.ndarray]
    ranks_all: bool = True

    def applies_to(self, table: Table) -> bool:
        """Whether the table has the columns that the rule reads, with some values in them."""
        try:
            return not np.isnan(self.merit(table, one_group(table))).all()
        except KeyError:
            return False

    def is_picked(self, table: Table, groups: np.ndarray) -> np.ndarray:
        return _is_highest(self.merit(table, groups), groups)

    def positions(self, table: Table, groups: np.ndarray) -> np.ndarray:
        """One row for each group: of those that tie, the first with the best ID score."""
        is_tied = self.is_picked(table, groups)
        best = np.flatnonzero(_is_highest(_id_where(table, is_tied), groups))
        return best[np.unique(groups[best], return_index=True)[1]]

    def position(self, table: Table) -> int:
        """The one row that the rule picks from the whole table."""
        return int(self.positions(table, one_group(table))[0])

    def picks(self, table: pd.DataFrame, within: Sequence[str] = ()) -> pd.DataFrame:
        """The picked rows, ties included, for each combination of the columns `within`."""
        return table[self.is_picked(table, groups_of(table, within))]

    def mean_of_picks(self, table: pd.DataFrame, within: Sequence[str]) -> pd.DataFrame:
        return self.picks(table, within).groupby(list(within)).mean(numeric_only=True)

    def first_picks(self, table: pd.DataFrame, within: Sequence[str]) -> pd.DataFrame:
        return table.iloc[self.positions(table, groups_of(table, within))]


def one_group(table: Table) -> np.ndarray:
    return np.zeros(len(table["id_acc"]), int)


def groups_of(table: pd.DataFrame, within: Sequence[str]) -> np.ndarray:
    if not within:
        return one_group(table)
    return table.groupby(list(within), dropna=False).ngroup().to_numpy()


def best_on(name: str, column: str) -> Rule:
    return Rule(name, lambda table, groups: _values(table, column))


def matching_shares(shares: Mapping[str, float] | None = None) -> Rule:
    """Picks the model whose OOD predictions have the class shares nearest to `shares`.

    By default, those are the shares that the best ID model predicts on ID data.
    """

    def merit(table: Table, groups: np.ndarray) -> np.ndarray:
        names = [str(name) for name in table if str(name).startswith(("id_share_", "ood_share_"))]
        names = [name for name in names if not np.isnan(_values(table, name)).all()]
        classes = sorted({name.partition("_share_")[2] for name in names})
        if not classes:
            return np.full(len(groups), np.nan)
        if shares:
            expected = [shares[name] for name in classes]
        else:
            best = BEST_ID.positions(table, groups)[groups]
            expected = [_values(table, f"id_share_{name}")[best] for name in classes]
        gaps = [
            np.abs(_values(table, f"ood_share_{name}") - share)
            for name, share in zip(classes, expected, strict=True)
        ]
        return -np.sum(gaps, axis=0)

    return Rule("class shares", merit)


def _values(table: Table, column: str) -> np.ndarray:
    return np.asarray(table[column], float)


def _is_highest(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return values == max_by(groups, values)[groups]


def _id_where(table: Table, mask: np.ndarray) -> np.ndarray:
    return np.where(mask, _values(table, "id_acc"), np.nan)


def _id_at_last_epoch(table: Table, groups: np.ndarray) -> np.ndarray:
    """Runs may differ in length, so each one's own last epoch counts."""
    runs = np.asarray(table["run"]) if "run" in table else groups
    return _id_where(table, _is_highest(_values(table, "epoch"), pd.factorize(runs)[0]))


def _id_at_first_epoch(table: Table, groups: np.ndarray) -> np.ndarray:
    return _id_where(table, _is_highest(-_values(table, "epoch"), groups))


def _in_better_half(table: Table, groups: np.ndarray) -> np.ndarray:
    scores = _values(table, "id_acc")
    if not groups.any():
        return np.where(scores >= np.nanmedian(scores), 0, np.nan)
    medians = pd.Series(scores).groupby(groups).transform("median").to_numpy()
    return np.where(scores >= medians, 0, np.nan)


BEST_ID = best_on("best ID", "id_acc")
LAST_EPOCH = Rule("last epoch", _id_at_last_epoch, ranks_all=False)
BEST_OOD_VALIDATION = best_on("best OOD validation", "ood_val_acc")
ORACLE = best_on("oracle", "ood_acc")
EARLY_STOPPING = Rule("early stopping", _id_at_first_epoch, ranks_all=False)
CLASS_SHARES = matching_shares()
CONFIDENCE = best_on("average confidence", "ood_confidence")
THRESHOLDED_CONFIDENCE = best_on("thresholded confidence", "ood_thresholded_confidence")
ON_THE_LINE = best_on("agreement-on-the-line", "ood_on_the_line")
SHIFTED_VALIDATION = "shifted validation"
# The controls. Their candidates all tie, so their score is the expected one of a uniform draw.
RANDOM_PICK = Rule("random pick", lambda table, groups: np.zeros(len(groups)), ranks_all=False)
BETTER_HALF = Rule("random pick from the better half by ID", _in_better_half, ranks_all=False)

STANDARD_RULES = [BEST_ID, LAST_EPOCH, BEST_OOD_VALIDATION, ORACLE]
LABEL_FREE_RULES = [EARLY_STOPPING, CLASS_SHARES, CONFIDENCE, THRESHOLDED_CONFIDENCE, ON_THE_LINE]
CONTROLS = [RANDOM_PICK, BETTER_HALF]
# A report evaluates each of these that applies to its table, in this order.
RULES = [BEST_ID, LAST_EPOCH, BEST_OOD_VALIDATION, *LABEL_FREE_RULES, *CONTROLS, ORACLE]
