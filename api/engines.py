"""Choosing what runs a kernel: the interpreter's engines, or the emulator."""

from typing import Literal, get_args

from xdsl.dialects import func

from ..dialects.diagnostics import InputError
from ..interpreter.engine import Engine
from ..interpreter.plans import EngineName

AnyEngineName = EngineName | Literal["qemu"]


def engine_of(function: func.FuncOp, engine: AnyEngineName, sanitize: bool = True) -> Engine:
    if engine == "qemu":
        from .emulating import Emulator  # Other runs start sooner without the writers of C.

        return Emulator(function, sanitize)
    if engine not in get_args(EngineName):
        raise InputError(None, f"the engine is auto, reference, native or qemu, not {engine!r}")
    return Engine(function, sanitize, engine)
