"""What the audit finds in one panel. Each fact is computed when a report first asks for it.

`Report` explains them, under the keys of `to_dict`. Those keys are a stored format, so none may be
taken away.
"""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from idood.analysis import noise, trends
from idood.analysis.checks import ACROSS_SETTINGS, WITHIN_RUNS, Check
from idood.analysis.failed import n_collapsed_runs
from idood.analysis.patterns import pattern_name
from idood.analysis.recommendation import Outcome, outcomes, recommend, rules_for
from idood.analysis.scores import Scores
from idood.analysis.selection import (
    BEST_ID,
    BEST_OOD_VALIDATION,
    BETTER_HALF,
    CONTROLS,
    ORACLE,
    Rule,
    best_on,
)
from idood.analysis.tradeoff import FEW_SETTINGS, TradeoffVerdict, tradeoff_verdict
from idood.reports.cautions import cautions
from idood.reports.escaping import one_line
from idood.reports.panels import ScoredPanel
from idood.reports.rendering import macros

MAX_NAMED = 1000


@dataclass(frozen=True)
class Cloud:
    """The headline facts, which are found for all models and again for each narrower view."""

    panel: ScoredPanel
    models: Scores

    @cached_property
    def verdict(self) -> TradeoffVerdict:
        return tradeoff_verdict(self.models, self._factors())

    @cached_property
    def spearman(self) -> float:
        return trends.spearman(self.models.id, self.models.ood)

    @cached_property
    def id_span(self) -> float:
        return trends.span(self.models.id)

    @cached_property
    def pattern(self) -> str:
        x, y = self.panel.id, self.panel.ood
        same_scale = x.is_fraction and y.is_fraction and x.sign == y.sign
        return pattern_name(self.models, self.verdict, self.spearman, same_scale=same_scale)

    def headline(self) -> dict[str, Any]:
        return {
            "n_models": len(self.models),
            "n_runs": self.models.n_runs,
            "pearson": trends.pearson(self.models.id, self.models.ood),
            "spearman": self.spearman,
            "id_span": self.id_span,
            "ood_span": trends.span(self.models.ood),
            "best_ood": self.panel.ood.sign * self.models.ood.max(),
            "pattern": self.pattern,
            "tradeoff": self.verdict.answer,
        }

    def _factors(self) -> Iterator[tuple[str, np.ndarray]]:
        sweep = self.panel.sweep
        for name in sweep.settings:
            yield name, sweep.labels(name, "setting").cat.codes.to_numpy(int)[self.models.row] + 1


