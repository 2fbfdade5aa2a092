"""The loops of a kernel for the A64FX."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects import scf

from ..dialects import sve
from .loops import Body, LoopRunner
from .machine import Machine
from .vector_compute import Instruction


def loop_instruction(loop: scf.ForOp) -> Instruction:
    runner, has_threads = LoopRunner(loop, can_batch=False), sve.THREADS_ATTR in loop.attributes

    def run(machine: Machine, body: Body, *operands: Any) -> Sequence[Any]:
        threads = machine.threads
        is_shared = has_threads and machine.sanitize and threads.loop is None

        def trip(*arguments: Any) -> tuple[Any, ...]:
            machine.check_patience()
            threads.trip += is_shared
            return body(*arguments)

        if is_shared:
            threads.loop, threads.first_trip = loop, threads.trip + 1
            threads.step = int(operands[2])
        results = runner(machine, trip, *operands)
        if is_shared:
            threads.loop = None
        return results

    return run
