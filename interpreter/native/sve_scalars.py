"""The scalar ops of an `sve` program, which has more floats among them than one for Ascend."""

from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.ir import Operation

from . import floats
from .arithmetic import is_float, lanewise
from .assembly import Value, constant
from .scalars import scalar_result
from .terms import Code

NEVER_GIVE_UP = frozenset(
    f"arith.{name}"
    for name in ("constant", "addi", "subi", "muli", "andi", "ori", "cmpi", "select", "index_cast")
)
_KINDS = {
    **{f"arith.{kind}f": kind for kind in ("add", "sub", "mul", "neg")},
    **{"arith.maximumf": "max", "arith.minimumf": "min", "math.absf": "abs"},
}
_RELATIONS = {"oeq": "eq", "une": "ne", "olt": "lt", "ole": "le", "ogt": "gt", "oge": "ge"}


class Scalar(NamedTuple):
    """One that may be poison."""

    bits: Value
    poison: Value

    @staticmethod
    def of(held: "Scalar | Value") -> "Scalar":
        return held if isinstance(held, Scalar) else Scalar(held, constant(0, "i64"))


def _bits(code: Code, op: Operation, *operands: Value) -> Value:
    element, result = (*op.operand_types, None)[0], op.result_types[0]
    if op.name == "arith.bitcast":
        return operands[0]
    if element is None or not is_float(element):
        return scalar_result(code, op, *operands)
    kind = _KINDS.get(op.name)
    if isinstance(op, arith.CmpfOp):
        kind = _RELATIONS.get(arith.CMPF_COMPARISON_OPERATIONS[op.predicate.value.data])
    if kind is not None:
        return lanewise(code, kind, element, *operands)
    if isinstance(op, arith.DivfOp):
        return lanewise(code, "div", element, *operands, keeps_subnormals=True)
    if op.name in ("arith.extf", "arith.truncf") and is_float(result):
        return floats.narrowed(code, floats.widened(code, operands[0], element), result)
    return scalar_result(code, op, *operands)


def scalar(code: Code, op: Operation, *operands: Scalar | Value) -> Scalar | Value:
    """The poison is that of the first operand that has any, or of the one that is selected."""
    given = list(map(Scalar.of, operands))
    bits = _bits(code, op, *(each.bits for each in given))
    if not any(isinstance(each, Scalar) for each in operands):
        return bits
    poisons = [each.poison for each in given]
    if isinstance(op, arith.SelectOp):
        poisons[1:] = [code.select(given[0].bits, *poisons[1:])]
    poison = poisons.pop()
    for each in reversed(poisons):
        poison = code.select(code.op("icmp ne", each, 0), each, poison)
    return Scalar(bits, poison)
