"""What a run says before it starts: its download, the disk space that it takes, and its work."""

import sys
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from idood.data.download import cache_folder
from idood.data.images import Images
from idood.data.task import Task
from idood.local_disk import free_space, local_path
from idood.studies.designs import Design, HeadDesign, Study
from idood.studies.loading import trains_on_images

# Of a DenseNet-121: its features of one example, one head on those, and its stored weights, which
# are kept once with their momentum and once without.
FEATURE_BYTES, HEAD_BYTES, BACKBONE_BYTES = 4 * 1024, 2 * 4 * 1025, 3 * 28 * 10**6


def announce(study: Study, design: Design, scale: str, backbones: str, out: Path) -> None:
    """Everything that is known before the data is here."""
    download = study.download
    if scale == "quick" and study.published:
        download = f"a few parts of the mirror's files, or else {download}"
    if backbones == "official" and isinstance(design, HeadDesign) and design.backbone:
        download += "; about 30 MB for each official backbone"
    _say(f"Download, unless already here: {download}.")
    if study.published:
        rows = {
            name: min(n, (design.train_rows if name == "train" else design.evaluation_rows) or n)
            for name, n in study.published.rows.items()
        }
        _say(_disk(design, rows, 3 * study.published.side**2))
    _say(f"Work: {design.describe_work(backbones)}. It resumes if interrupted.")
    _say(f"Results go to {out}.")


def announce_disk(study: Study, design: Design, task: Task) -> None:
    """For a dataset whose size shows only once it is here."""
    if len(task.held_out) > 1:
        _say(f"Each model is trained and kept {len(task.held_out)} times, once for each hold-out.")
    if not study.published:
        train, image_bytes = task.trainable.inputs, 0
        if isinstance(train, Images) and trains_on_images(study, design):
            image_bytes = np.asarray(train[np.arange(1)]).nbytes
        _say(_disk(design, {name: len(split) for name, split in task.splits.items()}, image_bytes))


def _disk(design: Design, rows: Mapping[str, int], image_bytes: int) -> str:
    n_rows = sum(rows.values())
    needs = [f"{_size(n_rows * image_bytes)} of decoded images"] if image_bytes else []
    if isinstance(design, HeadDesign) and design.backbone:
        n_heads = design.n_seeds * design.heads.epochs * (1 + design.heads.n_heads)
        models = design.n_backbones * (BACKBONE_BYTES + n_heads * HEAD_BYTES)
        needs.append(f"{_size(design.n_backbones * n_rows * FEATURE_BYTES)} of features")
        where = (
            "" if local_path(cache_folder()) == cache_folder() else ", also kept with the results"
        )
        needs.append(f"{_size(models)} of backbones and heads{where}")
    else:
        arms = () if isinstance(design, HeadDesign) else design.arms
        if not arms or any(arm.probe for arm in arms):
            needs.append(f"{_size(n_rows * 4_000)} of features for every 1,000 that a model gives")
        if runs := sum(len(arm.trained_methods) * arm.n_seeds for arm in arms if not arm.probe):
            needs.append(f"a few epochs' weights of each of {runs} trained networks")
    free = _size(free_space(local_path(cache_folder())))
    return f"Disk, besides the download: {'; '.join(needs)}. The working disk has {free} free."


def _size(n_bytes: int) -> str:
    return f"{n_bytes / 1e9:.1f} GB" if n_bytes >= 1e9 else f"{max(1, n_bytes / 1e6):.0f} MB"


def _say(text: str) -> None:
    print(text, file=sys.stderr)
