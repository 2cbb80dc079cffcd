"""The part of a report that is folded away."""

from collections.abc import Iterator

from idood.analysis.checks import ACROSS_SETTINGS, Check
from idood.auditing import tables
from idood.auditing.findings import Panel
from idood.auditing.parsed_table import ParsedTable
from idood.auditing.render import Block
from idood.auditing.summary import place
from idood.auditing.wording import amount, correlation, count, paragraph, score, with_bounds

MOST_LISTED = 50
PATTERNS = {
    "increasing": "Models that are better ID tend to be better OOD.",
    "vertical": "Most models are alike ID, and differ much more OOD.",
    "low horizontal": "The OOD score stays low, whatever the ID score.",
    "no trend": "Taken together, the models neither rise nor fall.",
    "decreasing": "Models that are better ID tend to be worse OOD.",
    "rising then falling": "The OOD score improves with the ID score up to a point, then worsens.",
    "too little evidence": "There are too few independent models to name a shape.",
}
ROLE_LABELS = {
    "id": "ID",
    "ood": "OOD",
    "ood_val": "OOD validation",
    "run": "Run",
    "step": "Step",
    "group": "Group",
}


def what_was_read(parsed: ParsedTable) -> Iterator[Block]:
    def column(name: str) -> str:
        if name not in parsed.metrics:
            return repr(name)
        metric = parsed.metrics[name]
        direction = ", lower is better" if metric.lower_is_better else ""
        return f"{name!r} ({metric.unit}{direction})"

    parts = []
    for role, label in ROLE_LABELS.items():
        if names := getattr(parsed.roles, role):
            columns = " + ".join(map(column, names if isinstance(names, list) else [names]))
            how = ", chosen automatically" if role in parsed.roles.chosen else ""
            parts.append(f"{label}: {columns}{how}.")
    yield Block("heading", "What was read")
    yield paragraph(*parts)
    yield from map(paragraph, parsed.remarks.notes)


def details(parsed: ParsedTable, panel: Panel) -> Iterator[Block]:
    yield from _selection(parsed, panel)
    yield from _checks(parsed, panel)
    yield from _pattern(panel)
    yield from _views(panel)


def _selection(parsed: ParsedTable, panel: Panel) -> Iterator[Block]:
    table, decision = tables.as_text(parsed, [panel]), panel.decision
    yield Block("heading", "What each rule gives")
    for scope, rows in table.groupby("chosen from", sort=False):
        cells = rows.drop(columns="chosen from")
        header = [f"from {scope}", *cells.columns[1:]]
        yield Block("table", rows=[header, *cells.to_numpy().tolist()])
    yield paragraph(
        "A gain is over choosing by ID, and models that tie are averaged. The choice from all "
        "models is made only once, so it has no interval. Nor has a rule that nearly always picks "
        "the best-ID model. A random pick is from the better half by ID.",
        *_on_luck(panel),
    )
    for title, choices in (
        ("from all models", decision.across_runs),
        (f"in each {parsed.unit}", decision.within_runs),
    ):
        if choices:
            rules = choices.by_rule.values()
            names = [(one.rule, name) for one in rules for name in one.chosen[:MOST_LISTED]]
            title = f"The checkpoints chosen {title} (up to {MOST_LISTED} a rule)"
            yield Block("details", title, [("rule", "checkpoint"), *names])
    if panel.set_aside:
        names_only = [(name,) for name in ["checkpoint", *panel.set_aside[:MOST_LISTED]]]
        yield Block("details", f"The models set aside (up to {MOST_LISTED})", names_only)


def _on_luck(panel: Panel) -> Iterator[str]:
    yield "The oracle selects and scores on one split, which flatters it."
    if noise := panel.oracle_noise:
        lead = amount(noise.across_runs, panel.ood_metric)
        if panel.within_runs:
            lead += f", and by {amount(noise.within_runs, panel.ood_metric)} within a run"
        yield (
            f"Were all models equally good, noise alone (judged from the {noise.judged_from}) "
            f"could put it ahead by up to {lead}."
        )
    elif panel.ood_metric.is_fraction:
        yield (
            "Give the OOD test set's size (--n-ood) to see how much of its lead noise could "
            "explain."
        )
    if tied := panel.n_tied_with_best_id:
        yield f"Within two standard errors of the best ID score: {count(tied, 'model')}."


def _checks(parsed: ParsedTable, panel: Panel) -> Iterator[Block]:
    verdict = panel.cloud.tradeoff
    if not verdict.checks:
        return

    def row(check: Check) -> tuple[str, ...]:
        unit = "setting" if check.scope == ACROSS_SETTINGS else parsed.unit
        drop = with_bounds(check.drop.mean, check.drop.interval, panel.ood_metric)
        found = "yes" if check in verdict.found else ""
        return place(check, parsed), drop, count(check.n_units, unit), found

    yield Block("heading", "Where a trade-off was looked for")
    yield paragraph(
        f"The audit looked in {count(len(verdict.checks), 'place')}, and "
        f"{len(verdict.found) or 'none'} of them showed a trade-off. The more it tries, the "
        "clearer a drop must be to count."
    )
    header = ("where", "OOD lost as ID improves (95% interval)", "from", "found")
    yield Block("details", "Each of those places", [header, *map(row, verdict.checks)])


def _pattern(panel: Panel) -> Iterator[Block]:
    cloud = panel.cloud
    parts = [
        PATTERNS[cloud.pattern],
        f"Spearman's correlation is {correlation(cloud.spearman)} pooled (Pearson "
        f"{correlation(cloud.pearson)}), {correlation(panel.within_run_spearman)} within the "
        f"average run, and {correlation(panel.top_spearman)} in the top quarter by ID.",
    ]
    if panel.id_metric.sign != panel.ood_metric.sign:
        parts.append("Positive means that the two improve together.")
    if line := panel.probit_line:
        parts.append(
            f"A line on probit axes has slope {line.slope:.2f} and R² {line.r_squared:.2f}."
        )
        if line.n_clipped:
            moved = count(line.n_clipped, "model")
            parts.append(f"For that fit, scores of 0 or 1 were moved just inside ({moved}).")
    parts.append(f"The Pareto front holds {count(panel.n_pareto, 'model')}.")
    shortest, longest = panel.run_lengths
    if shortest != longest:
        parts.append(f"Runs are uneven, with {shortest:,} to {longest:,} checkpoints.")
    yield Block("heading", f"The shape of all the models together: {cloud.pattern}")
    yield paragraph(*parts)


def _views(panel: Panel) -> Iterator[Block]:
    rows = [("kept", "models", "ID span", "Spearman", "pattern", "trade-off", "best OOD")]
    for name, view in {"everything": panel.cloud, **panel.views}.items():
        sizes = (f"{view.n_models:,}", amount(view.id_span, panel.id_metric))
        seen = (correlation(view.spearman), view.pattern, view.tradeoff.answer)
        rows.append((name, *sizes, *seen, score(view.best_ood, panel.ood_metric)))
    yield Block("heading", "What a narrower study would have seen")
    yield Block("table", rows=rows)
    missing_it = [name for name, view in panel.views.items() if view.tradeoff.answer != "yes"]
    if panel.cloud.tradeoff.answer == "yes" and missing_it:
        yield paragraph(
            f"Keeping only the {' or the '.join(missing_it)} would have hidden the trade-off."
        )
