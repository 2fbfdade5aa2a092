"""Ascend C for the A2 makes the calls that the interpreter makes."""

import numpy as np
import pytest
from ascendc_harness import assert_same_calls, case_of, needs_compiler
from ascm_harness import ascm_kernel

from support import EXAMPLES, compiled_example
from xasc import api
from xasc.dialects import ascm
from xasc.lowering.ascendc import ascend_c

A2 = "asc-compile{chip=ascend910b}"
pytestmark = needs_compiler


def call_of(kind, masking):
    """One instruction, whose strides all differ, so that a swap of two shows."""
    element = "f32" if kind is ascm.CastOp else str(kind.ELEMENTS[0])
    places = []
    for number, port in enumerate(kind.PORTS):
        limits = zip((1 + number, 40 + number), (port.block_limit, port.repeat_limit), strict=True)
        strides = ", ".join(f"%c{n}" for n, limit in limits if limit and masking != "count")
        buffer = "%zeros" if number else "%y"
        places.append(f"{buffer} + %c{32 * (1 + number)}" + f" [{strides}]" * bool(strides))
    extent = {
        "mask": "repeats %c2 mask %c40",
        "bits": "repeats %c2 bits %low, %high",
        "count": "count %c256" if kind is ascm.TransposeOp else "count %c100",
        "none": "repeats %c2",
    }[masking]
    word = "" if kind.KEYWORD is None else kind.KEYWORD.choices[1]
    operands = ", ".join([*places, *[f"%{element.lstrip('u')}"] * kind.TAKES_SCALAR])
    return f"{kind.name} {word} {operands} {extent} : {element}" + " to f16" * kind.CONVERTS


def every_instruction():
    calls = [call_of(kind, each) for kind in ascm.ASCM.operations for each in kind.MASKINGS]
    numbers = {"f16": "1.0", "f32": "1.0", "i16": "1"}
    before = "".join(f"%{name} = arith.constant {n} : {name} " for name, n in numbers.items())
    before += "%low = arith.constant -2 : i64 %high = arith.constant 0 : i64"
    body = "\nasc.pipe_barrier v\n".join(calls)
    return ascm_kernel(body, before, y="1024xf32", zeros="1024xf32")


def test_every_vector_instruction_in_every_form(tmp_path):
    module, case = every_instruction(), ({"y": np.zeros(1024), "zeros": np.zeros(1024)}, {})
    assert {each.rule for each in api.lint(module).findings} <= {"bank-conflict"}
    made = {call.split()[1] for call in assert_same_calls(module, case, tmp_path)}
    assert made >= {kind.CALL for kind in ascm.ASCM.operations} - {"CreateVecIndex"}
    text = ascend_c(module, main=True).replace("Params(1, 2, 40, 41)", "Params(1, 40, 2, 41)")
    with pytest.raises(AssertionError, match="the calls differ"):
        assert_same_calls(module, case, tmp_path, text)


TRANSPOSED = """
func.func @kernel(%a: tensor<20x40xf32>, %b: tensor<20x33xf32>) -> tensor<40x33xf32> {
  %zeros = arith.constant dense<0.0> : tensor<40x33xf32>
  %c = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (k, m)>,
      affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %b : tensor<20x40xf32>, tensor<20x33xf32>) outs(%zeros : tensor<40x33xf32>)
      -> tensor<40x33xf32>
  return %c : tensor<40x33xf32>
}"""


def test_a_product_that_transposes_squares(tmp_path):
    module = api.compile(api.parse_module(TRANSPOSED), A2).module
    assert "kDirectionAlign = true" in ascend_c(module)
    assert any(
        "load_squares" in call for call in assert_same_calls(module, case_of(module), tmp_path)
    )


@pytest.mark.parametrize("name", ["matmul", "swiglu"])
def test_an_example(name, tmp_path):
    module = compiled_example(name, A2).module
    text = ascend_c(module, main=True)
    assert assert_same_calls(module, case_of(module, EXAMPLES / f"{name}.py"), tmp_path, text)
    assert text == (EXAMPLES / f"ascendc/a2/{name}.asc").read_text(), "if it is right: make golden"
