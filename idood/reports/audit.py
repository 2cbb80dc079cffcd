"""`idood.audit`: which checkpoint to use, and whether gaining ID score costs OOD score."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Unpack

import numpy as np
import pandas as pd

from idood.analysis.selection import CONTROLS
from idood.reading import ReadOptions, Source, Sweep, read
from idood.reports import wording
from idood.reports.findings import Findings
from idood.reports.panels import ScoredPanel, scored_panels
from idood.reports.rendering import BaseReport

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def audit(table: Source | Sweep, **options: Unpack[ReadOptions]) -> "Report":
    """Recommend a checkpoint, and say whether gaining ID score costs OOD score among these models.

    Args:
        table: A Sweep, or anything that `idood.read` takes, with a row for each checkpoint.
        options: The arguments of `idood.read`, such as `id`, `ood`, `run`, `step` and `n_ood`.

    Returns:
        A report, which prints as text, shows itself in a notebook, and has the methods `to_text`,
        `to_dict`, `to_frame`, `to_markdown`, `to_latex`, `to_html` and `plot`.

    Example:
        Each of six runs gains a point ID in every epoch, and loses two OOD.

        >>> import pandas as pd
        >>> table = pd.DataFrame(
        ...     {"seed": seed, "epoch": n, "id_acc": 80 + n + seed / 10, "ood_acc": 70 - 2 * n}
        ...     for seed in range(6)
        ...     for n in range(1, 6)
        ... )
        >>> found = idood.audit(table).to_dict()
        >>> found["tradeoff"], round(found["regret"], 3), found["recommendation"]["row"]
        ('yes', 0.08, 25)
    """
    sweep = read(table, **options)
    return Report(sweep, [Findings(panel, panel.models) for panel in scored_panels(sweep)])


@dataclass(frozen=True, repr=False)
class Report(BaseReport):
    """What `idood.audit` found. Print it, or leave it as the last line of a notebook cell.

    The top level of `to_dict()` describes all rows against the first OOD score, and `panels` has
    the same keys for each `ood` column and `group`.

    - `recommendation`: the `rule`, its `checkpoint` and `row`, their `id` and `ood` scores, the
      `ood_gain` and `id_cost` against the best ID model, and why other rules were `passed_over`.
      `row` is a position in the input, from 0. `within_runs` has the mean gains in each run, and
      `id_guidance`: whether selecting by ID "helps" or "misleads", against a random pick from the
      better half by ID. At the top level, it is None if the panels are different test sets.
    - `selection`, `controls`: for `across_runs` and `within_runs`, each rule's scores, `gain`,
      intervals and `row`, and the first 1,000 `chosen` of its `n_chosen` tied checkpoints.
      `random_pick_gain` is the gain of a random pick from the better half by ID. A choice across
      runs has no interval, nor has a rule that differs from best ID in too few runs.
    - `regret`: the oracle's gain. `majority_class`: the scores of predicting the commonest class.
    - `tradeoff`, `explanation`, `obstacle`, `independent_unit`: the verdict, its evidence, why it
      is inconclusive, and what counts as one sample. The top level repeats the verdict of the
      group `verdict_from`, which is the first "yes", or else the first "inconclusive".
    - `checks`: each check's `drop`, `interval` and `p`. `n_runs` counts settings where those are
      its `scope`. `least_drop` is the smallest drop that counts, and "no" rules out `tolerance`.
    - `n_ood_to_explain`, `oracle_noise`, `n_tied_with_best_id`: what test set noise can explain.
      `oracle_noise` assumes that models err independently, so it is an upper estimate.
    - `n_models`, `n_runs`, `run_lengths`, `n_set_aside`, `set_aside`: counts, the shortest and
      longest run, and the first 1,000 failed models.
    - `pearson`, `spearman`, `within_run_spearman`, `top_spearman`: correlations among all models,
      in the average run, and in the top quarter by ID.
    - `pattern`: "increasing", "decreasing", "rising then falling", "vertical", "low horizontal",
      "no trend" or "too little evidence". Like `id_span` and `ood_span` (of the middle 90%),
      `best_ood`, `probit_line`, `pareto_front` and `n_pareto`, it describes the pooled models.
    - `views`: the headline keys again, for last epochs only and for the best ID models only.
    """

    template: ClassVar[str] = "audit"
    findings: list[Findings]

    @property
    def panels(self) -> list[ScoredPanel]:
        return [found.panel for found in self.findings]

    @cached_property
    def pooled(self) -> Findings:
        """All rows against the first OOD score."""
        if self.findings[0].panel.group is None:
            return self.findings[0]
        panel = next(scored_panels(self.sweep, pooled=True))
        return Findings(panel, panel.models)

    @property
    def warnings(self) -> list[str]:
        places: dict[str, list[str]] = {}
        for found in self.findings:
            for text in found.warnings:
                places.setdefault(text, []).append(found.panel.name)
        texts = []
        for text, names in places.items():
            where = names[0] if len(names) == 1 else f"{len(names)} of {self.n_panels} panels"
            texts.append(text if len(names) == self.n_panels else f"{where}: {text}")
        return texts

    @property
    def average(self) -> list[float]:
        """The mean over panels of the recommended ID score, its OOD score, and the regret."""
        return np.mean([[*found.scores, found.regret] for found in self.findings], axis=0).tolist()

    def scores_by_rule(self) -> dict[str, list[str]]:
        """For the rules that all panels have, the OOD score of the pick in each, and the mean."""
        rows, metrics = {}, [panel.ood for panel in self.panels]
        for rule in self.findings[0].across:
            if all(rule in found.across for found in self.findings):
                scores = [found.across[rule].ood.mean for found in self.findings]
                rows[rule] = list(map(wording.score, scores, metrics))
                if self.can_average:
                    rows[rule].append(wording.score(float(np.mean(scores)), metrics[0]))
        return rows

    def to_frame(self) -> pd.DataFrame:
        """What each selection rule gives, beside the random picks and the oracle.

        Returns:
            A row for each panel, `scope` and `rule`. `gain` is in OOD score, over selecting by ID,
            with the 95% interval `gain_low` to `gain_high` where the choice is made in each run.

        Example:
            >>> rules = idood.audit("pcam").to_frame()
            >>> rules.loc[rules["recommended"], "rule"].iloc[0]
            'best OOD validation'
        """
        rows = []
        for found in self.findings:
            panel = found.panel
            for scope, outcomes in (("across runs", found.across), ("within runs", found.within)):
                for rule, outcome in outcomes.items():
                    is_named = outcomes is found.across and outcome.rule not in CONTROLS
                    rows.append(
                        {
                            "group": panel.group,
                            "ood_column": panel.ood.name,
                            "tradeoff": found.verdict.answer,
                            "scope": scope,
                            "rule": rule,
                            "recommended": rule == found.rule,
                            "id": panel.id.sign * outcome.id,
                            "ood": panel.ood.sign * outcome.ood.mean,
                            "gain": outcome.gain.mean,
                            "gain_low": outcome.gain.low,
                            "gain_high": outcome.gain.high,
                            "n_chosen": len(outcome.rows),
                            "checkpoint": panel.name_rows([outcome.row])[0] if is_named else None,
                            "row": panel.input_row(outcome.row) if is_named else None,
                        }
                    )
        return pd.DataFrame(rows).astype({"row": "Int64"})

    def plot(self) -> "Figure":
        """Draw the models and mark the recommended one, as `idood.plot(report)` does.

        Returns:
            A Matplotlib figure, with a panel for each test set.

        Example:
            >>> idood.audit("diabetes130").plot().savefig("audit.png")
        """
        from idood.reports.figures import audit_figure  # Matplotlib is slow to import.

        return audit_figure(self.findings)

    def _findings(self) -> dict[str, Any]:
        pooled = self.pooled
        # Groups differ for reasons of their own, so a line through them all is no verdict.
        deciding = min(
            (found for found in self.findings if found.panel.ood == pooled.panel.ood),
            key=lambda found: ("yes", "inconclusive", "no").index(found.verdict.answer),
        )
        is_one_choice = self.sweep.may_pool or pooled is self.findings[0]
        return {
            **pooled.as_dict,
            **deciding.verdict_as_dict(),
            "verdict_from": deciding.panel.group,
            "recommendation": pooled.as_dict["recommendation"] if is_one_choice else None,
            "panels": [found.as_dict for found in self.findings],
        }
