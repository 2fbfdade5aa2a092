"""What our passes share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..analysis.structure import functions_in
from ..dialects.asc import chip_of
from .cleanup import tidy

T = TypeVar("T")

TUNED_VALUES = "xasc.tuned_values"
"""The key of a field's metadata that `tunable` sets."""


class DeclinedError(Exception):
    """A rewrite does not apply. It is raised before any change, and its text becomes a remark."""


@dataclass(frozen=True)
class FunctionPass(ModulePass, ABC):
    """Rewrites each function, and tidies only those that it changed."""

    @abstractmethod
    def rewrite(self, function: func.FuncOp) -> bool:
        """Return whether anything changed."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions_in(op):
            if self.rewrite(function):
                tidy(function)


def tunable(default: T, values: Iterable[T] = ()) -> T:
    """An option that `xasc tune` may set to any of `values`, which are listed in order of size.

    A `bool` or a `Literal` needs no list. A pipeline that forwards the option needs no declaration.
    """
    return field(default=default, metadata={TUNED_VALUES: tuple(values)})


@dataclass(frozen=True)
class RegisterPass(FunctionPass, ABC):
    """It has nothing to do on a chip without vector registers."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if chip_of(op).has_registers:
            super().apply(ctx, op)


def check_range(option: str, value: int, least: int, greatest: int) -> None:
    if isinstance(value, bool) or not least <= value <= greatest:
        raise ValueError(f"{option} must be from {least} to {greatest}, not {value}")
