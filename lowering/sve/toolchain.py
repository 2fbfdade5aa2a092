"""The cross compiler and the emulator, as Debian packages them."""

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from ...dialects.diagnostics import InputError

GCC, QEMU, MCA = "aarch64-linux-gnu-gcc", "qemu-aarch64", "llvm-mca-22"
_LIBC = "the C library for AArch64"
_PACKAGES = {
    GCC: "gcc-aarch64-linux-gnu",
    _LIBC: "libc6-dev-arm64-cross",
    QEMU: "qemu-user",
    MCA: "llvm-22",
}

OPTIONS_IN_SOURCE = ("fp-contract=off", "no-strict-aliasing", "no-schedule-insns")
"""The C asks GCC for these itself. A product is rounded before it is added, a buffer may be read as
any type, and loads stay where they are: GCC 12 would hoist them until accumulators spill."""
CHIP_FLAGS = ("-O2", "-mcpu=a64fx", "-msve-vector-bits=512")
"""With the length known, a constant offset becomes part of its load."""
FLAGS = (*CHIP_FLAGS, *(f"-f{each}" for each in OPTIONS_IN_SOURCE))
OPENMP = "-fopenmp"


def _missing(names: Sequence[str]) -> InputError:
    *others, last = names
    packages = " ".join(_PACKAGES[each] for each in names)
    if not others:
        return InputError(None, f"{last} is not installed; it is in Debian's package {packages}")
    listed = f"{', '.join(others)} and {last}"
    return InputError(None, f"{listed} are not installed; they are in Debian's packages {packages}")


def require_tools(*others: str) -> None:
    """GCC, its C library and these. One error names all that are missing."""
    if missing := [each for each in (GCC, *others) if shutil.which(each) is None]:
        if GCC in missing or not has_libc():
            missing.append(_LIBC)
        raise _missing(missing)


def find_tool(name: str) -> str:
    if (path := shutil.which(name)) is None:
        raise _missing([name])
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
        raise _missing([_LIBC])
    causes = [line for line in done.stderr.splitlines() if "error" in line]
    raise InputError(None, f"{GCC} failed: {next(iter(causes), done.stderr.strip())}")


def compile_to_assembly(text: str, extra: Sequence[str] = (), flags: Sequence[str] = FLAGS) -> str:
    return _gcc(text, [*flags, *extra, "-S", "-o", "-"])


def compile_to_program(text: str, program: Path, extra: Sequence[str] = ()) -> None:
    """It is static, so the emulator needs no libraries."""
    _gcc(text, [*FLAGS, *extra, "-static", "-o", str(program), "-lm"])


def emulator_command(program: Path) -> list[str]:
    return [find_tool(QEMU), "-cpu", "a64fx", str(program)]
