"""The package as others get it: installed outside the checkout, on the oldest versions allowed.

These tests import only pytest, so that `make test` can run them during its own installation.
"""

import json
import os
import shutil
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
COUNT_COLOURS = """
from PIL import Image
for number in range(1, 17):
    print(len(Image.open(f"figures/figure-{number}.png").getcolors(2**24)))
"""
WRITE_WORKBOOK = """
import idood.examples
table = idood.examples.sweep(trade_off=True)
table.to_excel("runs.xlsx", index=False)
print(table["id_acc"].corr(table["ood_acc"], method="spearman"))
"""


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
    run("-m", "pip", "install", "--no-compile", "ipython", "openpyxl", *oldest)
    run("-m", "pip", "wheel", "--no-deps", "./source")
    run.folder = folder
    return run


def install(elsewhere, source, status=0):
    notebook = json.loads((ROOT / "notebooks/theory.ipynb").read_bytes())
    cell = "".join(notebook["cells"][0]["source"]).splitlines()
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
    assert min(map(int, elsewhere("-c", COUNT_COLOURS).split())) > 100
    captions = (elsewhere.folder / "figures/captions.md").read_text("utf-8").splitlines()
    assert len(captions) > 25 and all("Source: " in line and "**" in line[:30] for line in captions)

    spearman = float(elsewhere("-c", WRITE_WORKBOOK))
    found = json.loads(elsewhere("-m", "idood", "audit", "runs.xlsx", "--json", "--html", "a.html"))
    assert found["spearman"] == pytest.approx(spearman)
    assert '".[train]"' in elsewhere("-m", "idood", "run", "pcam", status=1)
