"""What a results table holds: one row per checkpoint, with every epoch kept."""

from pathlib import Path
from typing import Any

import pandas as pd

from idood.errors import InputError
from idood.results.checksums import read_json

FORMAT_VERSION = 1
TABLE, METADATA, PLAN = "results.parquet", "metadata.json", "run.json"
KEY_COLUMNS = ["study", "method", "backbone", "seed", "head", "epoch"]
# A run that holds out domains has this further key, and a file of each fold's examples.
HELD_OUT, FOLDS = "held_out", "held_out.parquet"
# The methods that adjust an ERM run's logits afterwards. The oracle has seen the OOD test labels.
LABEL_SHIFT, LABEL_SHIFT_ORACLE = ADJUSTMENTS = "label-shift", "label-shift-oracle"
# Heads fitted with OOD labels, in the order of their column `alpha`. Methods named front-… are its
# controls and variants.
FRONT = "front"
KEPT = "weights_kept"  # A column that `load_results` adds if some checkpoints' weights are gone.
HEAD_METHODS = ("erm", "diverse")
# An OOD split that is absent or unlabelled has no such column.
ACCURACY_COLUMNS = ["id_acc", "ood_acc", "ood_val_acc"]


def conform(table: pd.DataFrame) -> pd.DataFrame:
    """`table` with the fixed columns first, or an error that says how it breaks the schema."""
    if missing := [column for column in [*KEY_COLUMNS, "id_acc"] if column not in table]:
        raise InputError(f"The results table lacks the columns {', '.join(missing)}.")
    accuracies = [column for column in ACCURACY_COLUMNS if column in table]
    keys = KEY_COLUMNS + [HELD_OUT] * (HELD_OUT in table)
    fixed = keys + accuracies
    if repeats := table.duplicated(keys).sum():
        raise InputError(f"{repeats} rows of the results table repeat an earlier checkpoint.")
    for column in accuracies:
        if not table[column].between(0, 1).all():
            raise InputError(f"The results table's {column} must hold fractions from 0 to 1.")
    return table[fixed + [column for column in table if column not in fixed]]


def note_splits(table: pd.DataFrame, splits: dict[str, Any]) -> pd.DataFrame:
    """`table` with columns for its test sets' sizes and baselines, which travel with its rows.

    Its `attrs` hold those too, and say what kind of accuracy each score is.
    """
    metrics, added = {}, {}
    for name, split in splits.items():
        if (score := f"{name}_acc") not in table:
            continue
        metrics[score] = metric = split.get("metric", "accuracy")
        # These are the examples that a score rests on, which for a weighted mean is not known.
        if metric == "accuracy":
            added[f"n_{name}"] = split["size"]
        elif metric == "worst-group accuracy" and split.get("groups"):
            added[f"n_{name}"] = min(split["groups"].values())
        if f"{name}_worst_acc" in table and metric == "accuracy" and split.get("groups"):
            added[f"n_{name}_worst"] = min(filter(None, split["groups"].values()))
        # A table of picks has no balanced accuracy, and weights the classes in a way of its own.
        if "majority" in split and f"{name}_balanced_acc" in table:
            added[f"{name}_majority"] = split["majority"]
    table = table.copy().assign(**added)
    table.attrs["idood"] = {"metrics": metrics, "columns": added}
    return table


def note_run(table: pd.DataFrame, metadata: dict[str, Any]) -> pd.DataFrame:
    """As `note_splits`, for a run's table, in which each held-out domain has its own splits."""
    if HELD_OUT not in metadata:
        return note_splits(table, metadata.get("splits", {}))
    parts = [note_splits(rows, metadata[HELD_OUT][name]) for name, rows in table.groupby(HELD_OUT)]
    table = pd.concat(parts).sort_index()
    table.attrs["idood"] = parts[0].attrs["idood"] | {"columns": {}}
    return table


def without_oracle(table: pd.DataFrame) -> pd.DataFrame:
    """Without the rows that have seen OOD labels, which belong in no verdict."""
    return table[~table["method"].str.fullmatch(f"{LABEL_SHIFT_ORACLE}|{FRONT}(-.+)?")]


def read_versioned(path: Path) -> dict[str, Any]:
    """A JSON file of a results folder, provided that this release knows its format."""
    try:
        content = read_json(path)
        version = content["format_version"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is damaged, or was not written by idood. Restore it, or run the study again "
            "into another folder; cached backbones are reused."
        ) from error
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this release of idood reads version "
            f"{FORMAT_VERSION}. Upgrade idood."
        )
    return content
