"""A run folder: the plan that it belongs to, and the finished parts of its table."""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import Timeout

from idood.errors import InputError
from idood.local_disk import local_path
from idood.locks import locked
from idood.results.checksums import read_table, write_json, write_table
from idood.results.identity import conflicts
from idood.results.schema import (
    ADJUSTMENTS,
    FOLDS,
    FORMAT_VERSION,
    METADATA,
    PLAN,
    TABLE,
    conform,
    read_versioned,
)
from idood.settings import Settings


def file_name(text: str) -> str:
    """A model's name, such as timm/resnet18, as one file name on any system."""
    return re.sub(r"[^\w.=+-]+", "--", text).strip(".-")


def fold_name(held_out: str) -> str:
    """A held-out domain as a file name. A hash keeps apart such names as "<50" and ">50"."""
    name = file_name(held_out)[:40]
    suffix = (
        "" if name == held_out else f"-{hashlib.sha256(ascii(held_out).encode()).hexdigest()[:6]}"
    )
    return f"held-out-{name}{suffix}"


def command_line(words: Sequence[str]) -> str:
    """Quoted for this system's shell."""
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def default_folder(study: str, scale: str, changes: Mapping[str, Any]) -> Path:
    """runs/STUDY-SCALE, and then each setting that is not None.

    At the scale `colab`, more seeds or backbones name the same folder, and so extend its run.
    So does asking for the backbones that it trains anyway.
    """
    parts = [study, scale]
    for name, value in Settings(**changes).given().items():
        is_default = (name, value) == ("backbones", "train")
        if scale == "colab" and (is_default or name in ("n_seeds", "n_backbones")):
            continue
        if isinstance(value, str):
            parts.append(Path(value).name)
        else:
            parts += sorted(value) if isinstance(value, list) else [f"{name}={value:g}"]
    name = "-".join(map(file_name, parts))
    if len(name) > 100:
        name = f"{name[:90]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    return Path("runs", name)


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def plan(self) -> dict[str, Any]:
        if not (self.path / PLAN).exists():
            raise InputError(f"{self.path} has no {PLAN}. Give the folder that `idood run` wrote.")
        return read_versioned(self.path / PLAN)

    def stored_plan(self) -> dict[str, Any]:
        """Empty if no run has claimed this folder."""
        return self.plan() if (self.path / PLAN).exists() else {}

    def resume_command(self, command: str = "") -> str:
        command = command or self.plan()["command"]
        if command.startswith("idood.run_study("):  # A task that was made in Python.
            return f"{command.removesuffix(')')}, out={str(self.path)!r})"
        return f"{command} {command_line(['--out', str(self.path)])}"

    def check_usable(self, plan: dict[str, Any]) -> None:
        """Refuse a folder whose contents running `plan` would overwrite or wrongly reuse."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give a folder as --out.")
        ours = (TABLE, METADATA, FOLDS, "parts", "scratch", "models")
        taken = [name for name in ours if (self.path / name).exists()]
        if not (self.path / PLAN).exists():
            if taken:
                raise InputError(
                    f"{self.path} already holds {taken[0]}, but no {PLAN}. Give another folder as "
                    "--out."
                )
            return
        stored = self.plan()
        if changed := conflicts(stored, json.loads(json.dumps(plan))):
            raise InputError(
                f"{self.path} holds a run (`{stored.get('command')}`) that differs from this one "
                f"in {' and '.join(changed)}. Nothing was changed. To resume it, give the settings "
                "of that command. It can be extended by more seeds, backbones, models or methods, "
                "but not cut down. For anything else, give another folder, as --out or a "
                "notebook's `storage`."
            )

    def claim(self, plan: dict[str, Any]) -> None:
        """Make this the folder of `plan`, which may extend the one that it has."""
        self.check_usable(plan)
        stored = self.stored_plan()
        if not stored and local_path(self.path) != self.path:
            # It was left by a run that has been deleted.
            shutil.rmtree(local_path(self.path), ignore_errors=True)
        if any(stored.get(key) != plan.get(key) for key in ("settings", "jobs")):
            (self.path / METADATA).unlink(missing_ok=True)  # It marks a finished run.
            write_json(self.path / PLAN, {"format_version": FORMAT_VERSION, **plan})
        elif stored.get("origin") != plan.get("origin"):  # The same data, in a new place.
            write_json(
                self.path / PLAN, stored | {key: plan.get(key) for key in ("origin", "command")}
            )
        (self.path / "parts").mkdir(exist_ok=True)

    def models(self, backbone: object, held_out: str | None = None) -> Path:
        """Where the models are kept whose rows have this `backbone` and `held_out`."""
        fold = "" if held_out is None else fold_name(held_out)
        return self.path / "models" / fold / file_name(str(backbone))

    def kept_epochs(
        self, backbone: object, method: str, seed: int, held_out: str | None = None
    ) -> list[int]:
        """The epochs at which a fine-tuned run's encoder is kept. Other runs have none."""
        trained = "erm" if method in ADJUSTMENTS else method
        folder = self.models(backbone, held_out) / f"{trained}-seed-{seed}"
        files = [*folder.glob("encoder-*.pt"), *local_path(folder).glob("encoder-*.pt")]
        return sorted({int(file.stem.partition("-")[2]) for file in files})

    def file(self, job: str, suffix: str) -> Path:
        """A job's rows are in its .parquet, and its last error in .failed."""
        return self.path / "parts" / f"{job}.{suffix}"

    def lock(self, job: str) -> Path:
        return local_path(self.file(job, "lock"))

    def scratch(self, job: str) -> Path:
        return self.path / "scratch" / job

    def read_part(self, job: str) -> pd.DataFrame | None:
        """A finished part, whose `attrs` say how it was made; None if absent or damaged."""
        return read_table(self.file(job, "parquet"))

    def write_part(self, job: str, rows: pd.DataFrame) -> None:
        write_table(self.file(job, "parquet"), rows)

    def failure(self, job: str) -> str | None:
        try:
            return self.file(job, "failed").read_text("utf-8")
        except FileNotFoundError:
            return None

    def is_finished(self) -> bool:
        return (self.path / METADATA).exists() and read_table(self.path / TABLE) is not None

    def status(self) -> dict[str, Any]:
        """The names of the jobs that are `done`, `running` and `left`; why any `failed`."""
        found: dict[str, Any] = {"done": [], "running": [], "left": [], "failed": {}}
        jobs, is_finished = self.plan()["jobs"], self.is_finished()
        for job in jobs:
            if is_finished or self.read_part(job) is not None:
                found["done"].append(job)
            elif (cause := self.failure(job)) is not None:
                found["failed"][job] = cause
            else:
                found["running" if _is_held(self.lock(job)) else "left"].append(job)
        return found

    def assemble(self) -> tuple[pd.DataFrame, dict[str, Any]]:
        """The table and metadata of the finished parts. `partial` is set if there are others."""
        plan = self.plan()
        jobs, spare_methods = plan.pop("jobs"), plan.pop("spare_methods", [])
        for key in ("head_jobs", "fingerprints"):
            plan.pop(key, None)
        parts = [part for job in jobs if (part := self.read_part(job)) is not None]
        if not parts:
            raise InputError(
                f"No job in {self.path} has finished yet. Resume it: `{self.resume_command()}`."
            )
        metadata = plan | _describe_work(parts)
        if len(parts) < len(jobs):
            metadata["partial"] = {"done": len(parts), "jobs": len(jobs)}
        for part in parts:
            part.attrs = {}
        table = pd.concat(parts, ignore_index=True).copy().assign(study=plan["study"])
        table = table[~table["method"].isin(spare_methods)].reset_index(drop=True)
        return conform(table), metadata


def _is_held(lock: Path) -> bool:
    if not lock.exists():
        return False
    try:
        with locked(lock, wait=False):
            return False
    except OSError as error:  # In a folder that is not ours to write to, there is no telling.
        return isinstance(error, Timeout)


def _describe_work(parts: list[pd.DataFrame]) -> dict[str, Any]:
    """Totals over the parts, which a resumed run may have made on different machines."""
    versions, hardware = defaultdict(set), defaultdict(set)
    seconds: dict[str, dict[str, float]] = defaultdict(dict)
    for part in parts:
        for package, version in part.attrs["versions"].items():
            versions[package].add(version)
        for work in part.attrs["work"]:
            hardware[work["stage"]].add(work["hardware"])
            seconds[work["stage"]][work["key"]] = work["seconds"]
    return {
        "versions": {name: "; ".join(sorted(seen)) for name, seen in versions.items()},
        "hardware": {stage: "; ".join(sorted(seen)) for stage, seen in hardware.items()},
        "seconds": {stage: round(sum(each.values()), 1) for stage, each in seconds.items()},
    }
