"""The YuNet face detector, from whichever package the ``faces`` extra installed.

Its makers' ``yuface`` has the weights built in, but wheels only for Python 3.11 on x86 Linux and Windows. Elsewhere
OpenCV runs the same network, with weights from the Hugging Face hub.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec

import numpy as np
from threadpoolctl import ThreadpoolController

from fewlabel.errors import FewlabelError, needing_extra
from fewlabel.runtime.clock import off_the_clock

_CONFIDENCE = 0.7
_WEIGHTS = "opencv/face_detection_yunet", "face_detection_yunet_2023mar.onnx"

_detecting = threading.Lock()  # either detector has one buffer


def detect(pixels: np.ndarray) -> np.ndarray:
    """A row for each face in RGB ``pixels``: x, y, width, height, then x and y of the eyes, nose and mouth corners."""
    with _detecting:
        return load_detector()(np.ascontiguousarray(pixels[..., ::-1])).astype(np.float64)


@contextmanager
def on_one_core() -> Iterator[None]:
    """For a caller that keeps another core busy. yuface's threads would wait for that one after every layer."""
    with _openmp().limit(limits=1):
        yield


@cache
def _openmp() -> ThreadpoolController:
    detect(np.zeros((32, 32, 3), np.uint8))  # which loads the detector's libraries
    return ThreadpoolController().select(user_api="openmp")


def detector_name() -> str:
    return "yuface" if find_spec("yuface") else "opencv"


@cache
def load_detector() -> Callable[[np.ndarray], np.ndarray]:
    return _detect_with_yuface if detector_name() == "yuface" else _opencv_detector()


def _detect_with_yuface(bgr: np.ndarray) -> np.ndarray:
    import yuface

    _, boxes, landmarks = yuface.detect(bgr, _CONFIDENCE)
    return np.hstack([boxes, landmarks[:, :10]]).astype(np.int16)  # a point past the edge is negative


def _opencv_detector() -> Callable[[np.ndarray], np.ndarray]:
    with needing_extra("faces", "--faces"):
        import cv2
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        with off_the_clock():
            weights = hf_hub_download(*_WEIGHTS, local_files_only=isinstance(try_to_load_from_cache(*_WEIGHTS), str))
    except Exception as error:  # the hub's HTTP client has many unrelated exceptions
        raise FewlabelError(
            f"Cannot download the face detector {_WEIGHTS[0]} from huggingface.co: {error}. "
            "--faces needs to reach it once. Pictures that are already cropped to a face need no --faces."
        ) from error
    network = cv2.FaceDetectorYN.create(weights, "", (320, 320), _CONFIDENCE)

    def detect_with_opencv(bgr: np.ndarray) -> np.ndarray:
        network.setInputSize((bgr.shape[1], bgr.shape[0]))
        faces = network.detect(bgr)[1]
        return np.zeros((0, 14)) if faces is None else faces[:, :14]

    return detect_with_opencv
