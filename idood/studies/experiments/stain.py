"""What do the models along the front rely on? Recolour the patches, and project the stain out."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from idood.data.images import Images
from idood.data.stain import Recolouring
from idood.results.identity import stored_form
from idood.results.schema import HEAD_METHODS
from idood.studies.experiments.frozen import Frozen, Heads
from idood.training.ridge import ridge_path

FULLY_RECOLOURED = "recoloured_100"


@dataclass(frozen=True, kw_only=True)
class Recoloured:
    """Adds recoloured copies of held-out ID patches to a task, as further splits.

    Samples of `train` and of the split `towards` give the colours, and no label is read.
    """

    towards: str
    percentages: tuple[int, ...]
    colour_rows: int
    id_rows: int

    def added_to(self, frozen: Frozen) -> tuple[Frozen, Tensor]:
        """With the splits `recoloured_PERCENT`; and how some training patches' features change."""
        splits, rng = frozen.task.splits, np.random.default_rng(0)
        source, target, held_out = (
            np.sort(rng.permutation(len(splits[name]))[:size])
            for name, size in (
                ("train", self.colour_rows),
                (self.towards, self.colour_rows),
                ("id", self.id_rows),
            )
        )
        sample, train = splits["id"].take(held_out), splits["train"].inputs[source]

        def images() -> dict[str, Images]:
            colours = Recolouring.between(train, splits[self.towards].inputs[target])
            return {"train": colours.of_images(train, 1)} | {
                f"recoloured_{percent}": colours.of_images(sample.inputs, percent / 100)
                for percent in self.percentages
            }

        original = frozen.features
        found = frozen.further_features(json.dumps(stored_form(self)), images)
        added = {name: original["id"].new_tensor(values) for name, values in found.items()}
        changes = added.pop("train") - original["train"][source]
        added["recoloured_0"] = original["id"][held_out]
        task = replace(frozen.task, splits={**splits, **dict.fromkeys(added, sample)})
        return replace(frozen, task=task, features={**original, **added}), changes


@dataclass(frozen=True, kw_only=True)
class Stain:
    """`directions` are the numbers of them to project out, before fitting a ridge path.

    Stain directions are the leading singular vectors of what recolouring does to the features. The
    control is random directions. The features' own principal axes are tried too.
    """

    recoloured: Recoloured
    penalties: tuple[float, ...]
    directions: tuple[int, ...]

    def parts(self) -> Sequence[str]:
        return [*HEAD_METHODS, "ridge"]

    def run(self, frozen: Frozen, part: str, seeds: Sequence[int]) -> pd.DataFrame:
        frozen, changes = self.recoloured.added_to(frozen)
        if part in HEAD_METHODS:
            return _with_response(frozen, frozen.sgd_heads(part, seeds))
        train, found = frozen.features["train"], []
        if 0 in seeds:
            found.append(_with_response(frozen, self._path(frozen, "ridge", 0, train[:0])))
            found += self._paths(frozen, "stain", 0, leading_axes(changes))
            found += self._paths(frozen, "principal", 0, leading_axes(train - train.mean(dim=0)))
        for seed in seeds:
            draws = np.random.default_rng([frozen.number, seed]).normal(size=[train.shape[1]] * 2)
            found += self._paths(frozen, "random", seed, train.new_tensor(np.linalg.qr(draws).Q))
        return pd.concat(found, ignore_index=True)

    def _paths(self, frozen: Frozen, kind: str, seed: int, axes: Tensor) -> list[pd.DataFrame]:
        paths = [
            self._path(frozen, f"ridge-without-{count}-{kind}", seed, axes[:count])
            for count in self.directions
        ]
        return [_with_response(frozen, heads).assign(removed=kind) for heads in paths]

    def _path(self, frozen: Frozen, name: str, seed: int, removed: Tensor) -> Heads:
        """The weights have no part along the rows of `removed`, so they take unchanged features."""
        train = frozen.features["train"]
        rest = torch.linalg.qr(removed.T.cpu(), mode="complete").Q[:, len(removed) :]
        weight, bias = ridge_path(train @ rest.to(train), frozen.train_labels, self.penalties)
        heads = frozen.scored(name, seed, weight @ rest.numpy().T, bias)
        rows = heads.rows.assign(penalty=self.penalties, directions=len(removed))
        return heads._replace(rows=rows)


def leading_axes(rows: Tensor) -> Tensor:
    """The right singular vectors, largest first."""
    products = (rows.T @ rows).cpu().double()
    return torch.linalg.eigh(products).eigenvectors.T.flip(0).to(rows)


def _with_response(frozen: Frozen, heads: Heads) -> pd.DataFrame:
    """The mean and deviation of what recolouring adds to a margin, over the margin's deviation."""
    before, after = (heads.margins(frozen.features[n]) for n in ("recoloured_0", FULLY_RECOLOURED))
    change = ((after - before) / before.std(dim=1, keepdim=True)).numpy()
    return heads.rows.assign(stain_offset=change.mean(axis=1), stain_spread=change.std(axis=1))
