import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support import EXAMPLES
from xasc.cli import main, opt

RMS = str(EXAMPLES / "row_rms.h")
TWO = """#ifdef WANTED
#include "lanes.h"
__simd_vf__ void fill(__ubuf__ float* y, __ubuf__ half* spare, uint16_t n) {
    RegTensor<float> r; MaskReg all = CreateMask<float>(); Duplicate(r, VALUE);
    for (uint32_t i = 0; i < n; ++i) StoreAlign(y + i * LANES, r, all);
}
__simd_vf__ void idle() {}
#endif
"""
OPTIONS = ["two.asc", "-DWANTED", "-I", "inc", "--include", "value.h"]


@pytest.fixture
def call(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("inc").mkdir()
    Path("inc/lanes.h").write_text("constexpr int LANES = 64;")
    Path("value.h").write_text("constexpr float VALUE = 2;")
    Path("two.asc").write_text(TWO)
    return lambda *arguments: (main.main(arguments), *capsys.readouterr())


def test_import_lists_the_functions_and_their_template_parameters(call):
    listed = f"{RMS}:28: --entry RowRms --template-args <typename T, uint32_t PITCH = 256>\n"
    assert call("import", RMS) == (0, listed, "")
    assert call("import", *OPTIONS)[1] == "two.asc:3: --entry fill\ntwo.asc:7: --entry idle\n"


def test_imported_ir_parses_again_and_keeps_its_cpp_lines(call):
    assert call("import", *OPTIONS, "--entry", "fill", "--locations", "-o", "f.mlir")[0] == 0
    assert opt.main(["f.mlir", "-p", "asc-nest-loops", "-o", "g.mlir"]) == 0
    for arguments in (["f.mlir"], OPTIONS):
        status, _, err = call("lint", *arguments)
        assert status == 0
        assert err.startswith("two.asc:5:5: warning: not a Hardware Loop: its counter is uint32_t")


def test_run_binds_pointers_to_arrays_of_any_shape(call):
    np.save("y.npy", np.zeros((3, 64)))
    run = ["run", *OPTIONS, "--entry", "fill", "--arg", "y=y.npy"]
    assert call(*run, "--arg", "n=2", "-o", "out.npz") == (0, "", "")
    with np.load("out.npz") as saved:
        assert saved["y"][:, 0].tolist() == [2, 2, 0]
    status, _, err = call(*run, "--arg", "n=4")
    assert status == 1
    assert err.startswith("two.asc:5:38: error: this store reaches byte 768 of %y")


def test_lint_knows_more_when_a_parameter_is_set(call):
    Path("p.h").write_text("""__simd_vf__ void f(__ubuf__ float* x, uint32_t pitch) {
        RegTensor<float> r; for (uint16_t i = 0; i < 9; ++i) LoadAlign(r, x + i * pitch); }""")
    assert call("lint", "p.h")[:2] == (0, "errors: 0, warnings: 1\n")
    assert call("lint", "p.h", "--set", "pitch=72")[:2] == (0, "errors: 0, warnings: 0\n")
    assert call("lint", "p.h", "--set", "pitch=70")[:2] == (1, "errors: 1, warnings: 0\n")


@pytest.mark.parametrize("element", ["float", "bfloat16_t"])
def test_check_finds_the_oracle_beside_a_header(call, element):
    status, out, err = call("check", RMS, "--template-args", element, "--sweep", "n=1,64,65,256")
    assert (status, err) == (0, "")
    assert out.startswith("ok: 4 cases, against")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["import", "none.h"], "none.h: error: can't read it"),
        (["import", "f.mlir"], "import takes a file that ends in .h"),
        (["import", "two.asc"], "if an #if hides it, use -D"),
        (["import", "two.asc", "-I", "lost"], "-I takes a folder"),
        (["import", "two.asc", "-D", "1"], "-D takes NAME or NAME=VALUE"),
        (["import", *OPTIONS, "--entry", "g"], "no vector function g; the file has fill, idle"),
        (["import", *OPTIONS, "--entry", "idle", "--template-args", "1"], "is no template"),
        (["import", RMS, "--entry", "RowRms"], "PITCH = 256> needs --template-args"),
        (["import", RMS, "--template-args", "halve"], "undeclared identifier 'halve'"),
        (["import", RMS, "--template-args", "half, 1, 2"], "does not take <half, 1, 2>"),
        (["lint", *OPTIONS, "--set", "k=1"], "no parameter k to set; there are y, spare, n"),
        (["lint", *OPTIONS, "--set", "n=-1"], "n is uint16_t, and can't be set to -1"),
        (["lint", "f.mlir", "-DX"], "are for files that end in"),
        (["run", *OPTIONS], "choose a function with --entry: fill, idle"),
        (["run", *OPTIONS, "--entry", "fill", "--arg", "n=1"], "%y is a pointer: give it an array"),
        (["run", *OPTIONS, "--entry", "fill", "--shape", "y=70000"], "UB has 262,144 B"),
    ],
)
def test_bad_input_gets_one_error(call, arguments, words):
    status, out, err = call(*arguments)
    assert (status, out, err.count("\n")) == (2, "", 1), err
    assert words in err


def test_each_command_loads_only_what_it_needs():
    script = f"""
import sys, xasc.cli.main, xasc.cli.opt
assert "clang" not in sys.modules
assert xasc.cli.main.main(["import", {RMS!r}, "--template-args", "half"]) == 0
assert not {{"numpy", "islpy"}} & sys.modules.keys()"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_xasc_opt_reads_a_header_in_gbk_as_import_does(call):
    Path("gbk.h").write_bytes("// 尾块\n// -----\n__simd_vf__ void idle() {}\n".encode("gbk"))
    assert call("import", "gbk.h", "-o", "imported.mlir")[0] == 0
    assert opt.main(["gbk.h", "--split-input-file", "-o", "read.mlir"]) == 0
    assert Path("read.mlir").read_text().split() == Path("imported.mlir").read_text().split()
