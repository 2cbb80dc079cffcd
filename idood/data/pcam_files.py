"""The files of a 26,000-patch subset of PatchCamelyon: fetching and verifying them."""

import hashlib
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from pathlib import Path

from idood.data.download import download, download_target, reading, supplied_copy
from idood.errors import DataError
from idood.locks import locked

URL = "https://github.com/vflorenc/AI4ALL-PCam/archive/1907292c0a399a624763d6f89024246ac025d240.zip"
# GitHub does not keep an archive's bytes stable, so this covers the contents. It equals
# find data -name '*.jpg' | LC_ALL=C sort | xargs sha256sum | sha256sum
DIGEST = "a6f5580e8a89ed7afcaac5c3cf9bf9859098e29116d128e2af672deafd88631d"
N_PATCHES = 26_000
REMEDY = (
    "Try again, or download that archive by other means, unpack it so that "
    "SOME_FOLDER/pcam/data/train exists, and set IDOOD_DATA=SOME_FOLDER."
)

_PATCH = re.compile(r"data/(train|valid|test)/[01]/patch\d{7}\.jpg")


def fetch(*, progress: bool = True) -> tuple[Path, dict[str, str]]:
    """The verified dataset folder, and the SHA-256 of each patch by its relative path."""
    if root := supplied_copy("pcam"):
        remedy = f"Restore it from {URL}, or move it away to have it downloaded (about 120 MB)."
        return root, _verified_hashes(root, remedy)
    root = download_target("pcam")
    with locked(root.with_suffix(".lock")):
        if root.exists():
            try:
                return root, _verified_hashes(root, "Downloading it again.")
            except DataError as error:
                print(error, file=sys.stderr)
        return root, _download(root, progress)


def _download(root: Path, progress: bool) -> dict[str, str]:
    with tempfile.TemporaryDirectory(dir=root.parent) as work:
        archive = download(URL, Path(work, "pcam.zip"), remedy=REMEDY, progress=progress)
        try:
            shutil.unpack_archive(archive, work)
            (unpacked,) = Path(work).glob("*/data")
        except (shutil.ReadError, zipfile.BadZipFile, zlib.error, ValueError) as error:
            raise DataError(f"The download of {URL} is damaged: {error}.\n{REMEDY}") from error
        hashes = _verified_hashes(unpacked.parent, f"It came from {URL}. {REMEDY}")
        root.mkdir(exist_ok=True)
        shutil.rmtree(root / "data", ignore_errors=True)
        unpacked.rename(root / "data")
    return hashes


def _verified_hashes(root: Path, remedy: str) -> dict[str, str]:
    found = (path.relative_to(root).as_posix() for path in root.glob("data/*/*/*.jpg"))
    names = sorted(name for name in found if _PATCH.fullmatch(name))
    with reading(root, remedy):
        hashes = {name: hashlib.sha256((root / name).read_bytes()).hexdigest() for name in names}
    listing = "".join(f"{digest}  {name}\n" for name, digest in hashes.items())
    if len(names) != N_PATCHES:
        raise DataError(f"{root} has {len(names):,} patches, and not {N_PATCHES:,}. {remedy}")
    if hashlib.sha256(listing.encode()).hexdigest() != DIGEST:
        raise DataError(f"A patch in {root} is damaged or in the wrong folder. {remedy}")
    return hashes
