"""The cycles of a function's assembly, given how often each of its blocks runs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from .sve_assembly import Block, Code, Loop
from .sve_flow import Flow
from .sve_mca import Price, price

_WINDOW_INSTRUCTIONS = 400
"""Well over what the chip has in flight, so that more trips of an inner loop only add their own."""
_LONGEST_TRIP_INSTRUCTIONS = 4000
_LEAST_SHARE = 0.0002
"""Of all instructions that run. A loop whose own are fewer is not simulated as a whole."""


@dataclass(frozen=True)
class LoopCycles:
    """Of all runs of a loop's own blocks, and of the waits between its inner loops."""

    cycles: float
    eco_cycles: float
    busy_cycles: Counter[str]
    decode_cycles: float

    @staticmethod
    def sum(parts: Sequence["LoopCycles"]) -> "LoopCycles":
        return LoopCycles(
            sum(each.cycles for each in parts),
            sum(each.eco_cycles for each in parts),
            sum((each.busy_cycles for each in parts), Counter[str]()),
            sum(each.decode_cycles for each in parts),
        )

    @property
    def price(self) -> Price:
        return Price(self.cycles, self.busy_cycles, self.decode_cycles)


@dataclass(frozen=True)
class _Trip:
    """The usual way through a loop, with few trips of the loops within."""

    parts: list["Block | _Trip"]
    code: Code


def _usual_trip(loop: Loop, flow: Flow, trips: dict[Loop, _Trip]) -> _Trip:
    heads, parts = {inner.head: inner for inner in loop.inner}, list[Block | _Trip]()
    half, own = flow.runs[loop.head] / 2, set(loop.own_blocks)
    for block in loop.blocks:
        if block in own and flow.runs[block] >= half:
            parts.append(block)
        elif (inner := heads.get(block)) and inner in trips and flow.entries(inner) >= half:
            enough = -(-_WINDOW_INSTRUCTIONS // max(len(trips[inner].code), 1))
            parts += [trips[inner]] * min(round(flow.runs[block] / flow.entries(inner)), enough)
    return _Trip(parts, tuple(each for part in parts for each in part.code))


def loop_cycles(function: Loop, flow: Flow) -> dict[Loop, LoopCycles]:
    """Blocks are priced at the pace of their busiest unit. What a loop's usual trip takes beyond
    the price of its parts is spent waiting, and each of its trips is charged that too."""
    loops = [loop for loop in function.walk() if flow.runs[loop.head]]
    executed = {block: flow.runs[block] * len(block.code) for block in function.blocks}
    least, trips, simulated = (
        sum(executed.values()) * _LEAST_SHARE,
        dict[Loop, _Trip](),
        set[Loop](),
    )
    for loop in loops:
        trips[loop] = _usual_trip(loop, flow, trips)
        matters = not loop.inner or sum(executed[block] for block in loop.own_blocks) >= least
        if matters and (not loop.inner or len(trips[loop].code) <= _LONGEST_TRIP_INSTRUCTIONS):
            simulated |= {loop} - {function}
    settled, unhindered = price(
        (trips[loop].code for loop in loops if loop in simulated),
        (block.code for block in function.blocks if flow.runs[block]),
    )

    found, trip_cycles = dict[Loop, LoopCycles](), dict[int, tuple[float, float]]()
    for loop in loops:
        trip, busy = trips[loop], Counter[str]()
        own = [(unhindered[b.code], flow.runs[b]) for b in loop.own_blocks if flow.runs[b]]
        for each, runs in own:
            busy.update({pipe: cycles * runs for pipe, cycles in each.busy_cycles.items()})
        parts = [
            trip_cycles.get(id(part))
            or (unhindered[part.code].cycles, unhindered[part.code].eco_cycles)
            for part in trip.parts
        ]
        normal, eco = (sum(part[mode] for part in parts) for mode in (0, 1))
        waits, eco_waits = 0.0, 0.0
        if loop in simulated:
            whole = settled[trip.code]
            waits = whole.cycles - normal
            # Waits between loops last as long in eco mode. Those within one hide behind its work.
            eco_waits = max(whole.eco_cycles - eco, waits) if loop.inner else whole.eco_cycles - eco
        trip_cycles[id(trip)] = normal + waits, eco + eco_waits
        count = flow.runs[loop.head]
        found[loop] = LoopCycles(
            sum(each.cycles * runs for each, runs in own) + waits * count,
            sum(each.eco_cycles * runs for each, runs in own) + eco_waits * count,
            busy,
            sum(each.decode_cycles * runs for each, runs in own),
        )
    return found
