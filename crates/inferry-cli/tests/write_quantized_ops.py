"""Writes cases for the ops of ONNX Runtime's quantisers, with that runtime's answers.

Each case is one model with a node for each form of an op.
"""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper
from write_fused_ops import RANDOM, Array, Case, floats, ints


def levels(dtype: Any, *shape: int) -> Array:
    """Bytes over most of their range. Signed ones stay small, as some CPUs saturate their sums."""
    low, high = (0, 256) if dtype == np.uint8 else (-64, 64)
    return np.array(RANDOM.integers(low, high, shape), dtype)


def scales(size: float, *shape: int) -> Array:
    """Scales near `size` that are no round numbers, so that no result lies between two levels."""
    return np.array(RANDOM.uniform(0.8, 1.2, shape) * size, np.float32)


def static(dtype: Any) -> None:
    """The QLinear ops, with and without zero points."""
    x, other = levels(dtype, 2, 3, 4, 5), levels(dtype, 3, 1, 5)
    case = Case(f"qlinear_{np.dtype(dtype).name}", x)
    sx, so, sy = scales(0.02), scales(0.03), scales(0.04)
    zx, zo, zy = (np.array(zero + 120 * (dtype == np.uint8), dtype) for zero in (5, -9, 2))
    for op in ("QLinearAdd", "QLinearMul"):
        case.add(op, x, sx, zx, other, so, zo, sy, zy)
        case.add(op, other, so, zo, x, sx, zx, scales(0.02), zy)
    for op in ("QLinearSigmoid", "QLinearLeakyRelu"):
        case.add(op, x, sx, zx, scales(0.01), zy)
        case.add(op, x, sx, None, scales(0.01), None)
    case.add("QLinearLeakyRelu", x, sx, zx, sy, zy, alpha=0.3)
    case.add("QLinearWhere", floats(4, 1) > 0, x, sx, zx, other, so, zo, sy, zy)
    wider = levels(dtype, 2, 3, 4, 2)
    case.add("QLinearConcat", sy, zy, x, sx, zx, wider, so, zo, x, sy, zy, axis=-1)
    share, lowest = np.array(1 / 256, np.float32), np.array(np.iinfo(dtype).min, dtype)
    for opset in (11, 13):
        case.add("QLinearSoftmax", x, sx, zx, share, lowest, opset=opset)
        case.add("QLinearSoftmax", x, sx, None, share, lowest, opset=opset, axis=2)
    for last in (0, 1):
        case.add("QLinearGlobalAveragePool", x, sx, zx, scales(0.01), zy, channels_last=last)
        op = "QLinearAveragePool"
        window: dict[str, Any] = {"kernel_shape": [2, 3], "channels_last": last}
        case.add(op, x, sx, zx, sy, zy, **window, auto_pad="SAME_UPPER")
        case.add(op, x, sx, zx, sy, zy, **window, pads=[1, 0, 0, 1], count_include_pad=1)
        case.add(op, x, sx, zx, sy, zy, **window, strides=[2, 2], ceil_mode=1)
        filters = levels(np.int8, 4, 5 if last else 3, 2, 2)
        weights = filters, scales(0.01, 4), np.zeros(4, np.int8)
        bias = ints(300, -200, 0, 900)
        case.add("QLinearConv", x, sx, zx, *weights, sy, zy, bias, channels_last=last)
    case.write()

    x = levels(dtype, 3, 4)
    case = Case(f"qgemm_{np.dtype(dtype).name}", x)
    shared = levels(np.int8, 4, 4), scales(0.01), np.array(3, np.int8)
    by_column = levels(np.int8, 4, 4), scales(0.01, 4), np.array([1, -2, 0, 3], np.int8)
    for b in (shared, by_column):
        case.add("QGemm", x, sx, zx, *b)
        case.add("QGemm", x, sx, zx, *b, bias, sy, zy, transB=1, alpha=0.7)
        case.add("QGemm", x, sx, zx, *b, ints([500], [-70], [9]), alpha=-2.0)
        case.add("QGemm", levels(dtype, 4, 2), sx, zx, *b, None, sy, zy, transA=1)
    case.add("QGemm", x, sx, zx, *shared, bias, sy)
    case.write()


def reduce_mean() -> None:
    """ONNX Runtime cannot run QLinearReduceMean, so the same mean as a pool gives the answer."""
    x, zero = levels(np.uint8, 2, 3, 4, 5), np.array(120, np.uint8)
    case = Case("qlinear_reduce_mean", x)
    case.add("QLinearGlobalAveragePool", x, scales(0.02), zero, scales(0.01), zero)
    case.write()
    model = onnx.load(case.folder / "model.onnx")
    node = model.graph.node[0]
    node.op_type = "QLinearReduceMean"
    node.attribute.extend(map(helper.make_attribute, ("axes", "keepdims"), ([2, -1], 1)))
    onnx.save(model, case.folder / "model.onnx")


def conversions() -> None:
    """QuantizeLinear and DequantizeLinear of `com.microsoft`."""
    x = floats(2, 3)
    case = Case("microsoft_quantize", x)
    case.add("QuantizeLinear", x, scales(0.01))
    for dtype in (np.int8, np.uint16, np.int16):
        case.add("QuantizeLinear", x, scales(0.001, 3), np.array([1, 20, 3], dtype))
        case.add("QuantizeLinear", x, scales(0.01, 2), np.array([100, 7], dtype), axis=0)
        zeros = np.array([5, 9], dtype)
        case.add("DequantizeLinear", levels(np.int8, 2, 3).astype(dtype), x[:, 0], zeros, axis=-2)
    case.add("DequantizeLinear", ints(100_000, -3), scales(0.01))
    case.write()


