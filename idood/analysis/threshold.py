"""For two classes: how much of a score is only where a model puts its threshold, and a refit."""

from collections.abc import Sequence

import numpy as np
import pandas as pd


def share_called_positive(table: pd.DataFrame, split: str, classes: Sequence[str]) -> pd.Series:
    """Were the split balanced. It follows from the accuracy on each of the two classes."""
    negative, positive = (table[f"{split}_acc_{name}"] for name in classes)
    return (positive + 1 - negative) / 2


def without_threshold(scores: pd.Series, share: pd.Series) -> pd.Series:
    """The residuals of a parabola in `share`, as accuracy falls on both sides of its peak."""
    powers = np.vander(share - share.mean(), 3)
    return scores - powers @ np.linalg.lstsq(powers, scores, rcond=None)[0]


def explained_by_threshold(scores: pd.Series, share: pd.Series) -> float:
    """The adjusted R² of that parabola, which is zero on average if the two are unrelated."""
    if len(scores) <= 3 or scores.nunique() == 1:
        return np.nan
    return 1 - without_threshold(scores, share).var(ddof=3) / scores.var()


def refitted_threshold(margins: np.ndarray, labels: np.ndarray) -> float:
    """The threshold that gets the most labels right. Of ties, it is the nearest to zero."""
    values = np.unique(margins)
    cuts = np.r_[0, values[0] - 1, (values[1:] + values[:-1]) / 2, values[-1] + 1]
    n_right = ((margins > cuts[:, None]) == labels).sum(axis=1)
    return float(min(cuts[n_right == n_right.max()], key=abs))
