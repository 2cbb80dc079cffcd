"""A study: a dataset, and at each scale one of two designs for what to train on it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from idood.data.split import InputKind
from idood.data.task import PinnedTask, Published
from idood.results.schema import ADJUSTMENTS, FRONT, HEAD_METHODS
from idood.studies.experiments import Experiment
from idood.training.classifier import Preprocessing
from idood.training.fit import Recipe
from idood.training.heads import HeadSettings


@dataclass(frozen=True, kw_only=True)
class Sizes:
    """The most rows of each split to use. `None` is all."""

    train_rows: int | None = None
    evaluation_rows: int | None = None


@dataclass(frozen=True, kw_only=True)
class HeadDesign(Sizes):
    """Section 3: backbones × head seeds × epochs, for ERM heads and for diverse ones.

    `backbone` is how to train the backbones. Without it, there is one, and it is pretrained. An
    `experiment` decides by itself what to train on their features. Backbones are DenseNets, unless
    they start from a pretrained `model`, and are numbered by their seeds, from `first_seed`.
    """

    ALWAYS_STORED = ("train_rows", "evaluation_rows", "n_backbones", "n_seeds", "backbone", "heads")

    n_backbones: int = 10
    n_seeds: int = 10
    backbone: Recipe | None
    heads: HeadSettings
    methods: tuple[str, ...] = HEAD_METHODS
    experiment: Experiment | None = None
    model: str | None = None
    first_seed: int = 0

    def describe_work(self, backbones: str) -> str:
        first = "the features of each backbone" if self.backbone else "pretrained features"
        if self.backbone and backbones == "train":
            rows = f" of at most {self.train_rows:,} images" if self.train_rows else ""
            first = _times(backbone=self.n_backbones, epoch=self.backbone.epochs) + rows
        if self.experiment:
            parts = ", ".join(self.experiment.parts())
            return f"{first}, then {_times(seed=self.n_seeds)} of {parts}"
        heads = {"erm": "1 ERM head", "diverse": f"{self.heads.n_heads} diverse heads"}
        trained = " and of ".join(heads[method] for method in self.methods if method != FRONT)
        front = ", and the front" if FRONT in self.methods else ""
        length = _times(seed=self.n_seeds, epoch=self.heads.epochs)
        return f"{first}, then {length} of {trained}{front}"


@dataclass(frozen=True, kw_only=True)
class Arm:
    """One model under several methods. A `probe` trains only the classifier."""

    ALWAYS_STORED = ("model", "probe", "recipe", "methods", "n_seeds")

    model: str
    probe: bool = False
    recipe: Recipe
    methods: tuple[str, ...]
    n_seeds: int = 10
    heads: HeadSettings | None = None  # For the method "diverse".
    source: str | None = None  # Other pretrained weights of the same `model`.

    @property
    def name(self) -> str:
        return f"{self.model}-probe" if self.probe else self.model

    @property
    def encoder(self) -> str:
        """The name that its weights are fetched by."""
        return self.source or self.model

    @property
    def trained_methods(self) -> list[str]:
        return [method for method in self.methods if method not in (*ADJUSTMENTS, FRONT)]


@dataclass(frozen=True, kw_only=True)
class MethodDesign(Sizes):
    """Section 5: models × methods × seeds × epochs."""

    ALWAYS_STORED = ("train_rows", "evaluation_rows", "arms")

    arms: tuple[Arm, ...]

    @property
    def methods(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(method for arm in self.arms for method in arm.methods))

    @classmethod
    def from_stored(cls, settings: dict[str, Any]) -> "MethodDesign":
        """The inverse of `stored_form`."""
        arms = []
        for arm in settings["arms"]:
            heads = HeadSettings(**arm["heads"]) if arm.get("heads") else None
            parts = {"recipe": Recipe(**arm["recipe"]), "methods": tuple(arm["methods"])}
            arms.append(Arm(**arm | parts | {"heads": heads}))
        return cls(
            **{name: settings[name] for name in ("train_rows", "evaluation_rows")}, arms=tuple(arms)
        )

    def describe_work(self, backbones: str) -> str:
        return "; ".join(
            f"{arm.name}, "
            + _times(method=len(arm.trained_methods), seed=arm.n_seeds, epoch=arm.recipe.epochs)
            + (f" of at most {arm.recipe.most_steps:,} steps" if arm.recipe.most_steps else "")
            + (", and the front" if FRONT in arm.methods else "")
            for arm in self.arms
        )


Design = HeadDesign | MethodDesign


def _times(**counts: int) -> str:
    """As in "2 seeds × 1 epoch"."""
    return " × ".join(f"{n} {noun}{'' if n == 1 else 's'}" for noun, n in counts.items())


@dataclass(frozen=True)
class Study:
    """`load` takes `progress`. `basis` is what the study's figures rest on.

    A dataset that is `mirrored` has that folder's name, and its `load` takes a `fetch` too.
    `preprocessing` is what `load` does to each image, which a classifier must do as well.
    """

    load: Callable[..., PinnedTask]
    input_kind: InputKind
    basis: str
    download: str
    scales: Mapping[str, Design]
    backbones: str = "train"
    mirrored: str | None = None
    published: Published | None = None
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
