"""Pipes and cores, which run at the same time on the chip.

Here work runs as soon as it is issued, unless its pipe waits for a flag. Vector clocks tell which
earlier work might still be running on the chip, and touching its bytes is a race. So one run finds
the races of every possible timing.
"""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np
from xdsl.dialects import memref
from xdsl.ir import Operation

from ..analysis.structure import accesses_in
from ..dialects import asc, ascv
from ..dialects.diagnostics import Diagnostic, Position
from ..targets.chips import SCALAR_PIPE, VECTOR_PIPE
from .cores import Core, Flag, Launch, Step, Work
from .cube import is_small_mmad
from .loops import Body
from .machine import FaultError, Machine, Trip, in_trips
from .memory import Buffer, Touch
from .races import Reach, record, rivals
from .vector_compute import Instruction


class _Stream(NamedTuple):
    """Work that is ordered alike."""

    pipe: str
    lingers: bool = False
    """Whether later work on the same pipe may start before this has finished."""
    is_logical: bool = False

    def follows(self, earlier: "_Stream") -> bool:
        """Whether program order is enough."""
        if self.pipe == earlier.pipe:
            return not earlier.lingers
        return SCALAR_PIPE in (self.pipe, earlier.pipe) and (self.is_logical or earlier.is_logical)


def _fault(work: Work, rule: str, message: str) -> NoReturn:
    raise FaultError(Diagnostic.at(work.op, "error", rule, message + in_trips(work.counters)))


def _noun(op: Operation) -> str:
    if isinstance(op, asc.CopyOp | asc.BurstCopyOperation):
        return "copy"
    return "vector function" if isinstance(op, asc.VectorFunctionOp) else op.name


def _line(work: Work) -> str:
    return f"line {Position.of(work.op).line}{in_trips(work.counters)}"


def _flag_name(flag: Flag) -> str:
    return "flag {} -> {}, id {}".format(*flag)


def _issued(machine: Machine, op: Operation, pipe: str) -> Work:
    return Work(op, pipe, [(trip.loop, trip.counter) for trip in machine.trips])


def _start(machine: Machine, work: Work) -> int:
    machine.work.append(work)
    machine.core.started[work.pipe] = len(machine.work)
    return len(machine.work)


def _issue(machine: Machine, step: Step) -> None:
    core, pipe = machine.core, step.work.pipe
    if pipe in core.held or (step.awaited is not None and not core.raised.get(step.awaited)):
        core.held.setdefault(pipe, deque()).append(step)
    else:
        step.run(step.work)


def _resume(machine: Machine) -> None:
    """Run what the flags set so far let through."""
    core, trips = machine.core, machine.trips
    while ready := [
        pipe
        for pipe, queue in core.held.items()
        if (flag := queue[0].awaited) is None or core.raised.get(flag)
    ]:
        step = core.held[ready[0]].popleft()
        if not core.held[ready[0]]:
            del core.held[ready[0]]
        machine.trips = [Trip(loop, counter, 0) for loop, counter in step.work.counters]
        step.run(step.work)
    machine.trips = trips


def _deadlock(core: Core) -> NoReturn:
    first, *others = (queue[0] for queue in core.held.values())

    def waits(step: Step) -> str:
        assert step.awaited is not None
        return f"pipe {step.work.pipe} waits for {_flag_name(step.awaited)}"

    message = f"{waits(first)}, which is never set"
    message += "".join(f", while {waits(step)} on {_line(step.work)}" for step in others)
    _fault(first.work, "deadlock", message)


def _drain(machine: Machine) -> None:
    core = machine.core
    if core.held:
        _deadlock(core)
    for pipe in core.clocks:
        core.learn(pipe, core.started)
    core.histories = {}


def finish_core(machine: Machine) -> None:
    if machine.core.held:
        _deadlock(machine.core)
    for flag, sets in machine.core.raised.items():
        if sets and machine.sanitize:
            message = f"nothing waits for {_flag_name(flag)}, so the next kernel would find it set"
            _fault(sets[0][0], "flag-left-set", message)


