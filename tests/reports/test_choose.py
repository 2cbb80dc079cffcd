"""`idood.choose`, on a user's own run."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import idood
from idood.analysis.agreement import accuracy_on_the_line
from idood.errors import InputError

# From someone's own training loop. Each rule picks another row.
OWN = pd.DataFrame(
    {
        "checkpoint": list("abcdef"),
        "epoch": [10, 2, 11, 12, 13, 14],
        "id_acc": [0.9, 0.5, 0.6, 0.6, 0.6, 0.6],
        "id_share_cat": 0.25,
        "id_share_dog": 0.75,
        "ood_share_cat": [0.9, 0.9, 0.3, 0.9, 0.9, 0.9],
        "ood_share_dog": [0.1, 0.1, 0.7, 0.1, 0.1, 0.1],
        "ood_confidence": [0.6, 0.6, 0.6, 0.8, 0.6, 0.6],
        "ood_thresholded_confidence": [0.6, 0.6, 0.6, 0.6, 0.8, 0.6],
        "blur_acc": [0.6, 0.6, 0.6, 0.6, 0.6, 0.8],
    }
)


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
    shown = idood.choose(mine[1]).loc["average confidence", "on our probes, over a random pick"]
    assert shown.startswith(f"{scores['average confidence'] - scores['random pick']:+.1f} (")


def test_the_documented_calls_load_the_pick_from_a_filtered_and_shuffled_table(mine, monkeypatch):
    folder, whole = mine
    monkeypatch.setenv("IDOOD_CACHE", str(folder.parent / "cache"))
    table = whole.query("epoch > 1").sample(frac=1, random_state=0)
    best, pick = table["id_acc"].idxmax(), idood.choose(table).loc["best ID"]
    rules = idood.audit(table, ood="ood_moved_acc").to_dict()["selection"]["across_runs"]
    for row in (pick, pick["row"], table.iloc[rules[0]["row"]]):
        assert (idood.load_logits(folder, row) == idood.load_logits(folder, best)).all()


def test_a_repeated_index_is_no_obstacle(mine):
    table = mine[1]
    pd.testing.assert_frame_equal(
        idood.choose(table.set_axis([7] * len(table))), idood.choose(table)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shares": {"yes": 1}}, r"each of \['no', 'yes'\] a fraction"),
        ({"shares": {"no": 30, "yes": 70}}, "add up to 1"),
        ({"shares": [0.3, 0.7]}, "each of"),
        ({"validation": "ood"}, "a labelled split other than ood"),
        ({"validation": "ood_worst"}, "a labelled split other than ood"),
        ({"validation": "elsewhere"}, "'elsewhere' is not one"),
    ],
)
def test_bad_arguments_are_refused(mine, options, message):
    with pytest.raises(InputError, match=message):
        idood.choose(mine[1], **options)


def test_tables_that_cannot_be_used_are_refused(mine):
    with pytest.raises(InputError, match="at most 1,000 checkpoints"):
        idood.choose("pcam", models_in=mine[0])
    with pytest.raises(InputError, match="was not made by idood"):
        idood.choose(OWN, models_in=mine[0])


def test_a_rule_that_cannot_apply_is_left_out_with_a_warning(mine, monkeypatch):
    folder, table = mine
    monkeypatch.setenv("IDOOD_CACHE", str(folder.parent / "cache"))
    copies = table.iloc[[0, 0, 0]].reset_index(drop=True)
    with pytest.warns(UserWarning, match="agreement-on-the-line needs"):
        assert "agreement-on-the-line" not in idood.choose(copies, models_in=folder).index


@pytest.mark.parametrize("validation", ["blur", "blur_acc"])
@pytest.mark.parametrize("saved_as", [None, {}, {"sep": ";", "decimal": ","}])
def test_a_table_of_ones_own_or_its_file(saved_as, validation, tmp_path):
    source = OWN
    if saved_as is not None:
        OWN.to_csv(source := tmp_path / "own.csv", index=False, **saved_as)
    picks = idood.choose(source, validation=validation)
    assert picks["row"].tolist() == [0, 1, 2, 3, 4, 5]
    names = ["checkpoint", "epoch"]
    assert picks[names].to_numpy().tolist() == OWN[names].to_numpy().tolist()


@pytest.mark.parametrize(
    ("missing", "rule"),
    [
        (["epoch"], "early stopping"),
        (["id_share_cat", "id_share_dog"], "class shares"),
        (["ood_share_dog"], "class shares"),
        (["id_share_dog"], "class shares"),
        (["ood_confidence"], "average confidence"),
    ],
)
def test_a_missing_column_leaves_out_only_its_rule(missing, rule):
    with pytest.warns(UserWarning, match=f"{rule} needs"):
        picks = idood.choose(OWN.drop(columns=missing))
    assert picks["row"].to_dict() == idood.choose(OWN)["row"].drop(rule).to_dict()


@pytest.mark.parametrize("scores", [[90, 50, 60, 60, 60, 60], ["90%", "50", *["60%"] * 4]])
def test_scores_in_percent_give_the_same_answer(scores):
    pd.testing.assert_frame_equal(idood.choose(OWN.assign(id_acc=scores)), idood.choose(OWN))


def test_whole_numbers_stay_whole():
    assert f"{idood.choose(OWN.drop(columns='checkpoint')).at['best ID', 'epoch']}" == "10"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"id_acc": [None, 0.5, 0.6, 0.6, 0.6, 0.6]}, "Rows left out: 1 "),
        ({"ood_confidence": [0.6, None, None, 0.8, 0.6, 0.6]}, "average confidence skips 2 rows"),
        ({"epoch": [0, 1, 2, 1, 2, 3]}, "Only some runs have an epoch 0"),
    ],
)
def test_rows_that_cannot_compete_are_reported(change, message):
    with pytest.warns(UserWarning, match=message):
        idood.choose(OWN.assign(**change))


def test_expected_shares_need_none_on_id_data():
    picks = idood.choose(OWN.filter(regex="^(?!id_share)"), shares={"dog": 0.7, "cat": 0.3})
    assert picks.loc["class shares", "row"] == 2


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (OWN.rename(columns={"id_acc": "val_acc"}), "No column is clearly the ID score"),
        (OWN.iloc[:0], "has no rows"),
        (OWN.assign(ood_share_cat=90), "divide it by 100"),
        (OWN.assign(id_acc=[0.9, 50, 60, 60, 60, 60]), "seems to mix fractions"),
        (OWN.assign(ood_confidence=[60, 0.6, 0.6, 0.8, 0.6, 0.6]), "divide it by 100"),
        (OWN.assign(ood_confidence="high"), "holds 'high'"),
        (pd.concat([OWN, OWN["id_acc"]], axis=1), "Several columns could be the ID"),
        (np.zeros((3, 50, 2)), "must be a DataFrame or a path"),
    ],
)
def test_mistakes_in_ones_own_table_are_named(table, message):
    with pytest.raises(InputError, match=message):
        idood.choose(table)


def test_a_diverged_model_is_never_picked():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"seed": range(12), "id_acc": rng.normal(0.9, 0.01, 12)})
    table["ood_confidence"] = rng.uniform(0.7, 0.8, 12)
    table.loc[3, ["id_acc", "ood_confidence"]] = 0.1, 1
    with pytest.warns(UserWarning, match="far below the others|Rules are left out|independent"):
        picks = idood.choose(table)
    assert picks.loc["average confidence", "row"] == table["ood_confidence"].drop(3).idxmax()


def test_a_checkpoint_whose_weights_are_gone_is_never_picked():
    sweep = idood.read(OWN.assign(ood_acc=0.5, ood_confidence=[0.6, 0.6, 0.7, 0.8, 0.6, 0.6]))
    sweep = replace(sweep, table=sweep.table.assign(kept=sweep.table["row"] != 3))
    assert idood.choose(sweep).loc["average confidence", "row"] == 2
    rules = idood.audit(sweep).to_frame().query("scope == 'across runs'").set_index("rule")
    assert rules.loc["average confidence", "row"] == 2


def test_the_audits_row_is_what_load_classifier_takes(mine, monkeypatch):
    folder, table = mine
    monkeypatch.setenv("IDOOD_CACHE", str(folder.parent / "cache"))
    pick = idood.audit(folder, ood="ood_moved_acc").to_dict()["recommendation"]
    x = np.random.default_rng(0).normal(size=(4, 300, 8))[1]
    predicted = np.array(idood.load_classifier(folder, pick["row"]).predict(x))
    assert np.mean((predicted == "yes") == (x[:, 0] + x[:, 1] > 0)) == pytest.approx(pick["id"])
    assert table.loc[pick["row"], "ood_moved_acc"] == pick["ood"]
