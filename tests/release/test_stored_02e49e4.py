"""What release 02e49e4 stored opens, resumes and gives the same logits."""

import json
import runpy
import shutil
import tarfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file, save_file

import idood
from idood.data.task import pin

HERE = Path(__file__).parent
written = SimpleNamespace(**runpy.run_path(str(HERE / "write_02e49e4.py")))
pytestmark = pytest.mark.filterwarnings("ignore:Training may have")


@pytest.fixture(autouse=True)
def expected(tmp_path, monkeypatch):
    """Works in a copy of the archive, and gives the logits that the release computed."""
    with tarfile.open(HERE / "02e49e4.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    written.use_made_up_data(monkeypatch)
    monkeypatch.setattr("idood.training.device.precision", lambda device: torch.float32)
    with np.load("expected.npz") as arrays:
        return dict(arrays)


def stored_table(name):
    return pd.read_parquet(f"runs/{name}/results.parquet")


def assert_same_logits(folder, expected, atol=1e-5):
    found = [idood.load_logits(folder, row) for row in (0, -1)]
    np.testing.assert_allclose(found, expected, atol=atol)


@pytest.mark.parametrize("name", written.RUNS)
def test_a_finished_run_opens_with_its_models(name, expected):
    """The classifiers of pcam-confounded and pcam-drift get whole patches, and must crop them."""
    folder, table = Path("runs", name), stored_table(name)
    pd.testing.assert_frame_equal(idood.load_results(folder)[list(table)], table)
    assert idood.load_metadata(folder) == json.loads((folder / "metadata.json").read_text())
    assert_same_logits(folder, expected[f"{name} logits"])
    logits = idood.load_classifier(folder, -1)(written.raw_inputs(name)).detach()
    np.testing.assert_allclose(logits, expected[f"{name} classifier"], atol=1e-4)


@pytest.mark.parametrize(
    ("name", "left"),
    [
        ("heads", [2, 3]),
        ("experiment", []),
        ("methods", [2, 1, 2]),
        ("probes", [2]),
        ("defaults", [2]),
    ],
)
def test_an_unfinished_run_resumes_on_its_cached_features(name, left, epochs, expected):
    cached = {path: path.read_bytes() for path in Path("cache").rglob("*.npz")}
    table, whole = written.run(name, f"runs/{name}-unfinished"), stored_table(name)
    assert [epoch for _, epoch in epochs] == left
    pd.testing.assert_frame_equal(table[list(whole)], whole, atol=1e-5)
    assert {path: path.read_bytes() for path in Path("cache").rglob("*.npz")} == cached
    assert_same_logits(f"runs/{name}-unfinished", expected[f"{name} logits"])


@pytest.mark.parametrize("name", ["heads", "methods", "probes", "texts"])
def test_a_new_run_has_the_same_jobs_and_results(name):
    rate = {"learning_rate": 0.001} if name == "probes" else {}  # A small table's has risen.
    table, whole = written.run(name, "new", **rate), stored_table(name)
    pd.testing.assert_frame_equal(table[list(whole)], whole, atol=1e-5)
    new, old = (json.loads(Path(run, "run.json").read_text()) for run in ("new", f"runs/{name}"))
    for key in ("jobs", "settings", "data_digest"):
        assert new[key] == old[key]


@pytest.mark.parametrize("name", ["defaults", "texts"])
def test_more_seeds_extend_a_run(name):
    table, before = written.run(name, f"runs/{name}", n_seeds=2), stored_table(name)
    assert table.groupby("seed").size().tolist() == [len(before) // 2] * 2
    assert set(table["method"]) == ({"erm", "diverse"} if name == "defaults" else {"erm"})


@pytest.mark.parametrize("name", ["heads", "probes", "pictures"])
def test_logits_are_computed_again_once_the_cache_is_gone(name, expected):
    """The archive's features were computed in bfloat16, and these are in float32."""
    shutil.rmtree("cache")
    assert_same_logits(f"runs/{name}", expected[f"{name} logits"], atol=0.05)


def test_a_changed_local_encoder_is_refused(expected):
    weights = load_file("encoder/model.safetensors")
    save_file({name: -part for name, part in weights.items()}, "new", {"format": "pt"})
    Path("new").replace("encoder/model.safetensors")
    with pytest.raises(idood.IdoodError, match="encoder has changed"):
        idood.load_classifier("runs/texts", 0)
    with pytest.raises(idood.IdoodError, match="encoder has changed"):
        written.run("texts", "runs/texts", n_seeds=2)
    assert_same_logits("runs/texts", expected["texts logits"])


def test_a_run_that_scored_duplicates_can_be_extended():
    table = pd.read_csv("table.csv")
    table.loc[119, ["a", "b", "c", "grade"]] = table.loc[0, ["a", "b", "c", "grade"]]
    table.to_csv("table.csv", index=False)
    with pytest.warns(UserWarning, match="not scored"):
        written.run("defaults", "runs/new")
    digest = pin(written.table_task(), keep_duplicates=True)[0].digest()
    plan = Path("runs/defaults-unfinished/run.json")  # As if it had begun on this table.
    plan.write_text(json.dumps(json.loads(plan.read_text()) | {"data_digest": digest}))
    for n_seeds in (2, 3):
        written.run("defaults", plan.parent, n_seeds=n_seeds)
    sizes = [
        idood.load_metadata(run)["splits"]["ood_val"]["size"] for run in (plan.parent, "runs/new")
    ]
    assert sizes == [30, 29]
