"""Which rule chooses well without OOD labels, and what are a few such labels worth?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from tqdm import tqdm

from idood.analysis.agreement import accuracy_on_the_line, agreement
from idood.analysis.selection import (
    BEST_ID,
    LABEL_FREE_RULES,
    ORACLE,
    RANDOM_PICK,
    SHIFTED_VALIDATION,
    best_on,
)
from idood.analysis.threshold import refitted_threshold
from idood.data.split import UNLABELLED, Split
from idood.data.task import Task
from idood.results.schema import HEAD_METHODS
from idood.studies.experiments.frozen import Frozen, Heads
from idood.studies.experiments.stain import FULLY_RECOLOURED, Recoloured
from idood.training.evaluation import Evaluation, Features, training_weights
from idood.training.fit import Recipe
from idood.training.loop import LayerStore
from idood.training.models import standardised
from idood.training.probes import Probe, run_probes

_LABEL_FREE = [BEST_ID, *LABEL_FREE_RULES, best_on(SHIFTED_VALIDATION, f"{FULLY_RECOLOURED}_acc")]


@dataclass(frozen=True)
class Candidates:
    """The checkpoints that one seed offers to a rule. The margins have axes (row, example)."""

    rows: pd.DataFrame
    on_id: np.ndarray
    id_labels: np.ndarray
    on_ood: np.ndarray


def _heads_of_seed(frozen: Frozen, seed: int) -> Candidates:
    """The ERM head and the diverse ones, at every epoch."""
    runs = [frozen.sgd_heads(method, [seed]) for method in HEAD_METHODS]
    return _candidates(frozen.task, runs, frozen.features)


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
        return _candidates(frozen.task, [Heads.of(pd.concat(tables), layers)], features)


def _candidates(task: Task, runs: list[Heads], features: Features) -> Candidates:
    """An ID set with balanced groups would give the shift away, so it is drawn as in training."""
    split, train = task.splits["id"], task.splits["train"]
    rows = np.arange(len(split))
    if split.metric == "weighted":
        rows = np.random.default_rng(0).choice(rows, len(rows), p=training_weights(split, train))
    on_id, on_ood = (
        np.concatenate([run.margins(features[name]) for run in runs]) for name in ("id", "ood")
    )
    table = pd.concat([run.rows for run in runs], ignore_index=True)
    return Candidates(table, on_id[:, rows], split.labels[rows], on_ood)


@dataclass(frozen=True, kw_only=True)
class Choice:
    """Each rule picks among one seed's checkpoints: the paper's heads, or else these `probes`.

    A trial draws OOD examples at one of `prevalences`, as many as the largest of `budgets`. The
    rules see those, and the pick is scored on all the others, weighted to the same prevalence. A
    row of the table is a pick, and its `head` numbers the trial.
    """

    recoloured: Recoloured
    probes: Probes | None
    prevalences: tuple[float, ...]
    budgets: tuple[int, ...]
    draws: int

    def parts(self) -> Sequence[str]:
        return ["choices"]

    def run(self, frozen: Frozen, part: str, seeds: Sequence[int]) -> pd.DataFrame:
        frozen, rows = replace(self.recoloured.added_to(frozen)[0], keep=None), []
        for seed in tqdm(seeds, "choosing", disable=not frozen.progress, leave=False):
            candidates = (self.probes.of_seed if self.probes else _heads_of_seed)(frozen, seed)
            rng = np.random.default_rng([frozen.number, seed])
            on_id = agreement(candidates.on_id > 0)
            for trial, prevalence in enumerate(np.repeat(self.prevalences, self.draws)):
                seen = _draw(frozen.task.splits["ood"].labels, prevalence, max(self.budgets), rng)
                table = _trial_table(frozen.task, candidates, on_id, seen, prevalence)
                picks = self._picks(table, candidates.on_ood, frozen.task, seen, prevalence)
                rows += [
                    {**row, "seed": seed, "head": trial, "prevalence": prevalence} for row in picks
                ]
        return pd.DataFrame(rows)

    def _picks(
        self,
        table: pd.DataFrame,
        margins: np.ndarray,
        task: Task,
        seen: np.ndarray,
        prevalence: float,
    ) -> Iterator[dict[str, Any]]:
        labels = task.splits["ood"].labels
        average = RANDOM_PICK.picks(table).mean(numeric_only=True)
        yield _row(RANDOM_PICK.name, average) | {"epoch": 1}
        for rule in (*_LABEL_FREE, ORACLE):
            usable = rule if rule.applies_to(table) else BEST_ID
            yield _row(rule.name, table.iloc[usable.position(table)])
        best = table.iloc[BEST_ID.position(table)]
        own = margins[table.index.get_loc(best.name)]
        for budget in self.budgets:
            some = seen[:budget]
            on_labels = ((margins[:, some] > 0) == labels[some]).mean(axis=1)
            picked = table.iloc[best_on("", "right").position(table.assign(right=on_labels))]
            yield _row("selection", picked, budget)
            moved = own - refitted_threshold(own[some], labels[some])
            accuracy = _accuracy(moved[None], labels, seen, prevalence).item()
            yield _row("threshold", best, budget) | {"ood_acc": accuracy}


def _row(rule: str, picked: pd.Series, labels: int = 0) -> dict[str, Any]:
    keys = {"method": f"{rule}-{labels}" if labels else rule, "rule": rule, "labels": labels}
    return keys | picked[["epoch", "id_acc", "ood_acc"]].to_dict()


def _draw(labels: np.ndarray, prevalence: float, size: int, rng: np.random.Generator) -> np.ndarray:
    """Rows in random order, of which the share `prevalence` is of class 1."""
    n_positive = round(prevalence * size)
    rows = [
        rng.choice(np.flatnonzero(labels == label), count, replace=False)
        for label, count in enumerate([size - n_positive, n_positive])
    ]
    return rng.permutation(np.concatenate(rows))


def _accuracy(
    margins: np.ndarray, labels: np.ndarray, seen: np.ndarray, prevalence: float
) -> np.ndarray:
    """On the rows that were not `seen`."""
    is_right, is_unseen = (margins > 0) == labels, ~np.isin(np.arange(len(labels)), seen)
    negative, positive = (is_right[:, is_unseen & (labels == y)].mean(axis=1) for y in (0, 1))
    return (1 - prevalence) * negative + prevalence * positive


def _trial_table(
    task: Task, candidates: Candidates, on_id: np.ndarray, seen: np.ndarray, prevalence: float
) -> pd.DataFrame:
    """The candidates' rows, with the columns that a run on this unlabelled sample would have."""
    ood, margins = task.splits["ood"], {"id": candidates.on_id, "ood": candidates.on_ood[:, seen]}
    splits = {"train": task.splits["train"]}
    for name, labels in (("id", candidates.id_labels), ("ood", np.full(len(seen), UNLABELLED))):
        splits[name] = Split(names=labels, inputs=labels, labels=labels)
    evaluate = Evaluation(replace(task, splits=splits))
    columns = evaluate(lambda split: [torch.from_numpy(margins[split])[:, None]])
    table = candidates.rows[["epoch", "id_acc", f"{FULLY_RECOLOURED}_acc"]]
    on_ood = agreement(margins["ood"] > 0)
    return pd.DataFrame(columns | dict(table.items())).assign(
        ood_on_the_line=accuracy_on_the_line(table["id_acc"].to_numpy(), on_id, on_ood),
        ood_acc=_accuracy(candidates.on_ood, ood.labels, seen, prevalence),
    )
