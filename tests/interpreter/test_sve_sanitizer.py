"""A planted fault for each rule of the sanitizer on `sve` code. Both engines word it alike."""

import numpy as np
import pytest
from native_harness import calls, on_both
from sve_table import kernel

from support import compiled_example
from xasc.dialects.diagnostics import InputError
from xasc.frontend.mlir import entry_function
from xasc.interpreter.engine import Engine

BUFFERS = "%x: memref<40xf32>, %y: memref<40xf32>"
X = {"x": np.arange(40), "y": 0}
TAIL = """%p = sve.whilelt b32 #0, $n
    %a = sve.ld1 %p, %x + #0 : !f32
    %b = sve.mul %p, %a, %a : !f32
"""
JUNK = "lane 5 of this sve.mul is inactive, so it may hold anything, and "

# With n = 16 each is right, and with n = 5 it is not.
FAULTS = {
    "store": ("sve.st1 %all, %y + #0, %b", "inactive-lane", f"{JUNK}that reaches y[5]"),
    "sum": (
        """%sum = sve.reduce add %all, %b : f32
        %half = arith.divf %sum, %sum : f32
        %wide = sve.dup %half : !f32
        sve.st1 %p, %y + #8, %wide""",
        "inactive-lane",
        f"{JUNK}that reaches y[2]",
    ),
    "predicate": (
        "%q = sve.cmp gt %all, %b, %a\nsve.st1 %q, %y + #0, %a",
        "inactive-lane",
        f"{JUNK}it is in the predicate of sve.st1 on line 6",
    ),
    "index": (
        """%c = sve.sub %all, %b, %b : !f32
        %index = sve.cvt %all, %c : !i32
        %g = sve.gather %all, %x + #0, %index : !f32""",
        "inactive-lane",
        f"{JUNK}it is in an index of sve.gather on line 7",
    ),
    "address": (
        """%bits = sve.reinterpret %b : !i32
        %least = sve.reduce min %all, %bits : i32
        %at = arith.index_cast %least : i32 to index
        %c = sve.ld1r %x + %at : !f32""",
        "inactive-lane",
        f"{JUNK}it steers sve.ld1r on line 8",
    ),
    "branch": (
        """%most = sve.reduce max %all, %b : f32
        %is_number = arith.cmpf oeq, %most, %most : f32
        scf.if %is_number { sve.st1 %p, %y + #0, %b }""",
        "inactive-lane",
        f"{JUNK}it steers scf.if on line 7",
    ),
    "unwritten": (
        """%t = memref.alloc() : memref<16xf32>
        sve.st1 %p, %t + #0, %b
        %c = sve.ld1 %all, %t + #0 : !f32
        sve.st1 %all, %y + #0, %c""",
        "uninitialised",
        "this load reads byte 20 of %t, which nothing has written, and that reaches y[5]",
    ),
    "scratch of an earlier trip": (
        """scf.for %i = #0 to #16 step #1 {
          %t = memref.alloc($n) : memref<?xf32>
          %is_written = arith.cmpi slt, %i, $n : index
          scf.if %is_written { sve.st1 %p, %t + #0, %b }
          %e = memref.load %t[#1] : memref<?xf32>
          memref.store %e, %y[%i] : memref<40xf32>
        }""",
        "uninitialised",
        "this load reads %t[1], which nothing has written (at %i = 5), and that reaches y[5]",
    ),
    "load past the end": (
        "%t = memref.alloc($n) : memref<?xf32>\n%c = sve.ld1 %all, %t + #0 : !f32",
        "out-of-bounds",
        "lane 5 of sve.ld1 reads byte 20 of %t, which has 20 B",
    ),
    "store through a tag": (
        """%t = memref.alloc($n) : memref<?xf32>
        %u = sve.tag %t tag 1 : memref<?xf32>
        sve.st1 %p, %u + #0, %b
        sve.st1 %all, %u + #0, %a""",
        "out-of-bounds",
        "lane 5 of sve.st1 writes byte 20 of %t, which has 20 B",
    ),
    "alignment": (
        "sve.st1 %p, %y + $n, %b",
        "misaligned",
        "sve.st1 starts at byte 5 of %y, and its elements take 4 B",
    ),
    "bound": (
        "%m = asc.bound $n in [8, 16]",
        "assumption",
        "%m is 5, and the kernel assumes [8, 16]",
    ),
    "two writers": (
        """%step = arith.muli $n, #4 : index
        scf.for %at = #0 to #96 step %step { sve.st1 %all, %y + %at, %a } {sve.threads}""",
        "thread-race",
        "on line 6 another trip (at %at = 0) writes byte 20 of %y, which this sve.st1 writes "
        "(at %at = 20)",
    ),
    "a reader after a writer": (
        """scf.for %i = #0 to #8 step #1 {
          %far = arith.addi %i, $n : index
          %e = memref.load %y[%i] : memref<40xf32>
          memref.store %e, %y[%far] : memref<40xf32>
        } {sve.threads}""",
        "thread-race",
        "on line 8 another trip (at %i = 0) writes byte 20 of %y, which this memref.load reads "
        "(at %i = 5)",
    ),
    "a writer after readers": (
        """%shared = arith.muli $n, #4 : index
        %one = sve.whilelt b32 #0, #1
        scf.for %at = #0 to #32 step #4 {
          %c = sve.ld1r %y + %shared : !f32
          sve.st1 %one, %y + %at, %c
        } {sve.threads}""",
        "thread-race",
        "another trip (at %at = 0) reads byte 20 of %y, which this sve.st1 writes (at %at = 20)",
    ),
}


