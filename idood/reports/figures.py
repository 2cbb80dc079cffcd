"""The figures of an audit and of a comparison."""

import itertools
from collections.abc import Sequence

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from idood.analysis.matching import Front
from idood.plots import plane
from idood.plots.fonts import fit_fonts, legible
from idood.plots.labels import distinct_labels
from idood.plots.style import (
    GREY,
    INK,
    PALETTE,
    PaperFigure,
    figure_with_axes,
    percent_ticks,
    styled,
)
from idood.reports.comparison import Section
from idood.reports.drawing import (
    MAX_DOTS,
    Layers,
    draw,
    facets_of,
    label_axes,
    new_axes,
    points,
    sample,
)
from idood.reports.findings import Findings

INCHES_PER_METHOD = 0.42


@styled
def audit_figure(findings: Sequence[Findings]) -> Figure:
    axes = new_axes(len(findings), figure := PaperFigure())
    draw(facets_of(findings), Layers(), axes).explain(axes, above=True)
    return figure


@styled
def comparison_figure(sections: Sequence[Section], methods: list[str]) -> Figure:
    """A method has one colour throughout, so the labels of the gains are the plane's legend."""
    names = [sections[0].baseline, *methods]
    colours = dict(zip(methods, itertools.cycle(PALETTE)))
    labels = dict(zip(names, distinct_labels(names, "method", width=20, lines=2), strict=True))
    height = max(2.9, INCHES_PER_METHOD * max(len(section.contrasts) for section in sections))
    with mpl.rc_context({"text.parse_math": False}):  # A $ in a user's label is just a $.
        figure, axes = figure_with_axes(
            2 * len(sections), columns=2, height=height, width_ratios=[3, 2]
        )
        for section, left, right in zip(sections, axes[::2], axes[1::2], strict=True):
            _draw_plane(left, section, colours)
            _draw_gains(right, section, colours, labels)
            group = legible((section.panel.group or "")[:40], "")
            left.set_title(f"{group}\n{labels[section.baseline]} in grey, with its front".strip())
        fit_fonts(figure)
    return figure


def _draw_plane(ax: Axes, section: Section, colours: dict[str, str]) -> None:
    panel, n_dots = section.panel, MAX_DOTS // (len(section.contrasts) + 1)
    for method, found in section.contrasts.items():
        plane.draw_dots(ax, sample(points(panel, found.method), n_dots), colours[method])
    plane.draw_dots(ax, sample(points(panel, section.fullest.baseline), n_dots), GREY)
    fronts = section.fullest.matched.fronts[: plane.MAX_PATHS]
    for front in fronts:
        x, y = _covered_line(front)
        width = 1.6 if len(fronts) == 1 else 0.8
        ax.plot(panel.id.sign * x, panel.ood.sign * y, color=INK, lw=width)
    label_axes(ax, panel, is_small=False)


def _covered_line(front: Front) -> tuple[np.ndarray, np.ndarray]:
    """With NaN, and so a break, where the baseline's range has a hole."""
    x = np.union1d(front.id, np.linspace(front.scored[0], front.scored[-1], 200))
    return x, np.where(front.covers(x), front.at(x), np.nan)


def _draw_gains(
    ax: Axes, section: Section, colours: dict[str, str], labels: dict[str, str]
) -> None:
    ax.axvline(0, color=INK, lw=0.8)
    for place, (method, found) in enumerate(section.contrasts.items()):
        if interval := found.matched.interval():
            ax.plot(interval, [place, place], color=colours[method], lw=2)
        if found.matched.is_matched.any():
            ax.plot(found.matched.gain, place, "o", color=colours[method])
        edge = ax.get_yaxis_transform()
        ax.plot(-0.04, place, "s", ms=5, color=colours[method], transform=edge, clip_on=False)
        ax.annotate(
            found.answer.name,
            (1, place),
            (0, 6),
            xycoords=edge,
            textcoords="offset points",
            ha="right",
            fontsize=8,
            bbox={"facecolor": "white", "edgecolor": "none", "pad": 0.5, "alpha": 0.8},
        )
    count, metric = len(section.contrasts), section.panel.ood
    ax.set_yticks(range(count), [labels[method] for method in section.contrasts])
    ax.tick_params(axis="y", length=0, pad=12)
    ax.set_ylim(count - 0.5, -0.7)
    ax.update_datalim([(-metric.point, 0), (metric.point, 0)])
    ax.autoscale(axis="x")
    ax.set_xlabel("OOD gain (points)" if metric.is_fraction else "OOD gain")
    ax.set_title("at matched ID score")
    if metric.is_fraction:
        percent_ticks(ax.xaxis)
