"""Verdicts on made-up tables whose truth is known."""

import itertools

import numpy as np
import pandas as pd
import pytest

from idood.companion import method_claims as claims


def runs(slope, noise, seeds=10):
    """Each epoch gains a point ID and `slope` points OOD. The oracle is far ahead."""
    keys = itertools.product(["erm", "mixup", "label-shift-oracle"], range(seeds), range(1, 6))
    table = pd.DataFrame(keys, columns=["method", "seed", "epoch"]).assign(backbone="m")
    ood = 0.5 + slope * table["epoch"] / 100 + 0.3 * table["method"].str.endswith("oracle")
    test, validation = np.random.default_rng(0).normal(0, noise, (2, len(table)))
    return table.assign(
        id_acc=0.8 + table["epoch"] / 100, ood_acc=ood + test, ood_val_acc=ood + validation
    )


def test_the_oracle_never_counts():
    table = runs(-1, 1e-5)  # With no noise at all, the runs would be copies.
    table.loc[table["method"] == "label-shift-oracle", "id_acc"] += 0.1
    judgement = claims.judge_model(table, "m")
    assert judgement.verdict == "agrees" and "worsens by 4.0 points" in judgement.evidence


def test_a_reversal_swaps_the_domains_within_each_class():
    sizes = {"a_x": 60, "a_y": 10, "b_x": 5, "b_y": 25}
    shortcut = pd.DataFrame([[1, 0, 0, 1]], columns=[f"ood_acc_{name}" for name in sizes])
    scores = [claims.under_shift(shortcut, sizes, shift)["ood_acc"].item() for shift in (0, 0.5, 1)]
    assert scores == pytest.approx([0.85, 0.5, 0.15])


def verdicts(judgements):
    return [judgement.verdict for judgement in judgements]


@pytest.mark.parametrize(("in_accuracy", "in_auroc"), [(0.03, 0.003), (-0.03, 0.03)])
def test_balancing_is_judged_in_both_metrics(in_accuracy, in_auroc):
    table = claims.rows_of_model(runs(+1, 0.001), "m").replace({"mixup": "class-balanced"})
    is_balanced = table["method"] == "class-balanced"
    # Picking again by this score would take the first epoch of one method, and the last of ERM.
    table["id_auroc"] = table["id_acc"].mask(is_balanced, 1 - table["id_acc"])
    for split in ("ood", "ood_val"):
        table[f"{split}_auroc"] = table[f"{split}_acc"] + in_auroc * is_balanced
        table[f"{split}_acc"] += in_accuracy * is_balanced
    leads = ["agrees" if lead > 0.01 else "differs" for lead in (in_accuracy, in_auroc)]
    assert verdicts(claims.judge_balancing(table)) == ["agrees", *leads, "agrees"]


def test_drift_judges_each_metric_by_its_own_column():
    rising, falling = runs(+1, 0.002), runs(-1, 0.002)
    table = rising.copy()
    for split in ("ood", "ood_val"):
        table[f"{split}_average_acc"] = rising[f"{split}_acc"]
        table[f"{split}_worst_acc"] = falling[f"{split}_acc"]
    assert verdicts(claims.judge_drift(table)) == ["agrees", "differs", "differs", "agrees"]


@pytest.mark.parametrize(("rare_slope", "verdict"), [(-1, "agrees"), (+1, "differs")])
def test_a_reversal_falls_only_if_the_rare_groups_do(rare_slope, verdict):
    common, rare = runs(+1, 0.002)["ood_acc"], runs(rare_slope, 0.002)["ood_acc"]
    table = runs(0, 0).assign(
        ood_acc_a_x=common, ood_acc_a_y=rare, ood_acc_b_x=rare, ood_acc_b_y=common
    )
    sizes = {"a_x": 60, "a_y": 10, "b_x": 5, "b_y": 25}
    assert verdicts(claims.judge_growing_shift(table, sizes)) == [verdict, verdict]
