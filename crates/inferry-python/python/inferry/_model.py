"""Models of named tensors."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native
from ._convert import dtype_named
from ._loading import Loaded, LoadOptions, PathLike

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True)
class Port:
    """An input or an output. An open dimension is its name or None, and so is the shape if the rank is unknown."""

    name: str
    type: str
    _element: str | None = field(repr=False)
    shape: list[int | str | None] | None
    optional: bool
    has_default: bool

    @property
    def dtype(self) -> np.dtype | None:
        """None unless it is a tensor of a known type."""
        return None if self._element is None else dtype_named(self._element)


class Model(Loaded[_native.Model]):
    """An ONNX, TensorFlow or `.inferry` model or a checkpoint, by its path; or an ONNX or `.inferry` file's bytes."""

    def __init__(
        self,
        source: PathLike | bytes,
        *,
        signature: str | None = None,
        outputs: Sequence[str] = (),
        padding_mask: str | None = None,
        **options: Unpack[LoadOptions],
    ) -> None:
        self._source = bytes(source) if isinstance(source, bytes | bytearray | memoryview) else os.path.abspath(source)
        self._choices = (signature, outputs, padding_mask)
        super().__init__(options)

    def _load(self, builder: _native.Builder) -> _native.Model:
        return _native.Model(self._source, builder, *self._choices)

    @property
    def inputs(self) -> list[Port]:
        return [Port(*fields) for fields in self._get().inputs()]

    @property
    def outputs(self) -> list[Port]:
        return [Port(*fields) for fields in self._get().outputs()]

    @property
    def metadata(self) -> dict[str, str]:
        """The author's own keys and values."""
        return self._get().metadata()[0]

    def run(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        """Every output by its name. Arrays must have their input's type; lists and numbers are converted to it."""
        return self._get().run(feeds if isinstance(feeds, dict) else dict(feeds))
