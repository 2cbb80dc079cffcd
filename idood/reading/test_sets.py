"""Telling settings from test sets. Pooled, an easy and a hard test set can draw any line."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from idood.reading import names as known
from idood.reading.columns import combine, count, determines, first_rows, listing
from idood.reading.design import Design
from idood.reading.log import Remarks
from idood.reading.options import question, spell
from idood.reading.own_results import as_trained
from idood.reading.paths import PART, STEM, crossed_parts, without_seeds
from idood.reading.scores import stated
from idood.reading.sweep import MAX_PANELS, Sweep

_UNKNOWN = (None, "level", "origin", "name", "bookkeeping")  # The kinds that may hide test sets.


def find_test_sets(design: Design) -> tuple[Design, list[str], bool, Remarks]:
    """Also gives the columns that make panels, and whether those panels may be pooled."""
    design = _with_stems(design)
    columns, kinds, log = design.columns, design.kinds, design.log
    group = stated("group", columns, log, design.options) or []
    named = [name for name in log.test_sets if name in kinds] + design.varying("test set")
    named = columns.needed(sorted(dict.fromkeys(named), key=lambda name: name not in group))
    missing = [name for name in named if name not in group]
    design = replace(design, test_sets=[*missing, *group])
    if missing and "group" in design.options and not group:
        warning = (
            f"Rows that differ in {listing(missing)} are pooled, as asked. If their test sets "
            "differ, that alone can make or hide a trade-off."
        )
        return design, [], True, Remarks(warnings=[warning])
    note = (
        f"Each value of {listing(missing)} is taken for another test set, and has its own panel. "
        f"If all share their test sets, pass {spell('group', '')}."
    )
    # A column of unknown role that makes panels may hold different test sets too.
    unknown = [name for name in group if kinds.get(name, "score") in _UNKNOWN]
    unknown += [name for name in group if _holds_datasets(design, name, columns.combined([]))]
    may_pool = count(columns.combined(named + unknown)) == 1
    return design, [*missing, *group], may_pool, Remarks([note] if missing else [])


def _labels(design: Design, name: str, test_set: np.ndarray) -> list[list[str]]:
    """The column's distinct values within each test set."""
    rows = first_rows(design.columns.combined([name], test_set))
    labels = design.columns.table[name].iloc[rows].map(str)
    return [list(cells) for _, cells in labels.groupby(test_set[rows])]


def _holds_datasets(design: Design, name: str, test_set: np.ndarray) -> bool:
    if design.log.is_complete or design.columns.n_values(name) > MAX_PANELS:
        return False
    return any(known.are_datasets(name, cells) for cells in _labels(design, name, test_set))


def _with_stems(design: Design) -> Design:
    """A name such as "erm_oslo_seed3" also gets columns for its stem and the stem's parts."""
    columns, kinds, stems = design.columns, dict(design.kinds), {}
    for name in design.varying("origin", "level", "run", "name", "model", "setting"):
        is_path = kinds[name] not in ("model", "setting")
        if (stem := without_seeds(columns, name, counts=is_path)) is not None:
            stems[name + STEM] = stem
            kinds[name + STEM] = "level" if is_path else "setting"
            if kinds[name] == "origin" and "level" in design.kinds.values():
                kinds[name + STEM] = "bookkeeping"  # Its levels say the same.
            elif is_path:
                parts = {f"{name}{PART}{n}": part for n, part in crossed_parts(stem).items()}
                stems, kinds = stems | parts, kinds | dict.fromkeys(parts, "level")
    design = replace(design, columns=columns.assign(stems), kinds=kinds)
    for name in design.given("setting"):
        name += STEM if name + STEM in kinds else ""
        if kinds.get(name, "score") in _UNKNOWN and kinds[name] != "origin":
            kinds[name] = "setting"
    return design


def find_settings(design: Design, run: np.ndarray, key: list[str]) -> tuple[list[str], np.ndarray]:
    """The columns that tell settings apart, and a number for each row's setting."""
    columns = as_trained(design.columns) if design.log.is_study else design.columns
    has_seeds = bool(design.varying("seed")) or any(name.endswith(STEM) for name in design.kinds)
    candidates = design.varying("setting", "model", "name", "run", "level", None)
    candidates += [name for name in key if name in design.kinds and design.kinds[name] != "seed"]
    found = []
    for name in dict.fromkeys(candidates):
        kind, is_numeric = design.kinds[name], columns.is_numeric(name)
        # Numbered runs, folders and folds are repeats, as seeds are.
        is_repeat = is_numeric and (kind in ("level", "run") or known.key(name) == "fold")
        if is_repeat or name + STEM in design.kinds or name in design.test_sets:
            continue
        if not determines(run, columns.codes(name)):
            continue
        n_values, is_saved = columns.n_values(name), name in design.log.settings
        is_known = kind == "setting" and (is_saved or columns.is_filled(name).all())
        if name in key or kind == "level" or is_known:
            # Text that differs in every run only names the run.
            is_setting = n_values < count(run) or (kind == "setting" and is_numeric)
        else:  # An unknown column of numbers may be another score.
            is_setting = has_seeds and n_values <= count(run) / 2 and (is_saved or not is_numeric)
        found += [name] if is_setting else []
    return found, columns.combined(found, design.test_set) if found or has_seeds else run


