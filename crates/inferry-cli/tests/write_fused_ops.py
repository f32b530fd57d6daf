"""Writes cases for ONNX Runtime's own ops and some normalisations, with that runtime's answers.

Each case is one model with a node for each form of an op.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, numpy_helper

CASES = Path(__file__).parent / "cases/fused-ops"
RANDOM = np.random.default_rng(0)
Array = NDArray[Any]


def floats(*shape: int) -> Array:
    """Normally distributed float32 values."""
    return RANDOM.standard_normal(shape).astype(np.float32)


def ints(*values: object) -> Array:
    """The values as int32."""
    return np.array(values, np.int32)


class Case:
    """A model under construction. Its first array is its input, and the others are constants."""

    def __init__(self, name: str, x: Array, opset: int = 14) -> None:
        self.folder, self.x, self.opset = CASES / name, x, opset
        self.names = {id(x): "x"}
        self.constants: list[Array] = []
        self.nodes: list[onnx.NodeProto] = []

    def name(self, array: Array | None) -> str:
        """The name of an operand, which becomes a constant on first use."""
        if array is None:
            return ""
        if id(array) not in self.names:
            self.names[id(array)] = f"c{len(self.constants)}"
            self.constants.append(array)
        return self.names[id(array)]

    def add(self, op: str, *inputs: Array | None, wanted: str = "y", **attributes: Any) -> None:
        """Adds a node. `wanted` has a letter for each output, or `-` to leave one out."""
        outputs = ["" if c == "-" else f"{c}{len(self.nodes)}" for c in wanted]
        attributes.setdefault("domain", "com.microsoft")
        self.nodes.append(helper.make_node(op, [*map(self.name, inputs)], outputs, **attributes))

    def write(self) -> None:
        """Runs the model and writes the folder."""
        names = [name for node in self.nodes for name in node.output if name]
        dtype = helper.np_dtype_to_tensor_dtype(self.x.dtype)
        graph = helper.make_graph(
            self.nodes,
            self.folder.name,
            [helper.make_tensor_value_info("x", dtype, ["batch", *self.x.shape[1:]])],
            [onnx.ValueInfoProto(name=name) for name in names],
            [numpy_helper.from_array(array, self.name(array)) for array in self.constants],
        )
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        results = onnxruntime.InferenceSession(model, options).run(names, {"x": self.x})
        data = self.folder / "test_data_set_0"
        data.mkdir(parents=True, exist_ok=True)
        (self.folder / "model.onnx").write_bytes(model)
        onnx.save_tensor(numpy_helper.from_array(self.x, "x"), data / "input_0.pb")
        for index, (name, result) in enumerate(zip(names, results)):
            onnx.save_tensor(numpy_helper.from_array(result, name), data / f"output_{index}.pb")


def attention() -> None:
    """Every form of mask, with and without a past."""
    x, w, b = floats(2, 3, 4), floats(4, 12), floats(12)
    left_padded, per_pair = ints([0, 1, 1], [0, 0, 0]), ints(*RANDOM.integers(0, 2, (2, 3, 3)))
    case = Case("attention", x)
    for mask in (None, ints(2, 3), ints(3, 2, 1, 0), left_padded, per_pair):
        for causal in (0, 1):
            case.add(
                "Attention",
                x,
                w,
                b,
                mask,
                num_heads=2,
                unidirectional=causal,
                mask_filter_value=-3.0,
            )
    case.add("Attention", x, w, b, ints(2, 1), None, floats(1, 2, 3, 3), num_heads=2, scale=0.3)
    case.add("Attention", x, floats(4, 14), floats(14), num_heads=2, qkv_hidden_sizes=[4, 4, 6])
    case.add(
        "Attention",
        x,
        w,
        b,
        ints(5, 4),
        floats(2, 2, 2, 2, 2),
        wanted="yp",
        num_heads=2,
        unidirectional=1,
    )
    case.write()

    op, k, v = "MultiHeadAttention", floats(2, 5, 4), floats(2, 5, 4)
    case = Case("multi_head_attention", x)
    case.add(op, x, k, floats(2, 5, 6), floats(14), num_heads=2)
    case.add(op, x, k, v, None, ints(2, 4), floats(2, 1, 3, 5), num_heads=2, scale=0.4)
    case.add(op, x, k, v, num_heads=2, unidirectional=1)
    case.add(op, x, x, x, b, left_padded, num_heads=2, unidirectional=1, mask_filter_value=-3.0)
    case.add(op, x, x, x, b, per_pair, num_heads=2, mask_filter_value=-3.0)
    past = floats(2, 2, 2, 2), floats(2, 2, 2, 2)
    case.add(op, x, x, x, b, None, None, *past, wanted="ykv", num_heads=2, unidirectional=1)
    case.write()

    case = Case("rotary_embedding", x)
    positions, cos, sin = np.array([[0, 1, 2], [4, 2, 3]]), floats(5, 1), floats(5, 1)
    case.add("RotaryEmbedding", x, positions, cos, sin, num_heads=2)
    case.add("RotaryEmbedding", x, positions, cos, sin, num_heads=1, rotary_embedding_dim=2)
    case.add(
        "RotaryEmbedding", floats(2, 2, 3, 4), positions, floats(5, 2), floats(5, 2), interleaved=1
    )
    case.write()


def normalizations() -> None:
    """The fused layer normalisations, and the standard ones over groups and axes."""
    x, gamma, beta, bias = floats(2, 3, 4), floats(4), floats(4), floats(4)
    case = Case("layer_normalizations", x)
    case.add("SkipLayerNormalization", x, floats(3, 4), gamma)
    case.add("SkipLayerNormalization", x, x, gamma, beta, bias, wanted="y--s", epsilon=0.1)
    case.add("SkipSimplifiedLayerNormalization", x, x, gamma, bias, wanted="y--s", epsilon=0.1)
    case.add("SimplifiedLayerNormalization", x, gamma, domain="", epsilon=0.1)
    case.add("LayerNormalization", x, gamma, beta, domain="")
    ids, table, op = ints([1, 4, 0], [2, 2, 3]), floats(5, 4), "EmbedLayerNormalization"
    flags = ints([1, 1, 0], [1, 0, 0])
    case.add(op, ids, None, table, floats(4, 4), None, gamma, beta, wanted="ym")
    case.add(
        op,
        ids,
        flags,
        table,
        floats(4, 4),
        floats(2, 4),
        gamma,
        beta,
        flags,
        ints([3, 1, 0]),
        wanted="yms",
    )
    case.write()

    x = floats(2, 4, 3, 2)
    case = Case("group_normalizations", x, opset=21)
    case.add("GroupNormalization", x, gamma, beta, domain="", num_groups=2)
    case.add("InstanceNormalization", x, gamma, beta, domain="", epsilon=0.1)
    case.add("LpNormalization", x, domain="", p=1, axis=1)
    case.add("LpNormalization", np.array([[0, 0], [3, -4]], np.float32), domain="")
    case.add("MeanVarianceNormalization", x, domain="", axes=[1, 2])
    case.write()


def products() -> None:
    """Activations, and the products that they are fused with."""
    x, w, bias = floats(3, 4), floats(4, 2), floats(4)
    case = Case("fused_products", x)
    case.add("Gelu", x)
    case.add("QuickGelu", x)
    case.add("BiasGelu", x, bias)
    case.add("FastGelu", x)
    case.add("FastGelu", x, bias)
    case.add("FusedMatMul", x, w)
    case.add("FusedMatMul", x, floats(2, 5, 3), transA=1, transB=1, alpha=0.5)
    case.add("FusedGemm", x, w, floats(2), activation="LeakyRelu", activation_alpha=0.3, alpha=2.0)
    case.add(
        "FusedGemm",
        x,
        x,
        transB=1,
        activation="HardSigmoid",
        activation_alpha=0.3,
        activation_beta=0.4,
    )
    case.add("FusedGemm", x, w, activation="Tanh")
    image, filters = floats(1, 2, 3, 3), floats(4, 2, 2, 2)
    case.add("FusedConv", image, filters, bias, floats(1, 4, 2, 2), activation="Relu")
    case.add("FusedConv", image, filters, activation="Sigmoid", strides=[2, 2], pads=[1, 1, 0, 0])
    for activation, params in (
        ("Clip", [-0.5, 1.0]),
        ("LeakyRelu", [0.3]),
        ("HardSigmoid", [0.3, 0.4]),
    ):
        case.add("FusedConv", image, filters, activation=activation, activation_params=params)
    a, b = RANDOM.integers(0, 255, (3, 4), np.uint8), RANDOM.integers(-60, 60, (4, 4), np.int8)
    scale, scales, zeros = (
        np.array(0.02, np.float32),
        abs(floats(4)) / 50,
        np.array([1, -2, 0, 3], np.int8),
    )
    case.add("DynamicQuantizeMatMul", x, b, scale)
    case.add("DynamicQuantizeMatMul", x, b, scales, zeros, bias)
    case.add("MatMulIntegerToFloat", a, b, scale, scales, np.array(100, np.uint8), zeros, bias)
    wide, packed = floats(2, 40), RANDOM.integers(0, 256, (2, 3, 8), np.uint8)
    sizes: dict[str, Any] = {"K": 40, "N": 2, "block_size": 16}
    case.add("MatMulNBits", wide, packed, floats(6), bits=4, **sizes)
    packed_zeros = RANDOM.integers(0, 256, 4, np.uint8)
    case.add("MatMulNBits", wide, packed, floats(6), packed_zeros, None, floats(2), bits=4, **sizes)
    case.write()


def rotary_offsets() -> None:
    """RotaryEmbedding that counts positions from an offset, or finds its heads from the caches."""
    x, cos, sin, op = floats(2, 3, 8), floats(6, 2), floats(6, 2), "RotaryEmbedding"
    case = Case("rotary_offsets", x)
    case.add(op, x, np.array([2]), cos, sin)
    case.add(op, x, np.array(3), cos, sin, num_heads=1, rotary_embedding_dim=4, interleaved=1)
    case.add(op, floats(2, 2, 3, 4), np.array([1]), cos, sin)
    positions = np.array([[0, 1, 0], [1, 0, 1]])
    case.add(op, x, positions, cos[:2], sin[:2], is_packed_batching=1)
    case.write()


def gemm_activations() -> None:
    """FusedGemm with each of the other activations that it can have."""
    x, w = floats(3, 4), floats(4, 2)
    case = Case("gemm_activations", x)
    for activation, names in (
        ("Softplus", []),
        ("Softsign", []),
        ("Elu", ["alpha"]),
        ("ThresholdedRelu", ["alpha"]),
        ("Selu", ["alpha", "gamma"]),
        ("ScaledTanh", ["alpha", "beta"]),
        ("ParametricSoftplus", ["alpha", "beta"]),
    ):
        parameters: dict[str, Any] = {f"activation_{n}": v for n, v in zip(names, (0.6, 1.7))}
        case.add("FusedGemm", x, w, floats(2), activation=activation, beta=0.5, **parameters)
    case.write()


def withdrawn() -> None:
    """The experimental ops of early opsets."""
    x = floats(2, 3, 4, 5)
    case = Case("withdrawn_ops", x, opset=9)
    case.add("Affine", x, domain="")
    for op in ("Affine", "ScaledTanh", "ParametricSoftplus"):
        case.add(op, x, domain="", alpha=0.6, beta=-1.7)
    case.add("ImageScaler", x, domain="", scale=0.3, bias=[1.0, -2.0, 0.5])
    case.add("Crop", x, domain="", border=[1, 0, 2, 1])
    case.add("Crop", x, domain="", border=[2, 1, 0, 0], scale=[3, 2])
    case.write()


def features() -> None:
    """The distances and hashes in scikit-learn's exports."""
    x, others = floats(3, 11), floats(4, 11)
    case = Case("distances_and_hashes", x)
    case.add("CDist", x, others, metric="sqeuclidean")
    case.add("CDist", x.astype(np.float64), others.astype(np.float64), metric="euclidean")
    texts = np.array(["", "a", "ab", "abc", "abcd", "naïve café"], object)
    for keys in (x, texts, ints(0, -1, 7), np.array([1 << 40, -3]), others.astype(np.float64)):
        case.add("MurmurHash3", keys, positive=1)
        case.add("MurmurHash3", keys, positive=0, seed=-42)
    case.write()


if __name__ == "__main__":
    attention()
    normalizations()
    products()
    rotary_offsets()
    gemm_activations()
    withdrawn()
    features()
