"""Every column gets a role, and the reader asks only where an unknown one changes the answer."""

import io
import itertools
import shlex

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from idood import cli, read, score
from idood.errors import InputError


def grid(**levels):
    """A row for each combination, with scores that are noise."""
    table = pd.DataFrame(itertools.product(*levels.values()), columns=list(levels))
    noise = np.random.default_rng(0).normal([0.85, 0.65], 0.005, (len(table), 2)).round(5)
    return table.assign(id_acc=noise[:, 0], ood_acc=noise[:, 1])


def shifted(table, name):
    """Each value of the column is eight points better OOD than the one before."""
    return table.assign(ood_acc=table["ood_acc"] + 0.08 * pd.factorize(table[name])[0])


def counts(source, **options):
    table = read(source, **options).table
    return len(table), table["run"].nunique(), table["test_set"].nunique()


SEEDS, EPOCHS = range(3), range(1, 7)
LOG, RNG = grid(seed=range(4), epoch=EPOCHS), np.random.default_rng(1)
FINAL = grid(lr=[0.1, 0.01], tweak=list("abc"), seed=SEEDS)
ORDINARY = {
    "noise beside a log": (LOG.assign(slot=RNG.choice(list("xy"), 24), x=RNG.random(24)), 4),
    "a scheduled rate": (LOG.assign(lr=1 / LOG["epoch"]), 4),
    "a rate that drops once": (LOG.assign(lr=np.where(LOG["epoch"] > 4, 0.01, 0.1)), 4),
    "a name for each row": (LOG.assign(name=[f"x{n}z" for n in range(24)]), 4),
    "a phase": (LOG.assign(period=np.where(LOG["epoch"] > 2, "main", "warm")), 4),
    "a host": (shifted(LOG.assign(host=LOG["seed"] % 2), "host"), 4),
    "runs that differ": (shifted(grid(trial_tag=list("abcd"), epoch=EPOCHS), "trial_tag"), 4),
    "no run column": (LOG.drop(columns="seed"), 4),
    "an empty run column": (LOG.drop(columns="seed").assign(run=None), 4),
    "runs numbered within methods": (grid(method=list("ab"), run=SEEDS, epoch=EPOCHS), 6),
    "an unknown setting": (grid(tweak=list("ab"), seed=SEEDS, epoch=EPOCHS), 6),
    "an unknown number": (grid(tau=[0.1, 0.5], seed=SEEDS, epoch=EPOCHS), 6),
    "a setting named like a score": (grid(drop_rate=[0.1, 0.5], seed=SEEDS, epoch=EPOCHS), 6),
    "a loss as a setting": (grid(loss=["ce", "focal"], seed=SEEDS), 6),
    "final models": (FINAL, 18),
    "final models, shuffled": (FINAL.sample(frac=1, random_state=0), 18),
    "final models with a best epoch": (FINAL.assign(epoch=RNG.permutation(50)[:18]), 18),
    "final models with notes": (FINAL.assign(remark=[f"try {n}" for n in range(18)]), 18),
    "unknown sizes": (grid(units=[64, 128, 256], seed=SEEDS), 9),
    "unknown strengths": (grid(strength=[0, 0.2, 0.4], seed=SEEDS), 9),
    "a switch that matters": (shifted(grid(frozen=[True, False], seed=SEEDS), "frozen"), 6),
    "methods that matter": (shifted(grid(kind=["erm", "mine"], seed=SEEDS), "kind"), 6),
    "augmentations that matter": (shifted(grid(aug=list("abc"), seed=SEEDS), "aug"), 9),
    "cross-validation": (grid(method=list("ab"), fold=range(5)), 10),
    "a model zoo": (
        grid(model=["resnet18", "resnet50", "vit", "mlp"]).assign(params=[1, 2, 3, 4]),
        4,
    ),
    "numbered models": (grid(model=[f"m{n}" for n in range(12)]), 12),
    "heads": (grid(seed=SEEDS, head=range(4), epoch=EPOCHS), 3),
    "best and last": (grid(seed=SEEDS, which=["best", "last"]), 3),
    "steps": (grid(seed=SEEDS, num_updates=range(100, 700, 100)), 3),
    "checkpoints": (grid(name=[f"ckpt_{n}.pt" for n in (1, 2, 5, 9)]), 1),
    "checkpoints of runs": (grid(path=[f"{r}/iter_{n}" for r in "ab" for n in EPOCHS]), 2),
    "Lightning's names": (grid(model=[f"epoch={n}-step={9 * n}.ckpt" for n in EPOCHS]), 1),
    "checkpoints of seeds": (grid(seed=SEEDS, model=["step-5", "step-10", "final"]), 3),
    "checkpoints in text order": (
        grid(model=sorted(f"checkpoint-{n}" for n in (5, 10, 25, 90))),
        1,
    ),
    "one run, shuffled": (grid(epoch=RNG.permutation(9)), 1),
    "folds by name": (grid(method=list("ab"), fold=["fold1", "fold2", "fold3"]), 6),
    "rates by name": (shifted(grid(exp=["lr0.1", "lr0.3"], seed=SEEDS), "exp"), 6),
    "seeds in an unknown column": (grid(tag=[f"erm_seed{n}" for n in range(6)]), 6),
    "rates in an unknown column": (grid(tag=[f"lr0.{n}" for n in EPOCHS], seed=SEEDS), 18),
    "final models with times": (FINAL.assign(time=np.arange(18) * 61.5), 18),
    "a saved index": (grid(lr=RNG.random(8)).assign(**{"Unnamed: 0": range(8)}), 8),
    "thousands": (grid(ckpt=[f"{n}k" for n in range(1, 41)]), 1),
    "steps with tokens": (
        grid(
            revision=[f"{size}/step{n}000-tokens{4 * n}B" for size in ("1B", "7B") for n in EPOCHS]
        ),
        2,
    ),
    "the best checkpoint of each seed": (grid(path=[f"step{n}00-seed{n}" for n in EPOCHS]), 6),
    "methods on one dataset": (
        shifted(grid(config=["pacs_erm", "pacs_mine", "pacs_new"], seed=SEEDS), "config"),
        9,
    ),
    "models that matter": (shifted(grid(model=list("abcd"), seed=[0], epoch=EPOCHS), "model"), 4),
    "pretraining data": (grid(pretraining=["imagenet", "cifar"], seed=SEEDS), 6),
    "letter case": (LOG.assign(method=RNG.choice(["ERM", "erm"], 24)), 4),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_table_raises_no_question(name):
    table, n_runs = ORDINARY[name]
    assert counts(table) == (len(table), n_runs, 1)
    sweep = read(table)
    assert len(set(sweep.name_rows(sweep.table.index))) == len(table)
    assert all(repr(column) in str(sweep) for column in table)
    pd.testing.assert_series_equal(
        sweep.table["ood"], table["ood_acc"], check_index=False, check_names=False
    )


@pytest.mark.parametrize("levels", [{}, {"epoch": EPOCHS}, {"lr": [0.1, 0.01]}, {"tweak": "ab"}])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("clinic", "pqr"),
        ("where", range(3)),
        ("fold", range(3)),
        ("state", "pqr"),
        ("experiment", "pqr"),
    ],
)
def test_values_that_may_be_test_sets_need_an_answer(name, values, levels):
    table = shifted(grid(**{name: values}, seed=SEEDS, **levels), name)
    n_runs = len(table.drop_duplicates([name, "seed", *levels.keys() - {"epoch"}]))
    with pytest.raises(InputError, match=f"(?s)(?=.*group='{name}').*setting='{name}'"):
        read(table)
    assert counts(table, group=name) == (len(table), n_runs, 3)
    assert counts(table, setting=name) == (len(table), n_runs, 1)
    assert counts(table, group="", step=levels.keys() & {"epoch"})[2] == 1
    assert not read(table, group=name).may_pool


