"""Ordinary files on which a careless audit would give a wrong answer."""

import shutil

import numpy as np
import pandas as pd
import pytest

import idood


def runs(seeds, start=(0.8, 0.6), slope=(0.002, 0.002), epochs=8, stream=0):
    rng = np.random.default_rng(stream)
    table = pd.DataFrame({"seed": s, "epoch": e} for s in range(seeds) for e in range(epochs))
    seed_effect = rng.normal(0, 0.004, seeds)[table["seed"]]
    for name, first, gain in zip(("id_acc", "ood_acc"), start, slope, strict=True):
        table[name] = first + gain * table["epoch"] + seed_effect + rng.normal(0, 0.001, len(table))
    return table


def test_the_last_epoch_is_not_recommended_where_runs_collapse():
    table = runs(12, slope=(-0.002, 0.01))
    assert idood.audit(table).to_dict()["recommendation"]["rule"] == "last epoch"
    table.loc[(table["seed"] < 8) & (table["epoch"] > 5), ["id_acc", "ood_acc"]] = 0.1
    report = idood.audit(table)
    assert report.to_dict()["recommendation"]["rule"] == "best ID"
    assert "last epoch" not in set(report.to_frame()["rule"])
    assert "8 of 12 runs collapse" in " ".join(report.to_dict()["warnings"])


def test_a_column_that_does_not_make_the_trade_off_does_not_hide_it():
    parts = [
        runs(2, (0.8 + 0.01 * n, 0.7 - 0.01 * n + 0.1 * lift), stream=[n, lift]).assign(
            lr=10.0**-n, augment=lift
        )
        for n in range(8)
        for lift in (0, 1)
    ]
    table = pd.concat(parts)
    table["id_acc"] -= 0.05 * table["augment"]
    assert idood.audit(table).to_dict()["tradeoff"] == "yes"


def two_methods(folder, pattern):
    for stream, (method, start) in enumerate({"erm": (0.9, 0.6), "dro": (0.85, 0.7)}.items()):
        for seed, rows in runs(8, start, stream=stream).groupby("seed"):
            path = folder / pattern.format(method=method, seed=seed)
            path.parent.mkdir(parents=True, exist_ok=True)
            rows.drop(columns="seed").to_csv(path, index=False)
    return folder


@pytest.mark.parametrize("has_backup", [False, True])
@pytest.mark.parametrize(
    "pattern", ["{method}_seed{seed}.csv", "{method}_s{seed}.csv", "{method}/{seed}/log.csv"]
)
def test_two_methods_are_two_points_however_their_files_are_named(tmp_path, pattern, has_backup):
    two_methods(tmp_path, pattern)
    if has_backup:
        original = tmp_path / pattern.format(method="erm", seed=0)
        shutil.copy(original, original.with_name("backup.csv"))
    found = idood.audit(tmp_path).to_dict()
    assert (found["tradeoff"], found["n_runs"]) == ("inconclusive", 16)


def test_a_flat_folder_can_be_compared(tmp_path):
    found = idood.compare(
        two_methods(tmp_path, "{method}_seed{seed}.csv"), by="file", baseline="erm"
    )
    (entry,) = found.to_dict()["comparisons"]
    assert (entry["method"], entry["n_runs"], entry["n_baseline_runs"]) == ("dro", 8, 8)


def test_a_comparison_says_at_once_how_many_models_diverged():
    ours = runs(6, (0.8, 0.63), stream=1).assign(method="ours")
    ours.loc[ours["seed"] < 3, ["id_acc", "ood_acc"]] = 0.1
    found = idood.compare(
        pd.concat([runs(6).assign(method="erm"), ours]), by="method", baseline="erm"
    )
    assert "24 of 48 for ours" in str(found)
    assert any("24 of 48" in line and "caption" in line for line in found.to_latex().splitlines())


def test_the_size_that_would_settle_it_does_and_half_of_it_does_not():
    table = runs(12, slope=(0.005, -0.007))
    said = idood.audit(table, n_ood=100).to_dict()["explanation"]
    size = int(said.split("holds, ")[1].split()[0].replace(",", ""))
    answers = [idood.audit(table, n_ood=n).to_dict()["tradeoff"] for n in (size // 2, size)]
    assert answers == ["inconclusive", "yes"]


def test_an_exported_table_names_its_scores_and_their_direction():
    table = runs(6).rename(columns={"ood_acc": "ood_error"})
    assert (
        r"ID (id\_acc $\uparrow$) & OOD (ood\_error $\downarrow$)" in idood.audit(table).to_latex()
    )
