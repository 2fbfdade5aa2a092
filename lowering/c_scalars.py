"""The C++ of scalar types, literals and `arith` ops. A subclass makes it plain C."""

import math
import re
import struct
from collections.abc import Callable, Sequence

from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    AnyFloat,
    FloatAttr,
    IndexType,
    IntegerAttr,
    f32,
    f64,
    i1,
)
from xdsl.ir import Attribute, Operation, SSAValue

from ..dialects.diagnostics import InputError
from .c_code import Binding, Text

_NAMED_TYPES = {
    "i1": "bool",
    "f64": "double",
    "f32": "float",
    "f16": "half",
    "bf16": "bfloat16_t",
    "f8E4M3FN": "fp8_e4m3fn_t",
    "f8E5M2": "fp8_e5m2_t",
    "f8E8M0FNU": "fp8_e8m0_t",
    "!ascv.hifloat8": "hifloat8_t",
    "!ascv.fp4x2_e2m1": "fp4x2_e2m1_t",
    "!ascv.fp4x2_e1m2": "fp4x2_e1m2_t",
}
_OPERATORS = {
    **dict.fromkeys(("addi", "addf"), ("+", Binding.SUM)),
    **dict.fromkeys(("subi", "subf"), ("-", Binding.SUM)),
    **dict.fromkeys(("muli", "mulf"), ("*", Binding.PRODUCT)),
    **dict.fromkeys(("divsi", "divui", "divf"), ("/", Binding.PRODUCT)),
    **dict.fromkeys(("remsi", "remui"), ("%", Binding.PRODUCT)),
    **dict.fromkeys(("shrsi", "shrui"), (">>", Binding.BITS)),
    "shli": ("<<", Binding.BITS),
    "andi": ("&", Binding.BITS),
    "ori": ("|", Binding.BITS),
    "xori": ("^", Binding.BITS),
}
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_OPPOSITES = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}
_CASTS = ("index_cast", "extsi", "trunci", "sitofp", "fptosi", "extf", "truncf")
_UNSIGNED_CASTS = ("index_castui", "extui", "uitofp")
_BUILTINS = {
    **{name: name for name in ("sqrt", "exp", "log", "floor", "ceil", "trunc", "round", "fma")},
    **{"absf": "fabs", "roundeven": "rint", "maxnumf": "fmax", "minnumf": "fmin", "remf": "fmod"},
}
_REPEATERS = ("min", "max", "floordiv", "ceildiv", "absi", "cmpf")


def repeats_operands(op: Operation) -> bool:
    """Whether its C++ may name an operand more than once."""
    return op.name.partition(".")[2].startswith(_REPEATERS)


def type_name(type_: Attribute, index_bits: int = 64) -> str | None:
    if isinstance(type_, IndexType):
        return f"int{index_bits}_t"
    if found := re.fullmatch("s?(u?)i(8|16|32|64)", str(type_)):
        return "{}int{}_t".format(*found.groups())
    return _NAMED_TYPES.get(str(type_))


def cast_to(type_: str, value: Text) -> Text:
    return Text(f"static_cast<{type_}>({value})")


def integer(value: int) -> Text:
    if value == -(2**63):
        return Text(f"{value + 1} - 1", Binding.SUM)
    return Text(str(value), Binding.UNARY if value < 0 else Binding.ATOM)


def float_literal(value: float) -> Text:
    if not math.isfinite(value):
        name = '__builtin_nanf("")' if math.isnan(value) else "__builtin_inff()"
        return Text(f"-{name}", Binding.UNARY) if value < 0 else Text(name)

    def is_exact(text: str) -> bool:
        return abs(float(text)) < 2**128 - 2**103 and struct.unpack(
            "f", struct.pack("f", float(text))
        ) == (value,)

    shortest = next(filter(is_exact, (f"{value:.{digits}g}" for digits in range(1, 18))))
    return Text(f"{float(shortest)!r}f", Binding.UNARY if shortest[0] == "-" else Binding.ATOM)


def literal(op: arith.ConstantOp) -> Text:
    value, type_ = op.value, op.result.type
    if isinstance(value, IntegerAttr):
        number = value.value.data
        return Text("true" if number else "false") if type_ == i1 else integer(number)
    if not isinstance(value, FloatAttr) or (name := type_name(type_)) is None:
        raise InputError(op, f"can't write a constant of {type_} in C++")
    number = value.value.data
    if type_ == f64 and math.isfinite(number):
        return Text(repr(number), Binding.UNARY)
    return float_literal(number) if type_ == f32 else Text(f"{name}({float_literal(number)})")


