"""Scoring linear layers, or any logits, on the test sets of a task."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from idood.data.split import Split
from idood.data.task import Task
from idood.metrics import Predictions, Targets, score_splits
from idood.results.schema import LABEL_SHIFT_ORACLE
from idood.training import label_shift

MAX_LOGITS = 2**21  # Held in memory at once, which matters when there are many classes.

Features = Mapping[str, Tensor]  # By split.


class Layer(NamedTuple):
    """The linear heads of one method and seed, at one epoch.

    `weight` has axes (head, class, feature), and `bias` (head, class). `offset` is what a
    label-shift adjustment adds to the logits.
    """

    method: str
    seed: int
    weight: Tensor
    bias: Tensor
    offset: np.ndarray | None = None

    def logits(self, features: Tensor) -> np.ndarray:
        """Those of the first head, with axes (example, class) and without the offset."""
        return torch.addmm(self.bias[0], features, self.weight[0].T).cpu().numpy()


class Evaluation:
    """Scores every split but `train`. `adjustments` are the label-shift methods to score too."""

    def __init__(self, task: Task, adjustments: Sequence[str] = ()) -> None:
        self.task, self.adjustments = task, adjustments
        self.splits = {
            name: Targets(
                split.labels if split.is_labelled else None,
                split.groups,
                training_weights(split, task.splits["train"]),
                split.metric,
            )
            for name, split in task.splits.items()
            if name != "train"
        }

    def __call__(self, logits_of: Callable[[str], Iterable[Tensor]]) -> dict[str, np.ndarray]:
        """A number for each model, by column of the results table.

        `logits_of` takes a split's name, and gives logits with axes (model, class, example), for
        some examples at a time. For two classes, it may give their difference as a single class.
        """

        def predict(split: str) -> Predictions:
            return _predictions(logits_of(split), len(self.task.splits[split]))

        scores = score_splits(self.splits, self.task.classes, predict, torch.get_num_threads())
        return {f"{split}_{metric}": values for (split, metric), values in scores.items()}

    def of_layers(self, layers: Sequence[Layer], features: Features) -> dict[str, np.ndarray]:
        """Likewise, for every head of `layers` in order."""
        weight = torch.cat([layer.weight for layer in layers])
        biases = [
            layer.bias if layer.offset is None else layer.bias + layer.bias.new_tensor(layer.offset)
            for layer in layers
        ]
        return self(lambda split: linear_logits(weight, torch.cat(biases), features[split]))

    def adjusted(self, layers: Sequence[Layer], features: Features) -> Iterator[Layer]:
        """The `layers`, with the label-shift adjustments of each ERM layer after it."""
        for layer in layers:
            yield layer
            for method in self.adjustments if layer.method == "erm" else ():
                offset = np.log(self._class_ratios(method, layer, features)).astype(np.float32)
                yield layer._replace(method=method, offset=offset)

    def _class_ratios(self, method: str, layer: Layer, features: Features) -> np.ndarray:
        """The estimate sees no OOD label, and sees the test inputs only if there is no ood_val."""
        splits, on_id = self.task.splits, layer.logits(features["id"])
        weights = self.splits["id"].weights if splits["id"].metric == "weighted" else None
        if method == LABEL_SHIFT_ORACLE:
            prior = label_shift.predicted_prior(on_id, weights)
            return label_shift.true_ratios(prior, splits["ood"].labels)
        on_ood = layer.logits(features["ood_val" if "ood_val" in splits else "ood"])
        return label_shift.estimated_ratios(
            on_id.argmax(axis=1),
            splits["id"].labels,
            on_ood.argmax(axis=1),
            n_classes=len(self.task.classes),
            id_weights=weights,
        )


def linear_logits(weight: Tensor, bias: Tensor, features: Tensor) -> Iterator[Tensor]:
    """Logits in the form that `Evaluation` takes, in the type and on the device of `weight`."""
    size = examples_at_once(weight)
    if weight.shape[1] == 2:
        weight, bias = weight.diff(dim=1), bias.diff(dim=1)
    rows, offsets = weight.flatten(0, 1), bias.reshape(-1, 1)
    for part in features.split(size):
        yield torch.addmm(offsets, rows, part.to(weight).T).view(*bias.shape, -1)


def examples_at_once(weight: Tensor) -> int:
    n_heads, n_classes, width = weight.shape
    return max(1, MAX_LOGITS // max(n_heads * n_classes, width))


def training_weights(split: Split, train: Split) -> np.ndarray | None:
    """Weights for the rows of `split` that give its groups the shares that they have in `train`.

    Where groups overlap, each combination of groups gets its share. None if `train` lacks a group.
    """
    if not split.groups or not set(split.groups) <= set(train.groups):
        return None
    membership = [np.r_[train.groups[name], mask] for name, mask in split.groups.items()]
    cells = np.unique(np.packbits(membership, axis=0), axis=1, return_inverse=True)[1].ravel()
    in_train, here = np.split(cells, [len(train)])
    weights = np.bincount(in_train, minlength=cells.max() + 1)[here] / np.bincount(here)[here]
    return weights / weights.sum() if weights.any() else None


def _predictions(parts: Iterable[Tensor], size: int) -> Predictions:
    """The logits are reduced on their device, and only the result is copied to the host."""
    reduced = ([values.cpu().numpy() for values in _reduce(logits)] for logits in parts)
    first, start = next(reduced), 0
    whole = [np.empty((len(values), size), values.dtype) for values in first]
    for part in itertools.chain([first], reduced):
        for target, values in zip(whole, part, strict=True):
            target[:, start : start + values.shape[1]] = values
        start += part[0].shape[1]
    return Predictions(*whole)


def _reduce(logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    margins = logits[:, 0] if logits.shape[1] == 1 else logits[:, 1] - logits[:, 0]
    if logits.shape[1] <= 2:
        return margins > 0, margins, margins.abs().sigmoid_()
    largest, classes = logits.max(dim=1)
    return classes.int(), margins, torch.exp(largest - logits.logsumexp(dim=1))
