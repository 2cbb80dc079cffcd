"""The attainable front: linear heads that minimise (1 − α) × ID loss + α × OOD loss."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from idood.data.duplicates import Hashes, fingerprints, rows_repeat_by_chance
from idood.data.split import Split
from idood.data.task import Task
from idood.errors import InputError
from idood.results.schema import FRONT
from idood.training.evaluation import Evaluation, examples_at_once, linear_logits, training_weights
from idood.training.ridge import RidgeSolver, cross_entropies

# Dense near zero, where the front is steepest.
ALPHAS = (0.0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9, 1.0)
PENALTIES = tuple(10 ** (power / 2) for power in range(2, -9, -1))  # From 10 to 0.0001.
TOLERANCE = 1e-4  # Enough for scores. Differences between nearby losses need less.

Layers = tuple[np.ndarray, np.ndarray]  # As `RidgeSolver.fit` returns them.


class FrontFitter:
    """Fits heads to the training set and to labelled examples of the split `target`.

    The features should be standardised. Unless it is given, the penalty is the one whose head,
    fitted to the training set alone, has the lowest ID loss.
    """

    def __init__(
        self,
        task: Task,
        features: Mapping[str, Tensor],
        target: str = "ood",
        penalty: float | None = None,
        progress: bool = False,
    ) -> None:
        check_can_fit(task.splits[target])
        self.task, self.features, self.target = task, features, task.splits[target]
        self.target_name, train = target, task.splits["train"]
        self.train_weights = loss_weights(train, train, task.splits["id"].metric)
        self.solver = RidgeSolver(
            torch.cat([features["train"], features[target]]),
            torch.tensor(np.r_[train.labels, self.target.labels]),
            len(task.classes),
            progress,
        )
        self.penalty = penalty or self._best_penalty()

    def fit(
        self, alphas: Sequence[float], samples: Sequence[np.ndarray], tolerance: float = TOLERANCE
    ) -> Layers:
        """A head for each α, which sees the rows of the target that its sample lists."""
        weights = np.stack([self.weights(*pair) for pair in zip(alphas, samples, strict=True)])
        return self.solver.fit([self.penalty] * len(weights), weights, tolerance)

    def weights(self, alpha: float, sample: np.ndarray) -> np.ndarray:
        """Each example's weight in the mixed loss: first the training set, and then the target."""
        on_target, train = np.zeros(len(self.target)), self.task.splits["train"]
        on_target[sample] = loss_weights(self.target.take(sample), train, self.target.metric)
        return np.r_[(1 - alpha) * self.train_weights, alpha * on_target]

    def front(self, alphas: Sequence[float] = ALPHAS, hashes: Hashes | None = None) -> pd.DataFrame:
        """A row for each α. Each half of a split is scored by heads that saw the other half.

        Copies of an example are found by their `hashes`, which by default come from the features.
        """
        folds = self._folds(hashes or {})
        others = [np.flatnonzero(folds[self.target_name] != half) for half in (0, 1)]
        if not all(map(len, others)):
            raise InputError(
                f"The front needs at least two different examples in {self.target_name}."
            )
        layers = self.fit([*alphas, *alphas], [rows for rows in others for _ in alphas])

        def logits(name: str) -> Iterator[Tensor]:
            for both, is_first in self._with_logits(folds[name] == 0, layers, name):
                first, second = both.chunk(2)
                yield torch.where(is_first, first, second)

        keys = {"method": FRONT, "seed": 0, "head": np.arange(len(alphas)), "epoch": 1}
        settings = {"alpha": list(alphas), "penalty": self.penalty}
        return pd.DataFrame(keys | settings | Evaluation(self.task)(logits))

    def logits(self, layers: Layers, split: str) -> Iterator[Tensor]:
        """With axes (head, class, example), on the CPU, for some examples at a time."""
        weight, bias = map(torch.from_numpy, layers)
        return linear_logits(weight, bias, self.features[split].cpu())

    def _folds(self, known: Hashes) -> dict[str, np.ndarray]:
        """Each split's halves. All copies of an example of the target are in one half."""
        splits = {
            name: replace(split, inputs=self.features[name].cpu().numpy())
            for name, split in self.task.splits.items()
        }

        def hashes_of(name: str) -> list[bytes]:
            return known.get(name) or fingerprints(splits[name].inputs)

        folds = {name: halves(split) for name, split in splits.items()}
        hashes = {name: hashes_of(name) for name in splits if name != "train"}
        scored = [row for rows in hashes.values() for row in rows]
        if len(set(scored)) == len(scored):
            return folds
        if rows_repeat_by_chance(splits, hashes | {"train": hashes_of("train")}):
            return folds
        of_target = dict(zip(hashes[self.target_name], folds[self.target_name], strict=True))
        return {
            name: np.array(list(map(of_target.get, hashes[name], folds[name]))) for name in hashes
        }

    def _with_logits(
        self, values: np.ndarray, layers: Layers, split: str
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Each part of the logits, with the `values` of its examples."""
        size = examples_at_once(torch.from_numpy(layers[0]))
        return zip(self.logits(layers, split), torch.tensor(values).split(size), strict=True)

    def _best_penalty(self) -> float:
        """Small penalties are slow to fit, so the search stops once the ID loss has risen."""
        held_out, train = self.task.splits["id"], self.task.splits["train"]
        weights = loss_weights(held_out, train, held_out.metric)
        on_train, losses = np.r_[self.train_weights, np.zeros(len(self.target))], []
        for penalties in (PENALTIES[:7], PENALTIES[7:9], PENALTIES[9:]):
            layers = self.solver.fit(penalties, on_train, TOLERANCE)
            parts = self._with_logits(held_out.labels, layers, "id")
            losses += list(np.hstack([cross_entropies(*part) for part in parts]) @ weights)
            if np.argmin(losses) < len(losses) - 1:
                break
        return PENALTIES[np.argmin(losses)]


def check_can_fit(ood: Split) -> None:
    if not ood.is_labelled or len(ood) < 2:
        raise InputError(
            "The front is fitted on half of ood and scored on the other half, so ood needs labels "
            "and at least two examples. Give labelled OOD examples as ood."
        )


def halves(split: Split) -> np.ndarray:
    """A seeded 0 or 1 for each example, stratified by class and domain."""
    shuffled = np.random.default_rng(0).permutation(len(split))
    domains = np.zeros(len(split)) if split.domains is None else split.domains
    return np.argsort(np.lexsort([shuffled, domains, split.labels])) % 2


def loss_weights(split: Split, train: Split, metric: str) -> np.ndarray:
    """Weights that sum to one, and that count the examples as the score `metric` does.

    The worst group's accuracy has no such weights, so its loss counts every group equally.
    """
    weights = np.ones(len(split))
    if metric == "balanced":
        weights /= np.bincount(split.labels)[split.labels]
    elif metric == "worst" and split.groups:
        weights = np.sum([mask / mask.sum() for mask in split.groups.values()], axis=0)
    elif metric == "weighted" and (as_trained := training_weights(split, train)) is not None:
        weights = as_trained
    return weights / weights.sum()
