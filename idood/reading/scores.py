"""The score columns: which they are, their units, and which way is better."""

from typing import Any

import numpy as np
import pandas as pd

from idood.errors import InputError
from idood.reading import names as known
from idood.reading.cells import is_thousands_or_decimals, plain_numbers, to_text
from idood.reading.columns import Columns, listing
from idood.reading.log import Log, Remarks
from idood.reading.options import as_list, question, spell
from idood.reading.sweep import Metric

ROLES = ("id", "ood", "ood_val")
UNITS = ("fraction", "percent", "raw")
_ABOUT_ONE = 1 + 1e-6


def stated(role: str, columns: Columns, log: Log, options: dict[str, Any]) -> list[str] | None:
    """The columns that the user, or else the format, names for a role. None if neither does."""
    if role in options:
        names = columns.find_all(options[role], spell(role))
    elif log.roles.get(role) is None:
        return None
    else:
        try:
            names = columns.find_all(log.roles[role], spell(role))
        except InputError as error:  # The reader's warnings say why its column is missing.
            raise InputError(" ".join([*log.remarks.warnings, str(error)])) from None
    if role in ("id", "ood_val", "step") and len(names) > 1:
        raise InputError(f"{spell(role)} takes one column, not {listing(names)}.")
    return names


def find_scores(columns: Columns, log: Log, options: dict[str, Any]) -> dict[str, str]:
    """The input's column for each of `id`, `ood`, `ood_2`, … and `ood_val` that it has."""
    id_names, ood, ood_val = (stated(role, columns, log, options) for role in ROLES)
    taken = [*(id_names or []), *(ood or []), *(ood_val or [])]
    named = {
        role: [name for name in columns_named_as(role, columns, log) if name not in taken]
        for role in ROLES
    }
    id_names = _only_accuracy(named["id"], "id") if id_names is None else id_names
    if not id_names:
        logged = [name for name in columns.names if name not in log.settings]
        raise InputError(
            f"No column is clearly the ID score. Name it with {spell('id')}. The columns are "
            f"{listing(logged)}. Where each test set has its own rows or file, name that instead."
        )
    if ood is None:
        ood = _scored_sets(columns, named["ood"]) or _only_accuracy(named["ood"], "ood")
        ood = ood or _validation_as_test(columns, named, id_names)
    if id_names[0] in ood:
        raise InputError(
            f"{id_names[0]!r} is both the ID and the OOD score. Change {spell('ood')}."
        )
    if ood_val is None:
        ood_val = _partner(columns, [name for name in named["ood_val"] if name not in ood], ood)
    elif "ood_val" not in options and ood and ood[0] not in as_list(log.roles.get("ood")):
        # A format's OOD validation score goes with its own OOD score.
        partner = ood[0].replace("ood_", "ood_val_", 1)
        ood_val = [partner] if partner in set(columns.names) - set(ood) else []
    keys = ["id", *(f"ood_{n + 1}" if n else "ood" for n in range(len(ood))), "ood_val"]
    return dict(zip(keys, [*id_names, *ood, *ood_val], strict=False))


def columns_named_as(role: str, columns: Columns, log: Log) -> list[str]:
    """Whole numbers under a name such as task_id or ood_fold only number things."""

    def holds_scores(name: str) -> bool:
        if not columns.is_numeric(name) or known.metric_words(name):
            return columns.is_numeric(name)
        numbers = columns.numbers(name)
        is_split = set(known.words(name)) <= known.SPLITS and known.words(name)[-1] != "id"
        has_fractions = np.nansum(numbers.values % 1) or numbers.had_percent_sign.any()
        return bool(has_fractions) or (is_split and columns.n_values(name) > 2)

    named = [name for name in columns.names if known.side(name) == role]
    return [name for name in named if name not in log.settings and holds_scores(name)]


def _scored_sets(columns: Columns, names: list[str]) -> list[str]:
    """The accuracy of each set that `idood.score` wrote, which comes with that set's baseline."""
    found = [name for name in names if name.removesuffix("_acc") + "_majority" in columns.names]
    first = ["ood_acc"] if found and "ood_acc" in names else []
    return list(dict.fromkeys(first + found))


def _only_accuracy(names: list[str], role: str) -> list[str]:
    """Among several scores, the one that is an accuracy, or the one named just like id_acc."""
    accuracies = [name for name in names if set(known.words(name)) & known.ACCURACY]
    plain = [name for name in accuracies if len(known.words(name)) == 2]
    for narrowed in (names, plain, accuracies):
        if len(narrowed) == 1 or not names:
            return narrowed
    raise InputError(
        f"Several columns could be the {role.upper()} score: {listing(names)}. Choose with "
        f"{spell(role)}."
    )


