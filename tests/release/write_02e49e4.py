"""Wrote 02e49e4.tar.xz: the run folders and cache of that release, on made-up data.

The tests import `RUNS` and `use_made_up_data`. Writing the archive needs that release:

    git worktree add ../release 02e49e4
    PYTHONPATH=../release python tests/release/write_02e49e4.py
"""

import contextlib
import itertools
import os
import shutil
import tarfile
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import idood
from idood.data.split import Split
from idood.data.task import PinnedTask
from idood.studies import catalogue
from idood.training import models, saved_state

SPLITS = ("train", "id", "ood", "ood_val")
WORDS = ["bad", "dull", "good", "lovely", "film", "plot", "was"]
PROBE = {"scale": "quick", "models": "yearbook-cnn-probe", "methods": "erm"}
METHODS = ["erm", "mixup", "label-shift", "label-shift-oracle"]


def table_task():
    return idood.Task.from_table("table.csv", label="grade", split="part")


def text_task():
    return idood.Task.from_table("texts.csv", label="mood", split="part")


# Each run's study and settings, and the epochs after which a second copy of it was interrupted.
RUNS = {
    "heads": (lambda: "pcam", {"scale": "quick"}, 10),
    "experiment": (lambda: "pcam-stain", {"scale": "quick", "n_backbones": 1, "n_seeds": 1}, None),
    "methods": (lambda: "diabetes130", {"scale": "quick", "methods": METHODS}, 1),
    "probes": (table_task, {"n_seeds": 2, "epochs": 2, "methods": METHODS}, 1),
    "defaults": (table_task, {"n_seeds": 1, "epochs": 2}, 3),
    "pictures": (lambda: idood.Task.from_folder("pictures", image_size=16), PROBE, None),
    "texts": (text_task, PROBE | {"models": "encoder-probe"}, None),
    "confounded": (lambda: "pcam-confounded", PROBE, None),
    "drift": (lambda: "pcam-drift", PROBE, None),
}


class TinyDenseNet(torch.nn.Module):
    def __init__(self, num_classes):
        super().__init__()
        self.features = torch.nn.Linear(3 * 4 * 4, 24)
        self.classifier = torch.nn.Linear(24, num_classes)

    def forward(self, pixels):
        return self.classifier(self.features(pixels[:, :, ::24, ::24].flatten(1)).tanh())


def patches(split):
    """Twenty whole patches of 96 pixels, and their labels."""
    labels, rng = np.arange(20) % 2, np.random.default_rng(SPLITS.index(split))
    blocks = rng.integers(30, 160, (20, 12, 12, 3)) + 40 * labels[:, None, None, None]
    return blocks.repeat(8, axis=1).repeat(8, axis=2).astype(np.uint8), labels


