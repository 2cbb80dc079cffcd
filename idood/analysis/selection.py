"""What each way of choosing a model gives out of distribution."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from idood.analysis.checkpoints import Checkpoints
from idood.analysis.estimate import Estimate

BEST_ID, LAST, VALIDATION, ORACLE = "best ID", "last epoch", "best OOD validation", "oracle"
RESAMPLES = 1000

Interval = tuple[float, float] | None


@dataclass(frozen=True)
class Outcome:
    """`chosen` holds positions, ties included. `gain` is in OOD score, over choosing by ID."""

    rule: str
    chosen: np.ndarray
    id: float
    ood: float
    ood_interval: Interval
    gain: float
    gain_interval: Interval


def _criteria(models: Checkpoints) -> dict[str, np.ndarray]:
    criteria = {
        BEST_ID: models.id,
        LAST: models.step,
        VALIDATION: models.ood_val,
        ORACLE: models.ood,
    }
    return {rule: values for rule, values in criteria.items() if not np.isnan(values).all()}


def within_runs(models: Checkpoints) -> list[Outcome]:
    """Choose one checkpoint in every run, and average over runs. Ties are averaged."""
    if models.n_runs == len(models):
        return []
    outcomes = []
    baseline = models.mean_by_run(models.ood, models.best_in_run(models.id))
    for rule, values in _criteria(models).items():
        chosen = models.best_in_run(values)
        x, y = models.mean_by_run(models.id, chosen), models.mean_by_run(models.ood, chosen)
        id_, ood, gain = map(Estimate.of, (x, y, y - baseline))
        rows = np.flatnonzero(chosen)
        outcomes.append(
            Outcome(rule, rows, id_.mean, ood.mean, ood.interval, gain.mean, gain.interval)
        )
    return outcomes


def across_runs(models: Checkpoints, rng: np.random.Generator) -> list[Outcome]:
    """Choose one checkpoint from all. Intervals come from choosing again among resampled runs.

    The last-epoch rule takes the run whose last checkpoint is best ID.
    """
    criteria = _criteria(models)
    if models.n_runs == len(models):
        criteria.pop(LAST, None)
    elif LAST in criteria:
        criteria[LAST] = np.where(models.best_in_run(models.step), models.id, np.nan)
    resampled = _resample(models, criteria, rng)
    baseline = models.ood[models.id == models.id.max()].mean()

    def interval(values: np.ndarray) -> Interval:
        low, high = np.nanquantile(values, [0.025, 0.975])
        return (float(low), float(high)) if models.n_runs > 1 else None

    outcomes = []
    for rule, values in criteria.items():
        rows = np.flatnonzero(values == np.nanmax(values))
        x, y = models.id[rows].mean(), models.ood[rows].mean()
        gains = resampled[rule] - resampled[BEST_ID]
        outcomes.append(
            Outcome(rule, rows, x, y, interval(resampled[rule]), y - baseline, interval(gains))
        )
    return outcomes


def _resample(
    models: Checkpoints, criteria: dict[str, np.ndarray], rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Each rule's OOD score in each bootstrap sample of runs.

    A sample all but surely holds one of a rule's 30 best runs, so only those need be drawn.
    """
    winners = {}
    contenders = np.zeros(models.n_runs, bool)
    for rule, values in criteria.items():
        best = models.best_in_run(values)
        height = np.full(models.n_runs, -np.inf)
        height[models.run[best]] = values[best]
        winners[rule] = np.stack(
            [height, models.sum_by_run(best * models.ood), models.sum_by_run(best)]
        )
        contenders |= height >= np.sort(height[np.isfinite(height)])[-30:][0]
    count = int(contenders.sum())
    chances = np.append(np.full(count, 1 / models.n_runs), max(0, 1 - count / models.n_runs))
    repeats = int(np.clip(2e7 // count, 40, RESAMPLES))  # Fewer only where vast numbers tie.
    scores: dict[str, list[np.ndarray]] = {rule: [] for rule in criteria}
    for batch in np.array_split(np.arange(repeats), max(1, repeats * count // 1_000_000)):
        draws = rng.multinomial(models.n_runs, chances / chances.sum(), len(batch))[:, :-1]
        for rule, summary in winners.items():
            height, total, ties = summary[:, contenders]
            top = np.where(draws > 0, height, -np.inf).max(axis=1, keepdims=True)
            weights = draws * (height == top)
            with np.errstate(invalid="ignore"):
                scores[rule].append((weights @ total) / (weights @ ties))
    return {rule: np.concatenate(parts) for rule, parts in scores.items()}


def expected_maximum(count: float) -> float:
    """The mean of the largest of `count` independent standard normal values."""
    z = np.linspace(0, 9, 901)
    tails = 1 - special.ndtr(z) ** count - special.ndtr(-z) ** count
    return float((tails[1:] + tails[:-1]).sum() / 2 * (z[1] - z[0]))


def jitter(models: Checkpoints) -> float | None:
    """The noise in the OOD score, from second differences along each run; None without steps."""
    order = np.lexsort((models.step, models.run))
    follows = (np.diff(models.run[order]) == 0) & (np.diff(models.step[order]) > 0)
    bends = np.diff(models.ood[order], 2)[follows[1:] & follows[:-1]]
    # For normal noise, a second difference has variance 6, and a median size of 0.6745 deviations.
    return float(np.median(np.abs(bends)) / 0.6745 / np.sqrt(6)) if len(bends) >= 10 else None
