"""The command, as a user runs it."""

import inspect
import json
import subprocess
import sys

import pandas as pd
import pytest
import typer.main
from typer.testing import CliRunner

import idood
from idood import cli
from idood.analysis.calibration import simulate_sweep
from idood.errors import InputError
from idood.settings import HELP

# Runs the command as if torch were not installed.
WITHOUT_TORCH = """
import sys

class Absent:
    def find_spec(self, name, path, target=None):
        if name == "torch":
            raise ModuleNotFoundError(name=name)

sys.meta_path.insert(0, Absent())
from idood.cli import main
main()
"""


def command(*arguments, cwd):
    words = [sys.executable, "-c", WITHOUT_TORCH, *arguments]
    return subprocess.run(words, cwd=cwd, capture_output=True, text=True)


def test_audit_needs_no_torch_and_matches_the_function(tmp_path):
    table = simulate_sweep("within runs").set_axis(["job", "t", "val", "test"], axis=1)
    table.assign(test=100 - 100 * table["test"]).to_csv(tmp_path / "runs.csv", index=False)
    flags = "--id val --ood test --run job --step t --lower-is-better test --unit test=percent"
    done = command("audit", "runs.csv", *flags.split(), "--json", "--html", "a.html", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    found = json.loads(done.stdout)
    expected = idood.audit(table, id="val", ood="test", run="job", step="t").to_dict()
    for key in ("n_runs", "pearson", "regret", "tradeoff"):
        assert found[key] == pytest.approx(expected[key])
    assert "There is a trade-off" in (tmp_path / "a.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "options"), [("audit", {}), ("compare", {"by": "method", "baseline": "erm"})]
)
def test_reports_print_and_export_as_the_functions_do(tmp_path, monkeypatch, name, options):
    monkeypatch.chdir(tmp_path)
    flags = [f"--{flag}={value}" for flag, value in options.items()]
    flags += ["--csv", "new/a.csv", "--markdown", "a.md", "--latex", "a.tex"]
    done = CliRunner().invoke(cli.app, [name, "arxiv-archive", *flags], catch_exceptions=False)
    report = getattr(idood, name)("arxiv-archive", **options)
    assert done.stdout == f"{report}\n"
    assert (tmp_path / "a.md").read_text("utf-8") == report.to_markdown()
    assert (tmp_path / "a.tex").read_text("utf-8") == report.to_latex()
    saved, frame = pd.read_csv("new/a.csv"), report.to_frame()
    assert list(saved) == list(frame)
    numbers = frame.select_dtypes("number")
    pd.testing.assert_frame_equal(saved[list(numbers)], numbers, check_dtype=False)


@pytest.mark.parametrize("source", ["logs/runs.csv", "logs", "logs/*.csv"])
def test_an_export_never_replaces_the_input(tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/runs.csv").write_text("mine")
    with pytest.raises(InputError, match="--csv would overwrite .*among the inputs"):
        arguments = ["audit", source, "--csv", "logs/../logs/runs.csv"]
        CliRunner().invoke(cli.app, arguments, catch_exceptions=False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("audit nowhere.csv", "no file or folder nowhere.csv"),
        ("audit runs.csv --html runs.csv", "would overwrite runs.csv"),
        ("audit runs.csv --figure a.txt", "ends in .pdf, .png, .svg"),
        ("audit runs.csv --unit percent", "COL=UNIT"),
        ("status .", "has no run.json"),
        ("bench everything", "Choose from: steps"),
        ("run pcam --scale huge", "quick, colab, book, paper"),
    ],
)
def test_errors_are_one_message_and_change_nothing(
    tmp_path, monkeypatch, capsys, arguments, message
):
    (tmp_path / "runs.csv").write_text("mine")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["idood", *arguments.split()])
    monkeypatch.setattr("warnings.formatwarning", None)  # So that it is restored.
    with pytest.raises(SystemExit, match="^1$"):
        cli.main()
    error = capsys.readouterr().err
    assert error.startswith("idood: ") and message in error
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("arguments", "message"), [("run pcam", 'pip install ".[train]"'), ("status .", "no run.json")]
)
def test_only_training_needs_torch(tmp_path, arguments, message):
    done = command(*arguments.split(), cwd=tmp_path)
    assert done.returncode == 1 and done.stderr.startswith("idood: ") and message in done.stderr
    assert not list(tmp_path.iterdir())


def test_every_setting_is_a_flag_and_an_argument_of_run_study():
    flags = {
        option.name: option.opts
        for option in typer.main.get_command(cli.app).commands["run"].params
    }
    assert (flags["models"], flags["n_seeds"]) == (["--model"], ["--n-seeds"])
    assert set(HELP) <= flags.keys() & inspect.signature(idood.run_study).parameters.keys()
    assert f"n_seeds: {HELP['n_seeds']}" in idood.run_study.__doc__


def test_help_imports_nothing_heavy():
    code = "import sys, idood.cli; print({'numpy', 'pandas', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