@pytest.mark.parametrize(
    "path",
    ["{}/seed{}.csv", "{}_s{}.csv", "{}{}.csv", "all/{}/{}/log.csv", "run{1}/{0}/metrics.csv"],
)
def test_folders_that_may_be_test_sets_need_an_answer(folder, monkeypatch, path):
    table = shifted(grid(place=["north", "south"], seed=SEEDS, epoch=EPOCHS), "place")
    runs = table.groupby(["place", "seed"])
    monkeypatch.chdir(folder({path.format(*run): rows.iloc[:, 2:] for run, rows in runs}))
    error = CliRunner().invoke(cli.app, ["audit", "."]).exception
    commands = [shlex.split(line) for line in str(error).splitlines() if line.startswith(" ")]
    assert [command[:4] for command in commands] == [
        ["idood", "audit", ".", flag] for flag in ("--group", "--setting")
    ]
    assert counts(".", group=commands[0][4]) == (36, 6, 2)
    assert counts(".", setting=commands[1][4]) == (36, 6, 1)


@pytest.mark.parametrize(
    ("levels", "name"),
    [
        ({"run": "abc", "t": EPOCHS}, "t"),
        ({"run": "abc", "t": [9, 3, 50, 20, 1, 7]}, "t"),
        ({"seed": SEEDS, "budget": [1, 2, 4, 8, 16, 32]}, "budget"),
        ({"seed": SEEDS, "model": [f"snap{n}00.pt" for n in EPOCHS]}, "model"),
        ({"run": "abc", "samples": range(1000, 7000, 1000)}, "samples"),
    ],
)
def test_a_column_that_may_be_the_step_needs_an_answer(levels, name):
    table = grid(**levels)
    with pytest.raises(InputError, match=f"(?s)step='{name}'.*setting='{name}'"):
        read(table)
    assert (counts(table, step=name), counts(table, setting=name)) == ((18, 3, 1), (18, 18, 1))


