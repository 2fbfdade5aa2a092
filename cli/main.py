"""`xasc run`, `xasc check`, `xasc lint` and `xasc import`."""

import argparse
import io
import sys
import zipfile
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from typing import Any, NoReturn

import numpy as np
from xdsl.passes import ModulePass
from xdsl.printer import Printer

from .. import api
from ..api.compiling import parse_passes
from ..api.importing import SUFFIX_LIST
from ..api.inputs import Params
from ..api.plugins import with_plugins
from ..dialects.diagnostics import InputError, Position
from . import render, values
from .common import (
    EXIT_OK,
    EXIT_WRONG_KERNEL,
    add_plugin_option,
    add_source_options,
    exit_status_of,
    source_of,
    write_whole,
)

_SECONDS_BEFORE_PROGRESS = 0.5


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(None, f"{message}; see {self.prog} --help")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="xasc", description="Run, check, lint and import kernels for Ascend NPUs."
    )
    parser.add_argument("--version", action="version", version=f"xasc {version('xasc')}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, action: Any, summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(action=action)
        sub.add_argument("file", metavar="FILE", help="a .mlir file, or Ascend C source")
        sub.add_argument(
            "-p",
            "--passes",
            metavar="PIPELINE",
            action="append",
            default=[],
            help="passes to run first, such as asc-compile",
        )
        add_plugin_option(sub)
        add_source_options(sub)
        return sub

    def repeated(sub: argparse.ArgumentParser, flag: str, form: str, summary: str) -> None:
        sub.add_argument(flag, metavar=form, action="append", default=[], help=summary)

    run = command("run", _run, "Run a kernel in the interpreter.")
    check = command(
        "check", _check, "Check a kernel against its oracle, or against itself uncompiled."
    )
    lint = command("lint", _lint, "Find what would be slow or would crash on the chip.")
    for sub in (run, check):
        repeated(
            sub, "--arg", "NAME=VALUE", "an argument, by name or position: a number or a .npy file"
        )
        repeated(sub, "--shape", "NAME=AxB", "the shape of a dynamic buffer that has no array")
        sub.add_argument("--engine", choices=["reference"], default="reference")
    run.add_argument("-o", "--output", metavar="OUT.npz", help="save results and buffer arguments")
    run.add_argument(
        "--no-sanitize", action="store_true", help="ignore poison and missing barriers"
    )
    repeated(
        check, "--sweep", "NAME=1..256|NAME=1,7,64", "values of a parameter; several form a product"
    )
    repeated(check, "--set", "NAME=VALUE", "one value of a parameter")
    check.add_argument("--oracle", metavar="F.py", help="default: the .py file beside FILE")
    check.add_argument(
        "--no-oracle", action="store_true", help="compare with the uncompiled file even so"
    )
    check.add_argument(
        "--each-pass", action="store_true", help="name the pass that breaks the kernel"
    )
    check.add_argument("--seed", type=int, default=0, help="for the random inputs (default: 0)")
    check.add_argument("--rtol", type=float, help="replace the derived relative tolerance")
    check.add_argument("--atol", type=float, help="replace the derived absolute tolerance")
    for sub in (check, lint):
        sub.add_argument("--json", action="store_true", help="print the report as JSON")
    summary = "Print an Ascend C vector function as IR, or list those of a file."
    importer = commands.add_parser("import", help=summary, description=summary)
    importer.set_defaults(action=_import)
    importer.add_argument("file", metavar="FILE", help="Ascend C source")
    importer.add_argument("-o", "--output", metavar="OUT.mlir", help="default: standard output")
    importer.add_argument("--locations", action="store_true", help="print the C++ line of each op")
    add_source_options(importer)
    return parser


def _pipeline(options: argparse.Namespace) -> list[ModulePass]:
    if len(options.passes) > 1:
        raise InputError(None, "give -p once, with commas between the passes")
    return parse_passes("".join(options.passes), with_plugins(options.plugin))


def _npz(arrays: dict[str, Any]) -> bytes:
    # np.savez takes names as keywords, so it can't save a buffer called `file`.
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.lib.format.write_array(member, array)
    return stream.getvalue()


def _run(options: argparse.Namespace) -> bool:
    shapes = values.by_name("--shape", options.shape, values.shape)
    if not all(isinstance(extent, int) for shape in shapes.values() for extent in shape):
        raise InputError(None, "--shape takes numbers here, as in 64x256")
    result = api.run(
        source_of(options.file, options),
        _pipeline(options),
        values.by_name("--arg", options.arg, values.argument),
        shapes={name: list(map(int, shape)) for name, shape in shapes.items()},
        entry=options.entry,
        sanitize=not options.no_sanitize,
    )
    render.print_diagnostics([*result.remarks, *result.findings])
    if result.ok and options.output is not None:
        write_whole(options.output, _npz(result.outputs))
    elif result.ok:
        print(render.run_text(result))
    return result.ok


def _progress(cases: Sequence[Params]) -> Iterable[Params]:
    if not sys.stderr.isatty():
        return cases
    from tqdm import tqdm

    return tqdm(cases, unit="case", leave=False, delay=_SECONDS_BEFORE_PROGRESS)


def _check(options: argparse.Namespace) -> bool:
    sweep = values.by_name("--sweep", options.sweep, values.sweep)
    fixed = values.by_name("--set", options.set, lambda text: [values.parameter(text)])
    if both := sorted(sweep.keys() & fixed.keys()):
        raise InputError(None, f"{both[0]} is both set and swept")
    report = api.check(
        source_of(options.file, options),
        _pipeline(options),
        sweep | fixed,
        oracle=False if options.no_oracle else options.oracle,
        arguments=values.by_name("--arg", options.arg, values.argument),
        shapes=values.by_name("--shape", options.shape, values.shape),
        entry=options.entry,
        seed=options.seed,
        each_pass=options.each_pass,
        rtol=options.rtol,
        atol=options.atol,
        progress=_progress,
    )
    render.print_diagnostics(report.remarks)
    render.print_failures(report)
    if options.json:
        render.print_json(render.check_json(report))
    else:
        print(render.check_text(report, options.each_pass))
    return report.ok


def _lint(options: argparse.Namespace) -> bool:
    report = api.lint(source_of(options.file, options), _pipeline(options), options.entry)
    render.print_diagnostics(report.remarks)
    if options.json:
        render.print_json({"findings": list(map(render.finding_json, report.findings))})
    else:
        render.print_diagnostics(report.findings)
        errors = sum(finding.severity == "error" for finding in report.findings)
        print(f"errors: {errors}, warnings: {len(report.findings) - errors}")
    return report.ok


def _import(options: argparse.Namespace) -> bool:
    source = source_of(options.file, options)
    if not isinstance(source, api.AscendC):
        raise InputError(Position(options.file), f"import takes a file that ends in {SUFFIX_LIST}")
    if options.entry is None and not options.template_args and options.output is None:
        print(render.function_list(source.open()))
        return True
    printer = Printer(stream := io.StringIO(), print_debuginfo=options.locations)
    printer.print_op(source.load_one(options.entry))
    if options.output in (None, "-"):
        print(stream.getvalue())
    else:
        write_whole(options.output, f"{stream.getvalue()}\n".encode())
    return True


def main(arguments: Sequence[str] | None = None) -> int:
    def command() -> int:
        options = _parser().parse_args(arguments)
        return EXIT_OK if options.action(options) else EXIT_WRONG_KERNEL

    return exit_status_of(command)
