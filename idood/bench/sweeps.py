"""Timing whole sweeps of heads on random features, scoring included."""

import tempfile
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
from tqdm import trange

from idood.data import wilds_images
from idood.training.device import one_thread
from idood.training.own_features import train_heads

CAMELYON17 = wilds_images.CAMELYON17.rows
WIDTH = 1_024
OPTIONS: dict[str, Any] = {"batch_size": 256, "shared_order": True}


def full_sweep(
    device: torch.device,
    *,
    backbones: int = 10,
    sizes: dict[str, int] = CAMELYON17,
    options: dict[str, Any] = OPTIONS,
) -> dict[str, Any]:
    """The paper's 25,000 models. Making each backbone's random features is not timed."""
    rng, seconds, models = np.random.default_rng(0), 0.0, 0
    arrays = {name: np.empty((rows, WIDTH), np.float32) for name, rows in sizes.items()}
    with peak_memory(psutil.Process()) as peak:
        for _ in trange(backbones, desc="backbones"):
            splits: dict[str, Any] = {name: _fill(array, rng) for name, array in arrays.items()}
            start = time.perf_counter()
            models += _models_trained(**splits, **options, device=device, progress=False)
            seconds += time.perf_counter() - start
    return {"rows": sizes, **options, "models": models, "seconds": seconds, **peak}


def one_job(device: torch.device, *, sizes: dict[str, int] = CAMELYON17) -> dict[str, Any]:
    """One backbone's heads as `idood run camelyon17` trains them: its settings, and one thread."""
    with one_thread():
        return full_sweep(device, backbones=1, sizes=sizes, options={}) | {"threads": 1}


def scaling(
    device: torch.device, *, sizes: tuple[int, ...] = (75_000, 150_000, 300_000, 600_000)
) -> dict[str, Any]:
    """One epoch on memory-mapped features, with 2,000 rows to score."""
    rng, found = np.random.default_rng(0), {}
    test = _fill(np.empty((1_000, WIDTH), np.float32), rng)
    with tempfile.TemporaryDirectory() as folder:
        shape = (max(sizes), WIDTH)
        features, labels = _fill(np.memmap(Path(folder, "x"), np.float32, "w+", shape=shape), rng)
        features.flush()  # type: ignore[attr-defined]
        for rows in (sizes[0], *sizes):  # The first pass warms up.
            with peak_memory(psutil.Process()) as peak:
                start, train = time.perf_counter(), (features[:rows], labels[:rows])
                _models_trained(train=train, id=test, ood=test, epochs=1, device=device, **OPTIONS)
                seconds = time.perf_counter() - start
            size = {"features_gb": rows * WIDTH * 4 / 1e9, "own_gb": peak["own_gb"]}
            found[f"{rows} rows"] = {"seconds": seconds, **size}
        del features, train  # Windows cannot remove a mapped file.
    return found


@contextmanager
def peak_memory(process: psutil.Process) -> Iterator[dict[str, float]]:
    """Peak resident memory. `own_gb` leaves out pages of files, which the system can take back."""
    peak, done = {"peak_gb": 0.0, "own_gb": 0.0}, threading.Event()

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            while True:
                memory = process.memory_info()
                own = memory.rss - getattr(memory, "shared", 0)
                for name, size in zip(peak, (memory.rss, own), strict=True):
                    peak[name] = max(peak[name], size / 1e9)
                if done.wait(0.05):
                    return

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield peak
    finally:
        done.set()


def _models_trained(**arguments: Any) -> int:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Training may have failed")  # Only the time counts.
        return len(train_heads(**arguments))


def _fill(features: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    rng.standard_normal(dtype=np.float32, out=features)
    return features, features[:, :8].sum(axis=1) > 0
