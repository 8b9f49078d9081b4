"""A model that stays in memory, and the messages of the library."""

import logging
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from shapes import CLASSES, shapes

import fewlabel
from fewlabel.data.inputs import open_images
from fewlabel.data.settings import DataSettings
from fewlabel.model.batching import Batching
from fewlabel.model.frames import open_frame
from fewlabel.model.outputs import as_images
from fewlabel.model.storage import load_model

FIXTURES = Path(__file__).parents[1] / "fixtures"
RUN, POOL = FIXTURES / "format-1" / "run", FIXTURES / "format-1" / "pool"
IMAGES = shapes(250, 5)[0]


@pytest.fixture(scope="module", params=["saved", "exported"])
def model(request, tmp_path_factory):
    """Its files are gone once it is loaded."""
    path = shutil.copytree(RUN, tmp_path_factory.mktemp("loaded") / "run")
    if request.param == "exported":
        pytest.importorskip("onnxscript")
        fewlabel.export(path, out=path / "model.onnx")
    loaded = fewlabel.load(path / "model.onnx" if request.param == "exported" else path)
    shutil.rmtree(path)
    return loaded


def test_it_gives_the_rows_of_predict_and_prints_nothing(model, capfd):
    rows, probabilities = model.predict(POOL), model.predict_proba(POOL)
    assert tuple(capfd.readouterr()) == ("", "")
    assert model.classes == CLASSES
    assert rows == [pytest.approx(row, abs=0.02) for row in fewlabel.predict(RUN, POOL)]
    assert [[row[f"p_{name}"] for name in CLASSES] for row in rows] == probabilities.round(6).tolist()
    assert model.embed(IMAGES[:5]) == pytest.approx(load_model(RUN).embeddings(as_images(IMAGES[:5])), abs=0.1)


def test_a_result_is_the_same_in_any_company_and_from_any_thread(model):
    together, features = model.predict_proba(IMAGES), model.embed(IMAGES)
    parts = [slice(start, start + count) for count in (1, 2, 7, 33, 130) for start in (0, 301, 620)]
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda part: (model.predict_proba(IMAGES[part]), model.embed(IMAGES[part])), parts)
    for part, (probabilities, embedded) in zip(parts, found, strict=True):
        assert (probabilities == together[part]).all()
        assert (embedded == features[part]).all()


def test_rows_stay_in_step_with_the_images(model, tmp_path):
    paths = [POOL / "0.png", tmp_path / "gone.png", POOL / "1.png", POOL / "0.png"]
    probabilities = model.predict_proba(paths)
    assert np.isnan(probabilities).all(1).tolist() == np.isnan(model.embed(paths)).all(1).tolist() == [0, 1, 0, 0]
    assert (probabilities[[0, 3]] == model.predict_proba(paths[0])).all()
    assert [row["problem"] for row in model.predict(paths)] == [None, "file not found", None, None]


def test_one_frame_is_not_padded_to_a_batch():
    model, rows = fewlabel.load(RUN), []
    with torch.nn.modules.module.register_module_forward_pre_hook(lambda _, given: rows.append(given[0].shape)):
        model.predict(IMAGES[0])
    assert {shape[0] for shape in rows if len(shape) == 4} in ({1}, {2}, {1, 2})


def test_kernels_that_round_by_the_batch_change_no_result():
    model = load_model(RUN)
    model.network.tail.register_forward_hook(lambda _, given, output: output.float() + 1e-3 * len(output))
    batching, images = Batching(model), as_images(IMAGES[:140])
    assert (batching.outputs(images).probabilities[3] == batching.outputs(images[[3]]).probabilities).all()


WIDE = np.random.default_rng(0).integers(0, 256, (30, 50, 3), np.uint8)


@pytest.mark.parametrize(
    "frame", [WIDE, WIDE[..., ::-1], WIDE[..., 0], WIDE[None], WIDE[None, ..., 0], [WIDE], Image.fromarray(WIDE)]
)
def test_a_frame_is_read_as_any_source_is(frame):
    (quick,), (usual,) = open_frame(frame, 16, False).chunks(8), open_images(frame, DataSettings(), 16).chunks(8)
    assert (quick.keys, quick.images.hashes.tolist()) == (usual.keys, usual.images.hashes.tolist())


@pytest.mark.parametrize("other", [WIDE / 255, WIDE.transpose(2, 0, 1), WIDE[:0], [WIDE, WIDE], [], "a.png"])
def test_anything_else_takes_the_usual_way(other):
    assert open_frame(other, 16, False) is None


def test_an_older_file_says_why_it_cannot_embed():
    pytest.importorskip("onnxruntime")
    with pytest.raises(fewlabel.FewlabelError, match="Export it again"):
        fewlabel.load(FIXTURES / "format-1-defaults" / "student.onnx").embed(IMAGES[0])


def test_messages_are_logged_and_can_be_silenced(caplog, capfd):
    fewlabel.predict(RUN, POOL)
    assert [(record.name, record.levelname) for record in caplog.records] == [("fewlabel", "INFO")]
    assert capfd.readouterr().err == caplog.messages[0] + "\n"
    with caplog.at_level(logging.WARNING, "fewlabel"):
        fewlabel.predict(RUN, POOL)
    assert tuple(capfd.readouterr()) == ("", "")


@pytest.mark.parametrize(
    ("setup", "expected"),
    [
        ("logging.basicConfig(format='ours %(message)s')", "ours 5%\n"),
        ("logging.getLogger('fewlabel').setLevel(30)", ""),
    ],
)
def test_a_programs_own_logging_decides(setup, expected):
    program = f"import logging; {setup}; from fewlabel.runtime.progress import say; say('5%')"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr == expected
