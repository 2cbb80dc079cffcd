"""`idood.choose`: what each rule that needs no OOD labels picks, and how well it did for us."""

import os
import warnings
from collections.abc import Mapping

import numpy as np
import pandas as pd
from tqdm import tqdm

import idood
from idood.analysis import label_free
from idood.analysis.agreement import accuracy_on_the_line, agreement
from idood.analysis.estimate import Estimate
from idood.analysis.label_free import choice_of, gains_over_best_id
from idood.analysis.selection import BEST_ID
from idood.errors import InputError
from idood.results.schema import KEY_COLUMNS, without_oracle
from idood.results.store import load_results

MOST_TO_COMPARE = 1000  # Checkpoints, for agreement-on-the-line.
EVIDENCE = {"heads": "pcam-choice", "probes": "pcam-confounded-choice"}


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
        results: A table from `run_study` or `train_heads`, some of its rows, or a run folder.
        shares: The share of each class that you expect OOD. By default, they are as on ID data.
        validation: A split of labelled ID examples that you shifted to look like OOD ones, such as
            "ood_recoloured". It adds the rule "shifted validation".
        models_in: The run folder. It adds the rule "agreement-on-the-line", which compares the
            predictions of at most 1,000 checkpoints.

    Returns:
        A row for each rule. `row` is the index of its pick in `results`, which the next columns
        name and score. The last ones are the points of OOD accuracy that the rule gained over the
        best ID model in our studies, with 95% intervals: on balanced classes, and at its worst.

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
    table = results if isinstance(results, pd.DataFrame) else load_results(results)
    _check_columns(table)
    table = without_oracle(table)
    rules = [
        BEST_ID,
        label_free.EARLY_STOPPING,
        label_free.matching_shares(_checked_shares(table, shares)),
        label_free.CONFIDENCE,
        label_free.THRESHOLDED_CONFIDENCE,
    ]
    if models_in is not None:
        table = table.assign(ood_on_the_line=_on_the_line(table, models_in))
        rules.append(label_free.ON_THE_LINE)
        if not label_free.ON_THE_LINE.applies_to(table):
            warnings.warn(
                "Agreement-on-the-line is left out, since these models nearly always agree, or "
                "nearly never. Give it more varied models, such as those of more seeds or epochs.",
                stacklevel=2,
            )
    if validation is not None:
        rules.append(label_free.best_on(label_free.SHIFTED_VALIDATION, _score(table, validation)))
    shown = [name for name in [*KEY_COLUMNS[1:], "id_acc", "ood_acc"] if name in table]
    picks = {rule.name: choice_of(rule, table) for rule in rules if rule.applies_to(table)}
    rows = {name: {"row": pick.name, **pick[shown]} for name, pick in picks.items()}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("rule").join(_evidence())


def _check_columns(table: pd.DataFrame) -> None:
    needed = ["method", "epoch", "id_acc", "ood_confidence", "ood_thresholded_confidence"]
    if missing := [name for name in needed if name not in table or table[name].isna().all()]:
        raise InputError(
            f"The table has no {missing[0]}. Give one that this release of `run_study` or "
            "`train_heads` made. For other tables, use idood.audit."
        )


def _checked_shares(
    table: pd.DataFrame, shares: Mapping[str, float] | None
) -> dict[str, float] | None:
    if shares is None:
        return None
    given = {str(name): share for name, share in pd.Series(shares).items()}
    classes = list(label_free.shares_on_id(table))
    values = pd.to_numeric(pd.Series(given), errors="coerce")
    if set(given) != set(classes) or not (values >= 0).all() or abs(values.sum() - 1) > 0.02:
        raise InputError(f"shares must give each of {classes} a fraction, and add up to 1.")
    return {name: float(values[name]) for name in classes}


def _score(table: pd.DataFrame, split: str) -> str:
    if split == "ood" or f"{split}_acc" not in table:
        raise InputError(
            f"validation must name a labelled split other than ood, and {split!r} is not one. Add "
            "your shifted examples to the task as a split, such as ood_recoloured."
        )
    return f"{split}_acc"


def _on_the_line(table: pd.DataFrame, folder: str | os.PathLike[str]) -> np.ndarray:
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
        columns |= {f"on our {name}": by_prevalence[0.5], f"on our {name}, at worst": worst}
    return pd.DataFrame(columns).map(lambda estimate: estimate.text("+z.1f"))
