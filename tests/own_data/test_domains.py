"""Holding out domains, and tables with categories and missing cells."""

import json
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from typer.testing import CliRunner

import idood
from idood import cli
from idood.data.task import limited, pin
from idood.training import features
from idood.training.tabular import Tabular

SITES = ["<50", ">50", "oslo"]  # The first two differ only in what a file's name cannot hold.
COLUMNS = {"label": "ill", "domain": "site"}
SMALL = {"n_seeds": 1, "epochs": 2, "workers": 1, "progress": False}
pytestmark = pytest.mark.filterwarnings("ignore:Training may have")


@pytest.fixture
def visits():
    """Only Oslo has the third kind of pain."""
    rng, sites = np.random.default_rng(0), np.repeat(SITES, [40, 60, 50])
    ill = rng.random(150) < 0.4
    pain = np.where(rng.random(150) < 0.2 + 0.6 * ill, "sharp", "dull")
    return pd.DataFrame(
        {
            "dose": pd.Series(rng.normal(size=150) + ill).round(4).mask(rng.random(150) < 0.2),
            "pain": pd.Series(pain).mask(rng.random(150) < 0.1).mask(np.arange(150) > 140, "hot"),
            "age": rng.normal(60, 9, 150).round(3),
            "ill": ill,
            "site": sites,
        }
    )


def invoke(*words):
    return CliRunner().invoke(cli.app, words, catch_exceptions=False).stdout


def pipeline(numbers, categories):
    return make_column_transformer(
        (make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler()), numbers),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), categories),
    )


def rows_of(table, names):
    return table.iloc[[int(name.removeprefix("row ")) - 1 for name in names]]


def test_each_fold_is_a_stratified_partition(visits):
    task = idood.Task.from_table(visits.assign(site_code=visits["site"].factorize()[0]), **COLUMNS)
    assert list(task.held_out) == SITES and task.input_columns == ("dose", "pain", "age")
    fifths = (visits.groupby(["site", "ill"]).size() / 5).round().to_dict()
    for site in SITES:
        parts = {key: rows_of(visits, split.names) for key, split in task.held_out[site].items()}
        assert sorted(pd.concat(parts.values()).index) == list(visits.index)
        assert {*parts["ood"]["site"], *parts["ood_val"]["site"]} == {site}
        assert site not in {*parts["train"]["site"], *parts["id"]["site"]}
        aside = pd.concat([parts["id"], parts["ood_val"]])
        assert aside.groupby(["site", "ill"]).size().to_dict() == fifths
        assert set(task.fold(site).splits["ood"].groups) == {f"0_{site}", f"1_{site}"}
    alone = idood.Task.from_table(visits, **COLUMNS, hold_out=["oslo", "oslo from <50"])
    assert pin(alone)[0].fold("oslo").digest() == pin(task)[0].fold("oslo").digest()
    assert set(rows_of(visits, alone.held_out["oslo from <50"]["train"].names)["site"]) == {"<50"}


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t, {"hold_out": "bergen"}, "no domain 'bergen'.*'oslo'"),
        (lambda t: t, {"hold_out": "oslo from oslo"}, "no domain 'oslo from oslo'"),
        (lambda t: t, {"split": "pain"}, "either the column of splits"),
        (lambda t: t, {"input": ["age", "site"]}, "'site' is the label or the domain"),
        (lambda t: t[:102], {}, "too few examples in 'oslo'"),
        (lambda t: t[:40], {}, "only the domain '<50'"),
        (lambda t: t.assign(ill=t["ill"] + 2 * (t.index > 145)), {}, "'oslo' held out, no train"),
        (lambda t: t.assign(site=t["site"].mask(t.index == 3)), {}, "domains hold .* row 4"),
        (lambda t: t.assign(site=t["site"].mask(t.index == 3, "Oslo")), {}, "only in case"),
        (lambda t: t.assign(site=t.index // 2), {}, "75 domains, and the limit is 60"),
    ],
)
def test_domains_that_cannot_be_used_are_named(visits, change, options, message):
    with pytest.raises(idood.IdoodError, match=message):
        idood.Task.from_table(change(visits), **COLUMNS, **options)


