"""The jobs that a design breaks into. Each trains by itself, and gives a part of the table."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import torch

from idood.data.split import ImageFiles
from idood.data.task import PinnedTask, Task
from idood.results.folder import RunFolder, file_name
from idood.results.schema import FRONT
from idood.studies.designs import Arm, HeadDesign, MethodDesign
from idood.studies.experiments.frozen import Frozen
from idood.training import saved_state
from idood.training.backbone import Backbone, FromFile, Pretrained, Trained
from idood.training.device import describe
from idood.training.encoders import Standardised
from idood.training.features import (
    Features,
    cached_features,
    feature_folder,
    further_features,
    has_features,
    prepared_inputs,
)
from idood.training.front import FrontFitter
from idood.training.head_runs import KeepHeads, run_heads
from idood.training.kept import KeptModels, KeptNetwork
from idood.training.models import MODELS, PROBE, Model, build, model_named, standardised
from idood.training.network_runs import run_network
from idood.training.pace import Stage, Work, counted

PRETRAINED_FOR = {"images": MODELS["resnet50"], "text": MODELS["bert-tiny"], "numbers": PROBE}


Outcome: TypeAlias = pd.DataFrame | Exception


@dataclass(frozen=True)
class Workplace:
    """What a job runs with. Backbones that are `ready` need no training before their features."""

    task: PinnedTask
    folder: RunFolder
    scratch: Path
    keep_models: bool
    device: torch.device
    progress: bool
    ready: Sequence[Backbone]

    def features(self, backbone: Backbone) -> Features:
        others = [one for one in self.ready if one != backbone]
        return cached_features(
            self.task, backbone, device=self.device, progress=self.progress, others=others
        )

    def kept(self, backbone: object, model: Model | None, **more: Any) -> KeptModels | None:
        """Where that backbone's models go, with a note of all that rebuilding them takes."""
        if not self.keep_models:
            return None
        kept, task = KeptModels(self.folder.models(backbone)), self.task
        train = task.splits["train"].inputs
        about = {
            "model": model and model.name,
            "input_kind": task.input_kind,
            "summary": model.summarise(train) if model else {},
            "image_size": train.side if isinstance(train, ImageFiles) else None,
            "input_columns": task.input_columns,
        }
        kept.keep_about(about | more)
        return kept


@dataclass(frozen=True)
class HeadJob:
    """Heads on one backbone, whose features are the only ones in memory meanwhile."""

    name: str
    design: HeadDesign
    backbone: Backbone
    number: int
    methods: Sequence[str]
    seeds: Sequence[int]

    def stacks_with(self, other: "Job") -> bool:
        return False

    def work(self, task: PinnedTask) -> Work:
        features = _feature_work(task, self.backbone, f"backbone-{self.number}")
        if self.design.experiment:
            return {**features, **{Stage(self.name, "", part): 1 for part in self.methods}}
        epochs = len(self.seeds) * self.design.heads.epochs
        trained = [method for method in self.methods if method != FRONT]
        return {**features, **{Stage(self.name, "", f"{one} heads"): epochs for one in trained}}

    def run(self, place: Workplace) -> pd.DataFrame:
        features, device = place.features(self.backbone), place.device
        inputs = {name: torch.from_numpy(part).to(device) for name, part in features.arrays.items()}
        model = getattr(self.backbone, "model", None)  # A DenseNet has none.
        named = self.backbone.model.name if isinstance(self.backbone, Pretrained) else self.number
        cache = feature_folder(place.task, self.backbone)
        fine_tuned = {"fine_tuned": True} if self.design.model else {}
        kept = place.kept(named, model, features=cache.name, **fine_tuned)
        if kept and (weights := self.backbone.own_weights(cache)):
            saved_state.write_tensors(kept.frozen_encoder_file, weights)
        start, keep = time.perf_counter(), kept.keep_linear if kept else None
        parts = [self._train(place, inputs, method, keep) for method in self.methods]
        rows = pd.concat(parts, ignore_index=True).assign(backbone=named)
        work = _work("heads", self.name, time.perf_counter() - start, describe(device))
        rows.attrs = {"work": [_backbone_work(f"backbone-{self.number}", features), work]}
        return rows

    def _train(
        self, place: Workplace, inputs: dict[str, torch.Tensor], method: str, keep: KeepHeads | None
    ) -> pd.DataFrame:
        task, settings, progress = place.task, self.design.heads, place.progress
        if experiment := self.design.experiment:
            further = partial(
                further_features, task, self.backbone, device=place.device, progress=progress
            )
            frozen = Frozen(task, inputs, further, self.number, settings, keep, progress)
            parts = counted([method], method, self.name, progress=False, total=1)
            return pd.concat([experiment.run(frozen, part, self.seeds) for part in parts])
        if method == FRONT:
            return FrontFitter(task, standardised(inputs), progress=progress).front()
        return run_heads(
            task,
            inputs,
            method,
            settings,
            seeds=self.seeds,
            stream=self.number,
            device=place.device,
            scratch=place.scratch,
            keep=keep,
            progress=progress,
        )


