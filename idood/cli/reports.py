"""The commands that print a report on a user's runs, and export it."""

import io
import json
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from idood.atomic import write_bytes
from idood.cli.options import AsJson, Paths, column, with_reading_options
from idood.errors import InputError


def _file(help: str) -> Any:
    return typer.Option(metavar="FILE", help=help)


Details = Annotated[bool, typer.Option("--details", help="Print the full report.")]
Html = Annotated[Path | None, _file("Also write a page.")]
Markdown = Annotated[Path | None, _file("Also write Markdown.")]
Latex = Annotated[Path | None, _file("Also write a LaTeX table.")]
Csv = Annotated[Path | None, _file("Also write the table as CSV.")]
Figure = Annotated[Path | None, _file("Also write the figure, as PDF, PNG or SVG.")]


@dataclass(frozen=True)
class Export:
    """`content` takes the report and the file's ending."""

    endings: tuple[str, ...]
    content: Callable[[Any, str], str | bytes]


def _as_csv(report: Any, ending: str) -> str:
    from idood.reports.escaping import spreadsheet_text

    frame = report.to_frame()
    labels = frame.select_dtypes(exclude=["number", "bool"])
    return frame.assign(**labels.map(spreadsheet_text)).to_csv(index=False)


def _as_figure(report: Any, ending: str) -> bytes:
    report.plot().savefig(buffer := io.BytesIO(), format=ending[1:])
    return buffer.getvalue()


EXPORTS = {
    "html": Export((".html", ".htm"), lambda report, ending: report.to_html()),
    "markdown": Export((".md", ".markdown"), lambda report, ending: report.to_markdown()),
    "latex": Export((".tex",), lambda report, ending: report.to_latex()),
    "csv": Export((".csv",), _as_csv),
    "figure": Export((".pdf", ".png", ".svg"), _as_figure),
}


@with_reading_options
def audit(
    paths: Paths,
    details: Details = False,
    as_json: AsJson = False,
    html: Html = None,
    markdown: Markdown = None,
    latex: Latex = None,
    csv: Csv = None,
    figure: Figure = None,
    **options: Any,
) -> None:
    """Recommend a checkpoint, and check whether gaining ID score costs OOD score."""
    from idood.reports.audit import audit

    files = {"html": html, "markdown": markdown, "latex": latex, "csv": csv, "figure": figure}
    _report(partial(audit, paths, **options), paths, files, details=details, as_json=as_json)


@with_reading_options
def compare(
    paths: Paths,
    by: Annotated[str, column("What names each row's method, or another setting.")] = "method",
    baseline: Annotated[
        str, typer.Option(metavar="VALUE", help="The one to compare with.")
    ] = "erm",
    details: Details = False,
    as_json: AsJson = False,
    html: Html = None,
    markdown: Markdown = None,
    latex: Latex = None,
    csv: Csv = None,
    figure: Figure = None,
    **options: Any,
) -> None:
    """Check whether each method beats a baseline ID and OOD, and lies above its front."""
    from idood.reports.compare import compare

    files = {"html": html, "markdown": markdown, "latex": latex, "csv": csv, "figure": figure}
    make = partial(compare, paths, by=by, baseline=baseline, **options)
    _report(make, paths, files, details=details, as_json=as_json)


def _report(
    make: Callable[[], Any],
    paths: list[str],
    files: dict[str, Path | None],
    *,
    details: bool,
    as_json: bool,
) -> None:
    wanted = {flag: file for flag, file in files.items() if file}
    for flag, file in wanted.items():
        _check_export(flag, file, paths)
    report = make()
    for flag, file in wanted.items():
        content = EXPORTS[flag].content(report, file.suffix.lower())
        write_bytes(file, content.encode(errors="replace") if isinstance(content, str) else content)
    typer.echo(
        json.dumps(report.to_dict(), indent=2) if as_json else report.to_text(details=details)
    )


def _check_export(flag: str, file: Path, inputs: list[str]) -> None:
    endings = EXPORTS[flag].endings
    if flag == "figure" and file.suffix.lower() not in endings:  # The ending chooses its format.
        raise InputError(f"--figure takes a name that ends in {', '.join(endings)}.")
    if not file.exists():
        return
    if file.suffix.lower() not in endings:
        raise InputError(f"--{flag} would overwrite {file}. Give a name that ends in {endings[0]}.")
    places = [str(place) for place in (file.resolve(), *file.resolve().parents)]
    read = [str(Path(name).expanduser().resolve()) for name in inputs]
    if flag == "csv" and any(
        place == source or fnmatch(place, source) for place in places for source in read
    ):
        raise InputError(
            f"--csv would overwrite {file}, which is among the inputs. Choose another."
        )
