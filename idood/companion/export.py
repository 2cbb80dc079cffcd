"""Writing the book's figures to files, by running its chapters as scripts."""

import contextlib
import io
import itertools
import re
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure
from tqdm import tqdm

from idood.atomic import write_bytes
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


def figures_of(chapter: str, script: str) -> dict[str, tuple[Figure, str]]:
    """Run a chapter up to its last figure. Gives each figure and its caption, by file name."""
    captions, shown = list(CAPTION.finditer(script)), []
    display.receiver = lambda *arguments: shown.append(arguments)
    try:
        with mpl.rc_context():
            exec(script[: captions[-1].end()], {})
    finally:
        display.receiver = None
    unnumbered, figures = itertools.count(1), {}
    for (figure, source, number), caption in zip(shown, captions, strict=True):
        name = f"figure-{number}" if number else f"{chapter}-{next(unnumbered)}"
        text = " ".join(line.removeprefix("# ") for line in caption[1].splitlines())
        figures[name] = figure, f"{text} {source}"
    return figures


def write_figures(folder: Path) -> list[str]:
    """Write NAME.pdf and NAME.png for each figure, and captions.md. Returns the names."""
    captions = {}
    for chapter, script in tqdm(chapter_scripts().items(), "chapters"):
        with contextlib.redirect_stdout(io.StringIO()):
            figures = figures_of(chapter, script)
        for name, (figure, caption) in figures.items():
            captions[name] = caption
            for suffix, render in (("png", to_png), ("pdf", to_pdf)):
                write_bytes(folder / f"{name}.{suffix}", render(figure))
                figure.set_layout_engine("none")  # The first rendering has laid it out.
    listing = "".join(f"- `{name}`: {text}\n" for name, text in captions.items())
    write_bytes(folder / "captions.md", listing.encode())
    return list(captions)
