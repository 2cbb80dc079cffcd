"""Where frozen features come from: a network trained here, a checkpoint file, or the hub.

Each kind of backbone has a `model`, which is None for a DenseNet-121, and an `identity`, which is
everything but the data that decides its features. `encoder` also gives the seconds spent on
training, and may use `folder`. `own_weights` is None if they can be fetched by name, or are gone.
"""

import pickle
import re
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pooch
import torch
from torch import Tensor

from idood.data.task import Task
from idood.errors import DataError
from idood.local_disk import backed_up, store
from idood.results.identity import stored_form
from idood.training import saved_state
from idood.training.encoders import Encoder
from idood.training.fit import NetworkTrainer, Recipe
from idood.training.loop import train
from idood.training.models import Model, build, build_densenet

# The WILDS baseline for Camelyon17, which uses no augmentation.
WILDS_RECIPE = Recipe(epochs=5, batch_size=32, learning_rate=1e-3, optimiser="SGD")
FINE_TUNING_RECIPE = Recipe(
    epochs=4, batch_size=64, learning_rate=5e-4, one_cycle=True, augment=True
)


@dataclass(frozen=True)
class Trained:
    """DenseNet-121 from scratch, or else a pretrained `model` fine-tuned, at its last epoch.

    WILDS keeps the epoch that is best on OOD validation data; keeping the last lets no OOD data
    reach the features.
    """

    recipe: Recipe
    seed: int
    model: Model | None = None

    def identity(self) -> list[Any]:
        start = Pretrained(self.model).identity() if self.model else ["densenet121"]
        return [*start, stored_form(self.recipe), self.seed]

    def encoder(
        self, task: Task, folder: Path, device: torch.device, progress: bool
    ) -> tuple[Encoder, float]:
        split, label = task.splits["train"], f"backbone {self.seed}"
        make = partial(build, self.model, split.inputs) if self.model else build_densenet
        network = make(n_classes=len(task.classes), seed=self.seed)
        shown: dict[str, Any] = {"label": label, "progress": progress}
        trainer = NetworkTrainer(
            network=network, split=split, recipe=self.recipe, seed=self.seed, device=device, **shown
        )
        with backed_up(folder) as local:
            checkpoint = local / "checkpoint.pt"
            _, seconds = train(trainer, self.recipe.epochs, checkpoint=checkpoint, **shown)
        if local != folder:
            store(folder / "checkpoint.pt")
        return network.encoder, seconds

    def own_weights(self, folder: Path) -> dict[str, Tensor] | None:
        saved = saved_state.read(folder / "checkpoint.pt")
        return saved and {
            name.removeprefix("encoder."): part
            for name, part in saved["model"].items()
            if name.startswith("encoder.")
        }


@dataclass(frozen=True)
class FromFile:
    """A DenseNet-121 as WILDS saves it, or the plain state dict of torchvision's."""

    path: Path
    model = None

    def identity(self) -> list[Any]:
        return ["densenet121", self._hash]

    @cached_property
    def _hash(self) -> str:
        return pooch.file_hash(self.path)

    def encoder(
        self, task: Task, folder: Path, device: torch.device, progress: bool
    ) -> tuple[Encoder, float]:
        return self._load(), 0.0

    def own_weights(self, folder: Path) -> dict[str, Tensor] | None:
        return self._load().state_dict()

    def _load(self) -> Encoder:
        encoder = build_densenet().encoder
        try:
            content = torch.load(self.path, map_location="cpu", weights_only=True)
            state = {
                "body." + re.sub(r"^(model\.)?(module\.)?", "", key): value
                for key, value in content.get("algorithm", content).items()
                if "classifier." not in key
            }
            encoder.load_state_dict(state)
        except pickle.UnpicklingError as error:
            raise DataError(
                f"{self.path} is damaged, or holds more than weights, and only weights are "
                "loaded. Replace it, or save its state dict alone."
            ) from error
        except (OSError, EOFError, RuntimeError, AttributeError, TypeError) as error:
            cause = " ".join(str(error).split())[:200]
            raise DataError(
                f"{self.path} is damaged, or is not a DenseNet-121 ({cause}). Replace or remove it."
            ) from error
        return encoder


@dataclass(frozen=True)
class Pretrained:
    """A model that is frozen as it comes."""

    model: Model

    def identity(self) -> list[Any]:
        return [self.model.name, self.model.weights]

    def encoder(
        self, task: Task, folder: Path, device: torch.device, progress: bool
    ) -> tuple[Encoder, float]:
        return self.model.encoder_for(task.trainable.inputs), 0.0

    def own_weights(self, folder: Path) -> None:
        return None


Backbone = Trained | FromFile | Pretrained
