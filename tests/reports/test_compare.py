"""`idood.compare` as a user meets it."""

import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt
from scipy import stats

import idood

AWKWARD = ["[1] a|b_c", r"$\x$ & 5% <b>#</b>", "_λ=1e-3 *x*"]


def sweep(lifts, seeds=6, **columns):
    """Methods on one falling front, each lifted by so many points."""
    rng = np.random.default_rng(0)
    rows = [
        {"method": name, "seed": seed, "epoch": n, "id_acc": 80 + n, "ood_acc": 70 - n + lift}
        for name, lift in lifts.items()
        for seed in range(seeds)
        for n in range(6)
    ]
    table = pd.DataFrame(rows).assign(**columns)
    table[["id_acc", "ood_acc"]] += rng.normal(0, 0.1, (len(table), 2))
    return table


def compared(table, **options):
    return idood.compare(table, **{"by": "method", "baseline": "erm"} | options)


def entries(table, **options):
    return compared(table, **options).to_dict()["comparisons"]


def words(table, **options):
    return " ".join(str(compared(table, **options)).split())


def answers(table, **options):
    return {entry["method"]: entry["answer"] for entry in entries(table, **options)}


def test_each_answer_and_it_comes_first():
    table = sweep({"erm": 0, "up": 4, "down": -4, "same": 0, "far": 0})
    table.loc[table["method"] == "far", "id_acc"] += 10
    assert answers(table) == {"up": "above", "down": "below", "same": "level", "far": "no overlap"}
    text = " ".join(str(compared(table)).split())
    assert text.startswith("up is better than erm OOD, but not clearly different ID. ")
    text = " ".join(str(compared(sweep({"erm": 0, "up": 4}))).split())
    assert "up is above the front of erm. At matched ID score, its OOD gain is +4.0" in text


@pytest.mark.parametrize("seeds", [4, 5])
def test_an_answer_from_under_five_runs_says_so(seeds):
    text = compared(sweep({"erm": 0, "up": 4}, seeds)).to_markdown()
    assert "up is above" in text and ("under 5 runs" in text) == (seeds < 5)


def test_a_method_that_only_beats_the_baselines_poor_models_is_said_to_lose():
    table = sweep({"erm": 0, "ours": 0})
    table["ood_acc"] = 2 * table["id_acc"] - 100 + 3 * (table["method"] == "ours")
    comparison = compared(table[(table["method"] == "erm") | (table["epoch"] < 3)])
    (found,) = comparison.to_dict()["comparisons"]
    assert (found["answer"], found["loses_on_both"]) == ("above", True)
    assert "ours is worse than erm both ID and OOD" in comparison.to_markdown().splitlines()[0]


def test_pcam_is_paired_by_backbone_and_reads_alike_from_a_file(tmp_path):
    table = idood.load_results("pcam")
    (found,) = [entry for entry in entries("pcam") if entry["ood_column"] == "ood_acc"]
    assert (found["paired"], found["n_runs"]) == (True, 10)
    means = table.pivot_table("ood_acc", "backbone", "method")
    expected = stats.ttest_rel(means["diverse"], means["erm"]).confidence_interval()
    (random,) = [choice for choice in found["selection"] if choice["rule"] == "random pick"]
    assert random["interval"] == pytest.approx(list(expected))

    highest = table[table["method"] == "erm"].groupby("backbone")["id_acc"].agg(["min", "max"])
    diverse = table[table["method"] == "diverse"].join(highest, "backbone")
    is_inside = diverse["id_acc"].between(diverse["min"], diverse["max"])
    assert found["share_outside"] == pytest.approx(1 - is_inside.mean())

    table.to_csv(tmp_path / "pcam.csv", index=False)
    pd.testing.assert_frame_equal(
        compared(tmp_path / "pcam.csv").to_frame(), compared("pcam").to_frame()
    )


def test_datasets_are_never_pooled():
    table = pd.concat(
        [
            sweep({"erm": 0, "ours": 4}, dataset="a"),
            sweep({"erm": 10, "ours": 6}, dataset="b"),
            sweep({"ours": 20}, dataset="c"),
        ]
    )
    found = compared(table).to_dict()
    assert [(entry["group"], entry["answer"]) for entry in found["comparisons"]] == [
        ("dataset a", "above"),
        ("dataset b", "below"),
    ]
    assert any("36 rows in dataset c are not compared" in text for text in found["warnings"])
    with pytest.raises(idood.IdoodError, match="panel of its own"):
        compared(table, by="dataset", baseline="a")


def test_lower_is_better_gives_the_same_gains_and_its_own_scores():
    table = sweep({"erm": 0, "ours": 4})
    errors = table.assign(id_error=100 - table.pop("id_acc"), ood_error=100 - table.pop("ood_acc"))
    mirrored = compared(errors[[*table, "id_error", "ood_error"]]).to_frame()
    plain = compared(sweep({"erm": 0, "ours": 4})).to_frame()
    assert "A positive gain is better, and means a lower id_error or ood_error." in words(errors)
    assert "positive gain" not in words(sweep({"erm": 0, "ours": 4}))
    assert mirrored["gain"].tolist() == pytest.approx(plain["gain"].tolist())
    assert mirrored["ood"][1:].tolist() == pytest.approx((1 - plain["ood"][1:]).tolist())


