"""What each step of a trace asks of its pipe and of the memory system."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from xdsl.dialects import memref
from xdsl.dialects.builtin import i8
from xdsl.ir import Operation

from ..dialects import asc
from ..dialects.memory import GLOBAL_MEMORY, element_bytes, space_of
from ..dialects.stock import element_of
from ..targets.chips import (
    BLOCK_BYTES,
    FRACTAL_ROWS,
    SCALAR_PIPE,
    SECOND_CORE_FLAG_OFFSET,
    VECTOR_CORES_PER_CUBE,
    VECTOR_PIPE,
)
from ..targets.rates import Rates
from .cache import Traffic
from .results import VectorTime, VectorTimer
from .trace import Node

_WASTEFUL = 1.1
"""Requested bytes for each that is moved."""


@dataclass(frozen=True, slots=True)
class Work:
    op: Operation
    pipe: str
    issue_cycles: float
    """On the scalar unit."""
    cycles: float = 0
    """For which it holds its pipe, if nothing is in its way."""
    latency_cycles: float = 0
    floor_cycles: float = 0
    l2_cycles: float = 0
    hbm_cycles: float = 0
    """With the whole chip's bandwidth, as is `l2_cycles`."""
    queue_cycles: float = 0
    """For which L2 serves the same lines to other cores first."""
    moved_bytes: int = 0
    hbm_bytes: float = 0
    is_write: bool = False
    peak_cycles: float = 0
    """The least in which the cube could do its arithmetic."""
    shared: range = field(default=range(0))
    """The banks of L1, or the bytes of L0C under unit flags."""
    l1_cycles: float = 0
    """For which it holds those banks."""
    sets: tuple[Hashable, ...] = ()
    waits: tuple[Hashable, ...] = ()
    drains: bool = False
    """Whether it starts only when earlier work on its pipe is complete."""
    detail: str = ""
    drawback: str = ""
    """What makes a copy slower than its bytes alone would, to follow the words "slowed by"."""
    call: VectorTime | None = None
    """Of a vector function whose instructions the scalar unit queues one by one."""
    count: int = 1
    """How many like instructions it stands for. `issue_cycles` is of each, and `cycles` of all."""


