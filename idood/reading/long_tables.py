"""Tables with a row for each model and test set, whether in one file or in a file for each set.

Each row is labelled with its test set, by a column's value or by its file's name. The scores under
each label get a column of their own here, and `pairing` then moves them onto one row.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from idood.errors import InputError
from idood.reading import names as known
from idood.reading.cells import to_text
from idood.reading.columns import Columns, listing
from idood.reading.log import Log
from idood.reading.options import as_list, spell
from idood.reading.scores import ROLES, columns_named_as

MAX_LABELS = 10_000
_ROLE_IN_PATH = r"(?:i?id|ood)(?:[-_](?:val|test))?"
_METRIC_COLUMNS = ("metric", "tag", "key", "variable", "measure")
_SPLIT_COLUMNS = ("split", "set", "subset", "testset", "phase", *_METRIC_COLUMNS)


@dataclass(frozen=True)
class Spread:
    """The new columns, the arguments in terms of them, and the columns that they replace."""

    columns: Columns
    options: dict[str, Any]
    replaced: list[str] = field(default_factory=list)


def spread(columns: Columns, log: Log, options: dict[str, Any]) -> Spread | None:
    """None if ID and OOD scores already have their own columns, within each file."""
    id_columns, ood_columns = (
        [column for name in as_list(options[role]) for column in columns.matches(name)]
        if role in options
        else as_list(log.roles.get(role)) or columns_named_as(role, columns, log)
        for role in ("id", "ood")
    )
    wanted = {role: list(map(str, as_list(options.get(role)))) for role in ROLES}
    if wanted["id"] and id_columns == ood_columns != []:
        return _from_one_column(columns, log, options, id_columns[0])
    if id_columns or ood_columns:
        return _from_separate_files(columns, log, options, [*id_columns[:1], *ood_columns[:1]])
    if found := _from_labels(columns, log, options, wanted, None):
        return found
    for name in columns.names:
        if known.key(name) in _SPLIT_COLUMNS and not columns.is_numeric(name):
            raise InputError(
                f"No columns are clearly the ID and OOD scores. Name two with {spell('id')} and "
                f"{spell('ood')}, from {listing(columns.names)}; or name two of the values of "
                f"{name!r}, which are {listing(list(to_text(columns.table[name]).unique()))}."
            )
    return None


def _from_one_column(
    columns: Columns, log: Log, options: dict[str, Any], score: str
) -> Spread | None:
    """ID and OOD are both `score`: labels say which set is which, or else the files' order does."""
    wanted: dict[str, list[str]] = {role: [] for role in ROLES}
    if found := _from_labels(columns, log, options, wanted, score):
        return found
    if log.origin is None or len(files := list(columns.table[log.origin].unique())) < 2:
        return None
    if not log.is_listed:
        raise InputError(
            f"{score!r} is both the ID and the OOD score, and nothing says which file holds which. "
            f"List the files, ID first; or name them, as in {spell('id', f'{files[0]}/{score}')}."
        )
    return _from_labels(columns, log, options, wanted | {"id": files[:1], "ood": files[1:]}, score)


def _from_separate_files(
    columns: Columns, log: Log, options: dict[str, Any], scores: list[str]
) -> Spread | None:
    """If the ID column is in some files and the OOD column in others, their names must match."""
    if log.origin is None or len(set(scores) & set(columns.names)) < 2:
        return None
    first, second = (set(columns.codes(log.origin)[columns.is_filled(name)]) for name in scores)
    if first & second:
        return None
    _, rest = _split_paths(columns.table[log.origin], f"{_ROLE_IN_PATH}|val|test")
    return Spread(columns.assign({log.origin: rest}), options)


def _from_labels(
    columns: Columns,
    log: Log,
    options: dict[str, Any],
    wanted: dict[str, list[str]],
    score: str | None,
) -> Spread | None:
    for name, labels, rest in _labellings(columns, log, wanted):
        distinct = list(labels.unique())
        picks = {role: _pick(distinct, role, wanted[role]) for role in ROLES}
        if not picks["id"] or not picks["ood"]:
            continue
        if not wanted["ood_val"] and (wanted["ood"] or "ood_val" in options):
            picks["ood_val"] = []
        metric_columns = (other for other in columns.names if known.key(other) in _METRIC_COLUMNS)
        metrics = next((other for other in metric_columns if other != name), None)
        new: dict[str, Any] = {} if rest is None else {name: rest}
        replaced = [other for other in (name if rest is None else None, metrics) if other]
        aliases: dict[str, list[str]] = {}
        options = options | {role: [] for role in ROLES if picks[role]}
        for role in ROLES:
            for asked, label, metric in picks[role]:
                rows = (labels == label).to_numpy(bool)
                side, column, rows = _side(columns, role, label, rows, metric or score, metrics)
                new[side] = columns.table[column].where(rows)
                options[role].append(side)
                replaced.append(column)
                for alias in {asked, label, column, side.rpartition("/")[2]}:
                    aliases.setdefault(alias, []).append(side)
        for argument in ("lower_is_better", "higher_is_better"):
            if not isinstance(given := options.get(argument, False), bool):
                options[argument] = [
                    new for old in as_list(given) for new in aliases.get(old, [old])
                ]
        units = options.get("units", {})
        options["units"] = {new: units[old] for old in units for new in aliases.get(old, [old])}
        return Spread(columns.assign(new), options, replaced)
    return None


