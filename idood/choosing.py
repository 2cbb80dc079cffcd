"""`idood.choose`: what each rule that needs no OOD labels picks, and how well it did for us."""

import os
import re
import warnings
from collections.abc import Mapping
from typing import cast

import numpy as np
import pandas as pd
from tqdm import tqdm

import idood
from idood.analysis import label_free
from idood.analysis.agreement import accuracy_on_the_line, agreement
from idood.analysis.estimate import Estimate
from idood.analysis.label_free import choice_of, gains_over_best_id
from idood.analysis.selection import BEST_ID, SelectionRule
from idood.errors import InputError
from idood.readers.checkpoints import read_checkpoints
from idood.results.store import load_results

MOST_TO_COMPARE = 1000  # Checkpoints, for agreement-on-the-line.
EVIDENCE = {"heads": "pcam-choice", "probes": "pcam-confounded-choice"}
# The result's own two names, the study's, and every score but id_acc and ood_acc.
_NOT_SHOWN = re.compile(r"row|rule|study|(id|ood)_(?!acc$).+")


def choose(
    results: pd.DataFrame | str | os.PathLike[str],
    *,
    shares: Mapping[str, float] | None = None,
    validation: str | None = None,
    models_in: str | os.PathLike[str] | None = None,
) -> pd.DataFrame:
    """Choose a checkpoint by each rule that needs no OOD labels.

    No rule is safe everywhere, so each comes with what it gained in our two studies of them.

    Args:
        results: A table with a row for each checkpoint, its file, or a run folder. Only `id_acc`
            is required. A rule whose columns are missing is left out, with a warning.
        shares: The share of each class that you expect OOD. By default, they are as on ID data.
        validation: A split of labelled ID examples that you shifted to look like OOD ones, such as
            "ood_recoloured", or the column of its scores. It adds the rule "shifted validation".
        models_in: The run folder. It adds the rule "agreement-on-the-line", which compares the
            predictions of at most 1,000 checkpoints.

    Returns:
        A row for each rule. `row` is the index of its pick in `results`, which the next columns
        name and score. The last ones are the points of OOD accuracy that the rule gained over the
        best ID model in our studies, with 95% intervals: on balanced classes, and at its worst.
        Beside them is its gain over a random pick, on balanced classes.

    Example:
        >>> import numpy as np
        >>> x = np.random.default_rng(0).normal(size=(3, 500, 20))
        >>> y = x[..., 0] > 0
        >>> table = idood.train_heads(
        ...     train=(x[0], y[0]), id=(x[1], y[1]), ood=(x[2], None), n_seeds=1, progress=False
        ... )
        >>> picks = idood.choose(table)
        >>> int(picks.loc["early stopping", "epoch"])
        1
    """
    table = read_checkpoints(results)
    rules = [BEST_ID, *_rules_that_apply(table, _checked_shares(table, shares))]
    if models_in is not None:
        table = table.assign(ood_on_the_line=_on_the_line(table, models_in))
        if label_free.ON_THE_LINE.applies_to(table):
            rules.append(label_free.ON_THE_LINE)
        else:
            warnings.warn(
                "Agreement-on-the-line is left out, since these models nearly always agree, or "
                "nearly never. Give it more varied models, such as those of more seeds or epochs.",
                stacklevel=2,
            )
    if validation is not None:
        rules.append(label_free.best_on(label_free.SHIFTED_VALIDATION, _score(table, validation)))
    for rule in rules:
        if rule is not label_free.EARLY_STOPPING and (unscored := rule.merit(table).isna().sum()):
            warnings.warn(f"{rule.name} skips {unscored} rows with empty cells.", stacklevel=2)
    numbered = table.reset_index(drop=True)
    picks = table.iloc[[cast(int, choice_of(rule, numbered).name) for rule in rules]]
    picks = picks[[name for name in picks.columns if not _NOT_SHOWN.fullmatch(name)]]
    picks.insert(0, "row", picks.index.tolist())
    return picks.set_axis(pd.Index([rule.name for rule in rules], name="rule")).join(_evidence())


