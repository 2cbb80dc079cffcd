"""What the user asked for, and the design that follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from idood.data.task import PinnedTask
from idood.errors import InputError
from idood.results.folder import command_line
from idood.results.schema import ADJUSTMENTS, FRONT, HEAD_METHODS
from idood.settings import Settings, flag
from idood.studies.catalogue import default_arm, look_up
from idood.studies.designs import Arm, Design, HeadDesign, MethodDesign, Study
from idood.training.heads import HeadSettings
from idood.training.methods import METHODS
from idood.training.models import PRETRAINED_FOR

_TRAINING_SETTINGS = ("epochs", "learning_rate", "batch_size")
_DIVERSITY_SETTINGS = ("n_heads", "diversity_weight", "similarity")
_NEED_A_FROZEN_MODEL = {"diverse": "Diverse heads need", FRONT: "The front needs"}
# Diverse heads are pushed towards orthogonal weights, so on few features most are left with noise.
MIN_FEATURES_PER_HEAD = 4


@dataclass(frozen=True)
class Request:
    """All that another process needs in order to help. `study` is a name, or the user's task.

    A run that release 02e49e4 began `scores_duplicates` of its training examples, to its end.
    """

    study: str | PinnedTask
    scale: str
    settings: Settings
    keep_models: bool = True
    download_from: str | None = None
    scores_duplicates: bool = False

    @property
    def name(self) -> str:
        return self.study if isinstance(self.study, str) else self.study.title

    def resolve(self, stored: dict[str, Any] | None = None) -> tuple[Study, Design]:
        """The study and its design, for a run folder that may have a `stored` plan already."""
        study, design = look_up(self.study, self.scale)
        known = dict.fromkeys([*HEAD_METHODS, *METHODS, *ADJUSTMENTS, FRONT])
        if unknown := [method for method in self.settings.methods or () if method not in known]:
            raise InputError(f"There is no method {unknown[0]!r}. Choose from: {', '.join(known)}.")
        stored_arms = stored["settings"].get("arms", []) if stored else []
        if isinstance(design, HeadDesign) and self._keeps_backbones(study, design):
            design = self._changed_heads(design)
        elif stored and stored_arms and stored.get("command") == self.command():
            design = MethodDesign.from_stored(stored["settings"])  # The study's may have changed.
        else:
            had_diverse = any("diverse" in arm["methods"] for arm in stored_arms)
            design = self._changed_arms(study, design, had_diverse or self._suits_diverse_heads())
        if not (isinstance(design, HeadDesign) and design.backbone):
            self._refuse(["backbones", "n_backbones"], "uses no DenseNet backbones")
        if "diverse" not in design.methods:
            self._refuse(_DIVERSITY_SETTINGS, "trains no diverse heads")
        return study, design

    def _refuse(self, names: Sequence[str], reason: str) -> None:
        for name in self.settings.given(names):
            raise InputError(f"{self.name} {reason}. Leave out {flag(name)}.")

    def _methods(self, own: Sequence[str]) -> Sequence[str]:
        """The methods to train in the place of a study's `own`. The front alone adds to those."""
        return [*own, FRONT] if self.settings.methods == [FRONT] else self.settings.methods or own

    def _suits_diverse_heads(self) -> bool:
        """Whether they are a default method. Giving one of their settings asks for them."""
        if isinstance(self.study, str) or self.study.input_kind != "numbers":
            return True
        n_features = np.shape(self.study.splits["train"].inputs)[1]
        is_wide = n_features >= MIN_FEATURES_PER_HEAD * HeadSettings.n_heads
        return is_wide or bool(self.settings.given(_DIVERSITY_SETTINGS))

    def _keeps_backbones(self, study: Study, design: HeadDesign) -> bool:
        if design.experiment:
            self._refuse(["models", "methods"], "has its own models and methods")
        own = "densenet121" if design.backbone else PRETRAINED_FOR[study.input_kind].name
        others = set(self.settings.methods or ()) - {*HEAD_METHODS, FRONT}
        if self.settings.models not in (None, [f"{own}-probe"]):
            return False
        if others and design.backbone:
            raise InputError(
                f"{self.name} trains only erm, diverse and front on its DenseNet backbones. For "
                f"{min(others)}, choose a pretrained model too, as in --model resnet50-probe."
            )
        return not others

    def _changed_heads(self, design: HeadDesign) -> HeadDesign:
        if design.model:
            self._refuse(["backbones"], "fine-tunes its own backbones")
        given, methods = self.settings.given, self._methods(HEAD_METHODS)
        return replace(
            design,
            heads=replace(design.heads, **given([*_TRAINING_SETTINGS, *_DIVERSITY_SETTINGS])),
            methods=tuple(method for method in (*HEAD_METHODS, FRONT) if method in methods),
            **given(["n_seeds", "n_backbones"]),
        )

    def _changed_arms(self, study: Study, design: Design, with_diverse: bool) -> MethodDesign:
        listed = {arm.name: arm for arm in design.arms} if isinstance(design, MethodDesign) else {}
        names = self.settings.models or listed or [f"{PRETRAINED_FOR[study.input_kind].name}-probe"]
        n_train = None if isinstance(self.study, str) else len(self.study.splits["train"])
        arms = [
            listed.get(name) or default_arm(name, study.input_kind, self.scale, n_train)
            for name in names
        ]
        for method, needs in _NEED_A_FROZEN_MODEL.items():
            if method in (self.settings.methods or ()) and not any(arm.probe for arm in arms):
                raise InputError(
                    f"{needs} a frozen model. Add one, as in --model {arms[0].model}-probe."
                )
        return MethodDesign(
            arms=tuple(self._changed_arm(arm, with_diverse) for arm in arms),
            train_rows=design.train_rows,
            evaluation_rows=design.evaluation_rows,
        )

    def _changed_arm(self, arm: Arm, with_diverse: bool) -> Arm:
        given = self.settings.given
        recipe = replace(arm.recipe, **given(_TRAINING_SETTINGS))
        asked = self._methods([name for name in arm.methods if with_diverse or name != "diverse"])
        methods = [name for name in asked if arm.probe or name not in _NEED_A_FROZEN_MODEL]
        if "erm" not in methods and set(methods) & set(ADJUSTMENTS):
            methods.insert(0, "erm")  # They adjust its logits.
        if not methods:
            raise InputError(
                f"{arm.name} is not frozen, so it needs a --method besides diverse and front."
            )
        if recipe.batch_size < 2 and any(METHODS[name].mixup for name in METHODS.keys() & methods):
            raise InputError("Mixup blends the examples of a batch. Give a --batch-size from 2.")
        heads = None
        if "diverse" in methods:
            training = {name: getattr(recipe, name) for name in _TRAINING_SETTINGS}
            heads = HeadSettings(**training, **given(_DIVERSITY_SETTINGS))
        return replace(
            arm, recipe=recipe, methods=tuple(methods), heads=heads, **given(["n_seeds"])
        )

    def command(self) -> str:
        """What runs this again: a command line, or for a task that has no file, a Python call."""
        options = {"scale": self.scale, **self.settings.given()}
        if isinstance(self.study, str):
            source = self.study
        elif origin := self.study.origin:
            source, options = origin.path, origin.options | options
        else:
            options |= {} if self.keep_models else {"keep_models": False}
            keywords = ", ".join(f"{name}={value!r}" for name, value in options.items())
            return f"idood.run_study(task, {keywords})"
        words = ["idood", "run", source]
        for name, value in options.items():
            if isinstance(value, dict):
                value = [f"{theirs}={ours}" for theirs, ours in value.items()]
            for item in value if isinstance(value, list) else [value]:
                words += [] if item is None else [flag(name), str(item)]
        return command_line(words if self.keep_models else [*words, "--no-keep-models"])
