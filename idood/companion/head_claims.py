"""The paper's claims about ERM and diverse heads (its Section 3), as tests on a results table.

They get intervals over backbones, since those are the independent repeats.
"""

import pandas as pd

from idood.analysis.estimate import Estimate
from idood.analysis.gains import costs_of_choosing_by_id
from idood.analysis.selection import last_checkpoints
from idood.analysis.trends import spearman
from idood.companion.verdicts import (
    FLAT,
    POINTS_THAT_MATTER,
    Judgement,
    judge_correlation,
    judge_trade_off,
    points,
    verdict,
    verdict_on_effects,
)

SPLIT_NAMES = {"ood": "OOD", "ood_val": "on OOD validation data"}
METRIC_NAMES = {"acc": "accuracy", "auroc": "AUROC"}


def _erm(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["method"] == "erm"]


def _kinds_of_head(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    diverse = rows[rows["method"] == "diverse"]
    is_upper = diverse["id_acc"] >= diverse["id_acc"].median()
    return {
        "ERM": _erm(rows),
        "diverse": diverse,
        "diverse, lower half": diverse[~is_upper],
        "diverse, upper half": diverse[is_upper],
    }


def correlations(table: pd.DataFrame, ood: str = "ood_acc") -> pd.DataFrame:
    """Each backbone's Spearman correlations. The diverse heads are halved by ID accuracy."""
    found = {}
    for backbone, rows in table.groupby("backbone"):
        kinds = _kinds_of_head(rows).items()
        found[backbone] = {kind: spearman(heads["id_acc"], heads[ood]) for kind, heads in kinds}
    return pd.DataFrame(found).T.rename_axis("backbone")


def lead_over_erm(table: pd.DataFrame) -> pd.DataFrame:
    """On each backbone, the points by which the better half of the diverse heads beat ERM's."""
    columns, leads = ["id_acc", "ood_acc", "ood_val_acc"], {}
    for backbone, rows in table.groupby("backbone"):
        means = {kind: heads[columns].mean() for kind, heads in _kinds_of_head(rows).items()}
        leads[backbone] = means["diverse, upper half"] - means["ERM"]
    return 100 * pd.DataFrame(leads).T


def change_with_training(table: pd.DataFrame, column: str) -> Estimate:
    """The points that the mean ERM head gains from its first epoch to its last."""
    means = _erm(table).groupby(["backbone", "epoch"])[column].mean().groupby("backbone")
    return Estimate.of(100 * (means.last() - means.first()))


def judge_diverse_heads_trade(table: pd.DataFrame, split: str = "ood") -> Judgement:
    lead = lead_over_erm(table)
    on_id, on_ood = Estimate.of(lead["id_acc"]), Estimate.of(lead[f"{split}_acc"])
    return Judgement(
        f"Against ERM heads, diverse heads give up ID accuracy and gain {SPLIT_NAMES[split]}.",
        verdict_on_effects((-on_id, 0), (on_ood, POINTS_THAT_MATTER)),
        f"{points(on_id)} points ID, and {points(on_ood)} OOD",
    )


def judge_better_diverse_heads_fall(table: pd.DataFrame) -> Judgement:
    found = Estimate.of(correlations(table)["diverse, upper half"])
    return judge_correlation("The better diverse heads lie on a falling line.", found, rises=False)


def judge_diverse_heads_rise_then_fall(table: pd.DataFrame) -> Judgement:
    found = correlations(table)
    lower, upper = (Estimate.of(found[f"diverse, {half} half"]) for half in ("lower", "upper"))
    return Judgement(
        "Diverse heads rise, then fall.",
        verdict_on_effects((lower, FLAT), (-upper, FLAT)),
        f"Spearman {lower.text('+.2f', (-1, 1))}, and then {upper.text('+.2f', (-1, 1))}",
    )


def judge_erm_heads_fall(table: pd.DataFrame, split: str = "ood") -> Judgement:
    found = Estimate.of(correlations(table, f"{split}_acc")["ERM"])
    where = "" if split == "ood" else f" {SPLIT_NAMES[split]}"
    return judge_correlation(f"ERM heads lie on a falling line{where}.", found, rises=False)


def judge_longer_training(
    table: pd.DataFrame, metric: str = "acc", split: str = "ood"
) -> Judgement:
    on_id, on_ood = (change_with_training(table, f"{name}_{metric}") for name in ("id", split))
    return Judgement(
        f"Longer ERM training gains ID {METRIC_NAMES[metric]} and loses {SPLIT_NAMES[split]}.",
        verdict_on_effects((on_id, 0), (-on_ood, POINTS_THAT_MATTER)),
        f"{points(on_id)} points ID, and {points(on_ood)} OOD",
    )


def judge_figure_3(table: pd.DataFrame) -> list[Judgement]:
    return [judge_diverse_heads_trade(table), judge_choosing_by_id(table)]


def judge_figure_8(table: pd.DataFrame) -> list[Judgement]:
    return [judge_diverse_heads_rise_then_fall(table), judge_better_diverse_heads_fall(table)]


def judge_figure_9(table: pd.DataFrame) -> list[Judgement]:
    return [
        judge_diverse_heads_trade(table, "ood_val"),
        judge_erm_heads_fall(table, "ood_val"),
        judge_longer_training(table, "auroc", "ood_val"),
    ]


def judge_figure_10(table: pd.DataFrame) -> list[Judgement]:
    return [
        judge_erm_heads_fall(table),
        judge_longer_training(table),
        judge_longer_training(table, "auroc"),
    ]


def judge_last_epoch_hides(table: pd.DataFrame) -> Judgement:
    """There must be a falling line to hide, and it must no longer show."""
    every, last = (correlations(rows)["ERM"] for rows in (table, last_checkpoints(table)))
    before, after, change = Estimate.of(every), Estimate.of(last), Estimate.of(last - every)
    return Judgement(
        "Keeping only the last epoch hides ERM's falling line.",
        verdict(
            agrees=before.high < 0 < change.low and after.high > -FLAT,
            differs=after.high < -FLAT or before.low > -FLAT,
        ),
        f"on a backbone, Spearman goes from {before.text('+.2f', (-1, 1))} to "
        f"{after.text('+.2f', (-1, 1))}",
    )


def judge_pooling_hides(table: pd.DataFrame) -> Judgement:
    """The pooled correlation must have lost over half of what a single backbone clearly shows."""
    before, erm = Estimate.of(correlations(table)["ERM"]), _erm(table)
    pooled = spearman(erm["id_acc"], erm["ood_acc"])
    return Judgement(
        "Pooling the backbones hides it.",
        verdict(
            agrees=before.high < 0 and pooled > max(before.high, before.mean / 2),
            differs=pooled <= before.mean or before.low > -FLAT,
        ),
        f"Spearman goes from {before.text('+.2f', (-1, 1))} to {pooled:+.2f}",
    )


def judge_figure_5(table: pd.DataFrame) -> list[Judgement]:
    return [judge_last_epoch_hides(table), judge_pooling_hides(table)]


def judge_choosing_by_id(table: pd.DataFrame) -> Judgement:
    return judge_trade_off("Among all heads", costs_of_choosing_by_id(table, "backbone"))
