"""`-t sve-c`: a module of `sve` ops as C11 on `arm_sve.h`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation
from xdsl.utils.target import Target

from ...dialects import sve
from ...dialects.diagnostics import InputError, Position
from ...targets.a64fx import A64FX
from ..c_code import comment
from ..c_functions import chosen_functions
from .c_function import LOOP_MARK, FunctionCode, FunctionWriter
from .c_names import helpers_for
from .c_program import CFile, Program, check_strides_are_used
from .c_timing import timing_main
from .toolchain import CHIP_FLAGS, GCC, OPENMP, OPTIONS_IN_SOURCE

_SETTINGS = f"""\
#ifdef __FAST_MATH__
#error "This code relies on infinities, NaN and the order of its sums; drop -ffast-math."
#endif
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize({", ".join(f'"{each}"' for each in OPTIONS_IN_SOURCE)})
#else
#pragma STDC FP_CONTRACT OFF
#endif"""
_HEADERS = ("arm_sve.h", "stdbool.h", "stdint.h", "stdlib.h")


@dataclass(frozen=True)
class CSource:
    text: str
    loop_lines: Mapping[Operation, range]
    """For each `scf.for` of the module that does anything, its lines from `for` to `}`, from 1."""
    extra_flags: tuple[str, ...]
    """What it needs beyond `toolchain.FLAGS`."""


def _without_marks(text: str, loops: list[list[Operation]]) -> tuple[str, dict[Operation, range]]:
    """`loops` are those of each function in turn."""
    lines, found, functions = list[str](), dict[Operation, range](), iter(loops)
    own, opened = list[Operation](), list[tuple[str, Operation, int]]()
    for line in text.splitlines():
        indent, mark, number = line.partition(LOOP_MARK)
        if mark and not indent.strip():
            opened.append((f"{indent}}}", own[int(number)], len(lines) + 1))
            continue
        lines.append(line)
        if line.startswith("int ") and not line.startswith("int main("):
            own = next(functions)
        elif opened and line == opened[-1][0]:
            _, loop, first = opened.pop()
            found[loop] = range(first + ("#pragma" in lines[first - 1]), len(lines) + 1)
    return "\n".join(lines) + "\n", found


class Unit:
    """The functions of one file, written from a copy of the module."""

    def __init__(self, module: ModuleOp, entry: str | None = None, name: str | None = None):
        """`name` replaces that of the function."""
        copy, self.file = module.clone(), CFile()
        self.originals = dict(zip(copy.walk(), module.walk(), strict=True))
        functions = chosen_functions(copy, entry)
        if sve.CHIP_ATTR not in copy.attributes:
            copy.attributes[sve.CHIP_ATTR] = StringAttr(A64FX.name)
            for each in functions:
                check_strides_are_used(each)
        self.programs = [Program(each, self.file, name) for each in functions]
        self.codes: list[FunctionCode] = [FunctionWriter(each).write() for each in self.programs]
        self.extra_flags = (OPENMP,) * any(each.has_threads for each in self.programs)

    def source(self, main: str = "", usage: tuple[str, ...] = ()) -> CSource:
        first = self.programs[0]
        origin, stem = PurePath(Position.of(first.function).file).name, first.name
        ending = f"{stem}.c -o {stem} -lm" if main else f"-c {stem}.c"
        header = [
            *comment(f"C11 for the A64FX and its 512-bit vectors, written by xasc from {origin}."),
            *comment(f"Build: {' '.join((GCC, *CHIP_FLAGS, *self.extra_flags, ending))}"),
            *comment(f"For Clang, add -f{OPTIONS_IN_SOURCE[1]}."),
            *(line for each in usage for line in comment(each)),
        ]
        functions = [each.text for each in self.codes]
        parts = [
            "\n".join(header),
            "#define _DEFAULT_SOURCE 1  // For POSIX's clock." * bool(main),
            _SETTINGS,
            "\n".join(f"#include <{name}>" for name in _HEADERS),
            *helpers_for("\n".join([*functions, main])),
            *(definition for _, definition in self.file.tables.values()),
            *functions,
            main,
        ]
        loops = [[self.originals[loop] for loop in each.loops] for each in self.codes]
        return CSource(*_without_marks("\n\n".join(filter(None, parts)), loops), self.extra_flags)


def c_source(module: ModuleOp, entry: str | None = None, main: bool = False) -> CSource:
    """All functions, or only `entry`. With `main`, the file is a program that times one."""
    unit = Unit(module, entry)
    if not main:
        return unit.source()
    if len(unit.programs) > 1:
        message = "main can run one function; choose it with sve-c{entry=...}"
        raise InputError(unit.programs[1].function, message)
    text, usage = timing_main(unit.programs[0])
    return unit.source(text, (f"Run:   {usage}",))


def sve_c(module: ModuleOp, entry: str | None = None, main: bool = False) -> str:
    return c_source(module, entry, main).text


@dataclass(frozen=True)
class SveCTarget(Target):
    name = "sve-c"

    main: bool = False
    entry: str | None = None

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        output.write(sve_c(module, self.entry, self.main))
