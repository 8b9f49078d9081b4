import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from shapes import CLASSES, QUICK, shapes, write_shapes

import fewlabel
from fewlabel import FewlabelError
from fewlabel.model import onnx_export

pytest.importorskip("onnxscript")
if find_spec("onnxruntime") is None:  # it is left for fewlabel to import, which turns its usage reports off
    pytest.skip("needs onnxruntime", allow_module_level=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("export")
    train, test = write_shapes(root / "train", 60), write_shapes(root / "test", 10, seed=1)
    options = QUICK | {"tune": "head", "size": 24, "steps": 100, "batch_size": 32}
    fewlabel.train(train, test=test, labels_per_class=15, out=root / "run", **options)
    fewlabel.export(root / "run", out=root / "model.onnx")
    return root


def table(rows):
    return np.array([[row[f"p_{name}"] for name in CLASSES] for row in rows])


def test_the_file_predicts_as_the_run_does_in_any_batch(folder):
    exported, original = (fewlabel.predict(folder / model, folder / "test") for model in ("model.onnx", "run"))
    assert table(exported) == pytest.approx(table(original), abs=2e-3)
    assert fewlabel.predict(folder / "model.onnx", exported[7]["path"]) == [exported[7]]
    scores = [fewlabel.evaluate(folder / model, folder / "test") for model in ("model.onnx", "run")]
    assert scores[0]["confusion"] == scores[1]["confusion"]


def test_a_model_too_large_for_one_file_is_refused_before_the_work(folder, monkeypatch):
    monkeypatch.setattr(onnx_export, "_MOST_BYTES", 1000)
    monkeypatch.delattr("torch.onnx.export")
    with pytest.raises(FewlabelError, match=r"GB at most.*--small"):
        fewlabel.export(folder / "run", out=folder / "large.onnx")
    assert not (folder / "large.onnx").exists()


def test_the_file_names_no_folder_of_this_machine(folder):
    content = (folder / "model.onnx").read_bytes()
    assert b"site-packages" not in content
    assert str(Path(fewlabel.__file__).parent).encode() not in content


def test_predicting_from_it_imports_no_torch_and_turns_the_runtimes_usage_reports_off(folder):
    script = (
        "import os, sys, fewlabel; name, seen = 'ORT_DISABLE_TELEMETRY', set();"
        "sys.addaudithook(lambda event, given: event == 'import' and given[0].endswith('onnxruntime_pybind11_state')"
        " and seen.add(os.getenv(name)));"
        "fewlabel.predict('model.onnx', 'test'); print('torch' in sys.modules, *seen, name in os.environ)"
    )
    environment = {key: value for key, value in os.environ.items() if key != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", script], cwd=folder, env=environment).split() == [
        b"False",
        b"1",
        b"False",
    ]


def test_a_file_cannot_take_its_weights_from_another(folder, tmp_path, monkeypatch):
    import onnx

    monkeypatch.chdir(tmp_path)
    onnx.save(onnx.load(folder / "model.onnx"), "split.onnx", save_as_external_data=True, location="weights")
    with pytest.raises(FewlabelError, match="damaged"):
        fewlabel.predict("split.onnx", folder / "test")


def test_the_documented_example_takes_a_picture_of_any_size(folder, monkeypatch):
    monkeypatch.chdir(folder)
    Image.fromarray(shapes(1, seed=3)[0][2]).resize((70, 45), Image.Resampling.BICUBIC).save("face.png")
    page = (Path(__file__).parents[2] / "docs" / "export.md").read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    expected = fewlabel.predict("run", "face.png")
    assert names["label"] == expected[0]["label"]
    assert names["probabilities"] == pytest.approx(table(expected), abs=0.02)
    assert (names["strangeness"] > 0).tolist() == [bool(expected[0]["problem"])]


def test_a_file_that_disagrees_with_the_model_is_not_written(folder, tmp_path, monkeypatch):
    forward = onnx_export._PixelsToProbabilities.forward

    def flipped(self, pixels):
        probabilities, *others = forward(self, pixels)
        return probabilities.flip(1), *others

    monkeypatch.setattr(onnx_export._PixelsToProbabilities, "forward", flipped)
    with pytest.raises(FewlabelError, match="differs from the model"):
        fewlabel.export(folder / "run", out=tmp_path / "wrong.onnx")
    assert not list(tmp_path.iterdir())


def test_the_small_model_learns_from_the_run(folder, tmp_path):
    figures = fewlabel.export(folder / "run", small=True, steps=50, batch_size=4, out=tmp_path / "small.onnx")
    assert figures["bytes"] < 5e6
    assert fewlabel.evaluate(tmp_path / "small.onnx", folder / "test")["accuracy"] > 0.8


def test_other_files_are_refused(folder, tmp_path):
    (tmp_path / "mine.onnx").write_bytes(b"someone's work")
    with pytest.raises(FewlabelError, match="not as fewlabel wrote it"):
        fewlabel.export(folder / "run", out=tmp_path / "mine.onnx")
    with pytest.raises(FewlabelError, match="no ONNX file"):
        fewlabel.predict(tmp_path / "mine.onnx", folder / "test")