def _labellings(
    columns: Columns, log: Log, wanted: dict[str, list[str]]
) -> Iterator[tuple[str, pd.Series, pd.Series | None]]:
    """Each column that may label the rows, with the labels, and with what else a path says."""
    asked = [name for names in wanted.values() for name in names]
    for name in sorted(columns.names, key=columns.is_numeric):
        is_number = columns.is_numeric(name) and (
            not asked or known.kind(name) not in (None, "test set")
        )
        is_label = name != log.origin and name not in log.settings and not is_number
        if is_label and columns.n_values(name) <= min(MAX_LABELS, len(columns) / 2):
            yield name, to_text(columns.table[name]), None
    if log.origin is not None:
        stems = {re.sub(r"\.(csv|tsv|jsonl?|parquet|xlsx)\b", "", name) for name in asked}
        stems |= {stem.rpartition("/")[0] for stem in stems if "/" in stem}
        patterns = list(map(re.escape, sorted(stems, key=len, reverse=True)))
        pattern = "|".join(patterns if len(asked) > 1 else [*patterns, _ROLE_IN_PATH])
        yield log.origin, *_split_paths(columns.table[log.origin], pattern)


def _split_paths(paths: pd.Series, pattern: str) -> tuple[pd.Series, pd.Series]:
    """The last words of each path that fit the pattern, and the rest: "ood" and "seed0"."""
    whole_words = re.compile(rf"(?i)(?<![^\W_])(?:{pattern})(?![^\W_])")
    labels, rest = {}, {}
    for path in paths.unique():
        start, end = ([(0, 0)] + [match.span() for match in whole_words.finditer(path)])[-1]
        labels[path], rest[path] = path[start:end], (path[:start] + path[end:]).strip("/_-. ")
    return paths.map(labels), paths.map(rest)


def _pick(labels: list[str], role: str, asked: list[str]) -> list[tuple[str, str, str | None]]:
    """Each name as it was asked for, its label, and any metric in it. Empty if one is absent."""
    if asked:
        picks = [pick for name in asked if (pick := _find_label(labels, name))]
        return picks if len(picks) == len(asked) else []
    fitting = [label for label in labels if known.side(label) == role]
    fitting = [label for label in fitting if set(known.words(label)) & known.ACCURACY] or fitting
    if len(fitting) > 1 and role != "ood_val":
        raise InputError(
            f"Any of {listing(fitting)} could be the {role.upper()} set. Choose with {spell(role)}."
        )
    return [(label, label, None) for label in fitting if len(fitting) == 1]


def _find_label(labels: list[str], name: str) -> tuple[str, str, str | None] | None:
    """The label in a name such as "test", "test/accuracy" or "test.csv/accuracy"."""
    start, _, metric = name.rpartition("/")
    for text, named_metric in ((name, None), (start, metric)):
        for spelling in filter(None, (text, text.rpartition(".")[0])):
            loose = [label for label in labels if known.is_same(label, spelling)]
            if spelling in loose or len(loose) == 1:
                return name, spelling if spelling in loose else loose[0], named_metric
    return None


def _side(
    columns: Columns,
    role: str,
    label: str,
    rows: np.ndarray,
    metric: str | None,
    metrics: str | None,
) -> tuple[str, str, np.ndarray]:
    """A name for a label's score, its column and its rows. `metrics` may name each row's metric."""
    name = label
    if metrics is not None and columns.is_filled(metrics)[rows].any():
        cells = to_text(columns.table[metrics])
        is_column = metric is not None and bool(columns.matches(metric))
        kind = _one_of(list(cells[rows].unique()), None if is_column else metric, role, label)
        name, rows = f"{label}/{kind}", rows & (cells == kind).to_numpy(bool)
        metric = metric if is_column else None
    if metric is None:
        numeric = [other for other in columns.names if columns.is_numeric(other)]
        filled = [other for other in numeric if columns.is_filled(other)[rows].any()]
        named = [other for other in filled if known.metric_words(other)]
        unknown = (other for other in filled if known.kind(other) is None)
        scores = named or [c for c in unknown if np.nansum(columns.numbers(c).values[rows] % 1)]
        metric = _one_of(scores, None, role, label)
    column = columns.find(metric, spell(role))
    is_plain = known.key(column) in ("value", "score", "result")
    return name if is_plain else f"{name}/{column}", column, rows


def _one_of(metrics: list[str], asked: str | None, role: str, label: str) -> str:
    """The metric that was asked for, or the only one, or the only plain accuracy."""
    if not metrics:
        raise InputError(f"The rows of {label!r} hold no scores. Choose others with {spell(role)}.")
    fitting = [name for name in metrics if known.is_same(name, asked)]
    if asked is None:
        accuracies = [name for name in metrics if set(known.words(name)) <= known.ACCURACY]
        fitting = accuracies or metrics
    if len(fitting) != 1:
        raise InputError(
            f"The rows of {label!r} have the scores {listing(metrics)}. Choose one, as in "
            f"{spell(role, f'{label}/{metrics[0]}')}."
        )
    return fitting[0]
