"""One sentence on what bounds a kernel."""

from collections import Counter
from collections.abc import Sequence

from xdsl.ir import Operation

from ..dialects import asc
from ..dialects.diagnostics import Position
from ..targets.chips import MATRIX_PIPE, SCALAR_PIPE, Chip
from ..targets.rates import Rates
from .launches import LaunchTime, pipe_label
from .results import Timing
from .work import Work

_SATURATED = 0.8
"""A pipe that is busy for this share of the time is the bound."""


def _transfer_cause(works: Sequence[tuple[Work, int]], cores: int, busy_cycles: float) -> str:
    """`busy_cycles` are those of all cores together."""
    hbm = cores * sum(work.hbm_cycles * count for work, count in works)
    l2 = cores * sum(work.l2_cycles * count for work, count in works)
    own = sum(work.cycles * count for work, count in works)
    mean_bytes = sum(work.moved_bytes * n for work, n in works) / sum(n for _, n in works)
    shared = {
        "the bandwidth of L2": l2,
        "the bandwidth of HBM": hbm,
        "cores that ask for the same lines of GM": sum(w.queue_cycles * n for w, n in works),
    }
    # Else the time goes in waiting for the bandwidth that the core's other pipes take.
    is_late = sum((w.latency_cycles + w.floor_cycles) * n for w, n in works) > busy_cycles / 4
    if is_late and max(sum(shared.values()), own) < busy_cycles / 2:
        return f"the latency of copies of {mean_bytes:,.0f} B"
    if own > max(sum(shared.values()), busy_cycles / 2):
        return f"the rate at which one core makes copies of {mean_bytes:,.0f} B"
    return max(shared, key=shared.__getitem__)


def _drawback(works: Sequence[tuple[Work, int]]) -> str:
    """One that most of the copies' time suffers from."""
    cycles = Counter[str]()
    for work, count in works:
        cycles.update({work.drawback: work.cycles * count})
    drawback = cycles.most_common(1)[0][0]
    return drawback and f", slowed by {drawback}"


def _cause(
    timing: Timing, launch: LaunchTime, pipe: str, op: Operation, works: Sequence[tuple[Work, int]]
) -> str:
    """`op` is the costliest on the pipe, and `works` is all that the pipe does."""
    line = Position.of(op).line
    if calls := [(time, n) for vf, time, n in timing.vector_calls if vf is op]:
        costliest, _ = max(calls, key=lambda call: call[0].cycles * call[1])
        return f"{costliest.limit}, in the vector function on line {line}"
    if any(work.moved_bytes for work, _ in works):
        ops = {work.op for work, _ in works}
        busy = sum(cost.cycles for cost in timing.costs if cost.op in ops)
        return _transfer_cause(works, launch.cores, busy * launch.cores) + _drawback(works)
    names = {MATRIX_PIPE: "the cube", SCALAR_PIPE: "the scalar unit"}
    return names.get(pipe, f"copies within the chip, most of all on line {line}")


def verdict(
    timing: Timing,
    launches: Sequence[tuple[LaunchTime, int]],
    works: Sequence[tuple[Work, int]],
    chip: Chip,
    rates: Rates,
) -> str:
    """It speaks of the launch that takes longest, and of the core that ends last in it."""
    totals = Counter[Operation]()
    for each, count in launches:
        totals.update({each.op: each.cycles * count})
    overhead = timing.cycles - totals.total()
    if overhead > timing.cycles / 2:
        count = round(overhead / rates.launch_cycles)
        times = f" {count:,} times" if count > 1 else ""
        return f"Bound by launching{times}, which takes {overhead / timing.cycles:.0%} of the time."
    longest = totals.most_common(1)[0][0]
    alike = (each for each in launches if each[0].op is longest)
    launch = max(alike, key=lambda each: each[0].cycles * each[1])[0]
    busy = Counter[tuple[bool, str]]()
    for (is_cube, pipe, _), cycles in launch.last_op_cycles.items():
        busy.update({(is_cube, pipe): cycles})
    if not launch.cycles or not busy.total():
        return "It does no work."
    (is_cube, pipe), cycles = busy.most_common(1)[0]
    ops = {op: t for (*key, op), t in launch.last_op_cycles.items() if key == [is_cube, pipe]}
    own = [(work, n) for work, n in works if work.op in ops and work.pipe == pipe and work.cycles]
    cause = _cause(timing, launch, pipe, max(ops, key=ops.__getitem__), own)
    label = pipe_label(is_cube, pipe, chip, any(is_cube for is_cube, _ in busy))
    whole = "its launch's time" if len(totals) > 1 else "the time"
    share = f"{min(cycles / launch.cycles, 1):.0%} of {whole}"
    text = f"Bound by {cause}: pipe {label} is busy {share}"
    if cycles < _SATURATED * launch.cycles:
        text = f"Bound by pipes that take turns: the busiest, {label}, works {share}"
        text += f" and is held by {cause}"
    if isinstance(launch.op, asc.LaunchOp):
        most = chip.cube_cores if launch.op.cube else chip.vector_cores
        working = launch.cores * launch.mean_cycles / launch.cycles
        if working < _SATURATED * most:
            text += f"; on average only {working:.3g} of {most} cores work"
        if len(totals) > 2:
            part = totals[longest] / timing.cycles
            text += f" (the launch on line {Position.of(longest).line}, {part:.0%} of the total)"
    return f"{text}."
