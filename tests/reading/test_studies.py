"""One results table, whichever way it reaches the audit."""

import io
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import idood
from idood import read
from idood.data.split import Split
from idood.errors import InputError
from idood.results.folder import RunFolder
from idood.results.schema import note_splits, without_oracle
from idood.results.store import RECORDED, recorded_studies


def essentials(source):
    """All that a verdict rests on."""
    sweep = read(source)
    told = [sweep.roles, sweep.unit, sweep.remarks]
    return sweep.table.filter(regex="^(?!id_|ood_)|^ood_val$").to_numpy(float), told


@pytest.mark.parametrize("study", recorded_studies())
def test_name_frame_and_csv_agree(study, tmp_path):
    table = idood.load_results(study)
    if without_oracle(table).empty:
        with pytest.raises(InputError, match="Every row has seen the OOD labels"):
            read(study)
        return
    bare = pd.DataFrame(table.to_dict("series"))
    table.filter(regex="^(?!id_|ood_)|^(id|ood|ood_val)_acc$").to_csv(tmp_path / "export.csv")
    arrays, told = essentials(study)
    assert bare.attrs == {}
    assert len(arrays) == len(without_oracle(table))
    for source in (bare, tmp_path / "export.csv"):
        found = essentials(source)
        np.testing.assert_array_equal(found[0], arrays)
        assert found[1] == told


def test_a_run_is_a_training_run_or_a_backbone():
    methods, heads = read("pcam-drift"), idood.load_results("pcam").query("epoch < 3")
    # Of seven methods with ten seeds, two only adjust the logits of ERM.
    assert (methods.unit, len(set(methods.table["run"])), len(set(methods.table["setting"]))) == (
        "training run",
        50,
        5,
    )
    assert (read(heads).unit, len(set(read(heads).table["run"]))) == ("backbone", 10)
    first = heads[heads["backbone"] == 0]
    assert len(set(read(first).table["run"])) == 20
    two_rates = pd.concat([first.assign(rate=1), first.assign(rate=2, id_acc=first["id_acc"] / 2)])
    assert len(set(read(two_rates).table["run"])) == 40


def test_a_reshaped_table_is_still_a_study():
    methods, heads = idood.load_results("pcam-drift"), idood.load_results("pcam").query("epoch < 3")
    few = ["backbone", "method", "seed", "epoch", "id_acc", "ood_acc"]
    indexed, plain = methods.set_index(["method", "seed"]), pd.DataFrame(methods[few].to_dict())
    assert [len(set(read(table).table["run"])) for table in (indexed, plain, heads[few])] == [
        50,
        50,
        10,
    ]
    # With nothing to mark it as ours, the heads that share a seed are still one run.
    assert len(set(read(pd.DataFrame(heads[few].to_dict())).table["run"])) == 200


def test_sizes_travel_with_the_rows():
    size = idood.load_metadata("pcam")["splits"]["ood"]["size"]
    table = pd.read_csv(io.StringIO(idood.load_results("pcam")[:30].to_csv()))
    (panel,) = read(table).panels()
    assert (panel.constant("n_ood"), panel.constant("ood_majority")) == (size, 0.5)
    assert read(table, n_ood=5).panels()[0].constant("n_ood") == 5


def test_studies_are_not_pooled(tmp_path):
    names = ["arxiv-archive", "pcam-drift"]
    for name in names:
        shutil.copytree(RECORDED / name, tmp_path / name)
    apart = list(map(read, names))
    for source in (tmp_path, pd.concat(map(idood.load_results, names))):
        sweep = read(source)
        assert np.bincount(sweep.table["test_set"]).tolist() == [
            len(alone.table) for alone in apart
        ]
        sizes = [panel.constant("n_ood") for panel in sweep.panels()]
        assert sizes == [alone.panels()[0].constant("n_ood") for alone in apart]
        assert not sweep.may_pool


ROWS = pd.DataFrame(
    ("mine", "erm", "net", seed, 0, epoch, 0.8 + epoch / 50 + seed / 99, 0.7 - epoch / 60)
    for seed in (0, 1)
    for epoch in (1, 2, 3)
).set_axis(["study", "method", "backbone", "seed", "head", "epoch", "id_acc", "ood_acc"], axis=1)


def test_an_unfinished_run_keeps_its_rows_its_sizes_and_its_deleted_weights(tmp_path):
    shutil.copytree(RECORDED / "diabetes130", tmp_path / "done")
    run, part = RunFolder(tmp_path / "going"), ROWS.copy()
    run.claim({"study": "mine", "jobs": ["a", "b"], "splits": {"ood": {"size": 77}}})
    part.attrs = {"versions": {}, "work": []}
    run.write_part("a", part)
    (kept := run.models("net") / "erm-seed-0").mkdir(parents=True)
    (kept / "encoder-3.pt").touch()
    sweep = read(tmp_path)
    assert "going is unfinished: 1 of 2 jobs" in sweep.remarks.warnings[0]
    going = sweep.panels()[-1]
    assert going.table["kept"].tolist() == [False, False, True, True, True, True]
    assert going.constant("n_ood") == 77


def test_the_baseline_is_the_share_of_the_commonest_class():
    labels = np.repeat([0, 1, 3], [2, 7, 1])
    split = Split(names=labels, inputs=labels, labels=labels)
    found = [replace(split, metric=metric).majority for metric in ("average", "balanced", "worst")]
    assert found == [0.7, 1 / 3, None]
    splits = {"id": {"size": 5}, "ood": {"size": 10, "majority": split.majority}}
    assert set(note_splits(ROWS.assign(ood_balanced_acc=0.5), splits)["ood_majority"]) == {0.7}
    assert idood.load_results("pcam-choice").filter(like="majority").columns.empty


def test_the_front_is_kept_apart():
    front = ROWS[:2].assign(method="front", head=[0, 1], epoch=1, alpha=[0, 1], cosine=[0.3, 0.9])
    sweep = read(pd.concat([front, ROWS]))
    assert (sweep.table["row"].tolist(), sweep.oracle.table["row"].tolist()) == (
        [2, 3, 4, 5, 6, 7],
        [0, 1],
    )
    assert sweep.table["run"].nunique() == 2


def test_the_front_is_kept_apart_in_an_export_without_heads():
    table = pd.concat([ROWS, ROWS[:2].assign(method="front", epoch=1, alpha=[0, 1])])
    assert len(read(table.drop(columns=["study", "backbone", "head"])).table) == len(ROWS)


def test_rows_count_run_folders_in_the_order_given(tmp_path):
    names = ["pcam-drift", "diabetes130"]
    sweep = read([shutil.copytree(RECORDED / name, tmp_path / name) for name in names])
    given = pd.concat(map(idood.load_results, names))
    assert sweep.table["id"].tolist() == given["id_acc"].iloc[sweep.table["row"]].tolist()
