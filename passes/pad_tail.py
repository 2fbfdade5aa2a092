"""`asc-pad-tail`: run the generics of a ragged tile over its whole width, behind a safe fill.

    max(s[0:n]);  sum(exp(s[0:n] - m))      ->      s[n:W] = -inf;  max(s);  sum(exp(s - m))

This is the plain form from which the tail passes start: `asc-pack-stores` gets a constant trip
count, and `asc-prune-tail` takes back as much as the packing allows. A fill is safe if the ranges
of all values show that the padding adds nothing to any reduction.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import cast

from xdsl.dialects import arith, func, memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, AnyFloat, FloatAttr, MemRefType, StridedLayoutAttr
from xdsl.ir import Block, Operation, SSAValue

from ..analysis.buffers import users_of
from ..analysis.formulas import CONSTANT, READ, SCALAR, Formula, in_order
from ..analysis.indices import Indices, integer_constant
from ..analysis.nests import Nest, Output, try_read_nest
from ..analysis.ranges import ANYTHING, FOLLOWED, ZERO, Range, formula_range, scalar_range
from ..analysis.structure import all_ops, blocks_of
from ..analysis.subscripts import Subscript
from ..dialects import asc
from ..dialects.diagnostics import described, remark
from ..dialects.memory import is_buffer, memref_type, name_of
from ..dialects.stock import element_of, shape_of
from ..targets.chips import REGISTER_BYTES
from .array_builder import ArrayBuilder
from .base import DeclinedError, RegisterPass
from .emitter import replace_op
from .shapes import mixed

_FILLS = -math.inf, 0.0, math.inf
_LANES = REGISTER_BYTES // 4
_COST = "No result changes; it costs the code of a masked last trip, and rules out pack=strips"
_REMEDY = (
    "To pad them, -inf must stay -inf up to each max and exp: asc.assume that a scale is positive, "
    "and floor the running maximum, as examples/flash_attention.mlir does"
)


class _NoInertFillError(DeclinedError):
    """The ranges don't show that the padding adds nothing to a reduction."""


@dataclass(frozen=True)
class _Ragged:
    """A view of the first `size` columns of a buffer, with all of its rows."""

    view: memref.SubviewOp
    axis: int
    size: SSAValue

    @property
    def width(self) -> int:
        return shape_of(self.view.source)[self.axis]

    @staticmethod
    def of(value: SSAValue) -> "_Ragged | None":
        view = value.owner
        if not isinstance(view, memref.SubviewOp) or not isinstance(view.source.owner, asc.AllocOp):
            return None
        whole, sizes = shape_of(view.source), mixed(view.static_sizes, view.sizes)
        ragged = [axis for axis, size in enumerate(sizes) if size != whole[axis]]
        is_corner = {*view.static_offsets.get_values()} == {0}
        is_plain = {*view.static_strides.get_values()} == {1} and len(shape_of(value)) == len(whole)
        if not (is_corner and is_plain and len(ragged) == len(view.sizes) == 1):
            return None
        rows = math.prod(whole) // whole[ragged[0]]
        is_static = DYNAMIC_INDEX not in whole
        return _Ragged(view, ragged[0], view.sizes[0]) if is_static and rows <= _LANES else None


def _root(value: SSAValue) -> SSAValue:
    while isinstance(view := value.owner, memref.SubviewOp | memref.CastOp):
        value = view.source
    return value


