"""Writes soft_gate.onnx, whose one op no built-in table covers."""

from pathlib import Path

import onnx

MODEL = """
<ir_version: 8, opset_import: ["" : 17, "com.example" : 1]>
soft_gate (float[n] x, float[n] gate) => (float[n] y)
{
    y = com.example.SoftGate(x, gate)
}
"""

onnx.save(onnx.parser.parse_model(MODEL), Path(__file__).with_name("soft_gate.onnx"))
