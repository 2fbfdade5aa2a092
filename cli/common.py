"""What both commands share: exit statuses, and writing a file whole or not at all."""

import argparse
import os
import signal
import sys
import traceback
from collections.abc import Callable, Generator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from ..api.compiling import PassError
from ..api.importing import SUFFIX_LIST, AscendC, is_ascendc
from ..api.replies import WorkerError
from ..dialects.diagnostics import InputError, Position
from . import collect_garbage_rarely as collect_garbage_rarely

EXIT_OK, EXIT_WRONG_KERNEL, EXIT_BAD_INPUT, EXIT_OUR_FAULT = range(4)


def add_plugin_option(parser: argparse.ArgumentParser) -> None:
    summary = "a Python file whose passes -p may name"
    parser.add_argument("--plugin", metavar="F.py", action="append", default=[], help=summary)


def add_source_options(parser: argparse.ArgumentParser) -> None:
    """`--entry`, and how to read Ascend C."""
    parser.add_argument("--entry", metavar="FUNCTION", help="the function, if there are several")
    group = parser.add_argument_group("Ascend C source")
    for flag, name, form, summary in (
        ("--template-args", "template_args", "ARGS", "those of the function, as in 'half, 128'"),
        ("-D", "defines", "NAME[=VALUE]", "define a macro"),
        ("-I", "include_dirs", "FOLDER", "look for includes here"),
        ("--include", "includes", "FILE.h", "read this header first"),
    ):
        # Not a greedy list, which would swallow FILE.
        group.add_argument(flag, dest=name, metavar=form, action="append", default=[], help=summary)


def source_of(path: str, options: argparse.Namespace) -> str | AscendC:
    given = options.template_args, options.defines, options.include_dirs, options.includes
    if is_ascendc(path):
        return AscendC(path, *given)
    if any(given):
        message = f"--template-args, -D, -I and --include are for files that end in {SUFFIX_LIST}"
        raise InputError(Position(path), message)
    return path


@contextmanager
def _writing(name: str) -> Generator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(Position(name), f"can't write it: {error.strerror}") from None


def write_all(files: Mapping[str, bytes]) -> None:
    """No file appears until all are written."""
    partials: dict[str, Path] = {}
    try:
        for name, data in files.items():
            with _writing(name):
                if Path(name).exists() and not Path(name).is_file():  # Such as /dev/null.
                    Path(name).write_bytes(data)
                else:
                    path = Path(os.path.realpath(name))
                    partials[name] = path.with_name(f".{path.name}.{os.getpid()}")
                    partials[name].write_bytes(data)
        for name, partial in partials.items():
            with _writing(name):
                partial.replace(os.path.realpath(name))
    finally:
        for partial in partials.values():
            with suppress(OSError):
                partial.unlink()


def write_whole(name: str, data: bytes) -> None:
    if not name:
        raise InputError(None, "-o needs a file name")
    write_all({name: data})


def exit_status_of(command: Callable[[], int]) -> int:
    try:
        status = command()
        sys.stdout.flush()
    except InputError as error:
        print(error, file=sys.stderr)
        return EXIT_BAD_INPUT
    except WorkerError as error:
        print(f"xasc: error: no result, since {error}", file=sys.stderr)
        return EXIT_OUR_FAULT
    except KeyboardInterrupt:
        print("xasc: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_OK
    except Exception as error:
        if os.environ.get("XASC_TRACEBACK"):
            traceback.print_exc()
        cause = error if isinstance(error, PassError) else f"{type(error).__name__}: {error}"
        print(
            f"xasc: internal error: {cause}\n"
            "This is a fault in xasc or in a pass, not in your file. XASC_TRACEBACK=1 shows where.",
            file=sys.stderr,
        )
        return EXIT_OUR_FAULT
    return status
