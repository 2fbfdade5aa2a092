"""Scalars in C11 for AArch64, with the results that the interpreter gives."""

import math
import struct
from collections.abc import Sequence

from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IndexType, bf16, f16, f32, f64, i1, i32, i64
from xdsl.ir import Attribute, Operation

from ...dialects import sve
from ...dialects.diagnostics import InputError
from ..c_code import Binding, Text, marks_in
from ..c_scalars import ScalarSpeller, binary, compare, float_literal, integer, logical, type_name

_FLOATS: dict[Attribute, str] = {f16: "float16_t", bf16: "uint16_t", f32: "float", f64: "double"}
_WRAPPING = {"addi": "+", "subi": "-", "muli": "*", "shli": "<<"}
_THROUGH_DOUBLE = """acos acosh asin asinh atan atan2 atanh cbrt cos cosh erf exp exp2 expm1 log
log10 log1p log2 sin sinh tan tanh"""
_FUNCTIONS = {**{name: name for name in _THROUGH_DOUBLE.split()}, "powf": "pow", "fpowi": "pow"}
"""They are computed in f64 and rounded once."""


def scalar_name(type_: Attribute) -> str | None:
    name = type_name(type_) or ""
    return _FLOATS.get(type_) or (name if name.startswith(("int", "uint", "bool")) else None)


def call(function: str, *arguments: Text | str) -> Text:
    return Text(f"{function}({', '.join(map(str, arguments))})")


def number(value: float, type_: Attribute) -> Text:
    """A constant expression, which may initialise a table."""
    if type_ == i1:
        return Text("true" if value else "false")
    if isinstance(value, int):
        return Text(f"{value}u") if value >= 2**63 else integer(value)
    if type_ == bf16:
        return Text(hex(struct.unpack("<2H", struct.pack("<f", value))[1]))
    if type_ != f64:
        return float_literal(value)
    if math.isfinite(value):
        return Text(repr(value), Binding.UNARY)
    name = '__builtin_nan("")' if math.isnan(value) else "__builtin_inf()"
    return Text(f"{'-' * (value < 0)}{name}", Binding.UNARY)


def _may_be_int(value: Text) -> bool:
    """A literal has only 32 bits in C, and so has a choice between two."""
    return not marks_in(value.text) or value.binding == Binding.CHOICE


def _is_extreme_of_64_bits(op: Operation) -> bool:
    return isinstance(op, arith.MinSIOp | arith.MaxSIOp) and op.result.type in (i64, IndexType())


