"""Execute notebooks/NAME.py with papermill, and store the result as notebooks/NAME.ipynb.

Usage: python book/scripts/execute.py [NAME ...]
"""

import base64
import io
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import install_cell
import jupytext
import nbformat
import numpy as np
import papermill
from PIL import Image
from repository import repository
from traitlets.config import Config

from idood.atomic import write_bytes

NOTEBOOKS = Path(__file__).resolve().parents[2] / "notebooks"
# The README and the front page show this figure, so it is also kept as a file.
COVER_ANCHOR, COVER = "fig-finding", NOTEBOOKS.parent / "book" / "finding.png"
FAILED_DOWNLOADS = ("DownloadError", "LocalEntryNotFoundError")  # Ours, and Hugging Face's.
NO_DATA = (
    "*Run this notebook to see the pictures. The project does not store its datasets' examples.*"
)


def read_source(name: str) -> Any:
    """The notebook that NAME.py describes, without outputs and with stable cell ids."""
    notebook = jupytext.read(NOTEBOOKS / f"{name}.py")
    notebook.metadata = nbformat.from_dict(
        {
            "jupytext": {"formats": "ipynb,py:percent", "notebook_metadata_filter": "-all"},
            "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
            "language_info": {"name": "python", "pygments_lexer": "ipython3"},
        }
    )
    if install_cell.trains((NOTEBOOKS / f"{name}.py").read_text("utf-8")):
        notebook.metadata["accelerator"] = "GPU"
    notebook.nbformat_minor = 5
    for number, cell in enumerate(notebook.cells):
        cell.id = f"cell-{number}"
        cell.metadata.pop("lines_to_next_cell", None)
    return notebook


def is_in_step(name: str) -> bool:
    """Whether NAME.ipynb has the cells of NAME.py."""

    def cells(notebook: Any) -> list[tuple[str, str, list[str]]]:
        return [(c.cell_type, c.source, c.metadata.get("tags", [])) for c in notebook.cells]

    stored = NOTEBOOKS / f"{name}.ipynb"
    return stored.exists() and cells(nbformat.read(stored, 4)) == cells(read_source(name))


def execute(notebook: Any, *, cwd: Path, parameters: dict[str, Any] | None = None) -> Any:
    """An executed copy, without timings, progress bars or anything else that varies by run."""
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "source.ipynb")
        nbformat.write(notebook, source)
        kernel = {"transport": "ipc", "ip": f"{scratch}/kernel"} if os.name == "posix" else {}
        executed = papermill.execute_notebook(
            source,
            None,
            parameters,
            cwd=cwd,
            progress_bar=False,
            shutdown_kernel="immediate",
            stderr_file=sys.stderr,
            config=Config(KernelManager=kernel),
        )
    executed.metadata = notebook.metadata
    for cell in executed.cells:
        tags = cell.metadata.get("tags")
        cell.metadata = nbformat.from_dict({"tags": tags} if tags else {})
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    return executed


def cover(notebook: Any) -> bytes | None:
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            if output.get("metadata", {}).get("idood", {}).get("anchor") == COVER_ANCHOR:
                return base64.b64decode(output.data["image/png"])
    return None


def keep_equal_pictures(notebook: Any, before: Any) -> None:
    """Another processor rounds differently, which can change a few pixels by one level of 255."""

    def pictures(version: Any) -> list[Any]:
        outputs = [output for cell in version.cells for output in cell.get("outputs", [])]
        return [output.data for output in outputs if "image/png" in output.get("data", {})]

    def pixels(data: Any) -> np.ndarray:
        return np.asarray(Image.open(io.BytesIO(base64.b64decode(data["image/png"]))), int)

    for new, old in zip(pictures(notebook), pictures(before), strict=False):
        if pixels(new).shape == pixels(old).shape and np.abs(pixels(new) - pixels(old)).max() <= 2:
            new["image/png"] = old["image/png"]


def _set_data_aside(notebook: Any, name: str) -> None:
    """Move the outputs that show a dataset's examples to a file for the site, which git ignores."""
    aside = {}
    for cell in notebook.cells:
        details = [
            output.get("metadata", {}).get("idood", {}) for output in cell.get("outputs", [])
        ]
        if any(detail.get("holds_data") for detail in details):
            aside[cell.source] = cell.outputs
            cell.outputs = [nbformat.v4.new_output("display_data", {"text/markdown": NO_DATA})]
    if aside:
        write_bytes(NOTEBOOKS / ".with-data" / f"{name}.json", json.dumps(aside).encode())


def _refresh_install_cell(name: str) -> None:
    path = NOTEBOOKS / f"{name}.py"
    script = path.read_text("utf-8")
    if (refreshed := install_cell.with_install_cell(script, repository(NOTEBOOKS))) != script:
        write_bytes(path, refreshed.encode())


def main(names: list[str]) -> None:
    known = sorted(path.stem for path in NOTEBOOKS.glob("*.py"))
    if unknown := sorted(set(names) - set(known)):
        sys.exit(f"There is no notebook {unknown[0]}. Choose from: {', '.join(known)}.")
    for name in names or known:
        print(f"executing {name}", flush=True)
        was_in_step = is_in_step(name)
        _refresh_install_cell(name)
        try:
            executed = execute(read_source(name), cwd=NOTEBOOKS)
            _set_data_aside(executed, name)
            if was_in_step:
                keep_equal_pictures(executed, nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4))
        except papermill.PapermillExecutionError as error:
            if error.ename not in FAILED_DOWNLOADS or not was_in_step:
                raise
            print(f"{name} needs a download, so its committed outputs are kept. {error.evalue}")
            executed = nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4)
            executed.cells[0].source = read_source(name).cells[0].source
        write_bytes(NOTEBOOKS / f"{name}.ipynb", nbformat.writes(executed).encode() + b"\n")
        if image := cover(executed):
            COVER.write_bytes(image)


if __name__ == "__main__":
    main(sys.argv[1:])
