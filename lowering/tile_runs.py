"""Replacing the generics on tensors of a function by tiled groups, for either target."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from xdsl.dialects import bufferization, func, memref, tensor
from xdsl.dialects.linalg.ops import GenericOp, IndexOp, YieldOp
from xdsl.ir import Operation

from ..analysis.indices import Indices
from ..dialects import asc, sve
from ..dialects.diagnostics import InputError
from ..dialects.linalg_axes import AxesOperation, SoftmaxOp
from ..dialects.linalg_named import LanewiseOperation
from ..dialects.memory import GLOBAL_MEMORY, is_buffer, space_of
from ..dialects.stock import is_on_tensors, is_tensor
from ..passes.emitter import Emitter
from ..passes.generics import drop_dead_tensors, drop_unused, runs_in
from ..passes.shapes import Shapes
from .contractions import MatrixProduct
from .signature import bufferize_signature, leave_the_stack
from .storage import VIEWS, Storage
from .tile_plan import TilePlan

_LOWERED = (
    *(GenericOp, IndexOp, YieldOp, func.ReturnOp, tensor.DimOp, tensor.EmptyOp, tensor.ExtractOp),
    *(bufferization.ToTensorOp, bufferization.MaterializeInDestinationOp, *VIEWS),
)


@dataclass(frozen=True)
class Path:
    """What the messages of a target's tiling pass name."""

    pipeline: str
    product_pass: str
    cores: str
    generic_space: str
    """Where the operands of a generic lie once it is tiled."""


ASCEND = Path("asc-compile", "asc-tile-matmul", "the vector cores", "ub")


def _check(op: Operation, path: Path) -> bool:
    """Whether `op` is for tiling to lower."""
    on_tensors = any(map(is_tensor, (*op.operands, *op.results)))
    if not on_tensors and op.dialect_name() != "linalg":
        return False
    if not isinstance(op, _LOWERED) and op.name != "arith.constant":
        raise InputError(op, f"can't lower {op.name}" + _hint(op, path))
    if isinstance(op, bufferization.MaterializeInDestinationOp) and op.results:
        raise InputError(op, f"can't lower {op.name} to a tensor")
    spaces = {space_of(each) for each in op.operands if is_buffer(each)}
    if isinstance(op, GenericOp) and spaces and (on_tensors or spaces != {path.generic_space}):
        cause = (
            "run asc-generalize first"
            if spaces == {GLOBAL_MEMORY}
            else ("its operands must be all in UB, or all tensors and memrefs in global memory")
        )
        raise InputError(op, f"can't lower this linalg op: {cause}")
    return on_tensors


def _hint(op: Operation, path: Path) -> str:
    if op.name in ("scf.for", "tensor.insert_slice"):
        return " with a tensor; run asc-bufferize first"
    if op.dialect_name() in ("scf", "func"):
        return " with a tensor; write the loop or branch around memrefs"
    if isinstance(op, MatrixProduct):
        return f"; run {path.product_pass} first"
    is_named = isinstance(op, AxesOperation | LanewiseOperation | SoftmaxOp)
    if is_named or is_on_tensors(op) or op.name == "tensor.concat":
        return "; run asc-generalize first"
    if op.name == "tensor.pad":
        return "; put the parts into the result with tensor.insert_slice"
    if op.name.startswith(("linalg.pooling", "linalg.depthwise")):
        return "; write it as a linalg.generic, as --linalg-generalize-named-ops does"
    return f" for {path.cores}; docs/linalg.md lists what {path.pipeline} takes"


def has_tensor_work(function: func.FuncOp, path: Path) -> bool:
    """Refuses the ops that earlier passes should have lowered."""
    ours = [op for op in function.walk() if _check(op, path)]
    return bool(ours) or any(map(is_tensor, function.args))


def lower_runs(
    function: func.FuncOp,
    fits: Callable[[Indices, TilePlan], bool],
    emit: Callable[[Emitter, TilePlan, Operation], None],
) -> None:
    leave_the_stack(function)
    bufferize_signature(function, shapes := Shapes())
    drop_dead_tensors(function)
    emitter = Emitter(Indices(function))
    storage = Storage(emitter.indices, shapes, partial(fits, emitter.indices))
    for run in runs_in(function):
        anchor = run[-1].next_op
        assert anchor is not None
        for plan in storage.plans(run):
            anchor_location, anchor.location = anchor.location, plan.op.location
            emit(emitter, plan, anchor)
            anchor.location = anchor_location
    storage.lower_extracts(function)
    for op in list(function.body.walk(reverse=True)):
        if isinstance(op, bufferization.MaterializeInDestinationOp):
            op.detach()
            op.erase()
    drop_dead_tensors(function)
    drop_unused(function, (memref.DimOp, sve.StrideOp, asc.BoundOp, *VIEWS))
