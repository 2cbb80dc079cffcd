"""Timing `trace_front` beside scikit-learn's warm-started path through the same heads."""

import time
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from idood.training.front import ALPHAS
from idood.training.own_features import trace_front

SIZES = {"train": 7_000, "id": 2_000, "ood": 5_000}
WIDTH = 512

Examples = tuple[np.ndarray, np.ndarray]


def compare(device: torch.device) -> dict[str, Any]:
    """In seconds of processor time. Only ours includes choosing the penalty and scoring."""
    found = {}
    for n_classes in (2, 7):
        splits: dict[str, Any] = _features(n_classes)
        start = time.process_time()
        penalty = trace_front(**splits, device=device, progress=False)["penalty"][0]
        middle = time.process_time()
        _warm_started_path(splits["train"], splits["ood"], penalty)
        seconds = {"ours": middle - start, "scikit-learn": time.process_time() - middle}
        found[f"{n_classes} classes"] = seconds
    return found


def _features(n_classes: int) -> dict[str, Examples]:
    """Correlated and non-negative, as a network's are. Half of the signal changes OOD."""
    rng, splits = np.random.default_rng(0), {}
    mixing = rng.normal(size=(WIDTH, WIDTH)) * np.arange(1, WIDTH + 1)[:, None] ** -0.75
    stable, on_id, on_ood = 0.05 * rng.normal(size=(3, n_classes, WIDTH))
    for name, size in SIZES.items():
        labels = rng.integers(n_classes, size=size)
        means = stable + (on_ood if name == "ood" else on_id)
        splits[name] = ((means[labels] + rng.normal(size=(size, WIDTH))) @ mixing).clip(0), labels
    return splits


def _warm_started_path(train: Examples, ood: Examples, penalty: float) -> None:
    scale = StandardScaler().fit(train[0]).transform
    for half in (0, 1):
        seen = ood[0][half::2], ood[1][half::2]
        features, labels = scale(np.r_[train[0], seen[0]]), np.r_[train[1], seen[1]]
        sizes = np.array([len(train[1]), len(seen[1])])
        model = LogisticRegression(C=1 / penalty, warm_start=True, max_iter=3000)
        for alpha in ALPHAS:
            model.fit(features, labels, sample_weight=np.repeat([1 - alpha, alpha] / sizes, sizes))
