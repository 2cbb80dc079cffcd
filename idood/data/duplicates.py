"""Finding examples that occur in two splits, so that they do not inflate a score."""

import hashlib
import itertools
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from idood.data.images import ImageFiles
from idood.data.split import InputKind, Inputs, Split
from idood.errors import InputError

SELECTION_SPLITS = ("id", "ood_val")
Hashes = Mapping[str, list[bytes]]


class Scored(NamedTuple):
    """Splits as they are scored, their examples' hashes, and a message about each leak."""

    splits: Mapping[str, Split]
    hashes: Hashes
    messages: list[str]


def fingerprints(inputs: Inputs, progress: bool = False) -> list[bytes]:
    """A hash of each example's content."""

    def content(row: int) -> bytes:
        if isinstance(inputs, ImageFiles):
            with inputs.reading(inputs.keys[row]):
                return (inputs.folder / inputs.keys[row]).read_bytes() + b"%d" % inputs.side
        example = np.asarray(inputs[np.array([row])])[0]
        if isinstance(example, str):
            return example.encode(errors="surrogatepass")
        if example.dtype == object:  # A row that has categories.
            return repr(example.tolist()).encode()
        return f"{example.dtype}{example.shape}".encode() + example.tobytes()

    rows = tqdm(range(len(inputs)), "hashing inputs", disable=not progress, delay=2, leave=False)
    return [hashlib.sha256(content(row)).digest() for row in rows]


def to_score(
    splits: Mapping[str, Split],
    hashes: Hashes,
    input_kind: InputKind,
    held_out: str | None = None,
    progress: bool = False,
) -> Scored:
    """The splits without their duplicates, unless equal rows of numbers are different examples."""
    if input_kind == "numbers":
        hashes = _in_one_precision(splits, hashes)
    if input_kind != "numbers" or not rows_repeat_by_chance(splits, hashes):
        where = "" if held_out is None else f"With {held_out!r} held out, "
        return _without_duplicates(splits, hashes, where)
    if progress:
        print("The inputs take few values, so equal rows are all scored.", file=sys.stderr)
    return Scored(splits, hashes, [])


def _in_one_precision(splits: Mapping[str, Split], hashes: Hashes) -> Hashes:
    """Hashes of rows of numbers that match even where the splits have different types."""
    arrays = {name: np.asarray(split.inputs) for name, split in splits.items()}
    types = {array.dtype for array in arrays.values()}
    if len(types) == 1:
        return hashes
    narrowest = min((kind for kind in types if kind.kind == "f"), default=np.dtype(float))
    return {name: fingerprints(array.astype(narrowest)) for name, array in arrays.items()}


def rows_repeat_by_chance(splits: Mapping[str, Split], hashes: Hashes) -> bool:
    """Whether equal rows of numbers are different examples, as in a table of discrete columns.

    Chance repeats rows within a split too, but so does oversampling. Copies differ from chance in
    that they agree in their label, and that half of the columns suffice to tell originals apart.
    """
    if all(len(set(rows)) >= 0.99 * len(rows) for rows in hashes.values()):
        return False
    inputs, n_distinct = np.asarray(splits["train"].inputs), len(set(hashes["train"]))
    n_with_labels = len(set(zip(hashes["train"], splits["train"].labels, strict=True)))
    if inputs.shape[1] == 1 or n_with_labels > 1.01 * n_distinct:
        return True
    return all(len(set(fingerprints(inputs[:, half::2]))) < 0.95 * n_distinct for half in (0, 1))


def _without_duplicates(splits: Mapping[str, Split], hashes: Hashes, where: str) -> Scored:
    """The splits without the examples that would leak into a score. `where` starts each message.

    Training keeps all of its examples. Of a selection split and a test split, the smaller keeps
    those that they share, since it was often drawn from the larger. Unlabelled splits stay whole.
    """
    scored = [name for name, split in splits.items() if name != "train" and split.is_labelled]
    pairs = [["train", name] for name in scored]
    pairs += [
        sorted([selection, test], key=lambda name: len(splits[name]))
        for selection in scored
        for test in scored
        if selection in SELECTION_SPLITS and test not in SELECTION_SPLITS
    ]
    splits, hashes, messages = dict(splits), dict(hashes), []
    for keeper, name in pairs:
        split = splits[name]
        originals = dict(zip(hashes[keeper], splits[keeper].names, strict=True))
        is_copy = np.array([row in originals for row in hashes[name]])
        if is_copy.all():
            raise InputError(
                f"{where}{name} has no example left to score, since each also occurs in {keeper}. "
                "Give each split examples of its own."
            )
        if is_copy.any():
            count, first = int(is_copy.sum()), is_copy.argmax()
            left_out = {f"examples that also occur in {keeper} were left out": count}
            messages.append(
                f"{where}{count:,} of the {len(split):,} examples of {name} are not scored, "
                f"because they also occur in {keeper}. The first is {split.names[first]}, which "
                f"equals {originals[hashes[name][first]]} there."
            )
            splits[name] = replace(split.take(~is_copy), altered={**split.altered, **left_out})
            hashes[name] = list(itertools.compress(hashes[name], ~is_copy))
    return Scored(splits, hashes, messages)
