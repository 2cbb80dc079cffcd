"""The whole route on a made-up Camelyon17, from the mirror's shards to a results table."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil
import torch
from torch import nn

import idood
from idood.bench import made_up
from idood.bench.sweeps import peak_memory
from idood.data.wilds_images import CAMELYON17
from idood.training import models


def whole_route(device: torch.device, *, sizes: dict[str, int] = CAMELYON17.rows) -> dict[str, Any]:
    """`idood run`, in a process of its own, with one tiny backbone and one epoch of all its heads.

    At the true size it takes 36 GB in the temporary folder. Making up the data is not timed.
    """
    with tempfile.TemporaryDirectory() as name, made_up.serving() as hosts:
        folder = Path(name)
        made_up.write_shards(folder / "mirror", sizes)
        hosts.mirror("camelyon17_v1.0", folder / "mirror")
        others = {key: value for key, value in os.environ.items() if not key.startswith("IDOOD_")}
        own = {"IDOOD_CACHE": name, "HF_ENDPOINT": hosts.address, "no_proxy": "127.0.0.1"}
        command = [
            sys.executable,
            "-c",
            f"import {__name__} as route; route.run_tiny()",
            str(folder / "run"),
            str(device),
        ]
        start, child = time.perf_counter(), psutil.Popen(command, env=others | own)
        with peak_memory(child) as peak:
            if child.wait():
                raise subprocess.CalledProcessError(child.returncode, command)
        seconds, n_models = time.perf_counter() - start, len(idood.load_results(folder / "run"))
    found = {"models": n_models, "seconds": seconds, "downloaded_gb": hosts.bytes_sent / 1e9}
    return {"rows": sizes, **found, **peak}


class TinyDenseNet(nn.Module):
    """It has DenseNet-121's 1,024 features, and next to none of its work."""

    def __init__(self, num_classes: int, side: int = 96) -> None:
        super().__init__()
        self.features = nn.Sequential(
            nn.Flatten(), nn.Linear(3 * (side // 32) ** 2, 1024), nn.Sigmoid()
        )
        self.classifier = nn.Linear(1024, num_classes)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.classifier(self.features(pixels[:, :, ::32, ::32]) / 8)


def run_tiny() -> None:
    """In the child process, whose arguments are the run folder and the device."""
    models.densenet121 = TinyDenseNet
    few: dict[str, Any] = {"backbones": "train", "n_backbones": 1, "epochs": 1, "workers": 1}
    idood.run_study(
        "camelyon17", out=sys.argv[1], device=sys.argv[2], download_from="mirror", **few
    )
