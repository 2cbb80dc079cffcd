"""The saved results that the explorer offers, in the form that widgets/studies.js reads."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import idood
from idood.companion.display import source_of
from idood.plots.labels import METHOD_COLOURS, METHOD_LABELS
from idood.results.schema import without_oracle

TITLES = {
    "pcam-front": "Tissue: ten DenseNets",
    "pcam-front-resnet18": "Tissue: five ResNet-18s",
    "pcam": "Tissue: ten pilot DenseNets",
    "arxiv-archive": "arXiv titles",
    "pcam-confounded": "Tissue with a stain shortcut",
    "imdb-counterfactual": "Film reviews",
    "diabetes130": "Diabetes records",
    "pcam-drift": "Tissue with drifting stain",
    "pacs": "PACS",
}
METHODS = {
    name: {"label": label.replace("\n", " "), "colour": METHOD_COLOURS[name]}
    for name, label in METHOD_LABELS.items()
}
SCORES = {
    "average_acc": "accuracy",
    "balanced_acc": "class-balanced accuracy",
    "worst_acc": "worst-group accuracy",
    "auroc": "AUROC",
}
STEPS_PER_POINT = 1000  # Scores are stored as whole numbers, which are shorter.


def studies() -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each study's key, title and data. A held-out domain counts as a study."""
    for name, title in TITLES.items():
        about, table = idood.load_metadata(name), without_oracle(idood.load_results(name))
        table = table[table["method"].isin(list(METHODS))]
        notes = {"source": f"Source: {source_of(about)}.".replace("`", "").replace("**", "")}
        if "held_out" not in about:
            yield name, title, notes | _data(table, about["splits"])
        for domain, splits in about.get("held_out", {}).items():
            key = f"{name}-{domain.replace(' ', '-')}"
            words = domain.replace("_", " ") + ("" if " from " in domain else " held out")
            rows = table[table["held_out"] == domain]
            yield key, f"{title}: {words}", notes | _data(rows, splits)


def _data(table: pd.DataFrame, splits: dict[str, Any]) -> dict[str, Any]:
    scores = _scores(table, splits)
    used = sorted({score[split] for score in scores.values() for split in ("id", "ood", "ood_val")})
    runs = table.groupby(["backbone", "method", "seed"], sort=False)
    steps = (table[used] * 100 * STEPS_PER_POINT).round().astype(int)
    columns = table[["head", "epoch"]].join(steps)
    return {
        "scores": scores,
        "stepsPerPoint": STEPS_PER_POINT,
        # Numbered backbones are repeats of one design. Named ones are different models.
        "canPool": pd.api.types.is_integer_dtype(table["backbone"]),
        "runs": [
            {"backbone": str(backbone), "method": method, "seed": int(seed)}
            | {"columns": columns.loc[rows.index].to_dict("list")}
            for (backbone, method, seed), rows in runs
        ],
    }


def _scores(table: pd.DataFrame, splits: dict[str, Any]) -> dict[str, dict[str, str]]:
    """The columns and names of each score that the study has, with its main score first."""
    id_metric = splits["id"]["metric"].replace(" with groups weighted", ", weighted")
    scores: dict[str, dict[str, str]] = {}
    for kind, label in sorted(SCORES.items(), key=lambda item: item[1] != splits["ood"]["metric"]):
        suffix = kind if scores else "acc"
        score = {split: f"{split}_{suffix}" for split in ("id", "ood", "ood_val")}
        score |= {"label": label, "idLabel": label}
        # As in the chapters, a worst group is set against the main ID score, and ID accuracy keeps
        # the training set's weights.
        if kind == "worst_acc" or (kind != "auroc" and "weighted" in id_metric):
            score |= {"id": "id_acc", "idLabel": id_metric}
        if score["ood"] not in table:
            continue
        # A score adds nothing if it repeats an earlier one, as on balanced classes, or repeats its
        # ID score, as where ID and OOD differ only in the weights of their groups.
        others = [score["id"], *(earlier["ood"] for earlier in scores.values())]
        if not any(np.allclose(table[score["ood"]], table[other]) for other in others):
            scores[kind.removesuffix("_acc")] = score
    return scores
