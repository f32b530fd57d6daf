"""Compare Inferry's outputs for random graphs with ONNX Runtime's.

FOLDER is target/tmp/random, which `cargo test -p inferry-model -- --ignored` writes. Where the two differ, or
ONNX Runtime refuses a graph, ONNX's reference evaluator decides.
"""

import os
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnx.reference
import onnxruntime

Arrays = dict[str, np.ndarray]


def read(case: Path, role: str) -> Arrays:
    tensors = (onnx.load_tensor(path) for path in case.glob(f"{role}_*.pb"))
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in tensors}


def run_onnxruntime(model: Path, names: list[str], inputs: Arrays) -> list[np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model, options).run(names, inputs)


def run_reference(model: Path, names: list[str], inputs: Arrays) -> list[np.ndarray]:
    return list(onnx.reference.ReferenceEvaluator(str(model)).run(names, inputs))


def verdict(case: Path, run: Callable[[Path, list[str], Arrays], list[np.ndarray]]) -> str:
    outputs = read(case, "output")
    try:
        theirs = run(case / "model.onnx", list(outputs), read(case, "input"))
    except Exception:  # noqa: BLE001 - neither engine has one type for its refusals
        return "refuses"
    for found, expected in zip(outputs.values(), theirs):
        tolerance = 1e-3 * np.abs(expected).max(initial=1)
        if found.shape != expected.shape or not np.allclose(found, expected, rtol=0, atol=tolerance):
            return "differs"
    return "agrees"


def main() -> int:
    counts: Counter[str] = Counter()
    for case in sorted(Path(sys.argv[1]).iterdir()):
        line = f"ONNX Runtime {verdict(case, run_onnxruntime)}"
        if not line.endswith("agrees"):
            line += f", the reference {verdict(case, run_reference)}"
        if not line.endswith("agrees"):
            print(f"{case}: {line}")
        counts[line] += 1
    for line, count in counts.most_common():
        print(f"{count:5} {line}")
    return int(any("differs" in line and not line.endswith("agrees") for line in counts))


if __name__ == "__main__":
    sys.exit(main())
