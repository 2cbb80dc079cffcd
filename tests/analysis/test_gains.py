"""The comparison's statistics, against SciPy, plain enumeration and worlds with a known answer."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from idood.analysis import comparison_rates
from idood.analysis.comparison_rates import contrasts
from idood.analysis.comparison_worlds import WORLDS, Side, World
from idood.analysis.contrast import contrast
from idood.analysis.gains import method_gain
from idood.analysis.noise import Scale
from idood.analysis.recommendation import rules_for
from idood.analysis.scores import Scores


def scores(id_score, ood, ood_val=np.nan):
    """From arrays with the axes (run, epoch)."""
    id_score, ood = np.broadcast_arrays(id_score, ood)
    run, epoch = np.indices(ood.shape)
    columns = {"run": run, "epoch": epoch, "id_acc": id_score, "ood_acc": ood}
    table = pd.DataFrame({name: values.ravel() for name, values in columns.items()})
    return Scores.from_table(table.assign(ood_val_acc=ood_val))


def between(baseline, method, *, paired=False, ood_size=None, n_comparisons=1):
    shifted = pd.DataFrame(method.columns).assign(
        run=method.run + (0 if paired else baseline.n_runs)
    )
    models = Scores.from_table(pd.concat([pd.DataFrame(baseline.columns), shifted]))
    is_method = np.arange(len(models)) >= len(baseline)
    models = replace(models, ood_scale=Scale(test_size=ood_size))
    return contrast(models, ~is_method, is_method, n_comparisons=n_comparisons)


def by_rule(baseline, method, paired):
    rules = rules_for(baseline)
    return {rule.name: method_gain(rule, baseline, method, paired=paired) for rule in rules}


def test_rule_gains_are_scipys_t_intervals():
    x, y, u, v = np.random.default_rng(0).uniform(0.6, 0.9, (4, 7, 5))
    ours, theirs = v[range(7), u.argmax(axis=1)], y[range(7), x.argmax(axis=1)]
    paired = by_rule(scores(x, y), scores(u, v), paired=True)
    assert paired["best ID"].gain.interval == pytest.approx(
        tuple(stats.ttest_rel(ours, theirs).confidence_interval())
    )
    assert paired["last epoch"].gain.mean == pytest.approx((v - y)[:, -1].mean())
    assert paired["oracle"].gain.mean == pytest.approx((v.max(axis=1) - y.max(axis=1)).mean())
    assert paired["random pick"].gain.mean == pytest.approx((v - y).mean())
    assert "best OOD validation" not in paired and paired["oracle"].equal_choice is None

    apart = by_rule(scores(x, y), scores(u[:4], v[:4]), paired=False)["best ID"].gain
    welch = stats.ttest_ind(ours[:4], theirs, equal_var=False)
    assert apart.mean / apart.error == pytest.approx(welch.statistic)
    assert apart.degrees_of_freedom == 3 < welch.df


def test_equal_choice_is_the_mean_over_all_subsets_ties_included():
    rng = np.random.default_rng(1)
    long_id, long_ood = rng.integers(80, 84, (3, 7)) / 100, rng.uniform(0.5, 0.7, (3, 7))
    short_id, short_ood = rng.uniform(0.5, 0.7, (2, 3, 3))
    picks = [
        ood[subset][x[subset] == x[subset].max()].mean()
        for x, ood in zip(long_id, long_ood, strict=True)
        for subset in map(list, itertools.combinations(range(7), 3))
    ]
    expected = np.mean(picks) - short_ood[range(3), short_id.argmax(axis=1)].mean()
    long, short = scores(long_id, long_ood), scores(short_id, short_ood)
    assert by_rule(short, long, True)["best ID"].equal_choice.mean == pytest.approx(expected)
    assert by_rule(long, short, False)["best ID"].equal_choice.mean == pytest.approx(-expected)


def test_more_checkpoints_raise_the_oracle_but_not_the_front_or_an_equal_choice():
    world = World(baseline=Side(runs=300, epochs=4), method=Side(runs=300, epochs=60), n_ood=300)
    (found,) = contrasts(replace(world, front=lambda x: 0 * x + 0.6), 0)
    oracle = found.rules["oracle"]
    assert oracle.gain.mean > 0.03
    assert abs(oracle.equal_choice.mean) < 0.005 and abs(found.matched.gain) < 0.005


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("paired", [False, True])
def test_a_line_and_its_copy_differ_by_their_offset_where_they_overlap(seed, paired):
    rng = np.random.default_rng(seed)
    slope, offset = rng.uniform(-2, 2), rng.uniform(-0.05, 0.05)
    x = np.tile(np.linspace(0.7, 0.8, 6), (4, 1))
    further = x + 0.05
    found = between(
        scores(x, 0.5 + slope * (x - 0.75)),
        scores(further, 0.5 + slope * (further - 0.75) + offset),
        paired=paired,
    )
    assert found.matched.gain == pytest.approx(offset)
    assert found.share_outside == 0.5 and found.paired == paired


def test_at_equal_id_scores_the_paired_interval_is_the_paired_t_interval():
    x = np.tile(np.linspace(0.7, 0.8, 5), (8, 1))
    y, v = np.random.default_rng(2).normal(0.6, 0.02, (2, 8, 5))
    expected = stats.ttest_rel(v.mean(axis=1), y.mean(axis=1)).confidence_interval()
    found = between(scores(x, y), scores(x, v), paired=True)
    assert found.matched.interval() == pytest.approx(tuple(expected))
    # The jackknife of a mean is its usual standard error.
    (bound, _) = between(scores(x, y), scores(x, v)).matched.bounds
    welch = stats.ttest_ind(v.mean(axis=1), y.mean(axis=1), equal_var=False)
    assert bound.mean / bound.error == pytest.approx(welch.statistic)


def test_a_hole_in_the_baselines_range_is_not_bridged():
    x = np.tile([0.70, 0.71, 0.82, 0.83], (4, 1))
    found = between(scores(x, x), scores(np.full((4, 2), 0.76), 0.9))
    assert (found.answer.name, found.matched.interval(), found.share_outside) == (
        "no overlap",
        None,
        1,
    )


def test_two_runs_give_a_gain_but_no_interval():
    x = np.tile([0.7, 0.71, 0.72], (2, 1))
    found = between(scores(x, x), scores(x, x + 0.2))
    assert (found.answer.name, found.answer.doubt) == ("inconclusive", "too few runs")
    assert found.matched.gain == pytest.approx(0.2) and found.matched.interval() is None
    assert all(rule.gain.interval is None for rule in found.rules.values())


def test_a_claim_must_outlast_other_comparisons_and_a_small_test_set():
    x = np.tile([0.7, 0.71, 0.72], (6, 1))
    lifts = np.array([[0.5], [1], [1.5], [2.5], [3], [3.5]]) / 100
    sides = scores(x, x), scores(x, x + lifts)
    found = between(*sides, paired=True)
    assert found.answer.name == "above"
    assert between(*sides[::-1], paired=True).answer.name == "below"
    assert between(*sides, paired=True, n_comparisons=20).answer.doubt == "borderline"
    size = found.answer.min_test_size
    assert between(*sides, paired=True, ood_size=size).answer.name == "above"
    assert between(*sides, paired=True, ood_size=size - 1).answer.doubt == "test set luck"


@pytest.mark.parametrize(
    "name",
    [
        "further along, ID set of 200",
        "only noise overlaps",
        "only the end of an arc overlaps",
        "only noise overlaps, 30 pairs of 2 epochs",
    ],
)
def test_noise_in_id_scores_biases_the_match_and_the_interval_allows_for_it(name):
    found = [contrasts(WORLDS[name], seed)[0] for seed in range(20)]
    assert abs(np.mean([result.matched.gain for result in found])) > 0.01
    assert sum(result.answer.name in ("above", "below") for result in found) <= 1
    assert sum(result.answer.doubt == "ID noise" for result in found) >= 10


@pytest.mark.parametrize(
    "name",
    ["further along an arc", "a fifth of runs diverge", "further along, paired on 10 backbones"],
)
def test_error_rates_in_brief(name, monkeypatch):
    monkeypatch.setattr(comparison_rates, "MANY_RUNS", 2_000)
    without = comparison_rates.measure(WORLDS[name], range(40))
    assert without.wrong <= 0.05 and min(without.coverage.values()) >= 0.85
    with_gain = [contrasts(replace(WORLDS[name], gain=0.04), seed)[0] for seed in range(15)]
    assert sum(result.answer.name == "above" for result in with_gain) >= 13
