"""Text preprocessing with TensorFlow's results, and padding."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native


class ArrowArray(Protocol):
    def __arrow_c_array__(self, requested_schema: Any = None) -> Any: ...


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Texts = Iterable[str] | ArrowArray | ArrowStream


def split(texts: Texts, separator: str | None = None) -> list[list[str]]:
    """Cuts each text at the separator; without one at ASCII whitespace, and with "" into characters."""
    return _native.split(texts, separator)


def ngrams(
    rows: Sequence[Sequence[str]], widths: Sequence[int], *, separator: str = " ", pad: tuple[str, str] | None = None
) -> list[list[str]]:
    """The n-grams of each row of tokens, as `tf.strings.ngrams` gives them. `pad` goes before and after a row."""
    return _native.ngrams(rows, widths, separator, pad)


def hash_bucket(texts: Texts, buckets: int) -> NDArray[np.int64]:
    """As `tf.strings.to_hash_bucket_fast`."""
    return _native.hash_bucket(texts, buckets)


def pad(
    samples: Sequence[ArrayLike], value: Any = 0, *, multiple: int = 1, size: int | None = None, left: bool = False
) -> tuple[np.ndarray, NDArray[np.int64]]:
    """Stacks samples that differ in their first dimension. Gives the batch, and a mask with 0 for the padding."""
    batch, mask = _native.pad(samples, value, multiple, size, left)
    return batch, mask
