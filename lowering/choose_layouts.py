"""`asc-choose-layouts`: transpose a tensor whose tiles the cube would move in short strided rows.

                                            %copy = memref.alloc : memref<N x S x D>
    linalg.contract ins(%q : S x N x D) ->  write %q to %copy, transposed
                                            linalg.contract ins(%copy, seen as S x N x D)

The copy lies in memory, so no later pass fuses it away. A sum across tiles takes the better order
itself, and its readers index it to match. Run it just before `asc-tile-mixed`.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import prod

from xdsl.dialects import func
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Operation, SSAValue

from ..analysis.copy_costs import CopyCosts, TiledRows
from ..analysis.indices import Indices
from ..analysis.structure import Loop, ancestors
from ..dialects import asc
from ..dialects.diagnostics import InputError, remark
from ..dialects.linalg_named import ContractionOperation, ContractOp
from ..dialects.linalg_structure import structure_of
from ..dialects.memory import element_bytes, function_of, name_of
from ..dialects.stock import shape_of
from ..passes.base import DeclinedError, FunctionPass, check_range
from ..passes.generics import drop_dead_tensors
from ..passes.shapes import Cast, Shapes, Slice
from .contractions import K, M, N, loop_names, window_on
from .cube_traffic import Stream, Traffic, TrafficEstimator
from .guesses import Guesses
from .mixed_notes import planned_groups
from .mixed_plan import MixedPlan
from .transposing import Transposer, is_only_swept, operand_behind
from .windows import Windows

_LEAST_GAIN = 0.05
"""Of a tensor's copies. Below this, its rows count as good enough."""


@dataclass(eq=False)
class _Candidate:
    """A tensor, and the order of its axes in which some streams are contiguous."""

    tensor: SSAValue
    order: tuple[int, ...]
    root: SSAValue
    cost_cycles: float
    rows: dict[Stream, TiledRows] = field(default_factory=dict[Stream, TiledRows])
    gain_cycles: float = 0
    """To the pipe that copies it, which may not be the busiest."""

    @property
    def is_sum(self) -> bool:
        return next(iter(self.rows)).side is None


def _contractions(function: func.FuncOp) -> list[ContractionOperation]:
    return [op for op in function.walk() if isinstance(op, ContractionOperation) and op.results]


def _may_be_strided(op: ContractionOperation) -> bool:
    """A quick test, which spares most kernels the planning."""
    structure = structure_of(op)
    try:
        names = loop_names(op, structure) if structure else []
    except InputError:
        return False
    for position, loops in enumerate(names):
        user, at = operand_behind(op, position)
        rank, is_turned = len(shape_of(user.operands[at])), not isinstance(user, Slice | Cast)
        is_seen_otherwise = position < 2 and user is not op and (is_turned or rank != len(loops))
        if rank > 2 and (is_seen_otherwise or {M, N, K}.intersection(loops[:-2])):
            return True
    return False


