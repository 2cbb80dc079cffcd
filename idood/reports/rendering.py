"""What an audit and a comparison share: their exports, rendered through the templates."""

import base64
import html
import inspect
import math
import re
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import jinja2
import numpy as np
import pandas as pd

from idood.reading import Sweep, spell
from idood.reports import wording
from idood.reports.escaping import latex_text, markdown_text, one_line, printable
from idood.reports.panels import ScoredPanel, how_it_was_read

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT_VERSION = 1
WIDTH = 100
MAX_LINES, MAX_LINES_FOR_SEVERAL = 20, 30


def _wrap(text: str, marker: str = "") -> str:
    wrapper = textwrap.TextWrapper(WIDTH, marker, " " * len(marker), break_on_hyphens=False)
    return wrapper.fill(one_line(text))


def _aligned(rows: Sequence[Sequence[str]]) -> str:
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(f"  {'  '.join(map(str.ljust, row, widths))}".rstrip() for row in cells)


def _without_empty_columns(rows: Sequence[Sequence[str]]) -> list[Sequence[str]]:
    columns = [cells for cells in zip(*rows, strict=True) if any(cells[1:])]
    return list(zip(*columns, strict=True))


def _png(figure: "Figure") -> str:
    from idood.plots.style import to_png  # Matplotlib is slow to import.

    return base64.b64encode(to_png(figure)).decode()


# Nothing is escaped automatically: templates write plain text, which the layout escapes whole.
TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("idood.reports"),
    extensions=["jinja2.ext.do"],
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals["spell"] = lambda *argument: spell(*argument).removesuffix("=")
TEMPLATES.filters |= dict(inspect.getmembers(wording, inspect.isfunction)) | {
    "one_line": one_line,
    "printable": printable,
    "wrap": _wrap,
    "without_empty_columns": _without_empty_columns,
    "aligned": _aligned,
    "markdown": markdown_text,
    "latex": latex_text,
    "html": lambda text: html.escape(one_line(text)),
    "png": _png,
}


def macros(name: str) -> Any:
    return TEMPLATES.get_template(f"{name}.jinja").module


@dataclass(frozen=True, repr=False)
class BaseReport(ABC):
    """Print it, or leave it as the last line of a notebook cell."""

    template: ClassVar[str]
    sweep: Sweep

    @property
    @abstractmethod
    def warnings(self) -> list[str]:
        """What the analysis adds to the warnings on how the table was read."""

    @property
    @abstractmethod
    def panels(self) -> list[ScoredPanel]: ...

    @abstractmethod
    def _findings(self) -> dict[str, Any]: ...

    @abstractmethod
    def to_frame(self) -> pd.DataFrame: ...

    @abstractmethod
    def plot(self) -> "Figure": ...

    @property
    def n_panels(self) -> int:
        return len(self.panels)

    @property
    def can_average(self) -> bool:
        """Whether there are several panels, whose OOD scores are of one model and one scale."""
        kinds = {(p.ood.is_fraction or p.ood.name, p.ood.lower_is_better) for p in self.panels}
        mixes_models = {"backbone", "held_out"} <= set(self.sweep.roles.group)
        return self.n_panels > 1 and len(kinds) == 1 and not mixes_models

    @property
    def headings(self) -> list[str]:
        """For a table with a column for each test set."""
        return [panel.short_name for panel in self.panels] + ["average"] * self.can_average

    def to_dict(self) -> dict[str, Any]:
        """Every finding, as plain data that is valid JSON.

        Returns:
            A dictionary in `format_version` 1, whose findings are listed in the docstring of the
            report's class. Scores are fractions unless they are raw. Gains, drops and correlations
            count "better" as positive, and what cannot be computed is None.

            `source`, `columns`, `units`, `lower_is_better`, `warnings`, `notes` and `left_out` say
            how the table was read. For a run folder, `altered` says what was cut from its data.

        Example:
            >>> idood.audit("diabetes130").to_dict()["n_models"]
            300
        """
        read = how_it_was_read(self.sweep)
        read["warnings"] = [*read["warnings"], *self.warnings]
        return _as_json({"format_version": FORMAT_VERSION, **self._findings(), **read})

    def to_text(self, *, details: bool = False) -> str:
        """The report as it prints.

        Args:
            details: Whether to add every rule, check and warning, and how the table was read.

        Returns:
            Plain text, which without `details` fits one screen.

        Example:
            >>> idood.audit("diabetes130").to_text(details=True).splitlines()[0]
            'Audit of the recorded study diabetes130'
        """
        if details:
            return self._render("text", details=True).replace("\n\n\n", "\n\n")
        limit = MAX_LINES if self.n_panels == 1 else MAX_LINES_FOR_SEVERAL
        # To fit, the blank lines go first, and then all but the first warning.
        for n_warnings, gap in ((4, "\n\n"), (4, "\n"), (3, "\n"), (2, "\n"), (1, "\n")):
            text = re.sub("\n\n+", gap, self._render("text", n_warnings=n_warnings))
            if len(text.splitlines()) <= limit:
                break
        return text

    def to_markdown(self) -> str:
        """The findings and their tables.

        Returns:
            Markdown in GitHub's dialect, with your own labels escaped.

        Example:
            >>> idood.audit("diabetes130").to_markdown().splitlines()[0]
            '### Audit of the recorded study diabetes130'
        """
        return self._render("markdown") + "\n"

    def to_latex(self) -> str:
        """The tables, for a paper.

        Returns:
            LaTeX for the packages booktabs and graphicx, with your own labels escaped. Scripts
            other than Latin and Greek need XeTeX or LuaTeX.

        Example:
            >>> "tabular" in idood.audit("diabetes130").to_latex()
            True
        """
        return self._render("latex") + "\n"

    def to_html(self) -> str:
        """The full report, with its figure.

        Returns:
            A page that needs no other file and runs no script.

        Example:
            >>> idood.audit("diabetes130").to_html().splitlines()[0]
            '<!DOCTYPE html>'
        """
        return macros("html").document(self._repr_html_(), self.template)

    def _repr_html_(self) -> str:
        return macros("html").fragment(self._render("html", details=True))

    def __repr__(self) -> str:
        return self.to_text()

    def _render(self, layout: str, *, details: bool = False, n_warnings: int | None = None) -> str:
        template = TEMPLATES.get_template(f"{self.template}.jinja")
        return template.render(
            report=self,
            read=how_it_was_read(self.sweep),
            layout=layout,
            page=macros(layout),
            details=details,
            n_warnings=n_warnings,
        ).strip()


def _as_json(value: Any) -> Any:
    """A copy in Python's own types, with None for any number that is not finite."""
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value
