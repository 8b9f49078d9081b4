"""These tests need a CUDA device, and neither data nor a network."""

import pytest
import torch


@pytest.fixture(autouse=True)
def _cuda():
    if not torch.cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture
def exact():
    """Convolutions in full float32, so that results can be compared closely."""
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        yield
