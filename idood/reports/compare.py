"""`idood.compare`: methods against a baseline, on each test set and across them."""

import contextlib
import math
from typing import Unpack

import numpy as np
import pandas as pd

from idood.analysis.contrast import contrast
from idood.errors import InputError
from idood.reading import ReadOptions, Source, Sweep, listing, read, spell
from idood.reports.comparison import Comparison, Section
from idood.reports.panels import scored_panels, with_settings

MAX_METHODS = 60


def compare(
    table: Source | Sweep,
    *,
    by: str = "method",
    baseline: object = "erm",
    **options: Unpack[ReadOptions],
) -> Comparison:
    """Is each method better than the baseline ID and OOD, and is it above the baseline's front?

    The front is the baseline's mean OOD score at each ID score. A method that only gives up ID
    score to gain OOD score moves along it.

    Where a method's runs differ in a setting, such as the learning rate, its mean is over good and
    bad values alike. Pass run=["method", "seed"] to select among those values too, or group="lr"
    to compare at each. Seeds are removed from names, so by="file" finds erm in erm_seed0.csv.

    Args:
        table: A Sweep, or anything that `idood.read` takes.
        by: The column that names each row's method, or any other setting to compare.
        baseline: The value of that column with which every other one is compared.
        options: The arguments of `idood.read`. Where a run holds both the baseline and a method,
            as with run="backbone", the two are paired.

    Returns:
        A comparison, which prints as text, shows itself in a notebook, and has the methods
        `to_text`, `to_dict`, `to_frame`, `to_markdown`, `to_latex`, `to_html` and `plot`.

    Example:
        Stopping early gains 4 points OOD, but only by staying higher up on ERM's own front.

        >>> import pandas as pd
        >>> table = pd.DataFrame(
        ...     dict(method=name, seed=seed, epoch=n, id_acc=80 + n, ood_acc=start - n + seed / 9)
        ...     for name, epochs, start in [("erm", 8, 70), ("early", 4, 70.1), ("ours", 8, 73)]
        ...     for seed in range(5)
        ...     for n in range(epochs)
        ... )
        >>> found = idood.compare(table, by="method", baseline="erm").to_dict()
        >>> [(entry["method"], entry["answer"]) for entry in found["comparisons"]]
        [('early', 'level'), ('ours', 'above')]
    """
    sweep = read(table, **with_settings(options, by))
    by = sweep.columns.find(by, spell("by"))
    codes, labels = _methods(sweep, by)
    base = _position(baseline, labels, by)
    parts, warnings = [], []
    if n_blank := int((codes < 0).sum()):
        warnings.append(f"{n_blank:,} rows have no {by!r}, and are not compared.")
    for panel in scored_panels(sweep):
        side = codes[panel.models.row]
        present = [number for number in np.unique(side) if number >= 0]
        if base in present and len(present) > 1:
            parts.append((panel, side, [number for number in present if number != base]))
        else:
            absent = "another method" if base in present else labels[base]
            warnings.append(
                f"{len(side):,} rows in {panel.name} are not compared, for lack of {absent}."
            )
    if not parts:
        raise InputError(
            f"No test set has scores for both {labels[base]!r} and another value of {by!r}. Add "
            f"such runs, or if all share their test sets, pass {spell('group', '')}."
        )
    n_comparisons, sections = sum(len(methods) for *_, methods in parts), []
    for panel, side, methods in parts:
        contrasts = {
            labels[n]: contrast(panel.models, side == base, side == n, n_comparisons=n_comparisons)
            for n in methods
        }
        sections.append(Section(panel, labels[base], contrasts))
    return Comparison(sweep, by, labels[base], sections, warnings)


def _methods(sweep: Sweep, by: str) -> tuple[np.ndarray, list[str]]:
    """Each row's method as a number, which is −1 for a blank, and the methods' names."""
    if by in [metric.name for metric in sweep.metrics.values()]:
        raise InputError(f"{by!r} is a score. {spell('by')} takes the column of methods' names.")
    if by in sweep.roles.group:
        raise InputError(
            f"Each value of {by!r} has a panel of its own, so none can be compared with another. "
            f"If all share their test sets, pass {spell('group', '')}."
        )
    codes, values = pd.factorize(sweep.labels(by, "by"))
    labels = list(map(str, values))
    if len(labels) > MAX_METHODS:
        raise InputError(
            f"{by!r} has {len(labels):,} values, and the limit is {MAX_METHODS}. {spell('by')} "
            "takes a column that all the runs of a method share."
        )
    if len(labels) < 2:
        raise InputError(
            f"{by!r} has {f'only the value {labels[0]!r}' if labels else 'no values'}, so there is "
            f"nothing to compare. Choose another {spell('by')}, or add another method's runs."
        )
    return codes, labels


def _position(baseline: object, labels: list[str], by: str) -> int:
    """Of the label that differs from `baseline` at most by case, or is the same number."""
    wanted = " ".join(str(baseline).split())
    for position, label in enumerate(labels):
        if label.casefold() == wanted.casefold():
            return position
        with contextlib.suppress(ValueError):
            if math.isclose(float(label), float(wanted), rel_tol=1e-6):
                return position
    raise InputError(
        f"{by!r} has no value {wanted!r} for {spell('baseline')}. It has {listing(labels)}."
    )