def test_a_domain_that_lacks_a_class_is_named_and_scored(visits, tmp_path):
    with pytest.warns(UserWarning, match="'oslo' has no example of '0'"):
        task = idood.Task.from_table(visits.query("ill or site != 'oslo'"), **COLUMNS)
    table = idood.run_study(task, out=tmp_path, methods=["erm", "front"], **SMALL)
    assert (
        table.query("held_out == 'oslo'").eval("ood_acc == ood_acc_1 and ood_majority == 1").all()
    )


def test_a_copy_of_a_training_row_is_not_scored(visits):
    first = idood.Task.from_table(visits, **COLUMNS).held_out["oslo"]
    (source,), (copy,) = (rows_of(visits, first[key].names[:1]).index for key in ("train", "ood"))
    visits.loc[copy, ["dose", "pain", "age"]] = visits.loc[source, ["dose", "pain", "age"]]
    task = idood.Task.from_table(visits, **COLUMNS)
    pinned, messages = pin(task)
    assert np.flatnonzero(~task.fold("oslo").scored_rows("ood")).tolist() == [0]
    assert pinned.held_out["oslo"]["ood"].names.tolist() == first["ood"].names[1:].tolist()
    assert messages[-1].startswith("With 'oslo' held out, 1 of the")


@pytest.mark.parametrize("missing", ["", "?", "NA"])
def test_cells_are_encoded_as_scikit_learn_does_on_train_alone(visits, tmp_path, missing):
    visits.to_csv(tmp_path / "visits.csv", index=False, na_rep=missing)
    splits = idood.Task.from_table(tmp_path / "visits.csv", **COLUMNS).held_out["oslo"]
    summary = json.dumps(Tabular.summarise(splits["train"].inputs), allow_nan=False)
    train, ood = (rows_of(visits.fillna({"pain": ""}), splits[n].names) for n in ("train", "ood"))
    assert "hot" in set(ood["pain"]) and "hot" not in summary
    expected = pipeline(["dose", "age"], ["pain"]).fit(train).transform(ood)
    found = Tabular(**json.loads(summary)).prepare(splits["ood"].inputs)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_columns_that_training_cannot_learn_from_are_ignored():
    encoder = Tabular(**Tabular.summarise([[0.1, np.nan]] * 3 + [[np.nan, np.nan]]))
    np.testing.assert_allclose(encoder.prepare(np.array([[9.0, 9.0]])), 0, atol=1e-30)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["?", "?", "?", "Yes", " yes", "no"], ["", "", "", "yes", "yes", "no"]),
        (["0", "1.0", "1", "3+", "0", "2"], ["0", "1", "1", "3+", "0", "2"]),
    ],
)
def test_a_table_of_categories_alone(visits, cells, expected):
    table = visits[["ill", "site"]].assign(answer=cells * 25)
    inputs = idood.Task.from_table(table, **COLUMNS).splits["all"].inputs
    assert inputs[:6, 0].tolist() == expected
    encoded = Tabular(**Tabular.summarise(inputs)).prepare(inputs)
    np.testing.assert_array_equal(encoded, pd.get_dummies(inputs[:, 0]))


