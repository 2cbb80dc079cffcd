"""Describing a cloud of models: correlations, fitted lines and the Pareto front."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from idood.analysis.scores import Scores, rank_by

TOP_SHARE = 0.25  # Of the models, by ID score, that count as the top of the range.
PROBIT_LIMITS = (1e-4, 1 - 1e-4)  # Accuracies of 0 and 1 have no probit.


def pearson(x: ArrayLike, y: ArrayLike) -> float:
    """NaN unless both vary."""
    x, y = np.asarray(x), np.asarray(y)
    if len(x) < 2 or np.ptp(x) == 0 or np.ptp(y) == 0:
        return np.nan
    return float(np.corrcoef(x, y)[0, 1])


def spearman(x: ArrayLike, y: ArrayLike) -> float:
    x, y = np.asarray(x, float), np.asarray(y, float)
    together = np.zeros(len(x), int)
    return pearson(rank_by(together, x), rank_by(together, y)) if len(x) else np.nan


def within_run_spearman(models: Scores) -> float:
    """The mean of the runs' own correlations, over runs of three or more varying checkpoints."""
    sizes = np.bincount(models.run)
    middle_rank = (sizes[models.run] + 1) / 2
    x, y = models.id_rank_in_run - middle_rank, rank_by(models.run, models.ood) - middle_rank
    scale = np.sqrt(np.bincount(models.run, x * x) * np.bincount(models.run, y * y))
    usable = (sizes >= 3) & (scale > 0)
    if not usable.any():
        return np.nan
    return float((np.bincount(models.run, x * y)[usable] / scale[usable]).mean())


def span(values: np.ndarray) -> float:
    """The width of the middle 90%."""
    return float(np.ptp(np.quantile(values, [0.05, 0.95])))


def pareto_front(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Positions of the points that no other beats on one score without losing on the other."""
    pivot = np.argmax(x + y)  # It beats most points, which then need no sorting.
    others = np.flatnonzero((x >= x[pivot]) | (y >= y[pivot]))
    order = others[np.lexsort((-y[others], -x[others]))]
    best_so_far = np.maximum.accumulate(y[order])
    return order[np.append(True, np.diff(best_so_far) > 0)]


@dataclass(frozen=True)
class Line:
    """A least-squares line, with the sums of squares of x about its mean and of the residuals."""

    slope: float
    intercept: float
    x_squares: float
    residual_squares: float


def fit_line(x: np.ndarray, y: np.ndarray) -> Line | None:
    """None if x does not vary."""
    if np.ptp(x) < 1e-10:
        return None
    dx, dy = x - x.mean(), y - y.mean()
    slope = dx @ dy / (dx @ dx)
    return Line(slope, y.mean() - slope * x.mean(), dx @ dx, ((dy - slope * dx) ** 2).sum())


def probit(accuracies: np.ndarray) -> np.ndarray:
    return special.ndtri(np.clip(accuracies, *PROBIT_LIMITS))


@dataclass(frozen=True)
class ProbitLine:
    """The least-squares line between probit-transformed accuracies, after Miller et al. (2021).

    `n_clipped` counts the models whose scores were moved to within `PROBIT_LIMITS`.
    """

    slope: float
    intercept: float
    r_squared: float
    n_clipped: int

    def at(self, x: np.ndarray) -> np.ndarray:
        return special.ndtr(self.intercept + self.slope * probit(x))


def probit_line(x: np.ndarray, y: np.ndarray) -> ProbitLine | None:
    probits = probit(x), probit(y)
    line, r = fit_line(*probits), pearson(*probits)
    if line is None or np.isnan(r):
        return None
    is_clipped = (np.clip([x, y], *PROBIT_LIMITS) != [x, y]).any(axis=0)
    return ProbitLine(line.slope, line.intercept, r * r, int(is_clipped.sum()))
