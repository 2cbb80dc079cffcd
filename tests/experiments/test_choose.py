"""`idood.choose`, on a user's own run."""

import warnings

import numpy as np
import pandas as pd
import pytest

import idood
from idood.analysis.agreement import accuracy_on_the_line
from idood.errors import InputError


@pytest.fixture(scope="module")
def mine(tmp_path_factory):
    """A run whose OOD split has no labels: its folder and its table."""
    x = np.random.default_rng(0).normal(size=(4, 300, 8))
    y = np.where(x[..., 0] + x[..., 1] > 0, "yes", "no")
    x[2:, :, 1] += 1
    splits = dict(zip(["train", "id", "ood", "ood_moved"], zip(x, y, strict=True), strict=True))
    task = idood.Task.from_arrays(**splits | {"ood": (x[2], None)})
    folder = tmp_path_factory.mktemp("mine")
    options = {"n_seeds": 1, "n_heads": 4, "epochs": 4, "workers": 1, "progress": False}
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="ignore"):
        patch.setenv("IDOOD_CACHE", str(folder / "cache"))
        return folder / "run", idood.run_study(task, out=folder / "run", **options)


def test_each_rule_picks_the_row_that_its_column_says(mine, monkeypatch):
    folder, table = mine
    monkeypatch.setenv("IDOOD_CACHE", str(folder.parent / "cache"))
    shares = {"no": 0.3, "yes": 0.7}
    picks = idood.choose(folder, shares=shares, validation="ood_moved", models_in=folder)
    agreements = []
    for split in ("id", "ood"):
        said = np.array([idood.load_logits(folder, row, split).argmax(1) for row in table.index])
        agreements.append((said[:, None] == said).mean(axis=2))
    merits = {
        "best ID": table["id_acc"],
        "early stopping": table["id_acc"].where(table["epoch"] == 1),
        "class shares": -(table["ood_share_yes"] - 0.7).abs(),
        "average confidence": table["ood_confidence"],
        "thresholded confidence": table["ood_thresholded_confidence"],
        "agreement-on-the-line": pd.Series(
            accuracy_on_the_line(table["id_acc"].values, *agreements)
        ),
        "shifted validation": table["ood_moved_acc"],
    }
    assert list(picks.index) == list(merits) and picks["row"].nunique() > 2
    for rule, merit in merits.items():
        assert merit[picks.loc[rule, "row"]] == pytest.approx(merit.max())


def test_the_evidence_is_the_recorded_studys(mine):
    record = idood.load_results("pcam-confounded-choice").query("prevalence == 0.5")
    scores = 100 * record.groupby("method")["ood_acc"].mean()
    shown = idood.choose(mine[1]).loc["class shares", "on our probes"]
    assert shown.startswith(f"{scores['class shares'] - scores['best ID']:+.1f} (")


def test_a_repeated_index_is_no_obstacle(mine):
    table = mine[1]
    picks = idood.choose(table.set_axis([7] * len(table)))
    pd.testing.assert_frame_equal(
        picks.drop(columns="row"), idood.choose(table).drop(columns="row")
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shares": {"yes": 1}}, r"each of \['no', 'yes'\] a fraction"),
        ({"shares": {"no": 30, "yes": 70}}, "add up to 1"),
        ({"shares": [0.3, 0.7]}, "each of"),
        ({"validation": "ood"}, "a labelled split other than ood"),
        ({"validation": "elsewhere"}, "'elsewhere' is not one"),
    ],
)
def test_bad_arguments_are_refused(mine, options, message):
    with pytest.raises(InputError, match=message):
        idood.choose(mine[1], **options)


def test_tables_that_cannot_be_used_are_refused(mine):
    with pytest.raises(InputError, match="has no ood_confidence"):
        idood.choose(mine[1].drop(columns="ood_confidence"))
    with pytest.raises(InputError, match="at most 1,000 checkpoints"):
        idood.choose(pd.concat([mine[1]] * 60), models_in=mine[0])


def test_a_rule_that_cannot_apply_is_left_out_with_a_warning(mine, monkeypatch):
    folder, table = mine
    monkeypatch.setenv("IDOOD_CACHE", str(folder.parent / "cache"))
    copies = table.iloc[[0, 0, 0]].reset_index(drop=True)
    with pytest.warns(UserWarning, match="Agreement-on-the-line is left out"):
        assert "agreement-on-the-line" not in idood.choose(copies, models_in=folder).index
