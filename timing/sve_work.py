"""The work that a kernel can't do without: its products' multiply-adds, and its arrays' bytes."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial, reduce
from math import prod
from typing import Any

import numpy as np
from xdsl.dialects import arith, func, memref, tensor
from xdsl.ir import Operation, OpResult, SSAValue

from ..analysis.structure import all_ops, ops_in, terminator_of
from ..analysis.sve_products import moves_to
from ..dialects import sve
from ..dialects.diagnostics import InputError
from ..dialects.linalg_axes import SoftmaxOp
from ..dialects.linalg_structure import Structure, structure_of
from ..dialects.memory import element_bytes, is_buffer, name_of
from ..dialects.stock import is_tensor, shape_of
from ..interpreter.buffers import merged
from ..passes.shapes import Extent, Shapes, as_value, mixed
from ..targets.a64fx import A64FX, VECTOR_BYTES
from .runs import Given, Runs
from .sve_trips import Counts, Measure


def _limits(predicate: SSAValue) -> Iterator[sve.WhileOp]:
    if isinstance(maker := predicate.owner, sve.WhileOp):
        yield maker
    elif isinstance(maker, sve.PredicateAndOp):
        for each in maker.operands:
            yield from _limits(each)


def live_share(product: Operation) -> Measure:
    """Of its lanes, by its own predicate and those under which its factors are loaded."""
    users = [product]
    for factor in product.operands[-2:]:
        users += [factor.owner] if isinstance(factor.owner, sve.LoadOp) else moves_to(factor)[:1]
    limits = [limit for op in users for limit in _limits(op.operands[0])]

    def share(*ends: Any) -> Any:
        spans = zip(limits, ends[::2], ends[1::2], strict=True)
        shares = ((stop - start) * op.lane_bytes / VECTOR_BYTES for op, start, stop in spans)
        return np.maximum(reduce(np.minimum, shares, 1.0), 0)

    return Measure([end for limit in limits for end in limit.operands], share)


def _is_contraction(structure: Structure) -> bool:
    multiplies = (op for op in structure.body.ops if isinstance(op, arith.MulfOp | arith.MuliOp))
    is_pair = len(structure.inputs) == 2 and structure.inputs[0] is not structure.inputs[1]
    is_pair |= len(set(structure.maps[: len(structure.inputs)])) > 1
    return is_pair and any(structure.reduces) and any(op.lhs is not op.rhs for op in multiplies)


def _product(*extents: Any) -> Any:
    return reduce(np.multiply, extents, 1.0)


class _SourceShapes(Shapes):
    """It also sees through the ops that `asc-generalize` would have replaced."""

    def _trace(self, value: SSAValue, axis: int) -> Extent:
        if isinstance(value.owner, tensor.SplatOp):
            return mixed(shape_of(value), value.owner.operands[1:])[axis]
        if isinstance(value.owner, SoftmaxOp):
            return self.extent(value.owner.input, axis)
        if isinstance(value, OpResult) and (structure := structure_of(value.op)) is not None:
            alike = structure.outputs[value.index], *filter(is_tensor, structure.inputs)
            return self.extent(next(each for each in alike if each is not value), axis)
        return super()._trace(value, axis)


class SourceProducts:
    """The contractions of the function as it was written, which know nothing of padding."""

    def __init__(self, source: func.FuncOp):
        self._function, shapes = source.clone(), _SourceShapes()
        self._measures: dict[Operation, Measure] | None = None
        if ops_in(source, sve.Instruction, func.CallOp):
            return
        self._measures = {}
        shapes.resolve_dims(self._function)
        for op in all_ops(self._function):
            if (structure := structure_of(op)) is not None and _is_contraction(structure):
                axes = (structure.axes_of(loop)[:1] for loop in range(len(structure.reduces)))
                extents = [
                    shapes.extent(structure.operands[at], x) for own in axes for at, x in own
                ]
                self._measures[op] = Measure(
                    list(map(partial(as_value, before=op), extents)), _product
                )

    def multiply_adds(self, given: Given) -> float | None:
        """None if it can't be told. `given` may be of a function with the same arguments."""
        own = {name_of(argument): argument for argument in self._function.args}

        def renamed(known: Mapping[SSAValue, Any]) -> dict[SSAValue, Any]:
            return {own[name_of(key)]: x for key, x in known.items() if name_of(key) in own}

        if self._measures is not None:
            runs = Runs(
                Given(renamed(given.values), renamed(given.shapes), {}), self._function.body.block
            )
            with suppress(InputError):
                return Counts(runs, self._measures).totals.total() if self._measures else 0
        return None


def _accessed_bytes(buffer: SSAValue, counts: Counts, is_store: bool) -> float:
    total = 0.0
    for op in {use.operation for use in buffer.uses}:
        runs = counts.runs[op.parent] if op.parent else 0
        if isinstance(op, sve.TagOp):
            total += _accessed_bytes(op.result, counts, is_store)
        elif isinstance(op, sve.AccessOperation) and is_store == op.IS_STORE:
            total += runs * op.element_count * op.element_bytes
        elif isinstance(op, memref.StoreOp if is_store else memref.LoadOp):
            total += runs * element_bytes(buffer)
    return total


def memory_floor(function: func.FuncOp, runs: Runs, counts: Counts) -> tuple[int, float]:
    """The bytes and cycles of reading the arguments and writing the results once, on one core.

    Its own path to L2 is narrower than that to memory, and half as wide for writes (MA 9.2).
    """
    read_bytes = written_bytes = 0.0
    results = terminator_of(function.body.block).operands
    for buffer in filter(is_buffer, dict.fromkeys((*function.args, *results))):
        shape = runs.given.shapes.get(buffer, shape_of(buffer))
        if isinstance(maker := buffer.owner, memref.AllocOp):
            shape = merged(shape, [int(runs[each]) for each in maker.dynamic_sizes])
        size_bytes = prod(max(extent, 0) for extent in shape) * element_bytes(buffer)
        written_bytes += min(size_bytes, _accessed_bytes(buffer, counts, True))
        if buffer in function.args:
            read_bytes += min(size_bytes, _accessed_bytes(buffer, counts, False))
    cycles = max(read_bytes, 2 * written_bytes) / A64FX.l2.bytes_per_cycle
    return round(read_bytes + written_bytes), cycles
