"""A study's splits and recipes, beside the published recipe for the paper's dataset."""

from typing import Any

import pandas as pd

from idood.companion.display import show_table
from idood.reports.wording import count

ROWS = ("model", "optimiser", "learning rate", "weight decay", "batch size", "length")
# By the paper's study and the recorded one of the same design: whose recipe it is, and then ROWS.
PUBLISHED = {
    ("camelyon17", "camelyon17-front", "pcam", "pcam-front"): (
        "WILDS, for Camelyon17",
        *("DenseNet-121 from scratch", "SGD", "0.001", "0.01", "32"),
        "5 epochs of 302,436 examples; keeps the best on OOD validation data",
    ),
    ("waterbirds", "pcam-confounded"): (
        "group DRO's ERM, for Waterbirds",
        *("ResNet-50, torchvision's first weights", "SGD", "0.001", "0.0001", "128"),
        "up to 300 epochs of 4,795 examples",
    ),
    ("civilcomments", "imdb-counterfactual"): (
        "WILDS, for CivilComments",
        *("DistilBERT", "AdamW", "0.00001, falling linearly", "0.01", "16"),
        "5 epochs of 269,038 examples",
    ),
    ("wildtime-arxiv", "arxiv-archive"): (
        "Wild-Time, for arXiv",
        *("DistilBERT", "AdamW", "0.00002", "0.01", "64", "6,000 steps"),
    ),
    ("mimic", "mimic-chronological", "diabetes130"): (
        "Wild-Time, for MIMIC",
        *("a transformer, with class weights", "Adam", "0.0005", "0", "128", "3,000 steps"),
    ),
    ("yearbook", "pcam-drift"): (
        "Wild-Time, for Yearbook",
        *("a CNN of four blocks", "Adam", "0.001", "0", "32", "3,000 steps"),
    ),
}


def show_design(about: dict[str, Any]) -> None:
    """From a study's metadata, show its splits, and how each of its models was trained."""
    splits = pd.DataFrame(about["splits"]).T.rename_axis("split")
    show_table(splits.filter(["meaning", "size", "metric"]).fillna(""), {"size": "{:,}"})
    _show_recipes(about)


def _show_recipes(metadata: dict[str, Any]) -> None:
    """A column for each of a study's models that was trained here, and one for the published."""
    settings, splits, columns = metadata["settings"], metadata["splits"], {}
    n_rows = splits["train"]["size"] if "train" in splits else None  # Held-out domains vary.
    if settings.get("backbone") and not metadata.get("backbones_digest"):
        columns["backbones"] = _column(
            settings.get("model", "DenseNet-121 from scratch"), settings["backbone"], n_rows
        )
    for arm in settings.get("arms", []):
        heading = "probes" if arm["probe"] else "whole network"
        if heading in columns:
            heading += f", {arm['model']}"
        model = arm.get("source", arm["model"]) + (", frozen" if arm["probe"] else "")
        columns[heading] = _column(model, arm["recipe"], n_rows)
        columns[heading][-1] += f"; {count(arm['n_seeds'], 'seed')}"
    for studies, (whose, *recipe) in PUBLISHED.items():
        if metadata["study"] in studies:
            columns[f"published: {whose}"] = recipe
    if columns:
        show_table(pd.DataFrame(columns, pd.Index(ROWS, name="recipe")), "{}")


def _column(model: str, recipe: dict[str, Any], n_rows: int | None) -> list[str]:
    optimiser, decay = recipe["optimiser"], recipe["weight_decay"]
    length = count(recipe["epochs"], "epoch")
    length += f" of {n_rows:,} examples" if n_rows else ""
    if (steps := recipe.get("most_steps")) and n_rows and steps * recipe["batch_size"] <= n_rows:
        length = f"{recipe['epochs'] * steps:,} steps, scored every {steps:,}"
    return [
        model,
        "Adam" if optimiser == "AdamW" and not decay else optimiser,
        f"{recipe['learning_rate']:.8f}".rstrip("0").rstrip("."),
        f"{decay:g}",
        str(recipe["batch_size"]),
        length,
    ]
