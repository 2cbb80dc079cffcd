"""Third parties' copies of WILDS datasets on Hugging Face: whole files, or an excerpt of them."""

import json
import re
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pyarrow
from huggingface_hub import HfApi, HfFileSystem, hf_hub_download, hf_hub_url
from pyarrow import parquet
from tqdm import tqdm

from idood.atomic import atomic_write, write_bytes
from idood.data.download import download
from idood.data.image_sources import Describe, small_columns
from idood.errors import DataError, DownloadError

ENDPOINT: str | None = None  # Hugging Face, or else what HF_ENDPOINT names.
SPLITS = ("train", "validation", "test")
LISTING = "files.json"
# The number of a split's row groups that an excerpt looks at, and the rows that it takes a class.
EXCERPT_GROUPS, EXCERPT_ROWS = 40, 96


@dataclass(frozen=True)
class Mirror:
    repository: str
    revision: str

    @property
    def location(self) -> dict[str, Any]:
        return {"repo_id": self.repository, "repo_type": "dataset", "revision": self.revision}

    def download(self, file: str, folder: Path, sha256: str | None) -> Path:
        """The verified file in `folder`. The hub's client sends `HF_TOKEN`, and retries."""
        target = folder / PurePosixPath(file).name
        if target.exists():  # It was verified before it got that name.
            return target

        def transfer(url: str, path: Path) -> None:
            fetched = hf_hub_download(filename=file, local_dir=folder / ".hub", **where)
            Path(fetched).replace(path)

        where: dict[str, Any] = self.location | {"endpoint": ENDPOINT}
        url = hf_hub_url(filename=file, **where)
        return download(url, target, checksum=sha256, resumable=transfer, remedy="")


@dataclass(frozen=True)
class FileMirror(Mirror):
    file: str
    sha256: str


@dataclass(frozen=True)
class ShardMirror(Mirror):
    """Its methods give Parquet files in a `folder`, each with the name of its split."""

    def is_in(self, folder: Path) -> bool:
        return (folder / LISTING).exists() and all(
            (folder / PurePosixPath(file).name).exists() for file in self._listing(folder)
        )

    def whole(self, folder: Path, progress: bool) -> dict[Path, str]:
        files = tqdm(self._listing(folder).items(), "shards", disable=not progress, leave=False)
        return {
            self.download(file, folder, about["sha256"]): about["split"] for file, about in files
        }

    def excerpt(self, folder: Path, describe: Describe, progress: bool) -> dict[Path, str]:
        """A few row groups of each split, which between them hold every class and group."""
        paths = {folder / f"excerpt-{split}.parquet": split for split in SPLITS}
        hub, root = HfFileSystem(endpoint=ENDPOINT), f"datasets/{self.repository}@{self.revision}"
        for path, split in tqdm(paths.items(), "excerpt", disable=not progress, leave=False):
            if path.exists():
                continue
            listing = self._listing(folder)
            files = [f"{root}/{file}" for file in listing if listing[file]["split"] == split]
            try:
                with ExitStack() as stack:
                    remote = (hub.open(file, cache_type="none") for file in files)
                    streams = map(stack.enter_context, remote)
                    shards = [parquet.ParquetFile(stream, pre_buffer=True) for stream in streams]
                    rows = _some_row_groups(shards, split, describe)
            except Exception as error:  # The hub's HTTP client, and so its errors, vary by version.
                raise DownloadError(
                    f"Could not read a part of its {split} files: {error}"
                ) from error
            with atomic_write(path) as stream:
                parquet.write_table(rows, stream)
        return paths

    def _listing(self, folder: Path) -> dict[str, dict[str, Any]]:
        if (folder / LISTING).exists():
            return json.loads((folder / LISTING).read_bytes())
        try:
            entries: Any = list(HfApi(ENDPOINT).list_repo_tree(recursive=True, **self.location))
        except Exception as error:  # The hub's HTTP client, and so its errors, vary by version.
            raise DownloadError(f"Could not list its files: {error}") from error
        pattern = re.compile(rf"(?:\w+/)*({'|'.join(SPLITS)})[\w-]*\.parquet")
        found = {
            entry.path: {"split": match[1], "sha256": entry.lfs and entry.lfs.sha256}
            for entry in sorted(entries, key=lambda entry: entry.path)
            if (match := pattern.fullmatch(entry.path))
        }
        if missing := set(SPLITS) - {about["split"] for about in found.values()}:
            raise DataError(f"It has no Parquet files for {' or '.join(sorted(missing))}.")
        write_bytes(folder / LISTING, json.dumps(found).encode())
        return found


def _some_row_groups(
    shards: list[parquet.ParquetFile], split: str, describe: Describe
) -> pyarrow.Table:
    groups = [(shard, number) for shard in shards for number in range(shard.num_row_groups)]
    taken, by_class, seen = [], Counter[tuple[str, int]](), set[tuple[Any, ...]]()
    for position in np.random.default_rng(0).permutation(len(groups))[:EXCERPT_GROUPS]:
        shard, number = groups[position]
        rows = describe(small_columns(shard, [number], split))
        classes = list(rows[["part", "label"]].itertuples(index=False))
        kinds = set(rows.filter(["part", "label", "place"]).itertuples(index=False))
        if kinds - seen or any(by_class[key] < EXCERPT_ROWS for key in classes):
            taken.append(shard.read_row_group(number))
            by_class.update(classes)
            seen |= kinds
    return pyarrow.concat_tables(taken)


MIRRORS: dict[str, Any] = {
    "camelyon17_v1.0": ShardMirror(
        "wltjr1007/Camelyon17-WILDS", "d784d5344ba6c967f83f9f3d9b2f1e2a4d6eb78f"
    ),
    "waterbirds_v1.0": ShardMirror(
        "grodino/waterbirds", "e9856c710d0da2e4029d116cdd9d5fce7cc2bc80"
    ),
    "civilcomments_v1.0": FileMirror(
        "shlomihod/civil-comments-wilds",
        "3fbfeca80bad0f3aec37e72fa07eff222b6e752f",
        "all_data_with_identities.csv",
        "403e638c83a225d738a937ff98b61fd0631e30f710d57928c7766d413526b77f",
    ),
}
