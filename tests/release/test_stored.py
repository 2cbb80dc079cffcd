"""What release 237c650 stored opens, resumes and is reused. write_237c650.py made the files."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import idood
from idood.results.identity import stored_form
from idood.studies import catalogue
from idood.studies.designs import MethodDesign
from idood.training import backbone, features
from idood.training.models import PRETRAINED_FOR

QUICK = {"scale": "quick", "workers": 1, "progress": False}


def assert_has_every_value_of(table, expected):
    """Rounding can swap two examples with the same codes, which moves an AUROC by 0.0001."""
    aurocs = list(expected.filter(like="auroc"))
    for columns, atol in ((expected.columns.drop(aurocs), 1e-6), (aurocs, 5e-4)):
        pd.testing.assert_frame_equal(table[columns], expected[columns], atol=atol)


def test_a_finished_run_opens():
    folder = Path(__file__).with_name("finished-run")
    table = idood.load_results(folder)
    pd.testing.assert_frame_equal(table, pd.read_parquet(folder / "results.parquet"))
    assert idood.load_metadata(folder) == json.loads((folder / "metadata.json").read_text())
    assert idood.audit(folder).to_dict()["n_models"] == len(table) == 6


def test_a_run_of_heads_resumes_on_its_cached_features(stored, epochs):
    whole = pd.read_parquet("heads-whole/results.parquet")
    assert_has_every_value_of(idood.load_results("heads", partial=True), whole[:30])
    table = idood.run_study("camelyon17", backbones="train", out="heads", **QUICK)
    assert epochs == [("backbone-1", 2), ("backbone-1", 3)]
    assert_has_every_value_of(table, whole)


def test_a_run_of_methods_resumes(stored, epochs):
    assert idood.load_metadata("methods", partial=True)["partial"] == {"done": 1, "jobs": 3}
    table = idood.run_study("mimic", out="methods", **QUICK)
    jobs = [f"bag-of-embeddings-{how}-balanced-seed-0" for how in ("mildly", "class")]
    assert epochs == [(jobs[0], 2), (jobs[1], 1), (jobs[1], 2)]
    assert_has_every_value_of(table, pd.read_parquet("methods-whole/results.parquet"))


def test_both_designs_can_be_extended(stored, epochs):
    before = pd.read_parquet("heads-whole/results.parquet")
    options = {"backbones": "train", "out": "heads-whole", "n_seeds": 3}
    table = idood.run_study("camelyon17", **options, **QUICK)
    assert_has_every_value_of(table[:60], before)
    assert set(table["seed"][60:]) == {2} and len(epochs) == 2 * 2 * 3
    assert idood.load_logits("heads-whole", table.iloc[-1]).shape == (4, 2)
    with pytest.raises(idood.IdoodError, match="by an earlier release"):
        idood.load_logits("heads-whole", table.iloc[0])

    methods = ["erm", "mildly-balanced", "class-balanced"]
    with pytest.raises(idood.IdoodError, match="did not score label-shift"):
        idood.run_study("mimic", out="methods-whole", methods=[*methods, "label-shift"], **QUICK)
    epochs.clear()
    table = idood.run_study("mimic", out="methods-whole", methods=[*methods, "mixup"], **QUICK)
    assert len(table) == 8 and len(epochs) == 2


def test_a_finished_run_is_not_trained_again(stored, epochs):
    whole = pd.read_parquet("methods-whole/results.parquet")
    assert_has_every_value_of(idood.run_study("mimic", out="methods-whole", **QUICK), whole)
    assert epochs == []


def test_a_new_run_reuses_the_features_of_a_pretrained_model(stored):
    before = {path: path.read_bytes() for path in stored.glob("cache/**/*.npz")}
    table = idood.run_study("wilds-camelyon17", out="new", **QUICK)
    assert {path: path.read_bytes() for path in stored.glob("cache/**/*.npz")} == before
    assert_has_every_value_of(table, pd.read_parquet("pretrained-whole/results.parquet"))


def test_a_trained_backbone_gives_its_features_without_training(stored, epochs, monkeypatch):
    monkeypatch.setenv("IDOOD_CACHE", "cache-of-checkpoint")
    (folder,) = stored.glob("cache-of-checkpoint/features/v1/*")
    idood.run_study("camelyon17", backbones="train", out="new", **QUICK)
    assert folder.name not in dict(epochs)
    with np.load(folder / "features.npz") as found:  # That network's features are its last bias.
        np.testing.assert_allclose(found["ood"][0], np.arange(1024) / 1024, atol=0.005)


def test_every_study_has_the_settings_that_its_folders_hold_or_can_take_them_up(stored):
    released = json.loads(Path("identities.json").read_text())["settings"]
    assert len(released) == 24
    for name, scales in released.items():
        for scale, settings in scales.items():
            design = catalogue.look_up(name, scale)[1]
            if isinstance(design, MethodDesign):
                design = MethodDesign.from_stored(settings)
            assert stored_form(design) == settings, (name, scale)


def test_every_kind_of_backbone_keeps_its_place_in_the_cache(stored):
    backbones = {
        "trained": backbone.Trained(catalogue.look_up("pcam", "book")[1].backbone, 3),
        "file": backbone.FromFile(Path("weights.pth")),
        **{model.name: backbone.Pretrained(model) for model in PRETRAINED_FOR.values()},
    }
    task = catalogue.look_up("mimic", "book")[0].load(progress=False)
    keys = {name: features.feature_folder(task, model).name for name, model in backbones.items()}
    assert keys == json.loads(Path("identities.json").read_text())["cache_keys"]


def test_a_run_resumes_under_the_settings_that_it_began_with(stored, epochs, monkeypatch):
    study = catalogue.STUDIES["mimic"]
    (arm,) = study.scales["quick"].arms
    later = replace(arm, n_seeds=5, recipe=replace(arm.recipe, learning_rate=0.1))
    scales = {"quick": replace(study.scales["quick"], arms=(later,))}
    monkeypatch.setitem(catalogue.STUDIES, "mimic", replace(study, scales=scales))
    table = idood.run_study("mimic", out="methods", **QUICK)
    assert_has_every_value_of(table, pd.read_parquet("methods-whole/results.parquet"))
    assert "oracle_prior" not in idood.load_metadata("methods") and len(epochs) == 3
    assert idood.run_study("mimic", out="new", **QUICK)["seed"].nunique() == 5
    assert idood.load_metadata("new")["oracle_prior"] == "predicted"


def test_a_run_whose_split_has_changed_opens_and_is_not_overwritten(stored, monkeypatch):
    study = catalogue.STUDIES["mimic"]
    other = replace(study.load(progress=False), source_digest="a later split")
    monkeypatch.setitem(catalogue.STUDIES, "mimic", replace(study, load=lambda progress: other))
    with pytest.raises(idood.IdoodError, match="data_digest.*Nothing was changed"):
        idood.run_study("mimic", out="methods", **QUICK)
    assert len(idood.load_results("methods", partial=True)) == 2


def test_a_run_with_the_faulty_oracle_opens_and_is_not_continued(stored):
    plan = json.loads(Path("methods-whole/run.json").read_text())
    methods = plan["settings"]["arms"][0]["methods"] = ["erm", "label-shift-oracle"]
    Path("methods-whole/run.json").write_text(json.dumps(plan))
    with pytest.raises(idood.IdoodError, match="oracle was faulty.*Nothing was changed"):
        idood.run_study("mimic", out="methods-whole", methods=methods, n_seeds=2, **QUICK)
    assert len(idood.load_results("methods-whole")) == 6
