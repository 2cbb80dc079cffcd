import tarfile
from pathlib import Path

import pytest

from idood.training import saved_state


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """The working folder holds what release 237c650 stored, with its made-up data and its cache."""
    with tarfile.open(Path(__file__).with_name("237c650.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IDOOD_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("IDOOD_CACHE", str(tmp_path / "cache"))
    return tmp_path


@pytest.fixture
def epochs(monkeypatch):
    """The folder and number of each epoch that is trained."""
    trained, write = [], saved_state.write

    def spy(path, content):
        trained.append((path.parent.name, content["epoch"]))
        write(path, content)

    monkeypatch.setattr(saved_state, "write", spy)
    return trained
