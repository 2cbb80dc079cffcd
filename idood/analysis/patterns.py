"""Naming the shape of a pooled cloud of models, by the first rule in `pattern_name` that applies.

The cloud includes failed models and ignores runs, so it can be "increasing" while there is a
trade-off within runs.
"""

from dataclasses import replace

import numpy as np

from idood.analysis.checks import ACROSS_RUNS, ALL_MODELS
from idood.analysis.scores import Scores
from idood.analysis.tradeoff import TradeoffVerdict
from idood.analysis.trends import pearson, span

MIN_MODELS = 8
FEW_RUNS = 8


def pattern_name(models: Scores, tradeoff: TradeoffVerdict, rho: float, *, same_scale: bool) -> str:
    """`rho` is Spearman's correlation. With `same_scale`, ID and OOD scores can be compared."""
    id_point, ood_point = models.id_scale.point, models.ood_scale.point
    width, height = span(models.id) / id_point, span(models.ood) / ood_point
    if len(models) < MIN_MODELS or width == height == 0:
        return "too little evidence"
    rho = np.nan_to_num(rho)
    has_tradeoff = tradeoff.answer == "yes"
    # With few runs nothing can be shown beyond noise, so the name only describes what is there.
    is_untestable = models.n_runs < FEW_RUNS
    only_falls = rho <= -0.3 and pearson(models.id, models.ood) <= -0.3
    if (has_tradeoff or is_untestable) and not only_falls and _has_hump(models, 2 * ood_point):
        return "rising then falling"
    id_noise = replace(models.id_scale, test_size=tradeoff.n_id).noise(models.id)
    is_narrow = width < max(3, 4.5 * id_noise / id_point)
    if is_narrow and height > 3 * width and abs(rho) < 0.7 and not has_tradeoff:
        return "vertical"
    gap = (np.quantile(models.id, 0.95) - np.quantile(models.ood, 0.95)) / id_point
    if same_scale and height < width / 4 and gap > 15 and not has_tradeoff:
        return "low horizontal"
    if abs(rho) < 0.3:
        return "no trend"
    is_clear = abs(rho) >= 0.7 or _pooled_slope_is_significant(tradeoff)
    if is_untestable or is_clear or (has_tradeoff and rho < 0):
        return "increasing" if rho > 0 else "decreasing"
    return "too little evidence"


def _pooled_slope_is_significant(tradeoff: TradeoffVerdict) -> bool:
    """Whether the line through all models clearly rises, or clearly falls."""
    return any(
        check.drop.p_value < 0.05 or check.drop.p_value > 0.95
        for check in tradeoff.checks
        if check.where == ALL_MODELS and check.scope == ACROSS_RUNS
    )


def _has_hump(models: Scores, height: float) -> bool:
    """Whether, in bins of ID score that narrow towards both ends, the OOD mean peaks inside."""
    ordered = models.ood[np.argsort(models.id, kind="stable")]
    cuts = np.array([0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97, 0.99]) * len(ordered)
    smallest_bin = min(MIN_MODELS, max(3, len(ordered) // 6))
    edges = [0]
    for cut in cuts.round().astype(int):
        if cut - edges[-1] >= smallest_bin and len(ordered) - cut >= smallest_bin:
            edges.append(cut)
    bins = np.split(ordered, edges[1:])
    means = np.array([values.mean() for values in bins])
    variances = np.array([values.var(ddof=1) / len(values) for values in bins])
    peak = means.argmax()
    noise = 2.5 * np.sqrt(variances + variances[peak])
    is_lower = means[peak] - means > np.maximum(height, noise)
    return bool(is_lower[:peak].any() and is_lower[peak:].any())
