import logging
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import fewlabel
from fewlabel.data import inputs
from fewlabel.data.pixels.pictures import resized

PAGE = (Path(__file__).parents[2] / "docs" / "python.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
(WEBCAM,) = (block for block in BLOCKS if "cv2" in block)


def test_the_examples_run_and_learn(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    names = {}
    with caplog.at_level(logging.INFO, "fewlabel"):  # which puts the level back
        exec("\n".join(block for block in BLOCKS if block != WEBCAM), names)
    assert min(names["scores"]["accuracy"], names["accuracy"]) > 0.5
    assert (
        sum(row["label"] == str(label) for row, label in zip(names["rows"], names["labels"][1500:], strict=True)) > 150
    )
    assert names["probabilities"].shape == (297, 10)
    assert fewlabel.load("digits-model").classes == names["model"].classes


def test_the_webcam_loop_prints_each_face_in_rgb(monkeypatch, capsys):
    frames, seen = iter([np.full((20, 30, 3), (level, 0, 9), np.uint8) for level in (200, 0, 100)]), []

    def faces(raw, side, *_):  # stands in for the detector
        seen.append(raw[0, 0].tolist())
        return [((1, 2, 16, 17), resized(raw[None], side)[0])] if raw[0, 0, 2] else []

    camera = SimpleNamespace(read=lambda: (True, next(frames, None)))
    monkeypatch.setitem(sys.modules, "cv2", SimpleNamespace(VideoCapture=lambda _: camera))
    monkeypatch.setattr(inputs, "all_faces", faces)
    monkeypatch.chdir(Path(__file__).parents[1] / "fixtures" / "format-1")
    exec(WEBCAM, {"fewlabel": fewlabel})
    assert seen == [[9, 0, 200], [9, 0, 0], [9, 0, 100]]
    assert re.fullmatch(r"(\w+ [\d.]+ 1 2 16 17\n){2}", capsys.readouterr().out)
