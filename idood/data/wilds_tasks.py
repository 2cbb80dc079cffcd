"""WILDS datasets as tasks: CivilComments, and those that the `wilds` package reads."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pooch
from PIL import Image

from idood.data import wilds_package
from idood.data.download import reading
from idood.data.duplicates import fingerprints
from idood.data.images import Images
from idood.data.split import InputKind, Inputs, Split, crossed
from idood.data.task import PinnedTask
from idood.data.wilds_files import Fetch, obtain, official_url

CIVILCOMMENTS_BUNDLE = "0x8cd3de0634154aeaad2ee6eb96723c6e"
IDENTITIES = ("male", "female", "LGBTQ", "christian", "muslim", "other_religions", "black", "white")
# The inputs of the other datasets are images.
INPUT_KINDS: dict[str, InputKind] = {
    "amazon": "text",
    "civilcomments": "text",
    "yelp": "text",
    "sqf": "numbers",
}


def civilcomments(*, progress: bool = True, fetch: Fetch | None = None) -> PinnedTask:
    """We read the file directly, because the loader in `wilds` fails under pandas 3."""
    url = official_url(CIVILCOMMENTS_BUNDLE)
    folder = obtain("civilcomments_v1.0", url, progress=progress, fetch=fetch)
    path, classes = folder / "all_data_with_identities.csv", ("nontoxic", "toxic")
    scores = ["toxicity", *IDENTITIES]
    with reading(folder):
        table = pd.read_csv(
            path,
            usecols=["comment_text", "split", *scores],
            dtype={"comment_text": str} | dict.fromkeys(scores, float),
            keep_default_na=False,  # A comment may read "NA".
            na_values={name: [""] for name in scores},
        )
    labels = (table["toxicity"] >= 0.5).to_numpy(np.int64)
    mentions = {name: (table[name] >= 0.5).to_numpy() for name in IDENTITIES}
    whole = Split(
        names=table.index.astype(str).to_numpy(object),
        inputs=table["comment_text"].to_numpy(object),
        labels=labels,
        domains=mentions["black"].astype(np.int64),  # Groups overlap; WILDS trains on this one.
        groups=crossed(labels, classes, mentions),
    )
    rows = {name: (table["split"] == name).to_numpy() for name in ("train", "val", "test")}
    # We hash the texts, since two copies of the file may write the same table differently.
    form, digest = "whole", hashlib.sha256(b"".join(fingerprints(whole.inputs))).hexdigest()
    if fetch and fetch.form == "files":
        form, digest = "files", pooch.file_hash(path)
    splits = subpopulations(whole, rows)
    task = PinnedTask("WILDS CivilComments", classes, splits, "text", digest, form=form)
    return task.checked({"train": 269_038, "id": 45_180, "ood": 133_782})


def any_dataset(name: str, *, progress: bool = True) -> PinnedTask:
    """A WILDS classification dataset, by its name in `wilds`."""
    dataset = open_dataset(name, progress)
    whole, rows = whole_split(dataset, resize=True), split_masks(dataset)
    held_out = next((split for split in ("id_val", "id_test") if split in rows), None)
    if held_out:
        roles = {"train": "train", "id": held_out, "ood": "test", "ood_val": "val"}
        splits = {role: whole.take(rows[key], f"WILDS's {key}") for role, key in roles.items()}
    else:
        group = dataset._eval_grouper.metadata_to_group(dataset.metadata_array).numpy()
        groups = {f"group_{number}": group == number for number in np.unique(group)}
        splits = subpopulations(replace(whole, domains=group, groups=groups), rows)
    classes = tuple(f"class_{number}" for number in range(dataset.n_classes))
    return PinnedTask(
        f"WILDS {name}", classes, splits, INPUT_KINDS.get(name, "images"), folder_digest(dataset)
    )


def open_dataset(name: str, progress: bool) -> Any:
    return wilds_package.load(name, partial(obtain, progress=progress))


def subpopulations(
    whole: Split, rows: dict[str, np.ndarray], id_metric: str = "average"
) -> dict[str, Split]:
    """There is one validation set, so it gives both the ID score and the OOD validation score."""
    return {
        "train": whole.take(rows["train"], "the official training set"),
        "id": whole.take(rows["val"], "the official validation set", id_metric),
        "ood": whole.take(rows["test"], "the official test set", "worst"),
        "ood_val": whole.take(rows["val"], "the official validation set", "worst"),
    }


def split_masks(dataset: Any) -> dict[str, np.ndarray]:
    return {
        key: np.asarray(dataset.split_array) == code for key, code in dataset.split_dict.items()
    }


def whole_split(dataset: Any, *, resize: bool) -> Split:
    rows = np.arange(len(dataset))
    inputs: Inputs = Images(partial(_read_image, dataset, resize), rows)
    if INPUT_KINDS.get(dataset.dataset_name) == "text":
        inputs = np.array([dataset.get_input(row) for row in rows], object)
    elif INPUT_KINDS.get(dataset.dataset_name) == "numbers":
        # SQF's `get_input` cannot make a tensor of a row that mixes numbers and Boolean dummies.
        inputs = np.ascontiguousarray(dataset._input_array.to_numpy(np.float32))
    labels = dataset.y_array.numpy().astype(np.int64)
    return Split(names=rows.astype(str).astype(object), inputs=inputs, labels=labels)


def _read_image(dataset: Any, resize: bool, row: int) -> np.ndarray:
    image = dataset.get_input(row)
    return resize_and_crop(image) if resize else np.asarray(image.convert("RGB"))


def resize_and_crop(image: Image.Image) -> np.ndarray:
    """The recipe of Waterbirds: a square of 256 pixels, and then its central 224."""
    square = image.convert("RGB").resize((256, 256), Image.Resampling.BILINEAR)
    return np.asarray(square.crop((16, 16, 240, 240)))


def folder_digest(dataset: Any) -> str:
    """A hash of the tables and of the images' names and sizes, since reading them takes minutes."""
    root = Path(dataset.data_dir)
    facts = [
        dataset.dataset_name,
        dataset.version,
        *map(pooch.file_hash, sorted(root.glob("*.csv"))),
    ]
    facts += sorted(_image_sizes(root))
    return hashlib.sha256("\n".join(facts).encode()).hexdigest()


def _image_sizes(folder: str | Path, prefix: str = "") -> Iterator[str]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith("."):
                continue
            if entry.is_dir():
                yield from _image_sizes(entry.path, f"{prefix}{entry.name}/")
            elif entry.name.lower().endswith((".png", ".jpg", ".jpeg")) and entry.is_file():
                yield f"{prefix}{entry.name} {entry.stat().st_size}"
