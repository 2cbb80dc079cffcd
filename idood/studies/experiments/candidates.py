"""The checkpoints that one seed offers to a selection rule, with their margins on each example."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from idood.results.schema import HEAD_METHODS
from idood.studies.experiments.frozen import Frozen, Heads
from idood.training.evaluation import training_weights
from idood.training.fit import Recipe
from idood.training.loop import LayerStore
from idood.training.models import standardised
from idood.training.probes import Probe, run_probes


@dataclass(frozen=True)
class Candidates:
    """The margins have axes (row, example)."""

    rows: pd.DataFrame
    on_id: np.ndarray
    id_labels: np.ndarray
    on_ood: np.ndarray


def heads_of_seed(frozen: Frozen, seed: int) -> Candidates:
    """The ERM head and the diverse ones, at every epoch."""
    runs = [frozen.sgd_heads(method, [seed]) for method in HEAD_METHODS]
    on_id, on_ood = (
        np.concatenate([run.margins(frozen.features[split]) for run in runs])
        for split in ("id", "ood")
    )
    return _candidates(frozen, [run.rows for run in runs], on_id, on_ood)


@dataclass(frozen=True, kw_only=True)
class Probes:
    """The linear probes of a study of methods."""

    recipe: Recipe
    methods: tuple[str, ...]

    def of_seed(self, frozen: Frozen, seed: int) -> Candidates:
        features, layers = standardised(frozen.features), LayerStore()
        probes, tables = [Probe(method, seed) for method in self.methods], []
        for rows in run_probes(
            frozen.task, features, probes, self.recipe, keep=layers.keep, progress=False
        ):
            if isinstance(rows, Exception):
                raise rows
            tables.append(rows)
        heads = Heads.of(pd.concat(tables), layers)
        on_id, on_ood = (heads.margins(features[split]).numpy() for split in ("id", "ood"))
        return _candidates(frozen, tables, on_id, on_ood)


def _candidates(
    frozen: Frozen, tables: list[pd.DataFrame], on_id: np.ndarray, on_ood: np.ndarray
) -> Candidates:
    """An ID set with balanced groups would give the shift away, so it is drawn as in training."""
    split, train = frozen.task.splits["id"], frozen.task.splits["train"]
    rows = np.arange(len(split))
    if split.metric == "weighted":
        rows = np.random.default_rng(0).choice(rows, len(rows), p=training_weights(split, train))
    table = pd.concat(tables, ignore_index=True)
    return Candidates(table, on_id[:, rows], split.labels[rows], on_ood)
