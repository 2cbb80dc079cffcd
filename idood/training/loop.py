"""The epoch loop, which restores, trains, scores and saves every kind of model."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd
import torch

from idood.training import saved_state
from idood.training.evaluation import Evaluation, Features, Layer
from idood.training.pace import already_done, counted

KEYS = ["method", "seed", "head", "epoch"]

# Takes an epoch, its layers, and the features that they were scored on.
Keep = Callable[[int, Sequence[Layer], Features], None]
# Some rows of scores, in a form that torch saves quickly: their `keys`, `columns` and `values`.
Scores = dict[str, Any]


class Trainer(Protocol):
    """One or more training runs, each of which ends in a linear layer."""

    def train_epoch(self, epoch: int) -> None:
        """Epochs count from 1."""

    def layers(self) -> list[Layer]:
        """A copy of the linear layer of each run that is still training."""

    def state(self) -> dict[str, Any]:
        """Everything that `restore` needs to carry on as if there had been no interruption."""

    def restore(self, state: dict[str, Any]) -> None: ...


def train(
    trainer: Trainer,
    epochs: int,
    *,
    evaluation: Evaluation | None = None,
    features: Callable[[], Features] = dict,
    keep: Keep | None = None,
    checkpoint: Path | None = None,
    after_saving: Callable[[pd.DataFrame], None] | None = None,
    label: str = "epochs",
    progress: bool = True,
) -> tuple[pd.DataFrame, float]:
    """Returns a row for each head at each epoch, and the seconds that all epochs took.

    `features` gives what the layers take after an epoch. Training is saved to `checkpoint` after
    each epoch, and resumes from it. `after_saving` gets the rows so far, once no interruption can
    change them. Progress is timed under `label`, in epochs of one run.
    """
    done, seconds, history, n_runs = 0, 0.0, list[Scores](), len(trainer.layers())
    if checkpoint and (saved := saved_state.read(checkpoint)):
        trainer.restore(saved)
        done, seconds = saved["epoch"], saved.get("seconds", 0.0)
        history = saved["history"] if "history" in saved else _old_history(saved, trainer.layers())
    already_done(label, done * n_runs)

    left = range(done + 1, epochs + 1)
    for epoch in counted(left, label, label, progress=progress, total=len(left), units=n_runs):
        start = time.perf_counter()
        trainer.train_epoch(epoch)
        if evaluation and (layers := trainer.layers()):
            inputs = features()
            layers = list(evaluation.adjusted(layers, inputs))
            history.append(_scores(_keys(layers, epoch), evaluation.of_layers(layers, inputs)))
            if keep:
                keep(epoch, layers, inputs)
        seconds += time.perf_counter() - start
        if checkpoint:
            so_far = {"epoch": epoch, "history": history, "seconds": seconds}
            saved_state.write(checkpoint, trainer.state() | so_far)
        if after_saving:
            after_saving(_table(history))
    return _table(history), seconds


class LayerStore(dict[tuple[str, int, int], tuple[np.ndarray, np.ndarray]]):
    """The weights and biases of every epoch in memory, by method, seed and epoch."""

    def keep(self, epoch: int, layers: Sequence[Layer], features: Features) -> None:
        for layer in layers:
            weight, bias = layer.weight.cpu().numpy(), layer.bias.cpu().numpy()
            self[layer.method, layer.seed, epoch] = weight, bias

    def head(self, method: str, seed: int, head: int, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        weight, bias = self[method, seed, epoch]
        return weight[head], bias[head]


def _keys(layers: Sequence[Layer], epoch: int) -> list[tuple[Any, ...]]:
    return [
        (layer.method, layer.seed, head, epoch)
        for layer in layers
        for head in range(len(layer.bias))
    ]


def _scores(keys: list[tuple[Any, ...]], columns: dict[str, Any]) -> Scores:
    values = torch.from_numpy(np.stack(list(columns.values()), axis=1))
    return {"keys": keys, "columns": list(columns), "values": values}


def _table(history: list[Scores]) -> pd.DataFrame:
    keys = pd.DataFrame([key for scores in history for key in scores["keys"]], columns=KEYS)
    parts = [pd.DataFrame(scores["values"].numpy(), None, scores["columns"]) for scores in history]
    return keys.join(pd.concat(parts, ignore_index=True)) if parts else keys


def _old_history(saved: dict[str, Any], layers: list[Layer]) -> list[Scores]:
    """Up to release 02e49e4, heads saved columns, networks rows, and probes numbered rows."""
    if "scores" in saved:
        epochs = enumerate(saved["scores"], 1)
        return [_scores(_keys(layers, epoch), columns) for epoch, columns in epochs]
    history = []
    for row in saved["rows"]:
        row = dict(row[1]) if isinstance(row, tuple) else row | {"seed": layers[0].seed, "head": 0}
        key = tuple(row.pop(name) for name in KEYS)
        history.append(_scores([key], {name: [value] for name, value in row.items()}))
    return history
