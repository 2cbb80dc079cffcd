"""Words for methods and for score columns, and the methods' colours."""

import textwrap
from collections.abc import Sequence

from idood.plots.fonts import legible
from idood.plots.style import BLUE, GREEN, GREY, ORANGE, PALETTE, PINK, RED
from idood.reading import Metric, words

# A method that is not listed is shown under its own name.
METHOD_LABELS = {
    "erm": "ERM",
    "diverse": "diverse heads",
    "mildly-balanced": "mild balancing",
    "class-balanced": "class balancing",
    "group-balanced": "group balancing",
    "mixup": "mixup",
    "mixup-same-class-other-domain": "mixup: same class,\nother domain",
    "mixup-other-class-same-domain": "mixup: other class,\nsame domain",
    "mixup-same-class-same-domain": "mixup: same class,\nsame domain",
    "mixup-other-class-other-domain": "mixup: other class,\nother domain",
    "label-shift": "label shift",
    "label-shift-oracle": "label shift (ORACLE)",
}
# The same in every plot.
_COLOURS = (RED, GREY, BLUE, GREEN, ORANGE, PINK, *PALETTE[5:9], PALETTE[15], PALETTE[9])
METHOD_COLOURS = dict(zip(METHOD_LABELS, _COLOURS, strict=True))
_WORDS = {
    "id": "ID",
    "iid": "ID",
    "ood": "OOD",
    "val": "validation",
    "acc": "accuracy",
    "avg": "average",
    "err": "error",
    "auroc": "AUROC",
    "auc": "AUC",
    "f1": "F1",
    "top1": "top-1 accuracy",
    "worst": "worst-group",
    "wg": "worst-group",
    "balanced": "class-balanced",
}


def axis_label(metric: Metric) -> str:
    """A name that is already prose is left as it is."""
    column = metric.name
    parts = words(column)
    if " " in column or not any(part in _WORDS for part in parts):
        label = column
    else:
        label = " ".join(_WORDS.get(part, part) for part in parts)
        label = label.replace("accuracy", metric.meaning or "accuracy")
        label = label.replace(" with groups weighted", ", weighted")
    return f"{label} (%)" if metric.is_fraction and "%" not in label else label


def distinct_labels(names: Sequence[str], noun: str, *, width: int, lines: int) -> list[str]:
    """The names, wrapped to fit. Those that differ still do once shortened.

    A name that no font can draw becomes `noun` and its number.
    """

    def fitted(name: str) -> str:
        columns = width // 2 if any(ord(letter) >= 0x2E80 for letter in name) else width  # Wide.
        if len(name) > columns * lines:
            # What tells long names apart comes after the part that they share.
            others = (other for other in names if other != name)
            shared = max((_shared_start(name, other) for other in others), default=0)
            start = max(columns // 2, min(shared - 4, len(name) - columns))
            name = f"{name[: columns // 2]}…{name[start:]}" if start > columns // 2 else name
        if len(name) > columns * lines:
            name = name[: columns * lines - 1] + "…"
        return textwrap.fill(name, columns)

    labels = [legible(fitted(name), f"{noun} {n}") for n, name in enumerate(names, 1)]
    if len(set(labels)) < len(set(names)):
        return [f"{n}: {label}" for n, label in enumerate(labels, 1)]
    return labels


def _shared_start(first: str, second: str) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((n for n, (a, b) in pairs if a != b), min(len(first), len(second)))
