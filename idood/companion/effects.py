"""Effects that were measured once in each independent repeat, such as a backbone or a seed."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from idood.analysis.estimate import Estimate, Interval
from idood.analysis.gains import costs_of_choosing_by_id
from idood.analysis.threshold import explained_by_threshold, share_called_positive
from idood.companion.display import show_table
from idood.results.schema import without_oracle

FIRST_UNSEEN = 4  # The experiments were designed after trials on the backbones before this one.
_COSTS = {
    "cost": "cost of choosing by ID",
    "cost_if_shuffled": "with ID scores shuffled",
    "lead_over_random": "best ID minus a random pick",
    "lead_over_better_half": "best ID minus one of the better half",
}


class _Interval(tuple[float, float]):
    estimate: Estimate
    limits: Interval

    def __format__(self, spec: str) -> str:
        return self.estimate.text(spec, self.limits)


def interval(repeats: ArrayLike, limits: Interval = (-np.inf, np.inf)) -> Interval:
    """The 95% t interval of the mean, cut off at `limits`, as seaborn's `errorbar` takes it.

    In an f-string, it prints the mean and the interval, as in "+0.7 (+0.5 to +0.9)".
    """
    estimate = Estimate.of(repeats)
    found = _Interval(np.clip([estimate.low, estimate.high], *limits).tolist())
    found.estimate, found.limits = estimate, limits
    return found


def show_effects(
    effects: pd.DataFrame,
    about: dict[str, Any] | None = None,
    spec: str = "+z.1f",
    limits: Interval = (-np.inf, np.inf),
) -> None:
    """From a row per repeat, show each column's mean with its interval, cut off at `limits`.

    Given an experiment's metadata, it also shows the backbones that no trial saw.
    """
    parts = {"mean (95% interval)": effects}
    if about and had_trials(about) and (effects.index > FIRST_UNSEEN).any():
        parts["on backbones that no trial saw"] = effects[effects.index >= FIRST_UNSEEN]
    texts = {
        heading: [format(interval(values, limits), spec) for _, values in rows.items()]
        for heading, rows in parts.items()
    }
    names = effects.columns if any(effects.columns.names) else effects.columns.rename(" ")
    show_table(pd.DataFrame(texts, names), "{}")


def had_trials(about: dict[str, Any]) -> bool:
    is_experiment = "experiment" in about["settings"] and bool(about["settings"]["backbone"])
    is_on_pcams_backbones = about["study"].startswith("pcam") and "front" not in about["study"]
    return is_experiment and about["scale"] == "book" and is_on_pcams_backbones


def choosing_costs(table: pd.DataFrame, unit: str, *, auroc: bool = False) -> pd.DataFrame:
    """The cost of choosing by ID and its three controls, in OOD points, with a row per `unit`."""
    rows = without_oracle(table)
    if auroc:
        splits = ("id", "ood", "ood_val")
        rows = rows.assign(**{f"{split}_acc": rows[f"{split}_auroc"] for split in splits})
    heading = f"points of OOD {'AUROC' if auroc else 'accuracy'}"
    return costs_of_choosing_by_id(rows, unit).rename(columns=_COSTS).rename_axis(columns=heading)


def threshold_share(table: pd.DataFrame, about: dict[str, Any], unit: str) -> pd.Series:
    """In each `unit`, the share of the variance of OOD accuracy that the threshold explains.

    That is the adjusted R² of a parabola in the share of examples that are called positive.
    """
    shares = {
        name: explained_by_threshold(
            rows["ood_acc"], share_called_positive(rows, "ood", about["classes"])
        )
        for name, rows in without_oracle(table).groupby(unit)
    }
    return pd.Series(shares)
