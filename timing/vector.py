"""The cycles of one call of a vector function. docs/timing-vector.md says what is modelled."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import get_args

from xdsl.ir import SSAValue

from ..dialects import asc
from ..targets.chips import BLOCK_BYTES
from ..targets.vector_timing import VectorTiming
from .results import VectorTime
from .vector_call import Call, Mechanism
from .vector_decoder import Program
from .vector_report import Report

_AMPLE_REGISTERS = 1024
"""More than a full queue and all instructions in flight can hold."""


class _LostCycles(Mapping[str, float]):
    """Each figure takes another run of the model, so none is worked out until it is read."""

    def __init__(self, lost_to: Callable[[Mechanism], float]):
        self._lost_to = cache(lost_to)

    def __getitem__(self, mechanism: str) -> float:
        if mechanism not in get_args(Mechanism):
            raise KeyError(mechanism)
        return self._lost_to(mechanism)

    def __iter__(self) -> Iterator[str]:
        return iter(get_args(Mechanism))

    def __len__(self) -> int:
        return len(get_args(Mechanism))


class VectorModel:
    def __init__(self, vf: asc.VectorFunctionOp, timing: VectorTiming):
        self._vf, self._timing, self._program = vf, timing, Program(vf, timing)
        self.inputs: tuple[SSAValue, ...] = self._program.scalars.inputs
        """The integers and buffers from outside on which the time depends, and any `memref.dim`.
        A buffer's value is its byte address in UB."""
        period_bytes = timing.banks.banks * BLOCK_BYTES
        self.periods = tuple(
            period_bytes if self._program.scalars.is_periodic(value) else 0 for value in self.inputs
        )
        """For each input, what can be added to it without effect, or 0."""
        self._times: dict[tuple[int, ...], VectorTime] = {}

    def time(self, values: tuple[int, ...]) -> VectorTime:
        values = tuple(
            value % period if period else value
            for value, period in zip(values, self.periods, strict=True)
        )
        if (time := self._times.get(values)) is None:
            time = self._times[values] = self._time(values)
        return time

    def follow(
        self, values: tuple[int, ...], without: Mechanism | None = None, skips: bool = True
    ) -> Call:
        """One run of the model. It can leave out a mechanism, or follow every trip."""
        return Call(self._program.body, self._scalars(values), self._timing, without, skips)

    def _scalars(self, values: tuple[int, ...]) -> list[int]:
        scalars = list(self._program.initial)
        for slot, value in zip(self._program.input_slots, values, strict=True):
            scalars[slot] = value
        return scalars

    def _time(self, values: tuple[int, ...]) -> VectorTime:
        report = Report(self.follow(values), self._timing)
        cycles, present, bound = report.call.cycles, report.mechanisms(), report.bound()

        def lost_to(mechanism: Mechanism) -> float:
            if mechanism not in present:
                return 0.0
            return max(cycles - self.follow(values, mechanism).cycles, 0.0)

        def with_ample_registers() -> Call:
            timing = replace(self._timing, physical_registers=_AMPLE_REGISTERS)
            return Call(self._program.body, self._scalars(values), timing)

        return VectorTime(
            cycles,
            report.instructions,
            report.op_cycles(self._vf),
            _LostCycles(lost_to),
            report.bank_reads,
            report.bank_writes,
            report.peak_cycles,
            cache(lambda: bound.name(with_ample_registers)),
        )
