"""A table with a row per example, whose inputs are numbers, text or paths to images."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from idood.data.images import ImageFiles
from idood.data.own.columns import default_inputs, kind_of
from idood.data.own.examples import Examples, Origin, make_splits, our_split_names
from idood.data.own.labels import MISSING_LABELS, as_categories, parse_cells
from idood.data.split import Inputs
from idood.errors import InputError
from idood.reading.cells import is_thousands_or_decimals
from idood.reading.columns import Columns, listing, with_index_as_columns
from idood.reading.files.examples import read_examples

# R and the UCI repository write these for a missing label. In a DataFrame, they can be classes.
_MISSING_IN_FILES = (*MISSING_LABELS, "na", "?")


def read_table(
    source: pd.DataFrame | str | os.PathLike[str],
    roles: dict[str, Any],
    split_names: dict[str, str],
    image_size: int,
    title: str | None,
) -> dict[str, Any]:
    """`roles` holds the columns that the user named as `label`, `split`, `group` and `input`."""
    if isinstance(source, pd.DataFrame):
        columns, folder, origin = Columns(with_index_as_columns(source)), Path.cwd(), None
    else:
        path = Path(source).expanduser().resolve()
        columns, folder = Columns(read_examples(path, roles["label"], roles["split"])), path.parent
        origin, title = Origin(str(path), roles | {"split_names": split_names}), title or path.stem
    label, split = (columns.find(roles[role], f"--{role}") for role in ("label", "split"))
    group = None if roles["group"] is None else columns.find(roles["group"], "--group")
    split_of_row = _split_of_each_row(columns, split, split_names).dropna()
    columns = Columns(columns.table.loc[split_of_row.index])
    row_names = np.array([f"row {row + 1}" for row in split_of_row.index], object)

    def categories(name: str, missing: tuple[str, ...]) -> np.ndarray:
        column = columns.table[name]
        return parse_cells(column, missing) if origin else column.to_numpy(object)

    labels, groups = (
        categories(label, _MISSING_IN_FILES),
        categories(group, ("",)) if group else None,
    )
    if roles["input"] is None:
        candidates = [name for name in columns.names if name not in (label, split, group)]
        input_columns = default_inputs(columns, candidates, labels)
        copies = [name for name in candidates if name not in input_columns]
    else:
        input_columns, copies = columns.find_all(roles["input"], "--input"), []
    if clashes := [name for name in input_columns if name in (label, split)]:
        raise InputError(f"{clashes[0]!r} is the label or the split, so it cannot be an input.")
    if not input_columns:
        besides = f" but {listing(copies)}, which copies the label" if copies else ""
        raise InputError(
            f"The table has no input column{besides}. Add text, image paths or numbers."
        )

    kind = _common_kind(columns, input_columns, are_chosen=roles["input"] is not None)
    inputs: Inputs
    if kind == "numbers":
        inputs = np.stack([_numbers(columns, name, row_names) for name in input_columns], axis=1)
    else:
        texts = [_texts(columns, name, row_names) for name in input_columns]
        inputs = np.array(list(map(" ".join, zip(*texts, strict=True))), object)
    if kind == "images":
        paths = np.array([name.replace("\\", "/") for name in np.asarray(inputs)], object)
        inputs = ImageFiles.under(folder, paths, image_size)
        if origin:
            origin.options["image_size"] = image_size

    given, left_out = {}, f"columns that copy the label were left out ({listing(copies)})"
    for name in split_of_row.unique():
        rows = (split_of_row == name).to_numpy()
        names = row_names[rows]
        given[name] = Examples(
            names,
            inputs[rows],
            as_categories(labels[rows], f"{name}'s labels", names, MISSING_LABELS),
            None if groups is None else as_categories(groups[rows], f"{name}'s groups", names),
            {left_out: len(copies)} if copies and name == "train" else {},
        )
    about = {"title": title or "own-data", "input_kind": kind, "origin": origin}
    return make_splits(given) | about | {"input_columns": tuple(input_columns)}


def _split_of_each_row(columns: Columns, name: str, split_names: dict[str, str]) -> pd.Series:
    """Our name for each row's split, or NaN if that split is left out."""
    if (is_blank := ~columns.is_filled(name)).any():
        raise InputError(f"Row {is_blank.argmax() + 1} has no {name!r}. Fill it in, or drop it.")
    theirs = columns.table[name].astype(str)
    return theirs.map(our_split_names(theirs.unique(), split_names))


def _common_kind(columns: Columns, names: list[str], are_chosen: bool) -> str:
    """Categories are joined to text only if the user has chosen them together with real text."""
    by_kind: dict[str, list[str]] = {}
    for name in names:
        by_kind.setdefault(kind_of(columns, name), []).append(name)
    if are_chosen and by_kind.keys() == {"text", "categories"}:
        return "text"
    if len(by_kind) > 1 or "categories" in by_kind or len(by_kind.get("images", [])) > 1:
        found = "; ".join(f"{kind} in {listing(some)}" for kind, some in by_kind.items())
        raise InputError(
            f"The inputs must be numbers, or text, or one column of image paths. There are "
            f"{found}. Choose with --input, or turn categories into numbers, as pandas.get_dummies "
            "does."
        )
    return next(iter(by_kind))


def _numbers(columns: Columns, name: str, row_names: np.ndarray) -> np.ndarray:
    column, values = columns.table[name], columns.numbers(name).values
    if not pd.api.types.is_any_real_numeric_dtype(column):
        if is_thousands_or_decimals(column):
            raise InputError(
                f"A comma in {name!r} could mark thousands or decimals. Save the numbers without "
                "separators of thousands, and with decimal points."
            )
        truth = column.astype(str).str.strip().str.lower().map({"false": 0.0, "true": 1.0})
        values = np.where(truth.notna(), truth, values)
    if (bad := np.flatnonzero(np.isnan(values))).size:
        raise InputError(
            f"{name!r} is not a number in {len(bad):,} rows, first in {row_names[bad[0]]}: "
            f"{str(column.iloc[bad[0]])[:40]!r}. Fill those in, or drop the rows or the column."
        )
    return values


def _texts(columns: Columns, name: str, row_names: np.ndarray) -> list[str]:
    if (is_blank := ~columns.is_filled(name)).any():
        raise InputError(f"{name!r} is empty in {row_names[is_blank.argmax()]}. Drop that row.")
    cells = columns.table[name].tolist()
    if not all(isinstance(cell, str | os.PathLike | int | float) for cell in cells):
        raise InputError(
            f"{name!r} holds neither numbers, text nor paths. For vectors, use Task.from_arrays."
        )
    return [str(cell).strip() for cell in cells]
