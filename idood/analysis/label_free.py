"""Rules that choose a model without OOD labels, and the refit that makes use of a few."""

from collections.abc import Mapping
from operator import itemgetter

import numpy as np
import pandas as pd

from idood.analysis.selection import BEST_ID, SelectionRule


def _best_id_at_first_epoch(table: pd.DataFrame) -> pd.Series:
    return table["id_acc"].where(table["epoch"] == table["epoch"].min())


def matching_shares(shares: Mapping[str, float] | None = None) -> SelectionRule:
    """The model whose OOD predictions have the nearest `shares` of the classes.

    By default, they are the shares that the best ID model predicts on ID data.
    """

    def merit(table: pd.DataFrame) -> pd.Series:
        wanted = shares or shares_on_id(table)
        expected = pd.Series(wanted, dtype=float).add_prefix("ood_share_")
        # A class that only one side has makes every distance NaN.
        distances = (table.filter(regex="^ood_share_") - expected).abs()
        return -distances.sum(axis=1, skipna=False, min_count=1)

    return SelectionRule("class shares", merit)


def shares_on_id(table: pd.DataFrame) -> dict[str, float]:
    best = BEST_ID.picks(table).iloc[0]
    columns = [name for name in table.columns if name.startswith("id_share_")]
    return {name.removeprefix("id_share_"): best[name] for name in columns}


def best_on(name: str, column: str) -> SelectionRule:
    return SelectionRule(name, itemgetter(column))


EARLY_STOPPING = SelectionRule("early stopping", _best_id_at_first_epoch)
CONFIDENCE = best_on("average confidence", "ood_confidence")
THRESHOLDED_CONFIDENCE = best_on("thresholded confidence", "ood_thresholded_confidence")
ON_THE_LINE = best_on("agreement-on-the-line", "ood_on_the_line")
SHIFTED_VALIDATION = "shifted validation"


def choice_of(rule: SelectionRule, table: pd.DataFrame) -> pd.Series:
    """The one row that `rule` picks. Of any that tie, it is the first with the best ID score."""
    return BEST_ID.picks(rule.picks(table)).iloc[0]


def refitted_threshold(margins: np.ndarray, labels: np.ndarray) -> float:
    """The threshold that gets the most labels right. Of ties, it is the nearest to zero."""
    values = np.unique(margins)
    cuts = np.r_[0, values[0] - 1, (values[1:] + values[:-1]) / 2, values[-1] + 1]
    n_right = ((margins > cuts[:, None]) == labels).sum(axis=1)
    return float(min(cuts[n_right == n_right.max()], key=abs))


def gains_over_best_id(picks: pd.DataFrame) -> pd.DataFrame:
    """From the table of a study of choices, each rule's mean `gain` in OOD points in each `unit`.

    The independent units are the backbones, or the seeds if there is only one backbone.
    """
    trial = ["backbone", "seed", "head"]
    baseline = picks[picks["rule"] == BEST_ID.name].set_index(trial)["ood_acc"]
    gain = 100 * (picks["ood_acc"] - picks[trial].join(baseline, on=trial)["ood_acc"])
    unit = picks["backbone" if picks["backbone"].nunique() > 1 else "seed"]
    keys = ["rule", "labels", "prevalence", "unit"]
    return picks.assign(gain=gain, unit=unit).groupby(keys, sort=False)["gain"].mean().reset_index()
