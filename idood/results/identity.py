"""The form in which settings are stored, and by which a run folder or a cache entry is known."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from idood.results.schema import HEAD_METHODS


def stored_form(settings: Any) -> Any:
    """Settings as JSON values.

    A class of settings lists in `ALWAYS_STORED` the fields that format version 1 has. Any other
    field is stored only where it differs from its default, so adding one orphans nothing.
    """
    if isinstance(settings, tuple | list):
        return [stored_form(item) for item in settings]
    if not dataclasses.is_dataclass(settings):
        return settings
    always = getattr(settings, "ALWAYS_STORED", ())
    return {
        field.name: stored_form(getattr(settings, field.name))
        for field in dataclasses.fields(settings)
        if field.name in always or getattr(settings, field.name) != field.default
    }


def conflicts(stored: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    """What keeps the plan `wanted` from resuming or extending the plan `stored`.

    Whatever `wanted` does not know yet is not compared.
    """
    found: list[str] = [
        "data_digest (the data, or the columns or domains chosen from it)"
        if key == "data_digest"
        else key
        for key in ("study", "scale", "data_digest")
        if key in wanted and stored.get(key) != wanted[key]
    ]
    if changed := list(dict.fromkeys(_changed_settings(stored["settings"], wanted["settings"]))):
        found.append(f"settings ({', '.join(changed)})")
    if "backbones_digest" in wanted:
        old, new = stored.get("backbones_digest", []), wanted["backbones_digest"]
        if old != new[: len(old)] or bool(old) != bool(new):
            found.append("backbones_digest")
    return found


def _changed_settings(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    """The names of those that differ, other than by more seeds, backbones, methods or arms."""
    for name in {**old, **new}:
        before, after = old.get(name), new.get(name)
        if name == "methods":  # Only a design of heads leaves them out, when it has both.
            if not set(before or HEAD_METHODS) <= set(after or HEAD_METHODS):
                yield name
        elif name == "heads" and "model" in old and before is None:
            continue  # The arm gains the method "diverse", and with it these settings.
        elif before is None or after is None:
            if before != after:
                yield name
        elif name in ("n_seeds", "n_backbones"):
            if after < before:
                yield name
        elif name == "arms":
            arms = {(arm["model"], arm["probe"]): arm for arm in after}
            for arm in before:
                same = arms.get((arm["model"], arm["probe"]))
                yield from _changed_settings(arm, same) if same else ["models"]
        elif isinstance(before, dict):
            yield from _changed_settings(before, after)
        elif before != after:
            yield name
