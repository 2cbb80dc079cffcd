"""Holding out a domain: from examples and their domains to the splits of each fold."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from idood.data.own.examples import MAX_CLASS_GROUPS, Examples, make_splits
from idood.data.own.labels import check_distinct, in_one_spelling
from idood.data.split import ALL, Split
from idood.errors import InputError
from idood.reading.columns import listing
from idood.reading.sweep import MAX_PANELS

EACH = "each"


def make_folds(examples: Examples, domains: np.ndarray, hold_out: Sequence[str]) -> dict[str, Any]:
    """The fields of a task that hold its classes, all of its examples, and each fold's splits."""
    if examples.labels is None:
        raise InputError(
            "Holding out a domain needs a label for every example. Lay images out as "
            "DOMAIN/CLASS/IMAGE, or fill in the column of labels."
        )
    codes, values = pd.factorize(in_one_spelling({ALL: domains})[ALL], sort=True)
    members = {str(value): codes == code for code, value in enumerate(values)}
    check_distinct("domain", members)
    if len(members) < 2:
        raise InputError(f"There is only the domain {listing([*members])}. Give two or more.")
    names = [name for asked in hold_out for name in (members if asked == EACH else [asked])]
    if len(names) > MAX_PANELS:
        raise InputError(
            f"That holds out {len(names):,} domains, and the limit is {MAX_PANELS}. Merge some, or "
            "name those to hold out with --hold-out."
        )
    if examples.groups is None and len(set(examples.labels)) * len(members) <= MAX_CLASS_GROUPS:
        examples = replace(examples, groups=domains)
    fields = make_splits({"train": examples})
    whole, classes = fields["splits"]["train"], np.array(fields["classes"], object)
    whole = replace(whole, domains=codes if whole.domains is None else whole.domains)
    is_aside = _one_in_five(codes, whole.labels)
    held_out = {name: _fold(name, whole, members, is_aside, classes) for name in names}
    for name, mask in members.items():
        if absent := np.delete(classes, whole.labels[mask]).tolist():
            warnings.warn(
                f"The domain {name!r} has no example of {listing(absent)}, so its scores cover "
                "only its other classes.",
                stacklevel=4,
            )
    whole = replace(whole, description=f"the domains {', '.join(members)}")
    return fields | {"splits": {ALL: whole}, "held_out": held_out}


def default_title(name: str, hold_out: Sequence[str]) -> str:
    """Runs that hold out different domains get different folders."""
    return name if list(hold_out) == [EACH] else "-".join([name, *hold_out])


def _one_in_five(domains: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A seeded mask of a fifth of each class in each domain, to the nearest whole number."""
    draws = pd.Series(np.random.default_rng(0).permutation(len(labels)))
    return (draws.groupby([domains, labels]).rank() % 5 == 3).to_numpy()


def _fold(
    name: str,
    whole: Split,
    members: dict[str, np.ndarray],
    is_aside: np.ndarray,
    classes: np.ndarray,
) -> dict[str, Split]:
    """`name` is a domain, or "TARGET from SOURCE" to train on a single other one."""
    target, _, source = (name, "", "") if name in members else name.partition(" from ")
    others = [domain for domain in members if domain != target]
    if target not in members or (target != name and source not in others):
        raise InputError(
            f"There is no domain {name!r} to hold out. Give {EACH}, one of {listing([*members])}, "
            "or two of those as 'TARGET from SOURCE'."
        )
    splits = {}
    for domains, (most, fifth) in (
        ([source] if source else others, ("train", "id")),
        ([target], ("ood", "ood_val")),
    ):
        mask, where = np.any([members[domain] for domain in domains], axis=0), ", ".join(domains)
        if not (mask & is_aside).any():
            raise InputError(
                f"There are too few examples in {listing(domains)} to split into {most} and "
                f"{fifth}, which takes three of one class in one domain. Merge or drop small "
                "domains, or name the others with --hold-out."
            )
        splits[most] = whole.take(mask & ~is_aside, f"four fifths of {where}")
        splits[fifth] = whole.take(mask & is_aside, f"the other fifth of {where}")
    if unseen := classes[np.setdiff1d(splits["ood"].labels, splits["train"].labels)].tolist():
        raise InputError(
            f"With {name!r} held out, no training example has the class {listing(unseen)}. Leave "
            "that class out, or name the other domains with --hold-out."
        )
    return {key: replace(split, altered={}) for key, split in splits.items()}
