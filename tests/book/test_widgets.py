"""The explorer, the theorem's sliders and the phone's drawer, in headless Chromium."""

import re

import explorer_data
import numpy as np
import pytest
from executed import outputs, stored
from playwright.sync_api import expect
from scipy import stats

import idood

EXPLORER, SLIDERS = "notebooks/selection.html", "notebooks/theory.html"


def signed(value):
    return f"{value:+z.2f}".replace("-", "−")


def assert_shows(page, rows, unit, columns=("id_acc", "ood_acc")):
    def spearman(part):
        return stats.spearmanr(part[list(columns)])[0]

    within = [spearman(part) for _, part in rows.groupby(unit)]
    together = "pooled" if unit == "backbone" else "on this backbone"
    expect(page.locator("#explorer-readout")).to_contain_text(
        f"{signed(np.mean(within))} within a {unit} (the mean over {len(within)}), "
        f"and {signed(spearman(rows))} {together}. Both cover the {len(rows):,} of "
    )
    return np.mean(within)


def widget_files(page):
    sources = page.evaluate("[...document.scripts].map(script => script.src)")
    return {source.partition("widgets/")[2].partition("?")[0] for source in sources} - {""}


@pytest.fixture(scope="module")
def heads():
    return idood.load_results("pcam-front").query("method in ['erm', 'diverse']")


def test_the_explorer_opens_on_the_main_result_and_filters_it(visit, heads):
    page = visit(EXPLORER)
    assert_shows(page, heads, "backbone")
    expect(page.locator("#explorer-readout")).to_contain_text("25,000 of 25,000 models")
    winners = heads.loc[heads.groupby(["backbone", "method", "seed"])["id_acc"].idxmax()]
    for name, rows in (
        ("erm", heads.query("method == 'erm'")),
        ("last", heads.query("epoch == 10")),
        ("best", winners),
    ):
        page.check(f"[name=only][value={name}]")
        assert_shows(page, rows, "backbone")
        page.uncheck(f"[name=only][value={name}]")
    page.select_option("[name=score]", label="AUROC")
    page.select_option("[name=set]", label="validation")
    assert_shows(page, heads, "backbone", ("id_auroc", "ood_val_auroc"))
    page.select_option("[name=backbone]", "13")
    assert_shows(page, heads.query("backbone == 13"), "seed", ("id_auroc", "ood_val_auroc"))


def test_with_one_backbone_it_correlates_within_seeds_as_the_chapter_does(visit):
    page, chapter = visit(f"{EXPLORER}?study=pacs-sketch"), outputs(stored("other_datasets"))
    pacs = idood.load_results("pacs").query("held_out == 'sketch' and method != 'front'")
    assert_shows(page, pacs, "seed")
    for study in ("arxiv-archive", "pcam-confounded", "imdb-counterfactual", "diabetes130"):
        page.select_option("[name=study]", study)
        table = idood.load_results(study).query("not method.str.startswith('label-shift')")
        for model, rows in table.groupby("backbone"):
            page.select_option("[name=backbone]", model)
            mean = assert_shows(page, rows, "seed")
            assert re.search(rf"{model} .* {re.escape(f'{mean:+z.2f}')} \(", "\n".join(chapter))

    page.select_option("[name=study]", "pcam-drift")
    rows = idood.load_results("pcam-drift").query("not method.str.startswith('label-shift')")
    assert_shows(page, rows, "seed")
    page.select_option("[name=score]", "worst")
    assert_shows(page, rows, "seed", ("id_acc", "ood_worst_acc"))
    expect(page.locator("#explorer-readout")).to_contain_text("every method but label shift")


def test_every_score_of_every_study_can_be_drawn(visit):
    page = visit(EXPLORER)
    keys = page.evaluate("Object.keys(TITLES)")
    assert len(keys) == 13
    for key in keys:
        page.select_option("[name=study]", key)
        expect(page.locator("#widget-explorer")).to_have_attribute("aria-busy", "false")
        for score in page.locator("[name=score] option").all_inner_texts():
            page.select_option("[name=score]", label=score)
            expect(page.locator("#explorer-readout")).to_contain_text(" (the mean over ")
            expect(page.locator("#explorer-readout")).not_to_contain_text("and +1.00")


def test_the_legend_the_keyboard_and_the_mouse(visit, heads):
    page, erm = visit(EXPLORER, width=1300), heads.query("method == 'erm'")
    plot, details = page.locator("#explorer-plot"), page.locator("#explorer-details")
    assert_shows(page, heads, "backbone")
    picture = plot.evaluate("canvas => canvas.toDataURL()")
    page.locator("#explorer-legend").get_by_text("diverse heads").click()
    assert_shows(page, erm, "backbone")
    expect(page.locator("#explorer-readout")).to_contain_text("from ERM only")
    assert plot.evaluate("canvas => canvas.toDataURL()") != picture

    plot.press("End")
    best = erm.nlargest(1, "id_acc", keep="all").iloc[-1]
    expect(details).to_contain_text(f"ID {best['id_acc']:.1%}, OOD {best['ood_acc']:.1%}")
    text, ring = details.inner_text(), page.locator("#explorer-ring").bounding_box()
    plot.press("ArrowLeft")
    expect(details).not_to_have_text(text)
    plot.press("Home")
    expect(details).to_contain_text(f"ID {erm['id_acc'].min():.1%}")
    page.mouse.move(ring["x"] + ring["width"] / 2, ring["y"] + ring["height"] / 2)
    expect(details).to_have_text(text)

    page.uncheck("#explorer-legend [value=erm]")
    expect(page.locator("#explorer-readout")).to_contain_text("Choose a method")


