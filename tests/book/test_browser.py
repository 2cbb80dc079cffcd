"""The built site in headless Chromium, by default at the width of a phone."""

import re

import execute
import nbformat
from playwright.sync_api import expect


def test_every_page_loads_fits_and_is_typeset(site, visit):
    formulas = 0
    for path in site.pages:
        page = visit(path.relative_to(site.html).as_posix())
        boxes = page.locator("html, article, .bd-article-container")
        assert max(boxes.evaluate_all("all => all.map(e => e.scrollWidth)")) <= 390, path.name
        assert page.evaluate(
            "[...document.querySelectorAll('article img')].every(i => i.naturalWidth)"
        )
        assert page.locator("mjx-merror, .math:not(:has(mjx-container))").count() == 0, path.name
        formulas += page.locator("mjx-container").count()
    assert formulas > 50


def test_on_a_desktop_no_table_formula_or_code_is_cut_off(site, visit):
    scrolling = """all => all.filter(e => e.checkVisibility() && e.scrollWidth > e.clientWidth + 1)
        .map(e => e.innerText.slice(0, 60))"""
    for path in site.pages:
        page = visit(path.relative_to(site.html).as_posix(), width=1300)
        boxes = page.locator("article :is(pre, div.math, div:has(> table))")
        assert boxes.evaluate_all(scrolling) == [], path.name


def test_a_phone_has_a_menu_and_a_table_of_contents(visit):
    page = visit("notebooks/main_result.html")
    page.locator(".secondary-toggle:visible").click()
    page.locator("dialog[open]").get_by_role("link", name="The recipe").click()
    expect(page.get_by_role("heading", name="The recipe")).to_be_in_viewport()
    page = visit("notebooks/idea.html")
    page.locator(".primary-toggle:visible").click()
    page.locator("dialog[open]").get_by_role("link", name="How studies miss it").click()
    expect(page.locator("article h1")).to_contain_text("How studies miss it")


def test_the_scorecard_fits_a_screen_and_leads_to_each_figure(visit):
    page = visit("notebooks/scorecard.html", width=1300)
    top, bottom = (page.locator(f"article {one}").last.bounding_box() for one in ("img", "table"))
    assert bottom["y"] + bottom["height"] - top["y"] < 844
    for number in range(1, 17):
        page.get_by_role("link", name=f"Figure {number}", exact=True).click()
        expect(page.locator(f"#paper-fig-{number} img")).to_be_in_viewport()
        page.go_back()


def test_a_phone_draws_nine_point_text_ten_pixels_high(visit):
    images = visit("notebooks/main_result.html").locator("article figure img")
    for shown, pixels in images.evaluate_all("all => all.map(i => [i.width, i.naturalWidth])"):
        assert 9 / 72 * 200 * shown / pixels >= 10  # Figures have 200 pixels an inch.


def test_a_downloaded_notebook_runs_in_an_empty_folder(visit, tmp_path):
    page = visit("notebooks/selection.html", width=1300)
    page.locator(".dropdown-download-buttons button").first.click()
    with page.expect_download() as download:
        page.locator(".btn-download-source-button").click()
    notebook = nbformat.read(download.value.path(), 4)
    assert notebook.cells[0].metadata["tags"] == ["install"]
    executed = execute.execute(notebook, cwd=tmp_path, parameters={"scale": "colab"})
    assert "These are at scale `book`" in nbformat.writes(executed)


def test_search_finds_words_and_figure_numbers_and_quotes_no_code(visit):
    results = visit("search.html?q=diverse").locator("#search-results")
    expect(
        results.locator("li", has_text="Many different classifiers").locator("p")
    ).to_be_visible()
    expect(results).to_contain_text("Search finished")
    assert not re.search(r"book\.|import |@param| = \S+\[", results.inner_text())
    first = visit("search.html?q=Figure+12").locator("#search-results li a").first
    expect(first).to_have_attribute("href", re.compile("shortcut.html.*#paper-fig-12"))
