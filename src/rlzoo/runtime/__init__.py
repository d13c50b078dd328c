"""Runs an algorithm's tensor functions eagerly, as compiled CPU graphs, or as CUDA graphs."""

from rlzoo.runtime.auto_config import Workload, choose_runtime
from rlzoo.runtime.compiled_function import CompiledFunction
from rlzoo.runtime.runtime import Runtime

__all__ = ["CompiledFunction", "Runtime", "Workload", "choose_runtime"]
