"""Pipes and cores, which run at the same time on the chip.

Here work runs as soon as it is issued, unless its pipe waits for a flag. Vector clocks tell which
earlier work might still be running on the chip, and touching its bytes is a race. So one run finds
the races of every possible timing.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple, NoReturn

import numpy as np
from xdsl.dialects import memref
from xdsl.ir import Operation

from ..analysis.structure import accesses_in, instructions_in
from ..dialects import asc, ascv
from ..dialects.diagnostics import Diagnostic, InputError
from ..targets.chips import SCALAR_PIPE, VECTOR_PIPE
from .cores import VECTOR_UNITS, Core, Launch, Step, Work, unit_of
from .cube import is_small_mmad, unit_flag_stretches
from .flags import check_flags_at_end, drain, under_unit_flag
from .grids import Grid
from .loops import Body
from .machine import FaultError, Machine, Trip, in_trips
from .memory import Buffer, Touch
from .queues import issue, issued, line_of, start
from .races import Reach, record, rivals
from .vector_compute import Instruction


class _Stream(NamedTuple):
    """Work that is ordered alike."""

    pipe: str
    lingers: bool = False
    """Whether later work on the same pipe may start before this has finished."""
    is_logical: bool = False
    adds: bool = False
    """Whether it is an atomic add to global memory."""


@cache
def _follows(later: _Stream, earlier: _Stream) -> bool:
    """Whether program order is enough."""
    if later.pipe == earlier.pipe:
        return not earlier.lingers
    unit = unit_of(later.pipe)
    has_scalar = unit == unit_of(earlier.pipe) and unit + SCALAR_PIPE in (later.pipe, earlier.pipe)
    return has_scalar and (later.is_logical or earlier.is_logical)


def _noun(op: Operation) -> str:
    if isinstance(op, asc.CopyOp | asc.BurstCopyOperation):
        return "copy"
    return "vector function" if isinstance(op, asc.VectorFunctionOp) else op.name


def _reaches(machine: Machine, number: int, touches: Sequence[Touch]) -> list[Reach]:
    grouped: dict[tuple[Buffer, bool], list[Touch]] = {}
    for touch in touches:
        grouped.setdefault((touch.buffer, touch.is_store), []).append(touch)
    reaches: list[Reach] = []
    for (buffer, _), own in grouped.items():
        first, stop = buffer.start_bytes, buffer.start_bytes + buffer.size_bytes
        if len(own) == 1 and isinstance(grid := own[0].units, Grid):
            first, stop = grid.min() * own[0].unit_bytes, (grid.max() + 1) * own[0].unit_bytes
        elif not machine.is_on_chip(buffer):
            first = min(int(touch.units.min()) * touch.unit_bytes for touch in own)
            stop = max((int(touch.units.max()) + 1) * touch.unit_bytes for touch in own)
        reaches.append(Reach(number, first, stop, own))
    return reaches


def _race(
    machine: Machine, reach: Reach, clash: tuple[int, int], wrote: bool, same_core: bool
) -> NoReturn:
    work, other = machine.work[reach.number - 1], machine.work[clash[0] - 1]
    buffer, is_store = reach.touches[0][:2]
    buffer = buffer.root or buffer
    if not same_core:
        remedy = "on another core, and nothing orders the cores of a launch"
    elif other.pipe == work.pipe:
        remedy = f"with no `asc.pipe_barrier {work.pipe}` between them"
    elif {unit_of(other.pipe), unit_of(work.pipe)} == {*VECTOR_UNITS}:
        remedy = "on the other vector core, and nothing orders the two"
    elif unit_of(other.pipe) != unit_of(work.pipe):
        remedy = f"with no cross-core flag {other.pipe} -> {work.pipe} between them"
    else:
        remedy = f"with no flag {other.pipe} -> {work.pipe} between them"
    message = (
        f"this {_noun(work.op)}{in_trips(work.counters)} {'writes' if is_store else 'reads'} byte "
        f"{clash[1] - buffer.start_bytes:,} of %{buffer.name}, which the {_noun(other.op)} on "
        f"{line_of(other)} {'writes' if wrote else 'reads'}, {remedy}"
    )
    raise FaultError(Diagnostic.at(work.op, "error", "race", message))


def _is_atomic(machine: Machine, reach: Reach) -> bool:
    return "atomic" in machine.work[reach.number - 1].op.properties


def _check(machine: Machine, stream: _Stream | None, reaches: list[Reach]) -> None:
    core = machine.core
    for reach in reaches:
        clashes: list[tuple[tuple[int, int], bool]] = []
        is_global = not machine.is_on_chip(reach.touches[0].buffer)
        is_added = is_global and _is_atomic(machine, reach)
        for earlier, wrote, history in rivals(core.histories, reach):
            assert isinstance(earlier, _Stream)
            if stream is None:
                break
            known = core.clocks[stream.pipe][earlier.pipe]
            if history.last > known and not _follows(stream, earlier):
                commutes = is_added and earlier.adds and stream.pipe != earlier.pipe
                if not commutes and (clash := history.clash(reach, known)) is not None:
                    clashes.append((clash, wrote))
        if clashes:  # Waiting for the latest often settles the others too.
            _race(machine, reach, *max(clashes), same_core=True)
        if core.launch is not None and is_global:
            core.launch.running.append(reach)
            for added, wrote, history in rivals(core.launch.finished, reach):
                commutes = added and is_added
                if not commutes and (clash := history.clash(reach, 0)) is not None:
                    _race(machine, reach, clash, wrote, same_core=False)
    for reach in reaches if stream is not None else ():
        record(core.histories, stream, reach)


def _perform(
    machine: Machine, stream: _Stream | None, action: Callable[[], Any], work: Work
) -> Any:
    machine.check_patience()
    number, machine.touches = start(machine, work), []
    result = action()
    touches, machine.touches = machine.touches, None
    if machine.sanitize:
        _check(machine, stream, _reaches(machine, number, touches))
    return result


def on_pipe(
    op: asc.QueuedOperation | asc.VectorFunctionOp, instruction: Instruction
) -> Instruction:
    """`instruction` as work on the pipe of `op`. A logical op races only with other cores."""
    if isinstance(op, asc.VectorFunctionOp):
        is_logical = all(isinstance(each, ascv.LogicalAccessOperation) for each in accesses_in(op))
        is_logical = is_logical and not instructions_in(op)
        pipe, like = VECTOR_PIPE, _Stream("", is_logical=is_logical)
    elif isinstance(op, asc.CopyOp | asc.MatmulOp):
        pipe, like = op.pipe, None
    else:
        pipe, like = op.pipe, _Stream("", lingers=True, adds="atomic" in op.properties)
    is_mmad, has_unit_flag = isinstance(op, asc.MmadOp), "unit_flag" in op.properties

    def queue(machine: Machine, *operands: Any) -> Sequence[Any]:
        work = issued(machine, op, pipe)
        stream = like and _Stream(work.pipe, *like[1:])
        if is_mmad:
            stream = _Stream(work.pipe, is_small_mmad(operands))
        step = Step(
            work, partial(_perform, machine, stream, partial(instruction, machine, *operands))
        )
        if has_unit_flag:
            flips = bool(operands[-1]) if is_mmad else "keep_full" not in op.properties
            stretches = unit_flag_stretches(op, operands)
            step = under_unit_flag(machine.core, step, stretches, not is_mmad, flips)
        issue(machine, step)
        return ()

    return queue


def on_scalar_pipe(op: memref.LoadOp | memref.StoreOp, instruction: Instruction) -> Instruction:
    is_store = isinstance(op, memref.StoreOp)

    def access(machine: Machine, *operands: Any) -> Any:
        result = instruction(machine, *operands)
        buffer, *index = operands[is_store:]
        unit = buffer.elements([slice(position, position + 1) for position in index])
        machine.touch(Touch(buffer, is_store, unit, buffer.dtype.itemsize, None))
        return result

    def run(machine: Machine, *operands: Any) -> Any:
        work = issued(machine, op, SCALAR_PIPE)
        if work.pipe in machine.core.held:
            message = f"the interpreter can't run {op.name} while its scalar pipe waits"
            raise InputError(op, f"{message}; write the other core's set before the wait")
        return _perform(machine, _Stream(work.pipe), partial(access, machine, *operands), work)

    return run


def vector_cores_instruction(op: asc.VectorCoresOp) -> Instruction:
    """The body takes the number of the vector core, and its copies of the buffers in UB."""

    def run(machine: Machine, body: Body, *buffers: Buffer) -> Sequence[Any]:
        machine.trips.append(trip := Trip(op, None, 0))
        for half, unit in enumerate(VECTOR_UNITS):
            trip.counter, machine.core.unit = np.int64(half), unit
            body(trip.counter, *(map(machine.on_second_core, buffers) if half else buffers))
        machine.trips.pop()
        machine.core.unit = ""
        machine.block_runs[op.body.block] += len(VECTOR_UNITS)
        return ()

    return run


def launch_instruction(op: asc.LaunchOp, natively: Callable[..., bool]) -> Instruction:
    """It takes the body, the values that this captures, and the count of cores."""
    chip = asc.chip_of(op)
    most, pipes = (chip.cube_cores, chip.cube_pipes) if op.cube else (chip.vector_cores, chip.pipes)
    if op.is_mixed:
        pipes += tuple(unit + pipe for unit in VECTOR_UNITS for pipe in chip.pipes)

    def run(machine: Machine, body: Body, *operands: Any) -> Sequence[Any]:
        *captured, count = operands
        if not 0 <= count <= most:
            message = f"this launch takes {count} cores, and the chip has {most}"
            machine.fault(op, "field-range", message)
        drain(machine)
        outside, launch = machine.core, Launch()

        def run_core(core: int) -> None:
            for reach in launch.running:
                record(launch.finished, _is_atomic(machine, reach), reach)
            launch.running, machine.core = [], Core(pipes, launch)
            machine.trips.append(trip := Trip(op, np.int64(core), len(machine.accesses)))
            body(trip.counter)
            check_flags_at_end(machine)
            machine.trips.pop()

        if not natively(machine, captured, int(count), run_core):
            for core in range(count):
                run_core(core)
        machine.core = outside
        machine.block_runs[op.body.block] += int(count)
        return ()

    return run
