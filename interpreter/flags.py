"""Flags, barriers and unit flags: what each makes a pipe wait for, and what it then knows."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ..dialects import asc
from ..targets.chips import (
    CROSS_FLAG_IDS,
    MAX_CROSS_FLAG_COUNT,
    SCALAR_PIPE,
    SECOND_CORE_FLAG_OFFSET,
    UNIT_FLAG_BYTES,
)
from .cores import VECTOR_UNITS, Clock, Core, Flag, Flip, Step, Taken, Work
from .machine import Machine
from .queues import deadlock, fault, issue, issued, line_of, start
from .vector_compute import Instruction


def _check_room(core: Core, flag: Flag, work: Work) -> None:
    known = core.clocks[work.pipe]
    unsure = [each.set_by for each in flag.taken if each.number > known[each.wait.pipe]]
    pending = [*unsure, *(set_by for set_by, _ in flag.raised)]
    if flag.capacity == 1 and pending:
        cause = (
            "with no wait between" if flag.raised else "and the wait for that may not have run yet"
        )
        message = f"{flag.name} was set on {line_of(pending[-1])}, {cause}; this sets it again"
        fault(work, "flag-set-twice", message)
    if len(pending) >= flag.capacity:
        message = f"{flag.name} counts up to {flag.capacity}, and may get one set more here"
        fault(work, "flag-overflow", f"{message}; hold this core back with a flag the other way")
    for earlier in pending:
        if earlier.pipe != work.pipe:
            message = f"pipe {earlier.pipe} set {flag.name} on {line_of(earlier)}"
            fault(
                work, "flag-shared", f"{message}, and the wait for that may take this set instead"
            )


def _set(machine: Machine, flags: Sequence[Flag], work: Work) -> None:
    for flag in flags:
        if machine.sanitize:
            _check_room(machine.core, flag, work)
        flag.raised.append((work, machine.core.after(work.pipe)))


def _wait(machine: Machine, flags: Sequence[Flag], work: Work) -> None:
    core, number = machine.core, start(machine, work)
    for last in (flag.taken[-1] for flag in flags if flag.taken and machine.sanitize):
        if last.wait.pipe != work.pipe and last.number > core.clocks[work.pipe][last.wait.pipe]:
            message = f"this may take the set that pipe {last.wait.pipe} waits for"
            fault(work, "flag-shared", f"{message} on {line_of(last.wait)}; give each its own id")
    for flag in flags:
        set_by, known = flag.raised.popleft()
        flag.taken = [*flag.taken, Taken(set_by, work, number)][-flag.capacity :]
        core.learn(work.pipe, known)


def _unset(flags: Sequence[Flag]) -> str | None:
    return next((flag.name for flag in flags if not flag.raised), None)


def _fence(machine: Machine, work: Work, sources: Sequence[str]) -> None:
    """Hold every pipe of the unit until the work issued so far on `sources` is complete."""
    core, arrived = machine.core, list[Clock]()

    def arrive(own: Work) -> None:
        arrived.append(core.after(own.pipe))

    def leave(own: Work) -> None:
        for known in arrived:
            core.learn(own.pipe, known)

    def lacks() -> str | None:
        return None if len(arrived) == len(sources) else ""  # Another pipe names the cause.

    for pipe in sources:
        issue(machine, Step(work._replace(pipe=pipe), arrive))
    for pipe in core.own_pipes:
        issue(machine, Step(work._replace(pipe=pipe), leave, lacks))


def _signal(machine: Machine, op: asc.SignalOperation, pipe: str, flags: Sequence[Flag]) -> None:
    core, work = machine.core, issued(machine, op, pipe)
    if op.IS_SET:
        issue(machine, Step(work, partial(_set, machine, flags)))
        return
    issue(machine, Step(work, partial(_wait, machine, flags), partial(_unset, flags)))
    if pipe == SCALAR_PIPE:  # Whatever follows is issued only afterwards.
        if work.pipe in core.held and not core.is_mixed:
            deadlock(core)
        _fence(machine, work, [work.pipe])


def flag_instruction(op: asc.FlagOperation) -> Instruction:
    setter, waiter = op.pipes

    def signal(machine: Machine, id_: Any) -> None:
        if not 0 <= id_ < machine.chip.flag_ids:
            message = f"the id is {id_}, and flags have ids 0..{machine.chip.flag_ids - 1}"
            machine.fault(op, "field-range", message)
        unit = machine.core.unit
        flag = machine.core.flag(f"flag {unit}{setter} -> {unit}{waiter}, id {id_}")
        _signal(machine, op, setter if op.IS_SET else waiter, [flag])

    return signal


def cross_flag_instruction(op: asc.CrossFlagOperation) -> Instruction:
    kind, names_a_core = "single " * bool(op.single), bool(op.single) and asc.is_on_cube(op)
    pipe = op.acting_pipe

    def signal(machine: Machine, id_: Any) -> None:
        core, units, number = machine.core, VECTOR_UNITS, int(id_)
        if names_a_core:
            is_second = number >= SECOND_CORE_FLAG_OFFSET
            units, number = [units[is_second]], number - SECOND_CORE_FLAG_OFFSET * is_second
        if not 0 <= number < CROSS_FLAG_IDS:
            message = f"the id is {id_}, and flags between cores have ids 0..{CROSS_FLAG_IDS - 1}"
            extra = f", plus {SECOND_CORE_FLAG_OFFSET} for the second vector core" * names_a_core
            machine.fault(op, "field-range", message + extra)
        way = "from {} to the cube" if bool(core.unit) == op.IS_SET else "from the cube to {}"
        flags = [
            core.flag(f"{kind}flag {number} {way.format(unit[:-1])}", MAX_CROSS_FLAG_COUNT)
            for unit in ([core.unit] if core.unit else units)
        ]
        _signal(machine, op, pipe, flags)

    return signal


def drain(machine: Machine) -> None:
    core = machine.core
    if core.held:
        deadlock(core)
    for pipe in core.clocks:
        core.learn(pipe, core.started)
    core.histories = {}


def barrier_instruction(op: asc.PipeBarrierOp) -> Instruction:
    pipe = op.pipe.data

    def complete(core: Core, work: Work) -> None:
        core.learn(work.pipe, core.after(work.pipe))

    def barrier(machine: Machine) -> None:
        work = issued(machine, op, pipe)
        if pipe != asc.ALL_PIPES:
            issue(machine, Step(work, partial(complete, machine.core)))
        elif machine.core.is_mixed:
            _fence(machine, work, machine.core.own_pipes)
        else:
            drain(machine)

    return barrier


def under_unit_flag(
    core: Core, step: Step, stretches: Sequence[int], wants_full: bool, flips: bool
) -> Step:
    """`step` once these stretches of L0C are all full, or all empty."""
    bits = core.unit_flags
    run: Callable[[Work], None] = step.run

    def is_wrong(flip: Flip | None) -> bool:
        return (flip is not None and flip.is_full) != wants_full

    def lacks() -> str | None:
        if not any(map(is_wrong, set(map(bits.get, stretches)))):
            return None
        first = next(each for each in stretches if is_wrong(bits.get(each)))
        state = "full" if wants_full else "empty"
        return f"the unit flag that marks byte {first * UNIT_FLAG_BYTES:,} of L0C {state}"

    def guarded(work: Work) -> None:
        for flip in filter(None, set(map(bits.get, stretches))):
            core.learn(work.pipe, flip.known)
        run(work)
        if flips:
            bits.update(dict.fromkeys(stretches, Flip(not wants_full, work, core.after(work.pipe))))

    return Step(step.work, guarded, lacks)


def check_flags_at_end(machine: Machine) -> None:
    core = machine.core
    if core.held:
        deadlock(core)
    left = [(flag.name, flag.raised[0][0]) for flag in core.flags.values() if flag.raised]
    left += (
        (f"the unit flag of byte {stretch * UNIT_FLAG_BYTES:,} of L0C", flip.work)
        for stretch, flip in core.unit_flags.items()
        if flip.is_full
    )
    for name, work in left if machine.sanitize else ():
        message = f"nothing waits for {name}, so the next kernel would find it set"
        fault(work, "flag-left-set", message)
