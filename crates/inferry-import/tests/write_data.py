"""Writes data/ with the Python onnx package, so that the tests read bytes from ONNX's own code."""

from pathlib import Path

import numpy as np
from onnx import ModelProto, OptionalProto, SequenceProto, TensorProto, helper, numpy_helper

DATA = Path(__file__).parent / "data"

# Every numeric type holds these exactly, and five of them do not fill a whole number of bytes.
NUMBERS = [1, 0, 1, 1, 0]
SIGNED = [1, -2, 0, -1, 1]
POWERS = [1, 2, 4, 1, 2]


def relu() -> ModelProto:
    """The smallest useful model."""
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n"]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "relu", [x], [y])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)])


def element_types() -> ModelProto:
    """For each numeric type, an initializer of raw data and then one of listed values."""
    tensors = []
    for name, code in TensorProto.DataType.items():
        if name in ("UNDEFINED", "STRING"):
            continue
        unsigned = name.startswith("UINT") or name == "BOOL"
        values = POWERS if name == "FLOAT8E8M0" else NUMBERS if unsigned else SIGNED
        array = np.array(values).astype(helper.tensor_dtype_to_np_dtype(code))
        tensors.append(numpy_helper.from_array(array, f"raw {name}"))
        tensors.append(helper.make_tensor(f"listed {name}", code, [len(values)], array))
    return helper.make_model(helper.make_graph([], "types", [], [], tensors))


def main() -> None:
    """Writes each file."""
    vector = np.array([5, -6], np.int64)
    messages: dict[str, ModelProto | TensorProto | SequenceProto | OptionalProto] = {
        "relu.onnx": relu(),
        "element_types.onnx": element_types(),
        "tensor.pb": numpy_helper.from_array(vector, "one"),
        "sequence.pb": numpy_helper.from_list([vector, vector], "list"),
        "optional.pb": numpy_helper.from_optional(vector, "maybe"),
    }
    for name, message in messages.items():
        (DATA / name).write_bytes(message.SerializeToString())


if __name__ == "__main__":
    main()
