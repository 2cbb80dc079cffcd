"""The models by name. Each is an encoder, which gives features, and a linear classifier."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pooch
import torch
from torch import Tensor, nn
from torchvision.models import densenet121

from idood.data.split import InputKind, Inputs
from idood.errors import InputError
from idood.training import encoders, pretrained
from idood.training.encoders import Bag, Encoder, Pixels, Standardised
from idood.training.tabular import Tabular

RESNET = "timm/resnet50.a1_in1k"
BERT = "google/bert_uncased_L-2_H-128_A-2"


@dataclass(frozen=True)
class Model:
    """`summarise` gives what an encoder learns from the training inputs, such as a vocabulary.

    That summary is JSON, and holds the keywords of `make_encoder`. `weights` identifies the
    pretrained weights in the cache's keys. With a `fingerprint`, only the weights that gave it
    will load.
    """

    name: str
    input_kind: InputKind
    make_encoder: Callable[..., Encoder]
    summarise: Callable[[Inputs], dict[str, Any]] = lambda train: {}
    weights: Any = None
    fingerprint: list[float] | None = None

    def encoder_for(self, train: Inputs) -> Encoder:
        return self.encoder_from(self.summarise(train))

    def encoder_from(self, summary: dict[str, Any]) -> Encoder:
        """Any weights that are not pretrained are the same at every call."""
        with seeded(0):
            encoder = self.make_encoder(**summary)
        if self.fingerprint and not same_weights(self.fingerprint, fingerprint(encoder)):
            raise weights_changed(self.name)
        return encoder


@torch.no_grad()
def fingerprint(encoder: Encoder) -> list[float]:
    """A summary of a pretrained encoder's features of a fixed text or image.

    Unlike a hash of its files, it survives a new version of a library or of a model card. One text
    uses few tokens, so the last two numbers are the checksums of all embeddings and the vocabulary.
    """
    example: np.ndarray = np.array(["A film of 1,024 cells: was it good, or merely fine?"], object)
    if isinstance(encoder, Pixels):
        example = (np.arange(224 * 224 * 3) % 251).astype(np.uint8).reshape(1, 224, 224, 3)
    features = encoder.eval()(torch.from_numpy(np.asarray(encoder.prepare(example))))[0]
    checksums = encoder.checksums() if isinstance(encoder, pretrained.Text) else (0, 0)
    return [*(part.mean().item() for part in features.chunk(16)), *checksums]


def same_weights(first: Sequence[float] | None, second: Sequence[float] | None) -> bool:
    """Whether two fingerprints agree, up to rounding. A missing one agrees with any."""
    if not first or not second:
        return True
    if len(first) != len(second) or first[-2:] != second[-2:]:
        return False
    return np.allclose(first[:-2], second[:-2], rtol=0, atol=1e-3 * np.abs(first[:-2]).max())


def weights_changed(name: str) -> InputError:
    return InputError(
        f"The model {name} has changed since this run began, so the run's results and classifiers "
        "no longer belong to it. Restore the earlier model, or train into another folder."
    )


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's generator on the CPU, and restore it afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


_MODELS = [
    Model("resnet50", "images", partial(pretrained.timm_encoder, RESNET), weights=RESNET),
    Model(
        "bert-tiny",
        "text",
        partial(pretrained.Text, BERT, add_pooling_layer=False),
        weights=[BERT, pretrained.MAX_TOKENS],
    ),
    Model("yearbook-cnn", "images", encoders.yearbook_cnn),
    Model("bag-of-embeddings", "codes", Bag, Bag.summarise),
    Model("linear", "numbers", Tabular, Tabular.summarise, "each column by itself"),
]
MODELS = {model.name: model for model in _MODELS}
# For a network's features, which share one scale. The floor keeps a feature that is all but
# constant in training from exploding later.
PROBE = Model("linear", "numbers", Standardised, partial(Standardised.summarise, floor=0.1))
PRETRAINED_FOR = {"images": MODELS["resnet50"], "text": MODELS["bert-tiny"], "numbers": PROBE}


def standardised(features: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Each split's features, scaled as a probe scales them."""
    scaling = Standardised(**PROBE.summarise(features["train"].cpu().numpy()))
    return {name: scaling.scale(part) for name, part in features.items()}


def model_named(name: str, input_kind: InputKind) -> Model:
    """One of ours, or else one of timm's, or else one from Hugging Face or from a local folder."""
    model = MODELS.get(name)
    if model is None and pretrained.is_timm_model(name):
        model = Model(name, "images", partial(pretrained.timm_encoder, name), weights="timm")
    elif model is None and input_kind in ("images", "text"):
        make = pretrained.Text if input_kind == "text" else pretrained.hub_image_encoder
        local_files = sorted(path for path in Path(name).glob("*") if path.is_file())
        weights = [pretrained.MAX_TOKENS, *map(pooch.file_hash, local_files)]
        model = Model(name, input_kind, partial(make, name), weights=weights)
    if model is None or model.input_kind != input_kind:
        fitting = [ours.name for ours in _MODELS if ours.input_kind == input_kind]
        raise InputError(
            f"The model {name} does not take {input_kind}. Give --model one that does, such as "
            f"{fitting[0]}."
        )
    return model


class Network(nn.Module):
    def __init__(self, encoder: Encoder, classifier: nn.Linear) -> None:
        super().__init__()
        self.encoder, self.classifier = encoder, classifier

    def forward(self, batch: Tensor, shares: Tensor | None = None) -> Tensor:
        """Logits; with `shares`, those of the blends that `methods.Epoch` describes."""
        if shares is None:
            return self.classifier(self.encoder(batch))
        if self.encoder.blends_inputs:
            return self.classifier(self.encoder(blend(batch, shares)))
        return self.classifier(blend(self.encoder(batch), shares))


def blend(values: Tensor, shares: Tensor) -> Tensor:
    values = values.float()
    own = shares.view(-1, *[1] * (values.ndim - 1))
    return own * values + (1 - own) * values.roll(len(values) // 2, 0)


def build(model: Model, train: Inputs, *, n_classes: int, seed: int) -> Network:
    """A fresh network, whose random weights depend on `seed` alone."""
    with seeded(seed):
        encoder = model.make_encoder(**model.summarise(train))
        return Network(encoder, nn.Linear(encoder.width, n_classes))


def build_densenet(*, n_classes: int = 2, seed: int = 0) -> Network:
    """The paper's backbone, with random weights and torchvision's own classifier."""
    with seeded(seed):
        body = densenet121(num_classes=n_classes)
    classifier, body.classifier = body.classifier, nn.Identity()
    return Network(Pixels(body, classifier.in_features), classifier)
