"""The shapes of the instructions from registers to registers.

Each op's docstring names its Ascend C call and gives the result for an active lane. Unless it says
otherwise, an inactive lane becomes 0, in an accumulator too.
"""

from abc import ABC
from typing import ClassVar

from xdsl.dialects.builtin import f16, f32
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import operand_def, result_def, traits_def
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from .base import VectorOperation
from .types import NUMBERS, MaskType, RegisterType, Types

FLOATS: Types = (f32, f16)


class ComputeOperation(VectorOperation, ABC):
    """Unless `field_types` says otherwise, all its registers have one type, and its scalars are of
    the lanes' type."""

    ELEMENTS: ClassVar[Types] = NUMBERS
    traits = traits_def(Pure())

    @property
    def register(self) -> RegisterType:
        """The type of the first register: the one whose lanes the mask governs."""
        types = (*self.operand_types, *self.result_types)
        return next(type_ for type_ in types if isinstance(type_, RegisterType))

    def field_types(self) -> dict[str, Attribute]:
        """The operands and results that have a type of their own, by name."""
        return {}

    def _fields(self) -> dict[str, SSAValue]:
        definition = self.get_irdl_definition()
        names = (name for name, _ in (*definition.operands, *definition.results))
        return dict(zip(names, (*self.operands, *self.results), strict=True))

    def verify_types(self) -> None:
        register = self.register
        if register.element not in self.ELEMENTS:
            choices = ", ".join(map(str, self.ELEMENTS))
            raise VerifyException(f"works on {choices}, not {register.element}")
        special = self.field_types()
        for field, value in self._fields().items():
            type_ = value.type
            if field in special:
                if type_ != special[field]:
                    raise VerifyException(f"its {field} must be {special[field]}, not {type_}")
            elif isinstance(type_, RegisterType) and field != "scalar":
                if type_ != register:
                    raise VerifyException(f"expected {register}, found {type_}")
            elif field in ("scalar", "source") and type_ not in (
                register.element,
                register.scalar_type,
            ):
                raise VerifyException(f"its scalar must be {register.scalar_type}, not {type_}")

    def verify_(self) -> None:
        super().verify_()
        self.verify_types()


class LanewiseOperation(ComputeOperation, ABC):
    """Lane i of the result depends on lane i of the operands. The mask comes last."""


class UnaryOperation(LanewiseOperation, ABC):
    source = operand_def(RegisterType)
    mask = operand_def(MaskType)
    result = result_def(RegisterType)


class BinaryOperation(LanewiseOperation, ABC):
    lhs = operand_def(RegisterType)
    rhs = operand_def(RegisterType)
    mask = operand_def(MaskType)
    result = result_def(RegisterType)


class ScalarOperation(LanewiseOperation, ABC):
    lhs = operand_def(RegisterType)
    scalar = operand_def()
    mask = operand_def(MaskType)
    result = result_def(RegisterType)