def _reaches(machine: Machine, number: int, touches: Sequence[Touch]) -> list[Reach]:
    grouped: dict[tuple[Buffer, bool], list[Touch]] = {}
    for touch in touches:
        grouped.setdefault((touch.buffer, touch.is_store), []).append(touch)
    reaches: list[Reach] = []
    for (buffer, _), own in grouped.items():
        start, stop = buffer.start_bytes, buffer.start_bytes + buffer.size_bytes
        if not machine.is_on_chip(buffer):
            start = min(int(touch.units.min()) * touch.unit_bytes for touch in own)
            stop = max((int(touch.units.max()) + 1) * touch.unit_bytes for touch in own)
        reaches.append(Reach(number, start, stop, own))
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
    else:
        remedy = f"with no flag {other.pipe} -> {work.pipe} between them"
    message = (
        f"this {_noun(work.op)}{in_trips(work.counters)} {'writes' if is_store else 'reads'} byte "
        f"{clash[1] - buffer.start_bytes:,} of %{buffer.name}, which the {_noun(other.op)} on "
        f"{_line(other)} {'writes' if wrote else 'reads'}, {remedy}"
    )
    raise FaultError(Diagnostic.at(work.op, "error", "race", message))


def _is_atomic(machine: Machine, reach: Reach) -> bool:
    return "atomic" in machine.work[reach.number - 1].op.properties


def _check(machine: Machine, stream: _Stream | None, reaches: list[Reach]) -> None:
    core = machine.core
    for reach in reaches:
        clashes: list[tuple[tuple[int, int], bool]] = []
        for earlier, wrote, history in rivals(core.histories, reach):
            assert isinstance(earlier, _Stream)
            if stream is not None and not stream.follows(earlier):
                known = core.clocks[stream.pipe][earlier.pipe]
                if (clash := history.clash(reach, known)) is not None:
                    clashes.append((clash, wrote))
        if clashes:  # Waiting for the latest often settles the others too.
            _race(machine, reach, *max(clashes), same_core=True)
        if core.launch is not None and not machine.is_on_chip(reach.touches[0].buffer):
            core.launch.running.append(reach)
            for added, wrote, history in rivals(core.launch.finished, reach):
                commutes = added and _is_atomic(machine, reach)
                if not commutes and (clash := history.clash(reach, 0)) is not None:
                    _race(machine, reach, clash, wrote, same_core=False)
    for reach in reaches if stream is not None else ():
        record(core.histories, stream, reach)


def _perform(
    machine: Machine, stream: _Stream | None, action: Callable[[], Any], work: Work
) -> Any:
    number, machine.touches = _start(machine, work), []
    result = action()
    touches, machine.touches = machine.touches, None
    if machine.sanitize:
        _check(machine, stream, _reaches(machine, number, touches))
    return result


def on_pipe(
    op: asc.CopyOperation | asc.ProductOperation | asc.FillOp | asc.VectorFunctionOp,
    instruction: Instruction,
) -> Instruction:
    """`instruction` as work on the pipe of `op`. A logical op races only with other cores."""
    if isinstance(op, asc.VectorFunctionOp):
        is_logical = all(isinstance(each, ascv.LogicalAccessOperation) for each in accesses_in(op))
        pipe, stream = VECTOR_PIPE, _Stream(VECTOR_PIPE, is_logical=is_logical)
    else:
        pipe = op.pipe
        stream = None if isinstance(op, asc.CopyOp | asc.MatmulOp) else _Stream(pipe, lingers=True)

    def issue(machine: Machine, *operands: Any) -> Sequence[Any]:
        own = _Stream(pipe, is_small_mmad(operands)) if isinstance(op, asc.MmadOp) else stream
        run = partial(_perform, machine, own, partial(instruction, machine, *operands))
        _issue(machine, Step(_issued(machine, op, pipe), run))
        return ()

    return issue


