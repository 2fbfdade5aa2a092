"""The C as a whole: what it refuses, how it builds, and the program that times it."""

import re
import subprocess

import numpy as np
import pytest
from sve_harness import (
    STRICT,
    assembly_without_warnings,
    assert_engines_agree,
    needs_gcc,
    needs_qemu,
)

from support import EXAMPLES, compiled_example, ops_named
from xasc import api
from xasc.lowering.ascendc import ascend_c
from xasc.lowering.sve import toolchain
from xasc.lowering.sve.c_target import c_source, sve_c

VECTOR = "!sve.vec<f32>"
CONSTANTS = "".join(f"%c{n} = arith.constant {n} : index\n" for n in (0, 1, 4, 64))


def function(arguments, body, results="", name="@f", before=""):
    return api.parse_module(
        f"{before}\nfunc.func {name}({arguments}) -> ({results}) {{\n{CONSTANTS}{body}\n}}"
    )


@pytest.mark.parametrize("name", sorted(p.stem for p in EXAMPLES.glob("a64fx/*.c")))
def test_the_golden_files_are_current(name):
    written = sve_c(compiled_example(name, "sve-compile").module)
    assert written == (EXAMPLES / f"a64fx/{name}.c").read_text(), "if it is right: make golden"


def test_code_for_one_chip_is_refused_for_the_other():
    with pytest.raises(api.InputError, match=r"softmax_tail.mlir:\d+.*for Ascend; use -t ascendc"):
        sve_c(api.load(EXAMPLES / "softmax_tail.mlir"))
    with pytest.raises(api.InputError, match="for the A64FX; use -t sve-c"):
        ascend_c(function("", "%all = sve.ptrue b8\nreturn"))


def test_what_is_no_instruction_says_what_to_add():
    with pytest.raises(api.InputError, match=r"matmul.mlir:\d+.*linalg.*add -p sve-compile"):
        sve_c(api.load(EXAMPLES / "matmul.mlir"))
    body = f"%p = sve.ptrue b8\n%v = sve.dup %x : {VECTOR}\n%e = sve.function exp %p, %v : {VECTOR}"
    with pytest.raises(api.InputError, match=r"sve\.function.*add -p sve-compile"):
        sve_c(function("%x: f32", f"{body}\nreturn"))


def test_main_needs_the_sizes_of_results_beforehand():
    body = """%n = memref.load %x[] : memref<index>
    %y = memref.alloc(%n) : memref<?xf32>
    return %y : memref<?xf32>"""
    module = function("%x: memref<index>", body, "memref<?xf32>")
    assert "result0: ? of f32" in sve_c(module)
    with pytest.raises(api.InputError, match="the size of a result depends on data"):
        sve_c(module, main=True)


def test_each_loop_knows_its_lines_and_the_module_stays_as_it_is():
    body = """scf.for %row = %c0 to %c4 step %c1 {
      scf.for %idle = %c0 to %c4 step %c1 {}
      scf.for %column = %c0 to %c4 step %c1 { memref.store %v, %x[%row, %column] : memref<4x4xf32> }
    } {sve.threads}
    return"""
    before = str(module := function("%x: memref<4x4xf32>, %v: f32", body))
    source = c_source(module)
    outer, _, inner = ops_named(module, "scf.for")
    lines = ["", *map(str.strip, source.text.splitlines())]
    assert source.loop_lines.keys() == {outer, inner}
    assert lines[source.loop_lines[outer].start].startswith("for (int64_t row = 0;")
    assert [lines[each] for each in source.loop_lines[inner]][1:] == [
        "x[row * 4 + column] = v;",
        "}",
    ]
    assert str(module) == before


@needs_gcc
def test_names_and_messages_stay_text():
    body = """%all = sve.ptrue b8
    %svld1_f32 = sve.ld1 %all, %free + %c0 : !sve.vec<f32>
    %new_scratch = memref.alloc(%int) : memref<?xf32>
    %NULL = memref.get_global @"x[]; #error" : memref<16xf32>
    %svbool_t = sve.ld1 %all, %NULL + %c0 : !sve.vec<f32>
    sve.st1 %all, %new_scratch + %c0, %svld1_f32
    sve.st1 %all, %free + %c0, %svbool_t
    cf.assert %true, "*/\\0A#error ??/\\000\\00\\\\"
    return"""
    table = 'memref.global "private" constant @"x[]; #error" : memref<16xf32> = dense<0.5>'
    module = function("%free: memref<?xf32>, %int: index, %true: i1", body, "", "@exp", table)
    assert "\nexp_kernel:" in assembly_without_warnings(module)


