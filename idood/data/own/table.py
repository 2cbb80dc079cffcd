"""A table with a row per example, whose inputs are numbers, text or paths to images."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from idood.data.own.examples import Examples, as_categories, make_splits, our_split_names
from idood.data.split import IMAGE_SUFFIXES, ImageFiles, InputKind, Inputs
from idood.data.task import Origin, Task
from idood.errors import InputError
from idood.reading.cells import is_thousands_or_decimals
from idood.reading.columns import Columns, listing, with_index_as_columns
from idood.reading.files.examples import read_examples
from idood.reading.names import words

# How R, spreadsheets and databases write a missing label. "None" is too common a class to be one.
_NO_LABEL = ["", "NA", "N/A", "#N/A", "<NA>", "NaN", "nan", "NULL"]
_IDENTIFIER_WORDS = {"id", "uid", "uuid", "guid", "index", "idx", "unnamed", "identifier"}


def table_task(
    source: pd.DataFrame | str | os.PathLike[str],
    named: dict[str, Any],
    split_names: dict[str, str],
    image_size: int,
    title: str | None,
) -> Task:
    """`named` has the user's `label`, `split`, `group` and `input`."""
    if isinstance(source, pd.DataFrame):
        columns, folder, origin = Columns(with_index_as_columns(source)), Path.cwd(), None
    else:
        path = Path(source).expanduser().resolve()
        columns, folder = Columns(read_examples(path, named["label"], named["split"])), path.parent
        given_input = named["input"]
        inputs_named = list(given_input) if pd.api.types.is_list_like(given_input) else given_input
        options = named | {"input": inputs_named, "split_names": split_names}
        origin, title = Origin(str(path), options), title or path.stem
    label, split = (columns.find(named[role], f"--{role}") for role in ("label", "split"))
    group = None if named["group"] is None else columns.find(named["group"], "--group")
    split_of_row = _split_of_each_row(columns, split, split_names)
    row_names = np.array([f"row {row + 1}" for row in range(len(split_of_row))], object)
    is_used = split_of_row.notna().to_numpy()
    columns = Columns(columns.table[is_used])
    split_of_row, row_names = split_of_row[is_used], row_names[is_used]

    input_columns = _input_columns(columns, named["input"], label, split, group)
    kind = _common_kind(columns, input_columns)
    inputs: Inputs
    if kind == "numbers":
        inputs = np.stack([_numbers(columns, name, row_names) for name in input_columns], axis=1)
    else:
        texts = [_texts(columns, name, row_names) for name in input_columns]
        inputs = np.array(list(map(" ".join, zip(*texts, strict=True))), object)
    if kind == "images":
        paths = np.array([name.replace("\\", "/") for name in inputs], object)
        inputs = ImageFiles.under(folder, paths, image_size)
        if origin:
            origin.options["image_size"] = image_size

    as_text = origin is not None
    labels = _categories(columns.table[label], as_text, _NO_LABEL)
    groups = _categories(columns.table[group], as_text, [""]) if group else None
    given = {}
    for name in split_of_row.unique():
        rows = (split_of_row == name).to_numpy()
        names = row_names[rows]
        given[name] = Examples(
            names,
            inputs[rows],
            as_categories(labels[rows], f"{name}'s labels", names),
            None if groups is None else as_categories(groups[rows], f"{name}'s groups", names),
        )
    return Task(
        title or "own-data",
        **make_splits(given),
        input_kind=kind,
        input_columns=tuple(input_columns),
        origin=origin,
    )


def _split_of_each_row(columns: Columns, name: str, split_names: dict[str, str]) -> pd.Series:
    """NaN for the rows of a split that is left out."""
    if (is_blank := ~columns.is_filled(name)).any():
        raise InputError(f"Row {is_blank.argmax() + 1} has no {name!r}. Fill it in, or drop it.")
    theirs = columns.table[name].astype(str)
    return theirs.map(our_split_names(theirs.unique(), split_names))


def _categories(column: pd.Series, is_from_file: bool, missing: list[str]) -> np.ndarray:
    """In a file of text, whole numbers and truth values become what they were when it was saved.

    Codes such as 250.0 and 250.00, which are one number in two spellings, stay text.
    """
    if not is_from_file or not pd.api.types.is_string_dtype(column):
        return column.to_numpy(object)
    text = column.str.strip()
    text = text.where(~text.isin(missing))
    numbers = text.str.lower().replace({"false": "0", "true": "1"})
    if numbers.dropna().str.fullmatch(r"-?(0|[1-9]\d{0,14})([.,]0+)?").all():
        values = numbers.str.replace(",", ".").astype(float)
        if values.nunique() == numbers.nunique():
            return values.to_numpy()
    return text.to_numpy(object)


def _input_columns(
    columns: Columns, given: Any, label: str, split: str, group: str | None
) -> list[str]:
    if given is None:
        names = [name for name in columns.names if name not in (label, split, group)]
        if identifiers := [name for name in names if _looks_like_identifier(columns, name)]:
            raise InputError(
                f"The column {identifiers[0]!r} looks like an identifier, which a model must not "
                "learn from. Drop it, or name the input columns with --input."
            )
    else:
        names = columns.find_all(given, "--input")
    if clashes := [name for name in names if name in (label, split)]:
        raise InputError(f"{clashes[0]!r} is the label or the split, so it cannot be an input.")
    if not names:
        raise InputError("The table has no column of inputs. Add text, image paths or numbers.")
    return names


def _looks_like_identifier(columns: Columns, name: str) -> bool:
    """By its name, or because it counts the rows, or gives each row a code of its own."""
    kind, column = _kind(columns, name), columns.table[name]
    if kind == "images":
        return False
    is_unique = column.astype(str).is_unique
    is_named_so = bool(set(words(name)) & _IDENTIFIER_WORDS)
    if kind == "text":
        are_codes = column.astype(str).str.fullmatch(r"[\x21-\x7e]*\d[\x21-\x7e]*").all()
        return is_named_so or (len(column) >= 20 and is_unique and are_codes)
    values = columns.numbers(name).values
    if not (values == values.round()).all():
        return False  # A measurement, even if it is called an index.
    counts_rows = len(column) >= 20 and np.ptp(values) < 2 * len(values)
    return is_named_so or (is_unique and (counts_rows or len(column) >= 100))


def _kind(columns: Columns, name: str) -> InputKind:
    """What most of the column's cells hold."""
    if pd.api.types.is_numeric_dtype(columns.table[name]):
        return "numbers"
    text = columns.table[name].astype(str).str.strip().str.lower()
    if text.str.endswith(IMAGE_SUFFIXES).mean() > 0.5:
        return "images"
    is_number = ~columns.numbers(name).unreadable | text.isin(["true", "false"])
    return "numbers" if is_number.mean() > 0.5 else "text"


def _common_kind(columns: Columns, names: list[str]) -> InputKind:
    by_kind: dict[InputKind, list[str]] = {}
    for name in names:
        by_kind.setdefault(_kind(columns, name), []).append(name)
    if len(by_kind) > 1 or len(by_kind.get("images", [])) > 1:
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