@pytest.mark.parametrize(("body", "rule", "message"), FAULTS.values(), ids=FAULTS)
def test_planted_faults(body, rule, message):
    right, wrong = on_both(kernel(BUFFERS, TAIL + body), X | {"n": 16}, X | {"n": 5})
    assert right.findings() == []
    assert [(each.rule, each.message) for each in wrong.findings()] == [(rule, message)]
    assert calls(wrong, "native") == 1


def test_junk_that_is_masked_away_is_no_fault():
    module = kernel(
        BUFFERS,
        TAIL
        + """%kept = sve.add merge %p, %a, %b : !f32
        %zeroed = sve.neg zero %p, %b : !f32
        %chosen = sve.sel %p, %b, %kept : !f32
        %doubtful = sve.cmp gt %all, %b, %a
        %sound = sve.pand %all, %doubtful, %p
        %sum = sve.reduce add %sound, %b : f32
        memref.store %sum, %y[#39] : memref<40xf32>
        sve.st1 %all, %y + #0, %chosen
        sve.st1 %all, %y + #64, %zeroed
        sve.st1 %p, %y + #136, %b""",
    )
    (run,) = on_both(module, X | {"n": 5})
    assert (run.findings(), run.outputs["y"].values[39]) == ([], 4 + 9 + 16)
    assert run.statistics.vector_instructions == 10


SCRATCH = "%t = memref.alloc() : memref<16xf32>"
THROUGH_SCRATCH = """scf.for %round = #0 to #2 step #1 {{
      {}
      scf.for %at = #0 to #128 step #64 {{
        {}
        %a = sve.ld1 %all, %x + #0 : !f32
        sve.st1 %all, %t + #0, %a
        %b = sve.ld1 %all, %t + #0 : !f32
        sve.st1 %all, %y + %at, %b
      }} {{sve.threads}}
    }}"""


def test_scratch_is_private_to_the_trip_that_makes_it():
    (private,) = on_both(kernel(BUFFERS, THROUGH_SCRATCH.format("", SCRATCH)), X)
    assert private.findings() == []
    assert private.statistics.loop_instructions == 16
    (shared,) = on_both(module := kernel(BUFFERS, THROUGH_SCRATCH.format(SCRATCH, "")), X)
    assert [each.rule for each in shared.findings()] == ["thread-race"]
    for engine in ("reference", "native"):
        assert Engine(entry_function(module), False, engine).run(X).findings() == []


def test_registers_buffers_and_scalars_pass_through_control_flow():
    module = kernel(
        f"{BUFFERS}, %zero: f32",
        """asc.assume %zero in [0.0, 1.0]
        %a = sve.ld1 %all, %x + #0 : !f32
        %b = sve.ld1 %all, %x + #64 : !f32
        %result = memref.alloc($n) : memref<?xf32>
        %c, %d, %from, %to, %total = scf.for %i = #0 to $n step #1
            iter_args(%u = %a, %v = %b, %one = %x, %other = %y, %sum = %zero)
            -> (!f32, !f32, memref<40xf32>, memref<40xf32>, f32) {
          %is_early = arith.cmpi slt, %i, #2 : index
          %w = arith.select %is_early, %u, %v : !f32
          %p = scf.if %is_early -> (!sve.pred) { scf.yield %all : !sve.pred } else {
            %some = sve.whilelt b32 %i, #9
            scf.yield %some : !sve.pred
          }
          sve.st1 %p, %other + #96, %w
          %part = sve.reduce add %p, %w : f32
          %root = math.sqrt %part : f32
          %next = arith.addf %sum, %root : f32
          memref.store %next, %result[%i] : memref<?xf32>
          scf.yield %v, %u, %other, %one, %next : !f32, !f32, memref<40xf32>, memref<40xf32>, f32
        }
        %e = scf.while (%u = %c) : (!f32) -> !f32 {
          %most = sve.reduce max %all, %u : f32
          %goes_on = arith.cmpf olt, %most, %total : f32
          scf.condition(%goes_on) %u : !f32
        } do {
        ^bb0(%v: !f32):
          %twice = sve.add %all, %v, %v : !f32
          scf.yield %twice : !f32
        }
        sve.st1 %all, %to + #0, %e
        linalg.add ins(%x, %y : memref<40xf32>, memref<40xf32>) outs(%from : memref<40xf32>)
        return %result, %total : memref<?xf32>, f32""",
        "memref<?xf32>, f32",
    )
    runs = on_both(module, *(X | {"n": n, "zero": 0} for n in (0, 1, 4, 7)))
    assert [(calls(run, "native"), run.findings()) for run in runs] == [(1, [])] * 4
    assert runs[1].outputs["result1"].values == np.float32(120**0.5)


