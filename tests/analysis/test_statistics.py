import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import idood
from idood.analysis import checks, noise, trends
from idood.analysis.recommendation import outcomes, rules_for
from idood.analysis.scores import Scores, rank_by
from idood.analysis.worlds import simulate_sweep

seeds = st.integers(0, 10_000)


def within_runs(table):
    models = Scores.from_table(table)
    return outcomes(models, rules_for(models), within_runs=True)


def rough(seed):
    """Uneven runs with many ties."""
    table = simulate_sweep("unrelated random walks", runs=7, epochs=9, test_size=100, seed=seed)
    return table.sample(frac=0.8, random_state=seed)


@given(seeds)
def test_headline_numbers_equal_scipy_and_pandas(seed):
    table = rough(seed)
    x, y = table["id_acc"], table["ood_acc"]
    found = idood.audit(table).to_dict()
    per_run = [
        stats.spearmanr(rows["id_acc"], rows["ood_acc"])[0]
        for _, rows in table.groupby("run")
        if len(rows) >= 3 and rows[["id_acc", "ood_acc"]].nunique().min() > 1
    ]
    line = stats.linregress(stats.norm.ppf(x), stats.norm.ppf(y))
    assert (found["n_models"], found["n_runs"]) == (len(table), table["run"].nunique())
    assert found["pearson"] == pytest.approx(stats.pearsonr(x, y)[0])
    assert found["spearman"] == pytest.approx(stats.spearmanr(x, y)[0])
    assert found["within_run_spearman"] == pytest.approx(np.mean(per_run))
    assert found["regret"] == pytest.approx(y.max() - y[x == x.max()].mean())
    assert found["probit_line"]["slope"] == pytest.approx(line.slope)
    assert found["probit_line"]["intercept"] == pytest.approx(line.intercept)


@given(seeds)
def test_pareto_front_equals_brute_force(seed):
    models = Scores.from_table(rough(seed))
    points = set(zip(models.id, models.ood, strict=True))
    expected = {
        p for p in points if not any(q != p and q[0] >= p[0] and q[1] >= p[1] for q in points)
    }
    front = trends.pareto_front(models.id, models.ood)
    assert sorted(zip(models.id[front], models.ood[front], strict=True)) == sorted(expected)


