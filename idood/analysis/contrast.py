"""A method against a baseline: its gains under each rule, and its place against the front."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from idood.analysis.estimate import MIN_REPEATS, Estimate, Interval
from idood.analysis.failed import failed_models, n_collapsed_runs
from idood.analysis.gains import MethodGain, method_gain
from idood.analysis.matching import STEEPNESS, MatchedGain, matched_gain
from idood.analysis.noise import size_for
from idood.analysis.recommendation import rules_for
from idood.analysis.scores import Scores
from idood.analysis.selection import BEST_ID, RANDOM_PICK

ABOVE, BELOW, LEVEL = "above", "below", "level"
INCONCLUSIVE, NO_OVERLAP = "inconclusive", "no overlap"
# Why an answer is inconclusive.
FEW_RUNS, WIDE, ID_NOISE = "too few runs", "wide interval", "ID noise"
BORDERLINE, TEST_SET_LUCK, BETTER_ON_BOTH = "borderline", "test set luck", "better on both"
# Half of the 5% that we aim for, because t intervals over a few runs are approximate.
ERROR_RATE = 0.025
# Fewer runs often miss a rare bad one, and then agree too well, so they must meet a lower rate.
SAFE_RUNS, ERROR_RATE_OF_FEW = 5, 0.01
# In points: the smallest gain that is worth a claim, and the largest that "level" rules out.
MIN_GAIN, TOLERANCE = 0.5, 2


@dataclass(frozen=True)
class Answer:
    """Where a method lies against the front, and the interval which that rests on.

    `doubt` says why it is inconclusive. Without the OOD set's size, `min_test_size` is that below
    which sampling noise could explain the answer.
    """

    name: str
    interval: Interval | None
    doubt: str | None = None
    min_test_size: int | None = None
    is_extrapolated: bool = False


@dataclass(frozen=True, kw_only=True)
class Contrast:
    """`baseline` and `method` hold the models that did not fail, and if `paired`, share their runs.

    `selected` is the gain when each run's checkpoint is selected by ID score. Its signs are 1 or −1
    where the method is clearly better or worse, and otherwise 0.
    """

    baseline: Scores
    method: Scores
    paired: bool
    n_unpaired_runs: int
    n_failed: int
    n_baseline_failed: int
    rules: dict[str, MethodGain]
    selected: MethodGain
    id_sign: int
    ood_sign: int
    matched: MatchedGain
    answer: Answer

    @property
    def id_gain(self) -> Estimate:
        return self.selected.id_gain

    @property
    def gain(self) -> Estimate:
        return self.selected.gain

    def under(self, rule: str) -> MethodGain | None:
        """With one model in each run, every rule gives the same."""
        return self.selected if len(self.rules) == 1 else self.rules.get(rule)

    @property
    def share_outside(self) -> float:
        """The share of the method's models that the baseline's front does not reach."""
        return float(np.mean(~self.matched.is_matched))


def contrast(
    models: Scores, is_baseline: np.ndarray, is_method: np.ndarray, *, n_comparisons: int = 1
) -> Contrast:
    """Runs that hold both the baseline and the method pair them, if there are enough."""
    # Each side is judged by itself, since a whole method may lie far below the other ID.
    failed, has_collapsed = np.zeros(len(models), bool), False
    for mask in (is_baseline, is_method):
        failed[mask] = failed_models(side := models.take(mask))
        has_collapsed |= n_collapsed_runs(side, failed[mask]) > 0
    runs = np.unique(models.run[is_baseline & ~failed]), np.unique(models.run[is_method & ~failed])
    shared = np.intersect1d(*runs)
    paired = len(shared) >= min(MIN_REPEATS, *map(len, runs))
    is_used = ~failed & np.isin(models.run, shared) if paired else ~failed
    baseline, method = models.take(is_baseline & is_used), models.take(is_method & is_used)

    rules = [RANDOM_PICK]  # With one model in each run, every rule picks that one.
    if not (baseline.has_one_model_per_run and method.has_one_model_per_run):
        rules = rules_for(max(baseline, method, key=_run_length), has_collapsed=has_collapsed)
    gains = {
        rule.name: method_gain(rule, baseline, method, paired=paired)
        for rule in rules
        if rule.applies_to(baseline.columns) and rule.applies_to(method.columns)
    }
    selected = gains.get(BEST_ID.name, gains[RANDOM_PICK.name])
    # At worst, the two methods err on unrelated examples, so each brings its own test noise.
    ood_scores = np.append(baseline.ood, method.ood)
    id_noise = models.id_scale.noise(np.append(baseline.id, method.id))
    noises = np.sqrt(2) * id_noise, np.sqrt(2) * models.ood_scale.noise(ood_scores)
    id_sign = _sign(selected.id_gain, n_comparisons, noises[0])
    ood_sign = _sign(selected.gain, n_comparisons, noises[1])

    matched = matched_gain(baseline, method, paired=paired, max_id_noise=id_noise)
    answer = _at_matched_id(matched, models, ood_scores, noises, n_comparisons)
    if answer.name == BELOW and id_sign > 0 and ood_sign > 0:
        # Only the method's weaker checkpoints can have been matched.
        answer = Answer(INCONCLUSIVE, answer.interval, BETTER_ON_BOTH)
    if answer.name in (INCONCLUSIVE, NO_OVERLAP):
        answer = _beyond_any_slope(selected, models, noises, n_comparisons) or answer
    return Contrast(
        baseline=baseline,
        method=method,
        paired=paired,
        n_unpaired_runs=len(np.setxor1d(*runs)) if paired else 0,
        n_failed=int(failed[is_method].sum()),
        n_baseline_failed=int(failed[is_baseline].sum()),
        rules=gains,
        selected=selected,
        id_sign=id_sign,
        ood_sign=ood_sign,
        matched=matched,
        answer=answer,
    )


def _sign(gain: Estimate, n_comparisons: int, test_noise: float = 0) -> int:
    """1 or −1 if the gain is clearly on that side of zero, by Bonferroni's correction; else 0."""
    coverage = 1 - 0.05 / n_comparisons
    margin = np.hypot(gain.margin(coverage), Estimate(0, test_noise, np.inf).margin(coverage))
    return int(np.sign(gain.mean)) if abs(gain.mean) > margin + 1e-12 else 0


