"""Real worker processes, and a real Dask cluster on 127.0.0.1. Whatever is killed, the table comes out the same."""

import csv
import os
import signal
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psutil
import pytest
import tomli_w

import fewlabel
from fewlabel.studies.executors import worker_environments
from fewlabel.studies.worker_pool import WorkerPool

# Labels-only training that notes each run's start, and that dawdles at one step of seed 1 while a file exists.
METHOD = """
import os, pathlib, time
from fewlabel.algorithms.supervised import Supervised

class Watched(Supervised):
    def loss(self, step):
        here = pathlib.Path(FOLDER)
        with (here / "steps").open("a") as steps:
            print(step.seed, step.number, os.getpid(), file=steps)
        if (step.seed, step.number) == (1, 1) and (here / "dawdle").exists():
            (here / "dawdle").unlink()
            (here / f"at-{os.getpid()}").touch()
            time.sleep(2)
        return super().loss(step)
"""

# As people write scripts on Windows, where a spawned worker would run all of this again.
UNGUARDED = """
import multiprocessing, fewlabel
multiprocessing.set_start_method("spawn")
open("started", "x").close()
fewlabel.study("study.toml", out="out", workers=2)
"""


class Setting:
    def __init__(self, folder, base):
        self.folder, self.file, self.out = folder, folder / "study.toml", folder / "out"
        (folder / "watched.py").write_text(METHOD.replace("FOLDER", repr(str(folder))))
        self.file.write_text(tomli_w.dumps(base | {"method": "watched.py:Watched", "grid": {"seed": [0, 1, 2]}}))

    def dawdling_process(self):
        deadline = time.monotonic() + 180
        while not (found := list(self.folder.glob("at-*"))):
            assert time.monotonic() < deadline
            time.sleep(0.02)
        found[0].unlink()
        return psutil.Process(int(found[0].name[3:]))

    def steps(self, seed):
        lines = [line.split() for line in (self.folder / "steps").read_text().splitlines()]
        return [int(number) for of, number, _ in lines if int(of) == seed]

    def table(self):
        with (self.out / "results.csv").open(encoding="utf-8-sig") as file:
            return [{key: row[key] for key in row if key not in ("seconds", "run")} for row in csv.DictReader(file)]


@pytest.fixture(scope="module")
def unbroken(base, tmp_path_factory):
    setting = Setting(tmp_path_factory.mktemp("unbroken"), base)
    fewlabel.study(setting.file, out=setting.out)
    return setting.table()


@pytest.fixture
def setting(base, tmp_path):
    (tmp_path / "dawdle").touch()
    return Setting(tmp_path, base)


def test_killing_the_study_stops_its_workers_at_a_checkpoint(setting, unbroken):
    (setting.folder / "script.py").write_text(UNGUARDED)
    with subprocess.Popen([sys.executable, "script.py"], cwd=setting.folder) as study:
        try:
            setting.dawdling_process()
            workers = psutil.Process(study.pid).children()
        finally:
            study.kill()
    assert len(workers) == 2
    deadline = time.monotonic() + 60
    while any(worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE for worker in workers):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert setting.steps(1) == [0, 1]

    fewlabel.study(setting.file, out=setting.out)
    assert setting.steps(1) == [0, 1, 2]
    assert setting.table() == unbroken


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGTERM that a process can catch")
def test_sigterm_checkpoints(setting, unbroken):
    def terminate():
        setting.dawdling_process().send_signal(signal.SIGTERM)

    with ThreadPoolExecutor() as thread, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        thread.submit(terminate)
        fewlabel.study(setting.file, out=setting.out)
    assert [row["status"] for row in setting.table()] == ["finished", "waiting", "waiting"]
    fewlabel.study(setting.file, out=setting.out)
    assert setting.steps(0) == setting.steps(1) == [0, 1, 2]
    assert setting.table() == unbroken


def test_a_dask_worker_that_is_ended_saves_a_checkpoint_for_the_next(setting, unbroken):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0", memory_limit=None
    ) as cluster:
        with ThreadPoolExecutor() as thread:
            killed = thread.submit(lambda: setting.dawdling_process().parent().terminate())
            fewlabel.study(setting.file, out=setting.out, scheduler=cluster.scheduler_address)
        killed.result()
    assert setting.steps(0) == setting.steps(1) == [0, 1, 2]
    assert setting.table() == unbroken


def test_each_worker_gets_a_gpu_and_its_share_of_the_cores(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    environments = worker_environments(3, gpus=2, threads=12)
    assert [environment["CUDA_VISIBLE_DEVICES"] for environment in environments] == ["4", "6", "4"]
    assert worker_environments(2, gpus=0, threads=12) == [{"OMP_NUM_THREADS": "6"}] * 2


def test_a_workers_standard_input_is_not_the_pipe_that_its_thread_waits_on():
    with WorkerPool([{}]) as processes:
        ((_, status),) = processes([partial(os.fstat, 0)])
    assert stat.S_ISCHR(status.st_mode)
