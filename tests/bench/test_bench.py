"""That the benchmarks compare like with like. Nothing here depends on speed."""

import json

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from idood import cli
from idood.bench import networks, route, steps, sweeps
from idood.training.encoders import encode
from idood.training.models import MODELS, build

CPU = torch.device("cpu")


@pytest.mark.parametrize("n_classes", [2, 5])
def test_stacked_autograd_trains_the_same_heads(n_classes):
    heads = steps._heads(CPU, 64, 50, n_classes=n_classes, n_seeds=1, batch=16)
    weight, step = steps.stacked_step(heads, 0)
    for rows in heads.shuffled_batches():
        step(rows[0])
        heads.step(rows)
    torch.testing.assert_close(weight, heads.weight[0])


def test_times_are_per_step_and_seed(monkeypatch):
    """On a clock that ticks once per reading."""
    ticks = iter(range(100))
    monkeypatch.setattr(steps, "time", type("Clock", (), {"perf_counter": lambda: next(ticks)}))
    monkeypatch.setattr(
        steps.compare, "__kwdefaults__", {"n_rows": 512, "n_features": 8, "rounds": 1}
    )
    result = json.loads(CliRunner().invoke(cli.app, ["bench", "--json"]).stdout)
    assert result["reference_seconds_per_step"] == pytest.approx(1 / 8)
    assert result["fast_seconds_per_step"] == pytest.approx(1 / 96 / 10)
    assert result["matmul_gflops"] == pytest.approx(2 * 16**3 / 0.5 / 1e9)
    assert (result["shape"]["heads"], result["shape"]["batch_size"]) == (24, 256)


def test_sweeps_train_every_model():
    assert (
        sweeps.full_sweep(CPU, backbones=2, sizes=dict.fromkeys(sweeps.CAMELYON17, 40))["models"]
        == 5000
    )
    assert sweeps.one_job(CPU, sizes=dict.fromkeys(sweeps.CAMELYON17, 40))["models"] == 2500
    assert sweeps.scaling(CPU, sizes=(100, 200))["200 rows"]["features_gb"] == 200 * 4096 / 1e9


def test_every_version_of_both_networks_is_timed(pretrained, tiny_task, task_of, monkeypatch):
    pretrained("bert-tiny")
    monkeypatch.setitem(
        MODELS, "resnet50", MODELS["yearbook-cnn"]
    )  # The next test has the real one.
    words = task_of((np.array(["a good one", "bad"] * 4, object), np.arange(8) % 2))
    monkeypatch.setattr(networks.pcam, "confounded", lambda: tiny_task)
    monkeypatch.setattr(networks.arxiv_archive, "load", lambda: words)
    monkeypatch.setattr(networks, "precision", lambda device: torch.bfloat16)
    found = networks.compare(CPU, seeds=1)
    assert list(found) == [
        f"{model} {stage}, {version}"
        for model in ("resnet50", "bert-tiny")
        for stage in ("features", "fine-tuning")
        for version in ("plain", "tuned", "bfloat16")
    ]
    for model in ("bert-tiny", "resnet50"):
        plain, tuned = (found[f"{model} features, {version}"] for version in ("plain", "tuned"))
        assert plain["lowest_accuracy"] == tuned["lowest_accuracy"] > 0.5


@pytest.mark.parametrize("model", ["resnet50", "bert-tiny"])
def test_tuned_features_point_where_plain_ones_do(pretrained, tiny_task, model):
    pretrained(model)
    split = tiny_task.splits["train"]
    inputs = split.inputs if model == "resnet50" else split.names
    network = build(MODELS[model], inputs, n_classes=2, seed=0)

    def features():
        prepared = network.encoder.prepare(inputs)
        return torch.tensor(encode(network.encoder, prepared, device=CPU, label=""))

    tuned = features()
    networks._make_plain(network)
    assert torch.cosine_similarity(tuned, features()).min() > 0.97


def test_the_profile_and_the_whole_route_run():
    assert steps.profile(CPU, n_rows=64, rounds=1, steps=4)["share_in_matrix_products"] > 0
    found = route.whole_route(CPU, sizes=dict.fromkeys(sweeps.CAMELYON17, 24))
    assert found["models"] == 250 and 0 < found["own_gb"] < found["peak_gb"]
    assert "no device 'cuda:9'" in str(
        CliRunner().invoke(cli.app, ["bench", "--device", "cuda:9"]).exception
    )
