import hashlib

import pytest

import idood
from idood.data import published
from idood.data.download import fetch_file
from idood.errors import DataError, DownloadError


def domain(dataset, number):
    return lambda: published.held_out_domains(dataset).query(f"domain == {number}")


@pytest.mark.parametrize(
    ("folder", "load", "models", "pearson", "spearman", "pattern"),
    [
        ("timm", published.timm_imagenet_v2, 1556, 0.99, None, "increasing"),
        ("berts-of-a-feather", published.bert_seeds, 100, 0.49, 0.42, "vertical"),
        ("model-soups", published.model_soups, 72, 0.11, 0.05, "no trend"),
        ("imagenet-testbed", published.testbed_attack, 161, 0.31, None, "low horizontal"),
        ("dg-checkpoints", domain("Covid-CXR", 3), 1785, -0.41, -0.66, "decreasing"),
        ("dg-checkpoints", domain("WILDSCamelyon", 2), 1852, 0.90, 0.69, "rising then falling"),
    ],
)
def test_check_values(real_data, monkeypatch, folder, load, models, pearson, spearman, pattern):
    monkeypatch.setenv("IDOOD_DATA", str(real_data(folder).parent))
    found = idood.audit(load()).to_dict()
    assert (found["n_models"], found["pattern"]) == (models, pattern)
    assert found["pearson"] == pytest.approx(pearson, abs=0.005)
    assert spearman is None or found["spearman"] == pytest.approx(spearman, abs=0.005)


def test_the_bert_file_can_be_audited_as_published(real_data):
    (path,) = real_data("berts-of-a-feather").rglob("*.csv")
    found = idood.audit(path, id="MNLI dev acc.", ood="Lexical (nonent)").to_dict()
    assert (found["n_models"], found["pearson"]) == (100, pytest.approx(0.49, abs=0.005))


def test_files_are_verified_when_fetched_and_when_reused(server, tmp_path, monkeypatch):
    folder, address = server
    monkeypatch.delenv("IDOOD_DATA", raising=False)

    def fetch():
        digest = hashlib.sha256(b"right").hexdigest()
        return fetch_file("set/a/b.csv", url=f"{address}/b.csv", sha256=digest)

    with pytest.raises(DownloadError, match="404"):
        fetch()
    (folder / "b.csv").write_text("wrong")
    with pytest.raises(DownloadError, match="wrong checksum"):
        fetch()
    (folder / "b.csv").write_text("right")
    assert fetch().read_text() == "right"
    fetch().write_text("harmed")
    assert fetch().read_text() == "right"

    (tmp_path / "supplied/set").mkdir(parents=True)
    monkeypatch.setenv("IDOOD_DATA", str(tmp_path / "supplied"))
    with pytest.raises(DataError, match="b.csv is missing. Download it from"):
        fetch()
    assert list((tmp_path / "supplied/set").iterdir()) == []
    (mine := tmp_path / "supplied/set/a/b.csv").parent.mkdir()
    mine.write_text("harmed")
    with pytest.raises(DataError, match="b.csv is damaged.*Download it from http"):
        fetch()
    assert mine.read_text() == "harmed"
