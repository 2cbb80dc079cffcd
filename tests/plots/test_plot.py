import io
import itertools

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager, pyplot
from matplotlib.figure import Figure
from scipy import stats

import idood

TABLE = pd.DataFrame(
    [
        ("a", 2, 0.90, 0.60),
        ("a", 1, 0.80, 0.70),
        ("a", 3, 0.85, 0.58),
        ("b", 1, 0.82, 0.68),
        ("b", 2, 0.88, 0.50),
    ],
    columns=["run", "epoch", "id_acc", "ood_worst_acc"],
)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def marks(ax):
    return {dots.get_label(): dots.get_offsets().tolist() for dots in ax.collections}


def test_front_paths_and_chosen_checkpoints():
    ax = idood.plot(TABLE, pareto=True, paths=True, chosen=True, per_run=True)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("ID accuracy (%)", "OOD worst-group accuracy (%)")
    assert marks(ax)["each run's best ID"] == [[0.90, 0.60], [0.88, 0.50]]
    assert marks(ax)["each run's best OOD"] == [[0.80, 0.70], [0.82, 0.68]]
    first, _, front = (list(line.get_xdata()) for line in ax.lines)
    assert (first, front) == ([0.80, 0.90, 0.85], [0.90, 0.82, 0.80])
    assert [arrow.xy for arrow in ax.texts] == [(0.85, 0.58), (0.88, 0.50)]
    assert marks(idood.plot(TABLE, chosen="best ID"))["best ID"] == [[0.90, 0.60]]


def test_facets_and_colours_part_the_rows_on_the_axes_given():
    given = Figure().subplots(1, 2)
    percent = TABLE.assign(id_acc=100 * TABLE["id_acc"])
    assert list(idood.plot(percent, facet="run", color="epoch", ax=given)) == list(given)
    assert [ax.get_title() for ax in given] == ["run a", "run b"]
    np.testing.assert_allclose(marks(given[1])["2"], [[0.88, 0.50]])
    colours = [
        {dots.get_label(): dots.get_facecolor().tolist() for dots in ax.collections} for ax in given
    ]
    assert colours[0]["2"] == colours[1]["2"] != colours[1]["1"]


def test_a_probit_scale_spaces_points_by_their_probits():
    ax = idood.plot(TABLE, scale="probit")
    pixels = ax.transData.transform(TABLE[["id_acc", "ood_worst_acc"]])
    for axis, name in enumerate(["id_acc", "ood_worst_acc"]):
        assert np.corrcoef(pixels[:, axis], stats.norm.ppf(TABLE[name]))[0, 1] > 1 - 1e-9


def test_where_lower_is_better_the_best_is_the_lowest():
    ax = idood.plot(TABLE.assign(ood_loss=9 - TABLE["epoch"]), ood="ood_loss", chosen="oracle")
    assert marks(ax)["best OOD"] == [[0.85, 6]] and ax.yaxis_inverted()
    ax = idood.plot(TABLE, chosen="oracle", lower_is_better="ood_worst_acc")
    assert marks(ax)["best OOD"] == [[0.88, 0.50]]


def test_the_front_is_a_line_in_each_panel_and_other_oracle_rows_are_not_drawn():
    rng = np.random.default_rng(0)
    kinds = [("erm", 0, np.nan), ("front-shuffled", 0, 0.5), ("front", 0, 1), ("front", 1, 0)]
    table = pd.DataFrame(
        {
            "backbone": backbone,
            "method": method,
            "seed": 0,
            "head": head,
            "epoch": 1,
            "alpha": alpha,
        }
        for backbone in range(3)
        for method, head, alpha in kinds
    )
    table[["id_acc", "ood_acc"]] = rng.uniform(0.6, 0.9, (len(table), 2))
    front = table[table["method"] == "front"].set_index(["backbone", "alpha"]).sort_index()
    front = front[["id_acc", "ood_acc"]]
    ax = idood.plot(table)
    assert [line.get_label() for line in ax.lines] == ["attainable front"]
    np.testing.assert_allclose(ax.lines[0].get_xydata(), front.groupby("alpha").mean())
    assert sum(len(dots.get_offsets()) for dots in ax.collections) == 3
    for backbone, ax in enumerate(idood.plot(table, facet="backbone")):
        np.testing.assert_allclose(ax.lines[0].get_xydata(), front.loc[backbone])


def test_test_sets_get_a_panel_each_and_lost_rows_are_announced():
    table = pd.concat(
        [TABLE.assign(dataset="x"), TABLE.assign(dataset="y", id_acc=TABLE["id_acc"] / 2)]
    )
    assert [ax.get_title() for ax in idood.plot(table)] == ["dataset x", "dataset y"]
    with pytest.warns(UserWarning, match="Rows left out: 1 "):
        idood.plot(TABLE.assign(id_acc=TABLE["id_acc"].where(TABLE.index > 0)))


