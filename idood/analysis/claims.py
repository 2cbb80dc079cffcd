"""The paper's claims as tests on a results table.

Section 3's are counted over backbones, and Section 5's get intervals over seeds, since those are
the independent repeats. Models are always picked on validation data and scored on test data.
"""

from dataclasses import astuple, dataclass

import numpy as np
import pandas as pd

from idood.analysis import trends
from idood.analysis.estimate import Estimate
from idood.results.schema import ORACLE

AGREES, DIFFERS, INCONCLUSIVE = "agrees", "differs", "inconclusive"
FLAT = 0.1  # A correlation nearer to zero has no direction.
MATTERS = 1.0  # Points of accuracy.
VERTICAL = 3.0  # Times as tall as wide.


@dataclass(frozen=True)
class Finding:
    claim: str
    verdict: str
    evidence: str


def spearman(rows: pd.DataFrame, ood: str = "ood_acc") -> float:
    found = trends.spearman(rows["id_acc"].to_numpy(), rows[ood].to_numpy())
    return np.nan if found is None else found


def _halves(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    erm, diverse = (rows[rows["method"] == method] for method in ("erm", "diverse"))
    upper = diverse["id_acc"] >= diverse["id_acc"].median()
    halves = {"diverse, lower half": diverse[~upper], "diverse, upper half": diverse[upper]}
    return {"ERM": erm, "diverse": diverse, **halves}


def correlations(table: pd.DataFrame, ood: str = "ood_acc") -> pd.DataFrame:
    """Each backbone's Spearman correlations. The diverse heads are halved by ID accuracy."""
    found = {
        backbone: {name: spearman(part, ood) for name, part in _halves(rows).items()}
        for backbone, rows in table.groupby("backbone")
    }
    return pd.DataFrame(found).T.rename_axis("backbone")


def lead_over_erm(table: pd.DataFrame) -> pd.DataFrame:
    """On each backbone, the points by which the better half of the diverse heads beat ERM's."""
    columns, leads = ["id_acc", "ood_acc", "ood_val_acc"], {}
    for backbone, rows in table.groupby("backbone"):
        parts = _halves(rows)
        leads[backbone] = (
            parts["diverse, upper half"][columns].mean() - parts["ERM"][columns].mean()
        )
    return 100 * pd.DataFrame(leads).T


def change_with_training(table: pd.DataFrame) -> pd.DataFrame:
    """On each backbone, the points that the mean ERM head gains from first epoch to last."""
    erm = table[table["method"] == "erm"]
    means = erm.groupby(["backbone", "epoch"])[["id_acc", "ood_acc"]].mean().groupby("backbone")
    return 100 * (means.last() - means.first())


def counted(claim: str, holds: pd.Series) -> Finding:
    verdict = AGREES if holds.mean() >= 0.8 else DIFFERS if holds.mean() <= 0.2 else INCONCLUSIVE
    return Finding(claim, verdict, f"on {holds.sum()} of {len(holds)} backbones")


def about_heads(table: pd.DataFrame) -> dict[int, list[Finding]]:
    """The findings for each of the paper's figures on diverse heads."""
    on_test, on_val = correlations(table), correlations(table, "ood_val_acc")
    lead, change = lead_over_erm(table), change_with_training(table)
    falls, worse_id = on_test < -FLAT, lead["id_acc"] < 0
    trade = "Against ERM heads, diverse heads give up ID accuracy and gain"
    last = table[(table["method"] == "erm") & (table["epoch"] == table["epoch"].max())]
    ratio = last["ood_acc"].std() / last["id_acc"].std()
    return {
        3: [counted(f"{trade} OOD.", worse_id & (lead["ood_acc"] > 0))],
        5: [
            Finding(
                "Keeping only the last epoch of ERM leaves a vertical line.",
                AGREES if ratio >= VERTICAL else DIFFERS if ratio < 2 else INCONCLUSIVE,
                f"{ratio:.1f} times as tall as it is wide",
            )
        ],
        8: [
            counted(
                "The better diverse heads lie on a falling line.", falls["diverse, upper half"]
            ),
            counted(
                "Diverse heads rise, then fall.",
                (on_test["diverse, lower half"] > FLAT) & falls["diverse, upper half"],
            ),
        ],
        9: [
            counted(f"{trade} on OOD validation data.", worse_id & (lead["ood_val_acc"] > 0)),
            counted("There too, ERM heads lie on a falling line.", on_val["ERM"] < -FLAT),
        ],
        10: [
            counted("ERM heads lie on a falling line.", falls["ERM"]),
            counted(
                "Longer ERM training gains ID accuracy and loses OOD.",
                (change["id_acc"] > 0) & (change["ood_acc"] < 0),
            ),
        ],
    }


def fair(table: pd.DataFrame, model: str = "") -> pd.DataFrame:
    """The rows of one model, without those that have seen OOD test labels."""
    return table[(table["method"] != ORACLE) & ((table["backbone"] == model) | (not model))]


def with_metric(table: pd.DataFrame, metric: str, splits: tuple[str, ...]) -> pd.DataFrame:
    """The table with another metric, such as "worst", as the accuracy of these `splits`."""
    return table.assign(**{f"{split}_acc": table[f"{split}_{metric}_acc"] for split in splits})


def best(rows: pd.DataFrame, column: str, within: list[str]) -> pd.DataFrame:
    """The scores of the row that is highest in `column`, in each group. Ties are averaged."""
    top = rows[rows[column] == rows.groupby(within)[column].transform("max")]
    return top.groupby(within)[["id_acc", "ood_acc", "ood_val_acc", "epoch"]].mean()


def cost_of_id(rows: pd.DataFrame, choosing: str) -> Estimate:
    """OOD test points gained by choosing an "epoch", a "method" or "both" on OOD validation data.

    The gain is over choosing on ID data. Methods are compared at their best ID epochs.
    """
    if choosing == "method":
        rows = best(rows, "id_acc", ["seed", "method"]).reset_index()
    within = ["seed", "method"] if choosing == "epoch" else ["seed"]
    gains = best(rows, "ood_val_acc", within) - best(rows, "id_acc", within)
    return Estimate.of(100 * gains["ood_acc"].groupby("seed").mean())


def costly(claim: str, rows: pd.DataFrame, choosing: str, *, expected: bool = True) -> Finding:
    """A cost is real if its interval is above zero, and else absent if it is below `MATTERS`."""
    gain, verdict = cost_of_id(rows, choosing), INCONCLUSIVE
    if not expected:  # The claim is only that the cost is small.
        verdict = AGREES if gain.high < MATTERS else DIFFERS if gain.low > MATTERS else verdict
    elif gain.low > 0 or gain.high < MATTERS:
        verdict = AGREES if gain.low > 0 else DIFFERS
    what = {"epoch": "the epoch", "method": "the method", "both": "method and epoch"}[choosing]
    return Finding(
        claim, verdict, f"choosing {what} on OOD validation data gains {gain:+z.1f} points"
    )


def signed(claim: str, estimate: Estimate, what: str) -> Finding:
    """For a claim that a quantity is positive."""
    verdict = AGREES if estimate.low > 0 else DIFFERS if estimate.high < 0 else INCONCLUSIVE
    return Finding(claim, verdict, what)


def correlated(claim: str, rows: pd.DataFrame, *, sign: int = 1) -> Finding:
    by_seed = pd.Series([spearman(part) for _, part in rows.groupby("seed")])
    shown = Estimate(*np.clip(astuple(Estimate.of(by_seed)), -1, 1))
    return signed(claim, Estimate.of(sign * by_seed), f"Spearman {shown:+.2f}")


def about_trade_offs(table: pd.DataFrame, model: str, *, expected: bool = True) -> list[Finding]:
    """Figures 6 and 11 to 14."""
    rows, size = fair(table, model), "costs" if expected else "costs next to no"
    return [
        costly(
            f"With {model}, picking the {what} by ID {size} OOD accuracy.",
            rows,
            what,
            expected=expected,
        )
        for what in ("epoch", "method")
    ]


def about_balancing(table: pd.DataFrame) -> list[Finding]:
    """Figure 15."""
    picked = best(table, "id_acc", ["seed", "method"])["ood_acc"].unstack()
    picked = picked.reindex(columns=["erm", "class-balanced"])
    lead = Estimate.of(100 * (picked["class-balanced"] - picked["erm"]))
    return [
        correlated("ID and OOD scores mostly rise together.", table),
        signed("Balancing the classes beats ERM OOD.", lead, f"by {lead:+z.1f} points"),
        costly("Choosing by ID costs next to nothing.", table, "both", expected=False),
    ]


def about_drift(table: pd.DataFrame) -> list[Finding]:
    """Figure 16."""
    findings = []
    for metric, name in (("average", "average"), ("worst", "worst-group")):
        rows = with_metric(fair(table), metric, ("ood", "ood_val"))
        findings += [
            correlated(f"ID and {name} OOD accuracy mostly rise together.", rows),
            costly(f"Even so, choosing by ID costs {name} accuracy.", rows, "both"),
        ]
    return findings


def under_shift(rows: pd.DataFrame, sizes: dict[str, int], shift: float) -> pd.DataFrame:
    """Rescore OOD under a mixture of the training groups and their mirror image.

    `sizes` are the training counts of two classes × two domains, class by class. At `shift` 1,
    each class has its two domains the other way round. The classes' shares never change.
    """
    shares = np.reshape(list(sizes.values()), (2, 2)) / sum(sizes.values())
    weights = ((1 - shift) * shares + shift * shares[:, ::-1]).ravel()
    return rows.assign(ood_acc=rows[[f"ood_acc_{group}" for group in sizes]] @ weights)


def about_shift(table: pd.DataFrame, sizes: dict[str, int]) -> list[Finding]:
    """Figure 7."""
    findings = []
    for model, rows in fair(table).groupby("backbone", sort=False):
        none, full = under_shift(rows, sizes, 0), under_shift(rows, sizes, 1)
        findings += [
            correlated(f"With {model} and no shift, the line rises.", none),
            correlated(f"With {model} and full reversal, it falls.", full, sign=-1),
        ]
    return findings
