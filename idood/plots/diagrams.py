"""Sketches that carry no data: the paper's Figures 1, 2, 4 and 7."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch

from idood.errors import InputError
from idood.plots.marks import panels
from idood.plots.style import BLUE, GREY, INK, RED

# Each pattern is a cloud of points along a segment: its two ends, and the cloud's thickness.
SKETCHES = {
    "increasing": ((0.25, 0.17), (0.9, 0.75), 0.02),
    "vertical": ((0.85, 0.2), (0.85, 0.8), 0.012),
    "horizontal": ((0.25, 0.13), (0.9, 0.13), 0.012),
    "no trend": ((0.52, 0.56), (0.66, 0.36), 0.14),
    "decreasing": ((0.4, 0.78), (0.9, 0.25), 0.02),
}


def diagram(number: int) -> Figure:
    """The paper's Figure 1, 2, 4 or 7, drawn anew."""
    drawings = {
        1: _two_correlations,
        2: _five_patterns,
        4: _diversity_method,
        7: _patterns_by_shift,
    }
    if number not in drawings:
        raise InputError(f"Figure {number} is no diagram. Choose from {list(drawings)}.")
    return drawings[number]()


def _sketch(ax: Axes, pattern: str, colour: str = GREY) -> np.ndarray:
    start, end, thickness = SKETCHES[pattern]
    points = np.linspace(start, end, 28) + np.random.default_rng(0).normal(0, thickness, (28, 2))
    ax.scatter(points[:, 0], points[:, 1], s=16, color=colour, linewidths=0)
    ax.set(xlim=(0, 1), ylim=(0, 1), xticks=[], yticks=[])
    ax.set(xlabel="ID →", ylabel="OOD →")
    return points


def _two_correlations() -> Figure:
    axes = panels(2, height=2.0)
    titles = {"increasing": "Positive correlation", "decreasing": "Inverse correlation"}
    for ax, (pattern, title) in zip(axes, titles.items(), strict=True):
        points = _sketch(ax, pattern)
        for axis, name, colour, marker in ((0, "ID", BLUE, "s"), (1, "OOD", RED, "o")):
            x, y = points[points[:, axis].argmax()]
            ax.scatter(x, y, 150, "none", marker=marker, edgecolors=colour)
            place = (x, y + 0.1) if axis else (x + 0.1, y - 0.19)
            ax.text(*place, f"best {name}", color=colour, ha="center")
        ax.set(title=title, xlim=(0.1, 1.15), xlabel="ID accuracy →", ylabel="OOD accuracy →")
    return axes[0].figure


def _five_patterns() -> Figure:
    return _row_of_sketches(
        {
            "increasing": "Increasing line:\nmild shift",
            "vertical": "Vertical line:\nunderspecification",
            "horizontal": "Low, flat line:\nsevere shift",
            "no trend": "No clear trend:\nunderspecification",
            "decreasing": "Decreasing line:\nmisspecification",
        }
    )


def _patterns_by_shift() -> Figure:
    return _row_of_sketches(
        {
            "increasing": "Mild shift:\npositive transfer",
            "vertical": "Larger shift:\nunderspecification",
            "decreasing": "Larger still:\nmisspecification",
            "horizontal": "Extreme shift:\nno transfer",
        }
    )


def _row_of_sketches(titles: dict[str, str]) -> Figure:
    axes = panels(len(titles), columns=len(titles), height=1.5)
    for ax, (pattern, title) in zip(axes, titles.items(), strict=True):
        _sketch(ax, pattern, RED if pattern == "decreasing" else GREY)
        ax.set_title(title, size=9)
    return axes[0].figure


def _diversity_method() -> Figure:
    ax = panels(height=2.9)
    ax.set(xlim=(0, 10), ylim=(0, 7.6))
    ax.set_axis_off()

    def box(x: float, y: float, width: float, text: str, colour: str, height: float = 0.7) -> None:
        corner = (x - width / 2, y - height / 2)
        style = "round,pad=0,rounding_size=0.12"
        ax.add_patch(FancyBboxPatch(corner, width, height, boxstyle=style, fc="white", ec=colour))
        ax.text(x, y, text, ha="center", va="center", color=INK)

    def arrow(start: tuple[float, float], end: tuple[float, float], colour: str = GREY) -> None:
        ax.annotate("", end, start, arrowprops={"arrowstyle": "-|>", "color": colour})

    box(5, 7.1, 3.4, "training image $x$", GREY)
    arrow((5, 6.75), (5, 6.15))
    box(5, 5.8, 6.6, "frozen backbone: features $h = f(x)$", GREY)
    for x, name in ((1.8, "1"), (4.5, "2"), (8.1, "n")):
        arrow((5, 5.45), (x, 4.25))
        box(x, 3.9, 2.45, f"linear head $g_{name}$", INK)
        arrow((x - 0.3, 3.55), (1.6 + x / 6, 1.8), BLUE)
        arrow((x + 0.3, 3.55), (6.7 + x / 6, 1.8), RED)
    ax.text(6.3, 3.9, "…", ha="center", va="center", fontsize=14)
    box(2.45, 1, 4.6, "classification loss\neach head's prediction\nagainst the label", BLUE, 1.6)
    pairs = "$\\nabla_h g_i$ against $\\nabla_h g_j$\nfor every pair of heads"
    box(7.55, 1, 4.6, f"diversity loss\n{pairs}", RED, 1.6)
    return ax.figure
