"""Stain groups of H&E patches, inferred from colour alone and never from labels."""

import numpy as np
from sklearn.mixture import GaussianMixture

TISSUE_DENSITY = 0.25
MIN_TISSUE = 0.10
MIN_POSTERIOR = 0.9

OPTICAL_DENSITY = -np.log((np.arange(256) + 1) / 256)


def colour_shares(image: np.ndarray) -> np.ndarray:
    """The red, green and blue shares of the tissue's optical density; NaN if nearly empty."""
    density = OPTICAL_DENSITY[image.reshape(-1, 3)]
    tissue = density.mean(axis=1) > TISSUE_DENSITY
    if tissue.mean() < MIN_TISSUE:
        return np.full(3, np.nan)
    mean = density[tissue].mean(axis=0)
    return mean / mean.sum()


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