@pytest.mark.parametrize(
    "names",
    [
        ("id_hamming", "ood_hamming"),
        ("id_acc", "ood_badness"),
        ("a_smape", "b_smape"),
        ("id_acc", "ood_neg_mse"),
        ("AbsRel", "AbsRelNight"),
        ("clean_chamfer", "noisy_epe"),
        ("val_acc", "adv_asr"),
    ],
)
def test_an_unknown_metric_needs_a_direction(names):
    table = LOG.set_axis(["seed", "epoch", *names], axis=1)
    with pytest.raises(InputError, match=f"lower_is_better=.*{names[1]}"):
        read(table, id=names[0], ood=names[1])
    assert read(table, id=names[0], ood=names[1], lower_is_better=True).metrics["ood"].sign == -1


@pytest.mark.parametrize(
    ("name", "values", "steps"),
    [
        ("weights", ["e1", "e2", "e3", "e4"], [1, 2, 3, 4]),
        ("path", [f"out/model_{n}.pth" for n in (391, 782, 1173, 1564)], [391, 782, 1173, 1564]),
        ("t", [13.2, 27.9, 40.1, 55.5], [13.2, 27.9, 40.1, 55.5]),
        ("elapsed", [13.2, 27.9, 40.1, 55.5], [13.2, 27.9, 40.1, 55.5]),
        ("seen", ["500", "1k", "2.5k", "1M"], [500, 1000, 2500, 1e6]),
    ],
)
@pytest.mark.parametrize("n_seeds", [1, 4])
def test_checkpoints_are_not_taken_for_runs(name, values, steps, n_seeds):
    table, n_rows = grid(seed=range(n_seeds), **{name: values}), 4 * n_seeds
    with pytest.raises(InputError, match=f"(?s)step='{name}'.*setting='{name}'"):
        read(table)
    assert counts(table, step=name) == (n_rows, n_seeds, 1)
    assert read(table, step=name).table["step"].tolist() == steps * n_seeds
    assert counts(table, setting=name) == (n_rows, n_rows, 1)


@pytest.mark.parametrize(
    ("name", "values", "seeds"),
    [
        ("fold", range(4), [0]),
        ("clinic", "pqrs", [0]),
        *((name, ["photo", "art", "cartoon", "sketch"], SEEDS) for name in ("model", "trial")),
        ("config", ["pacs_A", "pacs_C", "pacs_P", "pacs_S"], SEEDS),
        ("variant", ["art", "clipart", "product", "real"], SEEDS),
    ],
)
def test_test_sets_with_one_seed_or_a_known_name_need_an_answer(name, values, seeds):
    table = shifted(grid(**{name: values}, seed=seeds, epoch=EPOCHS), name)
    with pytest.raises(InputError, match=f"(?s)group='{name}'.*setting='{name}'"):
        read(table)
    assert counts(table, group=name) == (len(table), 4 * len(seeds), 4)
    assert counts(table, setting=name) == (len(table), 4 * len(seeds), 1)
    assert not read(table, group=name).may_pool


