"""The metrics of the results table, for many models at once."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from idood.data.split import Split
from idood.data.task import Task
from idood.training.tallies import tallies_for

MAX_CLASS_COLUMNS = 10


class Scorer:
    """Scores predictions on one split. `train` gives the weights of the train-weighted average."""

    def __init__(self, split: Split, train: Split, classes: Sequence[str]) -> None:
        self.split, self.weights = split, training_weights(split, train)
        present = np.unique(split.labels)
        self._by_class = {classes[label]: split.labels == label for label in present}
        self._by_group = split.groups
        self._is_binary = len(classes) == len(present) == 2
        self._lists_classes = len(classes) <= MAX_CLASS_COLUMNS

    def __call__(self, predictions: Any, margins: Any) -> dict[str, np.ndarray]:
        """Arrays or tensors with axes (model, example). A margin is logit 1 minus logit 0."""
        tallies = tallies_for(predictions)
        correct = tallies.matches(predictions, self.split.labels)

        def shares(masks: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
            counts = tallies.counts(correct, list(masks.values())).T if masks else []
            found = zip(masks.items(), counts, strict=True)
            return {f"acc_{name}": count / np.count_nonzero(mask) for (name, mask), count in found}

        by_class, by_group = shares(self._by_class), shares(self._by_group)
        kinds = {
            "average": shares({"all": np.ones(len(self.split), bool)})["acc_all"],
            "balanced": np.mean(list(by_class.values()), 0),
        }
        if by_group:
            kinds["worst"] = np.min(list(by_group.values()), axis=0)
        if self.weights is not None:
            kinds["weighted"] = np.minimum(tallies.weighted_counts(correct, self.weights), 1)
        metrics = {"acc": kinds[self.split.metric], **(by_class if self._lists_classes else {})}
        if not by_group and self.split.metric == "average":
            del kinds["average"]  # It would repeat `acc`.
        metrics |= {f"{kind}_acc": values for kind, values in kinds.items()} | by_group
        if self._is_binary:
            negative, positive = map(np.flatnonzero, self._by_class.values())
            wins = tallies.wins(margins, negative, positive)
            metrics["auroc"] = wins / (len(negative) * len(positive))
        return metrics


def warn_if_untrained(table: pd.DataFrame, task: Task, remedy: str) -> None:
    """Name the methods that, at their best epoch, hardly beat answering the commonest class.

    Hardly is by less than a tenth of the way to a perfect score, both in accuracy and in balanced
    accuracy, so that a method which trades one for the other is not named.
    """
    counts = np.bincount(task.splits["id"].labels)
    commonest, chance = counts.max() / counts.sum(), 1 / np.count_nonzero(counts)
    models = [name for name in ("backbone", "method") if name in table]
    scores = table.assign(plain=table.get("id_average_acc", table["id_acc"])).groupby(
        [*models, "epoch"]
    )
    best = scores[["plain", "id_balanced_acc"]].mean().groupby(models).max()
    baseline = np.array([commonest, chance])
    failed = best[(best < baseline + 0.1 * (1 - baseline)).all(axis=1)].reset_index()
    if len(failed):
        warnings.warn(
            f"Training may have failed: {_listed(failed)} averaged at most "
            f"{failed['plain'].max():.1%} ID accuracy, where always answering the commonest class "
            f"gets {commonest:.1%}. {remedy}, before drawing conclusions.",
            stacklevel=3,
        )


def warn_if_still_learning(table: pd.DataFrame) -> None:
    """Name the methods whose mean ID score gained over 3 points in the last third of training."""
    means = table.pivot_table("id_acc", ["backbone", "method"], "epoch")
    curves = {key: curve.dropna().to_numpy() for key, curve in means.iterrows()}
    rising = [key for key, one in curves.items() if one[-1] - one[(2 * len(one) - 1) // 3] > 0.03]
    if rising:
        names = _listed(pd.DataFrame(rising, columns=["backbone", "method"]))
        warnings.warn(
            f"Training may have stopped too soon: the ID score of {names} was still rising fast. "
            "Try more epochs.",
            stacklevel=3,
        )


def _listed(models: pd.DataFrame) -> str:
    if "backbone" not in models:
        return ", ".join(models["method"])
    by_backbone = models.groupby("backbone")["method"].agg(", ".join)
    return "; ".join(f"{methods} on backbone {name}" for name, methods in by_backbone.items())


def training_weights(split: Split, train: Split) -> np.ndarray | None:
    """Weights for the rows of `split` that give its groups the shares that they have in `train`.

    Where groups overlap, each combination of groups gets its share. None if `train` lacks a group.
    """
    if not split.groups or not set(split.groups) <= set(train.groups):
        return None
    membership = [np.r_[train.groups[name], mask] for name, mask in split.groups.items()]
    cells = np.unique(np.packbits(membership, axis=0), axis=1, return_inverse=True)[1].ravel()
    in_train, here = np.split(cells, [len(train)])
    weights = np.bincount(in_train, minlength=cells.max() + 1)[here] / np.bincount(here)[here]
    return weights / weights.sum() if weights.any() else None
