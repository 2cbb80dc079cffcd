"""Working on a local disk while results are stored on a small, slow one, such as Google Drive.

If `IDOOD_LOCAL` names a folder, each stored path has a local copy under it. Work happens there,
and only results and what resuming needs are copied to storage.
"""

import filecmp
import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from idood.atomic import write_bytes
from idood.errors import DiskFullError

# Drive counts each replaced file until its Trash is emptied, so larger checkpoints go less often.
SECONDS_BETWEEN_BACKUPS, MAX_BYTES_PER_HOUR = 600.0, 300 * 10**6
LOW_ON_SPACE = 10 * 10**9


def local_path(path: Path) -> Path:
    """Where the work for `path` happens, which without `IDOOD_LOCAL` is `path` itself."""
    if not os.environ.get("IDOOD_LOCAL"):
        return path
    root, whole = Path(os.environ["IDOOD_LOCAL"]).expanduser().resolve(), path.resolve()
    return path if whole.is_relative_to(root) else root.joinpath(*whole.parts[1:])


def stored_or_local(path: Path) -> Path:
    """For reading a file that may not have been copied to storage."""
    return path if path.exists() or not local_path(path).exists() else local_path(path)


def store(path: Path) -> None:
    """Copy the local version of `path` to storage, unless the two are the same already."""
    if not (path.exists() and filecmp.cmp(local_path(path), path, shallow=False)):
        write_bytes(path, local_path(path).read_bytes())


def free_space(path: Path) -> int:
    whole = path.resolve()
    return shutil.disk_usage(next(filter(Path.exists, (whole, *whole.parents)))).free


@contextmanager
def backed_up(folder: Path, store_the_rest: Callable[[], None] = lambda: None) -> Iterator[Path]:
    """The local version of a `folder` of checkpoints, which are seldom copied back to storage.

    `store_the_rest` stores whatever else a run that resumes from those checkpoints will not redo.
    """
    local = local_path(folder)
    if local == folder:
        yield folder
        return
    for stored in folder.glob("*.pt"):
        if not (local / stored.name).exists():
            write_bytes(local / stored.name, stored.read_bytes())
    done = threading.Event()
    thread = threading.Thread(target=_keep_copying, args=(folder, store_the_rest, done))
    thread.start()
    try:
        yield local
    finally:
        done.set()
        thread.join()


def _keep_copying(folder: Path, store_the_rest: Callable[[], None], done: threading.Event) -> None:
    last_copy, copied = time.monotonic(), set[tuple[Path, int]]()
    while not done.wait(SECONDS_BETWEEN_BACKUPS / 60):
        # A failure that lasts is reported when the finished job is stored.
        with suppress(OSError, DiskFullError):
            found = {(file, file.stat().st_mtime_ns) for file in local_path(folder).glob("*.pt")}
            changed = [file for file, _ in found - copied]
            hours = sum(file.stat().st_size for file in changed) / MAX_BYTES_PER_HOUR
            interval = max(SECONDS_BETWEEN_BACKUPS, 3600 * hours)
            if not changed or time.monotonic() - last_copy < interval:
                continue
            last_copy = time.monotonic()
            # Read first and written last, so that no stored checkpoint is ahead of the rest.
            contents = {file.name: file.read_bytes() for file in changed}
            store_the_rest()
            for name, content in contents.items():
                write_bytes(folder / name, content)
            copied = found
