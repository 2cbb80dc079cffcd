"""Where datasets are kept, and how a file is downloaded and verified."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs
import pooch
import requests
from tqdm import tqdm

from idood.atomic import room_for
from idood.errors import DataError, DiskFullError, DownloadError, IdoodError
from idood.local_disk import local_path
from idood.locks import locked

# Fetches a URL into a file, carrying on from whatever an earlier call left behind.
Transfer = Callable[[str, Path], object]
MAX_ATTEMPTS = 4


def cache_folder() -> Path:
    """The folder for downloads and features: `IDOOD_CACHE`, or else the user's cache folder."""
    return Path(os.environ.get("IDOOD_CACHE") or platformdirs.user_cache_dir("idood")).expanduser()


def download_target(name: str) -> Path:
    folder = os.environ.get("IDOOD_DOWNLOADS") or local_path(cache_folder()) / "data"
    return Path(folder).expanduser() / name


def supplied_copy(name: str) -> Path | None:
    """The copy of `name` under `IDOOD_DATA`, which is never written to."""
    if not os.environ.get("IDOOD_DATA"):
        return None
    folder = Path(os.environ["IDOOD_DATA"]).expanduser()
    if not folder.is_dir():
        raise DataError(
            f"IDOOD_DATA names {folder}, which is not a folder. Correct it, or unset it to "
            "download the data instead."
        )
    return folder / name if (folder / name).exists() else None


def find_local(name: str, is_whole: Callable[[Path], bool] = Path.exists) -> Path | None:
    """The supplied copy, or else the downloaded one, which is removed if it fails `is_whole`."""
    downloaded = download_target(name)
    if supplied := supplied_copy(name):
        return supplied
    if downloaded.exists() and not is_whole(downloaded):
        print(f"{downloaded} is damaged, and will be replaced.", file=sys.stderr)
        downloaded.unlink(missing_ok=True)
    return downloaded if downloaded.exists() else None


def download(
    url: str,
    target: Path,
    *,
    checksum: str | None = None,
    resumable: Transfer | None = None,
    remedy: str | None = None,
    progress: bool = True,
) -> Path:
    """Fetch `url`, unless `target` is there and has the `checksum`, a SHA-256 or ALGORITHM:HASH.

    `target` appears only once it is whole and verified. Large files need a `resumable` transfer.
    """
    if remedy is None:
        remedy = f"Run again to retry, or save that file as {target} by other means."

    def transfer(url: str, to_verify: str, _: object) -> None:
        with room_for(target):
            if resumable:
                unfinished = target.with_name(f"{target.name}.unfinished")
                resumable(url, unfinished)
                unfinished.replace(to_verify)
            else:
                plain = pooch.HTTPDownloader(progressbar=progress, timeout=60, chunk_size=2**16)
                plain(url, to_verify, None)
        with Path(to_verify).open("rb") as stream:
            if stream.read(99).lstrip().lower().startswith((b"<!doctype html", b"<html")):
                raise ValueError("the host sent a web page instead of the file, so it may be down.")

    pooch.get_logger().setLevel("WARNING")  # Or else it tells the user to pin the checksum.
    with locked(target.with_name(f"{target.name}.lock")):
        try:
            pooch.retrieve(url, checksum, target.name, target.parent, downloader=transfer)
        except DiskFullError:
            raise
        except Exception as error:  # The errors of the HTTP clients share no base class.
            raise DownloadError(f"Could not download {url}: {error}\n{remedy}") from error
    return target


def resumable_http(url: str, path: Path) -> None:
    """A `Transfer` that carries on after a lost connection, or starts over if the server must."""
    for _ in range(MAX_ATTEMPTS - 1):
        with suppress(requests.ConnectionError, requests.exceptions.ChunkedEncodingError):
            return _fetch_rest(url, path)
    _fetch_rest(url, path)


def _fetch_rest(url: str, path: Path) -> None:
    # Asking again for the last byte keeps the range valid if the file is already whole.
    start = max(0, path.stat().st_size - 1) if path.exists() else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
    with requests.get(url, headers=headers, stream=True, timeout=60) as response:
        if start and response.status_code in (400, 416):  # CodaLab refuses an open-ended range.
            path.unlink()
            return _fetch_rest(url, path)
        response.raise_for_status()
        start = start if response.status_code == 206 else 0
        size = int(response.headers.get("Content-Length", 0))
        bar = tqdm(initial=start, total=size and start + size, unit="B", unit_scale=True, delay=2)
        with path.open("ab") as stream, bar:
            stream.truncate(start)
            for chunk in response.iter_content(2**16):
                bar.update(stream.write(chunk))


@contextmanager
def reading(
    path: Path, remedy: str = "Restore its files, or move it away to download it again."
) -> Iterator[None]:
    """Report whatever parsing a dataset's file raises as a `DataError` that names the file."""
    try:
        yield
    except (IdoodError, MemoryError):
        raise
    except Exception as error:  # Each format's library has errors of its own.
        raise DataError(
            f"Cannot read {path} ({type(error).__name__}: {error}). {remedy}"
        ) from error
