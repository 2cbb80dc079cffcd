"""Deciding which rows belong to one training run."""

import re

import numpy as np
import pandas as pd

from idood.errors import InputError
from idood.reading.columns import count, determines, first_rows, listing, renumber
from idood.reading.design import NAMES, Design
from idood.reading.log import Remarks
from idood.reading.options import spell
from idood.reading.own_results import as_trained
from idood.reading.paths import RUN_OF_CHECKPOINT
from idood.reading.scores import stated
from idood.reading.steps import ascends, is_evenly_spaced

MAX_CONTINUED = 2000


def find_runs(design: Design) -> tuple[list[str], np.ndarray | None, Remarks]:
    """The columns that name the runs, and each row's run, or None if nothing says."""
    columns, log = design.columns, design.log
    if (key := stated("run", columns, log, design.options)) is not None:
        if log.is_study and "run" not in design.options and key != ["backbone"]:
            key += design.separating(key, [*log.naming, *design.step_columns])
            columns = as_trained(columns)
        return key, columns.combined(key, design.test_set) if key else None, Remarks()
    key = _run_columns(design)
    proper = [name for name, kind in design.kinds.items() if kind in ("run", "origin")]
    added = (log.origin, f"{design.step}{RUN_OF_CHECKPOINT}")  # These may be blank for one run.
    proper = [name for name in proper if name in added or columns.is_filled(name).any()]
    if not proper and not any(design.kinds[name] in NAMES for name in key):
        return key, *_number_unnamed_runs(design, key)
    run, remarks = design.number(key), Remarks()
    if log.origin and log.origin in key:
        if log.origin != "run":
            _refuse_mixed_files(design, log.origin)
        run, remarks = _join_continued_runs(design, run, log.origin)
    # The fewest columns that do as well name the runs, and a tool's own name for them comes first.
    key = columns.needed(sorted(key, key=lambda name: name != "run"), design.test_set)
    return key or [name for name in proper[:1] if columns.is_filled(name).any()], run, remarks


def part_columns(design: Design, key: list[str], run: np.ndarray) -> list[str]:
    """The columns that name the models of one run and step, such as its heads."""
    columns, parts = design.columns, [name for name in design.log.naming if name not in key]
    base = columns.combined([*key, *parts, *design.step_columns], run)
    if count(base) < len(run):
        methods = [name for name in design.varying("setting") if not columns.is_numeric(name)]
        parts += columns.needed(design.varying("part", *NAMES) + methods, base)
        parts += design.separating([*key, *parts], design.step_columns)
    return parts


def _is_history(run: np.ndarray, steps: np.ndarray) -> bool:
    """Whether the steps follow runs through training, and are not each model's last or best."""
    values = np.unique(steps)
    are_shared = count(run) > 1 and len(values) <= 1.2 * np.bincount(run).max()
    is_regular = ascends(run, steps) or (len(values) == len(run) and is_evenly_spaced(values))
    return are_shared or (len(run) >= 3 * count(run) and is_regular)


def _run_columns(design: Design) -> list[str]:
    """All the columns that hold for whole runs and tell them apart."""
    columns, origin = design.columns, design.varying("origin")
    labels = design.varying(*NAMES, "setting")
    final = [*labels, *origin]
    if not design.step or columns.n_values(design.step) == 1:
        return final + design.separating(final, design.varying("part"))
    per_row = [
        name
        for name in labels
        if design.kinds[name] not in ("run", "seed") and columns.n_values(name) == len(columns)
    ]
    rates = [name for name in design.varying("setting") if columns.is_numeric(name)]
    scheduled = [name for name in rates if design.early_share(name) < 1]
    key = [name for name in labels if name not in per_row + scheduled]
    within = [*design.step_columns, *design.varying("part")]
    # Files are runs, unless they divide by step the runs that their own columns name.
    is_by_step = origin and key and design.early_share(origin[0]) < 0.75
    if not (is_by_step and design.is_unique(key + within)):
        key += origin
    proper = [name for name in key if design.kinds[name] in ("run", "origin")]
    if proper and design.is_unique([*proper, *design.varying("seed"), *within]):
        key = proper + design.varying("seed")
    key += design.separating(key, within)
    if any(design.kinds[name] in NAMES for name in per_row) and not design.is_unique(key + within):
        return final
    if not _is_history(design.number(key), design.steps):
        final += design.separating(final, [])
        return final if design.is_unique(final) else key
    return key


