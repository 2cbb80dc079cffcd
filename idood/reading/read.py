"""`idood.read`: the one way from a source to a Sweep.

The scores are found first, and moved onto one row for each checkpoint. Every other column then gets
a kind from its name, and those that it takes to tell the rows apart name the runs.
"""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from idood.errors import InputError
from idood.reading import repeats
from idood.reading.assembly import assemble
from idood.reading.columns import Columns, listing
from idood.reading.design import Design, find_kinds
from idood.reading.log import Log, Remarks, check_size
from idood.reading.long_tables import spread
from idood.reading.options import ReadOptions, Source
from idood.reading.own_results import as_study, is_results_table
from idood.reading.pairing import move_onto_one_row
from idood.reading.paths import describe_paths
from idood.reading.scores import find_scores, parse_scores
from idood.reading.sources import read_source
from idood.reading.steps import with_known_step, with_steps_of_every_file
from idood.reading.sweep import Sweep


def read(source: Source | Sweep, **options: Unpack[ReadOptions]) -> Sweep:
    """Read checkpoints and their scores, as `audit`, `compare`, `choose` and `plot` do.

    A role that is left out is taken from the columns' names, and "" says that no column has it.
    Where an unknown column's role or a score's direction would change the answer, the error shows
    the arguments to choose between. Names match whatever their case and punctuation.

    Runs that differ only by seed are repeats of one setting. With no run column, a run begins
    wherever the step falls back to its start. With no step either, each row is a separate model.
    A log that begins where another with the same settings broke off resumes that run, unless `run`
    names the column that keeps them apart. A half-written last line is left out, unless it lost
    only a digit or two, and so looks whole.

    A score is a fraction if no value exceeds 1, and otherwise a percentage. A loss, or a score
    outside 0 to 100, is raw, and one "point" of it is 1% of its median size.

    A folder is searched at any depth. Its rows gain the columns `file` (or `run` for a known tool),
    `folder_1`, `folder_2`, …, `file_name`, `file_stem` (without the seed) and `file_part_1`, …, and
    one for each setting in a path such as lr=0.1/ or in a file such as hparams.yaml. The scores of
    WILDS and group_DRO are named SPLIT_METRIC, so id="id_val_acc_avg" picks another metric.

    In idood's own results, a run is a numbered backbone, or else a method and a seed. Rows that
    have seen OOD labels are not analysed.

    Args:
        source: A DataFrame, a recorded study's name, a table file, a folder of logs or tables, a
            pattern, or a list of paths. A Sweep is returned as it is.
        options: Any of the following.

            - `id`, `ood`: the column of each score, or the name of its rows or file where each
              test set has its own, with any metric after a slash ("test/f1"). `ood` may be a list.
            - `ood_val`: the score on a separate OOD validation set.
            - `run`: the columns that together name a training run.
            - `step`: the column that orders a run's checkpoints.
            - `group`: the columns whose values each get a panel, such as different test sets.
            - `setting`: columns that hold hyperparameters, whose runs share their test sets.
            - `n_id`, `n_ood`: the test sets' sizes. `n_ood` may give one for each OOD score.
            - `lower_is_better`: True, False, or the scores that it holds for.
            - `higher_is_better`: the scores that it holds for.
            - `units`: maps a score to "fraction", "percent" or "raw".
            - `sheet`: the sheet of a workbook.

    Returns:
        A Sweep. Its `table` has a row for each checkpoint, and printing it shows how it was read.

    Example:
        >>> sweep = idood.read("diabetes130")
        >>> len(sweep.table), sweep.roles.run
        (300, ['backbone', 'method', 'seed'])
    """
    if unknown := options.keys() - ReadOptions.__annotations__.keys():
        raise TypeError(f"There is no argument {min(unknown)!r}.")
    if isinstance(source, Sweep):
        # A Sweep has no column left in doubt, so `setting` has nothing to settle.
        if unusable := [name for name, value in options.items() if value and name != "setting"]:
            raise InputError(f"This Sweep is already read. Pass {unusable[0]}= to idood.read.")
        return source
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    log, name = read_source(source, options.get("sheet"))
    check_size("The table", rows=len(log.table))
    if log.table.empty:
        counts = log.remarks.left_out.items()
        reasons = "".join(f" Left out: {n:,} ({why})." for why, n in counts if n)
        raise InputError(f"The table has no rows. It needs one per model or checkpoint.{reasons}")
    return _read_log(as_study(log) if is_results_table(log.table) else log, given, name)


def _read_log(log: Log, options: dict[str, Any], source: str) -> Sweep:
    columns, replaced, levels = Columns(log.table), [], list[str]()
    if long := spread(columns, log, options):
        columns, options, replaced = long.columns, long.options, long.replaced
    if log.origin:
        columns, levels = describe_paths(columns, log.origin)
    names = find_scores(columns, log, options)
    kinds = find_kinds(columns, log, levels, [*names.values(), *replaced])

    labels = [name for name in kinds if kinds[name] != "measurement" and name not in log.settings]
    design = Design(columns, kinds, log, options)
    is_summary, remarks = repeats.summary_rows(
        columns, labels, list(names.values()), design.given("run")
    )
    design = with_known_step(replace(design, columns=columns.take(~is_summary)))
    metrics, scores, on_scores = parse_scores(design.columns, names, log, options)
    remarks += on_scores

    is_used, on_rows = move_onto_one_row(design, scores, names, is_long=bool(long))
    remarks += on_rows
    if log.origin and not long:
        remarks += _lost_files(design.columns, log.origin, is_used, list(names.values())[:2])
    design, scores = replace(design, columns=design.columns.take(is_used)), scores[is_used]
    design = with_steps_of_every_file(design)
    if log.origin:
        models = design.columns.combined(design.varying("seed", "model", "setting", "test set"))
        is_copy = repeats.copied_files(design.columns, log.origin, models, scores)
        design, scores = replace(design, columns=design.columns.take(~is_copy)), scores[~is_copy]
        remarks += Remarks(left_out={"copy of another row": int(is_copy.sum())})
    design = replace(design, log=design.log.adding(remarks))
    return assemble(design, scores.reset_index(drop=True), metrics, source)


def _lost_files(columns: Columns, origin: str, is_used: np.ndarray, scores: list[str]) -> Remarks:
    """Whole files may be lost because they name their scores differently."""
    files = columns.table[origin]
    used = set(files[is_used].unique())
    lost = [path for path in files.unique() if not {path, path.rpartition("/")[0]} & used]
    if not lost:
        return Remarks()
    lacking = columns.take(files.isin(lost).to_numpy(bool))
    own = [
        name
        for name in columns.names
        if lacking.is_filled(name).any() and not columns.is_filled(name)[is_used].any()
    ]
    warning = (
        f"{len(lost):,} of {files.nunique():,} {origin}s have no row with {listing(scores)}, and "
        f"are left out: {listing(lost[:5])}."
    )
    hint = f" Only they have {listing(own[:5])}. If those are the same scores, rename them."
    return Remarks(warnings=[warning + hint * bool(own)])
