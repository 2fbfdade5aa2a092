"""The cycles of a function's assembly, given how often each of its blocks runs."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from ..targets.a64fx import A64FX
from .sve_assembly import Block, Code, Loop
from .sve_flow import Flow
from .sve_mca import Price, Prices

_WINDOW_INSTRUCTIONS = 400
"""Well over what the chip has in flight, so that more trips of an inner loop only add their own."""
_LONGEST_TRIP_INSTRUCTIONS = 4000
_LEAST_SHARE = 0.0002
"""Of all instructions that run. A loop whose own are fewer is not simulated as a whole."""
_LEAST_SAVING = 0.005
"""A smaller share is rounding."""


@dataclass(frozen=True)
class LoopCycles:
    """Of some blocks and waits. Those of a loop leave out the loops within it."""

    cycles: float
    eco_cycles: float
    busy_cycles: Counter[str]
    decode_cycles: float

    @staticmethod
    def of(price: Price) -> "LoopCycles":
        busy = Counter(price.busy_cycles)
        return LoopCycles(price.cycles, price.eco_cycles, busy, price.decode_cycles)

    @staticmethod
    def sum(parts: Iterable[tuple["LoopCycles", float]]) -> "LoopCycles":
        """Of each part, so many times."""
        cycles, eco_cycles, busy, decode_cycles = 0.0, 0.0, Counter[str](), 0.0
        for each, times in parts:
            cycles += each.cycles * times
            eco_cycles += each.eco_cycles * times
            busy.update({pipe: own * times for pipe, own in each.busy_cycles.items()})
            decode_cycles += each.decode_cycles * times
        return LoopCycles(cycles, eco_cycles, busy, decode_cycles)

    @property
    def price(self) -> Price:
        return Price(self.cycles, self.busy_cycles, self.decode_cycles)


@dataclass(frozen=True, eq=False)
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


def _is_simulated(loop: Loop, trip: _Trip, flow: Flow) -> bool:
    def executed(blocks: Iterable[Block]) -> float:
        return sum(flow.runs[block] * len(block.code) for block in blocks)

    matters = executed(loop.own_blocks) >= executed(flow.runs) * _LEAST_SHARE
    return not loop.inner or (matters and len(trip.code) <= _LONGEST_TRIP_INSTRUCTIONS)


def _pass_savings_in(loop: Loop, found: dict[Loop, LoopCycles]) -> None:
    """Short runs of an inner loop overlap, and may save more than the loop around them costs."""
    own, inner = found[loop], [each for each in loop.walk() if each is not loop and each in found]
    rest = LoopCycles.sum((found[each], 1) for each in inner)
    if not rest.cycles:
        return
    vector_cycles = own.price.vector_cycles
    cycles = max(own.cycles, own.decode_cycles, vector_cycles / A64FX.vector_pipes)
    eco_cycles = max(own.eco_cycles, own.decode_cycles, vector_cycles)
    found[loop] = replace(own, cycles=cycles, eco_cycles=eco_cycles)
    if cycles - own.cycles > rest.cycles * _LEAST_SAVING:
        kept = 1 - (cycles - own.cycles) / rest.cycles
        eco_kept = 1 - (eco_cycles - own.eco_cycles) / rest.eco_cycles
        for each in inner:
            was = found[each]
            found[each] = replace(
                was, cycles=was.cycles * kept, eco_cycles=was.eco_cycles * eco_kept
            )


def loop_cycles(function: Loop, flow: Flow, prices: Prices) -> dict[Loop, LoopCycles]:
    """Blocks are priced at the pace of their busiest unit. What a loop's usual trip takes beyond
    the price of its parts is spent waiting, and each of its trips is charged that too."""
    trips: dict[Loop, _Trip] = {}
    for loop in function.walk():
        if flow.runs[loop.head]:
            trips[loop] = _usual_trip(loop, flow, trips)
    simulated = [x for x in trips if x is not function and _is_simulated(x, trips[x], flow)]
    blocks = {block: runs for block, runs in flow.runs.items() if runs}
    prices.add((trips[loop].code for loop in simulated), (block.code for block in blocks))

    single: dict[Block | _Trip, LoopCycles] = {
        block: LoopCycles.of(prices.unhindered[block.code]) for block in blocks
    }
    found: dict[Loop, LoopCycles] = {}
    for loop, trip in trips.items():
        parts = LoopCycles.sum((single[part], 1) for part in trip.parts)
        waits = LoopCycles(0, 0, Counter(), 0)
        if loop in simulated:
            whole = prices.settled[trip.code]
            cycles, eco = whole.cycles - parts.cycles, whole.eco_cycles - parts.eco_cycles
            # Waits between loops last as long in eco mode. Those within one hide behind its work.
            waits = LoopCycles(cycles, max(eco, cycles) if loop.inner else eco, Counter(), 0)
        single[trip] = LoopCycles.sum([(parts, 1), (waits, 1)])
        own = [(single[block], blocks[block]) for block in loop.own_blocks if block in blocks]
        found[loop] = LoopCycles.sum([*own, (waits, flow.runs[loop.head])])
        _pass_savings_in(loop, found)
    return found
