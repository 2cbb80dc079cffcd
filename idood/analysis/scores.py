"""The ID and OOD scores of a set of models, as the arrays that the statistics work on."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from idood.analysis.noise import Scale


@dataclass(frozen=True)
class Scores:
    """One entry per model. Scores are negated where lower is better, so higher is always better.

    `run` counts from 0 without gaps, and `row` is the model's position in the sweep's table. `step`
    and `ood_val` are NaN where unknown. `others` holds further columns for selection rules.
    `setting` is equal for runs that differ only by seed, or None if that is unknown.
    """

    id: np.ndarray
    ood: np.ndarray
    run: np.ndarray
    step: np.ndarray
    ood_val: np.ndarray
    row: np.ndarray
    others: Mapping[str, np.ndarray] = field(default_factory=dict)
    setting: np.ndarray | None = None
    id_scale: Scale = field(default_factory=Scale)
    ood_scale: Scale = field(default_factory=Scale)

    @classmethod
    def from_table(cls, table: pd.DataFrame) -> "Scores":
        """From `run`, `epoch`, `id_acc` and `ood_acc`, and any `ood_val_acc` or `setting`."""
        numbers = table.reindex(columns=["id_acc", "ood_acc", "epoch", "ood_val_acc"])
        id_score, ood, step, ood_val = numbers.to_numpy(float).T
        run = pd.factorize(table["run"], sort=True)[0]
        setting = pd.factorize(table["setting"])[0] if "setting" in table else None
        return cls(id_score, ood, run, step, ood_val, np.arange(len(table)), setting=setting)

    @cached_property
    def columns(self) -> dict[str, np.ndarray]:
        """The arrays under the names that selection rules read."""
        scores = {"id_acc": self.id, "ood_acc": self.ood, "ood_val_acc": self.ood_val}
        return {"run": self.run, "epoch": self.step, **scores, **self.others}

    def __len__(self) -> int:
        return len(self.id)

    @cached_property
    def n_runs(self) -> int:
        return int(self.run.max(initial=-1)) + 1

    @property
    def has_one_model_per_run(self) -> bool:
        return self.n_runs == len(self)

    @cached_property
    def repeated_setting(self) -> np.ndarray | None:
        """`setting` without gaps, if there are several settings and some have several runs."""
        if self.setting is None:
            return None
        setting = renumbered(self.setting)
        return setting if 0 < setting.max(initial=0) < self.n_runs - 1 else None

    @property
    def n_settings(self) -> int:
        """Zero unless settings are repeated."""
        return 0 if self.repeated_setting is None else int(self.repeated_setting.max()) + 1

    @cached_property
    def id_rank_in_run(self) -> np.ndarray:
        return rank_by(self.run, self.id)

    def take(self, mask: np.ndarray) -> "Scores":
        if mask.all():
            return self
        which = np.flatnonzero(mask)
        return replace(
            self,
            id=self.id[which],
            ood=self.ood[which],
            run=renumbered(self.run[which]),
            step=self.step[which],
            ood_val=self.ood_val[which],
            row=self.row[which],
            others={name: values[which] for name, values in self.others.items()},
            setting=None if self.setting is None else self.setting[which],
        )

    def top_by_id(self, share: float) -> "Scores":
        """That share of the models with the highest ID scores, ties included."""
        return self.take(self.id >= np.quantile(self.id, 1 - share))


def renumbered(labels: np.ndarray) -> np.ndarray:
    """Labels that count from 0, without their gaps and in the same order."""
    return (np.cumsum(np.bincount(labels) > 0) - 1)[labels]


def mean_by(groups: np.ndarray, values: np.ndarray, where: np.ndarray | None = None) -> np.ndarray:
    """Each group's mean over the entries that `where` marks; NaN for a group with none."""
    count = groups.max() + 1
    if where is not None:
        groups, values = groups[where], values[where]
    with np.errstate(invalid="ignore"):
        return np.bincount(groups, values, count) / np.bincount(groups, minlength=count)


def max_by(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each group's largest value that is not NaN; NaN for a group with none."""
    largest = np.full(groups.max() + 1, np.nan)
    np.fmax.at(largest, groups, values)
    return largest


def centred_by(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    return values - mean_by(groups, values)[groups]


def rank_by(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each value's rank in its group, from 1. Ties share their mean rank, and NaN has none."""
    count, order = len(values), np.argsort(values)
    # Sorting one integer key is several times as fast as pandas's grouped rank.
    order = order[np.sort(groups[order] * count + np.arange(count)) % count]
    group, ordered, sizes = groups[order], values[order], np.bincount(groups)
    tie = np.cumsum(np.append(False, (ordered[1:] != ordered[:-1]) | (group[1:] != group[:-1])))
    ranks = np.empty(count)
    ranks[order] = mean_by(tie, np.arange(1, count + 1))[tie] - (np.cumsum(sizes) - sizes)[group]
    return np.where(np.isnan(values), np.nan, ranks)


def label_of_each(groups: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each group's label, where all of a group's entries have the same one."""
    found = np.zeros(groups.max() + 1, labels.dtype)
    found[groups] = labels
    return found
