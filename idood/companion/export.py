"""Writing the book's figures to files, by running its chapters as scripts."""

import contextlib
import io
import re
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure
from tqdm import tqdm

from idood.atomic import atomic_write
from idood.companion import display
from idood.plots.style import to_pdf, to_png

FIRST_DOWNLOAD = '# %% tags=["download"]'  # A chapter is run up to this cell.
CAPTION = re.compile(r'tags=\["caption"\]\n((?:# .*\n)+)')


def chapter_scripts() -> dict[str, str]:
    """The code that draws without a download. A wheel has it inside the package."""
    package = Path(__file__).parents[1]
    in_wheel, in_checkout = package / "notebooks", package.parent / "notebooks"
    paths = sorted((in_wheel if in_wheel.is_dir() else in_checkout).glob("*.py"))
    scripts = {path.stem: path.read_text("utf-8").partition(FIRST_DOWNLOAD)[0] for path in paths}
    return {name: script for name, script in scripts.items() if "book.show(" in script}


def write_figures(folder: Path) -> list[str]:
    """Write NAME.pdf and NAME.png for each figure, and captions.md. Returns the names."""
    captions: dict[str, str] = {}

    def save(figure: Figure, source: str, number: int) -> None:
        others = sum(name.startswith(f"{chapter}-") for name in captions)
        name = f"figure-{number}" if number else f"{chapter}-{others + 1}"
        for suffix, render in (("pdf", to_pdf), ("png", to_png)):
            with atomic_write(folder / f"{name}.{suffix}") as stream:
                stream.write(render(figure))
        captions[name] = " ".join([*(line[2:] for line in next(texts).splitlines()), source])

    display.receiver = save
    try:
        for chapter, script in tqdm(chapter_scripts().items(), "chapters"):
            found = list(CAPTION.finditer(script))
            texts = (caption[1] for caption in found)
            with contextlib.redirect_stdout(io.StringIO()), mpl.rc_context():
                exec(script[: found[-1].end()], {})
    finally:
        display.receiver = None
    with atomic_write(folder / "captions.md") as stream:
        stream.write("".join(f"- `{name}`: {text}\n" for name, text in captions.items()).encode())
    return list(captions)
