"""Each cube instruction against the vendor's address formulas, and a fault for each check."""

import re

import numpy as np
import pytest

from xasc import api
from xasc.dialects.diagnostics import InputError

STEPS = {
    "a_in": "asc.nd_to_nz %a + 0 to %a1 + 0 rows 32 columns 40 src_pitch 40 dst_pitch 32",
    "b_in": "asc.nd_to_nz %b + 0 to %b1 + 0 rows 40 columns 20 src_pitch 20 dst_pitch 48",
    "staged": "asc.set_flag mte2 -> mte1 0\nasc.wait_flag mte2 -> mte1 0",
    "a_load": "asc.load_data %a1 + 0 to %a0 + 0 first_row 0 first_column 0 rows 2 columns 3 "
    "src_pitch 2 dst_pitch 2",
    "b_load": "asc.load_data %b1 + 0 to %b0 + 0 first_row 0 first_column 0 rows 3 columns 2 "
    "src_pitch 3 dst_pitch 2 transposed",
    "loaded": "asc.set_flag mte1 -> m 0\nasc.wait_flag mte1 -> m 0",
    "mmad": "asc.mmad %a0 + 0, %b0 + 0 to %c0 + 0 m 32 n 20 k 40",
    "summed": "asc.set_flag m -> fix 0\nasc.wait_flag m -> fix 0",
    "out": "asc.fixpipe %c0 + 0 to %c + 0 rows 32 columns 20 src_pitch 32 dst_pitch 20",
}
RNG = np.random.default_rng(0)
A, B = RNG.integers(-9, 10, (32, 40)), RNG.integers(-9, 10, (40, 20))


def kernel(cores=1, launch="cube", **edits):
    """An edit is the new text of a step, or its old and new parts. Numbers become values."""
    steps = dict(STEPS)
    for name, edit in edits.items():
        steps[name] = edit if isinstance(edit, str) else steps[name].replace(*edit, 1)
        assert steps[name] != STEPS[name]
    body = re.sub(r"(?<= )(\d+)\b", r"%n\1", "\n".join([*steps.values(), f"}} // {cores}"]))
    numbers = sorted(set(re.findall(r"%n(\d+)", body)))
    return api.parse_module(
        "func.func @kernel(%a: memref<32x40xf16>, %b: memref<40x20xf16>, %c: memref<32x20xf32>) {\n"
        + "".join(f"%n{each} = arith.constant {each} : index\n" for each in numbers)
        + f"""%yes = arith.constant true
asc.launch {launch} %core to %n{cores} {{
%a1 = asc.alloc : memref<2048xf16, #asc.l1>
%b1 = asc.alloc : memref<2048xf16, #asc.l1>
%a0 = asc.alloc : memref<2048xf16, #asc.l0a>
%b0 = asc.alloc : memref<2048xf16, #asc.l0b>
%c0 = asc.alloc : memref<1024xf32, #asc.l0c>
{body}
return }}"""
    )


def run(**edits):
    return api.run(kernel(**edits), "", {"a": A, "b": B, "c": np.ones((32, 20))})


def product(**edits):
    result = run(**edits)
    assert result.findings == []
    return result.outputs["c"]


def test_the_plain_product_and_its_round_trip():
    np.testing.assert_array_equal(product(), A @ B)
    text = str(kernel(out=("dst_pitch 20", "dst_pitch 20 relu atomic")))
    assert str(api.parse_module(text)) == text


