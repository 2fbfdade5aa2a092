"""C++ arithmetic on integers and floats."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias, cast

from xdsl.dialects import arith
from xdsl.dialects.builtin import i1, i32, i64
from xdsl.ir import Operation, SSAValue

from ...analysis.expr import ONE, ZERO, Expr, product
from .builder import INDEX, Builder, Range
from .types import BOOL, FLOAT, INT32, INT64, CType, integer_type

_MAX_POLYNOMIAL_SIZE = 32
_NATURAL = (0, INT64.limits[1])
_PREDICATES = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
_FLOAT_OPS = {"+": arith.AddfOp, "-": arith.SubfOp, "*": arith.MulfOp, "/": arith.DivfOp}
_RING_OPS = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_BIT_OPS: dict[str, tuple[Callable[[int, int], int], type[Operation]]] = {
    "&": (int.__and__, arith.AndIOp),
    "|": (int.__or__, arith.OrIOp),
    "^": (int.__xor__, arith.XOrIOp),
}


@dataclass(frozen=True)
class Int:
    """`expr` is the value up to a multiple of 2^bits: it is wrapped only where that shows.

    Signed overflow of 32 or 64 bits is undefined, so for those types it is the value itself.
    """

    expr: Expr
    type: CType

    @staticmethod
    def of(expr: Expr | int, type_: CType) -> "Int":
        constant = expr if isinstance(expr, int) else expr.constant
        return Int(Expr.of(expr if constant is None else type_.wrapped(constant)), type_)


@dataclass(frozen=True)
class Real:
    value: SSAValue
    type: CType
    constant: float | None = None


Number: TypeAlias = Int | Real


@dataclass(frozen=True)
class Comparison:
    relation: str
    left: Int
    right: Int


class Scalars:
    def __init__(self, builder: Builder):
        self.builder = builder
        self.comparisons: dict[Expr, Comparison] = {}
        """What some of the `bool`s stand for."""
        self._narrow: dict[tuple[Expr, int], SSAValue] = {}
        """The values of so many bits that leaves were extended from."""
        self._unwrapped: dict[Expr, Expr] = {}

    def number(self, constant: float, type_: CType) -> Number:
        if type_.kind == "integer":
            return Int.of(int(constant), type_)
        constant = type_.rounded(constant)
        return Real(self.builder.constant(constant, type_.scalar_type), type_, constant)

    def from_value(self, value: SSAValue, type_: CType) -> Number:
        """The number whose bits an `arith` value of the same width holds."""
        if type_.kind != "integer":
            return Real(value, type_)
        wide, builder = value, self.builder
        if not type_.is_signed and type_.bits < 64:
            wide = builder.scalar(arith.ExtUIOp, [value], i32 if type_.bits < 32 else i64)
        limits = type_.limits if type_.bits < 64 else INT64.limits
        expr = builder.leaf(builder.scalar(arith.IndexCastOp, [wide], INDEX), limits)
        self._narrow[expr, type_.bits] = value
        return Int(expr, type_)

    def value(self, number: Number) -> SSAValue:
        """An `arith` value of the number's own width."""
        if isinstance(number, Real):
            return number.value
        expr, type_, builder = number.expr, number.type, self.builder
        if expr.constant is not None:
            return builder.constant(expr.constant, type_.scalar_type)
        if (expr, type_.bits) in self._narrow:
            return self._narrow[expr, type_.bits]
        if type_ == BOOL:
            return builder.scalar(arith.CmpiOp, (builder.index(expr), builder.index(ZERO)), "ne")
        return builder.scalar(arith.IndexCastOp, [builder.index(expr)], type_.scalar_type)

    def _wrapped(self, expr: Expr, type_: CType) -> Expr:
        if expr.constant is not None:
            return Expr.of(type_.wrapped(expr.constant))
        if self.builder.lies_in(expr, type_.limits if type_.bits < 64 else INT64.limits):
            return expr
        if type_.bits == 64:
            leaf = self.builder.leaf(self.builder.index(expr), INT64.limits)
        else:
            leaf = cast(Int, self.from_value(self.value(Int(expr, type_)), type_)).expr
        if type_.bits >= 32 and leaf != expr:
            self._unwrapped[leaf] = self.unwrapped(expr)
        return leaf

    def exact(self, number: Int) -> Expr:
        """The value itself, or for a `uint64_t` its bits."""
        type_ = number.type
        if type_.bits == 64 or (type_.is_signed and type_.bits == 32):
            return number.expr
        return self._wrapped(number.expr, type_)

    def unwrapped(self, expr: Expr) -> Expr:
        """Equal to `expr` up to a multiple of 2^32, and as affine as the source is."""
        total = ZERO
        for monomial, coefficient in expr.terms.items():
            factors = (self._unwrapped.get(leaf, leaf) for leaf in map(Expr.of, monomial))
            total += product(factors) * coefficient
            if total.size > _MAX_POLYNOMIAL_SIZE:
                return expr
        return total

    def offset(self, number: Int) -> Expr:
        """As part of an address. An offset that 32 bits would wrap is left out of bounds."""
        expr = self.unwrapped(number.expr if number.type.bits >= 32 else self.exact(number))
        signed = INT64 if number.type.bits == 64 else INT32
        return Expr((monomial, signed.wrapped(c)) for monomial, c in expr.terms.items())

    def convert(self, number: Number, type_: CType) -> Number:
        source, builder = number.type, self.builder
        if source == type_:
            return number
        if "code" in (source.kind, type_.kind):
            raise builder.error(f"no scalar conversion leads from {source.name} to {type_.name}")
        if type_ == BOOL:
            return self.compare("!=", number, self.number(0, source))
        if isinstance(number, Int) and type_.kind == "integer":
            expr = self.exact(number) if type_.bits > source.bits else number.expr
            holds_all = source.bits < type_.bits
            if type_.is_signed and type_.bits >= 32 and not holds_all:
                expr = self._wrapped(expr, type_)
            return Int.of(expr, type_)
        if isinstance(number, Int):
            if number.expr.constant is not None:
                return self.number(number.expr.constant, type_)
            kind = arith.SIToFPOp if source.is_signed else arith.UIToFPOp
            return Real(builder.scalar(kind, [self.value(number)], type_.scalar_type), type_)
        if number.constant is not None and (type_.kind == "float" or abs(number.constant) < 2**64):
            return self.number(number.constant, type_)
        if type_.kind == "integer":
            kind = arith.FPToSIOp if type_.is_signed else arith.FPToUIOp
            whole = builder.scalar(kind, [number.value], type_.scalar_type, may_fault=True)
            return self.from_value(whole, type_)
        if source.bits == type_.bits:
            return self.convert(self.convert(number, FLOAT), type_)
        kind = arith.ExtFOp if type_.bits > source.bits else arith.TruncFOp
        return Real(builder.scalar(kind, [number.value], type_.scalar_type), type_)

    def reinterpret(self, number: Number, type_: CType) -> Number:
        if number.type.bits != type_.bits:
            raise self.builder.error(f"can't read {number.type.name} as {type_.name}: sizes differ")
        if isinstance(number, Int) and type_.kind == "integer":
            return self.convert(number, type_)
        value = self.value(number)
        if value.type != type_.scalar_type:
            value = self.builder.scalar(arith.BitcastOp, [value], type_.scalar_type)
        return self.from_value(value, type_)

    def negate(self, number: Number) -> Number:
        if isinstance(number, Int):
            return Int.of(-number.expr, number.type)
        return Real(self.builder.scalar(arith.NegfOp, [number.value]), number.type)

    def invert(self, truth: Int) -> Int:
        if (known := self.comparisons.get(truth.expr)) is not None:
            return self.compare(_OPPOSITES[known.relation], known.left, known.right)
        return self.compare("==", truth, Int(ZERO, BOOL))

    def compare(self, relation: str, a: Number, b: Number) -> Int:
        builder, predicate = self.builder, _PREDICATES[relation]
        if not (isinstance(a, Int) and isinstance(b, Int)):
            predicate = ("u" if relation == "!=" else "o") + predicate
            test = builder.scalar(arith.CmpfOp, (self.value(a), self.value(b)), predicate)
            return cast(Int, self.from_value(test, BOOL))
        left, right = self.exact(a), self.exact(b)
        is_huge = not all(self._is_plain(x) for x in (a, b))
        if not is_huge:
            least, greatest = builder.range_of(left - right)
            gaps = (least, greatest, 0) if least <= 0 <= greatest else (least, greatest)
            if len(answers := {getattr(operator, predicate)(gap, 0) for gap in gaps}) == 1:
                return Int.of(answers.pop(), BOOL)
        if predicate not in ("eq", "ne"):
            predicate = ("u" if is_huge else "s") + predicate
        test = builder.scalar(arith.CmpiOp, (builder.index(left), builder.index(right)), predicate)
        truth = cast(Int, self.from_value(test, BOOL))
        self.comparisons[truth.expr] = Comparison(relation, Int(left, a.type), Int(right, b.type))
        return truth

    def is_signed_test(self, comparison: Comparison) -> bool:
        return self._is_plain(comparison.left) and self._is_plain(comparison.right)

    def _is_plain(self, number: Int) -> bool:
        """Whether `exact` gives the value: all but a `uint64_t` that may reach 2^63."""
        type_ = number.type
        return type_.is_signed or type_.bits < 64 or self.builder.lies_in(number.expr, _NATURAL)

    def binary(self, symbol: str, a: Number, b: Number) -> Number:
        """The operands have been converted as C++ asks."""
        if symbol in _PREDICATES:
            return self.compare(symbol, a, b)
        if not (isinstance(a, Int) and isinstance(b, Int)):
            operands = self.value(a), self.value(b)
            return Real(self.builder.scalar(_FLOAT_OPS[symbol], operands), a.type)
        if symbol in _RING_OPS:
            expr: Expr = _RING_OPS[symbol](a.expr, b.expr)
            if expr.size > _MAX_POLYNOMIAL_SIZE or max(map(abs, [0, *expr.terms.values()])) >> 64:
                least, greatest = self.builder.range_of(expr)
                fits = INT64.limits[0] <= least and greatest <= INT64.limits[1]
                if expr.constant is None:
                    limits = (least, greatest) if fits else INT64.limits
                    expr = self.builder.leaf(self.builder.index(expr), limits)
            return Int.of(expr, a.type)
        if symbol in _BIT_OPS:
            return Int.of(self._bitwise(symbol, a, b), a.type)
        if symbol in ("<<", ">>"):
            return self._shift(symbol, a, self.exact(b))
        return Int.of(self._divide(symbol == "%", a, b), a.type)

    def _op(
        self, kind: Callable[..., Operation], a: Expr, b: Expr, limits: Range, safe: bool = True
    ) -> Expr:
        operands = self.builder.index(a), self.builder.index(b)
        limits = limits if limits[1] <= INT64.limits[1] else INT64.limits
        return self.builder.leaf(self.builder.scalar(kind, operands, may_fault=not safe), limits)

    def extreme(self, which: Callable[[int, int], int], a: Expr, b: Expr) -> Expr:
        """`which` is `min` or `max`."""
        for lesser, greater in ((a, b), (b, a)):
            if self.builder.is_natural(greater - lesser):
                return lesser if which is min else greater
        least, greatest = map(which, self.builder.range_of(a), self.builder.range_of(b))
        return self._op(arith.MinSIOp if which is min else arith.MaxSIOp, a, b, (least, greatest))

    def logic(self, symbol: str, a: Int, b: Int) -> Int:
        """`&` or `|` of two `bool`s."""
        both = self.builder.scalar(_BIT_OPS[symbol][1], (self.value(a), self.value(b)))
        assert both.type == i1
        return cast(Int, self.from_value(both, BOOL))

    def _bitwise(self, symbol: str, a: Int, b: Int) -> Expr:
        fold, kind = _BIT_OPS[symbol]
        if a.expr.constant is not None:
            a, b = b, a
        if a.expr.constant is not None and b.expr.constant is not None:
            return Expr.of(fold(a.expr.constant, b.expr.constant))
        if symbol == "&" and (bits := b.expr.constant) is not None and bits >= 0:
            return self._op(kind, a.expr, b.expr, (0, bits))
        left, right, limits = self.exact(a), self.exact(b), a.type.limits
        if all(self.builder.lies_in(each, _NATURAL) for each in (left, right)):
            greatest = max(self.builder.range_of(each)[1] for each in (left, right))
            limits = 0, min(2 ** greatest.bit_length() - 1, limits[1])
        return self._op(kind, left, right, limits)

    def _shift(self, symbol: str, a: Int, count: Expr) -> Int:
        type_, bits = a.type, count.constant
        if bits is not None and not 0 <= bits < type_.bits:
            raise self.builder.error(f"a shift of {type_.name} by {bits} is undefined")
        if symbol == "<<":
            if bits is None:
                expr = self._op(arith.ShLIOp, a.expr, count, INT64.limits, safe=False)
            else:
                expr = a.expr * 2**bits
            return cast(Int, self.convert(Int.of(expr, integer_type(type_.bits, False)), type_))
        expr, is_plain = self.exact(a), self._is_plain(a)
        if bits is not None and is_plain and (split := self._split(expr, 2**bits)):
            return Int.of(split[0], type_)
        least, greatest = self._range(a)
        limits = (least >> bits, greatest >> bits) if bits else (min(least, 0), max(greatest, 0))
        kind = arith.ShRUIOp if least >= 0 else arith.ShRSIOp
        return Int(self._op(kind, expr, count, limits, safe=bits is not None), type_)

    def _range(self, number: Int) -> Range:
        limits = number.type.limits
        if not self._is_plain(number):
            return limits
        least, greatest = self.builder.range_of(expr := self.exact(number))
        lowest = 0 if self.builder.is_natural(expr) else limits[0]
        return max(least, lowest), min(greatest, limits[1])

    def _split(self, dividend: Expr, divisor: int) -> tuple[Expr, Expr] | None:
        """The floor quotient and the remainder, if they need no division."""
        quotient, rest = dividend.split_multiples(divisor)
        return (quotient, rest) if self.builder.lies_in(rest, (0, divisor - 1)) else None

    def _divide(self, wants_remainder: bool, a: Int, b: Int) -> Expr:
        left, right = self.exact(a), self.exact(b)
        if (divisor := right.constant) == 0:
            raise self.builder.error("division by zero")
        if left.constant is not None and divisor is not None:
            sign = 1 if (left.constant < 0) == (divisor < 0) else -1
            quotient = sign * (abs(left.constant) // abs(divisor))
            return left - quotient * divisor if wants_remainder else Expr.of(quotient)
        (least, greatest), (least_divisor, greatest_divisor) = self._range(a), self._range(b)
        safe = divisor is not None and divisor > 0
        if least < 0 or least_divisor < 0:
            size = max(-least, greatest)
            if wants_remainder:
                size = min(size, max(-least_divisor, greatest_divisor))
            kind = arith.RemSIOp if wants_remainder else arith.DivSIOp
            return self._op(kind, left, right, (-size, min(size, a.type.limits[1])), safe)
        if divisor is not None and self._is_plain(a) and (split := self._split(left, divisor)):
            return split[wants_remainder]
        if wants_remainder:
            return self._op(
                arith.RemUIOp, left, right, (0, min(greatest, greatest_divisor - 1)), safe
            )
        return self._op(arith.DivUIOp, left, right, (0, greatest // max(least_divisor, 1)), safe)

    def trips(self, span: Expr, step: Expr) -> Expr:
        """How many steps start below `span`."""
        span = self.extreme(max, span, ZERO)
        return (
            span
            if step == ONE
            else self._divide(False, Int(span + step - 1, INT64), Int(step, INT64))
        )
