"""Passes from a user's Python file."""

import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import TypeAlias

from xdsl.passes import ModulePass

from ..dialects.diagnostics import InputError, Position
from ..frontend.mlir import installed_plugins
from .user_code import beside, guarded

PLUGIN_PREFIX = "xasc_plugin:"
PassTable: TypeAlias = Mapping[str, Callable[[], type[ModulePass]]]


def _passes_in(path: Path) -> list[type[ModulePass]]:
    # A real module, since xDSL looks the types of a pass's options up in it.
    name = PLUGIN_PREFIX + str(path.resolve()).replace(".", ":")  # A dot would mean a package.
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    with beside(path):
        guarded(path, lambda: exec(compile(path.read_bytes(), str(path), "exec"), vars(module)))
    classes = (each for each in vars(module).values() if isinstance(each, type))
    return [
        each
        for each in classes
        if issubclass(each, ModulePass) and each.__module__ == name and "name" in vars(each)
    ]


def with_plugins(paths: Iterable[str | Path]) -> PassTable:
    """The installed passes, and those that these files define."""
    table = dict(installed_plugins().all_passes)
    for path in map(Path, paths):
        if not (found := _passes_in(path)):
            raise InputError(Position(str(path)), "it defines no ModulePass with a name")
        for each in found:
            if each.name in table:
                raise InputError(Position(str(path)), f"there is a pass {each.name} already")
            table[each.name] = lambda each=each: each
    return table
