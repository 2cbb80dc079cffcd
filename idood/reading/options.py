"""The arguments that say how to read a source, and how messages spell them."""

import os
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import Any, TypedDict

import pandas as pd

from idood.errors import InputError
from idood.results.folder import command_line

Location = str | os.PathLike[str]
Source = pd.DataFrame | Location | Sequence[Location]
Names = str | Sequence[str] | None

# The words of the running command, such as ["idood", "audit", "runs.csv"]. Empty in Python.
COMMAND: ContextVar[Sequence[str]] = ContextVar("COMMAND", default=())


class ReadOptions(TypedDict, total=False):
    """`idood.read` describes each. None leaves a role open, and "" says that no column has it."""

    id: str | None
    ood: Names
    ood_val: str | None
    run: Names
    step: str | None
    group: Names
    setting: Names
    n_id: int | None
    n_ood: int | Sequence[int] | None
    lower_is_better: bool | Names
    higher_is_better: Names
    units: Mapping[str, str] | None
    sheet: str | None


def as_list(value: Any) -> list[Any]:
    values = value if pd.api.types.is_list_like(value) else [value]
    return [item for item in values if item is not None and item != ""]


def spell(argument: str, value: Any = None) -> str:
    """An argument as this user types it: `--ood-val x` in a shell, and `ood_val='x'` in Python."""
    if isinstance(value, list) and len(value) == 1:
        (value,) = value
    if not COMMAND.get():
        return f"{argument}=" if value is None else f"{argument}={value!r}"
    flag = "--unit" if argument == "units" else f"--{argument.replace('_', '-')}"
    if value is None:
        return flag
    if isinstance(value, Mapping):
        value = [f"{key}={item}" for key, item in value.items()]
    return " ".join(command_line([flag, str(item)]) for item in as_list(value) or [""])


def question(doubt: str, answers: Mapping[str, str]) -> InputError:
    """An error that shows the command for each answer. `answers` maps a condition to arguments."""
    start = f"{command_line(COMMAND.get())} " if COMMAND.get() else ""
    verb = "run" if start else "pass"
    lines = [f"If {case}, {verb}:\n    {start}{added}" for case, added in answers.items()]
    return InputError("\n".join([doubt, *lines]))
