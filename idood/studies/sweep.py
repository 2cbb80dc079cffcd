"""A study made concrete: its data, its jobs, and the folder that their results go to."""

import platform
import shlex
import shutil
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout
from tqdm import tqdm

from idood import __version__
from idood.data import checkpoints
from idood.data.task import METRICS, Task
from idood.errors import DiskFullError, IdoodError, InputError
from idood.files import atomic_write
from idood.results.folder import RunFolder
from idood.studies.catalogue import Grid, Study, look_up
from idood.studies.grids import HeadGrid, HeadJob, Job
from idood.training.backbone import Backbone, Pretrained, Stored, Trained
from idood.training.device import one_thread
from idood.training.heads import HeadSettings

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


@dataclass(frozen=True, kw_only=True)
class Request:
    """What the user asked for. It is all that another process needs in order to help."""

    study: str
    scale: str
    similarity: str = HeadSettings.similarity
    backbones: str | None = None

    def resolve(self) -> tuple[Study, Grid]:
        study, grid = look_up(self.study, self.scale)
        if self.backbones and not (isinstance(grid, HeadGrid) and grid.backbone):
            raise InputError(f"{self.study} uses no DenseNet backbones. Leave out --backbones.")
        if isinstance(grid, HeadGrid):
            return study, replace(grid, heads=replace(grid.heads, similarity=self.similarity))
        if self.similarity != HeadSettings.similarity:
            raise InputError(f"{self.study} trains no diverse heads. Leave out --similarity.")
        return study, grid

    def command(self) -> str:
        words = ["idood", "run", self.study, "--scale", self.scale]
        for option, value in self._options().items():
            words += [f"--{option}", value]
        return shlex.join(words)

    def default_folder(self) -> Path:
        extras = (Path(value).name for value in self._options().values())
        return Path("runs", "-".join([self.study, self.scale, *extras]))

    def _options(self) -> dict[str, str]:
        options = {"similarity": self.similarity, "backbones": self.backbones}
        return {k: v for k, v in options.items() if v and v != getattr(Request, k)}


class Sweep:
    """Loads the data and claims the folder. Any number of processes may `work` on one folder."""

    def __init__(self, request: Request, path: Path, *, progress: bool) -> None:
        study, grid = request.resolve()
        self.folder, self.progress = RunFolder(path), progress
        plan: dict[str, Any] = {
            "study": request.study,
            "scale": request.scale,
            "command": request.command(),
            "basis": study.basis,
            "settings": asdict(grid),
        }
        self.folder.check_usable(plan)  # Before anything that may take a download.
        source = request.backbones or study.backbones
        if progress:
            extra = "; about 30 MB for each official backbone" if source == "official" else ""
            print(f"Download, unless already here: {study.download}{extra}.", file=sys.stderr)
            print(f"Work: {grid.work(source)}. It resumes if interrupted.", file=sys.stderr)
        stored = _stored_backbones(source, grid, request.scale, progress)
        self.task = study.load(progress=progress).limited(grid.train_rows, grid.evaluation_rows)
        self.jobs: dict[str, Job] = {job.name: job for job in _jobs(grid, self.task, stored)}
        plan |= {
            "data_digest": self.task.digest(),
            "backbones_digest": [backbone.identity()[1] for backbone in stored],
            **_describe(self.task),
            "jobs": list(self.jobs),
        }
        self.folder.claim(plan)

    def left(self) -> list[str]:
        return [job for job in self.jobs if self.folder.read_part(job) is None]

    def work(self, device: torch.device, after_each: Callable[[], None] = lambda: None) -> None:
        """Run every job. The first pass skips what others are running, and the second waits."""
        waiting = list(self.jobs)
        for timeout in (0, -1):
            for job in list(waiting):
                try:
                    self.run(job, device, timeout=timeout)
                except Timeout:
                    continue
                waiting.remove(job)
                after_each()

    def run(self, job: str, device: torch.device, *, timeout: float = -1) -> None:
        """Store the job's rows, or else why it failed, unless one of the two is there already."""
        folder = self.folder
        with FileLock(folder.file(job, "lock"), timeout=timeout):
            if folder.read_part(job) is None and folder.failure(job) is None:
                try:
                    with one_thread():
                        rows = self.jobs[job].run(
                            self.task, folder.scratch(job), device, self.progress
                        )
                except DiskFullError:
                    raise  # Every other job would fail too.
                except Exception as error:
                    self.record_failure(job, error)
                    return
                versions = {"python": platform.python_version(), "idood": __version__}
                rows.attrs["versions"] = versions | {name: version(name) for name in PACKAGES}
                folder.write_part(job, rows)
                shutil.rmtree(folder.scratch(job), ignore_errors=True)

    def record_failure(self, job: str, error: Exception) -> None:
        cause = str(error) if isinstance(error, IdoodError) else f"{type(error).__name__}: {error}"
        with atomic_write(self.folder.file(job, "failed")) as stream:
            stream.write(cause.encode(errors="replace"))
        if self.progress:
            tqdm.write(f"{job} failed: {cause}", file=sys.stderr)


def _stored_backbones(source: str, grid: Grid, scale: str, progress: bool) -> list[Stored]:
    if source == "train" or not isinstance(grid, HeadGrid):
        return []
    if source == "official":
        return [Stored(path) for path in checkpoints.official(grid.n_backbones, progress=progress)]
    paths = checkpoints.in_folder(Path(source).expanduser())
    return [Stored(path) for path in paths[: grid.n_backbones if scale == "quick" else None]]


def _jobs(grid: Grid, task: Task, stored: list[Stored]) -> list[Job]:
    if not isinstance(grid, HeadGrid):
        return [*grid.jobs()]
    backbones: list[Backbone] = [*stored]
    if grid.backbone is None:
        example = np.asarray(task.splits["train"].inputs[np.arange(1)])
        backbones = [Pretrained({1: "bert-tiny", 2: "linear", 4: "resnet50"}[example.ndim])]
    elif not stored:
        backbones = [Trained(grid.backbone, seed) for seed in range(grid.n_backbones)]
    return [HeadJob(grid, backbone, number) for number, backbone in enumerate(backbones)]


def _describe(task: Task) -> dict[str, Any]:
    splits: dict[str, Any] = {}
    for name, split in task.splits.items():
        splits[name] = {"meaning": split.description, "size": len(split)}
        if name != "train":
            splits[name]["metric"] = METRICS[split.metric]
        if split.groups:
            splits[name]["groups"] = {key: int(mask.sum()) for key, mask in split.groups.items()}
    return {"title": task.title, "classes": list(task.classes), "splits": splits}
