"""`idood.choose`: what each rule that needs no OOD labels picks, and how well it did for us."""

import os
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Unpack

import numpy as np
import pandas as pd
from tqdm import tqdm

import idood
from idood.analysis import selection
from idood.analysis.agreement import accuracy_on_the_line, agreement
from idood.analysis.estimate import Estimate
from idood.analysis.failed import failed_models, is_selectable
from idood.analysis.gains import gains_over_best_id
from idood.analysis.noise import Scale
from idood.analysis.scores import Scores
from idood.analysis.selection import BEST_ID, EARLY_STOPPING, ON_THE_LINE, RANDOM_PICK, Rule
from idood.errors import InputError
from idood.reading import ReadOptions, Source, Sweep, read
from idood.reports.panels import scores_of, warn_of_reading
from idood.results.store import load_results

MAX_TO_COMPARE = 1000  # Checkpoints, for agreement-on-the-line.
EVIDENCE = {"heads": "pcam-choice", "probes": "pcam-confounded-choice"}
# The result's own two names, the study's, test sizes, further scores, and names without their seed.
_NOT_SHOWN = re.compile(r"row|rule|study|n_(id|ood).*|(id|ood)_(?!acc$).+|.+_stem")
# Any score on the OOD test set itself, such as its worst group's or one class's.
_OF_THE_TEST_SET = re.compile(
    r"(ood_|test_|ood_test_)(acc_.+|((worst|worst_group|wg|balanced|weighted|average|avg)_)?acc)",
    re.IGNORECASE,
)


def choose(
    results: Source | Sweep,
    *,
    shares: Mapping[str, float] | None = None,
    validation: str | None = None,
    models_in: str | os.PathLike[str] | None = None,
    **options: Unpack[ReadOptions],
) -> pd.DataFrame:
    """Choose a checkpoint by each rule that needs no OOD labels.

    No rule is safe everywhere, so each comes with what it gained in our two studies of them.
    Diverged models, and checkpoints whose weights were not kept, are never picked.

    Args:
        results: A Sweep, or anything that `idood.read` takes. Only the ID score is required. A
            rule whose columns are missing is left out, with a warning.
        shares: The share of each class that you expect OOD. By default, they are as on ID data.
        validation: A split of labelled ID examples that you shifted to look like OOD ones, such as
            "ood_recoloured", or the column of its scores. It adds the rule "shifted validation".
        models_in: The run folder. It adds the rule "agreement-on-the-line", which compares the
            predictions of at most 1,000 checkpoints.
        options: The arguments of `idood.read`.

    Returns:
        A row for each rule, or for each test set and rule if there are several. `row` is the pick's
        position in the input, or its index in a DataFrame, and the next columns name and score it.
        The last ones are the points of OOD accuracy that the rule gained over the best ID model in
        our studies, with 95% intervals: on balanced classes, at its worst, and over a random pick.
        The worst is over class shares from 10% to 90%. The heads' intervals are over backbones.
        The probes share one backbone, so theirs are over seeds, and understate the uncertainty.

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
    sweep = read(results, **options)
    warn_of_reading(sweep, stacklevel=3)
    shifted = None if validation is None else _shifted_scores(sweep, validation)
    found: dict[str, pd.DataFrame] = {}
    notes: list[str] = []
    for number, rows in sweep.table.groupby("test_set"):
        models = _candidates(sweep, rows, notes)
        added = {} if shifted is None else {"shifted": shifted[models.row]}
        if models_in is not None:
            added["ood_on_the_line"] = _on_the_line(sweep, models, models_in)
        models = replace(models, others={**models.others, **added})
        rules = _rules(models, _checked_shares(models, shares), notes)
        picks = {rule.name: models.row[rule.position(models.columns)] for rule in rules}
        found[sweep.name_test_set(number)] = _described(sweep, picks, results).join(_evidence())
    for note in dict.fromkeys(notes):
        warnings.warn(note, stacklevel=2)
    return pd.concat(found, names=["test set"]) if len(found) > 1 else found.popitem()[1]


def _candidates(sweep: Sweep, rows: pd.DataFrame, notes: list[str]) -> Scores:
    metric = sweep.metrics["id"]
    models = scores_of(sweep, rows, None, Scale(metric.point, metric.is_fraction), Scale())
    if (failed := failed_models(models)).any():
        notes.append(f"{failed.sum():,} models are far below the others ID, and are set aside.")
    models = models.take(~failed)
    return models.take(is_selectable(models))


def _rules(models: Scores, shares: dict[str, float] | None, notes: list[str]) -> Iterator[Rule]:
    needs = {
        BEST_ID: "",
        EARLY_STOPPING: "an epoch or step",
        selection.matching_shares(shares): "every ood_share_CLASS, and `shares` or every "
        "id_share_CLASS of the best ID row",
        selection.CONFIDENCE: "ood_confidence",
        selection.THRESHOLDED_CONFIDENCE: "ood_thresholded_confidence",
    }
    if "ood_on_the_line" in models.others:
        needs[ON_THE_LINE] = "more varied models, since these nearly always or nearly never agree"
    if "shifted" in models.others:
        needs[selection.best_on(selection.SHIFTED_VALIDATION, "shifted")] = "its scores"
    table = models.columns
    if left_out := [
        f"{r.name} needs {need}" for r, need in needs.items() if not r.applies_to(table)
    ]:
        notes.append(f"Rules are left out: {'; '.join(left_out)}.")
    steps, counts = np.unique(models.step[~np.isnan(models.step)], return_counts=True)
    if len(steps) > 1 and counts[0] < counts[1] and steps[0] == 0:
        notes.append("Only some runs have an epoch 0, and early stopping picks among those.")
    for rule in needs:
        if rule.applies_to(table):
            n_unscored = np.isnan(rule.merit(table, selection.one_group(table))).sum()
            if rule.ranks_all and n_unscored:
                notes.append(f"{rule.name} skips {n_unscored} rows with empty cells.")
            yield rule


def _described(sweep: Sweep, picks: dict[str, int], results: object) -> pd.DataFrame:
    """The picks' own rows, by rule."""
    rows = sweep.table.iloc[list(picks.values())]
    names = [name for name in sweep.columns.names if not _NOT_SHOWN.fullmatch(name)]
    shown = sweep.columns.table[names].iloc[rows.index].dropna(axis=1, how="all")
    for name in shown.select_dtypes(exclude=["number", "bool"]):
        numbers = sweep.numbers(name, "setting").iloc[rows.index].to_numpy()
        if not isinstance(results, pd.DataFrame) and not np.isnan(numbers).any():
            shown[name] = pd.to_numeric(numbers, downcast="integer")  # A file's cells are text.
    for key, metric in sweep.metrics.items():
        if key in ("id", "ood"):
            shown[metric.name] = rows[key].to_numpy()
    positions = rows["row"].to_numpy()
    has_index = isinstance(results, pd.DataFrame) and results.index.is_unique
    shown.insert(0, "row", list(results.index[positions] if has_index else positions))  # type: ignore[attr-defined]
    return shown.set_axis(pd.Index(picks, name="rule"))


