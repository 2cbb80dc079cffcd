"""Choosing the device, precision and threads, describing them, and bringing batches there."""

import functools
import os
import platform
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from idood.data.images import Images
from idood.data.split import Inputs
from idood.errors import InputError

READ_AHEAD = 4


def pick_device(device: str | torch.device = "auto") -> torch.device:
    """The named device; for "auto", the first available of CUDA, MPS and the CPU."""
    name = str(device)
    available = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if available:
        available.insert(0, "cuda")
    if torch.backends.mps.is_available():
        available.append("mps")
    available.append("cpu")
    if name not in ("auto", *available):
        raise InputError(f"There is no device {name!r} here. Use auto, {', '.join(available)}.")
    return torch.device(available[0] if name == "auto" else name)


def precision(device: torch.device) -> torch.dtype:
    """The narrowest type that the hardware computes in. Emulating one is slower than float32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    native = device.type == "cpu" and "avx512_bf16" in _cpuinfo("flags").split()
    return torch.bfloat16 if native else torch.float32


def memory_format(device: torch.device) -> torch.memory_format:
    """Channels last is faster, but on MPS, torch has long got batch norm's gradient wrong in it."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def autocast(device: torch.device, enabled: bool = True) -> AbstractContextManager[object]:
    """A context that computes in the device's `precision`."""
    if not enabled or precision(device) == torch.float32:
        return nullcontext()
    return torch.autocast(device.type, dtype=precision(device))


@contextmanager
def one_thread() -> Iterator[None]:
    """Sums split over threads round differently, and results must not depend on the worker."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1, user_api="blas"):
            yield
    finally:
        torch.set_num_threads(threads)


def to_device(values: np.ndarray, device: torch.device) -> Tensor:
    """CUDA takes its copy at once, and need not finish its earlier work first."""
    return torch.from_numpy(values).to(device, non_blocking=device.type == "cuda")


def load(inputs: Inputs, batches: Sequence[np.ndarray], device: torch.device) -> Iterator[Tensor]:
    """The rows of each batch. Images are read ahead, by threads: a Dask worker may not fork."""

    def read(rows: np.ndarray) -> np.ndarray:
        return np.asarray(inputs[rows])

    if not isinstance(inputs, Images):
        yield from (to_device(read(rows), device) for rows in batches)
        return
    with ThreadPoolExecutor(1 if device.type == "cpu" else 2) as pool:
        ahead: deque[Future[np.ndarray]] = deque()
        for rows in batches:
            ahead.append(pool.submit(read, rows))
            if len(ahead) > READ_AHEAD:
                yield to_device(ahead.popleft().result(), device)
        while ahead:
            yield to_device(ahead.popleft().result(), device)


def describe(device: torch.device, reduced_precision: bool = False) -> str:
    if reduced_precision:
        return f"{describe(device)}, {str(precision(device)).removeprefix('torch.')}"
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    processor = _cpuinfo("model name") or platform.processor() or platform.machine()
    if device.type == "mps":
        return f"{processor} (MPS)"
    return f"{processor}, {torch.get_num_threads()} of {os.cpu_count()} cores"


@functools.cache
def _cpuinfo(field: str) -> str:
    source = Path("/proc/cpuinfo")
    lines = source.read_text().splitlines() if source.exists() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(field)), "")
