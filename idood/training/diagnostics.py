"""Warning when a table of results shows that training went badly."""

import warnings

import numpy as np
import pandas as pd

from idood.data.task import Task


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
    gains = {key: curve[-1] - curve[(2 * len(curve) - 1) // 3] for key, curve in curves.items()}
    rising = [key for key, gain in gains.items() if gain > 0.03]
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
