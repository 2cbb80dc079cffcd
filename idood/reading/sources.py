"""Finding what a source holds: a study, the logs of a known tool, or plain tables."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from idood.errors import InputError
from idood.reading.columns import with_index_as_columns, with_plain_names
from idood.reading.files.tables import read_table
from idood.reading.log import Log, Remarks, check_size
from idood.reading.logs import LOG_FORMATS, TENSORBOARD, LogFormat, mlflow
from idood.reading.logs.trackers import as_wandb_chart
from idood.reading.names import is_same
from idood.reading.own_results import is_study, read_study
from idood.reading.settings import SETTINGS_FILES, with_saved_settings
from idood.results.store import recorded_studies

MAX_FILES = 1_000_000
MAX_PROBLEMS_SHOWN = 5
TABLE_ENDING = re.compile(r"(?i)\.(csv|tsv|jsonl?|parquet|xlsx)(\.(gz|bz2|xz))?$")


def read_source(source: object, sheet: str | None) -> tuple[Log, str]:
    """What the source holds, and a name for it."""
    if isinstance(source, pd.DataFrame):
        if source.index.names == [None] and source.index.inferred_type in (
            "string",
            "mixed-integer",
        ):
            source = source.rename_axis("label")
        return as_wandb_chart(Log(with_index_as_columns(source))), "a DataFrame"
    locations: Sequence[Any] = source if isinstance(source, list | tuple) and source else [source]
    if not all(isinstance(location, str | os.PathLike) for location in locations):
        raise InputError(
            "The table must be a DataFrame or a path, or a list of paths, not a "
            f"{type(source).__name__}."
        )
    first, *others = map(os.fspath, locations)
    name = " and ".join([first, *(others if len(others) < 2 else [f"{len(others)} more"])])
    if not others and is_study(locations[0]):
        is_recorded = locations[0] in recorded_studies()
        return read_study(locations[0]), f"the recorded study {name}" if is_recorded else name
    studies = [item for item in locations if item in recorded_studies() and not Path(item).exists()]
    on_disk = (location for location in locations if location not in studies)
    paths = list(dict.fromkeys(path for location in on_disk for path in _existing(location)))
    if studies:
        raise InputError(f"The recorded study {studies[0]} is read on its own. Give only its name.")
    is_one_file = len(paths) == 1 and not paths[0].is_dir()
    return _read_file(paths[0], sheet) if is_one_file else _read_paths(paths, sheet), name


def _existing(location: str | os.PathLike[str]) -> list[Path]:
    """Patterns are expanded here, since neither Python nor the shells of Windows do it."""
    path = Path(location).expanduser()
    matches = [path] if path.exists() else sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207
    if not matches:
        raise InputError(f"There is no file or folder {path}. Check the path.")
    return list(map(Path, matches))


def _absolute(path: Path) -> Path:
    """Links are not resolved, since users know their runs by the links' names."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def _marks(path: Path, log_format: LogFormat) -> bool:
    return any(fnmatch(path.name, marker) for marker in log_format.markers)


def _read_file(path: Path, sheet: str | None) -> Log:
    """The runs that the file belongs to, or else the table in it."""
    if path.is_file() and mlflow.is_database(path):
        return _join_runs("MLflow", mlflow.read_database(path), [])
    for log_format in [*LOG_FORMATS, TENSORBOARD]:
        if _marks(path, log_format) and not log_format.is_plain_table:
            folder = log_format.run_folder(_absolute(path))
            if runs := _named_runs(log_format, folder, folder):
                return _join_runs(log_format.name, runs, [])
    return as_wandb_chart(read_table(path, sheet))


def _read_paths(paths: list[Path], sheet: str | None) -> Log:
    """Every run or table among the files, and under the folders at any depth."""
    paths = list(dict.fromkeys(map(_absolute, paths)))
    root, named = Path(os.path.commonpath(paths)), [path for path in paths if not path.is_dir()]
    found = [file for path in paths if path.is_dir() for file in _files_under(path)]
    for formats in (LOG_FORMATS, [TENSORBOARD]):
        fitting = [form for form in formats if all(_marks(path, form) for path in named)]
        if log := _read_logs(root, [*named, *found], fitting):
            return log
    if not named and root / "mlflow.db" in found:
        return _read_file(root / "mlflow.db", sheet)
    tables = [file for file in found if TABLE_ENDING.search(file.name)]
    tables = [file for file in tables if file.name not in SETTINGS_FILES]
    if not named and not tables:
        markers = ", ".join(
            f"{form.markers[0]} ({form.name})" for form in [*LOG_FORMATS, TENSORBOARD]
        )
        raise InputError(f"Found no logs in {root}. Looked for table files, and for {markers}.")
    return _read_tables(root, named, tables, sheet)


def _files_under(folder: Path) -> Iterator[Path]:
    """In order of their names. Hidden files and folders hold only backups and deleted runs."""
    seen, n_files = set(), 0
    for parent, folders, files in os.walk(folder, followlinks=True):
        is_new = (real := os.path.realpath(parent)) not in seen
        seen.add(real)
        folders[:] = sorted(name for name in folders if is_new and not name.startswith("."))
        n_files += len(files)
        if n_files > MAX_FILES:
            raise InputError(f"{folder} holds over {MAX_FILES:,} files. Give the logs' own folder.")
        yield from (Path(parent, name) for name in sorted(files) if is_new and name[0] != ".")


