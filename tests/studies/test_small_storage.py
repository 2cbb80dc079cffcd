"""Runs whose folder and cache are on a small, slow disk, with `IDOOD_LOCAL` for the work."""

import shutil
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import idood
from idood import local_disk
from idood.bench import route
from idood.studies import catalogue, kept
from idood.training import features, models, saved_state

pytestmark = pytest.mark.filterwarnings("ignore:Training may have")


@pytest.fixture
def local(tmp_path, monkeypatch, mimic_tables):
    monkeypatch.setenv("IDOOD_DATA", str(mimic_tables))
    monkeypatch.setenv("IDOOD_LOCAL", str(tmp_path / "local"))
    return tmp_path / "local"


def run(out, **options):
    options = {"methods": "erm", "n_seeds": 1, "epochs": 4, "workers": 1} | options
    return idood.run_study("mimic", out=out, progress=False, **options)


def test_a_long_job_resumes_from_storage_with_all_its_models(local, tmp_path, monkeypatch):
    whole, epochs, write = run(tmp_path / "whole"), [], saved_state.write
    assert not list(tmp_path.glob("whole/scratch/*"))
    monkeypatch.setattr(local_disk, "SECONDS_BETWEEN_BACKUPS", 0.1)
    monkeypatch.setattr(local_disk, "MAX_BYTES_PER_HOUR", 10**15)

    def write_then_stop(path, content):
        epochs.append(content["epoch"])
        write(path, content)
        stored = tmp_path / "run/scratch" / path.parent.name / path.name
        for _ in range(3000 if epochs == [1, 2] else 0):
            if (saved_state.read(stored) or {}).get("epoch") == 2:
                raise KeyboardInterrupt
            time.sleep(0.01)

    monkeypatch.setattr(saved_state, "write", write_then_stop)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "run")
    shutil.rmtree(local)
    # Storage still holds an encoder that the uninterrupted run has deleted.
    resumed, whole = (
        table.drop(columns="weights_kept", errors="ignore")
        for table in (run(tmp_path / "run"), whole)
    )
    pd.testing.assert_frame_equal(resumed, whole, check_exact=True)
    assert epochs == [1, 2, 3, 4]
    shutil.rmtree(local)
    for row in range(4):
        np.testing.assert_array_equal(
            *(idood.load_logits(tmp_path / name, row) for name in ("run", "whole"))
        )


def test_large_weights_last_only_as_long_as_the_local_disk(local, tmp_path, monkeypatch):
    monkeypatch.setattr(kept, "MAX_ON_DRIVE", 8_000)
    run(tmp_path / "run")
    assert idood.load_classifier(tmp_path / "run", -1).classes
    shutil.rmtree(local)
    assert idood.load_logits(tmp_path / "run", -1).shape[1] == 2
    with pytest.raises(idood.IdoodError, match="Drive gets no fine-tuned weights"):
        idood.load_classifier(tmp_path / "run", -1)


def test_a_deleted_run_leaves_nothing_to_the_next_of_its_name(local, tmp_path, monkeypatch):
    expected, write = run(tmp_path / "other"), saved_state.write

    def stop(path, content):
        write(path, content)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(saved_state, "write", stop)
        run(tmp_path / "run", learning_rate=0.1)
    shutil.rmtree(tmp_path / "run")
    pd.testing.assert_frame_equal(run(tmp_path / "run"), expected)


@pytest.mark.parametrize("is_apart", [True, False])
def test_only_features_apart_from_the_cache_are_freed(tiny_task, tmp_path, monkeypatch, is_apart):
    if is_apart:
        monkeypatch.setenv("IDOOD_LOCAL", str(tmp_path / "local"))
    monkeypatch.setattr(features, "free_space", lambda path: 0)
    monkeypatch.setattr(
        models, "densenet121", lambda num_classes: route.TinyDenseNet(num_classes, 32)
    )
    study = replace(catalogue.STUDIES["pcam"], load=lambda progress: tiny_task)
    monkeypatch.setitem(catalogue.STUDIES, "tiny", study)
    options = {"scale": "quick", "out": tmp_path / "run", "workers": 1, "progress": False}
    idood.run_study("tiny", **options)
    assert len(list(tmp_path.rglob("features.npz"))) == (0 if is_apart else 2)
    assert len(list(tmp_path.glob("cache/features/v1/*/checkpoint.pt"))) == 2

    trained, write = [], saved_state.write
    monkeypatch.setattr(
        saved_state, "write", lambda path, state: (trained.append(path.name), write(path, state))
    )
    assert set(idood.run_study("tiny", n_seeds=3, **options)["seed"]) == {0, 1, 2}
    assert trained and "checkpoint.pt" not in trained
