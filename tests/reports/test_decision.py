"""What a report leads with: the model to use, the verdict, and what would settle it."""

import json

import numpy as np
import pandas as pd
import pytest

import idood
from idood.analysis.worlds import simulate_sweep

TRADING = simulate_sweep("within runs", validated=True)


def facts(table, **options):
    return idood.audit(table, **options).to_dict()


def final_models(id_acc, ood_acc):
    return pd.DataFrame({"run": range(len(id_acc)), "id_acc": id_acc, "ood_acc": ood_acc})


def test_the_recommendation_equals_the_choice_made_by_hand():
    picked, by_id = (TRADING.loc[TRADING[name].idxmax()] for name in ("ood_val_acc", "id_acc"))
    better_half = TRADING.nlargest(90, "id_acc", keep="all")["ood_acc"].mean()
    found = facts(TRADING)["recommendation"]
    assert found.pop("within_runs")["id_guidance"] == "misleads"
    assert found.pop("passed_over") == {"last epoch": "unproven", "early stopping": "not best"}
    assert found == pytest.approx(
        {
            "rule": "best OOD validation",
            "checkpoint": f"run {picked['run']:.0f}, epoch {picked['epoch']:.0f}",
            "row": picked.name,
            "id": picked["id_acc"],
            "ood": picked["ood_acc"],
            "ood_gain": picked["ood_acc"] - by_id["ood_acc"],
            "id_cost": by_id["id_acc"] - picked["id_acc"],
            "random_pick_gain": better_half - by_id["ood_acc"],
        }
    )


def test_the_first_lines_hold_the_decision_and_the_rest_is_folded(tmp_path):
    TRADING.to_csv(tmp_path / "mine.csv")
    report = idood.audit(tmp_path / "mine.csv")
    first = " ".join(str(report).partition("There is a")[0].split())
    for words in ("mine.csv", "id_acc", "ood_acc", "by best OOD validation", "against the oracle"):
        assert words in first
    assert report.to_dict()["recommendation"]["checkpoint"] in first
    shown = report.to_html().partition("<details>")[0]
    assert shown.count("<img") == 1 and "Spearman" not in shown and "is a trade-off" in shown


@pytest.mark.parametrize(
    "validation",
    [
        pytest.param(TRADING["ood_acc"], id="the test set again"),
        pytest.param(TRADING["ood_acc"].round(3), id="rounded"),
        pytest.param(TRADING["ood_acc"].round(2), id="rounded further"),
        pytest.param(-TRADING["ood_acc"] + 1, id="clearly harmful"),
        pytest.param(None, id="absent"),
    ],
)
def test_unfit_validation_scores_are_not_recommended(validation):
    table = TRADING.assign(ood_val_acc=validation).dropna(axis=1)
    assert facts(table)["recommendation"]["rule"] == "early stopping"
    assert ("pass over best OOD validation" in str(idood.audit(table)).replace("\n", " ")) == (
        validation is not None
    )


def test_on_a_rising_line_the_id_score_will_do():
    found = facts(simulate_sweep("a dozen final models on a rising line", validated=True))
    assert (found["tradeoff"], found["recommendation"]["rule"]) == ("no", "best ID")


@pytest.mark.parametrize(
    ("kind", "guidance"),
    [
        ("within runs", "misleads"),
        ("vertical line", "unclear"),
        ("20 settings × 10 epochs, better settings lose 5 points", "helps"),
    ],
)
def test_misleading_is_told_apart_from_saying_nothing(kind, guidance):
    table = simulate_sweep(kind, runs=40, test_size=100_000)
    assert facts(table)["recommendation"]["within_runs"]["id_guidance"] == guidance


def test_diverged_models_are_set_aside_in_the_open_and_still_described():
    table = simulate_sweep("60 final models, 35 diverged")
    found = facts(table)
    assert (found["tradeoff"], found["n_models"], found["n_set_aside"]) == ("yes", 60, 35)
    assert found["set_aside"] == [f"run {run}" for run in range(35)]
    assert found["pearson"] == pytest.approx(np.corrcoef(table["id_acc"], table["ood_acc"])[0, 1])
    assert "35 of 60" in found["warnings"][0]


def test_a_model_that_guesses_is_never_recommended():
    table = simulate_sweep("40 models below chance OOD, 5 diverged to 50%", validated=True)
    found = facts(table)
    assert found["recommendation"]["id"] > 0.8 and found["regret"] < 0.1 < found["best_ood"] - 0.3


