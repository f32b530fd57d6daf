"""From texts to vectors, labels and scores."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._loading import LoadOptions, Native, PathLike, TextModel
from .errors import TruncationWarning
from .text import Texts

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _tell_of_cuts(count: int) -> None:
    """The message has no count, so that Python shows it once and not for each batch."""
    if count:
        warnings.warn("some texts were cut to the model's limit of tokens", TruncationWarning, stacklevel=3)


class Embedder(TextModel[_native.Embedder]):
    """Turns texts into vectors as sentence-transformers does. The source is a folder or a Hub id."""

    _native_type = _native.Embedder

    def __init__(
        self,
        source: PathLike,
        *,
        revision: str | None = None,
        graph: str | None = None,
        max_tokens: int | None = None,
        token_budget: int | None = None,
        pooling: str | None = None,
        **options: Unpack[LoadOptions],
    ) -> None:
        super().__init__(source, revision, graph, options, max_tokens=max_tokens, token_budget=token_budget, pooling=pooling)

    @property
    def dimension(self) -> int:
        return self._get().dimension()

    @property
    def max_tokens(self) -> int:
        return self._get().max_tokens()

    def embed(self, texts: Texts, *, prompt: str | None = None, prompt_name: str | None = None) -> NDArray[np.float32]:
        """A row for each text. `prompt_name` is one that the model states, such as "query"."""
        vectors, cut = self._get().embed(texts, prompt, prompt_name)
        _tell_of_cuts(cut)
        return vectors


class _Scorer(TextModel[Native]):
    """A model whose own head gives the answer, so it takes no pooling."""

    def __init__(
        self,
        source: PathLike,
        *,
        revision: str | None = None,
        graph: str | None = None,
        max_tokens: int | None = None,
        token_budget: int | None = None,
        **options: Unpack[LoadOptions],
    ) -> None:
        super().__init__(source, revision, graph, options, max_tokens=max_tokens, token_budget=token_budget)


@dataclass(frozen=True)
class Classification:
    """The best label with its score, and the score of each label."""

    label: str
    score: float
    scores: dict[str, float]


class Classifier(_Scorer[_native.Classifier]):
    """Gives each text a label. The source is a folder or a Hub id."""

    _native_type = _native.Classifier

    @property
    def labels(self) -> list[str]:
        return self._get().labels()

    def classify(self, texts: Texts) -> list[Classification]:
        answers, labels = self._get().classify(texts), self.labels
        _tell_of_cuts(sum(is_cut for *_, is_cut in answers))
        return [Classification(label, score, dict(zip(labels, scores))) for label, score, scores, _ in answers]


class Reranker(_Scorer[_native.Reranker]):
    """Scores texts against a query, as a cross-encoder does. The source is a folder or a Hub id."""

    _native_type = _native.Reranker

    def score(self, query: str, texts: Texts) -> NDArray[np.float32]:
        """A score for each text, in their order. Higher is better."""
        scores, cut = self._get().score(query, texts)
        _tell_of_cuts(cut)
        return scores

    def rank(self, query: str, texts: Texts) -> list[tuple[int, float]]:
        """The index and score of each text, best first. Texts that tie keep their order."""
        return sorted(enumerate(self.score(query, texts).tolist()), key=lambda pair: -pair[1])