def made_up_task(kind, side=96):
    splits, centre = {}, slice((96 - side) // 2, (96 + side) // 2)
    for name in SPLITS:
        pixels, labels = patches(name)
        inputs = pixels[:, centre, centre].copy()
        if kind == "codes":
            inputs = np.array([" ".join(map(str, row[0, 0] // 20)) for row in pixels], object)
        names = np.array([f"{name}{row}" for row in range(len(labels))], object)
        splits[name] = Split(names=names, inputs=inputs, labels=labels)
    return PinnedTask("Made up", ("no", "yes"), splits, kind, f"{kind} of {side}")


def use_made_up_data(patch):
    """Release 02e49e4 trained pcam-confounded and pcam-drift on the centres of the patches."""
    patch.setattr(models, "densenet121", TinyDenseNet)
    for name, task in {
        "pcam": made_up_task("images"),
        "pcam-stain": made_up_task("images"),
        "diabetes130": made_up_task("codes"),
        "pcam-confounded": made_up_task("images", 48),
        "pcam-drift": made_up_task("images", 32),
    }.items():
        study = replace(catalogue.STUDIES[name], load=lambda progress, task=task: task)
        patch.setitem(catalogue.STUDIES, name, study)


def run(name, out, **changes):
    study, settings, _ = RUNS[name]
    return idood.run_study(study(), out=out, workers=1, progress=False, **settings | changes)


def raw_inputs(name):
    """The OOD examples of a run, as a user would give them to its classifier."""
    if name in ("probes", "defaults", "texts"):
        return pd.read_csv("texts.csv" if name == "texts" else "table.csv").query("part == 'ood'")
    if name == "methods":
        return list(made_up_task("codes").splits["ood"].inputs)
    return sorted(Path("pictures/ood").glob("*/*")) if name == "pictures" else patches("ood")[0]


def write_own_data():
    from transformers import BertConfig, BertModel, BertTokenizerFast

    rng, parts = np.random.default_rng(0), np.repeat(SPLITS, 30)
    grades = np.arange(len(parts)) % 3
    numbers = (rng.normal(size=(len(parts), 3)) + 2 * np.eye(3)[grades]).round(3)
    table = pd.DataFrame(numbers, columns=["a", "b", "c"]).assign(grade=grades + 1, part=parts)
    table.to_csv("table.csv", index=False)
    texts = [" ".join(rng.choice(WORDS, 8)) for _ in parts]
    moods = ["glad" if "good" in text else "sad" for text in texts]
    pd.DataFrame({"text": texts, "mood": moods, "part": parts}).to_csv("texts.csv", index=False)
    for split, number in itertools.product(SPLITS[:3], range(4)):
        (folder := Path("pictures", split, "ab"[number % 2])).mkdir(parents=True, exist_ok=True)
        Image.fromarray(patches(split)[0][number, :24, :32]).save(folder / f"{number}.png")

    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    sizes = {"hidden_size": 8, "intermediate_size": 8, "max_position_embeddings": 300}
    torch.manual_seed(0)
    config = BertConfig(vocab_size=12, num_hidden_layers=1, num_attention_heads=1, **sizes)
    BertModel(config).save_pretrained("encoder")
    Path("encoder/vocab.txt").write_text("\n".join(vocabulary))
    BertTokenizerFast.from_pretrained("encoder").save_pretrained("encoder")


def write_interrupted(name, n_epochs):
    write, count = saved_state.write, itertools.count(1)

    def write_then_stop(path, content):
        write(path, content)
        if next(count) == n_epochs:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(saved_state, "write", write_then_stop)
        run(name, f"runs/{name}-unfinished")


def write_runs():
    expected = {}
    for name, (_, _, n_epochs) in RUNS.items():
        last = len(run(name, f"runs/{name}")) - 1
        expected[f"{name} logits"] = [idood.load_logits(f"runs/{name}", row) for row in (0, last)]
        inputs = raw_inputs(name)
        if name in ("confounded", "drift"):  # That release's classifier did not crop.
            inputs = catalogue.STUDIES[f"pcam-{name}"].load(False).splits["ood"].inputs
        classifier = idood.load_classifier(f"runs/{name}", last)
        expected[f"{name} classifier"] = classifier(inputs).detach().numpy()
        if n_epochs:
            write_interrupted(name, n_epochs)
    np.savez("expected.npz", **expected)
    # An experiment saves no epochs, so an interruption leaves only its finished parts.
    unfinished = Path(shutil.copytree("runs/experiment", "runs/experiment-unfinished"))
    for pattern in ("results.parquet", "metadata.json", "parts/*diverse*"):
        for path in unfinished.glob(pattern):
            path.unlink()
    for path in Path("runs").glob("*/*.json"):
        path.write_text(path.read_text().replace(f"{Path.cwd()}/", ""))


def without_owner(member):
    if not member.name.endswith("lock") and "cache/images" not in member.name:
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    target = Path(__file__).resolve().with_name("02e49e4.tar.xz")
    with tempfile.TemporaryDirectory() as work, contextlib.chdir(work):
        os.environ["IDOOD_CACHE"] = "cache"
        use_made_up_data(pytest.MonkeyPatch())
        write_own_data()
        write_runs()
        with tarfile.open(target, "w:xz") as archive:
            archive.add(".", filter=without_owner)
