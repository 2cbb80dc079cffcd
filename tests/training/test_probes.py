"""Stacked probes against autograd, one probe at a time."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from idood.errors import DivergenceError
from idood.training import probes, saved_state
from idood.training.fit import Recipe, run_network
from idood.training.loop import LayerStore
from idood.training.methods import METHODS
from idood.training.models import PROBE, build
from idood.training.probes import Probe, run_probes

ADJUSTED = ("label-shift", "label-shift-oracle")
RECIPE = Recipe(epochs=2, batch_size=16, learning_rate=0.05)


@pytest.fixture
def problem(task_of):
    def make(n_classes=2, n_rows=81):
        rng = np.random.default_rng(0)
        x = rng.normal(size=(n_rows, 7)).astype(np.float32)
        y = (x[:, :n_classes] + rng.normal(size=(n_rows, n_classes))).argmax(axis=1)
        task = task_of((x, y), domains=rng.integers(0, 2, n_rows))
        scaled = PROBE.encoder_for(x).prepare(x)
        return task, dict.fromkeys(task.splits, torch.from_numpy(scaled))

    return make


@pytest.mark.parametrize(
    ("n_classes", "changes"),
    [(2, {}), (3, {"batch_size": 7}), (2, {"optimiser": "SGD", "most_steps": 3})],
)
def test_every_method_gives_what_it_gives_alone(problem, monkeypatch, n_classes, changes):
    monkeypatch.setitem(probes.MAX_GATHERED, "cpu", 300)
    (task, features), recipe, kept = problem(n_classes), replace(RECIPE, **changes), LayerStore()
    stack = [Probe(name, seed) for seed, name in enumerate(METHODS)]
    found = run_probes(task, features, stack, recipe, adjustments=ADJUSTED, keep=kept.keep)
    assert set(found[0]["method"]) == {"erm", *ADJUSTED}
    for probe, rows in zip(stack, found, strict=True):
        network = build(PROBE, task.splits["train"].inputs, n_classes=n_classes, seed=probe.seed)
        alone, _ = run_network(
            network,
            task,
            {name: part.numpy() for name, part in features.items()},
            recipe,
            method=probe.method,
            adjustments=ADJUSTED,
            seed=probe.seed,
            device=torch.device("cpu"),
        )
        weight = network.classifier.weight.detach()
        np.testing.assert_allclose(kept.head(*probe, 0, 2)[0], weight, atol=1e-5)
        pd.testing.assert_frame_equal(rows, alone, atol=1e-5)


def test_a_stack_resumes_and_a_probe_does_not_depend_on_its_neighbours(
    problem, tmp_path, monkeypatch
):
    (task, features), stack = problem(), [Probe("erm", 0), Probe("mixup", 0), Probe("mixup", 1)]
    whole, where = run_probes(task, features, stack, RECIPE), {"checkpoint": tmp_path / "c.pt"}
    run_probes(task, features, stack, replace(RECIPE, epochs=1), **where)
    epochs = []
    monkeypatch.setattr(saved_state, "write", lambda _, content: epochs.append(content["epoch"]))
    resumed = run_probes(task, features, stack, RECIPE, **where)
    pd.testing.assert_frame_equal(pd.concat(resumed), pd.concat(whole), check_exact=True)
    assert epochs == [2]
    pd.testing.assert_frame_equal(run_probes(task, features, stack[2:], RECIPE)[0], whole[2])


def test_one_probe_that_diverges_stops_no_other(problem, monkeypatch):
    def initial(width, n_classes, seed, plain=probes._initial):
        layer = plain(width, n_classes, seed)
        layer.weight.data *= np.inf if seed else 1
        return layer

    (task, features), stack = problem(), [Probe("erm", 0), Probe("erm", 1)]
    expected = run_probes(task, features, stack, RECIPE)[0]
    monkeypatch.setattr(probes, "_initial", initial)
    sound, lost = run_probes(task, features, stack, RECIPE)
    pd.testing.assert_frame_equal(sound, expected)
    assert isinstance(lost, DivergenceError) and "epoch 1" in str(lost)