def binary(a: Text, operator: str, b: Text, binding: Binding) -> Text:
    """Bit operations and comparisons get more brackets than C++ needs."""
    left = binding if binding <= Binding.SUM else Binding.SUM
    left = Binding.UNARY if binding == Binding.BITS else left
    right = Binding(left - 1) if binding <= Binding.SUM else left
    return Text(f"{a.within(left)} {operator} {b.within(right)}", binding)


def logical(a: Text, operator: str, b: Text) -> Text:
    return Text(
        f"{a.within(Binding.COMPARISON)} {operator} {b.within(Binding.COMPARISON)}", Binding.BITS
    )


def choice(condition: Text, a: Text, b: Text) -> Text:
    parts = (each.within(Binding.BITS) for each in (condition, a, b))
    return Text("{} ? {} : {}".format(*parts), Binding.CHOICE)


def compare(a: Text, relation: str, b: Text) -> Text:
    return binary(a, _RELATIONS[relation], b, Binding.COMPARISON)


def _negation(value: Text) -> Text:
    return Text(f"!{value.within(Binding.ATOM)}", Binding.UNARY)


def _compare_floats(predicate: str, a: Text, b: Text) -> Text:
    if predicate in ("true", "false"):
        return Text(predicate)
    if predicate in ("ord", "uno"):
        ordered = logical(compare(a, "eq", a), "&&", compare(b, "eq", b))
        return ordered if predicate == "ord" else _negation(ordered)
    if predicate in ("one", "ueq"):
        differs = logical(compare(a, "lt", b), "||", compare(a, "gt", b))
        return differs if predicate == "one" else _negation(differs)
    if predicate[0] == "o" or predicate == "une":
        return compare(a, predicate[1:], b)
    return _negation(compare(a, _OPPOSITES[predicate[1:]], b))


def _rounded_quotient(a: Text, b: Text, is_up: bool) -> Text:
    inexact = compare(binary(a, "%", b, Binding.PRODUCT), "ne", integer(0))
    signs = compare(
        compare(a, "lt", integer(0)), "eq" if is_up else "ne", compare(b, "lt", integer(0))
    )
    step = choice(logical(inexact, "&&", signs), integer(1), integer(0))
    return binary(binary(a, "/", b, Binding.PRODUCT), "+" if is_up else "-", step, Binding.SUM)


