"""Linear probes of many methods and seeds, trained at once, each as autograd would train it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from idood.data.task import Task
from idood.errors import DivergenceError
from idood.training.evaluation import Evaluation, Features, Layer
from idood.training.fit import Recipe
from idood.training.loop import Keep, train
from idood.training.methods import METHODS
from idood.training.models import seeded

# Numbers held at once. A CPU is fastest on batches that fit its cache.
MAX_GATHERED = {"cpu": 2**20, "other": 2**26}


class Probe(NamedTuple):
    method: str
    seed: int


def run_probes(
    task: Task,
    features: Features,
    probes: Sequence[Probe],
    recipe: Recipe,
    *,
    adjustments: Sequence[str] = (),
    checkpoint: Path | None = None,
    keep: Keep | None = None,
    progress: bool = True,
) -> list[pd.DataFrame | DivergenceError]:
    """Each probe's rows, or else its error. An ERM probe has those of its `adjustments` too."""
    trainer = _ProbeTrainer(probes, features["train"], task, recipe)
    table, _ = train(
        trainer,
        recipe.epochs,
        evaluation=Evaluation(task, adjustments),
        features=lambda: features,
        keep=keep,
        checkpoint=checkpoint,
        label="probes",
        progress=progress,
    )
    trained = table["method"].where(~table["method"].isin(adjustments), "erm")
    rows = table.groupby([trained, "seed"]).indices
    return [
        DivergenceError(f"The weights overflowed in epoch {epoch}. Lower the learning rate.")
        if (epoch := trainer.diverged.get(number))
        else table.iloc[rows[probe]].reset_index(drop=True)
        for number, probe in enumerate(probes)
    ]


class _ProbeTrainer:
    """`diverged` has the epoch in which a probe overflowed, by its number. The others carry on."""

    def __init__(
        self, probes: Sequence[Probe], features: Tensor, task: Task, recipe: Recipe
    ) -> None:
        self.probes, self.diverged = probes, dict[int, int]()
        self.stacks = [
            _Stack(members, features, task, recipe)
            for mixup in (False, True)
            if (members := [probe for probe in probes if METHODS[probe.method].mixup == mixup])
        ]

    def train_epoch(self, epoch: int) -> None:
        for stack in self.stacks:
            stack.train_epoch(epoch)
            finite = stack.weight.flatten(1).isfinite().all(dim=1).tolist()
            for probe, is_finite in zip(stack.probes, finite, strict=True):
                if not is_finite:
                    self.diverged.setdefault(self.probes.index(probe), epoch)

    def layers(self) -> list[Layer]:
        return [
            Layer(*probe, stack.weight[position, None].clone(), stack.bias[position, None].clone())
            for stack in self.stacks
            for position, probe in enumerate(stack.probes)
            if self.probes.index(probe) not in self.diverged
        ]

    def state(self) -> dict[str, Any]:
        return {"stacks": [stack.state() for stack in self.stacks], "diverged": self.diverged}

    def restore(self, state: dict[str, Any]) -> None:
        self.diverged = state["diverged"]
        for stack, saved in zip(self.stacks, state["stacks"], strict=True):
            stack.restore(saved)


class _Stack:
    """Probes that all blend their examples or all do not, and so have batches of the same sizes.

    `weight` has axes (probe, class, feature), and `bias` (probe, class).
    """

    def __init__(self, probes: list[Probe], features: Tensor, task: Task, recipe: Recipe) -> None:
        self.probes, self.features, self.recipe = probes, features, recipe
        self.train, self.n_classes = task.splits["train"], len(task.classes)
        self.labels = torch.tensor(self.train.labels, device=features.device)
        layers = [_initial(features.shape[1], self.n_classes, probe.seed) for probe in probes]
        self.weight, self.bias = (
            torch.stack(parts).detach().to(features.device)
            for parts in zip(*(layer.parameters() for layer in layers), strict=True)
        )
        self.optimiser = recipe.optimiser_of([self.weight, self.bias])

    def train_epoch(self, epoch: int) -> None:
        train, recipe, device = self.train, self.recipe, self.features.device
        drawn = [
            METHODS[probe.method].draw(
                train.labels,
                train.domains,
                recipe.batch_size,
                np.random.default_rng([probe.seed, epoch]),
            )
            for probe in self.probes
        ]
        rows = torch.from_numpy(np.stack([draw.rows for draw in drawn])).to(device)
        shares = None
        if drawn[0].shares is not None:
            blends = np.array([draw.shares for draw in drawn], np.float32)
            shares = torch.from_numpy(blends).to(device)
        for batch in drawn[0].batches[: recipe.most_steps]:
            self._step(rows[:, batch], None if shares is None else shares[:, None, batch])

    def _step(self, rows: Tensor, shares: Tensor | None) -> None:
        """The gradient of the mean cross-entropy. Blending the logits is blending the features."""
        size, classes = rows.shape[1], torch.arange(self.n_classes, device=rows.device)
        targets = (self.labels[rows][:, None] == classes[:, None]).float()
        # Two classes need only the difference of their rows, and their gradients are opposite.
        weight = self.weight.diff(dim=1) if self.n_classes == 2 else self.weight
        logits = torch.cat([part @ batch.mT for part, batch in self._gathered(weight, rows)])
        if self.n_classes == 2:
            logits = torch.cat([torch.zeros_like(logits), logits], dim=1)
        if shares is not None:
            logits, targets = (
                shares * part + (1 - shares) * part.roll(size // 2, 2) for part in (logits, targets)
            )
        errors = ((logits + self.bias[..., None]).softmax(dim=1) - targets) / size
        self.bias.grad = errors.sum(dim=2)
        if shares is not None:
            errors = shares * errors + ((1 - shares) * errors).roll(-(size // 2), 2)
        if self.n_classes == 2:
            gradient = self._weighted_sums(errors[:, 1:], rows)
            self.weight.grad = torch.cat([-gradient, gradient], dim=1)
        else:
            self.weight.grad = self._weighted_sums(errors, rows)
        self.optimiser.step()

    def _weighted_sums(self, errors: Tensor, rows: Tensor) -> Tensor:
        if errors.shape[1] == 1 and rows.device.type == "cpu":  # This needs no copy of the batch.
            return nn.functional.embedding_bag(
                rows, self.features, per_sample_weights=errors[:, 0], mode="sum"
            )[:, None]
        return torch.cat([part @ batch for part, batch in self._gathered(errors, rows)])

    def _gathered(self, values: Tensor, rows: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Some probes' `values` at a time, with their batches' features."""
        limit = MAX_GATHERED.get(rows.device.type, MAX_GATHERED["other"])
        at_once = max(1, limit // (rows.shape[1] * self.features.shape[1]))
        for part, batch in zip(values.split(at_once), rows.split(at_once), strict=True):
            yield part, self.features.index_select(0, batch.flatten()).view(*batch.shape, -1)

    def state(self) -> dict[str, Any]:
        return {"weight": self.weight, "bias": self.bias, "optimiser": self.optimiser.state_dict()}

    def restore(self, state: dict[str, Any]) -> None:
        self.weight.copy_(state["weight"])
        self.bias.copy_(state["bias"])
        self.optimiser.load_state_dict(state["optimiser"])


def _initial(width: int, n_classes: int, seed: int) -> nn.Linear:
    with seeded(seed):
        return nn.Linear(width, n_classes)
