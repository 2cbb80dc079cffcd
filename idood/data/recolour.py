"""Giving patches the stain of another set of patches, by degrees, with no use of labels."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import sqrtm

from idood.data.images import Images
from idood.data.split import Inputs
from idood.data.stain import OPTICAL_DENSITY, TISSUE_DENSITY


@dataclass(frozen=True)
class Recolouring:
    """An affine map of each tissue pixel's optical density."""

    matrix: np.ndarray
    offset: np.ndarray

    @classmethod
    def between(cls, source: Inputs, target: Inputs) -> "Recolouring":
        """Of the maps that match the mean and covariance, the one that moves colours least."""
        (mean, covariance), (new_mean, new_covariance) = map(tissue_moments, (source, target))
        root = sqrtm(covariance).real
        inverse = np.linalg.inv(root)
        matrix = inverse @ sqrtm(root @ new_covariance @ root).real @ inverse
        return cls(matrix, new_mean - mean @ matrix)

    def of_image(self, image: np.ndarray, degree: float) -> np.ndarray:
        """`degree` runs from 0, no change, to 1. The change fades out towards bare glass."""
        density = OPTICAL_DENSITY[image]
        is_tissue = np.clip(2 * density.mean(axis=-1, keepdims=True) / TISSUE_DENSITY - 1, 0, 1)
        density = density + degree * is_tissue * (density @ self.matrix + self.offset - density)
        return np.clip(256 * np.exp(-density) - 1, 0, 255).round().astype(np.uint8)

    def of_images(self, images: Inputs, degree: float) -> Images:
        return Images(partial(self._read, images, degree), np.arange(len(images)))

    def _read(self, images: Inputs, degree: float, row: int) -> np.ndarray:
        return self.of_image(np.asarray(images[np.array([row])])[0], degree)


def tissue_moments(images: Inputs) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of the optical density of all tissue pixels."""
    count, total, products = 0, np.zeros(3), np.zeros((3, 3))
    for row in range(len(images)):
        density = OPTICAL_DENSITY[np.asarray(images[np.array([row])]).reshape(-1, 3)]
        tissue = density[density.mean(axis=1) > TISSUE_DENSITY]
        count += len(tissue)
        total += tissue.sum(axis=0)
        products += tissue.T @ tissue
    mean = total / count
    return mean, products / count - np.outer(mean, mean)
