"""`asc-bufferize`: give a memref to each tensor that is filled in parts, or that a loop carries.

    %r = scf.for ... iter_args(%t = %init)      %b = memref.alloc;  copy %init to %b
      %u = tensor.insert_slice %x into %t   ->  scf.for ... { copy %x to memref.subview %b }
      scf.yield %u                              %r = bufferization.to_tensor %b

A tensor that nothing reads later is updated in place. Any other that a loop carries is written back
at the end of each trip, unless `carried=false` leaves it for `asc-tile-mixed` to keep on the chip.
A loop whose trips then keep to their own slices becomes `asc.independent`, for `asc-sink-loops`.
"""

from dataclasses import dataclass

from xdsl.dialects import bufferization, func, memref, scf, tensor
from xdsl.dialects.builtin import MemRefType, StridedLayoutAttr, UnitAttr
from xdsl.ir import Operation, SSAValue, Use

from ..analysis.indices import Indices
from ..analysis.structure import carried_by, defining_block, ops_in, terminator_of
from ..dialects import asc
from ..dialects.diagnostics import InputError
from ..dialects.linalg_structure import structure_of
from ..dialects.memory import name_of
from ..dialects.stock import element_of, is_tensor, shape_of
from .base import FunctionPass
from .emitter import insert_before, replace_op
from .generics import drop_dead_tensors
from .independence import trips_are_independent
from .shapes import KEEPS_SHAPES_ATTR, Shapes, keeps_extent, mixed, new_buffer, store_tensor


def _is_done_before(reader: Operation, writer: Operation) -> bool:
    """Whether `reader`, and all that reads its tensors in turn, is over when `writer` starts.

    Later passes may compute a tensor only where it is used, and a slice is no copy.
    """
    block, pending, seen = writer.parent, [reader], {reader}
    while pending:
        if isinstance(op := pending.pop(), tensor.DimOp):
            continue
        outer = block and block.find_ancestor_op_in_block(op)
        if outer is None or outer is writer or not outer.is_before_in_block(writer):
            return False
        for result in filter(is_tensor, (*op.results, *outer.results)):
            is_computed = structure_of(op) is not None
            for use in result.uses:
                is_inserted = use.operation is writer and isinstance(writer, tensor.InsertSliceOp)
                if not (is_inserted and is_computed) and use.operation not in seen:
                    seen.add(use.operation)
                    pending.append(use.operation)
    return True


def _last_use(value: SSAValue) -> Use | None:
    """The use that may overwrite `value`, since every other is over by then."""
    uses = [use for use in value.uses if not isinstance(use.operation, tensor.DimOp)]
    for use in (each for each in uses if each.operation.parent is defining_block(value)):
        if all(_is_done_before(each.operation, use.operation) for each in uses if each is not use):
            return use
    return None


def _is_only_filled(loop: scf.ForOp, position: int) -> bool:
    """Whether each trip changes this tensor only by inserting into it, in place."""
    value = carried_by(loop)[position]
    while (use := _last_use(value)) is not None:
        user, index = use.operation, use.index
        if isinstance(user, tensor.InsertSliceOp) and index == 1:
            value = user.result
        elif isinstance(user, scf.ForOp) and _is_only_filled(user, index - 3):
            value = user.results[index - 3]
        else:
            return user is terminator_of(loop.body.block) and index == position
    return False


def _keeps_shape(loop: scf.ForOp, position: int) -> bool:
    axes = range(len(shape_of(loop.results[position])))
    return all(keeps_extent(loop, position, axis) for axis in axes)


