"""A backbone's features for every split, computed once and kept on disk."""

import hashlib
import itertools
import json
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import Timeout

from idood.atomic import atomic_write, room_for
from idood.data.download import cache_folder
from idood.data.split import Inputs
from idood.data.task import PinnedTask
from idood.errors import DataError
from idood.local_disk import LOW_ON_SPACE, free_space, local_path, stored_or_local
from idood.locks import locked
from idood.training.backbone import Backbone
from idood.training.device import describe
from idood.training.encoders import Encoder
from idood.training.fit import encode_into
from idood.training.pretrained import Text

FORMAT_VERSION = 1
FEATURES = "features.npz"
MAX_IN_ONE_PASS = 4


@dataclass(frozen=True)
class Features:
    """One array per split, with the time and hardware that the backbone and its features took."""

    arrays: dict[str, np.ndarray]
    seconds: float
    hardware: str


def feature_folder(task: PinnedTask, backbone: Backbone) -> Path:
    """The cache folder of one backbone, named after everything that decides its features."""
    key = json.dumps([task.digest(), *backbone.identity()], sort_keys=True)
    return _folder_named(hashlib.sha256(key.encode()).hexdigest()[:16])


def _folder_named(name: str) -> Path:
    return cache_folder() / "features" / f"v{FORMAT_VERSION}" / name


def cached_features(
    task: PinnedTask,
    backbone: Backbone,
    *,
    device: torch.device,
    progress: bool = True,
    others: Sequence[Backbone] = (),
) -> Features:
    """A backbone's features from the cache, first training it and extracting them if need be.

    The same pass over the inputs then serves those of the `others` that lack theirs.
    """

    def inputs(encoder: Encoder) -> Mapping[str, Inputs]:
        return prepared_inputs(task, backbone, encoder)

    return _cached(task, backbone, FEATURES, inputs, device, progress, others)


def further_features(
    task: PinnedTask,
    backbone: Backbone,
    key: str,
    inputs: Callable[[], Mapping[str, Inputs]],
    *,
    device: torch.device,
    progress: bool,
) -> dict[str, np.ndarray]:
    """Likewise, of other `inputs` than the task's. Those must follow from the task and `key`."""

    def prepared(encoder: Encoder) -> Mapping[str, Inputs]:
        return {name: encoder.prepare(some) for name, some in inputs().items()}

    name = f"further-{hashlib.sha256(key.encode()).hexdigest()[:16]}.npz"
    return _cached(task, backbone, name, prepared, device, progress).arrays


def prepared_inputs(task: PinnedTask, backbone: Backbone, encoder: Encoder) -> Mapping[str, Inputs]:
    """Each split's inputs as the `encoder` of `backbone` takes them. Texts are tokenised once."""

    def prepare() -> dict[str, Any]:
        return {name: encoder.prepare(split.inputs) for name, split in task.splits.items()}

    if not isinstance(encoder, Text):
        return prepare()
    file = local_path(feature_folder(task, backbone)) / "tokens.npz"
    with locked(file.with_suffix(".lock")):
        if (tokens := _read_arrays(file)) is None:
            tokens = prepare()
            with atomic_write(file) as stream:
                np.savez(stream, **tokens)
    return tokens


def has_features(task: PinnedTask, backbone: Backbone) -> bool:
    return stored_or_local(feature_folder(task, backbone) / FEATURES).exists()


def free_local_features(task: PinnedTask, backbone: Backbone) -> None:
    """Delete those that lie apart from the cache, if their disk is low on space."""
    folder = feature_folder(task, backbone)
    if local_path(folder) != folder and free_space(local_path(folder)) < LOW_ON_SPACE:
        for file in local_path(folder).glob("*.npz"):
            file.unlink(missing_ok=True)


def read_features(folder_name: str, splits: Iterable[str]) -> Features | None:
    return _read(_folder_named(folder_name) / FEATURES, splits)


def _read(file: Path, names: Iterable[str] | None = None) -> Features | None:
    for copy in dict.fromkeys([local_path(file), file]):
        if (arrays := _read_arrays(copy, names and [*names, "record"])) is not None:
            record = json.loads(arrays.pop("record").item())
            return Features(arrays, **record)
    return None


def _read_arrays(file: Path, names: Iterable[str] | None = None) -> dict[str, Any] | None:
    try:
        with file.open("rb") as source, np.load(source) as stored:
            return {name: stored[name] for name in names or stored.files}
    except (OSError, EOFError, ValueError, KeyError, RuntimeError, zipfile.BadZipFile):
        return None  # Absent or damaged (a zip file carries checksums).


def _cached(
    task: PinnedTask,
    backbone: Backbone,
    file_name: str,
    inputs: Callable[[Encoder], Mapping[str, Inputs]],
    device: torch.device,
    progress: bool,
    others: Sequence[Backbone] = (),
) -> Features:
    folder = feature_folder(task, backbone)
    with ExitStack() as stack:
        stack.enter_context(locked(local_path(folder) / "lock"))
        if found := _read(folder / file_name):
            return found
        for leftover in local_path(folder).glob(".*.partial"):
            leftover.unlink()
        encoder, training_seconds = backbone.encoder(task, folder, device, progress)
        encoders = {local_path(folder): encoder}
        for other in others:
            if len(encoders) < MAX_IN_ONE_PASS and not has_features(task, other):
                place = feature_folder(task, other)
                with suppress(Timeout, DataError):  # Its own job will wait, or report the fault.
                    stack.enter_context(locked(local_path(place) / "lock", wait=False))
                    encoders[local_path(place)] = other.encoder(task, place, device, progress)[0]

        start, arrays = time.perf_counter(), {place: dict[str, Any]() for place in encoders}
        for name, some in inputs(encoder).items():
            for place in encoders:
                shape = len(some), encoder.width
                is_own = place == local_path(folder)
                arrays[place][name] = (
                    np.empty(shape, np.float32) if is_own else _on_disk(place, shape)
                )
            targets = [one[name] for one in arrays.values()]
            shown: dict[str, Any] = {"label": f"{name} features", "progress": progress}
            encode_into(targets, list(encoders.values()), some, device=device, **shown)
        seconds = training_seconds + (time.perf_counter() - start) / len(encoders)
        hardware = describe(device, encoder.reduced_precision)
        for place, members in arrays.items():
            with atomic_write(place / file_name) as stream:
                about = json.dumps({"seconds": seconds, "hardware": hardware})
                np.savez(stream, record=about, **members)
        return Features(arrays[local_path(folder)], seconds, hardware)


def _on_disk(folder: Path, shape: tuple[int, int]) -> np.ndarray:
    """An array in a nameless file. That is written out first, so that a full disk shows now."""
    with room_for(folder), tempfile.TemporaryFile(dir=folder) as file:
        file.writelines(itertools.repeat(bytes(4 * shape[1]), shape[0]))
        file.flush()
        return np.memmap(file, np.float32, "r+", shape=shape)
