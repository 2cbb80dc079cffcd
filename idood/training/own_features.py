"""The paper's experiment, and the attainable front, on a user's own features."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from idood.data.duplicates import fingerprints, to_score
from idood.data.own.arrays import read_arrays
from idood.data.task import Task
from idood.errors import InputError, check_number, check_whole_number
from idood.results.schema import HEAD_METHODS, note_splits
from idood.training.classifier import Classifier
from idood.training.device import pick_device
from idood.training.diagnostics import warn_if_untrained
from idood.training.encoders import Encoder, Standardised
from idood.training.front import ALPHAS, FrontFitter
from idood.training.heads import HeadSettings, run_heads
from idood.training.loop import KEYS, LayerStore


def train_heads(
    *,
    train: Sequence[Any],
    id: Sequence[Any],
    ood: Sequence[Any],
    ood_val: Sequence[Any] | None = None,
    n_heads: int = 24,
    n_seeds: int = 10,
    epochs: int = 10,
    batch_size: int = 32,
    learning_rate: float = 1e-3,
    diversity_weight: float = 10.0,
    similarity: str = "squared",
    shared_order: bool = False,
    standardise: bool = False,
    return_heads: bool = False,
    device: str | torch.device = "auto",
    progress: bool = True,
    **ood_sets: Sequence[Any],
) -> Any:
    """Run the paper's experiment on your own features: train ERM and diverse linear heads.

    It warns if the heads do little better than always answering the commonest class.

    Args:
        train: `(features, labels)` or `(features, labels, groups)`. Features have a row per
            example. An array, a memory map or a tensor is read a batch at a time, and the columns
            of DataFrames are matched by name. Labels are whole numbers or text.
        id: The same for held-out data from the training distribution.
        ood: The same for the OOD test set. The labels of any OOD set may be None.
        ood_val: The same for a separate OOD validation set.
        n_heads: The number of diverse heads that train together.
        n_seeds: The number of times that the ERM head and the diverse heads are trained.
        epochs: Passes over the training set.
        batch_size: Examples in each step of SGD.
        learning_rate: Of SGD, whose momentum is 0.9.
        diversity_weight: The paper's λ.
        similarity: As in `diversity_loss`.
        shared_order: Whether all seeds see the same batches, which is faster, but leaves them less
            independent than the audit assumes.
        standardise: Whether to scale each feature to mean 0 and deviation 1 on `train`, in a copy.
            Features of unit length, or with a large offset, need it.
        return_heads: Whether to return the trained heads too.
        device: "auto", "cuda", "cuda:N", "mps" or "cpu".
        progress: Whether to show progress bars.
        ood_sets: Further OOD sets, each named `ood_NAME`.

    Returns:
        A results table, with a row for each head at each epoch. With `return_heads`, the pair
        `(table, heads)`, in which `heads[i]` is a module, as from `load_classifier`, for row `i`.

    Example:
        >>> import numpy as np
        >>> features = np.random.default_rng(0).normal(size=(2000, 50))
        >>> examples = features, features[:, 0] > 0
        >>> table, heads = idood.train_heads(
        ...     train=examples, id=examples, ood=examples, n_heads=3, return_heads=True
        ... )
        >>> table.groupby("method").size().to_dict()
        {'diverse': 300, 'erm': 100}
        >>> heads[table["id_acc"].idxmax()](features).shape
        torch.Size([2000, 2])
    """
    settings = HeadSettings(
        n_heads=n_heads,
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
        diversity_weight=diversity_weight,
        similarity=similarity,
        shared_order=shared_order,
    )
    check_whole_number("n_seeds", n_seeds, least=1)
    task = _task("train_heads", train=train, id=id, ood=ood, **ood_sets, ood_val=ood_val)
    features, scaling = _features(task, standardise)
    layers = LayerStore()
    parts = [
        run_heads(
            task,
            features,
            method,
            settings,
            seeds=range(n_seeds),
            device=pick_device(device),
            keep=layers.keep if return_heads else None,
            progress=progress,
        )
        for method in HEAD_METHODS
    ]
    table = _with_sizes(pd.concat(parts, ignore_index=True), task)
    remedy = "Raise epochs or learning_rate" if standardise else "Try standardise=True"
    warn_if_untrained(table, task, remedy)
    return (table, TrainedHeads(task, scaling, table[KEYS], layers)) if return_heads else table


def trace_front(
    *,
    train: Sequence[Any],
    id: Sequence[Any],
    ood: Sequence[Any],
    ood_val: Sequence[Any] | None = None,
    alphas: Sequence[float] = ALPHAS,
    penalty: float | None = None,
    device: str | torch.device = "auto",
    progress: bool = True,
    **ood_sets: Sequence[Any],
) -> pd.DataFrame:
    """How much OOD accuracy can a linear head on these features gain, and at what ID cost?

    For each α, it fits logistic regression to (1 − α) × ID loss + α × OOD loss, on standardised
    features. Each half of `ood` is scored by heads that were fitted on the other half.

    Args:
        train: As in `train_heads`. It gives the ID loss.
        id: Held-out data from the training distribution.
        ood: The OOD set, which needs labels. It gives the OOD loss.
        ood_val: A separate OOD set, which is scored and never fitted.
        alphas: The weights of the OOD loss, from 0 to 1.
        penalty: The L2 penalty, which is scikit-learn's 1 / (C × rows). By default it is the one
            from 0.0001 to 10 that gives the lowest loss on `id` at α = 0.
        device: "auto", "cuda", "cuda:N", "mps" or "cpu".
        progress: Whether to show progress bars.
        ood_sets: Further OOD sets to score, each named `ood_NAME`.

    Returns:
        A results table with a row for each `alpha`, under the method "front". These rows have seen
        OOD labels, so they are never recommended, and `plot` draws them as a line
        beside the rows of `train_heads`.

    Example:
        The second feature gives the label away ID, and is noise OOD.

        >>> import numpy as np
        >>> rng = np.random.default_rng(0)
        >>> def examples(shortcut):
        ...     y = rng.integers(2, size=2000)
        ...     return np.outer(y, [2, shortcut]) + rng.normal(size=(2000, 2)), y
        >>> front = idood.trace_front(train=examples(4), id=examples(4), ood=examples(0))
        >>> scores = front.set_index("alpha")[["id_acc", "ood_acc"]]
        >>> (scores.loc[1] > scores.loc[0]).to_dict()
        {'id_acc': False, 'ood_acc': True}
    """
    alphas = np.ravel(alphas).tolist()
    if not alphas or not all(isinstance(a, int | float) and 0 <= a <= 1 for a in alphas):
        raise InputError(f"alphas must be numbers from 0 to 1, not {alphas!r:.60}.")
    if penalty is not None:
        check_number("penalty", penalty)
    task = _task("trace_front", train=train, id=id, ood=ood, **ood_sets, ood_val=ood_val)
    tensors: dict[str, Any] = {name: split.inputs for name, split in task.splits.items()}
    on_cpu = {name: replace(task.splits[name], inputs=_array(x)) for name, x in tensors.items()}
    hashes = {name: fingerprints(split.inputs) for name, split in on_cpu.items()}
    scored = to_score(on_cpu, hashes, task.input_kind)
    for message in scored.messages:
        warnings.warn(message, stacklevel=2)
    task = replace(task, splits=scored.splits)
    scaling, where = _front_scaling(task), pick_device(device)
    features = {
        name: torch.from_numpy(np.asarray(scaling.prepare(split.inputs))).to(where)
        for name, split in task.splits.items()
    }
    table = FrontFitter(task, features, penalty=penalty, progress=progress).front(
        alphas, scored.hashes
    )
    return _with_sizes(table, task)


def _array(features: torch.Tensor) -> np.ndarray:
    return (features if features.dtype == torch.float64 else features.float()).numpy(force=True)


def _front_scaling(task: Task) -> Standardised:
    """A feature that is constant on `train` may still serve OOD, so `ood` gives its scale."""
    train, ood = (np.asarray(task.splits[name].inputs) for name in ("train", "ood"))
    summary, is_constant = Standardised.summarise(train), np.ptp(train, axis=0) == 0
    deviation = np.where(
        is_constant, Standardised.summarise(ood)["deviation"], summary["deviation"]
    )
    return Standardised(summary["mean"], deviation.tolist())


def _with_sizes(table: pd.DataFrame, task: Task) -> pd.DataFrame:
    return note_splits(table, {name: {"size": len(split)} for name, split in task.splits.items()})


def _task(function: str, **splits: Sequence[Any] | None) -> Task:
    for name in splits:
        if name not in ("train", "id", "ood") and not name.startswith("ood_"):
            raise TypeError(f"{function}() got an unexpected keyword argument {name!r}")
    if splits["ood_val"] is None:
        del splits["ood_val"]
    return Task(**read_arrays(splits, "your features", as_tensors=True))


def _features(task: Task, standardise: bool) -> tuple[dict[str, Any], Standardised | None]:
    features: dict[str, Any] = {name: split.inputs for name, split in task.splits.items()}
    if not standardise:
        return features, None
    scaling = Standardised(**Standardised.summarise(features["train"].cpu()))
    return {name: scaling.scale(part) for name, part in features.items()}, scaling


@dataclass(repr=False)
class TrainedHeads(Sequence[Classifier]):
    """A classifier for each row of a table of heads, made when it is asked for."""

    task: Task
    scaling: Standardised | None
    rows: pd.DataFrame
    layers: LayerStore

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, row: Any) -> Any:
        if not isinstance(row, int | np.integer):
            raise InputError("Ask for one head by its row's number, as in heads[row.name].")
        return Classifier(
            Encoder(),
            self.scaling,
            *self.layers.head(*self.rows.iloc[row]),
            classes=self.task.labels_as_given,
            input_columns=self.task.input_columns,
        )
