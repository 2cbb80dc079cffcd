"""From a user's table to scores, accounting for every row on the way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from idood.analysis.scores import Scores
from idood.auditing.datasets import dataset_columns, keep_apart
from idood.auditing.long_tables import widen
from idood.auditing.metrics import Metric, parse_metrics
from idood.auditing.repeats import find_pasted_rows, find_repeats
from idood.auditing.roles import Roles, assign_roles
from idood.auditing.runs import number_runs
from idood.auditing.settings import settings_of_rows
from idood.auditing.sparse_rows import merge_sparse_rows
from idood.errors import InputError
from idood.readers.columns import Columns
from idood.readers.reading import Names, Reading, Remarks, RoleNames


@dataclass(frozen=True)
class ParsedTable:
    """`run`, `step`, `group` and `setting` have a number for each row.

    `setting` is equal for runs that differ only by seed, and None if the table does not tell.
    `source` names the input, and `unit` says what one run is, such as "backbone". Without
    `may_pool`, the groups hold different datasets, and no verdict may rest on all rows together.
    `test_sizes` and `meanings` are as in a `Reading`.
    """

    columns: Columns
    roles: Roles
    naming_columns: Sequence[str]
    metrics: dict[str, Metric]
    run: np.ndarray
    step: np.ndarray
    group: np.ndarray
    remarks: Remarks
    setting: np.ndarray | None
    source: str
    unit: str
    may_pool: bool
    test_sizes: Mapping[str, int]
    meanings: Mapping[str, str]

    def scores(self, ood: str) -> Scores:
        """The rows that have both an ID score and this OOD score."""

        def higher_is_better(name: str | None) -> np.ndarray:
            if name is None:
                return np.full(len(self.run), np.nan)
            return self.metrics[name].sign * self.metrics[name].values

        every_row = Scores(
            id=higher_is_better(self.roles.id),
            ood=higher_is_better(ood),
            run=self.run,
            step=self.step,
            ood_val=higher_is_better(self.roles.ood_val),
            row=np.arange(len(self.run)),
        )
        return every_row.take(self.metrics[self.roles.id].is_present & self.metrics[ood].is_present)

    def name_rows(self, rows: np.ndarray) -> list[str]:
        """Name each row by its group, run and step, and by its number if runs have no names."""
        step = [self.roles.step] if self.roles.step else []
        names = list(
            dict.fromkeys([*self.roles.group, *self.roles.run, *self.naming_columns, *step])
        )
        described = self.columns.describe(rows, names)
        if not self.roles.run:
            described = [[f"row {n + 1}", *parts] for n, parts in zip(rows, described, strict=True)]
        return [", ".join(parts) for parts in described]

    def name_group(self, number: int) -> str:
        first_row = np.flatnonzero(self.group == number)[:1]
        return ", ".join(self.columns.describe(first_row, self.roles.group)[0])


def parse_table(
    reading: Reading,
    given: RoleNames,
    *,
    lower_is_better: bool | Names,
    units: Mapping[str, str],
    higher_is_better: Names = None,
    panel_per_dataset: bool = False,
) -> ParsedTable:
    """Without `panel_per_dataset`, the groups are only those that were given or implied."""
    columns = Columns(reading.table)
    if columns.table.empty:
        reasons = "".join(
            f" Left out: {n:,} ({why})." for why, n in reading.remarks.left_out.items() if n
        )
        raise InputError(f"The table has no rows. It needs one per model or checkpoint.{reasons}")
    if widened := widen(columns, reading, given):
        reading, given, columns = widened.reading, widened.given, Columns(widened.reading.table)
        higher_is_better = widened.translate(higher_is_better)
        if not isinstance(lower_is_better, bool):
            lower_is_better = widened.translate(lower_is_better)
        units = {
            new: unit for name, unit in units.items() for new in widened.renamed.get(name, [name])
        }
    roles = assign_roles(columns, given, reading)
    datasets = dataset_columns(columns, reading, roles)
    roles, on_datasets = keep_apart(datasets if panel_per_dataset else [], roles, given)
    metrics, on_metrics = parse_metrics(
        columns,
        roles,
        lower_is_better=lower_is_better,
        higher_is_better=higher_is_better,
        units=units,
    )
    step, apart = _steps(columns, roles.step), columns.combination_codes([*roles.group, *datasets])
    run, on_runs = number_runs(
        columns, reading, roles, step=step, apart=apart, may_infer=given.run is None
    )
    unit = "model" if run is None else reading.unit if given.run is None else _unit(roles.run)
    metrics, on_rows = merge_sparse_rows(metrics, roles, apart if run is None else run, step)

    models = _models(metrics, roles, step, apart)
    if run is None:
        repeats = find_pasted_rows(columns, models)
    else:
        ignored = [*roles.scores, *filter(None, [reading.origin])]
        repeats = find_repeats(columns, models, run, names=roles.run, ignored=ignored)
    run = repeats.run
    metrics = {name: metric.without(repeats.is_left_out) for name, metric in metrics.items()}

    remarks = reading.remarks + on_metrics + _doubts(reading, roles, given) + on_datasets
    remarks += on_runs + on_rows + repeats.remarks
    if not reading.naming_columns:
        kept = models.index[~repeats.is_left_out[models.index]]
        remarks += _shared_steps(run[kept], step[kept])
    setting = settings_of_rows(
        columns,
        run,
        apart,
        run_columns=roles.run,
        hyperparameters=reading.hyperparameters,
        scores=roles.scores,
    )
    return ParsedTable(
        columns,
        roles,
        reading.naming_columns,
        metrics,
        run,
        step,
        columns.combination_codes(roles.group),
        remarks,
        setting=setting,
        source=reading.source,
        unit=unit,
        may_pool=not set(datasets) & set(roles.group),
        test_sizes=reading.test_sizes,
        meanings=reading.meanings,
    )


def _models(
    metrics: dict[str, Metric], roles: Roles, step: np.ndarray, apart: np.ndarray
) -> pd.DataFrame:
    """The rows that have every score, by their numbers."""
    scores = {"id": metrics[roles.id].values, "ood": metrics[roles.ood[0]].values}
    is_whole = np.all([metrics[name].is_present for name in (roles.id, *roles.ood)], axis=0)
    return pd.DataFrame({"dataset": apart, "step": step, **scores})[is_whole]


def _unit(run_columns: list[str]) -> str:
    return "backbone" if run_columns == ["backbone"] else "training run"


def _steps(columns: Columns, name: str | None) -> np.ndarray:
    if not name:
        return np.full(len(columns.table), np.nan)
    if np.isnan(columns.steps(name)).all():
        raise InputError(f"The step column {name!r} holds no numbers. Choose another --step.")
    return columns.steps(name)


def _doubts(reading: Reading, roles: Roles, given: RoleNames) -> Remarks:
    sides = (("ID", [roles.id], reading.not_id), ("OOD", roles.ood, reading.not_ood))
    warnings = [
        f"{name!r} is a doubtful {side} score. {reasons[name]}"
        for side, names, reasons in sides
        for name in names
        if name in reasons
    ]
    named = [] if given.run is None else roles.run
    warnings += [text for name, text in reading.remarks.unless_run.items() if name not in named]
    return Remarks(warnings=warnings)


def _shared_steps(run: np.ndarray, step: np.ndarray) -> Remarks:
    if not pd.DataFrame({"run": run, "step": step}).dropna().duplicated().any():
        return Remarks()
    note = (
        "Some rows share a run and a step, and are treated as trained together. If they are "
        "separate runs, add the column that tells them apart to --run."
    )
    return Remarks([note])
