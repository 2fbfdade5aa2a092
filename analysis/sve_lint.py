"""What would make a loop slow on the A64FX, found without a compiler."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import ceil

from xdsl.dialects import arith, func, math, memref, scf
from xdsl.ir import Operation, SSAValue

from ..dialects import sve
from ..dialects.diagnostics import Diagnostic, Position
from ..dialects.stock import is_shaped
from ..targets.a64fx import A64FX, DECODED_PER_CYCLE
from .conflicts import root_behind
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
_CALLS = """acos acosh asin asinh atan atan2 atanh cbrt cos cosh erf exp exp2 expm1 fpowi log log10
log1p log2 powf sin sinh tan tanh"""
_IN_LIBM = {f"math.{name}" for name in _CALLS.split()}
_AS_GENERIC = "write the loop as a linalg.generic, which sve-compile turns into vectors"

Written = Container[tuple[str, Position]]
"""The name and place of each op of the source, before any pass."""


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
    indices: Indices
    written: Written | None

    @cached_property
    def is_compiled(self) -> bool:
        """Whether passes made its instructions, so that only their options can change them."""
        ops = [op for op in self.work if isinstance(op, sve.Instruction)]
        if self.written is None or not ops:
            return False
        return all((op.name, Position.of(op)) not in self.written for op in ops)

    @cached_property
    def is_scalar(self) -> bool:
        return not any(isinstance(op, sve.Instruction) for op in self.work)

    def _reads_earlier_store(self, load: memref.LoadOp) -> bool:
        """Unless each trip stores only the element that it loads, it may."""
        at = list(map(self.indices.expr, load.indices))
        moves = any(is_defined_in(each, self.op) for each in load.indices)
        return any(
            not moves or op.memref is not load.memref or at != [*map(self.indices.expr, op.indices)]
            for op in ops_in(self.op, memref.StoreOp)
            if root_behind(op.memref) is root_behind(load.memref)
        )

    @cached_property
    def scalar_work(self) -> list[Operation]:
        """That which needs nothing from an earlier trip, and so could run in lanes."""
        late, found = set[SSAValue](carried_by(self.op)), list[Operation]()
        for op in all_ops(self.op)[1:]:
            is_late = isinstance(op, memref.LoadOp) and self._reads_earlier_store(op)
            if is_late or not late.isdisjoint(op.operands):
                late.update(op.results)
            elif op in self.work and not any(map(is_shaped, op.operands)):
                parent = op.parent_op()
                found += [op] if parent and parent.dialect_name() == "scf" else []
        return found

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

    @cached_property
    def is_serial(self) -> bool:
        """Whether a carried vector feeds more than its own next value, as in Kahan's sum."""
        pending = [each for each in carried_by(self.op) if isinstance(each.type, sve.VectorType)]
        for value in pending:
            users = [use.operation for use in value.uses]
            steps = [op for op in users if isinstance(op, _FOLDS)]
            if len(steps) > 1:
                return True
            pending += (op.result for op in steps)
        return False


def _hot_loops(function: func.FuncOp, written: Written | None) -> list[_HotLoop]:
    """The long loops that hold no long loop."""
    indices, products = Indices(function), products_in(function)

    def is_long(loop: scf.ForOp) -> bool:
        start, stop, step = map(indices.expr, loop.operands[:3])
        return not indices.at_most(stop - start, step * SHORT_TRIPS, loop)

    long = list(filter(is_long, ops_in(function, scf.ForOp)))
    return [
        _HotLoop(loop, products, indices, written)
        for loop in long
        if not any(loop is not other and loop.is_ancestor(other) for other in long)
    ]


