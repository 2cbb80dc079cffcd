"""An estimate with its standard error, and the t interval and t test that follow from them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

Interval = tuple[float, float]
MIN_REPEATS = 3


@dataclass(frozen=True)
class Estimate:
    """`error` is the standard error. It is NaN if there was only one repeat."""

    mean: float
    error: float
    degrees_of_freedom: float

    @classmethod
    def of(cls, repeats: ArrayLike) -> "Estimate":
        """The mean of independent repeats. Those that are NaN are left out."""
        values = np.asarray(repeats, float)
        values = values[~np.isnan(values)]
        count = len(values)
        mean = values.mean() if count else np.nan
        error = values.std(ddof=1) / np.sqrt(count) if count > 1 else np.nan
        return cls(float(mean), float(error), count - 1)

    def __neg__(self) -> "Estimate":
        return Estimate(-self.mean, self.error, self.degrees_of_freedom)

    def margin(self, coverage: float = 0.95) -> float:
        """Half the width of the t interval."""
        return self.error * float(special.stdtrit(self.degrees_of_freedom, (1 + coverage) / 2))

    @property
    def low(self) -> float:
        return self.mean - self.margin()

    @property
    def high(self) -> float:
        return self.mean + self.margin()

    @property
    def interval(self) -> Interval | None:
        return None if np.isnan(self.error) else (self.low, self.high)

    @property
    def p_value(self) -> float:
        """Of the one-sided t test. It is small if the true value is clearly above zero."""
        return float(special.stdtr(self.degrees_of_freedom, -self.mean / max(self.error, 1e-12)))

    def text(self, spec: str, limits: Interval = (-np.inf, np.inf)) -> str:
        """The mean and its 95% interval, in the format `spec`, cut off at `limits`."""
        if np.isnan(self.mean):
            return "unknown"
        low, high = np.clip([self.low, self.high], *limits)
        interval = f"{low:{spec}} to {high:{spec}}" if self.interval else "no interval"
        return f"{self.mean:{spec}} ({interval})"


def difference(first: np.ndarray, second: np.ndarray, *, paired: bool) -> Estimate:
    """The mean of `first` minus that of `second`, with no error from under `MIN_REPEATS` of each.

    Unpaired, the error is Welch's, with the degrees of freedom of the smaller sample (Hsu's).
    """
    if paired:
        found = Estimate.of(first - second)
    else:
        a, b = Estimate.of(first), Estimate.of(second)
        freedom = min(a.degrees_of_freedom, b.degrees_of_freedom)
        found = Estimate(a.mean - b.mean, float(np.hypot(a.error, b.error)), freedom)
    return found if found.degrees_of_freedom + 1 >= MIN_REPEATS else replace(found, error=np.nan)