def ask_about_test_sets(design: Design, sweep: Sweep, run: np.ndarray, naming: list[str]) -> None:
    """Stop at a column of unknown role whose values may be different test sets.

    Some test sets cannot be told from methods, and pass: unfamiliar values under a known name such
    as `config`, and under an unknown name, values with similar scores or one unrelated run each.
    """
    if "group" in design.options and not sweep.roles.group:
        return
    columns, kinds = design.columns, design.kinds
    unknown = [name for name in design.varying(None, "name", "bookkeeping") if name in naming]
    unknown = list(filter(design.repeats, unknown))
    if not design.log.is_complete:
        unknown += [name for name in design.varying(None) if determines(run, columns.codes(name))]
        unknown += design.varying("level") or design.varying("origin")
    settled = design.given("run") + [name for name in kinds if name + STEM in kinds]
    settled += [name.rpartition(PART)[0] + STEM for name in kinds if PART in name]
    unknown = [name for name in dict.fromkeys(unknown) if name not in settled]
    # Methods and models may differ widely in their scores, so only their values can raise a doubt.
    misnamed = [
        name
        for name in design.varying("setting", "model", "seed", "run")
        if name not in settled and _holds_datasets(design, name, design.test_set)
        if name in naming or determines(run, columns.codes(name))
    ]
    settings = design.number(
        [name + STEM * (name + STEM in kinds) for name in design.given("setting")]
    )
    has_one_seed = "seed" in kinds.values() and not design.varying("seed")
    for name in misnamed + unknown:
        if columns.n_values(name) > MAX_PANELS or determines(settings, columns.codes(name)):
            continue
        labels = _labels(design, name, design.test_set)
        words = {word for cells in labels for own in known.telling_words(cells) for word in own}
        values = list(dict.fromkeys(cell for cells in labels for cell in cells))
        is_suspect = known.plain_words(name) & known.MAYBE_TEST_SET
        if columns.is_numeric(name):  # Numbers may be test sets only if they simply count.
            gaps = np.diff(np.unique(columns.numbers(name).values))
            is_possible = bool(is_suspect) or (len(gaps) > 1 and bool((gaps == 1).all()))
        else:
            is_possible = not known.are_settings(values)
        # A column with one run for each value may only name the runs, unless they share a seed.
        is_no_run = bool(is_suspect) or (has_one_seed and kinds[name] is None and name in naming)
        points = (sweep.table[key] / metric.point for key, metric in sweep.metrics.items())
        chances = (_chance_of_shift(design, name, unknown, run, score) for score in points)
        is_place = len(words & (known.DATASETS | known.SPLITS)) > 1 or (is_suspect and words)
        if is_place or name in misnamed:
            reason = "may say where a model was tested"
        elif is_possible and any(is_no_run if p is None else p < 0.01 for p in chances):
            reason = "differ widely in their scores"
        else:
            continue
        raise question(
            f"The values of {name!r} ({listing(values[:4])}{', …' * (len(values) > 4)}) {reason}. "
            "Pooling different test sets can make or hide a trade-off.",
            {
                "they are different test sets": spell("group", name),
                "they are settings that share their test sets": spell("setting", name),
            },
        )


def _chance_of_shift(
    design: Design, name: str, unknown: list[str], run: np.ndarray, points: pd.Series
) -> float | None:
    """The F-test's p-value for the column, among runs that are otherwise alike.

    It is 1 unless the column explains most of their variance and moves the score by two points,
    and None if it does so but there are no repeated runs to test it against.
    """
    columns, codes = design.columns, design.columns.codes(name)
    unit = combine(run, codes)
    first, cell = first_rows(unit), design.number(design.varying("model"))
    others = [other for other in unknown if not determines(columns.codes(other), codes)]
    for other in design.varying("setting") + others:
        finer = columns.combined([other], cell)
        if determines(unit, finer) and count(finer) <= len(first) / 2:
            cell = finer
    means = points.groupby(unit).mean()
    residuals = means - means.groupby(cell[first]).transform("mean")
    effects = residuals.groupby(codes[first]).transform("mean")
    n_effects = columns.n_values(name) - 1
    n_left = means.count() - count(cell) - n_effects
    explained, left = (effects**2).sum(), ((residuals - effects) ** 2).sum()
    if explained < left or not effects.max() - effects.min() >= 2:
        return 1
    if n_left < 1:
        return None
    return float(fdtrc(n_effects, n_left, explained / n_effects / (left / n_left))) if left else 0
