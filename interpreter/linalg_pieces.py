"""A piece of the result of a `linalg` op, with its error bounds, from pieces of its operands."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import prod

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.linalg.ops import IndexOp
from xdsl.ir import BlockArgument, Operation, SSAValue

from ..dialects.linalg_structure import Structure, plain_loops
from ..dialects.memory import name_of
from ..dialects.stock import is_shaped
from .error_bounds import SINGLE, of_narrow_product, summing_error
from .linalg_body import step_of
from .linalg_folds import COMBINERS
from .machine import Machine
from .numerics import Array, DType, float_info, is_float, round_once
from .pieces import Box, Memo, Node, as_piece, boxes, extents_of, moved, window, working_type
from .quick_bounds import extreme_of, is_zero, quick_rule, reach_past, size_of
from .scalar_semantics import required_dtype
from .tensors import BOUNDING, Tensor, check_size

FOLDS = ("arith.addf", "arith.maximumf", "arith.minimumf")


class _Step:
    """One op of a body. It asks only for the operands that the piece needs."""

    def __init__(self, op: Operation):
        self._op, self._quick, self._general = op, quick_rule(op), step_of(op)
        self._dtypes = [required_dtype(each.type, op) for each in op.operands]
        values = (*op.operands, *op.results)
        self._is_integral = not any(is_float(required_dtype(each.type, op)) for each in values)

    def run(self, machine: Machine, value_of: Callable[[SSAValue], Tensor], rank: int) -> Tensor:
        op, operands = self._op, list[Tensor]()
        for operand in op.operands:
            operands.append(piece := value_of(operand))
            if isinstance(op, arith.MulfOp) and is_zero(piece):
                return piece
            if isinstance(op, arith.SelectOp) and len(operands) == 1 and piece.error is None:
                if (is_first := piece.values.all()) or not piece.values.any():
                    return value_of(op.lhs if is_first else op.rhs)
                return _chosen(piece.values, value_of(op.lhs), value_of(op.rhs))
        if self._quick and (result := self._quick(*operands)):
            return result
        own = [
            Tensor(x.values.astype(dtype, copy=False), None, x.error)
            for x, dtype in zip(operands, self._dtypes, strict=True)
        ]
        is_exact = self._is_integral and all(each.error is None for each in operands)
        token = BOUNDING.set(None if is_exact else BOUNDING.get())
        try:
            return as_piece(self._general(machine, *own), rank)
        finally:
            BOUNDING.reset(token)


def _chosen(condition: Array, a: Tensor, b: Tensor) -> Tensor:
    errors = [np.float32(0) if each.error is None else each.error for each in (a, b)]
    error = None if a.error is b.error is None else np.where(condition, *errors)
    return Tensor(np.where(condition, a.values, b.values), None, error)


class Loops:
    """A `linalg` op whose maps only pick loops, with its operands. A box here is of its loops."""

    def __init__(
        self,
        machine: Machine,
        op: Operation,
        structure: Structure,
        extents: Sequence[int],
        operands: Sequence[Node],
        captured: Mapping[SSAValue, Tensor],
    ):
        self.op, self.extents, self.operands, self._machine = op, extents, list(operands), machine
        self.axes = [plain_loops(each) or [] for each in structure.maps]
        """For each operand, the loop of each axis."""
        self.folded = [loop for loop in range(len(extents)) if loop not in self.axes[-1]]
        self.terms = prod(extents[loop] for loop in self.folded)
        self.read = [operands[arg.index] for arg in structure.body.args if arg.first_use]
        self._known = {
            value: tensor if is_shaped(value) else as_piece(tensor, len(extents))
            for value, tensor in captured.items()
        }
        self.steps: dict[SSAValue, _Step] = {}
        for each in list(structure.body.ops)[:-1]:
            if isinstance(each, arith.ConstantOp):
                self._known[each.result] = as_piece(step_of(each)(machine), len(extents))
            elif not isinstance(each, IndexOp):
                self.steps[each.results[0]] = _Step(each)

    def around(self, loops: Sequence[int], box: Box) -> Box:
        """`box` on these loops, and all of each other loop."""
        given = dict(zip(loops, box, strict=True))
        return tuple(given.get(loop, (0, extent)) for loop, extent in enumerate(self.extents))

    def part(self, position: int, box: Box) -> Box:
        return tuple(box[loop] for loop in self.axes[position])

    def operand(self, position: int, box: Box, memo: Memo) -> Tensor:
        return self.operands[position].piece(self.part(position, box), memo)

    def value(self, value: SSAValue, box: Box, memo: Memo) -> Tensor:
        """Of the body, with an axis for each loop."""
        return self._evaluate(box, memo, dict(self._known), value)

    def _evaluate(
        self, box: Box, memo: Memo, known: dict[SSAValue, Tensor], value: SSAValue
    ) -> Tensor:
        if value in known:
            return known[value]
        if isinstance(value, BlockArgument):
            piece, loops = self.operand(value.index, box, memo), self.axes[value.index]
        elif isinstance(value.owner, IndexOp):
            loops = [value.owner.dim.value.data]
            piece = Tensor(np.arange(*box[loops[0]], dtype=np.int64))
        else:
            value_of = partial(self._evaluate, box, memo, known)
            known[value] = self.steps[value].run(self._machine, value_of, len(box))
            return known[value]
        order = sorted(range(len(loops)), key=loops.__getitem__)
        spread = tuple(slice(None) if loop in loops else None for loop in range(len(box)))
        known[value] = moved(piece, lambda array: array.transpose(order)[spread])
        return known[value]


class _Result(Node):
    def __init__(self, loops: Loops):
        output = loops.operands[-1]
        super().__init__(loops.op, output.shape, output.dtype, loops.read)
        self._loops = loops
        self.chain += len(loops.steps)

    def finish(self, into: Tensor) -> None:
        super().finish(into)
        del self._loops  # With it go the tensors that nothing else needs.

    def _hold_reread(self, queue: list[Node], swept: Sequence[int]) -> None:
        """An operand that lacks one of the `swept` loops is read by many pieces."""
        loops = self._loops
        for operand, axes in zip(loops.operands[:-1], loops.axes, strict=False):
            is_reread = any(loops.extents[loop] > 1 and loop not in axes for loop in swept)
            if is_reread and operand.sources:
                operand.hold(queue)


class Lanewise(_Result):
    def __init__(self, loops: Loops, yielded: SSAValue, queue: list[Node]):
        super().__init__(loops)
        self._yielded = yielded
        self._hold_reread(queue, loops.axes[-1])
        self.hold_if_cheaper(queue)

    def compute(self, box: Box, memo: Memo) -> Tensor:
        axes = self._loops.axes[-1]
        piece = self._loops.value(self._yielded, self._loops.around(axes, box), memo)
        return moved(piece, lambda array: array.transpose(axes))


class _Reduction(_Result):
    """It is held, unless it is much larger than what it is made from, as logits are."""

    def __init__(self, loops: Loops, swept: Sequence[int], queue: list[Node]):
        super().__init__(loops)
        self._swept, self.space = swept, tuple(loops.extents[loop] for loop in swept)
        is_held = prod(self.shape) <= 2 * prod(self.space)
        self._hold_reread(queue, swept if is_held else loops.axes[-1])
        if is_held:  # Else a piece of it would take all its terms at once.
            check_size(self.op, name_of(self.op.results[0]), self.shape, self.dtype)
            self.hold(queue)
        self.hold_if_cheaper(queue)

    @abstractmethod
    def _partial(self, box: Box, memo: Memo) -> Tensor | None:
        """What the terms in a box of the loops come to; None if they change nothing."""

    @abstractmethod
    def _with_initial(self, total: Tensor, initial: Tensor) -> Tensor: ...

    def _merge(self, piece: Tensor, box: Box, into: Tensor) -> None:
        assert into.error is not None
        into.values[window(box)] += piece.values
        into.error[window(box)] += piece.error

    def _completed(self, total: Tensor, box: Box, memo: Memo) -> Tensor:
        result = self._with_initial(total, self._loops.operands[-1].piece(box, memo))
        if self.dtype == working_type(self.dtype):
            return result
        return Tensor(round_once(result.values, self.dtype).astype(SINGLE), None, result.error)

    def compute(self, box: Box, memo: Memo) -> Tensor:
        total = self._partial(self._loops.around(self._loops.axes[-1], box), memo)
        if total is None:
            zeros = np.zeros((1,) * len(box), working_type(self.dtype))
            total = Tensor(zeros, None, zeros)
        return self._completed(total, box, memo)

    def visit(self, box: Box, memo: Memo, into: Tensor) -> None:
        box = self._loops.around(self._swept, box)
        if (piece := self._partial(box, memo)) is not None:
            self._merge(piece, self._loops.part(-1, box), into)

    def finish(self, into: Tensor) -> None:
        for box in boxes(self.shape):
            total = moved(into, lambda array, box=box: array[*window(box), ...])
            self._put(self._completed(total, box, {}), box, into)
        super().finish(into)


def _added(total: Tensor, initial: Tensor, relative: float) -> Tensor:
    if is_zero(initial):
        return total
    error = total.errors + relative * size_of(initial.values)
    error = error if initial.error is None else error + initial.error
    return Tensor(np.asarray(total.values + initial.values), None, np.asarray(error))


class Fold(_Reduction):
    """By one of `FOLDS`."""

    def __init__(self, loops: Loops, combiner: str, term: SSAValue, queue: list[Node]):
        self._term, self._combine = term, COMBINERS[combiner]
        self._summing = float(summing_error(loops.operands[-1].dtype, loops.terms))
        count = len(loops.extents)
        swept = next((each for each in loops.axes if len(each) == count), range(count))
        super().__init__(loops, swept, queue)

    def blank(self) -> Tensor:
        blank = super().blank()
        if self._combine is not np.add:
            blank.values.fill(-np.inf if self._combine is np.maximum else np.inf)
        return blank

    def _partial(self, box: Box, memo: Memo) -> Tensor:
        terms = self._loops.value(self._term, box, memo)
        terms = moved(terms, lambda array: np.broadcast_to(array, extents_of(box)))
        fold = partial(self._combine.reduce, axis=tuple(self._loops.folded), keepdims=True)
        if self._combine is np.add:
            values = fold(terms.values, dtype=np.float64).astype(terms.values.dtype)
            error = fold(size_of(terms.values)) * self._summing
            error = error if terms.error is None else error + fold(terms.error)
        else:
            values = fold(terms.values)
            reach = np.broadcast_to(reach_past(values, terms), terms.shape)
            error = reach.max(tuple(self._loops.folded), keepdims=True)
        order, shape = (
            [*self._loops.axes[-1], *self._loops.folded],
            extents_of(self._loops.part(-1, box)),
        )
        return moved(Tensor(values, None, error), lambda x: x.transpose(order).reshape(shape))

    def _merge(self, piece: Tensor, box: Box, into: Tensor) -> None:
        if self._combine is np.add:
            super()._merge(piece, box, into)
        else:
            so_far = moved(into, lambda array: array[*window(box), ...])
            self._put(extreme_of(self._combine, so_far, piece), box, into)

    def _with_initial(self, total: Tensor, initial: Tensor) -> Tensor:
        if self._combine is not np.add:
            return extreme_of(self._combine, total, initial)
        return _added(total, initial, self._summing)


def is_matrix_product(structure: Structure) -> bool:
    """Whether each loop of a contraction indexes at least two of its three operands."""
    return all(len(structure.axes_of(loop)) > 1 for loop in range(len(structure.reduces)))


class Product(_Reduction):
    """As `after_product`, with the errors of the left factor and of the sum in one product."""

    def __init__(self, loops: Loops, queue: list[Node]):
        left, right, output = loops.axes
        self._batch = [loop for loop in output if loop in left and loop in right]
        self._rows = [loop for loop in output if loop not in right]
        self._columns = [loop for loop in output if loop not in left]
        working = working_type(loops.operands[-1].dtype)
        self._summing = float(summing_error(working, loops.terms + 1))
        larger = max((0, 1), key=lambda position: prod(loops.operands[position].shape))
        super().__init__(loops, loops.axes[larger], queue)

    def _matrices(self, position: int, piece: Tensor, box: Box) -> Tensor:
        groups = [
            self._batch,
            *([self._rows, self._loops.folded], [self._loops.folded, self._columns])[position],
        ]
        axes, extents = self._loops.axes[position], extents_of(box)
        order = [axes.index(loop) for group in groups for loop in group]
        own = tuple(extents[loop] for loop in axes)
        shape = [prod(extents[loop] for loop in group) for group in groups]
        working: DType = np.promote_types(working_type(self.dtype), piece.values.dtype)

        def arranged(array: Array) -> Array:
            full = array if array.shape == own else np.broadcast_to(array, own).copy()
            return full.astype(working, copy=False).transpose(order).reshape(shape)

        return moved(piece, arranged)

    def _partial(self, box: Box, memo: Memo) -> Tensor | None:
        factors: list[Tensor] = []
        for position in (0, 1):
            if is_zero(piece := self._loops.operand(position, box, memo)):
                return None
            factors.append(self._matrices(position, piece, box))
        left, right = factors
        size = size_of(left.values)
        weight = size * self._summing
        if left.error is not None:
            weight += left.error
        error = weight @ size_of(right.values)
        if right.error is not None:
            error += (size if left.error is None else size + left.error) @ right.error
        loops, extents = [*self._batch, *self._rows, *self._columns], extents_of(box)
        shape = [extents[loop] for loop in loops]
        order = [loops.index(loop) for loop in self._loops.axes[-1]]
        total = Tensor(left.values @ right.values, None, error)
        return moved(total, lambda array: array.reshape(shape).transpose(order))

    def _with_initial(self, total: Tensor, initial: Tensor) -> Tensor:
        result = _added(total, initial, self._summing)
        if self.dtype.itemsize >= 4:
            own = float(float_info(self.dtype).tiny)
        else:
            own = of_narrow_product(total.values, initial.values, self.dtype).astype(SINGLE)
        return Tensor(result.values, None, np.asarray(result.errors + own))
