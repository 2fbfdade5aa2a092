"""Which tensors of a function will reach memory, and for how long.

A *step* is a group of generics that share their tiles, or any other op. What one step makes and
another reads is stored, unless a mixed kernel holds both.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property

from xdsl.dialects import bufferization, func, memref, tensor
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Operation, OpResult, SSAValue

from ..analysis.expr import Expr
from ..analysis.formulas import READ
from ..analysis.fusion_groups import Grouper
from ..analysis.indices import Indices
from ..analysis.nests import splat_of, try_read_nest
from ..analysis.structure import ops_in
from ..dialects.diagnostics import InputError
from ..dialects.linalg_named import ContractionOperation
from ..dialects.memory import width_bytes
from ..dialects.stock import element_of, is_tensor, shape_of
from .generics import runs_in
from .shapes import Cast, Collapse, Expand, Shapes, Slice
from .temporaries import GreatestSizes, Life
from .trials import Copy, passes_named

_Leaving = func.ReturnOp | bufferization.MaterializeInDestinationOp


def is_view(op: object) -> bool:
    """A product reads through a transposition too."""
    if isinstance(op, GenericOp) and len(op.results) == len(op.inputs) == 1:
        users = [use.operation for use in op.results[0].uses]
        nest = (
            try_read_nest(op) if all(isinstance(x, ContractionOperation) for x in users) else None
        )
        return nest is not None and nest.outputs[0].value.name == READ
    return isinstance(op, Slice | Collapse | Expand | Cast)


def origin_of(value: SSAValue) -> SSAValue:
    while isinstance(value, OpResult) and is_view(value.op):
        value = value.op.operands[0]
    return value  # pyright: ignore[reportUnknownVariableType]


def readers_of(value: SSAValue) -> Iterator[Operation]:
    for user in (use.operation for use in value.uses):
        if is_view(user):
            yield from readers_of(user.results[0])
        elif not isinstance(user, tensor.DimOp):
            yield user


class StoredTensors:
    """Of the outermost block. It adds ops for extents, so give it a copy."""

    def __init__(self, function: func.FuncOp, extent: int, tiler: str):
        self.function, self._tiler, self._shapes = function, tiler, Shapes()
        self._shapes.resolve_dims(function)
        self._indices, block = Indices(function), function.body.block
        self.sizes = GreatestSizes(self._indices, extent)
        self.nests = {op: n for op in block.ops if not is_view(op) and (n := try_read_nest(op))}
        self.steps: dict[Operation, int] = {op: place for place, op in enumerate(block.ops)}
        self.run_of: dict[Operation, int] = {}
        self.made = [
            result
            for op in block.ops
            if op.regions or op.dialect_name() == "asc"
            for result in op.results
            if is_tensor(result) and not is_view(op) and not splat_of(result)
        ]
        for number, run in enumerate(runs_in(function)):
            nests = [self.nests[op] for op in run if op in self.nests]
            places = [self.steps[nest.op] for nest in nests]
            groups = Grouper(self._extent, origin_of, lambda _: True).groups(nests)
            self.run_of |= dict.fromkeys(run, number)
            for place, group in zip(places, groups, strict=False):
                self.steps |= dict.fromkeys((member.nest.op for member in group.members), place)
        self.reads: dict[SSAValue, set[float]] = {
            each: set(self.readers(each)) for each in self.made
        }
        """The other steps that read each."""

    def _extent(self, value: SSAValue, axis: int) -> Expr:
        extent = self._shapes.extent(value, axis)
        return Expr.of(extent) if isinstance(extent, int) else self._indices.expr(extent)

    def _shape(self, value: SSAValue) -> tuple[Expr, ...]:
        return tuple(self._extent(value, axis) for axis in range(len(shape_of(value))))

    def greatest_extent(self, value: SSAValue, axis: int) -> int:
        return self.sizes.of(self._extent(value, axis))

    def elements(self, value: SSAValue) -> int:
        return self.sizes.elements(self._shape(value))

    def size_bytes(self, value: SSAValue) -> int:
        return self.elements(value) * width_bytes(element_of(value))

    def step_of(self, op: object) -> int:
        assert isinstance(op, Operation)
        return self.steps[self.function.body.block.find_ancestor_op_in_block(op) or op]

    def readers(self, value: SSAValue) -> dict[float, list[Operation]]:
        """By step, without the one that makes it."""
        found: dict[float, list[Operation]] = {}
        for op in dict.fromkeys(readers_of(value)):
            if (step := self.step_of(op)) != self.step_of(value.owner):
                found.setdefault(step, []).append(op)
        return dict(sorted(found.items()))

    def is_result(self, value: SSAValue) -> bool:
        return any(isinstance(op, _Leaving) for op in readers_of(value))

    def is_stored(self, value: SSAValue) -> bool:
        return value not in self.reads or (bool(self.reads[value]) and value not in self.on_chip)

    @cached_property
    def on_chip(self) -> set[SSAValue]:
        """Those that the tiler takes into a kernel, and gives no memory."""
        if not (self._tiler and ops_in(self.function, ContractionOperation)):
            return set()
        copy = Copy(self.function)
        makers = {each: copy.twins[each.op] for each in self.made}
        names = {each: f"probe{number}x" for number, each in enumerate(self.made)}
        for each, maker in makers.items():
            maker.results[each.index].name_hint = names[each]
        with suppress(InputError):  # The pass itself will say so.
            copy.run(passes_named(self._tiler))
        held = {op.memref.name_hint for op in ops_in(copy.function, memref.AllocOp)}
        taken = (each for each, maker in makers.items() if maker.parent is None)
        return {each for each in taken if names[each] not in held and not self.is_result(each)}

    @cached_property
    def working_bytes(self) -> int:
        """Of all that the function reads and writes in memory, or might."""
        given: list[SSAValue] = [each for each in self.function.args if is_tensor(each)]
        given += (op.tensor for op in ops_in(self.function, bufferization.ToTensorOp))
        return sum(map(self.size_bytes, (*given, *(x for x in self.made if self.reads[x]))))

    def life(self, value: SSAValue, first: float, last: float) -> Life:
        return Life(first, last, (value.type, self._shape(value)), self.size_bytes(value))

    def lives(self, changed: Mapping[SSAValue, set[float]]) -> list[Life]:
        """Of the temporaries, if some had other readers."""
        reads = {x: self.reads[x] for x in self.made if x not in self.on_chip} | dict(changed)
        return [
            self.life(each, self.step_of(each.owner), max(steps))
            for each, steps in reads.items()
            if steps and not self.is_result(each)
        ]
