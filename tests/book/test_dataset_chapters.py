"""The chapters "Five patterns" and "Other datasets"."""

import shutil
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from executed import outputs, stored
from scipy import stats

import idood
from idood import companion, examples
from idood.companion import display
from idood.companion.export import chapter_scripts
from idood.results.store import save_results
from idood.studies.catalogue import STUDIES

SAVED = {
    "titles": "arxiv-archive",
    "shortcut": "pcam-confounded",
    "groups": "imdb-counterfactual",
    "records": "diabetes130",
    "drift": "pcam-drift",
}


@pytest.fixture
def published(real_data, monkeypatch):
    names = "timm berts-of-a-feather model-soups imagenet-testbed dg-checkpoints groupdro-logs"
    (folder,) = {real_data(name).parent for name in names.split()}
    monkeypatch.setenv("IDOOD_DATA", str(folder))


@pytest.fixture
def run_script(monkeypatch, tmp_path):
    """Runs "Other datasets" on a study, up to its downloads, with no kernel and no rendering.

    Without `audits`, which are slow, it stops after Figure 16's test.
    Gives its variables, and each figure's source by number.
    """

    def go(study, *, audits=True):
        sources = {}
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(display, "receiver", lambda _, text, n: sources.update({n: text}))
        script = chapter_scripts()["other_datasets"]
        script = script.replace('study = "pcam-confounded"', f"study = {str(study)!r}", 1)
        if not audits:
            script = script[: script.index("overview = {}")]
        with mpl.rc_context():
            exec(script, variables := {})
        return variables, sources

    return go


def test_idea(run, published):
    executed, id_accuracy, ood_accuracy, tables, shapes = run(
        "idea", "id_accuracy", "ood_accuracy", "tables", "shapes"
    )
    weights = id_accuracy.index.to_numpy()
    for strength, accuracy in {1: id_accuracy, **ood_accuracy}.items():
        exact = 100 * stats.norm.cdf((1 + strength * weights) / np.hypot(1, weights))
        np.testing.assert_allclose(accuracy, exact, atol=0.5)
    audits = [idood.audit(table, id="id", ood="ood").to_dict() for table in tables.values()]
    expected = ["increasing", "vertical", "low horizontal", "no trend", "decreasing"]
    assert [audit["pattern"] for audit in audits] == expected
    spearman = [stats.spearmanr(table["id"], table["ood"])[0] for table in tables.values()]
    np.testing.assert_allclose(shapes["Spearman"], spearman)
    assert outputs(executed) == outputs(stored("idea"))


def gain_in_each_seed(rows, *, along_paths):
    """The mean OOD gain of a seed's runs, worked out run by run."""
    gains = {}
    for (method, seed), run in rows.groupby(["method", "seed"]):
        judges = rows[rows["method"] == method] if along_paths else run
        merits = judges.groupby("epoch")[["id_acc", "ood_val_acc"]].mean().round(12)
        ood = 100 * run.set_index("epoch")["ood_acc"]
        by_id, by_ood = (ood[merits[name].nlargest(1, "all").index].mean() for name in merits)
        gains.setdefault(seed, []).append(by_ood - by_id)
    return [np.mean(values) for values in gains.values()]


def test_other_datasets(run, published):
    every_test = "{(s, m): trade_off(rows) for s in tables for m, rows in models_of(s).items()}"
    executed, effects, overview, drops, correlations, birds = run(
        "other_datasets",
        *(every_test, "overview", "drops", "published", "compare_picks(logs, logs, ['run'])"),
    )
    assert len(effects) == 7
    for section, study in SAVED.items():
        table = idood.load_results(study).query("method != 'label-shift-oracle'")
        answers = {p["group"]: p["tradeoff"] for p in idood.audit(study).to_dict()["panels"]}
        for model, rows in table.groupby("backbone"):
            found, (*counts, spearman, answer) = (
                effects[section, model],
                overview.loc[section, model],
            )
            for way, along_paths in (("within runs", False), ("along paths", True)):
                expected = gain_in_each_seed(rows, along_paths=along_paths)
                np.testing.assert_allclose(found[way, "OOD gain"], expected, atol=1e-9)
            costs = companion.choosing_costs(rows, "seed").iloc[:, :2]
            np.testing.assert_allclose(found["across methods"].iloc[:, :2], costs, atol=1e-9)
            seeds = rows.query("method != 'label-shift'").groupby("seed")
            mean = np.mean([stats.spearmanr(s["id_acc"], s["ood_acc"])[0] for _, s in seeds])
            assert spearman.startswith(f"{mean:+z.2f}")
            assert counts == [rows["method"].nunique(), seeds.ngroups]
            assert answer == answers.get(f"backbone {model}", answers.get(None))

    probes = effects["shortcut", "resnet50-probe"]["across methods"]
    assert stats.ttest_rel(probes["OOD gain"], probes["control"]).confidence_interval().low > 0
    assert max(drops, key=drops.get) == 2
    assert correlations.at[3, "X-rays, Spearman"] == pytest.approx(-0.66, abs=0.005)
    rules = idood.audit(examples.waterbirds_logs()).to_dict()["selection"]["within_runs"]
    ood = {rule["rule"]: 100 * rule["ood"] for rule in rules}
    assert birds["OOD gain"].mean() == pytest.approx(ood["best OOD validation"] - ood["best ID"])
    assert outputs(executed) == outputs(stored("other_datasets"))


