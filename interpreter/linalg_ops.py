"""Executable forms of the `linalg` ops, and of `arith` and `math` on whole tensors."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from math import prod
from operator import itemgetter, methodcaller
from typing import Any

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import i1
from xdsl.ir import Operation, SSAValue

from ..dialects.linalg_axes import SoftmaxOp
from ..dialects.linalg_structure import Structure, is_permutation, plain_loops, structure_of
from ..dialects.memory import function_of
from ..dialects.stock import captured_by, is_on_tensors, is_shaped
from .error_bounds import F16_RUN, after_softmax, of_number
from .linalg_body import Steps, Values, inputs_of
from .linalg_folds import COMBINERS, Access
from .linalg_pieces import FOLDS, Fold, Lanewise, Loops, Product, is_matrix_product
from .linalg_products import contract, subscripts_of
from .machine import Machine
from .memory import Buffer
from .numerics import Array, is_float, round_once
from .pieces import Given, Node
from .scalar_semantics import required_dtype
from .tensors import (
    BOUNDING,
    Tensor,
    TooLargeError,
    as_tensor,
    for_reading,
    operand_name,
    store,
    unwritten,
    whole,
)
from .vector_compute import Instruction

MAX_POINTS = 2**26
MOST_WHOLE_ELEMENTS = 2**13
"""The bounds of a larger tensor are computed in pieces."""
_MOST_OPS_IN_PIECES = 64
"""A piece of a body's value is a recursion through its ops."""


def _finish(
    machine: Machine, op: Operation, outputs: Sequence[tuple[Any, Tensor, Array | None]]
) -> Any:
    """Each entry is an output operand, its new contents, and which of them were written."""
    for target, contents, reached in outputs:
        if isinstance(target, Buffer):
            store(machine, op, target, contents, reached)
    return outputs[0][1] if len(outputs) == 1 else [contents for _, contents, _ in outputs]


