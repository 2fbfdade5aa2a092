"""The A2's cube and its way to the vector cores: a kernel by hand, and a fault for each check."""

import re

import numpy as np
import pytest

from support import EXAMPLES, ops_named
from xasc import api
from xasc.dialects import asc
from xasc.dialects.diagnostics import InputError

LOADS = "repeats 2 src_stride 2 dst_gap 0"
# C = (2 A A') A', by way of the workspaces %w and %v.
STEPS = {
    "in": """asc.nd_to_nz %a + 0 to %a1 + 0 rows 32 columns 32 src_pitch 32 dst_pitch 32
asc.set_flag mte2 -> mte1 0 asc.wait_flag mte2 -> mte1 0""",
    "left": f"""asc.load_fractals %a1 + 0 to %a0 + 0 {LOADS}
asc.load_fractals %a1 + 512 to %a0 + 1024 {LOADS}""",
    "right": "asc.load_fractals %a1 + 0 to %b0 + 0 repeats 4 src_stride 1 dst_gap 0",
    "mmad": """asc.set_flag mte1 -> m 0 asc.wait_flag mte1 -> m 0
asc.mmad %a0 + 0, %b0 + 0 to %c0 + 0 m 32 n 32 k 32
asc.set_flag m -> fix 0 asc.wait_flag m -> fix 0""",
    "share": "asc.fixpipe %c0 + 0 to %w + 0 rows 32 columns 32 src_pitch 32 dst_pitch 32",
    "ready": "asc.set_cross_flag fix 0",
    "open": "asc.vector_cores %half { %at = arith.muli %half, 1024 : index",
    "take": "asc.wait_cross_flag mte2 0",
    "double": """asc.data_copy %w + %at to %x + 0 bursts 1 length 32 src_gap 0 dst_gap 0
asc.set_flag mte2 -> v 0 asc.wait_flag mte2 -> v 0
asc.vf { ascm.add %x + 0, %x + 0, %x + 0 count 512 : f16 }
asc.set_flag v -> mte3 0 asc.wait_flag v -> mte3 0""",
    "send": "asc.data_copy %x + 0 to %v + %at bursts 1 length 32 src_gap 0 dst_gap 0",
    "sent": "asc.set_cross_flag mte3 0",
    "close": "}",
    "receive": "asc.wait_cross_flag mte2 0",
    "again": f"""asc.nd_to_nz %v + 0 to %a1 + 0 rows 32 columns 32 src_pitch 32 dst_pitch 32
asc.set_flag mte2 -> mte1 0 asc.wait_flag mte2 -> mte1 0
asc.load_fractals %a1 + 0 to %a0 + 0 {LOADS}
asc.load_fractals %a1 + 512 to %a0 + 1024 {LOADS}
asc.set_flag mte1 -> m 0 asc.wait_flag mte1 -> m 0
asc.mmad %a0 + 0, %b0 + 0 to %c0 + 0 m 32 n 32 k 32
asc.set_flag m -> fix 0 asc.wait_flag m -> fix 0
asc.fixpipe %c0 + 0 to %c + 0 rows 32 columns 32 src_pitch 32 dst_pitch 32""",
}
A = np.random.default_rng(0).integers(-2, 3, (32, 32))


def text_of(body, chip="ascend910b", element="f16"):
    """Numbers become values."""
    body = re.sub(r"(?<= )(\d+)\b", r"%n\1", body)
    numbers = sorted({"1", *re.findall(r"%n(\d+)", body)})
    matrix = f"memref<32x32x{element}>"
    return (
        f'builtin.module attributes {{asc.chip = "{chip}"}} {{\n'
        f"func.func @kernel(%a: {matrix}, %c: memref<32x32xf32>, %w: {matrix}, %v: {matrix}) {{\n"
        + "".join(f"%n{each} = arith.constant {each} : index\n" for each in numbers)
        + f"""asc.launch cube %core to %n1 {{
%a1 = asc.alloc : memref<1024x{element}, #asc.l1> %x = asc.alloc : memref<512xf16, #asc.ub>
%a0 = asc.alloc : memref<1024x{element}, #asc.l0a> %b0 = asc.alloc : memref<1024xf16, #asc.l0b>
%c0 = asc.alloc : memref<1024xf32, #asc.l0c>
{body}
}}
return }} }}"""
    )


def kernel(order=STEPS, chip="ascend910b", **edits):
    """An edit is the new text of a step, or its old and new parts."""
    steps = dict(STEPS)
    for name, edit in edits.items():
        steps[name] = edit if isinstance(edit, str) else steps[name].replace(*edit)
        assert steps[name] != STEPS[name]
    return api.parse_module(text_of("\n".join(steps[name] for name in order), chip))


def result_of(module, pipeline=""):
    run = api.run(module, pipeline, {"a": A, "c": np.zeros((32, 32))})
    assert run.findings == []
    return run.outputs["c"]


def test_cube_and_vector_cores_meet_in_gm():
    module = kernel()
    np.testing.assert_array_equal(result_of(module), 2 * A @ A.T @ A.T)
    assert api.lint(module).findings == []
    assert str(api.parse_module(str(module))) == str(module)


