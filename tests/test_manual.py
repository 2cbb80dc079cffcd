"""The README's and the manual's examples run, and the manual names all that is public."""

import re
import shlex
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
import typer.main
from PIL import Image
from typer.testing import CliRunner

import idood
from idood import cli
from idood.analysis.worlds import simulate_sweep
from idood.results.store import RECORDED
from idood.studies.catalogue import STUDIES

ROOT = Path(__file__).parents[1]
PAGES = {
    path.name: path.read_text("utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("book/reference/*.md"))]
}
COMMANDS = typer.main.get_command(cli.app).commands


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


def commands(page):
    """The arguments of each `idood` command in the page's shell blocks."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("idood ")]


@pytest.fixture
def run_page(tmp_path, monkeypatch):
    """Runs a page's Python blocks in order, in an empty folder, and gives their variables."""
    monkeypatch.chdir(tmp_path)

    def run(page):
        variables = {}
        with mpl.rc_context():
            for code in blocks(page, "python"):
                exec(code, variables)
        return variables

    return run


def test_the_page_on_logs(run_page):
    assert len(run_page("logs.md")["sweep"].table) == len(idood.load_results("diabetes130"))


def test_the_page_on_the_audit(run_page):
    found = run_page("audit.md")
    recommended = found["report"].to_dict()["recommendation"]
    assert found["checkpoint"]["ood_acc"] == pytest.approx(recommended["ood"])


def test_the_page_on_comparing(run_page, capsys):
    run_page("compare.md")
    assert "diverse" in capsys.readouterr().out and Path("comparison.pdf").is_file()


def test_the_page_on_experiments(run_page, real_data, monkeypatch):
    monkeypatch.setenv("IDOOD_DATA", str(real_data("diabetes130").parent))
    found = run_page("experiments.md")
    assert found["picks"].at["best ID", "id_acc"] == found["table"]["id_acc"].max()


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_commands_parse(page):
    for name, *arguments in commands(page):
        assert COMMANDS[name].make_context(name, arguments).params


@pytest.mark.parametrize("page", [page for page in PAGES if page != "changelog.md"])
def test_every_flag_exists(page):
    options = [option for command in COMMANDS.values() for option in command.params]
    flags = {flag for option in options for flag in (*option.opts, *option.secondary_opts)}
    of_other_programs = {"--help", "--no-deps"}
    assert set(re.findall(r"(?<=[` ])--[a-z][a-z-]+", PAGES[page])) <= flags | of_other_programs


def test_the_manual_names_every_function_command_and_study():
    manual = "".join(text for page, text in PAGES.items() if page != "changelog.md")
    public = [name for name in (*idood.__all__, *idood.theory.__all__) if name[0] != "_"]
    assert not [name for name in public if not re.search(rf"[`.]{name}\b", manual)]
    assert not [name for name in COMMANDS if f"idood {name}" not in PAGES["commands.md"]]
    assert not [name for name in STUDIES if f"`{name}`" not in manual]


def test_the_page_on_formats_covers_the_saved_results():
    named = set(re.findall(r"`(\w+)`", PAGES["formats.md"]))
    assert {"ood_val_acc", "id_auroc", "ood_worst_acc"} <= named  # So that a search finds them.
    for folder in RECORDED.iterdir():
        columns = idood.load_results(folder.name).columns
        others = {name for name in columns if not re.match("(n_)?(id|ood|recoloured)(_|$)", name)}
        assert others | set(idood.load_metadata(folder.name)) <= named


def test_a_reports_help_explains_every_key_of_its_dictionary():
    for report in (idood.audit("diabetes130"), idood.compare("diabetes130")):
        found = report.to_dict()
        keys = {*found, *(key for entry in found.get("comparisons", []) for key in entry)}
        assert keys <= set(re.findall(r"`(\w+)`", report.__doc__ + report.to_dict.__doc__))


@pytest.mark.filterwarnings("ignore:Training may have stopped too soon")
def test_the_readmes_commands_on_a_users_files(tmp_path, monkeypatch, pretrained):
    pretrained("resnet50")
    monkeypatch.chdir(tmp_path)
    rng, labels = np.random.default_rng(0), np.arange(24) % 2
    parts = np.repeat(["train", "id", "ood"], 8)
    for number, (part, label) in enumerate(zip(parts, labels, strict=True)):
        path = Path("my-images", part, ("dark", "light")[label], f"{number}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((rng.integers(0, 99, (8, 8, 3)) + 150 * label).astype(np.uint8)).save(path)
    table = pd.concat([pd.DataFrame({"y": labels, "part": parts, "site": list("aabb") * 6})] * 30)
    table.assign(x=rng.normal(size=len(table)) + 12 * table["y"]).to_csv("my.csv", index=False)
    sweep = simulate_sweep("within runs")
    sweep.assign(method=np.where(sweep["run"] % 2, "erm", "mine")).to_csv("runs.csv", index=False)

    own = [line for line in commands("README.md") if re.search("my|runs.csv", line[1])]
    for name, *arguments in own:
        alone = ["--workers", "1"] if name == "run" else []
        done = CliRunner().invoke(cli.app, [name, *arguments, *alone], catch_exceptions=False)
        assert done.exit_code == 0, done.output
    assert len(own) >= 5 and "mine" in Path("table.tex").read_text("utf-8")
    for folder in ("my-images-book", "my-book"):
        (found,) = Path("runs").glob(f"{folder}*")
        assert idood.load_results(found)["ood_acc"].max() == 1
