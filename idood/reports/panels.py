"""From a Sweep to the arrays that the statistics take, one test set at a time."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from idood.analysis.noise import Scale
from idood.analysis.scores import Scores, renumbered
from idood.reading import Metric, Panel, ReadOptions, Sweep
from idood.reading.options import as_list

_FOR_RULES = "^(id|ood)_share_|^ood_(thresholded_)?confidence$|^kept$"


@dataclass(frozen=True)
class ScoredPanel:
    """A panel's models, with the means to name them. A majority is that baseline's score."""

    sweep: Sweep
    group: str | None
    id: Metric
    ood: Metric
    models: Scores
    id_majority: float | None
    ood_majority: float | None

    @property
    def name(self) -> str:
        """What tells it from the sweep's other panels."""
        if self.group and len(self.sweep.roles.ood) == 1:
            return self.group
        return ": ".join(filter(None, [self.group, self.ood.name]))

    @property
    def short_name(self) -> str:
        """For a column's heading: "sketch", where the name is "domain sketch"."""
        columns = self.sweep.roles.group
        return self.name.removeprefix(f"{columns[0]} ") if len(columns) == 1 else self.name

    @property
    def unit(self) -> str:
        return self.sweep.unit.removeprefix("training ")

    def name_rows(self, rows: Sequence[int] | np.ndarray) -> list[str]:
        return self.sweep.name_rows(np.asarray(rows, int))

    def input_row(self, row: int) -> int:
        return int(self.sweep.table["row"].iloc[row])


def scored_panels(sweep: Sweep, *, pooled: bool = False) -> Iterator[ScoredPanel]:
    for panel in sweep.panels(pooled=pooled):
        if len(panel.table):
            scales = _scale(panel, panel.id, "n_id"), _scale(panel, panel.ood, "n_ood")
            models = scores_of(sweep, panel.table, panel.ood, *scales)
            majorities = panel.constant("id_majority"), panel.constant("ood_majority")
            yield ScoredPanel(sweep, panel.group, panel.id, panel.ood, models, *majorities)


def scores_of(
    sweep: Sweep, table: pd.DataFrame, ood: Metric | None, id_scale: Scale, ood_scale: Scale
) -> Scores:
    """From rows of the sweep's table. Without `ood`, the OOD test scores are withheld."""

    def higher_is_better(column: str, metric: Metric | None) -> np.ndarray:
        return metric.sign * table[column].to_numpy() if metric else np.full(len(table), np.nan)

    # The label-free columns describe the first OOD set's inputs, and say nothing of the others.
    is_first = ood is None or ood == sweep.metrics["ood"]
    for_rules = table.filter(regex=_FOR_RULES if is_first else "^id_share_|^kept$")
    return Scores(
        id=higher_is_better("id", sweep.metrics["id"]),
        ood=higher_is_better("ood", ood),
        ood_val=higher_is_better("ood_val", sweep.metrics.get("ood_val")),
        run=renumbered(table["run"].to_numpy()),
        step=table["step"].to_numpy(float),
        row=table.index.to_numpy(),
        others={str(name): values.to_numpy(float) for name, values in for_rules.items()},
        setting=table["setting"].to_numpy(),
        id_scale=id_scale,
        ood_scale=ood_scale,
    )


def _scale(panel: Panel, metric: Metric, size_column: str) -> Scale:
    """Where the models were scored on sets of different sizes, the smallest counts."""
    size = panel.table[size_column].min()
    is_known = metric.is_fraction and pd.notna(size)
    return Scale(metric.point, metric.is_fraction, int(size) if is_known else None)


def with_settings(options: ReadOptions, *columns: str | None) -> ReadOptions:
    """A column that the user compares, colours or facets by needs no question about its role."""
    settings = [*as_list(options.get("setting")), *filter(None, columns)]
    return options | ReadOptions(setting=settings) if settings else options


def warn_of_reading(sweep: Sweep, *, stacklevel: int, left_out_only: bool = False) -> None:
    """For the tools that return no report. Rows that have seen OOD labels are never missed."""
    texts = [] if left_out_only else list(sweep.remarks.warnings)
    left_out = sweep.remarks.left_out
    if sum(left_out.values()) > (len(sweep.oracle.table) if sweep.oracle else 0):
        reasons = "; ".join(f"{count:,} ({reason})" for reason, count in left_out.items())
        texts.append(f"Rows left out: {reasons}.")
    for text in texts:
        warnings.warn(text, stacklevel=stacklevel)


def how_it_was_read(sweep: Sweep) -> dict[str, Any]:
    """The keys that the audit's and the comparison's dictionaries share."""
    metrics = sweep.metrics.values()
    return {
        "source": sweep.source,
        "warnings": list(sweep.remarks.warnings),
        "notes": list(sweep.remarks.notes),
        "left_out": dict(sweep.remarks.left_out),
        "altered": list(sweep.remarks.altered),
        "columns": asdict(sweep.roles),
        "units": {metric.name: metric.unit for metric in metrics},
        "lower_is_better": [metric.name for metric in metrics if metric.lower_is_better],
    }
