"""What every reader returns, and the size limits that they share."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from idood.errors import InputError

MAX_ROWS = 2_000_000
MAX_BYTES = 512 * 2**20
LOGGED_AGAIN = "step logged again after a restart"


@dataclass(frozen=True)
class Remarks:
    """What the user should be told. `left_out` counts rows by the reason that they were dropped.

    `altered` says what was cut or dropped from a run's data. Adding two says each thing once,
    and sums the counts.
    """

    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    left_out: Mapping[str, int] = field(default_factory=dict)
    altered: Sequence[str] = ()

    def __add__(self, other: "Remarks") -> "Remarks":
        return Remarks(
            list(dict.fromkeys([*self.notes, *other.notes])),
            list(dict.fromkeys([*self.warnings, *other.warnings])),
            Counter(self.left_out) + Counter(other.left_out),
            list(dict.fromkeys([*self.altered, *other.altered])),
        )


@dataclass(frozen=True)
class Log:
    """A table as it was found, and what its format says about its columns.

    The index of `table` is each row's position in the input. `roles` holds the arguments of
    `idood.read` that the format implies. `traps` maps a role and a column to the reason that the
    column does not suit the role, and `meanings` says what kind of accuracy a score is.

    The columns `settings` hold hyperparameters, `test_sets` name the data that a row was scored on,
    and `naming` help to name a checkpoint. With `is_complete`, the format names every test set.
    `is_study` marks idood's own results.
    Where files were stacked, the column `origin` holds each row's path, and `is_listed` says that
    the user gave their order.
    """

    table: pd.DataFrame
    remarks: Remarks = field(default_factory=Remarks)
    roles: Mapping[str, Any] = field(default_factory=dict)
    traps: Mapping[tuple[str, str], str] = field(default_factory=dict)
    meanings: Mapping[str, str] = field(default_factory=dict)
    settings: Sequence[str] = ()
    test_sets: Sequence[str] = ()
    naming: Sequence[str] = ()
    is_complete: bool = False
    is_study: bool = False
    origin: str | None = None
    is_listed: bool = False

    def adding(self, remarks: Remarks) -> "Log":
        return replace(self, remarks=self.remarks + remarks)


def check_size(name: object, *, rows: int = 0, size: int = 0) -> None:
    if rows > MAX_ROWS:
        raise InputError(
            f"{name} has {rows:,} rows, and the limit is {MAX_ROWS:,}. Keep fewer checkpoints of "
            "each run, or audit one part at a time."
        )
    if size > MAX_BYTES:
        raise InputError(
            f"{name} holds more than the limit of {MAX_BYTES // 2**20} MiB. "
            "Keep only the columns that the audit needs, or save it as Parquet."
        )
