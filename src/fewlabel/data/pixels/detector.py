"""The YuNet face detector, which OpenCV runs, with weights from the Hugging Face hub."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from fewlabel.errors import FewlabelError, needing_extra
from fewlabel.runtime.clock import off_the_clock

_CONFIDENCE = 0.7
_WEIGHTS = "opencv/face_detection_yunet", "face_detection_yunet_2023mar.onnx"

_detecting = threading.Lock()  # the detector has one buffer


def detect(pixels: np.ndarray) -> np.ndarray:
    """A row for each face in RGB ``pixels``: x, y, width, height, then x and y of the eyes, nose and mouth corners."""
    with _detecting:
        network = load_detector()
        network.setInputSize((pixels.shape[1], pixels.shape[0]))
        faces = network.detect(np.ascontiguousarray(pixels[..., ::-1], np.uint8))[1]
    return np.zeros((0, 14)) if faces is None else faces[:, :14].astype(np.float64)


@contextmanager
def on_one_core() -> Iterator[None]:
    """For a caller that keeps another core busy. OpenCV's threads would wait for that one after every layer."""
    import cv2

    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(threads)


@cache
def load_detector() -> Any:
    with needing_extra("faces", "--faces"):
        import cv2
    return cv2.FaceDetectorYN.create(_weights(), "", (320, 320), _CONFIDENCE)


def _weights() -> str:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        with off_the_clock():
            return hf_hub_download(*_WEIGHTS, local_files_only=isinstance(try_to_load_from_cache(*_WEIGHTS), str))
    except Exception as error:  # the hub's HTTP client has many unrelated exceptions
        raise FewlabelError(
            f"Cannot download the face detector {_WEIGHTS[0]} from huggingface.co: {error}. "
            "--faces needs to reach it once. Pictures that are already cropped to a face need no --faces."
        ) from error
