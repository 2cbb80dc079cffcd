"""The real data behind the recorded studies. One module, so that one worker loads it."""

import functools
import hashlib
import itertools
import os

import numpy as np
import pandas as pd
import pooch
import pytest
from typer.testing import CliRunner

import idood
from idood import cli
from idood.data import arxiv_archive, diabetes, github, imdb, pcam
from idood.data.task import limited
from idood.studies.catalogue import RELATED, STUDIES, look_up

RECORDED = [name for name, study in STUDIES.items() if study.basis == RELATED]
FOLDERS = {"imdb-counterfactual": "counterfactual-imdb"}


@pytest.fixture(scope="module")
def patches(real_data):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IDOOD_DATA", str(real_data("pcam").parent))
        return pcam.patch_table(progress=False)


@pytest.fixture(scope="module")
def recorded_task(real_data, request):
    """Gives all the rows of a recorded study, from its real data."""

    @functools.cache
    def load(study):
        with pytest.MonkeyPatch.context() as patch:
            if study.startswith("pcam"):
                table = request.getfixturevalue("patches")
                patch.setattr(pcam, "patch_table", lambda progress: table)
            else:
                patch.setenv("IDOOD_DATA", str(real_data(FOLDERS.get(study, study)).parent))
            return look_up(study, "book")[0].load(progress=False)

    return load


def assert_apart(sets):
    for first, second in itertools.combinations(map(set, sets), 2):
        assert first and not first & second


@pytest.mark.parametrize("study", {STUDIES[name].load: name for name in RECORDED[::-1]}.values())
def test_no_example_or_duplicate_crosses_a_split(recorded_task, study):
    splits = recorded_task(study).splits.values()
    assert_apart(split.names for split in splits)
    if study != "diabetes130":  # Two patients can have the same codes.
        assert_apart(
            [
                hash(x.lower() if isinstance(x, str) else x.tobytes())
                for x in np.asarray(split.inputs)
            ]
            for split in splits
        )


@pytest.mark.parametrize("study", RECORDED)
def test_the_record_was_made_from_these_splits(recorded_task, study):
    grid = STUDIES[study].scales["book"]
    task = limited(recorded_task(study), grid.train_rows, grid.evaluation_rows)
    metadata = idood.load_metadata(study)
    assert task.digest() == metadata["data_digest"]
    for name in task.splits.keys() - {"train"}:
        assert task.splits[name].majority == metadata["splits"][name].get("majority")


def test_no_patient_crosses_a_split(recorded_task, real_data, monkeypatch):
    monkeypatch.setenv("IDOOD_DATA", str(real_data("diabetes130").parent))
    stays, splits = diabetes.stays().set_index("encounter_id"), recorded_task("diabetes130").splits
    assert_apart(stays.loc[split.names, "patient_nbr"] for split in splits.values())
    early, late = (
        np.concatenate([splits[name].names for name in names]).astype(int)
        for names in (("train", "id"), ("ood", "ood_val"))
    )
    assert early.max() < late.min()
    train = splits["train"]
    assert (train.labels == (stays.loc[train.names, "readmitted"] == "<30")).all()
    assert not any("readmitted" in codes or "?" in codes for codes in train.inputs)


def test_no_story_crosses_a_split(recorded_task, real_data, monkeypatch):
    monkeypatch.setenv("IDOOD_DATA", str(real_data("counterfactual-imdb").parent))
    stories = imdb.reviews().groupby("story")
    assert (stories["label"].agg(set) == {0, 1}).mean() > 0.995  # Matching never saw the labels.
    splits = recorded_task("imdb-counterfactual").splits
    assert_apart([n.removesuffix("-revised") for n in split.names] for split in splits.values())
    assert splits["train"].domains.mean() == pytest.approx(0.05, abs=0.001)


def test_arxiv_is_split_in_time(recorded_task):
    task = recorded_task("arxiv-archive")
    assert len(task.classes) == 110 and "NOT" not in task.title
    years = {
        name: (split.domains.min(), split.domains.max()) for name, split in task.splits.items()
    }
    assert list(years.values()) == [(2007, 2016)] * 2 + [(2017, 2019)] * 2


def test_titles_are_rebuilt_from_the_real_category_files(real_data):
    folder = real_data("arxiv-archive")
    files = {path.name.removesuffix(".tsv.xz"): path for path in folder.rglob("*.tsv.xz")}
    whole = pd.read_parquet(folder / "titles.parquet", columns=arxiv_archive.COLUMNS)
    expected = whole[whole["primary_cat"].isin(list(files))]
    assert len(expected) > 100
    assert arxiv_archive.titles_of(files).to_numpy().tolist() == expected.to_numpy().tolist()


