"""Data that is already in memory: NumPy arrays, memory maps, tensors, DataFrames and lists."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from scipy import sparse
from torch import Tensor

from idood.data.images import central_square
from idood.data.own.examples import Examples, make_splits, our_split_names
from idood.data.own.labels import MISSING_LABELS, as_categories
from idood.errors import InputError

MAX_DENSE_SIZE = 2**30  # The most numbers that a sparse matrix may expand to.


def read_arrays(splits: Mapping[str, Any], title: str, as_tensors: bool = False) -> dict[str, Any]:
    """With `as_tensors`, the inputs must be numbers, and a tensor stays on its device."""
    train = _parts("train", splits.get("train"))[0]
    kind = "numbers" if as_tensors else _kind(train)
    converters = {"text": _as_texts, "images": _as_images, "numbers": _as_numbers}
    convert: Callable[[str, Any], Any] = as_features if as_tensors else converters[kind]
    ours = our_split_names(splits, {})
    if len(set(ours.values())) < len(splits):
        raise InputError(f"Two of the splits {list(splits)} differ only in case. Rename one.")
    given = {}
    for theirs, name in ours.items():
        inputs, labels, groups = _parts(name, splits[theirs])
        inputs = convert(name, _in_order_of(train, name, inputs))
        names = np.array([f"row {row}" for row in range(len(inputs))], object)
        labels = as_categories(_without_tensors(labels), f"{name}'s labels", names, MISSING_LABELS)
        groups = as_categories(_without_tensors(groups), f"{name}'s groups", names)
        given[name] = Examples(names, inputs, labels, groups)
    expected = np.shape(given["train"].inputs)[1:]
    for name, examples in given.items():
        if (shape := np.shape(examples.inputs)[1:]) != expected:
            size, wanted = (" × ".join(map(str, axes)) for axes in (shape, expected))
            raise InputError(
                f"{name} has {size} features and train has {wanted}. Make them all in one way."
            )
    columns = tuple(map(str, train.columns)) if isinstance(train, pd.DataFrame) else ()
    return make_splits(given) | {"title": title, "input_kind": kind, "input_columns": columns}


def _parts(name: str, split: Any) -> tuple[Any, Any, Any]:
    if not isinstance(split, tuple | list) or len(split) not in (2, 3) or split[0] is None:
        raise InputError(f"{name} must be a pair, (inputs, labels), or (inputs, labels, groups).")
    return split[0], split[1], split[2] if len(split) == 3 else None


def _in_order_of(train: Any, name: str, inputs: Any) -> Any:
    """Match a DataFrame's columns by name to those of the training set."""
    if not (isinstance(train, pd.DataFrame) and isinstance(inputs, pd.DataFrame)):
        return inputs
    if inputs.columns.equals(train.columns):
        return inputs
    odd = train.columns.symmetric_difference(inputs.columns, sort=False).tolist()
    if odd or inputs.columns.has_duplicates or train.columns.has_duplicates:
        raise InputError(
            f"The columns of {name} cannot be matched with those of train by name. Only one of the "
            f"two has {odd[:5]}. Give both the same columns, each once."
        )
    return inputs[train.columns]


def _without_tensors(values: Any) -> Any:
    if isinstance(values, list | tuple) and values and isinstance(values[0], Tensor):
        return [_without_tensors(row).tolist() for row in values]
    if not isinstance(values, Tensor):
        return values
    values = values.detach().cpu().to_dense()
    return (values.float() if values.dtype == torch.bfloat16 else values).numpy()


def _kind(inputs: Any) -> str:
    if isinstance(inputs, pd.DataFrame) or sparse.issparse(inputs):
        return "numbers"
    first = next(iter(inputs), None)
    if isinstance(first, str):
        return "text"
    return "images" if np.ndim(_without_tensors(first)) > 1 else "numbers"


def _as_texts(name: str, values: Any) -> np.ndarray:
    for row, text in enumerate(values):
        if not isinstance(text, str):
            raise InputError(f"{name}'s inputs must all be text, but row {row} is {text!r:.40}.")
    return np.array(list(values), object)


def _as_images(name: str, values: Any) -> np.ndarray:
    wanted = (
        f"{name}'s images must be uint8, from 0 to 255, of one size, with axes (image, height, "
        "width) and then 1 or 3 channels"
    )
    try:
        if isinstance(values, list | tuple):
            values = list(map(_without_palette_or_alpha, values))
        images = np.asarray(_without_tensors(values) if isinstance(values, Tensor) else values)
    except ValueError as error:
        raise InputError(f"{wanted}.") from error
    images = images[..., None] if images.ndim == 3 else images
    if images.dtype != np.uint8 or images.ndim != 4 or images.shape[3] not in (1, 3):
        raise InputError(f"{wanted}. They are {images.dtype}, of shape {images.shape}.")
    return images


def _without_palette_or_alpha(image: Any) -> Any:
    if isinstance(image, Image.Image) and (image.has_transparency_data or image.mode == "P"):
        return central_square(image, None)
    return image


def _as_numbers(name: str, values: Any) -> np.ndarray:
    return _without_tensors(as_features(name, values))


def as_features(name: str, values: Any) -> Tensor:
    """A row of numbers per example, in a tensor that shares the memory of `values` if it can."""
    if sparse.issparse(values):
        if np.prod(values.shape) > MAX_DENSE_SIZE:
            raise InputError(
                f"{name}'s features are a sparse matrix of shape {values.shape}, too large to make "
                "dense. Reduce them first, as scikit-learn's TruncatedSVD does."
            )
        values = values.astype(np.float32).toarray()
    if not isinstance(values, Tensor):
        try:
            array = np.asarray(_without_tensors(values))
            if array.dtype not in (np.float16, np.float32, np.float64):
                array = array.astype(np.float64 if array.itemsize >= 8 else np.float32)
            array = array.copy() if min(array.strides, default=0) < 0 else array
        except (TypeError, ValueError) as error:
            raise InputError(f"{name}'s features must be an array of numbers: {error}.") from error
        with warnings.catch_warnings(action="ignore"):  # torch warns of read-only arrays.
            values = torch.from_numpy(array)
    if values.ndim != 2 or 0 in values.shape:
        raise InputError(
            f"{name}'s features have shape {tuple(values.shape)}. They need a row per example and "
            "a column per feature, and must not be empty."
        )
    values, step = values.detach().to_dense(), max(1, 2**22 // values.shape[1])
    for start in range(0, len(values), step):
        finite = values[start : start + step].sum(dim=1, dtype=torch.float32).isfinite()
        if not finite.all():
            row = start + int(finite.int().argmin())
            raise InputError(
                f"{name}'s features hold NaN or infinity, first in row {row}. Correct or drop it."
            )
    return values
