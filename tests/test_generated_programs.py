"""Differential tests: whatever the program and the pipeline, the results must not change."""

import generators
import numpy as np
import pipe_generators
from ascendc_round_trip import assert_round_trips
from hypothesis import assume, given, note, settings
from hypothesis import strategies as st

from support import assert_equivalent, ops_named, run_both_ways
from xasc import api
from xasc.frontend.mlir import entry_function
from xasc.interpreter.engine import Engine

randoms = st.randoms(use_true_random=True)


def compile_and_compare(text, sweep, pipeline):
    note(f"-p '{pipeline}'\n{text}")
    source = api.parse_module(text)
    assert_equivalent(source, pipeline, sweep)
    compiled = api.compile(source, pipeline).module
    assert api.parse_module(str(compiled)).is_structurally_equivalent(compiled)
    if pipeline.rpartition(",")[2].startswith("asc-compile"):
        assert_round_trips(compiled, sweep)
    return compiled


@given(randoms)
def test_tail_passes_in_any_order(random):
    text, sweep = generators.column_kernel(random)
    compiled = compile_and_compare(text, sweep, generators.tail_pipeline(random))
    run_both_ways(compiled, {"s": 0.5, "n": sweep["n"][-2], "scale": 0.5})


@given(randoms)
def test_pruning_nests(random):
    pipeline = random.choice(["asc-prune-tail", "asc-nest-loops,asc-prune-tail", "asc-compile"])
    compile_and_compare(*generators.padded_nest(random), pipeline)


@given(randoms)
def test_nesting_scalar_loops(random):
    compile_and_compare(*generators.flat_scalar_loop(random), "asc-nest-loops")


@given(randoms)
def test_copies_between_any_layouts(random):
    compiled = compile_and_compare(*generators.layout_copy(random), "asc-lower-copies")
    assert not ops_named(compiled, "asc.copy")


@given(randoms)
def test_inserted_barriers_satisfy_the_sanitizer(random):
    text, sweep = generators.overlapping_accesses(random)
    pipeline = random.choice(
        [
            "asc-insert-barriers,asc-lower-layouts",
            "asc-lower-layouts,asc-insert-barriers",
            "asc-compile",
        ]
    )
    compile_and_compare(text, sweep, pipeline)


@given(randoms)
def test_races_are_the_same_whether_trips_run_together_or_not(random):
    text, _ = generators.overlapping_accesses(random)
    note(text)
    racing = api.compile(api.parse_module(text), "asc-lower-layouts").module
    run_both_ways(racing, {"x": np.random.default_rng(0).standard_normal((64, 16)), "n": 4})


@given(randoms)
@settings(max_examples=settings().max_examples // 3)
def test_rotated_planned_and_synchronised_programs(random):
    text, cases = pipe_generators.piped_kernel(random, size=8)
    passes = f"asc-multi-buffer{{depth={random.randint(1, 3)}}},asc-plan-memory,asc-insert-sync"
    pipeline = ",".join(random.sample([passes, pipe_generators.LOWER], 2))
    note(f"-p '{pipeline}'\n{text}")
    source = api.parse_module(text)
    modules = source, api.compile(source, pipeline).module
    engines = [Engine(entry_function(module)) for module in modules]
    data = dict(zip("xyz", np.random.default_rng(0).integers(999, size=(3, 96, 64)), strict=True))
    for case in cases:
        before, after = (engine.run(data | case) for engine in engines)
        assume(not any(each.rule == "ub-overflow" for each in before.faults + after.faults))
        assert before.findings() == after.findings() == []
        for name in "yz":
            np.testing.assert_array_equal(after.outputs[name].values, before.outputs[name].values)