def dynamic() -> None:
    """The transformer layers and the LSTM of the dynamic quantiser."""
    x, bias, scale = levels(np.uint8, 2, 3, 4), floats(12), scales(0.01)
    zero, case = np.array(120, np.uint8), Case("quantized_attention", x)
    signed, unsigned = levels(np.int8, 4, 12), levels(np.uint8, 4, 12) // 2
    op, by_column = "QAttention", scales(0.01, 12)
    case.add(op, x, signed, bias, scale, scales(0.01), num_heads=2)
    case.add(op, x, signed, bias, scale, by_column, ints(2, 3), zero, signed[0], num_heads=2)
    shared = x, unsigned, bias, scale, scales(0.01)
    mask = ints([0, 1, 1], [1, 1, 0])
    case.add(op, *shared, mask, zero, zero, num_heads=1, scale=0.3, mask_filter_value=-3.0)
    past = floats(2, 2, 2, 2, 2)
    case.add(op, *shared, None, zero, zero, past, wanted="yp", num_heads=2, unidirectional=1)
    case.write()

    ids, flags = ints([1, 4, 0], [2, 2, 3]), ints([1, 1, 0], [1, 0, 0])
    case = Case("quantized_embedding", ids)
    for dtype, segments, mask_or_none in ((np.uint8, flags, flags), (np.int8, None, None)):
        tables = [levels(dtype, *shape) for shape in ((5, 4), (4, 4), (2, 4), (4,), (4,))]
        groups = tables, [scales(0.02) for _ in tables], [levels(dtype) for _ in tables]
        inputs = [
            None if at == 2 and segments is None else g[at] for g in groups for at in range(5)
        ]
        op = "QEmbedLayerNormalization"
        case.add(
            op, ids, segments, *inputs[:5], mask_or_none, *inputs[5:], wanted="ym", epsilon=0.1
        )
    case.write()

    # One step from a state that 8 bits hold exactly, so that ONNX Runtime rounds nothing.
    x, state = (levels(np.uint8, *shape).astype(np.float32) for shape in ((1, 2, 3), (2, 2, 2)))
    x[..., 0], state[..., 0] = 255, 255
    x, state = x / 256, state / 256
    case, op = Case("quantized_lstm", x), "DynamicQuantizeLSTM"
    w, r = levels(np.int8, 2, 3, 8), levels(np.int8, 2, 2, 8)
    rest = floats(2, 16), ints(1, 1), state, floats(2, 2, 2), floats(2, 6)
    for shape in ((2,), (2, 8)):
        zeros = np.zeros(shape, np.int8)
        parameters = scales(0.02, *shape), zeros, scales(0.02, *shape), zeros
        both: dict[str, Any] = {"direction": "bidirectional", "hidden_size": 2}
        case.add(op, x, w, r, *rest, *parameters, wanted="yhm", **both)
    w, r = levels(np.uint8, 1, 3, 8), levels(np.uint8, 1, 2, 8)
    parameters = scales(0.01, 1), np.array([120], np.uint8), scales(0.01, 1), levels(np.uint8, 1)
    case.add(op, x, w, r, None, None, state[:1], None, None, *parameters, hidden_size=2, clip=0.5)
    case.write()


def blocks() -> None:
    """Tables and products whose weights have a scale for each block."""
    ids, op = np.array([[1, -1, 0], [2, 99, 1]]), "GatherBlockQuantized"
    case = Case("gather_blocks", ids)
    for bits in (2, 4, 8):
        table = levels(np.uint8, 3, 2, 40 * bits // 8)
        zeros = levels(np.uint8, 3, 2, (3 * bits + 7) // 8)
        form: dict[str, Any] = {"bits": bits, "block_size": 16, "quantize_axis": -1}
        case.add(op, table, ids, floats(3, 2, 3), **form)
        case.add(op, table, ids, floats(3, 2, 3).astype(np.float16), zeros, **form)
    for code, low in ((TensorProto.INT4, -8), (TensorProto.UINT4, 0)):
        dtype = helper.tensor_dtype_to_np_dtype(code)
        for quantized, shape, counts in ((0, (17, 3), (2, 3)), (1, (3, 17), (3, 2))):
            table, zeros = (
                RANDOM.integers(low, low + 16, s).astype(dtype) for s in (shape, counts)
            )
            form = {"block_size": 16, "quantize_axis": quantized}
            case.add(op, table, ids, floats(*counts), zeros, gather_axis=0, **form)
            case.add(op, table, ints(2, -1), floats(*counts), gather_axis=1, **form)
    table = floats(3, 20).astype(helper.tensor_dtype_to_np_dtype(TensorProto.FLOAT8E4M3FN))
    case.add(op, table, ids, floats(3, 1), block_size=0)
    case.add(op, table, ids, floats(1, 2), block_size=16)
    case.write()

    x = floats(2, 3, 7)
    case = Case("matmul_bnb4", x)
    codes = np.array([17 * code % 256 ^ 5 for code in range(25)], np.uint8)
    for quant_type in (0, 1):
        form = {"block_size": 16, "quant_type": quant_type}
        case.add("MatMulBnb4", x, codes[:18], floats(3), K=7, N=5, **form)
        case.add("MatMulBnb4", x, codes, floats(4), K=7, N=7, training_mode=1, **form)
    case.write()


if __name__ == "__main__":
    static(np.uint8)
    static(np.int8)
    conversions()
    dynamic()
    blocks()
    reduce_mean()
