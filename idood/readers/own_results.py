"""idood's own results tables, known by their columns, wherever they have been in between."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from idood.readers.cells import to_numbers
from idood.readers.reading import Reading, Remarks, RoleNames
from idood.results.schema import (
    LABEL_SHIFT,
    LABEL_SHIFT_ORACLE,
    METADATA,
    PLAN,
    TABLE,
    without_oracle,
)
from idood.results.store import load_metadata, load_results, recorded_studies

_KNOWN_BY = {"method", "seed", "epoch", "id_acc"}


def is_study(location: str | os.PathLike[str]) -> bool:
    path = Path(location).expanduser()
    path = path.parent if path.name == TABLE else path
    has_results = (path / METADATA).is_file() and (path / TABLE).is_file()
    return location in recorded_studies() or has_results or (path / PLAN).is_file()


def read_study(location: str | os.PathLike[str]) -> Reading:
    metadata, warnings = load_metadata(location, partial=True), []
    if "partial" in metadata:
        warnings = ["The run is unfinished: {done} of {jobs} jobs.".format(**metadata["partial"])]
    return Reading(load_results(location, partial=True), Remarks(warnings=warnings))


def is_results_table(table: pd.DataFrame) -> bool:
    """Many tables have the four usual columns, so it takes one more sign that is ours alone."""
    names = set(table)
    if not table.columns.is_unique or not names >= _KNOWN_BY:
        return False
    has_oracle = table["method"].astype(str).eq(LABEL_SHIFT_ORACLE).any()
    return "head" in names or names >= {"study", "backbone"} or "idood" in table.attrs or has_oracle


def as_study(reading: Reading) -> Reading:
    """Give a results table its roles, its independent unit and its test sizes."""
    table = without_oracle(reading.table)
    left_out = {"adjusted with the true OOD class shares": len(reading.table) - len(table)}
    splits = {f"{name}_acc": split for name, split in _splits(table).items()}
    ood, warnings = _ood_columns(table), []
    if not any(str(name).startswith("ood_") and "_acc" in str(name) for name in table):
        warnings.append("The run has no labelled OOD test set, so it has no OOD score.")
    design = _with_unit(replace(reading, table=table), _setting_columns(table))
    return replace(
        design.adding(Remarks(warnings=warnings, left_out=left_out)),
        roles=replace(design.roles, id="id_acc", ood=ood or None, step="epoch"),
        test_sizes={name: size for name, one in splits.items() if (size := _test_size(one))},
        meanings={name: split["metric"] for name, split in splits.items()},
        dataset_columns=["study", *reading.dataset_columns],
    )


def _test_size(split: dict[str, Any]) -> int | None:
    """The examples that its score rests on. For a weighted mean, that is not known."""
    sizes = {"accuracy": split["size"], "worst-group accuracy": split.get("smallest_group")}
    return sizes.get(split["metric"])


def _with_unit(reading: Reading, settings: list[str]) -> Reading:
    """Numbered backbones are repeats of one recipe. Named ones are different models."""
    table = reading.table
    backbone = ["backbone"] if "backbone" in table else []
    is_named = bool(backbone) and to_numbers(table["backbone"]).unreadable.any()
    naming = [*backbone, "method", *settings, "seed", "head"]
    reading = replace(reading, naming_columns=[name for name in naming if name in table])
    if backbone and not is_named and table["backbone"].nunique() > 1:
        note = "Read as an idood study. Models on one backbone are not independent."
        roles = RoleNames(run="backbone", group=[])
        return replace(reading.adding(Remarks([note])), roles=roles, unit="backbone")
    note = "Read as an idood study, in which each method and seed is one training run."
    if (table["method"] == LABEL_SHIFT).any():
        note += f" {LABEL_SHIFT} only adjusts the logits of ERM, so it belongs to ERM's run."
    if not is_named:
        note += " The verdict holds for this one backbone."
    return replace(
        reading.adding(Remarks([note])),
        roles=RoleNames(
            run=[*backbone, "method", *settings, "seed"], group=backbone if is_named else []
        ),
        trained_as={"method": {LABEL_SHIFT: "erm"}},
    )


def _setting_columns(table: pd.DataFrame) -> list[str]:
    """The further columns, such as a learning rate, that it takes to tell checkpoints apart."""
    keys = [name for name in ("study", "backbone", "method", "seed", "head") if name in table]
    keys.append("epoch")
    if not table.duplicated(keys).any():
        return []
    others = [
        str(name)
        for name in table
        if name not in keys and not str(name).startswith(("id_", "ood_", "train_"))
    ]
    labels = table[others].astype(str)
    # A setting holds for whole runs, so each of its values comes with several epochs.
    least = min(2, table["epoch"].nunique())
    return [
        name
        for name in others
        if labels[name].nunique() > 1
        and table["epoch"].groupby(labels[name].to_numpy()).nunique().min() >= least
    ]


def _ood_columns(table: pd.DataFrame) -> list[str]:
    """`ood_acc` and each further split's `ood_NAME_acc`, but no other metric of theirs."""
    kinds = ("_average_acc", "_balanced_acc", "_worst_acc", "_weighted_acc", "_val_acc")
    names = [
        name
        for name in map(str, table)
        if name.startswith("ood_") and name.endswith("_acc") and not name.endswith(kinds)
    ]
    return sorted(names, key=lambda name: name != "ood_acc")


def _splits(table: pd.DataFrame) -> dict[str, Any]:
    """What `note_splits` noted: on this table, or on the record that its rows were taken from."""
    if "splits" in table.attrs.get("idood", {}):
        return table.attrs["idood"]["splits"]
    studies = table["study"].astype(str).unique() if "study" in table else []
    if len(studies) != 1 or studies[0] not in recorded_studies():
        return {}
    record = load_results(studies[0])
    names = [name for name in ("seed", "head", "epoch", "id_acc", "ood_acc") if name in table]

    def rows(source: pd.DataFrame) -> pd.MultiIndex:
        # Adding an irrational number keeps a score such as 0.8125 from lying on a rounding edge.
        values = [np.round(to_numbers(source[name]).values + np.pi, 9) for name in names]
        return pd.MultiIndex.from_arrays(values)

    return record.attrs["idood"]["splits"] if rows(table).isin(rows(record)).all() else {}
