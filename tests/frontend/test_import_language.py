"""The C++ around the calls: loops, templates, structs, blocks, and what is refused."""

# A line of C++ reads best whole.
# ruff: noqa: E501

import numpy as np
import pytest

from support import assert_equivalent, ops_named
from xasc import api
from xasc.frontend.ascendc import SourceFile, import_function

COPY = "LoadAlign(r, x + {}); StoreAlign(y + {}, r, all);"


def function(body, before=""):
    """`before` is on line 1, and `body` on line 4."""
    return f"""{before}
__simd_vf__ void f(__ubuf__ float* x, __ubuf__ float* y, uint16_t n, uint32_t m, int32_t k) {{
    RegTensor<float> r; MaskReg all = CreateMask<float>();
    {body}
}}"""


def over(header, source="i * 64", destination="i * 64"):
    return f"for ({header}) {{ {COPY.format(source, destination)} }}"


HARDWARE = "uint16_t i = 0; i < n; ++i"


@pytest.mark.parametrize(
    ("body", "loop", "rules"),
    [
        (over(HARDWARE, "i * m * 8 + k * 8"), "ascv.loop", []),
        (over(HARDWARE, "i * GetVecLen() / sizeof(float)"), "ascv.loop", []),
        (over("uint16_t i = 0; k > i; i++"), "ascv.loop", []),
        (over("uint16_t i = 0; i < m / k; i += 1"), "ascv.loop", []),
        ("uint16_t i; " + over("i = 0; i < n; ++i"), "ascv.loop", []),
        (over(HARDWARE + ", x += m * 8, y += 64", 0, 0), "ascv.loop", []),
        (f"for (uint16_t j = 0; j < n; ++j) {over('uint16_t i = 0; i < n - j; ++i', 0, 'j * 4096 + i * 64')}", "ascv.loop", ["missing-barrier"]),
        (over(HARDWARE, "uint16_t(i * k) * 64"), "ascv.loop", []),
        (over(HARDWARE, "(i >> 2) * 512 + (i & 3) * 64"), "scf.for", ["loop-division"] * 2),
        (over(HARDWARE, "(i < 2 ? 64 : 0)"), "scf.for", ["loop-branch"]),
        (over("uint16_t i = 1; i <= n; ++i"), "scf.for", ["loop-start"]),
        (over("uint16_t i = 0; i < n; i += 2"), "scf.for", ["loop-step"]),
        (over("int i = 0; i < m; ++i"), "scf.for", ["loop-header"]),
        (over("uint16_t i = n; i > 0; --i"), "scf.for", ["loop-header"]),
        (over("uint16_t i = 1; i < n; i *= 2", 0), "scf.while", ["loop-while", "missing-barrier"]),
    ],
    ids=lambda each: str(each)[:60],
)  # fmt: skip
def test_a_loop_is_a_hardware_loop_or_lint_says_why_not(imported, body, loop, rules):
    module = imported(function(body))
    assert {op.name for op in module.walk() if op.regions} - {"builtin.module", "func.func"} == {
        "asc.vf",
        loop,
    }
    findings = api.lint(module).findings
    assert [(each.rule, each.position.line) for each in findings] == [(rule, 4) for rule in rules]


@pytest.mark.parametrize(
    "body",
    [
        over(HARDWARE, "(i >> 2) * 512 + (i & 3) * 64"),
        over("uint32_t i = 2; i < n; i += 3", "i / 3 * 64"),
        f"for ({HARDWARE}) {{ if (k == 0) continue; {COPY.format('i * 64', 'i * 64')} }}",
    ],
)
def test_the_passes_make_hardware_loops_of_imported_ones(imported, body):
    module, pipeline = imported(function(body)), "asc-nest-loops,asc-lower-loops"
    sweep, shapes = {"n": range(11), "m": [0], "k": [0, 1]}, {"x": [2048], "y": [2048]}
    report = assert_equivalent(module, pipeline, sweep, shapes=shapes)
    assert report.cases[0].statistics.software_loops == 0


