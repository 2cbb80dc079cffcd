"""Training linear heads with a score after every epoch, to give rows of the results table."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from idood.data.task import Task
from idood.training import saved_state
from idood.training.evaluation import Evaluation
from idood.training.heads import HeadSettings, LinearHeads
from idood.training.pace import already_done, counted

# Bounds on memory, in numbers held at once, which matter when there are many classes.
MAX_WEIGHTS, MAX_LOGITS = 2**24, 2**21

# Takes a method, a seed and an epoch, and then those heads' weights, with axes (head, class,
# feature), and their biases, with axes (head, class).
KeepHeads = Callable[[str, int, int, np.ndarray, np.ndarray], None]


def run_heads(
    task: Task,
    features: Mapping[str, Tensor],
    method: str,
    settings: HeadSettings,
    *,
    seeds: Sequence[int],
    stream: int = 0,
    device: torch.device | None = None,
    scratch: Path | None = None,
    keep: KeepHeads | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Train linear heads on each split's `features`. Returns a row per seed, head and epoch.

    The method "erm" is a single head without the penalty. With a `scratch` folder, training is
    saved there after each epoch, and resumes from it.
    """
    if method == "erm":
        settings = replace(settings, n_heads=1, diversity_weight=0.0)
    train, evaluate, n_classes = features["train"], Evaluation(task), len(task.classes)
    like = torch.empty(0, dtype=torch.float32, device=device)
    labels = torch.tensor(task.splits["train"].labels, device=device)
    at_once = max(1, MAX_WEIGHTS // (n_classes * settings.n_heads * train.shape[1]))
    label, parts = f"{method} heads", []
    for start in range(0, len(seeds), at_once):
        some = seeds[start : start + at_once]
        heads = LinearHeads(
            train, labels, settings, n_classes=n_classes, seeds=some, stream=stream, like=like
        )
        checkpoint, scores = scratch and scratch / f"{label}-{start}.pt", []
        if checkpoint and (saved := saved_state.read(checkpoint)):
            heads.restore(saved)
            scores = saved["scores"]
        already_done(label, heads.epoch * len(some))
        counts: dict[str, Any] = {"total": settings.epochs - heads.epoch, "units": len(some)}
        for epoch in counted(heads.epochs(), label, label, progress=progress, **counts):
            columns = evaluate(lambda split, heads=heads: _logits(heads, features[split]))  # type: ignore[misc]
            scores.append({name: torch.from_numpy(values) for name, values in columns.items()})
            if keep:
                for position, seed in enumerate(some):
                    keep(method, seed, epoch, *heads.copy_of_seed(position))
            if checkpoint:
                saved_state.write(checkpoint, {**heads.state(), "scores": scores})
        models = pd.MultiIndex.from_product(
            [[method], some, range(settings.n_heads)], names=["method", "seed", "head"]
        )
        for epoch, tensors in enumerate(scores, 1):
            arrays = {name: values.numpy() for name, values in tensors.items()}
            parts.append(pd.DataFrame({"epoch": epoch, **arrays}, models).copy().reset_index())
    return pd.concat(parts).sort_values(["seed", "head", "epoch"], ignore_index=True)


def _logits(heads: LinearHeads, features: Tensor) -> Iterator[Tensor]:
    size = max(1, MAX_LOGITS // max(heads.bias.numel(), features.shape[1]))
    for part in features.split(size):
        yield heads.logits_to_score(part.to(heads.weight))
