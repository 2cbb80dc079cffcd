"""A trained model as a module that takes raw inputs."""

import os
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor, nn

from idood.data.images import central_square
from idood.data.own.arrays import as_features
from idood.data.own.columns import read_cells
from idood.errors import InputError
from idood.reading.columns import Columns
from idood.training.encoders import Encoder, Pixels, Standardised
from idood.training.tabular import Tabular


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """What turned a raw image into one of the training set, whose images have this `shape`.

    It was stretched to `resize` pixels a side, and then its central `crop` pixels were kept.
    """

    resize: int | None = None
    crop: int | None = None
    shape: Sequence[int] | None = None


class Classifier(nn.Module):
    """An `encoder`, for a probe the `scaling` of its features, and a `linear` layer.

    Called on a batch, it gives logits with axes (example, class), in the order of `classes`.
    With an `image_size`, it scales the central square of each image to that many pixels a side.
    """

    preprocessing = Preprocessing()  # For a classifier that was pickled without one.

    def __init__(
        self,
        encoder: Encoder,
        scaling: Standardised | None,
        weight: np.ndarray,
        bias: np.ndarray,
        *,
        classes: Sequence[Any],
        image_size: int | None = None,
        preprocessing: Preprocessing = preprocessing,
        input_columns: Sequence[str] = (),
    ) -> None:
        super().__init__()
        self.encoder, self.scaling = encoder, scaling
        self.linear = nn.utils.skip_init(nn.Linear, *weight.shape[::-1])
        self.linear.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
        self.classes, self.image_size = list(classes), image_size
        self.preprocessing, self.input_columns = preprocessing, list(input_columns)
        self.eval()

    def forward(self, inputs: Any) -> Tensor:
        """`inputs` are rows of numbers, a list of texts, or images: paths, PIL images or uint8.

        If it was trained on a table, they may be a DataFrame, or dictionaries by column. A single
        text, image, dictionary or row of a DataFrame is a batch of one.
        """
        if isinstance(inputs, str | os.PathLike | Image.Image | Mapping):
            inputs = [inputs]
        if isinstance(inputs, pd.Series) and self._is_row(inputs):
            inputs = [inputs.to_dict()]
        if isinstance(inputs, list) and inputs and isinstance(inputs[0], Mapping):
            inputs = pd.DataFrame(inputs)
        return self.logits_of_features(self.encoder(self._batch(inputs)))

    def logits_of_features(self, features: Tensor) -> Tensor:
        return self.linear((self.scaling.scale(features) if self.scaling else features).float())

    @torch.no_grad()
    def predict(self, inputs: Any) -> list[Any]:
        """The label of each example, in the type that the training labels had."""
        if isinstance(inputs, Sized) and not isinstance(inputs, str) and not len(inputs):
            return []
        logits = self(inputs)
        if not logits.isfinite().all():
            raise InputError("An input holds NaN or infinity, so it has no label. Fill that in.")
        return [self.classes[number] for number in logits.argmax(dim=1)]

    def _is_row(self, values: pd.Series) -> bool:
        """Or else it is a column of texts or paths."""
        return isinstance(self.encoder, Tabular) or values.index.isin(self.input_columns).any()

    def _batch(self, inputs: Any) -> Tensor:
        if is_table := isinstance(inputs, pd.DataFrame) and bool(self.input_columns):
            inputs = self._in_training_order(inputs)
        if isinstance(self.encoder, Pixels):
            inputs = inputs.iloc[:, 0] if isinstance(inputs, pd.DataFrame) else inputs
            batch = self._images(inputs)
        elif isinstance(self.encoder, Tabular) and (is_table or self.encoder.categories):
            batch = self._cells(self.encoder, inputs)
        elif type(self.encoder) in (Encoder, Standardised, Tabular):
            batch = self._numbers(inputs)
        else:
            batch = torch.from_numpy(np.asarray(self.encoder.prepare(self._texts(inputs))))
        return batch.to(self.linear.weight.device)

    def _cells(self, encoder: Tabular, table: Any) -> Tensor:
        if not isinstance(table, pd.DataFrame):
            raise InputError(
                f"Give a DataFrame, a row of one, or a dictionary, with {self.input_columns}."
            )
        columns = Columns(table.reset_index(drop=True))
        cells = read_cells(columns, columns.names, encoder.are_categories.tolist())
        return torch.from_numpy(np.asarray(encoder.prepare(cells)))

    def _in_training_order(self, table: pd.DataFrame) -> pd.DataFrame:
        table = table.rename(columns=str)
        if missing := [name for name in self.input_columns if name not in table]:
            raise InputError(f"The classifier needs the columns {missing}. Add them.")
        return table[self.input_columns]

    def _texts(self, inputs: Any) -> np.ndarray:
        """Several columns are joined, as they were for training."""
        cells = np.array(inputs, object).reshape(len(inputs), -1)
        for row, texts in enumerate(cells):
            if not all(isinstance(text, str) for text in texts):
                raise InputError(f"The classifier takes text, but row {row} is {texts.tolist()}.")
        return np.array([" ".join(map(str.strip, texts)) for texts in cells], object)

    def _images(self, images: Any) -> Tensor:
        images = images.cpu().numpy() if isinstance(images, Tensor) else images
        if isinstance(images, np.ndarray) and images.dtype.kind in "uif" and images.ndim < 4:
            shape = self._training_shape()
            if images.ndim < 3 or images.shape[2] in (1, 3, 4) or (shape and shape[2] == 3):
                images = [images]  # Or else it is a batch of grey images.
        return torch.from_numpy(np.stack([self._pixels(image) for image in images]))

    def _pixels(self, image: Any) -> np.ndarray:
        """An array of the training size is taken as it is, and anything else is preprocessed."""
        shape, resize = self._training_shape(), self.preprocessing.resize
        if isinstance(image, str | os.PathLike):
            with Image.open(image) as opened:
                image = opened.copy()
        elif not isinstance(image, Image.Image):
            array = np.atleast_3d(image)
            if array.dtype != np.uint8 or array.ndim != 3 or array.shape[2] not in (1, 3, 4):
                raise InputError(
                    "Give images as paths, as PIL images, or as uint8 with axes (height, width, "
                    "channel). The classifier normalises them itself."
                )
            resize = None if shape and array.shape[:2] == shape[:2] else resize
            image = Image.fromarray(array[..., 0] if array.shape[2] == 1 else array)
        pixels = central_square(image, self.image_size)
        if resize:
            stretched = Image.fromarray(pixels).resize((resize, resize), Image.Resampling.BILINEAR)
            pixels = np.asarray(stretched)
        if crop := self.preprocessing.crop:
            top, left = (max(0, side - crop) // 2 for side in pixels.shape[:2])
            pixels = pixels[top : top + crop, left : left + crop]
        if shape and pixels.shape[:2] != shape[:2]:
            raise InputError(
                f"The classifier was trained on images of {shape[0]} × {shape[1]} pixels, and this "
                f"one has {image.height} × {image.width}. Scale or crop it as those were."
            )
        return pixels

    def _training_shape(self) -> tuple[int, ...] | None:
        """Its height, width and channels. Older run folders give it only through the sizes."""
        side, shape = self.preprocessing.crop or self.image_size, self.preprocessing.shape
        return tuple(shape) if shape else (side, side, 3) if side else None

    def _numbers(self, rows: Any) -> Tensor:
        batch = rows if isinstance(rows, Tensor) else as_features("The batch", rows)
        if batch.ndim != 2 or batch.shape[1] != self.linear.in_features:
            raise InputError(
                f"The classifier takes {self.linear.in_features} numbers per example, and not the "
                f"shape {tuple(batch.shape)}."
            )
        return self.encoder.scale(batch) if isinstance(self.encoder, Standardised) else batch
