"""Ascend C output: its text, and what its host and kernel code do when a C++ compiler builds it."""

import itertools

import numpy as np
import pytest
from ascendc_harness import assert_same_calls, build, case_of, needs_compiler, run_program
from ascendc_round_trip import assert_round_trip, assert_same_run
from hypothesis import Phase, given, note, settings
from hypothesis import strategies as st
from linalg_programs import linalg_program
from mixed_programs import mixed_program

from support import EXAMPLES, compiled_example
from xasc import api
from xasc.lowering.ascendc import ascend_c
from xasc.lowering.c_code import comment, identifier


def example(name):
    module = compiled_example(name, "asc-compile").module
    return module, case_of(module, EXAMPLES / f"{name}.py")


@pytest.mark.parametrize("name", sorted(p.stem for p in EXAMPLES.glob("ascendc/*.asc")))
def test_the_golden_files_are_current(name):
    written = ascend_c(compiled_example(name, "asc-compile").module, main=True)
    assert written == (EXAMPLES / f"ascendc/{name}.asc").read_text(), "if it is right: make golden"


def test_writing_leaves_the_module_as_it_is():
    module = compiled_example("nd_to_nz", "asc-compile").module
    before = str(module)
    assert ascend_c(module) == ascend_c(module)
    assert str(module) == before


@needs_compiler
@pytest.mark.parametrize(
    ("right", "wrong"),
    [(".kStep = ", ".kStep = 1 + "), ("step % 2", "1"), ("++step", "step += 2")],
)
def test_a_planted_fault_changes_the_calls(right, wrong, tmp_path):
    module, case = example("matmul")
    text = ascend_c(module, main=True).replace(right, wrong)
    with pytest.raises(AssertionError, match="the calls differ"):
        assert_same_calls(module, case, tmp_path, text)


@pytest.mark.parametrize(
    ("right", "wrong"), [("Reg::Max(m_1, m_1,", "Reg::Max(m_1, m,"), ("pair, 129", "pair, 128")]
)
def test_a_planted_fault_breaks_the_round_trip(right, wrong, tmp_path):
    with pytest.raises(AssertionError, match=r"not equal|Diagnostic"):
        assert_round_trip(*example("softmax_tail"), tmp_path, lambda t: t.replace(right, wrong))


HEADER = """using namespace AscendC::Reg;
__simd_vf__ inline void Walk(__ubuf__ float* y, __ubuf__ float* x, int8_t unused, uint16_t rows,
                             uint32_t n, bool flips)
{
    RegTensor<float> a, b, kept;
    MaskReg all = CreateMask<float>();
    Duplicate(b, 2.0f);
    for (uint16_t i = 0; i < rows * 4; ++i) {
        LoadAlign(a, x + (i >> 2) * 264 + (i & 3) * 64);
        if (flips) { RegTensor<float> t = a; a = b; b = t; } else { Sub(a, a, b, all); }
        StoreAlign(y + i * 64, a, all);
    }
    StoreAlign(y + 1536 + (uint32_t)(int32_t)n / 64 * 64, b, all);
    uint32_t left = n, wrapped = n - 70;
    __ubuf__ float* to = y + 1024;
    while (left > 0) {
        MaskReg some = UpdateMask<float>(left);
        Add<float, MaskMergeMode::MERGING>(kept, b, a, some);
        if (wrapped > 1000) { Neg(kept, kept, some); }
        StoreAlign<float, PostLiteral::POST_MODE_UPDATE>(to, kept, 64, some);
    }
}"""


@pytest.mark.parametrize("pipeline", ["", "asc-nest-loops,asc-lower-loops"])
def test_an_imported_function_comes_back_with_its_signature(pipeline, tmp_path):
    (tmp_path / "in.h").write_text(HEADER)
    source = api.compile(tmp_path / "in.h", "").module
    (tmp_path / "out.h").write_text(text := ascend_c(api.compile(source, pipeline).module))
    assert " ".join(HEADER.split("\n", 1)[1].split(")")[0].split()) in " ".join(text.split())
    assert (">> 2" in text) == (pipeline == "")
    data = {"x": np.random.default_rng(0).standard_normal(1024), "y": np.zeros(2048), "unused": 0}
    for n, flips in itertools.product([0, 5, 130], [0, 1]):
        arguments = data | {"rows": 2, "n": n, "flips": flips}
        assert_same_run(source, api.compile(tmp_path / "out.h", "").module, arguments)


@pytest.mark.parametrize("trips", ["n >> 30", "n / 1073741824u", "n > 9 ? 3 : 1", "n % 5"])
def test_a_large_unsigned_number_keeps_its_meaning(trips, tmp_path):
    (tmp_path / "in.h").write_text(
        "using namespace AscendC::Reg;\n__simd_vf__ void F(__ubuf__ float* y, uint32_t n) {\n"
        "RegTensor<float> one; MaskReg all = CreateMask<float>(); Duplicate(one, 1.0f);\n"
        f"uint16_t trips = {trips};\n"
        "for (uint16_t i = 0; i < trips; ++i) { StoreAlign(y + i * 64, one, all); } }"
    )
    source = api.compile(tmp_path / "in.h", "").module
    (tmp_path / "out.h").write_text(ascend_c(source))
    back = api.compile(tmp_path / "out.h", "").module
    assert_same_run(source, back, {"y": np.zeros(256), "n": 3 * 2**30})


