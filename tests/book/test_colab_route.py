"""The main chapter as Colab would run it, on a made-up Camelyon17 and with a tiny backbone."""

import json
import shutil

import execute
import nbformat
import numpy as np
import pandas as pd
import pytest
from nbclient.exceptions import DeadKernelError

import idood
from idood.bench import made_up, route
from idood.training import models

SIZES = {"train": 900, "id": 120, "ood": 200, "ood_val": 100}
SETTINGS = {"n_backbones": 3, "n_seeds": 2, "epochs": 3, "n_heads": 4}
DRIVE_BYTES = 4 * 10**6  # One backbone's features take 5.4 million.
# Stands in for Colab. As on Drive, a file that is replaced or deleted still takes its space.
COLAB = """
import errno, json, os, pathlib, signal, sys, types
from idood.bench.route import TinyDenseNet
from idood.companion import colab
from idood.data import wilds_files, wilds_mirrors
from idood.studies import run
from idood.training import models, saved_state

models.densenet121 = TinyDenseNet
wilds_files.HOST = wilds_mirrors.ENDPOINT = {address!r}
run.local_devices = lambda device, workers: ["cpu"]  # Colab has one GPU.
colab.DRIVE, log = pathlib.Path({drive!r}), pathlib.Path({log!r})
sys.modules["google.colab.drive"] = types.SimpleNamespace(mount=lambda path: None)

def events(kind):
    return [one[1:] for one in map(json.loads, log.read_text().splitlines()) if one[0] == kind]

def note(*event):
    with log.open("a") as stream:
        print(json.dumps(event), file=stream)

def watch(event, arguments):
    if event == "os.rename" and pathlib.Path(arguments[1]).is_relative_to(colab.DRIVE):
        size = os.stat(arguments[0]).st_size
        if size + sum(size for _, size in events("drive")) > {most}:
            raise OSError(errno.ENOSPC, "Drive is full")
        note("drive", str(arguments[1]), size)

def write(path, content, plain=saved_state.write):
    plain(path, content)
    note("epoch", f"{{path.parent.name}} {{path.name}} {{content['epoch']}}")
    if {disconnects} and path.parent.name == "backbone-1":
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(watch)
saved_state.write = write
"""


@pytest.mark.filterwarnings("ignore:Training may have")
def test_killed_midway_and_started_again_on_a_wiped_disk(hosts, tmp_path, monkeypatch):
    made_up.write_shards(tmp_path / "mirror", SIZES)
    hosts.mirror("camelyon17_v1.0", tmp_path / "mirror")
    content, log = tmp_path / "content", tmp_path / "log"
    drive, storage = content / "drive", content / "drive/MyDrive/idood"
    log.touch()

    def open_notebook(disconnects):
        for folder in set(content.glob("*")) - {drive}:
            shutil.rmtree(folder)
        (content / "work").mkdir(parents=True)
        notebook, where = execute.read_source("main_result"), {"drive": str(drive), "log": str(log)}
        code = COLAB.format(
            address=hosts.address, most=DRIVE_BYTES, disconnects=disconnects, **where
        )
        notebook.cells.insert(1, nbformat.v4.new_code_cell(code))
        form = {"study": "camelyon17", "scale": "colab", "train": True, "storage": str(storage)}
        return execute.execute(
            notebook, cwd=content / "work", parameters=form | {"settings": SETTINGS}
        )

    def events(kind):
        return [one[1] for one in map(json.loads, log.read_text().splitlines()) if one[0] == kind]

    with pytest.raises(DeadKernelError):
        open_notebook(disconnects=True)
    (folder,) = storage.glob("runs/*")
    assert idood.load_metadata(folder, partial=True)["partial"] == {"done": 1, "jobs": 3}
    executed = open_notebook(disconnects=False)

    outputs = [output for cell in executed.cells for output in cell.get("outputs", [])]
    texts = [output.get("data", {}).get("text/markdown", "") for output in outputs]
    captions = [text for text in texts if "`camelyon17` at scale `colab`" in text]
    assert len(captions) == 4 and all("NOT the published WILDS" in text for text in captions)
    epochs = pd.Series(events("epoch")).value_counts()
    assert list(epochs[epochs > 1].index) == ["backbone-1 erm heads-0.pt 1"]
    assert len(events("drive")) == len(set(events("drive")))  # Nothing went to the Trash.
    assert not list(drive.rglob("*lock")) and not list(drive.rglob("features.npz"))

    monkeypatch.setattr(models, "densenet121", route.TinyDenseNet)
    table = idood.load_results(folder)
    options = {"scale": "colab", "workers": 1, "progress": False, **SETTINGS}
    undisturbed = idood.run_study("camelyon17", out=tmp_path / "undisturbed", **options)
    pd.testing.assert_frame_equal(table, undisturbed, check_exact=True)
    assert not any(path.startswith("/rest/") for path in hosts.asked_for)

    # With no features anywhere, a row's logits come from the backbone that Drive keeps.
    expected = idood.load_logits(tmp_path / "undisturbed", -1)
    shutil.rmtree(tmp_path / "cache/features")
    np.testing.assert_allclose(idood.load_logits(folder, -1), expected, atol=1e-3)