def test_scalar_floats_are_the_same_natively():
    names = ("addf", "subf", "mulf", "divf", "maximumf", "minimumf")
    relations = ("oeq", "une", "olt", "ole", "ogt", "oge", "uno")
    for element, other in (("f16", "f64"), ("bf16", "f32"), ("f32", "f64"), ("f64", "f16")):
        steps = [f"arith.{name} %a, %b : {element}" for name in names]
        steps += [f"{name} %a : {element}" for name in ("arith.negf", "math.absf")]
        steps += [f"arith.select %{name}, %a, %b : {element}" for name in relations]
        there, back = ("truncf", "extf") if element == "f64" else ("extf", "truncf")
        steps.append(f"arith.{back} %square : {other} to {element}")
        x, y = f"memref<12x{element}>", f"memref<12x12x16x{element}>"
        lines = [f"%{name} = arith.cmpf {name}, %a, %b : {element}" for name in relations]
        lines += (
            f"%r{k} = {step}\nmemref.store %r{k}, %y[%i, %j, #{k}] : {y}"
            for k, step in enumerate(steps)
        )
        body = f"""scf.for %i = #0 to #12 step #1 {{ scf.for %j = #0 to #12 step #1 {{
            %a = memref.load %x[%i] : {x}
            %b = memref.load %x[%j] : {x}
            %other = arith.{there} %a : {element} to {other}
            %square = arith.mulf %other, %other : {other}
            {chr(10).join(lines)} }} }}"""
        values = [0, -0.0, np.inf, -np.inf, np.nan, 1, -3, 0.1, 6e-8, 1e-40, 6e4, 1 / 3]
        (run,) = on_both(kernel(f"%x: {x}, %y: {y}", body), {"x": np.array(values)})
        assert calls(run, "native") == 1


COUNTING = """%a = sve.ld1 %all, %x + #0 : !f32
    %b = scf.for %i = #0 to $n step #1 iter_args(%sum = %a) -> (!f32) {
      %left = arith.subi $n, %i : index
      %p = sve.whilelt b32 #1, %left
      %next = sve.max %p, %sum, %a : !f32
      scf.yield %next : !f32
    }
    sve.st1 %all, %y + #0, %b"""


def test_a_long_run_turns_to_native_code_which_also_traces_its_poison():
    run = Engine(entry_function(kernel(BUFFERS, COUNTING))).run(X | {"n": 10**6})
    (finding,) = run.findings()
    assert finding.message.endswith("anything (at %i = 999999), and that reaches y[0]")
    assert (calls(run, "native"), calls(run, "replayed")) == (1, 0)


def test_what_native_code_gives_up_is_replayed():
    body = """%at = arith.divsi #8, $n : index
        %size = arith.muli %at, %at : index
        %a = sve.ld1 %all, %x + %size : !f32
        sve.st1 %all, %y + #0, %a"""
    negative, zero = on_both(kernel(BUFFERS, body), X | {"n": -2}, X | {"n": 0})
    assert (calls(negative, "replayed"), negative.findings()) == (1, [])
    assert (calls(zero, "native"), zero.findings()[0].rule) == (1, "undefined")
    huge = kernel(BUFFERS, "%t = memref.alloc($n) : memref<?xf32>")
    with pytest.raises(InputError, match="limit is 256 MiB"):
        Engine(entry_function(huge), engine="native").run(X | {"n": 2**40})


def test_compiled_attention_is_the_same_natively_and_so_is_its_poison():
    module = compiled_example("a64fx/attention_f32", "sve-compile{threads=true}").module
    q, k, v = np.random.default_rng(0).normal(size=(3, 1, 2, 3, 128))
    holed = np.ma.array(v, mask=v == v[0, 1, 2, 5])
    cases = ({"q": q, "k": k, "v": each, "scale": 0.1} for each in (v, holed))
    runs = on_both(module, *cases)
    assert [(calls(run, "native"), len(run.findings())) for run in runs] == [(1, 0), (1, 1)]
