import numpy as np
import pytest

from fewlabel.model.weights_in_place import split

onnx = pytest.importorskip("onnx")

ARRAYS = {
    "large": np.random.default_rng(0).random((300, 400), np.float32),
    "small": np.ones((3, 4), np.float32),
    "kernel": np.ones((100, 100, 3, 3), np.float32),
    "integers": np.ones((300, 400), np.int32),
}


def model(inputs, stored):
    helper, tensors = onnx.helper, [onnx.numpy_helper.from_array(ARRAYS[name], name) for name in stored]
    inputs = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ARRAYS[name].shape) for name in inputs]
    node = helper.make_node("LeakyRelu", ["large"], ["y"], alpha=0.5)
    return helper.make_model(helper.make_graph([node], "graph", inputs, [], tensors), doc_string="kept")


def test_large_matrices_become_inputs_and_all_else_stays():
    content = model([], ARRAYS).SerializeToString()
    graph, matrices = split(memoryview(content))
    assert onnx.load_from_string(graph) == model(["large"], ["small", "kernel", "integers"])
    assert list(matrices) == ["large"]
    assert np.array_equal(matrices["large"], ARRAYS["large"])
    assert np.shares_memory(matrices["large"], np.frombuffer(content, np.uint8))


@pytest.mark.parametrize("length", [1, 5000, -1])
def test_a_file_that_is_cut_short_is_refused(length):
    with pytest.raises(ValueError, match="cut short"):
        split(memoryview(model([], ARRAYS).SerializeToString()[:length]))
