"""Reading a dataset's images from a folder, an archive or Parquet files, without unpacking."""

import gzip
import hashlib
import tarfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd
from pyarrow import parquet
from tqdm import tqdm

from idood.atomic import write_bytes
from idood.data.download import reading
from idood.errors import DataError

METADATA = "metadata.csv"
# Converts a source's own table to ours, which is indexed by names that every source shares.
Describe = Callable[[pd.DataFrame], pd.DataFrame]


class Folder:
    """A folder with the layout of the official archive. `describe` gives each image's `file`."""

    def __init__(self, path: Path, describe: Describe) -> None:
        self.path = path
        with reading(path):
            self.table = describe(pd.read_csv(path / METADATA))

    def identity(self, names: np.ndarray) -> str:
        state = hashlib.sha256(bytes(self.path.resolve()))
        with reading(self.path):
            for file in self.table.loc[names, "file"]:
                facts = (self.path / file).stat()
                state.update(b"%d %d," % (facts.st_size, facts.st_mtime_ns))
        return state.hexdigest()

    def files(self, names: np.ndarray) -> Iterator[tuple[int, bytes]]:
        with reading(self.path):
            for position, file in enumerate(self.table.loc[names, "file"]):
                yield position, (self.path / file).read_bytes()


class Archive:
    """The official tar.gz, which can be read only from its start."""

    def __init__(self, path: Path, describe: Describe, progress: bool) -> None:
        self.path, self.progress = path, progress
        copy = path.with_name(f"{path.name}.{METADATA}")
        if not copy.exists():
            for _, content in self._members([METADATA]):
                write_bytes(copy, content)
        with reading(copy):
            self.table = describe(pd.read_csv(copy))

    def identity(self, names: np.ndarray) -> str:
        return _names_and_sizes([self.path])

    def files(self, names: np.ndarray) -> Iterator[tuple[int, bytes]]:
        return self._members(self.table.loc[names, "file"])

    def _members(self, files: Iterable[str]) -> Iterator[tuple[int, bytes]]:
        wanted = {file: position for position, file in enumerate(files)}
        shown = {"desc": "reading the archive", "leave": False, "disable": not self.progress}
        try:
            with (
                self.path.open("rb") as file,
                tqdm.wrapattr(file, "read", self.path.stat().st_size, delay=2, **shown) as counted,
                tarfile.open(fileobj=gzip.GzipFile(fileobj=counted), mode="r|") as archive,
            ):
                while wanted and (member := archive.next()):
                    archive.members.clear()  # type: ignore[attr-defined]
                    name = str(PurePosixPath(member.name))
                    if name in wanted and member.isfile():
                        content = archive.extractfile(member)
                        assert content
                        yield wanted.pop(name), content.read()
            if wanted:
                raise tarfile.TarError(f"it lacks {next(iter(wanted))}")
        except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile) as error:
            self.path.unlink()
            raise DataError(
                f"{self.path} was not a sound archive ({error}), and is removed. Run again."
            ) from error


class Shards:
    """A mirror's Parquet files, each with the name of its split, which `describe` gets as `split`.

    The bytes of each file are in `image.bytes`, and all the other columns are small.
    """

    def __init__(self, splits: dict[Path, str], describe: Describe) -> None:
        self.paths, tables = list(splits), []
        for number, (path, split) in enumerate(splits.items()):
            with reading(path), parquet.ParquetFile(path) as shard:
                rows = describe(small_columns(shard, range(shard.num_row_groups), split))
            tables.append(rows.assign(shard=number, row=np.arange(len(rows))))
        self.table = pd.concat(tables)

    def identity(self, names: np.ndarray) -> str:
        return _names_and_sizes(self.paths)

    def files(self, names: np.ndarray) -> Iterator[tuple[int, bytes]]:
        wanted = self.table.loc[names].assign(position=np.arange(len(names)))
        for number, rows in wanted.groupby("shard"):
            path, positions = self.paths[number], dict(rows[["row", "position"]].to_numpy())
            with reading(path), parquet.ParquetFile(path) as shard:
                start = 0
                for batch in shard.iter_batches(256, columns=["image.bytes"], use_threads=False):
                    for row, content in enumerate(batch["image"].field("bytes"), start):
                        if row in positions:
                            yield positions[row], content.as_py()
                    start += len(batch)


def small_columns(shard: parquet.ParquetFile, groups: Iterable[int], split: str) -> pd.DataFrame:
    columns = [column.path for column in shard.schema if column.path != "image.bytes"]
    rows = shard.read_row_groups(list(groups), columns).flatten()
    return rows.to_pandas(ignore_metadata=True).assign(split=split)


def _names_and_sizes(paths: list[Path]) -> str:
    return str([(path.parent.name, path.name, path.stat().st_size) for path in paths])
