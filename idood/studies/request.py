"""What the user asked for, and the design that follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from idood.data.task import PinnedTask
from idood.errors import InputError, check_number, check_whole_number
from idood.results.folder import command_line, default_folder
from idood.results.schema import FRONT, HEAD_METHODS
from idood.studies.catalogue import default_arm, look_up
from idood.studies.designs import ADJUSTMENTS, Arm, Design, HeadDesign, MethodDesign, Study
from idood.studies.jobs import PRETRAINED_FOR
from idood.training.heads import HeadSettings
from idood.training.methods import METHODS

_TRAINING_SETTINGS = ("epochs", "learning_rate", "batch_size")
_DIVERSITY_SETTINGS = ("n_heads", "diversity_weight", "similarity")
_NEED_A_FROZEN_MODEL = {"diverse": "Diverse heads need", FRONT: "The front needs"}
_FLAGS = {"models": "--model", "methods": "--method", "split_names": "--map-split"}


@dataclass(frozen=True, kw_only=True)
class Changes:
    """The arguments of `run_study` that change a study's design. None leaves one as it is."""

    similarity: str | None = None
    backbones: str | None = None
    models: Sequence[str] | None = None
    methods: Sequence[str] | None = None
    n_backbones: int | None = None
    n_seeds: int | None = None
    epochs: int | None = None
    learning_rate: float | None = None
    batch_size: int | None = None
    n_heads: int | None = None
    diversity_weight: float | None = None

    @classmethod
    def checked(cls, **given: Any) -> "Changes":
        """With plain Python values, which can be stored and compared."""
        found: dict[str, Any] = {}
        for name, value in given.items():
            if value is None or (name == "similarity" and value == HeadSettings.similarity):
                continue
            if name in ("models", "methods"):
                names = [value] if isinstance(value, str) else value
                value = list(dict.fromkeys(map(str, names))) or None
            elif name in ("learning_rate", "diversity_weight"):
                check_number(name, value, may_be_zero=name == "diversity_weight")
                value = float(value)
            elif name in ("similarity", "backbones"):
                value = str(value)
            else:
                check_whole_number(name, value, least=1)
                value = int(value)
            found[name] = value
        return cls(**found)

    def given(self, *names: str) -> dict[str, Any]:
        """Those of `names`, or of all, that are not None."""
        values = {name: getattr(self, name) for name in names or [one.name for one in fields(self)]}
        return {name: value for name, value in values.items() if value is not None}

    def methods_given(self, own: Sequence[str]) -> Sequence[str]:
        """The methods to train in the place of a study's `own`. The front alone adds to those."""
        return [*own, FRONT] if self.methods == [FRONT] else self.methods or own

    def refuse(self, names: Sequence[str], reason: str) -> None:
        for name in self.given(*names):
            raise InputError(f"{reason} Leave out {_flag(name)}.")


