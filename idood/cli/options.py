"""The kinds of option that several commands have."""

from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from idood.errors import InputError
from idood.settings import HELP, TYPES, Names, declare_keywords, flag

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
READING_OPTIONS: dict[str, Any] = {
    "id": Annotated[str | None, column("The ID score, or the name of its rows or file.")],
    "ood": Annotated[Names, column("Likewise the OOD score. May be repeated.")],
    "ood_val": Annotated[str | None, column("The score on a separate OOD validation set.")],
    "run": Annotated[Names, column("What names a training run. May be repeated.")],
    "step": Annotated[str | None, column("The epoch or step.")],
    "group": Annotated[Names, column("Gives one panel per value, such as each test set.")],
    "setting": Annotated[Names, column("A hyperparameter, whose runs share their test sets.")],
    "n_id": Annotated[int | None, number("The ID test set's size.")],
    "n_ood": Annotated[list[int] | None, number("The OOD test set's size, once or for each.")],
    "lower_is_better": Annotated[Names, column("A loss or error. May be repeated.")],
    "higher_is_better": Annotated[Names, column("A score to maximise. May be repeated.")],
    "units": Annotated[
        Names, typer.Option("--unit", metavar="COL=UNIT", help="fraction, percent or raw.")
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
            word = {"units": "unit", "as_json": "json"}.get(name, name.replace("_", "-"))
            if value is True:
                words.append(f"--{word}")
            elif name != "paths" and value not in (None, [], ()) and value is not False:
                words += [part for item in as_list(value) or [""] for part in (f"--{word}", item)]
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

    declare_keywords(run, READING_OPTIONS, after="paths")
    return run


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command that takes `out` and `**settings` a flag for each setting of a study."""
    options = {}
    for name, kind in TYPES.items():
        text = HELP[name] + (" May be repeated." if kind == Names else "")
        metavar = "NAME" if kind in (Names, str | None) else "N"
        options[name] = Annotated[kind, typer.Option(flag(name), metavar=metavar, help=text)]
    declare_keywords(command, options, after="out")
    return command
