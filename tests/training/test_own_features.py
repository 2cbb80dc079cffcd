import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import idood

SMALL = {"n_heads": 3, "n_seeds": 4, "epochs": 5, "learning_rate": 0.01, "diversity_weight": 1}


def blobs(seed, n_classes=3, rows=600):
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, n_classes, rows)
    return (rng.normal(size=(rows, 20)) + 2 * np.eye(20)[labels]).astype(np.float16), labels


@pytest.mark.parametrize("n_classes", [2, 3, 15])
def test_erm_heads_match_logistic_regression_and_the_table_can_be_audited(n_classes):
    splits = {
        name: blobs(n, n_classes, 1500) for n, name in enumerate(("train", "id", "ood", "ood_val"))
    }
    table = idood.train_heads(**splits, **SMALL)
    assert table["method"].value_counts().to_dict() == {"diverse": 60, "erm": 20}
    expected = LogisticRegression().fit(*splits["train"]).score(*splits["id"])
    assert table.query("method == 'erm' and epoch == 5")["id_acc"].mean() == pytest.approx(
        expected, abs=0.02
    )
    columns = idood.audit(table).to_dict()["columns"]
    assert (columns["id"], columns["ood"], columns["ood_val"]) == (
        "id_acc",
        ["ood_acc"],
        "ood_val_acc",
    )


def test_every_kind_of_array_gives_the_same_table(tmp_path):
    (x, y), test = blobs(0), blobs(1)
    np.save(tmp_path / "x.npy", x)
    expected = idood.train_heads(train=(x.astype(np.float32), y), id=test, ood=test, **SMALL)
    for train in (
        (np.load(tmp_path / "x.npy", mmap_mode="r"), y[:, None]),
        (torch.tensor(x).double().requires_grad_(), torch.tensor(y)),
        (pd.DataFrame(x), pd.Series(y, dtype=float)),
        (sparse.csr_matrix(x.astype(np.float32)), torch.tensor(y).bfloat16()),
        (list(torch.tensor(x).float().requires_grad_()), list(torch.tensor(y))),
        (x[::-1].astype(">f4")[::-1], y.tolist()),
    ):
        pd.testing.assert_frame_equal(
            idood.train_heads(train=train, id=test, ood=test, **SMALL), expected
        )
    frames = {"train": (pd.DataFrame(x), y), "id": (pd.DataFrame(test[0]).iloc[:, ::-1], test[1])}
    options = SMALL | {"batch_size": np.int64(32), "device": torch.device("cpu")}
    pd.testing.assert_frame_equal(idood.train_heads(**frames, ood=test, **options), expected)
    names = np.array(["a", "b", "c"])
    named = {"train": (x, names[y]), "id": (test[0], names[test[1]])}
    assert idood.train_heads(**named, ood=named["id"], **SMALL)["id_acc_c"].equals(
        expected["id_acc_2"]
    )


X, Y = blobs(0, rows=30)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"id": X}, "id must be a pair"),
        ({"id": (X[:, :5], Y)}, "id has 5 features and train has 20"),
        ({"ood": (X[..., None], Y)}, r"ood's features have shape \(30, 20, 1\)"),
        ({"ood": (X[:0], Y[:0])}, r"shape \(0, 20\)"),
        ({"ood": ([["a"]], Y)}, "must be an array of numbers"),
        ({"train": (X, Y[1:])}, r"shape \(29,\), for 30 rows"),
        ({"train": (X, np.eye(3)[Y])}, "not one-hot"),
        ({"train": (np.where(np.arange(30)[:, None] == 7, np.nan, X), Y)}, "NaN.*first in row 7"),
        ({"id": (X, np.r_[Y[1:], np.nan])}, "labels hold NaN or nothing, first in row 29"),
        ({"id": (X, ["a"] * 29 + [np.nan])}, "labels hold NaN or nothing, first in row 29"),
        ({"learning_rate": "1e-3"}, "learning_rate must be a positive number, not the str"),
        ({"id": (X, Y / 2)}, "fractions"),
        ({"train": (X, Y % 2)}, r"id has classes that are missing from train: \[2\]"),
        ({"train": (X, 0 * Y)}, "only the class 0"),
        ({"epochs": 2.5}, "epochs must be a whole number"),
        ({"n_seeds": 0}, "n_seeds must be a whole number"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(idood.IdoodError, match=message):
        idood.train_heads(**dict.fromkeys(("train", "id", "ood"), (X, Y)) | change)


def test_every_example_on_the_api_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "book/reference/api.md").read_text("utf-8")
    examples, variables = re.findall(r"```python\n(.*?)```", page, re.DOTALL), {}
    assert examples
    for code in examples:
        exec(code, variables)


def test_the_defaults_train_the_papers_number_of_heads():
    table = idood.train_heads(train=(X, Y), id=(X, Y), ood=(-X, Y), learning_rate=0.01)
    assert "2,500 models" in str(idood.audit(table))


@pytest.mark.parametrize(
    "distort",
    [lambda x: x / np.linalg.norm(x, axis=1, keepdims=True) / 30, lambda x: x + 300],
    ids=["short vectors", "an offset"],
)
def test_features_that_do_not_train_earn_a_warning_until_they_are_standardised(distort):
    splits = {}
    for seed, name in enumerate(("train", "id", "ood")):
        x, y = blobs(seed, 2, 1500)
        splits[name] = distort(x.astype(float)), y
    options = {"n_heads": 2, "n_seeds": 2, "diversity_weight": 0}
    with pytest.warns(UserWarning, match="may have failed: diverse, erm.*standardise=True"):
        idood.train_heads(**splits, **options)
    with warnings.catch_warnings(action="error"):
        table = idood.train_heads(**splits, **options, standardise=True)
    assert table["id_acc"].max() > 0.88


def test_the_returned_heads_give_their_rows_scores():
    train, (x, y), groups = blobs(0, 2), blobs(1, 2), np.arange(600) % 3
    table, heads = idood.train_heads(
        train=train,
        id=(x, y),
        ood=(x, None),
        ood_far=(-x, y, groups),
        standardise=True,
        return_heads=True,
        **SMALL,
    )
    assert len(heads) == len(table) and "ood_acc" not in table
    for number, row in table.iloc[::7].iterrows():
        guesses, far = (heads[number](part).argmax(dim=1).numpy() for part in (x, -x))
        assert row["id_acc"] == (guesses == y).mean()
        assert row["ood_share_1"] == guesses.mean()
        assert row["ood_far_worst_acc"] == pd.Series(far == y).groupby([y, groups]).mean().min()


def test_the_table_tells_the_audit_its_test_sizes_and_names_the_head():
    test = blobs(1, rows=100)
    table = idood.train_heads(train=blobs(0), id=test, ood=test, **SMALL)
    found, typical = idood.audit(table).to_dict(), table["ood_acc"].median()
    assert found["oracle_noise"]["per_model"] == pytest.approx(
        (typical * (1 - typical)) ** 0.5 / 10
    )
    assert "head " in found["selection"]["across_runs"][0]["chosen"][0]
