"""Writing a model as one ONNX file, from raw pixels to probabilities, and proving that it agrees with the model."""

import copy
import io
import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from fewlabel.errors import FewlabelError
from fewlabel.model.card import FORMAT
from fewlabel.model.classifier import Model
from fewlabel.model.familiarity import Familiarity, cues
from fewlabel.model.grey import luma
from fewlabel.model.onnx_runtime import CARD_KEY, CLASSES_KEY, INNER, INPUT, OUTPUT, OnnxModel
from fewlabel.model.outputs import made_up_images
from fewlabel.networks.devices import find_engine
from fewlabel.networks.student import round_kernels
from fewlabel.networks.trunk import Trunk
from fewlabel.runtime.files import replacing

if TYPE_CHECKING:
    import onnx

_OPSET = 18  # the first whose Resize smooths as Pillow does
_TOLERANCE = 2e-3  # in probability
_CHECKED = 5
_MOST_BYTES = 2**31 - 2**24  # of weights. Protobuf stops at 2 GiB, and the graph needs some of that.


class _PixelsToProbabilities(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.trunk, self.network, self.temperature = model.trunk, model.network, model.card.temperature
        self.grey = model.card.grey
        self.offsets = nn.Buffer(torch.from_numpy(model.card.offsets))
        self.familiarity = model.familiarity or Familiarity(None, flags_blank=False)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        pixels = pixels.permute(0, 3, 1, 2)
        pixels = torch.cat([luma(pixels)] * 3, 1) if self.grey else pixels
        x = self.trunk.normalised(pixels.clone())
        x = x if self.trunk.stages is None else self.trunk.stages(x)
        features = self.network.features(self.network.prepare(x))
        probabilities = ((self.network.classify(features) + self.offsets) / self.temperature).softmax(1)
        return probabilities, self.familiarity(pixels, cues(self.trunk, self.network, x, features)), features


def export_onnx(model: Model, out: Path, halved: bool = False) -> float:
    """Returns the largest difference in probability that the check found.

    ``halved`` is for the pretrained student, whose kernels are stored in float16. It still computes in float32.
    """
    import onnx

    weights = [*model.trunk.state_dict().values(), *model.network.state_dict().values()]
    if (size := 4 * sum(tensor.numel() for tensor in weights)) > _MOST_BYTES:
        raise FewlabelError(
            f"This model has {size / 1e9:.1f} GB of weights, and one ONNX file holds 2.1 GB at most. Use "
            "'export --small', or train with a smaller --backbone."
        )
    model, side = _in_float32(model), model.card.side
    if halved:
        round_kernels(model.network)
    with _quietly():
        program = torch.onnx.export(
            _PixelsToProbabilities(model).eval(),
            (torch.zeros(2, side, side, 3),),
            input_names=["stored_pixels"],
            output_names=[OUTPUT, *INNER],
            dynamic_shapes=({0: "batch"},),
            opset_version=_OPSET,
            verbose=False,
        )
    assert program is not None
    graph = program.model_proto
    _accept_any_size(graph.graph, side)
    if halved:
        _halve_kernels(graph.graph)
    for part in *graph.graph.node, *graph.graph.value_info, *graph.graph.initializer, *graph.graph.output, graph.graph:
        part.ClearField("metadata_props")  # the exporter's stack traces name folders of this machine
    # Programs unpack the file's one output. So the others stay inner values, and a reader adds those that it wants.
    graph.graph.value_info.extend(graph.graph.output[1:])
    del graph.graph.output[1:]
    onnx.helper.set_model_props(graph, {CARD_KEY: model.card.model_dump_json(), CLASSES_KEY: json.dumps(model.classes)})
    with replacing(out) as temporary:
        temporary.write_bytes(graph.SerializeToString())
        return _check(model, OnnxModel(temporary))


def _in_float32(model: Model) -> Model:
    """A copy on the CPU. ONNX runtimes have few 16-bit kernels."""
    engine, stages = find_engine("cpu", "float32"), copy.deepcopy(model.trunk.stages)
    network = copy.deepcopy(model.network).cpu()
    network.engine = engine
    familiarity = copy.deepcopy(model.familiarity).cpu() if model.familiarity else None
    card = model.card.model_copy(update={"precision": "float32", "format": FORMAT})
    return Model(card, Trunk(card.architecture, stages, engine), network, familiarity=familiarity)


def _accept_any_size(graph: "onnx.GraphProto", side: int) -> None:
    """Put the stretch to the stored side in front, so that the file takes uint8 RGB pictures as they are."""
    from onnx import TensorProto, helper, numpy_helper

    constants = {"stored_side": np.array([side, side]), "black": np.float32(0), "white": np.float32(255)}
    graph.initializer.extend(numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items())
    pillow_bicubic: dict[str, Any] = {"mode": "cubic", "cubic_coeff_a": -0.5, "antialias": 1, "exclude_outside": 1}
    nodes = [
        helper.make_node("Cast", [INPUT], ["given_pixels"], to=TensorProto.FLOAT),
        helper.make_node(
            "Resize", ["given_pixels", "", "", "stored_side"], ["stretched"], axes=[1, 2], **pillow_bicubic
        ),
        helper.make_node("Clip", ["stretched", "black", "white"], [graph.input[0].name]),
    ]
    for node in reversed(nodes):
        graph.node.insert(0, node)
    graph.input[0].CopyFrom(helper.make_tensor_value_info(INPUT, TensorProto.UINT8, ["batch", "height", "width", 3]))


def _halve_kernels(graph: "onnx.GraphProto") -> None:
    """Store those that lose nothing by it in float16. A runtime widens them once, when it loads the file."""
    from onnx import TensorProto, helper, numpy_helper

    for stored in graph.initializer:
        values, name = numpy_helper.to_array(stored), stored.name
        if values.ndim == 4 and values.dtype == np.float32 and (values.astype(np.float16) == values).all():
            stored.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}_halved"))
            graph.node.insert(0, helper.make_node("Cast", [stored.name], [name], to=TensorProto.FLOAT))


def _check(model: Model, exported: OnnxModel) -> float:
    """A wrong graph is wrong on made-up pictures too."""
    images = made_up_images(_CHECKED, model.card.side)
    found, expected = exported.outputs(images), model.outputs(images)
    difference = float(np.abs(found.probabilities - expected.probabilities).max())
    if difference <= _TOLERANCE and not np.allclose(found.strangeness, expected.strangeness, rtol=0.01, atol=0.02):
        raise FewlabelError("The ONNX file flags other images than the model does, so it was not written.")
    if not difference <= _TOLERANCE:
        raise FewlabelError(
            f"The ONNX file differs from the model by {difference:.4f} in probability, so it was not written. "
            "This backbone does not export faithfully; 'export --small' does not depend on it."
        )
    return difference


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of much that does not concern our graphs, and the result is checked anyway."""
    disabled = logging.root.manager.disable
    logging.disable(max(disabled, logging.WARNING))
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            yield
    except torch.onnx.OnnxExporterError as error:
        raise FewlabelError(f"This network cannot be written as ONNX: {str(error.__cause__ or error)[:300]}") from error
    finally:
        logging.disable(disabled)