def test_the_parts_of_a_files_name_have_their_own_roles(folder):
    table = grid(method=["erm", "dro"], city=["oslo", "lima", "pune"], seed=SEEDS, epoch=EPOCHS)
    runs = shifted(table, "city").groupby(["method", "city", "seed"])
    root = folder({"{}_{}_seed{}.csv".format(*run): rows.iloc[:, 3:] for run, rows in runs})
    with pytest.raises(InputError, match="group='file_part_2'"):
        read(root)
    assert counts(root, setting="file_part_2") == (108, 18, 1)
    sweep = read(root, group="file_part_2")
    assert sweep.table[["test_set", "setting", "run"]].nunique().tolist() == [3, 6, 18]
    assert set(sweep.labels("file_part_1", "by")) == {"erm", "dro"}


@pytest.mark.parametrize("other", ["ep", "step"])
def test_files_may_call_the_step_differently(folder, other):
    files = {f"seed{seed}.csv": rows.iloc[:, 1:] for seed, rows in LOG.groupby("seed")}
    files["seed3.csv"] = files["seed3.csv"].rename(columns={"epoch": other})
    sweep = read(folder(files))
    assert sweep.table[["run", "step"]].to_numpy().tolist() == LOG.iloc[:, :2].to_numpy().tolist()
    assert f"{other!r} is taken for the step" in str(sweep)


def test_every_set_that_was_scored_gets_a_panel():
    outputs = (np.random.default_rng(0).normal(size=(9, 3)), np.arange(9) % 3)
    row = score(id=outputs, ood_night=outputs, ood=outputs, ood_val=outputs)
    roles = read(pd.DataFrame([row])).roles
    assert (roles.ood, roles.ood_val) == (["ood_acc", "ood_night_acc"], "ood_val_acc")


def test_a_class_is_not_a_split():
    classes = LOG.assign(ood_acc_valid=0.5, ood_acc_invalid=0.6, ood_acc_acc=0.7)
    for table in (classes, classes.assign(method="erm", head=0)):
        assert (read(table).roles.ood, read(table).roles.ood_val) == (["ood_acc"], None)


@pytest.mark.parametrize("labels", [range(8), list("abcdefgh")])
def test_summaries_are_no_models(labels):
    models = grid(run=labels).set_index("run").rename_axis(None)
    table = pd.concat([models, models.describe()])
    assert read(table).table["row"].tolist() == list(range(8))
    blocks = grid(method="xy", run=labels).set_index(["method", "run"])
    parts = [
        pd.concat([rows, rows.agg(["mean"]).set_axis([(name, "mean")])])
        for name, rows in blocks.groupby("method")
    ]
    table = pd.concat(parts).rename_axis(["method", "run"])
    assert read(table).table["row"].tolist() == [*range(8), *range(9, 17)]


def test_a_row_is_its_position_in_the_file(folder):
    text = LOG.to_csv(index=False).replace("\n1,1,", "\n# paused\n\n1,0,,\n1,1,")
    rows = read(folder({"a.csv": text}) / "a.csv").table["row"]
    assert pd.read_csv(io.StringIO(text))["id_acc"][rows].tolist() == LOG["id_acc"].tolist()


@pytest.mark.parametrize("by", ["epoch", "seed"])
def test_cumulative_files_count_once(folder, by):
    files = {f"after{n}.csv": LOG[LOG[by] <= n].sort_values("id_acc") for n in set(LOG[by])}
    assert counts(folder(files)) == (24, 4, 1)


@pytest.mark.parametrize("own", [[], ["epoch"]])
def test_a_folder_for_each_checkpoint_is_no_run(folder, own):
    files = {
        f"r{seed}/checkpoint-{250 * epoch}/eval.json": rows[[*own, "id_acc", "ood_acc"]]
        .iloc[0]
        .to_json()
        for (seed, epoch), rows in LOG.groupby(["seed", "epoch"])
    }
    root = folder(files)
    assert (counts(root), counts(root / "r0")) == ((24, 4, 1), (6, 1, 1))


def test_numbered_files_may_be_checkpoints(folder):
    root = folder({f"w{n}00.csv": LOG.iloc[n : n + 1, 2:] for n in range(1, 7)})
    with pytest.raises(InputError, match="step='file'"):
        read(root)
    assert (counts(root, step="file"), counts(root, setting="file")) == ((6, 1, 1), (6, 6, 1))


