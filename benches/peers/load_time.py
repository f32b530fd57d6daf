"""Time the load of chains of 20,000 and 200,000 nodes, to show that it grows linearly. Needs `onnx`."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx
from onnx import helper


def chain(length: int) -> onnx.ModelProto:
    nodes = [helper.make_node(("Add", "Mul")[i % 2], [f"v{i}", "v0"], [f"v{i + 1}"]) for i in range(length)]
    first, last = (helper.make_tensor_value_info(f"v{i}", onnx.TensorProto.FLOAT, ["n"]) for i in (0, length))
    graph = helper.make_graph(nodes, "chain", [first], [last])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def main() -> None:
    inferry = sys.argv[1] if len(sys.argv) > 1 else "target/release/inferry"
    with tempfile.TemporaryDirectory() as scratch:
        for length in (20_000, 200_000):
            path = Path(scratch, "chain.onnx")
            onnx.save(chain(length), path)
            command = [inferry, "bench", str(path), "--runs", "1", "--json"]
            fastest = min(json.loads(subprocess.check_output(command))["load_ms"] for _ in range(3))
            print(f"{length} nodes: {fastest:.0f} ms")


if __name__ == "__main__":
    main()
