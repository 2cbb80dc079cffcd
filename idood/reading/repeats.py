"""Rows that are no new evidence: summaries, copies of a run, and steps that were logged again."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from idood.reading.cells import looks_numeric, plain_numbers, to_text
from idood.reading.columns import Columns, combine, count, first_rows
from idood.reading.log import Remarks
from idood.reading.options import spell

MIN_TO_MATCH = 3  # Distinct scores that two runs of one length must share for it not to be chance.
NAMED_AS_COPY = r"(?i)(?:^|[-_./ ])(?:copy|backup|bak|old|\(\d+\))(?:$|[-_./ \d])"
_SPREADS = (
    r"(grand )?totals?|count|st ?d(ev)?|std\.? (dev|err)\w*|standard (deviation|error)|sd|sem|"
    r"variance|(\d+ ?%? ?)?ci( ?\d+ ?%?)?|\d+ ?% confidence interval|(mean|avg) ?(±|\+/-) ?(std|sd)"
)
_MEANS = ("mean", "average", "avg", "overall")
_STATISTICS: dict[str, Callable[[np.ndarray], Any]] = {
    **dict.fromkeys([*_MEANS, "all"], np.mean),
    **dict.fromkeys(["min", "minimum", "worst"], np.min),
    **dict.fromkeys(["max", "maximum", "best"], np.max),
    **{f"{n}%": partial(np.percentile, q=n) for n in (25, 50, 75)},
    "median": np.median,
    "sum": np.sum,
    "range": np.ptp,
    "se": lambda values: np.std(values, ddof=1) / np.sqrt(len(values)),
}


def summary_rows(
    columns: Columns, labels: list[str], scores: list[str], runs: list[str]
) -> tuple[np.ndarray, Remarks]:
    """Marks the rows such as "Mean", but not a model whose setting has that name.

    `runs` are the columns that the user named as such, which settles any doubt about them.
    """
    is_summary, warnings = np.zeros(len(columns), bool), []
    for name in labels:
        if plain_numbers(columns.table[name]) is not None:
            continue
        codes = columns.codes(name)
        first = first_rows(codes)
        words = to_text(columns.table[name].iloc[first]).str.lower().str.rstrip(".:")
        is_spread = words.str.fullmatch(f"(?:{_SPREADS})").to_numpy(bool)
        is_statistic = is_spread | words.isin(_STATISTICS).to_numpy(bool)
        if not is_statistic.any() or is_statistic.all():
            continue
        # "SD" and "count" could be methods, which would seldom come after all the other labels.
        is_closing = first > first[~is_statistic].max()
        is_among_numbers = all(looks_numeric(word) for word in words[~is_statistic][:100] if word)
        for code in np.flatnonzero(is_statistic):
            word, row = words.iloc[code], first[code]
            above = np.flatnonzero(~is_statistic[codes[:row]])
            is_mean = word in _MEANS
            has_gap = any(
                columns.is_filled(c)[above].all() > columns.is_filled(c)[row] for c in labels
            )
            if (
                (is_among_numbers and (is_mean or is_spread[code]))
                or (is_closing[code] and (has_gap or (is_spread & is_closing).any()))
                or _sums_up(columns, scores, word, row, above)
            ):
                is_summary |= codes == code
            elif is_mean and is_closing[code] and (codes == code).sum() == 1 and name not in runs:
                warnings.append(
                    f"The row {word!r} is kept as a model, since it is not the mean of the rows "
                    f"above. If it is a model, pass {spell('run', name)}. If not, remove it."
                )
    left_out = {"summary row, such as a mean": int(is_summary.sum())}
    return is_summary, Remarks([], warnings, left_out)


def _sums_up(columns: Columns, scores: list[str], word: str, row: int, above: np.ndarray) -> bool:
    """Whether the row's scores are that statistic of the rows above, to their last decimal."""
    matches = []
    for values in (columns.numbers(name).values for name in scores):
        earlier = values[above][~np.isnan(values[above])]
        if word in _STATISTICS and len(earlier) > 1 and not np.isnan(values[row]):
            rounding = 0.5 * (_last_place(values[row : row + 1]) + _last_place(earlier))
            matches.append(abs(_STATISTICS[word](earlier) - values[row]) <= rounding)
    return bool(matches) and all(matches)


