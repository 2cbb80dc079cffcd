import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from idood.data.split import Split, crossed
from idood.metrics import Predictions, Targets, score_splits
from idood.training.evaluation import training_weights


def split_of(labels, **fields):
    return Split(names=labels, inputs=labels, labels=labels, **fields)


def scores_of(split, train, classes, predicted, margins, n_threads=1):
    """Those that need labels."""
    targets = Targets(split.labels, split.groups, training_weights(split, train), split.metric)
    predictions = Predictions(predicted, margins, np.ones(margins.shape))
    scores = score_splits({"id": targets}, classes, lambda name: predictions, n_threads)
    return {
        name: values for (_, name), values in scores.items() if "acc" in name or name == "auroc"
    }


@given(seed=st.integers(0, 1000), decimals=st.integers(0, 3), n_threads=st.integers(1, 2))
def test_binary_metrics_equal_scikit_learn_with_ties(seed, decimals, n_threads):
    rng = np.random.default_rng(seed)
    labels = np.r_[0, 1, rng.random(60) < 0.3].astype(int)
    margins = rng.normal(size=(3, 62)).round(decimals).astype(np.float32)
    split = split_of(labels)
    scores = scores_of(split, split, ["no", "yes"], margins > 0, margins, n_threads)
    for model, margin in enumerate(margins):
        assert {name: values[model] for name, values in scores.items()} == pytest.approx(
            {
                "acc": metrics.accuracy_score(labels, margin > 0),
                "acc_no": metrics.recall_score(labels, margin > 0, pos_label=0),
                "acc_yes": metrics.recall_score(labels, margin > 0),
                "balanced_acc": metrics.balanced_accuracy_score(labels, margin > 0),
                "auroc": metrics.roc_auc_score(labels, margin),
            }
        )


@pytest.mark.parametrize("metric", ["average", "balanced", "weighted", "worst"])
def test_headline_metrics_on_four_groups(metric):
    def four_groups(sizes):
        labels, wet = np.repeat([0, 0, 1, 1], sizes), np.repeat([False, True, False, True], sizes)
        groups = crossed(labels, ("a", "b"), {"dry": ~wet, "wet": wet})
        return split_of(labels, groups=groups, metric=metric)

    test = four_groups([10, 10, 5, 5])
    right = np.repeat([1, 0] * 4, [10, 0, 6, 4, 1, 4, 4, 1])
    guesses = np.where(right, test.labels, 1 - test.labels)[None]
    scores = scores_of(test, four_groups([3498, 184, 56, 1057]), "ab", guesses, guesses)
    expected = {
        "average": 21 / 30,
        "balanced": (16 / 20 + 5 / 10) / 2,
        "weighted": (3498 + 184 * 0.6 + 56 * 0.2 + 1057 * 0.8) / 4795,
        "worst": 0.2,
    }
    assert scores["acc"] == pytest.approx(expected[metric])
    assert {kind: scores[f"{kind}_acc"][0] for kind in expected} == pytest.approx(expected)
    assert scores["acc_a_wet"] == 0.6


@given(seed=st.integers(0, 1000))
def test_overlapping_groups_and_rows_in_none(seed):
    rng = np.random.default_rng(seed)
    train, test = (pd.DataFrame(rng.random((400, 2)) < p, columns=["x", "y"]) for p in (0.2, 0.5))
    test["right"] = rng.random(400) < 0.7
    first, second = (
        split_of(np.ones(400, int), groups={name: rows[name].to_numpy() for name in "xy"})
        for rows in (test, train)
    )
    guesses = test["right"].to_numpy()[None]
    scores = scores_of(first, second, "ab", guesses, guesses)
    assert scores["worst_acc"] == min(test.loc[test[name], "right"].mean() for name in "xy")
    by_cell = test.groupby(["x", "y"])["right"].mean()
    assert scores["weighted_acc"] == pytest.approx((by_cell * train.value_counts() / 400).sum())