@dataclass(frozen=True)
class Pricer:
    rates: Rates
    traffic: Mapping[Operation, Traffic]
    vector_models: Mapping[Operation, VectorTimer]

    def work(self, step: Node, unit: int) -> Work:
        """Unit 0 is the core that a launch names, and 1 and 2 are the vector cores of a cube."""
        op, rates = step.op, self.rates
        match op:
            case asc.VectorFunctionOp():
                time = self.vector_models[op].time(step.numbers)
                detail = f"{time.instructions:,} instructions"
                call = time if time.issue_cycles else None
                return Work(
                    op, VECTOR_PIPE, rates.issue_cycles, time.cycles, detail=detail, call=call
                )
            case asc.CopyInstruction():
                return self._copy(op, *step.numbers)
            case asc.MmadOp():
                return self._product(op, *step.numbers)
            case asc.FillOp():
                size_bytes = max(step.numbers[0], 0) * BLOCK_BYTES
                cycles = size_bytes / rates.l1_bytes_per_cycle
                return Work(op, op.pipe, rates.issue_cycles, cycles, detail=f"{size_bytes:,} B")
            case asc.FlagOperation():
                pipe = op.pipes[not op.IS_SET]
                return self._signal(op, pipe, rates.flag_cycles, (unit, op.pipes, *step.numbers))
            case asc.CrossFlagOperation():
                flags = _cross_flags(op, step.numbers[0], unit)
                return self._signal(op, op.acting_pipe, rates.cross_flag_cycles, *flags)
            case asc.PipeBarrierOp():
                pipe = SCALAR_PIPE if op.pipe.data == asc.ALL_PIPES else op.pipe.data
                return Work(op, pipe, rates.scalar_op_cycles, drains=True)
            case _:
                assert isinstance(op, memref.LoadOp | memref.StoreOp)
                is_far = isinstance(op, memref.LoadOp) and space_of(op.memref) == GLOBAL_MEMORY
                cycles = rates.scalar_gm_cycles if is_far else rates.scalar_access_cycles
                return Work(op, SCALAR_PIPE, 0, cycles)

    def _signal(self, op: asc.SignalOperation, pipe: str, delay: float, *flags: Hashable) -> Work:
        if op.IS_SET:
            return Work(op, pipe, self.rates.scalar_op_cycles, latency_cycles=delay, sets=flags)
        return Work(op, pipe, self.rates.scalar_op_cycles, waits=flags)

    def _product(self, op: asc.MmadOp, m: int, n: int, k: int, start: int, end: int) -> Work:
        kind, granule = str(element_of(op.left)), BLOCK_BYTES // element_bytes(op.left)
        if op.scales:
            kind, granule = ("fp4", 2 * granule) if element_of(op.left) == i8 else ("fp8", granule)
        rates, depth = self.rates, self.rates.cube_depths[kind]
        fractals = -(-m // FRACTAL_ROWS) * -(-n // FRACTAL_ROWS)
        return Work(
            op,
            op.pipe,
            rates.issue_cycles,
            rates.mmad_call_cycles + max(fractals * -(-k // granule) * granule / depth, 0),
            rates.mmad_latency_cycles,
            peak_cycles=max(m * n * k / (FRACTAL_ROWS**2 * depth), 0),
            shared=range(start, end),
            detail=f"{m} x {n} x {k}",
        )

    def _copy(self, op: asc.CopyInstruction, rows: int, length: int, start: int, end: int) -> Work:
        rates, route, size_bytes = self.rates, self.rates.routes[op.path], rows * length
        if not size_bytes:
            return Work(op, op.pipe, rates.issue_cycles)
        is_far, traffic = GLOBAL_MEMORY in op.path, self.traffic.get(op, Traffic(1, 0, 0, 0))
        request_bytes = rates.request_size_bytes(length) if is_far else rates.request_bytes
        requests = size_bytes * traffic.requested / request_bytes
        # The share of the requests that wait for HBM.
        slow = traffic.missed * (
            min(request_bytes / rates.fill_bytes, 1) if traffic.is_merged else 1
        )
        cycles = requests * rates.request_bytes / route.bytes_per_cycle
        cycles *= 1 + slow * (rates.miss_slowdown - 1)
        if isinstance(op, asc.FixpipeOp):
            elements = size_bytes / element_bytes(op.destination)
            cycles = max(cycles, elements / rates.fixpipe_elements_per_cycle)
            cycles /= 1 if op.dual_axis is None else VECTOR_CORES_PER_CUBE
        wait_cycles = rates.merge_cycles if traffic.is_merged else rates.contention_cycles
        line_cycles = requests * traffic.neighbours * rates.same_line_cycles
        cycles = max(
            cycles + route.call_cycles + rows * route.row_cycles,
            route.least_cycles,
            rival_cycles := requests * traffic.rivals * wait_cycles,
            rows * slow * rates.missed_row_cycles,
            line_cycles,
        )
        drawback = self._drawback(traffic, request_bytes) if rows > 1 or traffic.split else ""
        if rival_cycles and rival_cycles == cycles:
            drawback = "cores that all miss L2 on the same bytes at once"
        fetched_bytes = size_bytes * traffic.missed * (1 + traffic.split * rates.split_cost)
        written_bytes = size_bytes * traffic.written_back
        hbm_cost_bytes = (
            fetched_bytes
            + rows * slow * rates.hbm_row_bytes
            + written_bytes * rates.write_back_cost
        )
        return Work(
            op,
            op.pipe,
            rates.issue_cycles,
            cycles,
            route.latency_cycles + traffic.missed * rates.miss_cycles,
            route.floor_cycles,
            l2_cycles=self._l2_cycles(op, requests * request_bytes, fetched_bytes) if is_far else 0,
            queue_cycles=line_cycles if traffic.is_merged else 0,
            hbm_cycles=hbm_cost_bytes / rates.hbm_bytes_per_cycle,
            moved_bytes=size_bytes if is_far else 0,
            hbm_bytes=fetched_bytes + written_bytes,
            is_write=op.path[1] == GLOBAL_MEMORY,
            shared=range(start, end),
            l1_cycles=size_bytes / rates.l1_bytes_per_cycle if "l1" in op.path else 0,
            detail=f"{rows:,} x {length:,} B" if rows > 1 else f"{length:,} B",
            drawback=drawback,
        )

    def _drawback(self, traffic: Traffic, request_bytes: int) -> str:
        if self.rates.misaligned_share < 1 and traffic.split and traffic.requested > _WASTEFUL:
            return f"rows that do not start on {request_bytes} B"
        is_short = request_bytes < self.rates.request_bytes
        return f"rows of {request_bytes} B or less" if is_short else ""

    def _l2_cycles(
        self, op: asc.CopyInstruction, requested_bytes: float, fetched_bytes: float
    ) -> float:
        rates = self.rates
        if op.path[0] == GLOBAL_MEMORY:
            return max(requested_bytes - fetched_bytes, 0) / rates.l2_bytes_per_cycle
        cost = rates.l2_atomic_cost if "atomic" in op.properties else rates.l2_write_cost
        return requested_bytes * cost / rates.l2_bytes_per_cycle


def _cross_flags(op: asc.CrossFlagOperation, id_: int, unit: int) -> list[Hashable]:
    """Each is named by its vector core, by whether it leads to the cube, and by its id."""
    if unit:
        cores = [unit]
    elif op.single:
        cores, id_ = [1 + id_ // SECOND_CORE_FLAG_OFFSET], id_ % SECOND_CORE_FLAG_OFFSET
    else:
        cores = range(1, 1 + VECTOR_CORES_PER_CUBE)
    return [(core, bool(unit) == op.IS_SET, op.single is None, id_) for core in cores]
