"""idood's own results, known by their columns wherever they have been in between."""

import os
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from idood.reading.columns import Columns
from idood.reading.log import Log, Remarks
from idood.results.schema import (
    FRONT,
    HELD_OUT,
    LABEL_SHIFT,
    LABEL_SHIFT_ORACLE,
    METADATA,
    PLAN,
    TABLE,
    without_oracle,
)
from idood.results.store import load_run, recorded_studies

# The score of `ood` or of a further split, but not that of a class, a group or another average.
_OOD_SCORE = re.compile(r"(?!.*_acc_|.*_(average|balanced|worst|weighted|val)_acc$)ood(_.+)?_acc")


def is_study(location: str | os.PathLike[str]) -> bool:
    path = Path(location).expanduser()
    path = path.parent if path.name == TABLE else path
    has_results = (path / METADATA).is_file() and (path / TABLE).is_file()
    # Other tools write a run.json too.
    has_plan = (path / PLAN).is_file() and (path / "parts").is_dir()
    return location in recorded_studies() or has_results or has_plan


def read_study(location: str | os.PathLike[str]) -> Log:
    table, metadata = load_run(location, partial=True)
    warnings = []
    if progress := metadata.get("partial"):
        jobs = "{done} of {jobs} jobs".format(**progress)
        warnings = [f"The run {Path(location).name} is unfinished: {jobs}."]
    remarks = Remarks(warnings=warnings, altered=_altered(metadata))
    return _with_notes(Log(table, remarks))


def _altered(metadata: dict[str, Any]) -> list[str]:
    """A sentence for each way in which the run cut or dropped inputs, with the count by split."""
    counts, splits = defaultdict(list), dict(metadata.get("splits", {}))
    for held_out, fold in metadata.get(HELD_OUT, {}).items():
        splits |= {f"{name} with {held_out} held out": split for name, split in fold.items()}
    for name, split in splits.items():
        for phrase, count in split.get("altered", {}).items():
            if count:
                counts[phrase].append(f"{count:,} in {name}")
    return [f"{text[0].upper()}{text[1:]}: {', '.join(where)}." for text, where in counts.items()]


def read_run_folder(folder: Path) -> list[Log]:
    """One of several run folders. Each may have other test sets, so none are pooled."""
    return [replace(read_study(folder), test_sets=["run"])] if is_study(folder) else []


def is_results_table(table: pd.DataFrame) -> bool:
    """Many tables have the four usual columns, so it takes one more sign that is ours alone."""
    names = set(table)
    if not table.columns.is_unique or not names >= {"method", "seed", "epoch", "id_acc"}:
        return False
    if "head" in names or names >= {"study", "backbone"} or "idood" in table.attrs:
        return True
    ours = [LABEL_SHIFT_ORACLE, FRONT] if "alpha" in names else [LABEL_SHIFT_ORACLE]
    return bool(table["method"].isin(ours).any())


def as_study(log: Log) -> Log:
    """Give a results table its roles. Numbered backbones are repeats, and named ones are not."""
    log = _with_notes(log)
    table, columns = log.table, Columns(log.table)
    backbone = ["backbone"] if "backbone" in table else []
    is_named = bool(backbone) and columns.numbers("backbone").unreadable.any()
    if backbone and not is_named and columns.n_values("backbone") > 1:
        run, note = backbone, "Read as an idood study. Models on one backbone are not independent."
    else:
        run = [*backbone, "method", "seed"]
        note = "Read as an idood study, in which each method and seed is one training run."
        if (table["method"] == LABEL_SHIFT).any():
            note += f" {LABEL_SHIFT} only adjusts the logits of ERM, so it belongs to ERM's run."
    ood = sorted(filter(_OOD_SCORE.fullmatch, columns.names), key=lambda name: name != "ood_acc")
    roles = {"id": "id_acc", "ood": ood, "ood_val": "ood_val_acc" if "ood_val_acc" in table else ""}
    held_out = [HELD_OUT] if HELD_OUT in table else []
    has_panels = is_named and (not held_out or columns.n_values("backbone") > 1)
    roles |= {"run": run, "step": "epoch", "group": (backbone if has_panels else []) + held_out}
    sizes = table.filter(["n_id", "n_ood"]).dropna(axis=1)
    warning = "The run has no labelled OOD test set, so it has no OOD score."
    return replace(
        log.adding(Remarks([note], [] if ood else [warning])),
        roles=roles,
        test_sets=[*log.test_sets, "study", *held_out, *sizes],
        naming=[name for name in (*backbone, "method", "seed", "head") if name in table],
        is_complete=True,
        is_study=True,
    )


def has_seen_labels(columns: Columns) -> np.ndarray:
    """Marks the rows that have seen OOD labels."""
    methods = columns.table[["method"]].astype(str)
    return ~methods.index.isin(without_oracle(methods).index)


def as_trained(columns: Columns) -> Columns:
    """With the method that was trained, in place of an adjustment of its logits."""
    return columns.assign(
        {"method": columns.table["method"].astype(str).replace(LABEL_SHIFT, "erm")}
    )


def _with_notes(log: Log) -> Log:
    """With what `load_results` noted in the table's `attrs`, which stacking would lose."""
    noted = log.table.attrs.get("idood", {})
    added = {
        name: value for name, value in noted.get("columns", {}).items() if name not in log.table
    }
    table = log.table.copy().assign(**added) if added else log.table
    return replace(log, table=table, meanings=noted.get("metrics", log.meanings))