class _Runner:
    """Takes the operands of the op, and then the values that its body captures."""

    def __init__(self, op: Operation, structure: Structure):
        self._op, self._structure, self._captured = op, structure, captured_by(op)
        self._operands, self._count = structure.operands, len(structure.inputs)
        self._dtypes = {v: required_dtype(v.type, op) for v in (*self._operands, *self._captured)}
        self._axes = [structure.axes_of(loop) for loop in range(len(structure.reduces))]
        self._subscripts = subscripts_of(op, structure)
        self._carried = structure.body.args[self._count :]
        *ops, _ = structure.body.ops
        self._dependent = set[SSAValue](self._carried)
        late: list[Operation] = []
        for each in ops:
            if not self._dependent.isdisjoint(inputs_of(each)):
                self._dependent.update(each.results)
                late.append(each)
        self._early, self._late = Steps(each for each in ops if each not in late), Steps(late)
        self._late_inputs = {*structure.yielded, *(v for each in late for v in inputs_of(each))}
        self._is_plain = all(
            value not in self._dependent or self._term(value, carried) is not None
            for value, carried in zip(structure.yielded, self._carried, strict=True)
        )

    def _term(self, yielded: SSAValue, carried: SSAValue) -> SSAValue | None:
        """What a plain combiner folds into `carried` to give `yielded`."""
        maker = yielded.owner
        if not isinstance(maker, Operation) or maker.name not in COMBINERS:
            return None
        if yielded.type == i1 and not maker.name.endswith(("andi", "ori")):
            return None
        terms = [each for each in maker.operands if each not in self._dependent]
        return terms[0] if terms and carried in maker.operands else None

    def _tensor(self, value: SSAValue, argument: Any) -> Tensor:
        tensor, bounding = as_tensor(argument, self._dtypes[value]), BOUNDING.get()
        is_number = isinstance(value.owner, arith.ConstantOp) or not is_shaped(value)
        if bounding and is_number and function_of(value) is None:
            return replace(tensor, error=of_number(tensor.values, bounding.scalar_error(value)))
        return tensor

    def _extents(self, machine: Machine, shapes: Sequence[tuple[int, ...]]) -> list[int]:
        def words(position: int, axis: int) -> str:
            name = operand_name(self._op, self._operands[position])
            return f"axis {axis} of {name} has extent {shapes[position][axis]}"

        extents: list[int] = []
        for first, *others in self._axes:
            extents.append(shapes[first[0]][first[1]])
            for position, axis in others:
                if shapes[position][axis] != extents[-1]:
                    message = f"{words(*first)}, and {words(position, axis)}"
                    machine.fault(self._op, "shape-mismatch", message)
        return extents

    @cached_property
    def _in_pieces(self) -> Callable[..., Node] | None:
        """What makes the result from `Loops` and the queue, if it can be computed in pieces."""
        op, structure = self._op, self._structure
        loops = list(map(plain_loops, structure.maps))
        if len(op.results) != 1 or None in loops or any(x.regions for x in structure.body.ops):
            return None
        if not structure.reduces or len(structure.body.ops) > _MOST_OPS_IN_PIECES:
            return None
        (yielded,), (carried,) = structure.yielded, self._carried
        if is_permutation(structure.maps[-1]):
            return partial(Lanewise, yielded=yielded)
        if not all(is_float(self._dtypes[each]) for each in structure.outputs):
            return None
        if self._subscripts:
            has_floats = all(is_float(self._dtypes[each]) for each in structure.inputs)
            return Product if has_floats and is_matrix_product(structure) else None
        term, maker = self._term(yielded, carried), yielded.owner
        if term is not None and isinstance(maker, Operation) and maker.name in FOLDS:
            return partial(Fold, combiner=maker.name, term=term)
        return None

    def _deferred(
        self, machine: Machine, given: Sequence[Any], extents: Sequence[int], captured: Values
    ) -> Node | None:
        """In a run that bounds errors, an op on large tensors is put off."""
        if (bounding := BOUNDING.get()) is None or 0 in extents:
            return None
        is_large = any(
            isinstance(each, Node) or prod(each.shape) > MOST_WHOLE_ELEMENTS for each in given
        )
        if not is_large or self._in_pieces is None:
            return None
        if self._in_pieces is Product and F16_RUN.get() is not None:
            return None  # Its bound follows the partial sums, in order.
        operands = [x if isinstance(x, Node) else Given(self._op, x) for x in given]
        loops = Loops(machine, self._op, self._structure, extents, operands, captured)
        return self._in_pieces(loops, queue=bounding.queue)

    def _check_bounds(self, machine: Machine, operand: SSAValue, access: Access) -> None:
        for axis, index in enumerate(access.indices if access.loops is None else ()):
            for end in (index.min(), index.max()):
                if not 0 <= end < access.shape[axis]:
                    message = (
                        f"{self._op.name} reaches index {end} on axis {axis} of "
                        f"{operand_name(self._op, operand)}, whose extent is {access.shape[axis]}"
                    )
                    machine.fault(self._op, "out-of-bounds", message)

    def __call__(self, machine: Machine, *arguments: Any) -> Any:
        op, structure, count = self._op, self._structure, self._count
        given = list(arguments[: len(op.operands)])
        if is_on_tensors(op):
            given.append(unwritten(given[-1].shape, self._dtypes[op.results[0]]))
        operands = [
            x if isinstance(x, Node) else self._tensor(v, x)
            for x, v in zip(given, self._operands, strict=True)
        ]
        extents = self._extents(machine, [each.shape for each in operands])
        values: Values = {
            value: self._tensor(value, argument)
            for value, argument in zip(self._captured, arguments[len(op.operands) :], strict=True)
        }
        if deferred := self._deferred(machine, operands, extents, values):
            return deferred
        if not self._subscripts and max(prod(extents), *extents, 0) > MAX_POINTS:
            limit = f"the interpreter's limit is {MAX_POINTS:,}"
            raise TooLargeError(op, f"the loops have {prod(extents):,} points; {limit}")
        tensors: list[Tensor] = list(map(whole, operands))
        if 0 in extents:
            return tensors[count] if len(tensors) == count + 1 else tensors[count:]
        if self._subscripts:
            pairs = zip(self._operands, tensors, strict=True)
            read = [for_reading(machine, op, operand, tensor) for operand, tensor in pairs]
            product = contract(self._subscripts, read, prod(extents) // prod(read[-1].shape))
            return _finish(machine, op, [(given[-1], product, None)])
        counters = np.indices(extents, np.int64, sparse=True)
        accesses: list[Access] = []
        read = list(tensors)
        for position, argument in enumerate(structure.body.args):
            operand = self._operands[position]
            accesses.append(Access(structure.maps[position], counters, tensors[position].shape))
            self._check_bounds(machine, operand, accesses[-1])
            if argument.first_use is not None:
                read[position] = for_reading(machine, op, operand, tensors[position])
                values[argument] = accesses[-1].read(read[position])
        self._early.run(machine, values, counters)
        results = self._results(machine, values, counters, accesses[count:], read[count:])
        outputs: list[tuple[Any, Tensor, Array | None]] = []
        for position, result in enumerate(results, start=count):
            if (reached := accesses[position].reached) is not None:
                result = tensors[position].updated(reached, result.map(itemgetter(reached)))
            outputs.append((given[position], result, reached))
        return _finish(machine, op, outputs)

    def _results(
        self,
        machine: Machine,
        values: Values,
        counters: Sequence[Array],
        accesses: Sequence[Access],
        initials: Sequence[Tensor],
    ) -> list[Tensor]:
        outputs = list(zip(accesses, initials, self._structure.yielded, self._carried, strict=True))
        if all(access.is_injective or not carried.uses for access, _, _, carried in outputs):
            self._late.run(machine, values, counters)
            return [access.write(initial, values[value]) for access, initial, value, _ in outputs]
        if not self._is_plain:
            return self._in_order(machine, values, counters, accesses, initials)
        return [
            access.fold(value.owner.name, initial, values[term])
            if isinstance(value.owner, Operation) and (term := self._term(value, carried))
            else access.write(initial, values[value])
            for access, initial, value, carried in outputs
        ]

    def _in_order(
        self,
        machine: Machine,
        values: Values,
        counters: Sequence[Array],
        accesses: Sequence[Access],
        initials: Sequence[Tensor],
    ) -> list[Tensor]:
        """Step through the loops that revisit an element, with the other loops taken whole."""
        domain, first_output = accesses[0].domain, self._count
        steps = [
            1 if len({p for p, _ in axes if p >= first_output}) == len(accesses) else extent
            for axes, extent in zip(self._axes, domain, strict=True)
        ]
        varying = {
            value: accesses[0].spread(tensor)
            for value, tensor in values.items()
            if value in self._late_inputs - self._dependent and not is_shaped(value)
        }
        states = [
            Tensor(x.values.flatten(), x.stains.flatten(), x.errors.flatten()) for x in initials
        ]
        grids = np.broadcast_arrays(*counters)
        for point in np.ndindex(*steps):
            where = tuple(at if n > 1 else slice(None) for at, n in zip(point, steps, strict=True))
            places = [access.places[where] for access in accesses]
            values.update((v, t.map(itemgetter(where))) for v, t in varying.items())
            for carried, state, at in zip(self._carried, states, places, strict=True):
                values[carried] = state.map(itemgetter(at))
            self._late.run(machine, values, [np.asarray(grid[where]) for grid in grids])
            for value, state, at in zip(self._structure.yielded, states, places, strict=True):
                assert state.poison is not None
                assert state.error is not None
                new = values[value]
                state.values[at], state.poison[at], state.error[at] = (
                    new.values,
                    new.stains,
                    new.errors,
                )
        return [
            state.map(methodcaller("reshape", access.shape))
            for state, access in zip(states, accesses, strict=True)
        ]


def _softmax(op: SoftmaxOp, machine: Machine, source: Any, output: Any) -> Any:
    """In float64, rounded once."""
    if source.shape != output.shape:
        message = f"the input has shape {list(source.shape)}, and the output {list(output.shape)}"
        machine.fault(op, "shape-mismatch", message)
    x = for_reading(machine, op, op.input, as_tensor(source, required_dtype(op.input.type, op)))
    wide = x.values.astype(np.float64)
    powers = np.exp(wide - wide.max(op.axis, keepdims=True, initial=-np.inf))
    dtype = required_dtype(op.output.type, op)
    exact = powers / powers.sum(op.axis, keepdims=True)
    values = round_once(exact, dtype)
    poison = None if x.poison is None else x.stains.max(op.axis, keepdims=True, initial=0)
    result = Tensor(
        values, poison, after_softmax(x, op.axis, exact, values) if BOUNDING.get() else None
    )
    return _finish(machine, op, [(output, result, None)])


def linalg_instruction(op: Operation) -> Instruction | None:
    """It gives one result as it is, and several as a list."""
    if isinstance(op, SoftmaxOp):
        return partial(_softmax, op)
    structure = structure_of(op)
    return structure and _Runner(op, structure)