class _Chooser:
    def __init__(self, function: func.FuncOp, extent: int):
        self._function, indices, shapes = function, Indices(function), Shapes()
        self._windows = Windows(indices, shapes)
        self._guesses = Guesses(indices, self._windows, extent)
        self.transposer = Transposer(shapes)
        self._costs = CopyCosts(asc.chip_of(function))

    def kernels(self, groups: Sequence[tuple[Operation, MixedPlan]]) -> Iterator[Traffic]:
        estimator = TrafficEstimator(self._guesses, self._windows)
        yield from (estimator.of_group(*each) for each in groups)
        taken = {inner for _, plan in groups for op in plan.ops for inner in op.walk()}
        for op in _contractions(self._function):
            with suppress(DeclinedError):
                if op not in taken:
                    yield estimator.of_product(op)

    def _candidate(self, stream: Stream, runs: int) -> tuple[_Candidate, TiledRows] | None:
        op, side = stream.product.op, stream.side
        if not isinstance(op, ContractionOperation) or stream.across is None:
            return None
        if side is None and not (stream.product.adds and isinstance(op, ContractOp)):
            return None
        user, position = operand_behind(op, side or 0)
        tensor = op.results[0] if side is None else user.operands[position]
        window, width = window_on(self._windows, tensor, op), element_bytes(tensor)
        axes = [(n, axis.stride_bytes) for n, axis in enumerate(window.axes) if axis.extent != 1]
        inner, outer = (
            next((n for n, stride in reversed(axes) if stride == wanted), None)
            for wanted in (width, stream.across.stride_bytes)
        )
        if inner is None or outer is None or inner == outer:
            return None
        if all(n in (outer, inner) for n, _ in axes if n > outer) and outer < inner:
            return None
        order = (*(n for n in range(len(window.axes)) if n not in (outer, inner)), outer, inner)
        extents = [max(self._guesses.of(each, op), 1) for each in window.shape]
        length_bytes, size_bytes = extents[inner] * width, prod(extents) * width
        cost_cycles = self._costs.of_sweep(length_bytes, stream.rows.pitch_bytes) * size_bytes
        is_computed = isinstance(window.root.owner, GenericOp)
        is_swept = is_only_swept(tensor) if side is None else is_computed
        if is_swept:  # A vector kernel goes over it anyway, and only loses its long runs.
            cost_cycles = max(cost_cycles - self._costs.of_sweep() * size_bytes, 0)
        else:
            cost_cycles += self._costs.rates.launch_cycles
        if self.transposer.has_copy(tensor, order, op):
            cost_cycles = 0
        cost_cycles /= 1 if side is None else runs
        rows = replace(stream.rows, pitch_bytes=length_bytes)
        return _Candidate(tensor, order, window.root, cost_cycles), rows

    def candidates(self, traffic: Traffic) -> list[_Candidate]:
        """Those that gain most for their cost come first."""
        found: dict[tuple[SSAValue, tuple[int, ...]], _Candidate] = {}
        indices, loops = self._guesses.indices, ancestors(traffic.ops[0])
        trips = (self._guesses.of(indices.trips(x), x) for x in loops if isinstance(x, Loop))
        runs = max(prod(trips), 1)  # They all share one copy.
        for stream in traffic.streams:
            if (pair := self._candidate(stream, runs)) is None:
                continue
            new, rows = pair
            before, after = (max(stream.cost(self._costs, x)) for x in (stream.rows, rows))
            if after < before * (1 - _LEAST_GAIN):
                candidate = found.setdefault((new.tensor, new.order), new)
                candidate.rows[stream] = rows
                candidate.gain_cycles += before - after
        return sorted(found.values(), key=lambda each: each.cost_cycles / each.gain_cycles)

    def chosen(self, traffic: Traffic, candidates: Sequence[_Candidate]) -> list[_Candidate]:
        """One may gain nothing while another pipe is busier, so they are tried together."""

        def cycles(subset: Sequence[_Candidate]) -> float:
            rows = {stream: new for each in subset for stream, new in each.rows.items()}
            return traffic.cycles(self._costs, rows) + sum(each.cost_cycles for each in subset)

        factors, sums = ([x for x in candidates if x.is_sum == kind] for kind in (False, True))
        subsets = (
            [*factors[:some], *sums[:more]]
            for some in range(len(factors) + 1)
            for more in range(len(sums) + 1)
        )
        return min(subsets, key=cycles)


def _what_it_costs(candidate: _Candidate) -> str:
    passes, rows = sum(each.passes for each in candidate.rows), next(iter(candidate.rows)).rows
    how_often = "once" if passes == 1 else f"about {passes:,} times"
    name, verb = name_of(candidate.tensor), "added to" if candidate.is_sum else "read"
    return f"%{name} is {verb} {how_often} in strided rows of {rows.run_bytes:,} B"


def _advice(candidate: _Candidate) -> str:
    """What the caller could do, at no cost to the kernel."""
    tensor, root, order = name_of(candidate.tensor), name_of(candidate.root), [*candidate.order]
    if not function_of(candidate.root):
        return f"it would be contiguous with its axes in the order {order}"
    is_same = len(shape_of(candidate.tensor)) == len(shape_of(candidate.root))
    axes = "its axes" if is_same else f"the axes of %{tensor}"
    return f"pass %{root} with {axes} in the order {order}"


@dataclass(frozen=True)
class ChooseLayoutsPass(FunctionPass):
    name = "asc-choose-layouts"

    extent: int = 8192
    """What a run-time extent with no bound is taken to be."""

    def __post_init__(self) -> None:
        check_range("extent", self.extent, 1, 2**31)

    def _choose(self, chooser: _Chooser, traffic: Traffic) -> bool:
        candidates, reasons = chooser.candidates(traffic), dict[_Candidate, str]()
        for each in (each for each in candidates if not each.is_sum):
            try:
                chooser.transposer.check_copy(each.tensor, traffic.ops)
            except DeclinedError as reason:
                reasons[each] = str(reason)
        chosen = chooser.chosen(traffic, [each for each in candidates if each not in reasons])
        for each in candidates:
            op, text = next(iter(each.rows)).product.op, _what_it_costs(each)
            if each not in chosen:
                reason = reasons.get(each, "a transposition would cost more than it gains")
                remark(op, self.name, f"{text}, but {reason}; {_advice(each)}")
            elif each.is_sum:
                chooser.transposer.reorder_sum(each.tensor, each.order, traffic.ops)
            else:
                if function_of(each.root):
                    message = f"{text}, so it is transposed first; to save that, {_advice(each)}"
                    remark(op, self.name, message)
                readers = [(stream.product.op, stream.side or 0) for stream in each.rows]
                chooser.transposer.copy_factor(each.tensor, each.order, readers, traffic.ops)
        return bool(chosen)

    def rewrite(self, function: func.FuncOp) -> bool:
        if not any(map(_may_be_strided, _contractions(function))):
            return False
        groups = list(planned_groups(function))
        chooser = _Chooser(function, self.extent)
        changed = [self._choose(chooser, each) for each in list(chooser.kernels(groups))]
        drop_dead_tensors(function)
        return any(changed)
