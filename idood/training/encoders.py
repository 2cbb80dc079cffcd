"""The encoders, which turn images, codes or numbers into features. See also `pretrained`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from idood.data.split import Inputs
from idood.errors import DivergenceError
from idood.training.device import autocast, load, memory_format
from idood.training.methods import in_batches
from idood.training.pace import counted

IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Encoder(nn.Module):
    """Passes features through. Subclasses compute them, and set `width`."""

    width: int
    blends_inputs = False  # Mixup blends pixels, but the features of text and codes.
    reduced_precision = False

    def prepare(self, inputs: Inputs) -> Inputs:
        """A split's inputs as numbers, from which batches are taken."""
        return inputs

    def move_to(self, device: torch.device) -> "Encoder":
        return self.to(device)

    def forward(self, batch: Tensor) -> Tensor:
        return batch


class Pixels(Encoder):
    """Takes images with axes (image, height, width, channel), of one channel or three.

    They are resized only if the `body` takes no other size than `fixed_side`.
    """

    blends_inputs = reduced_precision = True
    mean: Tensor
    deviation: Tensor

    def __init__(
        self,
        body: nn.Module,
        width: int,
        mean: Sequence[float] = IMAGENET_MEAN,
        deviation: Sequence[float] = IMAGENET_DEVIATION,
        fixed_side: int | None = None,
    ) -> None:
        super().__init__()
        self.body, self.width = body.to(memory_format=torch.channels_last), width
        self.fixed_side = fixed_side
        self.register_buffer("mean", torch.tensor(mean), persistent=False)
        self.register_buffer("deviation", torch.tensor(deviation), persistent=False)

    def move_to(self, device: torch.device) -> Encoder:
        self.body.to(memory_format=memory_format(device))
        return self.to(device)

    def forward(self, batch: Tensor) -> Tensor:
        pixels = (batch.float() / 255 - self.mean) / self.deviation
        pixels = pixels.permute(0, 3, 1, 2).contiguous(memory_format=memory_format(batch.device))
        if self.fixed_side and pixels.shape[2:] != (self.fixed_side, self.fixed_side):
            pixels = nn.functional.interpolate(pixels, self.fixed_side, mode="bilinear")
        return self.body(pixels)


class Bag(Encoder):
    """The sum of an embedding for each code. Codes not seen in training add nothing."""

    width = 64

    @staticmethod
    def summarise(train: Inputs) -> dict[str, Any]:
        return {"codes": sorted({code for bag in np.asarray(train) for code in bag.split()})}

    def __init__(self, codes: list[str]) -> None:
        super().__init__()
        self.numbers = {code: number for number, code in enumerate(codes, 1)}
        self.body = nn.EmbeddingBag(len(codes) + 1, self.width, mode="sum", padding_idx=0)
        nn.init.normal_(self.body.weight[1:], std=0.02)

    def prepare(self, inputs: Inputs) -> Inputs:
        bags = [bag.split() for bag in np.asarray(inputs)]
        numbers = np.zeros((len(bags), max(1, *map(len, bags))), np.int32)
        for row, codes in enumerate(bags):
            numbers[row, : len(codes)] = [self.numbers.get(code, 0) for code in codes]
        return numbers

    def forward(self, batch: Tensor) -> Tensor:
        if batch.device.type == "mps":  # Older versions of torch have no EmbeddingBag there.
            return nn.functional.embedding(batch, self.body.weight, padding_idx=0).sum(dim=1)
        return self.body(batch)


class Standardised(Encoder):
    """Numbers, scaled to mean 0 and deviation 1 on the training set."""

    @staticmethod
    def summarise(train: Any, floor: float = 0.0) -> dict[str, Any]:
        """No deviation counts as less than `floor` times their mean."""
        values = np.asarray(train.double() if isinstance(train, Tensor) else train)
        mean, deviation = values.mean(axis=0, dtype=float), values.std(axis=0, dtype=float)
        deviation = np.where(np.ptp(values, axis=0) > 0, deviation, 0)  # Or else it is rounding.
        deviation = np.maximum(deviation, floor * deviation.mean())
        # Nothing is learned about a constant column, so without a floor it is scaled away.
        deviation = np.where(deviation > 0, deviation, 1 if floor else np.finfo(np.float32).max)
        return {"mean": mean.tolist(), "deviation": deviation.tolist()}

    def __init__(self, mean: list[float], deviation: list[float]) -> None:
        super().__init__()
        self.mean, self.deviation, self.width = mean, deviation, len(mean)

    def scale(self, batch: Tensor) -> Tensor:
        """In float32, but a large offset is taken off float64 numbers before they are rounded."""
        batch = batch if batch.dtype == torch.float64 else batch.float()
        return ((batch - batch.new_tensor(self.mean)) / batch.new_tensor(self.deviation)).float()

    def prepare(self, inputs: Inputs) -> Inputs:
        return self.scale(torch.tensor(np.asarray(inputs))).numpy()


def yearbook_cnn() -> Encoder:
    blocks: list[nn.Module] = []
    for channels in (3, 32, 32, 32):
        convolution = nn.Conv2d(channels, 32, 3, padding=1)
        # Pooling and ReLU commute, and this order leaves ReLU a quarter of the pixels.
        blocks += [convolution, nn.BatchNorm2d(32), nn.MaxPool2d(2), nn.ReLU()]
    return Pixels(nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten()), 32)


@torch.no_grad()
def encode(
    encoder: Encoder, inputs: Inputs, *, device: torch.device, label: str, progress: bool = True
) -> np.ndarray:
    """The float32 features of every row of prepared `inputs`."""
    encoder.move_to(device).eval()
    size = 1024  # Many texts at once can be sorted by length.
    if isinstance(encoder, Pixels):
        size = 32 if device.type == "cpu" else 256  # Only a few images fit a processor's cache.
    batches = in_batches(np.arange(len(inputs)), size)
    units = len(inputs) / len(batches)
    loaded = zip(batches, load(inputs, batches, device), strict=True)
    bar = counted(loaded, "encoding", label, progress=progress, total=len(batches), units=units)
    features = np.empty((len(inputs), encoder.width), np.float32)
    with autocast(device, encoder.reduced_precision):
        for rows, batch in bar:
            features[rows] = encoded = encoder(batch).float().cpu().numpy()
            if not np.isfinite(encoded).all():
                raise DivergenceError(
                    f"The encoder gave NaN or infinity for {label}. Check its weights, or try "
                    "--device cpu, which never computes in float16."
                )
    return features
