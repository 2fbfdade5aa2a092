"""What `xasc import` does with its options."""

import argparse
import io
from dataclasses import replace

from xdsl.printer import Printer

from .. import api
from ..api.importing import SUFFIX_LIST
from ..dialects.diagnostics import InputError, Position
from . import values
from .common import (
    source_of,
    write_whole,
)


def specialised(options: argparse.Namespace) -> str | api.AscendC:
    source = source_of(options.file, options)
    constants = values.by_name("--set", options.set, values.number)
    if isinstance(source, api.AscendC):
        return replace(source, constants=constants)
    if constants:
        raise InputError(Position(source), "--set is for Ascend C; in IR, write an asc.assume")
    return source


def _function_list(source: api.AscendC) -> str:
    """The options that import each vector function."""
    file, lines = source.open(), list[str]()
    for function in file.functions:
        line = (
            f"{function.position.file}:{function.position.line}: --entry {file.entry_of(function)}"
        )
        if parameters := ", ".join(function.template_parameters):
            line += f" --template-args <{parameters}>"
        lines.append(line + " (a __VEC_SCOPE__ block)" * function.is_block)
    return "\n".join(lines)


def import_(options: argparse.Namespace) -> None:
    source = specialised(options)
    if not isinstance(source, api.AscendC):
        raise InputError(Position(options.file), f"import takes a file that ends in {SUFFIX_LIST}")
    if options.entry is None and not options.template_args and options.output is None:
        print(_function_list(source))
        return
    printer = Printer(stream := io.StringIO(), print_debuginfo=options.locations)
    printer.print_op(source.load_one(options.entry))
    if options.output in (None, "-"):
        print(stream.getvalue())
    else:
        write_whole(options.output, f"{stream.getvalue()}\n".encode())