def test_reloading_back_and_a_shared_file_restore_the_view(site, visit):
    page = visit(f"{EXPLORER}?study=arxiv-archive")
    page.select_option("[name=study]", "pcam-drift")
    page.select_option("[name=score]", "auroc")
    page.select_option("[name=set]", "ood_val")
    page.check("#explorer-legend [value=label-shift]")
    page.check("[name=only][value=last]")
    rows = idood.load_results("pcam-drift").query("epoch == 10 and method != 'label-shift-oracle'")
    shared = f"{(site.html / EXPLORER).as_uri()}?{page.url.partition('?')[2]}"
    for leave_and_return in (
        page.reload,
        lambda: visit(SLIDERS).go_back(),
        lambda: page.goto(shared),
    ):
        leave_and_return()
        assert_shows(page, rows, "seed", ("id_auroc", "ood_val_auroc"))
        expect(page.locator("[name=study]")).to_have_value("pcam-drift")
    expect(page.locator("#explorer-plot")).to_be_in_viewport()
    page.select_option("[name=study]", "diabetes130")
    page.wait_for_url("file:**study=diabetes130*")


def test_an_address_with_unknown_values_gives_the_first_view(visit, heads):
    page = visit(f"{EXPLORER}?study=gone&backbone=99&score=f1&set=train&only=odd")
    assert_shows(page, heads, "backbone")
    expect(visit(f"{SLIDERS}?u=many&v=2").locator("#theorem-readout")).to_contain_text(
        "Both improve. From 1.000, the ID risk goes to 0.667 and the OOD risk to 0.889."
    )


def test_a_study_that_fails_to_load_shows_no_other_studys_models(visit):
    page = visit(f"{EXPLORER}?study=arxiv-archive")
    page.route("**/studies/pcam.js", lambda route: route.fulfill(body=""), times=1)
    page.select_option("[name=study]", "pcam")
    expect(page.locator("#explorer-readout")).to_contain_text("could not be loaded")
    expect(page.locator("#explorer-plot")).to_be_hidden()


def test_a_page_loads_only_what_it_shows(visit):
    assert widget_files(visit("notebooks/proof.html")) == set()
    assert widget_files(visit(SLIDERS)) == {"address.js", "canvas.js", "theorem.js"}
    files = widget_files(visit(f"{EXPLORER}?study=arxiv-archive"))
    assert {name for name in files if "studies/" in name} == {"studies/arxiv-archive.js"}


def test_no_two_methods_share_a_colour():
    colours = [method["colour"] for method in explorer_data.METHODS.values()]
    assert len(set(colours)) == len(colours) == 12


def test_the_sliders_give_the_exact_risks_and_remember_them(visit):
    page = visit(SLIDERS)
    for s2, v, u, mu, side in (
        (1, 1, 4, 0, "A trade-off"),
        (1, 1, 3, 0, "On the threshold"),
        (2.3, 0.4, 1.7, 0, "Both improve"),
        (1, 1, 2, 1, "On the threshold"),
        (1.5, 0.8, 0.5, 2, "A trade-off"),
    ):
        for name, value in {"s2": s2, "v": v, "u": u, "mu": mu}.items():
            page.fill(f"[name={name}]", str(value))
        risks = idood.theory.risks(noise_var=s2, spurious_var_id=[v], spurious_var_ood=[u + mu**2])
        text = f"{side}. From {s2:.3f}, the ID risk goes to {risks.id:.3f} "
        text += f"and the OOD risk to {risks.ood:.3f}."
        expect(page.locator("#theorem-readout")).to_contain_text(text)
    page.reload()
    expect(page.locator("#theorem-readout")).to_contain_text(text)


def test_a_phones_contents_close_when_a_link_is_followed(visit):
    page = visit(SLIDERS)
    page.locator(".secondary-toggle:visible").click()
    page.locator("dialog[open]").get_by_role("link", name="The answer").click()
    expect(page.locator("dialog[open]")).to_have_count(0)
    expect(page.get_by_role("heading", name="The answer")).to_be_in_viewport()


def test_on_equal_scales_the_pooled_last_epochs_form_a_vertical_line(visit):
    page = visit("notebooks/selection.html?only=erm,last&equal=on", width=1300)
    expect(page.locator("#explorer-readout")).to_contain_text("the 100 of")
    plot, ring, ends = page.locator("#explorer-plot"), page.locator("#explorer-ring"), []
    for key in ("Home", "End"):
        plot.press(key)
        ends.append(ring.bounding_box()["x"])
    assert 0 < ends[1] - ends[0] < 0.15 * plot.bounding_box()["width"]
