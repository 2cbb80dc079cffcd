"""The documented commands, with each of their flags, on what a release stored."""

import json
import runpy
import sys
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import idood
from idood import cli
from idood.errors import InputError


def command(line):
    return CliRunner().invoke(cli.app, line.split(), catch_exceptions=False).stdout


def test_run_and_status(stored, monkeypatch):
    command("run mimic-chronological --scale quick --device cpu --workers 1")
    assert len(idood.load_results("runs/mimic-chronological-quick")) == 6
    assert json.loads(command("status heads --json")) == {
        "done": ["backbone-0"],
        "running": [],
        "left": ["backbone-1"],
        "failed": {},
    }
    assert "1 of 2 jobs done" in command("status heads")

    monkeypatch.delenv("IDOOD_DATA")
    monkeypatch.setenv("IDOOD_DOWNLOADS", "data")
    command("run camelyon17 --scale quick --backbones train --similarity signed --out mine")
    assert idood.load_metadata("mine")["settings"]["heads"]["similarity"] == "signed"
    with pytest.raises(InputError, match="No Dask scheduler answers"):
        command("run mimic --scheduler unknown://nowhere")


def test_audit(stored):
    table = pd.read_csv("sweep.csv").set_axis(["job", "t", "a", "b", "c"], axis=1)
    table = table.assign(wrong=100 - 100 * table["b"], half=table["job"] % 2, all=1)
    table.to_excel("sweep.xlsx", sheet_name="runs", index=False)
    printed = command(
        "audit sweep.xlsx --id a --ood b --ood wrong --run job --run all --step t --ood-val c "
        "--group half --group all --n-id 5000 --n-ood 5000 --n-ood 4000 --lower-is-better wrong "
        "--unit wrong=percent --unit b=fraction --sheet runs --json --html page.html"
    )
    found = json.loads(printed)
    assert (found["n_runs"], len(found["panels"]), found["lower_is_better"]) == (12, 4, ["wrong"])
    assert Path("page.html").read_text("utf-8").startswith("<!DOCTYPE html>")
    assert "trade-off" in command("audit methods-whole")


def test_bench(monkeypatch):
    from idood.bench import steps

    tiny = {"n_rows": 512, "n_features": 8, "rounds": 1}
    monkeypatch.setattr(steps.compare, "__kwdefaults__", tiny)
    times = {f"{version}_seconds_per_step" for version in ("reference", "stacked", "fast")}
    others = {"speedup", "share_of_matmul", "shape", "hardware", "torch"}
    assert set(json.loads(command("bench steps --json"))) >= times | others
    with pytest.raises(InputError, match="steps, .*classes, sweep, job, scaling, .*networks"):
        command("bench everything")


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
def test_the_calibration_runs_as_a_module(monkeypatch, capsys):
    """On two sweeps a cell, in place of a thousand."""
    monkeypatch.setattr(sys, "argv", ["calibration"])
    shortened = {"range": lambda *bounds: range(*bounds)[:2]}
    runpy.run_module("idood.analysis.calibration", shortened, "__main__")
    header, _, *rows = capsys.readouterr().out.splitlines()
    assert header.startswith("| sweep | 12 × 15, n = 5,000 |")
    assert any(row.startswith("| trade-off: within runs | 0.2% (0%)") for row in rows)
