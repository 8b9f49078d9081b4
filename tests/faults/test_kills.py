import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="the script forks")
def test_train_grow_study_and_cache_building_end_alike_after_a_kill(tmp_path):
    script, out = Path(__file__).parents[2] / "benchmarks" / "kills.py", tmp_path / "trials.json"
    subprocess.run([sys.executable, script, "--kills", "5", "--seed", "1", "--out", out], check=False)
    trials = json.loads(out.read_text(encoding="utf-8"))
    assert [trial for trial in trials if trial["differing"]] == []
    assert sum(trial["kills"] for trial in trials) == 5
    compared = {trial["job"]: {Path(file).name for file in trial["compared"]} for trial in trials}
    assert compared.keys() == {"train", "teach", "grow", "study", "cache"}
    assert all("result.json" in files for files in compared.values())
    assert all("model.safetensors" in compared[job] for job in ("train", "teach", "grow"))
