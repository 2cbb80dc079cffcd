"""Timing the closed-form trainer against autograd, a step at a time."""

import itertools
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from tqdm import trange

from idood.training.device import one_thread
from idood.training.diversity import total_loss
from idood.training.heads import HeadSettings, LinearHeads

PRODUCTS = ("aten::bmm", "aten::baddbmm", "aten::baddbmm_", "aten::mm", "aten::addmm")


def reference_step(heads: LinearHeads, seed: int) -> tuple[nn.ModuleList, Callable[[Tensor], None]]:
    """A copy of one seed's heads as torch modules, and a function that trains it on given rows."""
    settings = heads.settings
    _, n_classes, n_heads, n_features = heads.weight.shape
    modules = nn.ModuleList()
    for head in range(n_heads):
        module = nn.Linear(n_features, n_classes)
        module.weight = nn.Parameter(heads.weight[seed, :, head].clone())
        module.bias = nn.Parameter(heads.bias[seed, :, head].clone())
        modules.append(module)
    parameters = list(modules.parameters())
    optimiser = torch.optim.SGD(parameters, lr=settings.learning_rate, momentum=settings.momentum)

    def step(rows: Tensor) -> None:
        optimiser.zero_grad()
        total_loss(
            list(modules),
            heads.features[rows],
            heads.labels[rows],
            weight=settings.diversity_weight,
            similarity=settings.similarity,
        ).backward(inputs=parameters)
        optimiser.step()

    return modules, step


def stacked_step(heads: LinearHeads, seed: int) -> tuple[Tensor, Callable[[Tensor], None]]:
    """The best that we found with autograd: all heads in one parameter, and one Gram matrix."""
    settings = heads.settings
    weight, bias = (nn.Parameter(part[seed].clone()) for part in (heads.weight, heads.bias))
    optimiser = torch.optim.SGD(
        [weight, bias], lr=settings.learning_rate, momentum=settings.momentum
    )
    own = torch.arange(settings.n_heads, device=weight.device)

    def step(rows: Tensor) -> None:
        logits = torch.einsum("bd,chd->bch", heads.features[rows], weight) + bias
        targets = heads.labels[rows, None].expand(-1, len(own))
        picks, gram = (
            logits.argmax(dim=1) * len(own) + own,
            weight.flatten(0, 1) @ weight.flatten(0, 1).T,
        )
        products = gram[picks[:, :, None], picks[:, None, :]]  # example, head, head
        penalty = products.square().triu(diagonal=1).sum() / len(rows)
        optimiser.zero_grad()
        fit = len(own) * nn.functional.cross_entropy(logits, targets)
        (fit + settings.diversity_weight * penalty).backward()
        optimiser.step()

    return weight, step


def compare(
    device: torch.device, *, n_rows: int = 65_536, n_features: int = 1_024, rounds: int = 9
) -> dict[str, Any]:
    """Seconds per step and seed at Camelyon17's shape, and the rate of a large matrix product.

    The random features are far larger than a processor's cache, so gathering a batch costs what
    it would on real data. The autograd versions train one seed, since they take them in turn.
    """
    n_seeds, batch, n_heads = 10, 256, 24
    heads = _heads(device, n_rows, n_features, n_classes=2, n_seeds=n_seeds, batch=batch)
    (_, loop), (_, stacked) = reference_step(heads, 0), stacked_step(heads, 0)
    settings = replace(heads.settings, shared_order=True)
    together = LinearHeads(
        heads.features, heads.labels, settings, n_classes=2, seeds=range(n_seeds)
    )
    square = torch.randn(2 * n_features, 2 * n_features, device=device)
    product = torch.empty_like(square)
    reference, plain, fast, shared, matmul = _alternate(
        heads,
        rounds,
        (partial(_first, loop), 8),
        (partial(_first, stacked), 32),
        (heads.step, 96),
        (lambda rows: together.step(rows[:1]), 96),
        (lambda rows: torch.mm(square, square, out=product), 2),
    )
    fast, shared = fast / n_seeds, shared / n_seeds
    # Two products with the batch, for one row a head, and two among all the weight rows.
    operations = 2 * n_features * (2 * n_heads * batch + 2 * (2 * n_heads) ** 2)
    rate, limit = operations / fast / 1e9, 2 * len(square) ** 3 / matmul / 1e9
    shape = {"features": n_features, "heads": n_heads, "classes": 2, "batch_size": batch}
    return {
        "reference_seconds_per_step": reference,
        "stacked_seconds_per_step": plain,
        "fast_seconds_per_step": fast,
        "speedup": reference / fast,
        "speedup_over_stacked": plain / fast,
        "fast_gflops": rate,
        "matmul_gflops": limit,
        "share_of_matmul": rate / limit,
        "shared_order": {
            "seconds_per_step": shared,
            "speedup": reference / shared,
            "share_of_matmul": operations / shared / 1e9 / limit,
        },
        "shape": {"rows": n_rows, **shape, "seeds": n_seeds},
    }


