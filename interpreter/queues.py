"""The queues of the pipes. Work runs as soon as it is issued, unless its pipe waits."""

from collections import deque
from sys import intern
from typing import NoReturn

from xdsl.ir import Operation

from ..dialects.diagnostics import Diagnostic, Position
from .cores import Core, Step, Work
from .machine import FaultError, Machine, Trip, counters_of, in_trips


def fault(work: Work, rule: str, message: str) -> NoReturn:
    raise FaultError(Diagnostic.at(work.op, "error", rule, message + in_trips(work.counters)))


def line_of(work: Work) -> str:
    return f"line {Position.of(work.op).line}{in_trips(work.counters)}"


def issued(machine: Machine, op: Operation, pipe: str) -> Work:
    """On the pipe of that name in the unit whose code this is."""
    return Work(op, intern(machine.core.unit + pipe), counters_of(machine.trips))


def start(machine: Machine, work: Work) -> int:
    machine.work.append(work)
    machine.core.started[work.pipe] = len(machine.work)
    return len(machine.work)


def issue(machine: Machine, step: Step) -> None:
    held, pipe = machine.core.held, step.work.pipe
    if pipe in held or step.lacks() is not None:
        held.setdefault(pipe, deque()).append(step)
        return
    step.run(step.work)
    trips = machine.trips
    while held and (ready := [pipe for pipe, queue in held.items() if queue[0].lacks() is None]):
        step = held[ready[0]].popleft()
        if not held[ready[0]]:
            del held[ready[0]]
        machine.trips = [Trip(loop, counter, 0) for loop, counter in step.work.counters]
        step.run(step.work)
    machine.trips = trips


def deadlock(core: Core) -> NoReturn:
    heads = [queue[0] for queue in core.held.values()]
    first, *others = (step for step in heads if step.lacks())
    message = f"pipe {first.work.pipe} waits for {first.lacks()}, which is never set"
    for step in others:
        message += f", while pipe {step.work.pipe} waits for {step.lacks()} on {line_of(step.work)}"
    fault(first.work, "deadlock", message)
