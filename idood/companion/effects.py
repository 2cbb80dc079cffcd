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

# These experiments were designed after trials on their first backbones.
DESIGNED_ON_TRIALS, N_TRIALS = ("pcam-ridge", "pcam-settings", "pcam-stain", "pcam-choice"), 4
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

    If the index has two levels, each value of the first gets a column. Given the metadata of an
    experiment that was designed after trials on some backbones, it also shows the others alone.
    """
    parts = {"mean (95% CI)": effects}
    if effects.index.nlevels > 1:
        parts = dict(list(effects.groupby(level=0, sort=False)))
    elif about and _had_trials(about) and (effects.index > N_TRIALS).any():
        parts[f"backbones {N_TRIALS} and up"] = effects[effects.index >= N_TRIALS]
    texts = {
        heading: [format(interval(values, limits), spec) for _, values in rows.items()]
        for heading, rows in parts.items()
    }
    names = effects.columns if any(effects.columns.names) else effects.columns.rename(" ")
    show_table(pd.DataFrame(texts, names), "{}")


def _had_trials(about: dict[str, Any]) -> bool:
    return about["study"] in DESIGNED_ON_TRIALS and about["scale"] == "book"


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