@needs_compiler
@settings(max_examples=settings().max_examples // 6, phases=[Phase.generate])
@given(random=st.randoms(use_true_random=True))
def test_generated_kernels_make_the_interpreters_calls(random, tmp_path_factory):
    if random.random() < 0.5:
        (text, shapes, _), params = mixed_program(random), {}
    else:
        text, sweep, shapes = linalg_program(random)
        params = {name: values[-1] for name, values in sweep.items()}
    note(f"{params} {shapes}\n{text}")
    module = api.compile(api.parse_module(text)).module
    assert_same_calls(module, case_of(module, None, params, shapes), tmp_path_factory.mktemp("asc"))


@needs_compiler
def test_main_says_what_is_wrong_with_its_input(tmp_path):
    build(ascend_c(example("softmax_tail")[0], main=True), tmp_path)
    assert run_program(tmp_path).stderr == "usage: ./a.out n scale\n"
    assert run_program(tmp_path, 5, 0.5).stderr.startswith("s.bin must hold 65536 bytes\n")
    for name, size in {"s": 65536, "max": 256, "sum": 256}.items():
        (tmp_path / f"{name}.bin").write_bytes(bytes(size))
    assert [run_program(tmp_path, n, 0.5).returncode for n in (0, 257, "x", "5x")] == [1, 1, 2, 2]
    assert not (tmp_path / "p.bin").exists()
    assert run_program(tmp_path, 256, 0.5).returncode == 0
    assert (tmp_path / "p.bin").stat().st_size == 32768


INTEGER_OPS = """addi subi muli divsi divui remsi remui floordivsi ceildivsi ceildivui andi ori xori
minsi maxsi minui maxui"""
INTEGER_TESTS = "eq ne slt sle sgt sge ult ule ugt uge"
FLOAT_OPS = "addf subf mulf divf maximumf minimumf maxnumf minnumf"
FLOAT_TESTS = "oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno"


@needs_compiler
@pytest.mark.parametrize("type_", ["i8", "i16", "i32", "i64", "f32"])
def test_scalar_arithmetic_means_what_it_does_in_the_interpreter(type_, tmp_path):
    is_float = type_ == "f32"
    ops = (FLOAT_OPS if is_float else INTEGER_OPS).split()
    tests = (FLOAT_TESTS if is_float else INTEGER_TESTS).split()
    lines = [(f"arith.{op} %a, %b : {type_}", type_) for op in ops]
    lines += [(f"arith.cmp{type_[0]} {test}, %a, %b : {type_}", "i1") for test in tests]
    # Each op again on the result of another, which may need brackets.
    lines += [(f"arith.{op} %{n}, %b : {type_}", type_) for n, op in enumerate(reversed(ops))]
    lines += [(f"arith.{ops[n % 3]} %a, %{n} : {type_}", type_) for n in range(len(ops))]
    if not is_float:
        lines += [(f"arith.{op} %a : {type_} to f32", "f32") for op in ("sitofp", "uitofp")]
        lines += [(f"arith.{op} %a, %three : {type_}", type_) for op in ("shli", "shrsi", "shrui")]
    body = "\n".join(f"%{n} = {line}" for n, (line, _) in enumerate(lines))
    returned = [n for n in range(len(lines)) if n >= len(ops) or n % 2]
    types = ", ".join(lines[n][1] for n in returned)
    module = api.parse_module(
        f"func.func @f(%a: {type_}, %b: {type_}) -> ({types}) {{\n"
        f"%three = arith.constant 3{'.0' * is_float} : {type_}\n{body}\n"
        f"return {', '.join(f'%{n}' for n in returned)} : {types}\n}}"
    )
    build(ascend_c(module, main=True), tmp_path)
    values = [-2.5, 0.1, np.inf, np.nan] if is_float else [-100, -7, 2, 7, 99]
    for a, b in itertools.product(values, repeat=2):
        outputs = api.run(module, "", {"a": a, "b": b}).outputs
        got = list(map(float, run_program(tmp_path, a, b).stdout.split()))
        np.testing.assert_array_equal(got, list(map(float, outputs.values())), f"{a}, {b}")


@pytest.mark.parametrize(
    ("wanted", "safe"),
    [
        ("tile_max", "tile_max"),
        ("new", "new_"),
        ("half", "half_"),
        ("size_t", "size_t_"),
        ("0", "arg0"),
        ("a.b-c$", "a_b_c"),
        ("__global__", "global"),
        ("DataCopy", "datacopy"),
        ("größe", "gr_e"),
        ("); evil(", "evil"),
        ("", "value"),
    ],
)
def test_names_are_made_safe(wanted, safe):
    assert identifier(wanted) == safe


def test_text_stays_in_its_comment():
    assert comment("a\nint x; \\\n b??/") == ["// a_int x; __ b_/"]
