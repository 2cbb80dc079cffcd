"""The paper's studies, sized for about an hour on a free Colab GPU.

Each takes from its published recipe whatever fits. The reference page on Colab gives the sums.
"""

from dataclasses import replace
from typing import Any

from idood.studies.designs import Design, HeadDesign, MethodDesign
from idood.training.fit import Recipe

# torchvision's first ImageNet weights, which the Waterbirds recipe was made for.
RESNET_OF_THE_RECIPE = "timm/resnet50.tv_in1k"
_ADAM: dict[str, Any] = {"weight_decay": 0.0}  # Without decay, AdamW is Adam.
_SGD: dict[str, Any] = {"optimiser": "SGD", "weight_decay": 1e-4}
# Wild-Time gives its recipes in steps. They are cut into equal "epochs", each of which is scored.
_RECIPES = {
    "waterbirds": Recipe(epochs=10, batch_size=128, learning_rate=1e-3, **_SGD),
    "civilcomments": Recipe(epochs=5, batch_size=16, learning_rate=3e-4, most_steps=2_000),
    "wildtime-arxiv": Recipe(epochs=10, batch_size=64, learning_rate=5e-4, most_steps=600),
    "yearbook": Recipe(epochs=10, batch_size=32, learning_rate=1e-3, most_steps=300, **_ADAM),
    "mimic": Recipe(epochs=10, batch_size=128, learning_rate=5e-4, most_steps=300, **_ADAM),
}
_RECIPES["mimic-chronological"] = _RECIPES["mimic"]
# Only three of their fine-tuning seeds fit the hour.
_FINE_TUNED = ("waterbirds", "civilcomments", "wildtime-arxiv")
_ROWS: dict[str, dict[str, int | None]] = {
    "civilcomments": {"evaluation_rows": 45_000},
    "wildtime-arxiv": {"train_rows": 384_000, "evaluation_rows": 20_000},
}


def colab_design(name: str, book: Design) -> Design:
    """For the paper's study `name`, whose design at the scale `book` is given."""
    if isinstance(book, HeadDesign):
        return replace(
            book,
            train_rows=100_000,
            evaluation_rows=20_000,
            n_backbones=4 if book.backbone else 1,
            backbone=book.backbone and replace(book.backbone, epochs=2),
        )
    arms = [arm if arm.probe else replace(arm, recipe=_RECIPES[name]) for arm in book.arms]
    if name in _FINE_TUNED:
        arms = [arm if arm.probe else replace(arm, n_seeds=3) for arm in arms]
    if name == "waterbirds":
        arms = [replace(arm, source=RESNET_OF_THE_RECIPE) for arm in arms]
    return MethodDesign(arms=tuple(arms), **_ROWS.get(name, {}))
