"""Whole studies on a user's data, with every score checked against scikit-learn."""

import io
import json
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import softmax
from sklearn import metrics
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from typer.testing import CliRunner

import idood
from idood import cli
from idood.results.schema import ADJUSTMENTS
from idood.studies import kept
from idood.training.methods import METHODS

INPUTS = ["ratio", "income", "time"]
SMALL = {"n_seeds": 1, "epochs": 3, "workers": 1, "progress": False}
pytestmark = pytest.mark.filterwarnings("ignore:Training may have")


def test_a_table_with_groups_by_every_method(patients, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    patients.to_csv("patients.csv", index=False)
    methods = ["diverse", *METHODS, *ADJUSTMENTS]
    line = "run patients.csv --label ward --split part --group site --n-seeds 1 --n-heads 2"
    line += " --workers 1 --out run" + "".join(f" --method {name}" for name in methods)
    done = CliRunner().invoke(cli.app, line.split(), catch_exceptions=False)
    assert "numbers from ratio, income, time" in done.output
    table = idood.load_results("run")
    assert set(table["method"]) == set(methods) and len(table) == 10 * (len(methods) + 1)

    parts = dict(list(patients.groupby("part")))
    for _, row in table[table["epoch"].isin([1, 10])].iterrows():
        on_id = softmax(idood.load_logits("run", row, "id"), axis=1).max(axis=1)
        threshold = np.sort(on_id)[round((1 - row["id_acc"]) * len(on_id)) - 1]
        for split in ("id", "ood", "ood_far"):
            logits, rows = idood.load_logits("run", row, split), parts[split]
            guesses, confidence = np.array(list("abc"))[logits.argmax(1)], softmax(logits, 1).max(1)
            by_group = (rows["ward"] == guesses).groupby([rows["ward"], rows["site"]]).mean()
            expected = {
                "acc": metrics.accuracy_score(rows["ward"], guesses),
                "balanced_acc": metrics.balanced_accuracy_score(rows["ward"], guesses),
                "worst_acc": by_group.min(),
                **{f"acc_{ward}_{site}": value for (ward, site), value in by_group.items()},
                **{f"share_{ward}": np.mean(guesses == ward) for ward in "abc"},
                "confidence": confidence.mean(),
                "thresholded_confidence": np.mean(confidence > threshold),
            }
            assert {name: row[f"{split}_{name}"] for name in expected} == pytest.approx(expected)
        shuffled = rows[patients.columns[::-1]]
        assert idood.load_classifier("run", row).predict(shuffled) == guesses.tolist()

    peer = make_pipeline(StandardScaler(), LogisticRegression())
    peer.fit(parts["train"][INPUTS], parts["train"]["ward"])
    reached = table.query("method == 'erm' and epoch == 10")["ood_acc"].item()
    assert reached == pytest.approx(
        peer.score(parts["ood"][INPUTS], parts["ood"]["ward"]), abs=0.06
    )
    panels = idood.audit("run").to_dict()["panels"]
    assert [panel["ood"] for panel in panels] == ["ood_acc", "ood_far_acc"]

    # The recorded command finishes a run that has lost a part.
    command = idood.load_metadata("run")["command"]
    (tmp_path / "run/parts/linear-probe-mixup-seed-0.parquet").unlink()
    CliRunner().invoke(cli.app, [*shlex.split(command)[1:], "--out", "run"], catch_exceptions=False)
    pd.testing.assert_frame_equal(idood.load_results("run"), table)


def reviews(size, seed):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(size) % 2)
    words = np.array([["awful", "dull", "bad"], ["superb", "lovely", "good"]])
    texts = [f"Film {seed}{n} was {rng.choice(words[y])}" + "!" * n for n, y in enumerate(labels)]
    return texts, np.array(["neg", "pos"])[labels]


