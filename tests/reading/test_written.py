"""Logs that the real tools wrote, through write_logs.py."""

import json
import runpy
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

from idood import read
from idood.errors import InputError, MissingExtraError

WRITTEN = Path(__file__).with_name("written")
SCRIPT = runpy.run_path(str(WRITTEN.with_name("write_logs.py")))
LOGGED = sorted(
    [
        [round(SCRIPT["score"](side, epoch, **run), 6) for side in ("id", "ood")]
        for epoch in range(3)
    ]
    for run in SCRIPT["RUNS"]
)
WITH_SETTINGS = ["lightning", "lightning-events", "mlruns", "mlflow.db", "ray"]


@pytest.fixture
def copy_of(tmp_path):
    return lambda tool: Path(shutil.copytree(WRITTEN / tool, tmp_path / tool))


@pytest.mark.parametrize("tool", [*WITH_SETTINGS, "trainer", "tensorboard", "tensorboard-scalars"])
def test_every_run_is_read_as_it_was_logged(runs_of, tool):
    assert runs_of(WRITTEN / tool) == LOGGED
    sweep = read(WRITTEN / tool)
    assert sweep.remarks.warnings == []
    assert len(set(sweep.table["setting"])) == 2


@pytest.mark.parametrize("tool", WITH_SETTINGS)
def test_hyperparameters_make_groups(tool):
    sweep = read(WRITTEN / tool, group="lr")
    assert [sweep.name_test_set(number) for number in set(sweep.table["test_set"])] == [
        "lr 0.01",
        "lr 0.1",
    ]


@pytest.mark.parametrize("tool", ["lightning", "lightning-events"])
def test_a_test_after_training_scores_the_last_checkpoint(runs_of, tool):
    assert runs_of(WRITTEN / tool, ood="test_acc") == [run[-1:] for run in LOGGED]
    assert "trainer.test()" in read(WRITTEN / tool, ood="test_acc").remarks.warnings[0]


@pytest.mark.parametrize(
    ("tool", "left_out"),
    [
        ("mlruns", {"deleted in MLflow": 3}),
        ("mlflow.db", {"deleted in MLflow": 3}),
        ("tensorboard", {"step logged again after a restart": 2}),
    ],
)
def test_rows_that_do_not_count_are_counted(tool, left_out):
    assert read(WRITTEN / tool).remarks.left_out == left_out


def test_events_beside_another_log_are_not_read_twice(runs_of, copy_of):
    logs = shutil.copytree(WRITTEN / "lightning-events", copy_of("lightning"), dirs_exist_ok=True)
    assert runs_of(logs) == LOGGED
    assert "Lightning" in read(logs).remarks.notes[0]


def test_damaged_events_are_named(copy_of):
    (path,) = (logs := copy_of("tensorboard")).glob("lr0.1-seed0/events.*")
    path.write_bytes(path.read_bytes()[:-100])
    assert f"{path} is cut short" in read(logs).remarks.warnings[0]
    path.write_bytes(b"not events, but long enough for a header")
    with pytest.raises(InputError, match="cut short or damaged"):
        read(path)


def test_events_need_their_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    with pytest.raises(MissingExtraError, match=r'pip install "\.\[tensorboard\]"'):
        read(WRITTEN / "tensorboard")


def test_an_mlflow_metric_without_a_step_is_not_paired_with_step_0(runs_of, copy_of):
    for path in (logs := copy_of("mlruns")).rglob("metrics/ood/acc"):
        time, value, _ = path.read_text().splitlines()[-1].split()
        path.write_text(f"{int(time) + 1} {value} 0\n")
    assert runs_of(logs) == [run[-1:] for run in LOGGED]


def test_ray_metrics_that_start_late(runs_of, copy_of):
    for path in (logs := copy_of("ray")).rglob("progress.csv"):
        pd.read_csv(path).filter(regex="^(?!.*ood)").to_csv(path, index=False)
    assert runs_of(logs) == LOGGED


def test_one_trainer_checkpoint_stands_for_its_run():
    sweep = read(WRITTEN / "trainer/lr0.1-seed1/checkpoint-6/trainer_state.json")
    assert sweep.name_rows([2]) == ["run lr0.1-seed1, step 6"]


@pytest.mark.parametrize(("best", "epoch"), [(None, 2), ("out/checkpoint-4", 1)])
def test_a_trainer_evaluation_after_training(runs_of, copy_of, best, epoch):
    path = copy_of("trainer") / "lr0.1-seed0/trainer_state.json"
    state = json.loads(path.read_text()) | {"best_model_checkpoint": best}
    state["log_history"].append({"step": 6, "eval_id_accuracy": 0.1, "eval_far_accuracy": 0.3})
    path.write_text(json.dumps(state))
    assert runs_of(path, ood="eval_far_accuracy") == [[[round(0.81 + 0.02 * epoch, 6), 0.3]]]


def test_a_trainer_folder_that_two_runs_used(runs_of, copy_of):
    logs = copy_of("trainer")
    (logs / "lr0.1-seed1/checkpoint-6").rename(logs / "lr0.1-seed0/checkpoint-60")
    shutil.rmtree(logs / "lr0.1-seed1")
    assert runs_of(logs) == LOGGED
