"""`asc-tile`: from `linalg.generic` on tensors to launches that compute on tiles in UB.

    %y = linalg.generic ins(%x)        asc.launch %core { for each tile of this core:
                                 ->      copy x in;  linalg.generic on the tiles;  copy y out }

Tensor arguments become memrefs, and a returned tensor becomes a returned `memref.alloc`.
"""

from dataclasses import dataclass
from functools import partial

from xdsl.dialects import bufferization, func, memref, tensor
from xdsl.dialects.linalg.ops import GenericOp, IndexOp, YieldOp
from xdsl.ir import Operation

from ..analysis.buffers import place_buffers, used_bytes
from ..analysis.indices import Indices
from ..analysis.structure import ops_in
from ..dialects import asc
from ..dialects.diagnostics import InputError
from ..dialects.linalg_axes import AxesOperation, SoftmaxOp
from ..dialects.linalg_named import LanewiseOperation
from ..dialects.memory import GLOBAL_MEMORY, is_buffer, space_of
from ..dialects.stock import is_on_tensors, is_tensor
from ..passes.base import FunctionPass, check_range, tunable
from ..passes.emitter import Emitter
from ..passes.generics import drop_dead_tensors, runs_in
from ..passes.jam import MAX_WAYS
from ..passes.shapes import Shapes
from .ascm_scratch import LEAST_SCRATCH_BYTES
from .contractions import MatrixProduct
from .grids import MOST_DEPTH
from .signature import bufferize_signature, leave_the_stack
from .storage import VIEWS, Storage
from .tile_kernel import TileOptions, emit_group, fits
from .tile_sizes import MOST_ELEMENTS

_LOWERED = (
    *(GenericOp, IndexOp, YieldOp, func.ReturnOp, tensor.DimOp, tensor.EmptyOp, tensor.ExtractOp),
    *(bufferization.ToTensorOp, bufferization.MaterializeInDestinationOp, *VIEWS),
)


def _check(op: Operation) -> bool:
    """Whether `op` is this pass's to lower."""
    on_tensors = any(map(is_tensor, (*op.operands, *op.results)))
    if not on_tensors and op.dialect_name() != "linalg":
        return False
    if not isinstance(op, _LOWERED) and op.name != "arith.constant":
        raise InputError(op, f"can't lower {op.name}" + _hint(op))
    if isinstance(op, bufferization.MaterializeInDestinationOp) and op.results:
        raise InputError(op, f"can't lower {op.name} to a tensor")
    spaces = {space_of(each) for each in op.operands if is_buffer(each)}
    if isinstance(op, GenericOp) and spaces and (on_tensors or spaces != {"ub"}):
        cause = (
            "run asc-generalize first"
            if spaces == {GLOBAL_MEMORY}
            else ("its operands must be all in UB, or all tensors and memrefs in global memory")
        )
        raise InputError(op, f"can't lower this linalg op: {cause}")
    return on_tensors


def _hint(op: Operation) -> str:
    if op.name in ("scf.for", "tensor.insert_slice"):
        return " with a tensor; run asc-bufferize first"
    if op.dialect_name() in ("scf", "func"):
        return " with a tensor; write the loop or branch around memrefs"
    if isinstance(op, MatrixProduct):
        return "; run asc-tile-matmul first"
    if isinstance(op, AxesOperation | LanewiseOperation | SoftmaxOp) or is_on_tensors(op):
        return "; run asc-generalize first"
    if op.name in ("tensor.concat", "tensor.pad"):
        return "; put the parts into the result with tensor.insert_slice"
    if op.name.startswith(("linalg.pooling", "linalg.depthwise")):
        return "; write it as a linalg.generic, as --linalg-generalize-named-ops does"
    return " for the vector cores; docs/linalg.md lists what asc-compile takes"


@dataclass(frozen=True)
class TilePass(FunctionPass):
    name = "asc-tile"

    cores: int = tunable(0, (1, 2, 4, 8, 16, 24, 32, 40, 48, 56))
    """0 is all that the chip has."""
    tile: int = tunable(0, (2**power for power in range(9, 16)))
    """The most elements in a tile; 0 is as many as fit."""
    depth: int = 2
    """The room to leave for `asc-multi-buffer`."""
    ways: int = 4
    """Tiles hold a multiple of this many rows if they can, for `asc-unroll-jam`."""

    def __post_init__(self) -> None:
        check_range("cores", self.cores, 0, 2**16)
        check_range("tile", self.tile, 0, MOST_ELEMENTS)
        check_range("depth", self.depth, 1, MOST_DEPTH)
        check_range("ways", self.ways, 1, MAX_WAYS)

    def rewrite(self, function: func.FuncOp) -> bool:
        ours = [op for op in function.walk() if _check(op)]
        if not ours and not any(map(is_tensor, function.args)):
            return False
        chip = asc.chip_of(function)
        if self.cores > chip.vector_cores:
            raise InputError(None, f"cores is {self.cores}, and the chip has {chip.vector_cores}")
        # What a mixed launch holds is free again when it ends.
        mixed = [op for op in ops_in(function, asc.LaunchOp) if op.cube]
        held = (
            p
            for p in place_buffers(function)
            if not any(x.is_ancestor(p.buffer.owner) for x in mixed)
        )
        taken_bytes = used_bytes(held, "ub")
        taken_bytes += 0 if chip.has_registers else 2 * LEAST_SCRATCH_BYTES
        options = TileOptions(
            self.cores or chip.vector_cores,
            chip.spaces["ub"].usable_bytes - taken_bytes,
            self.tile or MOST_ELEMENTS,
            self.depth,
            self.ways,
        )
        leave_the_stack(function)
        bufferize_signature(function, shapes := Shapes())
        drop_dead_tensors(function)
        emitter = Emitter(Indices(function))
        storage = Storage(emitter.indices, shapes, partial(fits, emitter.indices, options))
        for run in runs_in(function):
            anchor = run[-1].next_op
            assert anchor is not None
            for plan in storage.plans(run):
                anchor_location, anchor.location = anchor.location, plan.op.location
                emit_group(emitter, plan, options, anchor)
                anchor.location = anchor_location
        storage.lower_extracts(function)
        for op in list(function.body.walk(reverse=True)):
            if isinstance(op, bufferization.MaterializeInDestinationOp):
                op.detach()
                op.erase()
        drop_dead_tensors(function)
        for op in list(function.body.walk(reverse=True)):
            is_view = isinstance(op, (memref.DimOp, asc.BoundOp, *VIEWS))
            if is_view and op.results[0].first_use is None:
                op.detach()
                op.erase()
        return True
