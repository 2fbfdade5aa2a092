"""`--engine qemu`."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from sve_harness import needs_qemu

from support import EXAMPLES
from xasc import api
from xasc.cli.main import main
from xasc.lowering.sve import toolchain

pytestmark = needs_qemu

# One program for most tests, since each takes half a second to build.
KERNEL = """
func.func @double(%x: memref<?xi8>, %from: index, %n: index, %more: index, %scratch: index,
                  %spread: memref<2x2xf32, strided<[1, 4]>>) -> memref<?xi8> {
  asc.assume %n in [0, 64]
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %is_natural = arith.cmpi sge, %more, %c0 : index
  cf.assert %is_natural, "more is negative"
  %length = arith.addi %n, %more : index
  %y = memref.alloc(%length) : memref<?xi8>
  %work = memref.alloc(%scratch) : memref<?xi8>
  %inside = sve.whilelt b8 %c0, %n
  %v = sve.ld1 %inside, %x + %from : !sve.vec<i8>
  %twice = sve.add %inside, %v, %v : !sve.vec<i8>
  sve.st1 %inside, %work + %c0, %v
  %same = sve.ld1 %inside, %work + %c0 : !sve.vec<i8>
  sve.st1 %inside, %y + %c0, %same
  sve.st1 %inside, %x + %from, %twice
  %corner = memref.load %spread[%c0, %c1] : memref<2x2xf32, strided<[1, 4]>>
  memref.store %corner, %spread[%c1, %c0] : memref<2x2xf32, strided<[1, 4]>>
  return %y : memref<?xi8>
}"""
GIVEN = {"x": [-1, 0, 3], "from": 0, "n": 3, "more": 0, "scratch": 64, "spread": [[1, 2], [3, 4]]}


@cache
def module():
    return api.parse_module(KERNEL)


def emulated(**changes):
    return api.run(module(), arguments=GIVEN | changes, engine="qemu")


def test_results_buffers_in_place_and_layouts():
    """The first element is also what unwritten bytes hold."""
    result = emulated()
    assert result.ok
    assert {name: each.tolist() for name, each in result.outputs.items()} == {
        "result0": [-1, 0, 3],
        "x": [-2, 0, 6],
        "spread": [[1, 2], [2, 4]],
    }
    assert emulated(x=[], n=0).outputs["result0"].shape == (0,)


def test_what_nothing_wrote():
    result = emulated(spread=np.ma.array([[1, 2], [3, 4]], mask=[[1, 0], [1, 0]]))
    np.testing.assert_array_equal(result.outputs["spread"], [[np.nan, 2], [2, 4]])
    assert [each.message for each in result.remarks] == ["nothing wrote 1 elements of spread"]
    (finding,) = emulated(more=1).findings
    assert (finding.rule, "result0[3]" in finding.message) == ("uninitialised", True)


@pytest.mark.parametrize(
    ("changes", "rule", "line", "words"),
    [
        ({"n": 4}, "crash", 2, "SIGSEGV at byte 3 of %x"),
        ({"from": -8000}, "crash", 2, "SIGSEGV at byte -8,000 of %x"),
        ({"n": 65}, "assumption", 4, "%n is 65"),
        ({"more": -1}, "assumption", 8, "more is negative"),
        ({"scratch": 2**60}, "out-of-memory", 2, "no scratch"),
    ],
)
def test_a_fault_is_a_finding(changes, rule, line, words):
    (finding,) = (result := emulated(**changes)).findings
    assert (finding.rule, finding.position.line, result.outputs) == (rule, line, {})
    assert words in finding.message


def test_refusals():
    with pytest.raises(api.InputError, match="a result takes more than"):
        emulated(more=2**40)
    with pytest.raises(api.InputError, match="it is for Ascend"):
        api.check(EXAMPLES / "softmax_tail.mlir", engine="qemu")
    with pytest.raises(api.InputError, match="--each-pass needs the interpreter"):
        api.check(module(), engine="qemu", each_pass=True)


def test_an_instruction_that_the_chip_lacks(monkeypatch):
    build, bfdot = toolchain.compile_to_program, '__asm__(".inst 0x64608000"); return 0;'
    monkeypatch.setattr(
        toolchain,
        "compile_to_program",
        lambda c, *rest: build(c.replace("return 0;", bfdot), *rest),
    )
    (finding,) = api.run(api.parse_module("func.func @f() { return }"), engine="qemu").findings
    assert "SIGILL" in finding.message


def test_with_no_oracle_the_interpreter_is_the_reference():
    arguments = {k: v for k, v in GIVEN.items() if k != "n"}
    report = api.check(module(), sweep={"n": [2, 4]}, arguments=arguments, engine="qemu")
    assert report.reference == "uncompiled"
    assert [case.ok for case in report.cases] == [True, False]


def test_a_sweep_in_forks_builds_once(monkeypatch, tmp_path, capsys):
    build, log = toolchain.compile_to_program, tmp_path / "builds"

    def logged(*arguments):
        with log.open("a") as file:
            file.write("built\n")
        build(*arguments)

    monkeypatch.setattr(toolchain, "compile_to_program", logged)
    options = "-p sve-compile{threads=true} --engine qemu --sweep m=0,19 --sweep n=3,50 --set k=9"
    assert main(["check", str(EXAMPLES / "matmul.mlir"), *options.split(), "--jobs", "2"]) == 0
    printed = capsys.readouterr()
    assert "ok: 4 cases" in printed.out
    assert "emulated" in printed.err
    assert "no sanitizer" in printed.err
    assert log.read_text() == "built\n"


def test_an_interrupt_ends_the_emulator_and_leaves_no_file(tmp_path):
    (source := tmp_path / "endless.mlir").write_text("""
func.func @endless(%x: f32, %n: index) -> f32 {
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c1 to %n step %c1 iter_args(%a = %x) -> f32 {
    %b = arith.addf %a, %x : f32
    scf.yield %b : f32
  }
  return %r : f32
}""")
    (temporary := tmp_path / "tmp").mkdir()
    command = [Path(sys.executable).with_name("xasc"), "run", source, "--engine", "qemu"]
    with subprocess.Popen(
        [*command, "--arg", "x=1", "--arg", f"n={2**60}"],
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"TMPDIR": str(temporary)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # CI may ignore it.
    ) as process:
        emulator = []
        while not emulator and process.poll() is None:
            time.sleep(0.1)
            emulator = list(filter(is_emulator, children_of(process.pid)))
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == ("xasc: interrupted\n", 130)
    assert not is_emulator(emulator[0])
    assert list(temporary.iterdir()) == []


def children_of(pid):
    return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()


def is_emulator(pid):
    with suppress(OSError):
        return toolchain.QEMU in Path(f"/proc/{pid}/cmdline").read_text()
