"""A cube core with its two vector cores: what passes between them, and a fault for each check."""

import re

import numpy as np
import pytest

from support import ops_named
from xasc import api
from xasc.dialects.diagnostics import InputError

WHOLE = "first_row 0 first_column 0 rows 2 columns 2 src_pitch 2 dst_pitch 2"
# C = (A A') A': the first product goes to the vector cores, which narrow it and send it back.
STEPS = {
    "load": f"""asc.nd_to_nz %a + 0 to %a1 + 0 rows 32 columns 32 src_pitch 32 dst_pitch 32
asc.set_flag mte2 -> mte1 0 asc.wait_flag mte2 -> mte1 0
asc.load_data %a1 + 0 to %a0 + 0 {WHOLE}
asc.load_data %a1 + 0 to %b0 + 0 {WHOLE}
asc.set_flag mte1 -> m 0 asc.wait_flag mte1 -> m 0
asc.mmad %a0 + 0, %b0 + 0 to %c0 + 0 m 32 n 32 k 32
asc.set_flag m -> fix 0 asc.wait_flag m -> fix 0""",
    "share": "asc.fixpipe %c0 + 0 to %wide + 0 rows 32 columns 32 src_pitch 32 "
    "dst_pitch 32 dual_rows",
    "ready": "asc.set_cross_flag fix 0",
    "open": "asc.vector_cores %half {",
    "take": "asc.wait_cross_flag v 0",
    "narrow": """asc.vf { %all = ascv.create_mask b32 all
scf.for %i = 0 to 8 step 1 {
%from = arith.muli %i, 256 : index %to = arith.muli %i, 128 : index
%x = ascv.load_align %wide + %from : !ascv.reg<f32> %y = ascv.cast %x, %all : !ascv.reg<f16>
ascv.store_align pack %y, %narrow + %to, %all } }
asc.set_flag v -> mte3 0 asc.wait_flag v -> mte3 0""",
    "send": """%low = arith.muli %half, 512 : index %high = arith.addi %low, 1024 : index
asc.data_copy %narrow + 0 to %p1 + %low bursts 16 length 1 src_gap 1 dst_gap 0
asc.data_copy %narrow + 32 to %p1 + %high bursts 16 length 1 src_gap 1 dst_gap 0""",
    "sent": "asc.set_cross_flag mte3 0",
    "close": "}",
    "receive": "asc.wait_cross_flag mte1 0",
    "again": f"""asc.load_data %p1 + 0 to %a0 + 0 {WHOLE}
asc.set_flag mte1 -> m 0 asc.wait_flag mte1 -> m 0
asc.mmad %a0 + 0, %b0 + 0 to %c0 + 0 m 32 n 32 k 32
asc.set_flag m -> fix 0 asc.wait_flag m -> fix 0
asc.fixpipe %c0 + 0 to %c + 0 rows 32 columns 32 src_pitch 32 dst_pitch 32""",
}
VECTOR_SIDE = list(STEPS)[3:9]
A = np.random.default_rng(0).integers(-2, 3, (32, 32))


def kernel(order=STEPS, **edits):
    """An edit is the new text of a step, or its old and new parts. Numbers become values."""
    steps = dict(STEPS)
    for name, edit in edits.items():
        steps[name] = edit if isinstance(edit, str) else steps[name].replace(*edit)
        assert steps[name] != STEPS[name]
    body = re.sub(r"(?<= )(\d+)\b", r"%n\1", "\n".join(steps[name] for name in order))
    numbers = sorted({"1", *re.findall(r"%n(\d+)", body)})
    return api.parse_module(
        "func.func @kernel(%a: memref<32x32xf16>, %c: memref<32x32xf32>) {\n"
        + "".join(f"%n{each} = arith.constant {each} : index\n" for each in numbers)
        + f"""asc.launch cube %core to %n1 {{
%a1 = asc.alloc : memref<1024xf16, #asc.l1>     %p1 = asc.alloc : memref<1024xf16, #asc.l1>
%a0 = asc.alloc : memref<1024xf16, #asc.l0a>    %b0 = asc.alloc : memref<1024xf16, #asc.l0b>
%c0 = asc.alloc : memref<1024xf32, #asc.l0c>
%wide = asc.alloc : memref<512xf32, #asc.ub>    %narrow = asc.alloc : memref<512xf16, #asc.ub>
{body}
}}
return }}"""
    )


def result_of(module, pipeline=""):
    run = api.run(module, pipeline, {"a": A, "c": np.zeros((32, 32))})
    assert run.findings == []
    return run.outputs["c"]


ONE_BY_ONE = {
    "share": "asc.fixpipe %c0 + 0 to %wide + 0 rows 16 columns 32 src_pitch 32 dst_pitch 32\n"
    "asc.fixpipe %c0 + 1024 to %wide + 0 rows 16 columns 32 src_pitch 32 dst_pitch 32 second",
    "ready": "asc.set_cross_flag fix 3 single asc.set_cross_flag fix 19 single",
    "take": "asc.wait_cross_flag v 3 single",
    "sent": "asc.set_cross_flag mte3 0 single",
    "receive": "asc.wait_cross_flag mte1 0 single asc.wait_cross_flag mte1 16 single",
}
CUBE_FIRST = [*(name for name in STEPS if name not in VECTOR_SIDE), *VECTOR_SIDE]
VECTORS_FIRST = [*VECTOR_SIDE, *(name for name in STEPS if name not in VECTOR_SIDE)]
ON_THE_SCALAR_PIPES = {"take": (" v ", " s "), "receive": ("mte1", "s")}


