"""The files of a 26,000-patch subset of PatchCamelyon: fetching and verifying them."""

import hashlib
import re
import sys
import tempfile
import zipfile
import zlib
from pathlib import Path

import numpy as np
from filelock import FileLock

from idood.data.download import download, download_target, find_local
from idood.errors import DataError

URL = "https://github.com/vflorenc/AI4ALL-PCam/archive/1907292c0a399a624763d6f89024246ac025d240.zip"
# GitHub does not keep an archive's bytes stable, so this covers the contents. It equals
# find data -name '*.jpg' | LC_ALL=C sort | xargs sha256sum | sha256sum
DIGEST = "a6f5580e8a89ed7afcaac5c3cf9bf9859098e29116d128e2af672deafd88631d"
# For each folder, an array of every patch's `checksum` at its number, and 0 at unused numbers.
# These only serve to name the faulty file once DIGEST has failed.
CHECKSUMS = Path(__file__).with_name("pcam_checksums.npz")

_PATCH = re.compile(r"data/(train|valid|test)/[01]/patch\d{7}\.jpg")


def fetch(*, progress: bool = True) -> tuple[Path, dict[str, str]]:
    """The verified dataset folder, and the SHA-256 of each patch by its relative path."""
    root = find_local("pcam") or _download(progress)
    remedy = (
        f"Restore from {URL}, or move {root} away and run again to download a new copy "
        "(about 120 MB)."
    )
    try:
        return root, _verify(root, remedy)
    except DataError as error:
        if root != download_target("pcam"):
            raise
        print(f"{str(error).splitlines()[0]} Downloading it again.", file=sys.stderr)
    return root, _verify(_download(progress, mend=True), remedy)


def checksum(name: str, content: bytes) -> int:
    """A CRC-32 of a patch and its path, so that a patch in the wrong class folder fails too."""
    return zlib.crc32(name.encode() + content)


def _download(progress: bool, *, mend: bool = False) -> Path:
    root = download_target("pcam")
    remedy = (
        "Try again, or download that archive by other means, unpack it so that "
        "SOME_FOLDER/pcam/data/train exists, and set IDOOD_DATA=SOME_FOLDER."
    )
    root.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(root.with_suffix(".lock")), tempfile.TemporaryDirectory(dir=root.parent) as work:
        if mend or not root.exists():
            archive, unpacked = Path(work, "pcam.zip"), Path(work, "pcam")
            download(URL, archive, remedy=remedy, progress=progress)
            try:
                _unpack(archive, unpacked)
            except (zipfile.BadZipFile, zlib.error) as error:
                raise DataError(f"The download of {URL} is damaged: {error}.\n{remedy}") from error
            names = _verify(unpacked, f"It came from {URL}. {remedy}")
            if not mend:
                return unpacked.rename(root)
            for name in names:  # One by one, which leaves any other files alone.
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                (unpacked / name).replace(root / name)
    return root


def _unpack(archive: Path, root: Path) -> None:
    with zipfile.ZipFile(archive) as members:
        for member in members.namelist():
            name = member.partition("/")[2]
            if _PATCH.fullmatch(name):
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                (root / name).write_bytes(members.read(member))


def _verify(root: Path, remedy: str) -> dict[str, str]:
    found = (path.relative_to(root).as_posix() for path in root.glob("data/*/*/*.jpg"))
    names = sorted(name for name in found if _PATCH.fullmatch(name))
    try:
        hashes = {name: hashlib.sha256((root / name).read_bytes()).hexdigest() for name in names}
    except OSError as error:
        raise DataError(f"Cannot read {error.filename}: {error.strerror}.\n{remedy}") from error
    listing = "".join(f"{digest}  {name}\n" for name, digest in hashes.items())
    if hashlib.sha256(listing.encode()).hexdigest() != DIGEST:
        faults = _faults(root, names) or ["the checksum of the whole set differs"]
        more = f"; and {len(faults) - 5:,} more" if len(faults) > 5 else ""
        raise DataError(
            f"The pcam data in {root} is faulty: {'; '.join(faults[:5])}{more}.\n{remedy}"
        )
    return hashes


def _faults(root: Path, names: list[str]) -> list[str]:
    with np.load(CHECKSUMS) as folders:
        expected = {
            (folder, f"patch{number:07d}.jpg"): value
            for folder, values in folders.items()
            for number, value in enumerate(values.tolist())
            if value
        }
    faults, seen = [], set()
    for name in names:
        _, folder, _, file = name.split("/")
        seen.add((folder, file))
        if (folder, file) not in expected:
            faults.append(f"{name} does not belong to it")
        elif expected[folder, file] != checksum(name, (root / name).read_bytes()):
            faults.append(f"{name} is damaged or misplaced")
    missing = [slot for slot in expected if slot not in seen]
    return faults + [f"data/{folder}/*/{file} is missing" for folder, file in missing]
