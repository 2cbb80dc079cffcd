"""Simulated sweeps whose answer is known."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

DROP = 0.04
Accuracies = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Sweep:
    """The parts that worlds are made of. Arrays broadcast to the axes (run, epoch).

    `shared_rng` draws what runs have in common: their settings, and the test set.
    """

    runs: int
    epochs: int
    rng: np.random.Generator
    shared_rng: np.random.Generator

    @property
    def time(self) -> np.ndarray:
        return np.linspace(0, 1, self.epochs)

    @property
    def learned(self) -> np.ndarray:
        return 1 - np.exp(-4 * self.time)

    def offset(self, size: float, seeds: int = 1) -> np.ndarray:
        """One for each run, or one for each setting if settings have several `seeds`."""
        rng = self.shared_rng if seeds > 1 else self.rng
        return rng.normal(0, size, (self.runs // seeds, 1)).repeat(seeds, axis=0)

    def quality(self, seeds: int = 1) -> np.ndarray:
        rng = self.shared_rng if seeds > 1 else self.rng
        return rng.random((self.runs // seeds, 1)).repeat(seeds, axis=0)

    def walk(self, size: float) -> np.ndarray:
        return self.rng.normal(0, size, (self.runs, self.epochs)).cumsum(axis=1)

    def curve(self) -> np.ndarray:
        return 0.7 + 0.2 * self.learned + self.offset(0.01)


@dataclass(frozen=True)
class World:
    """`accuracies` gives the true ID and OOD scores.

    A world with a `shape` of runs × epochs has that one only. `seeds` runs share each setting,
    but the last `n_single` have one each. The two sizes replace the test sets' usual one. With
    `shares_test_set`, all models meet the same OOD examples; otherwise each score has its own
    binomial noise.
    """

    has_tradeoff: bool
    accuracies: Callable[[Sweep], Accuracies]
    shape: tuple[int, int] | None = None
    seeds: int = 1
    n_single: int = 0
    n_id: int | None = None
    n_ood: int | None = None
    shares_test_set: bool = False
    sizes_given: bool = False


def _bend(x: np.ndarray, knee: float, top: float) -> np.ndarray:
    return 0.8 * np.minimum(x, knee) - DROP * np.maximum(x - knee, 0) / (top - knee)


def _random_walks(s: Sweep) -> Accuracies:
    return 0.8 + s.offset(0.01) + s.walk(0.01), 0.6 + s.offset(0.02) + s.walk(0.01)


def _learning_curves(s: Sweep) -> Accuracies:
    return s.curve() + s.walk(0.003), 0.6 + s.offset(0.03) + s.offset(0.05) * s.learned


def _vertical(s: Sweep) -> Accuracies:
    return 0.9 + s.walk(0), 0.6 + s.offset(0.05) + s.walk(0.005)


def _vertical_and_falling(s: Sweep) -> Accuracies:
    return 0.9 + s.walk(0), 0.6 + s.offset(0.05) - 0.05 * s.time


def _saturating(s: Sweep) -> Accuracies:
    x = s.curve()
    return x, 0.65 - 0.15 * np.exp(-20 * (x - 0.7)) + s.offset(0.01)


def _within_runs(s: Sweep) -> Accuracies:
    """Better runs are better at both, so the pooled trend is positive."""
    quality = s.offset(0.03)
    return 0.8 + quality + 0.05 * s.time, 0.6 + quality + s.offset(0.01) - DROP * s.time


def _late(s: Sweep) -> Accuracies:
    return s.curve(), np.interp(s.time, [0, 0.35, 1], [0.55, 0.65, 0.65 - DROP]) + s.offset(0.02)


def _top_of_range(s: Sweep) -> Accuracies:
    x = s.curve()
    return x, _bend(x, 0.86, 0.9) + s.offset(0.01)


def _top_third(s: Sweep) -> Accuracies:
    x = np.linspace(0.7, 0.9, s.runs)[:, None] + 0.01 * s.time
    return x, _bend(x, 0.83, 0.91) + s.offset(0.003)


def _between_settings(s: Sweep, seeds: int = 1) -> Accuracies:
    """Both scores rise with training, and the settings that end best ID end 5 points lower OOD."""
    quality = s.quality(seeds)
    x = 0.75 + 0.1 * s.learned + 0.06 * quality + s.offset(0.003)
    return x, 0.52 + 0.08 * s.learned - 0.05 * quality + s.offset(0.005, seeds) + s.offset(0.005)


def _falling(s: Sweep) -> Accuracies:
    quality = s.quality()
    return 0.8 + 0.12 * quality, 0.6 - 0.05 * quality + s.offset(0.01)


def _rising(s: Sweep) -> Accuracies:
    quality = s.quality()
    return 0.75 + 0.15 * quality, 0.5 + 0.15 * quality + s.offset(0.007)


def _diverged(
    trained: Callable[[Sweep], Accuracies], count: int, chance: float = 0.1
) -> Callable[[Sweep], Accuracies]:
    def accuracies(s: Sweep) -> Accuracies:
        x, y = trained(s)
        x[:count] = y[:count] = chance
        return x, y

    return accuracies


def _half_trained(s: Sweep) -> Accuracies:
    """Most runs stall anywhere short of the others, so there is no gap to find them by."""
    x, y = _falling(s)
    x[:35] = s.rng.uniform(0.1, 0.75, (35, 1))
    y[:35] = 0.7 * x[:35]
    return x, y


def _below_chance(s: Sweep) -> Accuracies:
    """A reversed shortcut: every trained model is worse OOD than a coin."""
    return 0.85 + 0.1 * s.quality(), 0.3 + s.offset(0.02)


def _narrow_and_falling(s: Sweep) -> Accuracies:
    quality = s.quality()
    return 0.86 + 0.04 * quality, 0.6 - DROP * quality + s.offset(0.01)


def _hump(s: Sweep) -> Accuracies:
    x = 0.7 + 0.2 * s.quality()
    return x, _bend(x, 0.84, 0.9) + s.offset(0.005)


def _unrelated_methods(s: Sweep) -> Accuracies:
    x = 0.75 + 0.1 * s.learned + s.offset(0.02, 5) + s.offset(0.004)
    return x, 0.55 + 0.05 * s.learned + s.offset(0.03, 5) + s.offset(0.006)


def _between_seeds(s: Sweep) -> Accuracies:
    quality = s.quality()
    x = 0.8 + s.offset(0.03, 10) + 0.04 * quality
    return x, 0.6 + s.offset(0.03, 10) - 0.05 * quality + s.offset(0.005)


def _noise(s: Sweep) -> Accuracies:
    return 0.8 + s.offset(0.01), 0.6 + s.offset(0.02)


def _outliers(s: Sweep) -> Accuracies:
    x, y = s.rng.standard_t(3, (2, s.runs, 1))
    return 0.85 + 0.01 * x, 0.6 + 0.015 * y


def _funnel(s: Sweep) -> Accuracies:
    """OOD scores scatter more, the better the models are ID."""
    quality = s.quality()
    return 0.75 + 0.15 * quality, 0.6 + s.offset(0.05) * quality**2


def _flat(s: Sweep) -> Accuracies:
    return s.curve(), 0.6 + s.walk(0)


WORLDS = {
    "unrelated random walks": World(False, _random_walks),
    "unrelated learning curves": World(False, _learning_curves),
    "vertical line": World(False, _vertical),
    "vertical line, OOD falling by epoch": World(False, _vertical_and_falling),
    "saturating positive line": World(False, _saturating),
    "within runs": World(True, _within_runs),
    "late in each run": World(True, _late),
    "top of the range": World(True, _top_of_range),
    "top of the range, reached by a third of runs": World(True, _top_third),
    "a dozen final models on a rising line": World(False, _rising, (12, 1)),
    "6 methods × 5 seeds, unrelated effects": World(False, _unrelated_methods, (30, 1), seeds=5),
    "6 methods × 5 seeds × 10 epochs, unrelated effects": World(
        False, _unrelated_methods, (30, 10), seeds=5
    ),
    "2 settings × 2 seeds": World(False, _noise, (4, 1), seeds=2),
    "3 settings × 2 seeds": World(False, _noise, (6, 1), seeds=2),
    "1 setting run twice, 2 run once": World(False, _noise, (4, 1), seeds=2, n_single=2),
    "1 setting run twice, 10 run once": World(False, _noise, (12, 1), seeds=2, n_single=10),
    "3 settings run twice, 6 run once": World(False, _noise, (12, 1), seeds=2, n_single=6),
    "20 final models with heavy tails": World(False, _outliers, (20, 1)),
    "20 final models that fan out": World(False, _funnel, (20, 1)),
    "40 models below chance OOD, 5 diverged to 50%": World(
        False, _diverged(_below_chance, 5, chance=0.5), (40, 1)
    ),
    "one OOD test set of 500, size given": World(
        False, _flat, (12, 15), n_ood=500, shares_test_set=True, sizes_given=True
    ),
    "one OOD test set of 500, size not given": World(
        False, _flat, (12, 15), n_ood=500, shares_test_set=True
    ),
    "20 settings × 10 epochs, better settings lose 5 points": World(
        True, _between_settings, (20, 10)
    ),
    "12 settings × 3 seeds × 10 epochs, likewise": World(
        True, lambda s: _between_settings(s, seeds=3), (36, 10), seeds=3
    ),
    "3 methods × 10 seeds, better seeds lose 5 points": World(
        True, _between_seeds, (30, 1), seeds=10
    ),
    "40 final models, 3 diverged": World(True, _diverged(_falling, 3), (40, 1)),
    "60 final models, 35 diverged": World(True, _diverged(_falling, 35), (60, 1)),
    "60 final models, 35 stalled at any level": World(True, _half_trained, (60, 1)),
    "200 models within 4 points ID, ID test set of 200": World(
        True, _narrow_and_falling, (200, 1), n_id=200
    ),
    "200 models, top of the range, ID test set of 200": World(True, _hump, (200, 1), n_id=200),
    "within runs, one OOD test set of 5,000, size given": World(
        True, _within_runs, (12, 15), shares_test_set=True, sizes_given=True
    ),
}


def simulate_sweep(
    kind: str,
    *,
    runs: int = 12,
    epochs: int = 15,
    test_size: int = 5_000,
    seed: int = 0,
    shared_seed: int | None = None,
    validated: bool = False,
) -> pd.DataFrame:
    """A table of `run`, `epoch`, `id_acc`, `ood_acc` and, if runs share them, their `setting`.

    `shared_seed` holds the settings and the test set fixed while `seed` varies. With `validated`,
    there is an `ood_val_acc` too.
    """
    if kind not in WORLDS:
        raise ValueError(f"Unknown kind of sweep: {kind}")
    world, rng = WORLDS[kind], np.random.default_rng(seed)
    runs, epochs = world.shape or (runs, epochs)
    sweep = Sweep(
        runs, epochs, rng, rng if shared_seed is None else np.random.default_rng(shared_seed)
    )
    x, y = (np.broadcast_to(true, (runs, epochs)).clip(0, 1) for true in world.accuracies(sweep))
    n_id, n_ood = world.n_id or test_size, world.n_ood or test_size
    id_acc = rng.binomial(n_id, x) / n_id
    if world.shares_test_set:
        ood_acc = _on_one_test_set(y, sweep, n_ood)
    else:
        ood_acc = rng.binomial(n_ood, y) / n_ood
    run, epoch = np.divmod(np.arange(runs * epochs), epochs)
    columns = {"run": run, "epoch": epoch + 1, "id_acc": id_acc.ravel(), "ood_acc": ood_acc.ravel()}
    if world.seeds > 1:
        columns["setting"] = np.where(run < runs - world.n_single, run // world.seeds, run)
    if validated:
        columns["ood_val_acc"] = rng.binomial(n_ood, y).ravel() / n_ood
    return pd.DataFrame(columns)


def _on_one_test_set(accuracies: np.ndarray, sweep: Sweep, size: int) -> np.ndarray:
    """Each example has a difficulty, which drifts with training alike in every run.

    A run's own quirks make up a fifth of its variance. From the first epoch to the last, a quarter
    of the examples change from right to wrong or back.
    """
    start, drift = sweep.shared_rng.standard_normal((2, size), np.float32)
    quirks = sweep.rng.standard_normal((sweep.runs, 1, size), np.float32)
    angle = (0.9 * sweep.learned[:, None]).astype(np.float32)
    difficulty = 0.8**0.5 * (np.cos(angle) * start + np.sin(angle) * drift) + 0.2**0.5 * quirks
    return (difficulty < special.ndtri(accuracies)[..., None]).mean(axis=2)