@needs_gcc
def test_the_sums_of_a_product_stay_in_registers_with_any_flags():
    """The file asks for the rest itself."""
    source = c_source(compiled_example("matmul", "sve-compile").module)
    assembly = toolchain.compile_to_assembly(source.text, STRICT, toolchain.CHIP_FLAGS)
    loops = re.findall(r"^(\.L\d+):\n((?:\t.*\n)*?)\tb\w+\t\1\n", assembly, re.MULTILINE)
    hot = max((body for _, body in loops), key=lambda body: body.count("\tfm"))
    mnemonics = re.findall(r"^\t(\w+)", hot, re.MULTILINE)
    assert mnemonics.count("fmla") + mnemonics.count("fmad") >= 18
    assert not {"str", "ldr", "st1w", "mov"} & {*mnemonics}
    assert "sp" not in hot
    assert not re.search(r"\tm(rs|sr)\t", assembly)


@needs_gcc
def test_no_build_fuses_a_product_with_a_sum():
    body = "%p = arith.mulf %x, %x : f32\n%s = arith.addf %p, %x : f32\nreturn %s : f32"
    text = sve_c(function("%x: f32", body, "f32"))
    flags = ("-O3", "-mcpu=a64fx", "-ffp-contract=fast")
    assert "fmadd" not in toolchain.compile_to_assembly(text, flags=flags)
    assert "fmadd" in toolchain.compile_to_assembly(text.replace("#pragma", "//"), flags=flags)
    with pytest.raises(api.InputError, match="drop -ffast-math"):
        toolchain.compile_to_assembly(text, ["-ffast-math"])