def test_settings_that_are_averaged_over_are_named_and_both_remedies_work():
    poor = sweep({"erm": 0, "ours": -15}, lr=0.1)
    poor.loc[poor["method"] == "ours", "id_acc"] -= 8
    table = pd.concat([sweep({"erm": 0, "ours": 3}, lr=0.001), poor])
    text = words(table)
    assert "The scores of each method are averaged over lr." in text and "noise" not in text
    assert "run=['seed', 'method']" in text and "group='lr'" in text
    for options, gains in ({"run": ["seed", "method"]}, [0.03]), ({"group": "lr"}, [0.03, -0.15]):
        found = [entry["headline"]["gain"] for entry in entries(table, **options)]
        assert found == pytest.approx(gains, abs=0.003)
        assert "averaged" not in words(table, **options)
    assert "The scores of erm are averaged" in words(table.query("method == 'erm' or lr < 0.1"))
    assert "averaged" not in words(table.query("(method == 'erm') == (lr < 0.1)"))


def test_no_interval_is_promised_where_there_is_none():
    text = words(pd.concat(sweep({"erm": 0, "ours": 3}, seeds=1, dataset=name) for name in "ab"))
    assert "There are no intervals" in text
    assert "Intervals are" not in text and "standard errors" not in text


def test_models_are_not_taken_for_a_sample_of_test_sets():
    comparison = compared("pcam-confounded")
    assert comparison.to_dict()["across_test_sets"] == []
    assert str(comparison).startswith("For backbone resnet18, ")


def test_a_raw_score_keeps_its_unit():
    table = sweep({"erm": 0, "ours": 5})
    losses = table.assign(id_loss=(100 - table["id_acc"]) / 50, ood_loss=2 - table["ood_acc"] / 50)
    comparison = compared(losses, id="id_loss", ood="ood_loss")
    assert comparison.to_frame()["gain"][0] == pytest.approx(0.1, abs=0.005)
    assert "points" not in str(comparison) and "+0.1" in str(comparison)


def test_rows_that_are_not_used_are_counted():
    table = sweep({"erm": 0, "ours": 4})
    table.loc[:5, ["id_acc", "ood_acc"]] = 11.0
    table.loc[[40, 50], "method"] = None
    found = compared(table).to_dict()
    (entry,) = found["comparisons"]
    assert (entry["answer"], entry["n_baseline_set_aside"], entry["n_models"]) == ("above", 6, 34)
    assert any("2 rows have no 'method'" in text for text in found["warnings"])
    assert any("6 of 36 for erm" in text for text in found["warnings"])


def test_runs_that_hold_both_sides_are_paired():
    table = sweep({"erm": 0, "ours": 1.5})
    table["ood_acc"] += 3 * table["seed"]
    assert answers(table) == {"ours": "inconclusive"}
    (found,) = entries(table.iloc[:-6], run="seed")
    assert (found["answer"], found["n_runs"], found["n_unpaired_runs"]) == ("above", 5, 1)


def test_rows_with_only_a_method_and_its_scores_are_independent_models():
    table = sweep({"erm": 0, "ours": 4}, seeds=8).query("epoch == 0")
    (found,) = entries(table[["method", "id_acc", "ood_acc"]].assign(id_acc=91.3))
    assert (found["answer"], found["n_runs"], found["share_outside"]) == ("above", 8, 0)
    assert [rule["rule"] for rule in found["selection"]] == ["random pick"]


@pytest.mark.parametrize("baseline", [0, 0.0, "0", "0.00", np.float32(0)])
def test_a_setting_may_be_a_number(baseline):
    table = sweep({0.0: 0, 1e-3: 4}).rename(columns={"method": "wd"})
    assert answers(table, by="wd", baseline=baseline) == {"0.001": "above"}


@pytest.mark.parametrize(
    ("lifts", "options", "message"),
    [
        ({"erm": 0, "ours": 1}, {"by": "metod"}, "Did you mean 'method'"),
        ({"erm": 0, "ours": 1}, {"baseline": "irm"}, "It has 'erm', 'ours'"),
        ({"erm": 0, "ours": 1}, {"by": "ood_acc"}, "is a score"),
        ({"erm": 0}, {}, "only the value 'erm'"),
        (dict.fromkeys(range(61), 0), {}, "the limit is 60"),
    ],
)
def test_bad_input_names_the_remedy(lifts, options, message):
    with pytest.raises(idood.IdoodError, match=message):
        compared(sweep(lifts, seeds=2), **options)


@pytest.fixture(scope="module")
def awkward():
    return compared(sweep(dict(zip(AWKWARD, [0, 4, -4], strict=True))), baseline=AWKWARD[0])


def test_the_frame_and_the_dictionary_agree(awkward):
    found = json.loads(json.dumps(awkward.to_dict(), allow_nan=False))
    frame = awkward.to_frame().set_index(["method", "at"])
    for entry in found["comparisons"]:
        for at, gain in [
            ("matched ID", entry),
            *((rule["rule"], rule) for rule in entry["selection"]),
        ]:
            row = frame.loc[entry["method"], at]
            assert row[["gain", "low", "high"]].tolist() == [gain["gain"], *gain["interval"]]


def test_labels_stay_text_in_markdown_the_page_and_the_figure(awkward):
    markdown = MarkdownIt("commonmark").enable("table").render(awkward.to_markdown())
    for markup in (markdown, awkward.to_html()):
        page = BeautifulSoup(markup, "html.parser")
        assert {cell.get_text() for cell in page.find_all("td")} >= set(AWKWARD[1:])
        assert f"{AWKWARD[1]} is better than {AWKWARD[0]} OOD" in page.get_text()
        assert not page.find_all(["b", "em"])
    plane, gains = awkward.plot().axes
    assert [label.get_text() for label in gains.get_yticklabels()] == AWKWARD[1:]
    front = plane.lines[0].get_xydata()
    assert front[:, 1] == pytest.approx(1.5 - front[:, 0], abs=0.005)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs TeX")
def test_the_latex_compiles_and_fits_the_page(awkward, tmp_path):
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "a.tex").write_text(f"{start}\n{awkward.to_latex()}\\end{{document}}", "utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "a.tex"]
    done = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert b"Overfull" not in done.stdout