def test_text_probed_and_fine_tuned(pretrained, tmp_path, private_cache):
    pretrained("bert-tiny")
    splits = {name: reviews(16, seed) for seed, name in enumerate(("train", "id", "ood"))}
    task = idood.Task.from_arrays(**splits, ood_live=(reviews(9, 9)[0], None))
    options = {"models": ["bert-tiny-probe", "bert-tiny"], "methods": ["erm", "label-shift"]}
    table = idood.run_study(task, out=tmp_path / "run", **options, **SMALL | {"epochs": 3})
    assert not {"ood_val_acc", "ood_live_acc"} & set(table)
    texts, labels = splits["ood"]
    for _, row in table.iterrows():
        logits = idood.load_logits(tmp_path / "run", row)
        margins = logits[:, 1] - logits[:, 0]
        assert row["ood_acc"] == metrics.accuracy_score(labels == "pos", margins > 0)
        assert row["ood_auroc"] == pytest.approx(metrics.roc_auc_score(labels == "pos", margins))
        live = idood.load_logits(tmp_path / "run", row, "ood_live")
        assert row["ood_live_share_pos"] == live.argmax(axis=1).mean()

    tuned = table[table["backbone"] == "bert-tiny"]
    picks = {
        n for name in ("id_acc", "ood_acc", "epoch") for n in tuned.groupby("method")[name].idxmax()
    }
    for number in (0, *picks):
        saved = io.BytesIO()
        torch.save(idood.load_classifier(tmp_path / "run", number), saved)
        classifier = torch.load(io.BytesIO(saved.getvalue()), weights_only=False)
        expected = idood.load_logits(tmp_path / "run", number)
        np.testing.assert_allclose(classifier(texts).detach(), expected, atol=0.1)

    expected = idood.load_logits(tmp_path / "run", 0)
    shutil.rmtree(private_cache)
    with pytest.raises(idood.IdoodError, match="Pass it as task="):
        idood.load_logits(tmp_path / "run", 0)
    np.testing.assert_allclose(
        idood.load_logits(tmp_path / "run", 0, task=task), expected, atol=1e-4
    )


@pytest.mark.parametrize("logits_are_small", [True, False])
def test_fine_tuning_keeps_logits_or_else_every_epoch(
    pictures, tmp_path, monkeypatch, logits_are_small
):
    if not logits_are_small:
        monkeypatch.setattr(kept, "_keeps_logits", lambda logits, weights: False)
    task, run = idood.Task.from_folder(pictures, image_size=16), tmp_path / "run"
    table = idood.run_study(task, out=run, models="yearbook-cnn", **SMALL | {"epochs": 12})
    for number, row in table.iterrows():
        guesses = idood.load_logits(run, number, "id").argmax(axis=1)
        assert row["id_acc"] == metrics.accuracy_score([0] * 6 + [1] * 6, guesses)
    picks = {table.at[table[name].idxmax(), "epoch"] for name in ("id_acc", "ood_acc", "epoch")}
    stored = {int(path.stem[8:]) for path in run.glob("models/*/*/encoder-*.pt")}
    assert picks <= stored and (len(stored) < 8 if logits_are_small else len(stored) == 12)
    for epoch in set(table["epoch"]) - stored:
        with pytest.raises(idood.IdoodError, match=r"was not kept.*which here are \["):
            idood.load_classifier(run, epoch - 1)


@pytest.mark.parametrize("model", ["resnet18", "facebook/dinov2-small"])
def test_images_on_an_encoder_from_timm_or_hugging_face(pretrained, pictures, tmp_path, model):
    pretrained(model)
    task = idood.Task.from_folder(pictures, image_size=56)
    table = idood.run_study(task, out=tmp_path / "run", models=f"{model}-probe", n_heads=2, **SMALL)
    assert table.groupby(["backbone", "method"]).size().to_dict() == {
        (f"{model}-probe", "erm"): 3,
        (f"{model}-probe", "diverse"): 6,
    }
    logits = idood.load_classifier(tmp_path / "run", -1)(sorted(pictures.glob("ood/*/*"))).detach()
    assert np.corrcoef(logits.ravel(), idood.load_logits(tmp_path / "run", -1).ravel())[0, 1] > 0.99


