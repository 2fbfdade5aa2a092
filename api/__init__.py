"""xasc as Python functions that return values. Bad input raises `InputError`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..dialects.diagnostics import Diagnostic, InputError
from ..frontend.mlir import parse_module
from .compiling import Compiled, compile, load
from .importing import AscendC
from .replies import WorkerError

if TYPE_CHECKING:
    from .checking import Case, CheckReport, check
    from .comparing_pipelines import CompareReport, compare
    from .linting import LintReport, lint
    from .profiling import ProfileReport, profile
    from .running import RunResult, run
    from .tuning import TuneInterrupt, TuneReport, tune

__all__ = [
    "AscendC",
    "Case",
    "CheckReport",
    "CompareReport",
    "Compiled",
    "Diagnostic",
    "InputError",
    "LintReport",
    "ProfileReport",
    "RunResult",
    "TuneInterrupt",
    "TuneReport",
    "WorkerError",
    "check",
    "compare",
    "compile",
    "lint",
    "load",
    "parse_module",
    "profile",
    "run",
    "tune",
]

# Imported on first use, so that `xasc-opt` starts without NumPy and isl.
_LAZY = {
    "checking": ("Case", "CheckReport", "check"),
    "comparing_pipelines": ("CompareReport", "compare"),
    "linting": ("LintReport", "lint"),
    "profiling": ("ProfileReport", "profile"),
    "running": ("RunResult", "run"),
    "tuning": ("TuneInterrupt", "TuneReport", "tune"),
}


def __getattr__(name: str) -> Any:
    for module, names in _LAZY.items():
        if name in names:
            return getattr(import_module(f".{module}", __package__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
