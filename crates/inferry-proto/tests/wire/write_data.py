"""Writes data/ with the Python onnx package, so that the tests read bytes from ONNX's own code."""

from pathlib import Path

import numpy as np
from onnx import MapProto, ModelProto, OptionalProto, SequenceProto, TensorProto, helper, numpy_helper

DATA = Path(__file__).parent / "data"


def model() -> ModelProto:
    """A model with a sparse input, a sparse initializer, a subgraph and a function."""
    weights = numpy_helper.from_array(np.array([1.0, -2.0], np.float32), "weights")
    sparse = helper.make_sparse_tensor(
        helper.make_tensor("sparse", TensorProto.FLOAT, [1], [7.0]),
        helper.make_tensor("", TensorProto.INT64, [1], [3]),
        [2, 2],
    )
    body = helper.make_graph([], "body", [], [])
    node = helper.make_node("Op", ["x", ""], ["y"], domain="local", axes=[-1, 2], body=body)
    x = helper.make_sparse_tensor_value_info("x", TensorProto.FLOAT, ["batch", 3, None])
    graph = helper.make_graph([node], "main", [x], [], [weights], sparse_initializer=[sparse])
    opsets = [helper.make_opsetid("", 18)]
    function = helper.make_function("local", "Op", ["a"], ["a"], [], opsets, ["axes"])
    return helper.make_model(graph, opset_imports=opsets, functions=[function], ir_version=10)


def zeros() -> ModelProto:
    """A model in which fields are set to their types' defaults."""
    values = {"value_int": 0, "value_float": 0.0, "value_string": ""}
    nodes = [helper.make_node("Constant", [], [name], domain="") for name in values]
    for node, (name, value) in zip(nodes, values.items()):
        node.attribute.append(helper.make_attribute(name, value))
    empty = numpy_helper.from_array(np.zeros([0], np.float32), "empty")
    graph = helper.make_graph(nodes, "", [], [], [empty])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], model_version=0, ir_version=10)


def main() -> None:
    """Writes one file for each kind of root message."""
    vector = np.array([5, -6], np.int64)
    messages: dict[str, ModelProto | SequenceProto | MapProto | OptionalProto] = {
        "model.onnx": model(),
        "zeros.onnx": zeros(),
        "sequence.pb": numpy_helper.from_list([vector, vector[:1]], "list"),
        "map.pb": numpy_helper.from_dict({np.int64(4): vector}, "map"),
        "optional.pb": numpy_helper.from_optional(vector, "maybe"),
    }
    for name, message in messages.items():
        (DATA / name).write_bytes(message.SerializeToString())


if __name__ == "__main__":
    main()
