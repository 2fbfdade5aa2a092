"""Running a user's Python file: an oracle, or one with passes."""

import sys
import traceback
from collections.abc import Callable, Generator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TypeVar

from ..dialects.diagnostics import InputError, Position

T = TypeVar("T")


def guarded(path: Path, call: Callable[[], T]) -> T:
    """Turn a failure of the user's code into an error at its line. Its prints go to stderr."""
    try:
        with redirect_stdout(sys.stderr):
            return call()
    except InputError:
        raise
    except SyntaxError as error:
        line, message = error.lineno or 0, f"SyntaxError: {error.msg}"
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno or 0 for frame in frames if frame.filename == str(path)]
        line, message = lines[-1] if lines else 0, f"{type(error).__name__}: {error}"
    raise InputError(Position(str(path), line, 1), message) from None


@contextmanager
def beside(path: Path) -> Generator[None]:
    """As for a script, so that such files can share a module beside them."""
    if not path.is_file():
        raise InputError(Position(str(path)), "can't read it: no such file")
    search_path = sys.path
    sys.path = [str(path.resolve().parent), *search_path]
    try:
        yield
    finally:
        sys.path = search_path
