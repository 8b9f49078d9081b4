"""Running out of memory ends in one message that says so."""

import errno
import subprocess
import sys
from unittest import mock

import pytest
import torch

from fewlabel.errors import FewlabelError, naming_memory, out_of_memory


@pytest.mark.parametrize(
    ("error", "who"),
    [
        (MemoryError(), "This machine"),
        (OSError(errno.ENOMEM, "Cannot allocate memory"), "This machine"),
        (ImportError("libtorch_cpu.so: failed to map segment from shared object"), "This machine"),
        (torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 MiB"), "The GPU"),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"), "The GPU"),
        (RuntimeError("MPS backend out of memory (MPS allocated: 8.89 GB"), "The GPU"),
    ],
)
def test_a_lack_of_memory_is_named_whatever_it_was_taken_for(error, who):
    with pytest.raises(FewlabelError, match=f"^{who} has too little free memory"), naming_memory(), naming_memory():
        raise FewlabelError("The model is damaged.") from error


def test_torchs_own_words_are_known():
    with pytest.raises(FewlabelError, match="too little free memory"), naming_memory():
        torch.empty(2**58, dtype=torch.uint8)


def test_a_mute_failure_counts_only_when_no_memory_is_left():
    error = SystemError("error return without exception set")
    assert not out_of_memory(error)
    with mock.patch("mmap.mmap", side_effect=OSError(errno.ENOMEM, "Cannot allocate memory")):
        assert out_of_memory(error)


def test_a_files_name_is_no_lack_of_memory():
    assert not out_of_memory(FewlabelError("out of memory.png is damaged"))
    assert not out_of_memory(FileNotFoundError(errno.ENOENT, "No such file", "out of memory.png"))


LIMITED = """
import resource, psutil
import fewlabel.runs.run, fewlabel.cli
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + (1 << 30),) * 2)
fewlabel.cli.main()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
def test_a_command_under_a_memory_limit_ends_in_one_message(job):
    options = "--backbone", "tiny", "--size", "1024", "--batch-size", "512", "--steps", "2", "--device", "cpu"
    command = [sys.executable, "-c", LIMITED, "train", job.labelled, "--out", job.out, *options]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (ended.returncode, "Traceback" in ended.stderr) == (2, False)
    assert ended.stderr.splitlines()[-1].startswith("Error: This machine has too little free memory")


def test_a_function_names_memory_as_the_command_does(job):
    no_room = mock.patch("fewlabel.runs.request.list_sources", side_effect=MemoryError)
    with no_room, pytest.raises(FewlabelError, match="too little free memory"):
        job.train()
