"""The built site in headless Chromium, by default at the width of a phone."""

import functools
import http.server
import re
import shutil
import sys
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from scipy import stats

import idood

MATHJAX = Path(sys.prefix, "mathjax/node_modules/mathjax")


@pytest.fixture(scope="module")
def visit(site):
    """Opens a page. Any console error or failed request fails the tests."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site.html)
    program, errors = shutil.which("chromium") or shutil.which("google-chrome"), []
    with (
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as httpd,
        sync_playwright() as playwright,
    ):
        threading.Thread(target=httpd.serve_forever, daemon=True).start()
        page = playwright.chromium.launch(executable_path=program).new_page()
        page.on(
            "console",
            lambda note: note.type == "error" and errors.append((note.text, note.location)),
        )
        page.on("pageerror", lambda error: errors.append((str(error), page.url)))
        page.route("**/favicon.ico", lambda route: route.fulfill(status=204))
        if MATHJAX.exists():
            page.route(
                re.compile("/mathjax@3/"),
                lambda route: route.fulfill(path=MATHJAX / route.request.url.partition("@3/")[2]),
            )

        def go(name, width=390):
            page.set_viewport_size({"width": width, "height": 844})
            page.goto(f"http://127.0.0.1:{httpd.server_port}/{name}")
            page.evaluate("window.MathJax?.startup?.promise")
            assert errors == []
            return page

        yield go
        httpd.shutdown()
    assert errors == []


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


def test_search_finds_diversity(visit):
    expect(visit("search.html?q=diversity").locator("#search-results")).to_contain_text(
        "The method"
    )


@pytest.mark.parametrize(("study", "backbone"), [("pcam", 3), ("diabetes130", "bag-of-embeddings")])
def test_the_explorer_shows_what_python_computes(visit, study, backbone):
    page, table = visit("explore.html"), idood.load_results(study)
    page.select_option("#study", study)
    page.select_option("#backbone", str(backbone))
    every = table[table["backbone"] == backbone]
    winners = every[every["id_acc"] == every.groupby(["method", "seed"])["id_acc"].transform("max")]
    for box, rows in (
        ("last-epoch", every[every["epoch"] == 10]),
        ("id-winners", winners),
        ("", every),
    ):
        for name in ("last-epoch", "id-winners"):
            page.set_checked(f"#{name}", name == box)
        rho = f"{stats.spearmanr(rows['id_acc'], rows['ood_acc'])[0]:+.2f}".replace("-", "−")
        expect(page.locator("#models-readout")).to_contain_text(
            f"{len(rows)} of {len(every)} models. Spearman {rho}."
        )
        drawn = page.evaluate("document.getElementById('models').data.flatMap(trace => trace.y)")
        assert sorted(drawn) == pytest.approx(sorted(100 * rows["ood_acc"]), abs=1e-3)
    page.locator("#models .scatterlayer .point").last.hover(force=True)
    expect(page.locator("#models .hovertext")).to_contain_text(
        re.compile(r"seed \d, head \d+, epoch")
    )


@pytest.mark.parametrize(
    ("s2", "v", "u", "side"),
    [(1, 1, 4, "A trade-off"), (1, 1, 3, "On the boundary"), (2.3, 0.4, 1.7, "Both improve")],
)
def test_the_sliders_give_the_exact_risks(visit, s2, v, u, side):
    page = visit("explore.html")
    for name, value in {"s2": s2, "v": v, "u": u}.items():
        page.fill(f"#{name}", str(value))
    risks = idood.theory.risks(noise_var=s2, spurious_var_id=[v], spurious_var_ood=[u])
    expect(page.locator("#theorem-readout")).to_contain_text(
        f"{side}. From {s2:.3f}, the ID risk goes to {risks[0]:.3f} "
        f"and the OOD risk to {risks[1]:.3f}."
    )
    assert page.evaluate("document.getElementById('theorem').data.at(-1).y") == pytest.approx(risks)
