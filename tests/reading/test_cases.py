"""Small inputs that were once misread, each with the outcomes that are right for it."""

import json
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from idood import cli
from idood.errors import InputError

CASES = sorted(Path(__file__).with_name("cases").glob("*/case.json"))


def same(found, right):
    if isinstance(right, list):
        return any(same(found, one) for one in right)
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
    assert any(meets(result, one) for one in case["any_of"]), result.exception or case["about"]
