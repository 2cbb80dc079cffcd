"""Run folders, with a small study of heads on random features."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

import idood
from idood import cli, companion
from idood.errors import InputError, JobError
from idood.results.folder import RunFolder
from idood.studies import catalogue, designs, workers
from idood.studies.runner import Job, Runner
from idood.training import features, saved_state
from idood.training.backbone import WILDS_RECIPE
from idood.training.classifier import Preprocessing
from idood.training.features import CachedFeatures
from idood.training.heads import HeadSettings


class Tiny:
    """Stands in for a study and its backbones. Lists those asked for, and fails on request."""

    basis, download, backbones, input_kind = "simulation", "none", "train", "images"
    mirrored = published = None
    preprocessing = Preprocessing()

    def __init__(self, task, folder):
        heads = HeadSettings(n_heads=4, epochs=2)
        grid = designs.HeadDesign(n_backbones=3, n_seeds=2, backbone=WILDS_RECIPE, heads=heads)
        self.task, self.folder, self.scales = task, folder, {"book": grid}
        self.calls, self.faults = [], {}

    def load(self, progress):
        return self.task

    def features(self, task, backbone, *, device, progress):
        self.calls.append(backbone.seed)
        if backbone.seed in self.faults:
            raise self.faults.pop(backbone.seed)
        rng = np.random.default_rng(backbone.seed)
        return CachedFeatures(
            {name: rng.random((8, 16), np.float32) for name in task.splits}, 2.0, "abacus"
        )

    def run(self, out="run", **options):
        self.calls.clear()
        return idood.run_study("tiny", out=self.folder / out, workers=1, **options)


@pytest.fixture
def tiny(tiny_task, tmp_path, monkeypatch):
    study = Tiny(tiny_task, tmp_path)
    monkeypatch.setitem(catalogue.STUDIES, "tiny", study)
    monkeypatch.setattr(features, "cached_features", study.features)
    return study


def test_table_has_the_whole_grid_and_its_metadata(tiny, tmp_path):
    table = tiny.run()
    assert table["method"].value_counts().to_dict() == {"erm": 3 * 2 * 2, "diverse": 3 * 2 * 2 * 4}
    pd.testing.assert_frame_equal(table, idood.load_results(tmp_path / "run"))
    metadata = idood.load_metadata(tmp_path / "run")
    assert (metadata["format_version"], metadata["command"]) == (1, "idood run tiny --scale book")
    assert metadata["splits"]["ood"] == {
        "meaning": "the ood images",
        "size": 8,
        "metric": "accuracy",
        "majority": 0.5,
    }
    assert (metadata["seconds"]["backbones"], metadata["hardware"]["backbones"]) == (6.0, "abacus")
    assert str(tmp_path) not in json.dumps(metadata)


def test_an_interrupted_run_opens_as_partial_and_resumes(tiny, tmp_path, capsys):
    whole = tiny.run("whole")
    tiny.faults[1] = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        tiny.run()
    assert "Stopped. To finish: `idood run tiny --scale book" in capsys.readouterr().err
    with pytest.raises(InputError, match="unfinished. Resume it: `idood run tiny --scale book"):
        idood.load_results(tmp_path / "run")
    pd.testing.assert_frame_equal(idood.load_results(tmp_path / "run", partial=True), whole[:20])
    assert idood.load_metadata(tmp_path / "run", partial=True)["partial"] == {"done": 1, "jobs": 3}
    assert "unfinished: 1 of 3" in idood.audit(tmp_path / "run").to_dict()["warnings"][0]
    pd.testing.assert_frame_equal(tiny.run(), whole)
    assert tiny.calls == [1, 2]


def test_status_finds_a_missing_table_and_the_home_folder(tiny, tmp_path, monkeypatch):
    whole = tiny.run()
    (tmp_path / "run/results.parquet").unlink()
    monkeypatch.setenv("HOME", str(tmp_path))
    shown = CliRunner().invoke(cli.app, ["status", "~/run"]).stdout
    assert "table is missing or damaged.\nTo finish: idood run tiny" in shown
    pd.testing.assert_frame_equal(tiny.run(), whole)
    assert tiny.calls == []


def test_every_study_has_the_scale_colab():
    for name, study in (catalogue.STUDIES | catalogue.WILDS_STUDIES).items():
        is_own_size = study.scales["colab"] != study.scales["book"]
        assert is_own_size == (study.basis == catalogue.PAPERS), name


def test_heads_resume_from_their_last_epoch(tiny, monkeypatch):
    whole, epochs, write = tiny.run("whole"), [], saved_state.write

    def write_then_stop(path, content):
        write(path, content)
        epochs.append(content["epoch"])
        if len(epochs) == 3:  # Both epochs of the first ERM heads, and one of the diverse heads.
            raise KeyboardInterrupt

    monkeypatch.setattr(saved_state, "write", write_then_stop)
    with pytest.raises(KeyboardInterrupt):
        tiny.run()
    pd.testing.assert_frame_equal(tiny.run(), whole, check_exact=True)
    assert epochs == [1, 2] * 6


def test_a_failed_job_is_named_stops_no_other_and_runs_again(tiny, tmp_path):
    whole = tiny.run("whole")
    tiny.faults[0] = MemoryError("too big")
    with pytest.raises(JobError, match="(?s)1 of 3 jobs failed.*backbone-0: MemoryError: too big"):
        tiny.run()
    shown = CliRunner().invoke(cli.app, ["status", str(tmp_path / "run")]).stdout
    assert shown.startswith(
        "2 of 3 jobs done.\nfailed: backbone-0: MemoryError: too big\nTo finish"
    )
    pd.testing.assert_frame_equal(tiny.run(), whole)
    assert tiny.calls == [0]


@pytest.mark.parametrize(
    "harm", [lambda b: b[:-20], lambda b: b"", lambda b: b[:40] + bytes(99) + b[139:]]
)
def test_only_a_damaged_part_is_made_again(tiny, tmp_path, harm):
    whole, part = tiny.run(), tmp_path / "run/parts/backbone-2.parquet"
    part.write_bytes(harm(part.read_bytes()))
    pd.testing.assert_frame_equal(tiny.run(), whole)
    assert tiny.calls == [2]


def test_other_settings_or_data_never_reuse_or_overwrite_a_run(tiny, tmp_path):
    first = tiny.run()
    with pytest.raises(InputError, match="differs from this one in settings"):
        tiny.run(similarity="cosine")
    tiny.task = replace(tiny.task, source_digest="other")
    with pytest.raises(InputError, match="differs from this one in data_digest"):
        tiny.run()
    pd.testing.assert_frame_equal(idood.load_results(tmp_path / "run"), first)


def test_a_users_own_files_are_never_overwritten(tiny, tmp_path):
    (tmp_path / "metadata.json").write_text("mine")
    with pytest.raises(InputError, match=r"already holds metadata\.json"):
        tiny.run(".")
    with pytest.raises(InputError, match="is a file"):
        tiny.run("metadata.json")
    assert (tmp_path / "metadata.json").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"similarity": "cosine"}, "trains no diverse heads"),
        ({"backbones": "train"}, "uses no DenseNet"),
        ({"workers": 0}, "whole number from 1"),
        ({"workers": 2, "scheduler": "anywhere"}, "not both"),
    ],
)
def test_options_that_cannot_apply_are_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        idood.run_study("mimic", out=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_workers_never_outnumber_cores_or_gpus(monkeypatch):
    monkeypatch.setattr(workers.joblib, "cpu_count", lambda: 3)  # It heeds a container's limit.
    assert [len(workers.local_devices("cpu", n)) for n in (1, 2, 64)] == [1, 2, 3]
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert workers.local_devices("auto", 8) == ["cuda:0", "cuda:1"]
    assert workers.local_devices("cuda:1", 8) == ["cuda:1"]


@pytest.mark.parametrize("scale", ["quick", "book", "paper"])
def test_each_of_the_papers_studies_trains_what_a_recorded_one_does(scale):
    def trained(study):
        design = study.scales[scale]
        if isinstance(design, designs.HeadDesign):
            return replace(design, experiment=type(design.experiment))
        return [replace(arm, model="", source=None) if arm.probe else arm for arm in design.arms]

    related = [
        trained(study) for study in catalogue.STUDIES.values() if study.basis == catalogue.RELATED
    ]
    others = [name for name, study in catalogue.STUDIES.items() if trained(study) not in related]
    # The first three differ in a model or in seeds, and the last is recorded itself.
    assert set(others) <= {"yearbook", "waterbirds", "camelyon17-front", "pacs"}
    birds, patches = (
        [(arm.recipe, arm.methods) for arm in trained(catalogue.STUDIES[name])]
        for name in ("waterbirds", "pcam-confounded")
    )
    assert birds == patches


@pytest.mark.filterwarnings("ignore:Training may have")
def test_more_seeds_backbones_and_methods_extend_a_run_of_heads(tiny, tmp_path):
    keys, everything = ["backbone", "method", "seed", "head", "epoch"], {"n_seeds": 3}
    tiny.run(methods="erm", n_seeds=1, n_backbones=1)
    tiny.run(methods="erm", n_seeds=2, n_backbones=2)
    parts = {path: path.stat().st_mtime_ns for path in tmp_path.glob("run/parts/*.parquet")}
    extended = tiny.run(**everything).sort_values(keys, ignore_index=True)
    assert {path: path.stat().st_mtime_ns for path in parts} == parts
    fresh = tiny.run("fresh", **everything).sort_values(keys, ignore_index=True)
    pd.testing.assert_frame_equal(extended, fresh, atol=1e-6)
    tiny.run(**everything)
    assert tiny.calls == []
    with pytest.raises(InputError, match=r"settings \(n_backbones\)"):
        tiny.run(**everything, n_backbones=2)


def test_the_runner_takes_any_jobs_and_calls_a_shared_function_once(tmp_path):
    calls = []

    def shared(place):
        calls.append((place.names, place.others_left))
        return [
            ValueError("no") if name == "d" else pd.DataFrame({name: [1]}) for name in place.names
        ]

    jobs = [Job("a", shared), Job("b", lambda place: shared(place)), Job("c", shared)]
    runner = Runner(
        RunFolder(tmp_path), [*jobs, Job("d", shared)], keep_models=False, progress=False
    )
    runner.work(torch.device("cpu"))
    assert calls == [(["a", "c", "d"], ["b"]), (["b"], ["d"])]
    assert list(runner.folder.read_part("c")) == ["c"]
    assert runner.left() == ["d"] and runner.folder.failure("d") == "ValueError: no"


@pytest.mark.filterwarnings("ignore:Training may have")
def test_a_notebook_finds_the_run_that_the_command_wrote(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = "--epochs 1 --similarity cosine --backbones train --n-backbones 1 --diversity-weight 2"
    form = {"diversity_weight": 2, "n_backbones": 1, "backbones": "train", "models": None}
    form |= {"similarity": "cosine", "epochs": 1}
    for words, settings, n_rows in ((flags, form, 10), ("", {}, 60)):
        line = f"run tiny --workers 1 {words}"
        CliRunner().invoke(cli.app, line.split(), catch_exceptions=False)
        assert len(companion.load_study("tiny", settings)[0]) == n_rows
    names = {folder.name for folder in tmp_path.glob("runs/*")}
    assert names == {
        "tiny-book",
        "tiny-book-cosine-train-n_backbones=1-epochs=1-diversity_weight=2",
    }
