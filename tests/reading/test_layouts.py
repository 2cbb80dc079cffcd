"""One sweep, spread over files, rows and columns as people spread it."""

import numpy as np
import pandas as pd
import pytest

from idood import read
from idood.errors import InputError

RNG = np.random.default_rng(0)
SWEEP = pd.DataFrame(
    (method, seed, epoch, *RNG.uniform([0.8, 0.5], [0.9, 0.7]).round(4))
    for method in ("dro", "erm")
    for seed in (0, 1)
    for epoch in (1, 2, 3, 4)
).set_axis(["method", "seed", "epoch", "id_acc", "ood_acc"], axis=1)
KEYS, SCORES = ["method", "seed", "epoch"], ["id_acc", "ood_acc"]
RUNS = list(SWEEP.groupby(["method", "seed"]))
RIGHT = sorted(rows[SCORES].to_numpy().tolist() for _, rows in RUNS)
LONG = SWEEP.rename(columns={"id_acc": "val", "ood_acc": "test"}).melt(KEYS, None, "split", "acc")
SHUFFLED = SWEEP.sample(frac=1, random_state=0)


def per_run(path, columns=("epoch", *SCORES), rename=None):
    return {
        path.format(*run): rows[list(columns)].rename(columns=rename or {}) for run, rows in RUNS
    }


def one_side(side, table=SHUFFLED):
    return table[KEYS].assign(top1=table[f"{side}_acc"])


def chart(*metrics, spread=0):
    columns = {"Step": [1, 2, 3, 4]}
    for (method, seed), rows in RUNS:
        for metric in metrics:
            for bound, change in (("", 0), ("__MIN", -spread), ("__MAX", spread)):
                columns[f"{method} - {seed} - {metric}{bound}"] = rows[metric].to_numpy() + change
    return pd.DataFrame(columns)