class _Bufferizer:
    def __init__(self, shapes: Shapes):
        self._shapes, self._ours = shapes, set[Operation]()
        """The reads of our own memrefs. Once one has no later reader, its memref is free."""

    def _contents(self, buffer: SSAValue, like: SSAValue, before: Operation) -> SSAValue:
        read = bufferization.ToTensorOp.create(operands=[buffer], result_types=[like.type])
        self._ours.add(insert_before(before, read, like.name_hint))
        return read.tensor

    def _buffer_holding(self, value: SSAValue, user: Operation) -> SSAValue:
        op = value.owner
        last = _last_use(value) if op in self._ours else None
        if last is not None and last.operation is user and isinstance(op, bufferization.ToTensorOp):
            return op.memref
        buffer = new_buffer(self._shapes, value, user, value.name_hint)
        if not isinstance(op, tensor.EmptyOp):
            store_tensor(value, buffer, user)
        return buffer

    def insert(self, op: tensor.InsertSliceOp) -> None:
        buffer = self._buffer_holding(op.dest, op)
        lists = (
            (op.static_offsets, op.offsets),
            (op.static_sizes, op.sizes),
            (op.static_strides, op.strides),
        )
        starts, sizes, steps = (mixed(*each) for each in lists)
        shape = shape_of(op.source)
        type_ = MemRefType(element_of(buffer), shape, StridedLayoutAttr([None] * len(shape), None))
        part = insert_before(op, memref.SubviewOp.get(buffer, starts, sizes, steps, type_), "part")
        store_tensor(op.source, part.result, op)
        replace_op(op, [self._contents(buffer, op.result, op)])

    def loop(self, loop: scf.ForOp, only_filled: bool) -> None:
        block, after = loop.body.block, loop.next_op
        end, kept = terminator_of(block), list[int]()
        assert after is not None
        for position, (init, argument) in enumerate(
            zip(loop.iter_args, carried_by(loop), strict=True)
        ):
            is_filled = _is_only_filled(loop, position)
            if not is_tensor(init) or (only_filled and not is_filled):
                kept.append(position)
                continue
            if not _keeps_shape(loop, position):
                raise InputError(
                    loop, f"can't lower this loop: the shape of %{name_of(argument)} may change"
                )
            buffer = self._buffer_holding(init, loop)
            current = self._contents(buffer, argument, next(iter(block.ops)))
            if not is_filled:
                self._ours.discard(current.owner)  # pyright: ignore[reportArgumentType]
                store_tensor(end.operands[position], buffer, end)
            argument.replace_all_uses_with(current)
            loop.results[position].replace_all_uses_with(self._contents(buffer, init, after))
        if len(kept) < len(loop.results):
            keep_carrying(loop, kept)


def keep_carrying(loop: scf.ForOp, kept: list[int]) -> None:
    """Replace the loop by one that carries only these values. The others must be unused."""
    block = loop.body.block
    end = terminator_of(block)
    end.operands = [end.operands[position] for position in kept]
    for position, argument in enumerate(block.args[1:]):
        if position not in kept:
            block.erase_arg(argument)
    inits = [loop.iter_args[position] for position in kept]
    new = insert_before(
        loop, scf.ForOp(loop.lb, loop.ub, loop.step, inits, loop.detach_region(loop.body))
    )
    new.attributes = loop.attributes
    if not any(map(is_tensor, inits)):
        new.attributes.pop(KEEPS_SHAPES_ATTR, None)
    for position, result in zip(kept, new.results, strict=True):
        result.name_hint = loop.results[position].name_hint
        loop.results[position].replace_all_uses_with(result)
    loop.detach()
    loop.erase()


@dataclass(frozen=True)
class BufferizePass(FunctionPass):
    name = "asc-bufferize"

    carried: bool = True

    def rewrite(self, function: func.FuncOp) -> bool:
        kinds = scf.ForOp | tensor.InsertSliceOp
        ops = [
            op
            for op in function.walk()
            if isinstance(op, kinds) and any(map(is_tensor, op.results))
        ]
        if not ops:
            return False
        (shapes := Shapes()).resolve_dims(function)
        for loop in (op for op in ops if isinstance(op, scf.ForOp)):
            # The ops that show it may be lowered before the loop is.
            if all(_keeps_shape(loop, position) for position in range(len(loop.results))):
                loop.attributes[KEEPS_SHAPES_ATTR] = UnitAttr()
        bufferizer = _Bufferizer(shapes)
        bodies = [op.body for op in ops if isinstance(op, scf.ForOp)]
        for op in ops:
            if isinstance(op, scf.ForOp):
                bufferizer.loop(op, only_filled=not self.carried)
            elif isinstance(op, tensor.InsertSliceOp):
                bufferizer.insert(op)
        drop_dead_tensors(function)
        indices = Indices(function)
        for loop in ops_in(function, scf.ForOp):
            if loop.body in bodies and trips_are_independent(indices, loop):
                loop.attributes[asc.INDEPENDENT_ATTR] = UnitAttr()
        return False