def test_a_form_changes_the_settings(run, mimic_tables, monkeypatch, tmp_path):
    monkeypatch.setenv("IDOOD_DATA", str(mimic_tables))
    settings = {"methods": ["erm"], "n_seeds": 2, "epochs": 3, "learning_rate": 0.01}
    form = {"study": "mimic", "train": True, "settings": settings}
    executed, rows = run("other_datasets", "tables['records']", downloads=False, **form)
    assert (len(rows), set(rows["method"])) == (6, {"erm"})
    assert (tmp_path / "runs/mimic-book-erm-n_seeds=2-epochs=3-learning_rate=0.01").is_dir()
    sources = [text for text in outputs(executed) if text.startswith("Source:")]
    assert ["paper's dataset" in text for text in sources] == [False] * 5 + [True, False]


def test_a_partial_sweep_is_plotted_and_marked(run_script, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "release/finished-run", tmp_path / "half")
    for name in ("metadata.json", "parts/bag-of-embeddings-mildly-balanced-seed-0.parquet"):
        (folder / name).unlink()
    variables, sources = run_script("half")
    assert len(variables["tables"]["records"]) == 4
    assert sources[15].endswith("Partial sweep: 2 of 3 jobs.")


@pytest.mark.parametrize(
    ("study", "section", "n_models", "figures"),
    [
        ("wildtime-arxiv", "titles", 1, [6, 11]),
        ("waterbirds", "shortcut", 2, [6, 12]),
        ("civilcomments", "groups", 2, [13, 14]),
        ("civilcomments", "groups", 1, [14]),  # Fine-tuning has not begun.
        ("yearbook", "drift", 1, [16]),
    ],
)
def test_the_papers_study_replaces_its_counterpart(
    run_script, tmp_path, study, section, n_models, figures
):
    """The scores are random, under the names of the study's own models and methods."""
    arms = STUDIES[study].scales["colab"].arms[:n_models]
    table = pd.DataFrame(
        {"study": study, "backbone": arm.name, "method": method, "seed": seed, "epoch": epoch}
        for arm in arms
        for method in arm.methods
        for seed in range(2)
        for epoch in range(1, 4)
    ).assign(head=0)
    scores = ["id_acc", "ood_acc", "ood_val_acc", "ood_worst_acc", "ood_val_worst_acc"]
    table[scores] = np.random.default_rng(0).uniform(0.6, 0.9, (len(table), len(scores)))
    about = idood.load_metadata(SAVED[section])
    about |= {"study": study, "title": study, "basis": "paper's dataset", "classes": list("abc")}
    save_results(tmp_path / "run", table, about)
    variables, sources = run_script("run", audits=False)
    assert [number for number, text in sources.items() if f"`{study}`" in text] == figures
    assert not any(SAVED[section] in text for text in sources.values())
    assert list(variables["models_of"](section)) == [arm.name for arm in arms]


def three_classes(**columns):
    x = np.random.default_rng(0).normal(size=(240, 3))
    cycles = {name: np.resize(values, len(x)) for name, values in columns.items()}
    return pd.DataFrame(x, columns=list("abc")).assign(kind=x.argmax(axis=1), **cycles)


@pytest.mark.parametrize(
    ("column", "values", "options", "n_panels"),
    [
        ("split", ["train", "id", "ood"], {}, 1),
        ("domain", ["north", "south", "west"], {"hold_out": "each"}, 3),
    ],
)
def test_another_dataset_gets_a_section_of_its_own(
    run_script, tmp_path, column, values, options, n_panels
):
    rows = three_classes(**{column: values})
    task = idood.Task.from_table(rows, label="kind", title="mimic", **{column: column}, **options)
    idood.run_study(task, scale="quick", out=tmp_path / "mine", workers=1)
    variables, sources = run_script("mine")
    assert list(sources) == [6, *range(11, 17), 0]
    assert [number for number, text in sources.items() if "your own data" in text] == [0]
    assert len(variables["models_of"]("own")) == n_panels
    rows = next(iter(variables["models_of"]("own").values())).query("method == 'erm'")
    heads = [rows.assign(method="flat", head=head, ood=50) for head in range(24)]
    alone, mixed = (
        variables["trade_off"](pd.concat(parts, ignore_index=True))
        for parts in ([rows], [rows, *heads])
    )
    for way in ("within runs", "along paths"):
        np.testing.assert_allclose(mixed[way, "control"], alone[way, "control"] / 2, atol=1e-9)


def test_a_run_without_ood_labels_is_refused(run_script, tmp_path):
    table = idood.load_results("diabetes130").filter(regex="^(?!ood)")
    save_results(tmp_path / "run", table, idood.load_metadata("diabetes130"))
    with pytest.raises(idood.IdoodError, match="needs OOD labels"):
        run_script("run")
