import numpy as np
import pytest
import torch
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler

import idood
from idood.data.split import Split
from idood.errors import InputError
from idood.training import ridge
from idood.training.front import PENALTIES, halves, loss_weights


def examples(seed, size, shortcut, n_classes=2, width=6):
    """The first feature always tells of the class, and the second by `shortcut`."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(size) % n_classes
    features = rng.normal(size=(size, width))
    features[:, :2] += np.outer(labels, [1.5, shortcut])
    return features * np.logspace(-2, 3, width) + 7, labels


def splits(n_classes=2, shifted=-1.0, size=400, width=6):
    shortcuts = {"train": 2.0, "id": 2.0, "ood": shifted, "ood_val": shifted}
    return {
        name: examples(seed, size, shortcut, n_classes, width)
        for seed, (name, shortcut) in enumerate(shortcuts.items())
    }


def peer(penalty):
    return LogisticRegression(C=1 / penalty, solver="newton-cg", tol=1e-10)


def half_of(labels):
    return halves(Split(names=labels, inputs=labels, labels=labels))


@pytest.mark.parametrize("n_classes", [2, 4])
def test_every_row_is_scikit_learns_fitted_on_the_other_half(n_classes):
    data = splits(n_classes)
    table = idood.trace_front(**data, alphas=[0, 0.03, 0.5, 1])
    scale = StandardScaler().fit(data["train"][0]).transform
    (x, y), (x_ood, y_ood) = data["train"], data["ood"]
    for row in table.itertuples():
        heads = []
        for half in (0, 1):
            seen = half_of(y_ood) != half
            weights = np.r_[[(1 - row.alpha) / 400] * 400, [row.alpha / 200] * 200]
            both = scale(np.r_[x, x_ood[seen]]), np.r_[y, y_ood[seen]]
            heads.append(peer(row.penalty).fit(*both, sample_weight=weights))
        for name in ("id", "ood", "ood_val"):
            features, labels = data[name]
            chances = np.stack([head.predict_proba(scale(features)) for head in heads])
            own = chances[half_of(labels), np.arange(400)]
            accuracy = (own.argmax(axis=1) == labels).mean()
            assert getattr(row, f"{name}_acc") == pytest.approx(accuracy, abs=0.003)
            confidence = own.max(axis=1).mean()
            assert getattr(row, f"{name}_confidence") == pytest.approx(confidence, abs=1e-3)


@pytest.mark.parametrize("width", [6, 300])
def test_the_penalty_is_the_best_on_id_data_whatever_the_ood_labels(width):
    data = splits(width=width)
    scale = StandardScaler().fit(data["train"][0]).transform
    (x, y), (x_id, y_id) = data["train"], data["id"]
    losses = [
        log_loss(y_id, peer(400 * penalty).fit(scale(x), y).predict_proba(scale(x_id)))
        for penalty in PENALTIES
    ]
    data["ood"] = data["ood"][0], 1 - data["ood"][1]
    assert idood.trace_front(**data, alphas=[0.5])["penalty"][0] == PENALTIES[np.argmin(losses)]


def test_random_ood_labels_cannot_be_learned_though_a_head_could_memorise_them():
    data = splits(width=500)
    data["ood"] = data["ood"][0], np.random.default_rng(0).permutation(data["ood"][1])
    table = idood.trace_front(**data, alphas=[0.5, 1], penalty=0.01)
    assert table["ood_acc"].between(0.42, 0.58).all()


def test_the_ends_are_the_bayes_classifiers_of_each_distribution():
    ends = idood.trace_front(**splits(size=8000), alphas=[0, 1])
    on_id, on_ood = np.array([1.5, 2]), np.array([1.5, -1])
    best = [norm.cdf(np.linalg.norm(gap) / 2) for gap in (on_id, on_ood)]
    assert [ends["id_acc"][0], ends["ood_acc"][1]] == pytest.approx(best, abs=0.015)


def test_without_a_shift_the_front_is_a_point():
    table = idood.trace_front(**splits(shifted=2.0, size=4000))
    assert np.ptp(table[["id_acc", "ood_acc"]].to_numpy(), axis=0).max() < 0.01


@pytest.mark.parametrize("n_classes", [2, 3])
def test_ood_may_lack_a_class(n_classes):
    data = splits(n_classes)
    features, labels = data["ood"]
    table = idood.trace_front(**data | {"ood": (features[labels > 0], labels[labels > 0])})
    assert table["ood_share_0"].iloc[-1] == 0


def test_heads_that_are_fitted_apart_are_the_same(monkeypatch):
    together = idood.trace_front(**splits(3))
    monkeypatch.setattr(ridge, "MAX_WEIGHTS", 1)
    apart = idood.trace_front(**splits(3))
    np.testing.assert_allclose(apart["ood_confidence"], together["ood_confidence"], atol=1e-3)


def test_each_loss_counts_examples_as_its_score_does():
    labels, is_rare = np.array([0, 0, 0, 1]), np.array([True, False, False, False])
    groups = {"rare": is_rare, "common": ~is_rare}
    split = Split(names=labels, inputs=labels, labels=labels, groups=groups)
    train = split.take(np.array([0, 1, 1, 1, 1, 1, 1, 1, 1, 1]))
    expected = {
        "average": [1 / 4] * 4,
        "balanced": [1 / 6, 1 / 6, 1 / 6, 1 / 2],
        "worst": [1 / 2, 1 / 6, 1 / 6, 1 / 6],
        "weighted": [0.1, 0.3, 0.3, 0.3],
    }
    for metric, weights in expected.items():
        assert loss_weights(split, train, metric) == pytest.approx(weights)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ood": (torch.zeros(9, 6), None)}, "ood needs labels"),
        ({"alphas": [0, 1.5]}, "alphas must be numbers from 0 to 1"),
        ({"alphas": []}, "alphas must be numbers from 0 to 1"),
        ({"penalty": 0}, "penalty must be a positive number"),
    ],
)
def test_bad_arguments_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        idood.trace_front(**splits() | change)


def test_the_method_front_extends_a_run_and_is_never_recommended(tmp_path):
    task, options = idood.Task.from_arrays(**splits()), {"out": tmp_path, "workers": 1}
    before = idood.run_study(task, n_seeds=1, epochs=2, **options)
    table = idood.run_study(task, n_seeds=2, epochs=2, methods="front", **options)
    assert set(table["method"]) == {*before["method"], "front"}
    front, alone = table[table["method"] == "front"], idood.trace_front(**splits())
    np.testing.assert_allclose(front["ood_acc"], alone["ood_acc"], atol=0.003)
    assert idood.audit(tmp_path).to_dict()["n_models"] == len(table) - len(front)
    with pytest.raises(InputError, match="row of the front"):
        idood.load_classifier(tmp_path, front.iloc[3])
    with pytest.raises(InputError, match="The front needs a frozen model"):
        idood.run_study("diabetes130", methods="front")


def noise(seed, size=100):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(size, 200)), rng.permutation(size) % 2


@pytest.mark.filterwarnings("ignore:.*are not scored")
def test_no_copy_of_a_fitted_example_is_scored():
    """The labels are noise, which a head gets right only on examples that it has seen."""
    train, (x, y) = noise(0), noise(2)
    repeated = np.tile(x, (4, 1)), np.tile(y, 4)
    from_train = tuple(map(np.concatenate, zip(train, noise(3), strict=True)))
    options = {"train": train, "id": noise(1), "penalty": 0.001, "progress": False}
    table = idood.trace_front(**options, ood=repeated, ood_part=(x[::-1], y[::-1]), alphas=[1])
    assert table.at[0, "ood_acc"] == table.at[0, "ood_part_acc"] < 0.62
    table = idood.trace_front(**options, ood=from_train, alphas=[0])
    assert table.at[0, "ood_acc"] < 0.62 and table.at[0, "n_ood"] == 100


def test_equal_rows_of_discrete_features_are_different_examples():
    rng, data = np.random.default_rng(0), {}
    for name, agreement in {"train": 0.9, "id": 0.9, "ood": 0.1}.items():
        x = rng.integers(2, size=(400, 2))
        data[name] = x, np.where(rng.random(400) < agreement, x[:, 0], 1 - x[:, 0])
    table = idood.trace_front(**data, alphas=[1], progress=False)
    assert table.at[0, "ood_acc"] == (data["ood"][0][:, 0] != data["ood"][1]).mean()


def test_a_feature_that_is_constant_in_training_can_serve_ood():
    data = {name: (np.c_[x, (2 * y - 1) * (name == "ood")], y) for name, (x, y) in splits().items()}
    assert idood.trace_front(**data, alphas=[1], progress=False).at[0, "ood_acc"] == 1
