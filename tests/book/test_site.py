"""The site, built from the stored notebooks alone, as in a fresh clone."""

import ast
import copy
import re

import execute
import nbformat
import pytest
import yaml
from bs4 import BeautifulSoup
from executed import stored
from pages import as_page

FIGURES = dict.fromkeys(range(1, 17), "related real data") | dict.fromkeys((1, 2, 4, 7), "diagram")


@pytest.fixture(scope="module")
def pages(site):
    return {
        path: BeautifulSoup(path.read_text("utf-8"), "html.parser").article for path in site.pages
    }


@pytest.mark.parametrize(("number", "basis"), FIGURES.items())
def test_each_figure_has_its_anchor_and_names_its_data(pages, number, basis):
    (figure,) = (found for page in pages.values() for found in page.select(f"#paper-fig-{number}"))
    assert figure.img["alt"]
    caption = figure.figcaption.get_text()
    assert caption.strip().startswith(f"Figure {number}.")
    assert f"Source: {basis}" in caption


def test_every_notebook_is_a_page_whose_button_opens_the_tracked_file(site, pages):
    buttons = {
        path.stem: link["href"]
        for path, page in pages.items()
        for link in page.select(".colab-button")
    }
    prefix = "https://colab.research.google.com/github/OWNER/NAME/blob/main/"
    tracked = site.clone.glob("notebooks/*.ipynb")
    assert buttons == {path.stem: f"{prefix}notebooks/{path.name}" for path in tracked}
    assert not any("Install idood" in page.get_text() for page in pages.values())


def test_no_image_or_internal_link_is_broken(pages):
    for path, page in pages.items():
        assert all(image["alt"] for image in page.select("img"))
        for tag in page.select("a[href], img[src]"):
            if not re.match(r"https?:|data:", target := tag.get("href") or tag["src"]):
                file, _, anchor = target.partition("#")
                found = (path.parent / (file or path.name)).resolve()
                assert found.is_file(), (path.name, target)
                assert not anchor or pages[found].find(id=anchor), (path.name, target)


def test_mathematics_is_marked_up_and_no_dollar_sign_is_left(pages):
    chapters = [copy.copy(page) for path, page in pages.items() if path.parent.name == "notebooks"]
    assert sum(len(page.select(".cell_output div.math")) for page in chapters) >= 3
    for page in chapters:
        for code in page.select("pre"):
            code.decompose()
        assert "$" not in page.get_text()


def test_a_page_has_all_of_its_notebooks_code_but_the_prose(site, pages):
    def statements(sources):
        return [ast.unparse(one) for source in sources for one in ast.parse(source).body]

    for path in site.clone.glob("notebooks/*.ipynb"):
        cells = [c.source for c in nbformat.read(path, 4).cells[1:] if c.cell_type == "code"]
        shown = pages[site.html / f"notebooks/{path.stem}.html"].select(".cell_input pre")
        work = [one for one in statements(cells) if not re.match(r"book\.(say|show)\(", one)]
        assert statements(pre.get_text() for pre in shown) == work


def test_the_papers_figures_come_in_its_order_within_each_section(site, pages):
    contents = yaml.safe_load((site.clone / "book/_toc.yml").read_text("utf-8"))
    numbers = [
        int(figure["id"].removeprefix("paper-fig-"))
        for chapter in contents["parts"][0]["chapters"]
        for figure in pages[site.html / f"{chapter['file']}.html"].select("[id^=paper-fig-]")
    ]
    # The appendices' figures follow the section that they extend.
    assert numbers == [1, 2, 3, 4, 8, 9, 10, 5, 6, *range(11, 17), 7]


def test_without_a_repository_no_page_has_a_colab_button():
    for path in execute.NOTEBOOKS.glob("*.ipynb"):
        assert "colab.research" not in nbformat.writes(as_page(stored(path.stem), path.stem, ""))
