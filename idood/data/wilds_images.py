"""Camelyon17 and Waterbirds, which give the same task from a folder, an archive or a mirror."""

import io
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from idood.data import wilds_tasks
from idood.data.download import download, download_target, resumable_http
from idood.data.image_sources import Archive, Describe, Folder, Shards
from idood.data.images import PackedImages, read_image
from idood.data.split import Split, crossed
from idood.data.task import PinnedTask, Published
from idood.data.wilds_files import Fetch, by_first_route, official_url, unpacked
from idood.data.wilds_mirrors import MIRRORS, SPLITS
from idood.errors import DataError

Source = Folder | Archive | Shards
CAMELYON17 = Published({"train": 302_436, "id": 33_560, "ood": 85_054, "ood_val": 34_904}, side=96)
WATERBIRDS = Published({"train": 4_795, "id": 1_199, "ood": 5_794}, side=224)


@dataclass(frozen=True)
class _Dataset:
    """Both kinds of `Describe` give each image's `label`, and its `part` as WILDS names it."""

    name: str
    bundle: str
    describe_official: Describe
    describe_mirror: Describe
    read: Callable[[bytes], np.ndarray]
    side: int

    def whole(self, fetch: Fetch, progress: bool) -> tuple[Split, pd.DataFrame, dict[str, Any]]:
        """Every image in the order of its name, their table, and the task's form and digest."""
        if fetch.form == "files":
            dataset = wilds_tasks.open_dataset(self.name.partition("_")[0], progress)
            whole = wilds_tasks.whole_split(dataset, resize=self.read is _read_bird)
            table = Folder(Path(dataset.data_dir), self.describe_official).table
            digest = wilds_tasks.folder_digest(dataset)
            return whole, table, {"form": "files", "source_digest": digest}
        source, form = self._source(fetch, progress)
        table = source.table.sort_index()
        if table.index.has_duplicates:
            twice = table.index[table.index.duplicated()][0]
            raise DataError(f"{self.name} lists the image {twice} twice. Restore its table.")
        names = table.index.to_numpy(object)
        images = PackedImages(self.read, names, source, (self.side, self.side, 3))
        whole = Split(names=names, inputs=images, labels=table["label"].to_numpy(np.int64))
        return whole, table, {"form": form, "source_digest": ""}

    def _source(self, fetch: Fetch, progress: bool) -> tuple[Source, str]:
        mirror, shards = MIRRORS[self.name], download_target(f"{self.name}.mirror")
        archive = download_target(f"{self.name}.tar.gz")

        def official() -> tuple[Source, str]:
            if not archive.exists():
                download(official_url(self.bundle), archive, resumable=resumable_http, remedy="")
            return Archive(archive, self.describe_official, progress), "whole"

        def mirrored() -> tuple[Source, str]:
            return Shards(mirror.whole(shards, progress), self.describe_mirror), "whole"

        def excerpt() -> tuple[Source, str]:
            files = mirror.excerpt(shards, self.describe_mirror, progress)
            return Shards(files, self.describe_mirror), "excerpt"

        if fetch.form == "excerpt":
            return by_first_route(self.name, {"mirror": excerpt}, Fetch(), progress)
        if folder := unpacked(self.name):
            return Folder(folder, self.describe_official), "whole"
        if mirror.is_in(shards):
            return mirrored()
        if archive.exists():
            return official()
        routes = {"official": official, "mirror": excerpt if fetch.form == "least" else mirrored}
        return by_first_route(self.name, routes, fetch, progress)


def camelyon17(*, progress: bool = True, fetch: Fetch | None = None) -> PinnedTask:
    whole, table, identity = _CAMELYON17.whole(fetch or Fetch(), progress)
    rows = _masks(table, "train", "id_val", "test", "val")
    splits = {
        "train": whole.take(rows["train"], "patches from hospitals 0, 3 and 4"),
        "id": whole.take(rows["id_val"], "held-out patches from those hospitals (WILDS's id_val)"),
        "ood": whole.take(rows["test"], "patches from hospital 2 (WILDS's test)"),
        "ood_val": whole.take(rows["val"], "patches from hospital 1 (WILDS's val)"),
    }
    task = PinnedTask("WILDS Camelyon17", ("normal", "tumour"), splits, "images", **identity)
    return _checked(task, CAMELYON17.rows)


