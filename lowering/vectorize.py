"""`asc-vectorize`: from `linalg.generic` on buffers in UB to vector functions.

    linalg.generic ins(%x) outs(%max)     asc.vf { for each row:
                                      ->    for each 64 columns:  m = max(m, load x)
                                            store first reduce(m) }

Adjacent generics share one vector function, and a fill goes into the reduction that follows it.
A chip without registers gets `ascm` instructions, as docs/ascm.md describes.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import func, memref, scf
from xdsl.dialects.builtin import f64, i64
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.utils.exceptions import VerifyException

from ..analysis.addressing import Address, address_of
from ..analysis.conflicts import root_behind
from ..analysis.expr import ZERO, Expr
from ..analysis.formulas import READ, in_order
from ..analysis.indices import Indices
from ..analysis.nests import Nest, read_nest
from ..analysis.structure import accesses_in
from ..analysis.subscripts import digits_in
from ..dialects import asc
from ..dialects.diagnostics import InputError
from ..dialects.memory import is_buffer, name_of, space_of
from ..dialects.stock import is_shaped, shape_of
from ..passes.base import FunctionPass, check_range
from ..passes.emitter import Emitter, insert_before
from ..passes.generics import drop_unused, erase_generic
from ..passes.shapes import Shapes
from .ascm_nests import NestLowering
from .ascm_steps import check_types
from .grids import MOST_DEPTH
from .lanes import choose_lanes, whole_buffer
from .nest_runs import RunLowering, refusal, runs_of
from .vector_loops import NestWriter

_QUIET = asc.AllocOp, asc.BoundOp, memref.SubviewOp, memref.CastOp, memref.DimOp


def _is_ours(op: Operation) -> bool:
    shaped = filter(is_shaped, op.operands)
    return isinstance(op, GenericOp) and all(is_buffer(v) and space_of(v) == "ub" for v in shaped)


def _check_reads(nest: Nest) -> None:
    """An operand of 64 bits is the cause of whatever else has that type, so it is named first."""
    for user in in_order(nest.values):
        for read in (x for x in user.operands if x.name == READ and x.type in (i64, f64)):
            tile = root_behind(read.access.source) or read.access.source
            name = re.sub(r"_ub(_\d+)?$", "", name_of(tile))
            raise InputError(
                user.origin,
                f"can't lower {user.origin.name} on %{name}, whose elements are {read.type}: "
                f"the vector unit has no such lanes; use {str(read.type)[0]}32",
            )


class _Vectorizer(RunLowering):
    def __init__(self, function: func.FuncOp, depth: int):
        self.indices, has_registers = Indices(function), asc.chip_of(function).has_registers
        self._emitter, self._shapes = Emitter(self.indices, share=not has_registers), Shapes()
        self.in_memory = None if has_registers else NestLowering(self._emitter, depth)

    def _extent(self, buffer: SSAValue, axis: int) -> Expr:
        if isinstance(buffer.owner, memref.SubviewOp | memref.CastOp):
            extent = self._shapes.extent(buffer, axis)
            return Expr.of(extent) if isinstance(extent, int) else self.indices.expr(extent)
        return self.indices.shape(buffer)[axis]

    def _root(self, operand: SSAValue) -> SSAValue:
        return whole_buffer(self.indices, operand, [ZERO] * len(shape_of(operand)))[0]

    def _check(self, nest: Nest) -> None:
        for access in nest.accesses:
            try:
                asc.verify_whole_buffer(self._root(access.source))
            except VerifyException as error:
                raise refusal(nest, str(error)) from None
            if not access.index or any(digit.modulus for digit in digits_in(access.index)):
                message = "in UB, an operand needs an axis, and blocks belong in its #asc.layout"
                raise refusal(nest, message)
        self._check_outputs(nest)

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
        for nest, starts in self._with_starts(nests):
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
        if not (runs := list(runs_of(function, _is_ours, _QUIET))):
            return False
        chip = asc.chip_of(function)
        for nest in (read_nest(op) for run in runs for op in run if isinstance(op, GenericOp)):
            _check_reads(nest)
            if not chip.has_registers:
                check_types(nest.values, chip.name)
        vectorizer = _Vectorizer(function, self.depth)
        for run in runs:
            vectorizer.vectorize(run)
        if vectorizer.in_memory:
            vectorizer.in_memory.finish()
        drop_unused(function, (memref.SubviewOp, memref.CastOp, asc.AllocOp))
        return True
