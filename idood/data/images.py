"""Reading an image, and sets of images that are read only when a batch needs them."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import IO, Any, Protocol, Self

import numpy as np
from PIL import Image, ImageOps
from tqdm import tqdm

from idood.errors import DataError, check_whole_number

IMAGE_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
NEARLY_WHITE = 230
MAX_CROPPED_SHARE = 0.4
FLATTENED = "transparent images were put on a plain background"
CROPPED = f"images lost over {MAX_CROPPED_SHARE:.0%} of their area to the square crop"


def read_image(file: Path | IO[bytes]) -> np.ndarray:
    """The pixels of a built-in dataset's image, exactly as they are stored."""
    with Image.open(file) as image:
        return np.asarray(image.convert("RGB"))


def central_square(image: Image.Image, side: int | None) -> np.ndarray:
    """A user's image as training and prediction both see it: upright, opaque and in colour.

    Its central square is scaled to `side` pixels. Without a `side`, it keeps its size.
    """
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # Converting would clip every value above 255.
        raise ValueError(f"it has more than 8 bits a channel (mode {image.mode}); save it with 8")
    image = (_on_background(image) if image.has_transparency_data else image).convert("RGB")
    return np.asarray(ImageOps.fit(image, (side, side)) if side else image)


def _on_background(image: Image.Image) -> Image.Image:
    """Put the image on white, or on black if it is so light that white would hide it."""
    # Pillow converts premultiplied grey only to LA.
    image = (image.convert("LA") if image.mode == "La" else image).convert("RGBA")
    grey, alpha = np.asarray(image.convert("LA"), float).T
    is_light = (grey * alpha).sum() > NEARLY_WHITE * alpha.sum()
    background = Image.new("RGBA", image.size, "black" if is_light else "white")
    return Image.alpha_composite(background, image)


@dataclass(frozen=True)
class Images:
    """Stands in for an array of images, and reads them only when `np.asarray` asks.

    Once they are decoded, image `i` is `pixels[places[i]]`.
    """

    read: Callable[[Any], np.ndarray]
    keys: np.ndarray
    pixels: np.ndarray | None = field(default=None, kw_only=True)
    places: np.ndarray | None = field(default=None, kw_only=True)

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: np.ndarray) -> Self:
        places = None if self.places is None else self.places[rows]
        return replace(self, keys=self.keys[rows], places=places)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if self.pixels is not None:
            return np.asarray(self.pixels)[self.places]
        found = {row: self.read_row(row, content) for row, content in self.contents()}
        return np.stack([found[row] for row in range(len(self))])

    def contents(self) -> Iterator[tuple[int, Any]]:
        """Each image's row and what `read` takes for it, in the order that is quickest."""
        return enumerate(self.keys)

    def read_row(self, row: int, content: Any) -> np.ndarray:
        with self.reading(self.keys[row]):
            return self.read(content)

    @contextmanager
    def reading(self, key: Any) -> Iterator[None]:
        """Name the image in any error that reading it raises."""
        try:
            yield
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise DataError(self._unreadable(key, error)) from error

    def _unreadable(self, key: Any, error: Exception) -> str:
        return (
            f"Image {key} is missing or damaged: {error}. Restore it, or move the dataset's files "
            "away to download them again."
        )


class ImageSource(Protocol):
    def identity(self, names: np.ndarray) -> str:
        """A string that changes if those images do, and is quick to compute."""

    def files(self, names: np.ndarray) -> Iterator[tuple[int, bytes]]:
        """Each image's position in `names` and its file's content, in any order."""


@dataclass(frozen=True)
class PackedImages(Images):
    """Images of one `shape`, from a `source` that is best read in order. `read` takes bytes."""

    source: ImageSource
    shape: tuple[int, int, int]

    def contents(self) -> Iterator[tuple[int, Any]]:
        return self.source.files(self.keys)


@dataclass(frozen=True)
class ImageFiles(Images):
    """A user's own images. The keys are their paths from `folder`."""

    folder: Path
    side: int

    @classmethod
    def under(cls, folder: Path, paths: np.ndarray, side: int) -> "ImageFiles":
        check_whole_number("image_size", side, least=1)
        return cls(partial(_read_square, folder, side), paths, folder, int(side))

    def check_readable(self, progress: bool) -> None:
        if self.pixels is None:
            paths = tqdm(self.keys, "checking images", disable=not progress, leave=False)
            for row, path in enumerate(paths):
                self.read_row(row, path)

    def count_altered(self, progress: bool) -> Counter[str]:
        """Count the images that `central_square` flattens, and those that it crops heavily."""
        counts = Counter[str]()
        for path in tqdm(self.keys, "measuring images", disable=not progress, delay=2, leave=False):
            with self.reading(path), Image.open(self.folder / path) as image:
                counts[CROPPED] += min(image.size) < (1 - MAX_CROPPED_SHARE) * max(image.size)
                if image.has_transparency_data:
                    counts[FLATTENED] += bool(np.asarray(image.convert("RGBA"))[..., 3].min() < 255)
        return +counts

    def _unreadable(self, key: Any, error: Exception) -> str:
        return f"Cannot read the image {self.folder / key}: {error}. Replace or remove it."


def _read_square(folder: Path, side: int, path: str) -> np.ndarray:
    with Image.open(folder / path) as image:
        return central_square(image, side)