def test_insert_sync_adds_just_the_two_flags():
    bare = kernel(ready="", take="", sent="", receive="")
    compiled = api.compile(bare, "asc-insert-sync").module
    np.testing.assert_array_equal(result_of(compiled), 2 * A @ A.T @ A.T)
    assert [op.pipe.data for op in ops_named(compiled, "asc.set_cross_flag")] == ["fix", "mte3"]


def test_a_wait_holds_the_pipes_that_it_does_not_name():
    module = kernel(take=("mte2", "mte3"), receive=("mte2", "fix"))
    np.testing.assert_array_equal(result_of(module), 2 * A @ A.T @ A.T)
    assert api.lint(module).findings == []
    synced = api.compile(module, "asc-insert-sync").module
    assert len(ops_named(synced, "asc.wait_cross_flag")) == 2


@pytest.mark.parametrize(("chip", "rules"), [("ascend950", []), ("ascend910b", ["deadlock"])])
def test_each_side_waits_before_it_sets_on_another_pipe(chip, rules):
    body = """asc.wait_cross_flag mte2 0 asc.set_cross_flag fix 0
asc.vector_cores { asc.wait_cross_flag mte2 0 asc.set_cross_flag mte3 0 }"""
    module = api.parse_module(text_of(body, chip))
    assert [each.rule for each in api.run(module, "", {"a": A}).findings] == rules
    assert [each.rule for each in api.lint(module).findings] == rules


def test_one_row_is_read_as_a_plain_vector():
    out = "asc.fixpipe %c0 + 0 to %c + 0 rows 1 columns 32 src_pitch 16 dst_pitch 32"
    module = kernel(list(STEPS)[:5], mmad=("m 32", "m 1"), share=out)
    np.testing.assert_array_equal(result_of(module)[0], A[:2, :16].ravel() @ A.T)


@pytest.mark.parametrize(
    ("edits", "rule", "words"),
    [
        ({"ready": "", "take": ""}, "race", "no cross-core flag fix -> aiv0.mte2"),
        ({"sent": "", "receive": ""}, "race", "no cross-core flag aiv1.mte3 -> mte2"),
        ({"ready": ""}, "deadlock", "waits for flag 0 from the cube to aiv0"),
        ({"in": ("src_pitch 32", "src_pitch 65536")}, "field-range", "Nd2Nz takes 1..65535"),
        ({"right": ("repeats 4", "repeats 256")}, "field-range", "LoadData takes 0..255"),
        ({"right": ("dst_gap 0", "dst_gap 1")}, "out-of-bounds", "of %b0"),
        ({"right": ("%b0 + 0", "%b0 + 32")}, "misaligned", "512 B"),
        ({"share": ("rows 32", "rows 8193")}, "field-range", "Fixpipe takes 0..8192"),
    ],
)
def test_a_planted_fault(edits, rule, words):
    (finding,) = api.run(kernel(**edits), "", {"a": A}).findings
    assert (finding.rule, words in finding.message) == (rule, True), finding


def test_squares_that_land_on_each_other_are_found():
    body = "asc.load_squares %a1 + 0 to %a0 + 0 repeats 2 src_stride 1 dst_gap 0 fractal_gap 0"
    (finding,) = api.run(api.parse_module(text_of(body, element="f32")), "", {"a": A}).findings
    assert finding.rule == "overlap"


WINDOW = "first_row 0 first_column 0 rows 2 columns 2 src_pitch 2 dst_pitch 2"


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        ({"share": ("%w", "%x")}, "910b has no copy from L0C to UB; .* through workspaces in GM"),
        ({"send": ("%v", "%a1")}, "910b has no copy from UB to L1"),
        ({"ready": (" 0", " 0 single")}, "910b has no `single` flags"),
        ({"in": ("dst_pitch 32", "dst_pitch 32 transposed")}, "910b has no Dn2Nz"),
        ({"mmad": ("k 32", "k 32 no_gemv")}, "910b has no no_gemv"),
        ({"left": f"asc.load_data %a1 + 0 to %a0 + 0 {WINDOW}"}, "910b has no load of a window"),
        ({"left": "%s = asc.alloc : memref<32xi8, #asc.l0a_mx>"}, "910b has no #asc.l0a_mx"),
        ({"chip": "ascend950"}, "950 has no load of a line of fractals; use asc.load_data"),
        (
            {"right": ("fractals", "squares"), "mmad": ("asc.set", "fractal_gap 0 asc.set", 1)},
            "1 or 4",
        ),
    ],
)
def test_what_a_chip_lacks_is_refused(edits, cause):
    with pytest.raises(InputError, match=rf":\d+:\d+: error: asc\.\w+: .*{cause}"):
        kernel(**edits)


def test_mx_is_refused_by_name():
    cause = (
        r"mx_matmul.mlir:\d+:\d+: error: asc.scaled_matmul: ascend910b has no MX or fp8 products"
    )
    with pytest.raises(InputError, match=cause):
        api.compile(EXAMPLES / "mx_matmul.mlir", "asc-compile{chip=ascend910b}")


