"""Other devices against the CPU. `pytest -m gpu` runs those for CUDA.

Everywhere, torch's "lazy" device stands in for one. It computes on the CPU, but like a GPU it
refuses to mix its tensors with the CPU's, or to show them to NumPy.
"""

import functools
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils._pytree import tree_map_only

from idood.data.split import crossed
from idood.training import device as devices
from idood.training import encoders, fit, loop, saved_state
from idood.training.evaluation import Evaluation
from idood.training.heads import HeadSettings, run_heads
from idood.training.models import MODELS, build, build_densenet
from idood.training.probes import Probe, run_probes

CPU = torch.device("cpu")
SGD = fit.Recipe(epochs=2, batch_size=4, learning_rate=1e-3, optimiser="SGD")
CUDA = pytest.param(
    "cuda",
    marks=[pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")],
)
on_both = pytest.mark.parametrize("name", ["lazy", CUDA])


@functools.cache
def device_named(name):
    if name == "lazy":
        pytest.importorskip("torch._lazy.ts_backend").init()
    return torch.device(name)


@pytest.fixture(autouse=True)
def mend_the_lazy_device(monkeypatch):
    """Its `split` gives broken tensors, and it cannot be saved from."""
    split, save = torch.Tensor.split, torch.save

    def by_slices(tensor, size, dim=0):
        if tensor.device.type != "lazy":
            return split(tensor, size, dim)
        return tensor.tensor_split(list(range(size, tensor.shape[dim], size)), dim)

    def off_lazy(tensor):
        return tensor.cpu() if tensor.device.type == "lazy" else tensor

    monkeypatch.setattr(torch.Tensor, "split", by_slices)
    monkeypatch.setattr(
        torch, "save", lambda state, file: save(tree_map_only(torch.Tensor, off_lazy, state), file)
    )


@pytest.fixture
def numbers(task_of):
    def make(n_classes=2, n_rows=24):
        rng, labels = np.random.default_rng(0), np.arange(n_rows) % n_classes
        x = (rng.normal(size=(n_rows, 6)) + np.eye(6)[labels]).astype(np.float32)
        wet = np.arange(n_rows) // n_classes % 2 == 0
        groups = crossed(labels, tuple("abc"[:n_classes]), {"dry": ~wet, "wet": wet})
        task = task_of((x, labels), domains=wet.astype(int), groups=groups, metric="weighted")
        return replace(task, splits={name: task.splits[name] for name in ("train", "id", "ood")})

    return make


def features_of(task, device):
    return {name: torch.from_numpy(split.inputs).to(device) for name, split in task.splits.items()}


@on_both
@pytest.mark.parametrize("n_classes", [2, 3])
def test_scores(numbers, name, n_classes):
    evaluate, generator = Evaluation(numbers(n_classes, 90)), torch.Generator().manual_seed(0)
    logits = torch.randn(4, n_classes, 90, generator=generator).round(decimals=1)  # With ties.
    logits[0] = 9 * torch.eye(n_classes).repeat(1, 90 // n_classes)  # It gets none wrong.
    here, there = (
        pd.DataFrame(evaluate(lambda split, on=on: [part.to(on) for part in logits.split(50, 2)]))
        for on in (CPU, device_named(name))
    )
    pd.testing.assert_frame_equal(there, here, atol=1e-6)


@on_both
@pytest.mark.parametrize(("n_classes", "batch_size"), [(2, 12), (2, 99), (3, 12), (3, 2)])
def test_heads_and_their_resuming(numbers, tmp_path, name, n_classes, batch_size):
    task, device = numbers(n_classes, 24 if batch_size > 2 else 6), device_named(name)

    def train(on, epochs, **options):
        settings = HeadSettings(n_heads=3, epochs=epochs, batch_size=batch_size, learning_rate=0.1)
        return run_heads(
            task, features_of(task, on), "diverse", settings, seeds=[0, 1], device=on, **options
        )

    train(device, 1, scratch=tmp_path)
    pd.testing.assert_frame_equal(train(device, 2, scratch=tmp_path), train(CPU, 2), atol=1e-4)


@on_both
@pytest.mark.parametrize("n_classes", [2, 3])
def test_probes_and_their_resuming(numbers, tmp_path, name, n_classes):
    task, stack = numbers(n_classes), [Probe("erm", 0), Probe("mixup", 0)]
    recipe = replace(SGD, batch_size=12, learning_rate=0.1)
    if name != "lazy":  # Which has no fused AdamW.
        recipe = replace(recipe, optimiser="AdamW")

    def train(on, epochs, **options):
        short, options["adjustments"] = replace(recipe, epochs=epochs), ["label-shift"]
        return pd.concat(run_probes(task, features_of(task, on), stack, short, **options))

    train(device_named(name), 1, checkpoint=tmp_path / "c.pt")
    resumed = train(device_named(name), 2, checkpoint=tmp_path / "c.pt")
    pd.testing.assert_frame_equal(resumed, train(CPU, 2), atol=1e-4)


def trained(model, split, device, checkpoint, recipe):
    if model == "densenet121":
        network = build_densenet()
    else:
        network = build(MODELS[model], split.inputs, n_classes=2, seed=0)
    for module in network.modules():  # Each device has random numbers of its own.
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
        if model == "yearbook-cnn" and isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 0.0  # The lazy device never updates the running statistics.
    inputs = network.encoder.prepare(split.inputs)
    options = {"recipe": recipe, "method": "mixup", "seed": 0, "device": device}
    trainer = fit.NetworkTrainer(network=network, split=replace(split, inputs=inputs), **options)
    loop.train(trainer, recipe.epochs, checkpoint=checkpoint)
    return torch.from_numpy(encoders.encode(network.encoder, inputs, device=device, label=""))


@pytest.mark.parametrize(
    ("name", "model"),
    [
        *(("lazy", model) for model in ("yearbook-cnn", "linear")),
        *(pytest.param("cuda", model, marks=CUDA.marks) for model in (*MODELS, "densenet121")),
    ],
)
def test_networks_and_their_resuming(pretrained, tiny_task, tmp_path, name, model):
    split, kind = tiny_task.splits["train"], MODELS.get(model, MODELS["resnet50"]).input_kind
    if model in ("resnet50", "bert-tiny"):
        pretrained(model)
    if kind != "images":
        inputs = split.inputs[:, 0, 0].astype(np.float32) if kind == "numbers" else split.names
        split = replace(split, inputs=inputs)
    recipe = SGD if name == "lazy" or model == "densenet121" else replace(SGD, optimiser="AdamW")
    recipe = replace(recipe, learning_rate=1e-5 if name == "cuda" else 1e-3)
    trained(model, split, device_named(name), tmp_path / "there", replace(recipe, epochs=1))
    there = trained(model, split, device_named(name), tmp_path / "there", recipe)
    here = trained(model, split, CPU, tmp_path / "here", recipe)
    assert torch.cosine_similarity(there, here).min() > 0.99  # Precision may be mixed.


def test_float16_resumes_with_its_loss_scale(tiny_task, tmp_path, monkeypatch):
    """As on a T4. Gradients overflow at the first scale, which the scaler then halves."""
    monkeypatch.setattr(fit, "precision", lambda device: torch.float16)
    for module in (fit, encoders):
        monkeypatch.setattr(module, "autocast", lambda *_: nullcontext())
    monkeypatch.setattr(fit, "batch_loss", lambda *a, loss=fit.batch_loss: loss(*a).half().float())
    split, recipe = tiny_task.splits["train"], replace(SGD, optimiser="AdamW")
    trained("yearbook-cnn", split, CPU, tmp_path / "resumed", replace(recipe, epochs=1))
    assert saved_state.read(tmp_path / "resumed")["scaler"]["scale"] < 2**16
    resumed, whole = (
        trained("yearbook-cnn", split, CPU, tmp_path / name, recipe)
        for name in ("resumed", "whole")
    )
    assert torch.equal(resumed, whole)


def test_mps_gets_no_channels_last(tiny_task, monkeypatch):
    for_mps = devices.memory_format(torch.device("mps"))
    monkeypatch.setattr(encoders, "memory_format", lambda device: for_mps)
    encoder, layouts = encoders.yearbook_cnn(), []
    for module in encoder.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.register_forward_pre_hook(lambda _, x: layouts.append(x[0].is_contiguous()))
    encoders.encode(encoder, tiny_task.splits["id"].inputs, device=CPU, label="")
    assert layouts == [True] * 4
