"""Downloading and verifying, on a small archive in the layout of the real one."""

import hashlib
import shutil
import zipfile
from dataclasses import replace

import pytest

from idood.data import pcam
from idood.errors import DataError

FILES = {
    f"data/{folder}/{number % 2}/patch{number:07d}.jpg": f"{folder} {number}".encode()
    for folder in ("test", "train", "valid")
    for number in (0, 2, 1)
}


def write_archive(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(f"repo-commit/{name}", content)


@pytest.fixture
def archive(server, tmp_path, monkeypatch):
    folder, address = server
    write_archive(folder / "pcam.zip", {**FILES, "README.md": b"", "../../outside.jpg": b""})
    listing = "".join(f"{hashlib.sha256(v).hexdigest()}  {k}\n" for k, v in FILES.items())
    digest = hashlib.sha256(listing.encode()).hexdigest()
    small = replace(pcam.ARCHIVE, url=f"{address}/pcam.zip", digest=digest, n_images=9)
    monkeypatch.setattr(pcam, "ARCHIVE", small)
    monkeypatch.delenv("IDOOD_DATA", raising=False)
    return folder / "pcam.zip"


def test_downloads_once_with_progress_and_unpacks_only_patches(archive, private_cache, capsys):
    root, hashes = pcam.ARCHIVE.fetch()
    assert root == private_cache / "data" / "pcam"
    assert "100%" in capsys.readouterr().err
    kept = {path for path in private_cache.rglob("*") if path.is_file() and path.suffix != ".lock"}
    assert kept == {root / name for name in FILES}
    archive.unlink()
    assert pcam.ARCHIVE.fetch() == (root, hashes)


def test_supplied_folder_comes_first_and_is_never_written(archive, tmp_path, monkeypatch):
    supplied = tmp_path / "supplied"
    supplied.mkdir()
    monkeypatch.setenv("IDOOD_DATA", str(supplied))
    cached, _ = pcam.ARCHIVE.fetch(progress=False)
    assert list(supplied.iterdir()) == []
    shutil.copytree(cached, supplied / "pcam")
    before = sorted(supplied.rglob("*"))
    assert pcam.ARCHIVE.fetch()[0] == supplied / "pcam"
    assert sorted(supplied.rglob("*")) == before


def test_mistyped_data_folder_is_not_answered_with_a_download(archive, tmp_path, monkeypatch):
    monkeypatch.setenv("IDOOD_DATA", str(tmp_path / "typo"))
    with pytest.raises(DataError, match=r"IDOOD_DATA names .*typo"):
        pcam.ARCHIVE.fetch()


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda path: path.write_bytes(b""), "is damaged or in the wrong folder"),
        (lambda path: path.unlink(), "has 8 images in data, and not 9"),
        (
            lambda path: path.rename(path.parent.parent / "1" / path.name),
            "is damaged or in the wrong folder",
        ),
        (
            lambda path: path.with_name("patch0000004.jpg").touch(),
            "has 10 images in data, and not 9",
        ),
    ],
)
def test_a_faulty_copy_is_refused_with_its_source(archive, tmp_path, monkeypatch, harm, message):
    root = shutil.copytree(pcam.ARCHIVE.fetch(progress=False)[0], tmp_path / "supplied/pcam")
    monkeypatch.setenv("IDOOD_DATA", str(root.parent))
    harm(root / "data/valid/0/patch0000002.jpg")
    with pytest.raises(DataError) as caught:
        pcam.ARCHIVE.fetch()
    assert message in str(caught.value)
    assert pcam.ARCHIVE.url in str(caught.value)


def test_a_damaged_download_is_mended_and_other_files_are_kept(archive):
    root, hashes = pcam.ARCHIVE.fetch(progress=False)
    (root / "data/valid/0/patch0000002.jpg").write_bytes(b"")
    shutil.rmtree(root / "data/test")
    (root / "data/valid/0/patch0000004.jpg").touch()
    (root / "notes.txt").write_text("mine")
    assert pcam.ARCHIVE.fetch(progress=False) == (root, hashes)
    assert (root / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda path: path.unlink(), "404"),
        (lambda path: path.write_bytes(path.read_bytes()[:200]), "is damaged"),
        (lambda path: write_archive(path, dict.fromkeys(FILES, b"x")), "An image in .* is damaged"),
    ],
)
def test_failed_download_keeps_nothing(archive, private_cache, harm, message):
    harm(archive)
    with pytest.raises(DataError, match=message) as caught:
        pcam.ARCHIVE.fetch(progress=False)
    assert "set IDOOD_DATA" in str(caught.value)
    assert not any(path.is_dir() for path in (private_cache / "data").iterdir())
