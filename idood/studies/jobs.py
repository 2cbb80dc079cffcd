"""Turning a design into jobs, each of which trains some models and gives their rows."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from idood.data.images import ImageFiles
from idood.data.split import ALL
from idood.data.task import PinnedTask, Task
from idood.results.checksums import write_json
from idood.results.folder import file_name, fold_name
from idood.results.schema import FRONT
from idood.studies.designs import Arm, HeadDesign, MethodDesign
from idood.studies.experiments.frozen import Frozen
from idood.studies.kept import KeptModels, KeptNetwork
from idood.studies.runner import Job, Outcome, Workplace
from idood.training import features as cache
from idood.training import saved_state
from idood.training.backbone import Backbone, FromFile, Pretrained, Trained
from idood.training.classifier import Preprocessing
from idood.training.device import describe
from idood.training.encoders import Standardised
from idood.training.evaluation import Features
from idood.training.fit import run_network
from idood.training.front import FrontFitter
from idood.training.heads import run_heads
from idood.training.loop import Keep
from idood.training.models import PRETRAINED_FOR, PROBE, Model, build, model_named, standardised
from idood.training.pace import Stage, Work, counted
from idood.training.probes import Probe, run_probes

# What a job does with a frozen model's features.
TrainOn = Callable[[Workplace, Features, Keep | None], Sequence[Outcome]]


def backbones_of(design: HeadDesign, task: Task, from_files: list[FromFile]) -> list[Backbone]:
    if design.backbone is None:
        return [Pretrained(PRETRAINED_FOR[task.input_kind])]
    model = model_named(design.model, task.input_kind) if design.model else None
    seeds = range(design.first_seed, design.first_seed + design.n_backbones)
    return [*from_files] or [Trained(design.backbone, seed, model) for seed in seeds]


@dataclass(frozen=True)
class JobBuilder:
    """Makes the jobs that train on one `task`, whose images went through `preprocessing`.

    A task that is a fold has the name `held_out`, and takes its frozen features from any `pool`.
    """

    task: PinnedTask
    preprocessing: Preprocessing
    held_out: str | None = None
    pool: PinnedTask | None = None

    @classmethod
    def for_folds(cls, task: PinnedTask, preprocessing: Preprocessing) -> list["JobBuilder"]:
        """Folds share their features, unless the encoder is fitted to the training set."""
        pool = task.pooled() if task.held_out and task.input_kind in ("images", "text") else None
        return [cls(fold, preprocessing, name, pool) for name, fold in task.folds().items()]

    def head_jobs(
        self, design: HeadDesign, backbones: Sequence[Backbone], shares: Mapping[str, Any]
    ) -> list[Job]:
        """`shares` has the `backbone`, `methods` and `seeds` of each job, by its name."""
        jobs = []
        backbone_of = {
            name: backbones[share["backbone"] - design.first_seed] for name, share in shares.items()
        }
        for name, share in shares.items():
            backbone, number = backbone_of[name], share["backbone"]
            function = partial(
                self._on_features,
                backbone,
                partial(self._heads, design, backbone, share),
                column=backbone.model.name if isinstance(backbone, Pretrained) else number,
                owner=f"backbone-{number}",
                backbone_of=backbone_of,
            )
            if design.experiment:
                stages = dict.fromkeys(share["methods"], 1)
            else:
                trained = [f"{method} heads" for method in share["methods"] if method != FRONT]
                stages = dict.fromkeys(trained, len(share["seeds"]) * design.heads.epochs)
            own = {Stage(name, "", activity): units for activity, units in stages.items()}
            jobs.append(Job(name, function, self._work(own, backbone, f"backbone-{number}")))
        return jobs

    def method_jobs(
        self,
        design: MethodDesign,
        adjustments: Sequence[str],
        fingerprints: Mapping[str, list[float]],
    ) -> list[Job]:
        """Seed by seed, so that an unfinished run has every method. ERM scores `adjustments`."""
        jobs: list[tuple[Probe, Job]] = []
        prefix = "" if self.held_out is None else f"{fold_name(self.held_out)}-"
        for arm in design.arms:
            model = model_named(arm.encoder, self.task.input_kind)
            model = replace(model, fingerprint=fingerprints.get(arm.encoder))
            runs = [
                Probe(name, seed) for seed in range(arm.n_seeds) for name in arm.trained_methods
            ]
            runs += [Probe(FRONT, 0)] if FRONT in arm.methods else []
            named = {
                f"{prefix}{file_name(arm.name)}-{run.method}-seed-{run.seed}": run for run in runs
            }
            make = self._probe_jobs if arm.probe else self._network_jobs
            jobs += zip(runs, make(arm, model, named, adjustments), strict=True)
        jobs.sort(key=lambda pair: (pair[0].seed, pair[0].method == FRONT))
        return [job for _, job in jobs]

    def _heads(
        self,
        design: HeadDesign,
        backbone: Backbone,
        share: Mapping[str, Any],
        place: Workplace,
        features: Features,
        keep: Keep | None,
    ) -> list[Outcome]:
        task, progress, tables = self.task, place.progress, []
        further = partial(
            cache.further_features, task, backbone, device=place.device, progress=progress
        )
        frozen = Frozen(task, features, further, share["backbone"], design.heads, keep, progress)
        for method in share["methods"]:
            if design.experiment:
                for part in counted([method], method, place.names[0], progress=False, total=1):
                    tables.append(design.experiment.run(frozen, part, share["seeds"]))
            elif method == FRONT:
                tables.append(FrontFitter(task, standardised(features), progress=progress).front())
            else:
                tables.append(frozen.train(method, share["seeds"], scratch=place.scratch))
        return [pd.concat(tables, ignore_index=True)]

    def _probe_jobs(
        self, arm: Arm, model: Model, runs: Mapping[str, Probe], adjustments: Sequence[str]
    ) -> list[Job]:
        """All but diverse heads and the front share one function, and so train together."""
        task, backbone = self.task, Pretrained(model)

        def probes(place: Workplace, features: Features, keep: Keep | None) -> Sequence[Outcome]:
            return run_probes(
                task,
                features,
                [runs[name] for name in place.names],
                arm.recipe,
                adjustments=adjustments,
                checkpoint=place.scratch / "probes.pt",
                keep=keep,
                progress=place.progress,
            )

        def diverse(place: Workplace, features: Features, keep: Keep | None) -> list[Outcome]:
            assert arm.heads
            where: dict[str, Any] = {"device": place.device, "scratch": place.scratch, "keep": keep}
            where |= {"seeds": [runs[place.names[0]].seed], "progress": place.progress}
            return [run_heads(task, features, "diverse", arm.heads, **where)]

        def front(place: Workplace, features: Features, keep: Keep | None) -> list[Outcome]:
            return [FrontFitter(task, features, progress=place.progress).front()]

        def function(train: TrainOn) -> Callable[[Workplace], Sequence[Outcome]]:
            return partial(self._on_features, backbone, train, column=arm.name, owner=arm.name)

        jobs, together = [], function(probes)
        for name, run in runs.items():
            alone = {"diverse": diverse, FRONT: front}.get(run.method)
            activity = "diverse heads" if run.method == "diverse" else "probes"
            own = (
                {} if run.method == FRONT else {Stage(name, arm.name, activity): arm.recipe.epochs}
            )
            work = self._work(own, backbone, arm.name)
            jobs.append(Job(name, function(alone) if alone else together, work))
        return jobs

    def _network_jobs(
        self, arm: Arm, model: Model, runs: Mapping[str, Probe], adjustments: Sequence[str]
    ) -> list[Job]:
        task, recipe, train = self.task, arm.recipe, self.task.splits["train"]

        def fine_tune(method: str, seed: int, place: Workplace) -> list[Outcome]:
            network = build(model, train.inputs, n_classes=len(task.classes), seed=seed)
            kept = self._kept(place, arm.name, model)
            keeper = kept and KeptNetwork(kept, network, method, seed)
            rows, seconds = run_network(
                network,
                task,
                cache.prepared_inputs(task, Pretrained(model), network.encoder),
                recipe,
                method=method,
                adjustments=adjustments,
                seed=seed,
                device=place.device,
                checkpoint=place.scratch / "checkpoint.pt",
                keep=keeper.keep_epoch if keeper else None,
                after_saving=keeper.drop_unchosen if keeper else None,
                label=place.names[0],
                progress=place.progress,
            )
            hardware = describe(place.device, network.encoder.reduced_precision)
            return [self._part(rows, arm.name, _spent(arm.name, place.names[0], seconds, hardware))]

        n_scored = sum(map(len, task.splits.values())) - len(train)
        per_epoch = {"training": recipe.steps_per_epoch(len(train)), "encoding": n_scored}
        jobs = []
        for name, run in runs.items():
            own = {Stage(name, arm.name, key): recipe.epochs * n for key, n in per_epoch.items()}
            jobs.append(Job(name, partial(fine_tune, *run), own.copy))
        return jobs

    def _on_features(
        self,
        backbone: Backbone,
        train: TrainOn,
        place: Workplace,
        *,
        column: object,
        owner: str,
        backbone_of: Mapping[str, Backbone] | None = None,
    ) -> list[Outcome]:
        """Run `train` on the features of `backbone`, whose rows have the value `column`.

        A study of heads gives the backbone of each of its jobs, and takes features as they are.
        Probes take them standardised, except for categories, where a rare one would be magnified.
        """
        task, device = self.pool or self.task, place.device
        cached = cache.cached_features(task, backbone, device=device, progress=place.progress)
        folder = cache.feature_folder(task, backbone)
        about: dict[str, Any] = {"features": folder.name}
        arrays = cached.arrays
        if self.pool:
            about["pooled"], splits = True, self.task.splits
            arrays = {name: arrays[ALL][task.rows_of(split)] for name, split in splits.items()}
        features = {name: torch.from_numpy(part) for name, part in arrays.items()}
        has_categories = (
            task.input_kind == "numbers" and np.asarray(task.trainable.inputs).dtype == object
        )
        if not backbone_of and not has_categories:
            about["scaling"] = PROBE.summarise(arrays["train"])
            scaling = Standardised(**about["scaling"])
            features = {name: scaling.scale(part) for name, part in features.items()}
        if isinstance(backbone, Trained) and backbone.model:
            about["fine_tuned"] = True
        kept = self._kept(place, column, backbone.model, **about)
        if kept and (weights := backbone.own_weights(folder)):
            saved_state.write_tensors(kept.frozen_encoder_file, weights)

        features = {name: part.to(device) for name, part in features.items()}
        start = time.perf_counter()
        outcomes = list(train(place, features, kept.keep_layers if kept else None))
        seconds = (time.perf_counter() - start) / len(outcomes)
        shared = _spent("backbones", owner, cached.seconds, cached.hardware)
        for position, (name, rows) in enumerate(zip(place.names, outcomes, strict=True)):
            if isinstance(rows, pd.DataFrame):
                own = _spent("heads" if backbone_of else owner, name, seconds, describe(device))
                outcomes[position] = self._part(rows, column, shared, own)
        if backbone_of and backbone not in map(backbone_of.get, place.others_left):
            cache.free_local_features(task, backbone)
        return outcomes

    def _kept(
        self, place: Workplace, column: object, model: Model | None, **more: Any
    ) -> KeptModels | None:
        """Where the models go, with a description of everything that rebuilding them takes."""
        if place.folder is None:
            return None
        task, train = self.task, self.task.splits["train"].inputs
        preprocessing = self.preprocessing
        if task.input_kind == "images":
            preprocessing = replace(preprocessing, shape=np.asarray(train[np.arange(1)]).shape[1:])
        about = {
            "model": model and model.name,
            "fingerprint": model and model.fingerprint,
            "summary": model.summarise(train) if model else {},
            "input_kind": task.input_kind,
            "input_columns": task.input_columns,
            "image_size": train.side if isinstance(train, ImageFiles) else None,
            "preprocessing": asdict(preprocessing),
            "labels": task.labels_as_given,
        }
        if model and model.fingerprint and Path(model.name).is_dir():
            about["model_folder"] = str(Path(model.name).resolve())
        kept = KeptModels(place.folder.models(column, self.held_out))
        write_json(kept.about_file, about | more)
        return kept

    def _work(self, own: Work, backbone: Backbone, owner: str) -> Callable[[], Work]:
        """A job's `own` stages, after those of its features if they are not cached by then."""
        task, model = self.pool or self.task, backbone.identity()[0]
        shared = {Stage(owner, model, "encoding"): float(sum(map(len, task.splits.values())))}
        if isinstance(backbone, Trained):
            steps = backbone.recipe.steps_per_epoch(len(task.splits["train"]))
            shared[Stage(owner, model, "training")] = backbone.recipe.epochs * steps
        return lambda: own if cache.has_features(task, backbone) else {**shared, **own}

    def _part(self, rows: pd.DataFrame, column: object, *work: dict[str, object]) -> pd.DataFrame:
        part = rows.assign(backbone=column)
        if self.held_out is not None:
            part = part.assign(held_out=self.held_out)
        part.attrs = {"work": list(work)}
        return part


def _spent(stage: str, key: str, seconds: float, hardware: str) -> dict[str, object]:
    """Entries with one `stage` and `key` are the same piece of work, shared between jobs."""
    return {"stage": stage, "key": key, "seconds": seconds, "hardware": hardware}
