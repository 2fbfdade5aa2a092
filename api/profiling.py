"""`profile`: modelled time, from sizes alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from xdsl.dialects import func

from ..analysis.buffers import Placement, used_bytes
from ..dialects.diagnostics import Diagnostic
from ..dialects.layout import align_up
from ..dialects.memory import name_of
from ..dialects.sve import is_for_a64fx
from ..frontend.mlir import entry_function
from ..interpreter.arguments import Signature
from ..targets.chips import BLOCK_BYTES
from ..timing.kernel import KernelModel, Workload
from ..timing.results import Timing
from ..timing.runs import MissingArgumentError, MissingShapeError
from ..timing.sve_kernel import SveModel, SveWorkload
from .compiling import Passes, Source, compile, load_entry, module_around
from .extents import check_extents
from .inputs import Inputs, Params
from .oracle import Oracle, find_oracle


@dataclass(frozen=True)
class ProfileReport:
    timing: Timing
    """For the A64FX, an `SveTiming`."""
    function: func.FuncOp
    """As compiled."""
    params: Params
    remarks: list[Diagnostic]
    pointers: list[Placement] = field(default_factory=list[Placement])
    """The arrays of `__ubuf__` pointers whose size is known, assumed to lie end to end."""


class Profiler:
    """A compiled function, to be timed for any parameters that suit its `source`."""

    def __init__(
        self,
        function: func.FuncOp,
        oracle: Oracle | None = None,
        arguments: Mapping[str, Any] | None = None,
        shapes: Mapping[str, Sequence[int | str]] | None = None,
        source: func.FuncOp | None = None,
    ):
        self._source = source
        self._model = (
            SveModel(function, source) if is_for_a64fx(function) else KernelModel(function)
        )
        self.signature = Signature(function, {})
        self._inputs = Inputs(oracle, arguments or {}, shapes or {}, seed=0)

    def time(self, params: Params, timeline: bool = False) -> Timing:
        return self.workload(params).time(timeline=timeline)

    def pointers(self, workload: Workload | SveWorkload) -> list[Placement]:
        if isinstance(workload, SveWorkload) or isinstance(self._model, SveModel):
            return []
        sizes = self.signature.pointer_bytes({name_of(k): v for k, v in workload.shapes.items()})
        placed, end = list[Placement](), used_bytes(self._model.placements.values(), "ub")
        for name, size_bytes in sizes.items():
            pointer = self.signature.pointers[name]
            placed.append(Placement(pointer, "ub", end, align_up(size_bytes, BLOCK_BYTES)))
            end = placed[-1].end_bytes
        return placed

    def workload(self, params: Params) -> Workload | SveWorkload:
        try:
            with np.errstate(all="ignore"):  # Masked elements hold any bits.
                return self._workload_for(params)
        except MissingShapeError as error:
            advice = self._inputs.shape_advice(self.signature, params, name_of(error.buffer))
            raise MissingShapeError(error.buffer, advice) from None

    def _workload_for(self, params: Params) -> Workload | SveWorkload:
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

    def _workload(
        self, values: Mapping[str, Any], shapes: Mapping[str, Sequence[int]]
    ) -> Workload | SveWorkload:
        signature = self.signature
        arguments = dict(zip(signature.names, self._model.function.args, strict=True))
        arrays = {name: np.ma.getdata(signature.convert(name, v)) for name, v in values.items()}
        known = {k: arrays[k].shape for k in signature.pointers if k in arrays and arrays[k].ndim}
        known |= signature.known_shapes(arrays, shapes)
        signature.pointer_bytes(known)
        if self._source is not None:
            scalars = {k: arrays[k][()] for k in signature.value_shapes if k in arrays}
            check_extents(self._source, scalars, known)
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
    own = entry_function(compiled.module, function.sym_name.data)
    profiler = Profiler(own, found, arguments, shapes, function)
    workload = profiler.workload(params)
    timing = workload.time(timeline=timeline)
    return ProfileReport(timing, own, params, compiled.remarks, profiler.pointers(workload))
