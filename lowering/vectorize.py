"""`asc-vectorize`: from `linalg.generic` on buffers in UB to vector functions.

    linalg.generic ins(%x) outs(%max)     asc.vf { for each row:
                                      ->    for each 64 columns:  m = max(m, load x)
                                            store first reduce(m) }

Adjacent generics share one vector function, and a fill goes into the reduction that follows it.
A chip without registers gets `ascm` instructions, as docs/ascm.md describes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects import func, memref, scf
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.utils.exceptions import VerifyException

from ..analysis.addressing import Address, address_of
from ..analysis.expr import ZERO, Expr, ceil_div
from ..analysis.formulas import Access, Formula
from ..analysis.indices import Indices
from ..analysis.nests import Nest, Output, read_nest
from ..analysis.structure import accesses_in, all_ops, blocks_of
from ..analysis.subscripts import digits_in, groups_of
from ..dialects import asc
from ..dialects.diagnostics import InputError
from ..dialects.memory import is_buffer, name_of, space_of
from ..dialects.stock import is_shaped
from ..passes.base import FunctionPass, check_range
from ..passes.emitter import Emitter, insert_before
from ..passes.generics import erase_generic
from ..passes.shapes import Shapes
from .ascm_nests import NestLowering
from .ascm_steps import check_types
from .grids import MOST_DEPTH
from .lanes import choose_lanes, whole_buffer
from .vector_loops import NestWriter


def _is_ours(op: Operation) -> bool:
    shaped = filter(is_shaped, op.operands)
    return isinstance(op, GenericOp) and all(is_buffer(v) and space_of(v) == "ub" for v in shaped)


def _runs(function: func.FuncOp) -> Iterator[list[Operation]]:
    """Generics with nothing between them that touches memory."""
    quiet = asc.AllocOp | asc.BoundOp | memref.SubviewOp | memref.CastOp | memref.DimOp
    for block in [block for op in all_ops(function) for block in blocks_of(op)]:
        run: list[Operation] = []
        for op in [*block.ops, None]:
            if op and _is_ours(op):
                run.append(op)
            elif run and not (
                op and (op.dialect_name() in ("arith", "math") or isinstance(op, quiet))
            ):
                yield run
                run = []


class _Vectorizer:
    def __init__(self, function: func.FuncOp, depth: int):
        self.indices, has_registers = Indices(function), asc.chip_of(function).has_registers
        self._emitter, self._shapes = Emitter(self.indices, share=not has_registers), Shapes()
        self.in_memory = None if has_registers else NestLowering(self._emitter, depth)

    def _extent(self, buffer: SSAValue, axis: int) -> Expr:
        if isinstance(buffer.owner, memref.SubviewOp | memref.CastOp):
            extent = self._shapes.extent(buffer, axis)
            return Expr.of(extent) if isinstance(extent, int) else self.indices.expr(extent)
        return self.indices.shape(buffer)[axis]

    def _extents(self, nest: Nest) -> list[Expr]:
        given = ([self._extent(*each) for each in sources] for sources in nest.extents)
        return [min(extents, key=lambda extent: extent.size) for extents in given]

    def _root(self, access: Access | Output) -> SSAValue:
        buffer = access.source if isinstance(access, Access) else access.init
        return whole_buffer(self.indices, buffer, [ZERO] * len(access.index))[0]

    def _check(self, nest: Nest) -> None:
        accesses = [*nest.reads, *(Access(each.init, each.index) for each in nest.outputs)]
        for access in accesses:
            try:
                asc.verify_whole_buffer(self._root(access))
            except VerifyException as error:
                raise InputError(nest.op, f"can't lower this linalg op: {error}") from None
            if not access.index or any(digit.modulus for digit in digits_in(access.index)):
                message = "in UB, an operand needs an axis, and blocks belong in its #asc.layout"
                raise InputError(nest.op, f"can't lower this linalg op: {message}")
        for output in nest.outputs:
            own = Access(output.init, output.index)
            shared = [each for each in accesses if self._root(each) is self._root(own)]
            if len(shared) > 1 and (nest.reduced_by(output) or set(shared) != {own}):
                message = f"it writes %{name_of(self._root(own))} while it reads other parts of it"
                raise InputError(nest.op, f"can't lower this linalg op: {message}")
        if len({tuple(nest.reduced_by(each).items()) for each in nest.outputs} - {()}) > 1:
            message = "its outputs reduce along different loops; make it one op for each"
            raise InputError(nest.op, f"can't lower this linalg op: {message}")

    def _fills(self, nest: Nest, output: Output) -> bool:
        """Whether the nest stores to every element of the output."""
        extents, groups = self._extents(nest), groups_of(output.index)
        return all(
            self._extent(output.init, axis)
            == (ceil_div(extents[d.loop], groups[d.loop]) if (d := each.digit) else 1)
            for axis, each in enumerate(output.index)
        )

    def _absorbed(self, fill: Nest, later: Sequence[Nest]) -> Output | None:
        """The output that starts from this fill, if nothing sees the fill before that."""
        own, *others = fill.outputs
        if others or not own.value.is_uniform or fill.reduced_by(own) or not self._fills(fill, own):
            return None
        for nest in later:
            if any(self._root(each) is self._root(own) for each in nest.reads):
                return None
            for output in nest.outputs:
                if self._root(output) is self._root(own):
                    return output if output.init is own.init and self._fills(nest, output) else None
        return None

    def vectorize(self, run: Sequence[Operation]) -> None:
        nests = [read_nest(op) for op in run if isinstance(op, GenericOp)]
        # The anchor gives the ops a place in a block that has no terminator.
        body = Block([end := scf.YieldOp()])
        vf = insert_before(run[-1], asc.VectorFunctionOp.create(regions=[Region(body)]))
        for nest in nests:
            self._check(nest)
        if self.in_memory:
            self.in_memory.write([(nest, self._extents(nest)) for nest in nests], end)
        else:
            self._write_on_registers(nests, end)
        body.erase_op(end)
        self._check_alignment(vf)
        for op in run:
            erase_generic(op)

    def _write_on_registers(self, nests: Sequence[Nest], end: Operation) -> None:
        starts: dict[object, Formula] = {}
        for position, nest in enumerate(nests):
            if output := self._absorbed(nest, nests[position + 1 :]):
                starts[output.key] = nest.outputs[0].value
                continue
            extents, end.location = self._extents(nest), nest.op.location
            lanes = choose_lanes(self.indices, nest, extents)
            NestWriter(self._emitter, nest, extents, lanes, starts, end).write()

    def _check_alignment(self, vf: asc.VectorFunctionOp) -> None:
        for op in accesses_in(vf):
            address = address_of(self.indices, op)
            if isinstance(address, Address) and not self.indices.is_multiple(
                address.offset_bytes, op.alignment_bytes, op
            ):
                message = (
                    f"can't lower this linalg op: the rows of %{name_of(op.buffer)} that it "
                    f"touches may not start on multiples of {op.alignment_bytes} B; pad the layout"
                )
                raise InputError(op, message)


@dataclass(frozen=True)
class VectorizePass(FunctionPass):
    name = "asc-vectorize"

    depth: int = 2
    """The room that temporaries leave for `asc-multi-buffer`, on a chip without registers."""

    def __post_init__(self) -> None:
        check_range("depth", self.depth, 1, MOST_DEPTH)

    def rewrite(self, function: func.FuncOp) -> bool:
        if not (runs := list(_runs(function))):
            return False
        if not (chip := asc.chip_of(function)).has_registers:
            for op in (op for run in runs for op in run if isinstance(op, GenericOp)):
                check_types(read_nest(op).values, chip.name)
        vectorizer = _Vectorizer(function, self.depth)
        for run in runs:
            vectorizer.vectorize(run)
        if vectorizer.in_memory:
            vectorizer.in_memory.finish()
        for op in list(function.body.walk(reverse=True)):
            is_buffer_op = isinstance(op, memref.SubviewOp | memref.CastOp | asc.AllocOp)
            if is_buffer_op and op.results[0].first_use is None:
                erase_generic(op)
        return True
