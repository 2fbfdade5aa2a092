"""`asc-choose-layouts`: transpose a tensor whose tiles the cube would move in short strided rows.

                                            %copy = memref.alloc : memref<N x S x D>
    linalg.contract ins(%q : S x N x D) ->  write %q to %copy, transposed
                                            linalg.contract ins(%copy, seen as S x N x D)

The copy lies in memory, so no later pass fuses it away. A sum across tiles takes the better order
itself, and its readers index it to match. Run it just before `asc-tile-mixed`.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import prod

from xdsl.dialects import func
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Operation, SSAValue

from ..analysis.copy_costs import CopyCosts, TiledRows
from ..analysis.indices import Indices
from ..analysis.structure import Loop, ancestors, ops_in
from ..dialects import asc
from ..dialects.diagnostics import InputError, remark
from ..dialects.linalg_named import ContractionOperation, ContractOp
from ..dialects.linalg_structure import structure_of
from ..dialects.memory import element_bytes, function_of, name_of
from ..dialects.stock import shape_of
from ..passes.base import DeclinedError, FunctionPass, check_range
from ..passes.generics import drop_dead_tensors
from ..passes.shapes import Cast, Shapes, Slice
from .contractions import loop_names, window_on
from .cube_traffic import Stream, Traffic, TrafficEstimator
from .guesses import Guesses
from .matrices import K, M, N
from .mixed_notes import planned_groups
from .mixed_plan import MixedPlan
from .transposing import Transposer, is_only_swept, operand_behind
from .windows import Windows

_LEAST_GAIN = 0.05
"""Of a tensor's copies or a kernel's time. Below this, rows count as good enough."""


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

    @property
    def passes(self) -> int:
        return sum(each.passes for each in self.rows)

    @property
    def run_bytes(self) -> int:
        return next(iter(self.rows)).rows.run_bytes


def _contractions(function: func.FuncOp) -> list[ContractionOperation]:
    return [op for op in ops_in(function, ContractionOperation) if op.results]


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

    def _cycles(self, traffic: Traffic, contiguous: Iterable[_Candidate]) -> float:
        rows = {stream: new for each in contiguous for stream, new in each.rows.items()}
        return traffic.cycles(self._costs, rows)

    def missed(
        self, traffic: Traffic, candidates: Sequence[_Candidate], chosen: Sequence[_Candidate]
    ) -> list[_Candidate]:
        """Those that stay strided and are moved again and again, if the kernel is slower for it."""
        rest = [each for each in candidates if each not in chosen and each.passes > 1]
        now, best = self._cycles(traffic, chosen), self._cycles(traffic, [*chosen, *rest])
        return rest if now - best > max(now * _LEAST_GAIN, self._costs.rates.launch_cycles) else []

    def chosen(self, traffic: Traffic, candidates: Sequence[_Candidate]) -> list[_Candidate]:
        """One may gain nothing while another pipe is busier, so they are tried together."""

        def cycles(subset: Sequence[_Candidate]) -> float:
            return self._cycles(traffic, subset) + sum(each.cost_cycles for each in subset)

        factors, sums = ([x for x in candidates if x.is_sum == kind] for kind in (False, True))
        subsets = (
            [*factors[:some], *sums[:more]]
            for some in range(len(factors) + 1)
            for more in range(len(sums) + 1)
        )
        return min(subsets, key=cycles)


def _listed(values: Iterable[SSAValue]) -> str:
    *others, last = (f"%{name_of(each)}" for each in dict.fromkeys(values))
    return f"{', '.join(others)} and {last}" if others else last


def _message(alike: Sequence[_Candidate], reason: str | None) -> str:
    """What they cost and what the caller could do. `reason` is why they aren't transposed."""
    first, tensors = alike[0], _listed(each.tensor for each in alike)
    they, are, their = ("they", "are", "their") if alike[1:] else ("it", "is", "its")
    least, most = (pick(each.passes for each in alike) for pick in (min, max))
    how_often = f"about {most:,} times" if least == most else f"up to {most:,} times"
    verb = "added to" if first.is_sum else "read"
    cost = f"{tensors} {are} {verb} {how_often if most > 1 else 'once'}"
    cost += f" in strided rows of {first.run_bytes:,} B"
    order = f"in the order {[*first.order]}"
    if function_of(first.root):
        is_same = all(len(shape_of(x.tensor)) == len(shape_of(x.root)) for x in alike)
        axes = f"{their} axes" if is_same else f"the axes of {tensors}"
        advice = f"pass {_listed(each.root for each in alike)} with {axes} {order}"
    else:
        advice = f"{they} would be contiguous with {their} axes {order}"
    if reason is None:
        return f"{cost}, so {they} {are} transposed first; to save that, {advice}"
    return f"{cost}, but {reason}; {advice}"


@dataclass(frozen=True)
class ChooseLayoutsPass(FunctionPass):
    name = "asc-choose-layouts"

    extent: int = 8192
    """What a run-time extent with no bound is taken to be."""

    def __post_init__(self) -> None:
        check_range("extent", self.extent, 1, 2**31)

    def _report(self, traffic: Traffic, outcomes: Mapping[_Candidate, str | None]) -> None:
        """Tensors of a kernel that fare alike share a remark."""
        groups: dict[Hashable, list[_Candidate]] = {}
        for each, reason in outcomes.items():
            key = reason, each.order, each.run_bytes, each.is_sum, function_of(each.root)
            groups.setdefault(key, []).append(each)
        basis = f" (run-time extents are assumed to be extent={self.extent})"
        for alike in groups.values():
            message = _message(alike, outcomes[alike[0]]) + basis * traffic.assumes_extent
            remark(next(iter(alike[0].rows)).product.op, self.name, message)

    def _choose(self, chooser: _Chooser, traffic: Traffic) -> bool:
        candidates, reasons = chooser.candidates(traffic), dict[_Candidate, str]()
        for each in (each for each in candidates if not each.is_sum):
            try:
                chooser.transposer.check_copy(each.tensor, traffic.ops)
            except DeclinedError as reason:
                reasons[each] = str(reason)
        chosen = chooser.chosen(traffic, [each for each in candidates if each not in reasons])
        outcomes: dict[_Candidate, str | None] = {
            each: None for each in chosen if function_of(each.root) and not each.is_sum
        }
        for each in chooser.missed(traffic, candidates, chosen):
            outcomes[each] = reasons.get(each, "a transposition would cost more than it gains")
        self._report(traffic, outcomes)
        for each in (each for each in candidates if each in chosen):
            if each.is_sum:
                chooser.transposer.reorder_sum(each.tensor, each.order, traffic.ops)
            else:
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
