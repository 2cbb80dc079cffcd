"""Real processes, killed and starved. Each time, the table must be that of an undisturbed run."""

import itertools
import json
import multiprocessing
import os
import time
from contextlib import ExitStack

import numpy as np
import pandas as pd
import psutil
import pytest
import torch
from PIL import Image

import idood
from idood.results.folder import RunFolder

pytestmark = pytest.mark.filterwarnings("ignore:Training may have")
pytest.importorskip("resource", reason="needs POSIX signals and limits")

# Logs each epoch that any process trains, and holds it there while the file `hold` exists.
SPY = """
import os, pathlib, time
from idood.training import saved_state

write, here = saved_state.write, pathlib.Path(__file__).parent

def logged(path, content):
    with open(here / "epochs", "a") as log:
        print(os.getpid(), path.parent.name, content["epoch"], file=log)
    while (here / "hold").exists():
        time.sleep(0.02)
    write(path, content)

saved_state.write = logged
"""
# Runs a module as `python -m` does, in a process whose heavy imports are already done.
LAUNCH = """
import os, resource, runpy, sys

os.environ.update(environment)
os.chdir(folder)
os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT), 2)
runpy.run_path("sitecustomize.py")
if max_bytes:
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes))
sys.argv = arguments
runpy.run_module(arguments[0], run_name="__main__")
"""
FORKING = multiprocessing.get_context("forkserver")
FORKING.set_forkserver_preload(["idood.studies.run", "torch._dynamo", "distributed"])
N_SEEDS, N_EPOCHS = 3, 5
EPOCHS = 3 * N_SEEDS * N_EPOCHS  # There are three methods.


