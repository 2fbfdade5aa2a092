"""`xasc-opt`: `xdsl-opt` with source locations, short errors and no half-written output."""

import argparse
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version
from inspect import signature
from io import BytesIO
from pathlib import Path
from typing import ClassVar, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import PassPipeline
from xdsl.utils.arg_spec import parse_spec
from xdsl.utils.exceptions import ArgSpecParseError, ShrinkException
from xdsl.utils.target import Target
from xdsl.xdsl_opt_main import xDSLOptMain

from ..api.compiling import apply_pass, check_options, parse_passes, with_checks
from ..api.importing import AscendC, is_ascendc
from ..api.plugins import with_plugins
from ..dialects.diagnostics import InputError, Position
from ..frontend.mlir import installed_plugins, read_file, read_stream, verify
from ..frontend.parser import first_line, parse
from ..frontend.stock_ops import completed
from .common import (
    EXIT_OK,
    EXIT_WRONG_KERNEL,
    add_plugin_option,
    add_source_options,
    exit_status_of,
    source_of,
    write_whole,
)

_SPLIT_MARKER = "// -----"


class OptMain(xDSLOptMain):
    version_format: ClassVar[str] = f"xasc-opt {version('xasc')}, on xDSL {{xdsl_version}}"

    def register_all_arguments(self, arg_parser: argparse.ArgumentParser) -> None:
        super().register_all_arguments(arg_parser)
        add_plugin_option(arg_parser)
        add_source_options(arg_parser)
        arg_parser.add_argument(
            "--print-pipeline",
            action="store_true",
            help="Print the small passes that -p stands for, as a pipeline, and read no input",
        )

    def register_all_dialects(self) -> None:
        for name, factory in completed(installed_plugins().all_dialects).items():
            self.ctx.register_dialect(name, factory)

    def setup_pipeline(self) -> None:
        spec = parse_spec(self.args.target)
        if not signature(factory := self.available_targets[spec.name]).parameters:
            check_options(cast(Callable[[], type[Target]], factory)(), spec)
        available = {**self.available_passes, **with_plugins(self.args.plugin)}
        self.pipeline = PassPipeline(tuple(parse_passes(self.args.passes, available)))

    def apply_passes(self, prog: ModuleOp) -> None:
        if not self.args.disable_verify:
            verify(prog)
        for position, (each, check) in enumerate(with_checks(self.pipeline.passes), start=1):
            start = time.perf_counter()
            apply_pass(self.ctx, prog, each, check and not self.args.disable_verify)
            if self.args.time_passes:
                print(f"Pass {each.name} took {time.perf_counter() - start} seconds")
            if self.args.print_between_passes and position < len(self.pipeline.passes):
                print(f"IR after {each.name}:\n{prog}\n\n\n")

    def _chunks(self, text: str) -> Iterator[tuple[str, int]]:
        line = 1
        for chunk in text.split(_SPLIT_MARKER) if self.args.split_input_file else [text]:
            yield chunk, line
            line += chunk.count("\n") or chunk.count("\r")

    def _parse(self, text: str, name: str, line: int) -> ModuleOp:
        if isinstance(source := source_of(name, self.args), AscendC):
            return source.load(self.args.entry)
        if self.args.entry is not None:
            message = "--entry is for Ascend C; to write one function, use ascendc{entry=...}"
            raise InputError(Position(name), message)
        frontend = self.args.frontend or Path(name).suffix.removeprefix(".")
        if frontend == "mlir" or (
            not self.args.frontend and frontend not in self.available_frontends
        ):
            return parse(self.ctx, text, name, line, not self.args.no_implicit_module)
        try:
            module = self.parse_chunk(BytesIO(text.encode()), frontend)
        except Exception as error:  # Other packages' frontends raise what they like.
            raise InputError(Position(name), first_line(error)) from None
        return module or ModuleOp([])

    def _process(self, text: str, name: str, line: int) -> str:
        """The output for one chunk. The diagnostics flags put an expected error in its place."""
        expected = self.args.parsing_diagnostics
        try:
            module = self._parse(text, name, line)
            expected = self.args.verify_diagnostics
            self.apply_passes(module)
            try:
                return self.output_resulting_program(module)
            except InputError:
                raise
            except Exception as error:  # As may their targets.
                raise InputError(
                    module, f"can't emit {self.args.target}: {first_line(error)}"
                ) from None
        except InputError as error:
            if not expected:
                raise
            return f"{error}\n"

    def execute(self) -> int:
        if self.args.print_pipeline:
            print(",".join(str(each.spec(include_default=True)) for each in self.pipeline.passes))
            return EXIT_OK
        if self.args.input_file in (None, "-"):
            name, text = "<stdin>", read_stream(sys.stdin.buffer, "<stdin>")
        else:
            name = self.args.input_file
            text = "" if is_ascendc(name) else read_file(name)  # The importer reads its own.
        try:
            outputs = [self._process(chunk, name, line) for chunk, line in self._chunks(text)]
        except ShrinkException:
            print("Success, can shrink")
            return EXIT_OK
        output = f"{_SPLIT_MARKER}\n".join(outputs)
        if self.args.output_file in (None, "-"):
            sys.stdout.write(output)
        else:
            write_whole(self.args.output_file, output.encode())
        if self.args.shrink:
            print("Failure, can't shrink")
            return EXIT_WRONG_KERNEL
        return EXIT_OK


def main(arguments: Sequence[str] | None = None) -> int:
    def command() -> int:
        try:
            tool = OptMain("Run passes over a kernel, and print the result.", arguments)
        except ArgSpecParseError:
            raise InputError(None, "can't read the value of -t or -f") from None
        return tool.execute()

    return exit_status_of(command)
