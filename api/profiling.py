"""`profile`: modelled time, from sizes alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from xdsl.dialects import func

from ..dialects.diagnostics import Diagnostic
from ..frontend.mlir import entry_function
from ..interpreter.arguments import Signature
from ..timing.kernel import KernelModel, Workload
from ..timing.results import Timing
from ..timing.runs import MissingArgumentError
from .compiling import Passes, Source, compile, load_entry, module_around
from .inputs import Inputs, Params
from .oracle import Oracle, find_oracle


@dataclass(frozen=True)
class ProfileReport:
    timing: Timing
    function: func.FuncOp
    """As compiled."""
    params: Params
    remarks: list[Diagnostic]


class Profiler:
    """A compiled function, to be timed for any parameters."""

    def __init__(
        self,
        function: func.FuncOp,
        oracle: Oracle | None = None,
        arguments: Mapping[str, Any] | None = None,
        shapes: Mapping[str, Sequence[int | str]] | None = None,
    ):
        self._model, self.signature = KernelModel(function), Signature(function, {})
        self._inputs = Inputs(oracle, arguments or {}, shapes or {}, seed=0)

    def time(self, params: Params, timeline: bool = False) -> Timing:
        return self.workload(params).time(timeline=timeline)

    def workload(self, params: Params) -> Workload:
        """The oracle's `inputs` allocate, so they are asked for only if nothing else will do."""
        inputs, signature = self._inputs, self.signature
        shapes = inputs.shapes_for(self, params)
        if inputs.oracle is None or inputs.oracle.has_shapes:
            try:
                return self._workload(inputs.stated(signature, params), shapes)
            except MissingArgumentError:
                if inputs.oracle is None:
                    raise
        values = inputs.from_oracle(signature, params)
        return self._workload({k: v for k, v in values.items() if k in signature.names}, shapes)

    def _workload(self, values: Mapping[str, Any], shapes: Mapping[str, Sequence[int]]) -> Workload:
        signature = self.signature
        arguments = dict(zip(signature.names, self._model.function.args, strict=True))
        arrays = {name: np.ma.getdata(signature.convert(name, v)) for name, v in values.items()}
        known = signature.known_shapes(arrays, shapes)
        return self._model.workload(
            {arguments[name]: array[()] for name, array in arrays.items()},
            {arguments[name]: shape for name, shape in known.items()},
        )


def profile(
    source: Source,
    passes: Passes = "",
    params: Mapping[str, Any] | None = None,
    *,
    oracle: str | Path | Literal[False] | None = None,
    arguments: Mapping[str, Any] | None = None,
    shapes: Mapping[str, Sequence[int | str]] | None = None,
    entry: str | None = None,
    timeline: bool = False,
) -> ProfileReport:
    """Compile, and model the time for `params`, which are as in one case of `check`."""
    function, found = load_entry(source, entry), find_oracle(source, oracle)
    compiled, params = compile(module_around(function), passes), dict(params or {})
    function = entry_function(compiled.module, function.sym_name.data)
    timing = Profiler(function, found, arguments, shapes).time(params, timeline)
    return ProfileReport(timing, function, params, compiled.remarks)
