"""Axes in the book's look, with their legend, arrowheads and density plots."""

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from scipy import ndimage

from idood.plots.labels import METHOD_LABELS
from idood.plots.plane import draw_arrowhead, legend_entries
from idood.plots.style import SETTINGS, figure_with_axes, with_legend

N_BINS = 200


def panels(count: int = 1, *, columns: int = 2, height: float = 3.0, **options: Any) -> Any:
    """The Axes of a new figure, or a list of them, in rows `height` inches tall.

    It switches Matplotlib to the book's look. `options` go to `Figure.subplots`.
    """
    mpl.rcParams.update(SETTINGS)
    _, axes = figure_with_axes(count, columns=columns, height=height, **options)
    return axes[0] if count == 1 else axes


def cloud(ax: Axes, x: ArrayLike, y: ArrayLike, color: str, label: str = "") -> None:
    """Shade the regions that hold 50% and 95% of the points. A few points are drawn as dots."""
    points = np.array([x, y], float)
    if points.shape[1] < 200 or np.linalg.matrix_rank(np.cov(points)) < 2:
        ax.scatter(points[0], points[1], s=10, color=color, linewidths=0, label=label)
        return
    # A kernel density estimate with Scott's bandwidth, by blurring a fine histogram.
    bandwidths = points.std(axis=1) * points.shape[1] ** (-1 / 6)
    low, high = points.min(axis=1) - 4 * bandwidths, points.max(axis=1) + 4 * bandwidths
    counts, *edges = np.histogram2d(points[0], points[1], N_BINS, np.c_[low, high])
    heights = ndimage.gaussian_filter(counts, N_BINS * bandwidths / (high - low))
    levels = np.quantile(np.repeat(heights, counts.astype(int).ravel()), [0.05, 0.5])
    grid = [(side[1:] + side[:-1]) / 2 for side in edges]
    # Contoured on other Axes, so that the limits of `ax` follow the outline and not the grid.
    for outlines in Figure().subplots().contour(*grid, heights.T, levels).allsegs:
        for outline in outlines:
            ax.fill(*outline.T, color=color, alpha=0.3, lw=0.6)
    ax.plot([], [], lw=9, color=color, alpha=0.45, solid_capstyle="butt", label=label)


def add_arrows(ax: Axes) -> None:
    """Give each line that has been drawn so far an arrowhead at its end."""
    for line in ax.lines:
        points = np.asarray(line.get_xydata())
        if len(points) > 1 and line.get_transform() == ax.transData:
            draw_arrowhead(ax, points, line.get_color())


def label_marks(ax: Axes) -> None:
    """Gather the labels of every panel of the figure into one legend above it."""
    entries: dict[str, Any] = {}
    for panel in ax.figure.axes:
        if legend := panel.get_legend():  # A histogram's legend is all that has its labels.
            texts = (text.get_text() for text in legend.texts)
            entries |= dict(zip(texts, legend.legend_handles, strict=True))
            legend.remove()
        entries |= legend_entries(panel)
    entries.pop("_nolegend_", None)
    labels = (METHOD_LABELS.get(text, text).replace("\n", " ") for text in entries)
    named = dict(zip(labels, entries.values(), strict=True))
    columns = 4 if sum(map(len, named)) < 60 or len(named) < 4 else 2
    ax.figure.legends.clear()
    with_legend(ax.figure, named, loc="outside upper center", ncols=columns)
