"""What the integers of a function are, as expressions, and what is known of them where."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, reduce
from typing import Literal

from xdsl.dialects import arith, func, memref
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    IndexType,
    IntegerAttr,
)
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineDimExpr, AffineExpr, AffineSymExpr

from ..dialects import asc, sve
from ..dialects.memory import argument_named, declared_layout, function_of, is_buffer, memref_type
from .buffers import layout_of
from .expr import Call, Expr, call, ceil_div
from .facts import Facts, limits_of
from .facts import is_integer as is_integer
from .structure import Loop, is_defined_in

_MAX_EXPRESSION_SIZE = 48
"""A value with a larger expression is an unknown, which keeps analysis time linear."""

_EXACT_FOR_NEGATIVES = (arith.FloorDivSIOp, arith.CeilDivSIOp, arith.ShRSIOp, arith.AndIOp)
_REMAINDERS = (arith.RemSIOp, arith.RemUIOp)
_POLYNOMIAL: dict[type[Operation], Callable[[Expr, Expr], Expr]] = {
    arith.AddiOp: operator.add,
    arith.SubiOp: operator.sub,
    arith.MuliOp: operator.mul,
}


@dataclass(frozen=True)
class Division:
    """An op that is floor division or remainder by a constant, if `dividend` is not negative."""

    kind: Literal["div", "mod"]
    dividend: Expr
    divisor: int


def integer_constant(value: SSAValue) -> int | None:
    op = value.owner
    if type(op) is arith.ConstantOp and isinstance(op.value, IntegerAttr):
        return op.value.value.data
    return None


def stride_of(argument: SSAValue, axis: int) -> Expr:
    """In elements, as the caller passes it."""
    return call("stride", Expr.of(argument), Expr.of(axis))


class Indices(Facts):
    """Integer analysis of one function, computed on demand. An `index` is assumed not to overflow.

    It stays valid while passes add ops. Call `loop_changed` after changing a loop's bounds.
    """

    def __init__(self, function: func.FuncOp, focus: Operation | None = None):
        super().__init__(function, focus)
        self.layout_of = cache(layout_of)
        """An open buffer's layout follows from all its users, so it is worth remembering."""
        self._expressions: dict[SSAValue, Expr] = {}

    def expr(self, value: SSAValue) -> Expr:
        if (known := self._expressions.get(value)) is not None:
            return known
        pending = [value]  # A stack, since chains of arithmetic can be longer than Python's.
        while pending:
            op = (top := pending[-1]).owner
            if top in self._expressions:
                pending.pop()
            elif type(op) is memref.DimOp:
                self._expressions[top] = self._dim(op)
            elif type(op) is sve.StrideOp:
                self._expressions[top] = stride_of(op.buffer, op.axis.value.data)
            elif not (isinstance(op, Operation) and op.dialect_name() in ("arith", "affine")):
                self._expressions[top] = Expr.of(top)
            elif missing := [v for v in op.operands if v not in self._expressions]:
                pending += missing
            else:
                self._expressions[top] = self._checked(top, op)
        return self._expressions[value]

    def _dim(self, op: memref.DimOp) -> Expr:
        shape = self.shape(op.source) if is_buffer(op.source) else []
        axis = self.expr(op.index).constant
        return shape[axis] if axis is not None and 0 <= axis < len(shape) else Expr.of(op.result)

    def symbols(self, buffer: SSAValue) -> list[Expr]:
        """The values of the symbols of the buffer's layout, or else of its dynamic extents."""
        if isinstance(owner := buffer.owner, asc.AllocOp | asc.ViewOp):
            return list(map(self.expr, owner.symbols))
        if isinstance(owner, memref.AllocOp | memref.AllocaOp):
            return list(map(self.expr, owner.dynamic_sizes))
        if function_of(buffer) is not None and (layout := declared_layout(buffer)) is not None:
            named = (argument_named(self.function, name) for name in layout.symbols)
            return [self.expr(value) for value in named if value is not None]
        return [
            call("dim", Expr.of(buffer), Expr.of(axis))
            for axis, extent in enumerate(memref_type(buffer).get_shape())
            if extent == DYNAMIC_INDEX
        ]

    def shape(self, buffer: SSAValue) -> list[Expr]:
        dynamic = iter(self.symbols(buffer))
        return [
            next(dynamic) if extent == DYNAMIC_INDEX else Expr.of(extent)
            for extent in memref_type(buffer).get_shape()
        ]

    def _checked(self, value: SSAValue, op: Operation) -> Expr:
        result = self._evaluate(op) if is_integer(value) and len(op.results) == 1 else None
        if result is None or result.size > _MAX_EXPRESSION_SIZE:
            return Expr.of(value)
        if isinstance(value.type, IndexType):
            return result
        least, greatest = limits_of(value)
        wraps = (
            least is not None
            and greatest is not None
            and not self.lies_in(result, least, greatest, op)
        )
        return Expr.of(value) if wraps else result

    def _evaluate(self, op: Operation) -> Expr | None:
        if (combine := _POLYNOMIAL.get(type(op))) is not None:
            return combine(*map(self.expr, op.operands))
        if isinstance(op, arith.ConstantOp):
            constant = integer_constant(op.result)
            return None if constant is None else Expr.of(constant)
        if isinstance(op, arith.SelectOp):
            return self._select(op)
        if not all(map(is_integer, op.operands)):
            return None
        if op.dialect_name() == "affine":
            return self._affine(op)
        a, b = self.expr(op.operands[0]), self.expr(op.operands[-1])
        if (division := self.division(op)) is not None:
            if not (isinstance(op, _EXACT_FOR_NEGATIVES) or self.at_most(0, a, op)):
                return None
            quotient, remainder = self.divmod(division.dividend, Expr.of(division.divisor), op)
            return quotient if division.kind == "div" else remainder
        match op:
            case arith.ShLIOp() if b.constant is not None and 0 <= b.constant < 63:
                return a * (1 << b.constant)
            case arith.IndexCastOp() | arith.ExtSIOp() | arith.TruncIOp():
                return a
            case arith.MinSIOp():
                return self.minimum(a, b, op)
            case arith.MaxSIOp():
                return self.maximum(a, b, op)
            case arith.MinUIOp() | arith.MaxUIOp() if all(self.at_most(0, x, op) for x in (a, b)):
                return (self.minimum if isinstance(op, arith.MinUIOp) else self.maximum)(a, b, op)
            case arith.AndIOp() if (
                b.constant is not None and (-b.constant).bit_count() == 1 and b.constant < 0
            ):
                return self.divmod(a, -b, op)[0] * -b
            case _:
                return None

    def _affine(self, op: Operation) -> Expr | None:
        attribute = op.properties.get("map")
        if op.name not in ("affine.apply", "affine.min") or not isinstance(
            attribute, AffineMapAttr
        ):
            return None
        given, map_ = list(map(self.expr, op.operands)), attribute.data

        def value(expr: AffineExpr) -> Expr:
            if isinstance(expr, AffineDimExpr | AffineSymExpr):
                return given[expr.position + map_.num_dims * isinstance(expr, AffineSymExpr)]
            if not isinstance(expr, AffineBinaryOpExpr):
                return Expr.of(expr.eval((), ()))
            a, b = value(expr.lhs), value(expr.rhs)
            kinds = {"Add": a + b, "Mul": a * b, "FloorDiv": a // b, "Mod": a % b}
            return kinds.get(expr.kind.name) or ceil_div(a, b)

        return reduce(lambda a, b: self.minimum(a, b, op), map(value, map_.results))

    def condition(self, value: SSAValue, op: Operation) -> Expr | None:
        """An expression that is >= 0 exactly where the comparison `value` holds, at `op`."""
        test = value.owner
        if not isinstance(test, arith.CmpiOp) or not is_integer(test.lhs):
            return None
        left, right = self.expr(test.lhs), self.expr(test.rhs)
        predicate = arith.CMPI_COMPARISON_OPERATIONS[test.predicate.value.data]
        if predicate[0] == "u" and not (self.at_most(0, left, op) and self.at_most(0, right, op)):
            return None
        gap = left - right
        return {
            "ge": gap,
            "gt": gap - 1,
            "le": -gap,
            "lt": -gap - 1,
            "eq": self.minimum(gap, -gap, op),
            "ne": self.maximum(gap, -gap, op) - 1,
        }[predicate[-2:]]

    def _select(self, op: arith.SelectOp) -> Expr | None:
        if (condition := self.condition(op.cond, op)) is None:
            return None
        a, b = self.expr(op.lhs), self.expr(op.rhs)
        if self.at_most(0, condition, op):
            return a
        return b if self.at_most(condition, -1, op) else call("select", condition, a, b)

    def division(self, op: Operation) -> Division | None:
        """Read shifts, masks, quotients and remainders by a constant alike."""
        if len(op.operands) != 2 or op.dialect_name() != "arith":
            return None
        if not all(map(is_integer, op.operands)):
            return None
        dividend, operand = map(self.expr, op.operands)
        if isinstance(op, arith.AndIOp) and operand.constant is None:
            dividend, operand = operand, dividend
        if (constant := operand.constant) is None or constant < 0:
            return None
        if isinstance(op, arith.AndIOp):
            is_low_bits = (constant + 1).bit_count() == 1
            return Division("mod", dividend, constant + 1) if is_low_bits else None
        if isinstance(op, arith.ShRSIOp | arith.ShRUIOp):
            return Division("div", dividend, 1 << constant) if constant < 63 else None
        if constant == 0:
            return None
        if isinstance(op, arith.CeilDivSIOp | arith.CeilDivUIOp):
            return Division("div", dividend + constant - 1, constant)
        if isinstance(op, arith.DivSIOp | arith.DivUIOp | arith.FloorDivSIOp):
            return Division("div", dividend, constant)
        return Division("mod", dividend, constant) if isinstance(op, _REMAINDERS) else None


def varies_in(expr: Expr, op: Operation) -> bool:
    return any(is_defined_in(leaf, op) for leaf in expr.leaves)


def is_affine_in(expr: Expr, loop: Loop) -> bool:
    """Whether `expr` is a sum of the loop's own values, each times a loop-invariant stride."""
    for monomial in expr.terms:
        varying = [atom for atom in monomial if varies_in(Expr.of(atom), loop)]
        if len(varying) > 1 or any(isinstance(atom, Call) for atom in varying):
            return False
    return True
