import subprocess

import execute
import install_cell
import nbformat
import pages
import papermill
import pytest
from repository import repository

NAMES = sorted(path.stem for path in execute.NOTEBOOKS.glob("*.py"))


@pytest.mark.parametrize("name", NAMES)
def test_first_cell_form_fields_and_runtime(name):
    script = (execute.NOTEBOOKS / f"{name}.py").read_text("utf-8")
    assert install_cell.with_install_cell(script, "") == script, "Run `make book`."
    notebook = nbformat.read(path := execute.NOTEBOOKS / f"{name}.ipynb", 4)
    assert notebook.cells[0].metadata["tags"] == ["install"]
    parameters = papermill.inspect_notebook(path)
    assert parameters and all("@param" in field["help"] for field in parameters.values())
    if "study" in parameters:
        assert list(parameters) == ["study", "scale", "train", "storage", "settings"]
        assert notebook.metadata["accelerator"] == "GPU"


@pytest.mark.parametrize(
    ("remote", "variables", "expected"),
    [
        ("/some/folder", {}, ""),
        ("https://notgithub.com/OWNER/NAME", {}, ""),
        ("git@github.com:OWNER/NAME.git", {}, "OWNER/NAME"),
        ("https://token@github.com/OWNER/NAME", {}, "OWNER/NAME"),
        ("git@github.com:OWNER/NAME.git", {"GITHUB_REPOSITORY": "A/B"}, "A/B"),
        ("git@github.com:OWNER/NAME.git", {"GITHUB_REPOSITORY": "A/B", "IDOOD_REPOSITORY": ""}, ""),
    ],
)
def test_one_setting_feeds_the_button_and_the_install_cell(
    tmp_path, monkeypatch, remote, variables, expected
):
    for command in (["init"], ["remote", "add", "origin", remote]):
        subprocess.run(["git", *command], cwd=tmp_path, check=True)
    for name in ("IDOOD_REPOSITORY", "GITHUB_REPOSITORY"):
        monkeypatch.delenv(name, raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    found = repository(tmp_path)
    assert found == expected
    page = pages.as_page(execute.read_source("idea"), "idea", found)
    assert ("colab.research" in page.cells[0].source) == bool(expected)
    script = install_cell.with_install_cell(install_cell.with_install_cell("# %%\n1\n", found), "")
    assert script.count("# %%") == 2
    assert f'source = "{expected and "https://github.com/" + expected}"' in script
