"""What holds for every notebook, and for the script that executes them."""

import ast
import base64
import io
import json
import re

import execute
import install_cell
import matplotlib as mpl
import nbformat
import pages
import pytest
from executed import outputs, stored
from PIL import Image
from repository import repository

import idood
from idood import companion, examples

NAMES = sorted({path.stem for path in execute.NOTEBOOKS.glob("*.*py*") if path.is_file()})
DECIMAL = re.compile(r"(?<![\w.])\d+\.\d+(?![\w]|\.\d)")


@pytest.mark.parametrize("name", NAMES)
def test_pair_is_in_step_and_clean(name):
    assert execute.is_in_step(name), "Run `make book`."
    notebook = stored(name)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert sum("parameters" in cell.metadata.get("tags", []) for cell in code) == 1
    text = nbformat.writes(notebook)
    assert not re.search(r'["\s(]/(home|root|tmp|work|Users)/|it/s\]|"papermill"|```\{', text)


def test_the_readme_shows_the_current_figure():
    assert execute.cover(stored("selection")) == execute.COVER.read_bytes()


@pytest.mark.parametrize(("levels", "is_kept"), [(1, True), (9, False)])
def test_a_picture_that_differs_only_by_rounding_is_kept(levels, is_kept):
    notebook, stream = stored("stain"), io.BytesIO()
    shown = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    data = next(output.data for output in shown if "image/png" in output.data)
    picture = Image.open(io.BytesIO(base64.b64decode(data["image/png"])))
    picture.putpixel((0, 0), (255 - levels, 255, 255, 255))
    picture.save(stream, "PNG")
    data["image/png"] = base64.b64encode(stream.getvalue()).decode()
    execute.keep_equal_pictures(notebook, stored("stain"))
    assert (notebook == stored("stain")) == is_kept


def test_an_edited_source_is_out_of_step(tmp_path, monkeypatch):
    for suffix in ("py", "ipynb"):
        content = (execute.NOTEBOOKS / f"idea.{suffix}").read_bytes()
        (tmp_path / f"idea.{suffix}").write_bytes(content.replace(b"hundred", suffix.encode()))
    monkeypatch.setattr(execute, "NOTEBOOKS", tmp_path)
    assert not execute.is_in_step("idea")


def test_a_failed_download_keeps_the_committed_outputs(server, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(execute, "NOTEBOOKS", tmp_path)
    monkeypatch.delenv("IDOOD_DATA", raising=False)
    source = "# %%\nfrom idood.data import github, published\n"
    source += f"github.HOST = {server[1]!r}\npublished.model_soups()\n"
    (tmp_path / "one.py").write_text(install_cell.with_install_cell(source, repository(tmp_path)))
    committed = nbformat.writes(execute.read_source("one")) + "\n"
    (tmp_path / "one.ipynb").write_text(committed)
    execute.main([])
    assert "committed outputs are kept" in capsys.readouterr().out
    assert (tmp_path / "one.ipynb").read_text() == committed


@pytest.mark.parametrize("name", NAMES)
def test_a_notebook_shows_its_work_with_public_names(name):
    tree = ast.parse((execute.NOTEBOOKS / f"{name}.py").read_text("utf-8"))
    public = {"idood": idood, "book": companion, "examples": examples, "theory": idood.theory}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            assert not any(alias.name.startswith("idood.") for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("idood"):
            assert node.module == "idood"
            assert {alias.name for alias in node.names} <= {"companion", "examples", "theory"}
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") in public:
            assert node.attr in public[node.value.id].__all__
    code = [c for c in pages.as_page(stored(name), name, "").cells if c.cell_type == "code"]
    assert sum(cell.metadata["tags"] == pages.FOLDED for cell in code) == 1
    assert re.search(r"\]\(\w+\.ipynb", nbformat.writes(stored(name)))


def test_the_reference_lists_every_public_name_and_its_example_runs():
    page = (execute.NOTEBOOKS.parent / "book/reference/companion.md").read_text("utf-8")
    assert all(re.search(rf"`{name}\b", page) for name in [*companion.__all__, *examples.__all__])
    with mpl.rc_context():
        exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], found := {})
    assert len(found["ax"].figure.legends[0].texts) == 3


def test_no_tracked_notebook_holds_patches():
    cells = [cell for name in NAMES for cell in stored(name).cells if "imread" in cell.source]
    assert cells and "image/png" not in json.dumps(cells)


@pytest.mark.parametrize("name", NAMES)
def test_most_of_a_notebooks_code_computes_or_plots(name):
    n_lines = n_working = 0
    for cell in stored(name).cells:
        if cell.cell_type != "code":
            continue
        lines = dict(enumerate(map(str.strip, cell.source.splitlines()), 1))
        n_lines += sum(map(bool, lines.values()))
        if cell.metadata.get("tags") in (["install"], ["parameters"]):
            continue
        for node in ast.walk(ast.parse(cell.source)):
            if isinstance(node, ast.Import | ast.ImportFrom) or (
                isinstance(node, ast.Expr) and re.match(r"book\.(say|show)", ast.unparse(node))
            ):
                lines |= dict.fromkeys(range(node.lineno, node.end_lineno + 1), "")
        n_working += sum(bool(line) and not line.startswith("#") for line in lines.values())
    assert n_working >= 0.6 * n_lines


def decimals(*texts):
    return set(DECIMAL.findall(re.sub(r"\]\(.*?\)|(Sections?|Appendix) \S+", "", " ".join(texts))))


@pytest.mark.parametrize("name", NAMES)
def test_every_decimal_in_the_prose_was_computed_or_is_a_setting(name):
    notebook = stored(name)
    prose, code = (
        [cell.source for cell in notebook.cells if cell.cell_type == kind]
        for kind in ("markdown", "code")
    )
    assert decimals(*prose) <= decimals(*code, *outputs(notebook))


@pytest.mark.parametrize("page", ["README.md", "book/index.md"])
def test_the_headlines_repeat_the_chapters_estimates(page):
    text = " ".join((execute.NOTEBOOKS.parent / page).read_text("utf-8").split())
    text = re.sub(r"\]\(.*?\)", "", text)
    found = re.findall(r"(\d+\.\d) points[^(.]*\((?:95% CI )?(\S+) to ([\d.]+)", text)
    rows = [
        ("main_result", "OOD accuracy"),
        ("selection", "cost of choosing by ID"),
        ("front", "free"),
    ]
    for (mean, low, high), (name, row) in zip(found, rows, strict=True):
        shown = " ".join(" ".join(outputs(stored(name))).replace("+", "").split())
        assert f"{row} {mean} ({low} to {high})" in shown
    (lost,) = re.findall(r"lose (\S+) points ID", text)
    assert re.search(rf"ID accuracy +-{lost} ", " ".join(outputs(stored("main_result"))))