def _validation_as_test(
    columns: Columns, named: dict[str, list[str]], taken: list[str]
) -> list[str]:
    """An OOD validation score is the OOD score only if no other column may be the test score."""
    validation = _only_accuracy(named["ood_val"], "ood")
    for name in columns.names if validation else []:
        words = set(known.words(name))
        is_test = words & {"test", "target", "te", *known.metric_words(validation[0])}
        is_free = name not in taken and not known.side(name)
        is_free = is_free and not words & {"train", "std", "ood", "id", *known.VALIDATION}
        if is_test and is_free and np.nansum(columns.numbers(name).values % 1):
            raise question(
                f"{validation[0]!r} is an OOD validation score, and {name!r} may be the test.",
                {
                    f"{name!r} is the OOD test score": spell("ood", name),
                    "there is no OOD test score": spell("ood", validation),
                },
            )
    return validation


def _partner(columns: Columns, candidates: list[str], ood: list[str]) -> list[str]:
    """The OOD validation score whose name is that of the first OOD score, but for the split."""
    wanted = set(known.words(ood[0])) - known.SPLITS if ood else set()
    metric = set(known.metric_words(ood[0])) if ood else set()

    def names_a_class(name: str) -> bool:
        """As ood_acc_valid does beside ood_acc_invalid."""
        start = known.words(name)[:-1]
        endings = {
            known.words(other)[-1] for other in columns.names if known.words(other)[:-1] == start
        }
        return bool(known.metric_words(" ".join(start)) and endings - known.SPLITS - {"std"})

    own = {
        name: set(known.words(name)) - known.SPLITS
        for name in candidates
        if not names_a_class(name)
    }
    for partners in (
        [name for name in own if own[name] == wanted],
        [name for name in own if own[name] == metric],
        [name for name in own if not own[name] or not wanted],
    ):
        if len(partners) == 1:
            return partners
    return []


def parse_scores(
    columns: Columns, scores: dict[str, str], log: Log, options: dict[str, Any]
) -> tuple[dict[str, Metric], pd.DataFrame, Remarks]:
    """Each score's description and its values, which are fractions unless they are raw."""
    units = {
        columns.find(name, spell("units")): unit for name, unit in options.get("units", {}).items()
    }
    if wrong := [unit for unit in units.values() if unit not in UNITS]:
        raise InputError(f"{wrong[0]!r} is not a unit. {spell('units')} takes {listing(UNITS)}.")
    values, warnings = {}, []
    for key, name in scores.items():
        warnings += _check_cells(columns, name)
        if reason := log.traps.get((role := "id" if key == "id" else "ood", name)):
            warnings += [f"{name!r} is a doubtful {role.upper()} score. {reason}"] * (
                key != "ood_val"
            )
        units[name] = units.get(name) or _unit(columns, name)
        values[key] = _scaled(columns, name, units[name])
    is_lower, remarks = _directions(columns, scores, units, options)
    metrics = {}
    for key, name in scores.items():
        size = np.nanmedian(np.abs(values[key])) if units[name] == "raw" else 1
        point = 0.01 * float(size or 1)
        metrics[key] = Metric(name, units[name], is_lower[name], point, log.meanings.get(name))
    return metrics, pd.DataFrame(values), Remarks(warnings=warnings) + remarks


def _directions(
    columns: Columns, scores: dict[str, str], units: dict[str, str], options: dict[str, Any]
) -> tuple[dict[str, bool], Remarks]:
    """Whether lower is better. A name that gives only a test set is taken for an accuracy."""
    lower = options.get("lower_is_better", [])
    higher = columns.find_all(options.get("higher_is_better", []), spell("higher_is_better"))
    if isinstance(lower, bool):
        is_lower = dict.fromkeys(scores.values(), lower)
    else:
        is_lower = dict.fromkeys(columns.find_all(lower, spell("lower_is_better")), True)
        if both := [name for name in higher if name in is_lower]:
            raise InputError(f"{both[0]!r} cannot be better both when lower and when higher.")
    is_lower |= dict.fromkeys(higher, False)
    doubtful, assumed = [], []
    for key, name in scores.items():
        said = {word in known.LOWER for word in known.metric_words(name) if word in known.DIRECTED}
        if True in said and {"neg", "negative"} & set(known.words(name)):
            said.add(False)  # A negative loss is better when higher, and a false-negative rate not.
        if name in is_lower:
            continue
        if "↓" in name or "↑" in name or len(said) == 1:
            is_lower[name] = "↓" in name or ("↑" not in name and True in said)
        elif key == "ood_val" and scores.get("ood") in is_lower and not said:
            is_lower[name] = is_lower[scores["ood"]]
        elif said or units[name] == "raw":
            doubtful.append(name)
        elif "top" in known.plain_words(name):
            is_lower[name] = False
        elif known.names_only_a_test_set(name):
            is_lower[name] = False
            assumed.append(name)
        else:
            doubtful.append(name)
    if doubtful:
        raise question(
            f"The name does not say which way is better for {listing(doubtful)}.",
            {
                f"{way} is better": spell(f"{way}_is_better", doubtful)
                for way in ("higher", "lower")
            },
        )
    if not assumed:
        return is_lower, Remarks()
    text = (
        f"Higher is taken to be better for {listing(assumed)}, as for an accuracy. If not, pass "
        f"{spell('lower_is_better')}."
    )
    is_plain = all(map(known.names_only_a_split, assumed))
    return is_lower, Remarks([text]) if is_plain else Remarks(warnings=[text])


