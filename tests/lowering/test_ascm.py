"""Compute-level kernels, compiled for the chip without vector registers."""

import random

import numpy as np
import pytest
from linalg_programs import linalg_program

from support import EXAMPLES, ROOT, alone, assert_equivalent, failures, lanewise
from xasc import api
from xasc.dialects.diagnostics import InputError

A2 = "asc-compile{chip=ascend910b}"
FEW_CORES = "asc-compile{chip=ascend910b cores=2}"


@pytest.mark.parametrize(
    "name", ["row_softmax", "log_softmax", "rms_norm", "layer_norm", "gelu", "swiglu", "nd_to_nz"]
)
def test_an_example_is_right_on_short_long_and_streamed_rows(name):
    sweep = {"n": [1, 65, 513, 2049]} | ({} if name == "nd_to_nz" else {"rows": [5]})
    sweep["n"] += [20_001] * (name in ("row_softmax", "rms_norm"))
    report = api.check(EXAMPLES / f"{name}.mlir", FEW_CORES, sweep)
    assert (failures(report), report.reference, report.remarks) == ([], "oracle", [])
    assert {case.statistics.bank_conflict_cycles for case in report.cases} == {0}


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("mxfp8_quantize", "ascend910b has no f8E"),
        ("log_sum_exp", "needs vector registers, and ascend910b has none"),
    ],
)
def test_what_the_chip_lacks_is_refused_by_name(name, words):
    with pytest.raises(InputError, match=words):
        api.compile(EXAMPLES / f"{name}.mlir", A2)


@pytest.mark.parametrize(
    ("path", "name"),
    [("vectorize_ascm", name) for name in ("in_place", "triangle", "sums", "strips")]
    + [("other_kernels", name) for name in ("window", "in_a_loop", "swap", "conditions")],
)
def test_a_kernel_computes_the_same_once_compiled(path, name, tmp_path):
    text = (ROOT / "tests" / "lowering" / f"{path}.mlir").read_text().split("// -----")[0]
    (source := tmp_path / "kernels.mlir").write_text(text)
    module = alone(source, name)
    assert_equivalent(module, A2, {"line": [-100, 7, 2**40]} if name == "triangle" else {})


def _quotient(a, b):
    return np.sign(a) * np.sign(b) * (abs(a) // abs(b))


@pytest.mark.parametrize("bits", [8, 32])
@pytest.mark.parametrize(
    ("op", "function"),
    [
        ("divsi", _quotient),
        ("divui", np.floor_divide),
        ("xori", np.bitwise_xor),
        ("muli", np.multiply),
        ("maxui", np.maximum),
        ("cmpi slt,", np.less),
        ("cmpi uge,", np.greater_equal),
    ],
)
def test_integer_ops_without_an_instruction_are_exact(op, function, bits):
    rng, half = np.random.default_rng(0), 2 ** (bits - 1)
    a, b = rng.integers(-half, half, (2, 3000)) >> rng.integers(0, bits - 1, (2, 3000))
    ends = [-half, 1 - half, -2, 1, 2, 3, half - 2, half - 1]
    a, b = np.append(a, np.repeat(ends, 8)), np.append(b + (b == 0) + 2 * (b == -1), ends * 8)
    result = "i1" if "cmp" in op else f"i{bits}"
    module = lanewise(f"%r = arith.{op} %a, %b : i{bits}", [f"i{bits}"] * 2, result)
    run = api.run(module, FEW_CORES, {0: a, 1: b})
    want = function(
        *(each % 2**bits if op[-2:] == "ui" or "uge" in op else each for each in (a, b))
    )
    assert run.findings == []
    np.testing.assert_array_equal(run.outputs["result0"], want.astype(f"i{bits // 8}"))


@pytest.mark.parametrize("seed", [18, 20, 22, 26, 28, 32, 34, 37, 39])
def test_a_generated_program_with_gathers_groups_or_divisions(seed):
    text, sweep, shapes = linalg_program(random.Random(seed))
    assert_equivalent(api.parse_module(text), FEW_CORES, sweep, shapes=shapes)
