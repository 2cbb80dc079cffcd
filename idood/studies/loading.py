"""A study's data, in the form that a run needs."""

from typing import Any

from idood.data.decoded import decoded
from idood.data.images import PackedImages
from idood.data.task import PinnedTask, limited
from idood.data.wilds_files import ROUTES, Fetch, unpacked
from idood.errors import InputError
from idood.studies.designs import Design, HeadDesign, Sizes, Study
from idood.studies.jobs import backbones_of
from idood.training.backbone import Backbone, FromFile, Pretrained
from idood.training.features import feature_folder
from idood.training.models import model_named


def routes_for(download_from: str | None, scale: str) -> tuple[str, ...]:
    """The small scales try the mirror first, which is quicker and can send a part."""
    if download_from is None:
        return tuple(reversed(ROUTES) if scale in ("quick", "colab") else ROUTES)
    if download_from not in ROUTES:
        raise InputError(f"--download-from takes {' or '.join(ROUTES)}, not {download_from!r}.")
    return (download_from,)


def load_task(study: Study, sizes: Sizes, fetch: Fetch, progress: bool) -> PinnedTask:
    options = {"fetch": fetch} if study.mirrored else {}
    task = limited(
        study.load(progress=progress, **options), sizes.train_rows, sizes.evaluation_rows
    )
    is_packed = isinstance(task.trainable.inputs, PackedImages)
    return decoded(task, progress) if is_packed else task


def stored_form_of_data(plan: dict[str, Any]) -> Any:
    return plan.get("data_form", "files")


def form_for_a_new_run(study: Study, design: Design, scale: str, from_files: list[FromFile]) -> Any:
    """That of release 237c650, if the cache holds what it made from this data for this design."""
    if study.mirrored and scale != "colab" and unpacked(study.mirrored):
        task = load_task(study, design, Fetch(form="files"), progress=False)
        frozen: list[Backbone]
        if isinstance(design, HeadDesign):
            frozen = backbones_of(design, task, from_files)
        else:
            probes = [arm.encoder for arm in design.arms if arm.probe]
            frozen = [Pretrained(model_named(name, task.input_kind)) for name in probes]
        if any(feature_folder(task, backbone).exists() for backbone in frozen):
            return "files"
    return "least" if scale == "quick" else "whole"


def trains_on_images(study: Study, design: Design) -> bool:
    """Whether it reads them again and again."""
    if study.input_kind != "images":
        return False
    if isinstance(design, HeadDesign):
        return design.backbone is not None
    return not all(arm.probe for arm in design.arms)
