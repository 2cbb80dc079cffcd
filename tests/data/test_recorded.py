"""The real data behind the recorded studies."""

import hashlib
import itertools
import os

import numpy as np
import pandas as pd
import pooch
import pytest

import idood
from idood.data import arxiv_archive, diabetes, github, imdb
from idood.data.task import limited
from idood.studies.catalogue import RELATED, STUDIES

RECORDED = [name for name, study in STUDIES.items() if study.basis == RELATED]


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
