"""Hugging Face's Trainer. Every checkpoint's trainer_state.json holds the whole history so far."""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from idood.errors import InputError
from idood.reading.log import LOGGED_AGAIN, Log, Remarks, check_size
from idood.reading.logs.trackers import Point, table_of_steps
from idood.reading.settings import with_settings

STATE = "trainer_state.json"
_CHECKPOINT = re.compile(r"checkpoint-(\d+)")


def run_folder(state: Path) -> Path:
    return state.parents[1] if _CHECKPOINT.fullmatch(state.parent.name) else state.parent


def read(folder: Path) -> list[Log]:
    """The longest history, and that of any other run that used the folder before."""
    paths = [path for path in folder.glob(f"*/{STATE}") if run_folder(path) == folder]
    states, warnings = [], []
    for path in [*folder.glob(STATE), *sorted(paths)]:
        if (state := _read_state(path)) is None:
            warnings.append(f"{path} is damaged or half written, and was passed over.")
        else:
            states.append(state)
    if not states:
        raise InputError(f"No {STATE} in {folder} can be read. Restore one.")
    by_first_entry = defaultdict(list)
    for state in sorted(states, key=lambda state: -len(state["log_history"])):
        if state["log_history"]:
            by_first_entry[str(state["log_history"][0])].append(state)
    runs = []
    for longest, *others in by_first_entry.values():
        # A run that was resumed from an earlier checkpoint leaves the later ones behind.
        left_behind = set().union(*map(_evaluations, others)) - _evaluations(longest)
        left_out = {LOGGED_AGAIN: len({step for step, _ in left_behind})}
        runs.append(_read_history(longest).adding(Remarks([], warnings, left_out)))
    return runs


def _evaluations(state: dict[str, Any]) -> set[tuple[int, str]]:
    entries = (row for row in state["log_history"] if any("eval_" in name for name in row))
    return {(entry["step"], str(entry)) for entry in entries}


def _read_state(path: Path) -> dict[str, Any] | None:
    check_size(path, size=path.stat().st_size)
    try:
        state = json.loads(path.read_bytes())
        return state if all(isinstance(row["step"], int) for row in state["log_history"]) else None
    except (ValueError, RecursionError, KeyError, TypeError):
        return None


def _read_history(state: dict[str, Any]) -> Log:
    history = state["log_history"]
    ends = [number for number, entry in enumerate(history) if "train_runtime" in entry]
    n_trained = ends[-1] + 1 if ends else len(history)
    # A run that was resumed after it ended has further steps.
    if any(entry["step"] > history[n_trained - 1]["step"] for entry in history[n_trained:]):
        n_trained = len(history)
    during, after = _points(history[:n_trained]), _points(history[n_trained:])

    # With load_best_model_at_end, what is evaluated after training is not the last model.
    best = _CHECKPOINT.search(str(state.get("best_model_checkpoint")))
    last_step, warnings = history[-1]["step"], []
    step = int(best[1]) if best else last_step
    known = {metric for metric, logged_at, _, _ in during if logged_at == step}
    further = [(metric, step, value, 0.0) for metric, _, value, _ in after if metric not in known]
    if further and step != last_step:
        warnings.append(
            "Scores that were logged after training are taken to be those of the best checkpoint, "
            "as with load_best_model_at_end. Without that setting they are the last one's."
        )
    log = table_of_steps([*during, *further]).adding(Remarks(warnings=warnings))
    settings = state.get("trial_params")
    return with_settings(log, settings if isinstance(settings, dict) else {})


def _points(entries: list[dict[str, Any]]) -> list[Point]:
    """Entries at one step each repeat the epoch, so only the last of those is kept."""
    values = {
        (name, entry["step"]): float(value)
        for entry in entries
        for name, value in entry.items()
        if name != "step" and isinstance(value, int | float)
    }
    return [(name, step, value, 0.0) for (name, step), value in values.items()]