def test_a_robust_method_far_below_the_others_is_no_failure():
    rng = np.random.default_rng(0)
    is_robust = np.arange(30) < 8
    noise = rng.normal(0, 0.005, (2, 30))
    found = facts(final_models(0.95 - 0.2 * is_robust + noise[0], 0.4 + 0.3 * is_robust + noise[1]))
    assert (found["n_set_aside"], found["tradeoff"]) == (0, "yes")


def test_two_methods_that_differ_are_neither_a_trend_nor_the_lack_of_one():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"method": ["a"] * 10 + ["b"] * 10, "seed": [*range(10)] * 2})
    is_b = table["method"] == "b"
    table["id_acc"] = 0.9 - 0.05 * is_b + rng.normal(0, 0.003, 20)
    table["ood_acc"] = 0.6 + 0.08 * is_b + rng.normal(0, 0.003, 20)
    found = facts(table)
    assert (found["tradeoff"], found["obstacle"]) == ("inconclusive", "too few settings")
    assert "only 2 settings" in found["explanation"]


def test_noisy_id_scores_cannot_rule_a_tradeoff_out():
    rng = np.random.default_rng(0)
    table = final_models(rng.normal(0.88, 0.02, 300), rng.normal(0.6, 0.01, 300))
    assert facts(table, n_id=100_000)["tradeoff"] == "no"
    found = facts(table, n_id=200)
    assert (found["tradeoff"], found["obstacle"]) == ("inconclusive", "noisy ID scores")
    assert "ID examples or more" in found["explanation"]


def test_the_size_that_could_explain_a_verdict_is_where_it_turns():
    size = facts(TRADING)["n_ood_to_explain"]
    verdicts = [facts(TRADING, n_ood=n)["tradeoff"] for n in (size, size + 1)]
    assert verdicts == ["inconclusive", "yes"]


def test_the_top_level_verdict_comes_from_the_groups():
    rising = simulate_sweep("a dozen final models on a rising line")
    shifted = rising.assign(id_acc=rising["id_acc"] / 5 + 0.8, ood_acc=rising["ood_acc"] - 0.3)
    table = pd.concat([rising.assign(dataset="a"), shifted.assign(dataset="b")])
    found = facts(table)
    assert found["pearson"] < 0 and found["tradeoff"] != "yes"
    assert not any(check["found"] for check in found["checks"])
    assert found["recommendation"] is None and all(p["recommendation"] for p in found["panels"])


@pytest.mark.parametrize(
    ("study", "verdicts"),
    [
        ("pcam", ["inconclusive"]),
        ("arxiv-archive", ["no"]),
        ("pcam-confounded", ["inconclusive", "inconclusive"]),
        ("imdb-counterfactual", ["inconclusive", "inconclusive"]),
        ("diabetes130", ["no"]),
        ("pcam-drift", ["yes"]),
    ],
)
def test_the_recorded_studies(study, verdicts):
    found = json.loads(json.dumps(facts(study), allow_nan=False))
    assert [panel["tradeoff"] for panel in found["panels"]] == verdicts


def test_a_worst_group_score_rests_on_the_smallest_group():
    """Taken as exact, the fine-tuned models' scores would rule a trade-off out."""
    study = "imdb-counterfactual"
    assert facts(study) == facts(study, n_ood=242)
    assert facts(study, n_ood=10**6)["panels"][0]["tradeoff"] == "no"


def test_the_last_epoch_of_the_shortcuts_probes_gains_next_to_nothing():
    last = facts("pcam-confounded")["panels"][1]["selection"]["within_runs"][1]
    assert last["rule"] == "last epoch" and last["gain"] == pytest.approx(-0.005, abs=0.003)


def test_exports_hold_the_same_numbers_and_escape_names():
    table = TRADING.assign(net=TRADING["run"].mod(2).map({0: "a_b|c", 1: "50% <b>"}))
    report = idood.audit(table, group="net")
    frame, panel = report.to_frame(), report.to_dict()["panels"][0]
    ours = frame[frame["recommended"] & (frame["group"] == panel["group"])].set_index("scope")
    within = panel["recommendation"]["within_runs"]
    assert ours.at["across runs", "checkpoint"] == panel["recommendation"]["checkpoint"]
    assert ours.loc["within runs", ["gain", "gain_low", "gain_high"]].tolist() == pytest.approx(
        [within["ood_gain"], *within["ood_gain_interval"]]
    )
    markdown, latex = report.to_markdown(), report.to_latex()
    assert r"a\_b\|c" in markdown and "<b>" not in markdown and "Use " in markdown
    assert r"a\_b\textbar{}c" in latex and r"50\% \textless{}b" in latex
    mean = frame.query("scope == 'across runs' and rule == 'oracle'")["ood"].mean()
    assert f"{mean:.1%} |" in markdown and rf"{100 * mean:.1f}\% \\" in latex
