"""The one training loop, for every model and method, and the pass that gives features."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.optim.lr_scheduler import OneCycleLR

from idood.data.split import Inputs, Split
from idood.errors import DivergenceError
from idood.training import saved_state
from idood.training.batches import flipped_and_turned, load, to_device
from idood.training.device import autocast, precision
from idood.training.encoders import Encoder, Pixels
from idood.training.methods import Batch, Method, in_batches
from idood.training.models import Network, blend
from idood.training.pace import already_done, counted

Rows = list[dict[str, Any]]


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

    def steps_an_epoch(self, n_rows: int) -> float:
        return min(math.ceil(n_rows / self.batch_size), self.most_steps or math.inf)

    def optimiser_of(self, parameters: Iterable[Tensor]) -> torch.optim.Optimizer:
        shared: dict[str, Any] = {"lr": self.learning_rate, "weight_decay": self.weight_decay}
        if self.optimiser == "SGD":
            return torch.optim.SGD(parameters, momentum=self.momentum, **shared)
        betas = (self.momentum, 0.999)
        return torch.optim.AdamW(parameters, betas=betas, fused=True, **shared)


def fit(
    network: Network,
    train: Split,
    recipe: Recipe,
    method: Method,
    *,
    seed: int,
    checkpoint: Path,
    device: torch.device,
    evaluate: Callable[[int], Rows] = lambda epoch: [],
    after_saving: Callable[[Rows], None] | None = None,
    label: str = "training",
    progress: bool = True,
) -> tuple[Rows, float]:
    """Train `network` on prepared inputs, saving to `checkpoint` each epoch and resuming from it.

    Returns what `evaluate` gave after each epoch, and the seconds that all epochs took. An epoch's
    randomness depends only on `seed` and its number, so that resuming changes nothing.
    `after_saving` gets the rows so far, once no interruption can change them.
    """
    network.encoder.move_to(device)
    optimiser = recipe.optimiser_of(network.to(device).parameters())
    reduced = network.encoder.reduced_precision
    scaler = torch.amp.GradScaler(
        device.type, enabled=reduced and precision(device) == torch.float16
    )
    stateful: dict[str, Any] = {"model": network, "optimiser": optimiser, "scaler": scaler}
    if recipe.one_cycle:
        steps = int(recipe.epochs * recipe.steps_an_epoch(len(train)))
        stateful["schedule"] = OneCycleLR(optimiser, recipe.learning_rate, total_steps=steps)
    done, rows, seconds = 0, [], 0.0
    if saved := saved_state.read(checkpoint):
        done, rows, seconds = saved["epoch"], saved["rows"], saved["seconds"]
        for name, part in stateful.items():
            if saved.get(name):  # Only a device that computes in float16 leaves a scaler's state.
                part.load_state_dict(saved[name])
    already_done("training", done * recipe.steps_an_epoch(len(train)))

    for epoch in range(done + 1, recipe.epochs + 1):
        start, stage = time.perf_counter(), f"{label}, epoch {epoch}/{recipe.epochs}"
        rng = np.random.default_rng([seed, epoch])
        batches = method.epoch(train.labels, train.domains, recipe.batch_size, rng)
        batches = batches[: recipe.most_steps]
        loaded = load(train.inputs, [batch.rows for batch in batches], device)
        network.train()
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            torch.manual_seed(int(rng.integers(2**63)))  # For dropout and augmentation.
            total = torch.zeros((), device=device)
            bar = counted(batches, "training", stage, progress=progress, total=len(batches))
            for batch, inputs in zip(bar, loaded, strict=True):
                augmented = flipped_and_turned(inputs) if recipe.augment else inputs
                loss = batch_loss(network, augmented, train.labels, batch)
                optimiser.zero_grad()
                scaler.scale(loss).backward()
                scaler.step(optimiser)
                scaler.update()
                if recipe.one_cycle:
                    stateful["schedule"].step()
                total += loss.detach()
        if not total.isfinite():
            raise DivergenceError(f"The loss of {stage} is {total:f}. Lower the learning rate.")
        rows += [{**row, "epoch": epoch} for row in evaluate(epoch)]
        seconds += time.perf_counter() - start
        state = {name: part.state_dict() for name, part in stateful.items()}
        saved_state.write(checkpoint, {**state, "epoch": epoch, "rows": rows, "seconds": seconds})
        if after_saving:
            after_saving(rows)
    return rows, seconds


def batch_loss(network: Network, inputs: Tensor, labels: np.ndarray, batch: Batch) -> Tensor:
    """The mean cross-entropy. Mixup blends the one-hot labels as it blends the examples."""
    device = inputs.device
    targets = to_device(labels[batch.rows], device)
    shares = None if batch.shares is None else to_device(batch.shares.astype(np.float32), device)
    with autocast(device, network.encoder.reduced_precision):
        logits = network(inputs, shares)
    if shares is not None:
        targets = blend(functional.one_hot(targets, logits.shape[1]), shares)
    return functional.cross_entropy(logits.float(), targets)


def encode(
    encoder: Encoder, inputs: Inputs, *, device: torch.device, label: str, progress: bool = True
) -> np.ndarray:
    """The float32 features of every row of prepared `inputs`."""
    features = np.empty((len(inputs), encoder.width), np.float32)
    encode_into([features], [encoder], inputs, device=device, label=label, progress=progress)
    return features


@torch.no_grad()
def encode_into(
    targets: Sequence[np.ndarray],
    encoders: Sequence[Encoder],
    inputs: Inputs,
    *,
    device: torch.device,
    label: str,
    progress: bool,
) -> None:
    """Fill each of `targets` with the features of one of `encoders`, in one pass over `inputs`."""
    for encoder in encoders:
        encoder.move_to(device).eval()
    size = 1024  # Many texts at once can be sorted by length.
    if isinstance(encoders[0], Pixels):
        size = 32 if device.type == "cpu" else 256  # Only a few images fit a processor's cache.
    batches = in_batches(np.arange(len(inputs)), size)
    each = len(encoders) * len(inputs) / len(batches)
    loaded = zip(batches, load(inputs, batches, device), strict=True)
    with autocast(device, encoders[0].reduced_precision):
        for rows, batch in counted(
            loaded, "encoding", label, progress=progress, total=len(batches), units=each
        ):
            for target, encoder in zip(targets, encoders, strict=True):
                target[rows] = encoder(batch).float().cpu().numpy()
