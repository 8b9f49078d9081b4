"""Several commands on one cache or one folder."""

import os
import shutil
import subprocess
import sys

import psutil
import pytest
from faults.machine import outcome, watching

import fewlabel
from fewlabel import FewlabelError
from fewlabel.data.readers.published import downloads
from fewlabel.runtime.cache_files import PARTS, cached_files, trim

# Imports once, and then starts a process for each folder at the same moment.
TOGETHER = """
import multiprocessing, sys, torch._dynamo, fewlabel, fewlabel.runs.session, fewlabel.reports

def train(out):
    barrier.wait()
    try:
        fewlabel.train(config=sys.argv[1], out=out)
    except fewlabel.FewlabelError as error:
        print(error, flush=True)

forking = multiprocessing.get_context("fork")
barrier = forking.Barrier(len(sys.argv[2:]))
runs = [forking.Process(target=train, args=[out]) for out in sys.argv[2:]]
[run.start() for run in runs], [run.join() for run in runs]
sys.exit(any(run.exitcode for run in runs))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the script forks")
def test_runs_share_a_cold_cache_and_only_one_gets_a_folder(job):
    whole = job.train("whole")
    shutil.rmtree(job.cache)
    command = [sys.executable, "-c", TOGETHER, "whole/settings.toml", "one", "two", "two"]
    printed = subprocess.check_output(command, cwd=job.root, text=True)
    assert printed in ("Another fewlabel is running in two. Wait for it, or choose another --out.\n", "")  # or in turn
    assert outcome(job.root / "one") == outcome(job.root / "two") == whole


def test_a_run_survives_another_that_keeps_trimming_the_cache(job):
    def trimming(event, arguments):
        if event == "os.rename" and "features" in str(arguments[1]):
            trim(0)

    whole = job.train("whole")
    shutil.rmtree(job.cache)
    with watching(trimming):
        assert job.train() == whole


def test_what_a_kill_left_in_the_cache_goes_once_it_is_old(job):
    job.train()
    old, new = (cached_files("features")[0].path.with_name(f".{digit * 12}.partial.npy") for digit in "01")
    old.touch(), new.touch()
    os.utime(old, (1, 1))
    job.train()
    assert (old.exists(), new.exists()) == (False, True)


def test_check_keeps_to_the_limit_too(job, monkeypatch):
    monkeypatch.setenv("FEWLABEL_CACHE_LIMIT", "0")
    assert fewlabel.check(job.labelled)["counts"]["labelled"] == 12
    assert os.name == "nt" or not any(map(cached_files, PARTS))


def test_a_cache_of_more_files_than_a_process_may_open_at_first(job):
    resource = pytest.importorskip("resource")
    whole = job.train("whole")
    segment = cached_files("images")[0].path
    for number in range(300):
        shutil.copy(segment, segment.with_name(f"{segment.name.partition('-')[0]}-{number:032x}.images"))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        assert job.train() == whole
        assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] == 256
        assert psutil.Process().num_fds() < 256
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_clearing_a_downloaded_data_set_spares_what_else_lies_in_its_folder(job, monkeypatch):
    folder = job.cache / "datasets" / "svhn"
    folder.mkdir(parents=True)
    (folder / "before.txt").write_text("mine")
    monkeypatch.setitem(downloads.NAMES, "svhn", lambda folder: shutil.copytree(job.labelled, f"{folder}/train"))
    downloads.download("svhn")
    (folder / "after.txt").write_text("mine")
    assert fewlabel.cache("show")["parts"]["datasets"] == fewlabel.cache("clear")["freed"] > 0
    assert {path.name for path in folder.iterdir()} == {"before.txt", "after.txt"}
    with pytest.raises(FewlabelError, match="holds nothing"):
        fewlabel.cache("clear", "svhn")
