"""Each method against its definition."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from torch.nn.functional import cross_entropy

from idood.training import label_shift
from idood.training.fit import batch_loss
from idood.training.methods import METHODS, SELECTIVE, partners
from idood.training.models import MODELS, build

SIZES = [14_000, 3_000, 600, 2_400]  # Class 0 in domains 0 and 1, then class 1.
LABELS, DOMAINS = np.repeat([0, 0, 1, 1], SIZES), np.repeat([0, 1, 0, 1], SIZES)


def epoch(method, labels=LABELS, domains=DOMAINS, size=64):
    rows, shares, batches = METHODS[method].draw(labels, domains, size, np.random.default_rng(0))
    shares = np.ones(len(rows)) if shares is None else shares
    return [SimpleNamespace(rows=rows[batch], shares=shares[batch]) for batch in batches]


def rows_of(batches):
    return np.concatenate([batch.rows for batch in batches])


@pytest.mark.parametrize("method", ["erm", "mixup"])
def test_an_epoch_sees_every_row_once(method):
    assert sorted(rows_of(epoch(method))) == list(range(len(LABELS)))


@pytest.mark.parametrize(
    ("method", "share_of_class_1"), [("class-balanced", 0.5), ("mildly-balanced", (0.15 + 0.5) / 2)]
)
def test_balancing_sets_class_shares_and_leaves_domains_alone(method, share_of_class_1):
    rows = rows_of(epoch(method))
    within = np.array([14 / 17, 3 / 17, 0.2, 0.8])
    expected = within * np.repeat([1 - share_of_class_1, share_of_class_1], 2) * len(LABELS)
    assert stats.chisquare(np.bincount((2 * LABELS + DOMAINS)[rows]), expected).pvalue > 0.001


def test_group_balancing_draws_equally_from_each_class_and_domain():
    rows = rows_of(epoch("group-balanced"))
    assert stats.chisquare(np.bincount((2 * LABELS + DOMAINS)[rows])).pvalue > 0.001


def test_mixup_shares_follow_beta_2_2():
    shares = np.concatenate([batch.shares for batch in epoch("mixup")])
    assert stats.kstest(shares, stats.beta(2, 2).cdf).pvalue > 0.001


@pytest.mark.parametrize("method", SELECTIVE)
@given(seed=st.integers(0, 1000), n=st.integers(200, 301), size=st.integers(2, 65))
def test_selective_mixup_pairs_are_what_the_name_says(method, seed, n, size):
    labels, domains = np.random.default_rng(seed).integers(0, 3, (2, n))
    for batch in epoch(method, labels, domains, size):
        other = np.roll(batch.rows, len(batch.rows) // 2)
        assert set(labels[batch.rows] == labels[other]) == {"same-class" in method}
        assert set(domains[batch.rows] == domains[other]) == {"same-domain" in method}


def test_partners_are_uniform_and_a_row_with_none_stays_unmixed():
    labels, domains = np.array([0, 0, 0, 0, 1]), np.array([0, 1, 1, 2, 0])
    rows = np.repeat([0, 4], 3000)
    chosen = partners(rows, labels, domains, (True, False), np.random.default_rng(0))
    assert set(chosen[:3000]) == {1, 2, 3} and set(chosen[3000:]) == {4}
    assert stats.chisquare(np.bincount(chosen[:3000])[1:]).pvalue > 0.001


@pytest.mark.parametrize("model", ["yearbook-cnn", "bag-of-embeddings"])
def test_mixup_loss_blends_pixels_or_features_and_both_labels(model):
    rng = np.random.default_rng(0)
    inputs = rng.integers(0, 256, (4, 32, 32, 3), np.uint8)
    if model == "bag-of-embeddings":
        inputs = np.array(["a b", "c", "a d d", "e"], object)
    network = build(MODELS[model], inputs, n_classes=3, seed=0).eval()
    network.encoder.reduced_precision = False
    x, labels = torch.from_numpy(network.encoder.prepare(inputs)), np.array([0, 1, 2, 2])
    shares, expected = [0.1, 0.4, 0.7, 1.0], 0
    for i, (j, share) in enumerate(zip([2, 3, 0, 1], shares, strict=True)):
        if model == "yearbook-cnn":
            logits = network((share * x[i] + (1 - share) * x[j])[None])
        else:
            logits = share * network(x[[i]]) + (1 - share) * network(x[[j]])
        own, other = (cross_entropy(logits, torch.tensor([labels[k]])) for k in (i, j))
        expected += (share * own + (1 - share) * other) / 4
    found = batch_loss(network, x, labels, np.array(shares))
    torch.testing.assert_close(found, expected)


def predictions(shares, n, rng):
    """Of a classifier that is right 70% of the time, and otherwise guesses."""
    labels = rng.choice(len(shares), n, p=shares)
    return np.where(rng.random(n) < 0.7, labels, rng.integers(0, len(shares), n)), labels


def test_label_shift_estimate_recovers_the_ratios_as_plain_bbse_does():
    rng, before, after = np.random.default_rng(0), np.array([0.6, 0.3, 0.1]), [0.2, 0.3, 0.5]
    (guessed, labels), (seen, _) = predictions(before, 10**5, rng), predictions(after, 10**5, rng)
    ratios = label_shift.estimated_ratios(guessed, labels, seen, n_classes=3)
    joint = stats.contingency.crosstab(guessed, labels).count
    np.testing.assert_allclose(ratios, np.linalg.solve(joint, np.bincount(seen)), rtol=0.01)
    np.testing.assert_allclose(ratios, after / before, rtol=0.05)


def test_label_shift_estimate_undoes_a_balanced_id_set():
    rng = np.random.default_rng(0)
    guessed, labels = predictions([0.5, 0.5], 10**5, rng)
    weights = np.array([0.8, 0.2])[labels] / np.bincount(labels)[labels]
    seen = predictions([0.4, 0.6], 10**5, rng)[0]
    ratios = label_shift.estimated_ratios(guessed, labels, seen, n_classes=2, id_weights=weights)
    np.testing.assert_allclose(ratios, [0.5, 3], rtol=0.05)


@given(seed=st.integers(0, 1000), n=st.integers(1, 300))
def test_label_shift_estimate_survives_a_singular_confusion_matrix(seed, n):
    guessed, labels, seen = np.random.default_rng(seed).integers(0, 40, (3, n))
    ratios = label_shift.estimated_ratios(guessed % 5, labels, seen % 7, n_classes=172)
    assert ratios.min() >= 0.01 and ratios.max() < 20
    np.testing.assert_allclose(ratios[40:], 1)


def test_oracle_ratios():
    ratios = label_shift.true_ratios(np.array([0.5, 0.25, 0.25, 0]), np.array([0, 1, 1, 3]))
    assert ratios.tolist() == [0.5, 2, 0.01, 1]


def test_the_oracle_survives_a_class_that_training_barely_had():
    """A network gives class 2 a thousand times its share of the training set, whatever it sees."""
    rng = np.random.default_rng(0)
    on_id, on_ood = (rng.choice(3, 20_000, p=p) for p in ([0.5, 0.5, 0], [0.45, 0.45, 0.1]))

    def logits(labels):
        margin = 2 * rng.normal(2 * labels - 1)
        return np.log(np.c_[special.expit(-margin), special.expit(margin), 0 * margin + 0.01])

    def accuracy(prior):
        adjusted = logits(on_ood) + np.log(label_shift.true_ratios(prior, on_ood))
        return (adjusted.argmax(axis=1) == on_ood).mean()

    assert accuracy(np.array([0.5, 0.5, 1e-5])) == pytest.approx(0.1, abs=0.01)
    bayes = 0.9 * special.ndtr(1)
    assert accuracy(label_shift.predicted_prior(logits(on_id))) == pytest.approx(bayes, abs=0.01)
