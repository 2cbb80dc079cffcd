"""From a request to its data and its jobs, and to the plan that a run folder keeps of those."""

import warnings
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from idood.data import densenet_weights
from idood.data.decoded import decoded
from idood.data.images import ImageFiles
from idood.data.split import ALL, METRICS, Split
from idood.data.task import PinnedTask, Task
from idood.data.wilds_files import Fetch
from idood.errors import DownloadError, InputError
from idood.results.checksums import read_table, write_table
from idood.results.folder import RunFolder
from idood.results.identity import stored_form
from idood.results.schema import (
    ADJUSTMENTS,
    FOLDS,
    FRONT,
    HEAD_METHODS,
    HELD_OUT,
    LABEL_SHIFT,
    LABEL_SHIFT_ORACLE,
)
from idood.studies import checks, loading
from idood.studies.announce import announce, announce_disk
from idood.studies.catalogue import OWN
from idood.studies.designs import Design, HeadDesign, MethodDesign
from idood.studies.jobs import JobBuilder, backbones_of
from idood.studies.request import Request
from idood.studies.runner import Job, Runner
from idood.training.backbone import FromFile
from idood.training.front import check_can_fit

Plan = dict[str, Any]  # What `run.json` holds.


def open_run(
    request: Request, path: Path, *, progress: bool, is_helper: bool = False
) -> tuple[Runner, PinnedTask]:
    """Load the data, plan the jobs and claim the folder. Whatever is refused leaves no trace there.

    A helper joins a run that another process has opened, and does not check its models again.
    """
    folder = RunFolder(path)
    stored = folder.stored_plan()
    study, design = request.resolve(stored)
    plan: Plan = {
        "study": request.name,
        "scale": request.scale,
        "command": request.command(),
        "basis": study.basis,
        "settings": stored_form(design),
    }
    routes = loading.routes_for(request.download_from, request.scale)
    folder.check_usable(plan)  # Before anything that may take a download.
    trains_own = request.scale == "colab" or stored.get("backbones_digest") == []
    source = request.settings.backbones or ("train" if trains_own else study.backbones)
    if progress:
        announce(study, design, request.scale, source, path)
    try:
        from_files = list(map(FromFile, _backbone_files(source, design, request)))
    except DownloadError:
        if request.settings.backbones or stored:
            raise
        from_files = []
        warnings.warn(
            "The official checkpoints cannot be downloaded, so this run trains its own: "
            f"{design.describe_work('train')}.",
            stacklevel=3,
        )
    if stored:
        form = loading.stored_form_of_data(stored)
    else:
        form = loading.form_for_a_new_run(study, design, request.scale, from_files)
    task = loading.load_task(study, design, Fetch(routes, form), progress)
    plan |= {"scores_duplicates": request.scores_duplicates} if study.basis == OWN else {}
    plan |= {"backbones_digest": [file.identity()[1] for file in from_files], **_describe(task)}
    folder.check_usable(plan)
    for fold in task.folds().values() if FRONT in design.methods else ():
        check_can_fit(fold.splits["ood"])
    if progress:
        announce_disk(study, design, task)
    if loading.trains_on_images(study, design):
        task = decoded(task, progress)
    for split in () if stored else task.splits.values():
        if isinstance(split.inputs, ImageFiles):
            split.inputs.check_readable(progress)

    builders = JobBuilder.for_folds(task, study.preprocessing)
    if isinstance(design, HeadDesign):
        backbones = backbones_of(design, task, from_files)
        plan["head_jobs"] = _share_out_heads(design, len(backbones), _planned_heads(stored))
        jobs = builders[0].head_jobs(design, backbones, plan["head_jobs"])
    else:
        jobs = _plan_methods(plan, design, task, builders, folder, is_helper)
    folder.claim(plan | {"jobs": [job.name for job in jobs]})
    if task.held_out and not is_helper and read_table(path / FOLDS) is None:
        write_table(path / FOLDS, _list_folds(task))
    return Runner(folder, jobs, keep_models=request.keep_models, progress=progress), task


def _backbone_files(source: str, design: Design, request: Request) -> list[Path]:
    if source == "train" or not isinstance(design, HeadDesign) or not design.backbone:
        return []
    paths = [] if source == "official" else densenet_weights.in_folder(Path(source).expanduser())
    available = len(paths or densenet_weights.BUNDLES)
    if (request.settings.n_backbones or 0) > available:
        raise InputError(f"There are only {available} such backbones. Lower --n-backbones.")
    if source == "official":
        return densenet_weights.official(design.n_backbones)
    is_limited = request.scale == "quick" or request.settings.n_backbones
    return paths[: design.n_backbones] if is_limited else paths