def _accumulators(loop: _HotLoop) -> Iterator[Diagnostic]:
    count, chain = len(loop.chain_cycles), max(loop.chain_cycles, default=0)
    least_share = _LEAST_PRODUCT_SHARE if loop.is_product else _LEAST_STREAM_SHARE
    if loop.least_cycles >= chain * least_share:
        return
    share = f"{loop.least_cycles:.3g} ({loop.least_cycles / chain:.0%})"
    wait = f"a trip waits {chain} cycles and has work for {share}"
    if loop.is_serial:
        message = (
            f"each step needs the one before, so {wait}; it is no plain sum that could be split, "
            "and only independent problems side by side, as along a parallel loop, fill the wait"
        )
        yield Diagnostic.at(loop.op, "warning", "serial-recurrence", message)
        return
    if loop.is_compiled:
        remedy = "raise `interleave`, or leave it at 0"
        if loop.is_product:
            remedy = f"for a matrix product raise `kernel_rows` or `kernel_vectors`; else {remedy}"
        message = f"in the loop that this became, {wait}; {remedy}"
    else:
        enough = A64FX.least_accumulators
        wanted = max(min(ceil(count * chain / loop.least_cycles), enough), count + 1)
        remedy = (
            f"keep a tile of {enough} sums or more, as unrolling along k adds none"
            if loop.is_product
            else f"unroll it with {wanted} accumulators, and combine them afterwards"
        )
        message = f"with {count} independent accumulator{'s' * (count > 1)} {wait}; {remedy}"
    yield Diagnostic.at(loop.op, "warning", "few-accumulators", message)


def _instead_of_divider(loop: _HotLoop, op: Operation) -> str | None:
    """None if it is no divide or root, or is a step of a scalar recurrence, which nothing helps."""
    is_root = isinstance(op, sve.SqrtOp | math.SqrtOp)
    if not is_root and not isinstance(op, sve.DivOp | arith.DivfOp):
        return None
    if isinstance(op, sve.DivOp) and op.vector.element in sve.INTEGERS:
        return "shift, or multiply by a scaled reciprocal"
    if loop.is_compiled and isinstance(op, _DIVIDES):
        remedy = "it is pipelined" if is_root else "`divide_by_reciprocal=true` pipelines it"
        return f"below `accuracy=exact` {remedy}, but not correctly rounded"
    if not is_root and not any(op.operands[-1] in each.results for each in loop.work):
        return "take the reciprocal once, before the loop, and multiply"
    if loop.is_scalar:
        return _AS_GENERIC if op in loop.scalar_work else None
    if is_root:
        return "use `sve.function sqrt` or `rsqrt`, which are pipelined"
    return "multiply by 1 / x, which becomes `sve.function reciprocal`"


def _divides(loop: _HotLoop) -> Iterator[Diagnostic]:
    for op in loop.work:
        if (remedy := _instead_of_divider(loop, op)) is None:
            continue
        what = "square root" if isinstance(op, sve.SqrtOp | math.SqrtOp) else "divide"
        is_known = isinstance(op, _DIVIDES) and op.vector.element in sve.FLOATS
        cost = f"for {_pipe_cycles(op):.0f} cycles" if is_known else "until it is done"
        message = f"this {what} in a hot loop blocks a vector pipe {cost}; {remedy}"
        yield Diagnostic.at(op, "warning", "hot-divide", message)


def _calls(loop: _HotLoop) -> Iterator[Diagnostic]:
    for op in loop.scalar_work if loop.is_scalar else ():
        if op.name in _IN_LIBM:
            message = f"this loop stays scalar, and {op.name} calls the C library in each trip"
            yield Diagnostic.at(op, "warning", "scalar-call", f"{message}; {_AS_GENERIC}")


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
            if loop.is_compiled:
                remedy = "lower `interleave`, or a matrix product's `kernel_rows`"
            what = "vectors" if kind is sve.VectorType else "predicates"
            message = f"{live} {what} are live in this hot loop and the chip has {limit} registers"
            message = f"{message} for them, so some spill; {remedy}"
            yield Diagnostic.at(at, "warning", f"{name}-pressure", message)


def lint_sve_functions(root: Operation, written: Written | None = None) -> Iterator[Diagnostic]:
    for function in functions_in(root):
        loops = _hot_loops(function, written)
        # Of the loops that one line became, the narrower ones are for its edges.
        by_width = sorted(loops, key=lambda loop: len(loop.chain_cycles))
        for loop in {Position.of(each.op): each for each in by_width}.values():
            yield from _accumulators(loop)
        for loop in loops:
            yield from (*_divides(loop), *_calls(loop), *_conversions(loop), *_pressure(loop))
