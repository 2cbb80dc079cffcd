"""A run's hyperparameters, as columns by which its rows can be grouped."""

import itertools
import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd
import yaml

from idood.reading.log import Log, Remarks

SETTINGS_FILES = (
    *("hparams.yaml", "params.json", "config.yaml", "config.json", "args.yaml", "args.json"),
    ".hydra/config.yaml",
)
MAX_SETTINGS, MAX_LEVELS, MAX_BYTES = 500, 4, 2**20


def with_saved_settings(log: Log, folder: Path) -> Log:
    """With the settings in whichever of the usual files the folder has."""
    for path in (folder / name for name in SETTINGS_FILES):
        if not path.is_file():
            continue
        settings = read_mapping(path)
        if settings is None:
            warning = f"Some {path.name} cannot be read, so its run's settings are unknown."
            log = log.adding(Remarks(warnings=[warning]))
        else:
            log = with_settings(log, settings)
    return log


def read_mapping(path: Path) -> dict[str, object] | None:
    """The keys and values of a small JSON or YAML file, or None if it holds anything else."""
    if not path.is_file() or path.stat().st_size > MAX_BYTES:
        return None
    try:
        if path.suffix == ".json":
            content = json.loads(path.read_bytes())
        else:  # This loader builds only text, lists and dictionaries, whatever the file's tags.
            content = yaml.load(path.read_bytes(), yaml.BaseLoader) or {}
    except (ValueError, RecursionError, yaml.YAMLError):
        return None
    return content if isinstance(content, dict) else None


def with_settings(log: Log, settings: Mapping[str, object]) -> Log:
    """With a column for each setting. One that is named like a logged column gets a prefix."""
    table, columns = log.table, {}
    for name, value in itertools.islice(_flatten(settings), MAX_SETTINGS):
        is_logged = name in table and name not in log.settings
        if (column := f"hparams.{name}" if is_logged else name) not in table:
            columns[column] = value
    if not columns:
        return log
    table = pd.concat([table, pd.DataFrame(columns, index=table.index)], axis=1)
    return replace(log, table=table, settings=[*log.settings, *columns])


def _flatten(settings: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in settings.items():
        name = f"{prefix}{key}"
        if isinstance(value, dict) and name.count(".") + 1 < MAX_LEVELS:
            yield from _flatten(value, f"{name}.")
        elif isinstance(value, list) and not any(isinstance(v, list | dict) for v in value):
            yield name, " ".join(map(str, value))
        else:
            yield name, None if isinstance(value, list | dict) else str(value)
