"""One split of a dataset: its inputs, its labels and its groups."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Protocol, Self

import numpy as np
from PIL import Image, ImageOps
from tqdm import tqdm

from idood.errors import DataError, check_whole_number

UNLABELLED = -1
IMAGE_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
# What a split's headline accuracy can be.
METRICS = {
    "average": "accuracy",
    "balanced": "class-balanced accuracy",
    "weighted": "accuracy with groups weighted as in training",
    "worst": "worst-group accuracy",
}


def read_image(path: Path) -> np.ndarray:
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB"))


def central_square(image: Image.Image, side: int) -> np.ndarray:
    """The upright image's central square, in colour, scaled to `side` pixels."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # Converting would clip every value above 255.
        raise ValueError(f"it has more than 8 bits a channel (mode {image.mode}); save it with 8")
    return np.asarray(ImageOps.fit(image.convert("RGB"), (side, side)))


def _read_square(folder: Path, side: int, name: str) -> np.ndarray:
    with Image.open(folder / name) as image:
        return central_square(image, side)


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
        found = {row: self.read_one(row, content) for row, content in self.contents()}
        return np.stack([found[row] for row in range(len(self))])

    def contents(self) -> Iterator[tuple[int, Any]]:
        """Each image's position and what `read` takes for it, in the order that is quickest."""
        return enumerate(self.keys)

    def read_one(self, position: int, content: Any) -> np.ndarray:
        try:
            return self.read(content)
        except (OSError, SyntaxError) as error:
            raise DataError(
                f"Image {self.keys[position]} is missing or damaged: {error}. Restore it, or move "
                "the dataset's files away to download them again."
            ) from error


class ImageSource(Protocol):
    def identity(self, names: np.ndarray) -> str:
        """Changes if those images do, and is quick to compute."""

    def files(self, names: np.ndarray) -> Iterator[tuple[int, bytes]]:
        """The position in `names` and the content of each, in any order."""


@dataclass(frozen=True)
class PackedImages(Images):
    """Images of one `shape` whose `source` is slow to read but in order. `read` takes bytes."""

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

    def read_one(self, position: int, content: Any) -> np.ndarray:
        try:
            return self.read(content)
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise self.unreadable(content, error) from error

    def check_readable(self, progress: bool) -> None:
        if self.pixels is None:
            names = tqdm(self.keys, "checking images", disable=not progress, leave=False)
            for position, name in enumerate(names):
                self.read_one(position, name)

    def unreadable(self, name: str, error: Exception) -> DataError:
        return DataError(f"Cannot read the image {self.folder / name}: {error}. Mend or remove it.")


Inputs = np.ndarray | Images
# "codes" are strings of symbols that are separated by spaces, such as a patient's diagnoses.
InputKind = Literal["images", "text", "codes", "numbers"]


@dataclass(frozen=True, kw_only=True)
class Split:
    """Examples, whose `labels` are numbers of classes, or else all `UNLABELLED`.

    `inputs` holds strings, rows of numbers, or uint8 images with axes (image, height, width,
    channel). `names` identify the examples. `domains` numbers disjoint parts, which training
    methods may use.
    `groups` holds a mask for each part that is scored by itself; these may overlap.
    `altered` counts what was cut or dropped from the user's inputs. Each key is a phrase that reads
    after its number, such as "examples that also occur in train were left out".
    """

    names: np.ndarray
    inputs: Inputs
    labels: np.ndarray
    domains: np.ndarray | None = None
    groups: Mapping[str, np.ndarray] = field(default_factory=dict)
    description: str = ""
    metric: str = "average"
    altered: Mapping[str, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def is_labelled(self) -> bool:
        return bool(self.labels[0] != UNLABELLED)

    def take(self, rows: np.ndarray, description: str = "", metric: str = "") -> "Split":
        """The rows that a mask or a list of positions picks, without the groups left empty."""
        return Split(
            names=self.names[rows],
            inputs=self.inputs[rows],
            labels=self.labels[rows],
            domains=None if self.domains is None else self.domains[rows],
            groups={name: mask[rows] for name, mask in self.groups.items() if mask[rows].any()},
            description=description or self.description,
            metric=metric or self.metric,
            altered=self.altered,
        )

    def sample(self, size: int | None, rng: np.random.Generator) -> "Split":
        """A random `size` rows, and one more for each class or group that those would miss."""
        if size is None or size >= len(self):
            return self
        order = rng.permutation(len(self))
        first_of_class = order[np.unique(self.labels[order], return_index=True)[1]]
        first_of_group = [order[mask[order].argmax()] for mask in self.groups.values()]
        rows = np.unique([*order[:size], *first_of_class, *first_of_group])
        return self.take(rows, f"{self.description} (a sample of the {len(self):,})")


def fingerprints(inputs: Inputs, progress: bool = False) -> list[bytes]:
    """A hash of each example's content."""

    def content(row: int) -> bytes:
        if isinstance(inputs, ImageFiles):
            try:
                return (inputs.folder / inputs.keys[row]).read_bytes() + b"%d" % inputs.side
            except OSError as error:
                raise inputs.unreadable(inputs.keys[row], error) from error
        example = np.asarray(inputs[np.array([row])])[0]
        if isinstance(example, str):
            return example.encode(errors="surrogatepass")
        return f"{example.dtype}{example.shape}".encode() + example.tobytes()

    rows = tqdm(range(len(inputs)), "hashing inputs", disable=not progress, delay=2, leave=False)
    return [hashlib.sha256(content(row)).digest() for row in rows]


def crossed(
    labels: np.ndarray, classes: tuple[str, ...], parts: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """A group for each class within each of `parts`, named CLASS_PART."""
    return {
        f"{name}_{part}": (labels == label) & mask
        for label, name in enumerate(classes)
        for part, mask in parts.items()
    }


def balanced_rows(
    labels: np.ndarray, rng: np.random.Generator, *, most: int | None = None
) -> np.ndarray:
    """Sorted positions of a random sample with equally many rows of each class."""
    classes, counts = np.unique(labels, return_counts=True)
    each = counts.min() if most is None else min(counts.min(), most // len(classes))
    chosen = [rng.permutation(np.flatnonzero(labels == label))[:each] for label in classes]
    return np.sort(np.concatenate(chosen))
