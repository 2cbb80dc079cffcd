"""Each experiment as a study, on patches where a tint gives the label away until it shifts."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from torch import nn

import idood
from idood.analysis.gains import gains_over_best_id
from idood.data.split import Split
from idood.data.task import PinnedTask
from idood.errors import InputError
from idood.studies import catalogue, plan
from idood.training.encoders import Pixels
from idood.training.heads import HeadSettings

KEYS = ["backbone", "method", "seed", "head", "epoch"]


def patches(name, size, is_shifted):
    """Class 1 is darker on the left. In training, it is bluer too; after the shift, all are."""
    rng, labels = np.random.default_rng(list(name.encode())), np.arange(size) % 2
    pixels = rng.normal(130, 12, (size, 4, 4, 3))
    pixels += (labels - 0.5)[:, None, None, None] * np.array([-2, -2, 2, 2])[:, None] * 2
    blue = rng.normal(40, 8, size) if is_shifted else rng.normal(16 * labels, 8)
    pixels[..., 2] += blue[:, None, None]
    names = np.array([f"{name}{row}" for row in range(size)], object)
    return Split(names=names, inputs=pixels.round().astype(np.uint8), labels=labels)


SPLITS = {
    name: patches(name, size, "ood" in name)
    for name, size in {"train": 600, "id": 400, "ood": 800, "ood_val": 200}.items()
}
TASK = PinnedTask("Tinted", ("normal", "tumour"), SPLITS, "images", "digest")


class RawPixels:
    model = None

    def identity(self):
        return ["pixels"]

    def encoder(self, task, folder, device, progress):
        encoder = Pixels(nn.Flatten(), 48, (0.5,) * 3, (0.1,) * 3)
        encoder.reduced_precision = False
        return encoder, 0.0

    def own_weights(self, folder):
        return None


@pytest.fixture
def run(monkeypatch, tmp_path):
    monkeypatch.setattr(plan, "backbones_of", lambda design, *_: [RawPixels()] * design.n_backbones)

    def go(name, out=None, **options):
        study = catalogue.STUDIES[name]
        design = replace(
            study.scales["quick"],
            train_rows=None,
            evaluation_rows=None,
            n_backbones=1,
            heads=HeadSettings(n_heads=4, epochs=3, learning_rate=0.003),
        )
        tinted = replace(
            study, load=lambda progress: TASK, scales={"quick": design, "book": design}
        )
        monkeypatch.setitem(catalogue.STUDIES, name, tinted)
        folder = tmp_path / (out or name)
        return idood.run_study(name, out=folder, workers=1, **options)

    return go


def test_the_ridge_study_has_scikit_learns_heads_and_the_main_studys(run, tmp_path):
    table = run("pcam-ridge")
    assert table.groupby("method")["train_rows"].first().to_dict() == {
        **dict.fromkeys(["diverse", "erm", "ridge"], 600),
        "ridge-64": 64,
    }
    train, ood = ((SPLITS[n].inputs.reshape(-1, 48) / 255 - 0.5) / 0.1 for n in ("train", "ood"))
    for number, row in table.query("method == 'ridge'")[::4].iterrows():
        peer = LogisticRegression(C=1 / (600 * row["penalty"]), solver="newton-cholesky", tol=1e-10)
        margins = peer.fit(train, SPLITS["train"].labels).decision_function(ood)
        assert row["ood_auroc"] == pytest.approx(roc_auc_score(SPLITS["ood"].labels, margins), 1e-3)
        logits = idood.load_logits(tmp_path / "pcam-ridge", number)
        np.testing.assert_allclose(logits[:, 1] - logits[:, 0], margins, atol=0.01)
    main = run("pcam").drop(columns="study")
    pd.testing.assert_frame_equal(table[list(main)][: len(main)], main)


@pytest.mark.parametrize("name", ["pcam-ridge", "pcam-stain", "pcam-choice", "pcam-front"])
def test_more_seeds_extend_an_experiment(run, name):
    run(name, n_seeds=1)
    extended, fresh = (run(name, out, n_seeds=2).sort_values(KEYS) for out in (None, "fresh"))
    pd.testing.assert_frame_equal(extended.set_index(KEYS), fresh.set_index(KEYS), atol=1e-5)


def test_each_setting_is_varied_alone_and_the_penalty_spreads_the_heads(run, tmp_path):
    table = run("pcam-settings")
    names = ["learning_rate", "batch_size", "diversity_weight", "similarity"]
    settings = table.query("kind == 'diverse'").groupby("method")[names].first()
    n_changed = (settings != settings.loc["diverse"]).sum(axis=1)
    assert len(settings) == 12 and set(n_changed.drop("diverse")) == {1}
    last = table.query("epoch == 3 and seed == 0")
    cosines = last.groupby("method")["cosine_with_others"].mean()
    assert cosines["diverse-diversity_weight=0.0"] > cosines["diverse"] + 0.2
    rows = last.query("method == 'diverse'").index
    first, *others = (idood.load_logits(tmp_path / "pcam-settings", n).argmax(1) for n in rows)
    assert table.loc[rows[0], "ood_disagreement"] == pytest.approx((first != others).mean())


def test_removing_the_planted_tint_mends_ood_accuracy_and_a_random_direction_does_not(run):
    table = run("pcam-stain")
    heads = table.query("penalty == 0.01 and seed == 0").set_index("method")
    whole, without, control = (
        heads.loc[f"ridge{name}"] for name in ("", "-without-1-stain", "-without-1-random")
    )
    assert without["ood_acc"] > max(whole["ood_acc"], control["ood_acc"]) + 0.15
    assert without["id_acc"] < whole["id_acc"]
    assert abs(without["stain_offset"]) < 0.1 and whole["stain_offset"] > 1
    called = whole[[f"recoloured_{percent}_share_tumour" for percent in (0, 33, 67, 100)]]
    assert called.is_monotonic_increasing
    assert called.iloc[-1] == pytest.approx(whole["ood_share_tumour"], abs=0.06)
    assert whole["recoloured_0_acc"] == whole["id_acc"]


@pytest.mark.parametrize("name", ["pcam-choice", "pcam-confounded-choice"])
def test_no_rule_beats_the_oracle_and_labels_mend_a_shifted_threshold(run, name):
    table = run(name)
    scores = table.pivot_table("ood_acc", ["seed", "head"], "method")
    picks = scores.drop(columns=["threshold-10", "threshold-30"])
    assert picks.le(scores["oracle"] + 1e-12, axis=0).all(axis=None) and len(scores) == 2 * 5
    gains = gains_over_best_id(table).pivot_table("gain", ["rule", "labels"], "prevalence")
    assert (gains.loc["best ID"] == 0).all(axis=None)
    assert gains.loc[("threshold", 30), 0.1] > 10  # The tint makes most patches look like tumour.


def test_label_free_rules_never_read_the_labels_of_what_they_see(run, monkeypatch):
    """At 50%, swapping the labels leaves the inputs to choose from alike, and mirrors the score."""
    from idood.studies.experiments import choice

    monkeypatch.setattr(choice, "_draw", lambda labels, prevalence, size, rng: np.arange(size))
    honest = run("pcam-choice").query("prevalence == 0.5 and labels == 0 and rule != 'oracle'")
    monkeypatch.setitem(SPLITS, "ood", replace(SPLITS["ood"], labels=1 - SPLITS["ood"].labels))
    swapped = run("pcam-choice", "swapped").loc[honest.index]
    np.testing.assert_allclose(swapped["ood_acc"], 1 - honest["ood_acc"])


@pytest.mark.filterwarnings("ignore:Training may have")
def test_the_front_mends_the_shift_and_its_controls_do_not(run):
    table = run("pcam-front")
    assert set(table["backbone"]) == {10}
    fronts = table.pivot_table("ood_acc", "alpha", "method").loc[[0, 0.5]]
    gains = fronts.diff().iloc[-1]
    assert gains["front"] > 0.2 and gains[["front-no-shift", "front-id-labels"]].abs().max() < 0.05
    added = run("pcam", methods="front").query("method == 'front'")
    front = table.query("method == 'front'")
    np.testing.assert_allclose(added["ood_acc"], front["ood_acc"])

    law = front.set_index("alpha").eval("law_gain / law_predicted")
    assert law[0.001] == pytest.approx(1, abs=0.03) and law[0.5] < 0.7
    with_labels = table.query("labels == 30").groupby("method")["ood_acc"].mean()
    assert with_labels["front-fit"] > with_labels["front-select"] + 0.1
    candidates = table.query("method in ('erm', 'diverse')")
    assert with_labels["front-select"] > candidates["ood_acc"].mean()


def test_a_fine_tuned_backbones_classifier_has_its_trained_weights(
    tiny_task, monkeypatch, tmp_path
):
    study = catalogue.STUDIES["pcam-front-resnet18"]
    design = replace(study.scales["quick"], experiment=None, model="yearbook-cnn", n_backbones=1)
    tiny = replace(study, load=lambda progress: tiny_task, scales={"quick": design})
    monkeypatch.setitem(catalogue.STUDIES, "tiny", tiny)
    idood.run_study("tiny", scale="quick", out=tmp_path, workers=1)
    logits = idood.load_classifier(tmp_path, 0)(tiny_task.splits["ood"].inputs).detach()
    np.testing.assert_allclose(logits, idood.load_logits(tmp_path, 0), atol=0.01)


def test_an_experiment_keeps_its_own_methods(run):
    with pytest.raises(InputError, match="has its own models and methods. Leave out --method"):
        run("pcam-ridge", methods="erm")