def average_of(estimates: Sequence[Estimate], groups: Sequence[object]) -> Estimate:
    """The mean over test sets, with its error over runs.

    Test sets with equal `groups` score the same runs, so their errors are taken to add up fully.
    """
    shared: dict[object, float] = {}
    for estimate, group in zip(estimates, groups, strict=True):
        shared[group] = shared.get(group, 0) + estimate.error
    return Estimate(
        float(np.mean([estimate.mean for estimate in estimates])),
        float(np.linalg.norm(list(shared.values()))) / len(estimates),
        min(estimate.degrees_of_freedom for estimate in estimates),
    )


@dataclass(frozen=True)
class Overall:
    """A method's mean gains on several test sets, with errors over runs and signs as in `Contrast`.

    `across_sets` is the OOD gain again, with the error that holds for further test sets.
    """

    id_gain: Estimate
    gain: Estimate
    id_sign: int
    ood_sign: int
    across_sets: Estimate
    n_ahead: int
    n_test_sets: int

    @property
    def p_value(self) -> float:
        """Of the two-sided test across test sets."""
        return 2 * min(self.across_sets.p_value, (-self.across_sets).p_value)


def overall(gains: Sequence[MethodGain], groups: Sequence[object], n_comparisons: int) -> Overall:
    """`groups` are as `average_of` takes them.

    The test across test sets is a paired t test with each as one sample. It is never surer than the
    runs allow, and there is none if the same one or two runs are scored on them all.
    """
    id_gain = average_of([found.id_gain for found in gains], groups)
    gain = average_of([found.gain for found in gains], groups)
    across_sets = Estimate.of([found.gain.mean for found in gains])
    if gain.margin() > across_sets.margin() or (not gain.interval and len(set(groups)) == 1):
        across_sets = gain
    signs = (
        _sign(id_gain, n_comparisons),
        _sign(gain if gain.interval else across_sets, n_comparisons),
    )
    n_ahead = sum(found.gain.mean > 0 for found in gains)
    return Overall(id_gain, gain, *signs, across_sets, n_ahead, len(gains))


