"""MLflow's two stores: a SQLite database, and a folder with a file for each metric."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pandas as pd

from idood.errors import InputError
from idood.reading.log import Log, Remarks, check_size
from idood.reading.logs.trackers import Point, table_of_steps
from idood.reading.settings import read_mapping, with_settings

_RUNS = """
    select run_uuid, runs.name, experiments.name,
        'deleted' in (runs.lifecycle_stage, experiments.lifecycle_stage)
    from runs join experiments using (experiment_id) order by runs.start_time, run_uuid"""
_METRICS = "select run_uuid, key, step, iif(is_nan, null, value), timestamp from metrics"


def is_database(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(16) == b"SQLite format 3\0"


def read_database(path: Path) -> dict[str, Log]:
    """Each run, by its ID."""
    points: dict[str, list[Point]] = defaultdict(list)
    params: dict[str, dict[str, str]] = defaultdict(dict)
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            size = "select count(*) from (select distinct run_uuid, step from metrics)"
            check_size(path, rows=database.execute(size).fetchone()[0])
            runs = database.execute(_RUNS).fetchall()
            for run, metric, step, value, time in database.execute(_METRICS):
                points[run].append((metric, step, value, time))
            for run, name, value in database.execute("select run_uuid, key, value from params"):
                params[run][name] = value
    except sqlite3.Error as error:
        raise InputError(
            f"{path} is not a readable MLflow database ({error}). Export its table as CSV."
        ) from error
    if not runs:
        raise InputError(f"{path} holds no runs. Check MLflow's tracking URI.")
    return {run: _run(points[run], params[run], *about) for run, *about in runs}


def read_file_store(folder: Path) -> list[Log]:
    about = read_mapping(folder / "meta.yaml")
    if about is None:
        raise InputError(f"{folder / 'meta.yaml'} is damaged. Restore it.")
    if not {"run_id", "run_uuid"} & about.keys():  # Experiments and models have such a file too.
        return []
    points, n_cut = [], 0
    for metric, text in _files(folder / "metrics"):
        *lines, unfinished = text.split("\n")
        points += [_point(folder, metric, line) for line in lines if line.strip()]
        n_cut += bool(unfinished.strip())
    experiment = (read_mapping(folder.parent / "meta.yaml") or {}).get("name", folder.parent.name)
    is_deleted = about.get("lifecycle_stage") == "deleted"
    log = _run(
        points, dict(_files(folder / "params")), about.get("run_name"), experiment, is_deleted
    )
    return [log.adding(Remarks(left_out={"half-written line": n_cut}))]


def _run(
    points: list[Point], params: dict[str, str], name: object, experiment: object, is_deleted: bool
) -> Log:
    if not points:
        return Log(pd.DataFrame(), Remarks(left_out={"run with no metrics": 1}))
    log = table_of_steps(points)
    if is_deleted:
        return Log(pd.DataFrame(), Remarks(left_out={"deleted in MLflow": len(log.table)}))
    log = with_settings(log, params)
    table = log.table.assign(run_name=str(name or ""), experiment=str(experiment))
    return replace(log, table=table, naming=["run_name"], test_sets=["experiment"])


def _files(folder: Path) -> Iterator[tuple[str, str]]:
    """The text of each file, by its name. A name with a slash is stored in a folder."""
    for path in sorted(folder.rglob("[!.]*")):
        if path.is_file():
            yield path.relative_to(folder).as_posix(), path.read_text("utf-8", "replace")


def _point(folder: Path, metric: str, line: str) -> Point:
    """A line is "TIME VALUE STEP", which may go on to name a dataset. Old ones have no step."""
    try:
        time, value, *rest = line.split()
        return metric, int(rest[0]) if rest else 0, float(value), float(time)
    except ValueError as error:
        raise InputError(
            f"{folder / 'metrics' / metric} has the damaged line {line[:60]!r}. Remove it."
        ) from error
