"""The paper's claims about training methods (its Section 5), as tests on a results table.

Claims of a trade-off get the audit's verdict, and the others an interval over seeds. Models are
always picked on validation data and scored on test data.
"""

import numpy as np
import pandas as pd

from idood.analysis.estimate import Estimate
from idood.analysis.selection import BEST_ID
from idood.analysis.trends import spearman
from idood.companion.verdicts import (
    POINTS_THAT_MATTER,
    Judgement,
    judge_by_audit,
    judge_correlation,
    points,
    verdict,
)
from idood.results.schema import LABEL_SHIFT, LABEL_SHIFT_ORACLE, without_oracle


def rows_of_model(table: pd.DataFrame, model: str) -> pd.DataFrame:
    """The rows of one model, without those of the label-shift oracle."""
    return without_oracle(table[table["backbone"] == model])


def with_metric(table: pd.DataFrame, metric: str, splits: tuple[str, ...]) -> pd.DataFrame:
    """The table with another metric, such as "worst", as the accuracy of these `splits`."""
    return table.assign(**{f"{split}_acc": table[f"{split}_{metric}_acc"] for split in splits})


def under_shift(rows: pd.DataFrame, sizes: dict[str, int], shift: float) -> pd.DataFrame:
    """Rescore OOD under a mixture of the training groups and their mirror image.

    `sizes` are the training counts of two classes × two domains, class by class. At `shift` 1,
    each class has its two domains the other way round. The classes' shares never change.
    """
    shares = np.reshape(list(sizes.values()), (2, 2)) / sum(sizes.values())
    weights = ((1 - shift) * shares + shift * shares[:, ::-1]).ravel()
    return rows.assign(ood_acc=rows[[f"ood_acc_{group}" for group in sizes]] @ weights)


def _spearman_by_seed(rows: pd.DataFrame) -> Estimate:
    return Estimate.of([spearman(one["id_acc"], one["ood_acc"]) for _, one in rows.groupby("seed")])


def judge_model(table: pd.DataFrame, model: str, *, trades: bool = True) -> Judgement:
    """Figures 6 and 11 to 14. `trades` is whether the paper finds a trade-off with this model."""
    return judge_by_audit(f"With {model}", rows_of_model(table, model), expected=trades)


def _judge_lead_of_balancing(table: pd.DataFrame, claim: str) -> Judgement:
    by_method = BEST_ID.mean_of_picks(table, ["seed", "method"])["ood_acc"].unstack()
    by_method = by_method.reindex(columns=["erm", "class-balanced"])
    lead = Estimate.of(100 * (by_method["class-balanced"] - by_method["erm"]))
    # With ten seeds, a lead of a fraction of a point can be clear, and yet not matter.
    found = verdict(agrees=lead.low > POINTS_THAT_MATTER, differs=lead.high < POINTS_THAT_MATTER)
    return Judgement(claim, found, f"by {points(lead)} points")


def judge_balancing(table: pd.DataFrame) -> list[Judgement]:
    """Figure 15."""
    beats = "Balancing the classes beats ERM OOD by a point or more"
    same_picks_in_auroc = table.assign(ood_acc=table["ood_auroc"])
    return [
        judge_correlation("ID and OOD scores rise together.", _spearman_by_seed(table), rises=True),
        _judge_lead_of_balancing(table, f"{beats}."),
        _judge_lead_of_balancing(same_picks_in_auroc, f"{beats} in AUROC too."),
        judge_by_audit("Across methods", table, expected=False),
    ]


def judge_drift(table: pd.DataFrame) -> list[Judgement]:
    """Figure 16. A failed adjustment would make any correlation rise, so those leave it out."""
    trained = table[~table["method"].isin([LABEL_SHIFT, LABEL_SHIFT_ORACLE])]
    judgements = []
    for metric, name, column in (
        ("average", "average", "ood_acc"),
        ("worst", "worst-group", "ood_worst_acc"),
    ):
        rows = with_metric(trained, metric, ("ood", "ood_val"))
        claim = f"ID and {name} OOD accuracy mostly rise together."
        judgements += [
            judge_correlation(claim, _spearman_by_seed(rows), rises=True),
            judge_by_audit(f"In {name} accuracy", without_oracle(table), ood=column),
        ]
    return judgements


def judge_growing_shift(table: pd.DataFrame, sizes: dict[str, int]) -> list[Judgement]:
    """Figure 7. With no shift, the two scores are one metric, so their rising is no finding."""
    judgements = []
    for model, rows in without_oracle(table).groupby("backbone", sort=False):
        shifted = under_shift(rows, sizes, 1)
        for among, part in (("all methods", shifted), ("ERM", shifted[shifted["method"] == "erm"])):
            claim = f"With {model} and full reversal, the line through {among} falls."
            judgements.append(judge_correlation(claim, _spearman_by_seed(part), rises=False))
    return judgements