def test_a_pointer_keeps_its_place_after_loops_and_branches(imported):
    body = f"""
        for ({HARDWARE}) for (uint16_t j = 0; j < m; ++j) LoadAlign<float, PostLiteral::POST_MODE_UPDATE>(r, x, 8);
        __ubuf__ float* z = nullptr;
        if (k) z = x + 8; else {{ z = x; Duplicate(r, 0); }}
        while (k > 0) {{ z += k * 8; k /= 2; }}
        LoadAlign(r, z); StoreAlign(y, r, all);"""
    module = imported(function(body))
    for n, m, k, first in ((0, 3, 0, 0), (2, 3, 0, 48), (2, 3, 5, 48 + 8 + 8 * (5 + 2 + 1))):
        arguments = {"x": np.arange(512), "n": n, "m": m, "k": k}
        result = api.run(module, "", arguments, shapes={"y": [64]})
        assert (result.findings, result.outputs["y"][0]) == ([], first)


def test_structs_arrays_references_and_overloads(imported):
    module = imported(
        """
        struct Step { int size = 2; int twice() const { return 2 * size; } };
        template <class T> struct Job { __ubuf__ T* y; Step step; };
        constexpr float TABLE[] = {5, 7};
        namespace a::b {
        enum Kind { FIRST, SECOND };
        __simd_callee__ void Bump(RegTensor<float>& r, int& count, float by = 1) {
            MaskReg all = CreateMask<float>(); Adds(r, r, by + count++, all);
        }
        template <class T, Kind kind> __aicore__ void Run(Missing<T> tensor) { Unknown(tensor); }
        template <class T, Kind kind> __simd_vf__ void Run(Job<T> job) {
            RegTensor<T> r[2]; MaskReg all = CreateMask<T>();
            Step plain, given{.size = 10}, copy = given;
            int count = plain.size + copy.twice() + job.step.size;
            auto& chosen = r[kind];
            Duplicate(chosen, TABLE[kind]);
            Bump(r[1], count); Bump(r[1], count, 0.5f);
            StoreAlign(job.y, r[1], all);
        }}""",
        "a::b::Run",
        ["float, SECOND"],
    )
    result = api.run(module, "", {"job_step_size": 100}, shapes={"job_y": [64]})
    assert set(result.outputs["job_y"]) == {7 + (1 + 122) + (0.5 + 123)}


def test_an_instruction_as_a_template_argument_and_a_helper_with_a_name_of_ours(imported):
    module = imported(
        """uint32_t DivCeil(uint32_t a, uint32_t b) { return a + b; }
        template <auto Combine> __simd_vf__ void f() {
            RegTensor<float> r; MaskReg all = CreateMask<float>();
            Duplicate(r, DivCeil(3, 4)); Combine(r, r, r, all); }""",
        template_args=["Max<float, MaskMergeMode::MERGING, RegTensor<float>>"],
    )
    assert "ascv.merging max" in str(module)
    assert "7.000000e+00" in str(module)


def test_an_integer_parameter_that_is_only_an_address_is_a_pointer(imported):
    module = imported("""__simd_vf__ void f(const uint64_t from, uint64_t to) {
        RegTensor<half> r; MaskReg all = CreateMask<half>();
        LoadAlign(r, (__ubuf__ half*&)from + 16); StoreAlign((__ubuf__ half*)(to + 32), r, all); }""")
    result = api.run(module, "", {"from": np.arange(144)}, shapes={"to": [144]})
    assert result.outputs["to"][16:].tolist() == list(range(16, 144))


