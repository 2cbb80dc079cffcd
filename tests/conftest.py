import functools
import gc
import http.server
import os
import sys
import threading
import time
import zlib
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

from idood.data.download import cache_folder, find_local
from idood.data.github import CHECKSUMS

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

USER_CACHE = cache_folder()
NEEDED = [*CHECKSUMS.read_text().split()[1::2], "arxiv-archive/titles.parquet"]


def pytest_collection_finish():
    """Spare the garbage collector from walking all that torch and the rest have imported."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    """Runs write thousands of small files, and no test cuts the power."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        yield


@pytest.fixture(autouse=True)
def one_worker_by_default(monkeypatch):
    """A second worker would still be importing torch when a test's run ends."""
    if workers := sys.modules.get("idood.studies.workers"):
        monkeypatch.setattr(workers, "MEMORY_PER_WORKER", sys.maxsize)


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    """No test writes to the user's cache."""
    monkeypatch.setenv("IDOOD_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def real_data():
    """Gives a real dataset's folder, from IDOOD_DATA or the user's cache, or skips the test."""

    def find(name):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("IDOOD_CACHE", str(USER_CACHE))
            folder = find_local(name)
        # A download that failed or was stopped leaves a folder with only some of its files.
        files = [file for file in NEEDED if file.startswith(f"{name}/")]
        if folder is None or not all((folder.parent / file).exists() for file in files):
            stop = pytest.fail if os.environ.get("IDOOD_REQUIRE_DATA") else pytest.skip
            stop(f"needs the {name} data, whole, under IDOOD_DATA or in the cache")
        return folder.resolve()

    return find


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A folder, and the loopback address that serves it."""

    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *args):
            pass

        def end_headers(self):  # What the client of Hugging Face's hub asks for.
            self.send_header("ETag", f'"{zlib.crc32(self.path.encode())}"')
            self.send_header("X-Repo-Commit", "0" * 40)
            super().end_headers()

    folder = tmp_path / "served"
    folder.mkdir()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(Quiet, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield folder, f"http://127.0.0.1:{httpd.server_port}"
        httpd.shutdown()


@pytest.fixture
def hosts(monkeypatch):
    """WILDS's official host and Hugging Face's datasets, which answer 500 until given files."""
    from idood.bench import made_up

    monkeypatch.delenv("IDOOD_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    no_waiting = SimpleNamespace(**vars(time) | {"sleep": lambda seconds: None})
    monkeypatch.setattr("huggingface_hub.utils._http.time", no_waiting, raising=False)
    with made_up.serving() as served:
        monkeypatch.setattr("idood.data.wilds_files.HOST", served.address)
        monkeypatch.setattr("idood.data.wilds_mirrors.ENDPOINT", served.address)
        yield served


@pytest.fixture(scope="session")
def tiny_task():
    """Eight 32-pixel images a split: dark ones are class 0 and light ones class 1."""
    from idood.data.split import Split
    from idood.data.task import PinnedTask

    rng, labels, splits = np.random.default_rng(0), np.arange(8) % 2, {}
    for split in ("train", "id", "ood", "ood_val"):
        pixels = rng.integers(0, 128, (8, 32, 32, 3)) + 127 * labels[:, None, None, None]
        splits[split] = Split(
            names=np.array([f"{split}{row}" for row in range(8)], object),
            inputs=pixels.astype(np.uint8),
            labels=labels,
            description=f"the {split} images",
        )
    return PinnedTask("Tiny images", ("dark", "light"), splits, "images", "digest")


@pytest.fixture(scope="session")
def task_of():
    """Makes a task from (inputs, labels) for each split, or from one pair for all four."""
    from idood.data.split import Split
    from idood.data.task import PinnedTask

    def make(*pairs, **fields):
        pairs = pairs * 4 if len(pairs) == 1 else pairs
        splits = {
            name: Split(names=np.arange(len(y)).astype(str), inputs=x, labels=y, **fields)
            for name, (x, y) in zip(("train", "id", "ood", "ood_val"), pairs, strict=True)
        }
        return PinnedTask(
            "Made up", tuple("abcdefgh"[: pairs[0][1].max() + 1]), splits, "numbers", "digest"
        )

    return make


@pytest.fixture(scope="session")
def pretrained():
    """Fetches a model from Hugging Face, or skips the test."""
    from idood.errors import DownloadError
    from idood.training.models import model_named

    @functools.cache
    def fetch(model, input_kind=None):
        try:
            kind = input_kind or ("text" if model == "bert-tiny" else "images")
            model_named(model, kind).encoder_for(np.zeros(1))
        except DownloadError as error:
            (pytest.fail if os.environ.get("IDOOD_REQUIRE_DATA") else pytest.skip)(str(error))

    return fetch


@pytest.fixture(scope="session")
def mimic_tables(tmp_path_factory):
    """A value for IDOOD_DATA: made-up patients in the layout of MIMIC-IV version 1."""
    root, rng, n = tmp_path_factory.mktemp("data"), np.random.default_rng(0), 900
    stays = {"subject_id": np.arange(n) // 3, "hadm_id": rng.permutation(n)}
    days = pd.to_timedelta(rng.integers(0, 90, n), "D")
    groups = rng.choice(["2008 - 2010", "2011 - 2013", "2014 - 2016", "2017 - 2019"], n // 3)
    patients = {"anchor_age": 50, "anchor_year": 2150, "anchor_year_group": groups}
    tables = {
        "core/patients": {"subject_id": range(n // 3), **patients},
        "core/admissions": {
            **stays,
            "admittime": pd.Timestamp("2150-01-01 08:00") + days,
            "ethnicity": "X",
        },
    }
    for name in ("hosp/diagnoses_icd", "hosp/procedures_icd"):
        codes = [f"{code:04d}" for code in rng.integers(0, 400, n)]
        tables[name] = {**stays, "seq_num": 1, "icd_code": codes, "icd_version": 9}
    for name, columns in tables.items():
        path = root / f"mimic-iv/1.0/{name}.csv"
        path.parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame(columns).to_csv(path, index=False)
    return root
