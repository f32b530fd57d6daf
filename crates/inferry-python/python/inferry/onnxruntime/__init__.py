"""The part of onnxruntime's API that libraries call. `install()` makes `import onnxruntime` give it."""

import importlib
import sys

from ..errors import UnsupportedError
from ._options import ExecutionMode, ExecutionOrder, GraphOptimizationLevel, RunOptions, SessionOptions
from ._session import PROVIDER, InferenceSession, IOBinding, ModelMetadata, NodeArg, OrtValue

# The release whose API this follows, since libraries compare it with the least that they need.
__version__ = "1.32.0"
__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "install",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]

_SUBMODULES = ["capi", "capi.onnxruntime_pybind11_state", "transformers", "transformers.io_binding_helper"]


def install() -> None:
    """Registers this module as `onnxruntime`. Call it before importing any library that uses that."""
    if sys.modules.setdefault("onnxruntime", sys.modules[__name__]) is not sys.modules[__name__]:
        raise UnsupportedError("onnxruntime has been imported already; call install() before the libraries that use it")
    for name in _SUBMODULES:
        sys.modules[f"onnxruntime.{name}"] = importlib.import_module(f"{__name__}.{name}")


def get_device() -> str:
    return "CPU"


def get_available_providers() -> list[str]:
    return [PROVIDER]


get_all_providers = get_available_providers


def disable_telemetry_events() -> None:
    """Inferry sends none."""


def set_default_logger_severity(level: int) -> None:
    """Sessions log nothing."""


set_default_logger_verbosity = set_default_logger_severity
