"""Running a study, from its data to its results table."""

import inspect
import os
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from tqdm import tqdm

from idood.data.task import PinnedTask, Task, pin, read_task
from idood.errors import InputError, JobError
from idood.results.folder import RunFolder, default_folder
from idood.results.schema import ADJUSTMENTS, FRONT, HELD_OUT, note_run
from idood.results.store import load_metadata, load_results, save_results
from idood.settings import HELP, TYPES, Settings, declare_keywords
from idood.studies.catalogue import OWN, is_study_name
from idood.studies.plan import open_run
from idood.studies.request import Request
from idood.studies.runner import Runner
from idood.studies.workers import dask_client, helpers, local_devices, work_on_dask
from idood.training.device import pick_device
from idood.training.diagnostics import warn_if_still_learning, warn_if_untrained
from idood.training.pace import Clock


def run_study(
    study: str | os.PathLike[str] | Task,
    *,
    scale: str = "book",
    out: str | os.PathLike[str] | None = None,
    keep_models: bool = True,
    download_from: str | None = None,
    device: str | torch.device = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
    on_result: Callable[[pd.DataFrame], object] | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Train a study's models, or resume training them, or extend it by more of them.

    A setting left as None is the study's own. Backbones and their features go to the cache, where
    any run with the same data finds them.

    Args:
        study: A study's name, such as "pcam"; a `Task`; or a folder of images.
        scale: "quick", "colab", "book" or "paper".
        out: The run folder; by default `runs/STUDY-SCALE`, followed by any changed settings.
        {settings}
        keep_models: Whether to keep what `load_logits` and `load_classifier` need.
        download_from: "official" or "mirror", for a dataset that has both; by default either.
        device: "auto", "cuda", "cuda:N", "mps" or "cpu".
        workers: How many jobs run at once; by default one for each GPU or core.
        scheduler: The address of a Dask scheduler, to send the jobs to instead.
        progress: Whether to show progress.
        on_result: Called with the table so far, at the start and whenever it has grown.

    Returns:
        The results table, which is also stored in `out`.

    Example:
        >>> table = idood.run_study("diabetes130", scale="quick", workers=1, progress=False)
        >>> sorted(set(table["method"]))
        ['class-balanced', 'erm', 'mildly-balanced']
    """
    changes, source = Settings(**settings), _name_or_task(study)
    title = source if isinstance(source, str) else source.title
    path = default_folder(title, scale, settings) if out is None else Path(out).expanduser()
    if isinstance(source, str):
        request = Request(source, scale, changes, keep_models, download_from)
    else:
        stored = RunFolder(path).stored_plan()
        scores_duplicates = bool(stored) and stored.get("scores_duplicates", True)
        task = _pinned(source, scores_duplicates, progress)
        request = Request(task, scale, changes, keep_models, download_from, scores_duplicates)
    request.resolve()
    if scheduler and workers is not None:
        raise InputError("Give --workers for this machine or --scheduler for Dask, and not both.")
    devices = [] if scheduler else local_devices(device, workers)
    if progress and workers and workers > len(devices):
        print(f"Using {len(devices)} workers, one for each core or GPU.", file=sys.stderr)

    with dask_client(scheduler) if scheduler else nullcontext() as client:
        runner, task = open_run(request, path, progress=progress)
        left = runner.left()
        for job in left:
            runner.folder.file(job, "failed").unlink(missing_ok=True)
        n_workers = max(1, min(len(devices), len(left)))
        with _watched(runner, request.name, None if client else n_workers, on_result) as update:
            if client:
                work_on_dask(client, request, runner, str(device), update)
            else:
                with helpers(request, path, devices[1:n_workers]):
                    runner.work(pick_device(devices[0]), update)

    _raise_failures(runner)
    table, metadata = runner.folder.assemble()
    is_whole = "partial" not in metadata  # Or else another command has extended the run meanwhile.
    if is_whole and (left or not runner.folder.is_finished() or load_metadata(path) != metadata):
        save_results(path, note_run(table, metadata), metadata)
    table = load_results(path, partial=True)
    is_untried = metadata["basis"] == OWN or changes.given()
    # An experiment's rows include picks, and models that are poor on purpose.
    if scale != "quick" and is_untried and "experiment" not in metadata["settings"]:
        trained = table[~table["method"].isin([FRONT, *ADJUSTMENTS])]
        for name, fold in task.folds().items():
            rows = trained if name is None else trained[trained[HELD_OUT] == name]
            start = "Try" if name is None else f"This concerns the hold-out {name!r}. Try"
            if len(rows):
                warn_if_untrained(rows, fold, f"{start} more epochs, another rate or another model")
        warn_if_still_learning(trained)
    table.attrs["idood"]["folder"] = str(path)
    return table


declare_keywords(run_study, TYPES, after="out")
run_study.__doc__ = (inspect.getdoc(run_study) or "").format(
    settings="\n    ".join(f"{name}: {text}" for name, text in HELP.items())
)


@contextmanager
def _watched(
    runner: Runner,
    name: str,
    n_workers: int | None,
    on_result: Callable[[pd.DataFrame], object] | None,
) -> Iterator[Callable[[], None]]:
    """A function to call after each job. With local workers, one line shows the time left."""
    total, reported = len(runner.jobs), 0
    line = "{desc}: {n}/{total} jobs [{elapsed}{postfix}]" if n_workers else None
    options: dict[str, Any] = {"unit": "job", "bar_format": line, "disable": not runner.progress}
    with tqdm(desc=name, total=total, initial=total - len(runner.unfinished()), **options) as bar:
        if runner.progress and n_workers:
            runner.clock = Clock(bar.set_postfix_str, n_workers)

        def update() -> None:
            nonlocal reported
            done = total - len(runner.unfinished())
            bar.update(done - bar.n)
            if on_result and done > reported and len(runner.left()) < total:
                reported = done
                on_result(runner.folder.assemble()[0])

        update()
        try:
            yield update
        except KeyboardInterrupt:
            bar.write(f"Stopped. To finish: `{runner.folder.resume_command()}`.", file=sys.stderr)
            raise
        bar.set_postfix_str("")


def _name_or_task(study: object) -> str | Task:
    if isinstance(study, str | os.PathLike):
        if is_study_name(study) or not Path(study).expanduser().exists():
            return str(study)
        study = read_task(study)
    if not isinstance(study, Task):
        raise InputError(f"A study is a name, a Task or a folder, not a {type(study).__name__}.")
    return study


def _pinned(task: Task, keep_duplicates: bool, progress: bool) -> PinnedTask:
    if progress:
        print(f"{task!r}.", file=sys.stderr)
    pinned, messages = pin(task, progress, keep_duplicates=keep_duplicates)
    for message in messages:
        warnings.warn(message, stacklevel=3)
    return pinned


def _raise_failures(runner: Runner) -> None:
    by_cause, left = defaultdict(list), runner.left()
    for job in left:
        by_cause[runner.folder.failure(job) or "It left no result."].append(job)
    if left:
        causes = "\n".join(f"{', '.join(jobs)}: {cause}" for cause, jobs in by_cause.items())
        raise JobError(
            f"{len(left)} of {len(runner.jobs)} jobs failed, and any others are stored.\n{causes}\n"
            f"To try the failed ones again: `{runner.folder.resume_command()}`."
        )
