import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from support import EXAMPLES
from xasc.cli import main, opt

SOFTMAX = str(EXAMPLES / "softmax_tail.mlir")
COPY = """func.func @f(%file_1: memref<?xbf16>, %file: memref<?xbf16>, %n: i32) -> i32 {
  "memref.copy"(%file_1, %file) : (memref<?xbf16>, memref<?xbf16>) -> ()
  func.return %n : i32
}
"""


@pytest.fixture
def call(capsys, tmp_path, monkeypatch):
    """Run a command in a scratch folder, and return its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    Path("copy.mlir").write_text(COPY)
    np.save("x.npy", np.array([1.5, 257]))

    def run(tool, *arguments):
        status = {"xasc": main, "xasc-opt": opt}[tool].main(arguments)
        return status, *capsys.readouterr()

    return run


def assert_refused(result, words):
    status, out, err = result
    assert (status, out, err.count("\n")) == (2, "", 1), err
    assert words in err


def test_run_saves_results_and_buffers_by_source_name(call):
    arguments = ["--arg", "file_1=x.npy", "--arg", "2=7", "--shape", "file=2", "-o", "out.npz"]
    assert call("xasc-opt", "copy.mlir", "-o", "printed.mlir")[0] == 0
    assert call("xasc", "run", "printed.mlir", *arguments) == (0, "", "")
    with np.load("out.npz") as saved:
        assert {name: (saved[name].dtype, saved[name].tolist()) for name in saved} == {
            "result0": (np.int32, 7),
            "file_1": (np.float32, [1.5, 256]),
            "file": (np.float32, [1.5, 256]),
        }


def test_a_finding_exits_with_1_and_writes_nothing(call):
    shapes = ["--shape", "file_1=2", "--shape", "file=2"]
    status, _, err = call("xasc", "run", "copy.mlir", *shapes, "--arg", "n=1", "-o", "out.npz")
    assert status == 1
    assert err.startswith("copy.mlir:2:3: error: this copy reads %file_1[0]")
    assert not Path("out.npz").exists()


def test_check_json(call):
    status, out, err = call(
        "xasc",
        "check",
        str(EXAMPLES / "faults/short_fill.mlir"),
        "--sweep",
        "n=28..29,32",
        "--json",
    )
    report = json.loads(out)
    assert (status, report["ok"]) == (1, False)
    assert [(case["params"]["n"], case["ok"]) for case in report["cases"]] == [
        (28, False),
        (29, True),
        (32, True),
    ]
    contract = {
        "params",
        "ok",
        "max_abs_error",
        "vector_instructions",
        "bank_conflict_cycles",
        "software_loops",
        "findings",
    }
    assert contract <= report["cases"][0].keys()
    assert report["cases"][0]["findings"][0].keys() == {"rule", "severity", "line", "message"}
    assert "error: n=28: this load" in err


def test_lint_json_and_warnings_exit_with_0(call):
    status, out, _ = call("xasc", "lint", SOFTMAX, "--json")
    assert status == 0
    assert [(f["rule"], f["severity"], f["line"]) for f in json.loads(out)["findings"]] == [
        ("loop-start", "warning", 34)
    ]


def test_check_says_when_only_the_sanitizer_ran(call):
    status, out, _ = call(
        "xasc", "check", "copy.mlir", "--set", "n=3", "--shape", "0=n", "--shape", "file=3"
    )
    assert status == 0
    assert "only the sanitizer ran" in out


def test_each_pass_blames_a_lowering_without_barriers(call):
    status, out, _ = call(
        "xasc",
        "check",
        SOFTMAX,
        "-p",
        "asc-nest-loops,asc-lower-layouts",
        "--set",
        "n=5",
        "--each-pass",
    )
    assert status == 1
    assert "broken by pass 2, asc-lower-layouts at n=5" in out


FUNCTION = "func.func @f(%a: index) {{\n{}\nfunc.return\n}}"


@pytest.mark.parametrize(
    "command", [("xasc-opt",), ("xasc", "lint"), ("xasc", "run"), ("xasc", "check")]
)
@pytest.mark.parametrize(
    ("content", "words"),
    [
        (FUNCTION.format("%b = arith.addi %a %a : index"), "bad.mlir:2:20: error: "),
        (
            FUNCTION.format("%b = arith.addi %a, %c : index\n%c = arith.addi %a, %a : index"),
            "bad.mlir:2:21: error: %c is used before it is defined",
        ),
        (
            FUNCTION.format("%b = arith.addi %b, %b : index"),
            "bad.mlir:2:17: error: %b is used before",
        ),
        (
            FUNCTION.format("%b = arith.addi %a, %c : index"),
            "bad.mlir:2:21: error: %c is not defined",
        ),
        (FUNCTION.format("asc.assume %c in [0, 1]"), "bad.mlir:2:12: error: %c is used before"),
        (
            FUNCTION.format("%b = arith.sum %a, %a : index"),
            "bad.mlir:2:1: error: the arith dialect here has no op arith.sum",
        ),
        (FUNCTION.format("%b = arith.constant " + "9" * 5000 + " : index"), "bad.mlir:2:"),
        (FUNCTION.format("%b = arith.constant dense<0xFFFFF> : vector<2xf16>"), "too many bits"),
        (
            FUNCTION.format("scf.for %i = %a to %a step %a {\n" * 200 + "}" * 200),
            "bad.mlir:65:31: error: nesting is deeper than the limit of 64",
        ),
        (FUNCTION.format("%b = arith.constant " + "9" * 23 + " : index"), "signed 64-bit"),
        (
            FUNCTION.format("%b = arith.constant dense<0> : vector<999999999xi8>"),
            "at most 4,194,304",
        ),
        ("func.func @f(%x: memref<8xf32, #asc.layout<(4:4)>>) {\nfunc.return\n}", "has room for 4"),
        (FUNCTION.format("%b = asc.alloc : memref<4xi512, #asc.ub>"), "numbers of up to 8 bytes"),
        ("!t = " + "tuple<" * 900 + ">" * 900, "nesting is deeper than the limit of 64"),
        ("func.func @f() -> index {\nfunc.return\n}", "bad.mlir:2:1: error: func.return: "),
        ('builtin.module attributes {asc.chip = "z80"} {\n}', "chip z80 is not supported"),
        ("func.func @f() { return ] }", "bad.mlir:1:25: error: expected an op or }, and found ]"),
        ("// only a comment\n", "bad.mlir:1:1: error: the file holds no operations"),
        ("\n// 尾块\n".encode("gbk"), "bad.mlir:2:"),
        (FUNCTION.format("").encode("utf-16"), "bad.mlir:1:1: error: this is not UTF-8 text"),
        (b" " * (16 * 2**20 + 1), "larger than the limit of 16 MiB"),
        (None, "bad.mlir: error: can't read it: No such file"),
    ],
    ids=lambda value: repr(value)[-40:],
)
def test_bad_files(call, command, content, words):
    if content is not None:
        Path("bad.mlir").write_bytes(content if isinstance(content, bytes) else content.encode())
    assert_refused(call(*command, "bad.mlir"), words)


@pytest.mark.parametrize(
    ("pipeline", "words"),
    [
        ("asc-prune-tails", "unknown pass asc-prune-tails; did you mean asc-prune-tail?"),
        (
            "asc-compile{packs=split}",
            "asc-compile has no option packs; it has chip, prune, pack, ways",
        ),
        ("asc-compile{pack=rows}", "takes one of strips, groups, split, not rows"),
        ("asc-compile{prune=1}", "takes true or false, not 1"),
        ("asc-compile{ways=3}", "ways must be a power of two"),
        ("asc-compile{ways=0}", "ways must be from 1 to 16"),
        ("asc-prune-tail{granule=0}", "granule must be from 1"),
        ("asc-compile{pack=split", "can't read the pipeline"),
    ],
)
def test_bad_pipelines(call, pipeline, words):
    assert_refused(call("xasc", "check", SOFTMAX, "-p", pipeline), words)
    assert_refused(call("xasc-opt", SOFTMAX, "-p", pipeline, "-o", "out.mlir"), words)
    assert not Path("out.mlir").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("run --arg s=x.npy --arg n=1 --arg scale=1", "%s must be 64x256, and is given as 2"),
        ("run --arg n=1.5", "%n holds int64, which can't represent 1.5"),
        ("run --arg n=1", "%scale needs a value"),
        ("run --arg width=1", "has no argument width; it has s, max, sum"),
        ("run --arg n=1 --arg 5=2", "%n is given twice"),
        ("check --sweep n=1..9 --arg n=1", "n is given both as an argument and as a parameter"),
        ("run --arg n", "--arg takes NAME=VALUE"),
        ("run --arg s=missing.npy", "missing.npy: error: can't read it"),
        ("run --arg s=text.npy", "text.npy: error: not a numeric .npy file"),
        ("run --entry g", "no function @g; the file has softmax_tail"),
        ("run --engine gpu", "invalid choice"),
        ("run --engine qemu", "it is for Ascend"),
        ("check --sweep n=9..1", "must count up"),
        ("check --sweep n=1..2000 --sweep scale=1..2000", "the sweep has 4,000,000 cases"),
        ("check --sweep m=1", "unexpected keyword argument 'm'"),
        ("check --oracle missing.py", "missing.py: error: can't read it"),
    ],
)
def test_bad_arguments(call, arguments, words):
    Path("text.npy").write_text("1, 2")
    command, *rest = arguments.split()
    assert_refused(call("xasc", command, SOFTMAX, *rest), words)


def test_a_bom_crlf_and_chinese_comments_change_nothing(call):
    text = Path(SOFTMAX).read_text().replace("// One step", "// 在线 softmax 的尾块 {{{ One step")
    Path("saved.mlir").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert call("xasc-opt", "saved.mlir") == call("xasc-opt", SOFTMAX)
    assert call("xasc", "lint", "saved.mlir", "--json") == call("xasc", "lint", SOFTMAX, "--json")


def test_nesting_at_the_limit_compiles_and_runs(call):
    loops = "".join(f"scf.for %i{depth} = %c0 to %a step %a {{\n" for depth in range(63))
    Path("deep.mlir").write_text(
        FUNCTION.format("%c0 = arith.constant 0 : index\n" + loops + "}" * 63)
    )
    assert call("xasc", "check", "deep.mlir", "-p", "cse", "--set", "a=1")[0] == 0


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_sweep_shows_progress_on_a_terminal():
    import termios

    reader, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    script = (
        "import sys; from xasc.cli import kernels, main; kernels._SECONDS_BEFORE_PROGRESS = 0; "
        "sys.exit(main.main())"
    )
    command = [sys.executable, "-c", script, "check", SOFTMAX, "--sweep", "n=1..3"]
    subprocess.run(command, stderr=terminal, stdout=subprocess.DEVNULL, check=True)
    os.close(terminal)
    shown = b""
    with suppress(OSError), open(reader, "rb", buffering=0) as stream:
        shown = stream.read(4096)
    assert b"0/3" in shown
