"""Linear probes of many methods and seeds, trained at once, each as `fit` would train it alone."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from idood.data.task import Task
from idood.errors import DivergenceError
from idood.training import saved_state
from idood.training.evaluation import Evaluation
from idood.training.fit import Recipe
from idood.training.methods import METHODS
from idood.training.network_runs import log_ratios
from idood.training.pace import already_done, counted

# Numbers held at once. A CPU is fastest on batches that fit its cache.
MAX_GATHERED = {"cpu": 2**20, "other": 2**26}
MAX_LOGITS = 2**24


class Probe(NamedTuple):
    """One training run, and the label-shift `adjustments` of it that are scored too."""

    method: str
    seed: int
    adjustments: Sequence[str] = ()


# Takes a method, a seed and an epoch, a weight and a bias as `KeepHeads` does, and an offset.
KeepProbe = Callable[[str, int, int, np.ndarray, np.ndarray, np.ndarray], None]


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
        rows = torch.from_numpy(np.stack([one.rows for one in drawn])).to(device)
        shares = None
        if drawn[0].shares is not None:
            blends = np.array([one.shares for one in drawn], np.float32)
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
                shares * one + (1 - shares) * one.roll(size // 2, 2) for one in (logits, targets)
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
        most = MAX_GATHERED.get(rows.device.type, MAX_GATHERED["other"])
        at_once = max(1, most // (rows.shape[1] * self.features.shape[1]))
        for part, some in zip(values.split(at_once), rows.split(at_once), strict=True):
            yield part, self.features.index_select(0, some.flatten()).view(*some.shape, -1)

    def state(self) -> dict[str, Any]:
        return {"weight": self.weight, "bias": self.bias, "optimiser": self.optimiser.state_dict()}

    def restore(self, state: dict[str, Any]) -> None:
        self.weight.copy_(state["weight"])
        self.bias.copy_(state["bias"])
        self.optimiser.load_state_dict(state["optimiser"])


def _initial(width: int, n_classes: int, seed: int) -> nn.Linear:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return nn.Linear(width, n_classes)


def run_probes(
    task: Task,
    features: Mapping[str, Tensor],
    probes: Sequence[Probe],
    recipe: Recipe,
    *,
    checkpoint: Path | None = None,
    keep: KeepProbe | None = None,
    oracle_prior: str = "predicted",
    progress: bool = True,
) -> list[pd.DataFrame | DivergenceError]:
    """For each of `probes`, a row per epoch and per method that it scores, or else its error."""
    stacks = [
        _Stack(some, features["train"], task, recipe)
        for blends in (False, True)
        if (some := [one for one in probes if METHODS[one.method].mixup == blends])
    ]
    done, rows, diverged = 0, [], {}
    if checkpoint and (saved := saved_state.read(checkpoint)):
        done, rows, diverged = saved["epoch"], saved["rows"], saved["diverged"]
        for stack, state in zip(stacks, saved["stacks"], strict=True):
            stack.restore(state)
    already_done("probes", done * len(probes))
    scoring, epochs = _Scoring(task, features, oracle_prior, keep), range(done, recipe.epochs)
    counts: dict[str, Any] = {"total": len(epochs), "units": len(probes)}
    for before in counted(epochs, "probes", f"{len(probes)} probes", progress=progress, **counts):
        epoch, layers = before + 1, []
        for stack in stacks:
            stack.train_epoch(epoch)
            is_finite = stack.weight.flatten(1).isfinite().all(dim=1).tolist()
            for position, probe in enumerate(stack.probes):
                if is_finite[position]:
                    layers.append((probe, stack.weight[position], stack.bias[position]))
                else:
                    diverged.setdefault(probes.index(probe), epoch)
        for probe, row in scoring.rows(layers, epoch):
            rows.append((probes.index(probe), row))
        if checkpoint:
            state = {"stacks": [stack.state() for stack in stacks], "diverged": diverged}
            saved_state.write(checkpoint, {**state, "epoch": epoch, "rows": rows})
    return [
        DivergenceError(
            f"The weights overflowed in epoch {diverged[number]}. Lower the learning rate."
        )
        if number in diverged
        else pd.DataFrame([row for one, row in rows if one == number])
        for number in range(len(probes))
    ]


class _Scoring:
    def __init__(
        self, task: Task, features: Mapping[str, Tensor], oracle_prior: str, keep: KeepProbe | None
    ) -> None:
        self.task, self.features, self.oracle_prior, self.keep = task, features, oracle_prior, keep
        self.evaluation = Evaluation(task)

    def rows(
        self, layers: list[tuple[Probe, Tensor, Tensor]], epoch: int
    ) -> Iterator[tuple[Probe, dict[str, Any]]]:
        models = []
        for probe, weight, bias in layers:
            for method, offset in self._offsets(probe, weight, bias).items():
                models.append((probe, method, weight, bias + bias.new_tensor(offset)))
                if self.keep:
                    layer = (part[None].cpu().numpy().copy() for part in (weight, bias))
                    self.keep(method, probe.seed, epoch, next(layer), next(layer), offset)
        if not models:
            return
        owners, methods, weights, biases = zip(*models, strict=True)
        weight, bias = torch.stack(weights), torch.stack(biases)
        if bias.shape[1] == 2:
            weight, bias = weight.diff(dim=1), bias.diff(dim=1)
        columns = self.evaluation(lambda split: _logits(weight, bias, self.features[split]))
        for position, (probe, method) in enumerate(zip(owners, methods, strict=True)):
            scores = {name: values[position].item() for name, values in columns.items()}
            yield probe, {"method": method, **scores, "epoch": epoch, "seed": probe.seed, "head": 0}

    def _offsets(self, probe: Probe, weight: Tensor, bias: Tensor) -> dict[str, np.ndarray]:
        unlabelled = "ood_val" if "ood_val" in self.features else "ood"
        logits = {
            split: torch.addmm(bias, self.features[split], weight.T).cpu().numpy()
            for split in (("id", unlabelled) if probe.adjustments else ())
        }
        return {
            method: log_ratios(method, logits, self.task, self.evaluation, self.oracle_prior)
            for method in (probe.method, *probe.adjustments)
        }


def _logits(weight: Tensor, bias: Tensor, features: Tensor) -> Iterator[Tensor]:
    for part in features.split(max(1, MAX_LOGITS // bias.numel())):
        yield torch.addmm(bias.view(-1, 1), weight.flatten(0, 1), part.T).view(*bias.shape, -1)