def test_a_reports_figure_colours_the_methods():
    dots = idood.audit("diabetes130").plot().axes[0].collections
    assert len({tuple(part.get_facecolor()[0]) for part in dots if len(part.get_offsets()) > 1}) > 2


@pytest.mark.parametrize("route", ["save", "savefig"])
def test_a_pdf_has_truetype_fonts_and_a_dense_cloud_as_an_image(tmp_path, route):
    before, path = dict(mpl.rcParams), tmp_path / "figure.pdf"
    if route == "save":
        idood.plot("pcam", ax=Figure().subplots(), save=path)
    else:
        idood.plot("pcam").figure.savefig(path)
    content = path.read_bytes()
    assert b"/FontFile2" in content and b"/Type3" not in content and b"/Image" in content
    assert len(content) < 600_000
    assert dict(mpl.rcParams) | {"backend": ""} == before | {"backend": ""}


def test_users_text_stays_text(tmp_path):
    table = TABLE.replace({"a": "$\\bad{$", "b": "_hidden"}).rename(columns={"id_acc": "$x_$ (%)"})
    ax = idood.plot(table.assign(**{"$x_$ (%)": 80 + table["epoch"]}), id="$x_$ (%)", color="run")
    ax.figure.savefig(tmp_path / "figure.png")
    assert [text.get_text().strip() for text in ax.figure.legends[0].texts] == [
        "$\\bad{$",
        "_hidden",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": "log"}, "'linear' or 'probit'"),
        ({"color": "rum"}, "Did you mean 'run'"),
        ({"chosen": "best OOD validation"}, "has no rule"),
        ({"paths": True, "step": ""}, "step="),
        ({"facet": "run", "ax": Figure().subplots()}, "2 panels"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(idood.IdoodError, match=message):
        idood.plot(TABLE, **options)


def test_a_report_is_drawn_as_it_draws_itself():
    report = idood.audit(TABLE.assign(ood_val_acc=[0.5, 0.7, 0.5, 0.6, 0.5]), ood_val="ood_val_acc")
    ours, its = idood.plot(report), report.plot().axes[0]
    assert marks(ours) == marks(its) and marks(ours)["best ID"] == [[0.90, 0.60]]
    assert ours.lines[0].get_xydata().tolist() == [[0.80, 0.70]]
    with pytest.raises(idood.IdoodError, match="Name them in"):
        idood.plot(report, facet="run")


def test_long_titles_stay_distinct_and_apart():
    names = [f"{'experiments/' * 9}{n}{'/checkpoints' * 9}" for n in range(6)]
    table = pd.concat([TABLE.assign(net=name) for name in names])
    figure = idood.audit(table, group="net").plot()
    figure.savefig(io.BytesIO(), dpi=figure.dpi)
    boxes = [ax.title.get_window_extent() for ax in figure.axes]
    assert len({ax.get_title() for ax in figure.axes}) == 6
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def font_with(letters, path):
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0)), pen.lineTo((500, 700)), pen.lineTo((900, 0)), pen.closePath()
    font = FontBuilder(1000)
    font.setupGlyphOrder([".notdef", "mark"])
    font.setupCharacterMap(dict.fromkeys(map(ord, letters), "mark"))
    font.setupGlyf(dict.fromkeys([".notdef", "mark"], pen.glyph()))
    font.setupHorizontalMetrics(dict.fromkeys([".notdef", "mark"], (1000, 0)))
    font.setupHorizontalHeader(ascent=800, descent=-200)
    font.setupNameTable({"familyName": "Made Up", "styleName": "Regular"})
    font.setupOS2(), font.setupPost(), font.save(path)
    return path


@pytest.mark.filterwarnings("error:Glyph")
@pytest.mark.parametrize("has_font", [False, True])
def test_chinese_labels_are_never_boxes(has_font, tmp_path, monkeypatch):
    fonts = font_manager.fontManager
    monkeypatch.setattr(fonts, "ttflist", [f for f in fonts.ttflist if f.name == "DejaVu Sans"])
    if has_font:
        fonts.addfont(font_with("甲乙准确率模型", tmp_path / "made-up.ttf"))
    table = TABLE.replace({"a": "甲", "b": "乙"}).rename(
        columns={"id_acc": "准确率", "run": "模型"}
    )
    score = {"id": "准确率", "higher_is_better": "准确率"}
    axes = idood.plot(table, **score, facet="模型", color="模型", save=tmp_path / "figure.png")
    expected = ("准确率 (%)", "模型 甲") if has_font else ("ID score (%)", "group 1")
    assert expected in [(ax.get_xlabel(), ax.get_title()) for ax in axes]