def _checked_shares(models: Scores, shares: Mapping[str, float] | None) -> dict[str, float] | None:
    if shares is None:
        return None
    given = {str(name): share for name, share in pd.Series(shares).items()}
    classes = [
        name.removeprefix("ood_share_")
        for name, values in models.others.items()
        if name.startswith("ood_share_") and not np.isnan(values).all()
    ]
    if not classes:
        raise InputError("shares needs a column ood_share_CLASS for each class. Add those.")
    values = pd.to_numeric(pd.Series(given), errors="coerce")
    if set(given) != set(classes) or not (values >= 0).all() or abs(values.sum() - 1) > 0.02:
        listed = f"its {len(classes)} classes" if len(classes) > 10 else classes
        raise InputError(f"shares must give each of {listed} a fraction, and add up to 1.")
    return {name: float(values[name]) for name in classes}


def _shifted_scores(sweep: Sweep, validation: str) -> np.ndarray:
    wanted = f"{validation.removesuffix('_acc')}_acc"
    tests = [] if "ood" in sweep.roles.chosen else sweep.roles.ood
    for name in sweep.columns.matches(wanted):
        if name not in tests and not _OF_THE_TEST_SET.fullmatch(name):
            return sweep.numbers(name, "validation").to_numpy()
    raise InputError(
        f"validation must name a labelled split other than ood, and {validation!r} is not one. "
        "Add your shifted examples to the task as a split, such as ood_recoloured, or their "
        "scores to the table, as ood_recoloured_acc."
    )


def _on_the_line(sweep: Sweep, models: Scores, folder: str | os.PathLike[str]) -> np.ndarray:
    table = sweep.columns.table.iloc[models.row]
    if not set(table) >= {"method", "seed", "epoch"}:
        raise InputError(
            "The table was not made by idood, so its rows name no models in a run folder. "
            "Leave out models_in."
        )
    if len(table) > MAX_TO_COMPARE:
        raise InputError(
            f"Agreement-on-the-line compares at most {MAX_TO_COMPARE:,} checkpoints, and the "
            f"table has {len(table):,}. Give some of its rows, such as one seed's."
        )
    agreements = []
    for split in ("id", "ood"):
        rows = tqdm(table.to_dict("records"), f"predicting {split}", delay=2, leave=False)
        predictions = [idood.load_logits(folder, row, split).argmax(axis=1) for row in rows]
        agreements.append(agreement(np.stack(predictions)))
    return accuracy_on_the_line(models.id, *agreements)


@cache
def _evidence() -> pd.DataFrame:
    columns: dict[str, pd.Series] = {}
    for name, study in EVIDENCE.items():
        gains = gains_over_best_id(load_results(study)).query("labels == 0")
        by_prevalence = gains.groupby(["rule", "prevalence"])["gain"].agg(Estimate.of).unstack()
        worst = by_prevalence.apply(lambda row: min(row, key=lambda gain: gain.mean), axis=1)
        balanced = gains.query("prevalence == 0.5").pivot_table("gain", "unit", "rule")
        over_random = balanced.sub(balanced[RANDOM_PICK.name], axis=0)
        columns |= {
            f"on our {name}": by_prevalence[0.5],
            f"on our {name}, at worst": worst,
            f"on our {name}, over a random pick": over_random.agg(Estimate.of),
        }
    return pd.DataFrame(columns).map(lambda estimate: estimate.text("+z.1f"))