@pytest.mark.parametrize(
    "order", [STEPS, CUBE_FIRST, VECTORS_FIRST], ids=["mixed", "cube", "vector"]
)
@pytest.mark.parametrize(
    "edits", [{}, ONE_BY_ONE, ON_THE_SCALAR_PIPES], ids=["both", "single", "s"]
)
def test_each_side_may_be_written_whole_or_in_turn(order, edits):
    module = kernel(order, **edits)
    np.testing.assert_array_equal(result_of(module), A @ A.T @ A.T)
    assert api.lint(module).findings == []
    assert str(api.parse_module(str(module))) == str(module)


def test_each_vector_core_gets_its_half_of_the_columns():
    out = """asc.wait_cross_flag mte3 0 %at = arith.muli %half, 64 : index
asc.data_copy %wide + 0 to %c + %at bursts 32 length 2 src_gap 0 dst_gap 2"""
    share = ("dst_pitch 32 dual_rows", "dst_pitch 16 dual_columns")
    module = kernel(["load", "share", "ready", "open", "take", "close"], share=share, take=out)
    np.testing.assert_array_equal(result_of(module), A @ A.T)


def test_both_vector_cores_may_add_to_the_same_bytes():
    out = """asc.wait_cross_flag mte3 0
asc.data_copy %wide + 0 to %c + 0 bursts 1 length 64 src_gap 0 dst_gap 0"""
    steps = ["load", "share", "ready", "open", "take", "close"]
    total = result_of(kernel(steps, take=f"{out} atomic"))[:16]
    np.testing.assert_array_equal(total, (A @ A.T).reshape(2, 16, 32).sum(0))
    (finding,) = api.run(kernel(steps, take=out), "", {"a": A}).findings
    assert "on the other vector core" in finding.message
    (finding,) = api.run(kernel(steps, take=f"{out} atomic"), "", {"a": A}).findings
    assert "adds to byte 0 of %c, which nothing has written" in finding.message


@pytest.mark.parametrize(
    ("edits", "rule", "words"),
    [
        ({"ready": ""}, "deadlock", "flag 0 from the cube to the vector cores is never set"),
        ({"sent": ""}, "deadlock", "flag 0 from the vector cores to the cube is never set"),
        ({"take": (" 0", " 1")}, "deadlock", "flag 1 from the cube"),
        ({"take": (" 0", " 0 single")}, "deadlock", "differs in `single`"),
        (ONE_BY_ONE | {"ready": "asc.set_cross_flag fix 3 single"}, "deadlock", "for the second"),
        (
            {"load": ("asc.set_flag m -> fix 0", ""), "again": ("asc.set_flag m -> fix 0", "")},
            "deadlock",
            "m -> fix is never",
        ),
        ({"ready": (" 0", " 11"), "take": (" 0", " 11")}, "field-range", "the id is 11"),
        ({"ready": (" 0", " 16"), "take": (" 0", " 16")}, "field-range", "ids 0..10"),
    ],
)
def test_lint_finds_flags_that_can_never_work(edits, rule, words):
    module = kernel(**edits)
    errors = [each for each in api.lint(module).findings if each.severity == "error"]
    assert {each.rule for each in errors} == {rule}
    assert words in errors[0].message
    # Adding the other flags neither hides the fault nor leaves a race to be reported first.
    run = api.run(module, "asc-insert-sync", {"a": A})
    assert [each.rule for each in run.findings] == [rule]


def repeated(count, text):
    return f"scf.for %t = 0 to {count} step 1 {{ {text} }}"


def test_a_flag_between_cores_counts_to_fifteen():
    edits = {name: repeated(15, STEPS[name]) for name in ("ready", "take")}
    np.testing.assert_array_equal(result_of(kernel(**edits)), A @ A.T @ A.T)


