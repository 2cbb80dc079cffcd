"""What the printed reports say and how long they are, and the tables over several test sets."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

import idood
from idood.analysis.comparison_rates import signs_across_test_sets
from idood.analysis.worlds import WORLDS, simulate_sweep
from idood.cli import app

DOMAINS = {"art": 0.0, "cartoon": 0.04, "photo": 0.2, "sketch": -0.1}
METHODS = {"ERM": (0, 0), "CORAL": (0.01, 0.03), "IRM": (-0.02, 0)}


def domains():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        (
            domain,
            method,
            seed,
            epoch,
            0.8 + epoch / 100 + x,
            0.7 - epoch / 200 + y * (1 + 5 * ease) + ease,
        )
        for domain, ease in DOMAINS.items()
        for method, (x, y) in METHODS.items()
        for seed in range(4)
        for epoch in range(1, 7)
    ).set_axis(["dataset", "method", "seed", "epoch", "id_acc", "ood_acc"], axis=1)
    table["ood_val_acc"] = table["ood_acc"]
    table[["id_acc", "ood_acc", "ood_val_acc"]] += rng.normal(0, 0.004, (len(table), 3))
    return table


def words(report):
    return " ".join(str(report).split())


def compared(table):
    return idood.compare(table, by="method", baseline="erm")


@pytest.mark.parametrize("kind", WORLDS)
def test_an_audit_fits_twenty_lines_and_gives_the_pick_and_the_regret(kind):
    table = simulate_sweep(kind, validated=True).rename(columns={"setting": "method"})
    report = idood.audit(table)
    found, lines = report.to_dict(), str(report).splitlines()
    pick = found["recommendation"]
    assert len(lines) <= 20 and max(map(len, lines)) <= 100
    assert table.iloc[pick["row"]][["id_acc", "ood_acc"]].tolist() == [pick["id"], pick["ood"]]
    for text in (
        f"(row {pick['row']})",
        f"{pick['ood']:.1%}",
        f"{100 * found['regret']:.1f} points",
    ):
        assert text in words(report)


def test_four_test_sets_fit_thirty_lines():
    report = idood.audit(domains())
    assert len(str(report).splitlines()) <= 30 and len(str(compared(domains())).splitlines()) <= 30
    assert all(f"{100 * p['regret']:.1f} points" in str(report) for p in report.to_dict()["panels"])
    assert "random pick" in report.to_text(details=True) and "random pick" not in str(report)


def test_several_panels_give_the_size_of_each_trade_off_and_share_their_warnings():
    kinds = {"a": "within runs", "b": "within runs", "c": "vertical line"}
    runs = {"a": 12, "b": 5, "c": 5}
    table = pd.concat(simulate_sweep(k, runs=runs[n]).assign(dataset=n) for n, k in kinds.items())
    text = words(idood.audit(table))
    alone = idood.audit(table.query("dataset == 'a'")).to_dict()["explanation"]
    drop, interval = alone.split("worsens by ")[1].split(")")[0].split(" points (95% CI ")
    assert f"yes {drop} ({interval})" in text and "There is a trade-off in 2 of 3 panels." in text
    assert "dataset c: With 5 runs" in text


def test_the_id_cost_of_the_pick_is_in_the_prose():
    table = simulate_sweep("within runs", validated=True)
    report = idood.audit(table)
    cost = table["id_acc"].max() - report.to_dict()["recommendation"]["id"]
    assert f"at a cost of {100 * cost:.1f} points ID." in words(report)


@pytest.mark.parametrize(("runs", "reason"), [(3, "takes at least 4"), (4, "No check finds one")])
def test_few_runs_are_told_what_they_lack(runs, reason):
    table = pd.DataFrame(
        {"seed": seed, "epoch": n, "id_acc": 80 + n + seed / 9, "ood_acc": 60 + n + seed / 7}
        for seed in range(runs)
        for n in range(5)
    )
    assert reason in words(idood.audit(table))


def test_the_majority_class_is_shown_where_it_is_known():
    table = simulate_sweep("within runs")
    assert "majority" not in str(idood.audit(table))
    known = table.assign(id_majority=0.5, ood_majority=0.64)
    assert "always the majority class 50.0% 64.0%" in words(idood.audit(known))


def test_methods_by_test_sets_equal_a_table_made_by_hand():
    table, comparison = domains(), compared(domains())
    runs = table.groupby(["dataset", "method", "seed"])
    for rule, column in {"best ID": "id_acc", "best OOD validation": "ood_val_acc"}.items():
        picks = table.loc[runs[column].idxmax()].groupby(["method", "dataset"])["ood_acc"]
        means, errors = (100 * picks.agg(how).unstack() for how in ("mean", "sem"))
        means["average"], errors["average"] = (
            means.mean(axis=1),
            np.hypot.reduce(errors.values, 1) / 4,
        )
        cells = [
            f"{m:.1f} ± {e:.1f}"
            for m, e in zip(means.loc["CORAL"], errors.loc["CORAL"], strict=True)
        ]
        assert f"CORAL {' '.join(cells)}" in words(comparison)
        assert f"| CORAL | {' | '.join(cells)} |" in comparison.to_markdown()
        assert " & ".join(cells).replace("±", r"$\pm$") in comparison.to_latex()
        tests = comparison.to_dict()["across_test_sets"]
        (test,) = (test for test in tests if (test["rule"], test["method"]) == (rule, "CORAL"))
        expected = stats.ttest_rel(*(means.loc[name, list(DOMAINS)] for name in ("CORAL", "ERM")))
        assert (test["p"], test["n_ahead"]) == (pytest.approx(expected.pvalue), 4)
    assert words(comparison).startswith(
        "On average over these test sets, CORAL is better than ERM both"
    )


@pytest.mark.parametrize("same_runs", [False, True])
def test_the_test_across_test_sets_is_seldom_wrong(same_runs):
    signs = signs_across_test_sets(range(150), gain=0, between_sets=0.002, same_runs=same_runs)
    assert np.mean(signs != 0) <= 0.07


def five_seeds(id_gain, ood_gain, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"method": ["erm"] * 5 + ["ours"] * 5, "seed": [*range(5)] * 2})
    is_ours = table["method"] == "ours"
    table["id_acc"] = 85 + id_gain * is_ours + rng.normal(0, 0.2, 10)
    return table.assign(ood_acc=60 + ood_gain * is_ours + rng.normal(0, 0.8, 10))


@pytest.mark.parametrize(
    ("id_gain", "ood_gain", "answer"),
    [(0.9, 8, "above"), (-0.9, -8, "below"), (-4, 8, "no overlap")],
)
def test_a_gain_too_large_for_any_front_to_explain(id_gain, ood_gain, answer):
    for seed in range(5):
        (found,) = compared(five_seeds(id_gain, ood_gain, seed)).to_dict()["comparisons"]
        assert found["answer"] == answer
        assert found["headline"]["gain"] == pytest.approx(ood_gain / 100, abs=0.015)


def test_a_method_that_is_better_on_both_is_not_called_below_the_front():
    """It passes the baseline's ID scores early in training, while its OOD score is still poor."""
    curves = {"erm": [(80, 60), (81, 61), (82, 62)], "ours": [(80, 55), (82, 57), (88, 68)]}
    table = pd.DataFrame(
        {
            "method": name,
            "seed": seed,
            "epoch": n,
            "id_acc": x + seed / 20,
            "ood_acc": y + seed / 10,
        }
        for name, curve in curves.items()
        for seed in range(6)
        for n, (x, y) in enumerate(curve)
    )
    (found,) = compared(table).to_dict()["comparisons"]
    assert found["gain"] < 0 and (found["answer"], found["doubt"]) == (
        "inconclusive",
        "better on both",
    )
    expected = "ours is better than erm both ID and OOD. Its gains are +6.0 points"
    assert words(compared(table)).startswith(expected)


