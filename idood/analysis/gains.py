"""What a selection rule scores, and its gain over another rule or another method."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from idood.analysis.estimate import Estimate, difference
from idood.analysis.scores import Scores, mean_by
from idood.analysis.selection import (
    BEST_ID,
    BEST_OOD_VALIDATION,
    BETTER_HALF,
    RANDOM_PICK,
    Rule,
    Table,
    groups_of,
)

# A gain that is exactly zero in nearly every run has a t interval that is far too narrow.
MIN_DIFFERING_RUNS = 5
# Runs count as equally long if the shorter have this share of the checkpoints of the longer.
ABOUT_EQUAL = 0.9


@dataclass(frozen=True)
class Picks:
    """A rule's picks, with their mean scores in each group; NaN where a group has no pick."""

    is_picked: np.ndarray
    id: np.ndarray
    ood: np.ndarray

    @classmethod
    def of(cls, rule: Rule, table: Table, groups: np.ndarray) -> "Picks":
        is_picked = rule.is_picked(table, groups)
        scores = (np.asarray(table[name], float) for name in ("id_acc", "ood_acc"))
        return cls(is_picked, *(mean_by(groups, values, is_picked) for values in scores))

    def gain_over(self, other: "Picks") -> Estimate:
        """The OOD gain over another rule's picks from the same groups."""
        gain = difference(self.ood, other.ood, paired=True)
        n_differing = (np.abs(self.ood - other.ood) > 0).sum()
        if self is not other and n_differing < min(MIN_DIFFERING_RUNS, len(self.ood)):
            return Estimate(gain.mean, np.nan, gain.degrees_of_freedom)
        return gain


@dataclass(frozen=True)
class MethodGain:
    """A method against a baseline, when one rule picks in every run of both.

    The best of more checkpoints is higher. So where one side's runs are longer, `equal_choice` is
    the OOD gain if the rule saw only a random part of each, as long as the other side's runs.
    """

    id: Estimate
    ood: Estimate
    baseline_id: Estimate
    baseline_ood: Estimate
    id_gain: Estimate
    gain: Estimate
    equal_choice: Estimate | None


def method_gain(rule: Rule, baseline: Scores, method: Scores, *, paired: bool) -> MethodGain:
    """If `paired`, runs match by number."""
    theirs, ours = (Picks.of(rule, side.columns, side.run) for side in (baseline, method))
    ratio = (len(method) / method.n_runs) / (len(baseline) / baseline.n_runs)
    equal_choice = None
    if rule.ranks_all and not ABOUT_EQUAL <= ratio <= 1 / ABOUT_EQUAL:
        equal_choice = difference(
            _ood_from_part(rule, method, min(1 / ratio, 1)),
            _ood_from_part(rule, baseline, min(ratio, 1)),
            paired=paired,
        )
    return MethodGain(
        id=Estimate.of(ours.id),
        ood=Estimate.of(ours.ood),
        baseline_id=Estimate.of(theirs.id),
        baseline_ood=Estimate.of(theirs.ood),
        id_gain=difference(ours.id, theirs.id, paired=paired),
        gain=difference(ours.ood, theirs.ood, paired=paired),
        equal_choice=equal_choice,
    )


def _ood_from_part(rule: Rule, models: Scores, share: float) -> np.ndarray:
    """Each run's expected OOD score if the rule sees a random `share` of its checkpoints."""
    merit = rule.merit(models.columns, models.run)
    order = np.lexsort((-merit, models.run))
    order = order[~np.isnan(merit[order])]
    run, merit = models.run[order], merit[order]
    lengths = np.bincount(run, minlength=models.n_runs)
    rank = np.arange(len(order)) - (np.cumsum(lengths) - lengths)[run]
    tie = np.cumsum((rank == 0) | (merit != np.roll(merit, 1))) - 1
    ood = mean_by(tie, models.ood[order])[tie]
    # A checkpoint is picked if it is drawn, and all the others drawn rank below it.
    n_seen, n_below = np.maximum(np.round(share * lengths[run]), 1), lengths[run] - 1 - rank
    chances = np.exp(_log_choose(n_below, n_seen - 1) - _log_choose(lengths[run], n_seen))
    return np.where(lengths > 0, np.bincount(run, chances * ood, models.n_runs), np.nan)


def _log_choose(n: np.ndarray, k: np.ndarray) -> np.ndarray:
    """Minus infinity where k exceeds n."""
    return special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)


def costs_of_choosing_by_id(table: pd.DataFrame, unit: str) -> pd.DataFrame:
    """Differences in OOD points between rules, with a row for each value of the column `unit`.

    `cost` is positive whenever OOD scores vary, so by itself it shows no trade-off. Shuffling the
    ID scores makes the ID pick a random one, which gives `cost_if_shuffled`. The two leads are
    zero if the ID score says nothing about the OOD score, and negative if it misleads.
    """
    groups = groups_of(table, [unit])
    by_id, by_validation, at_random, from_better_half = (
        100 * Picks.of(rule, table, groups).ood
        for rule in (BEST_ID, BEST_OOD_VALIDATION, RANDOM_PICK, BETTER_HALF)
    )
    costs = {
        "cost": by_validation - by_id,
        "cost_if_shuffled": by_validation - at_random,
        "lead_over_random": by_id - at_random,
        "lead_over_better_half": by_id - from_better_half,
    }
    return pd.DataFrame(costs, table.groupby(unit, dropna=False).size().index)


def gains_over_best_id(picks: pd.DataFrame) -> pd.DataFrame:
    """From a study of choices, whose rows are picks, each rule's `gain` in points in each `unit`.

    The independent units are the backbones, or the seeds if there is only one backbone.
    """
    trial = ["backbone", "seed", "head"]
    baseline = picks[picks["rule"] == BEST_ID.name].set_index(trial)["ood_acc"]
    gain = 100 * (picks["ood_acc"] - picks[trial].join(baseline, on=trial)["ood_acc"])
    unit = picks["backbone" if picks["backbone"].nunique() > 1 else "seed"]
    keys = ["rule", "labels", "prevalence", "unit"]
    return picks.assign(gain=gain, unit=unit).groupby(keys, sort=False)["gain"].mean().reset_index()
