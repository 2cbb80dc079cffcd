"""One results table, whichever way it reaches the audit."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest

import idood
from idood.auditing.parse_input import parse_input
from idood.results.store import RECORDED, recorded_studies


def essentials(source):
    """All that a verdict rests on."""
    parsed = parse_input(source)
    models = parsed.scores("ood_acc")
    arrays = [models.id, models.ood, models.ood_val, models.step, models.run]
    arrays += [parsed.group, parsed.run if parsed.setting is None else parsed.setting]
    told = [parsed.roles, parsed.unit, parsed.test_sizes, parsed.meanings, parsed.remarks]
    return np.array(arrays), told


@pytest.mark.parametrize("study", recorded_studies())
def test_name_folder_frame_and_csv_agree(study, tmp_path):
    table = idood.load_results(study)
    bare = pd.DataFrame(table.to_dict("series"))
    table.filter(regex="^(?!id_|ood_)|^(id|ood|ood_val)_acc$").to_csv(tmp_path / "export.csv")
    arrays, told = essentials(study)
    assert bare.attrs == {}
    assert len(arrays[0]) == (table["method"] != "label-shift-oracle").sum()
    for source in (RECORDED / study, table, bare, tmp_path / "export.csv"):
        found = essentials(source)
        np.testing.assert_array_equal(found[0], arrays)
        assert found[1] == told


def test_a_run_is_a_training_run_or_a_backbone():
    methods, heads = parse_input("pcam-drift"), idood.load_results("pcam").query("epoch < 3")
    # Of seven methods with ten seeds, two only adjust the logits of ERM.
    assert (methods.unit, len(set(methods.run)), len(set(methods.setting))) == (
        "training run",
        50,
        5,
    )
    assert (parse_input(heads).unit, len(set(parse_input(heads).run))) == ("backbone", 10)
    one = heads[heads["backbone"] == 0]
    assert len(set(parse_input(one).run)) == 20
    two_rates = pd.concat([one.assign(rate=1), one.assign(rate=2, id_acc=one["id_acc"] / 2)])
    assert len(set(parse_input(two_rates).run)) == 40


def test_a_reshaped_table_is_still_a_study():
    methods, heads = idood.load_results("pcam-drift"), idood.load_results("pcam").query("epoch < 3")
    few = ["backbone", "method", "seed", "epoch", "id_acc", "ood_acc"]
    indexed, plain = methods.set_index(["method", "seed"]), pd.DataFrame(methods[few].to_dict())
    assert [len(set(parse_input(one).run)) for one in (indexed, plain, heads[few])] == [50, 50, 10]
    # With nothing to mark it as ours, the heads that share a seed are still one run.
    assert len(set(parse_input(pd.DataFrame(heads[few].to_dict())).run)) == 200


def test_only_the_records_own_rows_get_its_test_sizes():
    table = pd.read_csv(io.StringIO(idood.load_results("pcam-drift").to_csv()))
    assert parse_input(table[:30]).test_sizes["ood_acc"] == 5486
    assert parse_input(table[:30], n_ood=5).test_sizes["ood_acc"] == 5
    assert parse_input(table.assign(id_acc=table["id_acc"] - 0.001)).test_sizes == {}


def test_studies_are_not_pooled(tmp_path):
    names = ["arxiv-archive", "pcam-drift"]
    for name in names:
        shutil.copytree(RECORDED / name, tmp_path / name)
    for source in (tmp_path, pd.concat(map(idood.load_results, names))):
        parsed = parse_input(source)
        assert (np.bincount(parsed.group).tolist(), parsed.may_pool) == ([125, 300], False)
