"""A method's OOD gain over a baseline at matched ID score.

The baseline's *front* is its mean OOD score at each ID score. A Pareto front would rise with the
number of models behind it, by chance alone. The gain is the mean height above the front of the
method's models within its range. Its error comes from paired runs, or else from a jackknife.

Models with equal measured ID scores need not have equal true ones: each tends to lie nearer to the
rest of its own method (regression to the mean). So each match also gives the *ID gap* that noise
may hide, and the interval holds whatever the front's slope over that gap, up to a limit. The
gain itself is not corrected, so its interval can be asymmetric.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from idood.analysis.estimate import MIN_REPEATS, Estimate, Interval
from idood.analysis.scores import Scores

# In points of ID score: the widest step of a front, and how far from any baseline model it holds.
WIDEST_BIN, REACH = 1, 2
MIN_BINS = 8
# In OOD points for each ID point: the slope allowed for where the data do not show one, and how
# far a bend may take it from the one that they show.
STEEPNESS, BEND = 3, 0.5
MAX_FOLDS = 30
ASSUMED_ID_NOISE = 3  # Points, for an ID test set of unknown size.


@dataclass(frozen=True)
class Front:
    """Straight lines through `id` and `ood`, the baseline's means in ID bins of this `width`.

    `scored` has each of the baseline's ID scores, in order.
    """

    id: np.ndarray
    ood: np.ndarray
    true_id: np.ndarray
    scored: np.ndarray
    width: float
    reach: float

    def covers(self, x: np.ndarray) -> np.ndarray:
        """Marks the ID scores that are inside the baseline's range, and not in a hole of it."""
        is_inside = (self.scored[0] <= x) & (x <= self.scored[-1])
        return is_inside & (_distance_to_nearest(self.scored, x) <= self.reach)

    def at(self, x: np.ndarray) -> np.ndarray:
        return np.interp(x, self.id, self.ood)

    def distance(self, x: np.ndarray) -> np.ndarray:
        """How far each ID score is from the nearest place where the front was measured."""
        return _distance_to_nearest(self.id, x)


@dataclass(frozen=True)
class MatchedGain:
    """`bounds` are the gain at the steepest rising and falling slope, or none with too few runs.

    `slack` is the error that a bend between the front's straight lines could add. `is_matched`
    marks the method's models that count. `slope` is that of the baseline's line.
    """

    gain: float
    bounds: tuple[Estimate, ...]
    slack: float
    is_matched: np.ndarray
    fronts: list[Front]
    slope: float

    @property
    def n_runs(self) -> int:
        """That the interval rests on, of the side with fewer."""
        return int(self.bounds[0].degrees_of_freedom) + 1 if self.bounds else 0

    def interval(self, coverage: float = 0.95, further_error: float = 0) -> Interval | None:
        """`further_error` is a known standard error that no difference between runs shows."""
        if not self.bounds:
            return None
        further = Estimate(0, further_error, np.inf).margin(coverage)
        margins = [np.hypot(bound.margin(coverage), further) + self.slack for bound in self.bounds]
        means = np.array([bound.mean for bound in self.bounds])
        return float(np.min(means - margins)), float(np.max(means + margins))