def test_the_audit_and_the_comparison_give_a_rule_the_same_score():
    table = domains().query("dataset == 'art' and method != 'IRM'")
    (found,) = compared(table).to_dict()["comparisons"]
    audited = (
        idood.audit(table.query("method == 'CORAL'")).to_frame().query("scope == 'within runs'")
    )
    assert {entry["rule"]: entry["ood"] for entry in found["selection"]} == pytest.approx(
        audited.set_index("rule")["ood"].to_dict()
    )


def test_more_runs_are_not_asked_for_where_the_test_set_is_the_limit():
    table = simulate_sweep("unrelated random walks", seed=1)
    assert idood.audit(table).to_dict()["obstacle"] == "scatter"
    found = idood.audit(table, n_ood=30).to_dict()
    assert (
        found["obstacle"] == "small OOD test set" and "runs alone would not" in found["explanation"]
    )


def test_the_command_prints_details_and_writes_no_formula(tmp_path):
    domains().replace({"CORAL": "=SUM(A1)"}).to_csv(tmp_path / "runs.csv", index=False)
    command = ["compare", str(tmp_path / "runs.csv"), "--by", "method", "--baseline", "erm"]
    done = CliRunner().invoke(app, [*command, "--details", "--csv", str(tmp_path / "out.csv")])
    assert "How the table was read" in done.output
    assert set(pd.read_csv(tmp_path / "out.csv")["method"]) == {"'=SUM(A1)", "IRM"}
