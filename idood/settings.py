"""The settings that change a study. `run_study`, `idood run` and the notebooks all take these.

It imports nothing heavy, so that the command line's help is instant.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Annotated, Any, get_args, get_type_hints

from idood.errors import check_number, check_whole_number

DEFAULT_SIMILARITY = "squared"
_FLAGS = {"models": "--model", "methods": "--method", "split_names": "--map-split"}

Names = list[str] | None


@dataclass(frozen=True, kw_only=True)
class Settings:
    """None leaves a setting as the study has it. Folder names and commands follow this order."""

    similarity: Annotated[str | None, "The loss: squared, cosine, difference or signed."] = None
    backbones: Annotated[str | None, "official, train, or a folder of DenseNet-121 weights."] = None
    models: Annotated[Names, "timm or Hugging Face encoders. NAME-probe freezes one."] = None
    methods: Annotated[Names, "erm, diverse, mixup, front and so on."] = None
    n_backbones: Annotated[int | None, "The number of DenseNet backbones."] = None
    n_seeds: Annotated[int | None, "The number of times that each method is trained."] = None
    epochs: Annotated[int | None, "The epochs of each method, but not of a backbone."] = None
    learning_rate: Annotated[float | None, "The learning rate of each method."] = None
    batch_size: Annotated[int | None, "The batch size of each method."] = None
    n_heads: Annotated[int | None, "The number of diverse heads that train together."] = None
    diversity_weight: Annotated[float | None, "The weight of the diversity loss, lambda."] = None

    def __post_init__(self) -> None:
        """Check each value, and make it a plain one that can be stored and compared."""
        for name, value in self.given().items():
            kind = TYPES[name]
            if kind == Names:
                names = [value] if isinstance(value, str) else value
                value = list(dict.fromkeys(map(str, names))) or None
            elif kind == float | None:
                check_number(name, value, may_be_zero=name == "diversity_weight")
                value = float(value)
            elif kind == int | None:
                check_whole_number(name, value, least=1)
                value = int(value)
            else:
                value = None if (name, value) == ("similarity", DEFAULT_SIMILARITY) else str(value)
            object.__setattr__(self, name, value)

    def given(self, names: Sequence[str] = ()) -> dict[str, Any]:
        """Those of `names`, or of all the settings, that are not None."""
        values = {name: getattr(self, name) for name in names or HELP}
        return {name: value for name, value in values.items() if value is not None}


TYPES = get_type_hints(Settings)
HELP = {setting.name: get_args(setting.type)[1] for setting in fields(Settings)}


def flag(name: str) -> str:
    """The command line's spelling of an argument."""
    return _FLAGS.get(name, f"--{name.replace('_', '-')}")


def declare_keywords(
    function: Callable[..., Any], annotations: Mapping[str, Any], after: str
) -> None:
    """List optional keywords in the signature of `function`, in place of its `**` argument."""
    signature, keyword = inspect.signature(function), inspect.Parameter.KEYWORD_ONLY
    *own, _ = signature.parameters.values()
    position = list(signature.parameters).index(after) + 1
    parameters = [
        *own[:position],
        *(
            inspect.Parameter(name, keyword, default=None, annotation=annotation)
            for name, annotation in annotations.items()
        ),
        *(parameter.replace(kind=keyword) for parameter in own[position:]),
    ]
    function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    function.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
