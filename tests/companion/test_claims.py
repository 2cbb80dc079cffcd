"""The rule for a claim of an effect, on repeats that were made to have a known answer."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import idood
from idood import companion as book
from idood.companion import effects

AT_FULL_SCALE = {"scale": "book"}


def repeats(mean, noise):
    """Ten backbones, whose noise averages exactly zero."""
    draws = np.random.default_rng(0).normal(0, noise, 10)
    return pd.Series(draws - draws.mean() + mean)


@pytest.mark.parametrize(
    ("effect", "expected"),
    [
        (repeats(3, 0.1), "agrees"),
        (repeats(0, 0.1), "differs"),
        (repeats(-3, 0.1), "differs"),
        (repeats(0, 20), "inconclusive"),
        (pd.Series([9.0]), "inconclusive"),
        ((repeats(0.2, 0.1), repeats(3, 0.1)), "agrees"),
        ((repeats(-1, 0.1), repeats(3, 0.1)), "differs"),
        ((repeats(3, 0.1), repeats(0, 0.1)), "differs"),
        ((repeats(0, 0.1), repeats(3, 0.1)), "inconclusive"),
    ],
)
def test_an_effect_or_a_trade(effect, expected):
    (found,) = book.judge(AT_FULL_SCALE, {"It helps.": effect})
    assert (found.claim, found.verdict) == ("It helps.", expected)


def test_a_smoke_test_gets_no_verdict():
    table, about = book.load_study("pcam", {})
    assert len(book.judge_figure(10, table, about)) == 3
    about["scale"] = "quick"
    for found in (book.judge_figure(10, table, about), book.judge(about, {"": repeats(3, 0.1)})):
        assert found == [] and found._repr_markdown_().startswith("No verdict")
    with pytest.raises(idood.IdoodError, match="Figure 4 has no measured claim"):
        book.judge_figure(4, table, about)


def test_an_interval_is_scipys():
    values = repeats(1, 2)
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    assert book.interval(values) == pytest.approx((low, high))
    assert f"{book.interval(values):+.1f}" == f"+1.0 ({low:+.1f} to {high:+.1f})"


def test_the_backbones_that_no_trial_saw_stand_apart(monkeypatch):
    shown = []
    monkeypatch.setattr(effects, "show_table", lambda table, formats: shown.append(table))
    table = pd.DataFrame([[0, 1]] * 4 + [[10, 11]] * 6, columns=["z", "y"])
    book.show_effects(table, idood.load_metadata("pcam-stain"), ".0f")
    means = shown[0].map(lambda cell: int(cell.split()[0]))
    assert means.T.to_dict("list") == {"z": [6, 10], "y": [7, 11]}


def test_a_shown_interval_stays_within_its_limits(monkeypatch):
    shown = []
    monkeypatch.setattr(effects, "show_table", lambda table, formats: shown.append(table))
    book.show_effects(pd.DataFrame({"share": [10, 90]}), spec=".0f", limits=(0, 100))
    assert shown[0].iloc[0, 0] == "50 (0 to 100)"
