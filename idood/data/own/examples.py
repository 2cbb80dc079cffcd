"""From each split's inputs, labels and groups to a task, refusing what could not be trained."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from idood.data.own.labels import check_distinct, in_one_spelling
from idood.data.split import UNLABELLED, Inputs, Split, crossed
from idood.errors import InputError

REQUIRED_SPLITS = ("train", "id", "ood")
SPLIT_NAMES = "train, id, ood, ood_val and ood_NAME"
# A split such as ood_worst would share the column ood_worst_acc with the split ood.
_SCORE_WORDS = ("acc", "auroc", "average", "balanced", "share", "thresholded", "weighted", "worst")
MAX_CLASS_GROUPS = 2_000


@dataclass(frozen=True)
class Origin:
    """The folder or file that a task was read from, and the keywords that it was read with."""

    path: str
    options: dict[str, Any]


@dataclass(frozen=True)
class Examples:
    """One split as the user gave it. `labels` is None if it is unlabelled."""

    names: np.ndarray
    inputs: Inputs
    labels: np.ndarray | None
    groups: np.ndarray | None = None
    altered: Mapping[str, int] = field(default_factory=dict)


def our_split_names(theirs: Iterable[str], mapping: Mapping[str, str]) -> dict[str, str]:
    """Our name for each of the user's splits, without those that are left out.

    Case is ignored, and a space or a hyphen counts as an underscore.
    """

    def tidy(name: object) -> str:
        return re.sub(r"[\s-]+", "_", str(name).strip().lower())

    theirs, renamed = list(theirs), {tidy(old): tidy(new) for old, new in mapping.items()}
    if absent := sorted(renamed.keys() - set(map(tidy, theirs))):
        raise InputError(f"There is no split {absent[0]!r} to map. The splits are {theirs[:20]}.")
    ours = {name: renamed.get(tidy(name), tidy(name)) for name in theirs}
    ours = {name: new for name, new in ours.items() if new}
    remedy = "Map yours to those with split_names, or as in --map-split val=id."
    for name, new in ours.items():
        if not re.fullmatch(r"train|id|ood(_\w+)?", new):
            raise InputError(
                f"The split {name!r} is none of {SPLIT_NAMES}. {remedy} To leave it out, map it to "
                "nothing. If it is a domain, give --hold-out each, and for a table --domain."
            )
        if new.startswith("ood_") and new.split("_")[-1] in _SCORE_WORDS:
            raise InputError(f"The split {new!r} is named like one of the scores. {remedy}")
    for name in REQUIRED_SPLITS:
        if name not in ours.values():
            raise InputError(
                f"The split {name} is missing or empty. There are only {theirs}, and the splits "
                f"must be named {SPLIT_NAMES}. {remedy}"
            )
    return ours


def make_splits(given: Mapping[str, Examples]) -> dict[str, Any]:
    """The fields of a task that hold its sorted classes, and its splits in their usual order."""
    usual = [name for name in (*REQUIRED_SPLITS, "ood_val") if name in given]
    given = {name: given[name] for name in [*usual, *sorted(given.keys() - set(usual))]}
    for name, examples in given.items():
        if not len(examples.names):
            raise InputError(f"The split {name} is empty. Give it examples.")
        if examples.labels is None and name in ("train", "id"):
            raise InputError(f"The split {name} has no labels. Only OOD splits may lack them.")
    labels = in_one_spelling({name: examples.labels for name, examples in given.items()})
    groups = in_one_spelling({name: examples.groups for name, examples in given.items()})
    classes, group_names = (
        _categories("class", [labels["train"]]),
        _categories("group", groups.values()),
    )
    if len(classes) < 2:
        raise InputError(f"train has only the class {classes.tolist()[0]!r}. It needs two or more.")
    if len(classes) * len(group_names) > MAX_CLASS_GROUPS:
        raise InputError(
            f"{len(classes):,} classes × {len(group_names):,} groups is past the limit of "
            f"{MAX_CLASS_GROUPS:,}. Use coarser groups."
        )
    class_names, splits = tuple(map(str, classes)), {}
    for name, examples in given.items():
        numbers, domains, masks = np.full(len(examples.names), UNLABELLED), None, {}
        if name in labels:
            numbers = _class_numbers(name, labels[name], classes)
        if name in groups:
            domains = group_names.get_indexer(groups[name])
            members = {str(group): domains == number for number, group in enumerate(group_names)}
            masks = crossed(numbers, class_names, members)
        splits[name] = Split(
            names=examples.names,
            inputs=examples.inputs,
            labels=numbers,
            domains=domains,
            groups={group: mask for group, mask in masks.items() if mask.any()},
            description=f"your {name} split",
            altered=examples.altered,
        )
    as_given = classes.to_numpy(np.asarray(given["train"].labels).dtype).tolist()
    return {"classes": class_names, "labels_as_given": tuple(as_given), "splits": splits}


def _categories(what: str, columns: Iterable[np.ndarray]) -> pd.Index:
    parts = [pd.Series(column) for column in columns]
    categories = pd.concat(parts).factorize(sort=True)[1] if parts else pd.Index([])
    check_distinct(what, map(str, categories))
    return categories


def _class_numbers(split: str, labels: np.ndarray, classes: pd.Index) -> np.ndarray:
    numbers = classes.get_indexer(labels)
    if unseen := pd.unique(labels[numbers < 0]).tolist():
        raise InputError(
            f"{split} has classes that are missing from train: {unseen[:5]}. Add training "
            "examples of them, or leave those examples out."
        )
    return numbers.astype(np.int64)
