"""Writes affine.onnx: y = x @ [[1, 2], [3, 4]] + [0.5, -0.5]."""

from pathlib import Path

import onnx

AFFINE = """
<ir_version: 8, opset_import: ["" : 17]>
affine (float[rows, 2] x) => (float[rows, 2] y)
<float[2, 2] weights = {1, 2, 3, 4}, float[2] bias = {0.5, -0.5}>
{
    product = MatMul(x, weights)
    y = Add(product, bias)
}
"""

onnx.save(onnx.parser.parse_model(AFFINE), Path(__file__).with_name("affine.onnx"))