def waterbirds(*, progress: bool = True, fetch: Fetch | None = None) -> PinnedTask:
    whole, table, identity = _WATERBIRDS.whole(fetch or Fetch(), progress)
    place, classes = table["place"].to_numpy(np.int64), ("landbird", "waterbird")
    groups = crossed(whole.labels, classes, {"on_land": place == 0, "on_water": place == 1})
    whole = replace(whole, domains=place, groups=groups)
    rows = _masks(table, "train", "val", "test")
    # Its validation set balances the backgrounds, so the plain average is not an ID accuracy.
    splits = wilds_tasks.subpopulations(whole, rows, id_metric="weighted")
    task = PinnedTask("Waterbirds", classes, splits, "images", **identity)
    return _checked(task, WATERBIRDS.rows)


def _masks(table: pd.DataFrame, *parts: str) -> dict[str, np.ndarray]:
    return {part: (table["part"] == part).to_numpy() for part in parts}


def _checked(task: PinnedTask, published_sizes: dict[str, int]) -> PinnedTask:
    if task.form == "excerpt":
        return replace(task, title=f"an excerpt of {task.title}")
    return task.checked(published_sizes)


def _patches(rows: pd.DataFrame, labels: pd.Series, is_held_out: pd.Series) -> pd.DataFrame:
    """Hospitals 1 and 2 are OOD, whatever their rows' own split says."""
    places = rows[["patient", "node", "x_coord", "y_coord"]].astype(int).itertuples(index=False)
    names = [f"patient_{patient:03d}_node_{node}_x_{x}_y_{y}" for patient, node, x, y in places]
    conditions = [rows["center"] == 1, rows["center"] == 2, is_held_out]
    parts = np.select(conditions, ["val", "test", "id_val"], "train")
    return pd.DataFrame({"label": labels.to_numpy(np.int64), "part": parts}, names)


def _official_patches(rows: pd.DataFrame) -> pd.DataFrame:
    table = _patches(rows, rows["tumor"], rows["split"] == 1)
    files = [f"patches/{name.partition('_x_')[0]}/patch_{name}.png" for name in table.index]
    return table.assign(file=files)


def _mirrored_patches(rows: pd.DataFrame) -> pd.DataFrame:
    """The mirror's `validation` split merges the held-out ID patches with those of hospital 1."""
    return _patches(rows, rows["label"], rows["split"] == "validation")


def _birds(rows: pd.DataFrame) -> pd.DataFrame:
    parts = np.array(["train", "val", "test"])[rows["split"]]
    table = rows.assign(label=rows["y"], part=parts, file=rows["img_filename"])
    names = [PurePosixPath(file).name for file in table["file"]]
    return table[["label", "place", "part", "file"]].set_axis(names)


def _mirrored_birds(rows: pd.DataFrame) -> pd.DataFrame:
    official = rows.rename(columns={"label": "y", "image.path": "img_filename"})
    return _birds(official.assign(split=rows["split"].map(SPLITS.index)))


def _read_patch(content: bytes) -> np.ndarray:
    return read_image(io.BytesIO(content))


def _read_bird(content: bytes) -> np.ndarray:
    return wilds_tasks.resize_and_crop(Image.open(io.BytesIO(content)))


_CAMELYON17 = _Dataset(
    "camelyon17_v1.0",
    "0xe45e15f39fb54e9d9e919556af67aabe",
    _official_patches,
    _mirrored_patches,
    _read_patch,
    CAMELYON17.side,
)
_WATERBIRDS = _Dataset(
    "waterbirds_v1.0",
    "0x505056d5cdea4e4eaa0e242cbfe2daa4",
    _birds,
    _mirrored_birds,
    _read_bird,
    WATERBIRDS.side,
)
