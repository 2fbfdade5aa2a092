"""A pass that is only a list of other passes."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass


@dataclass(frozen=True)
class Pipeline(ModulePass, ABC):
    @abstractmethod
    def passes(self) -> list[ModulePass]: ...

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for each in self.passes():
            each.apply(ctx, op)


def expand(passes: Iterable[ModulePass]) -> list[ModulePass]:
    """The small passes that `passes` stand for."""
    return [
        small
        for each in passes
        for small in (expand(each.passes()) if isinstance(each, Pipeline) else [each])
    ]
