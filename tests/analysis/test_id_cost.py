"""The cost of choosing by ID, its controls, and the threshold's share, where the truth is known."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from idood.analysis.estimate import Estimate
from idood.analysis.gains import costs_of_choosing_by_id
from idood.analysis.threshold import explained_by_threshold, share_called_positive


def models(ood_of, seed=0, units=10):
    rng = np.random.default_rng(seed)
    quality = rng.random(units * 40)
    ood = ood_of(quality) + rng.normal(0, 0.03, len(quality))
    scores = {"id_acc": quality, "ood_acc": ood, "ood_val_acc": ood}
    return pd.DataFrame({"seed": np.arange(len(quality)) % units, **scores})


def test_the_shuffled_cost_is_the_mean_over_real_shuffles():
    table, rng = models(lambda q: 0.7 - 0.1 * q), np.random.default_rng(0)
    ood = table.sort_values("seed")["ood_acc"].to_numpy().reshape(10, 40)
    picks = rng.permuted(np.broadcast_to(ood, (4000, 10, 40)), axis=2)[..., 0]
    expected = 100 * (ood.max(axis=1) - picks).mean()
    found = costs_of_choosing_by_id(table, "seed")["cost_if_shuffled"].mean()
    assert found == pytest.approx(expected, abs=0.08)


def test_with_no_relation_there_is_always_a_cost_and_seldom_a_trade_off():
    costs = [costs_of_choosing_by_id(models(lambda q: 0.6 + 0 * q, n), "seed") for n in range(100)]
    assert min(Estimate.of(cost["cost"]).low for cost in costs) > 0
    assert sum(Estimate.of(cost["lead_over_better_half"]).high < 0 for cost in costs) <= 6


@pytest.mark.parametrize(
    ("ood_of", "sign"),
    [
        (lambda q: 0.8 - 0.3 * q, -1),
        (lambda q: 0.8 - 0.8 * abs(q - 0.8) * np.where(q > 0.8, 1.6, 1), -1),
        (lambda q: 0.4 + 0.3 * q, 1),
    ],
    ids=["falling", "falling only at the top", "rising"],
)
def test_the_lead_over_the_better_half_has_the_sign_of_the_top_of_the_line(ood_of, sign):
    cost = costs_of_choosing_by_id(models(ood_of), "seed")
    assert Estimate.of(sign * cost["lead_over_better_half"]).low > 1


@pytest.mark.parametrize(("thresholds", "separations", "share"), [(0.5, 0, 1), (0, 0.3, 0)])
def test_the_threshold_explains_all_of_a_moved_threshold_and_little_of_a_worse_ranking(
    thresholds, separations, share
):
    rng = np.random.default_rng(0)
    threshold, half_gap = rng.normal(0, thresholds + 0.001, 500), rng.normal(1, separations, 500)
    right = {"no": threshold + half_gap, "yes": half_gap - threshold}
    table = pd.DataFrame({f"ood_acc_{name}": stats.norm.cdf(z) for name, z in right.items()})
    called = share_called_positive(table, "ood", ["no", "yes"])
    assert explained_by_threshold(table.mean(axis=1), called) == pytest.approx(share, abs=0.12)
