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
from idood.studies.catalogue import LINEAR_RECIPE, default_arm, look_up
from idood.studies.checks import has_groups
from idood.studies.designs import Arm, Design, HeadDesign, MethodDesign, Study
from idood.training.fit import Recipe
from idood.training.heads import HeadSettings
from idood.training.methods import METHODS
from idood.training.models import PRETRAINED_FOR

_TRAINING_SETTINGS = ("epochs", "learning_rate", "batch_size")
_DIVERSITY_SETTINGS = ("n_heads", "diversity_weight", "similarity")
_NEED_A_FROZEN_MODEL = {"diverse": "Diverse heads need", FRONT: "The front needs"}
# Diverse heads are pushed towards orthogonal weights, so on few features most are left with noise.
MIN_COLUMNS_FOR_DIVERSE = 4 * HeadSettings.n_heads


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
            design = self._changed_arms(study, design, stored_arms)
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
        asked = self.settings.methods
        return list(dict.fromkeys([*own, FRONT])) if asked == [FRONT] else asked or own

    def _for_table(self, arm: Arm, task: PinnedTask, stored_arms: list[dict[str, Any]]) -> Arm:
        """The defaults for a user's table. A run that has begun keeps its rate and its methods."""
        trains = [fold.splits["train"] for fold in task.folds().values()]
        n_columns, methods = np.shape(trains[0].inputs)[1], arm.methods
        is_asked = self.settings.given(_DIVERSITY_SETTINGS) or any(
            "diverse" in begun["methods"] for begun in stored_arms
        )
        if "diverse" in methods and n_columns < MIN_COLUMNS_FOR_DIVERSE and not is_asked:
            methods = ("erm", "class-balanced") if task.held_out else ("erm",)
            if task.held_out and all(map(has_groups, trains)):
                methods += ("group-balanced",)
        recipe = _table_recipe(arm.recipe, min(map(len, trains)), n_columns)
        usual_rate = LINEAR_RECIPE.learning_rate  # Up to release 02e49e4, every table had it.
        if any(begun["recipe"]["learning_rate"] == usual_rate for begun in stored_arms):
            recipe = replace(recipe, learning_rate=usual_rate)
        return replace(arm, recipe=recipe, methods=methods)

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

    def _changed_arms(
        self, study: Study, design: Design, stored_arms: list[dict[str, Any]]
    ) -> MethodDesign:
        listed = {arm.name: arm for arm in design.arms} if isinstance(design, MethodDesign) else {}
        names = self.settings.models or listed or [f"{PRETRAINED_FOR[study.input_kind].name}-probe"]
        arms = [
            listed.get(name) or default_arm(name, study.input_kind, self.scale) for name in names
        ]
        if not isinstance(self.study, str) and study.input_kind == "numbers":
            arms = [self._for_table(arm, self.study, stored_arms) for arm in arms]
        for method, needs in _NEED_A_FROZEN_MODEL.items():
            if method in (self.settings.methods or ()) and not any(arm.probe for arm in arms):
                raise InputError(
                    f"{needs} a frozen model. Add one, as in --model {arms[0].model}-probe."
                )
        return MethodDesign(
            arms=tuple(map(self._changed_arm, arms)),
            train_rows=design.train_rows,
            evaluation_rows=design.evaluation_rows,
        )

    def _changed_arm(self, arm: Arm) -> Arm:
        given = self.settings.given
        recipe = replace(arm.recipe, **given(_TRAINING_SETTINGS))
        asked = self._methods(arm.methods)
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
            if not given(["learning_rate"]):  # A small table's rate can make them diverge.
                training["learning_rate"] = min(recipe.learning_rate, HeadSettings.learning_rate)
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


def _table_recipe(recipe: Recipe, n_rows: int, n_columns: int) -> Recipe:
    """Few rows need small batches and long steps, or SGD ends far from the optimum.

    The steps of an epoch add up to a rate of 0.3. One step moves a logit in proportion to the
    number of columns, which caps the rate, so that a wide table keeps the usual one.
    """
    recipe = replace(recipe, batch_size=min(max(n_rows // 100, 2), recipe.batch_size))
    cap = recipe.learning_rate * MIN_COLUMNS_FOR_DIVERSE / n_columns
    rate = max(recipe.learning_rate, min(0.3 / recipe.steps_per_epoch(n_rows), cap))
    return replace(recipe, learning_rate=float(f"{rate:.2g}"))
