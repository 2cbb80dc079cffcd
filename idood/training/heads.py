"""Linear heads on frozen features, trained with the diversity loss in closed form.

A linear head's input gradient is the weight row of the class that it predicts. So Eq. 1 on a
batch depends only on the Gram matrix of all weight rows and on how often each two rows are
predicted together, and its gradient is a small matrix times the weights.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from idood.data.task import Task
from idood.errors import DivergenceError, check_number, check_whole_number
from idood.training.diversity import check_similarity, minus_the_others
from idood.training.evaluation import Evaluation, Features, Layer
from idood.training.loop import Keep, train

# Weights start below 1, and useful ones stay near it. A run that has passed this is lost, even
# though float32 has not overflowed yet.
LARGEST_WEIGHT = 1e6
LARGEST_SMALL_BATCH = 64
MAX_WEIGHTS = 2**24  # Seeds train together until their weights reach this number.


@dataclass(frozen=True, kw_only=True)
class HeadSettings:
    """Heads, weight and epochs are the paper's. It leaves SGD open, so that follows WILDS."""

    ALWAYS_STORED = (
        *("n_heads", "diversity_weight", "similarity", "epochs", "batch_size", "learning_rate"),
        *("momentum", "shared_order"),
    )

    n_heads: int = 24
    diversity_weight: float = 10.0
    similarity: str = "squared"
    epochs: int = 10
    batch_size: int = 32
    learning_rate: float = 1e-3
    momentum: float = 0.9
    # One batch order for all seeds is faster, but leaves them to differ in initial weights alone.
    shared_order: bool = False

    def __post_init__(self) -> None:
        check_similarity(self.similarity)
        for name in ("n_heads", "epochs", "batch_size"):
            check_whole_number(name, getattr(self, name), least=1)
            object.__setattr__(self, name, int(getattr(self, name)))  # torch refuses NumPy's.
        check_number("learning_rate", self.learning_rate)
        for name in ("diversity_weight", "momentum"):
            check_number(name, getattr(self, name), may_be_zero=True)


