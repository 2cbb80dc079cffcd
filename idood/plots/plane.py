"""Drawing models in the ID/OOD plane. Each function takes Axes, and draws one layer on them.

A table here has the columns `x` and `y` to draw, and for paths `trajectory` and `epoch`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FixedLocator, FuncFormatter
from scipy import special

from idood.analysis import selection
from idood.analysis.trends import probit
from idood.plots.style import BLUE, GREEN, INK, PINK, RED

DENSE = 500  # Dots, from which they are drawn small, and as pixels in a PDF.
MAX_PATHS = 60
Point = tuple[float, float]
# The legend's words and the marker for the picks of each rule.
_MARKS = {
    selection.BEST_ID.name: ("best ID", "s", BLUE),
    selection.ORACLE.name: ("best OOD", "o", RED),
    selection.BEST_OOD_VALIDATION.name: ("best OOD validation", "D", GREEN),
    selection.LAST_EPOCH.name: ("last epoch", "^", INK),
}


def draw_dots(ax: Axes, rows: pd.DataFrame, colours: Any, label: str = "") -> Axes:
    """`colours` is one colour, or one for each row."""
    if rows.empty:
        return ax
    is_dense = len(rows) > DENSE
    sns.scatterplot(
        x=rows["x"].to_numpy(),
        y=rows["y"].to_numpy(),
        s=5 if is_dense else 11,
        alpha=0.35 if is_dense else 0.85,
        linewidth=0,
        rasterized=is_dense,
        label=label,
        legend=False,
        ax=ax,
    )
    ax.collections[-1].set_facecolor(colours)
    return ax


def draw_paths(ax: Axes, rows: pd.DataFrame, colour: Any = INK, label: str = "") -> Axes:
    """A line through each run in order of epoch, with an arrowhead at its end."""
    runs = rows["trajectory"].unique()
    stride = -(-len(runs) // MAX_PATHS)
    for run in runs[::stride]:
        path = rows[rows["trajectory"] == run].groupby("epoch")[["x", "y"]].mean().to_numpy()
        if len(path) > 1:
            ax.plot(*path.T, color=colour, lw=0.7, alpha=0.8, label=label)
            draw_arrowhead(ax, path, colour)
    return ax


def draw_arrowhead(ax: Axes, path: np.ndarray, colour: Any) -> None:
    arrow = {"arrowstyle": "-|>", "color": colour, "lw": 0, "shrinkA": 0, "shrinkB": 0}
    ax.annotate("", tuple(path[-1]), tuple(path[-2]), arrowprops=arrow | {"mutation_scale": 15})


def draw_front(ax: Axes, front: pd.DataFrame) -> Axes:
    ax.plot(front["x"], front["y"], "--", color=INK, lw=1, label="Pareto front")
    return ax


def draw_picks(ax: Axes, picks: pd.DataFrame, rule: str, *, per_run: bool, plain: bool) -> Axes:
    """`plain` marks are black, so that they show on dots of any colour."""
    words, marker, colour = _MARKS.get(rule, (rule, "p", PINK))
    ax.scatter(
        picks["x"],
        picks["y"],
        32 if per_run else 80,
        "none",
        marker=marker,
        edgecolors=INK if plain else colour,
        linewidths=0.9 if per_run else 1.6,
        zorder=4,
        label=f"each run's {words}" if per_run else words,
    )
    return ax


def draw_decision(
    ax: Axes, rule: str, *, chosen: Point, best_id: Point, oracle: Point, random_ood: float
) -> Axes:
    """The recommended model, with an arrow to it from the model that is best ID."""
    label = f"recommended, by\n{rule}"
    ax.plot(*chosen, "*", ms=14, color=INK, mec="white", mew=0.6, zorder=6, label=label)
    ax.margins(0.07)
    for point, marker, size, colour, label in (
        (best_id, "s", 120, INK, "best ID"),
        (oracle, "o", 70, INK, "best OOD (reference)"),
    ):
        ax.scatter(*point, size, "none", marker=marker, edgecolors=colour, zorder=5, label=label)
    ax.axhline(random_ood, color=INK, ls=":", lw=1, label="random pick from the\nbetter half by ID")
    if chosen != best_id:
        arrow = {"arrowstyle": "-|>", "color": INK, "lw": 1.4, "shrinkA": 7, "shrinkB": 7}
        ax.annotate("", chosen, best_id, arrowprops=arrow, zorder=4)
    return ax


def use_probit_scale(ax: Axes) -> Axes:
    """On these axes, accuracy on the line is a straight line (Miller et al., 2021)."""
    ax.set_xscale("function", functions=(_probit_with_margin, special.ndtr))
    ax.set_yscale("function", functions=(_probit_with_margin, special.ndtr))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(FixedLocator(_round_ticks(axis)))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:.4g}"))
    return ax


def _probit_with_margin(values: np.ndarray) -> np.ndarray:
    """Defined beyond the scores' own limits, so that the axes can leave room around them."""
    return special.ndtri(np.clip(values, 1e-12, 1 - 1e-12))


def _round_ticks(axis: Axis) -> list[float]:
    """Five places that are evenly spaced on the probit scale, each rounded as far as it can be."""
    low, high = probit(np.array(axis.get_data_interval()))
    places = special.ndtr(np.linspace(low, high, 5))
    gaps = np.maximum(np.abs(np.gradient(places)), 1e-4)
    digits = np.ceil(-np.log10(gaps / 2)).astype(int)
    return sorted({round(place, n) for place, n in zip(places, digits, strict=True)})


def legend_entries(ax: Axes) -> Mapping[str, Any]:
    """Each label once. Matplotlib's own list would leave out a user's that starts with "_"."""
    labelled = {str(mark.get_label()): mark for mark in [*ax.collections, *ax.lines]}
    return {text: mark for text, mark in labelled.items() if text and not text.startswith("_child")}
