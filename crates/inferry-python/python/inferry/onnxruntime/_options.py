"""onnxruntime's options. One that could change an answer is obeyed or refused; one that tunes its engine has no effect."""

from dataclasses import dataclass, field
from enum import IntEnum

from .._loading import LoadOptions
from ..errors import UnsupportedError

# The entries that concern only onnxruntime's threads, allocator and packing of weights.
_TUNING_ENTRIES = ("session.intra_op", "session.inter_op", "session.use_env_allocators", "session.disable_prepacking", "session.dynamic_block_base", "session.force_spinning_stop", "memory.")


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def _check_entry(key: str) -> None:
    if not key.startswith(_TUNING_ENTRIES):
        raise UnsupportedError(f"the configuration entry {key!r} is not supported")


@dataclass(slots=True)
class SessionOptions:
    """It has slots, so that setting an option that is not here is an error."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    optimized_model_filepath: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict)
    _dims: dict[str, int] = field(default_factory=dict)

    def add_session_config_entry(self, key: str, value: str) -> None:
        _check_entry(key)
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._dims[name] = size

    def register_custom_ops_library(self, path: str) -> None:
        raise UnsupportedError("register_custom_ops_library is not supported: such libraries are built for onnxruntime")

    def _for_inferry(self) -> LoadOptions:
        for name in ["enable_profiling", "optimized_model_filepath"]:
            if getattr(self, name):
                raise UnsupportedError(f"the option {name} is not supported")
        optimize = self.graph_optimization_level != GraphOptimizationLevel.ORT_DISABLE_ALL
        return {"threads": max(self.intra_op_num_threads, 0), "optimize": optimize, "dims": self._dims}


@dataclass(slots=True)
class RunOptions:
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    def add_run_config_entry(self, key: str, value: str) -> None:
        _check_entry(key)
