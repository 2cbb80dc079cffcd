"""Adding recoloured copies of held-out ID patches to a task, as further splits."""

import json
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from idood.data.images import Images
from idood.data.recolour import Recolouring
from idood.results.identity import stored_form
from idood.studies.experiments.frozen import Frozen

FULLY_RECOLOURED = "recoloured_100"


@dataclass(frozen=True, kw_only=True)
class Recoloured:
    """Samples of `train` and of the split `towards` give the colours, and no label is read."""

    towards: str
    percentages: tuple[int, ...]
    colour_rows: int
    id_rows: int

    def added_to(self, frozen: Frozen) -> tuple[Frozen, Tensor]:
        """With the splits `recoloured_PERCENT`; and how some training patches' features change."""
        splits, rng = frozen.task.splits, np.random.default_rng(0)
        source, target, held_out = (
            np.sort(rng.permutation(len(splits[name]))[:size])
            for name, size in (
                ("train", self.colour_rows),
                (self.towards, self.colour_rows),
                ("id", self.id_rows),
            )
        )
        sample, train = splits["id"].take(held_out), splits["train"].inputs[source]

        def images() -> dict[str, Images]:
            colours = Recolouring.between(train, splits[self.towards].inputs[target])
            return {"train": colours.of_images(train, 1)} | {
                f"recoloured_{percent}": colours.of_images(sample.inputs, percent / 100)
                for percent in self.percentages
            }

        original = frozen.features
        found = frozen.further_features(json.dumps(stored_form(self)), images)
        added = {name: original["id"].new_tensor(values) for name, values in found.items()}
        changes = added.pop("train") - original["train"][source]
        added["recoloured_0"] = original["id"][held_out]
        task = replace(frozen.task, splits={**splits, **dict.fromkeys(added, sample)})
        return replace(frozen, task=task, features={**original, **added}), changes
