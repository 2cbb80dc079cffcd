"""Wild-Time's studies end to end, on small files in the true formats, from a local server."""

import hashlib
import pickle
from dataclasses import replace
from fractions import Fraction

import h5py
import numpy as np
import pytest

import idood
from idood.data import wild_time
from idood.errors import DataError, DownloadError
from idood.studies.catalogue import STUDIES

YEARS = {"ARXIV": range(2014, 2020), "YEARBOOK": range(1964, 1978)}


def blocks(name):
    rng = np.random.default_rng(0)
    for year in YEARS[name]:
        for part, rows in enumerate((6, 2)):
            if name == "ARXIV":
                titles = [f"título {year} {part} {row}" for row in range(rows)]
                yield year, part, np.array(titles), rng.integers(0, 172, rows)
            else:
                yield (
                    year,
                    part,
                    rng.integers(0, 256, (rows, 32, 32), np.uint8),
                    np.arange(rows) % 2,
                )


@pytest.fixture
def serve(server, monkeypatch):
    folder, address = server
    monkeypatch.delenv("IDOOD_DATA", raising=False)
    monkeypatch.setattr(wild_time, "DRIVE", f"{address}/")

    def publish(name):
        dataset = getattr(wild_time, name)
        with h5py.File(path := folder / dataset.drive_id, "w") as file:
            for year, part, inputs, labels in blocks(name):
                group = file.create_group(f"{year}/{('train', 'test')[part]}")
                is_text = name == "ARXIV"
                group["text" if is_text else "images"] = inputs.tolist() if is_text else inputs
                group["labels"] = labels
        with pytest.raises(DownloadError, match="does not match"):
            dataset.load()
        dataset = replace(dataset, checksum=hashlib.blake2b(path.read_bytes()).hexdigest())
        study = {"ARXIV": "wildtime-arxiv", "YEARBOOK": "yearbook"}[name]
        monkeypatch.setitem(STUDIES, study, replace(STUDIES[study], load=dataset.load))
        return dataset

    return publish


@pytest.mark.parametrize(
    ("name", "study", "model", "groups"),
    [
        ("ARXIV", "wildtime-arxiv", "bert-tiny", ["2017", "2018", "2019"]),
        ("YEARBOOK", "yearbook", "yearbook-cnn", ["1971-1975", "1976-1977"]),
    ],
)
def test_end_to_end(serve, pretrained, tmp_path, name, study, model, groups):
    pretrained(model)
    serve(name)
    options = {"scale": "quick", "epochs": 1, "keep_models": False, "workers": 1}
    table = idood.run_study(study, out=tmp_path / "run", **options)
    splits, half = idood.load_metadata(tmp_path / "run")["splits"], len(YEARS[name]) // 2
    assert (splits["train"]["size"], splits["id"]["size"]) == (6 * half, 2 * half)
    assert splits["ood"]["size"] + splits["ood_val"]["size"] == 8 * half
    assert list(splits["ood"]["groups"]) == groups
    assert table["ood_worst_acc"].equals(table[[f"ood_acc_{g}" for g in groups]].min(axis=1))


def test_a_download_that_was_cut_short_is_fetched_again(serve, private_cache):
    dataset, path = serve("YEARBOOK"), private_cache / "data/wild-time/yearbook.hdf5"
    expected = dataset.load().digest()
    path.write_bytes(path.read_bytes()[:-10])
    assert dataset.load().digest() == expected


@pytest.mark.parametrize("name", YEARS)
def test_a_pickle_gives_what_hdf5_gives(serve, private_cache, name):
    dataset, content = serve(name), {}
    expected = dataset.load()
    for year, part, inputs, labels in blocks(name):
        if name == "YEARBOOK":
            inputs = np.repeat(inputs[..., None], 3, axis=3) / 255
        fields = dict(zip(dataset.pickle_fields, (inputs, labels), strict=True))
        content.setdefault(year, {2: fields})[part] = fields
    path = private_cache / f"data/wild-time/{dataset.name}.pkl"
    path.write_bytes(pickle.dumps(content))
    assert dataset.load().digest() == expected.digest()  # HDF5 comes first.
    path.with_suffix(".hdf5").unlink()
    for key, split in dataset.load().splits.items():
        assert (split.inputs == expected.splits[key].inputs).all()
        assert (split.labels == expected.splits[key].labels).all()
    path.write_bytes(pickle.dumps(Fraction(1, 2)))
    with pytest.raises(DataError, match="asks for fractions.Fraction, and only arrays are loaded"):
        dataset.load()
