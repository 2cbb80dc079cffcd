"""Benchmarks. Each returns plain data, and none is a test."""

from collections.abc import Callable
from typing import Any

import torch

from idood.bench import front, networks, route, steps, sweeps
from idood.training.device import describe, pick_device

BENCHMARKS: dict[str, Callable[[torch.device], dict[str, Any]]] = {
    "steps": steps.compare,
    "profile": steps.profile,
    "classes": steps.many_classes,
    "sweep": sweeps.full_sweep,
    "job": sweeps.one_job,
    "scaling": sweeps.scaling,
    "front": front.compare,
    "networks": networks.compare,
    "route": route.whole_route,
}


def run_benchmark(name: str, device: str = "cpu") -> dict[str, Any]:
    chosen = pick_device(device)
    machine = {"hardware": describe(chosen), "torch": str(torch.__version__)}
    return BENCHMARKS[name](chosen) | machine
