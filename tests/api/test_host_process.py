"""A call from Python leaves the caller's process as it found it."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path
from unittest import mock

import pytest
import torch
from shapes import write_shapes

from fewlabel.networks.backbones import build_stages, describe, reinitialise
from fewlabel.runtime import clock

HERE = Path(__file__).parent


@pytest.mark.skipif(os.name == "nt", reason="the program sets a limit on open files")
def test_no_verb_changes_a_setting_of_the_process(tmp_path):
    write_shapes(tmp_path / "labelled", 6)
    write_shapes(tmp_path / "pool", 6, seed=1, loose=True)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(HERE.parent), *sys.path])}
    output = subprocess.check_output([sys.executable, HERE / "host_program.py"], cwd=tmp_path, env=environment)
    assert json.loads(output) == []


def test_drawing_weights_reseeds_no_gpu():
    with mock.patch.object(torch.cuda, "manual_seed_all") as reseed:
        reinitialise(torch.nn.Sequential(*build_stages(describe("tiny", 16, 16), seed=1)), 2)
    assert reseed.call_count == 0


def test_a_download_stops_only_the_clocks_of_its_own_thread(monkeypatch):
    monkeypatch.setattr(clock, "time", mock.Mock(**{"monotonic.return_value": 0}))
    clocks = [clock.Clock()]
    other = threading.Thread(target=lambda: clocks.append(clock.Clock()))
    other.start()
    other.join()
    with clock.off_the_clock():
        clock.time.monotonic.return_value = 60
    clocks.append(clock.Clock())
    clock.time.monotonic.return_value = 61
    assert [each.seconds for each in clocks] == [1, 61, 1]
