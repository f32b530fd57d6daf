"""Add cases to the fuzzers' seeds.

Their inputs become constants, so that mutation reaches axes and indices; in a second seed the first stays an input, whose
shape can then change freely. A case is a folder with model.onnx or model.pb and test_data_set_0, as in ONNX's official suite.
"""

import argparse
import itertools
import subprocess
from pathlib import Path

import onnx
import tensorflow as tf
from google.protobuf.message import DecodeError

CORPUS = Path(__file__).parent.parent / "fuzz" / "corpus"
# Larger seeds take the fuzzer's time and reach no more code.
LARGEST = 4000
HEADER_LEN = 36


def read_inputs(case: Path, first: int) -> dict[str, onnx.TensorProto]:
    tensors = (onnx.load_tensor(path) for path in sorted(case.glob("test_data_set_0/input_*.pb"))[first:])
    return {tensor.name.removesuffix(":0"): tensor for tensor in tensors}


def onnx_seed(case: Path, first: int) -> bytes:
    model, given = onnx.load(case / "model.onnx", load_external_data=False), read_inputs(case, first)
    for port in list(model.graph.input):
        if port.type.HasField("tensor_type") and port.name in given:
            model.graph.initializer.append(given[port.name])
            model.graph.input.remove(port)
    return model.SerializeToString()


def graph_def_seed(case: Path, first: int) -> bytes:
    graph, given = tf.compat.v1.GraphDef.FromString((case / "model.pb").read_bytes()), read_inputs(case, first)
    for node in graph.node:
        if node.op == "Placeholder" and node.name in given:
            tensor = given[node.name]
            value = onnx.numpy_helper.to_array(tensor) if not tensor.string_data else list(tensor.string_data)
            node.op = "Const"
            node.attr.pop("shape", None)
            node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value, shape=list(tensor.dims)))
    return graph.SerializeToString()


def add_converted(inferry: str, model: Path) -> None:
    path = CORPUS / "inferry_file" / f"{model.stem}.inferry"
    if subprocess.run([inferry, "convert", model, path], capture_output=True, check=False).returncode == 0:
        file = path.read_bytes()
        ir = file[HEADER_LEN:][: int.from_bytes(file[16:24], "little")]
        # The IR alone can be mutated field by field, but it lacks the larger weights.
        if HEADER_LEN + len(ir) == len(file):
            path.write_bytes(ir)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="folders of cases")
    parser.add_argument("--inferry", default="inferry", help="the binary that converts each seed")
    arguments = parser.parse_args()
    for target, file, make in [("onnx", "model.onnx", onnx_seed), ("graph_def", "model.pb", graph_def_seed)]:
        cases = [path.parent for folder in arguments.folders for path in folder.glob(f"*/{file}")]
        for case, first in itertools.product(cases, [0, 1]):
            try:
                seed = make(case, first)
            except DecodeError:
                continue
            if len(seed) <= LARGEST:
                path = CORPUS / target / f"{case.name}-{first}-{file}"
                path.write_bytes(seed)
                add_converted(arguments.inferry, path)


if __name__ == "__main__":
    main()
