"""What is taken from a column's name, and what is not."""

import pandas as pd
import pytest

from idood import read
from idood.errors import InputError

SCORES = [0.61, 0.72, 0.83]


def table(*names, **columns):
    return pd.DataFrame({"run": list("abc"), **dict.fromkeys(names, SCORES), **columns})


@pytest.mark.parametrize(
    ("name", "is_lower"),
    [
        *((name, True) for name in ("top1_err", "FPR@95TPR", "fpr_at_95_tpr", "mCE", "risk ↓")),
        *((name, True) for name in ("imagenet_r_error", "acc (↓)", "val/ppl")),
        *((name, False) for name in ("AUROC", "mAP", "r_wg", "acc_at_best_loss", "ImageNetA")),
    ],
)
def test_direction(name, is_lower):
    assert read(table("id_acc", name), ood=name).metrics["ood"].lower_is_better == is_lower


@pytest.mark.parametrize("name", ["ood_acc_focal_loss", "ood_accuracy_drop"])
def test_a_name_that_points_both_ways_needs_a_flag(name):
    with pytest.raises(InputError, match="(?s)higher_is_better=.*lower_is_better="):
        read(table("id_error", name))
    for flag, right in (("higher_is_better", [True, False]), ("lower_is_better", [True, True])):
        metrics = read(table("id_error", name), **{flag: name}).metrics
        assert [metric.lower_is_better for metric in metrics.values()] == right


@pytest.mark.parametrize(
    "name", ["ImageNetV2", "ObjectNet", "imagenetv2-matched-frequency", "Lexical (nonent)"]
)
def test_a_test_set_alone_is_an_accuracy_with_a_warning(name):
    (warning,) = read(table("id_acc", name), ood=name).remarks.warnings
    assert f"Higher is taken to be better for {name!r}" in warning
    assert read(table("id", "ood")).remarks.warnings == []


def test_an_unknown_raw_score_needs_a_direction():
    rows = table("id_acc", ood_energy=[-3.5, 120.0, 4.0])
    with pytest.raises(InputError, match="higher_is_better='ood_energy'"):
        read(rows)
    assert read(rows, higher_is_better="ood_energy").remarks.warnings == []


@pytest.mark.parametrize(
    "column",
    [
        {"task_id": [3, 1, 2]},
        {"ID": [7, 8, 9]},
        {"test_id": [1, 2, 3]},
        {"id_acc_std": SCORES},
        {"id_runtime": SCORES},
    ],
    ids=str,
)
def test_no_id_score(column):
    with pytest.raises(InputError, match="No column is clearly the ID score. Name it with id="):
        read(table("val_acc", "ood_acc", **column))


@pytest.mark.parametrize(
    ("names", "partner"),
    [
        (["ood_acc", "ood_val"], "ood_val"),
        (["ood_test", "ood_val_acc"], "ood_val_acc"),
        (["ood_acc", "ood_val", "ood_val_acc"], "ood_val_acc"),
        (["ood_acc", "ood_val_loss"], None),
    ],
)
def test_ood_validation(names, partner):
    assert read(table("id_acc", *names)).roles.ood_val == partner


def test_a_bare_ood_val_points_the_way_of_the_ood_score():
    assert read(table("id_acc", "ood_error", "ood_val")).metrics["ood_val"].lower_is_better


@pytest.mark.parametrize(
    ("column", "asked"), [("ood_1.5", "ood_15"), ("ood_-1", "ood_1"), ("ood++", "ood")]
)
def test_punctuation_in_a_number_counts(column, asked):
    with pytest.raises(InputError, match="Did you mean"):
        read(table("id_acc", column), ood=asked)
    assert read(table("id_acc", column), ood=column.upper().replace("_", " ")).roles.ood == [column]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,068.5", "988", "1,200"], [1068.5, 988, 1200]),
        (["1.068,5", "988,25", "1.200"], [1068.5, 988.25, 1200]),
        (["1,068", "2", "1,200"], [1.068, 2, 1.2]),
        (["84.5 ± 0.3", "84,25 +/- 1", "84 (0.3)"], [84.5, 84.25, 84]),
    ],
)
def test_cells(cells, values):
    assert list(read(table("id_acc", ood_mse=cells)).table["ood"]) == values


def test_commas_that_may_mark_thousands():
    with pytest.raises(InputError, match="'1,068' in 'ood_mse' seems to mark thousands"):
        read(table("id_acc", ood_mse=["1,068", "988", "970"]))
    (warning,) = read(table("id_acc", ood_mse=["1,068"] * 3)).remarks.warnings
    assert "read as a decimal point" in warning