def _last_place(values: np.ndarray) -> float:
    """The value of the last decimal that is used: 0.01 for 0.25."""
    return next((10.0**-n for n in range(9) if (values.round(n) == values).all()), 1e-9)


def fingerprints(*arrays: np.ndarray) -> np.ndarray:
    """A number for each row, which is the same for rows that agree in all the arrays."""
    return pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(arrays))), index=False).to_numpy()


def originals(
    unit: np.ndarray, rows: np.ndarray, scores: np.ndarray, is_named_as_copy: np.ndarray | bool
) -> np.ndarray:
    """For each file or run, the longest that holds all of its rows, which may be itself.

    `rows` and `scores` are fingerprints. Equal scores may be chance unless they vary.
    """
    length, itself = np.bincount(unit), np.arange(count(unit))
    ranking = np.argsort(is_named_as_copy - 2 * length, kind="stable")
    first_holder = pd.Series(np.argsort(ranking)[unit]).groupby(rows, sort=False).transform("min")
    original = ranking[first_holder.groupby(unit).max()]
    if (original == itself).all():
        return original
    is_held = pd.Series(fingerprints(original[unit], rows)).isin(fingerprints(unit, rows))
    n_distinct = pd.Series(scores).groupby(unit).nunique().to_numpy()
    is_sure = (n_distinct >= MIN_TO_MATCH) | is_named_as_copy
    is_sure |= (length < length[original]) & (n_distinct[original] > 1)
    return np.where(is_sure & is_held.groupby(unit).all(), original, itself)


def copied_files(
    columns: Columns, origin: str, models: np.ndarray, table: pd.DataFrame
) -> np.ndarray:
    """Marks the rows of files that another file holds too, such as a backup or a best.json."""
    file, scores = columns.codes(origin), fingerprints(*table.to_numpy().T[:2])
    paths, length = columns.table[origin].iloc[first_rows(file)], np.bincount(file)
    is_named = paths.str.contains(NAMED_AS_COPY).to_numpy(bool)
    is_copy = originals(file, fingerprints(scores, models), scores, is_named) != np.arange(
        len(paths)
    )
    # TensorBoard's add_hparams writes one row into a subfolder of its run.
    is_nested = paths.str.rpartition("/")[0].isin(paths[length > 1]).to_numpy(bool)
    return (is_copy | (is_nested & (length == 1) & (origin == "run")))[file]


def merge_copied_runs(
    run: np.ndarray, test_set: np.ndarray, step: np.ndarray, scores: np.ndarray
) -> np.ndarray:
    """Each row's run, where a run that repeats another, or a part of it, is that other run."""
    if count(run) == len(run):
        return run
    return originals(run, fingerprints(scores, test_set, step), scores, False)[run]


def copied_rows(checkpoint: np.ndarray, has_step: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Without a step, equal scores may be a plateau, unless no checkpoint has any others."""
    if count(checkpoint) == len(checkpoint):
        return np.zeros(len(checkpoint), bool)
    is_copy = pd.Series(fingerprints(checkpoint, scores)).duplicated().to_numpy()
    return is_copy & (has_step | ((~is_copy).sum() == count(checkpoint)))


def pasted_rows(rows: np.ndarray) -> np.ndarray:
    """Unnamed rows that are equal may be ties. They are copies if the whole table is repeated."""
    codes = pd.factorize(rows)[0]
    times = np.gcd.reduce(np.bincount(codes))
    if times == 1 or count(codes) < MIN_TO_MATCH:
        return np.zeros(len(rows), bool)
    return pd.Series(codes).groupby(codes).cumcount().to_numpy() % times > 0


def logged_again(trajectory: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Marks the earlier of two rows for one step, in a log that steps back but not to its start."""
    place = combine(trajectory, pd.factorize(step, use_na_sentinel=False)[0])
    if count(place) == len(place):
        return np.zeros(len(place), bool)
    steps = pd.Series(step).groupby(trajectory)
    change = steps.diff()
    is_other = (change == 0) | (change.notna() & (step == steps.transform("min")))
    is_resumed = ~is_other.groupby(trajectory).transform("any").to_numpy() & ~np.isnan(step)
    return is_resumed & pd.Series(place).duplicated(keep="last").to_numpy()
