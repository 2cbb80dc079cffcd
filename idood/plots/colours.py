"""Colouring a table's models by one of its columns, and the legend that explains it."""

from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator

from idood.errors import InputError
from idood.plots import plane
from idood.plots.fonts import fit_fonts, legible
from idood.plots.labels import METHOD_COLOURS, METHOD_LABELS, distinct_labels
from idood.plots.style import GREY, INK, PALETTE, with_legend
from idood.reading import Sweep

MAX_COLOURS = 16


class Colours:
    """A colour for each value of a column: along a scale if it has many numbers."""

    def __init__(self, sweep: Sweep, name: str | None) -> None:
        name = _method_column(sweep) if name is None else name
        self.name, self.scale = name and sweep.columns.find(name, "color="), None
        self.codes, self.labels, self.colours = np.zeros(len(sweep.table), int), [""], [GREY]
        if not self.name:
            return
        self.codes, found = pd.factorize(sweep.labels(name, "color"), use_na_sentinel=False)
        values = list(map(str, found))
        self.numbers = sweep.numbers(name, "color").to_numpy()
        if len(values) > 6 and not np.isnan(self.numbers).any():
            limits = Normalize(self.numbers.min(), self.numbers.max())
            self.scale = ScalarMappable(limits, sns.color_palette("flare", as_cmap=True))
            return
        if len(values) > MAX_COLOURS:
            raise InputError(
                f"{self.name!r} has {len(values):,} values, and the limit for color is "
                f"{MAX_COLOURS}. Choose another column."
            )
        is_method = self.name == "method"
        fixed = METHOD_COLOURS if is_method else {}
        free = iter([colour for colour in PALETTE if colour not in map(fixed.get, values)])
        self.colours = [fixed.get(value) or next(free) for value in values]
        known = METHOD_LABELS if is_method else {}
        labels = distinct_labels(values, "value", width=30, lines=2)
        self.labels = [known.get(value, label) for value, label in zip(values, labels, strict=True)]

    def draw(self, ax: Axes, rows: pd.DataFrame, paths: bool) -> None:
        if self.scale:
            plane.draw_dots(ax, rows, self.scale.to_rgba(self.numbers[rows["row"]]))
            if paths:
                plane.draw_paths(ax, rows)
            return
        parts = rows.groupby(self.codes[rows["row"]])
        for code, part in sorted(parts, key=lambda item: -len(item[1])):  # Small sets on top.
            plane.draw_dots(ax, part, self.colours[code], self.labels[code])
            if paths:
                plane.draw_paths(ax, part, self.colours[code] if self.name else INK)

    @mpl.rc_context({"text.parse_math": False})
    def explain(self, axes: list[Axes], *, above: bool) -> None:
        figure, name = axes[0].figure, legible(self.name or "", "colour")
        if self.scale:
            ticks = MaxNLocator(5, integer=bool((self.numbers % 1 == 0).all()))
            shrink = 1 if len(axes) <= 3 else 0.5
            figure.colorbar(self.scale, ax=axes, label=name, ticks=ticks, shrink=shrink)
        found = dict(entry for ax in axes for entry in plane.legend_entries(ax).items())
        entries = {text: found[text] for text in [*self.labels, *found] if text in found}
        title = name if name and self.name != "method" and not self.scale else None
        if entries and above:
            _grow_by_legend(figure, entries, title)
        elif entries:
            with_legend(axes[0], entries, title=title)
        fit_fonts(figure)


def _method_column(sweep: Sweep) -> str:
    """`method`, or else the first setting with a few named values; "" if there is none."""
    for name in ["method", *sweep.settings]:
        if name not in sweep.columns.names or sweep.labels(name, "color").nunique() >= MAX_COLOURS:
            continue
        if name == "method" or sweep.numbers(name, "color").isna().all():
            return name
    return ""


def _grow_by_legend(figure: Any, entries: dict[str, Any], title: str | None) -> None:
    """Put the legend above the axes, in room of its own."""
    longest = max(len(line) for text in entries for line in text.splitlines())
    width, height = figure.get_size_inches()
    columns = max(1, int(width / (0.65 + 0.07 * longest)))
    with_legend(figure, entries, loc="outside upper center", ncols=columns, title=title)
    fit_fonts(figure.legends[-1])
    inches = figure.legends[-1].get_window_extent().height / figure.dpi
    figure.set_size_inches(width, height + inches - 0.3)