class _Tail:
    """The generics of a block that run over the first `like.size` columns of their buffers."""

    def __init__(self, block: Block, like: _Ragged):
        self._block, self.views = block, dict[SSAValue, _Ragged]()
        for op in block.ops:
            if (own := _Ragged.of(op.results[0]) if op.results else None) and own.size is like.size:
                self.views[op.results[0]] = own
        self._loops = {op: self._loop_of(op) for view in self.views for op in users_of(view)}
        for own in self.views.values():
            is_spared = all(self._spares_padding(op, own) for op in users_of(own.view.source))
            if own.width != like.width or not is_spared:
                raise DeclinedError(f"others may use the rest of %{name_of(own.view.source)}")

    def _spares_padding(self, op: Operation, own: _Ragged) -> bool:
        if not isinstance(op, asc.CopyOp):
            return bool(op.results) and op.results[0] in self.views
        start = op.source_start if op.source is own.view.source else op.destination_start
        return op.sizes[own.axis] is own.size and integer_constant(start[own.axis]) == 0

    def _loop_of(self, op: Operation) -> int:
        nest = try_read_nest(op) if op.parent is self._block else None
        ragged = {(value, self.views[value].axis) for value in op.operands if value in self.views}
        for loop, extents in enumerate(nest.extents if nest else ()):
            places = [(a.source, a.index) for a in nest.reads] if nest else []
            is_bare = all(
                each == Subscript.of(loop) or all(digit.loop != loop for digit, _ in each.terms)
                for _, index in places
                for each in index
            )
            if {*extents} == ragged and is_bare:
                return loop
        raise DeclinedError(f"{described(op)} needs the exact width")

    def _ranges(
        self, nest: Nest, held: Mapping[SSAValue, Range], loop: int | None
    ) -> dict[Formula, Range]:
        """A NaN that all columns share reaches the results through the real ones too."""
        ranges: dict[Formula, Range] = {}
        for each in in_order(nest.values):
            if each.name == READ:
                found = held.get(_root(each.access.source), ANYTHING)
            elif each.name in (SCALAR, CONSTANT):
                found = scalar_range(
                    cast(SSAValue, each.detail) if each.name == SCALAR else each.origin.results[0]
                )
            else:
                found = formula_range(each.name, [ranges[x] for x in each.operands], each.type)
            is_shared = loop is not None and loop not in each.loops
            ranges[each] = replace(found, may_be_nan=False) if is_shared else found
        return ranges

    @staticmethod
    def _check_idle(output: Output, ranges: Mapping[Formula, Range]) -> None:
        fold, name = output.fold, f"%{name_of(output.init)}"
        if fold is None or not fold.term.is_float:
            raise DeclinedError(f"{name} is no sum, product, max or min of floats")
        identity = fold.identity.number or 0
        if (term := ranges[fold.term]) != (Range(identity, identity) if identity else ZERO):
            raise _NoInertFillError(f"with -inf there, {name} would take in {term}")

    def fills(self, fill: float) -> list[tuple[Operation, _Ragged]]:
        """The views whose padding must get `fill`, each with the op that first reads it."""
        anywhere, padding = dict[SSAValue, Range](), dict[SSAValue, Range]()
        needed: list[tuple[Operation, _Ragged]] = []
        for op in self._block.ops:
            if (nest := try_read_nest(op)) is None:
                touched = (v for each in op.walk() for v in each.operands if is_buffer(v))
                for buffer in () if isinstance(op, memref.SubviewOp) else map(_root, touched):
                    anywhere.pop(buffer, None)
                    padding.pop(buffer, None)
                continue
            loop, general = self._loops.get(op), self._ranges(nest, anywhere, None)
            for own in filter(None, (self.views.get(access.source) for access in nest.reads)):
                if element_of(own.view.source) not in FOLLOWED:
                    raise DeclinedError(f"%{name_of(own.view.source)} holds no floats to fill")
                if own.view.source not in padding:
                    padding[own.view.source] = Range(fill, fill)
                    needed.append((op, own))
            padded = self._ranges(nest, anywhere | padding, loop)
            for output in nest.outputs:
                root = _root(output.init)
                is_known = nest.is_pointwise(output) and root is output.init
                anywhere[root] = general[output.value] if is_known else ANYTHING
                if output.init in self.views:
                    if output.value.recurs or nest.reduced_by(output):
                        raise DeclinedError(f"%{name_of(root)} goes on from what it held")
                    padding[root] = padded[output.value]
                elif loop is not None:
                    self._check_idle(output, padded)
        return needed

    def pad(self) -> None:
        for fill in _FILLS[1:]:
            with suppress(DeclinedError):
                return self._rewrite(fill, self.fills(fill))
        return self._rewrite(_FILLS[0], self.fills(_FILLS[0]))

    def _rewrite(self, fill: float, needed: Sequence[tuple[Operation, _Ragged]]) -> None:
        for op, own in needed:
            build, whole = ArrayBuilder(op), memref_type(own.view.source)
            starts: list[SSAValue | int] = [0] * whole.get_num_dims()
            sizes: list[SSAValue | int] = list(whole.get_shape())
            rest = build.add(arith.SubiOp(build.index(own.width), own.size))
            starts[own.axis], sizes[own.axis] = own.size, rest
            layout = StridedLayoutAttr([None] * len(sizes), None)
            type_ = MemRefType(
                whole.element_type, shape_of(own.view.result), layout, whole.memory_space
            )
            tail = build.add(
                memref.SubviewOp.get(own.view.source, starts, sizes, [1] * len(sizes), type_)
            )
            value = build.add(arith.ConstantOp(FloatAttr(fill, cast(AnyFloat, whole.element_type))))
            value.name_hint = "fill"
            build.fill(value, tail)
        for own in self.views.values():
            replace_op(own.view, [own.view.source])


@dataclass(frozen=True)
class PadTailPass(RegisterPass):
    name = "asc-pad-tail"

    def rewrite(self, function: func.FuncOp) -> bool:
        changed = False
        for block in [block for op in all_ops(function) for block in blocks_of(op)]:
            # Only a buffer whose layout is open can be packed, which is what the padding is for.
            stored = (
                o.init for op in block.ops if (nest := try_read_nest(op)) for o in nest.outputs
            )
            views = (each for each in map(_Ragged.of, stored) if each)
            owners = ((each, each.view.source.owner) for each in views)
            tails = {
                v.size: v for v, alloc in owners if isinstance(alloc, asc.AllocOp) and alloc.is_open
            }
            for like in tails.values():
                try:
                    indices = Indices(function)
                    if not indices.at_most(1, indices.expr(like.size), like.view):
                        raise DeclinedError("the tile may have no column")
                    _Tail(block, like).pad()
                    changed = True
                except DeclinedError as reason:
                    parts = [f"the loops keep their exact width: {reason}", _COST]
                    parts += [_REMEDY] * isinstance(reason, _NoInertFillError)
                    remark(like.view, self.name, ". ".join(parts))
        return changed