LAYOUTS = {
    "a file a run": (per_run("{}-{}.csv"), {}),
    "a folder a run": (per_run("{}/seed{}/history.csv"), {}),
    "a file a method": (
        {f"{m}.csv": t.drop(columns="method") for m, t in SWEEP.groupby("method")},
        {},
    ),
    "a file an epoch": ({f"part{epoch}.csv": rows for epoch, rows in SWEEP.groupby("epoch")}, {}),
    "a file a checkpoint": (
        {
            f"{m}{s}/epoch_{e}.json": t[SCORES].iloc[0].to_json()
            for (m, s, e), t in SWEEP.groupby(KEYS)
        },
        {},
    ),
    "other files beside": (
        per_run("{}{}/log.csv")
        | {"erm0/predictions.csv": "y,p\n1,0.5\n0,0.2\n", "erm0/config.json": '{"ood_share": 0.5}'}
        | {".ipynb_checkpoints/log.csv": SWEEP},
        {},
    ),
    "a file a run and set": (
        per_run("{}{}_id.csv", ["epoch", "id_acc"], {"id_acc": "acc"})
        | per_run("{}{}_ood.csv", ["epoch", "ood_acc"], {"ood_acc": "acc"}),
        {},
    ),
    "sets by their files' names": (
        per_run("{}{}/val.csv", ["epoch", "id_acc"], {"id_acc": "acc"})
        | per_run("{}{}/far.csv", ["epoch", "ood_acc"], {"ood_acc": "acc"}),
        {"id": "val", "ood": "far.csv"},
    ),
    "sets by their columns": (
        {"a.csv": SWEEP.drop(columns="ood_acc"), "b.csv": SHUFFLED.drop(columns="id_acc")},
        {},
    ),
    "row numbers are no key": (
        {
            "id.csv": one_side("id", SWEEP).to_csv(),
            "ood.csv": one_side("ood").reset_index(drop=True).to_csv(),
        },
        {},
    ),
    "long": ({"a.csv": LONG.sample(frac=1, random_state=0)}, {"id": "val", "ood": "test"}),
    "long, with plain labels": ({"a.csv": LONG.replace({"val": "ID", "test": "OOD"})}, {}),
    "long, by its metric": (
        {"a.csv": LONG.replace({"val": "id", "test": "ood"}).assign(f1=0.5)},
        {"id": "acc", "ood": "acc"},
    ),
    "long, with two metrics": (
        {"a.csv": LONG.rename(columns={"acc": "f1"}).assign(loss=1.5, n=np.repeat([9, 7], 16))},
        {"id": "val/f1", "ood": "test/f1"},
    ),
    "metric and value": ({"a.csv": SWEEP.assign(loss=0.1).melt(KEYS, None, "metric")}, {}),
    "split, metric and value": (
        {"a.csv": LONG.assign(loss=2.5).melt([*KEYS, "split"], None, "metric")},
        {"id": "val", "ood": "test"},
    ),
    "a W&B chart": ({"a.csv": chart(*SCORES)}, {}),
    "a W&B chart a metric": ({"a.csv": chart("id_acc"), "b.csv": chart("ood_acc")}, {}),
    "a copied file": (per_run("{}{}.csv") | {"erm1 (1).csv": RUNS[3][1][["epoch", *SCORES]]}, {}),
    "a copy taken early": (
        per_run("{}{}.csv") | {"aaa1.csv": RUNS[3][1][["epoch", *SCORES]][:3]},
        {},
    ),
    "pasted twice": ({"a.csv": pd.concat([SWEEP, SWEEP])}, {}),
    "pasted twice, with no names": ({"a.csv": pd.concat([SWEEP, SWEEP])[["epoch", *SCORES]]}, {}),
    "a setting of any name": ({"a.csv": SWEEP.rename(columns={"method": "penalty"})}, {}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_runs(folder, runs_of, layout):
    files, options = LAYOUTS[layout]
    root = folder(files)
    assert runs_of(root / "a.csv" if len(files) == 1 else root, **options) == RIGHT


def test_listed_files_are_id_and_then_ood(folder, runs_of):
    root = folder(
        {"z.csv": one_side("id", SWEEP), "a.csv": one_side("ood"), "b.csv": one_side("ood")[1:]}
    )
    assert runs_of([root / "z.csv", root / "a.csv"], id="top1", ood="top1") == RIGHT
    sweep = read(
        [root / f"{name}.csv" for name in "zab"], id="top1", ood="top1", lower_is_better="b"
    )
    assert sweep.roles.ood == ["a/top1", "b/top1"]
    assert [metric.lower_is_better for metric in sweep.metrics.values()] == [False, False, True]
    assert sweep.remarks.left_out == {"no 'b/top1'": 1}
    with pytest.raises(InputError, match="which file holds which. List the files, ID first"):
        read(root, id="top1", ood="top1")


def test_real_tables_of_one_test_set_each(real_data):
    names = ("imagenet", "imagenetv2-matched-frequency")
    paths = [real_data("timm") / f"results/results-{name}.csv" for name in names]
    first, second = map(pd.read_csv, paths)
    both = first.merge(second, on=["model", "img_size"])
    models = read(paths, id="top1", ood="top1").table
    found = sorted(zip(100 * models["id"], 100 * models["ood"], strict=True))
    np.testing.assert_allclose(found, sorted(zip(both["top1_x"], both["top1_y"], strict=True)))


def test_rows_of_other_splits_are_counted():
    table = pd.concat([LONG, LONG[:5].assign(split="train")]).iloc[1:]
    found = read(table, id="val", ood="test").remarks.left_out
    assert found == {"another test set or metric": 5, "no ID score": 1}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (
            LONG.drop(columns=["epoch"]),
            "4 rows give 'val/acc' for method dro, seed 0.*Add a column",
        ),
        (LONG.drop(columns=["seed"])[1:], "cannot be paired"),
        (LONG.replace("val", "dev"), "values of 'split', which are 'dev', 'test'"),
        (LONG.assign(model=np.repeat(["a", "b"], 16) + LONG["method"]), "never agree in"),
        (LONG[["split", "acc"]], "a model that no column names"),
        (LONG.assign(seed=LONG["seed"] + 2 * (LONG["split"] == "val")), "never agree in"),
        (LONG.rename(columns={"acc": "f1"}).assign(loss=0.5), "Choose one, as in id='val/f1'"),
    ],
)
def test_rows_are_not_paired_by_guess(table, message):
    with pytest.raises(InputError, match=message):
        read(table, id="val", ood="test")


@pytest.mark.parametrize(
    ("path", "group"), [("{}/seed{}/log.csv", "folder_1"), ("loss={},seed={}/log.csv", "loss")]
)
def test_paths_give_groups_and_settings(folder, path, group):
    root = folder(per_run(path))
    assert list(read(root, group=group).table["test_set"]) == [0] * 8 + [1] * 8
    assert list(read(root).table["setting"]) == [0] * 8 + [1] * 8


def test_saved_settings_are_plain_data(folder):
    tagged = "opt: !!python/object/apply:os.getcwd\n  lr: {}\n"
    rates = {"dro0": "1e-3", "dro1": "0.001", "erm0": "0.1", "erm1": "0.1"}
    files = {f"{run}/hparams.yaml": tagged.format(rate) for run, rate in rates.items()}
    root = folder(per_run("{}{}/metrics.csv") | files)
    assert list(read(root, group="lr").table["test_set"]) == [0] * 8 + [1] * 8
    (root / "erm1/hparams.yaml").write_text("{[")
    assert "hparams.yaml cannot be read" in read(root).remarks.warnings[0]


