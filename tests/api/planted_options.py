"""A plug-in for the tests of `tune`, for a kernel that takes `abs` many times over."""

import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from xdsl.passes import ModulePass

from xasc.api import InputError
from xasc.lowering.pipeline import Pipeline
from xasc.passes.base import tunable
from xasc.passes.emitter import replace_op


def bypass(ops):
    for op in ops:
        replace_op(op, [op.operands[0]])


@dataclass(frozen=True)
class DropPass(ModulePass):
    name = "drop"

    count: int = tunable(0, (0, 1, 2, 4, 5, 6))
    cheat: bool = tunable(False)
    """Faster, and wrong."""
    mood: Literal["calm", "merry"] = tunable("calm")

    def apply(self, ctx, op):
        if self.count > 4:
            raise InputError(op, f"count is {self.count}, and there is room for 4")
        bypass([each for each in op.walk() if each.name == "ascv.abs"][: self.count])
        bypass([each for each in op.walk() if each.name == "ascv.exp" and self.cheat])


@dataclass(frozen=True)
class StrategyPass(Pipeline):
    name = "strategy"

    drops: bool = tunable(False)
    how_many: int = DropPass.count
    unused: int = 0

    def passes(self):
        return [DropPass(count=self.how_many)] if self.drops else []


@dataclass(frozen=True)
class TroublePass(ModulePass):
    name = "trouble"

    crash: bool = tunable(False)
    hang: bool = tunable(False)

    def apply(self, ctx, op):
        if self.crash:
            raise KeyError("planted")
        if self.hang:
            Path(f"{os.getpid()}.pid").touch()
            time.sleep(600)