def matched_gain(
    baseline: Scores, method: Scores, *, paired: bool, max_id_noise: float
) -> MatchedGain:
    """If `paired`, runs with one number share a unit, and each unit gets its own front if it can.

    `max_id_noise` is the largest standard error that one ID score could have, or zero if unknown.
    """
    id_point, ood_point = baseline.id_scale.point, baseline.ood_scale.point
    max_id_noise = max_id_noise or ASSUMED_ID_NOISE * id_point
    by_unit = paired and len(baseline) >= 2 * baseline.n_runs
    bases, others = _parts(baseline, by_unit), _parts(method, by_unit)
    id_noise = min(max_id_noise, _id_scatter([(baseline, bases), (method, others)]))
    matcher = _Matcher(baseline, method, id_point, id_noise)
    fronts = [matcher.front(rows) for rows in bases]
    is_matched, distance = np.zeros(len(method), bool), np.zeros(len(method))
    for front, rows in zip(fronts, others, strict=True):
        is_matched[rows] = front.covers(method.id[rows])
        distance[rows] = front.distance(method.id[rows])
    line = _line(baseline, bases, id_noise, ood_point / id_point)
    if not is_matched.any():
        return MatchedGain(np.nan, (), 0, is_matched, fronts, line.slope)

    found = np.array([matcher.match(*pair) for pair in zip(fronts, others, strict=True)])
    found = found[~np.isnan(found[:, 0])]
    if by_unit:
        n_runs = len(found)
        samples = [found]
    else:
        n_runs = _n_runs_that_count(baseline, method, is_matched, fronts[0])
        samples = matcher.jackknife(bases[0], others[0], paired) if n_runs >= MIN_REPEATS else []
    gain, gap = found.mean(axis=0)
    # Short runs have too few neighbours to show the gap, but the sides' means still do.
    gap = max(gap, line.noise_share * (method.id.mean() - baseline.id.mean()), key=abs)
    # Where the sides meet at one end only, the front's slope there is what counts.
    nearby = [
        _near(baseline.id, rows, method.id[own][is_matched[own]], 2 * id_noise)
        for rows, own in zip(bases, others, strict=True)
    ]
    slopes = [*line.slopes, *_line(baseline, nearby, id_noise, ood_point / id_point).slopes]

    def at_slope(slope: float) -> Estimate:
        errors = [Estimate.of(sample @ [1, -slope]).error for sample in samples]
        return Estimate(gain - slope * gap, float(np.linalg.norm(errors)), n_runs - 1)

    has_interval = n_runs >= MIN_REPEATS and not any(np.isnan(part).any() for part in samples)
    bounds = (at_slope(min(slopes)), at_slope(max(slopes))) if has_interval else ()
    slack = BEND * ood_point / id_point * float(distance[is_matched].mean())
    return MatchedGain(float(gain), bounds, slack, is_matched, fronts, line.slope)


@dataclass(frozen=True)
class _Matcher:
    """Its methods take positions in `baseline` or `method`, which are in order of ID score."""

    baseline: Scores
    method: Scores
    id_point: float
    id_noise: float

    def front(self, rows: np.ndarray) -> Front:
        x, y = self.baseline.id[rows], self.baseline.ood[rows]
        width = min(WIDEST_BIN * self.id_point, (x[-1] - x[0]) / MIN_BINS) or 1
        bins = np.floor((x - x[0]) / width + 0.5)
        starts = np.flatnonzero(np.diff(bins, prepend=-1))
        sums = np.add.reduceat([x, y, self.true_id(x), np.ones(len(x))], starts, axis=1)
        id_means, ood_means, true_means = sums[:3] / sums[3]
        return Front(id_means, ood_means, true_means, x, width, REACH * self.id_point)

    def true_id(self, x: np.ndarray) -> np.ndarray:
        """Each score, moved towards its neighbours as far as noise could have moved it away.

        By Tweedie's formula, the true score is about the mean of those within a window as wide as
        the noise. The window's own blur halves that shift if all spread is noise, so it is doubled.
        """
        half_width = np.sqrt(3) * self.id_noise
        first = np.searchsorted(x, x - half_width, "left")
        last = np.searchsorted(x, x + half_width, "right")
        totals = np.append(0, np.cumsum(x))
        return x + 2 * ((totals[last] - totals[first]) / (last - first) - x)

    def match(self, front: Front, rows: np.ndarray) -> np.ndarray:
        """The mean OOD gain and ID gap of those that the front covers; NaN if there are none."""
        x = self.method.id[rows]
        is_covered = front.covers(x)
        if not is_covered.any():
            return np.full(2, np.nan)
        gains = self.method.ood[rows] - front.at(x)
        gaps = self.true_id(x) - np.interp(x, front.id, front.true_id)
        return np.array([gains[is_covered].mean(), gaps[is_covered].mean()])

    def jackknife(self, bases: np.ndarray, others: np.ndarray, paired: bool) -> list[np.ndarray]:
        """For each independent set of runs, values that vary as single runs' gains and gaps do."""
        base_fold = self.baseline.run[bases] % MAX_FOLDS
        other_fold = self.method.run[others] % MAX_FOLDS
        whole = self.front(bases)

        def scaled(folds: np.ndarray, without: Callable[[int], np.ndarray]) -> np.ndarray:
            count = folds.max() + 1
            return (count - 1) * np.array([without(fold) for fold in range(count)])

        def front_without(fold: int) -> Front:
            return self.front(bases[base_fold != fold])

        def others_without(fold: int) -> np.ndarray:
            return others[other_fold != fold]

        if paired:
            return [scaled(base_fold, lambda n: self.match(front_without(n), others_without(n)))]
        return [
            scaled(base_fold, lambda n: self.match(front_without(n), others)),
            scaled(other_fold, lambda n: self.match(whole, others_without(n))),
        ]


