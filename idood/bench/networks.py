"""Feature extraction and fine-tuning on real data, each tuned and plain, with their accuracies."""

import itertools
import time
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from tqdm import tqdm

from idood.data import arxiv_archive, pcam
from idood.data.task import Task, limited
from idood.training.device import precision
from idood.training.encoders import Pixels, encode
from idood.training.evaluation import Evaluation
from idood.training.fit import Recipe, run_network
from idood.training.methods import in_batches
from idood.training.models import MODELS, Network, build
from idood.training.pretrained import Text


def compare(
    device: torch.device, *, images: int = 2_000, titles: int = 15_000, seeds: int = 3
) -> dict[str, Any]:
    """Median seconds, and the range of ID accuracy over seeds. The versions take turns.

    `tuned` is still float32, so that the gain from a narrower type shows by itself.
    """
    narrow = str(precision(device)).removeprefix("torch.")
    versions = ["plain", "tuned", *([narrow] if narrow != "float32" else [])]
    models = {
        "resnet50": (limited(pcam.confounded(), images, images // 2), 64, 3e-4),
        "bert-tiny": (limited(arxiv_archive.load(), titles, titles // 5), 128, 5e-4),
    }
    trials = defaultdict(list)
    for model, seed, version in tqdm(list(itertools.product(models, range(seeds), versions))):
        task, batch, rate = models[model]
        task = replace(task, splits={name: task.splits[name] for name in ("train", "id")})
        network = build(
            MODELS[model], task.splits["train"].inputs, n_classes=len(task.classes), seed=seed
        )
        network.encoder.reduced_precision = version == narrow
        if version == "plain":
            _make_plain(network)
        at_once = batch if version == "plain" else max(images, titles)
        trials[model, "features", version].append(_extract(network, task, at_once, device))
        recipe = Recipe(epochs=1, batch_size=batch, learning_rate=rate)
        trials[model, "fine-tuning", version].append(
            _fine_tune(network, task, recipe, seed, device)
        )
    found = {}
    for model, stage, version in itertools.product(models, ("features", "fine-tuning"), versions):
        seconds, accuracies = zip(*trials[model, stage, version], strict=True)
        found[f"{model} {stage}, {version}"] = {
            "seconds": float(np.median(seconds)),
            "lowest_accuracy": min(accuracies),
            "highest_accuracy": max(accuracies),
        }
    return found


def _make_plain(network: Network) -> None:
    """Float32, PyTorch's default memory layout, and each batch padded to its longest text."""
    encoder = network.encoder
    encoder.reduced_precision = False
    if isinstance(encoder, Pixels):
        encoder.body.to(memory_format=torch.contiguous_format)
        encoder.move_to = encoder.to  # type: ignore[method-assign]
        encoder.body.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
    elif isinstance(encoder, Text):
        encoder.tokens_at_once = 2**30


def _extract(
    network: Network, task: Task, at_once: int, device: torch.device
) -> tuple[float, float]:
    """The seconds for both splits, and the accuracy of a logistic regression on the features."""
    encoder, options = network.encoder, dict[str, Any](device=device, label="", progress=False)
    inputs = [np.asarray(encoder.prepare(split.inputs)) for split in task.splits.values()]
    encode(encoder, inputs[0][:64], **options)  # Warms up.
    start = time.perf_counter()
    train, test = (
        np.concatenate([encode(encoder, some, **options) for some in in_batches(part, at_once)])
        for part in inputs
    )
    seconds = time.perf_counter() - start
    probe = LogisticRegression(C=0.1, max_iter=1_000).fit(train, task.splits["train"].labels)
    logits = torch.eye(len(task.classes))[probe.predict(test)].T[None]
    return seconds, Evaluation(task)(lambda split: [logits])["id_acc"].item()


def _fine_tune(
    network: Network, task: Task, recipe: Recipe, seed: int, device: torch.device
) -> tuple[float, float]:
    """The seconds for one epoch and for scoring it, and the accuracy."""
    inputs = {name: network.encoder.prepare(split.inputs) for name, split in task.splits.items()}
    rows, seconds = run_network(
        network, task, inputs, recipe, seed=seed, device=device, progress=False
    )
    return seconds, rows["id_acc"].item()
