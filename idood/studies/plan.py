"""From a request to its data and its jobs, and to the plan that a run folder keeps of those."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from idood.data import densenet_weights
from idood.data.decoded import decoded
from idood.data.split import METRICS, ImageFiles
from idood.data.task import PinnedTask, Task
from idood.data.wilds_files import Fetch
from idood.errors import IdoodError, InputError
from idood.results.folder import RunFolder
from idood.results.identity import stored_form
from idood.results.schema import FRONT, HEAD_METHODS, LABEL_SHIFT, LABEL_SHIFT_ORACLE, PLAN
from idood.studies.announce import announce, announce_disk
from idood.studies.designs import ADJUSTMENTS, Design, HeadDesign, MethodDesign
from idood.studies.jobs import HeadJob, Job, backbones_of, method_jobs, share_out_heads
from idood.studies.loading import (
    form_for_a_new_run,
    load_task,
    routes_for,
    stored_form_of_data,
    trains_on_images,
)
from idood.studies.request import Request
from idood.training.backbone import FromFile
from idood.training.device import pick_device
from idood.training.fit import encode
from idood.training.front import check_can_fit
from idood.training.methods import METHODS
from idood.training.models import MODELS, model_named


def plan_run(
    request: Request, folder: RunFolder, progress: bool
) -> tuple[PinnedTask, list[Job], dict[str, Any]]:
    """Nothing is written to `folder`, so whatever is refused here leaves no trace there."""
    study, design = request.resolve()
    stored = folder.plan() if (folder.path / PLAN).exists() else {}
    if isinstance(design, MethodDesign) and stored.get("command") == request.command():
        design = MethodDesign.from_stored(stored["settings"])  # The study's may have changed since.
    plan: dict[str, Any] = {
        "study": request.name,
        "scale": request.scale,
        "command": request.command(),
        "basis": study.basis,
        "settings": stored_form(design),
    }
    routes = routes_for(request.download_from, request.scale)
    folder.check_usable(plan)  # Before anything that may take a download.
    source = request.changes.backbones or ("train" if request.scale == "colab" else study.backbones)
    if progress:
        announce(study, design, request.scale, source, folder.path)
    from_files = list(map(FromFile, _backbone_files(source, design, request)))
    if stored:
        form = stored_form_of_data(stored)
    else:
        form = form_for_a_new_run(study, design, request.scale, from_files)
    task = load_task(study, design, Fetch(routes, form), progress)
    plan |= {"data_form": task.form} if task.form else {}
    plan |= {
        "data_digest": task.digest(),
        "backbones_digest": [backbone.identity()[1] for backbone in from_files],
        **_describe(task),
    }
    folder.check_usable(plan)
    if FRONT in (request.changes.methods or ()):
        check_can_fit(task.splits["ood"])
    if progress:
        announce_disk(study, design, task)
    if trains_on_images(study, design):
        task = decoded(task, progress)
    if not stored:
        for split in task.splits.values():
            if isinstance(split.inputs, ImageFiles):
                split.inputs.check_readable(progress)

    jobs: list[Job]
    if isinstance(design, HeadDesign):
        backbones = backbones_of(design, task, from_files)
        plan["head_jobs"] = share_out_heads(design, len(backbones), _planned_heads(stored))
        jobs = [
            HeadJob(
                name,
                design,
                backbones[job["backbone"] - design.first_seed],
                job["backbone"],
                job["methods"],
                job["seeds"],
            )
            for name, job in plan["head_jobs"].items()
        ]
    else:
        _check_methods(design, task)
        if stored.get("settings") != plan["settings"]:
            _check_models(design, task)
        adjustments, asked_for = _adjustments(design, task, stored), _methods(plan)
        plan["spare_methods"] = [name for name in adjustments if name not in asked_for]
        plan["oracle_prior"] = stored.get("oracle_prior", "training") if stored else "predicted"
        jobs = method_jobs(design, adjustments, plan["oracle_prior"])
    return task, jobs, plan | {"jobs": [job.name for job in jobs]}


def _backbone_files(source: str, design: Design, request: Request) -> list[Path]:
    if source == "train" or not isinstance(design, HeadDesign) or not design.backbone:
        return []
    paths = [] if source == "official" else densenet_weights.in_folder(Path(source).expanduser())
    available = len(paths or densenet_weights.BUNDLES)
    if (request.changes.n_backbones or 0) > available:
        raise InputError(f"There are only {available} such backbones. Lower --n-backbones.")
    if source == "official":
        return densenet_weights.official(design.n_backbones)
    is_limited = request.scale == "quick" or request.changes.n_backbones
    return paths[: design.n_backbones] if is_limited else paths


def _planned_heads(stored: dict[str, Any]) -> dict[str, Any]:
    """A plan that does not list them has a job for each backbone, with every method and seed."""
    if "head_jobs" in stored or not stored:
        return stored.get("head_jobs", {})
    seeds = list(range(stored["settings"]["n_seeds"]))
    return {
        name: {"backbone": number, "methods": list(HEAD_METHODS), "seeds": seeds}
        for number, name in enumerate(stored["jobs"])
    }


def _methods(plan: dict[str, Any]) -> set[str]:
    return {method for arm in plan["settings"]["arms"] for method in arm["methods"]}


def _adjustments(design: MethodDesign, task: Task, stored: dict[str, Any]) -> list[str]:
    """Those that every ERM run scores. They cost little, and can then be asked for later."""
    if not stored:
        return list(ADJUSTMENTS) if task.splits["ood"].is_labelled else [LABEL_SHIFT]
    scored = _methods(stored) | set(stored.get("spare_methods", []))
    if late := [
        one for arm in design.arms for one in arm.methods if one in set(ADJUSTMENTS) - scored
    ]:
        raise InputError(
            f"An earlier release began this run, and did not score {late[0]}. Nothing was changed. "
            "Give another folder as --out."
        )
    return [name for name in ADJUSTMENTS if name in scored]


def _check_methods(design: MethodDesign, task: Task) -> None:
    domains = task.splits["train"].domains
    has_groups = domains is not None and len(np.unique(domains)) > 1
    for method in (method for arm in design.arms for method in arm.methods):
        if method in METHODS and METHODS[method].needs_domains and not has_groups:
            raise InputError(
                f"{method} needs at least two groups in the training set. Name them with --group, "
                "or leave the method out."
            )
        if method == LABEL_SHIFT_ORACLE and not task.splits["ood"].is_labelled:
            raise InputError(f"{method} reads the labels of ood, which has none. Leave it out.")


def _check_models(design: MethodDesign, task: Task) -> None:
    """Try each model that is not ours on one example, so that a wrong name stops the run early."""
    example = task.splits["train"].inputs[np.arange(1)]
    for name in dict.fromkeys(arm.source or arm.model for arm in design.arms):
        model = model_named(name, task.input_kind)
        if name in MODELS:
            continue
        try:
            encoder = model.encoder_for(example)
            cpu = pick_device("cpu")
            encode(encoder, encoder.prepare(example), device=cpu, label=name, progress=False)
        except IdoodError:
            raise
        except Exception as error:  # Whatever another library's model raises.
            raise InputError(
                f"The model {name} cannot encode these {task.input_kind} ({error}). Choose another."
            ) from error


def _describe(task: Task) -> dict[str, Any]:
    splits: dict[str, Any] = {}
    for name, split in task.splits.items():
        splits[name] = {"meaning": split.description, "size": len(split)}
        if name != "train":
            splits[name]["metric"] = METRICS[split.metric] if split.is_labelled else "none"
        if split.groups:
            splits[name]["groups"] = {key: int(mask.sum()) for key, mask in split.groups.items()}
    origin = {"origin": asdict(task.origin)} if task.origin else {}
    return {"title": task.title, "classes": list(task.classes), "splits": splits, **origin}
