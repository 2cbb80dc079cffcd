"""From scored rows to a Sweep: their test sets, runs, settings and names."""

from dataclasses import replace

import numpy as np
import pandas as pd

from idood.errors import InputError
from idood.reading import repeats, runs, test_sets
from idood.reading.columns import count, first_rows, listing, renumber
from idood.reading.design import NAMES, Design
from idood.reading.extras import extra_columns
from idood.reading.log import LOGGED_AGAIN, Remarks
from idood.reading.options import spell
from idood.reading.own_results import has_seen_labels
from idood.reading.paths import RUN_OF_CHECKPOINT, STEM
from idood.reading.steps import with_unknown_step
from idood.reading.sweep import Metric, Roles, Sweep


def assemble(
    design: Design, scores: pd.DataFrame, metrics: dict[str, Metric], source: str
) -> Sweep:
    """`scores` has a row for each of the design's, and a column for each key of `metrics`."""
    design, group, may_pool, remarks = test_sets.find_test_sets(design)
    columns = design.columns
    table = {"row": columns.rows, "test_set": columns.combined(group)}
    table |= dict(scores.reindex(columns=list(dict.fromkeys([*metrics, "ood", "ood_val"]))))
    names = {key: metric.name for key, metric in metrics.items()}
    ood = [name for key, name in names.items() if key not in ("id", "ood_val")]
    sweep = Sweep(
        pd.DataFrame(table | extra_columns(columns, metrics, design.options)),
        metrics,
        columns,
        Roles(names["id"], ood, names.get("ood_val"), [], design.step, group, []),
        design.log.remarks + remarks,
        source,
        may_pool=may_pool,
    )
    if design.log.is_study and (is_oracle := has_seen_labels(columns)).any():
        if is_oracle.all():
            raise InputError(
                "Every row has seen the OOD labels, so none can be used. Join them to rows that "
                "have not, such as those of train_heads, with pd.concat."
            )
        oracle = replace(sweep.take(is_oracle), naming_columns=design.log.naming)
        number = oracle.columns.combined(design.log.naming)
        _insert_numbers(oracle.table, number, number, number, design.steps[is_oracle])
        left_out = Remarks(left_out={"has seen the OOD labels": int(is_oracle.sum())})
        sweep = replace(sweep.take(~is_oracle), oracle=oracle, remarks=sweep.remarks + left_out)
        design = replace(design, columns=sweep.columns)
    if not design.step and not design.options.keys() & {"step", "run"}:
        design = with_unknown_step(design)
        sweep = replace(sweep, columns=design.columns)
    return _with_runs(sweep, design)


def _insert_numbers(table: pd.DataFrame, *arrays: np.ndarray) -> None:
    for position, name in enumerate(("setting", "run", "trajectory", "step")):
        values = arrays[position]
        table.insert(2 + position, name, values if name == "step" else renumber(values))


def _with_runs(sweep: Sweep, design: Design) -> Sweep:
    columns, steps = design.columns, design.steps
    key, named_run, remarks = runs.find_runs(design)
    run = np.arange(len(columns)) if named_run is None else named_run
    parts = runs.part_columns(design, key, run)
    test_sets.ask_about_test_sets(design, sweep, run, [*key, *parts])
    settings, setting = test_sets.find_settings(design, run, key)

    scores = repeats.fingerprints(*sweep.table[["id", "ood"]].to_numpy().T)
    original = repeats.merge_copied_runs(run, design.test_set, steps, scores)
    if len(copies := np.unique(run[original != run])):
        examples = [", ".join(name) for name in columns.describe(first_rows(run)[copies[:3]], key)]
        such_as = f", such as {listing(examples)}" if key else ""
        warning = f"Runs that are copies of others count once. Repeats: {len(copies):,}{such_as}."
        remarks += Remarks(warnings=[warning])
    # A copy keeps its rows if it is another model or setting, and not only under another name.
    models = [name for name in key if design.kinds.get(name) not in ("origin", "run", "name")]
    trajectory = columns.combined([*models, *parts], original)
    checkpoint = columns.combined(design.step_columns, trajectory)
    if named_run is None:
        is_copy = repeats.pasted_rows(repeats.fingerprints(scores, steps, design.number(key)))
    else:
        is_copy = repeats.copied_rows(checkpoint, ~np.isnan(steps), scores)
    is_stale = np.zeros(len(run), bool)
    if design.step and count(checkpoint) < len(run):
        finest = columns.steps(max(design.step_columns, key=columns.n_values))
        is_stale[~is_copy] = repeats.logged_again(trajectory[~is_copy], finest[~is_copy])
    is_kept = ~is_copy & ~is_stale
    note = (
        "Some rows share a run and a step, and are treated as trained together. If they are "
        f"separate runs, add the column that tells them apart to {spell('run')}."
    )
    is_shared = np.bincount(checkpoint[is_kept]).max() > 1 and not design.log.is_study
    left_out = {"copy of another row": int(is_copy.sum()), LOGGED_AGAIN: int(is_stale.sum())}
    remarks += Remarks([note] if is_shared else [], left_out=left_out)

    sweep = sweep.take(is_kept)
    numbers = (setting[first_rows(run)][original], original, trajectory, steps)
    _insert_numbers(sweep.table, *(values[is_kept] for values in numbers))
    unit = "model" if named_run is None else "backbone" if key == ["backbone"] else "training run"
    sweep = replace(sweep, remarks=sweep.remarks + remarks, unit=unit)
    return _with_account(sweep, design, key, parts, settings)


def _with_account(
    sweep: Sweep, design: Design, key: list[str], parts: list[str], settings: list[str]
) -> Sweep:
    """Name the checkpoints, and say what became of every column."""
    columns, step = sweep.columns, design.step_columns[:1]
    naming = list(dict.fromkeys([*sweep.roles.group, *key, *parts, *step]))
    naming += columns.needed(design.step_columns[1:], columns.combined(naming))
    naming = [name for name in naming if not name.endswith(RUN_OF_CHECKPOINT)]
    is_named = any(design.kinds.get(name) in ("origin", *NAMES) for name in key)
    is_named = is_named or count(columns.combined(naming)) == len(columns)
    roles = replace(sweep.roles, run=key, step=design.step)
    order = ("id", "ood", "ood_val", "group", "run", "step")
    chosen = [role for role in order if getattr(roles, role) and role not in design.options]
    used = {*naming, *key, *settings, *(metric.name for metric in sweep.metrics.values())}
    others = [name for name in design.kinds if name not in used and not name.endswith(STEM)]
    return replace(
        sweep,
        roles=replace(roles, chosen=chosen),
        naming_columns=naming,
        needs_row_numbers=not (naming and is_named),
        settings=[name.removesuffix(STEM) for name in settings],
        account={
            "test set": roles.group,
            "run": key,
            "setting": settings,
            "within a run": parts,
            "step": step,
            "other columns": others,
        },
    )