@given(seeds)
def test_within_run_choices_equal_a_paired_t_test(seed):
    table = rough(seed)

    def chosen(column):
        best = table[column] == table.groupby("run")[column].transform("max")
        return table[best].groupby("run")["ood_acc"].mean()

    found = within_runs(table)
    by_id, last, oracle = (found[rule] for rule in ("best ID", "last epoch", "oracle"))
    assert (by_id.ood.mean, oracle.ood.mean) == pytest.approx(
        (chosen("id_acc").mean(), chosen("ood_acc").mean())
    )
    gains = chosen("epoch") - chosen("id_acc")
    if (gains != 0).sum() >= 5:
        expected = stats.ttest_1samp(gains, 0).confidence_interval()
        assert last.gain.interval == pytest.approx(tuple(expected))
    else:
        assert last.gain.interval is None
    halves = [
        rows.nlargest((len(rows) + 1) // 2, "id_acc", keep="all")["ood_acc"].mean()
        for _, rows in table.groupby("run")
    ]
    assert found["random pick from the better half by ID"].ood.mean == pytest.approx(
        np.mean(halves)
    )


def test_the_last_of_several_models_in_a_run_is_the_best_id_of_them():
    rows = [(run, head, epoch) for run in range(4) for head in (0, 1) for epoch in (1, 2)]
    table = pd.DataFrame(rows, columns=["run", "head", "epoch"])
    table["id_acc"] = 0.7 + 0.01 * table["epoch"] + 0.1 * table["head"]
    table["ood_acc"] = 0.7 - 0.2 * table["head"]
    assert within_runs(table)["last epoch"].gain.mean == 0


def test_the_line_through_settings_equals_a_regression_on_their_means():
    table = simulate_sweep("6 methods × 5 seeds, unrelated effects")
    means = table.groupby("setting").mean()
    line = stats.linregress(means["id_acc"], means["ood_acc"])
    (check,) = checks.level_checks(Scores.from_table(table))
    width = min(12**0.5 * means["id_acc"].std(ddof=0), np.ptp(means["id_acc"]))
    assert (check.n_units, check.drop.degrees_of_freedom) == (6, 4)
    assert check.drop.mean == pytest.approx(-line.slope * width)
    assert check.drop.error >= line.stderr * width * (1 - 1e-9)


@given(st.integers(50, 9_000), seeds)
def test_a_test_sets_size_shows_in_its_scores_unless_they_are_rounded(size, seed):
    scores = np.random.default_rng(seed).integers(size // 2, size, 60) / size
    expected = None if size in (100, 1000) else size
    assert noise.apparent_size(scores.astype(np.float32).astype(float)) == expected
    assert noise.apparent_size(np.random.default_rng(seed).random(60).round(3)) is None


@pytest.mark.parametrize("scope", ["across runs", "within runs"])
def test_slope_check_equals_refitting_without_each_run(scope):
    table = rough(0)
    scores = table[["id_acc", "ood_acc"]]
    if scope == "within runs":
        scores = scores - scores.groupby(table["run"]).transform("mean")
    slopes = np.array([np.polyfit(*scores[table["run"] != r].T.values, 1)[0] for r in range(-1, 7)])
    check = next(c for c in checks.slope_checks(Scores.from_table(table)) if c.scope == scope)
    width = 12**0.5 * scores["id_acc"].std(ddof=0)
    assert check.drop.mean == pytest.approx(-slopes[0] * width)
    assert check.drop.error == pytest.approx(
        width * np.sqrt(6 / 7 * ((slopes[1:] - slopes[0]) ** 2).sum())
    )


@given(seeds, st.integers(2, 6))
def test_a_quoted_drop_stays_within_the_range_of_the_data(seed, n_clusters):
    rng = np.random.default_rng(seed)
    x = rng.choice(rng.uniform(0.6, 0.9, n_clusters), 40) + rng.normal(0, 0.001, 40)
    y = 0.5 + 0.1 * (x < np.median(x)) + rng.normal(0, 0.001, 40)
    table = pd.DataFrame({"run": np.arange(40) // 4, "id_acc": x, "ood_acc": y})
    models = Scores.from_table(table)
    for check in [*checks.slope_checks(models), *checks.level_checks(models)]:
        assert abs(check.drop.mean) <= np.ptp(y) + 1e-12 and check.id_range <= np.ptp(x)


@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from([0, 1, 2.5, np.nan])), min_size=1))
def test_ranks_in_groups_equal_those_of_pandas(rows):
    groups, values = map(np.array, zip(*rows, strict=True))
    expected = pd.Series(values).groupby(groups).rank()
    np.testing.assert_array_equal(rank_by(groups, values), expected)


def test_copies_of_a_checkpoint_are_no_new_evidence():
    for seed in range(10):
        table = simulate_sweep("unrelated random walks", seed=seed)
        once, often = (
            next(checks.slope_checks(Scores.from_table(pd.concat([table] * n)))) for n in (1, 30)
        )
        assert often.drop.p_value == pytest.approx(once.drop.p_value)


def test_expected_maximum_has_its_closed_forms():
    found = [noise.expected_maximum(n) for n in (1, 2, 3)]
    assert found == pytest.approx([0, 1 / np.sqrt(np.pi), 1.5 / np.sqrt(np.pi)], abs=1e-4)


def test_oracle_noise_predicts_the_lead_among_equal_models():
    rng = np.random.default_rng(0)
    table = simulate_sweep("vertical line", runs=200).assign(
        ood_acc=rng.binomial(1000, 0.7, 3000) / 1000
    )
    lead = table.groupby("run")["ood_acc"].max().mean() - 0.7
    for n_ood in (1000, None):  # From the test set's size, or else from the jitter.
        found = idood.audit(table, n_ood=n_ood).to_dict()["oracle_noise"]
        assert found["within_runs"] == pytest.approx(lead, rel=0.1)
