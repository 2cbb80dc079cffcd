"""Bringing batches of inputs to the device, and augmenting them there."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from idood.data.images import Images
from idood.data.split import Inputs

READ_AHEAD = 4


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


def flipped_and_turned(images: Tensor) -> Tensor:
    """Each of (image, height, width, channel) under one of the square's eight symmetries."""
    draws = torch.rand(3, len(images), 1, 1, 1, device=images.device) < 0.5
    images = torch.where(draws[0], images.flip(1), images)
    images = torch.where(draws[1], images.flip(2), images)
    return torch.where(draws[2], images.transpose(1, 2), images)
