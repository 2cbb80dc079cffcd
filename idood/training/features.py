"""A backbone's features for every split, computed once and kept on disk."""

import hashlib
import json
import time
import zipfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from idood.atomic import atomic_write
from idood.data.download import cache_folder
from idood.data.split import Inputs
from idood.data.task import PinnedTask
from idood.local_disk import LOW_ON_SPACE, free_space, local_path, stored_or_local
from idood.locks import locked
from idood.training.backbone import Backbone
from idood.training.device import describe
from idood.training.encoders import Encoder, encode
from idood.training.models import same_weights
from idood.training.pretrained import Text

FORMAT_VERSION = 1
FEATURES = "features.npz"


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
    task: PinnedTask, backbone: Backbone, *, device: torch.device, progress: bool = True
) -> CachedFeatures:
    """A backbone's features from the cache, first training it and extracting them if need be."""
    inputs = partial(prepared_inputs, task, backbone)
    return _cached(task, backbone, FEATURES, inputs, device, progress)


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
) -> CachedFeatures:
    folder = feature_folder(task, backbone)
    local, fingerprint = local_path(folder), backbone.model.fingerprint if backbone.model else None
    with locked(local / "lock"):
        if found := _read(folder / file_name, fingerprint):
            return found
        for leftover in local.glob(".*.partial"):
            leftover.unlink()
        encoder, training_seconds = backbone.encoder(task, folder, device, progress)
        start = time.perf_counter()
        arrays: dict[str, Any] = {
            name: encode(encoder, rows, device=device, label=f"{name} features", progress=progress)
            for name, rows in inputs(encoder).items()
        }
        seconds = training_seconds + time.perf_counter() - start
        hardware = describe(device, encoder.reduced_precision)
        record = {"seconds": seconds, "hardware": hardware, "fingerprint": fingerprint}
        with atomic_write(local / file_name) as stream:
            np.savez(stream, record=json.dumps(record), **arrays)
        return CachedFeatures(arrays, seconds, hardware)
