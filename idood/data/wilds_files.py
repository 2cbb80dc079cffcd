"""Getting a WILDS dataset: a local copy, the official archive, or else a mirror."""

import gzip
import shutil
import sys
import tarfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from tqdm import tqdm

from idood.atomic import room_for
from idood.data.download import download, download_target, find_local, resumable_http
from idood.data.wilds_mirrors import MIRRORS, FileMirror
from idood.errors import DataError, DownloadError
from idood.locks import locked

HOST = "https://worksheets.codalab.org"
ROUTES = {"official": "official host", "mirror": "mirror"}
OTHER_NAMES = {"waterbirds_v1.0": "waterbird_complete95_forest2water2"}
Found = TypeVar("Found")


@dataclass(frozen=True)
class Fetch:
    """The `routes` to try, in order, and the `form` of the task.

    The form "whole" is the same by every route, and an "excerpt" is a small part of the mirror.
    "least" is whichever of those takes less downloading. "files" is the unpacked folder in its own
    order, which older run folders and cached features hold. Its rows come in another order and
    under another digest, and training depends on that order, so they cannot be converted.
    """

    routes: tuple[str, ...] = tuple(ROUTES)
    form: Literal["whole", "excerpt", "least", "files"] = "whole"


def official_url(bundle: str) -> str:
    return f"{HOST}/rest/bundles/{bundle}/contents/blob/"


def unpacked(name: str) -> Path | None:
    return find_local(name) or find_local(OTHER_NAMES.get(name, name))


def by_first_route(
    name: str, routes: Mapping[str, Callable[[], Found]], fetch: Fetch, progress: bool
) -> Found:
    """The result of the first route that succeeds. A dataset's only route is always tried."""
    order = [route for route in fetch.routes if route in routes] or list(routes)
    failures: list[str] = []
    for route in order:
        label = ROUTES[route] + (f" {MIRRORS[name].repository}" if route == "mirror" else "")
        if failures and progress:
            print(f"{failures[-1]}\nTrying the {label}.", file=sys.stderr)
        try:
            return routes[route]()
        except DataError as error:
            failures.append(f"The {label} failed. {str(error).strip()}")
    untried = "".join(f"try --download-from {route}, " for route in routes if route not in order)
    again = f"Run again to retry, {untried}or " if routes else "It has no download address, so "
    remedy = f"get it by other means as SOME_FOLDER/{name}, and set IDOOD_DATA=SOME_FOLDER."
    raise DownloadError("\n".join([f"Could not get {name}.", *failures, again + remedy]))


def obtain(
    name: str,
    url: str | None,
    *,
    size: int | None = None,
    progress: bool = True,
    fetch: Fetch | None = None,
) -> Path:
    """The folder `name`, such as celebA_v1.0, with the layout of the archive at `url`."""
    if local := unpacked(name):
        return local
    target = download_target(name)
    work = target.with_name(f"{name}.unfinished")
    routes: dict[str, Callable[[], Path]] = {}
    if url:
        routes["official"] = lambda: _official(url, work, progress)
    if isinstance(mirror := MIRRORS.get(name), FileMirror):
        routes["mirror"] = lambda: (
            mirror.download(mirror.file, work / "mirror", mirror.sha256).parent
        )
    if size and progress:
        print(f"Downloading {name}, {tqdm.format_sizeof(size, 'B')}, to {target}.", file=sys.stderr)
    with locked(target.with_name(f"{name}.lock")):
        if not target.exists():
            by_first_route(name, routes, fetch or Fetch(), progress).rename(target)
            shutil.rmtree(work)
    return target


def _official(url: str, work: Path, progress: bool) -> Path:
    archive = download(url, work / "archive.tar.gz", resumable=resumable_http, remedy="")
    folder = work / "official"
    shutil.rmtree(folder, ignore_errors=True)
    try:
        with room_for(folder), tarfile.open(archive, "r:gz") as content:
            members = tqdm(content, "unpacking", unit="file", disable=not progress, leave=False)
            content.extractall(folder, members, filter="data")
    except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        archive.unlink()
        shutil.rmtree(folder, ignore_errors=True)
        raise DataError(f"The download of {url} is not a sound archive: {error}.") from error
    return folder
