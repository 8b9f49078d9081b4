"""An ONNX file's large matrices as arrays that stay in the file.

onnxruntime would parse them into fresh memory, which takes longer than all else in a prediction of one image. No
protobuf library leaves a field where it lies, so the three levels of messages around the weights are read here.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

# Field numbers from onnx.proto.
_GRAPH, _INITIALIZER, _INPUT = 7, 5, 11
_DIMS, _DATA_TYPE, _NAME, _RAW_DATA = 1, 2, 8, 9
_FLOAT = 1
_LARGE = 1 << 18  # bytes

Field = tuple[int, Any]
"""A number, and an integer or bytes."""


def split(model: memoryview) -> tuple[bytes, dict[str, np.ndarray]]:
    """The model with inputs in place of its large matrices, and those by name. A damaged one raises an error."""
    matrices: dict[str, np.ndarray] = {}

    def as_input(tensor: memoryview) -> Field:
        fields, dims = dict(_fields(tensor)), [value for number, value in _fields(tensor) if number == _DIMS]
        if fields.get(_DATA_TYPE) != _FLOAT or len(dims) != 2 or len(fields.get(_RAW_DATA, b"")) < _LARGE:
            return _INITIALIZER, tensor
        matrices[str(fields[_NAME], "utf-8")] = np.frombuffer(fields[_RAW_DATA], "<f4").reshape(dims)
        shape = _message((1, _message([(1, length)])) for length in dims)
        kind = _message([(1, _message([(1, _FLOAT), (2, shape)]))])
        return _INPUT, _message([(1, fields[_NAME]), (2, kind)])  # a ValueInfoProto

    def lighter(graph: memoryview) -> Field:
        return _GRAPH, _message(as_input(field[1]) if field[0] == _INITIALIZER else field for field in _fields(graph))

    return _message(lighter(field[1]) if field[0] == _GRAPH else field for field in _fields(model)), matrices


def _fields(message: memoryview) -> Iterator[Field]:
    at = 0
    while at < len(message):
        tag, at = _read_integer(message, at)
        value, at = _read_integer(message, at)
        if tag & 7 == 0:
            yield tag >> 3, value
        elif tag & 7 == 2 and at + value <= len(message):
            yield tag >> 3, message[at : (at := at + value)]
        else:
            raise ValueError("a field is cut short, or of an unknown kind")


def _read_integer(message: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(message[at : at + 10]):
        value |= (byte & 127) << 7 * count
        if byte < 128:
            return value, at + count + 1
    raise ValueError("a number is cut short")


def _message(fields: Iterable[Field]) -> bytes:
    return b"".join(
        _integer(n << 3) + _integer(v) if isinstance(v, int) else _integer(n << 3 | 2) + _integer(len(v)) + v
        for n, v in fields
    )


def _integer(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _integer(value >> 7)
