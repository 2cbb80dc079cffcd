"""Decoding a task's images once, into arrays on disk that are mapped into memory."""

import hashlib
import itertools
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from idood.atomic import atomic_write, room_for
from idood.data.download import cache_folder
from idood.data.images import Images, PackedImages
from idood.data.split import ALL
from idood.data.task import PinnedTask
from idood.errors import DataError, DiskFullError
from idood.local_disk import free_space, local_path
from idood.locks import locked

BATCH_SIZE = 256
JPEG = b"\xff\xd8"


def decoded(task: PinnedTask, progress: bool) -> PinnedTask:
    """`task` with each split's images decoded, if there is room, so that batches are only copied.

    `PackedImages` are always decoded, and give the task a digest that is the same for any source.
    """
    splits, train = dict(task.splits), task.trainable.inputs
    lazy = {
        name: split.inputs for name, split in splits.items() if isinstance(split.inputs, Images)
    }
    if isinstance(train, Images) and train.pixels is not None:
        return task
    if isinstance(train, PackedImages):
        keys = np.unique(np.concatenate([images.keys for images in lazy.values()]))
        whole = replace(train, keys=keys)  # All the splits take one pass over the source.
        pixels, checksums = _array(whole, whole.source.identity(keys), train.shape, progress)
        for name, images in lazy.items():
            inputs = replace(images, pixels=pixels, places=keys.searchsorted(images.keys))
            splits[name] = replace(splits[name], inputs=inputs)
        content = hashlib.sha256(checksums.astype("<u4").tobytes()).hexdigest()
        return replace(task, splits=splits, source_digest=content)
    for name, images in lazy.items():
        with suppress(DiskFullError):  # They are then read from their files in every epoch.
            shape = np.asarray(images[np.arange(1)]).shape[1:]
            pixels, _ = _array(images, f"{task.pooled().digest()} {name}", shape, progress)
            inputs = replace(images, pixels=pixels, places=np.arange(len(images)))
            splits[name] = replace(splits[name], inputs=inputs)
    held_out = {
        name: {
            key: replace(split, inputs=splits[ALL].inputs[task.rows_of(split)])
            for key, split in fold.items()
        }
        for name, fold in task.held_out.items()
    }
    return replace(task, splits=splits, held_out=held_out)


def _array(
    images: Images, identity: str, shape: tuple[int, ...], progress: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The pixels, and a checksum of each image. A row that is missing or damaged is decoded."""
    key = "\n".join([identity, str(shape), *map(str, images.keys)])
    name = hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()[:16]
    folder, size = local_path(cache_folder()) / "images" / name, int(np.prod(shape))
    with room_for(folder), locked(folder / "lock"):
        checks = _checks(folder / "checksums.npy", len(images))
        file = folder / "pixels.uint8"
        file.touch()
        missing = _damaged_rows(file, size, checks[:, 0], progress)
        if (needed := len(missing) * size) > free_space(folder):
            raise DiskFullError(
                f"The decoded images need {needed / 1e9:.1f} GB more in {folder.parent}. Free some "
                "space, or set IDOOD_CACHE to a folder on a larger disk."
            )
        # We do not write through the memory map, where a full disk would kill the process.
        with file.open("r+b") as stream:
            bar = {"total": len(missing), "unit": "image", "leave": False, "delay": 1}
            found = _decode(images, missing, shape)
            for row, pixels, checksum in tqdm(found, "decoding", disable=not progress, **bar):
                stream.seek(row * size)
                stream.write(pixels)
                checks[row] = zlib.crc32(pixels), checksum
    return np.memmap(file, np.uint8, "r", shape=(len(images), *shape)), np.array(checks[:, 1])


def _checks(path: Path, n_images: int) -> np.ndarray:
    """For each image, the CRC-32 of its row in the array, and the one that identifies it."""
    try:
        if (found := np.load(path, "r+")).shape == (n_images, 2):
            return found
    except (OSError, ValueError, EOFError):
        pass
    with atomic_write(path) as stream:
        np.save(stream, np.zeros((n_images, 2), np.uint32))
    return np.load(path, "r+")


def _damaged_rows(file: Path, size: int, expected: np.ndarray, progress: bool) -> np.ndarray:
    with file.open("rb") as stream:
        rows = tqdm(expected, "checking images", disable=not progress, leave=False, delay=2)
        is_intact = [
            len(row := stream.read(size)) == size and zlib.crc32(row) == checksum
            for checksum in rows
        ]
    return np.flatnonzero(np.logical_not(is_intact))


def _decode(
    images: Images, rows: np.ndarray, shape: tuple[int, ...]
) -> Iterator[tuple[int, bytes, int]]:
    def decode_row(found: tuple[int, Any]) -> tuple[int, bytes, int]:
        position, content = found
        pixels = wanted.read_row(position, content)
        if pixels.shape != shape:
            raise DataError(
                f"Image {wanted.keys[position]} has the shape {pixels.shape}, and not {shape}. "
                "Restore it."
            )
        # JPEG decoders round differently, whereas a lossless file may have been packed anew.
        is_jpeg = isinstance(content, bytes) and content.startswith(JPEG)
        plain = pixels.tobytes()
        return int(rows[position]), plain, zlib.crc32(content if is_jpeg else plain)

    if not len(rows):
        return
    wanted = images[rows]
    contents = wanted.contents()
    with ThreadPoolExecutor(2) as pool:
        while batch := list(itertools.islice(contents, BATCH_SIZE)):
            yield from pool.map(decode_row, batch)
