"""The table of checkpoints that `idood.choose` picks from, whoever trained them."""

import os
import re
import warnings

import numpy as np
import pandas as pd

from idood.errors import InputError
from idood.readers import read
from idood.readers.cells import to_numbers
from idood.readers.own_results import is_study
from idood.results.schema import without_oracle
from idood.results.store import load_results

_READ_BY_RULES = re.compile(r"epoch|.+_acc|(id|ood)_share_.+|ood_(thresholded_)?confidence")


def read_checkpoints(results: pd.DataFrame | str | os.PathLike[str]) -> pd.DataFrame:
    """The rows that have an ID score, with numbers in every column that a rule reads."""
    if isinstance(results, pd.DataFrame):
        table = results
    elif isinstance(results, str | os.PathLike) and is_study(results):
        table = load_results(results)  # Unlike `read`, it refuses an unfinished run.
    else:
        table = read(results).table
    table = (without_oracle(table) if "method" in table else table).rename(columns=str)
    if not table.columns.is_unique:
        raise InputError("The table has two columns of one name. Rename or drop one.")
    names = [name for name in table.columns if _READ_BY_RULES.fullmatch(name)]
    table = table.assign(**{name: _numbers(table[name], name) for name in names})
    if "id_acc" not in table or table["id_acc"].isna().all():
        raise InputError("The table has no id_acc. Give that name to its ID validation score.")
    if not table.index.is_unique:
        warnings.warn(
            "The table's index repeats, so `row` may name several rows. Call reset_index() first.",
            stacklevel=3,
        )
    if unscored := table["id_acc"].isna().sum():
        warnings.warn(f"Every rule skips {unscored} rows with an empty id_acc.", stacklevel=3)
    return table[table["id_acc"].notna()]


def _numbers(column: pd.Series, name: str) -> np.ndarray:
    found = to_numbers(column)
    if found.unreadable.any():
        cell = column[found.unreadable].iloc[0]
        raise InputError(f"The column {name} holds {cell!r}. Make it a number, or leave it empty.")
    values = found.values
    if name == "epoch":
        return values.astype(int) if (values % 1 == 0).all() else values
    # A rare class's share in percent looks like a fraction, so a share needs its sign.
    bare = values[~found.had_percent_sign & (values > 0)]
    is_in_percent = "_share_" not in name and len(bare) > 0 and (bare > 1).all()
    values = np.where(found.had_percent_sign | is_in_percent, values / 100, values)
    if ((values < 0) | (values > 1)).any():
        raise InputError(
            f"The column {name} must hold fractions from 0 to 1. Where it is in percent, divide it "
            "by 100."
        )
    return values
