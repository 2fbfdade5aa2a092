"""Runs `sve` code in the interpreter and as C under QEMU, and compares the bits."""

import shutil

import numpy as np
import pytest

from support import bits
from xasc.api.emulating import Emulator
from xasc.frontend.mlir import entry_function
from xasc.interpreter.engine import Engine
from xasc.interpreter.numerics import is_float
from xasc.lowering.sve import toolchain
from xasc.lowering.sve.c_target import c_source

HAS_GCC = bool(shutil.which(toolchain.GCC)) and toolchain.has_libc()
needs_gcc = pytest.mark.skipif(
    not HAS_GCC, reason="needs gcc-aarch64-linux-gnu and libc6-dev-arm64-cross"
)
needs_qemu = pytest.mark.skipif(
    not (HAS_GCC and shutil.which(toolchain.QEMU)),
    reason="needs gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user",
)
needs_mca = pytest.mark.skipif(
    not (HAS_GCC and shutil.which(toolchain.MCA)),
    reason="needs gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and llvm-22",
)
STRICT = ("-std=c11", "-Wall", "-Wextra", "-Werror")


def assembly_without_warnings(module):
    source = c_source(module)
    return toolchain.compile_to_assembly(source.text, (*source.extra_flags, *STRICT))


def assert_engines_agree(module, arguments, shapes=None, entry=None):
    """All NaNs count as one. Returns the emulated outputs. A module is built only once."""
    function = entry_function(module, entry)
    interpreted = Engine(function, engine="reference").run(arguments, shapes)
    emulated = Emulator(function).run(arguments, shapes)
    for execution in (interpreted, emulated):
        assert not (findings := execution.findings()), str(findings[0])
    assert emulated.outputs.keys() == interpreted.outputs.keys()
    for name, want in interpreted.outputs.items():
        got, compared = emulated.outputs[name], ~want.undefined
        assert got.values.shape == want.values.shape, name
        if want.is_scratch:
            continue
        np.testing.assert_array_equal(got.undefined, want.undefined, f"what is unwritten in {name}")
        if is_float(want.values.dtype):
            compared &= ~(np.isnan(got.values) & np.isnan(want.values))
        np.testing.assert_array_equal(bits(got.values[compared]), bits(want.values[compared]), name)
    return {name: output.values for name, output in emulated.outputs.items()}