def profile(
    device: torch.device, *, n_rows: int = 65_536, rounds: int = 9, steps: int = 96
) -> dict[str, Any]:
    """A step as `idood run` takes it: against stacked autograd, and where its time goes."""
    n_seeds = 10
    heads = _heads(device, n_rows, 1_024, n_classes=2, n_seeds=n_seeds, batch=32)
    with one_thread():
        trainers = (partial(_first, stacked_step(heads, 0)[1]), steps), (heads.step, steps)
        plain, fast = _alternate(heads, rounds, *trainers)
        with torch.profiler.profile() as profiler:
            (watched,) = _alternate(heads, 1, (heads.step, steps))
    times = {
        event.key: event.self_device_time_total
        if device.type == "cuda"
        else event.self_cpu_time_total
        for event in profiler.key_averages()
    }
    in_products = sum(times.get(name, 0) for name in PRODUCTS) / 1e6 / (2 * steps)
    return {
        "stacked_seconds_per_step": plain,
        "fast_seconds_per_step": fast / n_seeds,
        "speedup_over_stacked": plain / (fast / n_seeds),
        "share_in_matrix_products": in_products / watched,
    }


def many_classes(device: torch.device, *, n_features: int = 128, rounds: int = 3) -> dict[str, Any]:
    """Seconds per step and seed by both routes to the penalty, at the width of BERT-tiny."""
    found = {}
    for n_classes in (2, 10, 20, 40, 172):
        heads = _heads(device, 8_192, n_features, n_classes=n_classes, n_seeds=2, batch=256)
        chosen, (_, loop) = "by_example" if heads.by_example else "gram", reference_step(heads, 0)

        def route(by_example: bool, rows: Tensor, heads: LinearHeads = heads) -> None:
            heads.by_example = by_example
            heads.step(rows)

        trainers = (
            (partial(route, False), 3),
            (partial(route, True), 3),
            (partial(_first, loop), 3),
        )
        gram, by_example, reference = _alternate(heads, rounds, *trainers)
        seconds = {"reference": reference, "gram": gram / 2, "by_example": by_example / 2}
        found[f"{n_classes} classes"] = {**seconds, "chosen": chosen}
    return found


def _first(step: Callable[[Tensor], None], rows: Tensor) -> None:
    step(rows[0])


def _heads(
    device: torch.device, n_rows: int, n_features: int, *, n_classes: int, n_seeds: int, batch: int
) -> LinearHeads:
    features = torch.randn(n_rows, n_features, generator=torch.Generator().manual_seed(0))
    features = features.to(device)
    labels = features[:, :n_classes].argmax(dim=1)
    settings = HeadSettings(batch_size=batch)
    return LinearHeads(features, labels, settings, n_classes=n_classes, seeds=range(n_seeds))


def _alternate(
    heads: LinearHeads, rounds: int, *trainers: tuple[Callable[[Tensor], object], int]
) -> list[float]:
    """Each trainer's median seconds per step, over rounds that take them in turn."""
    batches = itertools.cycle(heads.shuffled_batches())
    seconds: list[list[float]] = [[] for _ in trainers]
    for _ in trange(rounds + 1, desc="timing", disable=None, leave=False):
        for times, (step, count) in zip(seconds, trainers, strict=True):
            start = time.perf_counter()
            for rows in itertools.islice(batches, count):
                step(rows)
            heads.bias.sum().item()  # Waits for a GPU to finish.
            times.append((time.perf_counter() - start) / count)
    return [statistics.median(times[1:]) for times in seconds]  # The first round warms up.
