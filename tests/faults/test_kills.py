import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="the script forks")
def test_train_grow_study_and_cache_building_end_alike_after_a_kill():
    script = Path(__file__).parents[2] / "benchmarks" / "kills.py"
    printed = subprocess.check_output([sys.executable, script, "--kills", "5", "--seed", "1"], text=True)
    assert "5 kills" in printed
    assert "; 0 results differ" in printed
