"""The Sweep: one tidy table of checkpoints, with an account of how it was read."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from idood.errors import InputError
from idood.reading.columns import Columns, first_rows, label, listing
from idood.reading.log import Remarks
from idood.reading.options import spell
from idood.reading.paths import STEM

MAX_PANELS = 60


@dataclass(frozen=True)
class Metric:
    """A score, under the `name` that the input gives it.

    `unit` is the input's: "fraction", "percent" or "raw". A Sweep holds percentages as fractions.
    `point` is a percentage point, or 1% of a raw score's median size. `meaning` is known only for
    idood's own results, as in "worst-group accuracy".
    """

    name: str
    unit: str
    lower_is_better: bool
    point: float = 0.01
    meaning: str | None = None

    @property
    def sign(self) -> int:
        """Multiplying by this makes higher better, and doing so again undoes it."""
        return -1 if self.lower_is_better else 1

    @property
    def is_fraction(self) -> bool:
        return self.unit != "raw"


@dataclass(frozen=True)
class Roles:
    """The input's column names by role. `chosen` lists the roles that the user left open."""

    id: str
    ood: list[str]
    ood_val: str | None
    run: list[str]
    step: str | None
    group: list[str]
    chosen: list[str]


@dataclass(frozen=True)
class Panel:
    """The checkpoints that were scored on one OOD test set.

    `table` holds rows of the Sweep's table, under their index there. Its columns `ood`, `n_ood` and
    `ood_majority` are those of this OOD score. `group` is None if it holds every test set.
    """

    group: str | None
    id: Metric
    ood: Metric
    table: pd.DataFrame = field(repr=False)

    def constant(self, column: str) -> float | None:
        """The value that all rows share in a column such as `n_ood`, or None if there is none."""
        values = self.table[column].to_numpy()
        return float(values[0]) if len(values) and (values == values[0]).all() else None