@pytest.fixture(scope="module")
def undisturbed(mimic_tables, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IDOOD_DATA", str(mimic_tables))
        out = tmp_path_factory.mktemp("run")
        return idood.run_study("mimic", out=out, n_seeds=N_SEEDS, epochs=N_EPOCHS, workers=1)


class Lab:
    def __init__(self, folder, data, stack):
        self.folder, self.stack, self.run = folder, stack, RunFolder(folder / "run")
        (folder / "sitecustomize.py").write_text(SPY)
        (folder / "epochs").touch()
        path = os.pathsep.join([str(folder), *filter(None, [os.environ.get("PYTHONPATH")])])
        self.spying = {"IDOOD_DATA": str(data), "PYTHONPATH": path}

    def start(self, *arguments, log="log", max_bytes=None):
        given = {"arguments": list(arguments), "log": log, "max_bytes": max_bytes}
        given |= {"environment": os.environ | self.spying, "folder": self.folder}
        process = FORKING.Process(target=exec, args=(LAUNCH, given))
        process.start()
        self.stack.callback(process.join)
        self.stack.callback(process.kill)
        return process

    def idood(self, *arguments, **options):
        command = f"idood run mimic --out run --n-seeds {N_SEEDS} --epochs {N_EPOCHS}"
        return self.start(*command.split(), *arguments, **options)

    def epochs(self):
        return [line.split() for line in (self.folder / "epochs").read_text().splitlines()]

    def busy(self):
        return {int(line[0]) for line in self.epochs() if line}

    def until(self, condition):
        deadline = time.monotonic() + 240
        while not condition():
            assert time.monotonic() < deadline, (self.folder / "log").read_text()
            time.sleep(0.02)

    def finished(self, process):
        process.join(400)
        assert process.exitcode == 0, (self.folder / "log").read_text()
        return idood.load_results(self.run.path)


@pytest.fixture
def lab(mimic_tables, tmp_path):
    with ExitStack() as stack:
        yield Lab(tmp_path, mimic_tables, stack)


def assert_same(table, expected):
    pd.testing.assert_frame_equal(table, expected, check_exact=True)


def test_sigkill_a_full_disk_and_a_truncated_checkpoint(lab, undisturbed):
    for count in (7, 18):
        process = lab.idood("--workers", "1")
        lab.until(lambda count=count: len(lab.epochs()) >= count)
        process.kill()
        process.join()
    assert 3 <= len(lab.run.status()["done"]) < 3 * N_SEEDS

    starved = lab.idood("--workers", "1", log="starved", max_bytes=20_000)
    starved.join(400)
    assert "idood: There is no room to write" in (lab.folder / "starved").read_text()
    assert starved.exitcode == 1

    last = lab.run.scratch(lab.run.plan()["jobs"][-1])
    last.mkdir()
    torch.save({"epoch": torch.ones(999)}, last / "checkpoint.pt")
    os.truncate(last / "checkpoint.pt", 2000)
    assert_same(lab.finished(lab.idood("--workers", "1")), undisturbed)
    assert len(lab.epochs()) <= EPOCHS + 3  # One for each interruption.


def test_two_commands_on_one_folder_repeat_no_epoch(lab, undisturbed):
    (lab.folder / "hold").touch()
    both = [lab.idood("--workers", "1") for _ in range(2)]
    lab.until(lambda: len(lab.busy()) == 2 and len(lab.run.status()["running"]) == 2)
    (lab.folder / "hold").unlink()
    for process in both:
        assert_same(lab.finished(process), undisturbed)
    assert len(lab.epochs()) == EPOCHS


def test_local_workers_die_with_their_parent_and_may_die_alone(lab, undisturbed):
    (lab.folder / "hold").touch()
    parent = lab.idood("--workers", "2")
    lab.until(lambda: len(lab.busy()) == 2)
    (helper,) = psutil.Process(parent.pid).children()
    parent.kill()
    lab.until(lambda: not lab.run.status()["running"])
    psutil.wait_procs([helper], timeout=5)  # A dying process gives up its locks before it ends.
    assert not helper.is_running() or helper.status() == psutil.STATUS_ZOMBIE

    parent = lab.idood("--workers", "2")
    lab.until(lambda: len(lab.busy()) == 4)
    psutil.Process(parent.pid).children()[0].kill()
    (lab.folder / "hold").unlink()
    assert_same(lab.finished(parent), undisturbed)


def start_dask(lab, *worker_options, n_workers):
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    file = lab.folder / "scheduler.json"
    lab.start("dask", "scheduler", *loopback, "--port", "0", "--scheduler-file", str(file))
    lab.until(lambda: file.exists() and file.read_text().strip().endswith("}"))
    address = json.loads(file.read_text())["address"]
    options = [address, *loopback, *worker_options]
    return address, [lab.start("dask", "worker", *options) for _ in range(n_workers)]


def test_images_on_dasks_default_workers(lab, tmp_path):
    """Those are daemons, which may start no process of their own."""
    rng = np.random.default_rng(0)
    for split, label, number in itertools.product(("train", "id", "ood"), "ab", range(3)):
        (folder := tmp_path / "images" / split / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (32, 32, 3), np.uint8)).save(folder / f"{number}.png")
    task = idood.Task.from_folder(tmp_path / "images", image_size=32)
    options = {"models": "yearbook-cnn", "scale": "quick", "progress": False}
    address, (nanny,) = start_dask(lab, n_workers=1)
    try:
        table = idood.run_study(task, out=tmp_path / "run", scheduler=address, **options)
        assert lab.busy() and lab.busy() <= {
            child.pid for child in psutil.Process(nanny.pid).children()
        }
    finally:
        for child in psutil.Process(nanny.pid).children():
            child.kill()
    assert_same(table, idood.run_study(task, out=tmp_path / "here", workers=1, **options))


def test_dask_with_one_worker_killed_midway(lab, undisturbed):
    (lab.folder / "hold").touch()
    address, workers = start_dask(lab, "--no-nanny", "--nthreads", "1", n_workers=2)
    client = lab.idood("--scheduler", address)
    lab.until(lambda: len(lab.busy()) == 2)
    workers[0].kill()
    (lab.folder / "hold").unlink()
    assert_same(lab.finished(client), undisturbed)
    assert lab.busy() == {worker.pid for worker in workers}
    assert len(lab.epochs()) <= EPOCHS + 1
