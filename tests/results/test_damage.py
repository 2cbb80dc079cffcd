"""No flipped bit in a stored file is read as something else."""

import contextlib
import errno
import threading

import numpy as np
import pandas as pd
import pytest
import torch

from idood import locks
from idood.results import folder
from idood.results.checksums import read_json, read_table, write_json, write_table
from idood.training import saved_state


def flipped(path, n_flips=300):
    content, rng = path.read_bytes(), np.random.default_rng(0)
    for place in rng.integers(len(content), size=n_flips):
        harmed = bytearray(content)
        harmed[place] ^= 1 << rng.integers(8)
        path.write_bytes(harmed)
        yield


def test_a_table(tmp_path):
    table, path = pd.DataFrame({"method": ["erm", "mixup"], "id_acc": [0.5, 0.75]}), tmp_path / "t"
    table.attrs = {"work": [{"seconds": 1.5}]}
    write_table(path, table)
    pd.testing.assert_frame_equal(pd.read_parquet(path), table)
    for _ in flipped(path):
        if (found := read_table(path)) is not None:
            assert found.equals(table) and found.attrs == table.attrs


def test_a_json_file(tmp_path):
    content, path = {"classes": ["no", "yes"], "mean": [0.25, 1e-7, 1234.5]}, tmp_path / "a.json"
    write_json(path, content)
    assert read_json(path) == content
    for _ in flipped(path):
        with contextlib.suppress(ValueError):
            found = read_json(path)
            assert {key: found[key] for key in content} == content


def test_a_checkpoint(tmp_path, capsys):
    path, weight = tmp_path / "checkpoint.pt", torch.arange(3000.0)
    saved_state.write(path, {"epoch": 3, "weight": weight})
    content = path.read_bytes()
    path.write_bytes(content[:4096] + bytes(4096) + content[8192:])
    assert saved_state.read(path) is None
    assert f"{path} is damaged" in capsys.readouterr().err

    saved_state.write(path, {"epoch": 3, "weight": weight[:9].clone()})
    for _ in flipped(path):
        if (found := saved_state.read(path)) is not None:
            assert found["epoch"] == 3 and torch.equal(found["weight"], weight[:9])


@pytest.mark.filterwarnings("ignore")
def test_a_dead_holders_marker_is_named_where_there_is_no_flock(tmp_path, monkeypatch, capsys):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "no flock")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", unsupported)
    monkeypatch.setattr(locks, "SILENT_SECONDS", 0.1)
    path = tmp_path / "job.lock"
    with locks.locked(path):
        marker = path.read_text().splitlines()
    path.write_text("\n".join([marker[0], "another-machine", *marker[2:]]) + "\n")
    threading.Timer(1, path.unlink).start()
    with locks.locked(path):
        assert f"holds {path}. If no other idood is running" in capsys.readouterr().err


def test_commands_are_quoted_for_the_systems_shell(monkeypatch):
    words = ["--out", r"C:\my runs\a"]
    assert folder.command_line(words) == r"--out 'C:\my runs\a'"
    monkeypatch.setattr(folder, "os", type("Windows", (), {"name": "nt"}))
    assert folder.command_line(words) == r'--out "C:\my runs\a"'
