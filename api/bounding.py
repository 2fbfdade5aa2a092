"""A tolerance for each element, from a run of a source that computes on whole arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.dialects import arith, func, memref, tensor
from xdsl.dialects.builtin import AnyFloat
from xdsl.ir import Operation, SSAValue

from ..analysis.rounding import RESCALES_ATTR, f16_run_of, value_roundings
from ..analysis.structure import ancestors
from ..dialects import asc
from ..dialects.stock import is_on_tensors, is_shaped
from ..interpreter.engine import Engine
from ..interpreter.error_bounds import F16_RUN, RESCALES
from ..interpreter.numerics import Array
from ..interpreter.tensors import BOUNDING, Bounding


def _works_on_arrays(op: Operation) -> bool:
    ours = asc.ScaledMatmulOp | asc.ShortFloatOperation
    return op.dialect_name() == "linalg" or is_on_tensors(op) or isinstance(op, ours)


def _loses_errors(op: Operation) -> bool:
    """Whether floats pass through `op` one by one, or in registers, where no bounds follow them."""
    if any(map(_works_on_arrays, (op, *ancestors(op)))):
        return False
    if op.dialect_name() in ("asc", "ascm", "ascv", "sve"):
        return not isinstance(op, asc.AllocOp | asc.AssumeOp | asc.BoundOp)
    if isinstance(op, func.ReturnOp):
        return not all(map(is_shaped, op.operands))
    moves = memref.LoadOp | memref.StoreOp | tensor.ExtractOp | tensor.InsertOp
    values = (*op.operands, *op.results) if isinstance(op, moves | tensor.FromElementsOp) else ()
    return any(isinstance(value.type, AnyFloat) for value in values)


class Bounder:
    def __init__(self, function: func.FuncOp, ops: Sequence[Operation]):
        self._engine, self._roundings = Engine(function), value_roundings(function)
        self.sees_everything = not any(map(_loses_errors, ops))
        """If not, a tolerance from the types of the ops must be added."""

    @staticmethod
    def of(function: func.FuncOp) -> "Bounder | None":
        has_calls = any(isinstance(op, func.CallOp) for op in function.walk())
        ops = list((function.get_toplevel_object() if has_calls else function).walk())
        return Bounder(function, ops) if any(map(_works_on_arrays, ops)) else None

    def _scalar_error(self, value: SSAValue) -> float:
        if isinstance(value.owner, arith.SIToFPOp | arith.UIToFPOp):
            return 0
        rounding = self._roundings(value)
        return rounding.arithmetic + rounding.last_cast + rounding.accumulation

    def run(
        self,
        arguments: Mapping[str, Any],
        shapes: Mapping[str, Sequence[int]],
        compiled: func.FuncOp | None = None,
    ) -> dict[str, Array]:
        """The bounds of each output that an op on arrays has computed.

        They allow for sums in f16, or for rescaling, only if the `compiled` function notes that.
        """
        run_token = F16_RUN.set(None if compiled is None else f16_run_of(compiled))
        rescales_token = RESCALES.set(compiled is not None and RESCALES_ATTR in compiled.attributes)
        token = BOUNDING.set(Bounding(self._scalar_error))
        try:
            outputs = self._engine.run(arguments, shapes).outputs
        finally:
            BOUNDING.reset(token)
            RESCALES.reset(rescales_token)
            F16_RUN.reset(run_token)
        return {name: each.error for name, each in outputs.items() if each.error is not None}
