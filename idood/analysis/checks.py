"""The places where a trade-off can sit, and an estimate of the drop in each.

A drop is the OOD score that is lost in moving up in ID score. Its error comes from the differences
between runs or between settings, never from the number of rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from idood.analysis.estimate import Estimate, Interval
from idood.analysis.scores import Scores, centred_by, label_of_each, mean_by, rank_by
from idood.analysis.selection import BETTER_HALF
from idood.analysis.trends import fit_line

MIN_RUNS = 4
MIN_ROWS = 12
MIN_SHARE = 1 / 64
STAGES = 5
STAGE_LEVEL = 0.025  # Of the test that one stage of training is better ID than another.
WITHIN_RUNS, ACROSS_RUNS, ACROSS_SETTINGS = "within runs", "across runs", "across settings"
ALL_MODELS = "among all models"
_BY_STEP = ("start", "early part", "middle", "late part", "end")
_BY_ID = ("lowest-ID", "low-ID", "median-ID", "high-ID", "highest-ID")


@dataclass(frozen=True)
class Check:
    """One estimate of the drop, from `n_units` runs, or settings if those are its scope.

    `share` is how much of the ID range was examined, by count and from the top. For a line,
    `id_spread` is the standard deviation of its ID scores, and `id_range` the ID gain over which
    the drop is quoted. `p_needed` is the level at which the check shows a trade-off. It is zero
    for one that can only count against a "no".
    """

    where: str
    scope: str
    share: float
    drop: Estimate
    n_units: int
    id_spread: float = np.nan
    id_range: float = np.nan
    p_needed: float = 0.0

    @property
    def simultaneous_interval(self) -> Interval:
        """At the check's own level, so that it covers although the check was picked from many."""
        margin = self.drop.margin(1 - 2 * self.p_needed)
        return self.drop.mean - margin, self.drop.mean + margin


def stage_checks(models: Scores) -> Iterator[Check]:
    """Cut each run into fifths, and t-test the fifth that is best ID against each of the others."""
    if models.has_one_model_per_run:
        return
    run = models.run
    for by_step, ranks in ((False, models.id_rank_in_run), (True, rank_by(run, models.step))):
        stage_of = _stages(run, ranks)
        stages = np.flatnonzero(np.bincount(stage_of, minlength=STAGES)[:STAGES]).tolist()
        if len(stages) < 2:
            continue
        id_means, ood_means = (
            _stage_means(models, stage_of, scores) for scores in (models.id, models.ood)
        )
        best = max(stages)
        if by_step:
            above_own_run = mean_by(stage_of, centred_by(run, models.id))
            best = max(stages, key=lambda stage: above_own_run[stage])
        for stage in sorted(set(stages) - {best}):
            drop = Estimate.of(ood_means[stage] - ood_means[best])
            where = f"from their {_BY_ID[stage]} to their {_BY_ID[best]} checkpoints"
            if by_step:
                where = f"from the {_BY_STEP[stage]} to the {_BY_STEP[best]} of training"
                # Stages that differ in OOD score but not in ID score are no trade-off. The best
                # was picked from the data, so Bonferroni's correction counts every ordered pair.
                gain = Estimate.of(id_means[best] - id_means[stage])
                if not gain.p_value * STAGES * (STAGES - 1) <= STAGE_LEVEL:
                    continue
            if (n_runs := int(drop.degrees_of_freedom) + 1) >= MIN_RUNS:
                yield Check(where, WITHIN_RUNS, 1 - stage / STAGES, drop, n_runs)


