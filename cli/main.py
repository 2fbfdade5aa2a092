"""The options of `xasc` and its commands."""

import argparse
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from typing import NoReturn

from ..dialects.diagnostics import InputError
from .common import (
    EXIT_OK,
    EXIT_WRONG_KERNEL,
    add_plugin_option,
    add_source_options,
    exit_status_of,
)
from .importing import import_


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(None, f"{message}; see {self.prog} --help")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="xasc",
        description="Run, check, lint, profile, compare, tune and import kernels for Ascend NPUs "
        "and the A64FX.",
    )
    parser.add_argument("--version", action="version", version=f"xasc {version('xasc')}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(
        name: str, summary: str, passes: str = "passes to run first, such as asc-compile"
    ) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.add_argument("file", metavar="FILE", help="a .mlir file, or Ascend C source")
        sub.add_argument(
            "-p",
            "--passes",
            metavar="PIPELINE",
            action="append",
            default=[],
            help=passes,
        )
        add_plugin_option(sub)
        add_source_options(sub)
        return sub

    def repeated(sub: argparse.ArgumentParser, flag: str, form: str, summary: str) -> None:
        sub.add_argument(flag, metavar=form, action="append", default=[], help=summary)

    run = command("run", "Run a kernel in the interpreter.")
    check = command("check", "Check a kernel against its oracle, or against itself uncompiled.")
    lint = command("lint", "Find what would be slow or would crash on the chip.")
    profile = command("profile", "Model a kernel's time on the chip, and say what bounds it.")
    compare = command(
        "compare",
        "Check several pipelines, and compare their modelled times.",
        "a pipeline to compare; give -p once for each",
    )
    tune = command(
        "tune",
        "Search a pipeline's options for the least modelled time, and check the winner.",
        "the pipeline to tune (default: asc-compile); the options that it gives stay fixed",
    )
    for sub in (run, check, profile, compare, tune):
        repeated(
            sub, "--arg", "NAME=VALUE", "an argument, by name or position: a number or a .npy file"
        )
        repeated(sub, "--shape", "NAME=AxB", "the shape of a dynamic buffer that has no array")
    for sub in (run, check):
        sub.add_argument(
            "--engine",
            choices=["auto", "reference", "native", "qemu"],
            help="for vector functions, and say which ran each (default: auto, silently); "
            "qemu runs the C for the A64FX in an emulator",
        )
    run.add_argument("-o", "--output", metavar="OUT.npz", help="save results and buffer arguments")
    run.add_argument(
        "--no-sanitize", action="store_true", help="ignore poison and missing barriers"
    )
    for sub in (check, profile, compare, tune):
        repeated(sub, "--set", "NAME=VALUE", "one value of a parameter")
        sub.add_argument("--oracle", metavar="F.py", help="default: the .py file beside FILE")
        sub.add_argument("--no-oracle", action="store_true", help="ignore the oracle beside FILE")
    for sub in (check, compare):
        form = "NAME=1..256|NAME=1,7,64"
        repeated(sub, "--sweep", form, "values of a parameter; several form a product")
    for sub in (check, compare, tune):
        seeded = "the search and the inputs" if sub is tune else "the random inputs"
        sub.add_argument("--seed", type=int, default=0, help=f"for {seeded} (default: 0)")
        sub.add_argument("--rtol", type=float, help="replace the derived relative tolerance")
        sub.add_argument("--atol", type=float, help="replace the derived absolute tolerance")
    check.add_argument(
        "--each-pass", action="store_true", help="name the pass that breaks the kernel"
    )
    for sub in (compare, tune):
        checks = sub.add_mutually_exclusive_group()
        checks.add_argument(
            "--check",
            metavar="NAME=VALUES",
            action="append",
            default=[],
            help="check at these values in place of the timed ones, as in n=1..9 or n=1,7,64",
        )
        checks.add_argument("--no-check", action="store_true", help="only time the pipelines")
    tune.add_argument("--budget", type=int, metavar="N", help="kernels to time (default: 16 to 50)")
    tune.add_argument("--seconds", type=float, metavar="S", help="end the search after this long")
    run.add_argument("--jobs", type=int, default=1, metavar="N", help="processes (default: 1)")
    for sub in (check, compare, tune):
        where, jobs = sub.add_mutually_exclusive_group(), "CPUs, up to 8" if sub is tune else 1
        where.add_argument("--jobs", type=int, metavar="N", help=f"processes (default: {jobs})")
        where.add_argument("--scheduler", metavar="ADDRESS", help="work on this Dask cluster")
    profile.add_argument("--trace", metavar="T.json", help="write a trace that Perfetto opens")
    for sub in (profile, compare):
        sub.add_argument("--html", metavar="R.html", help="write the report as one offline page")
    for sub in (check, lint, profile, compare, tune):
        sub.add_argument("--json", action="store_true", help="print the report as JSON")
    summary = "Print an Ascend C vector function as IR, or list those of a file."
    importer = commands.add_parser("import", help=summary, description=summary)
    importer.add_argument("file", metavar="FILE", help="Ascend C source")
    importer.add_argument("-o", "--output", metavar="OUT.mlir", help="default: standard output")
    importer.add_argument("--locations", action="store_true", help="print the C++ line of each op")
    add_source_options(importer)
    for sub in (lint, importer):
        repeated(
            sub, "--set", "NAME=VALUE", "of Ascend C: take a scalar parameter as this constant"
        )
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    def command() -> int:
        options = _parser().parse_args(arguments)
        if options.command == "import":
            import_(options)
            return EXIT_OK
        # Only these commands wait for NumPy and isl to load, and only three for the timing model.
        timed = {"profile": ".timed", "compare": ".timed", "tune": ".tuning"}
        module = import_module(timed.get(options.command, ".kernels"), __package__)
        action = getattr(module, options.command)
        return EXIT_OK if action(options) else EXIT_WRONG_KERNEL

    return exit_status_of(command)