def test_the_layouts_in_l1_and_l0c_are_the_vendors():
    """Bytes that come in unconverted, and leave with a pitch that shows their order."""
    rows, columns = np.indices(A.shape)
    packed = np.zeros(32 * 48)
    packed[columns // 16 * 32 * 16 + rows * 16 + columns % 16] = A
    module = kernel(
        a_in="asc.data_copy %a + 0 to %a1 + 0 bursts 1 length 80 src_gap 0 dst_gap 0",
        mmad=("k 40", "k 32"),
        out="asc.fixpipe %c0 + 2048 to %c + 0 rows 32 columns 4 src_pitch 32 dst_pitch 20",
    )
    result = api.run(module, "", {"a": packed[: A.size].reshape(A.shape), "b": B})
    np.testing.assert_array_equal(result.outputs["c"][:, :4], (A[:, :32] @ B[:32])[:, 16:])


def test_a_transposing_copy_spares_the_transposing_load():
    edits = {
        "b_in": "asc.nd_to_nz %b + 0 to %b1 + 0 rows 20 columns 40 src_pitch 20 dst_pitch 32 "
        "transposed",
        "b_load": STEPS["a_load"].replace("%a", "%b"),
    }
    np.testing.assert_array_equal(product(**edits), A @ B)


def test_zeros_complete_the_last_column_block():
    edits = {"a_in": ("columns 40", "columns 35")}
    np.testing.assert_array_equal(product(**edits), A[:, :35] @ B[:35])


def test_one_row_is_a_plain_vector_unless_that_is_turned_off():
    edits = {
        "a_load": (
            "rows 2 columns 3 src_pitch 2 dst_pitch 2",
            "rows 1 columns 3 src_pitch 2 dst_pitch 1",
        )
    }
    edits["out"] = ("rows 32 columns 20 src_pitch 32", "rows 1 columns 20 src_pitch 16")
    one_row = STEPS["mmad"].replace("m 32", "m 1")
    np.testing.assert_array_equal(product(mmad=one_row + " no_gemv", **edits)[0], A[0] @ B)
    np.testing.assert_array_equal(product(mmad=one_row, **edits)[0], A[:3, :16].ravel()[:40] @ B)


def test_cores_may_add_to_the_same_bytes_after_clamping():
    edits = {"out": ("dst_pitch 20", "dst_pitch 20 relu atomic")}
    np.testing.assert_array_equal(product(cores=3, **edits), 1 + 3 * np.maximum(A @ B, 0))


AGAIN = STEPS["mmad"] + " accumulate %yes"


def test_a_small_product_accumulates_behind_a_barrier():
    twice = f"{STEPS['mmad']}\nasc.pipe_barrier m\n{AGAIN}"
    np.testing.assert_array_equal(product(mmad=twice), 2 * A @ B)


UNIT_FLAGS = {
    "mmad": STEPS["mmad"] + " unit_flag %yes",
    "summed": "",
    "out": STEPS["out"] + " unit_flag",
}
NOT_LAST = "%no = arith.constant false\n" + STEPS["mmad"] + " unit_flag %no\nasc.pipe_barrier m\n"


def test_unit_flags_order_the_product_and_its_way_out():
    steps = UNIT_FLAGS | {"mmad": f"{NOT_LAST}{AGAIN} unit_flag %yes"}
    np.testing.assert_array_equal(product(**steps), 2 * A @ B)
    assert api.lint(kernel(**steps)).findings == []
    assert "m -> fix" not in str(api.compile(kernel(**steps), "asc-insert-sync").module)


def test_unit_flags_hold_the_next_product_until_l0c_is_empty():
    """Fixpipe comes last in the program, and still takes each product before the next."""
    twice = "\nasc.pipe_barrier m\n".join([UNIT_FLAGS["mmad"], f"{AGAIN} unit_flag %yes"])
    adds = [f"{STEPS['out']} atomic unit_flag{word}" for word in (" keep_full", "", "")]
    edits = {"mmad": twice, "out": "\nasc.pipe_barrier fix\n".join(adds)}
    np.testing.assert_array_equal(product(**UNIT_FLAGS | edits), 1 + (1 + 1 + 2) * A @ B)


@pytest.mark.parametrize(
    ("edits", "rule", "words"),
    [
        ({"staged": ""}, "race", "no flag mte2 -> mte1"),
        ({"loaded": ""}, "race", "no flag mte1 -> m"),
        ({"summed": ""}, "race", "no flag m -> fix"),
        ({"mmad": f"{STEPS['mmad']}\n{AGAIN}"}, "race", "no `asc.pipe_barrier m`"),
        (UNIT_FLAGS | {"mmad": NOT_LAST}, "deadlock", "marks byte 0 of L0C full"),
        (UNIT_FLAGS | {"mmad": 2 * f"{UNIT_FLAGS['mmad']}\n", "out": ""}, "deadlock", "L0C empty"),
        ({"mmad": UNIT_FLAGS["mmad"], "summed": ""}, "race", "no flag m -> fix"),
        (
            UNIT_FLAGS | {"out": UNIT_FLAGS["out"].replace("rows 32", "rows 16")},
            "flag-left-set",
            "the unit flag of byte 1,024 of L0C",
        ),
        ({"cores": 2}, "race", "on another core"),
        ({"cores": 33}, "field-range", "the chip has 32"),
        ({"summed": "asc.wait_flag m -> fix 0"}, "deadlock", "pipe fix waits"),
        ({"mmad": AGAIN}, "uninitialised", "asc.mmad reads byte 0 of %c0"),
        ({"mmad": ("k 40", "k 41")}, "uninitialised", "of %b1"),
        ({"mmad": ("n 20", "n 19")}, "uninitialised", "asc.fixpipe reads"),
        ({"mmad": ("m 32", "m 4096")}, "field-range", "Mmad takes 0..4095"),
        ({"mmad": ("m 32", "m 64")}, "out-of-bounds", "of %a0"),
        ({"mmad": ("%c0 + 0", "%c0 + 512")}, "misaligned", "1024 B"),
        ({"a_load": ("%a0 + 0", "%a0 + 32")}, "misaligned", "512 B"),
        ({"a_load": ("rows 2", "rows 256")}, "field-range", "LoadData takes 0..255"),
        ({"a_load": ("dst_pitch 2", "dst_pitch 1")}, "overlap", "no defined order"),
        ({"a_in": ("rows 32", "rows 31")}, "uninitialised", "of %a1"),
        ({"a_in": ("src_pitch 40", "src_pitch 41")}, "out-of-bounds", "of %a,"),
        ({"a_in": ("dst_pitch 32", "dst_pitch 0")}, "field-range", "Nd2Nz takes 1..16384"),
        ({"out": ("%c + 0", "%c + 4")}, "out-of-bounds", "of %c,"),
    ],
)
def test_a_planted_fault(edits, rule, words):
    (finding,) = run(**edits).findings
    assert (finding.rule, words in finding.message) == (rule, True), finding


def test_lint_finds_a_missing_flag_without_running():
    assert api.lint(kernel()).findings == []
    assert [each.rule for each in api.lint(kernel(summed="")).findings] == ["missing-flag"]


def test_lint_finds_an_address_off_its_fractal():
    findings = api.lint(kernel(mmad=("%a0 + 0", "%a0 + 32"))).findings
    assert [each.rule for each in findings] == ["misaligned"]


def test_flags_and_barriers_are_inserted_into_instructions_too():
    bare = kernel(staged="", loaded="", summed="", mmad=f"{STEPS['mmad']}\n{AGAIN}")
    result = api.run(bare, "asc-insert-sync", {"a": A, "b": B})
    assert result.findings == []
    np.testing.assert_array_equal(result.outputs["c"], 2 * A @ B)


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        ({"launch": ""}, "must stand in an asc.launch cube"),
        ({"staged": "asc.pipe_barrier v"}, "a cube core has no pipe v"),
        ({"a_in": ("%a1", "%a0")}, "copies from gm to l1, not from gm to l0a"),
        ({"a_in": ("%a +", "%c +")}, "can't convert f32 to f16"),
        ({"mmad": ("%b0", "%a0")}, "%a0 must be in #asc.l0b"),
        ({"out": "asc.vf {}"}, "a cube core runs no vector function"),
        (
            {"a_load": "asc.data_copy %a1 + 0 to %a0 + 0 bursts 1 length 1 src_gap 0 dst_gap 0"},
            "can't copy from l1 to l0a",
        ),
    ],
)
def test_what_the_verifier_refuses(edits, cause):
    with pytest.raises(InputError, match=cause):
        kernel(**edits)
