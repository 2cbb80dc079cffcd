import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from sklearn import metrics

from idood.training import evaluation, heads
from idood.training.fit import Recipe, run_network
from idood.training.heads import HeadSettings, LinearHeads
from idood.training.models import MODELS, build

CPU = torch.device("cpu")


@pytest.mark.parametrize("n_classes", [2, 3])
def test_each_row_belongs_to_its_seed_head_and_epoch(task_of, monkeypatch, n_classes):
    features = torch.randn(300, 5, generator=torch.Generator().manual_seed(0))
    labels = features[:, :n_classes].argmax(dim=1)
    task = task_of((features.numpy(), labels.numpy()))

    def sweep():
        inputs, settings = dict.fromkeys(task.splits, features), HeadSettings(n_heads=4, epochs=3)
        return heads.run_heads(task, inputs, "diverse", settings, seeds=[5, 9])

    table = sweep()
    assert len(table) == 2 * 4 * 3
    settings = HeadSettings(n_heads=4, epochs=2)
    alone = LinearHeads(features, labels, settings, n_classes=n_classes, seeds=[9])
    for epoch in (1, 2):
        alone.train_epoch(epoch)
    logits = features @ alone.weight[0, :, 1].T + alone.bias[0, :, 1]
    row = table.set_index(["seed", "head", "epoch"]).loc[9, 1, 2]
    assert row["id_acc"] == metrics.accuracy_score(labels, logits.argmax(dim=1))
    if n_classes == 2:
        assert row["id_auroc"] == pytest.approx(metrics.roc_auc_score(labels, logits.diff()))
    assert ("id_auroc" in row) == (n_classes == 2)
    monkeypatch.setattr(heads, "MAX_WEIGHTS", 1)
    monkeypatch.setattr(evaluation, "MAX_LOGITS", 500)
    pd.testing.assert_frame_equal(sweep(), table)


def test_label_shift_reaches_the_bayes_accuracy_without_ood_labels(task_of, tmp_path):
    rng = np.random.default_rng(0)

    def gaussians(share):
        labels = (rng.random(20_000) < share).astype(np.int64)
        return rng.normal(2 * labels - 1)[:, None].astype(np.float32), labels

    unlabelled, labels = gaussians(0.8)
    task = task_of(gaussians(0.1), gaussians(0.1), gaussians(0.8), (unlabelled, 1 - labels))
    network = build(MODELS["linear"], task.splits["train"].inputs, n_classes=2, seed=0)
    rows, _ = run_network(
        network,
        task,
        {name: network.encoder.prepare(split.inputs) for name, split in task.splits.items()},
        Recipe(epochs=4, batch_size=200, learning_rate=0.05, weight_decay=0),
        adjustments=["label-shift", "label-shift-oracle"],
        seed=0,
        checkpoint=tmp_path / "checkpoint",
        device=CPU,
    )

    def accuracy(assumed, true):
        threshold = np.log((1 - assumed) / assumed) / 2
        return true * stats.norm.sf(threshold, 1) + (1 - true) * stats.norm.cdf(threshold, -1)

    last = rows[rows["epoch"] == 4].set_index("method")
    for method, assumed in (("erm", 0.1), ("label-shift", 0.8), ("label-shift-oracle", 0.8)):
        expected = [accuracy(assumed, 0.1), accuracy(assumed, 0.8)]
        assert last.loc[method, ["id_acc", "ood_acc"]].tolist() == pytest.approx(
            expected, abs=0.025
        )
