"""One backbone's features, and the two ways to put heads on them: by SGD, and to convergence."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from idood.data.split import Inputs
from idood.data.task import Task
from idood.training.evaluation import Evaluation, Features, Layer
from idood.training.heads import HeadSettings, run_heads
from idood.training.loop import KEYS, Keep, LayerStore

TRAINING_SETTINGS = ("learning_rate", "batch_size")
PENALTY_SETTINGS = ("diversity_weight", "similarity")

# Takes a key, and a function that gives named sets of images. Gives their features, which it keeps.
FurtherFeatures = Callable[[str, Callable[[], Mapping[str, Inputs]]], Mapping[str, np.ndarray]]


class Heads(NamedTuple):
    """Rows of the results table, and each one's margin: `weight` · features + `bias`."""

    rows: pd.DataFrame
    weight: np.ndarray
    bias: np.ndarray

    @classmethod
    def of(cls, rows: pd.DataFrame, layers: LayerStore) -> "Heads":
        heads = [layers.head(*keys) for keys in rows[KEYS].itertuples(index=False)]
        weight, bias = (np.stack(parts) for parts in zip(*heads, strict=True))
        return cls(rows, weight[:, 1] - weight[:, 0], bias[:, 1] - bias[:, 0])

    def margins(self, features: Tensor) -> Tensor:
        """With axes (head, example), on the CPU."""
        weight, bias = features.new_tensor(self.weight), features.new_tensor(self.bias)
        return torch.addmm(bias[:, None], weight, features.T).cpu()


@dataclass(frozen=True)
class Frozen:
    """`number` is the backbone's, and `settings` are those of the paper's heads."""

    task: Task
    features: Features
    further_features: FurtherFeatures
    number: int
    settings: HeadSettings
    keep: Keep | None
    progress: bool

    @property
    def train_labels(self) -> Tensor:
        return torch.tensor(self.task.splits["train"].labels, device=self.features["train"].device)

    def train(self, method: str, seeds: Sequence[int], scratch: Path | None = None) -> pd.DataFrame:
        """The rows of the paper's heads."""
        return run_heads(
            self.task,
            self.features,
            method,
            self.settings,
            seeds=seeds,
            stream=self.number,
            device=self.features["train"].device,
            scratch=scratch,
            keep=self.keep,
            progress=self.progress,
        )

    def sgd_heads(self, method: str, seeds: Sequence[int], name: str | None = None) -> Heads:
        """The same with their weights, under another method's `name` if one is given."""
        name, store = name or method, LayerStore()

        def keep(epoch: int, layers: Sequence[Layer], features: Features) -> None:
            renamed = [layer._replace(method=name) for layer in layers]
            store.keep(epoch, renamed, features)
            if self.keep:
                self.keep(epoch, renamed, features)

        return Heads.of(replace(self, keep=keep).train(method, seeds).assign(method=name), store)

    def varied_heads(self, method: str, seeds: Sequence[int], name: str, **change: Any) -> Heads:
        """The same under other settings, which the rows then list."""
        settings = replace(self.settings, **change)
        heads = replace(self, settings=settings).sgd_heads(method, seeds, name)
        shown = TRAINING_SETTINGS + (() if method == "erm" else PENALTY_SETTINGS)
        rows = heads.rows.assign(kind=method, **{key: getattr(settings, key) for key in shown})
        return heads._replace(rows=rows)

    def scored(self, name: str, seed: int, weight: np.ndarray, bias: np.ndarray) -> Heads:
        """Converged heads, which have one epoch and are numbered in their order."""
        like = self.features["train"]
        weights, biases = (
            like.new_tensor(np.stack([0 * part, part], 1)) for part in (weight, bias)
        )
        layers = [Layer(name, seed, weights, biases)]
        if self.keep:
            self.keep(1, layers, self.features)
        keys = {"method": name, "seed": seed, "head": np.arange(len(bias)), "epoch": 1}
        scores = Evaluation(self.task).of_layers(layers, self.features)
        return Heads(pd.DataFrame(keys | scores), weight, bias)
