"""The columns of a Sweep beside its scores: test sizes, baselines and label-free statistics."""

import re
from typing import Any

import numpy as np

from idood.errors import InputError, check_whole_number
from idood.reading.columns import Columns
from idood.reading.options import as_list, spell
from idood.reading.sweep import Metric
from idood.results.schema import KEPT

_LABEL_FREE = re.compile(r"(id|ood)_share_.+|ood_(thresholded_)?confidence")


def extra_columns(
    columns: Columns, metrics: dict[str, Metric], options: dict[str, Any]
) -> dict[str, Any]:
    def numbers(name: str) -> np.ndarray | float:
        return columns.numbers(name).values if name in columns.names else np.nan

    extras: dict[str, Any] = {"n_ood": np.nan, "ood_majority": np.nan, "kept": True}
    for role in ("id", "ood"):
        keys = [key for key in metrics if key.startswith(role) and key != "ood_val"]
        sizes = as_list(options.get(f"n_{role}"))
        if len(sizes) not in (0, 1, len(keys)):
            raise InputError(f"Give {spell(f'n_{role}')} once, or once for each such score.")
        for size in sizes:
            check_whole_number(f"n_{role}", size, least=1)
        for position, key in enumerate(keys):
            split = metrics[key].name.removesuffix("_acc")
            extras[f"n_{key}"] = sizes[position % len(sizes)] if sizes else numbers(f"n_{split}")
            extras[f"{key}_majority"] = numbers(f"{split}_majority")
    if KEPT in columns.names:
        extras["kept"] = columns.table[KEPT].astype(str).str.lower() != "false"
    label_free = filter(_LABEL_FREE.fullmatch, columns.names)
    return extras | {name: _fractions(columns, name) for name in label_free}


def _fractions(columns: Columns, name: str) -> np.ndarray:
    """A rare class's share in percent looks like a fraction, so a share needs its sign."""
    numbers = columns.numbers(name)
    bare = numbers.values[~numbers.had_percent_sign & (numbers.values > 0)]
    is_percent = numbers.had_percent_sign | ("_share_" not in name and (bare > 1).all())
    values = np.where(is_percent, numbers.values / 100, numbers.values)
    if numbers.unreadable.any():
        cell = columns.table[name][numbers.unreadable].iloc[0]
        raise InputError(f"The column {name} holds {cell!r}. Make it a number, or leave it empty.")
    if ((values < 0) | (values > 1 + 1e-6)).any():
        raise InputError(
            f"The column {name} must hold fractions from 0 to 1. Where it is in percent, divide it "
            "by 100."
        )
    return values
