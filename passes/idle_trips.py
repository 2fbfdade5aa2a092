"""Whether a trip changes anything when its masks give their fills everywhere.

One trip is run on ranges in place of numbers. It is idle if it only adds zeros to GM, and leaves
each buffer that outlives it as it was.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import count, takewhile
from typing import TypeAlias, cast

from xdsl.dialects import memref, scf
from xdsl.ir import Block, Operation, SSAValue

from ..analysis.conflicts import root_behind
from ..analysis.contents import Box, Contents, Value, computed
from ..analysis.expr import ZERO, Expr, Leaf, Symbol
from ..analysis.formulas import CONSTANT, COUNTER, PREVIOUS, READ, SCALAR, Formula, in_order
from ..analysis.indices import Indices, integer_constant
from ..analysis.layouts import SymbolicLayout
from ..analysis.nests import Nest, Output, covers, try_read_nest
from ..analysis.ranges import ZERO as ZERO_RANGE
from ..analysis.ranges import Range, scalar_range
from ..analysis.slices import sources_within, unpinned
from ..analysis.stages import is_recomputable
from ..analysis.structure import ancestors, blocks_of, counter_of, is_defined_in
from ..analysis.subscripts import Index
from ..dialects import asc, sve
from ..dialects.diagnostics import described, is_as_written
from ..dialects.linalg_named import ContractionOperation
from ..dialects.linalg_structure import plain_loops
from ..dialects.memory import GLOBAL_MEMORY, name_of, space_of
from ..dialects.stock import element_of, shape_of
from .base import DeclinedError
from .shapes import kept_axes, mixed

_MOST_ROUNDS = 6
"""Of the search for what a loop leaves after any number of trips."""
_MOST_RANK = 16
_AXES = [Symbol(f"axis{number}") for number in range(_MOST_RANK)]
_LOOPS = [Symbol(f"loop{number}") for number in range(_MOST_RANK)]
_HALF = Symbol("half")
_PASSIVE = memref.SubviewOp | scf.YieldOp

_State: TypeAlias = dict[SSAValue, Contents]
_Site: TypeAlias = tuple[SSAValue, Box, Block]
"""A part of a buffer, and the body of the innermost loop or branch around an access to it."""


@dataclass(frozen=True)
class _Part:
    """The elements of `root` that a view or a copy has. Without a box they could be any."""

    root: SSAValue
    box: Box | None = None
    axes: Sequence[int] = ()
    """The axis of the root for each of the view."""
    is_retyped: bool = False


def _initial(root: SSAValue) -> Value:
    return Value(buffer=root, index=tuple(map(Expr.of, _AXES[: len(shape_of(root))])))


class Trip:
    """`fills` gives the operand that each of some selects takes, or a range in place of that.

    `known` is from `lasting`.
    """

    def __init__(
        self,
        indices: Indices,
        loop: scf.ForOp,
        fills: Mapping[Operation, int | Range],
        known: Mapping[_Site, Range] | None = None,
    ):
        self._indices, self._loop, self._fills, self._known = indices, loop, fills, known or {}
        self._halves: dict[Leaf, Expr] = {
            op.half: Expr.of(_HALF)
            for op in indices.function.walk()
            if isinstance(op, asc.VectorCoresOp)
        }
        self._plain, self._nest = cache(self._plain_form), cache(try_read_nest)
        self._own = asc.AllocOp | memref.AllocOp if sve.is_for_a64fx(loop) else asc.AllocOp
        """The buffers that no other core touches meanwhile."""
        self._state: _State = {}
        self._written: dict[SSAValue, Range] = {}
        self._sites: list[_Site] = []
        self._inherited = set[SSAValue]()
        """The buffers of which the trip may read what an earlier one left."""
        self._effects: list[str] = []
        if loop.results:
            raise DeclinedError("it carries values")
        self._run(loop.body.block)

    def effect(self) -> str | None:
        """In words, if it may have one."""
        for root, contents in self._state.items():
            is_scratch = (
                isinstance(root.owner, self._own)
                and root not in self._inherited
                and all(self._loop.is_ancestor(use.operation) for use in root.uses)
            )
            if not (is_scratch or _initial(root).is_same_as(contents.anywhere or Value())):
                is_made = isinstance(op := root.owner, Operation) and not is_as_written(op)
                what = "what the loop accumulates" if is_made else f"%{name_of(root)}"
                self._effects.append(f"{what} may change")
        return next(iter(self._effects), None)

    def lasting(self) -> dict[_Site, Range]:
        """The ranges of the parts that each trip writes, which hold in all trips but the first."""
        found: dict[_Site, Range] = {}
        for site in self._sites:
            root, box, inner = site
            around = takewhile(lambda op: op is not self._loop, ancestors(next(iter(inner.ops))))
            leaves = (leaf for axis in box for end in axis for leaf in end.leaves)
            inputs = [leaf for leaf in leaves if isinstance(leaf, SSAValue)]
            inputs += (operand for op in around for operand in op.operands)
            if counter_of(self._loop) not in sources_within(inputs, self._loop):
                found[site] = self._written[root]
        return found

    def _is_shared(self, root: SSAValue) -> bool:
        return space_of(root) == GLOBAL_MEMORY and not isinstance(root.owner, self._own)

    def _plain_form(self, expr: Expr) -> Expr:
        """The same in every region of the vector cores."""
        return unpinned(self._indices, expr, self._loop).substitute(self._halves)

    def _site(self, root: SSAValue, box: Box, op: Operation) -> _Site:
        blocks = (cast(Block, each.parent) for each in (op, *ancestors(op)))
        inner = next(each for each in blocks if isinstance(each.parent_op(), scf.ForOp | scf.IfOp))
        return root, tuple((self._plain(a), self._plain(b)) for a, b in box), inner

    def _part(self, view: SSAValue) -> _Part:
        if (root := root_behind(view)) is None or len(shape_of(root)) > _MOST_RANK:
            raise DeclinedError(f"%{name_of(view)} could be any buffer")
        if isinstance(op := root.owner, asc.AllocOp) and (op.address or op.slot) is not None:
            raise DeclinedError(f"%{name_of(root)} has its address or its slots already")
        if view is root:
            shape = self._indices.shape(root)
            return _Part(root, tuple((ZERO, extent) for extent in shape), range(len(shape)))
        if isinstance(op := view.owner, memref.SubviewOp):
            whole = self._part(op.source)
            starts, sizes = (
                [Expr.of(x) if isinstance(x, int) else self._indices.expr(x) for x in mixed(*each)]
                for each in ((op.static_offsets, op.offsets), (op.static_sizes, op.sizes))
            )
            if whole.box is not None and {*op.static_strides.get_values()} <= {1}:
                axes = [whole.axes[axis] for axis in kept_axes(op)]
                return replace(self._within(whole, starts, sizes), axes=axes)
        if isinstance(op, asc.ViewOp) and not self._is_shared(root):
            return self._corner(view, root) or _Part(root)
        return _Part(root, is_retyped=element_of(view) != element_of(root))

    def _corner(self, view: SSAValue, root: SSAValue) -> _Part | None:
        """A view that starts where its root does, with the same strides."""
        own, whole = (SymbolicLayout(self._indices, each) for each in (view, root))
        strides = [[[stride for _, stride in axis] for axis in x.axes] for x in (own, whole)]
        if own.base_bytes != 0 or strides[0] != strides[1]:
            return None
        part, box = self._part(root), tuple((ZERO, extent) for extent in own.shape)
        fits = self._contains(part.box, box, cast(Operation, view.owner))
        return replace(part, box=box) if fits else None

    @staticmethod
    def _within(whole: _Part, starts: Sequence[Expr], sizes: Sequence[Expr]) -> _Part:
        if whole.box is None:
            return whole
        box = list(whole.box)
        for axis, start, size in zip(whole.axes, starts, sizes, strict=True):
            box[axis] = (first := box[axis][0] + start), first + size
        return replace(whole, box=tuple(box))

    def _contains(self, outer: Box | None, inner: Box | None, op: Operation) -> bool:
        if outer is None or inner is None:
            return False
        pairs = (
            pair for (a, b), (c, d) in zip(outer, inner, strict=True) for pair in ((a, c), (d, b))
        )
        return all(
            self._plain(low) == self._plain(high) or self._indices.at_most(low, high, op)
            for low, high in pairs
        )

    def _contents(self, root: SSAValue, state: _State) -> Contents:
        if root in state or is_defined_in(root, self._loop):
            return state.get(root, Contents())
        return Contents(_initial(root), is_inherited=True)

    def _read(self, part: _Part, loops: Sequence[int | None], op: Operation) -> Value:
        """`loops` gives the loop that runs along each axis of the part."""
        if self._is_shared(part.root):
            return Value()
        contents = self._contents(part.root, self._state)
        if self._contains(contents.box, part.box, op):
            value = contents.inside or Value()
        else:
            value = contents.anywhere or Value()
            self._inherited.update([part.root] * contents.is_inherited)
        if part.box is None:
            return Value() if part.is_retyped else Value(value.range)
        if value.is_same_as(_initial(part.root)):
            known = self._known.get(self._site(part.root, part.box, op))
            value = replace(value, range=known or value.range)
        index = [self._plain(start) for start, _ in part.box]
        for axis, loop in zip(part.axes, loops, strict=True):
            if loop is None:
                return Value(value.range)
            index[axis] += Expr.of(_LOOPS[loop])
        return value.at(dict(zip(_AXES, index, strict=False)))

    def _write(self, part: _Part, loops: Sequence[int | None], value: Value, op: Operation) -> None:
        root, box = part.root, part.box
        if self._is_shared(root):
            self._effects.append(f"{described(op)} stores to %{name_of(root)}")
            return
        contents, value = self._contents(root, self._state), Value() if part.is_retyped else value
        self._written[root] = self._written.get(root, value.range) | value.range
        if box is None:
            self._state[root] = contents.blurred(Value(value.range))
            return
        pairs = [(a, _LOOPS[x]) for a, x in zip(part.axes, loops, strict=True) if x is not None]
        value = value.at({loop: Expr.of(_AXES[a]) - self._plain(box[a][0]) for a, loop in pairs})
        value = value.without(_LOOPS.__contains__)
        if value.buffer and space_of(value.buffer) == "ub" and space_of(root) != "ub":
            value = Value(value.range)  # The other vector core may read it.
        if self._contains(box, self._part(root).box, op):
            contents = Contents()
        elif not self._contains(box, contents.box, op):
            contents = contents.blurred()
        self._state[root] = replace(contents, box=box, inside=value)
        self._sites.append(self._site(root, box, op))

    def _copy(self, op: asc.CopyOp) -> None:
        sizes, loops = list(map(self._indices.expr, op.sizes)), range(len(op.sizes))
        source, target = (
            self._within(self._part(buffer), list(map(self._indices.expr, start)), sizes)
            for buffer, start in (
                (op.source, op.source_start),
                (op.destination, op.destination_start),
            )
        )
        value = self._read(source if op.dual_axis is None else _Part(source.root), loops, op)
        element = element_of(op.destination)
        if op.relu:
            value = computed("arith.maximumf", [value, Value(ZERO_RANGE)], element)
        if element != element_of(op.source):
            value = computed("arith.truncf", [value], element)
        if op.atomic:
            if value.range == ZERO_RANGE:
                return
            if self._is_shared(target.root):
                self._effects.append(
                    f"{described(op)} adds {value.range} to %{name_of(target.root)}"
                )
                return
            value = computed("arith.addf", [self._read(target, loops, op), value], element)
        if op.zero_fill:
            self._write(_Part(target.root), (), Value(ZERO_RANGE), op)
        reaches_one_core = op.path == ("l0c", "ub") and op.dual_axis is None
        self._write(_Part(target.root) if reaches_one_core else target, loops, value, op)

    def _multiply(self, op: asc.MatmulOp) -> None:
        left, right, total = (self._part(each) for each in op.buffers[:3])
        factors = [self._read(each, [None, None], op).range for each in (left, right)]
        value = Value(ZERO_RANGE) if ZERO_RANGE in factors else Value()
        if op.accumulate is not None and self._contents(total.root, self._state).anywhere:
            before = self._read(total, range(2), op)
            added = computed("arith.addf", [before, value], element_of(op.product))
            value = added if integer_constant(op.accumulate) else added | value
        self._write(total, range(2), value, op)

    def _contract(self, op: ContractionOperation) -> None:
        *factors, total = map(self._part, op.operands)
        loops = [plain_loops(each.data) or [] for each in op.get_indexing_maps()]
        values = [self._read(*each, op) for each in zip((*factors, total), loops, strict=True)]
        if ZERO_RANGE not in (values[0].range, values[1].range):
            self._write(total, loops[2], Value(), op)

    def _indexed(self, view: SSAValue, index: Index, op: Operation) -> Value:
        return self._read(self._part(view), [each.loop for each in index], op)

    def _results(self, nest: Nest, previous: Callable[[Output], Value]) -> list[Value]:
        values, outputs = dict[Formula, Value](), {each.key: each for each in nest.outputs}
        for each in in_order(nest.values):
            if each.name == READ:
                found = self._indexed(each.access.source, each.access.index, nest.op)
            elif each.name == PREVIOUS:
                found = previous(outputs[each.detail])
            elif each.name == SCALAR:
                found = Value(replace(scalar_range(cast(SSAValue, each.detail)), may_be_nan=False))
            elif each.name in (CONSTANT, COUNTER):
                number = each.number
                found = (
                    Value()
                    if number is None or math.isnan(number)
                    else Value(Range(number, number))
                )
            elif each.name == "arith.select" and each.origin in self._fills:
                fill = self._fills[each.origin]
                found = Value(fill) if isinstance(fill, Range) else values[each.operands[fill]]
            else:
                found = computed(each.name, [values[x] for x in each.operands], each.type)
            values[each] = found
        return [values[each] for each in nest.values]

    def _generic(self, nest: Nest) -> None:
        def held(output: Output) -> Value:
            return reduced.get(output.key) or self._indexed(output.init, output.index, nest.op)

        reduced, results = dict[object, Value](), dict[object, Value]()
        reduced |= {each.key: held(each) for each in nest.outputs if nest.reduced_by(each)}
        for round_ in count():
            results = dict(
                zip((x.key for x in nest.outputs), self._results(nest, held), strict=True)
            )
            if all(old | results[key] == old for key, old in reduced.items()):
                break
            for key, old in reduced.items():
                reduced[key] = old | results[key] if round_ < _MOST_ROUNDS else Value()
        for output in nest.outputs:
            part = self._part(output.init)
            part = part if covers(output.init, output.index) else replace(part, box=None)
            value = reduced.get(output.key, results[output.key])
            self._write(part, [each.loop for each in output.index], value, nest.op)

    def _joined(self, a: _State, b: _State) -> _State:
        return {root: self._contents(root, a) | self._contents(root, b) for root in a | b}

    def _run_region(self, op: Operation, block: Block, start: _State) -> _State:
        def is_gone(leaf: Leaf) -> bool:
            return any(is_defined_in(each, op) for each in self._plain(Expr.of(leaf)).leaves)

        self._state = dict(start)
        self._run(block)
        return {root: each.without(is_gone) for root, each in self._state.items()}

    def _repeat(self, loop: scf.ForOp) -> None:
        state = self._state
        for round_ in count():
            after = self._joined(state, self._run_region(loop, loop.body.block, state))
            if after == state:
                break
            unknown = Contents(Value(), is_inherited=True)
            is_late = round_ >= _MOST_ROUNDS
            state = {r: unknown if is_late and c != state.get(r) else c for r, c in after.items()}
        self._state = state

    def _on_vector_cores(self, op: asc.VectorCoresOp) -> None:
        def differs(leaf: Leaf) -> bool:
            return _HALF in self._plain(Expr.of(leaf)).leaves

        state = self._run_region(op, op.body.block, self._state)
        self._state = {
            r: c if space_of(r) == "ub" else c.without(differs) for r, c in state.items()
        }

    def _run(self, block: Block) -> None:
        for op in block.ops:
            if isinstance(op, asc.CopyOp):
                self._copy(op)
            elif isinstance(op, asc.MatmulOp):
                self._multiply(op)
            elif isinstance(op, ContractionOperation) and not op.results:
                self._contract(op)
            elif (nest := self._nest(op)) and nest.rank <= _MOST_RANK and not op.results:
                self._generic(nest)
            elif isinstance(op, asc.VectorCoresOp):
                self._on_vector_cores(op)
            elif isinstance(op, scf.ForOp):
                self._repeat(op)
            elif isinstance(op, scf.IfOp):
                before = self._state
                arms = [self._run_region(op, arm, before) for arm in blocks_of(op)]
                self._state = self._joined(*(*arms, before)[:2])
            elif not (is_recomputable(op) or isinstance(op, _PASSIVE | self._own)):
                raise DeclinedError(f"it holds {described(op)}")
        for op in block.ops:
            if isinstance(op, self._own):
                self._state.pop(op.results[0], None)
