"""The model follows the program that the interpreter runs, however much of it it skips."""

from collections import Counter
from random import Random

import numpy as np
import pytest
from pipe_generators import piped_kernel, synchronised
from timing_harness import ROUND, alloc, copy, launch, lines, loop, program, timed, workload

from support import EXAMPLES, compiled_example
from xasc import api
from xasc.api import InputError
from xasc.api.oracle import Oracle
from xasc.api.profiling import Profiler
from xasc.dialects import asc
from xasc.frontend.mlir import entry_function
from xasc.interpreter.engine import Engine

TIMED = asc.CopyInstruction | asc.MmadOp | asc.SignalOperation | asc.VectorFunctionOp


def example(name):
    function = entry_function(compiled_example(name, "asc-compile").module)
    return function, Oracle(EXAMPLES / f"{name}.py")


def assert_same_steps(traced, execution):
    steps = Counter()
    for node, count in traced.counts.items():
        if node.kind == "step" and isinstance(node.op, TIMED):
            steps[node.op] += count
    executions = execution.statistics.executions
    assert steps == Counter({op: n for op, n in executions.items() if isinstance(op, TIMED)})


@pytest.mark.parametrize("seed", range(8))
def test_generated_programs_take_the_steps_that_the_interpreter_takes(seed):
    text, cases = piped_kernel(Random(seed), size=8)
    module = synchronised(text)
    engine = Engine(entry_function(module), sanitize=False)
    for case in cases:
        assert_same_steps(traced := workload(module, **case), engine.run(case))
        assert traced.time().cycles == pytest.approx(traced.time(skips=False).cycles, rel=0.01)


@pytest.mark.parametrize("name", ["flash_attention_tnd", "mx_matmul", "layer_norm"])
def test_examples_take_the_steps_that_the_interpreter_takes(name):
    function, oracle = example(name)
    engine, values = Engine(function, sanitize=False), oracle.inputs(np.random.default_rng(0), {})
    values = {name: values[name] for name in engine.signature.names}
    assert_same_steps(Profiler(function, None, values).workload({}), engine.run(values))


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("flash_attention", {"n": 9, "s1": 4000, "s2": 5000}),
        ("matmul", {"m": 5000, "n": 3000, "k": 4100}),
    ],
)
def test_skipping_trips_changes_nothing_that_matters(name, params):
    traced = Profiler(*example(name)).workload(params)
    quick, whole = traced.time(timeline=True), traced.time(skips=False)
    assert any("more trips" in span.detail for span in quick.spans)
    assert quick.cycles == pytest.approx(whole.cycles, rel=0.003)
    assert quick.busy_cycles == pytest.approx(whole.busy_cycles, rel=0.02)


def test_a_large_kernel_is_a_small_graph_and_needs_no_inputs(monkeypatch):
    function, oracle = example("flash_attention")
    monkeypatch.delattr(Oracle, "inputs")
    traced = Profiler(function, oracle).workload({"n": 1, "s1": 32768, "s2": 32768})
    assert len(traced.counts) < 1000 < 10**6 < traced.counts.total()
    shares = {limit.name: limit.share for limit in traced.time().limits}
    assert 0.8 < shares["cube"] < 1


def test_a_carried_length_is_followed():
    body = lines(
        alloc("ub"),
        "%last = scf.for %i = %c0 to %c4 step %c1 iter_args(%length = %c128) -> index {",
        copy("%x", "%ub", 1).replace("length %c1", "length %length"),
        "%next = arith.addi %length, %length : index\nscf.yield %next : index\n}",
        copy("%x", "%ub", 1).replace("length %c1", "length %last"),
    )
    assert timed(body).cycles == pytest.approx(128 * 31 / 64)


def test_a_length_in_an_argument_is_read_from_its_array():
    load = "%length = memref.load %lengths[%c1] : memref<2xindex>"
    moved = copy("%x", "%ub", 1).replace("length %c1", "length %length")
    module = program(
        lines(alloc("ub"), load, moved), "%x: memref<?xf16>, %lengths: memref<2xindex>"
    )
    assert workload(module, lengths=np.array([0, 1280])).time(ROUND).gm_bytes == 1280
    with pytest.raises(InputError, match=r"depends on %lengths: give it with --arg lengths=FILE"):
        workload(module)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%n = memref.dim %x, %c0 : memref<?xf16>\nasc.launch %core to %n {}", "--shape x="),
        (launch(65, ""), ":2:.*launches 65 cores, and the chip has 64"),
        (loop(2**40, "asc.pipe_barrier all"), ":2:.*at most 16,777,216 trips"),
        ("scf.for %i = %c0 to %c1 step %c0 {}", ":2:.*the step is 0"),
        ("%n = arith.divui %c1, %c0 : index\nasc.launch %core to %n {}", ":2:.*divides by zero"),
        (alloc("ub", size_bytes=2**19), ":2:.*the buffers take 524,288 B of UB"),
        (
            lines(
                "%own = memref.alloc() : memref<1xindex>",
                "%n = memref.load %own[%c0] : memref<1xindex>",
                "asc.launch %core to %n {}",
            ),
            ":3:.*depends on what the kernel puts in %own",
        ),
    ],
)
def test_what_cannot_be_timed_is_refused_by_line(body, message):
    with pytest.raises(InputError, match=message):
        timed(body)


def test_a_kernel_that_is_not_compiled_or_breaks_its_assumptions_is_refused():
    with pytest.raises(InputError, match=r"matmul.mlir:\d+.*compile first, with -p asc-compile"):
        api.profile(EXAMPLES / "matmul.mlir")
    on_tensors = "func.func @f(%x: tensor<9xf32>) { %y = math.exp %x : tensor<9xf32>  return }"
    with pytest.raises(InputError, match="compile first"):
        api.profile(api.parse_module(on_tensors))
    with pytest.raises(InputError, match=r"%d is 256, and the kernel assumes \[1, 128\]"):
        Profiler(*example("flash_attention")).time({"d": 256})


def test_the_trips_within_a_long_period_are_skipped_too():
    trip = lines(
        "%column = arith.remui %i, %c50 : index",
        "%is_edge = arith.cmpi eq, %column, %c0 : index",
        f"scf.if %is_edge {{\n{copy('%x', '%ub', 64)}\n}}",
        copy("%x", "%ub", 640),
    )
    timing = timed(lines(alloc("ub"), loop(100, trip)))
    assert timing.cycles == pytest.approx(100 * 10 + 2 * 2)
    assert len(timing.spans) < 20