def _run_length(models: Scores) -> float:
    return len(models) / models.n_runs


def _coverage(n_runs: float, n_comparisons: int) -> float:
    return 1 - (ERROR_RATE if n_runs >= SAFE_RUNS else ERROR_RATE_OF_FEW) / n_comparisons


def _at_matched_id(
    matched: MatchedGain,
    models: Scores,
    ood_scores: np.ndarray,
    noises: tuple[float, float],
    n_comparisons: int,
) -> Answer:
    if not matched.is_matched.any():
        return Answer(NO_OVERLAP, None)
    point, coverage = models.ood_scale.point, _coverage(matched.n_runs, n_comparisons)
    from_id_noise = matched.slope * noises[0]
    noise = float(np.hypot(from_id_noise, noises[1]))

    def claim(coverage: float, noise: float) -> str | None:
        low, high = matched.interval(coverage, noise) or (-np.inf, np.inf)
        if low > 0 and matched.gain >= MIN_GAIN * point:
            return ABOVE
        if high < 0 and matched.gain <= -MIN_GAIN * point:
            return BELOW
        return LEVEL if max(-low, high) < TOLERANCE * point else None

    interval, name = matched.interval(coverage, noise), claim(coverage, noise)
    if name in (ABOVE, BELOW) and models.ood_scale.is_fraction and not models.ood_scale.test_size:
        # The test noise with which the interval would reach zero.
        room = min(
            (abs(bound.mean) - matched.slack) ** 2 - bound.margin(coverage) ** 2
            for bound in matched.bounds
        )
        spare = max(room / Estimate(0, 1, np.inf).margin(coverage) ** 2 - from_id_noise**2, 1e-12)
        return Answer(name, interval, None, int(np.ceil(size_for(ood_scores, np.sqrt(spare / 2)))))
    if name:
        return Answer(name, interval)
    if not (plain := matched.interval()):
        doubt = FEW_RUNS
    elif claim(coverage, 0):
        doubt = TEST_SET_LUCK
    elif claim(0.95, 0):
        doubt = BORDERLINE
    else:  # With ever more runs, the interval would shrink only to the two bounds.
        is_mostly_noise = np.ptp([bound.mean for bound in matched.bounds]) > np.ptp(plain) / 2
        doubt = ID_NOISE if is_mostly_noise else WIDE
    return Answer(INCONCLUSIVE, interval, doubt)


def _beyond_any_slope(
    selected: MethodGain, models: Scores, noises: tuple[float, float], n_comparisons: int
) -> Answer | None:
    """An answer for selected models whose OOD gain is too large for their ID gain to explain.

    The front is continued from the baseline's selected models at the steepest plausible slope.
    """
    ood, id_gain, point = selected.gain, selected.id_gain, models.ood_scale.point
    slope = STEEPNESS * point / models.id_scale.point
    explained = slope * abs(id_gain.mean)
    coverage = _coverage(ood.degrees_of_freedom + 1, n_comparisons)
    test_noise = Estimate(0, np.hypot(slope * noises[0], noises[1]), np.inf)
    margins = ood.margin(coverage), slope * id_gain.margin(coverage), test_noise.margin(coverage)
    margin = float(np.linalg.norm(margins))
    if not (abs(ood.mean) - explained > margin and abs(ood.mean) - explained >= TOLERANCE * point):
        return None
    if ood.mean * id_gain.mean < 0 and abs(id_gain.mean) > id_gain.margin():
        return None  # It trades one score for the other, as a still steeper front would.
    interval = ood.mean - explained - margin, ood.mean + explained + margin
    return Answer(ABOVE if ood.mean > 0 else BELOW, interval, is_extrapolated=True)
