"""Is there a trade-off beyond noise? The verdict, from the checks in `checks.py`."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from idood.analysis import checks
from idood.analysis.checks import ACROSS_RUNS, ACROSS_SETTINGS, MIN_RUNS, WITHIN_RUNS, Check
from idood.analysis.failed import failed_models
from idood.analysis.noise import apparent_size
from idood.analysis.scores import Scores, centred_by

ALPHA = 0.03  # Under the 5% promised, since tests on a dozen runs are only approximate.
# In percentage points: the smallest drop that counts, and the drop that "no" must rule out.
MIN_DROP, TOLERANCE = 0.5, 2.0
RELIABLE = 0.75  # The part of the ID scores' variance that must be more than test noise.
_Z = 1.645  # The normal quantile for a one-sided level of 5%.

# Why a verdict is inconclusive.
FEW_RUNS, FEW_SETTINGS = "too few runs", "too few settings"
FEW_VALUES = "between too few groups"
OOD_NOISE, ID_NOISE, SCATTER = "small OOD test set", "noisy ID scores", "scatter"


@dataclass(frozen=True)
class TradeoffVerdict:
    """`checks` has the most certain drop first.

    `found` has those that show a trade-off, with the largest assured drop first. All rest on
    the models that `set_aside` does not mark. `n_id` is the ID test set's size, as
    given or as its scores show it.

    An inconclusive verdict has an `obstacle`, and mostly an `open_check` that it rests on. Any
    other would turn inconclusive if a model's OOD score had the standard error `noise_to_overturn`.
    Where a small OOD test set is the obstacle, the standard error `noise_to_settle` would remove
    it, or is zero if more runs are needed as well. `between` names a setting whose few values make
    the drop.
    """

    checks: list[Check]
    set_aside: np.ndarray
    n_id: int | None
    least_drop: float
    tolerance: float
    answer: str = "inconclusive"  # Or "yes" or "no".
    found: tuple[Check, ...] = ()
    obstacle: str | None = None
    open_check: Check | None = None
    noise_to_overturn: float | None = None
    noise_to_settle: float = 0.0
    between: str | None = None

    @property
    def ood_noise_needed(self) -> float:
        """A standard error of OOD scores that would settle it, if the estimates held."""
        return max(self.noise_to_settle, min(self.tolerance / 2 / _Z, self.least_drop / 2))


def tradeoff_verdict(
    models: Scores, factors: Iterable[tuple[str, np.ndarray]] = ()
) -> TradeoffVerdict:
    """`factors` gives the name of each setting, and each model's value of it as a number from 0.

    Two or three groups always lie near a line, however many runs each has. So a "yes" between runs
    is withdrawn if it goes once the values of such a setting are given equal means.
    """
    verdict = _verdict(models)
    if not verdict.found or any(check.scope == WITHIN_RUNS for check in verdict.found):
        return verdict
    kept = models.take(~verdict.set_aside)
    for name, values in factors:
        groups = values[~verdict.set_aside]
        if not 2 <= len(np.unique(groups)) < min(MIN_RUNS, kept.n_runs / 2 + 0.5):
            continue
        x, y = (centred_by(groups, scores) + scores.mean() for scores in (kept.id, kept.ood))
        if y.var() < kept.ood.var() / 2 and _verdict(replace(kept, id=x, ood=y)).answer != "yes":
            withdrawn = replace(verdict, answer="inconclusive", found=(), noise_to_overturn=None)
            return replace(
                withdrawn, obstacle=FEW_VALUES, open_check=verdict.found[0], between=name
            )
    return verdict


def _verdict(every_model: Scores) -> TradeoffVerdict:
    """All models share the OOD test set, so its sampling noise does not average out over runs.

    A drop is taken to carry as much of that noise as one model's score does.
    """
    set_aside = failed_models(every_model)
    models = every_model.take(~set_aside)
    n_id, ood_point = models.id_scale.test_size or apparent_size(models.id), models.ood_scale.point
    id_noise = replace(models.id_scale, test_size=n_id).noise(models.id)
    ood_noise = models.ood_scale.noise(models.ood)
    least_drop, tolerance = max(MIN_DROP * ood_point, ood_noise), TOLERANCE * ood_point
    slopes, levels = list(checks.slope_checks(models)), list(checks.level_checks(models))
    stages = list(checks.stage_checks(models))
    ranked = _with_p_needed(models, stages, slopes, levels)
    ranked.sort(key=lambda check: check.drop.p_value)
    verdict = TradeoffVerdict(ranked, set_aside, n_id, least_drop, tolerance)

    large = [check for check in ranked if check.drop.mean >= MIN_DROP * ood_point]
    clear = [check for check in large if check.drop.p_value < check.p_needed]
    found = [check for check in clear if _noise_to_reach(check, 0) > ood_noise]
    if found:
        found.sort(key=lambda check: -check.simultaneous_interval[0])
        noise = max(_noise_to_reach(check, 0) for check in found)
        return replace(verdict, answer="yes", found=tuple(found), noise_to_overturn=noise)
    if clear:
        noise = max(_noise_to_reach(check, 0) for check in clear)
        return replace(verdict, obstacle=OOD_NOISE, open_check=clear[0], noise_to_settle=noise)

    suggestive = [check for check in large if _suggests_a_drop(check, tolerance)]
    if suggestive:
        nearest = suggestive[0]
        is_between_settings = not nearest.p_needed or nearest.scope == ACROSS_SETTINGS
        obstacle = FEW_SETTINGS if is_between_settings else _limit(nearest, tolerance, ood_noise)
        return replace(verdict, obstacle=obstacle, open_check=nearest)
    return _rule_out(verdict, stages, slopes, levels, id_noise=id_noise, ood_noise=ood_noise)


def _rule_out(
    verdict: TradeoffVerdict,
    stages: list[Check],
    slopes: list[Check],
    levels: list[Check],
    *,
    id_noise: float,
    ood_noise: float,
) -> TradeoffVerdict:
    """Say "no" if the whole range and its upper half are clear of a drop, or else say why not."""
    tolerance = verdict.tolerance
    pooled = [check for check in slopes if check.scope == ACROSS_RUNS]
    upper_half = [check for check in pooled if check.share == 0.5]
    if not upper_half:
        upper_half = [check for check in levels if check.share <= 0.5][-1:]
    if not upper_half:
        return replace(verdict, obstacle=FEW_RUNS)
    by_run = [check for check in stages + slopes if check.scope != ACROSS_SETTINGS]
    broad = [check for check in by_run if check.share >= 0.5] + upper_half
    widest = max(broad, key=_upper_bound)
    if _upper_bound(widest) >= tolerance:
        return replace(verdict, obstacle=_limit(widest, tolerance, ood_noise), open_check=widest)
    if _reliability(upper_half[0], id_noise) < RELIABLE:
        # Noise flattens a line, and blurs a fall at the very top into the rise below it.
        for check in upper_half + [check for check in pooled if check.share == 0.25]:
            if _upper_bound(check) >= tolerance * np.sqrt(_reliability(check, id_noise)):
                return replace(verdict, obstacle=ID_NOISE, open_check=upper_half[0])
    weakest = min(broad, key=lambda check: _noise_to_reach(check, tolerance))
    if (noise := _noise_to_reach(weakest, tolerance)) <= ood_noise:
        return replace(verdict, obstacle=OOD_NOISE, open_check=weakest, noise_to_settle=noise)
    return replace(verdict, answer="no", noise_to_overturn=noise)


def _with_p_needed(
    models: Scores, stages: list[Check], slopes: list[Check], levels: list[Check]
) -> list[Check]:
    """Share out ALPHA, by Bonferroni's correction. Stages need little, since they are precise."""
    # The seeds of a setting share its quirks. A line through a few settings may be clear over
    # seeds, and still be chance, so it can only count against a "no".
    has_settings = models.repeated_setting is not None
    over_seeds = [check for check in slopes if has_settings and check.scope == ACROSS_RUNS]
    families = [
        (0.10, stages),
        (0.10, list(checks.seed_checks(models))),
        (0.40, [check for check in slopes if check not in over_seeds]),
        (0.40, levels),
    ]
    weights_in_use = sum(weight for weight, family in families if family)
    return over_seeds + [
        replace(check, p_needed=ALPHA * weight / weights_in_use / len(family))
        for weight, family in families
        for check in family
    ]


def _limit(check: Check, tolerance: float, ood_noise: float) -> str:
    """What keeps a check open: the test set, if endless runs with this drop would not settle it."""
    is_out_of_reach = max(check.drop.mean, tolerance - check.drop.mean) <= _Z * ood_noise
    return OOD_NOISE if is_out_of_reach else SCATTER


def _suggests_a_drop(check: Check, tolerance: float) -> bool:
    return check.drop.p_value < (0.2 if check.drop.mean >= tolerance / 2 else 0.02)


def _upper_bound(check: Check) -> float:
    return check.drop.mean + check.drop.margin(0.9)


def _noise_to_reach(check: Check, bound: float) -> float:
    """The further standard error with which a drop's one-sided 95% limit would reach `bound`."""
    room = (check.drop.mean - bound) ** 2 - check.drop.margin(0.9) ** 2
    return float(np.sqrt(max(room, 0)) / _Z)


def _reliability(check: Check, id_noise: float) -> float:
    return max(0.0, 1 - (id_noise / check.id_spread) ** 2)
