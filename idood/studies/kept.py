"""What a run folder keeps of one backbone's models, so that their logits and weights can be had.

The reference page on stored formats lists the files, and bounds their size.
"""

import pickle
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from idood.analysis.selection import STANDARD_RULES
from idood.atomic import atomic_write
from idood.errors import DataError
from idood.local_disk import stored_or_local
from idood.results.checksums import read_json
from idood.training import saved_state
from idood.training.evaluation import Features, Layer
from idood.training.models import Network

ALWAYS_SMALL = 20 * 10**6  # Bytes of logits an epoch that are kept even if the weights are fewer.
MAX_ON_DRIVE = 2 * 10**6
_DAMAGE = (EOFError, ValueError, KeyError, RuntimeError, zipfile.BadZipFile, pickle.UnpicklingError)


@dataclass(frozen=True)
class KeptModels:
    folder: Path

    @property
    def about_file(self) -> Path:
        return self.folder / "about.json"

    @property
    def frozen_encoder_file(self) -> Path:
        """For a frozen encoder that cannot be fetched by its name."""
        return self.folder / "encoder.pt"

    def run_folder(self, method: str, seed: int) -> Path:
        return self.folder / f"{method}-seed-{seed}"

    def linear_file(self, method: str, seed: int, epoch: int) -> Path:
        return self.run_folder(method, seed) / f"linear-{epoch}.npz"

    def logits_file(self, method: str, seed: int, epoch: int) -> Path:
        return self.run_folder(method, seed) / f"logits-{epoch}.npz"

    def encoder_file(self, method: str, seed: int, epoch: int) -> Path:
        return self.run_folder(method, seed) / f"encoder-{epoch}.pt"

    def files_of(self, rows: pd.DataFrame) -> list[Path]:
        """All that is kept for these rows of the table."""
        runs = rows[["method", "seed"]].drop_duplicates().itertuples(index=False)
        files = [file for run in runs for file in self.run_folder(*run).glob("[!.]*")]
        return files + list(filter(Path.exists, [self.about_file, self.frozen_encoder_file]))

    def keep_layers(self, epoch: int, layers: Sequence[Layer], features: Features) -> None:
        for layer in layers:
            weight, bias = layer.weight.cpu().numpy(), layer.bias.cpu().numpy()
            offset = np.zeros_like(bias[0]) if layer.offset is None else layer.offset
            arrays = {"weight": weight, "bias": bias, "offset": offset}
            _write_arrays(self.linear_file(layer.method, layer.seed, epoch), arrays)


@dataclass
class KeptNetwork:
    """Keeps the epochs of one training run of a `network`, whose encoder trains too."""

    kept: KeptModels
    network: Network
    method: str
    seed: int

    def keep_epoch(self, epoch: int, layers: Sequence[Layer], features: Features) -> None:
        self.kept.keep_layers(epoch, layers, features)
        state = self.network.encoder.state_dict()
        saved_state.write_tensors(self.kept.encoder_file(self.method, self.seed, epoch), state)
        logits = {split: layers[0].logits(part) for split, part in features.items()}
        if _keeps_logits(logits, state):
            _write_arrays(self.kept.logits_file(self.method, self.seed, epoch), logits)

    def drop_unchosen(self, table: pd.DataFrame) -> None:
        """Delete the encoders that no selection rule picks, where their logits are kept instead."""
        chosen = {
            epoch
            for rule in STANDARD_RULES
            if rule.applies_to(table)
            for epoch in rule.first_picks(table, ["method"])["epoch"]
        }
        for epoch in set(table["epoch"]) - chosen:
            if self.kept.logits_file(self.method, self.seed, epoch).exists():
                self.kept.encoder_file(self.method, self.seed, epoch).unlink(missing_ok=True)


def goes_to_small_storage(file: Path) -> bool:
    """Drive gets each backbone, but no other large file: a study's would fill it."""
    return file.is_file() and (file.name == "encoder.pt" or file.stat().st_size <= MAX_ON_DRIVE)


def _keeps_logits(logits: dict[str, np.ndarray], weights: dict[str, Tensor]) -> bool:
    """If the logits are the larger, every epoch's weights are kept in their place."""
    weights_size = sum(part.nbytes for part in weights.values())
    return sum(part.nbytes for part in logits.values()) <= max(weights_size, ALWAYS_SMALL)


def _write_arrays(path: Path, arrays: dict[str, Any]) -> None:
    with atomic_write(path) as stream:
        np.savez(stream, **arrays)


def read_kept(path: Path) -> Any:
    """Any of the kept files, by its suffix. Each kind has checksums, which are verified."""
    path = stored_or_local(path)
    try:
        if path.suffix == ".json":
            return read_json(path)
        if path.suffix == ".pt":
            return saved_state.load_verified(path)
        with np.load(path) as arrays:
            return dict(arrays)
    except _DAMAGE as error:
        raise DataError(
            f"{path} is damaged ({error}). Restore it, or run the study again into another folder."
        ) from error
