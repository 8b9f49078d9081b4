"""Whole commands on a GPU, in its default precision."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from growing.conftest import World
from safetensors.torch import save_file
from shapes import CLASSES, shapes

import fewlabel

HERE = Path(__file__).parent


def weights_folder(folder, name):
    torch.manual_seed(0)
    save_file(timm.create_model(name).state_dict(), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"architecture": name}))
    return str(folder)


@pytest.mark.parametrize(
    ("backbone", "tune"),
    [("tiny", "scratch"), ("test_resnet", "all"), *[("test_vit", tune) for tune in ("head", "last:2", "all")]],
)
@pytest.mark.parametrize("dtype", ["auto", "float16"])
def test_a_model_that_a_gpu_trained_predicts_alike_on_a_cpu(backbone, tune, dtype, tmp_path, tmp_path_factory, capsys):
    if backbone != "tiny":
        backbone = weights_folder(tmp_path_factory.mktemp("weights"), backbone)
    options = {"backbone": backbone, "tune": tune, "size": 32, "steps": 100, "batch_size": 8, "learning_rate": 0.003}
    options["dtype"] = dtype
    result = fewlabel.train(
        shapes(60), labels_per_class=30, test=shapes(20, 1), method="fixmatch", out=tmp_path / "run", **options
    )
    assert "cannot be recorded" not in capsys.readouterr().err
    assert result["test"]["accuracy"] > (0.9 if tune == "scratch" else 0.4)
    on_gpu, on_cpu = (
        np.array([[row[f"p_{name}"] for name in CLASSES] for row in rows])
        for rows in (fewlabel.predict(tmp_path / "run", shapes(20, 1)[0], device=device) for device in ("cuda", "cpu"))
    )
    assert np.abs(on_gpu - on_cpu).mean() < 0.03


def test_running_out_of_memory_outside_a_step_is_named(tmp_path):
    fewlabel.train(shapes(4), out=tmp_path / "run", backbone="tiny", size=224, steps=2, device="cpu")
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-6)
    try:
        with pytest.raises(fewlabel.FewlabelError, match="memory"):
            fewlabel.predict(tmp_path / "run", shapes(4)[0], device="cuda")
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def test_labels_grow(tmp_path):
    world = World(tmp_path)
    world.grow(tmp_path / "run", device="cuda", answer=world.person)
    right = world.added_right(tmp_path / "run")
    assert len(right) > 100
    assert right.mean() > 0.8


@pytest.mark.skipif(sys.platform == "win32", reason="the launcher hands a socket to torch by its descriptor")
def test_two_ranks_with_graphs_match_one_process(tmp_path):
    command = [sys.executable, HERE.parent / "training" / "local_torchrun.py", HERE / "on_gpu_ranks.py", tmp_path]
    paths = os.pathsep.join([str(HERE.parent), *filter(None, [os.environ.get("PYTHONPATH")])])
    environment = os.environ | {"PYTHONPATH": paths, "NCCL_SOCKET_IFNAME": "lo"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    first, second = (torch.load(tmp_path / f"{rank}.pt", "cpu") for rank in range(2))
    torch.testing.assert_close(first["together"], second["together"], rtol=0, atol=0)
    torch.testing.assert_close(first["together"], first["alone"], rtol=0, atol=1e-4)
