"""Saving training's state after an epoch, and finding it again."""

import io
import sys
import zipfile
from pathlib import Path
from typing import Any

import torch

from idood.atomic import write_bytes


def write(path: Path, checkpoint: dict[str, Any]) -> None:
    write_tensors(path, checkpoint)


def write_tensors(path: Path, content: dict[str, Any]) -> None:
    buffer = io.BytesIO()  # Writing straight to a full disk, torch would hide the cause.
    torch.save(content, buffer)
    write_bytes(path, buffer.getbuffer())


def read(path: Path) -> Any:
    """None if the file is absent or damaged: either way, training starts over."""
    if not path.exists():
        return None
    try:
        return load_verified(path)
    except Exception:  # A flipped bit can make a zip file's readers raise anything.
        print(f"\n{path} is damaged, so its training starts over.", file=sys.stderr)
        return None


def load_verified(path: Path) -> Any:
    """What `torch.save` wrote. That is a zip file, whose checksums torch does not check."""
    sound = io.BytesIO()
    # torch reads a fresh copy, because it heeds parts of the headers that no checksum covers.
    with zipfile.ZipFile(path) as archive, zipfile.ZipFile(sound, "w") as copy:
        for member in archive.infolist():
            copy.writestr(member.filename, archive.read(member))
    sound.seek(0)
    return torch.load(sound, map_location="cpu", weights_only=True)