class ScalarSpeller:
    """`is_natural` says whether an operand of an op is known not to be negative."""

    LANGUAGE = "C++"

    def __init__(self, index_bits: int, is_natural: Callable[[SSAValue, Operation], bool]):
        self._index_bits, self._is_natural = index_bits, is_natural

    def type_of(self, type_: Attribute, op: Operation) -> str:
        if (name := type_name(type_, self._index_bits)) is None:
            raise InputError(op, f"can't write {type_} in {self.LANGUAGE}")
        return name

    def cast_to(self, type_: str, value: Text) -> Text:
        return cast_to(type_, value)

    def repeats_operands(self, op: Operation) -> bool:
        return repeats_operands(op)

    def literal(self, op: arith.ConstantOp) -> Text:
        return literal(op)

    def _unsigned(self, op: Operation, operands: Sequence[Text]) -> list[Text] | None:
        """None if the signed values serve as they are."""
        if op.operands[0].type == i1 or all(self._is_natural(each, op) for each in op.operands):
            return None
        return [
            self.cast_to(f"u{self.type_of(op.operands[0].type, op)}", each) for each in operands
        ]

    def _compare_integers(self, op: arith.CmpiOp, a: Text, b: Text) -> Text:
        predicate = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
        unsigned = self._unsigned(op, (a, b)) if predicate[0] == "u" else None
        if unsigned and predicate == "ult" and self._is_natural(op.rhs, op):
            return logical(compare(a, "ge", integer(0)), "&&", compare(a, "lt", b))
        a, b = unsigned or (a, b)
        return compare(a, predicate[-2:], b)

    def _integer_op(self, op: Operation, mnemonic: str, operands: Sequence[Text]) -> Text | None:
        unsigned = self._unsigned(op, operands) if mnemonic.endswith("ui") else None
        a, b, own = (unsigned or operands)[0], (unsigned or operands)[-1], op.result_types[0]
        if mnemonic in _OPERATORS:
            operator, binding = _OPERATORS[mnemonic]
            if own == i1 and operator in "&|^":
                return logical(a, operator * 2, b) if operator != "^" else compare(a, "ne", b)
            # A literal is an int, and a wide shift of it would overflow.
            a = (
                self.cast_to(self.type_of(own, op), a)
                if operator == "<<" and a.text.isdigit()
                else a
            )
            result = binary(a, operator, b, binding)
        elif mnemonic[:3] in ("min", "max"):
            return choice(compare(a, "lt" if mnemonic[:3] == "min" else "gt", b), *operands)
        elif mnemonic == "ceildivui":
            inexact = compare(binary(a, "%", b, Binding.PRODUCT), "ne", integer(0))
            step = choice(inexact, integer(1), integer(0))
            result = binary(binary(a, "/", b, Binding.PRODUCT), "+", step, Binding.SUM)
        elif mnemonic.startswith(("floordiv", "ceildiv")):
            result = _rounded_quotient(a, b, mnemonic[0] == "c")
        elif mnemonic == "absi":
            result = choice(compare(a, "lt", integer(0)), Text(f"-{a.within(Binding.ATOM)}"), a)
        else:
            return None
        name = self.type_of(own, op)
        return self.cast_to(name, result) if unsigned or name in ("int8_t", "int16_t") else result

    def _float_op(self, op: Operation, mnemonic: str, operands: Sequence[Text]) -> Text | None:
        """Narrow floats are computed in f32, and rounded once."""
        source = op.operands[0].type
        wide = [each if source in (f32, f64) else self.cast_to("float", each) for each in operands]
        a, b = wide[0], wide[-1]
        if isinstance(op, arith.CmpfOp):
            return _compare_floats(arith.CMPF_COMPARISON_OPERATIONS[op.predicate.value.data], a, b)
        if mnemonic in _OPERATORS:
            result = binary(a, _OPERATORS[mnemonic][0], b, _OPERATORS[mnemonic][1])
        elif mnemonic == "negf":
            result = Text(f"-{a.within(Binding.ATOM)}", Binding.UNARY)
        elif mnemonic in ("maximumf", "minimumf"):
            wins = compare(a, "gt" if mnemonic == "maximumf" else "lt", b)
            result = choice(logical(wins, "||", compare(a, "ne", a)), a, b)
        elif mnemonic in _BUILTINS:
            name = f"__builtin_{_BUILTINS[mnemonic]}{'f' * (source != f64)}"
            result = Text(f"{name}({', '.join(map(str, wide))})")
        else:
            return None
        return result if source in (f32, f64) else self.cast_to(self.type_of(source, op), result)

    def _cast(self, op: Operation, mnemonic: str, value: Text) -> Text:
        source, target = (
            self.type_of(each, op) for each in (op.operands[0].type, op.result_types[0])
        )
        if mnemonic == "bitcast":
            return Text(f"__builtin_bit_cast({target}, {self.cast_to(source, value)})")
        if target == "bool":
            return compare(binary(value, "&", integer(1), Binding.BITS), "ne", integer(0))
        if source == "bool":
            number = choice(value, integer(1 if mnemonic in _UNSIGNED_CASTS else -1), integer(0))
            return number if target == "int32_t" else self.cast_to(target, number)
        if mnemonic in _UNSIGNED_CASTS:
            value = (self._unsigned(op, [value]) or [value])[0]
        elif mnemonic == "fptoui":
            value = self.cast_to(f"u{target}", value)
        return value if source == target else self.cast_to(target, value)

    def spell(self, op: Operation, operands: Sequence[Text]) -> Text:
        mnemonic = op.name.partition(".")[2]
        if mnemonic in (*_CASTS, *_UNSIGNED_CASTS, "fptoui", "bitcast"):
            return self._cast(op, mnemonic, operands[0])
        if isinstance(op, arith.SelectOp):
            return choice(*operands)
        if isinstance(op, arith.CmpiOp):
            return self._compare_integers(op, *operands)
        is_float = isinstance(op.operands[0].type, AnyFloat)
        if (
            found := (self._float_op if is_float else self._integer_op)(op, mnemonic, operands)
        ) is None:
            raise InputError(op, f"can't write {op.name} on a scalar in {self.LANGUAGE}")
        return found