def _number_unnamed_runs(design: Design, key: list[str]) -> tuple[np.ndarray | None, Remarks]:
    """Where only settings are known, a run begins wherever the step falls back near its start.

    None if the rows are no log, which climbs for three rows or more on average.
    """
    setting = design.number(key)
    is_one_run = design.step and _is_history(setting, design.steps)
    within = [*design.step_columns, *design.varying("part")]
    if (key or is_one_run) and design.is_unique(key + within):
        return setting, Remarks()
    steps = pd.Series(design.steps).ffill().bfill()
    progress = steps - steps.min()
    before = progress.groupby(setting).shift()
    n_climbs, n_starts = (progress > before).sum(), (~(progress >= before)).sum()
    if (steps.nunique() >= 3 and n_climbs >= 2 * n_starts) or n_climbs == len(steps) - 1 > 0:
        restarts = ((progress < before) & (progress <= 0.25 * before)).groupby(setting).cumsum()
        note = (
            f"There is no run column, so a new run is assumed wherever {design.step!r} starts "
            f"again. If that is wrong, pass {spell('run')}."
        )
        return design.columns.combined([], setting, restarts.to_numpy()), Remarks([note])
    warning = (
        "There is no run column, so every row is assumed to be an independently trained model. If "
        f"some are epochs or heads of one run, the evidence is overstated: pass {spell('run')}."
    )
    return None, Remarks(warnings=[warning])


def _refuse_mixed_files(design: Design, origin: str) -> None:
    """A history and a summary of the same run would count as two runs."""
    files = pd.Series(design.steps).groupby(design.columns.table[origin]).agg(["size", "count"])
    is_history = (files["count"] >= 3) | ((files["size"] >= 3) & (files["count"].max() == 0))
    kinds = files.index.to_series().map(lambda path: re.sub(r"\d+", "*", path.rpartition("/")[2]))
    histories = set(kinds[is_history])
    if histories and (summaries := set(kinds[~is_history]) - histories):
        raise InputError(
            f"The tables {listing(sorted(summaries))} have scores, but no history like "
            f"{listing(sorted(histories))}, and may sum up the same runs. Give the files of one "
            f"kind, as in 'FOLDER/**/{min(histories)}.*', or name the runs with {spell('run')}."
        )


def _join_continued_runs(
    design: Design, run: np.ndarray, origin: str
) -> tuple[np.ndarray, Remarks]:
    """A log that begins where another with the same settings broke off is that run, resumed."""
    steps = pd.Series(design.steps).groupby(run)
    logs = pd.DataFrame({"first": steps.min(), "last": steps.max()})
    logs["gap"] = steps.diff().groupby(run).max()
    late = logs[logs["first"] - logs["gap"] >= logs["first"].min()]
    if late.empty or len(late) > MAX_CONTINUED:
        return run, Remarks()
    settings = [
        name
        for name in design.varying("seed", "model", "setting", None)
        if determines(run, design.columns.codes(name))
        and not re.search("resume|ckpt|checkpoint|epochs|steps", name)
    ]
    setting = design.number(settings)[first_rows(run)]
    joined, n_unclear = np.arange(count(run)), 0
    for number, log in late.sort_values("first").iterrows():
        ends_near = (logs["last"] + log["gap"] >= log["first"]) & (logs["last"] < log["last"])
        begins_before = logs["first"] + logs["last"] < 2 * log["first"]
        earlier = logs.index[(setting == setting[number]) & ends_near & begins_before]
        if len(earlier) == 1:
            joined[number] = joined[earlier[0]]
        n_unclear += len(earlier) > 1
    n_joined = (joined != np.arange(len(joined))).sum()
    note = (
        f"Logs that begin where another broke off are taken to resume it: {n_joined:,}. If they "
        f"are separate runs, pass {spell('run', origin)}."
    )
    warning = (
        f"Logs that seem to resume a run, but could resume any of several, count as runs of their "
        f"own: {n_unclear:,}. That overstates the evidence, so name the runs with {spell('run')}."
    )
    remarks = Remarks([note] if n_joined else [], [warning] if n_unclear else [])
    return renumber(joined[run]), remarks
