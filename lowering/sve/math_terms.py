"""Writes the instructions of one function, as a list of ops that are yet to be placed."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.dialects import arith
from xdsl.dialects.builtin import AnyFloat, FloatAttr, IntegerAttr, IntegerType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects import sve

Operand = SSAValue | float
"""A number stands for a vector that holds it in every lane."""
Made = dict[tuple[Attribute, str], SSAValue]


@dataclass(frozen=True)
class Constants:
    """Vectors and predicates that are made once, in front of `anchor`."""

    anchor: Operation
    made: Made = field(default_factory=Made)
    """Shared with earlier anchors of the same block."""

    def _add(self, op: Operation, name: str) -> SSAValue:
        Rewriter.insert_op(op, InsertPoint.before(self.anchor))
        op.location, op.results[0].name_hint = self.anchor.location, name
        return op.results[0]

    def vector(self, number: float, type_: sve.VectorType) -> SSAValue:
        if (
            key := (type_, repr(float(number) if type_.element in sve.FLOATS else number))
        ) not in self.made:
            scalar = type_.scalar
            if isinstance(scalar, AnyFloat):
                value = FloatAttr(float(number), scalar)
            else:
                value = IntegerAttr(int(number), IntegerType(8 * type_.lane_bytes))
            single = self._add(arith.ConstantOp(value), "number")
            self.made[key] = self._add(sve.DuplicateOp.of([single], type_), "constant")
        return self.made[key]

    def all_lanes(self, lane_bytes: int) -> SSAValue:
        if (key := (sve.PredicateType(), f"b{8 * lane_bytes}")) not in self.made:
            self.made[key] = self._add(sve.TrueOp.of([], width=key[1]), "all")
        return self.made[key]


@dataclass(frozen=True)
class Terms:
    """With `only`, a step changes just those lanes, and the others keep its first operand."""

    constants: Constants
    active: SSAValue
    floats: sve.VectorType
    ops: list[Operation] = field(default_factory=lambda: [])

    def emit(
        self,
        kind: type[sve.Instruction],
        operands: Sequence[SSAValue],
        type_: Attribute | None = None,
        **keywords: str | int,
    ) -> SSAValue:
        self.ops.append(kind.of(operands, type_ or self.floats, **keywords))
        return self.ops[-1].results[0]

    def _vectors(self, operands: Sequence[Operand]) -> list[SSAValue]:
        """Numbers take the type of the first vector among them."""
        types = (sve.vector_type(each) for each in operands if not isinstance(each, int | float))
        type_ = next(types, self.floats)
        return [
            self.constants.vector(each, type_) if isinstance(each, int | float) else each
            for each in operands
        ]

    def name(self, **values: SSAValue) -> None:
        """For the reader of the IR and of the C."""
        for name, value in values.items():
            value.name_hint = name

    def constant(self, number: float) -> SSAValue:
        return self.constants.vector(number, self.floats)

    def apply(
        self, kind: type[sve.PredicatedOperation], *operands: Operand, only: SSAValue | None = None
    ) -> SSAValue:
        vectors = self._vectors(operands)
        if only is None:
            return self.emit(kind, [self.active, *vectors], vectors[0].type)
        return self.emit(kind, [only, *vectors], vectors[0].type, inactive="merge")

    def add(self, a: Operand, b: Operand, only: SSAValue | None = None) -> SSAValue:
        return self.apply(sve.AddOp, a, b, only=only)

    def sub(self, a: Operand, b: Operand, only: SSAValue | None = None) -> SSAValue:
        return self.apply(sve.SubOp, a, b, only=only)

    def mul(self, a: Operand, b: Operand, only: SSAValue | None = None) -> SSAValue:
        return self.apply(sve.MulOp, a, b, only=only)

    def mla(self, a: Operand, b: Operand, c: Operand, only: SSAValue | None = None) -> SSAValue:
        """a + b * c."""
        return self.apply(sve.MultiplyAddOp, a, b, c, only=only)

    def mls(self, a: Operand, b: Operand, c: Operand) -> SSAValue:
        """a - b * c."""
        return self.apply(sve.MultiplySubtractOp, a, b, c)

    def shift(self, kind: type[sve.ShiftOperation], a: SSAValue, count: int) -> SSAValue:
        counts = self.constants.vector(count, sve.integer_vector(self.floats.lane_bytes, False))
        return self.emit(kind, [self.active, a, counts], a.type)

    def polynomial(self, x: SSAValue, coefficients: Sequence[float]) -> Operand:
        """The lowest power comes first."""
        total: Operand = coefficients[-1]
        for coefficient in reversed(coefficients[:-1]):
            total = self.mla(coefficient, total, x)
        return total

    def compare(self, a: Operand, relation: str, b: Operand) -> SSAValue:
        return self.emit(sve.CompareOp, [self.active, *self._vectors((a, b))], relation=relation)

    def select(self, lanes: SSAValue, a: Operand, b: Operand) -> SSAValue:
        return self.emit(sve.SelectOp, [lanes, *self._vectors((a, b))])

    def bits(self, x: SSAValue, signed: bool = False) -> SSAValue:
        integers = sve.integer_vector(self.floats.lane_bytes, signed)
        return self.emit(sve.ReinterpretOp, [x], integers)
