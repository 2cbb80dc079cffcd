import json
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import idood
from idood.analysis.worlds import simulate_sweep
from idood.errors import InputError

TABLE = simulate_sweep("within runs")
KEYS = ("pearson", "spearman", "within_run_spearman", "regret", "pattern", "tradeoff")


def facts(table, **options):
    return idood.audit(table, **options).to_dict()


def headline(found):
    return {key: found[key] for key in KEYS}


def test_each_rule_names_its_checkpoint():
    table = pd.DataFrame(
        [
            ("a", 1, 0.80, 0.70, 0.66),
            ("a", 2, 0.90, 0.60, 0.60),
            ("a", 3, 0.85, 0.58, 0.55),
            ("b", 1, 0.82, 0.68, 0.69),
            ("b", 2, 0.90, 0.50, 0.52),
            ("b", 3, 0.88, 0.55, 0.50),
        ],
        columns=["run", "epoch", "id_acc", "ood_acc", "ood_val_acc"],
    )
    found = facts(table)
    assert [(choice["rule"], choice["chosen"]) for choice in found["selection"]["across_runs"]] == [
        ("best ID", ["run a, epoch 2", "run b, epoch 2"]),
        ("last epoch", ["run b, epoch 3"]),
        ("best OOD validation", ["run b, epoch 1"]),
        ("early stopping", ["run b, epoch 1"]),
        ("oracle", ["run a, epoch 1"]),
    ]
    assert found["regret"] == pytest.approx(0.15)
    assert [view["best_ood"] for view in found["views"].values()] == [0.58, 0.60]
    assert (found["pattern"], found["tradeoff"]) == ("too little evidence", "inconclusive")
    assert found["columns"]["chosen"] == ["id", "ood", "ood_val", "run", "step"]


def test_a_tradeoff_within_runs_is_found_though_narrower_views_miss_it():
    found = facts(TABLE)
    assert found["spearman"] > 0 > found["within_run_spearman"]
    assert found["tradeoff"] == "yes"
    assert {view["pattern"] for view in found["views"].values()} == {"increasing"}


@pytest.mark.parametrize(
    ("shape", "pattern", "tradeoff"),
    [
        (lambda q, e: (0.6 + 0.3 * q, 0.4 + 0.3 * q), "increasing", "no"),
        (lambda q, e: (0.6 + 0.3 * q, 0.7 - 0.3 * q), "decreasing", "yes"),
        (lambda q, e: (0.9 + 0 * q, 0.4 + 0.3 * q), "vertical", "inconclusive"),
        (lambda q, e: (0.6 + 0.3 * q, 0.1 + 0 * q), "low horizontal", "no"),
        (lambda q, e: (0.6 + 0.3 * q, 0.4 + 0.3 * e), "no trend", "inconclusive"),
        (lambda q, e: (0.6 + 0.3 * q, 0.7 - 0.3 * abs(q - 0.7)), "rising then falling", "yes"),
    ],
)
def test_patterns(shape, pattern, tradeoff):
    rng = np.random.default_rng(0)
    scores = np.transpose(shape(*rng.random((2, 150)))) + rng.normal(0, 0.004, (150, 2))
    found = facts(pd.DataFrame(scores, columns=["id", "ood"]))
    assert (found["pattern"], found["tradeoff"]) == (pattern, tradeoff)


def test_row_order_units_and_direction_do_not_matter():
    expected = pytest.approx(headline(facts(TABLE)))
    assert headline(facts(TABLE.sample(frac=1, random_state=0))) == expected
    assert headline(facts(TABLE.assign(ood_acc=100 * TABLE["ood_acc"]))) == expected
    errors = TABLE.assign(id_acc=1 - TABLE["id_acc"], ood_acc=1 - TABLE["ood_acc"])
    assert headline(facts(errors, lower_is_better=True)) == expected
    mixed = TABLE.assign(ood_error=100 - 100 * TABLE["ood_acc"])
    assert headline(facts(mixed, ood="ood_error")) == expected


def test_a_loss_keeps_its_own_scale():
    table = TABLE.assign(ood_loss=8 - 10 * TABLE["ood_acc"])
    found = facts(table, ood="ood_loss")
    assert (found["units"]["ood_loss"], found["tradeoff"]) == ("raw", "yes")
    assert found["regret"] == pytest.approx(10 * facts(TABLE)["regret"])
    assert found["selection"]["across_runs"][-1]["ood"] == table["ood_loss"].min()


def test_stated_unit_settles_small_percentages():
    table = TABLE.assign(ood_acc=TABLE["ood_acc"].round(2))
    regrets = [facts(table, units={"ood_acc": unit})["regret"] for unit in ("fraction", "percent")]
    assert regrets[0] == pytest.approx(100 * regrets[1])


