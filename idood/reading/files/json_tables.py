"""JSON and JSON Lines. Nested keys become column names with dots."""

import io
import itertools
import json
from pathlib import Path
from typing import Any

import pandas as pd

from idood.errors import InputError
from idood.reading.log import Log, Remarks, check_size

MAX_LEVELS = 30


def read_json(path: Path, content: bytes) -> Log:
    try:
        return _read_document(path, content)
    except RecursionError as error:
        raise InputError(
            f"{path} is nested more than {MAX_LEVELS} deep. Save a flat list of objects, one per "
            "model."
        ) from error


def _read_document(path: Path, content: bytes) -> Log:
    try:
        document = json.loads(content)  # On JSON Lines this fails as soon as line 2 begins.
    except ValueError as error:
        lines = list(itertools.islice(filter(bytes.strip, io.BytesIO(content)), 3))
        opens_a_list = any(line.lstrip().startswith(b"[") for line in lines)
        if opens_a_list or not any(map(_parse_object, lines)):
            raise InputError(
                f"{path} is not valid JSON: {error}. Mend or export it again."
            ) from error
        return _read_lines(path, content)
    _check_depth([document] if isinstance(document, dict | list) else [])
    table = _from_document(document)
    if table is None:
        raise InputError(
            f"{path} is JSON, but no single table was found in it. Save a list of objects, one per "
            'model, such as [{"id_acc": 0.9, "ood_acc": 0.7}].'
        )
    return Log(table.reset_index(drop=True))


def _parse_object(line: bytes) -> dict[str, Any] | None:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _read_lines(path: Path, content: bytes) -> Log:
    check_size(path, rows=content.count(b"\n"))
    lines = filter(bytes.strip, io.BytesIO(content))
    tables, n_invalid = [], 0
    while chunk := list(itertools.islice(lines, 50_000)):
        objects = [row for row in map(_parse_object, chunk) if row is not None]
        n_invalid += len(chunk) - len(objects)
        tables.append(_to_table(objects))
    remarks = Remarks(left_out={"half-written or invalid line": n_invalid})
    return Log(pd.concat(tables, ignore_index=True), remarks)


def _to_table(objects: list[dict[str, Any]]) -> pd.DataFrame:
    table = pd.DataFrame(objects)
    untyped = (table[name] for name in table if table[name].dtype == object)
    nested = [value for column in untyped for value in column if isinstance(value, dict | list)]
    _check_depth(nested)
    return pd.json_normalize(objects) if any(isinstance(cell, dict) for cell in nested) else table


def _check_depth(level: list[Any]) -> None:
    """Stop here, since much that is later done with a cell, even printing it, is recursive."""
    for _ in range(MAX_LEVELS):
        inner = (item.values() if isinstance(item, dict) else item for item in level)
        level = [value for values in inner for value in values if isinstance(value, dict | list)]
    if level:
        raise RecursionError


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, dict) for v in value)


def _from_document(document: Any) -> pd.DataFrame | None:
    if _is_list_of_objects(document):
        return _to_table(document)
    if not isinstance(document, dict) or not document:
        return None
    values = list(document.values())
    if {"columns", "data"} <= document.keys() and not _is_list_of_objects(document["data"]):
        try:
            return pd.DataFrame(document["data"], columns=document["columns"])
        except (ValueError, TypeError):
            return None
    lists = [value for value in values if _is_list_of_objects(value)]
    if len(lists) == 1:  # {"results": [...], "version": 1}
        return _to_table(lists[0])
    if all(isinstance(value, list) for value in values) and not lists:  # {"id_acc": [...], ...}
        return pd.DataFrame(document) if len(set(map(len, values))) == 1 else None
    if all(isinstance(value, dict) and all(map(str.isdigit, value)) for value in values):
        return pd.DataFrame(document).reset_index(drop=True)  # As pandas writes by default.
    if all(isinstance(value, dict | list) for value in values):  # {"run name": a table, ...}
        runs = {name: _from_document(value) for name, value in document.items()}
        if any(table is None for table in runs.values()):
            return None
        return pd.concat(runs, names=["run"]).reset_index(0, allow_duplicates=True)
    return _to_table([document])
