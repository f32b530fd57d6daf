"""Text from a language model."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypedDict

from . import _native
from ._loading import LoadOptions, PathLike, TextModel
from .errors import InputError

if TYPE_CHECKING:
    from typing_extensions import Unpack

# A text to continue, messages for the chat template, or token ids.
Prompt = str | Sequence[Mapping[str, str]] | Sequence[int]


class Settings(TypedDict, total=False):
    """What is left out is as the model was published."""

    max_new_tokens: int | None
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    repetition_penalty: float
    seed: int | None
    stop: Sequence[str]
    end_tokens: Sequence[int]
    logprobs: bool
    prompt_logprobs: bool
    json_schema: Mapping[str, Any] | None


@dataclass(frozen=True)
class Completion:
    """A whole answer. `finish_reason` is "stop" or "length"."""

    text: str
    prompt_tokens: list[int]
    tokens: list[int]
    finish_reason: str
    logprobs: list[float]
    prompt_logprobs: list[float]


class Stream(Iterator[str]):
    """The pieces of an answer's text. Streams that are open at once decode together. Dropping one cancels it."""

    def __init__(self, stream: _native.Stream) -> None:
        self._stream = stream
        self._completion: Completion | None = None

    def __next__(self) -> str:
        progress = self._stream.advance()
        if isinstance(progress, str):
            return progress
        if progress is not None:
            self._completion = Completion(*progress)
        raise StopIteration

    def finish(self) -> Completion:
        """Waits for the end, and gives the whole answer."""
        for _ in self:
            pass
        if self._completion is None:
            raise InputError("the stream was closed, or failed, before its end")
        return self._completion

    def close(self) -> None:
        self._stream.close()


def _turn(message: Any) -> Any:
    if not isinstance(message, Mapping):
        return message
    if set(message) != {"role", "content"}:
        raise InputError(f"a message has a role and content only, found {list(message)}")
    return message["role"], message["content"]


class Generator(TextModel[_native.Generator]):
    """Writes text with a language model. The source is a folder or a Hub id."""

    _native_type = _native.Generator

    def __init__(
        self,
        source: PathLike,
        *,
        revision: str | None = None,
        graph: str | None = None,
        context_length: int | None = None,
        cache_memory: int | None = None,
        max_batch: int | None = None,
        **options: Unpack[LoadOptions],
    ) -> None:
        super().__init__(source, revision, graph, options, context_length=context_length, cache_memory=cache_memory, max_batch=max_batch)

    def stream(self, prompt: Prompt, **settings: Unpack[Settings]) -> Stream:
        changes: dict[str, Any] = {**settings, "json_schema": json.dumps(settings.get("json_schema"))}
        return Stream(self._get().stream(prompt if isinstance(prompt, str) else list(map(_turn, prompt)), changes))

    def generate(self, prompt: Prompt, **settings: Unpack[Settings]) -> Completion:
        return self.generate_many([prompt], **settings)[0]

    def generate_many(self, prompts: Iterable[Prompt], **settings: Unpack[Settings]) -> list[Completion]:
        """The prompts decode together, which is several times as fast as one by one."""
        if isinstance(prompts, str):
            raise InputError("expected a list of prompts, found one str")
        streams: list[Stream] = []
        try:
            streams.extend(self.stream(prompt, **settings) for prompt in prompts)
            return [stream.finish() for stream in streams]
        finally:
            for stream in streams:
                stream.close()
