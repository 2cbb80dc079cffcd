"""Turning an executed notebook into a page of the site.

Notebooks hold only plain Markdown, since Colab would show MyST syntax raw. Here each image shown
by `idood.companion.show` becomes a figure with its anchor, and takes the caption in the next cell.
A Markdown cell that is tagged `widget-NAME` gives way to the HTML in `widgets/NAME.html`.
"""

import ast
import itertools
import re
from pathlib import Path
from typing import Any

BRANCH = "main"
FOLDED, NO_CODE = ["hide-input"], ["remove-input"]


def as_page(notebook: Any, name: str, repository: str) -> Any:
    notebook.cells = [c for c in notebook.cells if "install" not in c.metadata.get("tags", [])]
    notebook.cells = _with_one_fold(notebook.cells)
    if repository:
        title, _, rest = notebook.cells[0].source.partition("\n")
        notebook.cells[0].source = f"{title}\n\n{_colab_button(name, repository)}\n{rest}"
    cells, numbers = [], itertools.count(1)
    for cell, following in itertools.zip_longest(notebook.cells, notebook.cells[1:]):
        if (tags := cell.metadata.get("tags", [])) == ["caption"]:
            continue
        cells.append(cell)
        if cell.cell_type == "markdown":
            cell.source = _widget(tags[0]) if tags else _with_site_links(cell.source)
            continue
        for output in cell.outputs:
            if "text/markdown" in output.get("data", {}):
                output.data["text/markdown"] = _with_site_links(output.data["text/markdown"])
        if tags != FOLDED:
            work = without_prose(cell.source)
            cell.source, cell.metadata["tags"] = (work, []) if work else ("pass", NO_CODE)
        if any("idood" in output.get("metadata", {}) for output in cell.outputs):
            _make_figure(cell, following, f"fig-{name.replace('_', '-')}-{next(numbers)}")
    notebook.cells = cells
    return notebook


def without_prose(source: str) -> str:
    """Code without its calls of `say` and `show`, whose words the page gives as text."""
    lines = source.splitlines()
    for statement in reversed(ast.parse(source).body):
        if ast.unparse(statement).startswith(("book.say(", "book.show(")):
            del lines[statement.lineno - 1 : statement.end_lineno]
    return "\n".join(lines).strip()


def _make_figure(cell: Any, caption: Any, default_anchor: str) -> None:
    if len(cell.outputs) != 2 or not caption or caption.metadata.get("tags") != ["caption"]:
        raise ValueError(f"Show only one figure, and tag the next cell `caption`:\n{cell.source}")
    image, source = cell.outputs
    details, image.metadata, cell.outputs = image.metadata["idood"], {}, [image]
    text = " ".join(_with_site_links(caption.source).split())
    alt = details["alt"] or re.sub(r"[*$`]", "", text)
    cell.metadata["mystnb"] = {
        "figure": {
            "caption": f"{text} {source.data['text/markdown']}",
            "name": details["anchor"] or default_anchor,
        },
        "image": {"alt": alt, "width": "100%"},  # A width makes it a link to itself.
    }


def _widget(tag: str) -> str:
    path = Path(__file__).with_name("widgets") / f"{tag.removeprefix('widget-')}.html"
    return path.read_text("utf-8")


def _with_site_links(text: str) -> str:
    """A notebook's links are to files, so that they also work in a checkout."""
    return re.sub(r"\(\w+\.ipynb(#paper-fig-\d+)\)", r"(\1)", text).replace("](../book/", "](../")


def _colab_button(name: str, repository: str) -> str:
    """HTML that opens the tracked notebook, and not the book's copy of it."""
    folder = f"https://colab.research.google.com/github/{repository}/blob/{BRANCH}/notebooks"
    return f'<a class="colab-button" href="{folder}/{name}.ipynb">Open in Colab</a>'


def _with_one_fold(cells: list[Any]) -> list[Any]:
    """The form joins the set-up, where that follows it."""
    kept: list[Any] = []
    for cell in cells:
        if [each.metadata.get("tags") for each in (*kept[-1:], cell)] == [["parameters"], FOLDED]:
            cell.source = f"{kept.pop().source}\n\n{cell.source}"
        kept.append(cell)
    return kept
