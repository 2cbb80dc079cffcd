"""Wrote 237c650.tar.xz: what that release stores, on made-up data.

It runs only against that release, whose internals it uses:

    git worktree add ../release 237c650
    PYTHONPATH=../release python tests/release/write_237c650.py
"""

import contextlib
import itertools
import json
import os
import shutil
import tarfile
import tempfile
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import torch
from PIL import Image

import idood

catalogue = import_module("idood.studies.catalogue")
backbone = import_module("idood.training.backbone")
features = import_module("idood.training.features")
saved_state = import_module("idood.training.saved_state")

ARCHIVE = Path(__file__).resolve().with_name("237c650.tar.xz")
QUICK = {"scale": "quick", "workers": 1, "progress": False}


def write_camelyon17(folder):
    rows, rng = [], np.random.default_rng(0)
    for number, (center, split, tumor) in enumerate(itertools.product(range(5), (0, 1), (0, 1))):
        slide = f"patient_{center:03d}_node_1"
        path = folder / f"patches/{slide}/patch_{slide}_x_{number}_y_0.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        blocks = rng.integers(0, 128, (4, 4, 3), np.uint8) + np.uint8(127 * tumor)
        Image.fromarray(blocks.repeat(8, axis=0).repeat(8, axis=1)).save(path)
        place = {"patient": f"{center:03d}", "node": 1, "x_coord": number, "y_coord": 0}
        rows.append(place | {"tumor": tumor, "slide": center, "center": center, "split": split})
    pd.DataFrame(rows).to_csv(folder / "metadata.csv")


def write_mimic(folder, n=300):
    rng = np.random.default_rng(0)
    stays = {"subject_id": np.arange(n) // 3, "hadm_id": rng.permutation(n)}
    admitted = pd.Timestamp("2150-01-01") + pd.to_timedelta(rng.integers(0, 90, n), "D")
    periods = rng.choice(["2008 - 2010", "2014 - 2016"], n // 3)
    anchors = {"anchor_age": 50, "anchor_year": 2150, "anchor_year_group": periods}
    tables = {
        "patients": {"subject_id": range(n // 3), **anchors},
        "admissions": {**stays, "admittime": admitted},
    }
    for name in ("diagnoses_icd", "procedures_icd"):
        codes = [f"{code:03d}" for code in rng.integers(0, 12, n)]
        tables[name] = {**stays, "seq_num": 1, "icd_code": codes, "icd_version": 9}
    folder.mkdir(parents=True)
    for name, columns in tables.items():
        pd.DataFrame(columns).to_csv(folder / f"{name}.csv", index=False)


@contextlib.contextmanager
def interrupted_after(n_epochs):
    write, count = saved_state.write, itertools.count(1)

    def write_then_stop(path, content):
        write(path, content)
        if next(count) == n_epochs:
            raise KeyboardInterrupt

    with mock.patch.object(saved_state, "write", write_then_stop):  # noqa: SIM117
        with contextlib.suppress(KeyboardInterrupt):
            yield


def write_runs():
    os.environ["IDOOD_CACHE"] = "cache"
    idood.run_study("camelyon17", backbones="train", out="heads-whole", **QUICK)
    with interrupted_after(10):  # All of one backbone; then the ERM heads and one diverse epoch.
        idood.run_study("camelyon17", backbones="train", out="heads", **QUICK)
    idood.run_study("mimic", out="methods-whole", **QUICK)
    with interrupted_after(3):  # One job, and half of the next.
        idood.run_study("mimic", out="methods", **QUICK)
    idood.run_study("wilds-camelyon17", out="pretrained-whole", **QUICK)
    for checkpoint in Path("cache").rglob("checkpoint.pt"):
        checkpoint.unlink()  # 56 MB each.


def write_backbone_without_features():
    """A DenseNet that starts at zero but for its last bias, so that its checkpoint compresses."""
    build = backbone.build

    def build_blank(*arguments, **options):
        network = build(*arguments, **options)
        for weight in network.parameters():
            torch.nn.init.zeros_(weight)
        network.encoder.body.features.norm5.bias.data = torch.arange(1024.0) / 1024
        return network

    os.environ["IDOOD_CACHE"] = "cache-of-checkpoint"
    with mock.patch.object(backbone, "build", build_blank), interrupted_after(1):
        idood.run_study("camelyon17", backbones="train", out="discarded", **QUICK)
    shutil.rmtree("discarded")


def write_identities():
    studies = catalogue.STUDIES | catalogue.WILDS_STUDIES
    settings = {
        name: {scale: asdict(grid) for scale, grid in study.scales.items()}
        for name, study in studies.items()
    }
    Path("weights.pth").write_text("stands for a file of weights")
    backbones = {
        "trained": backbone.Trained(studies["pcam"].scales["book"].backbone, 3),
        "file": backbone.Stored(Path("weights.pth")),
        **{model: backbone.Pretrained(model) for model in ("resnet50", "bert-tiny", "linear")},
    }
    task = studies["mimic"].load(progress=False)
    keys = {name: features.feature_folder(task, model).name for name, model in backbones.items()}
    Path("identities.json").write_text(json.dumps({"settings": settings, "cache_keys": keys}))


def write_audit():
    table = import_module("idood.analysis.calibration").sweep("within runs")
    table["ood_val_acc"] = table["ood_acc"].to_numpy()[::-1]
    table.to_csv("sweep.csv", index=False)
    found = idood.audit("sweep.csv", n_id=5000, n_ood=5000).to_dict()
    Path("audit.json").write_text(json.dumps(found))


def without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work, contextlib.chdir(work):
        os.environ["IDOOD_DATA"] = "data"
        write_camelyon17(Path("data/camelyon17_v1.0"))
        write_mimic(Path("data/mimic-iv"))
        write_runs()
        write_backbone_without_features()
        write_identities()
        write_audit()
        with tarfile.open(ARCHIVE, "w:xz") as archive:
            archive.add(".", filter=without_owner)