@pytest.mark.parametrize(
    ("edits", "rule", "words"),
    [
        ({"ready": "", "take": ""}, "race", "no cross-core flag fix -> aiv0.v"),
        ({"sent": "", "receive": ""}, "race", "no cross-core flag aiv1.mte3 -> mte1"),
        ({"ready": ("fix", "m")}, "race", "no cross-core flag fix -> aiv0.v"),
        ({"sent": ("mte3", "v")}, "race", "aiv1.mte3 -> mte1"),
        ({"take": (" v ", " mte2 ")}, "race", "fix -> aiv0.v"),
        ({"ready": "asc.pipe_barrier all", "take": "asc.pipe_barrier all"}, "race", "cross-core"),
        ({"send": ("%half, 512", "%half, 480")}, "race", "on the other vector core"),
        ({"ready": ""}, "deadlock", "aiv0.v waits for flag 0 from the cube to aiv0"),
        ({"take": (" 0", " 0 single")}, "deadlock", "waits for single flag 0 from the cube"),
        ({"sent": ""}, "deadlock", "mte1 waits for flag 0 from aiv0 to the cube"),
        ({"ready": repeated(2, STEPS["ready"])}, "flag-left-set", "from the cube to aiv0"),
        ({"ready": repeated(16, STEPS["ready"])}, "flag-overflow", "counts up to 15"),
        ({"ready": f"{STEPS['ready']} asc.set_cross_flag mte2 0"}, "flag-shared", "pipe fix set"),
        (
            {
                "ready": repeated(2, STEPS["ready"]),
                "take": f"{STEPS['take']} asc.wait_cross_flag mte2 0",
            },
            "flag-shared",
            "may take the set that pipe aiv0.v waits for",
        ),
        ({"ready": (" 0", " 11")}, "field-range", "ids 0..10"),
        ({"ready": (" 0", " 27 single")}, "field-range", "plus 16 for the second"),
        (ONE_BY_ONE | {"receive": "asc.wait_cross_flag mte1 0 single"}, "race", "aiv1.mte3"),
        (ONE_BY_ONE | {"share": ONE_BY_ONE["share"].split("\n")[0]}, "uninitialised", "%half = 1"),
        ({"share": ("rows 32 c", "rows 31 c")}, "field-range", "a multiple of 2"),
        (
            {
                "share": (
                    "32 src_pitch 32 dst_pitch 32 dual_rows",
                    "16 src_pitch 32 dst_pitch 8 dual_columns",
                )
            },
            "field-range",
            "of 32",
        ),
        ({"share": ("%wide + 0", "%wide + 4")}, "misaligned", "32 B"),
        ({"share": ("dst_pitch 32", "dst_pitch 36")}, "misaligned", "whole blocks apart"),
        ({"share": (" dual_rows", "")}, "out-of-bounds", "of %wide"),
    ],
)
def test_a_planted_fault(edits, rule, words):
    (finding,) = api.run(kernel(**edits), "", {"a": A}).findings
    assert (finding.rule, words in finding.message) == (rule, True), finding


def test_a_scalar_load_behind_a_wait_for_later_code_is_refused():
    take = "asc.wait_cross_flag s 0 %e = memref.load %wide[ 0] : memref<512xf32, #asc.ub>"
    assert result_of(kernel(take=take)).any()
    with pytest.raises(InputError, match="while its scalar pipe waits"):
        result_of(kernel(VECTORS_FIRST, take=take))


BARE = {"ready": "", "take": "", "sent": "", "receive": ""}


def test_lint_finds_a_missing_flag_between_cores():
    messages = [each.message for each in api.lint(kernel(ready="", take="")).findings]
    assert any("no cross-core flag fix -> aiv.v" in each for each in messages)
    (finding,) = api.lint(kernel(sent=("mte3", "v"))).findings
    assert "no cross-core flag aiv.mte3 -> mte1" in finding.message


def test_insert_sync_adds_just_the_two_flags():
    compiled = api.compile(kernel(**BARE), "asc-insert-sync").module
    np.testing.assert_array_equal(result_of(compiled), A @ A.T @ A.T)
    assert [op.pipe.data for op in ops_named(compiled, "asc.set_cross_flag")] == ["fix", "mte3"]


def test_insert_sync_names_the_limit_when_no_id_is_left():
    taken = repeated(
        11, "asc.set_cross_flag mte2 %t asc.vector_cores { asc.wait_cross_flag mte2 %t }"
    )
    with pytest.raises(InputError, match="11 flags each way"):
        api.compile(kernel(**BARE, load=f"{taken}\n{STEPS['load']}"), "asc-insert-sync")


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        ({"share": ("%wide", "%narrow")}, "can neither convert nor clamp"),
        ({"share": ("%wide", "%c")}, "only a copy from L0C to UB takes dual_rows"),
        ({"share": ("dual_rows", "atomic")}, "atomic adds to global memory"),
        ({"ready": ("fix", "s")}, "the scalar pipe can set only a `single` flag"),
        ({"take": (" v ", " fix ")}, "a vector core has no pipe fix"),
        ({"take": "asc.mmad %a0 + 0, %b0 + 0 to %c0 + 0 m 32 n 32 k 32"}, "out of asc.vector_c"),
        ({"take": "asc.vector_cores {}"}, "not within another"),
        (
            {"take": "asc.fill %p1 + 0 blocks 1"},
            "within an asc.launch cube|lies in the cube core's L1",
        ),
        (
            {"ready": "%e = memref.load %wide[ 0] : memref<512xf32, #asc.ub>"},
            "a cube core has no UB",
        ),
    ],
)
def test_what_the_verifier_refuses(edits, cause):
    with pytest.raises(InputError, match=cause):
        kernel(**edits)


def test_a_flag_between_cores_needs_vector_cores():
    with pytest.raises(InputError, match="launch cube that has"):
        kernel(["load", "ready"])