class CSpeller(ScalarSpeller):
    LANGUAGE = "C"

    def type_of(self, type_: Attribute, op: Operation) -> str:
        if isinstance(type_, sve.PredicateType):
            return "svbool_t"
        if isinstance(type_, sve.VectorType):
            is_float = type_.element in sve.FLOATS
            return (
                f"svfloat{8 * type_.lane_bytes}_t" if is_float else f"sv{type_name(type_.element)}"
            )
        if (name := scalar_name(type_)) is None:
            raise InputError(op, f"can't write {type_} in C for the A64FX")
        return name

    def cast_to(self, type_: str, value: Text) -> Text:
        return Text(f"({type_}){value.within(Binding.UNARY)}", Binding.UNARY)

    def literal(self, op: arith.ConstantOp) -> Text:
        self.type_of(type_ := op.result.type, op)
        if not isinstance(op.value, FloatAttr):
            return super().literal(op)
        value = op.value.value.data
        return call("to_bf16", float_literal(value)) if type_ == bf16 else number(value, type_)

    def repeats_operands(self, op: Operation) -> bool:
        return not _is_extreme_of_64_bits(op) and super().repeats_operands(op)

    def _rounded(self, wide: Text, op: Operation) -> Text:
        """From f64 to the type of the result."""
        if (type_ := op.result_types[0]) == bf16:
            return call("to_bf16", call("round_to_odd", wide))
        return wide if type_ == f64 else self.cast_to(self.type_of(type_, op), wide)

    def _integer_op(self, op: Operation, mnemonic: str, operands: Sequence[Text]) -> Text | None:
        own, a, b = op.result_types[0], operands[0], operands[-1]
        name, binding = self.type_of(own, op), Binding.SUM
        if own == i1 and mnemonic in _WRAPPING:
            return logical(a, "&&", b) if mnemonic == "muli" else compare(a, "ne", b)
        if _is_extreme_of_64_bits(op):
            return call(f"{mnemonic[:3]}64", a, b)
        if mnemonic == "ctpop":
            return self.cast_to(name, call("__builtin_popcountll", self.cast_to(f"u{name}", a)))
        if mnemonic == "absi":  # The least integer stays as it is.
            negated = self.cast_to(name, Text(f"-{self.cast_to(f'u{name}', a)}", Binding.UNARY))
            return Text(
                f"{compare(a, 'lt', integer(0))} ? {negated} : {a.within(Binding.BITS)}",
                Binding.CHOICE,
            )
        if mnemonic in _WRAPPING and (own in (i32, i64) or mnemonic == "shli"):
            binding = {"muli": Binding.PRODUCT, "shli": Binding.BITS}.get(mnemonic, binding)
            unsigned = self.cast_to("uint64_t" if name == "int64_t" else "uint32_t", a)
            return self.cast_to(name, binary(unsigned, _WRAPPING[mnemonic], b, binding))
        is_narrow = _may_be_int(a) and (_may_be_int(b) or mnemonic.startswith("shr"))
        if own in (i64, IndexType()) and is_narrow and mnemonic[:3] not in ("min", "max"):
            operands = [self.cast_to(name, a), b]
        return super()._integer_op(op, mnemonic, operands)

    def _float_op(self, op: Operation, mnemonic: str, operands: Sequence[Text]) -> Text | None:
        source = op.operands[0].type
        if mnemonic in _FUNCTIONS or (mnemonic == "fma" and source not in (f32, f64)):
            return self._rounded(
                call(f"__builtin_{_FUNCTIONS.get(mnemonic, 'fma')}", *operands), op
            )
        if mnemonic == "rsqrt":
            root = call("__builtin_sqrt", *operands)
            return self._rounded(binary(Text("1.0"), "/", root, Binding.PRODUCT), op)
        if mnemonic in ("maximumf", "minimumf"):
            result = call(f"{mnemonic[:-1]}_{f64 if source == f64 else f32}", *operands)
        elif mnemonic == "copysign":
            result = call(f"__builtin_copysign{'f' * (source != f64)}", *operands)
        elif (result := super()._float_op(op, mnemonic, operands)) is None:
            return None
        elif op.result_types[0] != bf16:
            return result
        else:  # The base class would cast it to the bits' type.
            result = Text(result.text.removeprefix("(uint16_t)"))
        if source == bf16:
            return call("to_bf16", result)
        return self.cast_to("float16_t", result) if source == f16 else result

    def _cast(self, op: Operation, mnemonic: str, value: Text) -> Text:
        source, target = op.operands[0].type, op.result_types[0]
        if mnemonic == "bitcast":
            return call("BIT_CAST", self.type_of(target, op), self.type_of(source, op), value)
        if target != bf16:
            return value if (source, target) == (bf16, f32) else super()._cast(op, mnemonic, value)
        if source in (f16, f32):
            return call("to_bf16", value)
        if source == i1:
            value = Text(f"{value.within(Binding.BITS)} ? {1 if mnemonic == 'uitofp' else -1} : 0")
        elif mnemonic == "uitofp":
            value = self.cast_to(f"u{self.type_of(source, op)}", value)
        return self._rounded(value, op)

    def spell(self, op: Operation, operands: Sequence[Text]) -> Text:
        if not isinstance(op, arith.SelectOp | arith.BitcastOp):
            pairs = zip(op.operand_types, operands, strict=True)
            operands = [call("from_bf16", x) if type_ == bf16 else x for type_, x in pairs]
        if isinstance(op, arith.CmpiOp) and op.lhs.type == i1:
            predicate = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
            a, b = operands[:: -1 if predicate[0] == "s" else 1]  # With a sign, true is -1.
            return compare(a, predicate[-2:], b)
        return super().spell(op, operands)
