"""Training methods, as rules for which examples a batch holds and how they are blended."""

import itertools
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

MIXUP_ALPHA = 2.0


class Epoch(NamedTuple):
    """The rows of all its batches, end to end, and where each batch lies.

    With mixup, row `i` is blended with the row half a batch away, and keeps the share `shares[i]`.
    """

    rows: np.ndarray
    shares: np.ndarray | None
    batches: list[slice]


@dataclass(frozen=True, kw_only=True)
class Method:
    """`balance` is what is drawn evenly. `pairing` is (same class, same domain)."""

    balance: Literal["classes", "mild", "groups"] | None = None
    mixup: bool = False
    pairing: tuple[bool, bool] | None = None

    @property
    def needs_domains(self) -> bool:
        """Whether it would do nothing of its own with a single domain."""
        return self.balance == "groups" or (self.pairing is not None and not self.pairing[1])

    def draw(
        self, labels: np.ndarray, domains: np.ndarray | None, size: int, rng: np.random.Generator
    ) -> Epoch:
        """Every method takes as many steps, on as many rows, as ERM."""
        domains = np.zeros_like(labels) if domains is None else domains
        if self.balance:
            order = rng.choice(len(labels), len(labels), p=self._chances(labels, domains))
        else:
            order = rng.permutation(len(labels))
        if not self.mixup:
            return Epoch(order, None, _slices(len(order), size))
        # Each pair is used from both ends. The shares are symmetric about a half, so the expected
        # loss is that of a fresh partner for every row, at half the cost of encoding.
        pairs, half = order[: len(order) // 2 * 2].reshape(-1, 2), size // 2
        if self.pairing:
            pairs[:, 1] = partners(pairs[:, 0], labels, domains, self.pairing, rng)
        whole, rest = np.split(pairs, [len(pairs) // half * half])
        rows = np.r_[whole.reshape(-1, half, 2).transpose(0, 2, 1).ravel(), rest.T.ravel()]
        shares = rng.beta(MIXUP_ALPHA, MIXUP_ALPHA, len(rows))
        return Epoch(rows, shares, _slices(len(rows), 2 * half))

    def _chances(self, labels: np.ndarray, domains: np.ndarray) -> np.ndarray:
        cells = _cells(labels, domains if self.balance == "groups" else np.zeros_like(labels))
        counts = np.bincount(cells)
        even = 1 / (len(counts) * counts[cells])
        return (even + 1 / len(labels)) / 2 if self.balance == "mild" else even


SELECTIVE = {
    "mixup-same-class-other-domain": Method(mixup=True, pairing=(True, False)),
    "mixup-other-class-same-domain": Method(mixup=True, pairing=(False, True)),
    "mixup-same-class-same-domain": Method(mixup=True, pairing=(True, True)),
    "mixup-other-class-other-domain": Method(mixup=True, pairing=(False, False)),
}
METHODS = {
    "erm": Method(),
    "class-balanced": Method(balance="classes"),
    "mildly-balanced": Method(balance="mild"),
    "group-balanced": Method(balance="groups"),
    "mixup": Method(mixup=True),
    **SELECTIVE,
}


def partners(
    rows: np.ndarray,
    labels: np.ndarray,
    domains: np.ndarray,
    pairing: tuple[bool, bool],
    rng: np.random.Generator,
) -> np.ndarray:
    """For each of `rows`, a uniform draw from all rows that fit `pairing`; itself if none does."""
    chosen, cells = rows.copy(), _cells(labels, domains)[rows]
    for cell in np.unique(cells):
        inside = cells == cell
        row = rows[inside.argmax()]
        fits = ((labels == labels[row]) == pairing[0]) & ((domains == domains[row]) == pairing[1])
        if fits.any():
            chosen[inside] = rng.choice(np.flatnonzero(fits), inside.sum())
    return chosen


def in_batches(order: np.ndarray, size: int) -> list[np.ndarray]:
    return [order[batch] for batch in _slices(len(order), size)]


def _slices(length: int, size: int) -> list[slice]:
    """A single row left over joins the batch before it: batch norm cannot train on one."""
    edges = [0, *range(size, length - 1, size), length]
    return [slice(*ends) for ends in itertools.pairwise(edges)]


def _cells(labels: np.ndarray, domains: np.ndarray) -> np.ndarray:
    """Numbers the combinations of class and domain that occur, from 0."""
    return np.unique(labels * (domains.max() + 1) + domains, return_inverse=True)[1]