@dataclass(frozen=True)
class Request:
    """All that another process needs in order to help. `study` is a name, or the user's task."""

    study: str | PinnedTask
    scale: str
    changes: Changes
    keep_models: bool = True
    download_from: str | None = None

    @property
    def name(self) -> str:
        return self.study if isinstance(self.study, str) else self.study.title

    def resolve(self) -> tuple[Study, Design]:
        study, design = look_up(self.study, self.scale)
        changes, known = self.changes, [*HEAD_METHODS, *METHODS, *ADJUSTMENTS, FRONT]
        if unknown := [method for method in changes.methods or () if method not in known]:
            choices = ", ".join(dict.fromkeys(known))
            raise InputError(f"There is no method {unknown[0]!r}. Choose from: {choices}.")
        if isinstance(design, HeadDesign) and design.experiment:
            changes.refuse(["models", "methods"], f"{self.name} has its own models and methods.")
        if isinstance(design, HeadDesign) and self._keeps_backbones(study, design):
            design = self._changed_heads(design)
            has_backbones, methods = design.backbone is not None, set(design.methods)
            if design.model:
                changes.refuse(["backbones"], f"{self.name} fine-tunes its own backbones.")
        else:
            design = self._changed_arms(study, design)
            has_backbones, methods = False, {one for arm in design.arms for one in arm.methods}
        if not has_backbones:
            changes.refuse(["backbones", "n_backbones"], f"{self.name} uses no DenseNet backbones.")
        if "diverse" not in methods:
            changes.refuse(_DIVERSITY_SETTINGS, f"{self.name} trains no diverse heads.")
        return study, design

    def _keeps_backbones(self, study: Study, design: HeadDesign) -> bool:
        own = "densenet121" if design.backbone else PRETRAINED_FOR[study.input_kind].name
        others = set(self.changes.methods or ()) - {*HEAD_METHODS, FRONT}
        if self.changes.models not in (None, [f"{own}-probe"]):
            return False
        if others and design.backbone:
            raise InputError(
                f"{self.name} trains only erm, diverse and front on its DenseNet backbones. For "
                f"{min(others)}, choose a pretrained model too, as in --model resnet50-probe."
            )
        return not others

    def _changed_heads(self, design: HeadDesign) -> HeadDesign:
        changes = self.changes
        methods = changes.methods_given(HEAD_METHODS)
        return replace(
            design,
            heads=replace(design.heads, **changes.given(*_TRAINING_SETTINGS, *_DIVERSITY_SETTINGS)),
            methods=tuple(one for one in (*HEAD_METHODS, FRONT) if one in methods),
            **changes.given("n_seeds", "n_backbones"),
        )

    def _changed_arms(self, study: Study, design: Design) -> MethodDesign:
        listed = {arm.name: arm for arm in design.arms} if isinstance(design, MethodDesign) else {}
        names = self.changes.models or listed or [f"{PRETRAINED_FOR[study.input_kind].name}-probe"]
        n_train = None if isinstance(self.study, str) else len(self.study.splits["train"])
        arms = [
            listed.get(name) or default_arm(name, study.input_kind, self.scale, n_train)
            for name in names
        ]
        for method, needs in _NEED_A_FROZEN_MODEL.items():
            if method in (self.changes.methods or ()) and not any(arm.probe for arm in arms):
                raise InputError(
                    f"{needs} a frozen model. Add one, as in --model {arms[0].model}-probe."
                )
        return MethodDesign(
            arms=tuple(map(self._changed_arm, arms)),
            train_rows=design.train_rows,
            evaluation_rows=design.evaluation_rows,
        )

    def _changed_arm(self, arm: Arm) -> Arm:
        changes = self.changes
        recipe = replace(arm.recipe, **changes.given(*_TRAINING_SETTINGS))
        methods = [
            one
            for one in changes.methods_given(arm.methods)
            if arm.probe or one not in _NEED_A_FROZEN_MODEL
        ]
        if "erm" not in methods and set(methods) & set(ADJUSTMENTS):
            methods.insert(0, "erm")  # They adjust its logits.
        if not methods:
            raise InputError(
                f"{arm.name} is not frozen, so it needs a --method besides diverse and front."
            )
        if recipe.batch_size < 2 and any(METHODS[one].mixup for one in methods if one in METHODS):
            raise InputError("Mixup blends the examples of a batch. Give a --batch-size from 2.")
        heads = None
        if "diverse" in methods:
            training = {name: getattr(recipe, name) for name in _TRAINING_SETTINGS}
            heads = HeadSettings(**training, **changes.given(*_DIVERSITY_SETTINGS))
        return replace(
            arm, recipe=recipe, methods=tuple(methods), heads=heads, **changes.given("n_seeds")
        )

    def command(self) -> str:
        """What runs this again: a command line, or for a task that has no file, a Python call."""
        options = {"scale": self.scale, **self.changes.given()}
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
            for one in value if isinstance(value, list) else [value]:
                words += [] if one is None else [_flag(name), str(one)]
        return command_line(words if self.keep_models else [*words, "--no-keep-models"])

    def default_folder(self) -> Path:
        return default_folder(self.name, self.scale, self.changes.given())


def _flag(name: str) -> str:
    return _FLAGS.get(name, f"--{name.replace('_', '-')}")
