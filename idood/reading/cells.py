"""Reading the cells of a column as text or as numbers, however they were typed."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from idood.reading.names import FACTORS, LAST_NUMBER, STEP_IN_NAME

MISSING = {"", "-", "--", "–", "—", "?", "na", "n/a", "#n/a", "<na>", "nan", "none", "null"}
_NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
# What Python prints around a number, as in "np.float64(0.7)" or "tensor([0.7], device='cpu')".
_OPENING = r"(?:(?:[a-z]+\.)*(?:[tT]ensor|[aA]rray|float[0-9]*|u?int[0-9]*)\(\[?|\[|')"
_CLOSING = r"(?:\]?(?:, *(?:device|dtype|grad_fn|shape)=.*)?\)|\])"
# What follows a mean, as in "84.5 ± 0.3" or "84.5 (0.3)".
_SPREAD = r" *(?:(?:±|\+/?-|\$?\\pm\$?) *[0-9.,]+ *%?|\( *±? *[0-9.,]+ *%? *\))$"
_LOOKS_NUMERIC = re.compile(
    rf"{_OPENING}?[-+−]?[.,]?\d[\d.,\s]*([eE][-+]?\d+)?\s*%?({_CLOSING}|{_SPREAD})?"
)


@dataclass(frozen=True)
class Numbers:
    """`values` is NaN where a cell is missing or `unreadable`. The other two are masks."""

    values: np.ndarray
    had_percent_sign: np.ndarray
    unreadable: np.ndarray


def looks_numeric(cell: str) -> bool:
    return _LOOKS_NUMERIC.fullmatch(cell) is not None


def to_text(column: pd.Series) -> pd.Series:
    """Without surrounding space, and with "" for a missing cell."""
    if column.dtype == object:
        column = column.map(str, na_action="ignore")
    return column.astype("string[pyarrow]").fillna("").str.strip()


def plain_numbers(column: pd.Series) -> np.ndarray | None:
    """The values of a column that holds nothing but undecorated numbers and blanks."""
    if pd.api.types.is_any_real_numeric_dtype(column):
        return column.to_numpy(float, na_value=np.nan)
    text = pa.array(column if isinstance(column.dtype, pd.StringDtype) else to_text(column))
    try:
        for part in (text[:100], text):  # Arrow is slow to fail on a long column.
            numbers = pc.cast(pc.if_else(pc.equal(part, ""), None, part), pa.float64())
    except pa.ArrowInvalid:
        return None
    return np.asarray(numbers)


def to_numbers(column: pd.Series) -> Numbers:
    """Allows decimal commas, % signs, a spread and `tensor(0.9)`. Infinity is unreadable."""
    if (values := plain_numbers(column)) is not None:
        had_percent_sign, is_present = np.zeros(len(column), bool), ~np.isnan(values)
    else:
        text = to_text(column)
        is_present = ~text.str.lower().isin(MISSING).to_numpy(bool)
        had_percent_sign = text.str.contains("%", regex=False).to_numpy(bool)
        text = _undecorated(text).str.replace(",", ".")
        readable = text.where(text.str.fullmatch(_NUMBER))
        values = readable.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)
    is_finite = np.isfinite(values)
    return Numbers(np.where(is_finite, values, np.nan), had_percent_sign, is_present & ~is_finite)


def _undecorated(text: pd.Series) -> pd.Series:
    """Without thousands' marks too, where a cell such as "1,068.5" shows which those are."""
    text = text.str.normalize("NFKC").str.replace(
        f"^{_OPENING}(.*?){_CLOSING}?$", r"\1", regex=True
    )
    text = text.str.replace(f"([0-9% ]){_SPREAD}", r"\1", regex=True)
    text = text.str.replace(r"[%\s]", "", regex=True).str.replace("−", "-")
    for mark, point in ((",", "."), (".", ",")):
        grouped = f"-?[1-9][0-9]{{0,2}}(?:[{mark}][0-9]{{3}})+"
        are_grouped = text.str.fullmatch(f"{grouped}(?:[{point}][0-9]+)?")
        has_both = are_grouped & text.str.contains(point, regex=False)
        if has_both.any() and (are_grouped == text.str.contains(mark, regex=False)).all():
            return text.str.replace(mark, "", regex=False)
    return text


def is_thousands_or_decimals(column: pd.Series) -> bool:
    """Whether it has commas, and each could as well mark thousands as decimals, as in "1,250"."""
    text = to_text(column)
    text = _undecorated(text[text.str.contains(",", regex=False)])
    text = text[text.str.contains(",", regex=False)]
    return not text.empty and bool(text.str.fullmatch(r"-?[1-9][0-9]{0,2}(,[0-9]{3})+").all())


def to_steps(column: pd.Series) -> np.ndarray:
    """As `to_numbers`, but also reads "12,000", "12k", "checkpoint-500" and times."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return column.rank(method="dense").to_numpy(float)
    if pd.api.types.is_any_real_numeric_dtype(column):
        return to_numbers(column).values
    codes, cells = pd.factorize(to_text(column))
    text = pd.Series(cells)
    has_thousands = text.str.fullmatch("[1-9][0-9]{0,2}(?:[,.' \u00a0\u202f][0-9]{3})+")
    if has_thousands.any() and (has_thousands | text.str.fullmatch("(?:0?|[1-9][0-9]{1,2})")).all():
        text = text.str.replace("[^0-9]", "", regex=True)
    values = to_numbers(text).values
    if np.isnan(values).all() or text.str.fullmatch(r"(?i)[\d.]+[kmb]").any():
        found = text.str.extract(STEP_IN_NAME.pattern)[[1, 2]]
        if found[1].isna().all():
            found = text.str.extract(LAST_NUMBER.pattern)
        factors = found.iloc[:, 1].str.lower().map(FACTORS)
        values = to_numbers(found.iloc[:, 0]).values * factors.astype(float).fillna(1).to_numpy()
    return values[codes]
