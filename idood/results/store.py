"""A results folder: `results.parquet`, and `metadata.json` to say what it means."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from idood.errors import InputError
from idood.results.checksums import read_table, write_json, write_table
from idood.results.folder import RunFolder
from idood.results.schema import (
    FORMAT_VERSION,
    HELD_OUT,
    KEPT,
    METADATA,
    PLAN,
    TABLE,
    conform,
    note_run,
    read_versioned,
)

RECORDED = Path(__file__).with_name("recorded")


def load_results(source: str | os.PathLike[str], *, partial: bool = False) -> pd.DataFrame:
    """A study's results table.

    Args:
        source: The name of a recorded study, such as "pcam", or a folder written by `idood run`.
            For a folder that shares a recorded study's name, pass a `Path` or "./pcam".
        partial: Whether an unfinished run gives the rows that it has so far, or an error.

    Returns:
        A DataFrame with one row per checkpoint. Scores are fractions. Where they are known,
        `n_SPLIT` is a test set's size and `SPLIT_majority` its majority-class baseline. If some
        checkpoints' weights were deleted, `weights_kept` says which remain.

    Example:
        >>> table = idood.load_results("pcam")
        >>> table.groupby("method").size().to_dict()
        {'diverse': 24000, 'erm': 1000}
    """
    return load_run(source, partial=partial)[0]


def load_run(
    source: str | os.PathLike[str], *, partial: bool = False
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The table and its metadata, which for an unfinished run describe the same jobs."""
    folder = _locate(source, partial)
    if not (folder / METADATA).exists():
        table, metadata = RunFolder(folder).assemble()
    else:
        metadata = read_versioned(folder / METADATA)
        table = _read_table(folder, metadata)
    stored = list(table)
    table = note_run(table, metadata)
    if (folder / PLAN).exists() and (folder / METADATA).exists():
        table = table[stored]  # A user's finished table opens as it was stored.
    if (folder / PLAN).exists() and not (is_kept := _has_weights(table, RunFolder(folder))).all():
        table[KEPT] = is_kept
    return table, metadata


def _has_weights(table: pd.DataFrame, run: RunFolder) -> np.ndarray:
    """Of a fine-tuned run, only the encoders of some epochs are kept."""
    is_kept = np.ones(len(table), bool)
    names = list(table.filter(["backbone", "method", "seed", HELD_OUT]))
    for keys, rows in table.groupby(names).indices.items():
        if epochs := run.kept_epochs(*keys):
            is_kept[rows] = table["epoch"].iloc[rows].isin(epochs)
    return is_kept


def _read_table(folder: Path, metadata: dict[str, Any]) -> pd.DataFrame:
    table = read_table(folder / TABLE)
    if table is None:
        raise InputError(
            f"{folder / TABLE} is missing or damaged. To make it again, run "
            f"`{RunFolder(folder).resume_command(metadata.get('command', 'idood run'))}`."
        )
    return conform(table)


def load_metadata(source: str | os.PathLike[str], *, partial: bool = False) -> dict[str, Any]:
    """What stands behind a results table.

    Args:
        source: As in `load_results`.
        partial: As in `load_results`.

    Returns:
        A dictionary of the study's splits, settings, package versions, hardware and time.

    Example:
        >>> idood.load_metadata("pcam")["splits"]["id"]["size"]
        2500
    """
    folder = _locate(source, partial)
    if not (folder / METADATA).exists():
        return RunFolder(folder).assemble()[1]
    return read_versioned(folder / METADATA)


def save_results(folder: Path, table: pd.DataFrame, metadata: dict[str, Any]) -> None:
    write_table(folder / TABLE, conform(table))
    # Written last, so that its presence marks a finished folder.
    write_json(folder / METADATA, {"format_version": FORMAT_VERSION, **metadata})


def recorded_studies() -> list[str]:
    return sorted(path.parent.name for path in RECORDED.glob(f"*/{METADATA}"))


def _locate(source: str | os.PathLike[str], partial: bool) -> Path:
    recorded = recorded_studies()
    if isinstance(source, str) and source in recorded:
        return RECORDED / source
    folder = Path(source).expanduser()
    if folder.name in (TABLE, METADATA):
        folder = folder.parent
    if (folder / METADATA).exists() or (partial and (folder / PLAN).exists()):
        return folder
    if (folder / PLAN).exists():
        raise InputError(
            f"The run in {folder} is unfinished. Resume it: `{RunFolder(folder).resume_command()}`"
            ". For its rows so far, call load_results with partial=True."
        )
    raise InputError(
        f"{str(source)!r} is neither a recorded study ({', '.join(recorded)}) nor a folder with a "
        f"{METADATA}. Give one of those names, or the folder that `idood run` wrote. A study "
        "with no record must be trained first: by `idood run`, or in a notebook with train = True."
    )
