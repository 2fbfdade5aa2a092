"""Which ops share a mixed kernel, and why their neighbours don't."""

from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from typing import Generic

from xdsl.dialects import bufferization, func, scf
from xdsl.dialects.linalg.attrs import IteratorType
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Operation, SSAValue

from ..analysis.conflicts import root_behind
from ..analysis.nests import splat_of
from ..analysis.structure import ancestors
from ..dialects.diagnostics import remark
from ..dialects.linalg_named import ContractionOperation
from ..dialects.memory import is_buffer, name_of
from ..dialects.stock import captured_by, is_tensor
from ..passes.base import DeclinedError
from ..passes.emitter import move_before
from ..passes.generics import drop_dead_tensors, touches_no_memory
from ..passes.shapes import Cast, Collapse, Expand, Shapes, Slice
from .contractions import MatrixProduct, permuted_by
from .mixed_outline import Outline, Planner, PlanT, is_final_write
from .mixed_reader import where
from .mixed_steps import all_steps
from .signature import bufferize_signature, leave_the_stack

_View = Slice | Collapse | Expand | Cast


def is_seed(op: Operation) -> bool:
    """Whether a group may start at it."""
    is_on_tensors = isinstance(op, MatrixProduct | scf.ForOp) and any(map(is_tensor, op.results))
    return is_on_tensors and any(isinstance(each, MatrixProduct) for each in op.walk())


def prepared_seeds(function: func.FuncOp) -> list[Operation]:
    """If there are any, the signature becomes one of memrefs."""
    if any(map(is_seed, function.walk())):
        leave_the_stack(function)
        bufferize_signature(function, Shapes())
        drop_dead_tensors(function)
    return list(filter(is_seed, function.walk()))


def _computes(op: Operation) -> bool:
    return isinstance(op, GenericOp | MatrixProduct | scf.ForOp) and bool(op.results)


def _after(first: Operation) -> Iterator[Operation]:
    op = first
    while (op := op.next_op) is not None:
        yield op


def _readers(value: SSAValue) -> Iterator[Operation]:
    """The ops that compute from it, or from a view of it."""
    for user in (use.operation for use in value.uses):
        if isinstance(user, _View):
            yield from _readers(user.results[0])
        elif _computes(user):
            yield user


def _memory_behind(op: Operation) -> Iterator[SSAValue | None]:
    """The memrefs that its operands are the contents of."""
    for value in op.operands:
        maker = value.owner
        if isinstance(maker, bufferization.ToTensorOp):
            yield root_behind(maker.memref)
        elif isinstance(maker, _View) or (isinstance(maker, GenericOp) and permuted_by(maker)):
            yield from _memory_behind(maker)


def _with_partners(group: Sequence[Operation], reader: Operation) -> list[Operation]:
    """The group and a reader of it, with the later products that only this reader needs."""
    ops, op = {*group, reader}, group[0]
    ordered = [op]
    while (op := op.next_op) is not None and ordered[-1] is not reader:
        users = {use.operation for result in op.results for use in result.uses}
        if op in ops or (isinstance(op, MatrixProduct) and users == {reader}):
            ordered.append(op)
    return ordered


def _block_chain(
    seed: Operation, apart: Container[Operation] = ()
) -> tuple[list[Operation], list[Operation], list[Operation]]:
    """The lane-wise work on a product, up to the next products.

    It gives all of those ops, the products that end them, and what reads these in between.
    Those in `apart` count among the last, with what reads them.
    """
    ops, ends, after = [seed], list[Operation](), list[Operation]()
    for op in _after(seed):
        makers = {x.owner for x in (*op.operands, *captured_by(op))}
        if not (touches_no_memory(op) or is_final_write(op) or isinstance(op, MatrixProduct)):
            break
        if op in apart or not makers.isdisjoint((*ends, *after)):
            after.append(op)
        elif _computes(op) and not makers.isdisjoint(ops):
            ops = _with_partners(ops, op)
            ends += [op] * isinstance(op, MatrixProduct)
    late = [op for op in after if op.is_before_in_block(ops[-1])]
    read = (x.owner for op in late if op not in apart for x in op.operands)
    return ops, [] if any(x in ops and x not in ends for x in read) else ends, late


