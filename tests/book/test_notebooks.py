"""Every notebook is executed alone in an empty folder, and what it computed is checked."""

import ast
import base64
import io
import json
import pickle
import re
import shutil
from pathlib import Path

import chapters
import execute
import install_cell
import matplotlib as mpl
import nbformat
import numpy as np
import pages
import pytest
import sympy as sp
import torch
from PIL import Image
from scipy import stats
from sklearn.metrics import accuracy_score

import idood
from idood import companion, examples
from idood.analysis.worlds import simulate_sweep
from idood.companion.colab import repository
from idood.companion.head_claims import lead_over_erm

NAMES = sorted({path.stem for path in execute.NOTEBOOKS.glob("*.*py*") if path.is_file()})


def readme():
    text = (execute.NOTEBOOKS.parent / "README.md").read_text("utf-8")
    return " ".join(text.split()).replace("−", "-")


def stored(name):
    return nbformat.read(execute.NOTEBOOKS / f"{name}.ipynb", 4)


def prose(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return [
        output.data["text/markdown"]
        for output in outputs
        if "text/markdown" in output.get("data", {})
    ]


@pytest.fixture
def run(tmp_path):
    """Executes a notebook in an empty folder. Gives it back, with the values of `expressions`."""

    def go(name, *expressions, swap=("", ""), **parameters):
        notebook = execute.read_source(name)
        for cell in notebook.cells:
            cell.source = cell.source.replace(*swap)
        code = (
            f"import pickle, sys\nopen('out', 'wb').write(pickle.dumps([{', '.join(expressions)}]))"
        )
        notebook.cells.append(nbformat.v4.new_code_cell(code))
        executed = execute.execute(notebook, cwd=tmp_path, parameters=parameters)
        executed.cells.pop()
        return executed, *pickle.loads((tmp_path / "out").read_bytes())

    return go


@pytest.fixture(scope="module")
def table():
    return idood.load_results("pcam")


@pytest.mark.parametrize("name", NAMES)
def test_pair_is_in_step_and_clean(name):
    assert execute.is_in_step(name), "Run `make book`."
    notebook = stored(name)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert sum("parameters" in cell.metadata.get("tags", []) for cell in code) == 1
    text = nbformat.writes(notebook)
    assert not re.search(r'["\s(]/(home|root|tmp|work|Users)/|it/s\]|"papermill"|```\{', text)


def test_the_readme_shows_the_current_figure():
    assert execute.cover(stored("idea")) == execute.COVER.read_bytes()


@pytest.mark.parametrize(("levels", "is_kept"), [(1, True), (9, False)])
def test_a_picture_that_differs_only_by_rounding_is_kept(levels, is_kept):
    notebook, stream = stored("records"), io.BytesIO()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    (data,) = (output.data for output in outputs if "image/png" in output.data)
    picture = Image.open(io.BytesIO(base64.b64decode(data["image/png"])))
    picture.putpixel((0, 0), (255 - levels, 255, 255, 255))
    picture.save(stream, "PNG")
    data["image/png"] = base64.b64encode(stream.getvalue()).decode()
    execute.keep_equal_pictures(notebook, stored("records"))
    assert (notebook == stored("records")) == is_kept


def test_an_edited_source_is_out_of_step(tmp_path, monkeypatch):
    for suffix in ("py", "ipynb"):
        content = (execute.NOTEBOOKS / f"idea.{suffix}").read_bytes()
        (tmp_path / f"idea.{suffix}").write_bytes(content.replace(b"hundred", suffix.encode()))
    monkeypatch.setattr(execute, "NOTEBOOKS", tmp_path)
    assert not execute.is_in_step("idea")


def test_a_failed_download_keeps_the_committed_outputs(server, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(execute, "NOTEBOOKS", tmp_path)
    monkeypatch.delenv("IDOOD_DATA", raising=False)
    source = "# %%\nfrom idood.data import github, published\n"
    source += f"github.HOST = {server[1]!r}\npublished.model_soups()\n"
    (tmp_path / "one.py").write_text(install_cell.with_install_cell(source, repository(tmp_path)))
    committed = nbformat.writes(execute.read_source("one")) + "\n"
    (tmp_path / "one.ipynb").write_text(committed)
    execute.main([])
    assert "committed outputs are kept" in capsys.readouterr().out
    assert (tmp_path / "one.ipynb").read_text() == committed


@pytest.mark.parametrize("name", NAMES)
def test_a_notebook_shows_its_work_with_public_names(name):
    tree = ast.parse((execute.NOTEBOOKS / f"{name}.py").read_text("utf-8"))
    public = {"idood": idood, "book": companion, "examples": examples, "theory": idood.theory}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            assert not any(alias.name.startswith("idood.") for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("idood"):
            assert node.module == "idood"
            assert {alias.name for alias in node.names} <= {"companion", "examples", "theory"}
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") in public:
            assert node.attr in public[node.value.id].__all__
    code = [c for c in pages.as_page(stored(name), name, "").cells if c.cell_type == "code"]
    assert sum(cell.metadata["tags"] == pages.FOLDED for cell in code) == 1
    assert sum(len(cell.source.splitlines()) for cell in code if not cell.metadata["tags"]) >= 4
    assert name == "scorecard" or re.search(r"\]\(\w+\.ipynb", nbformat.writes(stored(name)))


def test_the_reference_lists_every_public_name_and_its_example_runs():
    page = (execute.NOTEBOOKS.parent / "book/reference/companion.md").read_text("utf-8")
    assert all(re.search(rf"`{name}\b", page) for name in [*companion.__all__, *examples.__all__])
    with mpl.rc_context():
        exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], found := {})
    assert len(found["ax"].texts) == 3


def test_patches_go_to_the_site_and_into_no_tracked_file(real_data, tmp_path, monkeypatch):
    monkeypatch.setenv("IDOOD_DATA", str(real_data("pcam").parent))
    committed = stored("tissue")
    shutil.copy(execute.NOTEBOOKS / "tissue.py", tmp_path)
    monkeypatch.setattr(execute, "NOTEBOOKS", tmp_path)
    execute.main([])
    assert nbformat.writes(stored("tissue")).count('image/png": "') == 1
    assert prose(stored("tissue")) == prose(committed)
    page = pages.as_page(chapters.read_with_data(tmp_path / "tissue.ipynb"), "tissue", "")
    assert [one["caption"][:10] for one in chapters.figures_of(page)] == [
        "Six random",
        "The shift,",
    ]


def test_no_tracked_notebook_holds_patches():
    cells = [cell for name in NAMES for cell in stored(name).cells if "imshow" in cell.source]
    assert len(cells) == 2 and "image/png" not in json.dumps(cells)


def test_the_lab(run, real_data, pretrained, monkeypatch):
    monkeypatch.setenv("IDOOD_DATA", str(real_data("pcam").parent))
    pretrained("resnet18")
    form = {"split": "pink to pink", "diversity_weight": 0, "n_heads": 3}
    executed, rows = run("lab", "table", swap=("16_000", "1_600"), **form)
    assert rows.groupby("method").size().to_dict() == {"diverse": 150, "erm": 50}
    last = rows[rows["epoch"] == 10].groupby("method")[["id_auroc", "ood_auroc"]].mean()
    assert last.min(axis=None) > 0.8 and np.ptp(last.to_numpy()) < 0.06  # No shift, no penalty.
    assert sum(text.startswith("<details>") for text in prose(executed)) == 3
    assert any("from pink to pink, with λ = 0 " in text for text in prose(executed))


def test_idea_and_that_executing_twice_leaves_no_diff(run, table):
    first, last = run("idea", "last")
    by_epoch = table[table["method"] == "erm"].groupby(["epoch", "backbone"])["ood_auroc"].mean()
    paired = stats.ttest_rel(100 * by_epoch[10], 100 * by_epoch[1])
    assert companion.interval(last["ood_auroc"]) == pytest.approx(paired.confidence_interval())
    assert prose(first) == prose(stored("idea"))
    assert nbformat.writes(run("idea")[0]) == nbformat.writes(first)


def test_method(run):
    _, toy = run("method", "toy")
    spread = toy.groupby("penalty").std()
    assert (spread.loc["λ = 10"] > 2 * spread.loc["λ = 0"]).all()
    assert toy["OOD accuracy (%)"].max() < toy["ID accuracy (%)"].min()


def test_gradient(run):
    _, history, agreement = run("gradient", "history", "agreement")
    largest = history.groupby("loss")["largest weight"].last()
    assert list(agreement.values()) == [True] * 2
    assert largest["as printed"] > 1000 > 2 > largest["squared"]


def test_main_result(run, table):
    executed, spearman, lead = run("main_result", "spearman", "lead")
    for backbone, rows in table[table["method"] == "erm"].groupby("backbone"):
        expected = stats.spearmanr(rows["id_acc"], rows["ood_acc"])[0]
        assert spearman.at[backbone, "as it is"] == pytest.approx(expected)
    np.testing.assert_allclose(100 * lead["ood_acc"], lead_over_erm(table)["ood_acc"])
    assert prose(executed) == prose(stored("main_result"))


def test_main_result_can_train_again(run, real_data, monkeypatch, tmp_path):
    monkeypatch.setenv("IDOOD_DATA", str(real_data("pcam").parent))
    executed, rows = run("main_result", "table", scale="quick", train=True, storage="drive")
    assert len(rows) == 60
    assert len(list(tmp_path.glob("drive/cache/features/v1/*"))) == 2
    assert idood.load_results(tmp_path / "drive/runs/pcam-quick").equals(rows)
    captions = [text for text in prose(executed) if text.startswith("**Figure")]
    assert len(captions) == 4
    assert all("scale `quick`" in caption for caption in captions)
    assert not re.search("Agrees|Differs|Inconclusive", " ".join(prose(executed)))


def test_selection(run, table):
    executed, kept, cost, shuffled, costs = run(
        "selection", "last_epoch", "cost", "cost_if_shuffled", "costs"
    )
    assert (len(kept), set(kept["epoch"]), set(kept["method"])) == (100, {10}, {"erm"})
    within = idood.audit("pcam").to_dict()["selection"]["within_runs"]
    audited = {one["rule"]: 100 * one["ood"] for one in within}
    assert cost.mean() == pytest.approx(audited["best OOD validation"] - audited["best ID"])
    np.testing.assert_allclose(costs.iloc[:, :2].T, [cost, shuffled])
    assert prose(executed) == prose(stored("selection"))


def test_theory(run):
    _, boundary, grid, torch = run("theory", "boundary", "grid", "'torch' in sys.modules")
    s, v = sp.symbols("s v", positive=True)
    assert not torch and sp.expand(boundary) == s**2 + 2 * v - sp.Symbol("mu", real=True) ** 2
    assert (grid["hurts"] == (grid["u"] > 1 + 2 * grid["v"])).mean() > 0.97


def test_front_theory(run):
    names = ["excess_id", "excess_ood", "conic", "boundary", "correction", "steepness", "fits"]
    names += ["discriminant", "off_conic", "law_error"]
    executed, found = run("front_theory", f"{{n: globals()[n] for n in {names}}}")
    s, v, u, eps = sp.symbols("s v u varepsilon", positive=True)
    p, q = sp.symbols("p q", real=True)
    assert found["conic"].as_expr() == sp.expand((p - q) ** 2 - 2 * (p + q) + 1)
    assert found["discriminant"] == found["off_conic"] == found["law_error"] == 0
    assert found["boundary"] == s**2 + 2 * v
    assert sp.cancel(found["correction"] + eps * (s**2 + u) / (s**2 + v)) == 0
    model = {s: 1, v: 1, u: 4}
    assert found["steepness"].subs(model) == sp.Rational(9, 4)  # A slope of 3, a curvature of 4.

    def risks(alpha):
        """Fitting the mixture is fitting one domain with the mixed noise variance."""
        fitted = {"noise_var": 1, "spurious_var_id": [1 + 3 * alpha]}
        return np.array([idood.theory.risks(**fitted, spurious_var_ood=[w]).ood for w in (1, 4)])

    for alpha, rows in found["fits"].groupby("alpha"):
        at = model | {sp.Symbol("alpha", real=True): alpha}
        derived = [float(found[name].subs(at)) for name in ("excess_id", "excess_ood")]
        assert derived == pytest.approx(risks(alpha) - [risks(0)[0], risks(1)[1]])
        exact = [*risks(alpha), *(risks(alpha) - risks(0)) * [1, -1]]
        simulated = rows[["id", "ood", "cost", "gain"]]
        assert (abs(simulated.mean() - exact) <= 4 * simulated.sem()).all()
    assert prose(executed) == prose(stored("front_theory"))


def test_proof(run):
    names = ["class_threshold", "checked", "invariant_gaps", "invariant_gains"]
    names += ["covered", "by_size", "errors"]
    _, found = run("proof", f"{{n: globals()[n] for n in {names}}}")
    gamma, s, v = sp.symbols("gamma s v", positive=True)
    assert sp.expand(found["class_threshold"]) == s**2 + 2 * v + s**4 / gamma**2
    assert found["checked"].to_numpy().ravel().tolist() == [0] * 12
    assert found["invariant_gaps"] == (0, 0, 0, 0)
    gamma2, rho = sp.symbols("gamma_2 rho", real=True)
    assert [sp.expand(g - gamma2**2 * (1 - rho**2)) for g in found["invariant_gains"]] == [0, 0]
    assert np.mean(list(found["covered"].values())) > 0.8
    gaps = found["by_size"].eval("gap = ood - exact").groupby(["case", "n"])["gap"]
    assert (gaps.mean().abs() < 4 * gaps.sem()).all()
    below, on, above = found["errors"].mean()
    assert below < -1 and abs(on) < 0.2 and above > 1


def test_errata(run):
    _, appendix, ours, theirs = run("errata", "appendix", "ours", "theirs")
    assert 0 < ours.mean() < 1 and (ours == theirs).all()
    a, c = appendix["two features"], appendix["more reliable"]
    assert a.loc["ξ₁"].tolist() == pytest.approx([0.56, 0.45], abs=5e-4)
    assert (a["true"].iloc[-1], c["true"].iloc[-1]) == pytest.approx((0.25, -0.019703), abs=1e-6)
    assert c.at["Q₃", "printed"] > abs(c.at["Q₁", "printed"] + c.at["Q₂", "printed"])
    assert c.at["Q₃", "true"] < abs(c.at["Q₁", "true"] + c.at["Q₂", "true"])


def test_your_runs(run, tmp_path):
    _, found, rates = run("your_runs", "report.to_dict()", "rates")
    assert found["spearman"] > 0 and found["tradeoff"] == "yes"
    assert found["recommendation"]["rule"] == "best OOD validation"
    (pooled_false, audit_false), (pooled_found, audit_found) = rates.iloc[:, 1:].to_numpy()
    assert audit_false <= 5 < pooled_false and pooled_found < 10 and audit_found >= 90

    mine = simulate_sweep("saturating positive line", runs=9).rename(columns={"id_acc": "Val"})
    mine.to_csv(tmp_path / "mine.csv", sep=";", decimal=",")
    _, found = run("your_runs", "report.to_dict()", path="mine.csv", id_column="val")
    assert found["n_runs"] == 9
    assert found["pearson"] == pytest.approx(np.corrcoef(mine["Val"], mine["ood_acc"])[0, 1])


def test_your_data(run, pretrained, tmp_path):
    pretrained("resnet18")
    _, rows, chosen, folder, verdict = run(
        "your_data", "table", "chosen", "folder", "report.to_dict()['tradeoff']", storage="drive"
    )
    cells = pages.as_page(stored("your_data"), "your_data", "").cells
    visible = [cell for cell in cells if cell.cell_type == "code" and not cell.metadata["tags"]]
    assert sum(len(cell.source.splitlines()) for cell in visible) <= 12
    assert (
        len(rows) == 2500
        and verdict == idood.audit(tmp_path / "drive/runs/shapes-book").to_dict()["tradeoff"]
    )
    files = sorted(folder.glob("ood/*/*.png"))
    predicted = torch.load(tmp_path / "drive/classifier.pt", weights_only=False).predict(files)
    accuracy = accuracy_score([file.parent.name for file in files], predicted)
    assert accuracy == pytest.approx(chosen["ood_acc"], abs=0.02)  # Features may be in bfloat16.


def test_a_form_changes_the_settings(run, mimic_tables, monkeypatch, tmp_path):
    monkeypatch.setenv("IDOOD_DATA", str(mimic_tables))
    changes = {"methods": ["erm"], "n_seeds": 2, "epochs": 3, "learning_rate": 0.01}
    executed, rows = run("records", "table", study="mimic", train=True, **changes)
    assert (len(rows), set(rows["method"])) == (6, {"erm"})
    assert (tmp_path / "runs/mimic-book-erm-n_seeds=2-epochs=3-learning_rate=0.01").is_dir()
    assert "a point or more.” **Inconclusive**" in prose(executed)[-1]


def test_published(run, real_data, monkeypatch):
    names = "timm berts-of-a-feather model-soups imagenet-testbed dg-checkpoints groupdro-logs"
    (folder,) = {real_data(name).parent for name in names.split()}
    monkeypatch.setenv("IDOOD_DATA", str(folder))
    executed, patterns, by_hospital = run("published", "patterns", "by_hospital")
    expected = ["increasing", "vertical", "low horizontal", "no trend", "decreasing"]
    assert patterns["pattern"].tolist() == expected
    assert by_hospital["largest drop"].astype(float).idxmax() == "hospital 2"
    assert prose(executed) == prose(stored("published"))


def test_practice(run):
    executed, answers, found = run("practice", "answers", "report.to_dict()")
    assert found | {"source": ""} == idood.audit("pcam").to_dict() | {"source": ""}
    assert answers["all", "accuracy"] == found["tradeoff"]
    assert prose(executed) == prose(stored("practice"))
    for page in ("README.md", "book/index.md"):
        assert f'"{found["tradeoff"]}"' in (execute.NOTEBOOKS.parent / page).read_text("utf-8")


def assert_says_what_the_command_does(judgement, study, model=None):
    panels = idood.audit(study).to_dict()["panels"]
    (panel,) = (one for one in panels if one["group"] in (None, f"backbone {model}"))
    answer, reason = judgement.evidence.split(". ", 1)
    assert answer.endswith(f'"{panel["tradeoff"]}"') and reason in panel["explanation"]


def lead_of_best_id(study, model):
    """The 95% interval that the chapters report, worked out seed by seed."""
    table, means = idood.load_results(study), []
    rows = table[(table["backbone"] == model) & (table["method"] != "label-shift-oracle")]
    for _, one in rows.groupby("seed"):
        best, half = (one.nlargest(n, "id_acc", keep="all") for n in (1, (len(one) + 1) // 2))
        means.append(100 * (best["ood_acc"].mean() - half["ood_acc"].mean()))
    low, high = stats.ttest_1samp(means, 0).confidence_interval()
    return means, f"{np.mean(means):+z.1f} ({low:+z.1f} to {high:+z.1f})"


@pytest.mark.parametrize(
    ("name", "study", "model"),
    [
        ("titles", "arxiv-archive", "bert-tiny"),
        ("shortcut", "pcam-confounded", "resnet50-probe"),
        ("rare_groups", "imdb-counterfactual", "bert-tiny"),
    ],
)
def test_chapters_on_trade_offs(run, name, study, model):
    executed, judgements = run(name, "verdicts")
    assert_says_what_the_command_does(judgements[0], study, model)
    tables = [o.data["text/plain"] for c in executed.cells for o in c.get("outputs", [])]
    assert any(lead_of_best_id(study, model)[1] in table for table in tables)
    assert prose(executed) == prose(stored(name))


def test_other_datasets(run):
    executed, answers = run("other_datasets", "answers")
    for panel in idood.audit("pcam-confounded").to_dict()["panels"]:
        model = panel["group"].removeprefix("backbone ")
        assert answers.set_index("model").at[model, "trade-off"] == panel["tradeoff"]
    assert prose(executed) == prose(stored("other_datasets"))


@pytest.mark.parametrize(
    ("name", "position", "column"),
    [("records", 0, "ood_balanced_acc"), ("drift", 2, "ood_worst_acc")],
)
def test_chapters_on_correlations(run, name, position, column):
    executed, rows, judgements = run(name, "table", "verdicts")
    seeds = rows[~rows["method"].str.startswith("label-shift")].groupby("seed")
    expected = np.mean([stats.spearmanr(one["id_acc"], one[column])[0] for _, one in seeds])
    assert judgements[position].evidence.startswith(f"Spearman {expected:+.2f}")
    on_trade_offs = (one for one in judgements if "trade-off" in one.claim)
    assert_says_what_the_command_does(next(on_trade_offs), rows["study"].iloc[0])
    assert prose(executed) == prose(stored(name))


def effect_of(verdict):
    return [float(one) for one in re.findall(r"([+-][\d.]+) \(", verdict.evidence)]


def test_ridge(run):
    executed, rows, costs, verdicts = run("ridge", "table", "costs", "verdicts")
    path = rows.query("method == 'ridge' and backbone == 0").set_index("penalty")
    by_id, by_validation = (path.loc[path[one].idxmax()] for one in ("id_auroc", "ood_val_auroc"))
    expected = 100 * (by_validation["ood_auroc"] - by_id["ood_auroc"])
    assert costs.loc[0, 9220] == pytest.approx(expected)
    erm = 100 * rows.query("method == 'erm'").groupby("epoch")["ood_auroc"].mean()
    by_sgd = sum(effect_of(verdicts[0]) + effect_of(verdicts[1]))
    assert by_sgd == pytest.approx(erm[1] - erm[10], abs=0.11)
    assert prose(executed) == prose(stored("ridge"))


def test_confirmation(run):
    executed, lead, changes, ratios = run("confirmation", "lead", "changes", "ratios")
    rows = idood.load_results("pcam-front").query("backbone == 10")
    lead, changes = (part.filter(like="DenseNet", axis=0) for part in (lead, changes))

    def best(candidates):
        return 100 * candidates.nlargest(1, "ood_val_acc", keep="all")["ood_acc"].mean()

    erm, diverse = (rows[rows["method"] == method] for method in ("erm", "diverse"))
    expected = np.mean([best(diverse[diverse["head"] == k]) for k in range(24)]) - best(erm)
    assert lead.at["DenseNet-121, 10", "ood_acc"] == pytest.approx(expected)
    early = {"erm-learning_rate=0.0001": [1], "erm-batch_size=512": [1, 2]}
    middle = {"erm": [1], "erm-learning_rate=0.0001": range(5, 11)}
    middle |= {"erm-batch_size=128": [2, 3, 4], "erm-batch_size=512": [8, 9, 10]}
    by_epoch = 100 * rows.groupby(["method", "epoch"])["ood_auroc"].mean()
    first, second = (
        np.mean([by_epoch[method, epoch] for method in window for epoch in window[method]])
        for window in (early, middle)
    )
    assert changes.iat[0, 0] == pytest.approx(second - first)
    assert f"varies {ratios['DenseNet-121']:.1f} (" in readme()
    for values in (lead["ood_acc"], lead["id_acc"], changes.iloc[:, 1], changes.iloc[:, 2]):
        assert f"{companion.interval(values):+.1f}".replace("−", "-") in readme()
    assert prose(executed) == prose(stored("confirmation"))


def test_front(run):
    executed, rows, gaps, fit_lead = run("front", "table", "gaps['accuracy']", "fit_lead")
    front = 100 * rows.query("method == 'front'").pivot_table("ood_acc", "alpha", "backbone")
    np.testing.assert_allclose(gaps["free"] + gaps["priced"], front.max() - front.loc[0])
    np.testing.assert_allclose(gaps[["free", "priced", "not reached"]].sum(axis=1), gaps["OOD gap"])
    for values in (gaps["free"], gaps["priced"], fit_lead["ood_acc", "100 labels"]):
        assert f"{companion.interval(values.filter(like='DenseNet')):.1f}" in readme()
    assert prose(executed) == prose(stored("front"))


def test_settings(run):
    executed, rows, verdicts = run("settings", "table", "verdicts")
    found = {one.claim: effect_of(one) for one in verdicts}
    erm = 100 * rows.query("method == 'erm-batch_size=128'").groupby("epoch").mean(
        numeric_only=True
    )
    change = erm.loc[10] - erm.loc[1]
    assert found["Longer training gains ID and loses OOD: batch 128."] == pytest.approx(
        [change["id_auroc"], -change["ood_auroc"]], abs=0.051
    )
    lead = lead_over_erm(rows[rows["method"].isin(["erm", "diverse"])]).mean()
    assert found["Diverse heads lose ID and gain OOD: as chosen."] == pytest.approx(
        [-lead["id_acc"], lead["ood_acc"]], abs=0.051
    )
    assert prose(executed) == prose(stored("settings"))


def test_stain(run):
    executed, rows, verdicts = run("stain", "table", "verdicts")
    best = rows.sort_values("id_auroc").groupby(["method", "backbone"])["ood_auroc"].last()
    gain = 100 * (best["ridge-without-64-stain"] - best["ridge-without-64-random"]).mean()
    assert effect_of(verdicts[1]) == pytest.approx([gain], abs=0.051)
    assert prose(executed) == prose(stored("stain"))


def test_choosing(run):
    executed, rows, gains = run("choosing", "table", "gains['heads']")
    scores = 100 * rows.query("prevalence == 0.5").groupby("method")["ood_acc"].mean()
    scores["the commoner class"] = 50
    found = gains.query("tumour == 50 and labels == 0").groupby("rule")["gain"].mean()
    assert found.to_dict() == pytest.approx((scores - scores["best ID"])[found.index].to_dict())
    assert len(found) == 9 and prose(executed) == prose(stored("choosing"))


def test_shift(run):
    executed, rows, curves = run("shift", "first", "curves")
    curve = curves.query("model == 'resnet50-probe'").set_index("shift").iloc[:, -1]
    groups = rows.filter(regex="^ood_acc_.*_(pink|purple)")
    for shift, ood in ((0, rows["ood_weighted_acc"]), (1, groups @ [736, 2946, 890, 223])):
        assert curve[shift] == pytest.approx(stats.spearmanr(rows["id_acc"], ood)[0], abs=1e-3)
    assert prose(executed) == prose(stored("shift"))


def test_the_scorecard_gives_every_figure_its_chapters_verdict(run):
    executed, figures, claims = run(
        "scorecard",
        "figures",
        "{n: [book.judge_figure(n, *studies[study])[place] for study, place in parts.values()]"
        " for n, (_, _, parts) in figures.items()}",
    )
    rows = prose(executed)[-1].splitlines()[2:]
    for number, row in zip(range(1, 17), rows, strict=True):
        chapter = stored(figures[number][0])
        assert f'"paper-fig-{number}"' in nbformat.writes(chapter)
        assert re.findall(r"\*\*(\w+)", row) == [one.verdict for one in claims[number]]
        for one in claims[number]:
            assert f"“{one.claim}” **{one.verdict.capitalize()}**" in " ".join(prose(chapter))
    assert prose(executed) == prose(stored("scorecard"))


def test_a_partial_sweep_is_plotted_and_marked(run, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "release/finished-run", tmp_path / "half")
    for name in ("metadata.json", "parts/bag-of-embeddings-mildly-balanced-seed-0.parquet"):
        (folder / name).unlink()
    executed, rows = run("records", "table", study="half", scale="quick")
    (caption,) = (text for text in prose(executed) if text.startswith("**Figure 15"))
    assert len(rows) == 4 and caption.endswith("Partial sweep: 2 of 3 jobs.")


def test_the_readme_repeats_the_chapters_numbers():
    readme = " ".join((execute.NOTEBOOKS.parent / "README.md").read_text("utf-8").split())
    chapters = " ".join(prose(stored("main_result")) + prose(stored("selection")))
    interval = r"(\S+ \(\S+ to \S+\))"
    in_auroc = r"ID AUROC and loses OOD\.” \*\*Agrees\*\*: "
    for ours, theirs in (
        (f"AUROC changes by {interval}", f"{in_auroc}{interval}"),
        (f"and by {interval} OOD", f"{in_auroc}.*? and {interval}"),
        (r"explains (\d+)%", r"explains (\d+)%"),
        (f"over ERM is {interval}", rf"and gain OOD\.” .*? and {interval}"),
        (f"by it costs {interval} points", rf"costs \*\*{interval}"),
        (f"would cost {interval} with", rf"still cost \*\*{interval}"),
    ):
        assert re.search(ours, readme)[1] == re.search(theirs, chapters)[1]
