"""The conversions that the native module leaves to NumPy: all but those of plain arrays."""

import importlib
from typing import Any

import numpy as np

from .errors import InputError, UnsupportedError


def dtype_named(name: str) -> np.dtype:
    """Strings are objects, and the floats and integers that NumPy lacks are those of ml_dtypes."""
    if name == "string":
        return np.dtype(object)
    if hasattr(np, name) or name == "bool":
        return np.dtype(name)
    try:
        types = importlib.import_module("ml_dtypes")
    except ImportError:
        raise UnsupportedError(f"arrays of {name} need the package ml_dtypes") from None
    [found] = (it for it in dir(types) if it.replace("_", "") in (name, name + "fn", name + "fnu"))
    return np.dtype(getattr(types, found))


def flatten(value: Any, wanted: str | None) -> tuple[str, tuple[int, ...], bytes | list[bytes]]:
    """The type's name, the shape and the elements in row-major order. An array keeps its own type."""
    if np.ma.is_masked(value):
        raise InputError("it has masked elements")
    if hasattr(value, "__array__") or wanted is None:
        array = np.asarray(value)
    elif wanted == "string":
        array = np.array(value, object)
    else:
        array = _numbers(value, dtype_named(wanted))
    if array.dtype.kind in "OSUT":
        return "string", array.shape, [_utf8(item) for item in array.ravel().tolist()]
    name = array.dtype.name.replace("_", "")
    name = {"float8e8m0fnu": "float8e8m0"}.get(name, name.removesuffix("fn") if name[5:6] in "46" else name)
    return name, array.shape, array.astype(array.dtype.newbyteorder("="), copy=False).tobytes()


def _numbers(value: Any, dtype: np.dtype) -> np.ndarray:
    """Floats may round, but nothing may wrap, overflow or lose its fraction."""
    found = np.asarray(value)
    if found.dtype.kind not in "biuf" + "c" * (dtype.kind == "c"):
        raise InputError(f"expected numbers of {dtype}, found {found.dtype}")
    with np.errstate(all="ignore"):
        array = np.array(value, dtype)
    is_exact = dtype.kind in "biu" or "int" in dtype.name
    if not np.array_equal(*((array, found) if is_exact else (np.isfinite(array), np.isfinite(found)))):
        raise InputError(f"not all its values fit {dtype}")
    return array


def _utf8(item: object) -> bytes:
    if not isinstance(item, str | bytes):
        raise InputError(f"expected str or bytes, found {type(item).__name__}")
    return item.encode() if isinstance(item, str) else item


def view_as(bits: np.ndarray, name: str) -> np.ndarray:
    return bits.view(dtype_named(name))


def string_array(strings: list[bytes], shape: list[int]) -> np.ndarray:
    """An array of str, or of bytes if any is not UTF-8."""
    try:
        return np.array([string.decode() for string in strings], object).reshape(shape)
    except UnicodeDecodeError:
        return np.array(strings, object).reshape(shape)


def mapping(keys: np.ndarray, values: np.ndarray) -> dict:
    return dict(zip(keys.tolist(), values.tolist(), strict=True))
