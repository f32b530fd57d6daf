"""Runs ONNX and TensorFlow models and Hugging Face checkpoints on the CPU."""

from . import text
from ._generator import Completion, Generator, Stream
from ._model import Model, Port
from ._native import VERSION
from ._pipelines import Classification, Classifier, Embedder, Reranker
from .errors import (
    Error,
    FileError,
    InputError,
    InternalError,
    LimitError,
    ModelError,
    TruncationWarning,
    UnsupportedError,
)
from .text import pad

__version__ = VERSION
__all__ = [
    "Classification",
    "Classifier",
    "Completion",
    "Embedder",
    "Error",
    "FileError",
    "Generator",
    "InputError",
    "InternalError",
    "LimitError",
    "Model",
    "ModelError",
    "Port",
    "Reranker",
    "Stream",
    "TruncationWarning",
    "UnsupportedError",
    "pad",
    "text",
]
