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
from idood.training.encoders import Encoder, encode_into
from idood.training.models import same_weights
from idood.training.pretrained import Text

FORMAT_VERSION = 1
FEATURES = "features.npz"
MAX_IN_ONE_PASS = 4


@dataclass(frozen=True)
class CachedFeatures:
    """An array for each split, with the time and hardware that it and its backbone took."""

    arrays: dict[str, np.ndarray]
    seconds: float
    hardware: str


def cache_key(data_digest: str, backbone: Backbone) -> str:
    """A hash of everything that decides the features."""
    identity = json.dumps([data_digest, *backbone.identity()], sort_keys=True)
    return hashlib.sha256(identity.encode()).hexdigest()[:16]


def feature_folder(task: PinnedTask, backbone: Backbone) -> Path:
    return _folder_named(cache_key(task.digest(), backbone))


def _folder_named(name: str) -> Path:
    return cache_folder() / "features" / f"v{FORMAT_VERSION}" / name


def cached_features(
    task: PinnedTask,
    backbone: Backbone,
    *,
    device: torch.device,
    progress: bool = True,
    others: Sequence[Backbone] = (),
) -> CachedFeatures:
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
        return {name: encoder.prepare(examples) for name, examples in inputs().items()}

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


def read_features(
    folder_name: str, split: str, fingerprint: list[float] | None
) -> np.ndarray | None:
    found = _read(_folder_named(folder_name) / FEATURES, fingerprint, [split, "record"])
    return found.arrays[split] if found else None


def _read(
    file: Path, fingerprint: list[float] | None, names: Iterable[str] | None = None
) -> CachedFeatures | None:
    """None if the file is absent or damaged, or was made by other weights of the same name."""
    for copy in dict.fromkeys([local_path(file), file]):
        if (arrays := _read_arrays(copy, names)) is not None:
            record = json.loads(arrays.pop("record").item())
            if same_weights(record.get("fingerprint"), fingerprint):
                return CachedFeatures(arrays, record["seconds"], record["hardware"])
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
) -> CachedFeatures:
    folder = feature_folder(task, backbone)
    local, fingerprint = local_path(folder), backbone.model.fingerprint if backbone.model else None
    with ExitStack() as stack:
        stack.enter_context(locked(local / "lock"))
        if found := _read(folder / file_name, fingerprint):
            return found
        for leftover in local.glob(".*.partial"):
            leftover.unlink()
        encoder, training_seconds = backbone.encoder(task, folder, device, progress)
        encoders = {local: encoder}
        for other in others:
            if len(encoders) < MAX_IN_ONE_PASS and not has_features(task, other):
                place = feature_folder(task, other)
                with suppress(Timeout, DataError):  # Its own job will wait, or report the fault.
                    stack.enter_context(locked(local_path(place) / "lock", wait=False))
                    encoders[local_path(place)] = other.encoder(task, place, device, progress)[0]

        start, arrays = time.perf_counter(), {place: dict[str, Any]() for place in encoders}
        for split, examples in inputs(encoder).items():
            shape = len(examples), encoder.width
            for place, by_split in arrays.items():
                is_own = place == local
                by_split[split] = np.empty(shape, np.float32) if is_own else _on_disk(place, shape)
            targets = [by_split[split] for by_split in arrays.values()]
            shown: dict[str, Any] = {"label": f"{split} features", "progress": progress}
            encode_into(targets, list(encoders.values()), examples, device=device, **shown)
        seconds = training_seconds + (time.perf_counter() - start) / len(encoders)
        hardware = describe(device, encoder.reduced_precision)
        record = {"seconds": seconds, "hardware": hardware, "fingerprint": fingerprint}
        for place, by_split in arrays.items():
            with atomic_write(place / file_name) as stream:
                np.savez(stream, record=json.dumps(record), **by_split)
        return CachedFeatures(arrays[local], seconds, hardware)


def _on_disk(folder: Path, shape: tuple[int, int]) -> np.ndarray:
    """An array in a nameless file. That is written out first, so that a full disk shows now."""
    with room_for(folder), tempfile.TemporaryFile(dir=folder) as file:
        file.writelines(itertools.repeat(bytes(4 * shape[1]), shape[0]))
        file.flush()
        return np.memmap(file, np.float32, "r+", shape=shape)
