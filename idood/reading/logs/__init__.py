"""The logs of other people's training code."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

from idood.reading.log import Log
from idood.reading.logs import benchmarks, mlflow, trackers, trainer
from idood.reading.own_results import read_run_folder
from idood.results.schema import METADATA, PLAN


@dataclass(frozen=True)
class LogFormat:
    """Each file whose name fits one of the `markers` belongs to the `run_folder` of its path.

    `read_runs` takes that folder. It returns one run, unless several were logged there, or none if
    the file has the right name but other content. With `is_plain_table`, the file given by itself
    is read like any other table.
    """

    name: str
    markers: tuple[str, ...]
    read_runs: Callable[[Path], list[Log]]
    is_plain_table: bool = False
    run_folder: Callable[[Path], Path] = attrgetter("parent")


LOG_FORMATS = [
    LogFormat("WILDS", ("val_eval.csv",), benchmarks.read_wilds),
    LogFormat("DomainBed", ("results.jsonl",), benchmarks.read_domainbed),
    LogFormat("SubpopBench", ("results.json",), benchmarks.read_subpopbench),
    LogFormat("group_DRO", ("val.csv",), benchmarks.read_group_dro),
    LogFormat("Lightning", ("metrics.csv",), trackers.read_lightning, is_plain_table=True),
    LogFormat("Ray Tune", ("progress.csv",), trackers.read_ray_tune, is_plain_table=True),
    LogFormat("Hugging Face Trainer", (trainer.STATE,), trainer.read, False, trainer.run_folder),
    LogFormat("MLflow", ("meta.yaml",), mlflow.read_file_store),
    LogFormat("idood", (METADATA, PLAN), read_run_folder),
]
# Other tools write events beside their own logs, so these are read only if nothing else is there.
TENSORBOARD = LogFormat("TensorBoard", (trackers.EVENTS,), trackers.read_tensorboard)