def _share_out_heads(design: HeadDesign, n_backbones: int, planned: Plan) -> Plan:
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


def _planned_heads(stored: Plan) -> Plan:
    """A plan that does not list them has a job for each backbone, with every method and seed."""
    if "head_jobs" in stored or not stored:
        return stored.get("head_jobs", {})
    seeds = list(range(stored["settings"]["n_seeds"]))
    return {
        name: {"backbone": number, "methods": list(HEAD_METHODS), "seeds": seeds}
        for number, name in enumerate(stored["jobs"])
    }


def _plan_methods(
    plan: Plan,
    design: MethodDesign,
    task: PinnedTask,
    builders: list[JobBuilder],
    folder: RunFolder,
    is_helper: bool,
) -> list[Job]:
    """The jobs of a study of methods. What they rest on is added to `plan`."""
    first, stored = builders[0].task, folder.stored_plan()
    for builder in builders:
        checks.check_methods(design, builder.task)
    adjustments = _adjustments(design, first, stored)
    plan["spare_methods"] = [name for name in adjustments if name not in design.methods]
    plan["oracle_prior"] = stored.get("oracle_prior", "training") if stored else "predicted"
    plan["fingerprints"] = stored.get("fingerprints", {})
    is_new = stored.get("settings") != plan["settings"]
    if not is_helper and (is_new or not folder.is_finished()):
        plan["fingerprints"] = checks.check_models(design, first, folder, plan["fingerprints"])
    if is_new and plan["basis"] == OWN and task.input_kind == "text":
        for split, counts in checks.count_cut_texts(design, task).items():
            plan["splits"][split].setdefault("altered", {}).update(counts)
    by_fold = [each.method_jobs(design, adjustments, plan["fingerprints"]) for each in builders]
    jobs = [job for alike in zip(*by_fold, strict=True) for job in alike]
    if plan["oracle_prior"] != "predicted" and LABEL_SHIFT_ORACLE in adjustments:  # noqa: SIM102
        if any("-erm-seed-" in job.name and folder.read_part(job.name) is None for job in jobs):
            raise InputError(
                f"An earlier release began this run, and its {LABEL_SHIFT_ORACLE} was faulty, so "
                "it cannot be continued. Nothing was changed. Give another folder as --out."
            )
    return jobs


def _adjustments(design: MethodDesign, task: Task, stored: Plan) -> list[str]:
    """Those that every ERM run scores. They cost little, and can then be asked for later."""
    if not stored:
        return list(ADJUSTMENTS) if task.splits["ood"].is_labelled else [LABEL_SHIFT]
    begun = MethodDesign.from_stored(stored["settings"])
    scored = {*begun.methods, *stored.get("spare_methods", [])}
    if late := [name for name in design.methods if name in ADJUSTMENTS and name not in scored]:
        raise InputError(
            f"An earlier release began this run, and did not score {late[0]}. Nothing was changed. "
            "Give another folder as --out."
        )
    return [name for name in ADJUSTMENTS if name in scored]


def _describe_splits(given: Mapping[str, Split]) -> Plan:
    splits: dict[str, Any] = {}
    for name, split in given.items():
        splits[name] = {"meaning": split.description, "size": len(split)}
        if name not in ("train", ALL):
            splits[name]["metric"] = METRICS[split.metric] if split.is_labelled else "none"
            splits[name] |= {"majority": split.majority} if split.majority else {}
        if split.groups:
            splits[name]["groups"] = {key: int(mask.sum()) for key, mask in split.groups.items()}
        if altered := {phrase: int(count) for phrase, count in split.altered.items() if count}:
            splits[name]["altered"] = altered
    return splits


def _describe(task: PinnedTask) -> Plan:
    about = {"data_digest": task.digest(), "title": task.title, "classes": list(task.classes)}
    form = {"data_form": task.form} if task.form else {}
    origin = {"origin": asdict(task.origin)} if task.origin else {}
    folds = {name: _describe_splits(fold) for name, fold in task.held_out.items()}
    held_out = {HELD_OUT: folds} if folds else {}
    return {**about, "splits": _describe_splits(task.splits), **held_out, **form, **origin}


def _list_folds(task: Task) -> pd.DataFrame:
    """A row for each example of each fold, with its position among the cached features."""
    parts = [
        {HELD_OUT: held_out, "split": name, "example": split.names, "position": task.rows_of(split)}
        for held_out, fold in task.held_out.items()
        for name, split in fold.items()
    ]
    return pd.concat(map(pd.DataFrame, parts), ignore_index=True)
