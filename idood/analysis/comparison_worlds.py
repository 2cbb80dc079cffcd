"""Simulated runs of a baseline and a method, whose true gain at equal ID score is known."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from idood.analysis.scores import Scores

Curve = Callable[[np.ndarray], np.ndarray]


def falling(x: np.ndarray) -> np.ndarray:
    return 0.65 - (x - 0.8)


def rising(x: np.ndarray) -> np.ndarray:
    return 0.65 + (x - 0.8)


def steep(x: np.ndarray) -> np.ndarray:
    return 0.65 - 3 * (x - 0.8)


def arc(x: np.ndarray) -> np.ndarray:
    """Rises to a peak at an ID score of 84%, and then falls ever faster."""
    return 0.68 - np.where(x < 0.84, 8, 30) * (x - 0.84) ** 2


@dataclass(frozen=True, kw_only=True)
class Side:
    """Each run climbs from `start` to `end` in true ID score, quickly at first.

    A run of one epoch lies anywhere between the two. `spread` is the standard deviation of a whole
    run's OOD score; with `skewed`, most runs are a little above the front and a few far below.
    """

    runs: int = 10
    epochs: int = 10
    start: float = 0.78
    end: float = 0.86
    spread: float = 0.01
    skewed: bool = False


@dataclass(frozen=True, kw_only=True)
class World:
    """Both sides lie on `front`, the method higher by `gain`. Scores carry binomial noise.

    That noise is new for each checkpoint, or with `noise_by` the same throughout a "run" or a
    "side". With `backbones`, runs of one number share a shift of the whole front, of that size.
    A run ends at chance, 10%, with the probability `diverged`. `sizes_known` says whether the
    comparison is told the test sets' sizes.
    """

    baseline: Side = Side()
    method: Side = Side()
    front: Curve = falling
    gain: float = 0
    n_methods: int = 1
    n_id: int = 5_000
    n_ood: int = 5_000
    noise_by: str = "checkpoint"
    backbones: float = 0
    diverged: float = 0
    sizes_known: bool = False

    def simulate(self, rng: np.random.Generator) -> tuple[Scores, np.ndarray]:
        """The models, and each one's side: 0 for the baseline, and from 1 for the methods."""
        sides = [self.baseline, *[self.method] * self.n_methods]
        shifts = rng.normal(0, self.backbones, (max(side.runs for side in sides), 1))
        parts, n_earlier_runs = [], 0
        for number, side in enumerate(sides):
            x, y = self._true_scores(side, rng)
            x = x + shifts[: side.runs] / 2
            y = y + shifts[: side.runs] + (self.gain if number else 0)
            is_diverged = rng.random((side.runs, 1)) < self.diverged
            x, y = np.where(is_diverged, 0.1, [x, y])
            run, epoch = np.indices(x.shape)
            measured = [
                self._measure(truth, size, rng)
                for truth, size in ((x, self.n_id), (y, self.n_ood), (y, self.n_ood))
            ]
            labels = [run + n_earlier_runs, epoch + 1, np.full(x.shape, number)]
            parts.append(np.reshape([*measured, *labels], (6, -1)))
            n_earlier_runs += 0 if self.backbones else side.runs
        x, y, validation, run, epoch, number_of_side = np.hstack(parts)
        return Scores(x, y, run.astype(int), epoch, validation, np.arange(len(x))), number_of_side

    def _true_scores(self, side: Side, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        if side.epochs == 1:
            x = rng.uniform(side.start, side.end, (side.runs, 1))
        else:
            progress = 1 - np.exp(-3 * np.linspace(0, 1, side.epochs))
            wander = rng.normal(0, 0.05, (side.runs, 1))
            x = side.start + (side.end - side.start) * (progress / progress[-1] + wander)
        shape = (side.runs, 1)
        noise = 1 - rng.exponential(1, shape) if side.skewed else rng.normal(0, 1, shape)
        return x, self.front(x) + side.spread * noise

    def _measure(self, truth: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
        truth = truth.clip(0, 1)
        if self.noise_by == "checkpoint":
            return rng.binomial(size, truth) / size
        noise = rng.normal(0, 1, (len(truth) if self.noise_by == "run" else 1, 1))
        return (truth + noise * np.sqrt(truth * (1 - truth) / size)).clip(0, 1)


def _final(runs: int) -> dict[str, Any]:
    """One model a run, with the method further along."""
    return {"baseline": Side(runs=runs, epochs=1), "method": replace(_FURTHER, runs=runs, epochs=1)}


def _two_points(gap: float, **side: Any) -> dict[str, Any]:
    """Each side has one true ID score, so whatever overlap they have is noise."""
    baseline = replace(Side(start=0.85, end=0.85, spread=0.003), **side)
    method = replace(baseline, start=0.85 + gap, end=0.85 + gap)
    return {"baseline": baseline, "method": method, "front": steep}


_FURTHER = Side(start=0.81, end=0.89)

# None has a gain. The error rates try each again with one.
WORLDS = {
    "alike": World(),
    "further along a falling front": World(method=_FURTHER),
    "further along a rising front": World(method=_FURTHER, front=rising),
    "further along a steep front": World(method=_FURTHER, front=steep),
    "further along an arc": World(method=_FURTHER, front=arc),
    "further along an arc, 40 precise runs of 5 epochs": World(
        baseline=Side(runs=40, epochs=5, spread=0.002),
        method=replace(_FURTHER, runs=40, epochs=5, spread=0.002),
        front=arc,
        n_id=50_000,
        n_ood=50_000,
    ),
    "further along, paired on 10 backbones": World(method=_FURTHER, backbones=0.04),
    "further along, 20 final models": World(**_final(20)),
    "further along, 20 final models, paired": World(**_final(20), backbones=0.005),
    "40 runs against 5": World(baseline=Side(runs=5), method=Side(runs=40)),
    "5 runs against 40": World(baseline=Side(runs=40), method=Side(runs=5, spread=0.015)),
    "50 epochs against 5": World(baseline=Side(epochs=5), method=Side(epochs=50), front=arc),
    "3 runs each": World(baseline=Side(runs=3), method=Side(runs=3)),
    "10 final models at one ID score": World(**_two_points(0, epochs=1, spread=0.01)),
    "8 methods": World(n_methods=8),
    "a fifth of runs diverge": World(diverged=0.2),
    "skewed runs": World(method=Side(skewed=True)),
    "4 widely skewed runs against 30": World(
        baseline=Side(runs=30, spread=0.003), method=Side(runs=4, spread=0.03, skewed=True)
    ),
    "further along, ID set of 200": World(method=_FURTHER, front=rising, n_id=200),
    "further along, ID set of 200, 200 final models": World(**_final(200), front=rising, n_id=200),
    "further along, ID set of 1,000, noise by run": World(
        method=_FURTHER, n_id=1_000, noise_by="run"
    ),
    "only noise overlaps": World(**_two_points(0.01)),
    "only noise overlaps, 10 final models": World(**_two_points(0.005, epochs=1)),
    "only noise overlaps, 30 pairs of 2 epochs": World(
        **_two_points(0.005, runs=30, epochs=2), backbones=0.04
    ),
    "only the end of an arc overlaps": World(
        baseline=Side(runs=40), method=Side(runs=40, start=0.86, end=0.92), front=arc, n_id=2_000
    ),
    "no overlap": World(method=Side(start=0.9, end=0.95), front=rising),
    "each side has its own luck on the test sets": World(noise_by="side", sizes_known=True),
}
