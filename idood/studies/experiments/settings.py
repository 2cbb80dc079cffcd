"""Does the finding survive what the paper leaves unstated? One setting is changed at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from idood.analysis.agreement import agreement
from idood.results.schema import HEAD_METHODS
from idood.studies.experiments.frozen import PENALTY_SETTINGS, TRAINING_SETTINGS, Frozen, Heads


@dataclass(frozen=True, kw_only=True)
class Variations:
    """The values to try, besides the study's own. ERM heads have no penalty to vary."""

    learning_rate: tuple[float, ...]
    batch_size: tuple[int, ...]
    diversity_weight: tuple[float, ...]
    similarity: tuple[str, ...]

    def parts(self) -> Sequence[str]:
        return list(self._variants())

    def _variants(self) -> dict[str, tuple[str, dict[str, Any]]]:
        variants = {method: (method, dict[str, Any]()) for method in HEAD_METHODS}
        for name in (*TRAINING_SETTINGS, *PENALTY_SETTINGS):
            for value in getattr(self, name):
                for method in HEAD_METHODS if name in TRAINING_SETTINGS else ["diverse"]:
                    variants[f"{method}-{name}={value}"] = (method, {name: value})
        return variants

    def run(self, frozen: Frozen, part: str, seeds: Sequence[int]) -> pd.DataFrame:
        method, change = self._variants()[part]
        heads = frozen.varied_heads(method, seeds, part, **change)
        if heads.rows["head"].max() == 0:
            return heads.rows
        together = heads.rows.groupby(["seed", "epoch"]).indices.values()
        return heads.rows.join(pd.concat(_diversity(frozen, heads, rows) for rows in together))


def _diversity(frozen: Frozen, heads: Heads, members: np.ndarray) -> pd.DataFrame:
    """Each head against the others that it was trained with, on average."""
    some = Heads(heads.rows.iloc[members], heads.weight[members], heads.bias[members])
    directions = some.weight / np.linalg.norm(some.weight, axis=1, keepdims=True)
    pairs = {"cosine_with_others": directions @ directions.T}
    for split in ("id", "ood"):
        predictions = (some.margins(frozen.features[split]) > 0).numpy()
        pairs[f"{split}_disagreement"] = 1 - agreement(predictions)
    others = ~np.eye(len(members), dtype=bool)
    means = {name: matrix.mean(axis=1, where=others) for name, matrix in pairs.items()}
    return pd.DataFrame(means, members)
