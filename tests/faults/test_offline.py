import re
import sys

import huggingface_hub.constants
import pytest
import timm
from faults.machine import no_network
from safetensors.torch import save_file

import fewlabel
from fewlabel import FewlabelError

BACKBONE = "test_resnet.r160_in1k"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """An empty cache of weights, and no way to fill it."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with no_network():
        yield tmp_path / "hub"


def test_without_weights_the_ways_out_are_named_and_with_them_no_network_is_needed(job, hub):
    options = {"backbone": BACKBONE, "size": 32, "tune": "head", "scores_only": False}
    with pytest.raises(FewlabelError, match=r"Could not download.*--tune scratch"):
        job.train(**options)

    repository, commit = hub / f"models--timm--{BACKBONE}", "0" * 40
    for folder in repository / "refs", repository / "snapshots" / commit:
        folder.mkdir(parents=True, exist_ok=True)
    (repository / "refs" / "main").write_text(commit)
    save_file(timm.create_model(BACKBONE).state_dict(), weights := folder / "model.safetensors")
    result, _ = job.train(**options)

    weights.unlink()  # a model stands alone
    assert fewlabel.evaluate(job.out, job.options["test"])["accuracy"] == result["test"]["accuracy"]


@pytest.mark.parametrize(
    ("extra", "module", "use"),
    [
        ("onnx", "onnxruntime", lambda job: fewlabel.export(job.out, out=job.root / "model.onnx")),
        (
            "dask",
            "distributed",
            lambda job: fewlabel.study(job.options, labelled=job.labelled, out=job.out, scheduler="none.json"),
        ),
    ],
)
def test_a_missing_extra_names_a_command_that_works_from_any_folder(job, monkeypatch, extra, module, use):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(FewlabelError, match=re.escape(f'{sys.executable} -m pip install "fewlabel[{extra}]"')):
        use(job)