BLOCKS = """
struct Tiling { float other, factor; };
template <class T> struct Base { Tiling* tiling_; TQue<QuePosition::VECIN, 1> queue_; };
template <class T> class Kernel : public Base<T> {
    void Init(const Lost* tiling) { pipe_.InitBuffer(this->queue_, 1, tiling->size); }
    void Scale(uint32_t n, int unused);
    TPipe pipe_;
};
template <class T> __aicore__ void Kernel<T>::Scale(uint32_t n, int unused) {
        auto tensor = this->queue_.template DeQue<T>();
        DataCopyPad(tensor, DataCopyExtParams{1, n * 2, 0, 0, 0});
        constexpr uint32_t first = platform::First();
        auto x = reinterpret_cast<__ubuf__ T*>(tensor.GetPhyAddr());
        uint32_t lanes = GetVecLen() / sizeof(T);
        uint16_t trips = CeilDivision(n, lanes), skipped = 0;
        if (unused) { skipped = Lost(); } else { SetFlag<HardEvent::V_S>(0); }
        __VEC_SCOPE__ {
            RegTensor<T> r;
            for (uint16_t i = 0; i < trips; ++i) {
                MaskReg m = UpdateMask<T>(n);
                DataCopy(r, x + i * lanes); Muls(r, r, this->tiling_->factor + skipped + first, m);
                DataCopy(x + i * lanes, r, m);
            }
        }
        __VEC_SCOPE__ { mem_bar(VST_VLD); }
        this->queue_.FreeTensor(tensor);
}"""


def test_a_block_takes_as_arguments_what_it_can_not_derive(imported):
    with pytest.raises(api.InputError, match="choose a function with --entry: Scale:17, Scale:25"):
        imported(BLOCKS, "Scale", ["half"])
    module = imported(BLOCKS, "Scale:17", ["half"])
    (block,) = ops_named(module, "func.func")
    assert [each.name_hint for each in block.args] == [
        "n",
        "first",
        "x",
        "skipped",
        "tiling__factor",
    ]
    result = api.run(
        module, "", {"x": np.ones(256), "n": 130, "first": 0, "skipped": 1, "tiling__factor": 2}
    )
    assert result.outputs["x"].tolist() == [3] * 130 + [1] * 126


def test_a_block_in_a_loop_takes_what_the_loop_changes(imported):
    module = imported("""void f(uint32_t n) {
        uint32_t left = n;
        for (int row = 0; row < 4; ++row) {
            int at = row * 2, fixed = 3;
            __VEC_SCOPE__ { RegTensor<int> r; Duplicate(r, at + fixed, UpdateMask<int>(left)); }
        }}""")
    assert [each.name_hint for each in ops_named(module, "func.func")[0].args] == ["left", "at"]


def test_a_block_is_refused_only_for_the_errors_around_it_that_reach_it(imported):
    text = """void f(TQue<1> queue, uint16_t n) {
        Lost lost; DataCopyPad(queue);
        __VEC_SCOPE__ { RegTensor<float> r; Duplicate(r, %s); } }"""
    assert len(ops_named(imported(text % "n"), "ascv.duplicate")) == 1
    with pytest.raises(api.InputError, match=r"f.h:2:9: error: unknown type name 'Lost'"):
        imported(text % "lost.value")