def on_scalar_pipe(op: memref.LoadOp | memref.StoreOp, instruction: Instruction) -> Instruction:
    stream, is_store = _Stream(SCALAR_PIPE), isinstance(op, memref.StoreOp)

    def access(machine: Machine, *operands: Any) -> Any:
        result = instruction(machine, *operands)
        buffer, *index = operands[is_store:]
        unit = buffer.elements([slice(position, position + 1) for position in index])
        machine.touch(Touch(buffer, is_store, unit, buffer.dtype.itemsize, None))
        return result

    def issue(machine: Machine, *operands: Any) -> Any:
        action = partial(access, machine, *operands)
        return _perform(machine, stream, action, _issued(machine, op, SCALAR_PIPE))

    return issue


def _set(machine: Machine, flag: Flag, work: Work) -> None:
    core, (setter, waiter, _) = machine.core, flag
    sets, (earlier, wait) = (
        core.raised.setdefault(flag, deque()),
        core.last_use.get(flag, (work, 0)),
    )
    if machine.sanitize and (sets or wait > core.clocks[setter][waiter]):
        cause = "with no wait between" if sets else "and the wait for that may not have run yet"
        message = f"{_flag_name(flag)} was set on {_line(sets[0][0] if sets else earlier)}, {cause}"
        _fault(work, "flag-set-twice", f"{message}; this sets it again")
    sets.append((work, core.clocks[setter] | {setter: core.started[setter]}))


def _wait(machine: Machine, flag: Flag, work: Work) -> None:
    core = machine.core
    setter, known = core.raised[flag].popleft()
    core.last_use[flag] = setter, _start(machine, work)
    core.learn(work.pipe, known)
    if work.pipe == SCALAR_PIPE:  # Whatever follows is issued only now.
        known = core.clocks[SCALAR_PIPE] | {SCALAR_PIPE: core.started[SCALAR_PIPE]}
        for pipe in core.clocks:
            _issue(machine, Step(work._replace(pipe=pipe), partial(_learn, core, known)))


def _learn(core: Core, known: dict[str, int], work: Work) -> None:
    core.learn(work.pipe, known)


def flag_instruction(op: asc.FlagOperation) -> Instruction:
    setter, waiter = op.pipes

    def issue(machine: Machine, id_: Any) -> None:
        if not 0 <= id_ < machine.chip.flag_ids:
            message = f"the id is {id_}, and flags have ids 0..{machine.chip.flag_ids - 1}"
            machine.fault(op, "field-range", message)
        flag = setter, waiter, int(id_)
        if isinstance(op, asc.SetFlagOp):
            _issue(machine, Step(_issued(machine, op, setter), partial(_set, machine, flag)))
            _resume(machine)
        else:
            _issue(machine, Step(_issued(machine, op, waiter), partial(_wait, machine, flag), flag))
            if SCALAR_PIPE in machine.core.held:
                _deadlock(machine.core)

    return issue


def barrier_instruction(op: asc.PipeBarrierOp) -> Instruction:
    pipe = op.pipe.data

    def complete(core: Core, _: Work) -> None:
        core.learn(pipe, {pipe: core.started[pipe]})

    def issue(machine: Machine) -> None:
        _issue(machine, Step(_issued(machine, op, pipe), partial(complete, machine.core)))

    return _drain if pipe == asc.ALL_PIPES else issue


def launch_instruction(op: asc.LaunchOp) -> Instruction:
    def run(machine: Machine, body: Body, count: Any) -> Sequence[Any]:
        chip = machine.chip
        most, pipes = (
            (chip.cube_cores, chip.cube_pipes) if op.cube else (chip.vector_cores, chip.pipes)
        )
        if not 0 <= count <= most:
            message = f"this launch takes {count} cores, and the chip has {most}"
            machine.fault(op, "field-range", message)
        _drain(machine)
        outside, launch = machine.core, Launch()
        machine.trips.append(trip := Trip(op, None, 0))
        for core in np.arange(count, dtype=np.int64):
            for reach in launch.running:
                record(launch.finished, _is_atomic(machine, reach), reach)
            launch.running, machine.core = [], Core(pipes, launch)
            trip.counter, trip.first_access = core, len(machine.accesses)
            body(core)
            finish_core(machine)
        machine.trips.pop()
        machine.core = outside
        machine.block_runs[op.body.block] += int(count)
        return ()

    return run
