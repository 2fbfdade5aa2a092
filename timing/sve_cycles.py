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
    def slack(self) -> tuple[float, float]:
        """The cycles beyond what decoding and the vector pipes need: normally, and in eco mode."""
        vector_cycles = self.price.vector_cycles
        least = max(self.decode_cycles, vector_cycles / A64FX.vector_pipes)
        return self.cycles - least, self.eco_cycles - max(least, vector_cycles)

    def with_slack(self, share: float, eco_share: float) -> "LoopCycles":
        slack, eco_slack = self.slack
        cycles, eco = (
            self.cycles - slack * (1 - share),
            self.eco_cycles - eco_slack * (1 - eco_share),
        )
        return replace(self, cycles=cycles, eco_cycles=eco)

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
    """Short runs of an inner loop overlap, and may save more than the loop around them costs.
    The rest is taken from the waits of the inner loops."""
    inner = [each for each in loop.walk() if each is not loop and each in found]
    kept: list[float] = []
    for mode, own in enumerate(found[loop].slack):
        slack = sum(found[each].slack[mode] for each in inner)
        kept.append(max(1 + own / slack, 0) if own < 0 < slack else 1)
    for each in inner:
        found[each] = found[each].with_slack(*kept)
    found[loop] = found[loop].with_slack(*(own > 0 for own in found[loop].slack))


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
