"""A table with a row per example, whose inputs are numbers, categories, text or paths to images."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from idood.data.images import ImageFiles
from idood.data.own.columns import copies_column, default_inputs, kind_of, read_cells
from idood.data.own.domains import default_title, make_folds
from idood.data.own.examples import Examples, Origin, make_splits, our_split_names
from idood.data.own.labels import MISSING_IN_FILES, MISSING_LABELS, as_categories, parse_cells
from idood.data.split import Inputs
from idood.errors import InputError
from idood.reading.columns import Columns, listing, with_index_as_columns
from idood.reading.files.examples import read_examples


def read_table(
    source: pd.DataFrame | str | os.PathLike[str],
    roles: dict[str, Any],
    split_names: dict[str, str],
    image_size: int,
    title: str | None,
) -> dict[str, Any]:
    """`roles` holds the `label`, `split`, `group` and `input` that the user named.

    In the place of a `split`, it may have a `domain` and the domains to `hold_out`.
    """
    hold_out = roles.get("hold_out", [])
    divider = "domain" if hold_out else "split"
    if isinstance(source, pd.DataFrame):
        columns, folder, origin = Columns(with_index_as_columns(source)), Path.cwd(), None
    else:
        path = Path(source).expanduser().resolve()
        columns, folder = Columns(read_examples(path, roles["label"], roles[divider])), path.parent
        origin = Origin(str(path), roles | {"split_names": split_names})
    title = title or default_title(Path(origin.path).stem if origin else "own-data", hold_out)
    label, part = (columns.find(roles[role], f"--{role}") for role in ("label", divider))
    group = None if roles["group"] is None else columns.find(roles["group"], "--group")
    if not hold_out:
        split_of_row = _split_of_each_row(columns, part, split_names).dropna()
        columns = Columns(columns.table.loc[split_of_row.index])
    row_names = np.array([f"row {row + 1}" for row in columns.rows], object)

    def categories(name: str, missing: tuple[str, ...]) -> np.ndarray:
        column = columns.table[name]
        return parse_cells(column, missing) if origin else column.to_numpy(object)

    labels, groups = (
        categories(label, MISSING_IN_FILES),
        categories(group, ("",)) if group else None,
    )
    copies: dict[str, list[str]] = {"label": [], "domain": []}
    if roles["input"] is None:
        others = [name for name in columns.names if name not in (label, part, group)]
        if hold_out:
            copies["domain"] = [name for name in others if copies_column(columns, name, part)]
        candidates = [name for name in others if name not in copies["domain"]]
        input_columns = default_inputs(columns, candidates, labels, part)
        copies["label"] = [name for name in candidates if name not in input_columns]
    else:
        input_columns = columns.find_all(roles["input"], "--input")
    copies = {role: names for role, names in copies.items() if names}
    if clashes := [name for name in input_columns if name in (label, part)]:
        raise InputError(f"{clashes[0]!r} is the label or the {divider}, so it cannot be an input.")
    if not input_columns:
        besides = [
            f" but {listing(names)}, which copies the {role}" for role, names in copies.items()
        ]
        raise InputError(
            f"The table has no input column{', and'.join(besides)}. Add text, image paths, numbers "
            "or categories."
        )

    kinds = {name: kind_of(columns, name) for name in input_columns}
    kind = _common_kind(kinds, are_chosen=roles["input"] is not None)
    inputs: Inputs
    if kind == "numbers":
        inputs = read_cells(columns, input_columns, [own == "categories" for own in kinds.values()])
    else:
        texts = [_texts(columns, name, row_names) for name in input_columns]
        inputs = np.array(list(map(" ".join, zip(*texts, strict=True))), object)
    if kind == "images":
        paths = np.array([name.replace("\\", "/") for name in np.asarray(inputs)], object)
        inputs = ImageFiles.under(folder, paths, image_size)
        if origin:
            origin.options["image_size"] = image_size

    left_out = {
        f"columns that copy the {role} were left out ({listing(names)})": len(names)
        for role, names in copies.items()
    }

    def examples(rows: np.ndarray, owner: str, altered: dict[str, int]) -> Examples:
        names = row_names[rows]
        return Examples(
            names,
            inputs[rows],
            as_categories(labels[rows], f"{owner}'s labels", names, MISSING_LABELS),
            None if groups is None else as_categories(groups[rows], f"{owner}'s groups", names),
            altered,
        )

    if hold_out:
        missing = (*MISSING_LABELS, "?")  # NA may be North America.
        domains = as_categories(categories(part, missing), "The domains", row_names, missing)
        if domains is None:
            raise InputError(f"The column {part!r} is empty. Give each row its domain.")
        whole = examples(np.arange(len(columns)), "The table", left_out)
        fields = make_folds(whole, domains, hold_out)
    else:
        given = {}
        for name in split_of_row.unique():
            rows = (split_of_row == name).to_numpy()
            given[name] = examples(rows, name, left_out if name == "train" else {})
        fields = make_splits(given)
    about = {"title": title, "input_kind": kind, "origin": origin}
    return fields | about | {"input_columns": tuple(input_columns)}


def _split_of_each_row(columns: Columns, name: str, split_names: dict[str, str]) -> pd.Series:
    """Our name for each row's split, or NaN if that split is left out."""
    if (is_blank := ~columns.is_filled(name)).any():
        raise InputError(f"Row {is_blank.argmax() + 1} has no {name!r}. Fill it in, or drop it.")
    theirs = columns.table[name].astype(str)
    return theirs.map(our_split_names(theirs.unique(), split_names))


def _common_kind(kinds: dict[str, str], are_chosen: bool) -> str:
    """Categories go with numbers. They are joined to text only if the user has chosen both."""
    by_kind: dict[str, list[str]] = {}
    for name, kind in kinds.items():
        by_kind.setdefault(kind, []).append(name)
    if by_kind.keys() <= {"numbers", "categories"}:
        return "numbers"
    if are_chosen and by_kind.keys() == {"text", "categories"}:
        return "text"
    if len(by_kind) > 1 or len(by_kind.get("images", [])) > 1:
        found = "; ".join(f"{kind} in {listing(some)}" for kind, some in by_kind.items())
        raise InputError(
            "The inputs must be numbers and categories, or text, or one column of image paths. "
            f"There are {found}. Choose with --input."
        )
    return next(iter(by_kind))


def _texts(columns: Columns, name: str, row_names: np.ndarray) -> list[str]:
    if (is_blank := ~columns.is_filled(name)).any():
        raise InputError(f"{name!r} is empty in {row_names[is_blank.argmax()]}. Drop that row.")
    cells = columns.table[name].tolist()
    if not all(isinstance(cell, str | os.PathLike | int | float) for cell in cells):
        raise InputError(
            f"{name!r} holds neither numbers, text nor paths. For vectors, use Task.from_arrays."
        )
    return [str(cell).strip() for cell in cells]
