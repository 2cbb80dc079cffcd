"""The package as others get it: installed outside the checkout, on the oldest versions allowed."""

import ast
import doctest
import inspect
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import execute
import pytest
from PIL import Image

import idood
from idood.analysis.calibration import simulate_sweep

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
# Each part may import only those before it.
FLOW = [
    *(
        "errors",
        "settings",
        "metrics",
        "atomic",
        "locks",
        "local_disk",
        "results",
        "reading",
        "analysis",
        "data",
        "training",
        "studies",
    ),
    *("bench", "theory", "scoring", "plots", "reports", "companion"),
    "examples",
]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_imports_flow_one_way():
    order, training = FLOW, {"data", "training", "studies", "bench"}
    assert {path.parent.name for path in ROOT.glob("idood/*/__init__.py")} <= {*order, "cli"}
    for position, part in enumerate(order):
        for path in [*ROOT.glob(f"idood/{part}.py"), *ROOT.glob(f"idood/{part}/**/*.py")]:
            used = {
                (name[1:] or name)[0] if name[0] == "idood" else name[0] for name in imports(path)
            }
            assert not used & set(order[position + 1 :]), path
            banned = {"matplotlib"} if part in training else {"torch", *training}
            assert not used & (banned - {"data"} if part == "examples" else banned), path


def public_objects():
    report = type(idood.audit("diabetes130"))
    found = {name: getattr(idood, name) for name in idood.__all__ if name != "theory"}
    found |= {name: getattr(idood.theory, name) for name in idood.theory.__all__}
    found |= {name: getattr(idood.Task, name) for name in vars(idood.Task) if name[:5] == "from_"}
    comparison = type(idood.compare("diabetes130", by="method", baseline="erm"))
    exports = [name for name in dir(report) if name.startswith(("to_", "plot"))]
    found |= {f"comparison.{name}": getattr(comparison, name) for name in ("to_frame", "plot")}
    return found | {name: getattr(report, name) for name in exports}


@pytest.mark.parametrize(("name", "public"), public_objects().items())
def test_public_names_explain_themselves_with_an_example_that_runs(
    name, public, tmp_path, monkeypatch, real_data
):
    if name == "run_study":
        monkeypatch.setenv("IDOOD_DATA", str(real_data("diabetes130").parent))
    monkeypatch.chdir(tmp_path)
    text = inspect.getdoc(public)
    if inspect.isfunction(public):
        arguments = set(inspect.signature(public).parameters) - {"self"}
        assert (
            set(re.findall(r"^    (\w+):", text.partition("Returns:")[0], re.MULTILINE))
            == arguments
        )
        assert "Returns:" in text
    example = doctest.DocTestParser().get_doctest(text, {"idood": idood}, name, None, None)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


def test_the_wheel_lists_every_package():
    found = {
        ".".join(path.parent.relative_to(ROOT).parts) for path in ROOT.glob("idood/**/__init__.py")
    }
    assert found | {"idood.notebooks"} == set(PROJECT["tool"]["setuptools"]["packages"])


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory):
    """Runs Python in a new environment, next to a git repository of the project and its wheel."""
    folder = tmp_path_factory.mktemp("elsewhere")
    venv.create(folder / "env", with_pip=True)
    python = folder / "env" / Path(sys.executable).parent.name / "python"
    variables = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "IDOOD_DATA")}

    def run(*arguments, status=0):
        done = subprocess.run(
            [python, *arguments], cwd=folder, env=variables, capture_output=True, text=True
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr if status else done.stdout

    skipped = shutil.ignore_patterns(
        ".*", "book", "build", "runs", "tests", "*.egg-info", "__pycache__"
    )
    shutil.copytree(ROOT, folder / "source", ignore=skipped)
    for command in (
        "init",
        "add .",
        "-c user.name=test -c user.email=test@example.com commit -m test",
    ):
        subprocess.run(
            ["git", *command.split()], cwd=folder / "source", check=True, capture_output=True
        )
    oldest = [name.replace(">=", "==") for name in PROJECT["project"]["dependencies"]]
    run("-m", "pip", "install", "--no-compile", "ipython", *oldest)
    run("-m", "pip", "wheel", "--no-deps", "./source")
    run.folder = folder
    return run


def install(elsewhere, source, status=0):
    cell = execute.read_source("theory").cells[0].source.splitlines()
    cell = [f"source = {source!r}" if line.startswith("source =") else line for line in cell]
    (elsewhere.folder / "cell.ipy").write_text("\n".join([*cell, "import idood"]))
    return elsewhere("-m", "IPython", "--HistoryManager.enabled=False", "cell.ipy", status=status)


@pytest.mark.parametrize("route", ["git", "wheel"])
def test_the_install_cell_adds_idood_and_changes_nothing_else(elsewhere, route):
    elsewhere("-m", "pip", "uninstall", "--yes", "idood")
    before = set(elsewhere("-m", "pip", "freeze").splitlines())
    assert "Set `source`" in install(elsewhere, "", status=1)
    (wheel,) = elsewhere.folder.glob("*.whl")
    install(
        elsewhere, wheel.name if route == "wheel" else f"file://localhost{elsewhere.folder}/source"
    )
    (change,) = before ^ set(elsewhere("-m", "pip", "freeze").splitlines())
    assert change.startswith("idood")
    install(elsewhere, "absent.whl")  # It is there now, so pip is not asked.
    assert (
        elsewhere("-c", "import idood; print(len(idood.load_results('pcam')))").strip() == "25000"
    )


def test_the_core_draws_and_audits_and_names_missing_extras(elsewhere):
    install(elsewhere, str(next(elsewhere.folder.glob("*.whl"))))
    elsewhere("-m", "idood", "figures", "--out", "figures")
    for number in range(1, 17):
        path = elsewhere.folder / f"figures/figure-{number}.pdf"
        assert path.read_bytes().startswith(b"%PDF")
        assert len(Image.open(path.with_suffix(".png")).getcolors(2**24)) > 100
    captions = (elsewhere.folder / "figures/captions.md").read_text("utf-8").splitlines()
    assert len(captions) > 25 and all("Source: " in line and "**" in line[:30] for line in captions)

    table = simulate_sweep("within runs")
    table.to_excel(elsewhere.folder / "runs.xlsx", index=False)
    found = json.loads(elsewhere("-m", "idood", "audit", "runs.xlsx", "--json", "--html", "a.html"))
    assert found["spearman"] == pytest.approx(idood.audit(table).to_dict()["spearman"])
    assert '".[train]"' in elsewhere("-m", "idood", "run", "pcam", status=1)
