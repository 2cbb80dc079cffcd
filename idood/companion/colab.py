"""What ties the notebooks to Colab: Drive and uploads."""

import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from idood.errors import InputError

DRIVE = Path("/content/drive")


def use_storage(storage: str) -> Path:
    """Keep the cache under `storage`, if that is given, first mounting Drive if it lies there.

    Drive is small and slow, so it then gets only results and what resuming needs. Returns the
    folder.
    """
    folder, local = Path(storage).expanduser(), str(DRIVE.with_name("idood-local"))
    if folder.is_relative_to(DRIVE):
        drive = _colab_tool("drive", "Google Drive can be mounted only in Colab. Change `storage`.")
        drive.mount(str(DRIVE))
        os.environ.setdefault("IDOOD_DOWNLOADS", str(DRIVE.with_name("idood-data")))
        os.environ.setdefault("IDOOD_LOCAL", local)
    elif storage and os.environ.get("IDOOD_LOCAL") == local:
        del os.environ["IDOOD_LOCAL"]
    if storage:
        os.environ["IDOOD_CACHE"] = str(folder / "cache")
    return folder


def warn_unless_on_drive(folder: Path) -> None:
    if "google.colab" in sys.modules and not folder.absolute().is_relative_to(DRIVE):
        print(
            f"{folder} is not on Drive, so a disconnect will lose this run. To keep it, set "
            f"`storage` to {DRIVE}/MyDrive/idood.",
            file=sys.stderr,
        )


def uploaded_file() -> str:
    """Ask a Colab user for one file, and return its name."""
    files = _colab_tool("files", "Uploading works only in Colab. Elsewhere, set `path`.")
    names = list(files.upload())
    if len(names) != 1:
        raise InputError(f"Upload one table, not {len(names)}. Run this cell again.")
    return names[0]


def _colab_tool(name: str, message_elsewhere: str) -> Any:
    try:
        return import_module(f"google.colab.{name}")
    except ImportError:
        raise InputError(message_elsewhere) from None
