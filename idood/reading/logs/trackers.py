"""Tools that leave the names of scores to the user: Lightning, Ray Tune, TensorBoard and W&B."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from idood.errors import InputError, MissingExtraError
from idood.reading.cells import to_numbers
from idood.reading.files.tables import read_table
from idood.reading.log import LOGGED_AGAIN, Log, Remarks, check_size

EVENTS = "*tfevents*"
Point = tuple[str, int, float, float]  # The metric, the step, the value, and when it was logged.
_BYTES_AROUND_AN_EVENT = 16  # Its length, and two checksums.
_BOUNDS = ("__MIN", "__MAX")


def without_repeated_steps(log: Log, step: str) -> Log:
    """A resumed run logs again the steps since its last checkpoint. The later rows count."""
    is_stale = log.table.duplicated(step, keep="last")
    remarks = Remarks(left_out={LOGGED_AGAIN: int(is_stale.sum())})
    return replace(log.adding(remarks), table=log.table[~is_stale])


def table_of_steps(logged: Iterable[Point]) -> Log:
    """Of two values for one metric and step, the later counts."""
    points = pd.DataFrame(logged, columns=["metric", "step", "value", "time"])
    points = points.sort_values("time", kind="stable")
    # A point that was logged without a step is stored at step 0, whenever it was measured.
    has_steps = points.groupby("metric")["step"].transform("any")
    if has_steps.any():
        step = points["step"].where(has_steps).ffill().fillna(0).astype(int)
        how = "is taken to score the last step before it"
    else:
        from_end = points.groupby("metric").cumcount(ascending=False)
        step, how = (
            from_end.max() - from_end,
            "is paired with other metrics in the order of logging",
        )
    moved = sorted(set(points.loc[step != points["step"], "metric"]))
    notes = [f"{name!r} was logged without a step, and {how}." for name in moved]
    points = points.assign(step=step)
    is_stale = points.duplicated(["metric", "step"], keep="last")
    n_stale = int(points[is_stale].groupby(["step", "metric"]).size().groupby("step").max().sum())
    table = points[~is_stale].pivot(index="step", columns="metric", values="value")
    check_size("A run", rows=len(table))
    table = table.rename(columns={"step": "logged step"}).rename_axis(columns=None).reset_index()
    return Log(table, Remarks(notes, left_out={LOGGED_AGAIN: n_stale}), {"step": "step"})


def read_lightning(folder: Path) -> list[Log]:
    return [read_table(folder / "metrics.csv")]


def read_ray_tune(folder: Path) -> list[Log]:
    """progress.csv lacks any metric that the first report lacked, so result.json comes first."""
    step, complete = "training_iteration", folder / "result.json"
    log = read_table(complete if complete.is_file() else folder / "progress.csv")
    if step not in log.table:
        return []
    log = replace(log, table=log.table.filter(regex=r"^(?!config\.)"), roles={"step": step})
    return [without_repeated_steps(log, step)]


def read_tensorboard(folder: Path) -> list[Log]:
    """A run that is resumed, or tested later, adds another file to its folder."""
    try:
        from tensorboard import data_compat
        from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.util.tensor_util import make_ndarray
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            "Reading TensorBoard's events needs tensorboard. In the idood folder, run: pip install "
            '".[tensorboard]". If the folder holds tables too, you can give those files instead.'
        ) from error

    points, scalars, warnings = [], set(), []
    for path in sorted(folder.glob(EVENTS)):
        n_unread = path.stat().st_size
        for record in RawEventFileLoader(str(path)).Load():
            n_unread -= len(record) + _BYTES_AROUND_AN_EVENT
            event = Event.FromString(record)
            for value in map(data_compat.migrate_value, event.summary.value):
                if value.metadata.plugin_data.plugin_name == "scalars":  # Said only at first.
                    scalars.add(value.tag)
                if value.tag in scalars and (number := make_ndarray(value.tensor)).size == 1:
                    points.append((value.tag, event.step, float(number.item()), event.wall_time))
        if n_unread > 0:
            warnings.append(f"{path} is cut short or damaged: {n_unread:,} bytes are lost.")
    if warnings and not points:
        raise InputError(warnings[0])
    return [table_of_steps(points).adding(Remarks(warnings=warnings))] if points else []


def as_wandb_chart(log: Log) -> Log:
    """A row for each run and step, if the columns are "RUN - METRIC" beside a chart's x axis."""
    table, names = log.table, [str(name) for name in log.table.columns]
    if not any(" - " in name and name.endswith(_BOUNDS) for name in names):
        return log
    axis = [position for position, name in enumerate(names) if " - " not in name]
    runs: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    seen = Counter[str]()
    for name, (_, cells) in zip(names, table.items(), strict=True):
        if " - " in name:
            run, _, metric = name.rpartition(" - ")
            seen[name] += 1  # Two runs may have one name.
            run += f" #{seen[name]}" if seen[name] > 1 else ""
            runs[run][metric] = to_numbers(cells).values
    parts, is_averaged = [], False
    for run, metrics in runs.items():
        scores = {name: values for name, values in metrics.items() if not name.endswith(_BOUNDS)}
        for name in set(scores) - {"_step"}:
            low, high = (metrics.get(name + bound, scores[name]) for bound in _BOUNDS)
            is_averaged |= bool((high > low).any())
        has_point = ~np.isnan(list(metrics.values())).all(axis=0)
        parts.append(table.iloc[:, axis].assign(**scores, run=run)[has_point])
    warning = (
        "Some points of this W&B chart average several runs or steps, since their __MIN and __MAX "
        "differ. They are not single models: turn off grouping and smoothing, and export it again."
    )
    remarks = Remarks(["Read as a chart exported from W&B."], [warning] * is_averaged)
    leading = [names[position] for n, position in enumerate(axis) if position == n]
    roles = {"run": "run", "step": leading[-1] if leading else None}
    return replace(log.adding(remarks), table=pd.concat(parts), roles=roles)
