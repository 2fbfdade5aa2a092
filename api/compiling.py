"""Loading a program and running passes over it."""

import difflib
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal, TypeAlias, cast, get_args, get_origin, get_type_hints

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec, parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError, DiagnosticException, ShrinkException
from xdsl.utils.target import Target

from ..dialects.diagnostics import Diagnostic, InputError, collect_remarks
from ..frontend.mlir import entry_function, installed_plugins, load_module, new_context, verify
from ..frontend.parser import first_line
from ..lowering.pipeline import expand
from .importing import AscendC, is_ascendc

Source: TypeAlias = str | Path | AscendC | ModuleOp
"""The path of a `.mlir` or an Ascend C file, or a module, which is never changed."""

Passes: TypeAlias = str | Sequence[ModulePass | str]
"""A pipeline as `-p` takes it, or a list of such and of pass objects."""


class PassError(Exception):
    """A pass made invalid IR of valid IR: a fault of the pass, not of its input."""


def check_options(pass_type: type[ModulePass] | type[Target], spec: ArgSpec) -> None:
    options = [option.name for option in fields(pass_type) if option.init]
    for option, values in spec.normalize_parameter_names().parameters.items():
        if option not in options:
            choices = f"it has {', '.join(options)}" if options else "it has none"
            raise InputError(None, f"{spec.name} has no option {option}; {choices}")
        if pass_type.__module__.startswith("xdsl."):
            continue
        expected = get_type_hints(pass_type)[option]
        expected = str if expected == str | None else bool if expected == bool | None else expected
        if get_origin(expected) is Literal:
            fits, wanted = (
                values[:1] == values and set(values) <= set(get_args(expected)),
                "one of " + ", ".join(get_args(expected)),
            )
        else:
            fits = [type(value) for value in values] == [expected]
            wanted = {bool: "true or false", int: "an integer", str: "a name"}.get(expected, "")
        if wanted and not (fits and values):
            given = ",".join(map(str, values)) or "nothing"
            raise InputError(None, f"option {option} of {spec.name} takes {wanted}, not {given}")


def parse_passes(
    passes: Passes, available: Mapping[str, Callable[[], type[ModulePass]]] | None = None
) -> list[ModulePass]:
    """The small passes of a pipeline, with `asc-compile` spelt out."""
    if not isinstance(passes, str):
        parts = (parse_passes(p, available) if isinstance(p, str) else [p] for p in passes or ())
        return expand(each for part in parts for each in part)
    return expand(each for each, _ in read_pipeline(passes, available))


def read_pipeline(
    passes: str, available: Mapping[str, Callable[[], type[ModulePass]]] | None = None
) -> list[tuple[ModulePass, set[str]]]:
    """The passes as they are written, each with the names of the options that it is given."""
    available = installed_plugins().all_passes if available is None else available
    try:
        specs = list(parse_pipeline(passes.strip()))
    except ArgSpecParseError as error:
        cause = str(error).strip().splitlines()[-1].strip()
        raise InputError(
            None, f"can't read the pipeline {passes!r}: {cause}; write a{{x=1 y=2}},b"
        ) from None
    except ValueError as error:
        raise InputError(None, f"can't read the pipeline: {first_line(error)}") from None
    result: list[tuple[ModulePass, set[str]]] = []
    for spec in specs:
        if spec.name not in available:
            close = difflib.get_close_matches(spec.name, available, n=1)
            ours = ", ".join(name for name in available if name.startswith("asc-"))
            hint = f"did you mean {close[0]}?" if close else f"ours are {ours}"
            raise InputError(None, f"unknown pass {spec.name}; {hint}")
        pass_type = available[spec.name]()
        check_options(pass_type, spec)
        try:
            expand([each := pass_type.from_spec(spec)])  # Its small passes check their options.
        except ValueError as error:
            raise InputError(None, f"{spec.name}: {first_line(error)}") from None
        result.append((each, set(spec.normalize_parameter_names().parameters)))
    return result


def _own_line(each: ModulePass, error: Exception) -> str:
    """The last line of the pass's own file on the way to the error."""
    frames = traceback.walk_tb(error.__traceback__)
    own = [(f, line) for f, line in frames if f.f_globals["__name__"] == type(each).__module__]
    return f" at {own[-1][0].f_code.co_filename}:{own[-1][1]}" if own else ""


def apply_pass(context: Context, module: ModuleOp, each: ModulePass, check: bool = True) -> None:
    try:
        each.apply(context, module)
    except (InputError, ShrinkException):
        raise
    except Exception as error:
        if isinstance(error, DiagnosticException) or type(each).__module__.startswith("xdsl."):
            raise InputError(module, f"{each.name} failed: {first_line(error)}") from None
        if not type(each).__module__.startswith("xasc."):
            raise PassError(f"{each.name} failed{_own_line(each, error)}: {error!r}") from error
        raise
    try:
        if check:
            verify(module)
    except InputError as error:
        raise PassError(f"{each.name} made invalid IR: {error}") from None


def with_checks(passes: Sequence[ModulePass]) -> list[tuple[ModulePass, bool]]:
    """Each pass, and whether to verify its result. Between two of ours, that is only slow."""
    ours = [type(each).__module__.startswith("xasc.") for each in passes]
    return [(each, ours[i : i + 2] != [True, True]) for i, each in enumerate(passes)]


def load(source: Source, entry: str | None = None) -> ModuleOp:
    """Of Ascend C, only the function `entry` is imported; with none, all are."""
    if isinstance(source, ModuleOp):
        verify(module := source.clone())
        return module
    if isinstance(source, AscendC):
        return source.load(entry)
    return AscendC(source).load(entry) if is_ascendc(source) else load_module(source)


def load_entry(source: Source, entry: str | None) -> func.FuncOp:
    """The one function to run, within its module."""
    if isinstance(source, str | Path) and is_ascendc(source):
        source = AscendC(source)
    if isinstance(source, AscendC):
        return entry_function(source.load_one(entry))
    return entry_function(load(source), entry)


def module_around(function: func.FuncOp) -> ModuleOp:
    return cast(ModuleOp, function.get_toplevel_object())


@dataclass(frozen=True)
class Compiled:
    module: ModuleOp
    remarks: list[Diagnostic]

    def __str__(self) -> str:
        return str(self.module)


def compile(source: Source, passes: Passes = "asc-compile") -> Compiled:
    pipeline = parse_passes(passes)
    return run_passes(load(source), pipeline)


def run_passes(module: ModuleOp, pipeline: Sequence[ModulePass]) -> Compiled:
    """For a module that is verified already, and that the caller gives up."""
    context = new_context()
    with collect_remarks() as remarks:
        for each, check in with_checks(pipeline):
            apply_pass(context, module, each, check)
    return Compiled(module, remarks)