def _check_cells(columns: Columns, name: str) -> list[str]:
    numbers, cells = columns.numbers(name), columns.table[name]
    n_numbers, unreadable = (~np.isnan(numbers.values)).sum(), np.flatnonzero(numbers.unreadable)
    warnings, remedy = [], "Choose one with a number per model."
    if plain_numbers(cells) is None and is_thousands_or_decimals(cells):
        # A cell such as "1,014" is read as a decimal, which is wrong beside 928.
        sizes, has_comma = np.abs(numbers.values), to_text(cells).str.contains(",").to_numpy(bool)
        plain = sizes[~has_comma & ~np.isnan(sizes)]
        doubt = f"The comma of {str(cells[has_comma].iloc[0])!r} in {name!r}"
        # A thousand times larger lies nearer to the others once they are about 30 times larger.
        if np.isnan(sizes[has_comma]).any() or (plain > 30 * np.median(sizes[has_comma])).any():
            raise InputError(f"{doubt} seems to mark thousands. Save it without such commas.")
        if set(known.words(name)) & known.UNBOUNDED and not len(plain):
            warnings.append(
                f"{doubt} is read as a decimal point. If it marks thousands, remove it."
            )
    if len(unreadable):
        cell, row = str(cells.iloc[unreadable[0]]), columns.rows[unreadable[0]]
        example = f"such as {cell[:40]!r} in data row {row + 1}"
        if len(unreadable) > n_numbers:
            raise InputError(f"The column {name!r} mostly holds text, {example}. {remedy}")
        warnings.append(f"{name!r} has {len(unreadable):,} values that are not numbers, {example}.")
    if not n_numbers:
        raise InputError(f"The column {name!r} is empty. {remedy}")
    return warnings


def _scaled(columns: Columns, name: str, unit: str) -> np.ndarray:
    numbers = columns.numbers(name)
    is_percent = numbers.had_percent_sign | (unit == "percent")
    values = np.where(is_percent, numbers.values / 100, numbers.values)
    outside = np.flatnonzero((values < 0) | (values > _ABOUT_ONE))
    if unit != "raw" and len(outside):
        raise InputError(
            f"Data row {columns.rows[outside[0]] + 1} has {numbers.values[outside[0]]:g} in "
            f"{name!r}, which is out of range for a {unit.replace('percent', 'percentage')}. "
            f"Correct it, or pass {spell('units', {name: 'raw'})} if this is no accuracy."
        )
    return values


def _unit(columns: Columns, name: str) -> str:
    numbers, words = columns.numbers(name), set(known.words(name))
    values = numbers.values[~numbers.had_percent_sign & ~np.isnan(numbers.values)]
    if not len(values):
        return "percent"
    is_accuracy = words & known.ACCURACY and not words & {"gap", "drop"}
    if not is_accuracy and (values.min() < 0 or values.max() > 100 or words & known.UNBOUNDED):
        return "raw"
    small, large = values[values <= _ABOUT_ONE], values[values > _ABOUT_ONE]
    if not len(large):
        if "%" not in name and not words & {"pct", "percent"}:
            return "fraction"
        doubt = "is named as a percentage, but no value exceeds 1"
    elif not known.metric_words(name) and len(small) and large.max() < 10:
        return "raw"  # It lies around 1, as no accuracy does.
    elif len(small) > 9 * len(large) and np.median(small) > 0.2:
        doubt = f"mostly holds fractions, but also {large[0]:g}"
    elif len(small) and 10 < large.min() < 100 * np.median(small) + 5:
        # The two sets lie far apart, yet would overlap if the small ones were fractions.
        doubt = f"seems to mix fractions ({small.max():g}) with percentages ({large[0]:g})"
    else:
        return "percent"
    raise InputError(
        f"The column {name!r} {doubt}. Put it in one unit. Only if it is in one already, say "
        f"which: {spell('units', {name: 'percent'})}, or fraction, or raw."
    )
