"""The attainable front, with its controls, beside the heads that have seen no OOD labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from torch import Tensor

from idood.results.schema import FRONT, HEAD_METHODS
from idood.studies.experiments.frozen import Frozen
from idood.studies.experiments.stain import Recoloured, leading_axes
from idood.training.evaluation import Evaluation
from idood.training.front import ALPHAS, FrontFitter, Layers, halves
from idood.training.models import standardised


@dataclass(frozen=True, kw_only=True)
class FrontAlone:
    """The front, and two controls in which the further labels come from the ID distribution."""

    def parts(self) -> Sequence[str]:
        return [FRONT]

    def run(self, frozen: Frozen, part: str, seeds: Sequence[int]) -> pd.DataFrame:
        task, features = frozen.task, standardised(frozen.features)
        fitter = FrontFitter(task, features)
        fronts = [fitter.front().join(_square_root_law(fitter))]

        half = halves(task.splits["id"])
        unshifted = {"id": half == 0, "ood": half == 1}
        if "ood_val" in task.splits:  # A results table needs its score in every row.
            unshifted["ood_val"] = unshifted["ood"]
        splits = {name: task.splits["id"].take(rows) for name, rows in unshifted.items()}
        no_shift = FrontFitter(
            replace(task, splits=splits | {"train": task.splits["train"]}),
            features | {name: features["id"][rows] for name, rows in unshifted.items()},
            penalty=fitter.penalty,
        )
        id_labels = FrontFitter(task, features, target="id", penalty=fitter.penalty)
        for name, control in (("no-shift", no_shift), ("id-labels", id_labels)):
            fronts.append(control.front().assign(method=f"{FRONT}-{name}"))
        return pd.concat(fronts, ignore_index=True)


@dataclass(frozen=True, kw_only=True)
class Front(FrontAlone):
    """Also SGD heads under several settings, stain removal, and two uses of a few OOD labels.

    ERM tries the further `learning_rates` and `batch_sizes`, and diverse heads the loss as printed
    at `signed_weights`. Each seed draws its `budgets` of labels from the OOD validation set. The
    part `front`, which has the signed loss and stain removal too, is run for the first seed alone.
    """

    learning_rates: tuple[float, ...]
    batch_sizes: tuple[int, ...]
    signed_weights: tuple[float, ...]
    recoloured: Recoloured
    directions: tuple[int, ...]
    budgets: tuple[int, ...]
    alpha: float

    def parts(self) -> Sequence[str]:
        return [FRONT, "heads", "settings"]

    def run(self, frozen: Frozen, part: str, seeds: Sequence[int]) -> pd.DataFrame:
        if part == "heads":
            return self._heads_and_labels(frozen, seeds)
        if part == "settings":
            values = {"learning_rate": self.learning_rates, "batch_size": self.batch_sizes}
            tables = [
                frozen.varied_heads("erm", seeds, f"erm-{name}={value}", **{name: value}).rows
                for name in values
                for value in values[name]
            ]
        else:
            tables = [super().run(frozen, part, seeds), self._without_stain(frozen)]
            for weight in self.signed_weights:
                signed = {"similarity": "signed", "diversity_weight": weight}
                tables.append(
                    frozen.varied_heads("diverse", seeds, f"signed-{weight}", **signed).rows
                )
        return pd.concat(tables, ignore_index=True)

    def _without_stain(self, frozen: Frozen) -> pd.DataFrame:
        """The head at α = 0, on features from which the leading stain directions are removed."""
        axes, rows = leading_axes(self.recoloured.added_to(frozen)[1]), []
        for count in self.directions:
            stain = axes[:count]
            rest = {name: part - part @ stain.T @ stain for name, part in frozen.features.items()}
            fitter = FrontFitter(frozen.task, standardised(rest))
            head = fitter.front([0.0]).drop(columns="alpha")
            rows.append(head.assign(method=f"ridge-without-{count}-stain", directions=count))
        return pd.concat(rows, ignore_index=True)

    def _heads_and_labels(self, frozen: Frozen, seeds: Sequence[int]) -> pd.DataFrame:
        """The main study's heads, and what each seed's OOD labels give by selecting or fitting."""
        runs = [frozen.varied_heads(method, seeds, method) for method in HEAD_METHODS]
        heads = pd.concat([run.rows for run in runs], ignore_index=True)
        task, features = frozen.task, frozen.features
        predicted = np.vstack([run.margins(features["ood_val"]) > 0 for run in runs])
        is_right = predicted == task.splits["ood_val"].labels
        fitter = FrontFitter(task, standardised(features), target="ood_val")
        n_train, rows = len(task.splits["train"]), [heads]
        for seed in seeds:
            order = np.random.default_rng([frozen.number, seed]).permutation(len(fitter.target))
            samples = [order[:budget] for budget in self.budgets]
            keys = {"seed": seed, "head": range(len(samples)), "epoch": 1, "labels": self.budgets}
            picks = [_selected(heads, is_right[:, sample], seed) for sample in samples]
            scores = heads.loc[picks].filter(regex="^(id|ood)_").reset_index(drop=True)
            rows.append(scores.assign(method=f"{FRONT}-select", **keys))
            for name, alphas in {
                "fit": [self.alpha] * len(samples),
                "pool": [budget / (budget + n_train) for budget in self.budgets],
            }.items():
                scores = _scores(fitter, fitter.fit(alphas, samples))
                rows.append(scores.assign(method=f"{FRONT}-{name}", alpha=alphas, **keys))
        return pd.concat(rows, ignore_index=True)


def _selected(heads: pd.DataFrame, is_right: np.ndarray, seed: int) -> Any:
    """The seed's checkpoint that gets the most labels right. A tie goes to the best ID score."""
    own = heads.assign(right=is_right.sum(axis=1))[heads["seed"] == seed]
    return own.sort_values(["right", "id_acc"]).index[-1]