def _stages(run: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Each model's stage, or `STAGES` if it has none. Even a short run has a first and a last."""
    sizes = np.bincount(run, ~np.isnan(ranks))[run]
    progress = (ranks - 1) / np.where(sizes > 1, sizes - 1, np.nan)
    return np.nan_to_num(np.minimum(progress * STAGES, STAGES - 1), nan=STAGES).astype(int)


def _stage_means(models: Scores, stage_of: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The mean scores with axes (stage, run); NaN where a run lacks a stage."""
    means = mean_by(stage_of * models.n_runs + models.run, scores)
    padding = (STAGES + 1) * models.n_runs - len(means)
    return np.pad(means, (0, padding), constant_values=np.nan).reshape(-1, models.n_runs)


def slope_checks(models: Scores) -> Iterator[Check]:
    """Fit lines to all models, the top half by ID, the top quarter and so on."""
    share, previous_size = 1.0, 0
    setting = models.repeated_setting
    while share >= MIN_SHARE and (share == 1 or share * len(models) >= MIN_ROWS):
        top = models.id >= np.quantile(models.id, 1 - share)
        x, y, run = models.id[top], models.ood[top], models.run[top]
        where = ALL_MODELS if share == 1 else f"among the top {share:.0%} of models by ID"
        if len(x) != previous_size:  # Ties can make two shares the same models.
            lines = [
                _jackknifed(where, ACROSS_RUNS, share, x, y, run),
                _jackknifed(where, WITHIN_RUNS, share, x, y, run, centred=True),
            ]
            if setting is not None:
                lines.append(_jackknifed(where, ACROSS_SETTINGS, share, x, y, setting[top]))
            yield from filter(None, lines)
        share, previous_size = share / 2, len(x)


def _jackknifed(
    where: str,
    scope: str,
    share: float,
    x: np.ndarray,
    y: np.ndarray,
    unit: np.ndarray,
    *,
    centred: bool = False,
) -> Check | None:
    """A least-squares line, with the error from leaving out each unit in turn.

    If `centred`, each unit has its own intercept, and all share the slope.
    """
    extent = np.ptp(x), np.ptp(y)
    x, y = x - x.mean(), y - y.mean()
    rounding = 1e-12 * (x @ x) + 1e-20
    if centred:
        x, y = centred_by(unit, x), centred_by(unit, y)
        extent = min(extent[0], np.ptp(x)), min(extent[1], np.ptp(y))
    sums = np.stack([np.bincount(unit, term) for term in (None, x, y, x * x, x * y)])
    sums = sums[:, sums[3] > rounding if centred else sums[0] > 0]
    n_units = sums.shape[1]
    if n_units < MIN_RUNS:
        return None
    total = sums.sum(axis=1, keepdims=True)
    n, sx, sy, sxx, sxy = np.hstack([total, total - sums])  # All units, then all but each one.
    x_squares = sxx - sx * sx / n
    if x_squares.min() <= rounding:
        return None
    slopes = (sxy - sx * sy / n) / x_squares
    error = np.sqrt((n_units - 1) / n_units * ((slopes[1:] - slopes[0]) ** 2).sum())
    # Satterthwaite's degrees of freedom, (Σw)² / Σw², where w is a unit's part of the sum of
    # squares of x. They are few when a few units decide the line.
    leverage = x_squares[0] - x_squares[1:]
    freedom = min(n_units - 1, leverage.sum() ** 2 / (leverage**2).sum())
    spread = np.sqrt(x_squares[0] / n[0])
    drop, width = _as_drop(Estimate(slopes[0], error, freedom), spread, *extent)
    return Check(where, scope, share, drop, n_units, spread, width)


def _as_drop(
    slope: Estimate, spread: float, id_extent: float, ood_extent: float
) -> tuple[Estimate, float]:
    """What a line loses over a range of ID scores, and the width of that range.

    The range is that of a uniform distribution with the standard deviation `spread`. It is cut
    short where the line would leave the extent of the data on either axis.
    """
    width = min(np.sqrt(12) * spread, id_extent)
    if abs(slope.mean) * width > ood_extent > 0:
        width = ood_extent / abs(slope.mean)
    return Estimate(-slope.mean * width, slope.error * width, slope.degrees_of_freedom), width


def _trained_levels(models: Scores) -> tuple[np.ndarray, np.ndarray]:
    """Each run's mean scores over its better half by ID, which leaves out the climb to them."""
    better = BETTER_HALF.is_picked(models.columns, models.run)
    return mean_by(models.run, models.id, better), mean_by(models.run, models.ood, better)


def level_checks(models: Scores) -> Iterator[Check]:
    """Reduce each setting, or else each run, to a point. Fit lines to all, and to the best few.

    A dozen points leave too few at the top to estimate their residual variance. So it is pooled
    with that about a line through the others, unless the top's own is larger.
    """
    setting = models.repeated_setting
    scope, noun = (ACROSS_RUNS, "runs") if setting is None else (ACROSS_SETTINGS, "settings")
    unit = label_of_each(models.run, models.run if setting is None else setting)
    x, y = (mean_by(unit, level) for level in _trained_levels(models))
    n = len(x)
    if n < MIN_RUNS or (n == len(models) and n > 100):  # Then the slopes do this.
        return
    order = np.argsort(-x, kind="stable")
    fewer = {max(3, n // parts) for parts in (2, 3, 4)} if n >= 2 * MIN_RUNS else set()
    for count in sorted({n, *fewer}):
        best, others = np.split(order, [count])
        if (line := fit_line(x[best], y[best])) is None:
            continue
        variance, freedom = line.residual_squares / (count - 2), count - 2
        if count < n and (rest := fit_line(x[others], y[others])):
            pooled = (line.residual_squares + rest.residual_squares) / (n - 4)
            variance, freedom = max(variance, pooled), n - 4
        error = max(np.sqrt(variance / line.x_squares), _robust_error(x[best], y[best]))
        spread = np.sqrt(line.x_squares / count)
        which = f"all {n:,} {noun}" if count == n else f"the best {count:,} {noun} by ID"
        slope = Estimate(line.slope, error, freedom)
        drop, width = _as_drop(slope, spread, np.ptp(x[best]), np.ptp(y[best]))
        yield Check(f"comparing {which} once trained", scope, count / n, drop, n, spread, width)


def _robust_error(x: np.ndarray, y: np.ndarray) -> float:
    """The HC2 standard error of a slope, which allows the scatter to differ along the line."""
    x, y = x - x.mean(), y - y.mean()
    weights = x / (x @ x)
    residuals = y - (weights @ y) * x
    leverage = 1 / len(x) + x * weights
    return float(np.sqrt((weights**2 * residuals**2 / np.maximum(1 - leverage, 1e-9)).sum()))


def seed_checks(models: Scores) -> Iterator[Check]:
    """Among the runs of one setting, are those that end up better ID worse OOD?

    Centring uses up a degree of freedom for each setting, which the jackknife cannot see. So n
    seeds count as n − 1 differences, and a setting whose ID scores do not vary counts for nothing.
    """
    if models.repeated_setting is None:
        return
    setting = label_of_each(models.run, models.repeated_setting)
    x, y = (centred_by(setting, level) for level in _trained_levels(models))
    runs = np.flatnonzero(np.bincount(setting, np.abs(x))[setting] > 1e-10)
    n_differences = len(runs) - len(np.unique(setting[runs]))
    if n_differences < MIN_RUNS - 1:
        return
    x, y, where = x[runs], y[runs], "among the seeds of each setting"
    if (check := _jackknifed(where, ACROSS_RUNS, 0, x, y, runs)) and (line := fit_line(x, y)):
        kept, residual_freedom, drop = n_differences / len(runs), n_differences - 1, check.drop
        # On a few pairs of seeds, the jackknife can fall short of the least-squares error.
        least = np.sqrt(line.residual_squares / residual_freedom / line.x_squares) * check.id_range
        freedom = np.clip(kept * drop.degrees_of_freedom, 1, residual_freedom)
        drop = Estimate(drop.mean, max(drop.error / np.sqrt(kept), least), freedom)
        yield Check(where, ACROSS_RUNS, 0, drop, check.n_units)
