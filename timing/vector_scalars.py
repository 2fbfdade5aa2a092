"""The scalars on which the time of a vector function depends, and how to compute them."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain

from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import IndexType, IntegerType
from xdsl.ir import Block, Operation, OpResult, SSAValue

from ..analysis.indices import integer_constant
from ..analysis.structure import Loop, blocks_of, is_defined_in, terminator_of
from ..dialects import asc, ascm, ascv
from ..dialects.diagnostics import InputError
from ..dialects.memory import is_buffer
from ..interpreter.scalar_semantics import UndefinedError, required_dtype, scalar_function

_ON_INDICES: dict[type[Operation], Callable[..., int]] = {
    arith.AddiOp: operator.add,
    arith.SubiOp: operator.sub,
    arith.MuliOp: operator.mul,
}
"""These commute with a remainder, and an `index` does not overflow."""


def _handed_to(block: Block, position: int) -> SSAValue:
    """What the end of `block` passes on in this position."""
    last = terminator_of(block)
    return last.operands[position + isinstance(last, scf.ConditionOp)]


def _origins(value: SSAValue) -> Sequence[SSAValue]:
    """The values from which `value` is computed, apart from those that steer control."""
    op = value.owner if isinstance(value, OpResult) else value.owner.parent_op()
    assert isinstance(op, Operation)
    position: int = getattr(value, "index")  # noqa: B009
    if isinstance(op, Loop):
        position -= not isinstance(value, OpResult)
        if position < 0:
            return (op.lb, op.step) if isinstance(op, scf.ForOp) else ()
        return op.iter_args[position], _handed_to(op.body.block, position)
    if isinstance(op, scf.WhileOp):
        before, after = blocks_of(op)
        if value.owner is before:
            return op.operands[position], _handed_to(after, position)
        return (_handed_to(before, position),)
    if op.regions:
        return [_handed_to(block, position) for block in blocks_of(op)]
    return op.operands


def _steering(op: Operation) -> Sequence[SSAValue]:
    """The operands that decide what runs, or how far apart the blocks of an access lie."""
    if isinstance(op, scf.ForOp):
        return op.lb, op.ub, op.step
    if isinstance(op, ascv.LoopOp | scf.IfOp | scf.IndexSwitchOp | scf.ConditionOp):
        return op.operands[:1]
    if isinstance(op, ascv.ByteAccessOperation) and op.stride is not None:
        return (op.stride,)
    if isinstance(op, ascm.Instruction):
        places = (
            (each.buffer, each.offset_bytes, each.block_stride, each.repeat_stride)
            for each in op.places
        )
        return [value for value in chain(*places, (op.repeats, op.mask, op.count)) if value]
    return ()


class Scalars:
    def __init__(self, vf: asc.VectorFunctionOp):
        self._vf = vf
        ops = list(vf.body.walk())
        accesses = [op for op in ops if isinstance(op, ascv.ByteAccessOperation)]
        steering = [value for op in ops for value in _steering(op)]
        addressing = [value for op in accesses for value in (op.buffer, op.offset)]
        self.needed = self._closure([*steering, *addressing])
        for value in self.needed:
            if not (isinstance(value.type, IndexType | IntegerType) or is_buffer(value)):
                user = next(use.operation for use in value.uses if vf.is_ancestor(use.operation))
                message = "a loop, a branch or an address depends on this float"
                raise InputError(user, f"{message}, and the timing model has no data")
        bent = [value for value in self.needed if not self._keeps_remainders(value)]
        self._exact = self._closure([*steering, *(v for each in bent for v in _origins(each))])
        self.inputs = tuple(
            value
            for value in self.needed
            if self._is_given(value) and integer_constant(value) is None
        )

    def _is_given(self, value: SSAValue) -> bool:
        return not is_defined_in(value, self._vf) or isinstance(value.owner, memref.DimOp)

    def _keeps_remainders(self, value: SSAValue) -> bool:
        op = value.owner
        return self._is_given(value) or isinstance(op, Block) or type(op) in _ON_INDICES

    def _closure(self, roots: Iterable[SSAValue]) -> dict[SSAValue, None]:
        found: dict[SSAValue, None] = {}
        pending = list(roots)[::-1]
        while pending:
            if (value := pending.pop()) not in found:
                found[value] = None
                pending += () if self._is_given(value) else _origins(value)
        return found

    def is_periodic(self, value: SSAValue) -> bool:
        """Whether it only moves addresses, so that only its place among the banks matters."""
        return value not in self._exact

    def constants(self) -> Iterator[tuple[SSAValue, int]]:
        for value in self.needed:
            if (number := integer_constant(value)) is not None:
                yield value, number

    def is_computed(self, op: Operation) -> bool:
        value = op.results[-1] if op.results else None
        return (
            value is not None
            and value in self.needed
            and not self._is_given(value)
            and integer_constant(value) is None
        )

    def has_equal_trips(self, loop: Loop) -> bool:
        """Whether all its trips run the same instructions, at the same strides."""
        steering = (value for op in loop.body.walk() for value in _steering(op))
        return self._closure(steering).keys().isdisjoint(loop.body.block.args)


def _rest(lanes: int, count: int) -> int:
    return max(count - lanes, 0)


def function_of_scalars(op: Operation) -> Callable[..., int]:
    """The last result of `op` from its operands, on Python's integers."""
    if isinstance(op, ascv.UpdateMaskOp):
        return partial(_rest, op.lanes)
    if type(op) in _ON_INDICES and isinstance(op.result_types[0], IndexType):
        return _ON_INDICES[type(op)]
    if (function := scalar_function(op)) is None:
        raise InputError(op, f"the timing model does not compute {op.name}")
    types = [required_dtype(type_, op).type for type_ in op.operand_types]

    def compute(*operands: int) -> int:
        try:
            return int(function(*(type_(x) for type_, x in zip(types, operands, strict=True))))
        except UndefinedError as error:
            raise InputError(op, f"{op.name} {error}") from None
        except OverflowError:
            raise InputError(op, f"an operand of {op.name} does not fit its type") from None

    return compute
