"""The chapters on the stain shift, on our saved results and on a reader's own run."""

import shutil

import chapters
import execute
import nbformat
import numpy as np
import pages
import pytest
import torch
from executed import outputs, stored
from scipy import stats

import idood
from idood import companion

FRESH = "fresh DenseNets"


@pytest.fixture(scope="module")
def fresh():
    return idood.load_results("pcam-front")


def test_tissue_trains_the_librarys_loss_and_commits_no_patch(
    real_data, pretrained, tmp_path, monkeypatch
):
    monkeypatch.setenv("IDOOD_DATA", str(real_data("pcam").parent))
    pretrained("resnet18")
    script = (execute.NOTEBOOKS / "tissue.py").read_text("utf-8")
    script = script.replace("n_test = 500", "n_test = 40").replace("epochs=10", "epochs=1")
    keep = "torch.save((heads.state_dict(), features['train'][batch], penalty), 'step.pt')"
    script = script.replace("optimiser.zero_grad()", f"optimiser.zero_grad(); {keep}")
    (tmp_path / "tissue.py").write_text(script, "utf-8")
    monkeypatch.setattr(execute, "NOTEBOOKS", tmp_path)
    execute.main([])

    state, batch, penalty = torch.load(tmp_path / "step.pt")
    heads = [torch.nn.Linear(512, 2) for _ in range(24)]
    for number, head in enumerate(heads):
        head.load_state_dict({name: part.split(2)[number] for name, part in state.items()})
    assert penalty.item() == pytest.approx(idood.diversity_loss(heads, batch).item(), rel=1e-4)

    assert nbformat.writes(stored("tissue")).count('image/png": "') == 3
    for notebook, has_patches in (
        (stored("tissue"), False),
        (chapters.read_with_data(tmp_path / "tissue.ipynb"), True),
    ):
        page = nbformat.writes(pages.as_page(notebook, "tissue", ""))
        assert "A drawing of the task" in page
        assert ("six random patches" in page) == has_patches


def test_main_result(run, fresh):
    names = ["leads['OOD accuracy']", "windows['OOD, early to middle']", "falling", "change"]
    executed, lead, rise, falling, change = run("main_result", *names)
    rows = fresh.query("backbone == 10")
    erm, diverse = (rows[rows["method"] == method] for method in ("erm", "diverse"))

    def best(candidates):
        return 100 * candidates.nlargest(1, "ood_val_acc", keep="all")["ood_acc"].mean()

    expected = np.mean([best(diverse[diverse["head"] == k]) for k in range(24)]) - best(erm)
    assert lead[FRESH, "10"] == pytest.approx(expected)
    assert falling.loc[FRESH, "10"].item() == pytest.approx(
        stats.spearmanr(erm["id_acc"], erm["ood_acc"])[0]
    )

    early = {"erm-learning_rate=0.0001": [1], "erm-batch_size=512": [1, 2]}
    middle = {"erm": [1], "erm-learning_rate=0.0001": range(5, 11)}
    middle |= {"erm-batch_size=128": [2, 3, 4], "erm-batch_size=512": [8, 9, 10]}
    by_epoch = 100 * rows.groupby(["method", "epoch"])["ood_auroc"].mean()
    first, second = (
        np.mean([by_epoch[method, epoch] for method in window for epoch in window[method]])
        for window in (early, middle)
    )
    assert rise[FRESH, "10"] == pytest.approx(second - first)

    means = 100 * fresh.query("method == 'erm'").groupby(["epoch", "backbone"])["ood_acc"].mean()
    paired = stats.ttest_rel(means[10], means[1]).confidence_interval()
    assert companion.interval(change.loc[FRESH, "OOD accuracy"]) == pytest.approx(paired)
    arrows = change.loc[FRESH]
    assert (arrows["ID accuracy"] > 0).all() and (arrows["OOD accuracy"] < 0).all()
    assert outputs(executed) == outputs(stored("main_result"))


def test_selection(run, fresh):
    executed, kept, ratio, costs = run("selection", "kept", "ratio", "costs")
    assert (len(kept), set(kept["epoch"]), set(kept["method"])) == (100, {10}, {"erm"})
    probits = stats.norm.ppf(kept.groupby("backbone")[["id_acc", "ood_acc"]].mean())
    assert ratio[FRESH] == pytest.approx(probits[:, 1].std() / probits[:, 0].std())
    heads = fresh.query("method in ['erm', 'diverse'] and backbone == 10")
    by_id, by_validation = (
        100 * heads.nlargest(1, column, keep="all")["ood_acc"].mean()
        for column in ("id_acc", "ood_val_acc")
    )
    expected = [by_validation - by_id, by_validation - 100 * heads["ood_acc"].mean()]
    assert costs.loc[FRESH, "10"].iloc[:2].tolist() == pytest.approx(expected)
    assert outputs(executed) == outputs(stored("selection"))


