import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import idood
from idood.atomic import atomic_write
from idood.errors import InputError
from idood.results.store import RECORDED, save_results


def test_recorded_pcam_is_the_papers_full_grid():
    table = idood.load_results("pcam")
    for method, n_heads in (("erm", 1), ("diverse", 24)):
        keys = table[table["method"] == method].set_index(["backbone", "seed", "head", "epoch"])
        grid = pd.MultiIndex.from_product([range(10), range(10), range(n_heads), range(1, 11)])
        assert sorted(keys.index) == list(grid)
    assert len(table) == 25_000
    assert table.notna().all(axis=None)


@pytest.mark.parametrize("split", ["id", "ood", "ood_val"])
def test_recorded_accuracies_are_counts_out_of_the_recorded_sizes(split):
    table = idood.load_results("pcam")
    counts = table[f"{split}_acc"] * idood.load_metadata("pcam")["splits"][split]["size"]
    np.testing.assert_allclose(counts, counts.round(), atol=1e-6)
    np.testing.assert_allclose(table[f"{split}_acc"], table[f"{split}_balanced_acc"])


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(RECORDED / "pcam", tmp_path / "pcam"))


def test_a_path_wins_over_a_recorded_name(folder, monkeypatch):
    save_results(folder, idood.load_results("pcam").head(3), {})
    monkeypatch.chdir(folder.parent)
    sources = ["pcam", "./pcam", Path("pcam"), "pcam/results.parquet"]
    assert [len(idood.load_results(source)) for source in sources] == [25_000, 3, 3, 3]


def test_unknown_source_lists_the_choices():
    with pytest.raises(InputError, match=r"'pcm' is neither a recorded study \(.*pcam"):
        idood.load_results("pcm")


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("results.parquet", "PAR1", "results.parquet is missing or damaged.*idood run pcam"),
        ("metadata.json", "{", "metadata.json is damaged"),
        ("metadata.json", "[]", "metadata.json is damaged"),
        ("metadata.json", json.dumps({"format_version": 2}), "version 2.*Upgrade idood"),
    ],
)
def test_unreadable_folder_says_why(folder, file, content, message):
    (folder / file).write_text(content)
    with pytest.raises(InputError, match=message):
        idood.load_results(folder)


def test_metadata_that_still_parses_is_checked(folder):
    save_results(folder, idood.load_results(folder).head(3), {"classes": ["no", "yes"]})
    assert idood.load_metadata(folder) == {"format_version": 1, "classes": ["no", "yes"]}
    path = folder / "metadata.json"
    path.write_text(path.read_text().replace("yes", "yet"))
    with pytest.raises(InputError, match="metadata.json is damaged"):
        idood.load_results(folder)


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda table: table.drop(columns="epoch"), "lacks the columns epoch"),
        (lambda table: table.assign(epoch=1), "repeat an earlier checkpoint"),
        (lambda table: table.assign(ood_acc=77.0), "ood_acc must hold fractions"),
    ],
)
def test_bad_table_is_refused_and_the_old_one_kept(folder, harm, message):
    with pytest.raises(InputError, match=message):
        save_results(folder, harm(idood.load_results(folder)), {})
    assert len(idood.load_results(folder)) == 25_000


def test_failed_write_leaves_only_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(tmp_path / "file") as stream:
        stream.write(b"new")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("study", "models"),
    [
        ("arxiv-archive", {"bert-tiny": 5}),
        ("pcam-confounded", {"resnet50-probe": 10, "resnet18": 3}),
        ("imdb-counterfactual", {"minilm-probe": 10, "bert-tiny": 5}),
        ("pcam-drift", {"resnet18-probe": 10}),
        ("diabetes130", {"bag-of-embeddings": 10}),
    ],
)
def test_recorded_studies_have_every_method_seed_and_epoch(study, models):
    table, arms = idood.load_results(study), idood.load_metadata(study)["settings"]["arms"]
    assert table.notna().all(axis=None)
    for (model, seeds), arm in zip(models.items(), arms, strict=True):
        keys = table[table["backbone"] == model].set_index(["method", "seed", "epoch"]).index
        epochs = range(1, max(5, arm["recipe"]["epochs"]) + 1)
        assert sorted(keys) == sorted(
            pd.MultiIndex.from_product([arm["methods"], range(seeds), epochs])
        )


@pytest.mark.parametrize("study", ["arxiv-archive", "imdb-counterfactual", "pcam-drift"])
def test_the_recorded_oracle_loses_under_two_points_at_every_epoch(study):
    means = idood.load_results(study).pivot_table(
        "ood_average_acc", ["backbone", "epoch"], "method"
    )
    assert (means["label-shift-oracle"] - means["erm"] > -0.02).all()


@pytest.mark.parametrize("study", ["imdb-counterfactual", "pcam-drift"])
def test_erm_leaves_room_to_show_an_effect(study):
    splits = idood.load_metadata(study)["splits"]
    for _, erm in idood.load_results(study).query("method == 'erm'").groupby("backbone"):
        last = erm[erm["epoch"] == erm["epoch"].max()]
        assert last["ood_worst_acc"].mean() >= 0.6
        assert last["id_acc"].mean() > 0.5 + 3 * 0.5 / splits["id"]["size"] ** 0.5


def test_erm_beats_the_stain_alone():
    erm = idood.load_results("pcam-confounded").query("method == 'erm'")
    last = erm[erm["epoch"] == erm.groupby("backbone")["epoch"].transform("max")]
    assert last["id_acc"].min() > 0.8


def test_the_shortcuts_oracle_loses_under_two_points_if_only_the_class_shares_change():
    """Its own OOD set also changes each class's mix of stains, which no label shift can mend."""
    table = idood.load_results("pcam-confounded").eval(
        "score = (2946 * ood_acc_normal_pink + 736 * ood_acc_normal_purple) / 3682 / 2"
        " + (223 * ood_acc_tumour_pink + 890 * ood_acc_tumour_purple) / 1113 / 2"
    )
    means = table.pivot_table("score", ["backbone", "epoch"], "method")
    assert (means["label-shift-oracle"] - means["erm"] > -0.02).all()


def test_no_record_names_the_folder_that_it_was_trained_in():
    for file in RECORDED.glob("*/results.parquet"):
        assert b'"folder"' not in file.read_bytes(), file
