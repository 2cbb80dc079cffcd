"""`idood.score`: one checkpoint's row of a results table, from its logits and without torch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from idood.errors import InputError
from idood.metrics import Predictions, Targets, score_splits

Outputs = tuple[Any, Any]


def score(
    *,
    id: Outputs,
    ood: Outputs | None = None,
    ood_val: Outputs | None = None,
    classes: Sequence[object] | None = None,
    **ood_sets: Outputs,
) -> dict[str, float]:
    """Score one checkpoint in your own training loop, for `audit`, `compare`, `choose` and `plot`.

    Args:
        id: The logits and labels on ID validation data, as arrays or tensors. Logits have the axes
            (example, class). For two classes, one logit for each example will also do.
        ood: Likewise on the OOD test set. Its labels may be None.
        ood_val: Likewise on a separate OOD validation set.
        classes: The classes' names, in the order of the logits. Labels are these, or count from 0.
        ood_sets: Further OOD sets, named `ood_NAME`.

    Returns:
        The columns that idood's own training writes: accuracies, and the class shares and
        confidences that the label-free rules read. `n_SPLIT` is a set's size, and `SPLIT_majority`
        the share of its commonest class. If any logit is NaN, so are that set's scores.

    Example:
        >>> row = idood.score(id=([[2, 0], [0, 2]], [0, 1]), ood=([[3, 0], [3, 0]], [0, 1]))
        >>> row["id_acc"], row["ood_acc"], row["ood_share_0"], row["n_ood"]
        (1.0, 0.5, 1.0, 2)
    """
    if unknown := [name for name in ood_sets if not name.startswith("ood_")]:
        raise InputError(f"Further test sets are named ood_NAME, as in ood_{unknown[0]}=.")
    splits = {"id": id, "ood": ood, "ood_val": ood_val, **ood_sets}
    row: dict[str, float] = {}
    targets, predictions = {}, {}
    for split, outputs in splits.items():
        if outputs is None and split != "id":
            continue
        if not isinstance(outputs, tuple | list) or len(outputs) != 2:
            raise InputError(f"Give {split} as (logits, labels). OOD labels may be None.")
        logits = _logits(split, outputs[0])
        classes = range(logits.shape[1]) if classes is None else classes
        names = [str(name) for name in classes]
        if len(set(names)) != logits.shape[1] or len(names) != logits.shape[1]:
            raise InputError(
                f"{split} has {logits.shape[1]} logits for each example, so it needs as many "
                f"distinct classes, and there are {len(set(names))}."
            )
        row[f"n_{split}"], labels = len(logits), None
        if outputs[1] is not None or split == "id":
            labels = _labels(split, outputs[1], list(classes), len(logits))
            row[f"{split}_majority"] = float(np.bincount(labels).max() / len(labels))
        targets[split], predictions[split] = Targets(labels), _predictions(logits)
    for (split, metric), values in score_splits(targets, names, predictions.__getitem__).items():
        has_diverged = np.isnan(predictions[split].confidence).any()
        row[f"{split}_{metric}"] = np.nan if has_diverged else values.item()
    return row


def _predictions(logits: np.ndarray) -> Predictions:
    confidence = special.softmax(logits, axis=1).max(axis=1)
    margins = logits[:, 1] - logits[:, 0]
    return Predictions(logits.argmax(axis=1)[None], margins[None], confidence[None])


def _array(values: Any) -> np.ndarray:
    """A tensor may be on a GPU, need gradients, or be of a type that NumPy lacks."""
    return np.asarray(values.detach().cpu().double() if hasattr(values, "detach") else values)


def _logits(split: str, values: Any) -> np.ndarray:
    logits = _array(values)
    if logits.dtype.kind not in "fiu" or logits.ndim not in (1, 2) or not logits.size:
        raise InputError(
            f"The logits of {split} must be numbers with the axes (example, class), and are "
            f"{logits.dtype} of shape {logits.shape}."
        )
    logits = logits.astype(float).reshape(len(logits), -1)
    is_single = logits.shape[1] == 1
    sums_to_one = is_single or np.allclose(logits.sum(axis=1), 1, atol=0.01)
    if sums_to_one and logits.min() >= 0 and logits.max() <= 1:
        remedy = "np.log(np.c_[1 - p, p])" if is_single else "np.log(p)"
        raise InputError(f"The logits of {split} look like probabilities p. Pass {remedy}.")
    return np.c_[np.zeros(len(logits)), logits] if is_single else logits


def _labels(split: str, values: Any, classes: list[object], count: int) -> np.ndarray:
    labels = _array(values)
    if labels.shape not in ((count,), (count, 1)):
        raise InputError(
            f"{split} has logits for {count:,} examples, so it needs one label for each, and its "
            f"labels have the shape {labels.shape}."
        )
    labels = labels.ravel().astype(int) if labels.dtype == bool else labels.ravel()
    for known in (classes, range(len(classes))):
        if (numbers := pd.Index(known).get_indexer(pd.Index(labels))).min() >= 0:
            return numbers
    raise InputError(
        f"The labels of {split} must count from 0 to {len(classes) - 1}, or be among classes=, "
        f"and one is {labels[numbers < 0].tolist()[0]!r}."
    )
