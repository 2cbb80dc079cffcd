"""Images laid out as SPLIT/CLASS/FILE."""

import os
import warnings
from pathlib import Path

import numpy as np

from idood.data.own.examples import Examples, as_categories, make_splits, our_split_names
from idood.data.split import IMAGE_SUFFIXES, ImageFiles
from idood.data.task import Origin, Task
from idood.errors import InputError


def folder_task(
    path: str | os.PathLike[str], split_names: dict[str, str], image_size: int, title: str | None
) -> Task:
    root = Path(path).expanduser().resolve()
    if not root.is_dir():
        raise InputError(f"{path} is not a folder. Give one that holds SPLIT/CLASS/IMAGE.")
    theirs = sorted(one.name for one in root.iterdir() if one.is_dir() and _is_visible(one.name))
    files: dict[str, list[Path]] = {}
    for name, ours in our_split_names(theirs, split_names).items():
        files.setdefault(ours, []).extend(_images_under(root, name))
    given = {}
    for split, paths in files.items():
        names = np.array([file.as_posix() for file in paths], object)
        class_folders = [file.parts[1] if len(file.parts) > 2 else None for file in paths]
        if any(class_folders) and not all(class_folders):
            loose = names[class_folders.index(None)]
            raise InputError(f"{root / loose} is in no class's folder. Move it into one.")
        labels = as_categories(class_folders, f"The class folders of {split}", names)
        given[split] = Examples(names, ImageFiles.under(root, names, image_size), labels)
    origin = Origin(str(root), {"split_names": split_names, "image_size": image_size})
    return Task(title or root.name, **make_splits(given), input_kind="images", origin=origin)


def _is_visible(name: str) -> bool:
    """Not one of the files that operating systems and notebooks leave behind."""
    return not name.startswith(".") and name not in ("__MACOSX", "Thumbs.db", "desktop.ini")


def _images_under(root: Path, split: str) -> list[Path]:
    """Their paths from `root`, in sorted order."""
    found = []
    for folder, subfolders, names in os.walk(root / split, followlinks=True):
        subfolders[:] = filter(_is_visible, subfolders)
        found += [Path(folder, name).relative_to(root) for name in filter(_is_visible, names)]
    images = sorted(file for file in found if file.suffix.lower() in IMAGE_SUFFIXES)
    if others := sorted(set(found) - set(images)):
        warnings.warn(
            f"Files in {split} that are not named as images, and are left out: {len(others):,}, "
            f"such as {others[0].as_posix()}.",
            stacklevel=2,
        )
    return images
