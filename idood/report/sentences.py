"""Putting an audit's facts into plain words."""

from collections.abc import Iterator
from typing import Any

from idood.analysis.panel import Panel
from idood.analysis.prepare import Metric, Prepared
from idood.analysis.selection import ORACLE, VALIDATION
from idood.report.render import Block

PATTERNS = {
    "increasing": "Models that are better ID tend to be better OOD.",
    "vertical": "The models are alike ID but differ OOD, so the ID score cannot tell them apart.",
    "low horizontal": "The OOD score stays low, whatever the ID score.",
    "no trend": "The ID score says little about the OOD score.",
    "decreasing": "Models that are better ID tend to be worse OOD.",
    "rising then falling": "The OOD score improves with the ID score up to a point, then worsens.",
    "too little evidence": "There are too few independent models to name a shape.",
}


def _score(value: float, metric: Metric) -> str:
    return f"{value:.1%}" if metric.is_fraction else f"{value:.4g}"


def _number(value: float, metric: Metric, sign: str = "") -> str:
    return f"{100 * value:{sign}z.1f}" if metric.is_fraction else f"{value:{sign}.3g}"


def _amount(value: float, metric: Metric) -> str:
    return _number(value, metric) + " points" * metric.is_fraction


def _range(interval: Any, metric: Metric, sign: str = "") -> str:
    return " to ".join(_number(bound, metric, sign) for bound in interval) if interval else "n/a"


def _correlation(value: float | None) -> str:
    return "n/a" if value is None else f"{value:+z.2f}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _paragraph(*parts: str) -> Block:
    return Block("paragraph", " ".join(filter(None, parts)))


def compose(data: Prepared, panels: list[Panel]) -> list[Block]:
    blocks = [Block("title", "Summary")]
    if len(panels) == 1:
        blocks.append(_paragraph(_headline(panels[0])))
    else:
        blocks += _overview(panels)
    blocks.append(Block("figure", "OOD against ID score, with fitted trends and the Pareto front."))
    blocks += _what_was_read(data)
    for panel in panels:
        blocks.append(Block("title", "Findings" if len(panels) == 1 else _name(panel)))
        for section in (_pattern, _tradeoff, _selection, _views):
            blocks += section(panel)
        if panel.facts["warnings"]:
            blocks.append(Block("heading", "Warnings"))
            blocks += [Block("warning", text) for text in panel.facts["warnings"]]
    return blocks


def _name(panel: Panel) -> str:
    return ": ".join(filter(None, [panel.facts["group"], panel.y.name]))


def _headline(panel: Panel) -> str:
    facts = panel.facts
    verdict = {
        "yes": "There is a trade-off: the ID score is not a safe guide here.",
        "no": "There is no sign of a trade-off.",
        "inconclusive": "Whether there is a trade-off is inconclusive.",
    }[facts["tradeoff"]]
    if facts["tradeoff"] != "yes" and facts["pattern"] in (
        "vertical",
        "no trend",
        "low horizontal",
    ):
        verdict += " But the ID score is little help in choosing."
    return (
        f"{verdict} Pattern: {facts['pattern']}, over {_count(facts['n_models'], 'model')} from "
        f"{_count(facts['n_runs'], 'run')}. The best ID model is "
        f"{_amount(facts['regret'], panel.y)} behind the best OOD score."
    )


def _overview(panels: list[Panel]) -> Iterator[Block]:
    rows = [("panel", "models", "runs", "Spearman", "pattern", "trade-off", "regret")]
    for panel in panels:
        facts = panel.facts
        counts = (f"{facts['n_models']:,}", f"{facts['n_runs']:,}")
        verdicts = (facts["pattern"], facts["tradeoff"], _amount(facts["regret"], panel.y))
        rows.append((_name(panel), *counts, _correlation(facts["spearman"]), *verdicts))
    yield Block("table", rows=tuple(rows))
    yield _paragraph(
        "Regret is how far the best ID model is behind the best OOD score. Each panel is tested by "
        "itself, so among many, a lone 'yes' may be chance."
    )


def _what_was_read(data: Prepared) -> Iterator[Block]:
    roles, source = data.roles, data.source
    yield Block("heading", "What was read")

    def column(name: str) -> str:
        metric = data.metrics.get(name)
        detail = metric and metric.unit + ", lower is better" * metric.lower_is_better
        return f"{name!r} ({detail})" if detail else repr(name)

    parts = []
    labels = {"id": "ID", "ood": "OOD", "ood_val": "OOD validation", "run": "Run", "step": "Step"}
    for role, label in (labels | {"group": "Group"}).items():
        if value := getattr(roles, role):
            names = " + ".join(map(column, value if isinstance(value, list) else [value]))
            parts.append(f"{label}: {names}{', chosen automatically' * (role in roles.chosen)}.")
    yield _paragraph(*parts)
    yield from map(_paragraph, source.notes)
    if left_out := +source.left_out:
        reasons = "; ".join(f"{count:,} ({reason})" for reason, count in left_out.items())
        yield Block("warning", f"Rows left out: {reasons}.")
    yield from (Block("warning", text) for text in source.warnings)


