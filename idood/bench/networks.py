"""Feature extraction and fine-tuning on real data, each tuned and plain, with their accuracies."""

import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from idood.data import arxiv_archive, pcam
from idood.data.task import Task
from idood.training.device import precision
from idood.training.fit import Recipe, encode
from idood.training.networks import Bert, Network, Pixels, build
from idood.training.sweeps import sweep_epochs

CPU = torch.device("cpu")


def compare(*, images: int = 2_000, titles: int = 15_000) -> dict[str, Any]:
    """`tuned` is still float32, so that the gain from bfloat16 shows by itself."""
    patches = pcam.confounded().limited(images, images // 2)
    texts = arxiv_archive.load().limited(titles, titles // 5)
    versions = ["plain", "tuned"]
    if precision(CPU) == torch.bfloat16:
        versions.append("bfloat16")
    found = {}
    for model, task, batch, rate in (
        ("resnet50", patches, 64, 3e-4),
        ("bert-tiny", texts, 128, 5e-4),
    ):
        recipe = Recipe(epochs=1, batch_size=batch, learning_rate=rate)
        for version in versions:
            network = build(model, task.splits["train"].inputs, n_classes=len(task.classes), seed=0)
            network.encoder.reduced_precision = version == "bfloat16"
            if version == "plain":
                _make_plain(network)
            found[f"{model} features, {version}"] = _extract(network, task)
            found[f"{model} fine-tuning, {version}"] = _fine_tune(network, task, recipe)
    return dict(sorted(found.items(), key=lambda item: item[0].partition(",")[0]))


def _make_plain(network: Network) -> None:
    """Float32, PyTorch's default memory layout, and each batch padded to its longest text."""
    encoder = network.encoder
    encoder.reduced_precision = False
    if isinstance(encoder, Pixels):
        encoder.body.to(memory_format=torch.contiguous_format)
        encoder.body.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
    elif isinstance(encoder, Bert):
        encoder.tokens_at_once = 2**30


def _extract(network: Network, task: Task) -> dict[str, float]:
    """The accuracy is that of scikit-learn's logistic regression on the features."""
    train, test = task.splits["train"], task.splits["id"]
    inputs = [np.asarray(network.encoder.prepare(split.inputs)) for split in (train, test)]
    encode(network.encoder, inputs[0][:64], device=CPU, label="warming up")
    start = time.perf_counter()
    features = [encode(network.encoder, part, device=CPU, label="features") for part in inputs]
    rate = (len(train) + len(test)) / (time.perf_counter() - start)
    probe = LogisticRegression(C=0.1, max_iter=1_000).fit(features[0], train.labels)
    return {"examples_per_second": rate, "id_accuracy": probe.score(features[1], test.labels)}


def _fine_tune(network: Network, task: Task, recipe: Recipe) -> dict[str, float]:
    """One epoch, and scoring it."""
    task = replace(task, splits={name: task.splits[name] for name in ("train", "id")})
    with tempfile.TemporaryDirectory() as folder:
        where: dict[str, Any] = {"checkpoint": Path(folder, "checkpoint.pt"), "device": CPU}
        rows, seconds = sweep_epochs(network, task, recipe, ["erm"], seed=0, **where)
    return {"seconds": seconds, "id_accuracy": rows["id_acc"].item()}
