"""Getting a study's results into a chapter."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

import idood
from idood.companion.colab import use_storage, warn_unless_on_drive
from idood.companion.display import partial_stamp, say
from idood.companion.so_far import plot_so_far
from idood.errors import InputError
from idood.results.folder import default_folder
from idood.results.schema import FRONT, HEAD_METHODS, HELD_OUT
from idood.results.store import load_run, recorded_studies
from idood.settings import HELP

FILTERS = (HELD_OUT, "backbone")
FIELDS = ("scale", "train", "storage", "download_from", *FILTERS, *HELP)
LABELS = {
    "pcam": "pilot DenseNets",
    "pcam-front": "fresh DenseNets",
    "pcam-front-resnet18": "ResNets",
}


def load_study(
    study: str, form: Mapping[str, Any] | None = None, *, needs: Sequence[str] = (), **changes: Any
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """A study's table and metadata: trained now, or else from a run folder or the saved results.

    `form` holds `train`, `scale` and `storage`, and `changes` add to it. Either may also have
    `download_from`, or any setting of `idood.run_study`. `changes` may name the one `held_out`
    domain or `backbone` to keep. The metadata gains a `label`, which names the results in a table.

    A chapter that `needs` certain methods compares them on one test set and model. So the table
    must have rows of each, and by default keeps its first held-out domain and first named model.
    """
    if unknown := [name for name in changes if name not in FIELDS]:
        raise InputError(f"There is no setting {unknown[0]!r}. Choose from: {', '.join(FIELDS)}.")
    form = {**(form or {}), **changes}
    train, scale = form.get("train", False), form.get("scale", "book")
    if not isinstance(train, bool):
        raise InputError(f"train must be True or False, not {train!r}.")
    settings = {name: form[name] for name in HELP if form.get(name) not in (None, "")}
    storage, route = form.get("storage") or "", form.get("download_from") or None
    folder = use_storage(storage) / default_folder(Path(study).name, scale, settings)
    if Path(study).name != study and not Path(study).expanduser().exists():
        raise InputError(f"There is no folder {study}. Check `study`.")
    if train:
        warn_unless_on_drive(folder)
        with plot_so_far() as draw:
            idood.run_study(
                study, scale=scale, out=folder, download_from=route, on_result=draw, **settings
            )
    elif not folder.exists() and (settings or not _is_stored(study)):
        raise InputError(
            f"{study!r} has no saved results with these settings, and there is no run in {folder}. "
            "Check `study`, `scale` and `storage`, or set train = True. If `study` is a run "
            f"folder, give no settings but {' and '.join(FILTERS)}."
        )
    # Saved results stand in for a run with their settings, unless the form gives `storage`.
    wants_run = storage or settings or scale != "book" or not _is_stored(study)
    source = folder if train or (wants_run and folder.exists()) else study
    table, about = load_run(source, partial=True)
    if source in recorded_studies():
        about["label"] = LABELS.get(study, study)
        if about["scale"] != scale:
            say(f"These results are at scale `book`. For `{scale}`, set `train = True`.")
    else:
        about["label"] = "your run"
        say(
            "**The text and captions describe our saved results, and may not hold for your run.** "
            "A result that needs a score which your run lacks is unknown or left out."
        )
    for column in FILTERS:
        if needs or column in changes:
            table, about = _keep_one(table, about, column, changes.get(column))
    _check_methods(table, about, needs)
    for name in ("n_backbones", "n_seeds"):
        found = about["settings"].get(name)
        if found and settings.get(name, found) != found:
            say(f"This run has `{name} = {found}`. To extend it, set `train = True`.")
    if "partial" in about:
        say(f"**{partial_stamp(about)}** Everything below may change.")
    return table, about


def stack(*studies: tuple[pd.DataFrame, dict[str, Any]]) -> pd.DataFrame:
    """The rows of studies from `load_study`, with each one's label in the column `network`."""
    tables = {about["label"]: table.assign(network=about["label"]) for table, about in studies}
    return pd.concat(tables.values(), ignore_index=True).astype({"backbone": str})


def _keep_one(
    table: pd.DataFrame, about: dict[str, Any], column: str, wanted: object
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Domains and named models are no repeats, so a mean or an interval across them misleads."""
    values = table[column].astype(str) if column in table else pd.Series()
    names = values.unique().tolist()
    if wanted is None and all(name.isdigit() and column != HELD_OUT for name in names):
        return table, about
    if (name := names[0] if wanted is None else str(wanted)) not in names:
        raise InputError(f"{column} is {name!r}, but this run has results for {names or 'none'}.")
    if wanted is None and len(names) > 1:
        print(f"This shows {column} {name!r}. In `settings`, {column!r} may be one of {names}.")
    if column == HELD_OUT:
        about |= {"splits": about[HELD_OUT][name], "title": f"{about['title']}, {name} held out"}
    elif len(names) > 1:
        about["title"] += f", on {name}"
    return table[values == name].reset_index(drop=True), about


def _is_stored(study: str) -> bool:
    return study in recorded_studies() or Path(study).expanduser().exists()


def _check_methods(table: pd.DataFrame, about: dict[str, Any], needs: Sequence[str]) -> None:
    missing = [method for method in needs if method not in set(table["method"])]
    if not missing:
        return
    remedy = "Choose a study from the form's list."
    if "partial" in about:
        remedy = "The run is unfinished, so resume it."
    elif about["basis"] == "your own data" and set(missing) <= {*HEAD_METHODS, FRONT}:
        flags = (f"--method {name}" for name in [*table["method"].unique(), *missing])
        remedy = f"To add it, run your command again with {' '.join(flags)}."
    raise InputError(f"This chapter needs the method {missing[0]!r}, which has no rows. {remedy}")
