"""`asc-unit-flags`: overlap the copy out of L0C with the products before and after it.

    for each tile:                      for each tile:
      for each step of K:                 for each step of K:
        asc.matmul ... to %c      ->        asc.mmad ... to %c unit_flag %is_last
      asc.copy %c to ...                  asc.fixpipe %c ... unit_flag

With one slot in L0C, flags would keep the cube idle for the whole of each copy. Unit flags exist
only on instructions, so the pass lowers what it marks. Run it after `asc-multi-buffer` and before
`asc-insert-sync`, which then puts no flags between the two.
"""

from dataclasses import dataclass
from itertools import takewhile

from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, SSAValue

from ..analysis.buffers import users_of
from ..analysis.expr import ZERO, Expr, round_up
from ..analysis.indices import Indices
from ..analysis.lifetimes import escapes, loops_around
from ..analysis.structure import ancestors, counter_of, ops_in
from ..dialects import asc
from ..dialects.diagnostics import remark
from ..dialects.memory import name_of, space_of
from ..passes.base import DeclinedError, FunctionPass
from ..passes.emitter import Emitter, insert_before
from ..targets.chips import FRACTAL_ROWS, MATRIX_PIPE
from .fractals import Fractals
from .lower_cube import lower_cube_copy, lower_matmul, mmad_extents

_Cover = tuple[Expr, Expr, Expr, Expr]
"""The whole fractals that an op touches in L0C: their offset, pitch, rows and columns."""


_Remaining = dict[asc.ProductOperation, Expr]
"""For each product, what is 0 just when it is the last."""


def _cover(offset: Expr, pitch: Expr, rows: Expr, columns: Expr) -> _Cover:
    return offset, pitch, round_up(rows, FRACTAL_ROWS), round_up(columns, FRACTAL_ROWS)


def _written(indices: Indices, op: asc.ProductOperation) -> _Cover:
    if isinstance(op, asc.MmadOp):
        offset, m, n, k = map(indices.expr, (op.product_offset_bytes, op.m, op.n, op.k))
    else:
        offset, (m, n, k) = ZERO, mmad_extents(indices, op)
    if not indices.at_most(1, k, op):
        raise DeclinedError("k may be 0, and such a product marks nothing full")
    return _cover(offset, round_up(m, FRACTAL_ROWS), m, n)


def _read(indices: Indices, op: Operation) -> _Cover | None:
    if isinstance(op, asc.FixpipeOp):
        fields = op.source_offset_bytes, op.source_pitch_rows, op.rows, op.columns
        return _cover(*map(indices.expr, fields))
    if not isinstance(op, asc.CopyOp) or any(indices.expr(i) != 0 for i in op.source_start):
        return None
    source = Fractals.of(indices, op.source, op)
    axes = source.row_axis, source.column_axis
    sizes = (indices.expr(op.sizes[axis]) * (1 + (axis == op.dual_axis)) for axis in axes)
    return _cover(ZERO, source.pitch_rows, *sizes)


def _trips_left(indices: Indices, op: Operation, alloc: asc.AllocOp) -> Expr:
    """A sum that is 0 just when `op` runs for the last time on this buffer."""
    left = ZERO
    for loop in takewhile(lambda each: each is not alloc.parent_op(), ancestors(op)):
        if not isinstance(loop, scf.ForOp):
            raise DeclinedError(f"its last product stands in {loop.name}, and may not run")
        if not indices.at_most(1, indices.trips(loop), loop):
            raise DeclinedError("a loop around its last product may have no trips")
        done = (Expr.of(counter_of(loop)) - indices.start(loop)) // indices.step(loop)
        left += indices.trips(loop) - done - 1
    return left


def _plan(indices: Indices, alloc: asc.AllocOp) -> tuple[Operation, _Remaining]:
    users = set(users_of(alloc.buffer))
    *earlier, drain = (op for op in loops_around(alloc)[0].walk() if op in users)
    products = [op for op in earlier if isinstance(op, asc.ProductOperation)]
    if not products or products != earlier or escapes(alloc.buffer):
        raise DeclinedError("it is not filled by products and then copied out once")
    if drain.parent is not alloc.parent:
        raise DeclinedError("its copy stands in a loop or a branch of its own")
    left = _trips_left(indices, products[-1], alloc)
    if (read := _read(indices, drain)) is None or any(
        _written(indices, op) != read for op in products
    ):
        raise DeclinedError("its copy may not read just the fractals that each product writes")
    return drain, dict.fromkeys(products[:-1], Expr.of(1)) | {products[-1]: left}


def _mark(emitter: Emitter, buffer: SSAValue, drain: Operation, left: _Remaining) -> None:
    for op, trips in left.items():
        test = arith.CmpiOp(emitter.index(trips, op, "left"), emitter.constant(0), "eq")
        is_last = insert_before(op, test, "is_last").result
        (op if isinstance(op, asc.MmadOp) else lower_matmul(emitter, op)).set_unit_flag(is_last)
    if isinstance(drain, asc.CopyOp):
        lower_cube_copy(emitter, drain)
    (fixpipe,) = (op for op in users_of(buffer) if isinstance(op, asc.FixpipeOp))
    fixpipe.unit_flag = UnitAttr()


def _is_ordered_already(alloc: asc.AllocOp) -> bool:
    flags = (op for op in loops_around(alloc)[0].walk() if isinstance(op, asc.FlagOperation))
    has_unit_flags = any("unit_flag" in op.properties for op in users_of(alloc.buffer))
    return has_unit_flags or any(MATRIX_PIPE in op.pipes for op in flags)


@dataclass(frozen=True)
class UnitFlagsPass(FunctionPass):
    name = "asc-unit-flags"

    def rewrite(self, function: func.FuncOp) -> bool:
        changed = False
        for alloc in ops_in(function, asc.AllocOp):
            if (
                space_of(alloc.buffer) != "l0c"
                or alloc.slot_count > 1
                or not users_of(alloc.buffer)
            ):
                continue
            if not loops_around(alloc) or _is_ordered_already(alloc):
                continue
            indices = Indices(function)
            try:
                drain, left = _plan(indices, alloc)
            except DeclinedError as reason:
                remark(alloc, self.name, f"%{name_of(alloc.buffer)} gets no unit flags: {reason}")
            else:
                _mark(Emitter(indices), alloc.buffer, drain, left)
                changed = True
        return changed
