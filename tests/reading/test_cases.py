"""Small inputs that were once misread, each with the outcomes that are right for it."""

import json
import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot
from typer.testing import CliRunner

import idood
from idood import cli
from idood.errors import InputError

CASES = sorted(Path(__file__).with_name("cases").glob("*/case.json"))


def same(found, right):
    if isinstance(right, list):
        return any(same(found, expected) for expected in right)
    return found == (pytest.approx(right, abs=1e-4) if isinstance(right, float) else right)


def meets(result, outcome):
    """An outcome is a refusal that matches a pattern, or else values of the report."""
    if "refused" in outcome or result.exception:
        is_refused = isinstance(result.exception, InputError) and "refused" in outcome
        return is_refused and re.search(outcome["refused"], str(result.exception), re.IGNORECASE)
    found, outcome = json.loads(result.stdout), dict(outcome)
    pearsons = [panel["pearson"] for panel in found["panels"]]
    pick = found["recommendation"]
    return (
        all(
            re.search(right, pick[key]) if isinstance(right, str) else same(pick[key], right)
            for key, right in outcome.pop("recommendation", {}).items()
        )
        and re.search(outcome.pop("warns", ""), " ".join(found["warnings"]), re.IGNORECASE)
        and all(same(right, pearsons) for right in outcome.pop("panel_pearsons", []))
        and all(same(found[key], right) for key, right in outcome.items())
    )


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.parent.name)
def test_case(path, monkeypatch):
    case = json.loads(path.read_text())
    monkeypatch.chdir(path.parent)
    result = CliRunner().invoke(cli.app, ["audit", *case["arguments"], "--json"])
    assert any(meets(result, expected) for expected in case["any_of"]), (
        result.exception or case["about"]
    )


def as_python(arguments):
    """The paths and the options of a command line."""
    first = next((n for n, word in enumerate(arguments) if word[:2] == "--"), len(arguments))
    options = {}
    for flag, value in zip(arguments[first::2], arguments[first + 1 :: 2], strict=True):
        options.setdefault(flag[2:].replace("-", "_"), []).append(value)
    return arguments[:first], options


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("path", CASES, ids=lambda path: path.parent.name)
def test_the_four_tools_agree(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    paths, options = as_python(json.loads(path.read_text())["arguments"])
    try:
        found = idood.audit(paths, **options).to_dict()
    except InputError as refusal:
        compare = partial(idood.compare, by="seed", baseline="0")
        for tool in (compare, idood.choose, idood.plot):
            with pytest.raises(InputError, match=f"^{re.escape(str(refusal))}$"):
                tool(paths, **options)
        return
    sweep, panels = idood.read(paths, **options), found["panels"]

    picks = idood.choose(paths, **options).xs(
        "best ID", level=-1 if len(set(sweep.table["test_set"])) > 1 else None
    )
    names = dict(zip(sweep.table["row"], sweep.name_rows(sweep.table.index), strict=True))
    for row, panel in zip(np.ravel(picks["row"]), panels, strict=False):
        best_id = next(
            rule for rule in panel["selection"]["across_runs"] if rule["rule"] == "best ID"
        )
        assert names[row] in best_id["chosen"]

    axes = np.ravel(idood.plot(paths, color="", **options))
    n_dots = [len(ax.collections[0].get_offsets()) for ax in axes]
    pyplot.close("all")
    assert n_dots == [panel["n_models"] for panel in panels]

    # Any column that parts the runs of a test set will do as a method.
    rows = sweep.table["test_set"] == 0
    by = next(
        (name for name in sweep.roles.run if sweep.labels(name, "by")[rows].nunique() > 1), None
    )
    if by is not None and len(panels) == 1:
        baseline = sweep.labels(by, "by")[0]
        compared = idood.compare(paths, by=by, baseline=baseline, **options).to_dict()
        assert (compared["columns"], compared["left_out"]) == (found["columns"], found["left_out"])
        entries = compared["comparisons"]
        n_models = entries[0]["n_baseline_models"] + entries[0]["n_baseline_set_aside"]
        n_models += sum(entry["n_models"] + entry["n_set_aside"] for entry in entries)
        assert n_models == found["n_models"]