def _pattern(panel: Panel) -> Iterator[Block]:
    facts = panel.facts
    parts = [
        PATTERNS[facts["pattern"]],
        f"Spearman's correlation is {_correlation(facts['spearman'])} pooled (Pearson "
        f"{_correlation(facts['pearson'])}), {_correlation(facts['within_run_spearman'])} within "
        f"the average run, and {_correlation(facts['top_spearman'])} in the top quarter by ID.",
    ]
    if panel.x.sign != panel.y.sign:
        parts.append("Positive means that the two improve together.")
    if line := facts["probit_line"]:
        parts.append(
            f"The probit line has slope {line['slope']:.2f} and R² {line['r_squared']:.2f}."
        )
        if line["n_clipped"]:
            moved = _count(line["n_clipped"], "model")
            parts.append(f"For that fit, scores of 0 or 1 were moved just inside ({moved}).")
    parts.append(f"The Pareto front holds {_count(facts['n_pareto'], 'model')}.")
    shortest, longest = facts["run_lengths"]
    if shortest != longest:
        parts.append(f"Runs are uneven, with {shortest:,} to {longest:,} checkpoints.")
    yield Block("heading", f"1. Pattern: {facts['pattern']}")
    yield _paragraph(*parts)


def _tradeoff(panel: Panel) -> Iterator[Block]:
    facts, y = panel.facts, panel.y
    checks = facts["checks"]

    def drop(check: dict[str, Any]) -> str:
        return (
            f"{check['scope']}, {check['where']}, moving up in ID score costs "
            f"{_amount(check['drop'], y)} OOD (95% interval {_range(check['interval'], y)}, from "
            f"{_count(check['n_runs'], 'run')})."
        )

    yield Block("heading", f"2. Trade-off beyond noise: {facts['tradeoff']}")
    leads = [check for check in checks if check["drop"] >= facts["least_drop"]]
    if facts["tradeoff"] == "yes":
        found = [check for check in checks if check["found"]]
        tally = (
            f"{len(found)} of {_count(len(checks), 'check')} found one, allowing for their number."
        )
        yield _paragraph(tally, f"The clearest: {drop(found[0])}")
    elif facts["tradeoff"] == "no":
        yield _paragraph(
            f"None of {_count(len(checks), 'check')} found one, and over the whole range and its "
            f"upper half they rule out a trend that costs {_amount(facts['tolerance'], y)} or more."
        )
    elif checks:
        yield _paragraph(
            f"None of {_count(len(checks), 'check')} shows one, allowing for their number, but a "
            f"loss of {_amount(facts['tolerance'], y)} is not ruled out. More runs would help.",
            f"The nearest: {drop(leads[0])}" if leads else "",
        )
    else:
        yield _paragraph(
            "No check could be made: that takes several runs with different ID scores."
        )


def _selection(panel: Panel) -> Iterator[Block]:
    facts, x, y = panel.facts, panel.x, panel.y
    yield Block("heading", "3. What selecting on ID costs")
    for scope, lead in (
        ("across_runs", "Choosing one model from all (intervals resample the runs):"),
        ("within_runs", "Choosing one checkpoint in each run (means over runs):"),
    ):
        outcomes = facts["selection"][scope]
        if not outcomes:
            continue
        across = scope == "across_runs"
        rows = [
            ("rule", "ID", "OOD", "95% interval", "OOD gain", "95% interval", *["chosen"] * across)
        ]
        for one in outcomes:
            ties = f" (mean of {one['n_chosen']:,} tied)" * (one["n_chosen"] > 1)
            scores = (_score(one["id"], x), _score(one["ood"], y), _range(one["ood_interval"], y))
            gain = (_number(one["gain"], y, "+"), _range(one["gain_interval"], y, "+"))
            gain = ("", "") if one is outcomes[0] else gain
            rows.append((one["rule"], *scores, *gain, *[one["chosen"][0] + ties] * across))
        yield _paragraph(lead)
        yield Block("table", rows=tuple(rows))
        if not across:
            names = [(one["rule"], name) for one in outcomes for name in one["chosen"][:50]]
            title = "The checkpoints chosen in each run (up to 50 a rule)"
            yield Block("details", title, (("rule", "checkpoint"), *names))
    noise, rules = facts["oracle_noise"], [one["rule"] for one in facts["selection"]["across_runs"]]
    luck = "Give the OOD test set's size (--n-ood) to see how much of its lead noise could explain."
    if noise:
        within = f", and by {_amount(noise['within_runs'], y)} within a run"
        luck = (
            f"Were all models equally good, noise alone (judged from the {noise['from']}) could "
            f"put it ahead by up to {_amount(noise['across_runs'], y)}"
            f"{within * bool(facts['selection']['within_runs'])}."
        )
    tied = facts["n_tied_with_best_id"]
    yield _paragraph(
        f"The {ORACLE} selects and scores on one split, which flatters it.",
        luck if noise or y.is_fraction else "",
        "A separate OOD validation score (--ood-val) would give a fair comparison."
        * (VALIDATION not in rules),
        f"Within two standard errors of the best ID score: {_count(tied, 'model')}."
        if tied
        else "",
    )


def _views(panel: Panel) -> Iterator[Block]:
    yield Block("heading", "4. What a narrower study would have seen")
    rows = [("kept", "models", "ID span", "Spearman", "pattern", "trade-off", "best OOD")]
    for name, view in {"everything": panel.facts, **panel.facts["views"]}.items():
        sizes = (f"{view['n_models']:,}", _amount(view["id_span"], panel.x))
        seen = (_correlation(view["spearman"]), view["pattern"], view["tradeoff"])
        rows.append((name, *sizes, *seen, _score(view["best_ood"], panel.y)))
    yield Block("table", rows=tuple(rows))
    blind = [name for name, view in panel.facts["views"].items() if view["tradeoff"] != "yes"]
    if panel.facts["tradeoff"] == "yes" and blind:
        yield _paragraph(
            f"Keeping only the {' or the '.join(blind)} would have hidden the trade-off."
        )
