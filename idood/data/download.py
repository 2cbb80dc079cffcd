"""Where datasets live, and the one route by which a file gets there."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

import platformdirs
import pooch

from idood.atomic import room_for
from idood.errors import DataError, DiskFullError, DownloadError
from idood.local_disk import local_path
from idood.locks import locked

# Fetches a URL into a file, carrying on from whatever an earlier call left behind.
Transfer = Callable[[str, Path], object]


def cache_folder() -> Path:
    """For downloads and features: `IDOOD_CACHE`, or else the user's cache folder."""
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
    """A `Transfer` by the hub's client, which starts over if the server cannot send a range."""
    from huggingface_hub.file_download import http_get  # In the train extra only.

    with path.open("ab") as stream:
        # Asking again for the last byte keeps the range valid if the file is already whole.
        stream.seek(stream.truncate(max(0, stream.tell() - 1)))
        http_get(url, stream, resume_size=stream.tell())
