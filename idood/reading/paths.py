"""What the names of files, folders and checkpoints say: settings, seeds and steps."""

import re
from typing import Any

import pandas as pd

from idood.reading import names as known
from idood.reading.cells import to_text
from idood.reading.columns import Columns, determines

# The endings of columns that are added.
STEM, PART, RUN_OF_CHECKPOINT = "_stem", "_part_", " without its step"
_SETTING_IN_PATH = re.compile(r"(?i)([a-z][\w.]*)=([^,/]+?)(?=[,/]|[_-][a-z][\w.]*=|$)")
# What else a checkpoint's name may hold, as in "epoch=3-val_acc=0.9.ckpt" or "final".
_ABOUT_A_CHECKPOINT = re.compile(r"\w*(acc|loss)\w*=[\d.]+|(pth?|ckpt|bin)$|best|last|final")
_VALUE = r"[-_=]?\d+(?:\.\d+)?(?:[kmb](?![a-z]))?"
_FIELD = rf"(?i)(?P<word>[a-z]+)(?P<value>{_VALUE})"
_EDGES = "-_/=,. "


def describe_paths(columns: Columns, origin: str) -> tuple[Columns, list[str]]:
    """With a column for each folder level and for "lr=0.1" in a path, and the levels' names."""
    codes, paths = pd.factorize(columns.table[origin])
    rows: list[dict[str, Any]] = [{origin: path} for path in paths]
    steps = [known.STEP_IN_NAME.search(path) for path in paths]
    # Tables that have steps of their own are whole runs, and a number in their name is a setting.
    own = (columns.codes(name) for name in columns.names if known.kind(name) == "step")
    has_steps = sum(map(bool, steps)) > len(steps) / 2
    has_steps = has_steps and all(determines(codes, step) for step in own)
    for row, step in zip(rows, steps, strict=True):
        if step and has_steps:
            number = int(step[2]) * known.FACTORS.get(str(step[3]).lower(), 1)
            row["epoch" if step[1].lower() in ("epoch", "ep") else "step"] = number
            row[origin] = known.STEP_IN_NAME.sub("", row[origin]).replace("//", "/").strip(_EDGES)
        folders = row[origin].split("/")
        if origin != "run" and (file_name := folders.pop()) and folders:
            row["file_name"] = file_name
        row |= {f"folder_{level}": name for level, name in enumerate(folders, 1)}
        # Ray Tune puts its trial's number before the first name, as in "train_00003_3_lr=0.1".
        for name, value in _SETTING_IN_PATH.findall(row[origin]):
            row[re.sub(r"^.*\d_", "", name) or name] = value
    found = pd.DataFrame(rows)
    new = [name for name in found if name == origin or name not in columns.names]
    levels = [name for name in new if re.fullmatch(r"folder_\d+|file_name", name)] or [origin]
    return columns.assign({name: found[name].array.take(codes) for name in new}), levels


def names_checkpoints(columns: Columns, name: str) -> bool:
    """Whether most of its cells hold a step, as "erm/checkpoint-500" does."""
    cells = set(columns.sample(name))
    return sum(bool(known.STEP_IN_NAME.search(cell)) for cell in cells) > max(1, len(cells) / 2)


def without_steps(columns: Columns, name: str) -> pd.Series:
    """What is left of each checkpoint's name, which is the name of its run."""
    step = known.STEP_IN_NAME if names_checkpoints(columns, name) else known.LAST_NUMBER
    rest = _without(columns.table[name], step, _ABOUT_A_CHECKPOINT)
    pairs = pd.DataFrame({"rest": rest, "step": columns.steps(name)}).drop_duplicates()
    if pairs["step"].nunique() < 3 or len(pairs) >= 1.5 * pairs["rest"].nunique():
        return rest
    # A number that does not outlast a step, as in "step2-tokens8B", describes the checkpoint.
    fields = pairs["rest"].str.extractall(_FIELD).droplevel(1).join(pairs["step"])
    passing = [
        re.compile(rf"(?i)(?<![a-z]){word}{_VALUE}")
        for word, rows in fields.drop_duplicates().groupby("word")
        if len(rows) < 1.5 * rows["value"].nunique() and not known.ends_in_a_setting(str(word))
        if known.kind(str(word)) not in ("model", "name") and str(word).lower() not in known.METHODS
    ]
    return _without(rest, *passing)


def without_seeds(columns: Columns, name: str, *, counts: bool) -> pd.Series | None:
    """The stem "erm" of "erm_seed3", or with `counts` of "erm3". None if few names hold a seed."""
    cells = set(columns.sample(name))
    endings = [int(end[1]) for cell in cells if (end := re.search(r"(?<![\d.])(\d\d?)$", cell))]
    if sum(bool(known.SEED_IN_NAME.search(cell)) for cell in cells) > len(cells) / 2:
        seed = known.SEED_IN_NAME
    elif counts and len(endings) >= 2 * len(set(endings)) > 2 and {0, 1} & set(endings):
        seed = re.compile(r"\d+$")  # Several stems have the same few numbers.
    else:
        return None
    return _without(columns.table[name], seed)


def crossed_parts(stems: pd.Series) -> dict[int, pd.Series]:
    """The parts of names such as "erm_oslo" by position, unless one alone tells all names apart."""
    codes, names = pd.factorize(stems)
    parts = pd.Series(names).str.split(r"[_,]|-(?!\d)", expand=True)
    n_values = parts.nunique()
    if parts.isna().any(axis=None) or n_values.max() == len(names):
        return {}
    parts = parts.take(codes).reset_index(drop=True)
    return {n + 1: parts[n] for n in range(parts.shape[1]) if n_values[n] > 1}


def _without(column: pd.Series, *patterns: re.Pattern[str]) -> pd.Series:
    codes, names = pd.factorize(to_text(column))
    for pattern in patterns:
        names = [pattern.sub("", name).strip(_EDGES) for name in names]
    return pd.Series(names).take(codes).reset_index(drop=True)