def _rules_that_apply(table: pd.DataFrame, shares: dict[str, float] | None) -> list[SelectionRule]:
    needs = {
        label_free.EARLY_STOPPING: "epoch",
        label_free.matching_shares(shares): "every ood_share_CLASS, and `shares` or every "
        "id_share_CLASS of the best ID row",
        label_free.CONFIDENCE: "ood_confidence",
        label_free.THRESHOLDED_CONFIDENCE: "ood_thresholded_confidence",
    }
    rules = [rule for rule in needs if rule.applies_to(table)]
    if left_out := [f"{rule.name} needs {needs[rule]}" for rule in needs if rule not in rules]:
        warnings.warn(f"Rules are left out: {'; '.join(left_out)}.", stacklevel=3)
    rows_per_epoch = table.groupby("epoch").size().tolist() if "epoch" in table else []
    if len(rows_per_epoch) > 1 and rows_per_epoch[0] < rows_per_epoch[1]:
        warnings.warn(
            f"Only some runs have an epoch {table['epoch'].min():g}, and early stopping picks "
            "among those. Count every run's epochs from the same number.",
            stacklevel=3,
        )
    return rules


def _checked_shares(
    table: pd.DataFrame, shares: Mapping[str, float] | None
) -> dict[str, float] | None:
    if shares is None:
        return None
    given = {str(name): share for name, share in pd.Series(shares).items()}
    classes = [name.removeprefix("ood_share_") for name in table.filter(regex="^ood_share_")]
    if not classes:
        raise InputError("shares needs a column ood_share_CLASS for each class. Add those.")
    values = pd.to_numeric(pd.Series(given), errors="coerce")
    if set(given) != set(classes) or not (values >= 0).all() or abs(values.sum() - 1) > 0.02:
        listed = f"its {len(classes)} classes" if len(classes) > 10 else classes
        raise InputError(f"shares must give each of {listed} a fraction, and add up to 1.")
    return {name: float(values[name]) for name in classes}


def _score(table: pd.DataFrame, validation: str) -> str:
    column = f"{validation.removesuffix('_acc')}_acc"
    if column == "ood_acc" or column not in table or table[column].isna().all():
        raise InputError(
            f"validation must name a labelled split other than ood, and {validation!r} is not one. "
            "Add your shifted examples to the task as a split, such as ood_recoloured, or their "
            "scores to the table, as ood_recoloured_acc."
        )
    return column


def _on_the_line(table: pd.DataFrame, folder: str | os.PathLike[str]) -> np.ndarray:
    if not set(table) >= {"method", "seed", "epoch"}:
        raise InputError(
            "The table was not made by idood, so its rows name no models in a run folder. "
            "Leave out models_in."
        )
    if len(table) > MOST_TO_COMPARE:
        raise InputError(
            f"Agreement-on-the-line compares at most {MOST_TO_COMPARE:,} checkpoints, and the "
            f"table has {len(table):,}. Give some of its rows, such as one seed's."
        )
    agreements = []
    for split in ("id", "ood"):
        rows = tqdm(table.to_dict("records"), f"predicting {split}", delay=2, leave=False)
        predictions = [idood.load_logits(folder, row, split).argmax(axis=1) for row in rows]
        agreements.append(agreement(np.stack(predictions)))
    return accuracy_on_the_line(table["id_acc"].to_numpy(), *agreements)


def _evidence() -> pd.DataFrame:
    columns: dict[str, pd.Series] = {}
    for name, study in EVIDENCE.items():
        gains = gains_over_best_id(load_results(study)).query("labels == 0")
        by_prevalence = gains.groupby(["rule", "prevalence"])["gain"].agg(Estimate.of).unstack()
        worst = by_prevalence.apply(lambda row: min(row, key=lambda one: one.mean), axis=1)
        balanced = gains.query("prevalence == 0.5").pivot_table("gain", "unit", "rule")
        over_random = balanced.sub(balanced["random pick"], axis=0)
        columns |= {
            f"on our {name}": by_prevalence[0.5],
            f"on our {name}, at worst": worst,
            f"on our {name}, over a random pick": over_random.agg(Estimate.of),
        }
    return pd.DataFrame(columns).map(lambda estimate: estimate.text("+z.1f"))
