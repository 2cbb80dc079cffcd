"""A Sphinx extension that brings the executed notebooks into the book.

Sphinx reads only what lies under book/, and links fail in a Windows checkout, so the pages are
written to book/notebooks/ at every build.
"""

import json
import re
import shutil
from pathlib import Path
from typing import Any

import nbformat
from pages import as_page
from sphinx import addnodes
from sphinx.application import Sphinx

WITH_DATA = ".with-data"  # Where `make book` leaves the outputs that no commit may hold.


def tracked(app: Sphinx) -> list[Path]:
    """The notebooks, in the order of the table of contents."""
    names = re.findall(r"file: notebooks/(\w+)", Path(app.srcdir, "_toc.yml").read_text("utf-8"))
    paths = (Path(app.srcdir).parent / f"notebooks/{name}.ipynb" for name in names)
    return [path for path in paths if path.exists()]


def read_with_data(path: Path) -> Any:
    notebook, extra = nbformat.read(path, 4), path.parent / WITH_DATA / f"{path.stem}.json"
    outputs_by_source = json.loads(extra.read_bytes()) if extra.exists() else {}
    for cell in notebook.cells:
        if cell.source in outputs_by_source:
            cell.outputs = nbformat.from_dict(outputs_by_source[cell.source])
    return notebook


def index_the_papers_figures(app: Sphinx, tree: Any) -> None:
    """Search leaves out numbers, except in the entries of the index."""
    for anchor in tree.ids:
        if number := re.fullmatch(r"paper-fig-(\d+)", anchor):
            entry = ("single", f"Figure {number[1]}", anchor, "main", None)
            tree.append(addnodes.index(entries=[entry]))


def offer_the_tracked_notebooks(app: Sphinx, error: Exception | None) -> None:
    """The download button would give the page, which lacks the install cell and the form."""
    if (sources := Path(app.outdir, "_sources/notebooks")).is_dir():
        for path in tracked(app):
            shutil.copyfile(path, sources / path.name)


def keep_the_papers_numbers(app: Sphinx) -> None:
    app.config.numfig = False  # Jupyter Book turns it on, whatever _config.yml says.


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("builder-inited", keep_the_papers_numbers)
    app.connect("doctree-read", index_the_papers_figures)
    app.connect("build-finished", offer_the_tracked_notebooks)
    # Here and not in an event, because the table of contents is checked against the files early.
    repository = app.config.repository
    pages = {
        path.stem: as_page(read_with_data(path), path.stem, repository) for path in tracked(app)
    }
    files = {f"{name}.ipynb": nbformat.writes(page) for name, page in pages.items()}
    folder = Path(app.srcdir, "notebooks")
    folder.mkdir(exist_ok=True)
    for old in folder.glob("*.*"):
        if old.name not in files:
            old.unlink()
    for name, text in files.items():
        if not (folder / name).exists() or (folder / name).read_bytes() != text.encode():
            (folder / name).write_bytes(text.encode())
    return {"parallel_read_safe": True, "parallel_write_safe": True}
