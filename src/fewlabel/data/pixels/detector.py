"""The YuNet face detector, from whichever package the ``faces`` extra installed.

Its makers' ``yuface`` has the weights built in, and serves Python 3.11 on x86 Linux. Elsewhere
OpenCV runs the same network, with weights from the Hugging Face hub.
"""

import ctypes
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from importlib.util import find_spec

import numpy as np
from threadpoolctl import ThreadpoolController

from fewlabel.errors import FewlabelError, needing_extra
from fewlabel.runtime.clock import off_the_clock

_CONFIDENCE = 0.7
_YUFACE_BUFFER = 0x9000
_WEIGHTS = "opencv/face_detection_yunet", "face_detection_yunet_2023mar.onnx"

_detecting = threading.Lock()  # either detector has one buffer


def detect(pixels: np.ndarray) -> np.ndarray:
    """A row for each face in RGB ``pixels``: x, y, width, height, then x and y of the eyes, nose and mouth corners."""
    with _detecting:
        return load_detector()(np.ascontiguousarray(pixels[..., ::-1], np.uint8)).astype(np.float64)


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
    return "yuface" if sys.platform == "linux" and find_spec("yuface") else "opencv"


@cache
def load_detector() -> Callable[[np.ndarray], np.ndarray]:
    return _yuface_detector() if detector_name() == "yuface" else _opencv_detector()


def _yuface_detector() -> Callable[[np.ndarray], np.ndarray]:
    """Straight from its C++ library: ``yuface.detect`` loses 37 kB in each call."""
    library = ctypes.CDLL(str(files("yuface") / "libfacedetection.so.v0.0.3"))
    search = library._Z14facedetect_cnnPhS_iii
    search.argtypes = [ctypes.c_void_p] * 2 + [ctypes.c_int] * 3
    found = np.zeros(_YUFACE_BUFFER, np.uint8)  # a count, and for each face a per cent of confidence and 15 numbers

    def detect_with_yuface(bgr: np.ndarray) -> np.ndarray:
        height, width, _ = bgr.shape
        search(found.ctypes.data, bgr.ctypes.data, width, height, 3 * width)
        faces = found[4:].view(np.int16)[: 16 * found.view(np.int32)[0]].reshape(-1, 16)
        return faces[faces[:, 0] > 100 * _CONFIDENCE, 1:15]

    return detect_with_yuface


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
