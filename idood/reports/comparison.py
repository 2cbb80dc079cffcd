"""What `idood.compare` returns. Its dictionary's keys are a stored format, so none may go."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from idood.analysis.contrast import Answer, Contrast, Overall, average_of, overall
from idood.analysis.gains import MethodGain
from idood.analysis.selection import BEST_ID, BEST_OOD_VALIDATION, LAST_EPOCH, ORACLE, RULES
from idood.reports import wording
from idood.reports.panels import ScoredPanel
from idood.reports.rendering import BaseReport

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_PRINTED_ROWS = 12  # Of the table of methods × test sets, unless one rule needs more.
_FRAME_COLUMNS = [
    *("group", "ood_column", "method", "baseline", "at", "gain", "low", "high", "answer"),
    *("share_outside", "id", "ood", "baseline_id", "baseline_ood", "id_gain"),
    *("equal_choice_gain", "equal_choice_low", "equal_choice_high"),
    *("n_runs", "n_baseline_runs", "paired"),
]


@dataclass(frozen=True)
class Section:
    """One panel's contrasts, by the method's name."""

    panel: ScoredPanel
    baseline: str
    contrasts: dict[str, Contrast]

    @property
    def fullest(self) -> Contrast:
        """The one with most of the baseline's models, since pairing may leave some out."""
        return max(self.contrasts.values(), key=lambda found: len(found.baseline))

    @property
    def warnings(self) -> list[str]:
        where = f" in {self.panel.group}" if self.panel.group else ""
        failed = {self.baseline: (self.fullest.n_baseline_failed, self.fullest.baseline)}
        failed |= {name: (found.n_failed, found.method) for name, found in self.contrasts.items()}
        counts = [
            f"{n:,} of {n + len(rest):,} for {name}" for name, (n, rest) in failed.items() if n
        ]
        texts = [f"Diverged or untrained models are left out{where}: {', '.join(counts)}."]
        return (texts if counts else []) + [
            f"{found.n_unpaired_runs:,} runs{where} hold only one of {name} and {self.baseline}, "
            "and are left out of their paired comparison."
            for name, found in self.contrasts.items()
            if found.n_unpaired_runs
        ]