def _distance_to_nearest(ordered: np.ndarray, x: np.ndarray) -> np.ndarray:
    above = np.searchsorted(ordered, x).clip(max=len(ordered) - 1)
    below = (above - 1).clip(min=0)
    return np.minimum(np.abs(ordered[above] - x), np.abs(x - ordered[below]))


def _near(scores: np.ndarray, rows: np.ndarray, others: np.ndarray, margin: float) -> np.ndarray:
    """Those of `rows` whose scores are within `margin` of the range of `others`."""
    low, high = others.min(initial=np.inf) - margin, others.max(initial=-np.inf) + margin
    return rows[(low <= scores[rows]) & (scores[rows] <= high)]


def _parts(models: Scores, by_run: bool) -> list[np.ndarray]:
    """The positions of all models, or of each run's, in order of ID score."""
    if not by_run:
        return [np.argsort(models.id, kind="stable")]
    order = np.lexsort((models.id, models.run))
    return np.split(order, np.cumsum(np.bincount(models.run))[:-1])


def _id_scatter(sets: list[tuple[Scores, list[np.ndarray]]]) -> float:
    """A limit on the noise in ID scores: their spread among models that are otherwise alike.

    Those are neighbours in OOD score, or else the models of one step, whichever gives less.
    """
    by_ood, by_step = [], []
    for models, parts in sets:
        for rows in parts:
            order = rows[np.lexsort((rows, models.ood[rows]))]
            # Checkpoints of one run share some noise, so other runs are better witnesses of it.
            counts = (np.diff(models.run[order]) != 0) | (np.ptp(models.run[rows]) == 0)
            by_ood.append(np.diff(models.id[order])[counts])
        order = np.argsort(models.step, kind="stable")
        by_step.append(np.diff(models.id[order])[np.diff(models.step[order]) == 0])
    differences = [np.concatenate(parts) for parts in (by_ood, by_step)]
    spreads = [np.sqrt(np.mean(gaps**2) / 2) for gaps in differences if len(gaps) >= MIN_REPEATS]
    return float(min(spreads, default=np.inf))


@dataclass(frozen=True)
class _Line:
    """A least-squares `slope`, and the range of the true one.

    Noise flattens a line by its share of the ID variance. `noise_share` is twice that, for safety,
    and at most 1. The range includes zero, which stands for there being no noise after all.
    """

    slope: float
    slopes: Interval
    noise_share: float


def _line(models: Scores, parts: list[np.ndarray], id_noise: float, unit: float) -> _Line:
    """Fitted within the parts. `unit` is the slope of one OOD point for each ID point."""
    parts = [rows for rows in parts if len(rows) > 1]
    freedom = sum(map(len, parts)) - len(parts) - 1
    if freedom < 1 or all(np.ptp(models.id[rows]) < 1e-12 for rows in parts):
        return _Line(0, (-STEEPNESS * unit, STEEPNESS * unit), 1)
    x, y = (
        np.concatenate([values[rows] - values[rows].mean() for rows in parts])
        for values in (models.id, models.ood)
    )
    slope = float(x @ y / (x @ x))
    limit = max(STEEPNESS * unit, 2 * abs(slope))
    noise_share = 2 * id_noise**2 * (freedom + 1) / (x @ x)
    if noise_share >= 1:
        return _Line(slope, (-limit, limit), 1)
    fit = Estimate(slope, np.sqrt(np.sum((y - slope * x) ** 2) / freedom / (x @ x)), freedom)
    low = np.clip(fit.low / (1 - noise_share) - BEND * unit, -limit, 0)
    high = np.clip(fit.high / (1 - noise_share) + BEND * unit, 0, limit)
    return _Line(slope, (low, high), noise_share)


def _n_runs_that_count(
    baseline: Scores, method: Scores, is_matched: np.ndarray, front: Front
) -> int:
    """Of the side that has fewer runs in the match. It gives safe degrees of freedom (Hsu's)."""
    x = method.id[is_matched]
    used = _near(baseline.id, np.arange(len(baseline)), x, front.distance(x).max() + front.width)
    counts = len(np.unique(baseline.run[used])), len(np.unique(method.run[is_matched]))
    return min(*counts, MAX_FOLDS)