@dataclass(frozen=True)
class MethodJob:
    """One training run. An ERM run also gives the rows of its label-shift `adjustments`."""

    arm: Arm
    method: str
    seed: int
    adjustments: Sequence[str]
    oracle_prior: str

    @property
    def name(self) -> str:
        return f"{file_name(self.arm.name)}-{self.method}-seed-{self.seed}"

    def stacks_with(self, other: "Job") -> bool:
        """Whether both are plain probes of one model, which train together."""
        if not isinstance(other, MethodJob) or other.arm != self.arm:
            return False
        return self.arm.probe and {self.method, other.method}.isdisjoint(["diverse", FRONT])

    def work(self, task: PinnedTask) -> Work:
        arm, recipe = self.arm, self.arm.recipe
        if arm.probe:
            activity = "diverse heads" if self.method == "diverse" else "probes"
            features = _feature_work(task, Pretrained(self._model(task)), arm.name)
            if self.method == FRONT:
                return features
            return {**features, Stage(self.name, arm.name, activity): recipe.epochs}
        sizes = {name: len(split) for name, split in task.splits.items()}
        each = {
            "training": recipe.steps_an_epoch(sizes.pop("train")),
            "encoding": sum(sizes.values()),
        }
        return {Stage(self.name, arm.name, name): recipe.epochs * n for name, n in each.items()}

    def run(self, place: Workplace) -> pd.DataFrame:
        """Plain probes go through `run_stacked` instead."""
        if self.method == FRONT:
            return self._trace_front(place)
        return self._train_heads(place) if self.arm.probe else self._train_network(place)

    def frozen_features(
        self, place: Workplace
    ) -> tuple[Features, dict[str, torch.Tensor], KeptModels | None]:
        """The model's features, the same standardised and on the device, and where probes go."""
        model = self._model(place.task)
        features = place.features(Pretrained(model))
        cache = feature_folder(place.task, Pretrained(model))
        summary = PROBE.summarise(features.arrays["train"])
        inputs = {
            name: Standardised(**summary).scale(torch.from_numpy(part)).to(place.device)
            for name, part in features.arrays.items()
        }
        return (
            features,
            inputs,
            place.kept(self.arm.name, model, features=cache.name, scaling=summary),
        )

    def as_part(
        self, rows: pd.DataFrame, seconds: float, hardware: str, features: Features | None = None
    ) -> pd.DataFrame:
        name = self.arm.name
        rows, shared = (
            rows.assign(backbone=name),
            [_backbone_work(name, features)] if features else [],
        )
        rows.attrs = {"work": [*shared, _work(name, self.name, seconds, hardware)]}
        return rows

    def _model(self, task: Task) -> Model:
        return model_named(self.arm.source or self.arm.model, task.input_kind)

    def _trace_front(self, place: Workplace) -> pd.DataFrame:
        features, inputs, _ = self.frozen_features(place)
        start = time.perf_counter()
        rows = FrontFitter(place.task, inputs, progress=place.progress).front()
        return self.as_part(rows, time.perf_counter() - start, describe(place.device), features)

    def _train_heads(self, place: Workplace) -> pd.DataFrame:
        assert self.arm.heads
        features, inputs, kept = self.frozen_features(place)
        start = time.perf_counter()
        rows = run_heads(
            place.task,
            inputs,
            "diverse",
            self.arm.heads,
            seeds=[self.seed],
            device=place.device,
            scratch=place.scratch,
            keep=kept.keep_linear if kept else None,
            progress=place.progress,
        )
        return self.as_part(rows, time.perf_counter() - start, describe(place.device), features)

    def _train_network(self, place: Workplace) -> pd.DataFrame:
        task, model = place.task, self._model(place.task)
        kept = place.kept(self.arm.name, model)
        network = build(
            model, task.splits["train"].inputs, n_classes=len(task.classes), seed=self.seed
        )
        keeper = kept and KeptNetwork(kept, network, self.method, self.seed)
        rows, seconds = run_network(
            network,
            task,
            prepared_inputs(task, Pretrained(model), network.encoder),
            self.arm.recipe,
            [self.method, *self.adjustments],
            seed=self.seed,
            checkpoint=place.scratch / "checkpoint.pt",
            device=place.device,
            keep=keeper.keep_epoch if keeper else None,
            after_saving=keeper.drop_unchosen if keeper else None,
            oracle_prior=self.oracle_prior,
            label=self.name,
            progress=place.progress,
        )
        return self.as_part(
            rows, seconds, describe(place.device, network.encoder.reduced_precision)
        )


