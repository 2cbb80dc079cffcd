"""The rules by which the book judges a claim of the paper. Each goes by a 95% interval.

Whether a study of methods shows a trade-off is the audit's verdict, as `idood audit` prints it.
"""

from dataclasses import dataclass

import pandas as pd

from idood.analysis.estimate import Estimate
from idood.reports.audit import audit

AGREES, DIFFERS, INCONCLUSIVE = "agrees", "differs", "inconclusive"
POINTS_THAT_MATTER = 1.0
FLAT = 0.1  # A correlation nearer to zero has no direction.


@dataclass(frozen=True)
class Judgement:
    claim: str
    verdict: str
    evidence: str


def verdict(*, agrees: bool, differs: bool) -> str:
    if agrees:
        return AGREES
    return DIFFERS if differs else INCONCLUSIVE


def verdict_on_effects(*effects: tuple[Estimate, float]) -> str:
    """On a claim that each effect is positive. Beside each is the least size that would matter.

    It agrees if all are clearly positive, and failing that, differs if any is clearly too small.
    """
    return verdict(
        agrees=all(effect.low > 0 for effect, _ in effects),
        differs=any(effect.high < matters for effect, matters in effects),
    )


def points(estimate: Estimate) -> str:
    return estimate.text("+z.1f")


def judge_correlation(claim: str, spearman: Estimate, *, rises: bool) -> Judgement:
    found = verdict_on_effects((spearman if rises else -spearman, FLAT))
    return Judgement(claim, found, f"Spearman {spearman.text('+.2f', limits=(-1, 1))}")


def judge_trade_off(subject: str, costs: pd.DataFrame, *, expected: bool = True) -> Judgement:
    """A trade-off makes the best ID model worse OOD than a random one of the better half by ID."""
    loss = -Estimate.of(costs["lead_over_better_half"])
    evidence = (
        f"against a random model of the better half by ID, the best one scores "
        f"{points(-loss)} points OOD"
    )
    if expected:
        found = verdict_on_effects((loss, POINTS_THAT_MATTER))
        return Judgement(f"{subject}, the last gains ID are paid for OOD.", found, evidence)
    found = verdict(agrees=loss.high < POINTS_THAT_MATTER, differs=loss.low > POINTS_THAT_MATTER)
    return Judgement(f"{subject}, there is next to no trade-off.", found, evidence)


def judge_by_audit(
    subject: str, rows: pd.DataFrame, *, expected: bool = True, ood: str = "ood_acc"
) -> Judgement:
    """`expected` is whether the paper finds a trade-off."""
    claim = f"{subject}, there is {'a' if expected else 'next to no'} trade-off."
    if rows.empty:
        return Judgement(claim, INCONCLUSIVE, "no model has been trained yet")
    found = audit(rows, ood=ood).to_dict()
    answer, reason = found["tradeoff"], found["explanation"].removesuffix(".")
    if answer == INCONCLUSIVE:
        reason = reason.partition(". ")[0]  # Without the advice on what would settle it.
    agreeing, differing = ("yes", "no") if expected else ("no", "yes")
    judged = verdict(agrees=answer == agreeing, differs=answer == differing)
    return Judgement(claim, judged, f'the audit answers "{answer}". {reason}')
