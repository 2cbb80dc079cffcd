"""The built site in headless Chromium, by default at the width of a phone."""

import re

import execute
import nbformat
from playwright.sync_api import expect

CUT_OFF = """all => all.filter(e => e.checkVisibility() && e.scrollWidth > e.clientWidth + 1)
    .map(e => e.innerText.slice(0, 60))"""


def test_every_page_is_typeset_fits_a_phone_and_is_not_cut_off_on_a_desktop(site, visit):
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
        page.set_viewport_size({"width": 1300, "height": 844})
        boxes = page.locator("article :is(pre, div.math, div:has(> table))")
        assert boxes.evaluate_all(CUT_OFF) == [], path.name
    assert formulas > 50


def test_a_phone_has_a_menu_and_a_table_of_contents(visit):
    page = visit("notebooks/main_result.html")
    page.locator(".secondary-toggle:visible").click()
    page.locator("dialog[open]").get_by_role("link", name="The experiment").click()
    expect(page.get_by_role("heading", name="The experiment")).to_be_in_viewport()
    page = visit("notebooks/idea.html")
    page.locator(".primary-toggle:visible").click()
    page.locator("dialog[open]").get_by_role("link", name="Why earlier studies missed it").click()
    expect(page.locator("article h1")).to_contain_text("Why earlier studies missed it")


def test_the_overview_leads_to_each_figure(visit):
    page = visit("index.html", width=1300)
    for number in range(1, 17):
        page.get_by_role("link", name=f"Figure {number}", exact=True).click()
        expect(page.locator(f"#paper-fig-{number} img")).to_be_in_viewport()
        page.go_back()


def test_on_a_phone_a_figure_fills_the_screen_and_opens_at_full_size(visit):
    image = visit("notebooks/main_result.html").locator("#paper-fig-3 img")
    assert image.bounding_box()["width"] == 390
    assert image.evaluate("image => image.parentElement.href === image.src")


def test_a_downloaded_notebook_runs_in_an_empty_folder(visit, tmp_path):
    page = visit("notebooks/stain.html", width=1300)
    page.locator(".dropdown-download-buttons button").first.click()
    with page.expect_download() as download:
        page.locator(".btn-download-source-button").click()
    notebook = nbformat.read(download.value.path(), 4)
    assert notebook.cells[0].metadata["tags"] == ["install"]
    executed = execute.execute(notebook, cwd=tmp_path, parameters={"scale": "colab"})
    assert "These results are at scale `book`" in nbformat.writes(executed)


def test_search_finds_words_and_figure_numbers_and_quotes_no_code(visit):
    results = visit("search.html?q=diverse").locator("#search-results")
    expect(results.locator("li", has_text="The diversity loss").locator("p").first).to_be_visible()
    expect(results).to_contain_text("Search finished")
    assert not re.search(r"book\.|import |@param| = \S+\[", results.inner_text())
    first = visit("search.html?q=Figure+12").locator("#search-results li a").first
    expect(first).to_have_attribute("href", re.compile("other_datasets.html.*#paper-fig-12"))
    for column in ("ood_val_acc", "id_auroc", "ood_worst_acc"):
        expect(visit(f"search.html?q={column}").locator("#search-results")).to_contain_text(
            "Stored formats"
        )