Job = HeadJob | MethodJob


def method_jobs(design: MethodDesign, adjustments: Sequence[str], oracle_prior: str) -> list[Job]:
    """Seed by seed, so that an unfinished run has every method. Probes all train with the first."""
    jobs = [
        MethodJob(arm, method, seed, adjustments if method == "erm" else (), oracle_prior)
        for arm in design.arms
        for seed in range(arm.n_seeds)
        for method in arm.trained_methods
    ]
    jobs += [
        MethodJob(arm, FRONT, 0, (), oracle_prior) for arm in design.arms if FRONT in arm.methods
    ]
    return [*sorted(jobs, key=lambda job: job.seed)]


def backbones_of(design: HeadDesign, task: Task, from_files: list[FromFile]) -> list[Backbone]:
    if design.backbone is None:
        return [Pretrained(PRETRAINED_FOR[task.input_kind])]
    model = model_named(design.model, task.input_kind) if design.model else None
    seeds = range(design.first_seed, design.first_seed + design.n_backbones)
    return [*from_files] or [Trained(design.backbone, seed, model) for seed in seeds]


def share_out_heads(
    design: HeadDesign, n_backbones: int, planned: dict[str, Any]
) -> dict[str, dict[str, Any]]:
    """The `backbone`, `methods` and `seeds` of each job by name: those `planned`, and the rest.

    A new backbone gets one job, or one for each part of an experiment. Extending a run by seeds or
    methods adds further ones.
    """
    jobs = dict(planned)
    for number in range(design.first_seed, design.first_seed + n_backbones):
        own = [job for job in planned.values() if job["backbone"] == number]
        if not own and not design.experiment:
            everything = {"methods": list(design.methods), "seeds": list(range(design.n_seeds))}
            jobs[f"backbone-{number}"] = {"backbone": number, **everything}
            continue
        for method in design.experiment.parts() if design.experiment else design.methods:
            n_planned = sum(len(job["seeds"]) for job in own if method in job["methods"])
            if seeds := list(range(n_planned, 1 if method == FRONT else design.n_seeds)):
                name = f"backbone-{number}-{method}-seeds-{seeds[0]}-to-{seeds[-1]}"
                jobs[name] = {"backbone": number, "methods": [method], "seeds": seeds}
    return jobs


def _feature_work(task: PinnedTask, backbone: Backbone, owner: str) -> Work:
    if has_features(task, backbone):
        return {}
    model = backbone.identity()[0]
    work: dict[Stage, float] = {
        Stage(owner, model, "encoding"): sum(map(len, task.splits.values()))
    }
    if isinstance(backbone, Trained):
        steps = backbone.recipe.steps_an_epoch(len(task.splits["train"]))
        work[Stage(owner, model, "training")] = backbone.recipe.epochs * steps
    return work


def _work(stage: str, key: str, seconds: float, hardware: str) -> dict[str, object]:
    """Entries with one `stage` and `key` are the same piece of work, shared between jobs."""
    return {"stage": stage, "key": key, "seconds": seconds, "hardware": hardware}


def _backbone_work(key: str, features: Features) -> dict[str, object]:
    return _work("backbones", key, features.seconds, features.hardware)
