"""The cross compiler and the emulator, as Debian packages them."""

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from ...dialects.diagnostics import InputError

GCC, QEMU, MCA = "aarch64-linux-gnu-gcc", "qemu-aarch64", "llvm-mca-22"
_PACKAGES = {GCC: "gcc-aarch64-linux-gnu", QEMU: "qemu-user", MCA: "llvm-22"}
_LIBC_PACKAGE = "libc6-dev-arm64-cross"

OPTIONS_IN_SOURCE = ("fp-contract=off", "no-strict-aliasing", "no-schedule-insns")
"""The C asks GCC for these itself. A product is rounded before it is added, a buffer may be read as
any type, and loads stay where they are: GCC 12 would hoist them until accumulators spill."""
CHIP_FLAGS = ("-O2", "-mcpu=a64fx", "-msve-vector-bits=512")
"""With the length known, a constant offset becomes part of its load."""
FLAGS = (*CHIP_FLAGS, *(f"-f{each}" for each in OPTIONS_IN_SOURCE))
OPENMP = "-fopenmp"


def _missing(what: str, package: str) -> InputError:
    return InputError(None, f"{what} is not installed; it is in Debian's package {package}")


def find_tool(name: str) -> str:
    if (path := shutil.which(name)) is None:
        raise _missing(name, _PACKAGES[name])
    return path


def has_libc() -> bool:
    """GCC prints the bare name of a file that it can't find."""
    found = subprocess.check_output([find_tool(GCC), "-print-file-name=libc.a"], text=True)
    return Path(found.strip()).is_absolute()


def _gcc(text: str, arguments: Sequence[str]) -> str:
    """GCC calls the text `<stdin>`."""
    command = [find_tool(GCC), "-x", "c", "-", *arguments]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    if done.returncode == 0:
        return done.stdout
    if not has_libc():
        raise _missing("the C library for AArch64", _LIBC_PACKAGE)
    causes = [line for line in done.stderr.splitlines() if "error" in line]
    raise InputError(None, f"{GCC} failed: {next(iter(causes), done.stderr.strip())}")


def compile_to_assembly(text: str, extra: Sequence[str] = (), flags: Sequence[str] = FLAGS) -> str:
    return _gcc(text, [*flags, *extra, "-S", "-o", "-"])


def compile_to_program(text: str, program: Path, extra: Sequence[str] = ()) -> None:
    """It is static, so the emulator needs no libraries."""
    _gcc(text, [*FLAGS, *extra, "-static", "-o", str(program), "-lm"])


def emulator_command(program: Path) -> list[str]:
    return [find_tool(QEMU), "-cpu", "a64fx", str(program)]