class Findings(Cloud):
    """Selection and the verdict rest on the `kept` models, which are those that did not fail."""

    @cached_property
    def kept(self) -> Scores:
        return self.models.take(~self.verdict.set_aside)

    @cached_property
    def rules(self) -> list[Rule]:
        has_collapsed = n_collapsed_runs(self.models, self.verdict.set_aside) > 0
        return rules_for(self.kept, has_collapsed=has_collapsed)

    @cached_property
    def across(self) -> dict[str, Outcome]:
        return outcomes(self.kept, self.rules, within_runs=False)

    @cached_property
    def within(self) -> dict[str, Outcome]:
        if self.kept.has_one_model_per_run:
            return {}
        return outcomes(self.kept, self.rules, within_runs=True)

    @cached_property
    def _decision(self) -> tuple[str, dict[str, str]]:
        return recommend(self.kept, self.verdict, self.across, self.within)

    @property
    def rule(self) -> str:
        return self._decision[0]

    @property
    def passed_over(self) -> dict[str, str]:
        return self._decision[1]

    @property
    def rival(self) -> str | None:
        """The rule that a reader would most expect in place of the recommended one."""
        if BEST_OOD_VALIDATION.name in self.passed_over:
            return BEST_OOD_VALIDATION.name
        scores = {rule: self.across[rule].ood.mean for rule in self.passed_over}
        ahead = [rule for rule in scores if scores[rule] > self.scores[1] + self.verdict.tolerance]
        return max(ahead, key=lambda rule: scores[rule], default=None)

    @property
    def checkpoint(self) -> str:
        return self.panel.name_rows([self.across[self.rule].row])[0]

    @property
    def row(self) -> int:
        return self.panel.input_row(self.across[self.rule].row)

    @cached_property
    def scores(self) -> tuple[float, float]:
        """The recommended checkpoint's own ID and OOD scores."""
        position = np.flatnonzero(self.kept.row == self.across[self.rule].row)[0]
        return self.kept.id[position], self.kept.ood[position]

    @property
    def id_cost(self) -> float:
        return 0.0 if self.rule == BEST_ID.name else self.across[BEST_ID.name].id - self.scores[0]

    @property
    def regret(self) -> float:
        return max(0.0, self.across[ORACLE.name].gain.mean)

    @property
    def id_guidance(self) -> str | None:
        """Whether, within a run, selecting by ID beats a random pick from its better half."""
        if not self.within or not (gain := self.within[BETTER_HALF.name].gain).interval:
            return None
        if gain.low > 0:
            return "misleads"
        return "helps" if gain.high < 0 else "unclear"

    @property
    def surest_checks(self) -> list[Check]:
        """The surest drop along training, and the surest between runs or settings."""
        surest: dict[bool, Check] = {}
        for check in self.verdict.found:
            surest.setdefault(check.scope == WITHIN_RUNS, check)
        return list(surest.values())

    @property
    def independent_unit(self) -> str:
        found = self.verdict.found
        is_setting = found and found[0].scope == ACROSS_SETTINGS
        if is_setting or self.verdict.obstacle == FEW_SETTINGS:
            return "setting"
        return self.panel.sweep.unit

    @cached_property
    def n_ood_to_explain(self) -> float | None:
        error = self.panel.ood.is_fraction and self.verdict.noise_to_overturn
        return noise.size_for(self.kept.ood, error) if error else None

    @property
    def n_ood_needed(self) -> float:
        return noise.size_for(self.kept.ood, self.verdict.ood_noise_needed)

    @property
    def n_id_needed(self) -> float:
        assert self.verdict.open_check
        return noise.size_for(self.kept.id, self.verdict.open_check.id_spread / 4)

    @cached_property
    def warnings(self) -> list[str]:
        return list(cautions(self.models, self.kept, self.verdict, self.n_ood_to_explain))

    @cached_property
    def within_run_spearman(self) -> float:
        return trends.within_run_spearman(self.models)

    @cached_property
    def top_spearman(self) -> float:
        top = self.models.top_by_id(trends.TOP_SHARE)
        return trends.spearman(top.id, top.ood)

    @cached_property
    def probit_line(self) -> trends.ProbitLine | None:
        x, y = self.panel.id, self.panel.ood
        if not (x.is_fraction and y.is_fraction):
            return None
        return trends.probit_line(x.sign * self.models.id, y.sign * self.models.ood)

    @cached_property
    def oracle_noise(self) -> dict[str, Any] | None:
        """The oracle's lead if all models were equally good, and their errors independent."""
        kept, has_size = self.kept, bool(self.kept.ood_scale.test_size)
        error = (
            kept.ood_scale.noise(kept.ood)
            if has_size
            else noise.jitter(kept.ood, kept.run, kept.step)
        )
        if error is None:
            return None
        lengths, counts = np.unique(np.bincount(kept.run), return_counts=True)
        per_run = np.average([noise.expected_maximum(n) for n in lengths], weights=counts)
        return {
            "from": "test set size" if has_size else "step-to-step jitter",
            "per_model": error,
            "across_runs": error * noise.expected_maximum(len(kept)),
            "within_runs": error * per_run,
        }

    @cached_property
    def views(self) -> dict[str, Cloud]:
        """What narrower studies would have kept."""
        models = self.models
        if models.has_one_model_per_run:
            return {"ID winners (top tenth)": Cloud(self.panel, models.top_by_id(0.1))}
        rules = {"last epoch of each run": best_on("", "epoch"), "ID winner of each run": BEST_ID}
        masks = {name: rule.is_picked(models.columns, models.run) for name, rule in rules.items()}
        return {name: Cloud(self.panel, models.take(m)) for name, m in masks.items() if m.any()}

    @cached_property
    def as_dict(self) -> dict[str, Any]:
        models, lengths = self.models, np.bincount(self.models.run)
        front = trends.pareto_front(models.id, models.ood)
        near_best = models.id >= models.id.max() - 2 * models.id_scale.noise(self.kept.id)
        scopes = {"across_runs": self.across, "within_runs": self.within}
        return {
            "recommendation": self._recommendation(),
            **self.headline(),
            **self.verdict_as_dict(),
            "ood": self.panel.ood.name,
            "group": self.panel.group,
            "regret": self.regret,
            "majority_class": {"id": self.panel.id_majority, "ood": self.panel.ood_majority},
            "selection": {scope: self._outcomes(found, False) for scope, found in scopes.items()},
            "controls": {scope: self._outcomes(found, True) for scope, found in scopes.items()},
            "run_lengths": (lengths.min(), lengths.max()),
            "within_run_spearman": self.within_run_spearman,
            "top_spearman": self.top_spearman,
            "probit_line": self.probit_line and asdict(self.probit_line),
            "n_pareto": len(front),
            "pareto_front": self._names(models.row[front]),
            "n_set_aside": len(models) - len(self.kept),
            "set_aside": self._names(models.row[self.verdict.set_aside]),
            "n_tied_with_best_id": near_best.sum() if models.id_scale.test_size else None,
            "oracle_noise": self.oracle_noise,
            "views": {name: view.headline() for name, view in self.views.items()},
            "warnings": self.warnings,
        }

    def verdict_as_dict(self) -> dict[str, Any]:
        verdict = self.verdict
        return {
            "tradeoff": verdict.answer,
            "independent_unit": self.independent_unit,
            "explanation": one_line(macros("verdict").explanation(self)),
            "obstacle": verdict.obstacle,
            "n_ood_to_explain": self.n_ood_to_explain and math.floor(self.n_ood_to_explain),
            "least_drop": verdict.least_drop,
            "tolerance": verdict.tolerance,
            "checks": [
                {
                    "where": check.where,
                    "scope": check.scope,
                    "n_runs": check.n_units,
                    "drop": check.drop.mean,
                    "interval": check.drop.interval,
                    "p": check.drop.p_value,
                    "p_needed": check.p_needed,
                    "found": check in verdict.found,
                }
                for check in verdict.checks
            ],
        }

    def _names(self, rows: np.ndarray) -> list[str]:
        return self.panel.name_rows(rows[:MAX_NAMED])

    def _recommendation(self) -> dict[str, Any]:
        (id_score, ood), by_id = self.scores, self.across[BEST_ID.name]
        is_by_id, within_runs = self.rule == BEST_ID.name, None
        if self.within:
            gain, random = (self.within[rule].gain for rule in (self.rule, BETTER_HALF.name))
            within_runs = {
                "ood_gain": gain.mean,
                "ood_gain_interval": gain.interval,
                "random_pick_gain": random.mean,
                "random_pick_gain_interval": random.interval,
                "id_guidance": self.id_guidance,
            }
        return {
            "rule": self.rule,
            "checkpoint": self.checkpoint,
            "row": self.row,
            "id": self.panel.id.sign * id_score,
            "ood": self.panel.ood.sign * ood,
            "ood_gain": 0.0 if is_by_id else ood - by_id.ood.mean,
            "id_cost": self.id_cost,
            "random_pick_gain": self.across[BETTER_HALF.name].gain.mean,
            "within_runs": within_runs,
            "passed_over": self.passed_over,
        }

    def _outcomes(self, found: dict[str, Outcome], controls: bool) -> list[dict[str, Any]]:
        entries = []
        for rule, outcome in found.items():
            if (outcome.rule in CONTROLS) != controls:
                continue
            ood = -outcome.ood if self.panel.ood.lower_is_better else outcome.ood
            is_one_choice = found is self.across and not controls
            entries.append(
                {
                    "rule": rule,
                    "id": self.panel.id.sign * outcome.id,
                    "ood": ood.mean,
                    "ood_interval": ood.interval,
                    "gain": outcome.gain.mean,
                    "gain_interval": outcome.gain.interval,
                    "random_pick_gain": found[BETTER_HALF.name].gain.mean,
                    "row": self.panel.input_row(outcome.row) if is_one_choice else None,
                    "n_chosen": len(outcome.rows),
                    "chosen": [] if controls else self._names(outcome.rows),
                }
            )
        return entries