def run_heads(
    task: Task,
    features: Features,
    method: str,
    settings: HeadSettings,
    *,
    seeds: Sequence[int],
    stream: int = 0,
    device: torch.device | None = None,
    scratch: Path | None = None,
    keep: Keep | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Train linear heads on each split's `features`. Returns a row per seed, head and epoch.

    The method "erm" is a single head without the penalty. With a `scratch` folder, training is
    saved there after each epoch, and resumes from it.
    """
    if method == "erm":
        settings = replace(settings, n_heads=1, diversity_weight=0.0)
    n_classes, label, tables = len(task.classes), f"{method} heads", []
    at_once = max(1, MAX_WEIGHTS // (n_classes * settings.n_heads * features["train"].shape[1]))
    for start in range(0, len(seeds), at_once):
        heads = LinearHeads(
            features["train"],
            torch.tensor(task.splits["train"].labels, device=device),
            settings,
            n_classes=n_classes,
            seeds=seeds[start : start + at_once],
            method=method,
            stream=stream,
            like=torch.empty(0, dtype=torch.float32, device=device),
        )
        table, _ = train(
            heads,
            settings.epochs,
            evaluation=Evaluation(task),
            features=lambda: features,
            keep=keep,
            checkpoint=scratch and scratch / f"{label}-{start}.pt",
            label=label,
            progress=progress,
        )
        tables.append(table)
    return pd.concat(tables).sort_values(["seed", "head", "epoch"], ignore_index=True)


class LinearHeads:
    """Every head of every seed in one tensor, with the state of SGD with momentum.

    `weight` has axes (seed, class, head, feature) and `bias` (seed, class, head). Each seed has
    its own initial weights and batch order, whatever other seeds train beside it. `stream` gives
    the same seeds different draws, as on another backbone. Training uses the type and device of
    `like`, by default those of `features`, which are otherwise converted a batch at a time.
    """

    def __init__(
        self,
        features: Tensor,
        labels: Tensor,
        settings: HeadSettings,
        *,
        n_classes: int,
        seeds: Sequence[int],
        method: str = "diverse",
        stream: int = 0,
        like: Tensor | None = None,
    ) -> None:
        self.method, self.seeds = method, seeds
        like = features if like is None else like
        self.features, self.labels, self.settings = features, labels, settings
        generators = [np.random.default_rng([stream, seed, 0, 1]) for seed in seeds]
        if settings.shared_order:
            self._shufflers = [np.random.default_rng([stream, 0, 0, 2])]
        else:
            self._shufflers = generators
        shape = (n_classes, settings.n_heads, features.shape[1] + 1)
        bound = features.shape[1] ** -0.5  # As torch.nn.Linear does.
        initial = np.stack([rng.uniform(-bound, bound, shape) for rng in generators])
        # The Gram matrix of all rows costs classes² where one for each example costs the batch.
        self.by_example = n_classes**2 > 4 * settings.batch_size
        self.weight = like.new_tensor(initial[..., :-1]).contiguous()
        # Small batches leave four thin products, which run fastest with features first in memory.
        self.features_first = (
            n_classes == 2
            and settings.batch_size <= LARGEST_SMALL_BATCH
            and settings.n_heads > 1
            and not settings.shared_order
        )
        if self.features_first:
            self.weight = self.weight.permute(0, 3, 1, 2).contiguous().permute(0, 2, 3, 1)
        self.bias = like.new_tensor(initial[..., -1]).contiguous()
        self._weight_velocity = torch.zeros_like(self.weight)
        self._bias_velocity = torch.zeros_like(self.bias)
        self._buffers: dict[tuple[str | int, ...], Tensor] = {}
        self._classes = torch.arange(n_classes, device=like.device).view(1, -1, 1, 1)
        self._different_heads = 1 - torch.eye(settings.n_heads).to(like)

    def train_epoch(self, epoch: int) -> None:
        for rows in self.shuffled_batches():
            self.step(rows)
        self._check(epoch)

    def layers(self) -> list[Layer]:
        weights, biases = (part.transpose(1, 2) for part in (self.weight, self.bias))
        return [
            Layer(self.method, seed, _copy(weights[position]), _copy(biases[position]))
            for position, seed in enumerate(self.seeds)
        ]

    def state(self) -> dict[str, Any]:
        orders = [rng.bit_generator.state for rng in self._shufflers]
        return {"tensors": self._tensors(), "orders": orders}

    def restore(self, state: dict[str, Any]) -> None:
        for own, saved in zip(self._tensors(), state["tensors"], strict=True):
            own.copy_(saved)
        for rng, saved in zip(self._shufflers, state["orders"], strict=True):
            rng.bit_generator.state = saved

    def _tensors(self) -> list[Tensor]:
        return [self.weight, self.bias, self._weight_velocity, self._bias_velocity]

    def shuffled_batches(self) -> tuple[Tensor, ...]:
        """One epoch's batches: row numbers with axes (seed, example)."""
        orders = np.stack([rng.permutation(len(self.labels)) for rng in self._shufflers])
        return torch.from_numpy(orders).to(self.weight.device).split(self.settings.batch_size, 1)

    def step(self, rows: Tensor) -> None:
        """One SGD step, in which seed `i` sees the examples `rows[i]`, or all see the only row."""
        settings = self.settings
        gathered = self._buffer("batch", rows.numel(), self.features.shape[1])
        if (self.features.dtype, self.features.device) == (gathered.dtype, gathered.device):
            torch.index_select(self.features, 0, rows.reshape(-1), out=gathered)
        else:
            gathered.copy_(self.features[rows.reshape(-1).to(self.features.device)])
        batch = gathered.view(*rows.shape, -1)
        if len(batch) == 1:  # A product for each thread keeps each seed in one core's cache.
            batch = batch.expand(math.gcd(len(self.weight), torch.get_num_threads()), -1, -1)
        self._bias_velocity.mul_(settings.momentum)
        if self.features_first:
            add_fit = self._add_small_binary_fit
        else:
            self._weight_velocity.mul_(settings.momentum)
            add_fit = self._add_binary_fit if self.weight.shape[1] == 2 else self._add_softmax_fit
        chosen = add_fit(batch, self.labels.index_select(0, rows.flatten()).view_as(rows))
        if settings.diversity_weight and settings.n_heads > 1:
            if settings.similarity == "difference":  # A symmetric map, which the gradient gets too.
                gradient = torch.zeros_like(self.weight)
                self._add_diversity(chosen, minus_the_others(self.weight), gradient)
                self._weight_velocity += minus_the_others(gradient)
            else:
                self._add_diversity(chosen, self.weight, self._weight_velocity)
        self.weight.sub_(self._weight_velocity, alpha=settings.learning_rate)
        self.bias.sub_(self._bias_velocity, alpha=settings.learning_rate)

    def _add_softmax_fit(self, batch: Tensor, labels: Tensor) -> Tensor:
        """Add the cross-entropy's gradient to the velocity.

        Returns one-hot predictions, with axes (seed, class, head, example).
        """
        logits = (_per_batch(self.weight, batch) @ batch.mT).view(*self.bias.shape, -1)
        logits += self.bias[..., None]
        targets = (labels[:, None, None] == self._classes).to(logits.dtype)
        errors = (logits.softmax(dim=1) - targets) / batch.shape[1]
        _per_batch(self._weight_velocity, batch).baddbmm_(_per_batch(errors, batch), batch)
        self._bias_velocity += errors.sum(dim=3)
        return torch.zeros_like(logits).scatter_(1, logits.argmax(dim=1, keepdim=True), 1.0)

    def _add_binary_fit(self, batch: Tensor, labels: Tensor) -> Tensor:
        """The same at half the cost: two classes need only the difference of their rows."""
        (n_seeds, _, n_heads, width), size = self.weight.shape, batch.shape[1]
        rows = self._buffer("rows", n_seeds, n_heads, width)
        margins = self._buffer("margins", n_seeds, n_heads, size)
        chosen = self._buffer("chosen", n_seeds, 2, n_heads, size)
        torch.sub(self.weight[:, 1], self.weight[:, 0], out=rows)
        torch.bmm(_per_batch(rows, batch), batch.mT, out=_per_batch(margins, batch))
        margins += (self.bias[:, 1] - self.bias[:, 0])[..., None]
        torch.sign(margins, out=chosen[:, 1]).clamp_(min=0)  # Faster than comparing.
        torch.neg(chosen[:, 1], out=chosen[:, 0]).add_(1)
        errors = margins.sigmoid_().sub_(labels[:, None].to(margins.dtype)).div_(size)
        torch.bmm(_per_batch(errors, batch), batch, out=_per_batch(rows, batch))
        for velocity, gradient in (
            (self._weight_velocity, rows),
            (self._bias_velocity, errors.sum(dim=2)),
        ):
            velocity[:, 1].add_(gradient)
            velocity[:, 0].sub_(gradient)
        return chosen

    def _add_small_binary_fit(self, batch: Tensor, labels: Tensor) -> Tensor:
        """On a small batch, using both rows costs less than the passes that take their difference.

        Its product also applies the momentum, which saves another pass.
        """
        (n_seeds, _, n_heads, _), size = self.weight.shape, batch.shape[1]
        logits = self._buffer("logits", n_seeds, size, 2, n_heads)
        chosen = self._buffer("chosen", n_seeds, size, 2, n_heads)
        torch.baddbmm(
            self.bias.view(n_seeds, 1, -1),
            batch,
            self.weight.flatten(1, 2).mT,
            out=logits.flatten(2),
        )
        leads = logits - logits.flip(2)
        torch.gt(leads, 0, out=chosen)
        torch.le(leads[:, :, 1], 0, out=chosen[:, :, 0])  # A tie goes to class 0, as in argmax.
        targets = (labels[..., None] == self._classes.view(2)).to(logits.dtype)
        errors = leads.sigmoid_().sub_(targets[..., None]).div_(size)
        velocity = self._weight_velocity.flatten(1, 2).mT
        velocity.baddbmm_(batch.mT, errors.flatten(2), beta=self.settings.momentum)
        self._bias_velocity += errors.sum(dim=1)
        return chosen.permute(0, 2, 3, 1)

    def _add_diversity(self, chosen: Tensor, weight: Tensor, total: Tensor) -> None:
        """Add the diversity loss's gradient to `total`. `chosen` holds one-hot predictions."""
        scale = self.settings.diversity_weight / chosen.shape[3]
        if self.by_example:
            seed, _, head, _ = chosen.shape
            places = torch.arange(self.bias.numel(), device=chosen.device).view_as(self.bias)
            picks = places.gather(1, chosen.max(dim=1)[1].mT).flatten()  # seed, example, head
            rows = (
                weight.flatten(0, 2).index_select(0, picks).view(seed * chosen.shape[3], head, -1)
            )
            mixing = self._mixing(rows, self._different_heads.repeat(len(rows), 1, 1))
            gradient = (mixing.mul_(scale) @ rows).flatten(0, 1)
            total.flatten(0, 2).index_add_(0, picks, gradient)
        else:
            rows, chosen = weight.flatten(1, 2), chosen.flatten(1, 2)
            counts = self._products("counts", chosen)
            counts.view(*self.bias.shape, *self.bias.shape[1:]).mul_(self._different_heads[:, None])
            mixing = self._mixing(rows, counts)
            if self.features_first:  # A product is quick only into a contiguous result.
                total.flatten(1, 2).mT.baddbmm_(rows.mT, mixing.mT, alpha=scale)
            else:
                total.flatten(1, 2).baddbmm_(mixing, rows, alpha=scale)

    def _mixing(self, rows: Tensor, counts: Tensor) -> Tensor:
        """From `counts` of how often two `rows` meet, the matrix that maps rows to gradients."""
        if self.settings.similarity == "signed":
            return counts
        gram = self._products("gram", rows)
        mixing = counts.mul_(gram).mul_(2)
        if self.settings.similarity == "cosine":
            squared_norms = gram.diagonal(dim1=1, dim2=2)
            mixing /= squared_norms[:, :, None] * squared_norms[:, None, :]
            # Normalising removes the part of a row's gradient that lies along the row.
            mixing -= torch.diag_embed((mixing * gram).sum(dim=2) / squared_norms)
        return mixing

    def _products(self, name: str, rows: Tensor) -> Tensor:
        """The dot product of each two rows, in each matrix of `rows`."""
        return torch.bmm(rows, rows.mT, out=self._buffer(name, *rows.shape[:2], rows.shape[1]))

    def _buffer(self, name: str, *shape: int) -> Tensor:
        """The same array at every step, because a fresh one costs page faults."""
        if (name, *shape) not in self._buffers:
            self._buffers[name, *shape] = self.weight.new_empty(shape)
        return self._buffers[name, *shape]

    def _check(self, epoch: int) -> None:
        largest = self.weight.abs().max().item()
        if largest <= LARGEST_WEIGHT:  # False for NaN too.
            return
        settings = self.settings
        if settings.similarity == "signed" and settings.diversity_weight and settings.n_heads > 1:
            advice = (
                "The signed similarity has no lower bound, so it rewards ever larger weights. "
                "Use the similarity 'squared' or 'cosine'."
            )
        else:
            advice = "Lower the learning rate or the diversity weight, or rescale the features."
        size = f"passed {LARGEST_WEIGHT:,.0f}" if math.isfinite(largest) else "overflowed"
        raise DivergenceError(f"Training diverged in epoch {epoch}: the weights {size}. {advice}")


def _copy(values: Tensor) -> Tensor:
    return values.clone(memory_format=torch.contiguous_format)


def _per_batch(values: Tensor, batch: Tensor) -> Tensor:
    """A view with one matrix for each batch, so that seeds that share one take a single product."""
    return values.view(len(batch), -1, values.shape[-1])