@dataclass(frozen=True, repr=False)
class Sweep:
    """Checkpoints and their scores. Printing it shows how the input was read.

    `table` has a row for each checkpoint, an index that counts from 0, and these columns:

    - `row`: the position in the input, from 0.
    - `test_set`, `setting`, `run`, `trajectory`: numbers from 0. Runs that differ only by seed
      share a setting. A trajectory is one model followed through training, which is a whole run
      unless the run has several heads.
    - `step`, `id`, `ood`, `ood_val`: NaN where unknown. Further OOD scores are `ood_2` and so on.
      Scores keep their own direction, and are fractions unless they are raw.
    - `n_id`, `n_ood`, `id_majority`, `ood_majority`: the test set's size, and the score of always
      predicting its commonest class. They are NaN where unknown.
    - `kept`: False where the checkpoint's weights are known to have been deleted.
    - `id_share_CLASS`, `ood_share_CLASS`, `ood_confidence` and `ood_thresholded_confidence`, if the
      input has them.

    `metrics` describes each of the score columns that the input has, and `columns` holds all the
    input's columns for the same rows. `settings` names those that tell settings apart. `unit` says
    what one run is. Without `may_pool`, no verdict may span the values of `test_set`. `oracle`
    holds the rows that have seen OOD labels, under the same numbers for test sets.
    """

    table: pd.DataFrame
    metrics: Mapping[str, Metric]
    columns: Columns
    roles: Roles
    remarks: Remarks
    source: str
    naming_columns: Sequence[str] = ()
    needs_row_numbers: bool = False
    settings: Sequence[str] = ()
    unit: str = "training run"
    may_pool: bool = True
    oracle: "Sweep | None" = None
    account: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def panels(self, *, pooled: bool = False) -> list[Panel]:
        """A panel for each OOD score and test set, or with `pooled` one for each OOD score."""
        scores = [key for key in self.metrics if key not in ("id", "ood_val")]
        if not scores:
            raise InputError(
                f"No column is clearly the OOD score. Name it with {spell('ood')}. The columns are "
                f"{listing(self.columns.names)}."
            )
        n_sets = 1 if pooled else self.table["test_set"].nunique()
        if n_sets * len(scores) > MAX_PANELS:
            raise InputError(
                f"That makes {n_sets * len(scores):,} panels, and the limit is {MAX_PANELS}. Give "
                f"fewer test sets or OOD scores, or pool them with {spell('group', '')}."
            )
        panels = []
        for key in scores:
            table = self.table
            if key != "ood":
                table = table.assign(
                    ood=table[key], n_ood=table[f"n_{key}"], ood_majority=table[f"{key}_majority"]
                )
            table = table.dropna(subset="ood") if table["ood"].hasnans else table
            for number, rows in table.groupby("test_set") if n_sets > 1 else [(None, table)]:
                group = None if number is None else self.name_test_set(number)
                panels.append(Panel(group, self.metrics["id"], self.metrics[key], rows))
        return panels

    def take(self, mask: np.ndarray) -> "Sweep":
        table = self.table[mask].reset_index(drop=True)
        return replace(self, table=table, columns=self.columns.take(mask))

    def name_rows(self, index: Sequence[int] | np.ndarray) -> list[str]:
        """A name such as "seed 3, epoch 10" for each of these rows of `table`."""
        names = self.columns.describe(index, self.naming_columns)
        if self.needs_row_numbers:
            rows = self.table["row"].iloc[index]
            names = [[f"row {row}", *parts] for row, parts in zip(rows, names, strict=True)]
        return [", ".join(parts) for parts in names]

    def name_test_set(self, number: int) -> str:
        first = np.flatnonzero(self.table["test_set"] == number)[:1]
        return ", ".join(self.columns.describe(first, self.roles.group)[0])

    def labels(self, name: str, argument: str) -> pd.Series:
        """An input column as categories, named for the user's `argument`, such as "by".

        Case, spacing and the spelling of a number do not count, nor does a seed in a run's name.
        Blank cells are NaN.
        """
        name = self.columns.find(name, spell(argument))
        name += STEM if name + STEM in self.columns.names else ""
        codes = self.columns.codes(name)
        first = first_rows(codes)
        labels = pd.Series(map(label, self.columns.table[name].iloc[first]))
        labels = labels.where(self.columns.is_filled(name)[first])
        categories = pd.Categorical(labels, labels.dropna().unique())
        return pd.Series(categories.take(codes), name=name)

    def numbers(self, name: str, argument: str) -> pd.Series:
        """An input column as numbers, with NaN where a cell holds none."""
        name = self.columns.find(name, spell(argument))
        return pd.Series(self.columns.numbers(name).values, name=name)

    def __repr__(self) -> str:
        counts = {"checkpoint": len(self.table), self.unit: self.table["run"].nunique()}
        if (n_sets := self.table["test_set"].nunique()) > 1:
            counts["test set"] = n_sets
        totals = ", ".join(f"{n:,} {what}{'s' * (n != 1)}" for what, n in counts.items())
        entries = {}
        for key, metric in self.metrics.items():
            role = {"id": "ID", "ood_val": "OOD validation"}.get(key, key.upper().replace("_", " "))
            better = "lower" if metric.lower_is_better else "higher"
            entries[role] = f"{metric.name!r} ({metric.unit}, {better} is better)"
        entries |= {role: listing(names) for role, names in self.account.items() if names}
        if left_out := self.remarks.left_out:
            entries["rows left out"] = ", ".join(f"{n:,} ({why})" for why, n in left_out.items())
        lines = [f"  {role:<16}{text}" for role, text in entries.items()]
        lines += [*self.remarks.notes, *(f"Warning: {text}" for text in self.remarks.warnings)]
        wrapped = (textwrap.fill(line, 100, subsequent_indent=" " * 4) for line in lines)
        return "\n".join([f"Read {self.source}: {totals}.", *wrapped])
