"""`idood.read`: the one way from a source to a Sweep."""

from dataclasses import asdict
from importlib import import_module
from typing import Unpack

import numpy as np
import pandas as pd

from idood.errors import InputError
from idood.readers.columns import Columns
from idood.reading.options import ReadOptions, Source
from idood.reading.sweep import Metric, Roles, Sweep


def read(source: Source | Sweep, **options: Unpack[ReadOptions]) -> Sweep:
    """Read checkpoints and their scores, as `audit`, `compare`, `choose` and `plot` do.

    A role that is left out is taken from the columns' names, and "" says that no column has it.
    Where an unknown column's role or a score's direction would change the answer, the error shows
    the arguments to choose between.

    Args:
        source: A DataFrame, a recorded study's name, a table file, a folder of logs or tables, a
            pattern, or a list of paths. A Sweep is returned as it is.
        options: Any of the following.

            - `id`, `ood`: the column of each score, or the name of its rows or file where each
              test set has its own. `ood` may be a list.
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
        if given := [name for name, value in options.items() if value and name != "setting"]:
            raise InputError(f"This Sweep is already read. Pass {given[0]}= to idood.read.")
        return source
    options.pop("setting", None)
    old = import_module("idood.auditing.parse_input").parse_input(source, **options)
    keys = {"id": old.roles.id, "ood": old.roles.ood[0]}
    keys |= {f"ood_{n}": name for n, name in enumerate(old.roles.ood[1:], 2)}
    table = pd.DataFrame({"row": np.arange(len(old.run)), "test_set": old.group})
    setting = old.run if old.setting is None else old.setting
    table = table.assign(setting=setting, run=old.run, trajectory=old.run, step=old.step)
    for key, name in keys.items():
        table[key] = old.metrics[name].values
        table[f"n_{key}"], table[f"{key}_majority"] = old.test_sizes.get(name, np.nan), np.nan
    is_used = table["id"].notna() & table[list(keys)[1:]].notna().any(axis=1)
    keys |= {"ood_val": old.roles.ood_val} if old.roles.ood_val else {}
    table["ood_val"] = old.metrics[old.roles.ood_val].values if old.roles.ood_val else np.nan
    table["kept"] = True
    for name in old.columns.table.filter(regex="^(id|ood)_share_|^ood_(thresholded_)?confidence$"):
        table[name] = old.columns.numbers(name).values
    metrics = {
        key: Metric(name, m.unit, m.lower_is_better, m.point, old.meanings.get(name))
        for key, name in keys.items()
        if (m := old.metrics[name])
    }
    naming = [*old.roles.group, *old.roles.run, *old.naming_columns, old.roles.step]
    return Sweep(
        table[is_used].reset_index(drop=True),
        metrics,
        Columns(old.columns.table[is_used]),
        Roles(**asdict(old.roles)),
        old.remarks,
        old.source,
        list(dict.fromkeys(filter(None, naming))),
        unit=old.unit,
        may_pool=old.may_pool,
    )
