"""From each split's inputs, labels and groups to a task, refusing what could not be trained."""

import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from idood.data.split import UNLABELLED, Inputs, Split, crossed
from idood.data.task import Task
from idood.errors import InputError

REQUIRED_SPLITS = ("train", "id", "ood")
SPLIT_NAMES = "train, id, ood, ood_val and ood_NAME"
# A split such as ood_worst would share the column ood_worst_acc with the split ood.
_SCORE_WORDS = ("acc", "auroc", "average", "balanced", "share", "thresholded", "weighted", "worst")
MOST_CLASS_GROUPS = 2_000


@dataclass(frozen=True)
class Examples:
    """One split as the user gave it. `labels` is None if it is unlabelled."""

    names: np.ndarray
    inputs: Inputs
    labels: np.ndarray | None
    groups: np.ndarray | None = None


def our_split_names(theirs: Iterable[str], mapping: Mapping[str, str]) -> dict[str, str]:
    """Our name for each of the user's splits, without those that are left out.

    Case does not count, and a space or hyphen is an underscore.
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
                "nothing."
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
    """The fields of a task: its sorted classes, and its splits in their usual order."""
    for name, examples in given.items():
        if not len(examples.names):
            raise InputError(f"The split {name} is empty. Give it examples.")
        if examples.labels is None and name in ("train", "id"):
            raise InputError(f"The split {name} has no labels. Only OOD splits may lack them.")
    classes = pd.Index(given["train"].labels).factorize(sort=True)[1]
    class_names = tuple(map(str, classes))
    _check_spelling("class", class_names)
    if len(classes) < 2:
        raise InputError(
            f"train has only the class {classes.tolist()[0]!r}. It needs at least two."
        )
    group_names = _group_names(given, len(classes))
    usual = [name for name in (*REQUIRED_SPLITS, "ood_val") if name in given]
    splits = {}
    for name in [*usual, *sorted(given.keys() - set(usual))]:
        examples, domains, groups = given[name], None, {}
        labels = _class_numbers(name, examples, classes)
        if examples.groups is not None:
            domains = group_names.get_indexer(examples.groups)
            members = {str(group): domains == number for number, group in enumerate(group_names)}
            groups = crossed(labels, class_names, members)
        splits[name] = Split(
            names=examples.names,
            inputs=examples.inputs,
            labels=labels,
            domains=domains,
            groups={group: mask for group, mask in groups.items() if mask.any()},
            description=f"your {name} split",
        )
    return {"classes": class_names, "labels_as_given": tuple(classes.tolist()), "splits": splits}


def _class_numbers(name: str, examples: Examples, classes: pd.Index) -> np.ndarray:
    if examples.labels is None:
        return np.full(len(examples.names), UNLABELLED)
    numbers = classes.get_indexer(examples.labels)
    if unseen := pd.unique(examples.labels[numbers < 0]).tolist():
        raise InputError(
            f"{name} has classes that are missing from train: {unseen[:5]}. Add training "
            "examples of them, or leave those examples out."
        )
    return numbers.astype(np.int64)


def _group_names(given: Mapping[str, Examples], n_classes: int) -> pd.Index:
    parts = [pd.Series(one.groups) for one in given.values() if one.groups is not None]
    names = pd.concat(parts).factorize(sort=True)[1] if parts else pd.Index([])
    _check_spelling("group", map(str, names))
    if n_classes * len(names) > MOST_CLASS_GROUPS:
        raise InputError(
            f"{n_classes:,} classes × {len(names):,} groups is past the limit of "
            f"{MOST_CLASS_GROUPS:,}. Use coarser groups."
        )
    return names


def _check_spelling(what: str, names: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(name.strip().lower(), name)) != name:
            raise InputError(
                f"{other!r} and {name!r} differ only in case or spacing. If they are one {what}, "
                "spell them alike; if not, rename one."
            )


def as_categories(values: Any, what: str, names: np.ndarray) -> np.ndarray | None:
    """One split's labels or groups, as whole numbers or text. None if every one is missing.

    `names` identify the examples in a message.
    """
    if values is None:
        return None
    array = np.asarray(values, object if isinstance(values, list | tuple) else None)
    if array.shape not in ((len(names),), (len(names), 1)):
        raise InputError(
            f"{what} have shape {array.shape}, for {len(names)} rows of inputs. Give one per row"
            + (", and not one-hot vectors." if array.ndim > 1 else ".")
        )
    column = pd.Series(array.ravel()).infer_objects()
    is_missing = (column.isna() | column.isin([""])).to_numpy()
    if is_missing.all():
        return None
    if is_missing.any():
        raise InputError(
            f"{what} hold NaN or nothing, first in {names[is_missing.argmax()]}. Fill that in, or "
            "drop the example."
        )
    if not pd.api.types.is_numeric_dtype(column):
        return column.map(str).to_numpy(object)
    if (column != column.round()).any() or np.isinf(column).any():
        raise InputError(f"{what} hold fractions. Give categories, as whole numbers or text.")
    return column.to_numpy(np.int64)


def warn_of_shared_examples(task: Task, hashes: Mapping[str, list[bytes]]) -> None:
    """An example that was trained on, or chosen on, flatters any other split that it is in."""
    first_seen: dict[bytes, tuple[str, str]] = {}
    shared: dict[tuple[str, str], list[tuple[str, str]]] = {}
    for split, examples in task.splits.items():
        for name, fingerprint in zip(examples.names, hashes[split], strict=True):
            first_split, first_name = first_seen.setdefault(fingerprint, (split, name))
            if first_split != split:
                shared.setdefault((first_split, split), []).append((first_name, name))
    for (first_split, split), pairs in shared.items():
        warnings.warn(
            f"Examples that are in both {first_split} and {split}: {len(pairs):,}, such as "
            f"{pairs[0][0]} and {pairs[0][1]}. Scores on {split} may be too good.",
            stacklevel=2,
        )
