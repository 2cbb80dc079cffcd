"""How often the audit's 95% intervals hold the true value, over repeats of a simulated sweep."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from idood.analysis.checks import ACROSS_SETTINGS
from idood.analysis.recommendation import outcomes, rules_for
from idood.analysis.scores import Scores
from idood.analysis.selection import BEST_ID
from idood.analysis.tradeoff import tradeoff_verdict
from idood.analysis.worlds import WORLDS, simulate_sweep

HEADLINE = "the drop that a yes reports"
MIN_REPEATS = 20  # Of a quantity, for its mean to stand for the truth.
_COLUMNS = ["family", "quantity", "estimate", "scale", "low", "high"]


def coverage(kind: str, seeds: Iterable[int]) -> pd.DataFrame:
    """For each family of intervals, how many were `given` and how many `covered` the truth.

    The truth is a quantity's mean over the repeats; for a line, its mean slope times the sweep's
    own range. Intervals over runs hold for the given settings and test set, so those stay fixed.
    """
    world = WORLDS[kind]
    rows: list[tuple[object, ...]] = []
    for seed in seeds:
        table = simulate_sweep(kind, seed=seed, shared_seed=0, validated=True)
        rows += _intervals(table, across_settings=False)
        if world.seeds > 1:
            rows += _intervals(simulate_sweep(kind, seed=seed), across_settings=True)
    found = pd.DataFrame(rows, columns=_COLUMNS)
    slopes = (found["estimate"] / found["scale"]).where(found["family"] != HEADLINE)
    truth = slopes.groupby(found["quantity"]).transform("mean") * found["scale"]
    repeats = slopes.groupby(found["quantity"]).transform("count")
    is_judged = found["low"].notna() & (repeats >= MIN_REPEATS)
    is_covered = truth.between(found["low"] - 1e-12, found["high"] + 1e-12)[is_judged]
    return is_covered.groupby(found["family"]).agg(given="size", covered="sum")


def _intervals(table: pd.DataFrame, *, across_settings: bool) -> Iterator[tuple[object, ...]]:
    models, missing = Scores.from_table(table), (np.nan, np.nan)
    verdict = tradeoff_verdict(models)
    for check in verdict.checks:
        if (check.scope == ACROSS_SETTINGS) != across_settings:
            continue
        scale = 1 if np.isnan(check.id_range) else check.id_range
        # "All models" are other models, with another true line, if more of them were set aside.
        name = f"{check.scope}, {check.where}, without {verdict.set_aside.sum()}"
        quantity = (name, check.drop.mean, scale)
        yield f"a drop {check.scope}", *quantity, *(check.drop.interval or missing)
        if verdict.found[:1] == (check,):
            yield HEADLINE, *quantity, *check.simultaneous_interval
    if across_settings or models.has_one_model_per_run:
        return
    for rule, found in outcomes(models, rules_for(models), within_runs=True).items():
        ood, gain = found.ood, found.gain
        yield "a rule's OOD score", f"{rule}, score", ood.mean, 1, ood.low, ood.high
        if rule != BEST_ID.name:
            yield f"the gain of: {rule}", f"{rule}, gain", gain.mean, 1, gain.low, gain.high
