"""A mean over independent repeats, and how far to trust it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special


@dataclass(frozen=True)
class Estimate:
    """A mean with its 95% t interval, which is NaN if there is only one repeat."""

    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, repeats: ArrayLike) -> "Estimate":
        """Repeats that are NaN are left out."""
        values = np.asarray(repeats, float)
        values = values[~np.isnan(values)]
        mean, count = float(values.mean()) if len(values) else np.nan, len(values)
        if count < 2:
            return cls(mean, np.nan, np.nan)
        margin = float(special.stdtrit(count - 1, 0.975) * values.std(ddof=1) / np.sqrt(count))
        return cls(mean, mean - margin, mean + margin)

    @property
    def interval(self) -> tuple[float, float] | None:
        return None if np.isnan(self.low) else (self.low, self.high)

    def __format__(self, spec: str) -> str:
        if np.isnan(self.mean):
            return "unknown"
        interval = f"{self.low:{spec}} to {self.high:{spec}}" if self.interval else "no interval"
        return f"{self.mean:{spec}} ({interval})"
