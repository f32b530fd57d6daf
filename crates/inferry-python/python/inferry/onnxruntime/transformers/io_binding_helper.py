"""From the types of a session's inputs and outputs to NumPy's and PyTorch's."""

import importlib
from typing import Any

from ..._convert import dtype_named


def _element(ort_type: str) -> str:
    name = ort_type.removeprefix("tensor(").removesuffix(")")
    return {"float": "float32", "double": "float64"}.get(name, name)


class TypeHelper:
    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> type:
        return dtype_named(_element(ort_type)).type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        return getattr(importlib.import_module("torch"), _element(ort_type))
