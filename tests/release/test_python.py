"""The documented functions, with each of their arguments, on what a release stored."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.figure import Figure

import idood

KEY_COLUMNS = ["study", "method", "backbone", "seed", "head", "epoch"]
METADATA_KEYS = {
    *("format_version", "study", "scale", "command", "title", "basis", "classes", "splits"),
    *("settings", "data_digest", "versions", "hardware", "seconds"),
}
# Each recorded study, with the scores that it has for a split besides the usual ones.
RECORDED = {
    "pcam": ["acc_normal", "acc_tumour", "auroc"],
    "arxiv-archive": ["average_acc", "worst_acc", "acc_2017"],
    "pcam-confounded": ["average_acc", "worst_acc", "weighted_acc", "acc_tumour_pink", "auroc"],
    "imdb-counterfactual": ["average_acc", "worst_acc", "weighted_acc", "auroc"],
    "diabetes130": ["average_acc", "acc_readmitted", "auroc"],
    "pcam-drift": ["average_acc", "worst_acc", "acc_bin_10", "auroc"],
}


@pytest.mark.parametrize("study", RECORDED)
def test_recorded_results(study):
    table, metadata = idood.load_results(study), idood.load_metadata(study, partial=True)
    assert list(table)[:9] == [*KEY_COLUMNS, "id_acc", "ood_acc", "ood_val_acc"]
    assert {f"ood_{score}" for score in ("balanced_acc", *RECORDED[study])} <= set(table)
    assert set(metadata) >= METADATA_KEYS
    assert {"meaning", "size", "metric"} <= set(metadata["splits"]["ood"])


def test_errors_about_input_are_value_errors():
    with pytest.raises(idood.IdoodError) as caught:
        idood.load_results("no such study")
    assert isinstance(caught.value, ValueError)


def test_run_study(stored):
    table = idood.run_study(
        "camelyon17",
        scale="quick",
        out=Path("mine"),
        similarity="cosine",
        backbones="train",
        device="cpu",
        workers=1,
        scheduler=None,
        progress=False,
    )
    pd.testing.assert_frame_equal(idood.load_results("./mine"), table)
    metadata = idood.load_metadata(Path("mine"))
    assert METADATA_KEYS | {"backbones_digest"} <= set(metadata)
    assert metadata["settings"]["heads"]["similarity"] == "cosine"
    assert {"backbones", "heads"} <= set(metadata["seconds"])
    assert set(table) >= set(pd.read_parquet("heads-whole/results.parquet"))


def test_train_heads(tmp_path):
    features = np.random.default_rng(0).normal(size=(200, 4)).astype(np.float32)
    labels = np.where(features[:, 0] > 0, "yes", "no")
    np.save(tmp_path / "features.npy", features)
    table = idood.train_heads(
        train=(np.load(tmp_path / "features.npy", mmap_mode="r"), labels),
        id=(torch.tensor(features), list(labels)),
        ood=(-features, labels),
        ood_val=(-features, labels),
        n_heads=2,
        n_seeds=3,
        epochs=4,
        batch_size=20,
        learning_rate=0.05,
        diversity_weight=0.1,
        similarity="cosine",
        shared_order=True,
        device="cpu",
        progress=False,
    )
    assert isinstance(table, pd.DataFrame)
    assert table["method"].value_counts().to_dict() == {"diverse": 24, "erm": 12}
    assert {"seed", "head", "epoch", "ood_val_acc", "id_acc_yes", "ood_auroc"} <= set(table)
    last = table[table["epoch"] == 4]
    assert last["id_acc"].min() > 0.9 > 0.1 > last["ood_acc"].max()
    assert idood.audit(table).to_dict()["n_models"] == 36


@pytest.mark.parametrize(("similarity", "loss"), [("signed", 2), ("squared", 4), ("cosine", 0.5)])
def test_diversity_loss(similarity, loss):
    heads = [lambda h: h @ torch.tensor([[2.0], [0.0]]), lambda h: h @ torch.ones(2, 1)]
    found = idood.diversity_loss(heads, torch.randn(5, 2), similarity=similarity)
    assert found.item() == pytest.approx(loss)


def key_paths(value, path=()):
    """The place of every key in nested data."""
    if isinstance(value, list):
        return {found for item in value for found in key_paths(item, path)}
    if isinstance(value, dict):
        inner = (found for key, item in value.items() for found in key_paths(item, (*path, key)))
        return {path, *inner}
    return {path}


def test_the_audits_dictionary(stored):
    released = json.loads(Path("audit.json").read_text())
    found = json.loads(json.dumps(idood.audit("sweep.csv", n_id=5000, n_ood=5000).to_dict()))
    assert key_paths(released) - key_paths(found) == set()
    plain = {key: value for key, value in released.items() if not isinstance(value, dict | list)}
    assert {key: found[key] for key in plain} == pytest.approx(plain)
    for scope, rules in released["selection"].items():
        by_rule = {new["rule"]: new for new in found["selection"][scope]}
        for old in rules:
            new = by_rule[old["rule"]]
            assert new["chosen"] == old["chosen"]
            assert (new["ood"], new["gain"]) == pytest.approx((old["ood"], old["gain"]))


def test_every_argument_of_the_audit_and_every_form_of_its_report(stored):
    table = pd.read_csv("sweep.csv").set_axis(["job", "t", "a", "b", "c"], axis=1)
    table = table.assign(wrong=100 - 100 * table["b"], half=table["job"] % 2)
    table.to_excel("sweep.xlsx", sheet_name="runs", index=False)
    report = idood.audit(
        Path("sweep.xlsx"),
        id="a",
        ood=["b", "wrong"],
        run=["job"],
        step="t",
        ood_val="c",
        n_id=5000,
        n_ood=[5000, 4000],
        group="half",
        lower_is_better=["wrong"],
        units={"wrong": "percent"},
        sheet="runs",
    )
    regrets = [panel["regret"] for panel in report.to_dict()["panels"]]
    assert len(regrets) == 4 and regrets[:2] == pytest.approx(regrets[2:])
    assert isinstance(report.plot(), Figure)
    assert report.to_html().startswith("<!DOCTYPE html>")
    assert "trade-off" in str(report) and "trade-off" in report._repr_html_()


@pytest.mark.parametrize("noise", ["gaussian", "uniform", "rademacher", "laplace"])
def test_theory(noise):
    model = {"noise_var": 1, "spurious_var_id": [1], "spurious_var_ood": [4]}
    id_risk, ood_risk = idood.theory.risks(**model)
    assert (id_risk, ood_risk) == pytest.approx((0.5, 1.25))
    assert idood.theory.threshold(**model, new_var_id=2) == pytest.approx(11.25)
    options = {"gamma": (1.0, 2.0), "n_train": 2000, "n_test": 1000, "repeats": 20, "seed": 1}
    samples = idood.theory.simulate(**model, **options, noise=noise)
    assert samples[["id", "ood"]].mean().tolist() == pytest.approx([0.5, 1.25], rel=0.05)
    errors = idood.theory.simulate(**model, **options, noise=noise, task="classification")
    assert len(errors) == 20 and errors["ood"].between(0, 0.5).all()
