"""The modelled time of a whole function on one core of the A64FX."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ..analysis.structure import all_ops, ancestors
from ..analysis.sve_products import multiply_adds_per_lane, products_in
from ..dialects import asc, sve
from ..dialects.diagnostics import InputError, Position
from ..lowering.sve.c_target import c_source
from ..lowering.sve.toolchain import MCA, compile_to_assembly, require_tools
from ..targets.a64fx import A64FX
from .results import Limit
from .runs import Given, Runs, check_limits
from .sve_assembly import DEBUG_FLAGS, Block, Loop, read_function
from .sve_cycles import LoopCycles, loop_cycles
from .sve_flow import Flow, solve_flow
from .sve_mca import Prices
from .sve_results import LoopTime, SveTiming
from .sve_statements import NEVER, Statements
from .sve_trips import Counts
from .sve_work import SourceProducts, live_share, memory_floor

_REGISTER_FILES = ("vector", "predicate", "scalar")


def _nest(op: Operation | None) -> list[Operation]:
    """The loops and the function that `op` is or lies in, from the inside out."""
    around = [] if op is None else [op, *ancestors(op)]
    return [each for each in around if isinstance(each, scf.ForOp | func.FuncOp)]


class _Products(NamedTuple):
    multiply_adds: float
    peak_cycles: float
    types: list[str]
    are_of_source: bool


class SveModel:
    """A function of `sve` ops and what GCC makes of its C, ready to be timed at any sizes."""

    def __init__(self, function: func.FuncOp, source: func.FuncOp | None = None):
        """`source` is what it was compiled from."""
        module = function.parent_op()
        assert isinstance(module, ModuleOp)
        self.function, self.c = function, c_source(module, function.sym_name.data)
        require_tools(MCA)
        self.statements = Statements(function, self.c)
        self.assembly = compile_to_assembly(self.c.text, DEBUG_FLAGS)
        self.code = read_function(self.assembly, self.statements.function_name)
        products = products_in(function)
        self.products = {op: live_share(op) for op in all_ops(function) if op in products}
        self.source_products, self.prices = SourceProducts(source or function), Prices()

    @cached_property
    def places(self) -> dict[Operation, dict[tuple[int, int], list[Block]]]:
        """By loop, the blocks that hold a copy of each of its own statements."""
        found = defaultdict[Operation, dict[tuple[int, int], list[Block]]](dict)
        for block in self.code.blocks:
            for place in block.statements.elements():
                if (own := self.statements.block_at(place)) not in (None, NEVER):
                    found[_nest(own.parent_op())[0]].setdefault(place, []).append(block)
        return dict(found)

    @cached_property
    def copies(self) -> dict[Operation, list[Loop]]:
        """What became of each loop that is still one. A copy belongs to the innermost loop that
        has all its statements."""
        held = {
            op: {b for blocks in own.values() for b in blocks} for op, own in self.places.items()
        }
        found: dict[Operation, list[Loop]] = {self.function: [self.code]}
        for loop in list(self.code.walk())[:-1]:
            nests = [_nest(op) for op, blocks in held.items() if not blocks.isdisjoint(loop.blocks)]
            shared = (op for nest in nests for op in nest if all(op in each for each in nests))
            found.setdefault(next(shared, self.function), []).append(loop)
        return found

    @cached_property
    def whole_loops(self) -> dict[Operation, list[Block]]:
        """The blocks of those that had no trip peeled, and so start as often as ever."""
        found: dict[Operation, list[Block]] = {}
        for op, loops in self.copies.items():
            blocks = {block for loop in loops for block in loop.blocks}
            own = self.places.get(op, {}).values()
            if op is not self.function and all(map(blocks.issuperset, own)):
                found[op] = list(blocks)
        return found

    def workload(
        self, values: Mapping[SSAValue, Any], shapes: Mapping[SSAValue, tuple[int, ...]]
    ) -> "SveWorkload":
        """Only the arguments on which the time depends need be there."""
        runs = Runs(Given(values, shapes, {}), self.function.body.block)
        for op in self.function.body.block.ops:
            if isinstance(op, asc.AssumeOp) and op.value in values:
                check_limits(op, op.value, values[op.value])
            elif isinstance(op, asc.BoundOp):
                runs[op.result]
        return SveWorkload(self, runs, Counts(runs, self.products))


@dataclass(frozen=True)
class SveWorkload:
    model: SveModel
    runs: Runs
    counts: Counts

    @cached_property
    def flow(self) -> Flow:
        def runs_of(place: tuple[int, int]) -> float | None:
            block = self.model.statements.block_at(place)
            return None if block is None else self.counts.runs[block]

        entries = [(own, self.counts.entries[op]) for op, own in self.model.whole_loops.items()]
        return solve_flow(self.model.code, runs_of, entries)

    def _share_in(self, op: Operation, blocks: set[Block]) -> float:
        """Of the trips of a loop: those that these blocks make."""
        copies = [block for own in self.model.places.get(op, {}).values() for block in own]
        within = sum(self.flow.runs[block] for block in copies if block in blocks)
        return within and within / sum(self.flow.runs[block] for block in copies)

    def _loop_time(self, op: Operation, priced: Mapping[Loop, LoopCycles]) -> LoopTime:
        loops = [loop for loop in self.model.copies[op] if loop in priced]
        blocks = {block for loop in loops for block in loop.own_blocks}
        share = self._share_in(op, {block for loop in loops for block in loop.blocks})
        trips = round(self.counts.runs[op.regions[0].block] * share) or 1
        total, spills = LoopCycles.sum((priced[x], 1) for x in loops), Counter[str | None]()
        for block in blocks:
            for each in block.code:
                spills.update({each.spilled: self.flow.runs[block]})
        slots = Counter[Operation]()
        for product, count in self.counts.totals.items():
            slots.update({_nest(product)[0]: count})
        return LoopTime(
            Position.of(op),
            self.model.c.loop_lines.get(op, range(0)).start,
            op is not self.model.function and not any(loop.inner for loop in loops),
            trips,
            total.cycles,
            total.eco_cycles,
            sum(n * self._share_in(own, blocks) for own, n in slots.items()) / A64FX.vector_pipes,
            total.price.vector_cycles,
            spills.total() / trips,
            {kind: spills[kind] / trips for kind in _REGISTER_FILES},
            total.price.bound,
        )

    def _useful_products(self) -> _Products:
        slots = {
            op: n for op, n in self.counts.totals.items() if n and isinstance(op, sve.Instruction)
        }
        done = sum(n * op.vector.lanes * multiply_adds_per_lane(op) for op, n in slots.items())
        written = self.model.source_products.multiply_adds(self.runs.given)
        # The source has fewer if rows are padded, and more if masked tiles are skipped.
        useful = done if written is None else min(done, written)
        types = sorted({str(sve.vector_type(op.operands[-1]).element) for op in slots})
        cycles = useful and sum(slots.values()) / A64FX.vector_pipes * useful / done
        return _Products(useful, cycles, types if useful else [], useful == written)

    def time(self, *, timeline: bool = False) -> SveTiming:
        model, flow = self.model, self.flow
        if timeline:
            message = "there is no timeline for the A64FX, so no --trace or --html; use --json"
            raise InputError(None, message)
        priced = loop_cycles(model.code, flow, model.prices)
        run = (op for op, loops in model.copies.items() if not priced.keys().isdisjoint(loops))
        loops = sorted((self._loop_time(op, priced) for op in run), key=lambda each: -each.cycles)
        total, calls = LoopCycles.sum((x, 1) for x in priced.values()), Counter[str]()
        for block in model.code.blocks:
            calls.update({each.callee: flow.runs[block] for each in block.code if each.callee})
        products = self._useful_products()
        moved_bytes, memory_cycles = memory_floor(model.function, self.runs, self.counts)
        cycles = max(total.cycles, 1)
        least = {"vector": total.price.vector_cycles / A64FX.vector_pipes, "L2": memory_cycles}
        limits = [Limit(name, own / cycles) for name, own in least.items() if own]
        return SveTiming(
            cycles=cycles,
            clock_mhz=A64FX.clock_hertz / 1e6,
            busy_cycles=dict(total.busy_cycles),
            limits=sorted(limits, key=lambda limit: -limit.share),
            bound=_verdict(loops, cycles, memory_cycles),
            costs=(),
            vector_calls=(),
            gm_bytes=moved_bytes,
            hbm_bytes=moved_bytes,
            spans=(),
            eco_cycles=max(total.eco_cycles, cycles),
            multiply_adds=products.multiply_adds,
            peak_cycles=products.peak_cycles,
            peak_types=products.types,
            counts_source=products.are_of_source,
            memory_cycles=memory_cycles,
            loops=loops,
            calls=dict(+calls),
            doubt=flow.doubt,
        )


def _verdict(loops: Sequence[LoopTime], cycles: float, memory_cycles: float) -> str:
    first = loops[0]
    where = f"the loop of line {first.position.line}" if first.c_line else "the code outside loops"
    text = f"Bound by {first.bound} in {where}, which takes {first.cycles / cycles:.0%} of the time"
    return f"{text}{'; but by memory, if the arrays are not in L1' * (memory_cycles > cycles)}."
