"""Running a study's jobs, and storing what each gives in the run folder."""

import hashlib
import platform
import shutil
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import torch
from filelock import Timeout
from tqdm import tqdm

from idood import __version__
from idood.atomic import atomic_write
from idood.errors import DiskFullError, IdoodError
from idood.local_disk import backed_up, local_path, store
from idood.locks import locked
from idood.results.folder import RunFolder
from idood.studies.jobs import HeadJob, MethodJob, Outcome, Workplace
from idood.studies.plan import plan_run
from idood.studies.probe_jobs import run_stacked
from idood.studies.request import Request
from idood.training.backbone import Backbone, FromFile
from idood.training.device import one_thread
from idood.training.features import free_local_features
from idood.training.kept import goes_to_small_storage
from idood.training.pace import Clock, Stage, timed_by

PACKAGES = (
    "torch",
    "torchvision",
    "timm",
    "transformers",
    "numpy",
    "pandas",
    "scikit-learn",
    "pillow",
)
MAX_STACKED = 128


class Runner:
    """Loads the data and claims the folder. Any number of processes may `work` on one folder.

    With a `clock`, it shows the time left. One that `is_alone` extracts the features of several
    backbones at once, which would keep other workers waiting.
    """

    def __init__(self, request: Request, path: Path, *, progress: bool) -> None:
        self.folder, self.progress = RunFolder(path), progress
        self.keep_models, self.is_alone = request.keep_models, False
        self.clock: Clock | None = None
        self.task, jobs, plan = plan_run(request, self.folder, progress)
        self.jobs = {job.name: job for job in jobs}
        self.folder.claim(plan)
        self._stored_models: set[tuple[Path, int]] = set()

    def left(self) -> list[str]:
        return [job for job in self.jobs if self.folder.read_part(job) is None]

    def work(self, device: torch.device, after_each: Callable[[], None] = lambda: None) -> None:
        """Run every job. The first pass skips what others are running, and the second waits."""
        waiting = list(self.jobs)
        for wait in (False, True):
            for job in list(waiting):
                try:
                    self.run(job, device, wait=wait)
                except Timeout:
                    continue
                waiting.remove(job)
                after_each()

    def run(self, job: str, device: torch.device, *, wait: bool = True) -> None:
        """Store the job's rows, or else why it failed, unless one of the two is there already.

        A probe is trained together with all the others of its model that nobody has taken.
        """
        with ExitStack() as locks:
            locks.enter_context(locked(self.folder.lock(job), wait=wait))
            if not self._is_open(job):
                return
            names = self._stacked_with(job, locks)
            scratch = self.folder.scratch(_name_of_all(names))
            try:
                with backed_up(scratch, self._store_models) as local, one_thread():
                    outcomes = self._train(names, local, device)
            except DiskFullError:
                raise  # Every other job would fail too.
            except Exception as error:
                outcomes = [error] * len(names)
            self._store_models()
            for name, outcome in zip(names, outcomes, strict=True):
                if isinstance(outcome, Exception):
                    self.record_failure(name, outcome)
                else:
                    outcome.attrs["versions"] = _versions()
                    self.folder.write_part(name, outcome)
            if any(isinstance(outcome, pd.DataFrame) for outcome in outcomes):
                for folder in {scratch, local_path(scratch), *map(self.folder.scratch, names)}:
                    shutil.rmtree(folder, ignore_errors=True)
        finished = self.jobs[job]
        if isinstance(finished, HeadJob) and finished.backbone not in self._backbones_left():
            free_local_features(self.task, finished.backbone)

    def record_failure(self, job: str, error: Exception) -> None:
        cause = str(error) if isinstance(error, IdoodError) else f"{type(error).__name__}: {error}"
        with atomic_write(self.folder.file(job, "failed")) as stream:
            stream.write(cause.encode(errors="replace"))
        if self.progress:
            tqdm.write(f"{job} failed: {cause}", file=sys.stderr)

    def _is_open(self, job: str) -> bool:
        return self.folder.read_part(job) is None and self.folder.failure(job) is None

    def unfinished(self) -> list[str]:
        """Without reading any part, so a damaged one counts as finished."""
        return [job for job in self.jobs if not self.folder.file(job, "parquet").exists()]

    def _backbones_left(self) -> list[Backbone]:
        jobs = [self.jobs[name] for name in self.unfinished()]
        return [job.backbone for job in jobs if isinstance(job, HeadJob)]

    def _stacked_with(self, name: str, locks: ExitStack) -> list[str]:
        """The job, and any that can train with it, whose locks are then held too."""
        job, names = self.jobs[name], {name}
        for other in self.jobs.values():
            if other is not job and job.stacks_with(other) and len(names) < MAX_STACKED:
                with suppress(Timeout), ExitStack() as lock:
                    lock.enter_context(locked(self.folder.lock(other.name), wait=False))
                    if self._is_open(other.name):
                        names.add(other.name)
                        locks.push(lock.pop_all())
        return [one for one in self.jobs if one in names]

    def _train(self, names: list[str], scratch: Path, device: torch.device) -> list[Outcome]:
        jobs = [self.jobs[name] for name in names]
        ready = [one for one in self._backbones_left() if isinstance(one, FromFile)]
        place = Workplace(
            self.task,
            RunFolder(local_path(self.folder.path)),
            scratch,
            self.keep_models,
            device,
            self.progress,
            ready if self.is_alone else [],
        )
        if self.clock:
            left: dict[Stage, float] = {}
            for name in dict.fromkeys([*names, *self.unfinished()]):
                left |= self.jobs[name].work(self.task)
            self.clock.begin([stage for job in jobs for stage in job.work(self.task)], left)
        with timed_by(self.clock):
            if jobs[0].stacks_with(jobs[0]):
                return run_stacked([job for job in jobs if isinstance(job, MethodJob)], place)
            return [jobs[0].run(place)]

    def _store_models(self) -> None:
        """Copy the kept models to the run folder, if they were made apart from it."""
        stored = self.folder.path / "models"
        if local_path(stored) == stored:
            return
        for file in local_path(stored).rglob("[!.]*.*"):
            with suppress(FileNotFoundError):  # An epoch that no rule picks has been dropped.
                state = file, file.stat().st_mtime_ns
                if state not in self._stored_models and goes_to_small_storage(file):
                    store(stored / file.relative_to(local_path(stored)))
                    self._stored_models.add(state)


def _name_of_all(names: list[str]) -> str:
    if len(names) == 1:
        return names[0]
    return f"stack-{hashlib.sha256(str(names).encode()).hexdigest()[:16]}"


@cache
def _versions() -> dict[str, str]:
    ours = {"python": platform.python_version(), "idood": __version__}
    return ours | {name: version(name) for name in PACKAGES}