def _scores(fitter: FrontFitter, layers: Layers) -> pd.DataFrame:
    return pd.DataFrame(Evaluation(fitter.task)(lambda split: fitter.logits(layers, split)))


def _square_root_law(fitter: FrontFitter) -> pd.DataFrame:
    """How each head changes the two penalised losses that it was fitted to, from α = 0.

    An ID cost ε should buy √(2ε gᵀH⁻¹g), for the OOD gradient g and the ID Hessian H at α = 0.
    """
    parts: list[Tensor] = [fitter.features[name].cpu().double() for name in ("train", "ood")]
    inputs = np.pad(np.vstack(parts), [(0, 0), (0, 1)], constant_values=1)
    labels, seen = fitter.solver.labels.cpu().numpy(), np.flatnonzero(halves(fitter.target) == 1)
    on_id, on_ood = (fitter.weights(alpha, seen) for alpha in (0, 1))
    weight, bias = fitter.fit(ALPHAS, [seen] * len(ALPHAS), tolerance=1e-6)
    heads = np.c_[weight[:, 0], bias]
    penalty = np.r_[np.full(inputs.shape[1] - 1, fitter.penalty), 0]

    losses = np.logaddexp(0, heads @ inputs.T * (1 - 2 * labels))
    id_loss, ood_loss = (losses @ weights + heads**2 @ penalty / 2 for weights in (on_id, on_ood))
    chances = expit(inputs @ heads[0])
    gradient = inputs.T @ (on_ood * (chances - labels)) + penalty * heads[0]
    hessian = (inputs.T * (on_id * chances * (1 - chances))) @ inputs + np.diag(penalty)
    cost = np.maximum(id_loss - id_loss[0], 0)
    predicted = np.sqrt(2 * cost * (gradient @ np.linalg.solve(hessian, gradient)))
    return pd.DataFrame(
        {"law_cost": cost, "law_gain": ood_loss[0] - ood_loss, "law_predicted": predicted}
    )