def test_a_method_in_a_name_does_not_hide_its_test_set():
    table = shifted(grid(place=["north", "south"], method=["erm", "dro"], seed=SEEDS), "place")
    table["run"] = table["place"] + "_" + table["method"] + "_s" + table["seed"].astype(str)
    with pytest.raises(InputError, match="group='run_part_1'"):
        read(table[["run", "id_acc", "ood_acc"]])
    assert counts(table, group="place") == (12, 12, 2)


def test_files_that_spell_a_column_differently_agree(folder):
    files = {f"{seed}.csv": rows for seed, rows in LOG.groupby("seed")}
    files["0.csv"] = files["0.csv"].rename(columns={"id_acc": "ID acc"})
    assert counts(folder(files)) == (24, 4, 1)


def test_labels_ignore_case_spelling_and_seeds():
    table = grid(run=["ERM_seed0", "erm_seed1", "dro_seed0", "dro_seed1"])
    sweep = read(table.assign(lr=["1e-3", "0.001", "0.1", ""]))
    assert sweep.labels("run", "by").tolist() == ["ERM", "ERM", "dro", "dro"]
    assert sweep.labels("lr", "by").cat.codes.tolist() == [0, 0, 1, -1]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (LOG, {"id": "id_ac"}, "Did you mean 'id_acc'"),
        (LOG, {"id": "ood_acc", "ood": "ood_acc"}, "both the ID and the OOD"),
        (LOG.rename(columns={"id_acc": "val_acc"}), {}, "Name it with id="),
        (LOG.assign(ood_a=0.5, ood_b=0.5).drop(columns="ood_acc"), {}, "Choose with ood="),
        (LOG.assign(x="text"), {"ood": "x"}, "mostly holds text"),
        (LOG.assign(x="text"), {"step": "x"}, "holds no numbers"),
        (LOG.head(0), {}, "no rows"),
        (LOG, {"n_ood": 0}, "n_ood must be"),
        (LOG, {"units": {"id_acc": "pct"}}, "not a unit"),
        (grid(run=range(61)), {"group": "run"}, "61 panels"),
        (LOG.drop(columns="ood_acc"), {}, "No column is clearly the OOD score"),
        (["diabetes130", "arxiw"], {}, "no file or folder arxiw"),
        (["diabetes130", "."], {}, "diabetes130 is read on its own"),
        ([1, 2], {}, "DataFrame or a path"),
        (read(LOG), {"id": "id_acc"}, "already read"),
    ],
)
def test_bad_input_is_refused(table, options, message):
    with pytest.raises(InputError, match=message):
        read(table, **options).panels()


@pytest.mark.parametrize("as_files", [False, True])
def test_every_row_of_a_random_table_is_used_or_counted(tmp_path, as_files):
    names = [
        "run",
        "seed",
        "epoch",
        "step",
        "model",
        "lr",
        "method",
        "dataset",
        "head",
        "t",
        "name",
    ]
    pools = [
        [0, 1, 2],
        [5, 10, np.nan],
        ["a", "b", None],
        ["ckpt-1", "ckpt-2"],
        ["mean", "1", "s0"],
    ]
    rng, n_read = np.random.default_rng(0), 0
    for trial in range(50):
        n_rows = rng.integers(1, 20)
        chosen = rng.choice(names, rng.integers(5), replace=False)
        table = pd.DataFrame({name: rng.choice(pools[rng.integers(5)], n_rows) for name in chosen})
        for name in ("id_acc", "ood_acc"):
            table[name] = rng.choice([0.5, 0.6, 0.7, 0.8, 0.9, np.nan], n_rows)
        source = table
        if as_files:
            (source := tmp_path / str(trial)).mkdir()
            for part, rows in table.groupby(rng.integers(3, size=n_rows)):
                rows.to_parquet(source / f"{part}.parquet")
        try:
            sweep = read(source)
        except InputError:
            continue
        n_read += 1
        if len(table[["id_acc", "ood_acc"]].dropna()):  # Or else two rows make one checkpoint.
            assert len(sweep.table) + sum(sweep.remarks.left_out.values()) == n_rows, table
        assert all(sweep.name_rows(sweep.table.index)), table
        assert (sweep.table.groupby("run")[["setting", "test_set"]].nunique() == 1).all(axis=None)
    assert n_read > 25
