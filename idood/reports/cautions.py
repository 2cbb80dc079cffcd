"""Signs that a cloud of models means less than it seems to."""

from collections.abc import Iterator

import numpy as np

from idood.analysis.checks import MIN_RUNS
from idood.analysis.failed import looks_constant, n_collapsed_runs
from idood.analysis.noise import apparent_size
from idood.analysis.patterns import FEW_RUNS
from idood.analysis.recommendation import validates_on_the_test_set
from idood.analysis.scores import Scores
from idood.analysis.tradeoff import TradeoffVerdict
from idood.analysis.trends import pearson
from idood.reading import spell


def cautions(
    models: Scores, kept: Scores, verdict: TradeoffVerdict, n_ood_to_explain: float | None
) -> Iterator[str]:
    """`kept` is `models` without those that the verdict set aside."""
    if (failed := verdict.set_aside).any():
        yield (
            f"{failed.sum():,} of {len(models):,} models are set aside as diverged or untrained, "
            "since they are far below the others ID."
        )
    if n_collapsed := n_collapsed_runs(models, failed):
        yield (
            f"{n_collapsed:,} of {models.n_runs:,} runs collapse before their end, so the last "
            "epoch is not among the rules."
        )
    if validates_on_the_test_set(kept):
        yield "The OOD validation scores copy the test scores, so selecting by them is the oracle."
    if not verdict.found and MIN_RUNS <= kept.n_runs < FEW_RUNS:
        yield f"With {kept.n_runs} runs, only a large trade-off can be found. Aim for 12."
    may_be_small = n_ood_to_explain and not kept.ood_scale.test_size
    if may_be_small and (size := apparent_size(kept.ood)) and size <= (n_ood_to_explain or 0):
        yield (
            f"Every OOD score is a multiple of 1/{size:,}. If the test set has only {size:,} "
            f"examples, its noise could explain this verdict: pass {spell('n_ood', size)}."
        )
    if len(kept) > 1 and 0 in (np.ptp(kept.id), np.ptp(kept.ood)):
        side = "OOD" if np.ptp(kept.id) else "ID"
        yield f"The {side} score is constant, so no correlation can be computed."
    elif (stuck := looks_constant(kept)).any():
        yield (
            f"{stuck.sum():,} models look like constant predictors, which can score well OOD by "
            "accident."
        )
    low, high = np.quantile(kept.id, [0.25, 0.75])
    poor = kept.id < low - max(3 * (high - low), kept.id_scale.point)
    if abs(pearson(kept.id, kept.ood) - pearson(kept.id[~poor], kept.ood[~poor])) >= 0.25:
        yield f"The barely trained checkpoints ({poor.sum():,}) drive the two scores' correlation."
