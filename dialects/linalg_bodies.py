"""The scalar bodies that named `linalg` ops imply."""

from collections.abc import Callable, Sequence

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import AnyFloat, ComplexType, FloatAttr, IndexType, IntegerType, i1
from xdsl.dialects.linalg.ops import YieldOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.utils.exceptions import VerifyException

from .stock import IndexCastUIOp, element_of

_Maker = Callable[..., Operation]


def _square(x: SSAValue) -> Operation:
    return arith.MulfOp(x, x)


LANEWISE: dict[str, tuple[int, _Maker | None, _Maker | None]] = {
    "add": (2, arith.AddfOp, arith.AddiOp),
    "sub": (2, arith.SubfOp, arith.SubiOp),
    "mul": (2, arith.MulfOp, arith.MuliOp),
    "div": (2, arith.DivfOp, arith.DivSIOp),
    "div_unsigned": (2, None, arith.DivUIOp),
    "max": (2, arith.MaximumfOp, arith.MaxSIOp),
    "min": (2, arith.MinimumfOp, arith.MinSIOp),
    "max_signed": (2, arith.MaximumfOp, arith.MaxSIOp),
    "min_signed": (2, arith.MinimumfOp, arith.MinSIOp),
    "max_unsigned": (2, arith.MaximumfOp, arith.MaxUIOp),
    "min_unsigned": (2, arith.MinimumfOp, arith.MinUIOp),
    "powf": (2, math.PowFOp, None),
    "select": (3, arith.SelectOp, arith.SelectOp),
    "exp": (1, math.ExpOp, None),
    "log": (1, math.LogOp, None),
    "abs": (1, math.AbsFOp, None),
    "ceil": (1, math.CeilOp, None),
    "floor": (1, math.FloorOp, None),
    "negf": (1, arith.NegfOp, None),
    "reciprocal": (1, arith.DivfOp, None),
    "round": (1, math.RoundOp, None),
    "sqrt": (1, math.SqrtOp, None),
    "rsqrt": (1, math.RsqrtOp, None),
    "square": (1, _square, None),
    "tanh": (1, math.TanhOp, None),
    "erf": (1, math.ErfOp, None),
}
"""For each function: how many inputs it takes, and its op on floats and on integers."""

_ON_CONDITIONS: dict[str, _Maker] = {"add": arith.OrIOp, "mul": arith.AndIOp}


def body_for(
    operands: Sequence[SSAValue], compute: Callable[[Block], Sequence[SSAValue]]
) -> Region:
    """A body that takes an element of each operand. `compute` fills it, and says what it yields."""
    block = Block(arg_types=map(element_of, operands))
    block.add_op(YieldOp(*compute(block)))
    return Region(block)


def append(block: Block, op: Operation) -> SSAValue:
    block.add_op(op)
    return op.results[0]


def _cast_op(source: Attribute, target: Attribute, unsigned: bool) -> type[Operation]:
    match source, target:
        case IntegerType(), IntegerType():
            if source.bitwidth > target.bitwidth:
                return arith.TruncIOp
            return arith.ExtUIOp if unsigned else arith.ExtSIOp
        case (IndexType(), IntegerType()) | (IntegerType(), IndexType()):
            return IndexCastUIOp if unsigned else arith.IndexCastOp
        case IntegerType(), _ if isinstance(target, AnyFloat):
            return arith.UIToFPOp if unsigned else arith.SIToFPOp
        case _, IntegerType() if isinstance(source, AnyFloat):
            return arith.FPToUIOp if unsigned else arith.FPToSIOp
        case _ if (
            isinstance(source, AnyFloat)
            and isinstance(target, AnyFloat)
            and source.bitwidth != target.bitwidth
        ):
            return arith.ExtFOp if source.bitwidth < target.bitwidth else arith.TruncFOp
        case (ComplexType(), _) | (_, ComplexType()):
            raise VerifyException("complex elements are not supported")
        case _:
            raise VerifyException(f"no cast leads from {source} to {target}")


def converted(block: Block, value: SSAValue, target: Attribute, unsigned: bool = False) -> SSAValue:
    if value.type == target:
        return value
    kind = _cast_op(value.type, target, unsigned)
    return append(block, kind.create(operands=[value], result_types=[target]))


def lanewise(block: Block, function: str) -> SSAValue:
    """Apply `function` to all arguments of `block` but the last, which is the output's."""
    *inputs, output = list[SSAValue](block.args)
    count, on_floats, on_integers = LANEWISE[function]
    if len(inputs) != count:
        raise VerifyException(f"{function} takes {count} inputs, not {len(inputs)}")
    element = output.type
    for value in inputs[function == "select" :]:
        if value.type != element:
            raise VerifyException(f"{function} can't turn {value.type} into {element}")
    maker = on_floats if isinstance(element, AnyFloat) else on_integers
    if maker is None:
        raise VerifyException(f"{function} is not defined on {element}")
    if function == "reciprocal" and isinstance(element, AnyFloat):
        inputs.insert(0, append(block, arith.ConstantOp(FloatAttr(1.0, element))))
    maker = _ON_CONDITIONS.get(function, maker) if element == i1 else maker
    return append(block, maker(*inputs))


def multiply_accumulate(block: Block, unsigned: bool) -> SSAValue:
    left, right, total = block.args
    a, b = (converted(block, value, total.type, unsigned) for value in (left, right))
    is_float = isinstance(total.type, AnyFloat)
    product = append(block, (arith.MulfOp if is_float else arith.MuliOp)(a, b))
    return append(block, (arith.AddfOp if is_float else arith.AddiOp)(total, product))
