"""`idood.plot`: any table of models, in the ID/OOD plane."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.axes import Axes

from idood.analysis.selection import BEST_ID, CONTROLS, ORACLE, RULES, Rule
from idood.errors import InputError
from idood.plots.style import PaperFigure, styled
from idood.reading import ReadOptions, Source, Sweep, read
from idood.reports.audit import Report
from idood.reports.drawing import Facet, Layers, draw, facets_of, new_axes
from idood.reports.panels import ScoredPanel, scored_panels, warn_of_reading, with_settings
from idood.results.schema import FRONT

MAX_FACETS = 60


@styled
def plot(
    table: Source | Sweep | Report,
    *,
    color: str | None = None,
    facet: str | None = None,
    scale: str = "linear",
    pareto: bool = False,
    paths: bool = False,
    chosen: bool | str | Sequence[str] = False,
    per_run: bool = False,
    legend: bool = True,
    ax: Axes | Sequence[Axes] | None = None,
    save: str | os.PathLike[str] | None = None,
    **options: Unpack[ReadOptions],
) -> Any:
    """Draw a dot for each model, with its ID score across and its OOD score up.

    By default this is the paper's Figure 3. With `chosen=True, per_run=True`, it is its Figure 6.
    Each test set gets a panel. Rows of the method `front` are drawn as a line.

    Args:
        table: A Sweep, or anything that `idood.read` takes. Or an audit's report, whose panels are
            then drawn with the recommended model marked.
        color: The column to colour by; by default `method`, if there is one. "" is none.
        facet: A column, each of whose values gets a panel.
        scale: "linear" or "probit".
        pareto: Whether to draw the Pareto front.
        paths: Whether to draw each run's path, with an arrowhead at its last epoch. Of the runs of
            one colour, at most 60 are drawn in a panel.
        chosen: The rules whose checkpoints to mark, such as "best ID", "last epoch", "best OOD
            validation" or "oracle". True means the first and the last of those.
        per_run: Whether those rules choose in each run, or once in each panel.
        legend: Whether to add a legend or a colour bar.
        ax: The Axes to draw on, or with `facet` one for each panel. By default a new figure.
        save: A file to write the figure to. A PDF has TrueType fonts, and dense clouds as pixels.
        options: The arguments of `idood.read`. Only the first OOD score is drawn, unless `ood`
            lists several.

    Returns:
        The Axes, or with `facet` or several panels an array of them.

    Example:
        >>> ax = idood.plot("diabetes130", chosen=True, per_run=True, save="figure.pdf")
        >>> ax.get_xlabel()
        'ID class-balanced accuracy (%)'
    """
    if scale not in ("linear", "probit"):
        raise InputError(f"scale must be 'linear' or 'probit', not {scale!r}.")
    if isinstance(table, Report):
        if facet or any(value is not None for value in options.values()):
            raise InputError("A report's columns and panels are fixed. Name them in idood.audit.")
        sweep, facets = table.sweep, facets_of(table.findings)
    else:
        sweep = read(table, **with_settings(options, facet, color))
        warn_of_reading(sweep, stacklevel=4, left_out_only=True)
        facets = list(_facets(sweep, facet))
    if len(facets) > MAX_FACETS:
        raise InputError(f"That makes {len(facets):,} panels, and the limit is {MAX_FACETS}.")
    is_probit = scale == "probit"
    if is_probit and not all(f.panel.id.is_fraction and f.panel.ood.is_fraction for f in facets):
        raise InputError("A probit scale needs scores between 0 and 1. Use scale='linear'.")
    if paths and not sweep.roles.step:
        raise InputError("Paths need the order of the checkpoints. Name its column with step=.")
    layers = Layers(color, is_probit, pareto, paths, _rules(chosen, facets), per_run)
    axes = _axes(ax, len(facets))
    colours = draw(facets, layers, axes)
    if legend:
        colours.explain(axes, above=ax is None)
    if save:
        Path(save).parent.mkdir(parents=True, exist_ok=True)
        axes[0].figure.savefig(save)  # type: ignore[union-attr]
    return np.array(axes) if facet or len(axes) > 1 else axes[0]


def _facets(sweep: Sweep, column: str | None) -> Iterator[Facet]:
    for panel in scored_panels(sweep):
        if "ood" in sweep.roles.chosen and panel.ood != sweep.metrics["ood"]:
            return
        if not column or (name := sweep.columns.find(column, "facet=")) in sweep.roles.group:
            yield Facet(panel.group or "", panel, panel.models, front=_front(panel))
            continue
        labels = sweep.labels(name, "facet").iloc[panel.models.row]
        codes, values = pd.factorize(labels, use_na_sentinel=False)
        for number, value in enumerate(values[: MAX_FACETS + 1]):
            title = ", ".join(filter(None, [panel.group, f"{name} {value}"]))
            models = panel.models.take(codes == number)
            yield Facet(title, panel, models, front=_front(panel, name, value))


def _front(panel: ScoredPanel, column: str = "", value: object = None) -> pd.DataFrame | None:
    """The mean scores at each `alpha` of the heads that were fitted with OOD labels."""
    sweep, oracle = panel.sweep, panel.sweep.oracle
    if oracle is None or "alpha" not in oracle.columns.names:
        return None
    is_drawn = oracle.labels("method", "color") == FRONT
    if panel.group:
        is_drawn &= oracle.table["test_set"] == sweep.table["test_set"].iloc[panel.models.row[0]]
    if column:
        is_drawn &= oracle.labels(column, "facet").astype(str) == str(value)
    ood = next(key for key, metric in sweep.metrics.items() if metric == panel.ood)
    rows = pd.DataFrame({"x": oracle.table["id"], "y": oracle.table[ood]})[is_drawn]
    return rows.groupby(oracle.numbers("alpha", "color")).mean().dropna()


def _rules(chosen: bool | str | Sequence[str], facets: list[Facet]) -> list[Rule]:
    if isinstance(chosen, bool):
        return [BEST_ID, ORACLE] if chosen else []
    usable = {
        rule.name: rule
        for rule in RULES
        if rule not in CONTROLS and any(rule.applies_to(facet.models.columns) for facet in facets)
    }
    names = [chosen] if isinstance(chosen, str) else chosen
    if unknown := [name for name in names if name not in usable]:
        raise InputError(f"This table has no rule {unknown[0]!r}. Choose from {list(usable)}.")
    return [usable[name] for name in names]


def _axes(given: Axes | Sequence[Axes] | None, count: int) -> list[Axes]:
    if given is None:
        return new_axes(count, pyplot.figure(FigureClass=PaperFigure))
    axes = list(np.ravel(np.array(given, object)))
    if len(axes) != count:
        raise InputError(f"There are {count} panels to draw, so give as many Axes as ax=.")
    return axes