def _read_logs(root: Path, files: list[Path], formats: list[LogFormat]) -> Log | None:
    readable, all_problems = [], []
    for log_format in formats:
        marked = (file for file in files if _marks(file, log_format))
        folders = list(dict.fromkeys(map(log_format.run_folder, marked)))  # In the order given.
        runs: dict[str, Log] = {}
        problems = []
        for folder in tqdm(folders, f"reading {log_format.name} logs", delay=2, leave=False):
            try:
                runs |= _named_runs(log_format, folder, root)
            except (InputError, OSError) as error:
                problems.append(str(error))
        if runs:
            readable.append((log_format, runs, problems))
        elif len(problems) == len(folders):  # Otherwise, other files of that name are not logs.
            all_problems += problems
    if all_problems and not readable:
        raise InputError(all_problems[0])
    if not readable:
        return None
    (log_format, runs, problems), *others = readable
    if others:
        raise InputError(
            f"{root} holds logs of {' and '.join(form.name for form, _, _ in readable)}. Give a "
            f"folder of one kind, or a pattern such as '{root}/**/{log_format.markers[0]}'."
        )
    return _join_runs(log_format.name, runs, problems)


def _named_runs(log_format: LogFormat, folder: Path, root: Path) -> dict[str, Log]:
    runs = [with_saved_settings(run, folder) for run in log_format.read_runs(folder)]
    name = folder.relative_to(root).as_posix() if root in folder.parents else folder.name
    return {f"{name} #{n}" if len(runs) > 1 else name: run for n, run in enumerate(runs, 1)}


def _join_runs(tool: str, runs: dict[str, Log], problems: list[str]) -> Log:
    log = _stack(runs, "run")
    remarks = Remarks([f"Read as {tool} logs."], _left_out("run", problems))
    return replace(log, remarks=remarks + log.remarks)


def _read_tables(root: Path, named: list[Path], found: list[Path], sheet: str | None) -> Log:
    """A file that was given by name must be readable. One that was only found need not."""
    logs: dict[str, Log] = {}
    problems, n_rows = [], 0
    for path in tqdm([*named, *found], "reading tables", delay=2, leave=False):
        try:
            log = as_wandb_chart(read_table(path, sheet))
        except (InputError, OSError) as error:
            if path in named:
                raise
            problems.append(str(error))
            continue
        n_rows += len(log.table)
        check_size(root, rows=n_rows)
        in_full = path.relative_to(root).as_posix()
        name = TABLE_ENDING.sub("", in_full)
        logs[in_full if name in logs else name] = with_saved_settings(log, path.parent)
    if not logs:
        raise InputError(problems[0])
    origin = "file" if all("file" not in log.table for log in logs.values()) else "table file"
    remarks = Remarks([f"Read {len(logs):,} tables."], _left_out("file", problems))
    return replace(_stack(logs, origin), is_listed=not found).adding(remarks)


def _left_out(what: str, problems: list[str]) -> list[str]:
    warnings = [f"A {what} was left out. {problem}" for problem in problems[:MAX_PROBLEMS_SHOWN]]
    if len(problems) > len(warnings):
        warnings.append(f"{len(problems) - len(warnings):,} more {what}s could not be read.")
    return warnings


def _stack(parts: dict[str, Log], origin: str) -> Log:
    """The rows of all `parts`, whose keys are relative paths. The column `origin` holds those."""
    check_size("The folder", rows=sum(len(part.table) for part in parts.values()))
    logs = list(parts.values())
    tables = [with_plain_names(log.table) for log in logs]
    stated = [log.roles for log in logs if len(log.table)] or [{}]
    roles = {
        role: name for role, name in stated[0].items() if all(r.get(role) == name for r in stated)
    }
    for role in {"id", "ood", "ood_val"} - roles.keys():
        # Where each dataset of a benchmark has its own metric, those are gathered in one column.
        if all(isinstance(log.roles.get(role), str) for log in logs):
            roles[role] = f"{role}_score"
            for log, table in zip(logs, tables, strict=True):
                table[roles[role]] = table.get(log.roles[role], np.nan)
    spellings: dict[str, str] = {}
    for names in dict.fromkeys(tuple(table) for table in tables):
        earlier = [name for name in spellings.values() if name not in names]
        for name in set(names) - spellings.keys():
            spellings[name] = next((other for other in earlier if is_same(name, other)), name)
    table = pd.concat([table.rename(columns=spellings) for table in tables], ignore_index=True)
    paths = pd.Series(np.repeat(list(parts), list(map(len, tables))), name=origin)
    table = table.rename(columns={origin: f"logged {origin}"})

    def union(field: str) -> list[str]:
        return list(dict.fromkeys(name for log in logs for name in getattr(log, field)))

    return Log(
        pd.concat([table, paths], axis=1),
        sum((log.remarks for log in logs), Remarks()),
        roles,
        traps={trap: reason for log in logs for trap, reason in log.traps.items()},
        meanings=logs[0].meanings if all(log.meanings == logs[0].meanings for log in logs) else {},
        settings=union("settings"),
        test_sets=union("test_sets"),
        naming=union("naming"),
        is_complete=all(log.is_complete for log in logs),
        origin=origin,
    )