def test_the_default_text_encoder_equals_each_text_alone(pretrained):
    from idood.studies.catalogue import DEFAULT_MODELS
    from idood.training.models import model_named

    name = DEFAULT_MODELS["text"].removesuffix("-probe")
    pretrained(name, "text")
    texts = np.array(reviews(10, 0)[0], object)
    encoder = model_named(name, "text").encoder_for(texts).eval()
    for text, found in zip(texts, encoder(torch.from_numpy(encoder.prepare(texts))), strict=True):
        alone = encoder.body(**encoder.tokenizer(text, return_tensors="pt")).last_hidden_state
        torch.testing.assert_close(found, alone[0].mean(dim=0), atol=1e-4, rtol=1e-4)


@pytest.fixture
def study(patients, tmp_path):
    task = idood.Task.from_table(patients, label="ward", split="part", input=INPUTS)

    def run(out="run", **options):
        return idood.run_study(task, out=out and tmp_path / out, **SMALL | options)

    return run


def test_more_seeds_and_methods_extend_a_run(study, trained):
    study(methods="erm")
    trained.clear()
    more = {"methods": ["erm", "diverse", "label-shift"], "n_seeds": 2}
    extended = study(**more)
    new = ["diverse-seed-0", "diverse-seed-1", "erm-seed-1"]
    assert sorted(trained) == [f"linear-probe-{job}" for job in new]
    pd.testing.assert_frame_equal(extended, study("fresh", **more))


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"n_seeds": 1}, "n_seeds"),
        ({"epochs": 4}, "epochs"),
        ({"learning_rate": 0.1}, "learning_rate"),
        ({"batch_size": 9}, "batch_size"),
        ({"n_heads": 5}, "n_heads"),
        ({"diversity_weight": 0}, "diversity_weight"),
        ({"methods": "erm"}, "methods"),
        ({"models": "linear", "methods": "erm"}, "models"),
    ],
)
def test_any_other_change_is_refused(study, tmp_path, change, name):
    both = {"n_seeds": 2, "epochs": 1, "methods": ["erm", "diverse"]}
    study(**both)
    before = (tmp_path / "run/metadata.json").read_text()
    with pytest.raises(idood.IdoodError, match=rf"differs from this one in settings \({name}"):
        study(**both | change)
    assert (tmp_path / "run/metadata.json").read_text() == before


def test_changed_settings_are_recorded_in_a_folder_of_their_own(study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study(None, diversity_weight=np.float32(0.5), batch_size=np.int64(16), keep_models=False)
    (folder,) = tmp_path.glob("runs/*")
    assert folder.name == "own-data-book-n_seeds=1-epochs=3-batch_size=16-diversity_weight=0.5"
    (arm,) = json.loads((folder / "metadata.json").read_text())["settings"]["arms"]
    assert (arm["heads"]["diversity_weight"], arm["recipe"]["batch_size"]) == (0.5, 16)
    assert not (folder / "models").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": "mixpu"}, "no method 'mixpu'. Choose from: erm, diverse"),
        ({"methods": "group-balanced"}, "needs at least two groups"),
        ({"methods": "diverse", "models": "linear"}, "--model linear-probe"),
        ({"methods": "erm", "n_heads": 3}, "no diverse heads. Leave out --n-heads"),
        ({"models": "resnet18-probe"}, "resnet18 does not take numbers"),
        ({"n_backbones": 2}, "Leave out --n-backbones"),
        ({"learning_rate": "1e-3"}, "learning_rate must be a positive number, not the str"),
    ],
)
def test_settings_that_cannot_apply_are_refused(study, tmp_path, options, message):
    with pytest.raises(idood.IdoodError, match=message):
        study(**options)
    assert not (tmp_path / "run").exists()


def test_a_damaged_model_is_named(study, tmp_path):
    study(methods="erm")
    path = tmp_path / "run/models/linear-probe/erm-seed-0/linear-1.npz"
    path.write_bytes(path.read_bytes()[:190] + b"\xff\xff" + path.read_bytes()[192:])
    with pytest.raises(idood.IdoodError, match="linear-1.npz is damaged"):
        idood.load_logits(tmp_path / "run", 0)


def test_a_damaged_description_is_named(study, tmp_path):
    study(methods="erm")
    path = tmp_path / "run/models/linear-probe/about.json"
    path.write_text(path.read_text().replace('"a"', '"d"'))
    with pytest.raises(idood.IdoodError, match="about.json is damaged"):
        idood.load_classifier(tmp_path / "run", 0)


