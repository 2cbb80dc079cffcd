"""Where datasets live, and how they get there."""

import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import platformdirs
import pooch

from idood.errors import DataError, DownloadError
from idood.files import atomic_write


def cache_folder() -> Path:
    """For downloads and features: `IDOOD_CACHE`, or else the user's cache folder."""
    return Path(os.environ.get("IDOOD_CACHE") or platformdirs.user_cache_dir("idood")).expanduser()


def download_target(name: str) -> Path:
    return Path(os.environ.get("IDOOD_DOWNLOADS") or cache_folder() / "data").expanduser() / name


def find_local(name: str, is_whole: Callable[[Path], bool] = Path.exists) -> Path | None:
    """The copy of `name` under `IDOOD_DATA`, or else in the cache, if either has one.

    A copy in the cache that fails `is_whole` counts as absent, so that it is downloaded again.
    """
    candidates = [download_target(name)]
    if supplied := os.environ.get("IDOOD_DATA"):
        folder = Path(supplied).expanduser()
        if not folder.is_dir():
            raise DataError(
                f"IDOOD_DATA names {folder}, which is not a folder. Correct it, or unset it "
                "to download the data instead."
            )
        candidates.insert(0, folder / name)
    found = next((path for path in candidates if path.exists()), None)
    if found == candidates[-1] and not is_whole(found):
        print(f"{found} is damaged, and will be replaced.", file=sys.stderr)
        return None
    return found


def download(url: str, target: Path, *, remedy: str, progress: bool = True) -> None:
    """Fetch `url`. `target` appears only once all of it has arrived."""
    with atomic_write(target) as stream:
        try:
            pooch.HTTPDownloader(progressbar=progress, timeout=60, chunk_size=2**16)(
                url, stream, None
            )
        except OSError as error:  # Every `requests` exception is one too.
            raise DownloadError(f"Could not download {url}: {error}\n{remedy}") from error


def fetch_file(name: str, *, url: str, sha256: str) -> Path:
    """The verified file `name`, a path of the form FOLDER/REST.

    If `IDOOD_DATA` has FOLDER, the file must be there. Otherwise it is downloaded to the cache,
    unless that has a sound copy.
    """
    folder, _, rest = name.partition("/")
    path = (find_local(folder) or download_target(folder)) / rest
    if path.exists() and pooch.file_hash(path) == sha256:
        return path
    if path != download_target(name):
        fault = "is damaged: its checksum is wrong" if path.exists() else "is missing"
        raise DataError(f"{path} {fault}. Download it from {url}.")
    remedy = f"Try again, or save that file as {path} by other means."
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as work:
        partial = Path(work, path.name)
        download(url, partial, remedy=remedy)
        if pooch.file_hash(partial) != sha256:
            raise DownloadError(f"The download of {url} has the wrong checksum.\n{remedy}")
        return partial.replace(path)
