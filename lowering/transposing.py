"""Giving a factor or a sum of a kernel another order of axes in GM, with the same meaning."""

from collections.abc import Sequence

from xdsl.dialects import bufferization, func
from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.rewriter import Rewriter

from ..analysis.formulas import counter
from ..analysis.nests import Output
from ..analysis.structure import ancestors, dominates
from ..analysis.subscripts import identity
from ..dialects.linalg_named import ContractOp
from ..dialects.memory import name_of
from ..dialects.stock import captured_by, element_of
from ..passes.base import DeclinedError
from ..passes.emitter import insert_before, move_before
from ..passes.generics import touches_no_memory, write_generic
from ..passes.shapes import Cast, Shapes, Slice, empty_tensor, new_buffer, store_tensor
from .contractions import permuted_by, transposed
from .matrix_buffers import stem
from .mixed_reader import where

Order = tuple[int, ...]
"""For each new axis, the old one."""


def operand_behind(op: Operation, position: int) -> tuple[Operation, int]:
    """The operand that holds the whole tensor, of which this one is a slice or a transposition."""
    maker = op.operands[position].owner
    if isinstance(maker, Slice | Cast):
        return operand_behind(maker, 0)
    if isinstance(maker, Operation) and (permuted := permuted_by(maker)):
        return operand_behind(maker, list(maker.operands).index(permuted[0]))
    return op, position


def is_only_swept(value: SSAValue) -> bool:
    """Whether all its users are generics that read it, in whatever order their maps say."""
    return all(
        isinstance(op := use.operation, GenericOp)
        and use.index < len(op.inputs)
        and not permuted_by(op)
        for use in value.uses
    )


def _inverse(order: Order) -> Order:
    return tuple(map(order.index, range(len(order))))


def _reorder_map(op: GenericOp | ContractOp, position: int, order: Order) -> None:
    maps = list(op.get_indexing_maps())
    old = maps[position].data
    maps[position] = AffineMapAttr(AffineMap(old.num_dims, 0, tuple(old.results[n] for n in order)))
    op.properties["indexing_maps"] = ArrayAttr(maps)


def _place_before(kernel: Sequence[Operation]) -> Operation:
    """Outside all loops: one more launch in each trip would keep them from being shared out."""
    return next(
        x for x in (kernel[0], *ancestors(kernel[0])) if isinstance(x.parent_op(), func.FuncOp)
    )


class Transposer:
    """A `kernel` is the ops that will share one launch, in order."""

    def __init__(self, shapes: Shapes):
        self._shapes = shapes
        self._copies: dict[tuple[SSAValue, Order], SSAValue] = {}

    def _late_makers(self, tensor: SSAValue, kernel: Sequence[Operation]) -> list[Operation]:
        """What must move ahead of the kernel for the tensor to be copied there."""
        first, late = _place_before(kernel), set[Operation]()
        pending = [tensor, *(x for x in self._shapes.shape(tensor) if not isinstance(x, int))]
        while pending:
            if dominates(value := pending.pop(), first) or (op := value.owner) in late:
                continue
            is_beside = op.parent is first.parent and op not in kernel
            if not (isinstance(op, Operation) and is_beside and touches_no_memory(op)):
                raise DeclinedError(f"%{name_of(value)} is not there before {where(first)}")
            late.add(op)
            pending += (*op.operands, *captured_by(op))
        assert first.parent is not None
        return [op for op in first.parent.ops if op in late]

    def check_copy(self, tensor: SSAValue, kernel: Sequence[Operation]) -> None:
        """Raises `DeclinedError` if the tensor can't be copied ahead of the kernel."""
        self._late_makers(tensor, kernel)

    def has_copy(self, tensor: SSAValue, order: Order, user: Operation) -> bool:
        return (tensor, order) in self._copies and dominates(self._copies[tensor, order], user)

    def _empty(self, like: SSAValue, order: Order, before: Operation) -> SSAValue:
        shape = self._shapes.shape(like)
        return empty_tensor([shape[axis] for axis in order], element_of(like), before)

    def _transposed(self, tensor: SSAValue, order: Order, name: str, before: Operation) -> SSAValue:
        result = transposed(self._shapes, tensor, order, before)
        result.name_hint = name
        return result

    def copy_factor(
        self,
        tensor: SSAValue,
        order: Order,
        readers: Sequence[tuple[Operation, int]],
        kernel: Sequence[Operation],
    ) -> None:
        """These operands then see the copy, through a transposition that is only an index map."""
        first, name = _place_before(kernel), stem(name_of(tensor))
        if not self.has_copy(tensor, order, first):
            for op in self._late_makers(tensor, kernel):
                move_before(first, op)
            turned = self._transposed(tensor, order, name, first)
            store_tensor(
                turned, copy := new_buffer(self._shapes, turned, first, f"{name}_packed"), first
            )
            stored = bufferization.ToTensorOp.create(operands=[copy], result_types=[turned.type])
            insert_before(first, stored)
            self._copies[tensor, order] = self._transposed(
                stored.tensor, _inverse(order), name, first
            )
        for user, position in [operand_behind(*each) for each in readers]:
            if user.operands[position] is tensor:
                user.operands[position] = self._copies[tensor, order]

    def reorder_sum(self, tensor: SSAValue, order: Order, kernel: Sequence[Operation]) -> None:
        """It must be the result of a `linalg.contract` that starts from zeros."""
        op, after = tensor.owner, kernel[-1].next_op
        assert isinstance(op, ContractOp)
        assert after is not None
        uses, is_swept, empty = (
            list(tensor.uses),
            is_only_swept(tensor),
            self._empty(tensor, order, op),
        )
        zero = counter(0, op).constant(0, element_of(tensor))
        zeros = Output(empty, identity(len(order)), zero, None)
        op.operands[2] = write_generic(len(order), [], [zeros], op).results[0]
        _reorder_map(op, 2, order)
        total = Rewriter.replace_value_with_new_type(tensor, empty.type)
        seen = (
            total
            if is_swept
            else self._transposed(total, _inverse(order), stem(name_of(total)), after)
        )
        for use in uses:
            use.operation.operands[use.index] = seen
            if is_swept and isinstance(use.operation, GenericOp):
                _reorder_map(use.operation, use.index, order)