@pytest.mark.parametrize(
    ("width", "options", "methods"),
    [(13, {}, {"erm"}), (13, {"n_heads": 2}, {"erm", "diverse"}), (96, {}, {"erm", "diverse"})],
)
def test_diverse_heads_are_a_default_only_on_many_features(tmp_path, width, options, methods):
    x = np.random.default_rng(0).normal(size=(3, 20, width))
    splits = {
        name: (part, part[:, 0] > 0) for name, part in zip(["train", "id", "ood"], x, strict=True)
    }
    table = idood.run_study(idood.Task.from_arrays(**splits), out=tmp_path, **SMALL, **options)
    assert set(table["method"]) == methods


def test_labels_that_cannot_be_learned_earn_a_warning(patients, tmp_path):
    noise = patients.assign(ward=np.random.default_rng(0).permutation(patients["ward"]))
    task = idood.Task.from_table(noise, label="ward", split="part", input=INPUTS)
    with pytest.warns(UserWarning, match="Training may have failed: erm on backbone linear-probe"):
        idood.run_study(task, out=tmp_path / "run", **SMALL)


def test_the_defaults_train_a_small_table_and_ignore_a_constant_column(tmp_path):
    x, y = load_iris(return_X_y=True)
    train, test = (np.c_[x[n::2], np.full(75, 2010 + 10 * n)] for n in (0, 1))
    task = idood.Task.from_arrays(train=(train, y[::2]), id=(test, y[1::2]), ood=(2 * test, None))
    table = idood.run_study(task, out=tmp_path / "run", methods="erm", n_seeds=3, workers=1)
    assert table.query("epoch == 10")["id_acc"].min() > 0.8
    with pytest.raises(idood.IdoodError, match="NaN or infinity, first in row 0"):
        idood.load_classifier(tmp_path / "run", 0).predict([[np.nan] * 5])


def test_a_run_that_is_still_learning_earns_a_warning(study):
    with pytest.warns(UserWarning, match="stopped too soon: the ID score of erm on backbone"):
        study(methods="erm", n_seeds=3, learning_rate=1e-4)


def test_a_classifier_joins_columns_of_text_as_training_did(pretrained, tmp_path):
    pretrained("bert-tiny")
    texts, labels = reviews(12, 0)
    table = pd.DataFrame({"title": texts, "body": texts[::-1], "y": labels})
    table["part"] = np.repeat(["train", "id", "ood"], [8, 2, 2])
    task = idood.Task.from_table(table, label="y", split="part")
    idood.run_study(task, out=tmp_path / "run", models="bert-tiny-probe", methods="erm", **SMALL)
    classifier = idood.load_classifier(tmp_path / "run", -1)
    torch.testing.assert_close(classifier(table), classifier(table["title"] + " " + table["body"]))
    with pytest.raises(idood.IdoodError, match="takes text, but row 1"):
        classifier(["fine", None])


def test_local_workers_give_the_same_table(study):
    pd.testing.assert_frame_equal(
        study("two", n_seeds=4, n_heads=3, workers=2), study(n_seeds=4, n_heads=3)
    )


def test_a_dask_worker_with_a_disk_of_its_own_sends_its_models_back(study, tmp_path, monkeypatch):
    from distributed import LocalCluster

    from idood.studies import workers

    monkeypatch.setattr(workers, "_REMOTE_RUNNER", {})
    plain_folder = workers.RunFolder
    monkeypatch.setattr(workers, "RunFolder", lambda path: plain_folder(tmp_path / "elsewhere"))
    monkeypatch.setattr(workers, "_shares_disk", lambda sign: False)
    where = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **where) as cluster:
        table = study("dask", scheduler=cluster.scheduler_address, workers=None, n_heads=3)
    pd.testing.assert_frame_equal(table, study(n_heads=3))
    for row in (0, -1):
        found, expected = (idood.load_logits(tmp_path / name, row) for name in ("dask", "run"))
        np.testing.assert_array_equal(found, expected)
