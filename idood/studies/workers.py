"""Spreading a study's jobs over this machine's cores or GPUs, or over a Dask cluster."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import joblib
import pandas as pd
import psutil
import torch

from idood.atomic import write_bytes
from idood.errors import IdoodError, InputError, JobError, MissingExtraError, check_whole_number
from idood.results.folder import RunFolder
from idood.studies.kept import KeptModels
from idood.studies.plan import open_run
from idood.studies.request import Request
from idood.studies.runner import Runner
from idood.training.device import pick_device

MEMORY_PER_WORKER = 4 * 2**30
# Threads of one Dask worker would share torch's random generator.
_ONE_JOB_AT_A_TIME = threading.Lock()
# A Dask worker loads a study's data once, and keeps only the latest.
_REMOTE_RUNNER: dict[Path, Runner] = {}


def local_devices(device: str | torch.device, workers: int | None) -> list[str]:
    """A device for each worker: at most one worker to a core, or to a GPU."""
    if workers is not None:
        check_whole_number("--workers", workers, least=1)
    chosen = pick_device(device)
    if chosen.type == "cpu":
        fitting = max(1, psutil.virtual_memory().available // MEMORY_PER_WORKER)
        return ["cpu"] * min(joblib.cpu_count(), workers or fitting)
    if str(chosen) == "cuda":
        return [f"cuda:{index}" for index in range(torch.cuda.device_count())][:workers]
    return [str(chosen)]


@contextmanager
def helpers(request: Request, folder: Path, devices: list[str]) -> Iterator[None]:
    """A process for each of `devices`, which takes jobs from `folder` for as long as this lasts.

    One that dies only lets go of its job's lock, and the caller's own `work` then runs that job.
    """
    with ExitStack() as stack:
        message = Path(stack.enter_context(tempfile.TemporaryDirectory()), "request.pickle")
        if devices:
            message.write_bytes(pickle.dumps(request))
        for device in devices:
            command = [sys.executable, "-m", __name__, message, folder, device, str(os.getpid())]
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)  # type: ignore[arg-type]
            stack.enter_context(process)
            stack.callback(process.kill)
        yield


@contextmanager
def dask_client(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            '--scheduler needs Dask. In the idood folder, run: pip install ".[dask]"'
        ) from error
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`, "
            "and give the address that it prints."
        ) from error
    with client:
        yield client


def work_on_dask(
    client: Any, request: Request, runner: Runner, device: str, after_each: Callable[[], None]
) -> None:
    """Dask gives the job of a worker that dies to another."""
    from distributed import as_completed

    if runner.progress and not client.nthreads():
        print("Waiting for a worker to join the scheduler.", file=sys.stderr)
    folder = runner.folder
    # A worker that cannot see this file has a disk of its own, and sends back what it keeps.
    with tempfile.NamedTemporaryFile(dir=folder.path.resolve(), prefix=".shared-") as sign:
        message = client.submit(pickle.loads, pickle.dumps(request), pure=False)
        where = (message, Path(sign.name), json.dumps(folder.plan()), device)
        jobs = {client.submit(_remote_job, *where, job, pure=False): job for job in runner.left()}
        for future in as_completed(jobs, loop=client.loop):
            try:
                rows, files = future.result()
            except Exception as error:
                runner.record_failure(jobs[future], error)
            else:
                for name, content in files.items():
                    write_bytes(folder.path / name, content)
                if folder.read_part(jobs[future]) is None:
                    folder.write_part(jobs[future], rows)
            future.release()
            after_each()


def _remote_job(
    request: Request, sign: Path, plan: str, device: str, job: str
) -> tuple[pd.DataFrame, dict[str, bytes]]:
    with _ONE_JOB_AT_A_TIME:
        folder = RunFolder(sign.parent)
        folder.claim(json.loads(plan))
        if sign not in _REMOTE_RUNNER:
            _REMOTE_RUNNER.clear()
            _REMOTE_RUNNER[sign] = open_run(request, folder.path, progress=False, is_helper=True)[0]
        folder.file(job, "failed").unlink(missing_ok=True)
        _REMOTE_RUNNER[sign].run(job, pick_device(device))
        if (rows := folder.read_part(job)) is None:
            raise JobError(folder.failure(job))
        kept = KeptModels(folder.models(rows["backbone"].iloc[0], rows.iloc[0].get("held_out")))
        files = [] if _shares_disk(sign) else kept.files_of(rows)
        return rows, {file.relative_to(folder.path).as_posix(): file.read_bytes() for file in files}


def _shares_disk(sign: Path) -> bool:
    return sign.exists()


def _help(message: str, folder: str, device: str, parent_id: str) -> None:
    def leave_with_parent() -> None:
        # By asking, since a thread that blocks on a pipe can hang the loading of DLLs on Windows.
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(int(parent_id))
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()
    try:
        request = pickle.loads(Path(message).read_bytes())
        runner, _ = open_run(request, Path(folder), progress=False, is_helper=True)
        runner.work(pick_device(device))
    except (IdoodError, OSError) as error:
        sys.exit(f"idood: a worker stopped: {error}")


if __name__ == "__main__":
    _help(*sys.argv[1:])
