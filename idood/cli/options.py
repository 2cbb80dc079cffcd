"""The kinds of option that several commands have."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from idood.errors import InputError

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def column(help: str) -> Any:
    return typer.Option(metavar="COL", help=help)


def number(help: str) -> Any:
    return typer.Option(metavar="N", help=help)


def pairs(texts: list[str] | None, usage: str) -> dict[str, str]:
    if any("=" not in text for text in texts or []):
        raise InputError(usage)
    return {text.rpartition("=")[0]: text.rpartition("=")[2] for text in texts or []}


Paths = Annotated[
    list[str],
    typer.Argument(metavar="PATH...", help="Tables, folders of logs, or a recorded study."),
]
_Names = list[str] | None
READING_OPTIONS: dict[str, Any] = {
    "id": Annotated[str | None, column("The ID score, or the name of its rows or file.")],
    "ood": Annotated[_Names, column("Likewise the OOD score. May be repeated.")],
    "ood_val": Annotated[str | None, column("The score on a separate OOD validation set.")],
    "run": Annotated[_Names, column("What names a training run. May be repeated.")],
    "step": Annotated[str | None, column("The epoch or step.")],
    "group": Annotated[_Names, column("Gives one panel per value, such as each test set.")],
    "setting": Annotated[_Names, column("A hyperparameter, whose runs share their test sets.")],
    "n_id": Annotated[int | None, number("The ID test set's size.")],
    "n_ood": Annotated[list[int] | None, number("The OOD test set's size, once or for each.")],
    "lower_is_better": Annotated[_Names, column("A loss or error. May be repeated.")],
    "higher_is_better": Annotated[_Names, column("A score to maximise. May be repeated.")],
    "units": Annotated[
        _Names, typer.Option("--unit", metavar="COL=UNIT", help="fraction, percent or raw.")
    ],
    "sheet": Annotated[str | None, typer.Option(help="The sheet of a workbook.")],
}


def with_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command that takes `paths` and `**options` the arguments of `idood.read` as flags.

    `options` holds those that the user gave. While the command runs, messages spell them as flags.
    """

    @wraps(command)
    def run(**arguments: Any) -> None:
        from idood.reading.options import COMMAND, as_list

        words = ["idood", command.__name__, *arguments["paths"]]
        for name, value in arguments.items():
            flag = {"units": "unit", "as_json": "json"}.get(name, name.replace("_", "-"))
            if value is True:
                words.append(f"--{flag}")
            elif name != "paths" and value not in (None, [], ()) and value is not False:
                words += [word for item in as_list(value) or [""] for word in (f"--{flag}", item)]
        for name in READING_OPTIONS:
            if arguments[name] in (None, [], ()):
                del arguments[name]
        if "units" in arguments:
            usage = "--unit takes COL=UNIT, such as --unit top1=percent."
            arguments["units"] = pairs(arguments["units"], usage)
        token = COMMAND.set(list(map(str, words)))
        try:
            command(**arguments)
        finally:
            COMMAND.reset(token)

    keyword = inspect.Parameter.KEYWORD_ONLY
    *own, _ = inspect.signature(command).parameters.values()
    parameters = [parameter.replace(kind=keyword) for parameter in own]
    parameters[1:1] = [
        inspect.Parameter(name, keyword, default=None, annotation=annotation)
        for name, annotation in READING_OPTIONS.items()
    ]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
