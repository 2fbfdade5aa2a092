"""What our passes share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..analysis.structure import functions_in
from .cleanup import tidy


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


def check_range(option: str, value: int, least: int, greatest: int) -> None:
    if isinstance(value, bool) or not least <= value <= greatest:
        raise ValueError(f"{option} must be from {least} to {greatest}, not {value}")
