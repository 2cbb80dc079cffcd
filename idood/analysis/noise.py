"""How much of a score is the sampling noise of its test set."""

from dataclasses import dataclass

import numpy as np
from scipy import special

MIN_DISTINCT, MAX_APPARENT_SIZE = 8, 20_000


@dataclass(frozen=True)
class Scale:
    """How a score is measured: the size of a percentage point, and of the test set if known."""

    point: float = 0.01
    is_fraction: bool = True
    test_size: int | None = None

    def noise(self, scores: np.ndarray) -> float:
        """The binomial standard error of a typical score, or zero if that is unknown."""
        if not (self.is_fraction and self.test_size):
            return 0.0
        return float(np.sqrt(_variance_per_example(scores) / self.test_size))


def size_for(scores: np.ndarray, error: float) -> float:
    """The size of test set at which a typical one of these accuracies has this standard error."""
    return _variance_per_example(scores) / error**2 if error > 0 else np.inf


def _variance_per_example(scores: np.ndarray) -> float:
    typical = abs(float(np.median(scores)))
    return max(typical * (1 - typical), 0)


def apparent_size(scores: np.ndarray) -> int | None:
    """The smallest n such that all scores are multiples of 1/n, unless rounding explains that."""
    values = np.unique(np.abs(scores).round(9))
    if len(values) < MIN_DISTINCT or values[-1] > 1:
        return None
    sizes = np.arange(2, MAX_APPARENT_SIZE + 1)
    for value in values[:: max(1, len(values) // 50)]:
        counts = value * sizes
        sizes = sizes[np.abs(counts - counts.round()) <= 2e-7 * sizes]  # Allows for float32.
    if not len(sizes) or sizes[0] in (100, 1_000, 10_000):
        return None
    return int(sizes[0])


def jitter(scores: np.ndarray, run: np.ndarray, step: np.ndarray) -> float | None:
    """The noise in a score, from its second differences along each run; None without steps."""
    order = np.lexsort((step, run))
    follows = (np.diff(run[order]) == 0) & (np.diff(step[order]) > 0)
    bends = np.diff(scores[order], 2)[follows[1:] & follows[:-1]]
    # For normal noise, a second difference has variance 6, and a median size of 0.6745 deviations.
    return float(np.median(np.abs(bends)) / 0.6745 / np.sqrt(6)) if len(bends) >= 10 else None


def expected_maximum(count: float) -> float:
    """The mean of the largest of `count` independent standard normal values."""
    z = np.linspace(0, 9, 901)
    tails = 1 - special.ndtr(z) ** count - special.ndtr(-z) ** count
    return float((tails[1:] + tails[:-1]).sum() / 2 * (z[1] - z[0]))  # The trapezoid rule.
