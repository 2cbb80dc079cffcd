"""Drawing a sweep's panels in the ID/OOD plane, for `idood.plot` and for the reports."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from idood.analysis.scores import Scores
from idood.analysis.selection import BEST_ID, BETTER_HALF, ORACLE, Rule, groups_of
from idood.analysis.trends import PROBIT_LIMITS, pareto_front
from idood.plots import plane
from idood.plots.colours import Colours
from idood.plots.fonts import fit_fonts, legible
from idood.plots.labels import METHOD_LABELS, axis_label, distinct_labels
from idood.plots.style import INK, WIDTH, figure_with_axes, percent_ticks
from idood.reports.findings import Findings
from idood.reports.panels import ScoredPanel

MAX_DOTS = 50_000  # In a report's panel.


@dataclass(frozen=True)
class Facet:
    """The `models` of one plot, with any `findings` to mark, and the `x`, `y` of any `front`."""

    title: str
    panel: ScoredPanel
    models: Scores
    findings: Findings | None = None
    front: pd.DataFrame | None = None


@dataclass(frozen=True)
class Layers:
    """What to draw besides the dots. `idood.plot` explains each."""

    color: str | None = None
    probit: bool = False
    pareto: bool = False
    paths: bool = False
    rules: Sequence[Rule] = ()
    per_run: bool = False


def facets_of(findings: Sequence[Findings]) -> list[Facet]:
    """Models that were set aside are left out, since they would squeeze the rest into a corner."""
    return [Facet(found.panel.group or "", found.panel, found.kept, found) for found in findings]


def new_axes(count: int, figure: Figure) -> list[Axes]:
    columns = 2 if count in (2, 4) else 3
    width, height = (4.6, 3.4) if count == 1 else (WIDTH, 2.9 if columns == 2 else 2.3)
    return figure_with_axes(count, columns=columns, height=height, width=width, figure=figure)[1]


def draw(facets: Sequence[Facet], layers: Layers, axes: list[Axes]) -> Colours:
    """Returns the colours, which can then add their legend."""
    colours = Colours(facets[0].panel.sweep, layers.color)
    with mpl.rc_context({"text.parse_math": False}):  # A $ in a user's label is just a $.
        for ax, facet, title in zip(axes, facets, _titles(facets), strict=True):
            rows = points(facet.panel, facet.models, layers.probit)
            dots = sample(rows, MAX_DOTS) if facet.findings else rows
            colours.draw(ax, dots, layers.paths)
            if layers.pareto:
                plane.draw_front(ax, rows.iloc[pareto_front(facet.models.id, facet.models.ood)])
            if facet.front is not None and len(facet.front):
                line = facet.front["x"], facet.front["y"]
                ax.plot(*line, ".-", color=INK, lw=1.3, ms=4, zorder=3, label="attainable front")
            for rule in layers.rules:
                picks = _picks(facet, rows, rule, layers.per_run)
                plane.draw_picks(
                    ax, picks, rule.name, per_run=layers.per_run, plain=bool(colours.name)
                )
            lines = [title]
            if facet.findings:
                _draw_decision(ax, facet.findings, layers.probit)
                lines.append(f"trade-off: {facet.findings.verdict.answer}")
                if len(dots) < len(facet.findings.models):
                    lines.append(f"({len(dots):,} of {len(facet.findings.models):,} drawn)")
            if any(lines):
                ax.set_title("\n".join(filter(None, lines)), parse_math=False)
            label_axes(ax, facet.panel, probit=layers.probit, is_small=len(axes) > 1)
            fit_fonts(ax)
    return colours


def points(panel: ScoredPanel, models: Scores, probit: bool = False) -> pd.DataFrame:
    """The columns that selection rules take, with each model's `x`, `y`, `row` and `trajectory`."""
    x, y = _place(panel, models.id, models.ood, probit)
    trajectory = panel.sweep.table["trajectory"].to_numpy()[models.row]
    return pd.DataFrame(models.columns).assign(x=x, y=y, row=models.row, trajectory=trajectory)


def sample(rows: pd.DataFrame, count: int) -> pd.DataFrame:
    return rows.sample(count, random_state=0) if len(rows) > count else rows


def _place(panel: ScoredPanel, id: object, ood: object, probit: bool) -> np.ndarray:
    place = np.array([panel.id.sign * np.asarray(id), panel.ood.sign * np.asarray(ood)])
    return np.clip(place, *PROBIT_LIMITS) if probit else place


def _picks(facet: Facet, rows: pd.DataFrame, rule: Rule, per_run: bool) -> pd.DataFrame:
    """A panel's one pick is the audit's, so that a diverged model is never marked."""
    if per_run:
        by_trajectory = rows.assign(run=rows["trajectory"])
        return rows.iloc[rule.positions(by_trajectory, groups_of(rows, ["trajectory"]))]
    outcome = (facet.findings or Findings(facet.panel, facet.models)).across.get(rule.name)
    return rows[rows["row"] == (outcome.row if outcome else -1)]


def _titles(facets: Sequence[Facet]) -> list[str]:
    names = list(dict.fromkeys(facet.title for facet in facets))
    width = 28 if len(facets) in (1, 2, 4) else 20
    labels = dict(zip(names, distinct_labels(names, "group", width=width, lines=3), strict=True))
    return [METHOD_LABELS.get(f.title.removeprefix("method "), labels[f.title]) for f in facets]


def _draw_decision(ax: Axes, found: Findings, probit: bool) -> None:
    chosen = tuple(_place(found.panel, *found.scores, probit))
    best_id, oracle, random = (
        tuple(_place(found.panel, outcome.id, outcome.ood.mean, probit))
        for outcome in (found.across[rule.name] for rule in (BEST_ID, ORACLE, BETTER_HALF))
    )
    best_id = chosen if found.rule == BEST_ID.name else best_id
    marks = {"chosen": chosen, "best_id": best_id, "oracle": oracle}
    plane.draw_decision(ax, found.rule, **marks, random_ood=random[1])


def label_axes(ax: Axes, panel: ScoredPanel, *, probit: bool = False, is_small: bool) -> None:
    if probit:
        plane.use_probit_scale(ax)
    for axis, side, metric in ((ax.xaxis, "ID", panel.id), (ax.yaxis, "OOD", panel.ood)):
        fallback = f"{side} score (%)" if metric.is_fraction else f"{side} score"
        label = legible(axis_label(metric), fallback)
        label = textwrap.fill(label, 30 if is_small else 48, max_lines=3)
        axis.set_label_text(label, parse_math=False)
        axis.set_inverted(metric.lower_is_better)  # Better is always up and to the right.
        if metric.is_fraction and not probit:
            percent_ticks(axis)
