"""The mathematics of the experiments, each against something independent."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import ndtr, ndtri
from sklearn.linear_model import LogisticRegression

from idood import IdoodError
from idood.analysis import selection
from idood.analysis.agreement import accuracy_on_the_line, agreement
from idood.analysis.threshold import refitted_threshold
from idood.data.stain import Recolouring, tissue_moments
from idood.training.ridge import ridge_path


@pytest.mark.parametrize(("n_rows", "width"), [(400, 30), (40, 100)])
def test_the_ridge_path_is_scikit_learns(n_rows, width):
    rng = np.random.default_rng(n_rows)
    features = 3 + rng.normal(size=(n_rows, width)) * np.logspace(1, -2, width)
    features[:, -1] = 0
    labels = (features[:, 0] - 3 + 5 * features[:, 9] + 5 * rng.normal(size=n_rows) > 18) * 1
    penalties = [100, 1, 1e-2, 1e-4]
    weights, biases = ridge_path(torch.tensor(features), torch.tensor(labels), penalties)
    for penalty, weight, bias in zip(penalties, weights, biases, strict=True):
        peer = LogisticRegression(C=1 / (n_rows * penalty), solver="newton-cholesky", tol=1e-12)
        expected = peer.fit(features, labels).decision_function(features)
        np.testing.assert_allclose(features @ weight + bias, expected, rtol=0.01, atol=0.01)


def test_a_path_needs_two_classes():
    with pytest.raises(IdoodError, match="exactly two classes"):
        ridge_path(torch.ones(3, 2), torch.tensor([0, 1, 2]), [1])


def patches(rng, mean, mixing):
    density = mean + rng.uniform(-1, 1, (30, 12, 12, 3)) @ mixing
    images = (256 * np.exp(-density) - 1).round().astype(np.uint8)
    images[:, 0] = 250  # Bare glass.
    return images


def test_recolouring_matches_the_moments_by_degrees_and_spares_the_glass():
    rng = np.random.default_rng(0)
    pink = patches(rng, [0.5, 1.0, 0.7], rng.uniform(0, 0.12, (3, 3)) + 0.05 * np.eye(3))
    purple = patches(rng, [1.0, 1.3, 0.6], rng.uniform(0, 0.12, (3, 3)) + 0.1 * np.eye(3))
    colours = Recolouring.between(pink, purple)
    none, half, whole = (np.asarray(colours.of_images(pink, degree)) for degree in (0, 0.5, 1))
    np.testing.assert_array_equal(none, pink)
    for found, expected in zip(tissue_moments(whole), tissue_moments(purple), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-3)
    midway = (tissue_moments(pink)[0] + tissue_moments(purple)[0]) / 2
    np.testing.assert_allclose(tissue_moments(half)[0], midway, atol=1e-3)
    assert (whole[:, 0] == 250).all()


def test_agreement_counts_equal_predictions():
    predictions = np.random.default_rng(0).integers(4, size=(5, 50))
    expected = (predictions[:, None] == predictions).mean(axis=2)
    np.testing.assert_allclose(agreement(predictions), expected)


def test_accuracy_follows_agreement_where_both_are_on_one_line():
    rng = np.random.default_rng(0)
    id_acc, on_id = rng.uniform(0.7, 0.9, 8), rng.uniform(0.7, 0.9, (8, 8))
    on_id = np.where(np.eye(8), 1, (on_id + on_id.T) / 2)
    found = accuracy_on_the_line(id_acc, on_id, ndtr(0.8 * ndtri(on_id) - 0.3))
    np.testing.assert_allclose(found, 0.8 * ndtri(id_acc) - 0.3)
    assert np.isnan(accuracy_on_the_line(id_acc, np.ones((8, 8)), np.ones((8, 8)))).all()


@pytest.mark.parametrize("seed", range(5))
def test_no_threshold_beats_the_refitted_one(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=30)
    margins = (labels + rng.normal(2, 1, 30)).round(1)
    cut = refitted_threshold(margins, labels)
    best = max(((margins > other) == labels).sum() for other in np.arange(-5.05, 9, 0.1))
    assert ((margins > cut) == labels).sum() == best
    assert refitted_threshold(labels - 0.1, labels) == 0


def test_each_rule_picks_the_row_that_was_made_for_it():
    table = pd.DataFrame(
        {
            "epoch": [2, 1, 1, 3, 3],
            "id_acc": [0.9, 0.7, 0.8, 0.6, 0.5],
            "id_share_a": [0.3, 0.5, 0.5, 0.5, 0.5],
            "id_share_b": [0.7, 0.5, 0.5, 0.5, 0.5],
            "ood_share_a": [0.9, 0.6, 0.5, 0.3, 0.1],
            "ood_share_b": [0.1, 0.4, 0.5, 0.7, 0.9],
            "ood_confidence": [0.6, 0.9, 0.6, 0.6, 0.9],
        }
    )
    rules = {
        2: selection.EARLY_STOPPING,
        3: selection.matching_shares(),
        4: selection.matching_shares({"a": 0.15, "b": 0.85}),
        1: selection.CONFIDENCE,
    }
    assert [rule.position(table) for rule in rules.values()] == list(rules)