BOTH_WAYS = """
#rows = #asc.layout<(32:32), (16:2, 3:1024)>
!x = memref<32x48xf16, #rows, #asc.l1>
func.func @kernel(%x: memref<32x48xf16>, %y: memref<48x48xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %k = arith.constant 32 : index
  %m = arith.constant 48 : index
  asc.launch cube %core to %c1 {
    %x1 = asc.alloc : !x
    %a0 = asc.alloc : memref<32x48xf16, #asc.layout<LEFT>, #asc.l0a>
    %b0 = asc.alloc : memref<32x48xf16, #asc.layout<(16:2, 2:1536), (48:32)>, #asc.l0b>
    %c = asc.alloc : memref<48x48xf32, #asc.layout<(48:64), (16:4, 3:3072)>, #asc.l0c>
    asc.copy %x[%c0, %c0] to %x1[%c0, %c0] size [%k, %m]
    asc.copy %x1[%c0, %c0] to %a0[%c0, %c0] size [%k, %m]
    asc.copy %x1[%c0, %c0] to %b0[%c0, %c0] size [%k, %m]
    asc.matmul %a0, %b0 to %c transposed
    asc.copy %c[%c0, %c0] to %y[%c0, %c0] size [%m, %m]
  }
  func.return
}"""
NZ, ZZ = "(16:2, 2:1536), (48:32)", "(16:2, 2:512), (16:32, 3:1024)"


@pytest.mark.parametrize(
    ("left", "pipeline"), [(NZ, ""), (NZ, "asc-compile"), (ZZ, "asc-compile{chip=ascend910b}")]
)
def test_a_left_factor_given_transposed(left, pipeline):
    x = np.random.default_rng(0).integers(-2, 3, (32, 48))
    run = api.run(api.parse_module(BOTH_WAYS.replace("LEFT", left)), pipeline, {"x": x})
    assert run.findings == []
    np.testing.assert_array_equal(run.outputs["y"], x.T @ x)


def test_the_a2_asks_for_zz_in_l0a():
    with pytest.raises(InputError, match="%a0 needs a ZZ layout on ascend910b"):
        api.compile(api.parse_module(BOTH_WAYS.replace("LEFT", NZ)), "asc-compile{chip=ascend910b}")


IN_A_LOOP = """
#nz = #asc.layout<(32:32), (16:2, 2:1024)>
!half = memref<16x32xf32, #asc.ub>
func.func @kernel(%a: memref<96x32xf16>, %workspace: memref<32x32xf32>, %y: memref<96x32xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %c32 = arith.constant 32 : index
  %c96 = arith.constant 96 : index
  asc.launch cube %core to %c1 {
    scf.for %row = %c0 to %c96 step %c32 {
      %a1 = asc.alloc : memref<32x32xf16, #nz, #asc.l1>
      %a0 = asc.alloc : memref<32x32xf16, #asc.layout<(16:32, 2:1024), (16:2, 2:512)>, #asc.l0a>
      %b0 = asc.alloc : memref<32x32xf16, #asc.layout<(16:2, 2:1024), (32:32)>, #asc.l0b>
      %c = asc.alloc : memref<32x32xf32, #asc.layout<(32:64), (16:4, 2:2048)>, #asc.l0c>
      asc.copy %a[%row, %c0] to %a1[%c0, %c0] size [%c32, %c32]
      asc.copy %a1[%c0, %c0] to %a0[%c0, %c0] size [%c32, %c32]
      asc.copy %a1[%c0, %c0] to %b0[%c0, %c0] size [%c32, %c32]
      asc.matmul %a0, %b0 to %c
      asc.copy %c[%c0, %c0] to %workspace[%c0, %c0] size [%c32, %c32]
      asc.vector_cores %half {
        %rows = asc.alloc : !half
        %first = arith.muli %half, %c16 : index
        %to = arith.addi %row, %first : index
        asc.copy %workspace[%first, %c0] to %rows[%c0, %c0] size [%c16, %c32]
        linalg.abs ins(%rows : !half) outs(%rows : !half)
        asc.copy %rows[%c0, %c0] to %y[%to, %c0] size [%c16, %c32]
      }
    }
  }
  func.return
}"""


def test_a_kernel_by_hand_needs_each_flag_that_it_gets_between_cores():
    module = api.compile(api.parse_module(IN_A_LOOP), "asc-compile{chip=ascend910b}").module
    a = np.random.default_rng(0).integers(-2, 3, (3, 32, 32))
    given = {"a": a.reshape(96, 32)}
    run = api.run(module, "", given)
    assert run.findings == api.lint(module).findings == []
    np.testing.assert_array_equal(run.outputs["y"], abs(a @ a).reshape(96, 32))
    for is_to_cube in (False, True):
        mutant = module.clone()
        for op in [op for op in mutant.walk() if isinstance(op, asc.CrossFlagOperation)]:
            if (asc.is_beside_cube(op) == op.IS_SET) == is_to_cube:
                op.detach()
        (finding,) = api.run(mutant, "", given).findings
        assert (finding.rule, "%workspace" in finding.message) == ("race", True)