def test_groups_and_several_ood_sets_get_a_panel_each():
    parts = {"a": TABLE, "b": simulate_sweep("saturating positive line")}
    table = pd.concat(parts, names=["net"]).assign(far=lambda rows: rows["id_acc"] - 0.3)
    report = idood.audit(table, ood=["ood_acc", "far"], group="net")
    found = report.to_dict()
    assert found["n_runs"] == 24
    assert [(p["ood"], p["group"]) for p in found["panels"]] == [
        (ood, f"net {net}") for ood in ("ood_acc", "far") for net in "ab"
    ]
    assert headline(found["panels"][0]) == pytest.approx(headline(facts(TABLE)))
    assert [panel["tradeoff"] for panel in found["panels"][2:]] == ["no", "no"]
    assert len(report.plot().axes) == 4


def test_inference_can_be_turned_off():
    found = facts(TABLE, run="", step="")
    assert (found["n_runs"], found["within_run_spearman"]) == (180, None)


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        (lambda t: t[t["run"] < 5].assign(ood_acc=t["id_acc"] / 2), "With 5 runs"),
        (lambda t: t.assign(ood_val_acc=t["ood_acc"]), "copy the test scores"),
        (lambda t: t.assign(ood_acc=0.5), "OOD score is constant"),
        (
            lambda t: pd.concat([t, t.head(5).assign(id_acc=0.55, ood_acc=0.7)]),
            "5 of 185 models are set aside",
        ),
        (
            lambda t: pd.concat([t, t.head(5).assign(id_acc=0.72, ood_acc=0.7)]),
            "constant predictors",
        ),
        (
            lambda t: pd.concat([t, t.head(9).assign(id_acc=0.1, ood_acc=t["ood_acc"] / 5)]),
            "untrained",
        ),
    ],
)
def test_warnings(change, warning):
    assert facts(TABLE)["warnings"] == []
    assert any(warning in text for text in facts(change(TABLE))["warnings"])


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE, {"group": ["run", "epoch"]}, "180 panels"),
        (TABLE.drop(columns="ood_acc"), {}, "OOD score"),
    ],
)
def test_bad_input_is_refused(table, options, message):
    with pytest.raises(InputError, match=message):
        idood.audit(table, **options)


score = st.sampled_from([0, 0.5, 0.51, 0.9, 1, np.nan])


@given(
    st.lists(
        st.tuples(st.integers(0, 9), st.sampled_from([0, 1, 2, np.nan]), score, score, score),
        max_size=40,
    )
)
@pytest.mark.filterwarnings("error")
def test_degenerate_tables_give_valid_json_and_are_not_changed(rows):
    columns = ["run", "epoch", "id_acc", "ood_acc", "ood_val_acc"]
    table = pd.DataFrame([(0, 0, 0.5, 0.5, 0.5), *rows], columns=columns)
    before = table.copy()
    report = idood.audit(table)
    found = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert found["n_models"] + sum(found["left_out"].values()) == len(table)
    assert "nan" not in str(report).replace("epoch nan", "")
    assert len(report.plot().axes) == 1
    assert report.to_markdown() and report.to_latex() and len(report.to_frame())
    pd.testing.assert_frame_equal(table, before)


def test_a_choice_made_once_has_no_interval():
    selection = facts(TABLE)["selection"]
    assert {(c["ood_interval"], c["gain_interval"]) for c in selection["across_runs"]} == {
        (None, None)
    }
    assert all(choice["ood_interval"] for choice in selection["within_runs"])


@pytest.mark.parametrize("shorten", [np.floor, np.round, np.ceil])
@pytest.mark.parametrize("scale", [100, 1000])
def test_a_shortened_test_score_is_no_validation_score(shorten, scale):
    found = facts(TABLE.assign(ood_val_acc=shorten(TABLE["ood_acc"] * scale) / scale))
    assert found["recommendation"]["rule"] != "best OOD validation"
    assert any("copy the test scores" in warning for warning in found["warnings"])


def test_users_text_stays_text():
    nasty = "<script>alert(1)</script>$\\bad{$ \x1b[2J {image}"
    table = TABLE.rename(columns={"ood_acc": nasty}).assign(net=nasty + (TABLE["run"] % 2).map(str))
    report = idood.audit(table, ood=nasty, higher_is_better=nasty, group="net")

    class Page(HTMLParser):
        tags, sources, words = set(), [], []

        def handle_starttag(self, tag, attributes):
            self.tags.add(tag)
            self.sources.extend(value for name, value in attributes if name in ("src", "href"))

        def handle_data(self, data):
            self.words.append(data)

    Page().feed(report.to_html())
    assert not Page.tags & {"script", "link"}
    assert [source[:14] for source in Page.sources] == ["data:image/png"]
    assert "<script>alert(1)</script>" in "".join(Page.words)
    assert "\x1b" not in str(report)


def test_the_figure_draws_the_table():
    ax = idood.audit(TABLE).plot().axes[0]
    drawn = sorted(map(tuple, ax.collections[0].get_offsets().tolist()))
    assert drawn == sorted(zip(TABLE["id_acc"], TABLE["ood_acc"], strict=True))
    (star,) = (line for line in ax.lines if line.get_label().startswith("recommended"))
    best = TABLE.loc[facts(TABLE)["recommendation"]["row"], ["id_acc", "ood_acc"]]
    assert star.get_xydata().tolist() == [best.tolist()]