def _side_reductions(ops: Sequence[Operation], ends: Sequence[Operation]) -> list[Operation]:
    """The reductions of a chain that none of its last products needs."""
    needed: set[object] = {*ends}
    for op in reversed(ops):
        if op in needed:
            needed.update(x.owner for x in (*op.operands, *captured_by(op)))
    return [x for x in ops if x not in needed and isinstance(x, GenericOp) and _reduces(x)]


def _reduces(op: GenericOp) -> bool:
    return any(each.data == IteratorType.REDUCTION for each in op.iterator_types)


def _move_behind(last: Operation, ops: Sequence[Operation]) -> None:
    for op in reversed(ops):
        move_before(next(_after(last)), op)


def _makers(plan: Outline) -> list[Operation]:
    """The generics that would have to write an input of the kernel to GM."""
    windows = (array.window for step in all_steps(plan.steps) for array in step.reads)
    roots = (each.root for each in windows if each and not splat_of(each.root))
    return list(dict.fromkeys(x.owner for x in roots if isinstance(x.owner, GenericOp)))


class Group(Generic[PlanT]):
    """The largest around `seed` that has a plan. Raises `DeclinedError` for a loop with none."""

    def __init__(self, planner: Planner[PlanT], seed: Operation):
        self._planner, self._seed, self._memory = planner, seed, planner.reader.memory
        self.plan = planner.plan([seed]) if isinstance(seed, scf.ForOp) else None
        self.left_out: dict[Operation, str] = {}
        """The neighbours that meet it in GM, each with a remark."""
        if isinstance(seed, MatrixProduct) and self._take_sums():
            return
        self._take_readers()
        if (
            len(self._ops) <= 2
            and isinstance(seed, MatrixProduct)
            and planner.is_better_alone(seed)
        ):
            self.plan = None
            self.left_out.pop(next(_readers(seed.results[0])), None)
        elif self.plan is None and isinstance(seed, ContractionOperation):
            # A product that nothing follows still saves a launch if it starts from a bias.
            maker = (init := seed.outputs[0]).owner
            if isinstance(maker, GenericOp) and not splat_of(init) and not permuted_by(maker):
                self._take_maker(maker)
        while self.plan and (rest := [x for x in _makers(self.plan) if x not in self.left_out]):
            self._take_maker(rest[0])

    @property
    def _ops(self) -> Sequence[Operation]:
        return self.plan.ops if self.plan else [self._seed]

    def remark_on_neighbours(self, pass_name: str) -> None:
        # A loop around it that still carries tensors has had its remark, which is the one to heed.
        if not any(map(is_seed, ancestors(self._seed))):
            for op, message in self.left_out.items():
                remark(op, pass_name, message)

    def _planned(self, ops: Sequence[Operation]) -> PlanT:
        try:
            return self._planner.plan(ops)
        except DeclinedError as reason:
            raise DeclinedError(f"in one kernel, {reason}") from None

    def _take_sums(self) -> bool:
        """If only that keeps the blocks of the seed on the chip, later products add up in GM."""
        ops, ends, late = _block_chain(self._seed)
        if not ends:
            return False
        places = [(op, next(_after(op))) for op in late]
        _move_behind(ops[-1], late)
        fits_whole = False
        with suppress(DeclinedError):
            if self._planner.has_small_tiles(self._planner.plan(ops)):
                return False
            fits_whole = True
        with suppress(DeclinedError):
            self.plan = self._planner.plan(ops, ends)
        if self.plan is not None or fits_whole:
            return self.plan is not None
        if self._take_sums_without(_side_reductions(ops, ends)):
            return True
        # Left there, they would draw their kernels after them, and keep the inputs of those live.
        for op, follower in reversed(places):
            move_before(follower, op)
        return False

    def _take_sums_without(self, reductions: Sequence[Operation]) -> bool:
        """Only products add up across blocks, so these read the blocks from GM afterwards."""
        ops, ends, late = _block_chain(self._seed, reductions)
        if not (reductions and ends):
            return False
        try:
            self._planner.plan(ops, ends)
        except DeclinedError:
            return False
        _move_behind(ops[-1], late)
        self.plan = self._planner.plan(ops, ends)
        for op in reductions:
            for block in (x for x in op.operands if x.owner in ops):
                self.left_out[op] = (
                    f"this reads %{name_of(block)} through {self._memory}: it reduces across the "
                    "blocks of the kernel that makes it, and only a product can do that on the chip"
                )
        return True

    def _take_reader(self, reader: Operation) -> None:
        try:
            self.plan = self._planned(_with_partners(self._ops, reader))
        except DeclinedError:
            self.plan = self._planned([*self._ops, reader])

    def _take_readers(self) -> None:
        for op in _after(self._ops[0]):
            is_reader = any(x.owner in self._ops for x in (*op.operands, *captured_by(op)))
            is_quiet = touches_no_memory(op) or (isinstance(op, MatrixProduct) and op.results)
            if is_final_write(op) or (is_quiet and not is_reader):
                continue
            if not (is_reader and _computes(op)):
                is_view = isinstance(op, _View)
                what = "can't be taken of a tile on the chip" if is_view else "stands between them"
                return self._leave_readers(op, f"{where(op, self._memory)} {what}")
            try:
                self._take_reader(op)
            except DeclinedError as reason:
                return self._leave_readers(op, str(reason))
        return None

    def _leave_readers(self, stop: Operation, reason: str) -> None:
        """One remark is enough: for the op that ends the group, or else for any reader."""
        pairs = [
            (reader, result)
            for op in self._ops
            for result in op.results
            for reader in _readers(result)
            if not any(own.is_ancestor(reader) for own in self._ops)
        ]
        if pairs:
            reader, result = min(pairs, key=lambda pair: not stop.is_ancestor(pair[0]))
            self.left_out[reader] = (
                f"this reads %{name_of(result)} through {self._memory}: {reason}"
            )

    def _with_maker(self, maker: Operation) -> list[Operation]:
        ops = self._ops
        if maker.parent is not ops[0].parent:
            raise DeclinedError("it is made in another block")
        for user in (use.operation for result in maker.results for use in result.uses):
            if isinstance(user, _View):
                raise DeclinedError(f"{where(user)} can't be taken of a tile on the chip")
            if not any(op.is_ancestor(user) for op in ops):
                raise DeclinedError(f"{where(user, self._memory)} needs it too")
        read = set(_memory_behind(maker))
        for op in (op for op in _after(maker) if op.is_before_in_block(ops[0])):
            users = (x for x in op.walk() if not touches_no_memory(x))
            buffers = {root_behind(v) for x in users for v in x.operands if is_buffer(v)}
            if buffers & read or (buffers and read and None in buffers | read):
                raise DeclinedError(f"{where(op, self._memory)} may overwrite what it is made from")
        earlier = [op for op in ops if op.is_before_in_block(maker)]
        return [*earlier, maker, *ops[len(earlier) :]]

    def _take_maker(self, maker: Operation) -> None:
        try:
            larger = self._planned(self._with_maker(maker))
            tiling_of = self._planner.tiling_of
            if self.plan and tiling_of(larger) != tiling_of(self.plan):
                raise DeclinedError("in one kernel, the tiles would be smaller or fewer")
            self.plan = larger
        except DeclinedError as reason:
            what = (
                f"%{name_of(maker.results[0])} goes through {self._memory} to {where(self._seed)}"
            )
            self.left_out[maker] = f"{what}: {reason}"
