"""What would make a loop slow on the A64FX, found without a compiler."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import ceil

from xdsl.dialects import arith, func, math, scf
from xdsl.ir import Operation, SSAValue

from ..dialects import sve
from ..dialects.diagnostics import Diagnostic, Position
from ..targets.a64fx import A64FX, DECODED_PER_CYCLE
from .indices import Indices
from .registers import Pressure
from .structure import all_ops, carried_by, functions_in, is_defined_in, ops_in, terminator_of
from .sve_products import Widening, moves_to, products_in

SHORT_TRIPS = 8
"""A loop that never has more is a tail or an unrolled step, and counts with the one around it."""
_QUICK_CYCLES = 4  # These cycles are from the Microarchitecture Manual 1.8.1, 16.3.
_DIVIDE_CYCLES = {2: 134, 4: 98, 8: 154}
"""By the bytes of a float. Integers are assumed to take as long."""
_SLOTS: dict[type[Operation], int] = {sve.ReinterpretOp: 0, sve.ReduceOp: 9, sve.FunctionOp: 8}
"""Of those that do not take one. A function counts as the instructions of exp."""
_LEAST_PRODUCT_SHARE = 0.9
_LEAST_STREAM_SHARE = 0.4
"""Of what the pipes could do. Other sums stream from L2 or memory, which hides much of a wait."""

_QUICK = sve.MaxOp | sve.MinOp | sve.MaxNumberOp | sve.MinNumberOp | sve.SelectOp
_FOLDS = _QUICK | sve.AddOp | sve.SubOp | sve.MulOp | sve.TernaryOperation | sve.DotOp
_DIVIDES = sve.DivOp | sve.SqrtOp


def _latency_cycles(op: sve.Instruction) -> int:
    is_whole_sum = isinstance(op, sve.AddOp | sve.SubOp) and op.vector.element in sve.INTEGERS
    return _QUICK_CYCLES if is_whole_sum or isinstance(op, _QUICK) else A64FX.multiply_add_cycles


def _pipe_cycles(op: Operation) -> float:
    """Its part of the time of both vector pipes. A divide blocks one, and the other waits."""
    if isinstance(op, _DIVIDES):
        return _DIVIDE_CYCLES[op.lane_bytes]
    if not isinstance(op, sve.ComputeOperation | sve.StoreOperation | sve.CompareOp):
        return 0
    return _SLOTS.get(type(op), 1) / A64FX.vector_pipes


@dataclass(frozen=True)
class _HotLoop:
    op: scf.ForOp
    products: set[Operation]
    """Of the whole function."""

    @cached_property
    def work(self) -> list[Operation]:
        """Without what is the same in every trip, which the C compiler does beforehand."""
        found: list[Operation] = []
        fixed: set[SSAValue] = set()
        for op in all_ops(self.op)[1:]:
            varies = any(is_defined_in(x, self.op) and x not in fixed for x in op.operands)
            if varies or op.regions or isinstance(op, sve.AddressOperation):
                found.append(op)
            else:
                fixed.update(op.results)
        return found

    @cached_property
    def is_product(self) -> bool:
        return not self.products.isdisjoint(self.work)

    @cached_property
    def least_cycles(self) -> float:
        """Of a trip, by its busiest units."""
        ops = [op for op in self.work if isinstance(op, sve.Instruction)]
        loads = sum(isinstance(op, sve.LoadOperation) for op in ops)
        stores = sum(isinstance(op, sve.StoreOperation) for op in ops)
        decoded = sum(not isinstance(op, sve.ReinterpretOp) for op in ops) + 3  # Add, test, jump.
        pipes = sum(map(_pipe_cycles, ops))
        return max(pipes, loads / A64FX.load_pipes + stores, decoded / DECODED_PER_CYCLE)

    @cached_property
    def chain_cycles(self) -> list[int]:
        """For each accumulator, how long a trip takes to add to it."""
        chains: list[int] = []
        block = self.op.body.block
        for start, end in zip(carried_by(self.op), terminator_of(block).operands, strict=True):
            ready = {start: 0}
            for op in block.ops:
                if isinstance(op, _FOLDS):
                    is_step = isinstance(op, sve.TernaryOperation | sve.DotOp)
                    inputs = op.operands[-3:-2] if is_step else op.operands
                    if times := [ready[each] for each in inputs if each in ready]:
                        ready[op.result] = max(times) + _latency_cycles(op)
            chains += filter(None, [ready.get(end)])
        return chains


def _hot_loops(function: func.FuncOp) -> list[_HotLoop]:
    """The long loops that hold no long loop."""
    indices, products = Indices(function), products_in(function)

    def is_long(loop: scf.ForOp) -> bool:
        start, stop, step = map(indices.expr, loop.operands[:3])
        return not indices.at_most(stop - start, step * SHORT_TRIPS, loop)

    long = list(filter(is_long, ops_in(function, scf.ForOp)))
    return [
        _HotLoop(loop, products)
        for loop in long
        if not any(loop is not other and loop.is_ancestor(other) for other in long)
    ]


def _accumulators(loop: _HotLoop) -> Iterator[Diagnostic]:
    count, chain = len(loop.chain_cycles), max(loop.chain_cycles, default=0)
    least_share = _LEAST_PRODUCT_SHARE if loop.is_product else _LEAST_STREAM_SHARE
    if loop.least_cycles >= chain * least_share:
        return
    wanted = min(ceil(count * chain / loop.least_cycles), A64FX.least_accumulators)
    remedy = (
        f"keep a tile of {A64FX.least_accumulators} sums or more, as unrolling along k adds none"
        if loop.is_product
        else f"unroll it with {max(wanted, count + 1)} accumulators, and combine them afterwards"
    )
    message = (
        f"with {count} independent accumulator{'s' * (count > 1)} a trip waits {chain} cycles and "
        f"has work for {loop.least_cycles:.3g} ({loop.least_cycles / chain:.0%}); {remedy}"
    )
    yield Diagnostic.at(loop.op, "warning", "few-accumulators", message)


def _divides(loop: _HotLoop) -> Iterator[Diagnostic]:
    for op in loop.work:
        if isinstance(op, sve.SqrtOp | math.SqrtOp):
            what, remedy = "square root", "use `sve.function sqrt` or `rsqrt`, which are pipelined"
        elif not isinstance(op, sve.DivOp | arith.DivfOp):
            continue
        elif isinstance(op, sve.DivOp) and op.vector.element in sve.INTEGERS:
            what, remedy = "divide", "shift, or multiply by a scaled reciprocal"
        elif any(op.operands[-1] in each.results for each in loop.work):
            what, remedy = "divide", "multiply by 1 / x, which becomes `sve.function reciprocal`"
        else:
            what, remedy = "divide", "take the reciprocal once, before the loop, and multiply"
        is_known = isinstance(op, _DIVIDES) and op.vector.element in sve.FLOATS
        cost = f"for {_pipe_cycles(op):.0f} cycles" if is_known else "until it is done"
        message = f"this {what} in a hot loop blocks a vector pipe {cost}; {remedy}"
        yield Diagnostic.at(op, "warning", "hot-divide", message)


def _conversions(loop: _HotLoop) -> Iterator[Diagnostic]:
    steps = [op for op in loop.work if op in loop.products]
    uses = Counter(move for op in steps for factor in op.operands[-2:] for move in moves_to(factor))
    # Packing pays only if factors are used again, as those of a sum over two vectors are not.
    is_tile = len({factor for op in steps for factor in op.operands[-2:]}) < 2 * len(steps)
    found = [
        op
        for op in loop.work
        if (isinstance(op, Widening) and is_tile if op in uses else isinstance(op, sve.ConvertOp))
    ]
    # Where loads bound the loop anyway, a conversion takes a slot that is free.
    if steps and found and sum(map(_pipe_cycles, loop.work)) >= loop.least_cycles:
        remedy = (
            "convert the factors once, while packing them"
            if any(op in uses for op in found)
            else "convert the sums after the loop, or every 32 steps or more"
        )
        message = (
            f"conversions take {len(found)} of the vector pipes' slots for every {len(steps)} "
            f"that this product's multiply-adds take; {remedy}"
        )
        yield Diagnostic.at(found[0], "warning", "hot-conversion", message)


class _Pressure(Pressure):
    """Without constants, which the C compiler makes immediates or loads again."""

    def _held(self, values: Iterable[SSAValue]) -> set[SSAValue]:
        return {
            value
            for value in super()._held(values)
            if not isinstance(maker := value.owner, sve.DuplicateOp)
            or not isinstance(maker.operands[0].owner, arith.ConstantOp)
        }


def _pressure(loop: _HotLoop) -> Iterator[Diagnostic]:
    for kind, name, limit, remedy in (
        (sve.VectorType, "register", A64FX.vector_registers, "keep a smaller tile, or split it"),
        (sve.PredicateType, "mask", A64FX.predicate_registers, "make each just before its use"),
    ):
        at, live = _Pressure(loop.op, kind).peak()
        if live > limit:
            what = "vectors" if kind is sve.VectorType else "predicates"
            message = f"{live} {what} are live in this hot loop and the chip has {limit} registers"
            message = f"{message} for them, so some spill; {remedy}"
            yield Diagnostic.at(at, "warning", f"{name}-pressure", message)


def lint_sve_functions(root: Operation) -> Iterator[Diagnostic]:
    for function in functions_in(root):
        loops = _hot_loops(function)
        # Of the loops that one line became, the narrower ones are for its edges.
        by_width = sorted(loops, key=lambda loop: len(loop.chain_cycles))
        for loop in {Position.of(each.op): each for each in by_width}.values():
            yield from _accumulators(loop)
        for loop in loops:
            yield from (*_divides(loop), *_conversions(loop), *_pressure(loop))
