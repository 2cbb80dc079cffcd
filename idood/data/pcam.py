"""A 26,000-patch subset of PatchCamelyon, under three shifts in stain colour."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from idood.data.github import Archive
from idood.data.images import Images, read_image
from idood.data.periods import early_and_late
from idood.data.split import Split, balanced_rows, crossed
from idood.data.stain import colour_shares, stain_groups
from idood.data.task import PinnedTask

DIGEST = "a6f5580e8a89ed7afcaac5c3cf9bf9859098e29116d128e2af672deafd88631d"
ARCHIVE = Archive(
    name="pcam",
    url="https://github.com/vflorenc/AI4ALL-PCam/archive/"
    "1907292c0a399a624763d6f89024246ac025d240.zip",
    folder="data",
    pattern=r"data/(train|valid|test)/[01]/patch\d{7}\.jpg",
    n_images=26_000,
    digest=DIGEST,
)
CLASSES = ("normal", "tumour")
SIDE = 96
ID_ROWS = 2_500
# The class sizes of Waterbirds' training set. Its shortcut is right for 95% of each class, but
# tumours are harder to see than birds, and our models do not beat a stain that reliable.
CONFOUNDED_ROWS = {
    "normal_pink": 2946,
    "normal_purple": 736,
    "tumour_pink": 223,
    "tumour_purple": 890,
}
DRIFT_BINS = 10


def patch_table(*, progress: bool = True) -> tuple[Path, pd.DataFrame]:
    """The dataset folder, and one row per distinct patch: name, folder, label, colour, stain."""
    root, hashes = ARCHIVE.fetch(progress=progress)
    names = pd.Series(hashes).drop_duplicates().index.tolist()
    table = pd.DataFrame(
        {
            "name": names,
            "folder": [name.split("/")[1] for name in names],
            "label": [int(name.split("/")[2]) for name in names],
        }
    )
    bar = tqdm(
        names, desc="measuring stain colour", unit="patch", disable=not progress, leave=False
    )
    shares = np.array([colour_shares(read_image(root / name)) for name in bar])
    table[["red", "green", "blue"]] = shares
    table["stain"] = stain_groups(shares, fit_on=(table["folder"] == "train").to_numpy())
    return root, table


def stain_shift(*, progress: bool = True) -> PinnedTask:
    """Train on pink, test on purple. These are 46% and 65% tumour, so test sets are balanced."""
    root, table = patch_table(progress=progress)
    whole, rng = _patches(root, table, SIDE), np.random.default_rng(0)

    def balanced(rows: pd.DataFrame, max_rows: int | None = None) -> np.ndarray:
        return rows.index.to_numpy()[balanced_rows(rows["label"].to_numpy(), rng, max_rows)]

    pink = table.query("stain == 'pink' and folder == 'train'")
    held_out = balanced(pink, ID_ROWS)
    purple = table.query("stain == 'purple'")
    splits = {
        "train": whole.take(
            np.setdiff1d(pink.index, held_out), "pink patches from the train folder"
        ),
        "id": whole.take(held_out, "held-out pink patches from the train folder, class-balanced"),
        "ood": whole.take(
            balanced(purple.query("folder == 'train'")),
            "purple patches from the train folder, class-balanced",
        ),
        "ood_val": whole.take(
            balanced(purple.query("folder != 'train'")),
            "purple patches from the valid and test folders (other slides), class-balanced",
        ),
    }
    return PinnedTask("PatchCamelyon stain shift", CLASSES, splits, "images", DIGEST)


def confounded(*, progress: bool = True) -> PinnedTask:
    """Stain gives away the label of 80% of training patches, like backgrounds in Waterbirds."""
    root, table = patch_table(progress=progress)
    stains = {stain: (table["stain"] == stain).to_numpy() for stain in ("pink", "purple")}
    whole = _patches(root, table, 48)
    groups = crossed(whole.labels, CLASSES, stains)
    whole = replace(whole, domains=stains["purple"].astype(np.int64), groups=groups)
    order = np.random.default_rng(0).permutation(len(whole))
    unused, in_train_folder = np.ones(len(whole), bool), (table["folder"] == "train").to_numpy()

    def draw(folder: np.ndarray, sizes: dict[str, int] | int) -> np.ndarray:
        sizes = dict.fromkeys(groups, sizes) if isinstance(sizes, int) else sizes
        rows = []
        for name, size in sizes.items():
            is_available = unused & folder & groups[name]
            rows.append(order[is_available[order]][:size])
        unused[np.concatenate(rows)] = False
        return np.sort(np.concatenate(rows))

    even = "equally many patches of each label and stain, from the"
    splits = {
        "train": whole.take(
            draw(in_train_folder, CONFOUNDED_ROWS),
            "patches whose stain agrees with the label in 80%",
        ),
        "id": whole.take(draw(in_train_folder, 500), f"{even} train folder", "weighted"),
        "ood": whole.take(draw(in_train_folder, 500), f"{even} train folder", "worst"),
        "ood_val": whole.take(
            draw(~in_train_folder, 250), f"{even} valid and test folders", "worst"
        ),
    }
    title = "PatchCamelyon with stain confounded"
    return PinnedTask(title, CLASSES, splits, "images", f"{DIGEST}, central 48")


def drift(*, progress: bool = True) -> PinnedTask:
    """Patches in ten bins from pinkest to most purple, as Yearbook is in order of years.

    Each tenth of the patches is sampled to be half tumour, so that only the colour drifts.
    """
    root, table = patch_table(progress=progress)
    table = table.dropna(subset="blue")
    bins = pd.qcut(-table["blue"], DRIFT_BINS, labels=False).to_numpy(np.int64)
    rng, labels = np.random.default_rng(0), table["label"].to_numpy()
    members = [np.flatnonzero(bins == number) for number in range(DRIFT_BINS)]
    kept = np.sort(np.concatenate([rows[balanced_rows(labels[rows], rng)] for rows in members]))
    whole, bins = _patches(root, table.iloc[kept], SIDE), bins[kept]
    groups = {f"bin_{number + 1}": bins == number for number in range(DRIFT_BINS)}
    splits = early_and_late(
        replace(whole, domains=bins, groups=groups),
        bins >= DRIFT_BINS // 2,
        held_out=0.2,
        early_name="patches in the five pinkest bins of stain colour",
        late_name="patches in the five most purple bins",
    )
    title = "PatchCamelyon with drifting stain"
    return PinnedTask(title, CLASSES, splits, "images", DIGEST)


def _patches(root: Path, table: pd.DataFrame, side: int) -> Split:
    """The central `side` pixels of each patch. Its label is about the central 32."""
    names = table["name"].to_numpy(object)
    images = Images(partial(_read_centre, root, side), names)
    return Split(names=names, inputs=images, labels=table["label"].to_numpy(np.int64))


def _read_centre(root: Path, side: int, name: str) -> np.ndarray:
    centre = slice((SIDE - side) // 2, (SIDE + side) // 2)
    return read_image(root / name)[centre, centre]
