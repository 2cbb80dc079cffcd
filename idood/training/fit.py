"""Training a whole network by autograd, under any of the methods."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional
from torch.optim.lr_scheduler import OneCycleLR

from idood.data.split import Inputs, Split
from idood.data.task import Task
from idood.errors import DivergenceError
from idood.training.device import autocast, load, precision, to_device
from idood.training.encoders import encode
from idood.training.evaluation import Evaluation, Features, Layer
from idood.training.loop import Keep, train
from idood.training.methods import METHODS
from idood.training.models import Network, blend
from idood.training.pace import already_done, counted


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """`optimiser` is "AdamW" or "SGD". `momentum` is SGD's, or AdamW's first beta.

    With `most_steps`, an epoch ends after that many, for a recipe that is published in steps.
    With `one_cycle`, `learning_rate` is the peak of that schedule. `augment` flips each square
    image and turns it by a multiple of 90°, at random.
    """

    ALWAYS_STORED = (
        *("epochs", "batch_size", "learning_rate", "optimiser", "momentum", "weight_decay"),
    )

    epochs: int
    batch_size: int
    learning_rate: float
    optimiser: str = "AdamW"
    momentum: float = 0.9
    weight_decay: float = 0.01
    most_steps: int | None = None
    one_cycle: bool = False
    augment: bool = False

    def steps_per_epoch(self, n_rows: int) -> float:
        return min(math.ceil(n_rows / self.batch_size), self.most_steps or math.inf)

    def optimiser_of(self, parameters: Iterable[Tensor]) -> torch.optim.Optimizer:
        shared: dict[str, Any] = {"lr": self.learning_rate, "weight_decay": self.weight_decay}
        if self.optimiser == "SGD":
            return torch.optim.SGD(parameters, momentum=self.momentum, **shared)
        betas = (self.momentum, 0.999)
        return torch.optim.AdamW(parameters, betas=betas, fused=True, **shared)


@dataclass(kw_only=True)
class NetworkTrainer:
    """Trains `network` on the prepared inputs of `split`.

    An epoch's randomness depends only on `seed` and its number, so that resuming changes nothing.
    """

    network: Network
    split: Split
    recipe: Recipe
    method: str = "erm"
    seed: int
    device: torch.device
    label: str = "network"
    progress: bool = True

    def __post_init__(self) -> None:
        network, recipe, device = self.network, self.recipe, self.device
        network.encoder.move_to(device)
        self.optimiser = recipe.optimiser_of(network.to(device).parameters())
        is_float16 = network.encoder.reduced_precision and precision(device) == torch.float16
        self.scaler = torch.amp.GradScaler(device.type, enabled=is_float16)
        self.parts: dict[str, Any] = {
            "model": network,
            "optimiser": self.optimiser,
            "scaler": self.scaler,
        }
        if recipe.one_cycle:
            steps = int(recipe.epochs * recipe.steps_per_epoch(len(self.split)))
            self.parts["schedule"] = OneCycleLR(self.optimiser, recipe.learning_rate, steps)

    def train_epoch(self, epoch: int) -> None:
        split, recipe, device = self.split, self.recipe, self.device
        rng = np.random.default_rng([self.seed, epoch])
        drawn = METHODS[self.method].draw(split.labels, split.domains, recipe.batch_size, rng)
        batches = drawn.batches[: recipe.most_steps]
        loaded = load(split.inputs, [drawn.rows[batch] for batch in batches], device)
        stage = f"{self.label}, epoch {epoch}/{recipe.epochs}"
        self.network.train()
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            torch.manual_seed(int(rng.integers(2**63)))  # For dropout and augmentation.
            total = torch.zeros((), device=device)
            bar = counted(batches, "training", stage, progress=self.progress, total=len(batches))
            for batch, inputs in zip(bar, loaded, strict=True):
                shares = None if drawn.shares is None else drawn.shares[batch]
                total += self._step(inputs, split.labels[drawn.rows[batch]], shares)
        if not total.isfinite():
            raise DivergenceError(f"The loss of {stage} is {total:f}. Lower the learning rate.")

    def _step(self, inputs: Tensor, labels: np.ndarray, shares: np.ndarray | None) -> Tensor:
        inputs = flipped_and_turned(inputs) if self.recipe.augment else inputs
        loss = batch_loss(self.network, inputs, labels, shares)
        self.optimiser.zero_grad()
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimiser)
        self.scaler.update()
        if self.recipe.one_cycle:
            self.parts["schedule"].step()
        return loss.detach()

    def layers(self) -> list[Layer]:
        parameters = self.network.classifier.parameters()
        weight, bias = (part.detach().cpu().clone()[None] for part in parameters)
        return [Layer(self.method, self.seed, weight, bias)]

    def state(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self.parts.items()}

    def restore(self, state: dict[str, Any]) -> None:
        for name, part in self.parts.items():
            if state.get(name):  # Only a device that computes in float16 leaves a scaler's state.
                part.load_state_dict(state[name])
        already_done("training", state["epoch"] * self.recipe.steps_per_epoch(len(self.split)))


def flipped_and_turned(images: Tensor) -> Tensor:
    """Each of (image, height, width, channel) under one of the square's eight symmetries."""
    draws = torch.rand(3, len(images), 1, 1, 1, device=images.device) < 0.5
    images = torch.where(draws[0], images.flip(1), images)
    images = torch.where(draws[1], images.flip(2), images)
    return torch.where(draws[2], images.transpose(1, 2), images)


def batch_loss(
    network: Network, inputs: Tensor, labels: np.ndarray, shares: np.ndarray | None
) -> Tensor:
    """The mean cross-entropy. Mixup blends the one-hot labels as it blends the examples."""
    targets = to_device(labels, inputs.device)
    blends = None if shares is None else to_device(shares.astype(np.float32), inputs.device)
    with autocast(inputs.device, network.encoder.reduced_precision):
        logits = network(inputs, blends)
    if blends is not None:
        targets = blend(functional.one_hot(targets, logits.shape[1]), blends)
    return functional.cross_entropy(logits.float(), targets)


def run_network(
    network: Network,
    task: Task,
    inputs: Mapping[str, Inputs],
    recipe: Recipe,
    *,
    method: str = "erm",
    adjustments: Sequence[str] = (),
    seed: int,
    device: torch.device,
    checkpoint: Path | None = None,
    keep: Keep | None = None,
    after_saving: Callable[[pd.DataFrame], None] | None = None,
    label: str = "network",
    progress: bool = True,
) -> tuple[pd.DataFrame, float]:
    """Train and score `network` on each split's prepared `inputs`, as `loop.train` does."""
    evaluation = Evaluation(task, adjustments)
    shared: dict[str, Any] = {"device": device, "progress": progress}

    def features() -> Features:
        return {
            split: torch.from_numpy(encode(network.encoder, inputs[split], label=split, **shared))
            for split in evaluation.splits
        }

    split = replace(task.splits["train"], inputs=inputs["train"])
    trainer = NetworkTrainer(
        network=network, split=split, recipe=recipe, method=method, seed=seed, label=label, **shared
    )
    return train(
        trainer,
        recipe.epochs,
        evaluation=evaluation,
        features=features,
        keep=keep,
        checkpoint=checkpoint,
        after_saving=after_saving,
        label=label,
        progress=progress,
    )