@pytest.mark.parametrize(
    ("tool", "package"),
    [
        (toolchain.GCC, "gcc-aarch64-linux-gnu"),
        (toolchain.QEMU, "qemu-user"),
        (toolchain.MCA, "llvm-22"),
    ],
)
def test_a_missing_tool_names_its_package(tool, package, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(api.InputError, match=f"{tool} is not installed.* {package}$"):
        toolchain.find_tool(tool)


def test_all_missing_tools_are_named_at_once(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    packages = "gcc-aarch64-linux-gnu qemu-user libc6-dev-arm64-cross"
    with pytest.raises(api.InputError, match=f"are not installed.* packages {packages}$"):
        api.run(function("", "return"), engine="qemu")


def test_a_missing_library_names_its_package(monkeypatch, tmp_path):
    (gcc := tmp_path / toolchain.GCC).write_text("#!/bin/sh\n[ $# = 1 ] && echo libc.a\n")
    gcc.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(api.InputError, match="libc6-dev-arm64-cross"):
        toolchain.compile_to_assembly("")


@needs_qemu
def test_registers_through_loops_branches_and_threads():
    """Sums that swap or are read after their update must not share a variable."""
    v = VECTOR
    body = f"""%all = sve.ptrue b32
    %table = memref.get_global @table : memref<16xf32>
    %far = sve.tag %x tag 97 : memref<16xf32>
    sve.prefetch l1 store %far + %c64
    %first = sve.ld1 %all, %far + %c0 : {v}
    %second = sve.ld1 %all, %table + %c0 : {v}
    %r:3 = scf.for %i = %c0 to %c4 step %c1 iter_args(%a = %first, %b = %second, %c = %first)
        -> ({v}, {v}, {v}) {{
      %bits = sve.reinterpret %c : !sve.vec<i32>
      %inner = scf.for %j = %c0 to %i step %c1 iter_args(%d = %c) -> {v} {{
        %next = sve.add %all, %d, %a : {v}
        scf.yield %next : {v}
      }}
      %old = sve.reinterpret %bits : {v}
      %grown = sve.add %all, %a, %old : {v}
      %is_first = arith.cmpi eq, %i, %c0 : index
      %chosen = scf.if %is_first -> {v} {{ scf.yield %a : {v} }} else {{ scf.yield %grown : {v} }}
      scf.yield %b, %chosen, %inner : {v}, {v}, {v}
    }}
    %w:2 = scf.while (%count = %c0, %e = %r#0) : (index, {v}) -> (index, {v}) {{
      %goes_on = arith.cmpi slt, %count, %c4 : index
      scf.condition(%goes_on) %count, %e : index, {v}
    }} do {{
    ^bb0(%before: index, %f: {v}):
      %after = arith.addi %before, %c1 : index
      %less = sve.sub %all, %f, %second : {v}
      scf.yield %after, %less : index, {v}
    }}
    %above = sve.cmp gt %all, %w#1, %r#1
    scf.for %row = %c0 to %n step %c1 {{
      %own = memref.alloc(%c64) : memref<?xf32>
      %sum = sve.add merge %above, %r#2, %r#1 : {v}
      sve.st1 %all, %own + %c0, %sum
      %back = sve.ld1 %all, %own + %c0 : {v}
      %at = arith.muli %row, %c64 : index
      sve.st1 %all, %y + %at, %back
    }} {{sve.threads}}
    return"""
    numbers = np.arange(16.0).tolist()
    table = f'memref.global "private" constant @table : memref<16xf32> = dense<{numbers}>'
    module = function("%x: memref<16xf32>, %y: memref<9x16xf32>, %n: index", body, before=table)
    outputs = assert_engines_agree(module, {"x": np.linspace(9, -9, 16), "n": 8})
    assert np.isfinite(outputs["y"][:8]).all()
    assert np.isnan(outputs["y"][8]).all()


@needs_qemu
def test_the_timing_program(tmp_path):
    body = """asc.assume %n in [0, 8]
    asc.assume %scale in [0.0, 1.0]
    %y = memref.alloc(%n) : memref<?xbf16>
    scf.for %i = %c0 to %n step %c1 {
      %v = memref.load %x[%i] : memref<?xbf16>
      %scaled = arith.mulf %v, %scale : bf16
      memref.store %scaled, %y[%i] : memref<?xbf16>
    } {sve.threads}
    return %y : memref<?xbf16>"""
    module = function("%x: memref<?xbf16>, %n: index, %scale: bf16", body, "memref<?xbf16>")
    source = c_source(module, main=True)
    assert "// Run:   ./f n scale x_dim0 [--flop COUNT] [--repeats COUNT]" in source.text
    toolchain.compile_to_program(source.text, tmp_path / "f", (*source.extra_flags, *STRICT))

    def run(arguments):
        command = [*toolchain.emulator_command(tmp_path / "f"), *arguments.split()]
        threads = {"OMP_NUM_THREADS": "3", "OMP_WAIT_POLICY": "passive"}
        return subprocess.run(command, capture_output=True, text=True, env=threads, check=False)

    printed = run("8 0.5 8 --flop 4e9 --repeats 3").stdout
    seconds, rate = map(float, re.findall(r"best ([\d.e+-]+)", printed))
    assert rate == pytest.approx(4 / seconds, rel=1e-2)
    assert re.search(r"of 3,.*\nthreads: 3\nclock: [\d.]+ GHz.*Eco mode", printed, re.DOTALL)
    for arguments, status, message in [
        ("8 0.5", 2, "wrong number of arguments"),
        ("8 half 8", 2, "not a number: half"),
        ("8 0.5 -1", 2, "out of range: -1"),
        ("9 0.5 9", 1, "f returned 2"),
    ]:
        assert ((done := run(arguments)).returncode, done.stdout) == (status, "")
        assert message in done.stderr


def test_scratch_is_named_apart_from_the_argument_that_it_stands_in_for():
    body = """%x_1 = memref.alloc() : memref<4xf32>
    memref.store %v, %x_1[%c0] : memref<4xf32>
    return"""
    assert "x_scratch[0] = v;" in sve_c(function("%x: memref<4xf32>, %v: f32", body))
