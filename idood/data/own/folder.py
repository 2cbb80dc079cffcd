"""Images laid out as SPLIT/CLASS/FILE or DOMAIN/CLASS/FILE."""

import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from idood.data.images import IMAGE_SUFFIXES, ImageFiles
from idood.data.own.domains import default_title, make_folds
from idood.data.own.examples import Examples, Origin, make_splits, our_split_names
from idood.data.own.labels import as_categories
from idood.errors import InputError


def read_folder(
    path: str | os.PathLike[str],
    split_names: dict[str, str],
    hold_out: list[str],
    image_size: int,
    title: str | None,
) -> dict[str, Any]:
    root = Path(path).expanduser().resolve()
    if not root.is_dir():
        raise InputError(f"{path} is not a folder. Give one that holds SPLIT/CLASS/IMAGE.")
    folders = sorted(item.name for item in root.iterdir() if item.is_dir())
    folders = list(filter(_is_visible, folders))
    options: dict[str, Any] = {"split_names": split_names, "image_size": image_size}
    if hold_out:
        examples = read_class_folders(root, folders, image_size)
        domains = np.array([name.partition("/")[0] for name in examples.names], object)
        fields, options["hold_out"] = make_folds(examples, domains, hold_out), hold_out
    else:
        ours, given = our_split_names(folders, split_names), {}
        for split in dict.fromkeys(ours.values()):
            theirs = [name for name in ours if ours[name] == split]
            given[split] = read_class_folders(root, theirs, image_size)
        fields = make_splits(given)
    title = title or default_title(root.name, hold_out)
    return fields | {"title": title, "input_kind": "images", "origin": Origin(str(root), options)}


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
