"""Finding models that diverged or were never trained, which would swamp a line through the rest."""

import numpy as np
import pandas as pd

from idood.analysis.scores import Scores, max_by

MIN_GAP = 15  # Points below the lower quartile of the others.
MIN_KEPT = 6


def failed_models(models: Scores) -> np.ndarray:
    """Marks the models that are far below the others ID, unless they buy something with it OOD.

    Those that ignore their input are always marked, since guessing can score well OOD by accident.
    The rest are judged as one group: choosing among them by OOD score would make a trade-off.
    Without OOD scores, all that are far below are marked.
    """
    id_point = models.id_scale.point
    is_far = models.id < _fence(models.id, id_point)
    if np.isnan(models.ood).all():
        return is_far
    guesses = _guesses(models, is_far, id_point)
    others = is_far & ~guesses
    kept = ~is_far & ~guesses
    if others.any() and np.median(models.ood[others]) > np.median(models.ood[kept]):
        return guesses
    return ~kept


def n_collapsed_runs(models: Scores, failed: np.ndarray) -> int:
    """How many runs have good checkpoints, but only failed ones at their last step."""
    if not failed.any():
        return 0
    last_good_step = max_by(models.run, np.where(failed, np.nan, models.step))
    return int((last_good_step < max_by(models.run, models.step)).sum())


def is_selectable(models: Scores) -> np.ndarray:
    """Marks the models whose weights were kept, and that predict more than one class.

    Either condition is dropped if no model meets it.
    """
    usable = np.ones(len(models), bool)
    shares = [values for name, values in models.others.items() if name.startswith("id_share_")]
    is_constant = np.any([~usable, *(values == 1 for values in shares)], axis=0)
    for condition in (models.others.get("kept", usable) != 0, ~is_constant):
        if (usable & condition).any():
            usable = usable & condition
    return usable


def _guesses(models: Scores, is_far: np.ndarray, point: float) -> np.ndarray:
    """Models that score like a coin or a constant, well below the others."""
    like_a_coin = (np.abs(models.id - 0.5) <= 0.05) & (np.abs(models.ood - 0.5) <= 0.05)
    suspects = looks_constant(models)
    if models.id[~is_far].min() >= 0.45:  # Otherwise 50% is an ordinary score on this task.
        suspects |= like_a_coin
    if (~suspects & ~is_far).sum() < MIN_KEPT:
        return suspects & is_far
    is_low = models.id < np.quantile(models.id[~suspects], 0.25) - MIN_GAP * point
    return suspects & (is_far | is_low)


def _fence(scores: np.ndarray, point: float) -> float:
    """Tukey's outer fence, grown down from the best models, so that most may have failed."""
    ordered = np.sort(scores)[::-1]
    count = max(MIN_KEPT, len(ordered) // 10)
    while count < len(ordered):
        high, low = ordered[count // 4], ordered[3 * (count - 1) // 4]
        fence = low - max(3 * (high - low), MIN_GAP * point)
        if ordered[count] < fence:
            return fence
        count = int(np.searchsorted(-ordered, -fence, side="right"))
    return -np.inf


def looks_constant(models: Scores) -> np.ndarray:
    """Marks poor models whose scores repeat exactly, or are both 50%."""
    # Good models can tie by chance, where scores are dense. Poor ones tie by ignoring the input.
    poor = models.id < models.id.min() + 0.25 * np.ptp(models.id)
    pairs = models.id + 1j * models.ood
    is_repeated, least = np.zeros(len(models), bool), max(3, 0.1 * poor.sum())
    if (repeats := _repeats(pairs[poor])).max(initial=0) >= least:
        is_repeated[poor] = repeats >= max(least, 2 * np.median(_repeats(pairs[~poor])))
    return is_repeated | (poor & (pairs == 0.5 + 0.5j))


def _repeats(values: np.ndarray) -> np.ndarray:
    codes = pd.factorize(values)[0]
    return np.bincount(codes)[codes]