def test_arxiv_files_that_were_cut_short_are_made_again(server, private_cache, monkeypatch):
    folder, address = server
    row = {"arxiv_id": "1", "categories": "cs.AR", "primary_cat": "cs.AR", "created": "2010-01-01"}
    source = arxiv_archive.SOURCE
    file = folder / source.repository / source.commit / "processed_data/20200101/per_category"
    file.mkdir(parents=True)
    pd.DataFrame([row | {"title": "One"}]).to_csv(file := file / "cs.AR.tsv.xz", sep="\t")
    digest = hashlib.sha256(pooch.file_hash(file).encode()).hexdigest()
    monkeypatch.delenv("IDOOD_DATA", raising=False)
    monkeypatch.setattr(arxiv_archive, "CATEGORIES", ("cs.AR",))
    monkeypatch.setattr(arxiv_archive, "FILES_DIGEST", digest)
    monkeypatch.setattr(github, "HOST", address)
    arxiv_archive._titles(progress=False)
    for pattern in ("titles.parquet", "*.xz"):
        os.truncate(next(private_cache.rglob(pattern)), 50)
    assert arxiv_archive._titles(progress=False)["title"].tolist() == ["One"]


@pytest.fixture(scope="module")
def loaded(patches, recorded_task):
    return patches[0], patches[1].set_index("name"), recorded_task("pcam")


def test_duplicates_are_dropped_and_two_stains_found(loaded):
    table = loaded[1]
    assert len(table) == 26_000 - 975
    means = table.groupby("stain")[["green", "blue"]].mean()
    np.testing.assert_allclose(means.loc["pink"], [0.451, 0.300], atol=0.005)
    np.testing.assert_allclose(means.loc["purple"], [0.537, 0.199], atol=0.005)


def test_splits_hold_what_they_say(loaded):
    _, table, task = loaded
    expected = {
        "train": ("pink", {"train"}),
        "id": ("pink", {"train"}),
        "ood": ("purple", {"train"}),
        "ood_val": ("purple", {"valid", "test"}),
    }
    for name, (stain, folders) in expected.items():
        split = task.splits[name]
        rows = table.loc[split.names]
        assert (set(rows["stain"]), set(rows["folder"])) == ({stain}, folders)
        assert split.labels.tolist() == [int(path.split("/")[2]) for path in split.names]
        assert name == "train" or split.labels.mean() == 0.5
        assert np.asarray(split.inputs[np.arange(2)]).shape == (2, 96, 96, 3)


def test_stain_agrees_with_the_label_in_80_percent_of_confounded_training(loaded, recorded_task):
    for name, split in recorded_task("pcam-confounded").splits.items():
        purple = (loaded[1].loc[split.names, "stain"] == "purple").to_numpy()
        assert (split.domains == purple).all()
        assert (split.groups["tumour_pink"] == ((split.labels == 1) & ~purple)).all()
        agreement = (purple == split.labels).mean()
        assert agreement == pytest.approx(0.8 if name == "train" else 0.5, abs=0.001)


def test_drift_bins_are_in_order_of_colour(loaded, recorded_task):
    splits = recorded_task("pcam-drift").splits
    blue = [
        loaded[1].loc[split.names[mask], "blue"]
        for split in (splits["train"], splits["ood"])
        for mask in split.groups.values()
    ]
    assert len(blue) == 10
    assert all(first.min() >= second.max() for first, second in itertools.pairwise(blue))
    assert np.asarray(splits["ood"].inputs[np.arange(2)]).shape == (2, 96, 96, 3)


def test_every_drift_bin_is_half_tumour(recorded_task):
    splits = recorded_task("pcam-drift").splits.values()
    labels, bins = (
        np.concatenate([getattr(split, n) for split in splits]) for n in ("labels", "domains")
    )
    assert (np.bincount(bins, labels) / np.bincount(bins)).tolist() == [0.5] * 10


def test_quick_study_on_the_real_patches(patches, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pcam, "patch_table", lambda progress: patches)
    arguments = ["run", "pcam", "--scale", "quick", "--workers", "1"]
    done = CliRunner().invoke(cli.app, arguments, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    assert "pcam: 2/2 jobs" in done.output
    table = idood.load_results(tmp_path / "runs/pcam-quick")
    assert set(table) >= set(idood.load_results("pcam"))
    assert table["method"].value_counts().to_dict() == {"erm": 12, "diverse": 48}
    assert table["id_auroc"].nunique() > 30
    found = idood.audit(tmp_path / "runs/pcam-quick").to_dict()
    assert (found["n_models"], found["n_runs"]) == (60, 2)
