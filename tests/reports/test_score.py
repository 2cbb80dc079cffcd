"""`idood.score`, against the evaluation that idood's own training uses."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import softmax

import idood
from idood.training.evaluation import Evaluation


def outputs(n_classes, size=300, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(n_classes, size=size)
    return rng.normal(size=(size, n_classes)) + np.eye(n_classes)[labels], labels


@pytest.mark.parametrize("n_classes", [2, 3, 12])
def test_the_columns_equal_those_of_training(n_classes):
    names = np.array([f"c{n:02}" for n in range(n_classes)])
    splits = ("train", "id", "ood", "ood_val", "ood_far")
    data = {split: outputs(n_classes, 200 + n, n) for n, split in enumerate(splits)}
    data = {split: (logits, names[labels]) for split, (logits, labels) in data.items()}
    data["ood_far"] = data["ood_far"][0], None
    evaluate = Evaluation(idood.Task.from_arrays(**data))
    expected = evaluate(lambda split: [torch.from_numpy(data[split][0].T)[None]])
    del data["train"]
    row = idood.score(**data, classes=names)
    assert [row.pop(f"n_{split}") for split in data] == [201, 202, 203, 204]
    for split in ("id", "ood", "ood_val"):
        assert row.pop(f"{split}_majority") == pd.Series(data[split][1]).value_counts(True).max()
    assert row == pytest.approx({name: values.item() for name, values in expected.items()})


def test_tensors_and_single_logits_give_the_same_row():
    logits, labels = outputs(2)
    expected = pytest.approx(idood.score(id=(logits, labels)))
    assert (
        idood.score(id=(torch.tensor(logits, requires_grad=True), torch.tensor(labels))) == expected
    )
    assert idood.score(id=(logits[:, 1] - logits[:, 0], labels == 1)) == expected


def test_a_diverged_model_gets_no_score():
    logits, labels = outputs(3)
    row = idood.score(id=(logits * np.nan, labels))
    assert np.isnan(row["id_acc"]) and row["n_id"] == 300


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y: {"id": (softmax(x, axis=1), y)}, "look like probabilities"),
        (lambda x, y: {"id": (x, y + 1)}, "count from 0 to 2.*one is 3"),
        (lambda x, y: {"id": (x, y[1:])}, "one label for each"),
        (lambda x, y: {"id": (x, None)}, "one label for each"),
        (lambda x, y: {"id": x}, r"as \(logits, labels\)"),
        (lambda x, y: {"id": (x, y), "ood": (x[:, :2], None)}, "has 2 logits"),
        (lambda x, y: {"id": (x, y), "sketch": (x, y)}, "ood_sketch"),
    ],
)
def test_mistakes_are_named(change, message):
    with pytest.raises(idood.IdoodError, match=message):
        idood.score(**change(*outputs(3)))


def test_it_needs_no_torch():
    code = "import sys, idood; idood.score(id=([[2, 0]], [0])); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_tools_read_its_rows_and_pick_alike():
    table = pd.DataFrame(
        {"seed": seed, "epoch": epoch}
        | idood.score(id=outputs(2, 400, [seed, epoch]), ood=outputs(2, 300, [seed, epoch, 1]))
        for seed in range(4)
        for epoch in range(1, 6)
    )
    report, chosen = idood.audit(table), idood.choose(table)["row"]
    rules = report.to_frame().query("scope == 'across runs'").set_index("rule")["row"]
    assert len(chosen) == 5 and chosen.to_dict() == rules[chosen.index].to_dict()
    assert chosen["average confidence"] == table["ood_confidence"].idxmax()
    assert report.to_dict()["oracle_noise"]["from"] == "test set size"
