"""Images laid out as SPLIT/CLASS/FILE."""

import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from idood.data.images import IMAGE_SUFFIXES, ImageFiles
from idood.data.own.examples import Examples, Origin, make_splits, our_split_names
from idood.data.own.labels import as_categories
from idood.errors import InputError


def read_folder(
    path: str | os.PathLike[str], split_names: dict[str, str], image_size: int, title: str | None
) -> dict[str, Any]:
    root = Path(path).expanduser().resolve()
    if not root.is_dir():
        raise InputError(f"{path} is not a folder. Give one that holds SPLIT/CLASS/IMAGE.")
    folders = sorted(item.name for item in root.iterdir() if item.is_dir())
    ours = our_split_names(filter(_is_visible, folders), split_names)
    given = {
        split: read_class_folders(root, [name for name in ours if ours[name] == split], image_size)
        for split in dict.fromkeys(ours.values())
    }
    origin = Origin(str(root), {"split_names": split_names, "image_size": image_size})
    return make_splits(given) | {
        "title": title or root.name,
        "input_kind": "images",
        "origin": origin,
    }


def read_class_folders(root: Path, folders: list[str], image_size: int) -> Examples:
    """The images in `root/FOLDER/CLASS`, or the unlabelled ones in `root/FOLDER`."""
    files = [file for folder in folders for file in _files_under(root, folder)]
    images = [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
    altered = {}
    if others := sorted(set(files) - set(images)):
        altered["files without an image's extension were left out"] = len(others)
        warnings.warn(
            f"Files without an image's extension are left out: {len(others):,}, such as "
            f"{others[0].as_posix()}.",
            stacklevel=2,
        )
    names = np.array([file.as_posix() for file in images], object)
    classes = [file.parts[1] if len(file.parts) > 2 else None for file in images]
    if any(classes) and not all(classes):
        loose = names[classes.index(None)]
        raise InputError(f"{root / loose} is in no class's folder. Move it into one.")
    labels = as_categories(classes, "The class folders", names)
    return Examples(names, ImageFiles.under(root, names, image_size), labels, altered=altered)


def _is_visible(name: str) -> bool:
    """Whether it is not among the files that operating systems and notebooks leave behind."""
    return not name.startswith(".") and name not in ("__MACOSX", "Thumbs.db", "desktop.ini")


def _files_under(root: Path, folder: str) -> list[Path]:
    """The paths from `root`, in sorted order."""
    found = []
    for parent, subfolders, names in os.walk(root / folder, followlinks=True):
        subfolders[:] = filter(_is_visible, subfolders)
        found += [Path(parent, name).relative_to(root) for name in filter(_is_visible, names)]
    return sorted(found)