@dataclass(frozen=True, repr=False)
class Comparison(BaseReport):
    """What `idood.compare` found. Print it, or leave it as the last line of a notebook cell.

    `to_dict()` has `by`, `baseline`, the `unit` that counts as a run, and an entry in `comparisons`
    for each `method`, `group` and `ood_column`, with these keys:

    - `headline`: whether the method is "better", "worse" or "unclear" under `id` and `ood`, with
      `id_gain`, `gain` and their intervals.
    - `answer`: its place against the front. `is_extrapolated` says that this rests on the selected
      models and not on matching, and `answer_interval` is the stricter interval that it uses.
    - `doubt`: why it is inconclusive: "too few runs", "wide interval", "ID noise", "borderline",
      "test set luck" or "better on both".
    - `gain`, `interval`: the OOD gain at matched ID score, and its 95% confidence interval.
    - `share_outside`, `matched_id_range`: how much of the method is unmatched, and the ID scores
      of the rest.
    - `least_test_size`: the size of OOD test set that the answer needs.
    - `loses_on_both`: whether, selected by ID score, it is lower ID and clearly lower OOD.
    - `selection`: for each `rule`, both sides' scores, `id_gain`, `gain` and `interval`. The best
      of more checkpoints is higher, so where one side's runs are longer, `equal_choice_gain` and
      `equal_choice_interval` are for a rule that sees equally many of each.
    - `paired`, `n_unpaired_runs`: whether runs were paired, and how many that left out.
    - `n_runs`, `n_models`, `n_set_aside`: the method's counts. The baseline's are
      `n_baseline_runs`, `n_baseline_models` and `n_baseline_set_aside`.

    `across_test_sets` has an entry for each `rule` and `method`, with the headline's keys, `p`,
    `interval_across_sets`, `n_ahead` and `n_test_sets`. Its `interval` is over runs, for these test
    sets, and does not allow for their sampling noise.
    """

    template: ClassVar[str] = "compare"
    by: str
    baseline: str
    sections: list[Section]
    not_compared: list[str]

    @property
    def panels(self) -> list[ScoredPanel]:
        return [section.panel for section in self.sections]

    @property
    def can_average(self) -> bool:
        """Panels of different models or settings are no sample of test sets."""
        return super().can_average and not (self.sweep.may_pool and self.panels[0].group)

    @cached_property
    def mixed_settings(self) -> dict[str, list[str]]:
        """For each setting that differs among the runs of a side, the sides for which it does."""
        sides = [(self.baseline, section.fullest.baseline) for section in self.sections]
        sides += [(name, c.method) for s in self.sections for name, c in s.contrasts.items()]
        mixed = {}
        for setting in self.sweep.settings:
            codes = self.sweep.labels(setting, "setting").cat.codes.to_numpy()
            if names := [name for name, models in sides if np.ptp(codes[models.row])]:
                mixed[setting] = list(dict.fromkeys(names))
        return mixed

    @property
    def n_contrasts(self) -> int:
        return sum(len(section.contrasts) for section in self.sections)

    @property
    def has_intervals(self) -> bool:
        return any(found.gain.interval for s in self.sections for found in s.contrasts.values())

    @property
    def warnings(self) -> list[str]:
        texts = [text for section in self.sections for text in section.warnings]
        return list(dict.fromkeys(texts + self.not_compared))

    @cached_property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(name for section in self.sections for name in section.contrasts))

    @cached_property
    def rules(self) -> list[str]:
        """Those that some contrast has. The first is the one that the headline selects by."""
        found = [contrast for section in self.sections for contrast in section.contrasts.values()]
        return [rule.name for rule in RULES if any(rule.name in each.rules for each in found)]

    @property
    def main_rules(self) -> list[str]:
        """As many as fit the short report."""
        names = [rule.name for rule in (BEST_ID, BEST_OOD_VALIDATION, ORACLE, LAST_EPOCH)]
        room = max(1, MAX_PRINTED_ROWS // (len(self.methods) + 1))
        shown = [name for name in names if name in self.rules][:room]
        return [name for name in self.rules if name in shown] or self.rules

    def answers_of(self, method: str) -> list[Answer]:
        return [s.contrasts[method].answer for s in self.sections if method in s.contrasts]

    def overall(self, rule: str) -> dict[str, Overall]:
        """Each method's gain across the test sets that it shares with the baseline."""
        results = {}
        for method in self.methods if self.can_average else []:
            gains = self._gains(method, rule)
            groups = [s.panel.group for s, gain in zip(self.sections, gains, strict=True) if gain]
            if groups:
                results[method] = overall(list(filter(None, gains)), groups, len(self.methods))
        return results

    def scores_by_method(self, rule: str) -> dict[str, list[str]]:
        """Each method's OOD score on each test set, and its average if it has them all."""
        of_baseline = [section.fullest.under(rule) for section in self.sections]
        scores = {self.baseline: [gain.baseline_ood if gain else None for gain in of_baseline]}
        for method in self.methods:
            scores[method] = [gain.ood if gain else None for gain in self._gains(method, rule)]
        metrics = [panel.ood for panel in self.panels]
        groups = [panel.group for panel in self.panels]
        rows = {}
        for method, row in scores.items():
            known = [estimate for estimate in row if estimate]
            if self.can_average:
                row = [*row, average_of(known, groups) if len(known) == len(row) else None]
            cells = zip(row, [*metrics, metrics[0]], strict=False)
            rows[method] = [wording.with_error(cell, y) if cell else "n/a" for cell, y in cells]
        return rows

    def to_frame(self) -> pd.DataFrame:
        """The gains and their intervals, as numbers.

        Returns:
            A DataFrame with a row for each comparison at matched ID score, and one for each of its
            selection rules. The column `at` says which.

        Example:
            >>> frame = idood.compare("pcam", by="method", baseline="erm").to_frame()
            >>> frame["at"].tolist()[:2]
            ['matched ID', 'best ID']
        """
        rows = []
        for entry in self.to_dict()["comparisons"]:
            shared = ("group", "ood_column", "method", "n_runs", "n_baseline_runs", "paired")
            common = {key: entry[key] for key in shared} | {"baseline": self.baseline}
            for gain in [entry, *entry["selection"]]:
                row = common | gain | {"at": gain.get("rule", "matched ID")}
                for start in ("", "equal_choice_"):
                    ends = gain.get(f"{start}interval") or (np.nan, np.nan)
                    row[f"{start}low"], row[f"{start}high"] = ends
                rows.append(row)
        numbers = [name for name in _FRAME_COLUMNS if name.endswith("gain")]
        return pd.DataFrame(rows, columns=_FRAME_COLUMNS).astype(dict.fromkeys(numbers, float))

    def plot(self) -> "Figure":
        """Draw the models with the baseline's front, and each method's gain over it.

        Returns:
            A Matplotlib figure, with those two plots for each test set.

        Example:
            >>> idood.compare("pcam-drift", by="method", baseline="erm").plot().savefig("gain.pdf")
        """
        from idood.reports.figures import comparison_figure  # Matplotlib is slow to import.

        return comparison_figure(self.sections, self.methods)

    def _gains(self, method: str, rule: str) -> list[MethodGain | None]:
        contrasts = (section.contrasts.get(method) for section in self.sections)
        return [found.under(rule) if found else None for found in contrasts]

    def _findings(self) -> dict[str, Any]:
        return {
            "by": self.by,
            "baseline": self.baseline,
            "unit": self.sweep.unit,
            "comparisons": [
                _entry(section.panel, method, found)
                for section in self.sections
                for method, found in section.contrasts.items()
            ],
            "across_test_sets": [
                {"method": method, "rule": rule, **_gains_and_signs(found)}
                | {"interval_across_sets": found.across_sets.interval, "p": found.p_value}
                | {"n_ahead": found.n_ahead, "n_test_sets": found.n_test_sets}
                for rule in self.rules
                for method, found in self.overall(rule).items()
            ],
        }


def _gains_and_signs(found: Contrast | Overall) -> dict[str, Any]:
    words = {1: "better", 0: "unclear", -1: "worse"}
    return {
        "id": words[found.id_sign],
        "id_gain": found.id_gain.mean,
        "id_interval": found.id_gain.interval,
        "ood": words[found.ood_sign],
        "gain": found.gain.mean,
        "interval": found.gain.interval,
    }


def _entry(panel: ScoredPanel, method: str, found: Contrast) -> dict[str, Any]:
    matched_id = panel.id.sign * found.method.id[found.matched.is_matched]
    return {
        "group": panel.group,
        "ood_column": panel.ood.name,
        "method": method,
        "headline": _gains_and_signs(found),
        "answer": found.answer.name,
        "doubt": found.answer.doubt,
        "is_extrapolated": found.answer.is_extrapolated,
        "gain": found.matched.gain,
        "interval": found.matched.interval(),
        "answer_interval": found.answer.interval,
        "least_test_size": found.answer.min_test_size,
        "loses_on_both": found.id_gain.mean < 0 and found.gain.high < 0,
        "share_outside": found.share_outside,
        "matched_id_range": (matched_id.min(), matched_id.max()) if len(matched_id) else None,
        "paired": found.paired,
        "n_runs": found.method.n_runs,
        "n_baseline_runs": found.baseline.n_runs,
        "n_models": len(found.method),
        "n_baseline_models": len(found.baseline),
        "n_unpaired_runs": found.n_unpaired_runs,
        "n_set_aside": found.n_failed,
        "n_baseline_set_aside": found.n_baseline_failed,
        "selection": [
            {
                "rule": rule,
                "id": panel.id.sign * gain.id.mean,
                "ood": panel.ood.sign * gain.ood.mean,
                "baseline_id": panel.id.sign * gain.baseline_id.mean,
                "baseline_ood": panel.ood.sign * gain.baseline_ood.mean,
                "id_gain": gain.id_gain.mean,
                "gain": gain.gain.mean,
                "interval": gain.gain.interval,
                "equal_choice_gain": gain.equal_choice and gain.equal_choice.mean,
                "equal_choice_interval": gain.equal_choice and gain.equal_choice.interval,
            }
            for rule, gain in found.rules.items()
        ],
    }
