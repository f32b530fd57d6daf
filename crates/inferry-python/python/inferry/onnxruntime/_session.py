"""`InferenceSession`, on an `inferry.Model`."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._loading import PathLike
from .._model import Model, Port
from ..errors import InputError, UnsupportedError
from ._options import RunOptions, SessionOptions

PROVIDER = "CPUExecutionProvider"
Providers = Sequence[str | tuple[str, Mapping[str, Any]]] | None


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    custom_metadata_map: dict[str, str]
    producer_name: str
    description: str


class IOBinding:
    """Libraries import the name for their GPU paths."""

    def __init__(self, *_: object) -> None:
        raise UnsupportedError(f"{type(self).__name__} is not supported; call run with NumPy arrays")


class OrtValue(IOBinding):
    """Likewise."""


def _described(port: Port) -> NodeArg:
    return NodeArg(port.name, port.type, port.shape or [])


class InferenceSession:
    def __init__(
        self,
        path_or_bytes: PathLike | bytes,
        sess_options: SessionOptions | None = None,
        providers: Providers = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        self._sess_options = sess_options or SessionOptions()
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self.set_providers(providers, provider_options)
        self._model = Model(path_or_bytes, **self._sess_options._for_inferry())

    def run(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None) -> list[Any]:
        outputs = self._model.run(input_feed)
        try:
            return [outputs[name] for name in output_names] if output_names else list(outputs.values())
        except KeyError as name:
            raise InputError(f"the model has no output {name}; its outputs are {list(outputs)}") from None

    def get_inputs(self) -> list[NodeArg]:
        return [_described(port) for port in self._model.inputs if not port.has_default]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [_described(port) for port in self._model.inputs if port.has_default]

    def get_outputs(self) -> list[NodeArg]:
        return list(map(_described, self._model.outputs))

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(*self._model._get().metadata())

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return [PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {PROVIDER: {}}

    def set_providers(self, providers: Providers = None, provider_options: Sequence[Mapping[str, Any]] | None = None) -> None:
        """As in onnxruntime, a provider that is not there gives a warning, and the CPU's options tune only its arena."""
        for provider in providers or []:
            name = provider if isinstance(provider, str) else provider[0]
            if name != PROVIDER:
                warnings.warn(f"Inferry has no {name}, and runs on the CPU", stacklevel=2)

    def disable_fallback(self) -> None:
        """There is no other provider to fall back to."""

    enable_fallback = disable_fallback

    def io_binding(self) -> IOBinding:
        return IOBinding(self)