def test_from_a_file_to_reports_and_a_classifier(visits, tmp_path, monkeypatch, private_cache):
    monkeypatch.chdir(tmp_path)
    visits.to_csv("visits.csv", index=False, na_rep="?")
    line = "run visits.csv --label ill --domain site --hold-out each --method front --out run"
    invoke(*line.split(), *["--n-seeds", "3", "--epochs", "2", "--workers", "1"])
    table, folds = idood.load_results("run"), pd.read_parquet("run/held_out.parquet")
    assert set(table["method"]) == {"erm", "class-balanced", "group-balanced", "front"}
    for site, rows in table.query("method == 'erm'").groupby("held_out"):
        row = rows.iloc[-1]
        names = folds.query(f"held_out == {site!r} and split == 'ood'")["example"]
        ood, classifier = rows_of(visits, names), idood.load_classifier("run", row)
        share = ood["ill"].mean()
        assert (row["n_ood"], row["ood_majority"]) == pytest.approx(
            (len(ood), max(share, 1 - share))
        )
        assert np.mean(classifier.predict(ood[ood.columns[::-1]]) == ood["ill"]) == row["ood_acc"]
        logits = idood.load_logits("run", row.name)
        np.testing.assert_allclose(classifier(ood.to_dict("records")).detach(), logits, atol=1e-5)
        np.testing.assert_allclose(classifier(ood.iloc[3]).detach(), logits[3:4], atol=1e-5)
    assert classifier({"age": "61", "pain": "Itchy", "dose": "?"}).equal(
        classifier({"dose": None, "pain": "hot", "age": 61})
    )
    with pytest.raises(idood.IdoodError, match=r"needs the columns \['dose'\]"):
        classifier({"age": 61, "pain": "dull"})
    with pytest.raises(idood.IdoodError, match="held_out too"):
        idood.load_classifier("run", row.drop("held_out"))

    for command in ("audit", "compare"):
        for text in (invoke(command, "run", "--latex", "t.tex"), (tmp_path / "t.tex").read_text()):
            assert "oslo" in text and "average" in text
    panels = idood.audit("run").to_dict()["panels"]
    means = np.mean([panel["regret"] for panel in panels])
    (average,) = [line for line in invoke("audit", "run").splitlines() if "average " in line[:12]]
    assert average.split()[3] == f"{100 * means:.1f}"
    table.to_csv("export.csv")
    sizes = [panel.constant("n_ood") for panel in idood.read("export.csv").panels()]
    assert sizes == folds.query("split == 'ood'").groupby("held_out").size().tolist()
    for ax in idood.plot("run"):
        assert "attainable front" in ax.get_legend_handles_labels()[1]

    shutil.rmtree(private_cache)
    np.testing.assert_allclose(idood.load_logits("run", row), logits, atol=1e-5)
    (tmp_path / "run/parts/held-out-oslo-linear-probe-erm-seed-1.parquet").unlink()
    invoke(*shlex.split(idood.load_metadata("run")["command"])[1:], "--out", "run")
    pd.testing.assert_frame_equal(idood.load_results("run"), table)


@pytest.fixture
def styles(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(30):
        path = tmp_path / "styles" / "abc"[number % 3] / "xy"[number % 2] / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (16, 16, 3), np.uint8)).save(path)
    return tmp_path / "styles"


@pytest.mark.parametrize("model", ["yearbook-cnn-probe", "yearbook-cnn"])
def test_a_folder_of_domains(styles, tmp_path, monkeypatch, model):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("idood.training.device.precision", lambda device: torch.float32)
    encoded, encode = [], features.encode

    def counting(encoder, inputs, **options):
        encoded.extend(inputs.keys)
        return encode(encoder, inputs, **options)

    monkeypatch.setattr(features, "encode", counting)
    for hold_out, folder in (("each", "runs/styles-book*"), ("b", "runs/styles-b-book*")):
        task = idood.Task.from_folder(styles, hold_out=hold_out, image_size=16)
        table = idood.run_study(task, models=model, methods="erm", **SMALL)
        (run,) = tmp_path.glob(folder)
        for _, row in table.query("epoch == 2").iterrows():
            paths = [styles / name for name in task.held_out[row["held_out"]]["id"].names]
            logits = idood.load_classifier(run, row)(paths).detach()
            np.testing.assert_allclose(idood.load_logits(run, row, "id"), logits, atol=1e-4)
        assert idood.audit(run).n_panels == len(task.held_out)
    if model.endswith("-probe"):  # Each image is encoded once, for all four folds of both runs.
        assert sorted(encoded) == sorted(task.splits["all"].names) and len(encoded) == 30


def test_the_quick_scale_encodes_only_the_examples_that_it_uses(visits):
    small = limited(pin(idood.Task.from_table(visits, **COLUMNS))[0], 10, 5)
    used = {name for fold in small.held_out.values() for s in fold.values() for name in s.names}
    assert set(small.splits["all"].names) == used and len(used) < 90


