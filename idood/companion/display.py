"""Showing prose, figures and tables in a notebook."""

import base64
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from idood.errors import InputError
from idood.plots.style import to_png
from idood.reports.escaping import markdown_text

BASES = (
    "paper's dataset",
    "related real data",
    "published results",
    "simulation",
    "diagram",
    "your own data",
)
PIXELS_WIDE = 720
# `idood figures` sets this, to receive each figure, its caption and its number instead.
receiver: Callable[[Figure, str, int], None] | None = None


def say(text: str) -> None:
    """Show Markdown, so that the numbers in it can come from the code that ran."""
    text = _with_minus_signs(text)
    _display({"text/markdown": text, "text/plain": text})


def _with_minus_signs(text: str) -> str:
    return re.sub(r"(^|[ (*>])-(?=\d)", r"\1−", text)


def show(
    drawing: Figure | Axes | Sequence[Axes],
    caption: str = "",
    *,
    rests_on: str | dict[str, Any] | list[dict[str, Any]],
    alt: str = "",
    source: str = "",
    number: int = 0,
    name: str = "",
    holds_data: bool = False,
) -> None:
    """Show a figure, and name its data below it, after any `caption`.

    `rests_on` is the metadata of one study or several, or else one of `BASES`, with any `source`.
    `number` is the paper's, and it or `name` gives the site its anchor. A figure that `holds_data`
    shows a dataset's own examples, so `make book` leaves it out of the tracked notebook.
    """
    figure: Any = np.ravel(np.array(drawing, object))[0].figure
    _share_labels(figure)
    stamp = ""
    if not isinstance(rests_on, str):
        studies = [rests_on] if isinstance(rests_on, dict) else rests_on
        data = source_of(*studies)
        stamp = " ".join(partial_stamp(about) for about in studies if "partial" in about)
    elif set(rests_on.split(" and ")) <= set(BASES):
        data = f"**{rests_on}** ({source})" if source else f"**{rests_on}**"
    else:
        raise InputError(f"A figure rests on one of: {', '.join(BASES)}. {rests_on!r} is not one.")
    lead = f"**Figure {number}.** " if number and caption else ""
    caption = f"{lead}{caption} Source: {data}. {stamp}".strip()
    if stamp:
        figure.text(0.5, 0.5, stamp, ha="center", rotation=20, size=18, alpha=0.3)
    if receiver:
        receiver(figure, caption, number)
        return
    image = {"image/png": base64.b64encode(to_png(figure, dpi=200)).decode(), "text/plain": alt}
    anchor = f"paper-fig-{number}" if number else name and f"fig-{name}"
    details = {"alt": alt, "anchor": anchor, "holds_data": holds_data}
    _display(image, metadata={"image/png": {"width": PIXELS_WIDE}, "idood": details})
    say(caption)


def _share_labels(figure: Figure) -> None:
    """A label that every panel has stands once, at the edge."""
    panels = [ax for ax in figure.axes if ax.get_label() != "<colorbar>"]
    for side, place in (("xaxis", figure.supxlabel), ("yaxis", figure.supylabel)):
        labels = [getattr(ax, side).label for ax in panels]
        texts = {label.get_text() for label in labels}
        if len(panels) > 1 and len(texts) == 1 and (text := texts.pop().replace("\n", " ")):
            place(text, size=10)
            for label in labels:
                label.set_text("")


def source_of(*studies: dict[str, Any]) -> str:
    """Each kind of data, with its studies. The scale is named unless it is the book's."""
    names: dict[str, dict[str, list[str]]] = {}
    for about in studies:
        scale = "" if about["scale"] == "book" else f" at scale `{about['scale']}`"
        titles = names.setdefault(about["basis"], {})
        titles.setdefault(markdown_text(about["title"]), []).append(f"`{about['study']}`{scale}")
    return " and ".join(
        f"**{basis}** ({'; '.join(', '.join([title, *runs]) for title, runs in titles.items())})"
        for basis, titles in names.items()
    )


def partial_stamp(about: dict[str, Any]) -> str:
    return "Partial sweep: {done} of {jobs} jobs.".format(**about["partial"])


def show_table(table: pd.DataFrame, formats: str | dict[str, str] = "{:.2f}") -> None:
    """Show a table with the given number formats, and with no random ids in its HTML."""
    by_column = dict.fromkeys(table, formats) if isinstance(formats, str) else formats
    text = table.rename_axis(columns=None)
    for column, pattern in by_column.items():
        text[column] = [_as_text(value, pattern) for value in table[column]]
    if any(table.index.names):
        text = text.reset_index()
    html = _with_minus_signs(text.to_html(index=False, border=0, justify="left"))
    html = re.sub(r"(?<=[\d%]) to (?=[+−\d])", "&nbsp;to&nbsp;", html)  # Keeps an interval whole.
    _display({"text/html": html, "text/plain": text.to_string(index=False)})


def _as_text(value: Any, pattern: str) -> str:
    if isinstance(value, str):
        return value
    return "–" if pd.isna(value) else pattern.format(value)


def _display(content: dict[str, str], **options: Any) -> None:
    if not receiver:
        from IPython.display import display

        display(content, raw=True, **options)
