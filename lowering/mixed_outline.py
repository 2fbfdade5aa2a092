"""What planning a mixed kernel is like on any chip: where it stands, and where its results go."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

from xdsl.dialects import bufferization, func, memref
from xdsl.ir import Operation, SSAValue

from ..analysis.expr import Expr
from ..analysis.indices import Indices
from ..passes.base import DeclinedError
from ..passes.generics import is_tensor_value_op, touches_no_memory
from ..passes.shapes import Cast, Collapse, Expand
from .mixed_reader import GroupReader, in_global_memory
from .mixed_steps import Move, Product, Step, all_steps, products_in, vector_side
from .windows import Window, Windows

_Write = bufferization.MaterializeInDestinationOp
_Reshape = Collapse | Expand | Cast


@dataclass(frozen=True)
class Outline:
    ops: Sequence[Operation]
    anchor: Operation
    """The kernel goes before it."""
    results: Mapping[SSAValue, Operation | None]
    """The tensors that others need, each with any write to a memref that the kernel stands for."""
    steps: Sequence[Step]
    extents: Mapping[int, Expr]
    ranges: Mapping[int, tuple[int, int | None]]

    @property
    def sums(self) -> list[Product]:
        return [each for each in products_in(self.steps) if each.adds]


PlanT = TypeVar("PlanT", bound=Outline)


def is_final_write(op: Operation) -> bool:
    """Whether it fills a new memref that is only returned, so that it can wait."""
    if not isinstance(op, _Write) or not isinstance(op.dest.owner, memref.AllocOp):
        return False
    users = (use.operation for use in op.dest.uses)
    return all(user is op or isinstance(user, func.ReturnOp) for user in users)


def _other_users(value: SSAValue, ops: Sequence[Operation]) -> list[Operation]:
    users = (use.operation for use in value.uses)
    return [user for user in users if not any(op.is_ancestor(user) for op in ops)]


def _only_write(value: SSAValue, ops: Sequence[Operation]) -> _Write | None:
    """The write to a memref that is all that others do with `value`, reshaped or not."""
    while len(users := _other_users(value, ops)) == 1 and isinstance(users[0], _Reshape):
        value = users[0].results[0]
    user = users[0] if len(users) == 1 else None
    return user if isinstance(user, _Write) and not user.results else None


@dataclass(frozen=True)
class Planner(ABC, Generic[PlanT]):
    indices: Indices
    windows: Windows

    reader: ClassVar[type[GroupReader]] = GroupReader

    @abstractmethod
    def _plan(
        self, ops: Sequence[Operation], reader: GroupReader, sums: Sequence[Operation] = ()
    ) -> PlanT: ...

    @abstractmethod
    def tiling_of(self, plan: PlanT) -> Hashable:
        """What must stay as it is when a group takes in the maker of an input."""

    def is_better_alone(self, product: Operation) -> bool:
        """Whether a product and its only reader need no mixed kernel."""
        return False

    def has_small_tiles(self, plan: PlanT) -> bool:
        """If not, it is worth summing across tiles to make them so."""
        return True

    def plan(self, ops: Sequence[Operation], sums: Sequence[Operation] = ()) -> PlanT:
        """`ops` stand in one block, in order, and those in `sums` may sum across tiles.

        Raises `DeclinedError`, and changes nothing.
        """
        reader = self.reader(self.indices, self.windows, ops)
        try:
            return self._plan(ops, reader, sums)
        except DeclinedError:
            if sums or all(vector_side(x.factors) is None for x in products_in(reader.steps)):
                raise
        return self._plan(ops, self.reader(self.indices, self.windows, ops, one_row=True))

    def _destination(self, result: SSAValue, write: _Write, taken: set[SSAValue]) -> Window | None:
        window = self.windows.of_memref(write.dest, write)
        if window.root in taken or any(axis.period for axis in window.axes):
            return None
        if write.source is result:
            return window
        dense = Window.dense(window.root, self.windows.shape(result), window.offset_bytes)
        return dense if window.is_dense else None

    def _place(
        self, ops: Sequence[Operation], results: Sequence[SSAValue], taken: set[SSAValue]
    ) -> tuple[Operation, dict[SSAValue, tuple[_Write, Window]]]:
        """The kernel waits for the writes that follow, so as to go straight to their memrefs."""
        writes = {write: each for each in results if (write := _only_write(each, ops))}
        last, passed = ops[-1], dict[SSAValue, tuple[_Write, Window]]()
        for write, result in writes.items():
            if write.is_before_in_block(last):
                passed[result] = write, self.windows.of_memref(write.dest, write)
        direct, anchor = dict[SSAValue, tuple[_Write, Window]](), last.next_op
        while anchor is not None:
            used = (each for op in anchor.walk() for each in op.operands)
            if isinstance(anchor, _Write) and (result := writes.get(anchor)):
                if (window := self._destination(result, anchor, taken)) is None:
                    break
                direct[result], taken = (anchor, window), taken | {window.root}
            elif (
                not touches_no_memory(anchor)
                or (direct and is_tensor_value_op(anchor))
                or any(each in results and each not in writes.values() for each in used)
            ):
                break
            anchor = anchor.next_op
        assert anchor is not None
        # A reshape on the way to a write that stays needs its tensor.
        for result in (each for each in writes.values() if each not in passed | direct):
            (user,) = _other_users(result, ops)
            if user.parent is anchor.parent and user.is_before_in_block(anchor):
                return last.next_op or anchor, passed
        return anchor, passed | direct

    def _stores(
        self, ops: Sequence[Operation], reader: GroupReader
    ) -> tuple[Operation, dict[SSAValue, Operation | None], list[Move]]:
        """The anchor and the results of an outline, and the copies that take those to memory."""
        results: list[SSAValue] = [x for op in ops for x in op.results if _other_users(x, ops)]
        inputs = (array.window for step in all_steps(reader.steps) for array in step.reads)
        anchor, direct = self._place(ops, results, {each.root for each in inputs if each})
        stores: list[Move] = []
        for result in results:
            own = (
                direct[result][1]
                if result in direct
                else Window.dense(result, self.windows.shape(result))
            )
            target = in_global_memory(result, own, reader.index_of(result))
            target = target.with_axes(reader.added_axes)
            assert isinstance(result.owner, Operation)
            stores.append(Move(result.owner, reader.arrays[result], target))
        if not stores:
            raise DeclinedError("nothing needs its results")
        return anchor, {x: direct[x][0] if x in direct else None for x in results}, stores
