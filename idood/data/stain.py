"""The stain of H&E patches: grouping and recolouring them by colour alone, and never by label."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import sqrtm
from sklearn.mixture import GaussianMixture

from idood.data.images import Images
from idood.data.split import Inputs

TISSUE_DENSITY = 0.25
MIN_TISSUE = 0.10
MIN_POSTERIOR = 0.9

OPTICAL_DENSITY = -np.log((np.arange(256) + 1) / 256)


def colour_shares(image: np.ndarray) -> np.ndarray:
    """The red, green and blue shares of the tissue's optical density; NaN if nearly empty."""
    density = OPTICAL_DENSITY.take(image.reshape(-1, 3))
    # Matrix products are several times faster here than sums along an axis.
    is_tissue = density @ np.ones(3) / 3 > TISSUE_DENSITY
    if is_tissue.mean() < MIN_TISSUE:
        return np.full(3, np.nan)
    total = is_tissue @ density
    return total / total.sum()


def stain_groups(shares: np.ndarray, *, fit_on: np.ndarray) -> np.ndarray:
    """Label each row of `shares` "pink", "purple", or "" where it is empty or in between.

    A two-component Gaussian mixture is fitted to the green and blue shares of the rows that the
    mask `fit_on` marks. Purple tissue absorbs less blue, which tells the components apart.
    """
    has_tissue = ~np.isnan(shares[:, 0])
    mixture = GaussianMixture(2, random_state=0).fit(shares[has_tissue & fit_on, 1:])
    purple = mixture.predict_proba(shares[has_tissue, 1:])[:, mixture.means_[:, 1].argmin()]
    groups = np.full(len(shares), "", dtype=object)
    groups[has_tissue] = np.select(
        [purple > MIN_POSTERIOR, 1 - purple > MIN_POSTERIOR], ["purple", "pink"], ""
    )
    return groups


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
