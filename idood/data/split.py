"""One split of a dataset: its inputs, its labels and its groups."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from idood.data.images import Images

UNLABELLED = -1
ALL = "all"  # The only split of a task whose domains are held out in turn.
# The kinds of accuracy that a split's main score can be.
METRICS = {
    "average": "accuracy",
    "balanced": "class-balanced accuracy",
    "weighted": "accuracy with groups weighted as in training",
    "worst": "worst-group accuracy",
}
Inputs = np.ndarray | Images
# "codes" are strings of symbols that are separated by spaces, such as a patient's diagnoses.
InputKind = Literal["images", "text", "codes", "numbers"]


@dataclass(frozen=True, kw_only=True)
class Split:
    """A set of examples, whose `labels` are class numbers, or else all `UNLABELLED`.

    `inputs` holds strings, rows of numbers, or uint8 images with axes (image, height, width,
    channel), and `names` identify the examples. `domains` numbers disjoint parts, which training
    methods may use. `groups` holds a mask for each part that is scored separately, and may overlap.
    `altered` counts what was cut or dropped from the user's inputs. Each key is a phrase that reads
    after its number, such as "examples that also occur in train were left out".
    """

    names: np.ndarray
    inputs: Inputs
    labels: np.ndarray
    domains: np.ndarray | None = None
    groups: Mapping[str, np.ndarray] = field(default_factory=dict)
    description: str = ""
    metric: str = "average"
    altered: Mapping[str, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def is_labelled(self) -> bool:
        return bool(self.labels[0] != UNLABELLED)

    @property
    def majority(self) -> float | None:
        """The score of always answering the commonest class, for a metric that ignores groups."""
        if not self.is_labelled or self.metric not in ("average", "balanced"):
            return None
        counts = np.unique(self.labels, return_counts=True)[1]
        return float(counts.max() / len(self)) if self.metric == "average" else 1 / len(counts)

    def take(self, rows: np.ndarray, description: str = "", metric: str = "") -> "Split":
        """The rows that a mask or a list of positions picks, without the groups left empty."""
        return replace(
            self,
            names=self.names[rows],
            inputs=self.inputs[rows],
            labels=self.labels[rows],
            domains=None if self.domains is None else self.domains[rows],
            groups={name: mask[rows] for name, mask in self.groups.items() if mask[rows].any()},
            description=description or self.description,
            metric=metric or self.metric,
        )

    def sample(self, size: int | None, rng: np.random.Generator) -> "Split":
        """A random `size` rows, and one more for each class or group that those would miss."""
        if size is None or size >= len(self):
            return self
        order = rng.permutation(len(self))
        first_of_class = order[np.unique(self.labels[order], return_index=True)[1]]
        first_of_group = [order[mask[order].argmax()] for mask in self.groups.values()]
        rows = np.unique([*order[:size], *first_of_class, *first_of_group])
        return self.take(rows, f"{self.description} (a sample of the {len(self):,})")


def crossed(
    labels: np.ndarray, classes: tuple[str, ...], parts: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """A group for each class within each of `parts`, named CLASS_PART.

    If two groups, or a group and a class, would then share a name, all are named CLASS&PART.
    """
    names = {*classes, *(f"{name}_{part}" for name in classes for part in parts)}
    separator = "_" if len(names) == len(classes) * (1 + len(parts)) else "&"
    return {
        f"{name}{separator}{part}": (labels == label) & mask
        for label, name in enumerate(classes)
        for part, mask in parts.items()
    }


def balanced_rows(
    labels: np.ndarray, rng: np.random.Generator, max_rows: int | None = None
) -> np.ndarray:
    """Sorted positions of a random sample with equally many rows of each class."""
    classes, counts = np.unique(labels, return_counts=True)
    each = counts.min() if max_rows is None else min(counts.min(), max_rows // len(classes))
    chosen = [rng.permutation(np.flatnonzero(labels == label))[:each] for label in classes]
    return np.sort(np.concatenate(chosen))