@pytest.mark.parametrize(
    ("before", "body", "line", "words"),
    [
        ("", "Rsqrt(r, r, all);", 4, "undeclared identifier 'Rsqrt'"),
        ('#include "lost.h"', "Duplicate(r, LOST);", 4, "not found (see -I): lost.h"),
        ("constexpr int K = LOST;", "Duplicate(r, K);", 1, "'LOST'"),
        ("constexpr Lost K = 1;", "Duplicate(r, K);", 1, "'Lost'"),
        ("using A = Lost; using B = A;", "RegTensor<B> b; Duplicate(b, 1);", 4, "'B'"),
        ("constexpr Lost K = 1;\n#define FILL Duplicate(r, K)", "FILL;", 5, "has an error"),
        ("void g(Lost) {}", "g(1);", 1, "'Lost'"),
        ("void g();", "g();", 4, "g has no definition"),
        ("int g(int a) { return a ? g(a - 1) : 0; }", "k = g(k);", 1, "g calls itself"),
        ("int count;", "Duplicate(r, count);", 4, "count is neither a local variable nor"),
        ("", "int a; Duplicate(r, a);", 4, "a (int32_t) has no value"),
        ("", "Duplicate(r, x[0]);", 4, "scalar loads and stores in UB"),
        ("", "LoadAlign(r, k ? x : y);", 4, "decided at run time"),
        ("", f"for ({HARDWARE}) {{ LoadAlign(r, x); x = y; }}", 4, "decided at run time"),
        ("", f"for ({HARDWARE}) if (k) break;", 4, "can't have break"),
        ("", f"for ({HARDWARE}) if (k) return;", 4, "return from within a loop"),
        ("", "for (uint16_t i = 0; i < 70000; ++i) {}", 4, "never ends"),
        ("", "switch (k) {}", 4, "switch statement is not supported"),
        ("", "[&] { Duplicate(r, 1); }();", 4, "lambda"),
        ("", "RegTensor<float> a[2]; Abs(r, a[k], all);", 4, "must be a constant"),
        ("", "RegTensor<int64_t> wide;", 4, "RegTensor<long>, which is not supported"),
        ("", "RegTensor<half> h; Cast(h, r, all);", 4, "needs a RoundMode"),
        ("", "Mul<float, MaskMergeMode::MERGING>(r, r, r, all);", 4, "have MERGING"),
        ("", "RegTensor<bfloat16_t> b; Muls(b, b, 2, all);", 4, "not bf16"),
        ("", "UnalignReg u; LoadUnAlign(r, u, x);", 4, "before LoadUnAlignPre"),
        ("", "k = " + "k + " * 200 + "1;", 4, "limit of 128"),
        ("", "k = " + "(" * 99 + "1" + ")" * 99 + ";", 4, "maximum of 64"),
        ("", "k = " + "k + " * 20000 + "1;", 4, "limit of 1,000 operators"),
        ("struct Guard { ~Guard(); };", "Guard g;", 4, "g is Guard, which is not supported"),
        ("", "if (k++) " * 20 + ";", 4, "limit of 16"),
    ],
    ids=lambda each: str(each)[:30],
)
def test_what_can_not_be_resolved_is_refused_by_name_and_line(imported, before, body, line, words):
    with pytest.raises(api.InputError) as refusal:
        imported(function(body, before))
    assert words in refusal.value.message
    assert refusal.value.position.line == line


def test_errors_in_code_that_is_not_reached_are_ignored(imported):
    before = '#include "acl/acl.h"\nconstexpr aclError n = 0; int main() { Kernel<<<1>>>(lost); }'
    assert len(ops_named(imported(function(over(HARDWARE), before)), "ascv.loop")) == 1


def test_a_template_in_a_header_that_includes_itself(imported):
    text = '#ifndef F\n#define F\n#include "f.h"\ntemplate <int> __simd_vf__ void f() {}\n#endif'
    assert len(ops_named(imported(text, "f", ["1"]), "asc.vf")) == 1


def test_a_file_as_users_save_it_imports_alike(tmp_path):
    # In GBK the last character of the comment ends in the byte of a backslash.
    header, text = (
        "// 注释乗\nconstexpr int K = 64;\n",
        function(over(HARDWARE, "i * K"), '#include "k.h" // 乗'),
    )
    printed = set()
    for encoding, newline in (("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("gbk", "\r\n")):
        (folder := tmp_path / f"算子 {encoding}").mkdir()
        for name, contents in (("k.h", header), ("f.h", text)):
            (folder / name).write_text(contents, encoding, newline=newline)
        module = import_function(folder / "f.h")
        printed.add((str(module), *(op.location.line.data for op in module.walk())))
    assert len(printed) == 1
    (folder / "f.h").write_text(text, "utf-16")
    with pytest.raises(api.InputError, match="UTF-16"):
        SourceFile(folder / "f.h")
