"""What each rule gives on one test set, and which rule to recommend."""

from dataclasses import dataclass

import numpy as np

from idood.analysis.estimate import Estimate
from idood.analysis.failed import is_selectable
from idood.analysis.gains import Picks
from idood.analysis.scores import Scores
from idood.analysis.selection import (
    BEST_ID,
    BEST_OOD_VALIDATION,
    CONTROLS,
    EARLY_STOPPING,
    LAST_EPOCH,
    ORACLE,
    RULES,
    Rule,
    one_group,
)
from idood.analysis.tradeoff import TradeoffVerdict

# Why a rule is passed over.
COPY, LOSES, POOR_PICK, UNPROVEN, NOT_BEST = "copy", "loses", "poor pick", "unproven", "not best"


@dataclass(frozen=True)
class Outcome:
    """A rule's mean scores, and its OOD gain over selecting by ID.

    `rows` are the picks' positions in the sweep, ties included. `row` is the one that is named.
    """

    rule: Rule
    rows: np.ndarray
    row: int
    id: float
    ood: Estimate
    gain: Estimate


def rules_for(models: Scores, *, has_collapsed: bool = False) -> list[Rule]:
    """Once failed models are gone, the last epoch of a collapsed run would be its last good one."""
    barred = [LAST_EPOCH] if has_collapsed else []
    if models.has_one_model_per_run:
        barred = [LAST_EPOCH, EARLY_STOPPING]
    return [rule for rule in RULES if rule not in barred and rule.applies_to(models.columns)]


def outcomes(models: Scores, rules: list[Rule], *, within_runs: bool) -> dict[str, Outcome]:
    """Each rule picks in every run, or else once, from the models that could be deployed.

    A single choice has no interval. Resampling runs gives none that covers, since the best of a
    resample is never better than the best of the sweep.
    """
    selectable = models if within_runs else models.take(is_selectable(models))
    found = {}
    for rule in rules:
        some = models if rule is ORACLE or rule in CONTROLS else selectable
        picks = Picks.of(rule, some.columns, some.run if within_runs else one_group(some.columns))
        if rule is BEST_ID:
            by_id = picks
        if len(tied := np.flatnonzero(picks.is_picked)):
            found[rule.name] = Outcome(
                rule,
                rows=some.row[tied],
                row=int(some.row[tied[some.id[tied].argmax()]]),
                id=Estimate.of(picks.id).mean,
                ood=Estimate.of(picks.ood),
                gain=picks.gain_over(by_id),
            )
    return found


def recommend(
    models: Scores, verdict: TradeoffVerdict, across: dict[str, Outcome], within: dict[str, Outcome]
) -> tuple[str, dict[str, str]]:
    """The rule to use, and why each other one is passed over.

    Test scores choose only among the rules, with Bonferroni's correction, and never among models.
    """
    names = [
        name for name, found in across.items() if found.rule not in (BEST_ID, ORACLE, *CONTROLS)
    ]
    gains = {name: (within or across)[name].gain for name in names}
    coverage = 1 - 0.05 / max(len(names), 1)
    assured = {name: gain.mean - gain.margin(coverage) for name, gain in gains.items()}
    validation = BEST_OOD_VALIDATION.name
    if validation in gains and not gains[validation].interval:
        assured[validation] = gains[validation].mean - verdict.tolerance

    reasons = {}
    for name, gain in gains.items():
        if name == validation and validates_on_the_test_set(models):
            reasons[name] = COPY
        elif gain.high < 0:
            reasons[name] = LOSES
        elif across[name].gain.mean <= -verdict.tolerance:
            reasons[name] = POOR_PICK
        else:
            reasons[name] = NOT_BEST if assured[name] > 0 else UNPROVEN
    better = [name for name in names if reasons[name] == NOT_BEST]
    best = max(better, key=lambda name: assured[name], default=BEST_ID.name)
    # OOD validation data is the safe choice wherever a trade-off is not ruled out.
    if reasons.get(validation) in (NOT_BEST, UNPROVEN) and verdict.answer != "no":
        best = validation
    return best, {name: reason for name, reason in reasons.items() if name != best}


def validates_on_the_test_set(models: Scores) -> bool:
    """Whether the OOD validation scores are the test scores, either one rounded or truncated."""
    is_scored = ~np.isnan(models.ood_val)
    pair = models.ood_val[is_scored], models.ood[is_scored]
    # Rounding in any direction keeps all the differences, and zero, within one unit.
    spread = np.ptp(np.append(pair[0] - pair[1], 0))
    if spread < 1e-6:
        return bool(is_scored.any())
    digits = int(np.floor(-np.log10(spread) + 1e-6))  # The finest rounding that moves so far.
    return any(
        np.allclose(scores, scores.round(n), rtol=0, atol=1e-7)
        for scores in pair
        for n in range(2, digits + 1)
    )