def test_the_defaults_learn_from_eight_rows(tmp_path):
    x = np.array([-2.0, 1.0, -1.0, 2.0, -1.5, 1.5, -0.7, 0.7])[:, None]
    splits = {name: (x + n / 99, x[:, 0] > 0) for n, name in enumerate(("train", "id", "ood"))}
    table = idood.run_study(idood.Task.from_arrays(**splits), out=tmp_path, workers=1)
    assert table.query("epoch == 10")["ood_acc"].tolist() == [1] * 10


def test_four_hospitals_score_as_with_scikit_learn(real_data, tmp_path):
    header = "age sex cp trestbps chol fbs restecg thalach exang oldpeak slope ca thal sick"
    names = header.split()
    categories, parts = ["cp", "restecg", "slope", "thal"], []
    for path in sorted(real_data("heart-disease").glob("heart/processed.*.data")):
        part = pd.read_csv(path, names=names, na_values="?", comment="(")
        parts.append(part.assign(hospital=path.name.split(".")[1]))
    heart = pd.concat(parts, ignore_index=True).eval("sick = sick > 0")
    heart["chol"] = heart["chol"].replace(0, np.nan)
    heart[categories] = heart[categories].map("type {:.0f}".format, na_action="ignore")
    heart.to_csv(tmp_path / "heart.csv", index=False, na_rep="?")

    task = idood.Task.from_table(tmp_path / "heart.csv", label="sick", domain="hospital")
    table = idood.run_study(task, out=tmp_path / "run", methods="erm", keep_models=False, workers=1)
    ours = table.query("method == 'erm' and epoch == 10").groupby("held_out")
    folds, gaps = pd.read_parquet(tmp_path / "run/held_out.parquet"), []
    numbers = [name for name in names[:-1] if name not in categories]
    for hospital, fold in folds.groupby("held_out"):
        splits = {name: rows_of(heart, rows["example"]) for name, rows in fold.groupby("split")}
        peer = make_pipeline(pipeline(numbers, categories), LogisticRegression())
        peer.fit(splits["train"], splits["train"]["sick"])
        theirs = [peer.score(splits[name], splits[name]["sick"]) for name in ("id", "ood")]
        gaps.append(ours[["id_acc", "ood_acc"]].mean().loc[hospital] - theirs)
    assert len(gaps) == 4 and np.abs(gaps).max() < 0.025


def test_a_count_that_restarts_in_each_domain_is_no_input(visits, tmp_path):
    counted = visits.set_axis(visits.groupby("site").cumcount())
    counted.to_csv(tmp_path / "index.csv")
    task = idood.Task.from_table(tmp_path / "index.csv", **COLUMNS)
    assert "numbers from dose, pain, age, with categories in pain;" in repr(task)
    with pytest.raises(idood.IdoodError, match="'patient' looks like an identifier"):
        idood.Task.from_table(visits.assign(patient=counted.index + 1), **COLUMNS)


def test_the_audit_counts_unseen_categories_and_knows_the_worst_groups_size(visits, tmp_path):
    task = idood.Task.from_table(visits, **COLUMNS, hold_out="oslo")
    idood.run_study(task, out=tmp_path / "run", methods="erm", **SMALL)
    fold = task.fold("oslo").splits["ood"]
    n_hot = (fold.inputs[:, 1] == "hot").sum()
    text = invoke("audit", str(tmp_path / "run"), "--figure", str(tmp_path / "figure.png"))
    assert f"pain that train lacks were ignored: {n_hot} in ood" in " ".join(text.split())
    assert Image.open(tmp_path / "figure.png").format == "PNG"
    sweep = idood.read(tmp_path / "run", ood="ood_worst_acc")
    assert sweep.panels()[0].constant("n_ood") == np.bincount(fold.labels).min()
    assert sweep.metrics["ood_val"].name == "ood_val_worst_acc"
    assert idood.load_classifier(tmp_path / "run", 0).predict(visits[:0]) == []
