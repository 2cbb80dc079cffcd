"""The scores of the results table, from the predictions of any number of models at once.

Training and `idood.score` both use them, so they need only NumPy.
"""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

MAX_CLASS_COLUMNS = 10


class Predictions(NamedTuple):
    """Each has axes (model, example). A margin is logit 1 minus logit 0."""

    classes: np.ndarray
    margins: np.ndarray
    confidence: np.ndarray


@dataclass(frozen=True)
class Targets:
    """The truth about a test set. `labels` is None if it is unlabelled.

    `groups` holds a mask for each group, and `weights` gives those their shares in training.
    `metric` says which accuracy is the main one: "average", "balanced", "worst" or "weighted".
    """

    labels: np.ndarray | None
    groups: Mapping[str, np.ndarray] = field(default_factory=dict)
    weights: np.ndarray | None = None
    metric: str = "average"


def score_splits(
    splits: Mapping[str, Targets],
    classes: Sequence[str],
    predict: Callable[[str], Predictions],
    n_threads: int = 1,
) -> dict[tuple[str, str], np.ndarray]:
    """Each model's scores, by split and metric. The metrics that need no labels come last."""
    scores, label_free = {}, {}
    # The ID split comes first, because the others use its threshold of confidence.
    for name in sorted(splits, key=lambda name: (name != "id", name)):
        targets, predictions = splits[name], predict(name)
        if name == "id":
            thresholds = _confidence_thresholds(predictions, targets)
        if targets.labels is not None:
            for metric, values in _accuracies(predictions.classes, targets, classes).items():
                scores[name, metric] = values
            if len(classes) == 2 and targets.labels.min() != targets.labels.max():
                scores[name, "auroc"] = _aurocs(predictions.margins, targets.labels, n_threads)
        for metric, values in _label_free(predictions, thresholds, classes).items():
            label_free[name, metric] = values
    return scores | label_free


def _accuracies(
    predicted: np.ndarray, targets: Targets, classes: Sequence[str]
) -> dict[str, np.ndarray]:
    assert targets.labels is not None
    labels, correct = targets.labels, predicted == targets.labels

    def within(masks: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {f"acc_{name}": _count(correct & mask) / mask.sum() for name, mask in masks.items()}

    by_class = within({classes[label]: labels == label for label in np.unique(labels)})
    by_group = within(targets.groups)
    kinds = {"average": _count(correct) / len(labels), "balanced": np.mean([*by_class.values()], 0)}
    if by_group:
        kinds["worst"] = np.min([*by_group.values()], axis=0)
    if targets.weights is not None:
        kinds["weighted"] = np.minimum([targets.weights[row].sum() for row in correct], 1)
    scores = {"acc": kinds[targets.metric]}
    if len(classes) <= MAX_CLASS_COLUMNS:
        scores |= by_class
    if not by_group and targets.metric == "average":
        del kinds["average"]  # It would repeat `acc`.
    return scores | {f"{kind}_acc": values for kind, values in kinds.items()} | by_group


def _aurocs(margins: np.ndarray, labels: np.ndarray, n_threads: int) -> np.ndarray:
    """The share of pairs in which the positive example has the larger margin. A tie is a half."""
    negative, positive = np.flatnonzero(labels == 0), np.flatnonzero(labels == 1)

    def wins(row: np.ndarray) -> float:
        low, high = np.sort(row[negative]), np.sort(row[positive])
        below = low.searchsorted(high)
        tied = low.take(below, mode="clip") == high
        return below.sum() + (low.searchsorted(high[tied], "right") - below[tied]).sum() / 2

    with ThreadPoolExecutor(n_threads) as pool:  # NumPy sorts on one thread.
        counts = list((pool.map if n_threads > 1 else map)(wins, margins))
    return np.array(counts) / (len(negative) * len(positive))


def _label_free(
    predictions: Predictions, thresholds: np.ndarray, classes: Sequence[str]
) -> dict[str, np.ndarray]:
    predicted, size = predictions.classes, predictions.classes.shape[1]
    if len(classes) == 2:  # Many times faster than `bincount`.
        positives = _count(predicted)
        counts = np.stack([size - positives, positives])
    else:
        counts = np.array([np.bincount(row, minlength=len(classes)) for row in predicted]).T
    return {
        **{f"share_{name}": count / size for name, count in zip(classes, counts, strict=True)},
        "confidence": predictions.confidence.mean(axis=1).astype(float),
        "thresholded_confidence": _count(predictions.confidence > thresholds[:, None]) / size,
    }


def _confidence_thresholds(on_id: Predictions, targets: Targets) -> np.ndarray:
    """For each model, the confidence that as many ID examples exceed as it gets right."""
    rows = zip(on_id.confidence, _count(on_id.classes != targets.labels), strict=True)
    return np.array(
        [np.partition(row, errors - 1)[errors - 1] if errors else 0 for row, errors in rows],
        on_id.confidence.dtype,
    )


def _count(flags: np.ndarray) -> np.ndarray:
    """Row by row, because NumPy counts a whole array many times faster than along an axis."""
    return np.array([np.count_nonzero(row) for row in flags])