def test_shift(run):
    executed, summaries, reversal = run("shift", "summaries", "reversed_")
    front = 100 * idood.load_results("pcam-confounded-front").query("method == 'front'")["ood_acc"]
    assert summaries.at["stain shortcut", "largest gain"] == pytest.approx(np.ptp(front))
    shares = summaries["free share (%)"]
    assert shares.filter(like="shortcut").max() < 55 < shares.filter(regex="PACS|shift").min()
    rows = idood.load_results("pcam-confounded").query("backbone == 'resnet50-probe' and seed == 0")
    rows = rows[rows["method"] != "label-shift-oracle"]
    swapped = rows.filter(regex="^ood_acc_.*_(pink|purple)") @ [736, 2946, 890, 223]
    expected = stats.spearmanr(rows["id_acc"], swapped)[0]
    assert reversal.iat[0, 0] == pytest.approx(expected, abs=1e-3)
    assert outputs(executed) == outputs(stored("shift"))


def test_front(run, fresh):
    executed, gaps, changes, costs = run("front", "gaps", "changes", "costs")
    front = 100 * fresh.query("method == 'front'").pivot_table("ood_acc", "alpha", "backbone")
    np.testing.assert_allclose(gaps.loc[FRESH].eval("free + priced"), front.max() - front.loc[0])
    np.testing.assert_allclose(gaps[["free", "priced", "not reached"]].sum(axis=1), gaps["OOD gap"])

    ridge = idood.load_results("pcam-ridge")
    path = ridge.query("method == 'ridge' and backbone == 0")
    by_id, by_validation = (path.loc[path[name].idxmax()] for name in ("id_auroc", "ood_val_auroc"))
    expected = 100 * (by_validation["ood_auroc"] - by_id["ood_auroc"])
    assert costs.at[0, "9,220 patches"] == pytest.approx(expected)
    erm = 100 * ridge.query("method == 'erm'").groupby("epoch")["ood_auroc"].mean()
    assert changes["SGD"].mean() == pytest.approx(erm[10] - erm[1])
    assert outputs(executed) == outputs(stored("front"))


def test_stain(run):
    executed, rows, lead = run("stain", "table", "leads['OOD AUROC']")
    best = rows.sort_values("id_auroc").groupby(["method", "backbone"])["ood_auroc"].last()
    gain = 100 * (best["ridge-without-64-stain"] - best["ridge-without-64-random"])
    assert lead.mean() == pytest.approx(gain.mean(), abs=0.05)
    assert outputs(executed) == outputs(stored("stain"))


def test_choosing(run, fresh):
    executed, rows, balanced, lead = run("choosing", "table", "balanced", "lead")
    scores = 100 * rows.query("prevalence == 0.5").groupby("method")["ood_acc"].mean()
    found = balanced.loc["stain shift"].mean()
    assert len(found) == 8
    assert found.to_dict() == pytest.approx((scores - scores["best ID"])[found.index].to_dict())
    means = 100 * fresh.query("labels == 100").groupby("method")["ood_acc"].mean()
    found = lead["ood_acc"][FRESH].xs(100, level="labels").mean()
    assert found == pytest.approx(means["front-fit"] - means["front-select"])
    assert outputs(executed) == outputs(stored("choosing"))


@pytest.fixture(scope="module")
def own_run(tmp_path_factory):
    """Three classes, one backbone, one seed, and no OOD validation set."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("own") / "mine"

    def split(offset):
        labels = np.arange(150) % 3
        return rng.normal(size=(150, 6)) + 2 * np.eye(6)[labels] + offset, labels

    task = idood.Task.from_arrays(train=split(0), id=split(0), ood=split(np.arange(6) / 3))
    options = {"methods": ["erm", "diverse", "front"], "n_seeds": 1, "n_heads": 3, "epochs": 3}
    idood.run_study(task, out=folder, workers=1, progress=False, **options)
    return folder


@pytest.mark.parametrize("name", ["main_result", "selection", "shift", "front"])
def test_a_chapter_works_on_a_readers_own_run(run, own_run, tmp_path, name):
    shutil.copytree(own_run, tmp_path / "mine")
    shown = outputs(run(name, study="mine")[0])
    assert any("Source:" in text and "your own data" in text for text in shown)
    assert "may not hold for your run" in shown[0] and "your run" in " ".join(shown[1:])
    assert not any("nan" in text.lower().split() for text in shown)


def test_held_out_domains_are_never_averaged(run):
    form = {"study": "pacs", "settings": {"held_out": "photo from sketch"}}
    keep = ('name="fronts")', 'name="fronts"); drawn = axes[1].lines[0].get_ydata()')
    _, summaries, drawn = run("shift", "summaries", "drawn", swap=keep, **form)
    assert summaries.loc["pacs"].equals(summaries.loc["PACS, sketch to photo"])
    # The largest gain is at α = 1, which is off the plot and still counts as 100%.
    rows = idood.load_results("pacs").query("method == 'front' and held_out == 'photo from sketch'")
    gains = rows["ood_acc"] - rows["ood_acc"].iloc[0]
    np.testing.assert_allclose(drawn, 100 * gains[:-1] / gains.iloc[-1])