def test_a_summary_beside_a_history_is_no_further_run(folder, runs_of):
    best = {f"{m}{s}/best.json": rows[SCORES].iloc[-1].to_json() for (m, s), rows in RUNS}
    root = folder(per_run("{}{}/history.csv") | best)
    assert runs_of(root) == RIGHT
    folder(dict.fromkeys(best, '{"id_acc": 0.95, "ood_acc": 0.4}'))
    with pytest.raises(InputError, match=r"'best'.*may sum up the same runs.*\*\*/history"):
        read(root)
    assert runs_of(root / "**/history.*") == RIGHT


def test_an_unreadable_file_is_named(folder):
    root = folder(per_run("{}{}.csv") | {"erm2.csv": ""})
    assert "erm2.csv is empty" in read(root).remarks.warnings[0]
    with pytest.raises(InputError, match="erm2.csv is empty"):
        read([root / "erm1.csv", root / "erm2.csv"])


def test_a_grouped_wandb_chart_is_warned_of():
    assert read(chart(*SCORES)).remarks.warnings == []
    assert "turn off grouping" in read(chart(*SCORES, spread=0.01)).remarks.warnings[0]


def test_two_wandb_runs_of_one_name_stay_apart(runs_of):
    assert runs_of(chart(*SCORES).rename(columns=lambda name: name.replace("dro", "erm"))) == RIGHT


@pytest.mark.parametrize("names", [["method", "seed"], []])
def test_the_later_rows_of_a_resumed_run_count(runs_of, names):
    lost = RUNS[0][1][2:].assign(id_acc=0.99)
    table = pd.concat([SWEEP[:2], lost, SWEEP[2:]])[[*names, "epoch", *SCORES]]
    assert runs_of(table) == RIGHT
    assert read(table).remarks.left_out == {"step logged again after a restart": 2}


def test_a_method_that_branches_off_is_not_a_resumed_run():
    table = SWEEP[(SWEEP["method"] == "dro") | (SWEEP["epoch"] > 2)]
    assert read(table, run="seed").remarks.left_out == {}


def test_a_run_that_resumes_in_a_new_folder_is_one_run(folder, runs_of):
    files, whole = per_run("{}{}/metrics.csv"), RUNS[3][1][["epoch", *SCORES]]
    root = folder(files | {"erm1/metrics.csv": whole[:3], "more/metrics.csv": whole[2:]})
    assert runs_of(root) == RIGHT
    assert len(runs_of(root, run="run")) == 5
    folder({"erm0/metrics.csv": files["erm0/metrics.csv"][:3]})
    assert "could resume any of several" in read(root).remarks.warnings[0]


def test_equal_scores_are_copies_only_beyond_chance(folder):
    stuck = SWEEP.assign(id_acc=0.5, ood_acc=0.5)
    assert (len(set(read(stuck).table["run"])), read(stuck).remarks.left_out) == (4, {})
    final = '{"id_acc": 0.5, "ood_acc": 0.5}'
    root = folder({f"{name}/final.json": final for name in ("a", "b", "b copy")})
    assert read(root).remarks.left_out == {"copy of another row": 1}
    twice = pd.concat([SWEEP[SCORES]] * 2)
    assert read(twice).remarks.left_out == {"copy of another row": 16}
    assert read(twice[1:]).remarks.left_out == {}


def test_a_setting_without_effect_keeps_its_rows_but_adds_no_run():
    sweep = read(pd.concat([SWEEP, SWEEP[:4].assign(method="new")]))
    assert (len(sweep.table), len(set(sweep.table["run"]))) == (20, 4)


@pytest.mark.parametrize("name", ["dataset", "config/task", "test_env"])
def test_datasets_share_a_panel_only_on_request(name):
    table = SWEEP.rename(columns={"method": name})
    assert (read(table).roles.group, read(table).may_pool) == ([name], False)
    assert read(table, group="seed").roles.group == [name, "seed"]
    pooled = read(table, run="seed", group="")
    assert (pooled.table["test_set"].max(), pooled.may_pool, len(set(pooled.table["run"]))) == (
        0,
        True,
        4,
    )
    assert "pooled, as asked" in pooled.remarks.warnings[0]


def test_settings_are_unknown_without_seeds_or_methods():
    table = SWEEP.assign(run=np.repeat([0, 1, 2, 3], 4))
    assert list(read(table).table["setting"]) == [0] * 8 + [1] * 8
    unknown = read(table.drop(columns=["method", "seed"])).table
    assert unknown["setting"].equals(unknown["run"])
