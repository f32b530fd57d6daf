"""Objects that pickle as their source and options, and load once in each process."""

import os
import threading
import uuid
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, Literal, TypedDict, TypeVar

from . import _native
from .errors import InputError

Native = TypeVar("Native")
PathLike = str | os.PathLike[str]

# Spark unpickles a closure for each task, so a worker keeps this many models after their objects are gone.
KEPT_MODELS = 8

_kept: OrderedDict[str, Any] = OrderedDict()
_loading = threading.Lock()


def _renew_lock() -> None:
    """The thread that held it may not have come along into the child."""
    global _loading
    _loading = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


class LoadOptions(TypedDict, total=False):
    """The keywords that every model takes."""

    threads: int | None
    weights: Literal["stored", "int8", "int4"]
    optimize: bool
    max_memory: int | None
    rules: Sequence[PathLike]
    dims: Mapping[str, int]


class Loaded(Generic[Native]):
    """Its attributes are all that `_load` needs. A copy that is unpickled loads when it is first used."""

    def __init__(self, options: LoadOptions) -> None:
        self._options: dict[str, Any] = dict(options)
        if isinstance(options.get("rules"), str):
            raise InputError("rules must be a list of paths")
        if "rules" in options:
            self._options["rules"] = [os.path.abspath(table) for table in options["rules"]]
        if "dims" in options:
            self._options["dims"] = dict(options["dims"])
        # A file may change, so only the copies of one object share a load.
        self._identity = uuid.uuid4().hex
        self._loaded: Native | None = self._load(_native.Builder(**self._options))

    def _load(self, builder: _native.Builder) -> Native:
        raise NotImplementedError

    def _get(self) -> Native:
        if self._loaded is None:
            with _loading:
                found = _kept.pop(self._identity, None) or self._load(_native.Builder(**self._options))
                self._loaded = _kept[self._identity] = found
                while len(_kept) > KEPT_MODELS:
                    _kept.popitem(last=False)
        return self._loaded

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_loaded": None}


class TextModel(Loaded[Native]):
    """A folder, or a repository on the Hub. Its copies load the commit that it did."""

    _native_type: Callable[..., Any]

    def __init__(self, source: PathLike, revision: str | None, graph: str | None, options: LoadOptions, **settings: Any) -> None:
        self._is_folder = not isinstance(source, str) or Path(source).exists()
        self._source = os.path.abspath(source) if self._is_folder else os.fspath(source)
        self._graph, self._settings = graph, settings
        self.revision = revision
        super().__init__(options)

    def _load(self, builder: _native.Builder) -> Native:
        location = _native.Location(self._source, self._is_folder, self.revision, self._graph)
        loaded = self._native_type(location, builder, **self._settings)
        self.revision = loaded.commit
        return loaded

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._source!r})"
