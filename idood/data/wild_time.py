"""Wild-Time's arXiv and Yearbook datasets, with all years before the split pooled for training."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gdown
import h5py
import numpy as np
import pooch

from idood.data.download import download, download_target, find_local, reading
from idood.data.periods import early_and_late, year_groups
from idood.data.split import InputKind, Split
from idood.data.task import PinnedTask

DRIVE = "https://drive.google.com/uc?id="


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """`checksum` is the HDF5 file's BLAKE2b, as the wild-time-data package publishes it."""

    name: str
    title: str
    noun: str
    input_kind: InputKind
    classes: tuple[str, ...]
    first_ood_year: int
    years_per_group: int
    hdf5_fields: tuple[str, str]
    pickle_fields: tuple[str, str]
    drive_id: str
    checksum: str

    def load(self, *, progress: bool = True) -> PinnedTask:
        path = (
            find_local(f"wild-time/{self.name}.hdf5", _is_whole)
            or find_local(f"wild-time/{self.name}.pkl")
            or self._download(progress)
        )
        with reading(path, f"Move it away, and {self.name}.hdf5 will be downloaded."):
            blocks = list(self._hdf5(path) if path.suffix == ".hdf5" else self._pickle(path))
            years, held_out, inputs, labels = map(np.concatenate, zip(*blocks, strict=True))
        periods = (years - self.first_ood_year) // self.years_per_group
        whole = Split(
            names=np.arange(len(years)).astype(str).astype(object),
            inputs=inputs,
            labels=labels,
            domains=periods - periods.min(),
            groups=year_groups(years, periods),
        )
        splits = early_and_late(
            whole,
            periods >= 0,
            held_out=held_out,
            early_name=f"{self.noun} from before {self.first_ood_year}",
            late_name=f"{self.noun} from {self.first_ood_year} on",
        )
        digest = pooch.file_hash(path, alg="blake2b")
        task = PinnedTask(self.title, self.classes, splits, self.input_kind, digest)
        if path.suffix == ".hdf5" and digest != self.checksum:
            return task.flagged("its file has another checksum")
        return task

    def _hdf5(self, path: Path) -> Iterator[tuple[np.ndarray, ...]]:
        with h5py.File(path) as file:
            for year in sorted(file, key=int):
                for part in ("train", "test"):
                    arrays = (file[year][part][field][()] for field in self.hdf5_fields)
                    yield _block(int(year), part == "test", *arrays)

    def _pickle(self, path: Path) -> Iterator[tuple[np.ndarray, ...]]:
        with path.open("rb") as stream:
            content = _ArraysOnly(stream).load()
        for year in sorted(content):
            for part in (0, 1):  # Part 2 repeats both.
                arrays = (content[year][part][field] for field in self.pickle_fields)
                yield _block(int(year), part == 1, *arrays)

    def _download(self, progress: bool) -> Path:
        def from_drive(url: str, path: Path) -> None:
            gdown.download(url, str(path), quiet=not progress, resume=True, use_cookies=False)

        target = download_target(f"wild-time/{self.name}.hdf5")
        checksum = f"blake2b:{self.checksum}"
        return download(DRIVE + self.drive_id, target, checksum=checksum, resumable=from_drive)


def _block(year: int, held_out: bool, inputs: Any, labels: Any) -> tuple[np.ndarray, ...]:
    if len(inputs) != len(labels):
        raise ValueError(f"{year} has {len(inputs)} inputs for {len(labels)} labels")
    if len(inputs) and isinstance(inputs[0], str | bytes):
        inputs = np.array([x.decode() if isinstance(x, bytes) else str(x) for x in inputs], object)
    else:
        inputs = np.asarray(inputs)
        if inputs.dtype.kind == "f":
            inputs = np.rint(255 * inputs if inputs.max(initial=0) <= 1 else inputs)
        if inputs.ndim == 3 or inputs.shape[1:2] == (1,):
            inputs = inputs.reshape(len(inputs), *inputs.shape[-2:], 1)
        inputs = inputs.astype(np.uint8)
    labels = np.asarray(labels, np.int64).ravel()
    return np.full(len(labels), year), np.full(len(labels), held_out), inputs, labels


def _is_whole(path: Path) -> bool:
    """HDF5 records its own length, so a file that was cut short does not open."""
    try:
        with h5py.File(path):
            return True
    except OSError:
        return False


class _ArraysOnly(pickle.Unpickler):
    """Builds NumPy arrays and plain containers, and runs nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        if (module.replace("._core", ".core"), name) not in {
            ("numpy", "dtype"),
            ("numpy", "ndarray"),
            ("numpy.core.multiarray", "_reconstruct"),
            ("numpy.core.multiarray", "scalar"),
            ("numpy.core.numeric", "_frombuffer"),
            ("builtins", "dict"),
            ("builtins", "list"),
            ("collections", "defaultdict"),
        }:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, and only arrays are loaded")
        return super().find_class(module, name)


ARXIV = Dataset(
    name="arxiv",
    title="Wild-Time arXiv",
    noun="titles",
    input_kind="text",
    classes=tuple(f"category_{number}" for number in range(172)),
    first_ood_year=2017,
    years_per_group=1,
    hdf5_fields=("text", "labels"),
    pickle_fields=("title", "category"),
    drive_id="1dlYnA-C_4aHRLcjwNhrz768VkQ7E5Jn6",
    checksum="b6f2939f550188619f3b5850496909e81b89b132762fc3d6079d7f194acb0181"
    "c29a119009677221eaac25c234f962394a1ad125cb9e6f1d71ee23889623b1e7",
)
YEARBOOK = Dataset(
    name="yearbook",
    title="Wild-Time Yearbook",
    noun="portraits",
    input_kind="images",
    classes=("male", "female"),
    first_ood_year=1971,
    years_per_group=5,
    hdf5_fields=("images", "labels"),
    pickle_fields=("images", "labels"),
    drive_id="16lPT5DS3tz0XWnBuP8C-8zBnK0bwK7eX",
    checksum="5199f73c0935b9ae874e0b5bfd444379a7993d7b58b948d591925e42a0dfdd84"
    "db6e940ff5e42409afd682da986feac88fe66e37d5c04dcfd3bec9c8b5354243",
)
