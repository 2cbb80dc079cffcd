"""Running a list of jobs, and storing what each gives in the run folder."""

import hashlib
import platform
import shutil
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple, TypeAlias

import pandas as pd
import torch
from filelock import Timeout
from tqdm import tqdm

from idood import __version__
from idood.atomic import write_bytes
from idood.errors import DiskFullError, IdoodError
from idood.local_disk import backed_up, local_path, store
from idood.locks import locked
from idood.results.folder import RunFolder
from idood.studies.kept import goes_to_small_storage
from idood.training.device import one_thread
from idood.training.pace import Clock, Stage, Work, timed_by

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
MAX_TOGETHER = 128

Outcome: TypeAlias = pd.DataFrame | Exception


@dataclass(frozen=True)
class Workplace:
    """What a job's function is called with.

    It runs the jobs `names`, keeps checkpoints in `scratch`, and keeps models in `folder` if there
    is one. `others_left` are the other unfinished jobs.
    """

    names: Sequence[str]
    scratch: Path
    folder: RunFolder | None
    device: torch.device
    progress: bool
    others_left: Sequence[str]


class Job(NamedTuple):
    """Jobs that share a `function` are run by one call, which gives an outcome for each.

    `work` says how much the job has to do, from which the time left is estimated.
    """

    name: str
    function: Callable[[Workplace], Sequence[Outcome]]
    work: Callable[[], Work] = dict


class Runner:
    """Any number of processes may `work` on one folder. With a `clock`, it shows the time left."""

    def __init__(
        self, folder: RunFolder, jobs: Sequence[Job], *, keep_models: bool, progress: bool
    ) -> None:
        self.folder, self.jobs = folder, {job.name: job for job in jobs}
        self.keep_models, self.progress = keep_models, progress
        self.clock: Clock | None = None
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
        """Store the job's rows, or else why it failed, unless one of the two is there already."""
        with ExitStack() as locks:
            locks.enter_context(locked(self.folder.lock(job), wait=wait))
            if not self._is_open(job):
                return
            names = self._together_with(job, locks)
            scratch = self.folder.scratch(_name_of_all(names))
            try:
                with backed_up(scratch, self._store_models) as local, one_thread():
                    outcomes = self._call(names, local, device)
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

    def record_failure(self, job: str, error: Exception) -> None:
        cause = str(error) if isinstance(error, IdoodError) else f"{type(error).__name__}: {error}"
        write_bytes(self.folder.file(job, "failed"), cause.encode(errors="replace"))
        if self.progress:
            tqdm.write(f"{job} failed: {cause}", file=sys.stderr)

    def _is_open(self, job: str) -> bool:
        return self.folder.read_part(job) is None and self.folder.failure(job) is None

    def unfinished(self) -> list[str]:
        """Without reading any part, so a damaged one counts as finished."""
        return [job for job in self.jobs if not self.folder.file(job, "parquet").exists()]

    def _together_with(self, name: str, locks: ExitStack) -> list[str]:
        """The job, and any free ones that share its function, whose locks are then held too."""
        job, names = self.jobs[name], {name}
        for other in self.jobs.values():
            if other is not job and other.function is job.function and len(names) < MAX_TOGETHER:
                with suppress(Timeout), ExitStack() as lock:
                    lock.enter_context(locked(self.folder.lock(other.name), wait=False))
                    if self._is_open(other.name):
                        names.add(other.name)
                        locks.push(lock.pop_all())
        return [other for other in self.jobs if other in names]

    def _call(self, names: list[str], scratch: Path, device: torch.device) -> Sequence[Outcome]:
        others = [name for name in self.unfinished() if name not in names]
        if self.clock:
            self.clock.begin(self._work(names), self._work([*names, *others]))
        folder = RunFolder(local_path(self.folder.path)) if self.keep_models else None
        place = Workplace(names, scratch, folder, device, self.progress, others)
        with timed_by(self.clock):
            return self.jobs[names[0]].function(place)

    def _work(self, names: list[str]) -> dict[Stage, float]:
        return {stage: units for name in names for stage, units in self.jobs[name].work().items()}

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
