"""A user's oracle: a Python file with `inputs(rng, **params)` and `reference(**inputs)`."""

import inspect
import sys
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, cast

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ..dialects.diagnostics import InputError, Position
from ..interpreter.numerics import real_array
from .compiling import Source
from .importing import AscendC
from .user_code import beside, guarded


class Oracle:
    def __init__(self, path: Path, text: bytes | None = None):
        """With `text`, the file need not be on this machine."""
        self.path = path
        with beside(path) if text is None else nullcontext():
            self.text: bytes = self._guarded(path.read_bytes) if text is None else text
            self._names: dict[str, Any] = self._guarded(self._run)
        for name in ("inputs", "reference"):
            if not callable(self._names.get(name)):
                raise self.error(f"an oracle must define the function {name}")
        self._signature = cache(self._signature_of)

    def _signature_of(self, name: str) -> inspect.Signature:
        return inspect.signature(self._names[name])

    def _run(self) -> dict[str, Any]:
        # A real module, since `dataclass` looks its classes up in it.
        module = sys.modules["xasc_oracle"] = ModuleType("xasc_oracle")
        module.__file__ = str(self.path)
        exec(compile(self.text, str(self.path), "exec"), vars(module))
        return vars(module)

    def error(self, message: str) -> InputError:
        return InputError(Position(str(self.path)), message)

    def _guarded(self, call: Callable[[], Any]) -> Any:
        with np.errstate(all="ignore"):
            return guarded(self.path, call)

    def _call(self, name: str, /, *arguments: Any, **keywords: Any) -> dict[str, Any]:
        try:
            self._signature(name).bind(*arguments, **keywords)
        except TypeError as error:
            source = "inputs and --arg" if name == "reference" else "--set and --sweep"
            raise self.error(f"{name}: {error}; its arguments come from {source}") from None
        result = self._guarded(lambda: self._names[name](*arguments, **keywords))
        if not isinstance(result, Mapping):
            raise self.error(f"{name} must return a dict by name, not {type(result).__name__}")
        return {str(key): value for key, value in cast(Mapping[Any, Any], result).items()}

    def inputs(self, rng: np.random.Generator, params: Mapping[str, Any]) -> dict[str, Any]:
        return self._call("inputs", rng, **params)

    def reference(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        if not (outputs := self._call("reference", **inputs)):
            raise self.error("reference returns no output to compare")
        for name, value in outputs.items():
            if real_array(value) is None:
                raise self.error(f"reference returns {name} as no array of real numbers")
        return outputs

    @property
    def has_shapes(self) -> bool:
        return "shapes" in self._names

    def shapes(self, params: Mapping[str, Any]) -> dict[str, Any]:
        return self._call("shapes", **params) if self.has_shapes else {}


def find_oracle(source: Source, oracle: str | Path | Literal[False] | None) -> Oracle | None:
    if oracle is None and not isinstance(source, ModuleOp):
        beside = Path(source.path if isinstance(source, AscendC) else source).with_suffix(".py")
        return Oracle(beside) if beside.is_file() else None
    return Oracle(Path(oracle)) if oracle else None
