"""`check` must fail when it should, and say where."""

from dataclasses import dataclass

import numpy as np
import pytest
from xdsl.dialects.builtin import FloatAttr, f32
from xdsl.passes import ModulePass

from support import EXAMPLES, columns, kernel, ops_named
from xasc import api
from xasc.api.compiling import PassError, parse_passes

SOFTMAX = EXAMPLES / "softmax_tail.mlir"


@dataclass(frozen=True)
class StartSumAtAThousandth(ModulePass):
    name = "test-spoil"

    def apply(self, ctx, op):
        (zero,) = (c for c in ops_named(op, "arith.constant") if c.result.name_hint == "zero")
        zero.value = FloatAttr(0.001, f32)


@dataclass(frozen=True)
class DropReturn(ModulePass):
    name = "test-drop-return"

    def apply(self, ctx, op):
        ops_named(op, "func.return")[0].detach()


@pytest.mark.parametrize("oracle", [None, False])
def test_each_pass_names_the_pass_that_broke_it(oracle):
    passes = parse_passes("asc-compile")
    passes.insert(4, StartSumAtAThousandth())
    report = api.check(SOFTMAX, passes, {"n": [7, 256]}, each_pass=True, oracle=oracle)
    assert (report.blame.pass_name, report.blame.position) == ("test-spoil", 5)
    (finding,) = report.cases[0].findings
    assert finding.message.startswith("sum[0] is ")
    assert "ascv.store %new_sum" in SOFTMAX.read_text().splitlines()[finding.position.line - 1]


def test_a_pass_that_makes_invalid_ir_is_named():
    with pytest.raises(PassError, match="test-drop-return made invalid IR"):
        api.compile(SOFTMAX, [DropReturn()])


def copying_check(tmp_path, reference, inputs="{'x': rng.standard_normal((64, 2))}", **options):
    """Check a kernel that copies the first of two columns from %x to %out."""
    oracle = tmp_path / "oracle.py"
    oracle.write_text(
        f"import numpy as np\ndef inputs(rng):\n    return {inputs}\n"
        "first = np.broadcast_to([True, False], (64, 2))\ndef reference(x):\n"
        f"    return {reference}\n"
    )
    body = "%v = ascv.load %x[%c0:, %c0] : !reg\nascv.store %v, %out[%c0:, %c0], %all"
    report = api.check(
        kernel(f"{columns('x', 2)}, {columns('out', 2)}", body), oracle=oracle, **options
    )
    return [finding.message for finding in report.cases[0].findings]


def test_masked_outputs_are_not_compared(tmp_path):
    assert copying_check(tmp_path, "{'out': np.ma.array(x, mask=~first)}") == []
    (message,) = copying_check(tmp_path, "{'out': x}")
    assert message.startswith("out[0, 1] is never written")


def test_poison_in_masked_outputs_is_not_reported(tmp_path):
    inputs = "{'x': np.ma.masked_greater(np.arange(128.0).reshape(64, 2), 100)}"
    assert copying_check(tmp_path, "{'out': np.ma.array(x, mask=~first)}", inputs) == []
    (message,) = copying_check(tmp_path, "{'out': np.ma.array(x.data, mask=~first)}", inputs)
    assert "nothing has written, and that reaches out[51, 0]" in message


@pytest.mark.parametrize("wrong", ["x * 1.0001", "x * np.nan", "x * np.inf"])
def test_wrong_values_fail(tmp_path, wrong):
    (message,) = copying_check(tmp_path, f"{{'out': np.ma.array({wrong}, mask=~first)}}")
    assert "elements are wrong" in message


def test_tolerances_can_be_replaced(tmp_path):
    assert copying_check(tmp_path, "{'out': np.ma.array(x * 1.0001, mask=~first)}", rtol=1e-3) == []


@pytest.mark.parametrize(
    ("reference", "words"),
    [
        ("{}", "returns no output to compare"),
        ("{'out': np.ma.masked_all((64, 2))}", "masks all of out in every case"),
        ("{'out': [[1], [1, 2]]}", "returns out as no array of real numbers"),
        ("x", "must return a dict by name, not ndarray"),
        ("{'y': x}", "reference returns y, and the kernel's outputs are x, out"),
        ("{'out': x.T}", "as 2x64, and the kernel's is 64x2"),
        ("1 / 0", "oracle.py:6:1: error: ZeroDivisionError"),
        ("(", "oracle.py:6:1: error: SyntaxError"),
    ],
)
def test_a_faulty_oracle_is_bad_input(tmp_path, reference, words):
    with pytest.raises(api.InputError, match=words):
        copying_check(tmp_path, reference)


def test_an_output_that_the_oracle_leaves_out_is_pointed_out(tmp_path):
    (tmp_path / "o.py").write_text(
        "inputs = lambda rng: {'x': 1}\nreference = lambda x: {'x': [[1]] * 64}"
    )
    body = "%v = ascv.load %x[%c0:, %c0] : !reg\nascv.store %v, %out[%c0:, %c0], %all"
    report = api.check(
        kernel(f"{columns('x', 1)}, {columns('out', 1)}", body), oracle=tmp_path / "o.py"
    )
    assert report.ok
    assert [(each.rule, "writes out" in each.message) for each in report.remarks] == [
        ("unchecked-output", True)
    ]


def test_a_misspelt_input_is_bad_input(tmp_path):
    (tmp_path / "o.py").write_text(
        "inputs = lambda rng: {'m': 3}\nreference = lambda m: {'result0': m}"
    )
    module = api.parse_module("func.func @f(%n: index) -> index {\nfunc.return %n : index\n}")
    with pytest.raises(api.InputError, match="%n needs a value"):
        api.check(module, oracle=tmp_path / "o.py")


def test_a_case_gets_the_same_data_in_any_sweep():
    def error(sweep, **options):
        return api.check(SOFTMAX, sweep={"n": sweep}, **options).cases[-1].max_abs_error

    assert error([3]) == error([1, 2, 3]) != error([3], seed=1)


def test_sweeps_form_a_product_and_size_dynamic_shapes():
    module = api.parse_module("""func.func @f(%x: memref<?x?xf32>, %k: index) -> f32 {
      %last = memref.load %x[%k, %k] : memref<?x?xf32>
      func.return %last : f32
    }""")
    report = api.check(module, "cse", {"m": [2, 3], "k": [1, 2]}, shapes={"x": ["m", 4]})
    assert [(*case.params.values(), case.ok) for case in report.cases] == [
        (2, 1, True),
        (2, 2, False),
        (3, 1, True),
        (3, 2, True),
    ]


def test_a_module_is_never_changed():
    module = api.parse_module(SOFTMAX.read_text())
    before = str(module)
    assert api.run(
        module, "asc-compile", {"s": 0, "max": 0, "sum": 0, "p": np.zeros((64, 9)), "scale": 1}
    ).ok
    assert str(module) == before
