"""The kernels of the FileCheck tests, and others, compute the same once compiled."""

import numpy as np
import pytest

from support import ROOT, alone, assert_equivalent, executions
from xasc import api
from xasc.frontend.mlir import defined_functions, load_module

OTHERS = "lowering/other_kernels.mlir"
DYNAMIC = {
    "total": {"x": ["n"]},
    "any_width": {"x": [3, "n"]},
    "in_place": {"x": [70, 200]},
}


@pytest.mark.parametrize(
    ("path", "name"),
    [
        (path, function.sym_name.data)
        for path in (
            *("passes/expand_math.mlir", "passes/fuse.mlir", "passes/split_reductions.mlir"),
            *("passes/rematerialize.mlir", "lowering/tile.mlir", "lowering/vectorize.mlir"),
        )
        for function in defined_functions(load_module(ROOT / "tests" / path))
        if function.sym_name.data not in ("declined", "flat")
    ],
)
def test_a_kernel_of_a_filecheck_test(path, name):
    shapes = DYNAMIC.get(name, {})
    sweep = {"n": [0, 70, 20_000]} if any("n" in shape for shape in shapes.values()) else {}
    if name == "window":
        sweep = {"window": [5, 2**63 - 1], "extent": [70]}
    module = alone(path, name)
    assert_equivalent(module, "asc-compile", sweep, shapes=shapes)


def test_rows_that_share_weights_load_them_once_for_four():
    report = assert_equivalent(
        alone("passes/unroll_jam.mlir", "shared_weights"), "asc-unroll-jam", {"n": range(9)}
    )
    weight_loads = [executions(case, "ascv.load") // 8 - case.params["n"] for case in report.cases]
    assert weight_loads == [0, 1, 1, 2, 1, 2, 2, 3, 2]


def test_a_fill_in_linalg_is_pruned_like_any_other():
    module = alone(OTHERS, "row_max")
    report = assert_equivalent(module, "asc-compile", {"n": [1, 5, 256]})
    assert [executions(case, "ascv.load_align") for case in report.cases] == [4, 8, 256]


def test_a_division_of_a_row_counter_is_nested_away():
    module = alone(OTHERS, "per_three_rows")
    shapes = {"x": ["n", 64], "gain": [100]}
    report = assert_equivalent(module, "asc-compile", {"n": [1, 3, 7, 299]}, shapes=shapes)
    assert report.cases[0].statistics.software_loops == 0


@pytest.mark.parametrize("pipeline", ["asc-compile", "asc-compile{tile=64 cores=3}"])
@pytest.mark.parametrize("name", ["window", "slices", "scan", "in_a_loop", "swap", "conditions"])
def test_a_kernel_that_the_passes_were_not_written_for(name, pipeline):
    module = alone(OTHERS, name)
    assert_equivalent(module, pipeline)
    assert api.lint(module, pipeline).findings == []


def test_a_column_sum_of_halves_accumulates_in_f32():
    module = alone(OTHERS, "half_sum")
    # In f16 itself, 2048 + 1 is 2048.
    result = api.run(module, "asc-compile", {"x": np.ones((3000, 8)), "zeros": np.zeros(8)})
    np.testing.assert_array_equal(result.outputs["result0"], np.full(8, 3000))


def row_reduction(body, element="f32"):
    x, y = f"tensor<?x?x{element}>", f"tensor<?x{element}>"
    return api.parse_module(
        f"""func.func @rows(%x: {x}, %start: {y}) -> {y} {{
  %y = linalg.reduce ins(%x : {x}) outs(%start : {y}) dimensions = [1]
    (%a: {element}, %m: {element}) {{
      {body}
      linalg.yield %r : {element}
    }}
  return %y : {y}
}}"""
    )


@pytest.mark.parametrize("choice", ["%a, %m", "%m, %a"])
@pytest.mark.parametrize("test", ["ogt, %a, %m", "ole, %m, %a", "olt, %a, %m", "uge, %m, %a"])
def test_an_extreme_by_comparison_keeps_its_treatment_of_nan(test, choice):
    module = row_reduction(f"%p = arith.cmpf {test} : f32\n%r = arith.select %p, {choice} : f32")
    x = np.random.default_rng(0).normal(size=(5, 130)).astype(np.float32)
    x[0, 70] = x[1, -1] = x[2] = np.nan
    arguments = {"x": x, "start": np.float32([0, 0, 0, np.nan, 0])}
    want, got = (
        api.run(module, each, arguments).outputs["result0"] for each in ("", "asc-compile")
    )
    np.testing.assert_array_equal(got, want)


def test_rows_that_are_reduced_in_order_fill_the_lanes():
    module = row_reduction("%d = arith.subf %a, %m : f32\n%r = math.absf %d : f32")
    report = assert_equivalent(module, "asc-compile", shapes={"x": [64, 700], "start": [64]})
    assert executions(report.cases[0], "ascv.abs") == 700


def test_the_tolerance_of_a_sum_of_halves_does_not_hide_a_dropped_register(tmp_path):
    module = row_reduction("%r = arith.addf %a, %m : f16", "f16")
    for columns, is_right in ((2049, True), (2049 - 64, False)):
        oracle = tmp_path / f"first_{columns}.py"
        oracle.write_text(
            "def inputs(rng):\n    return {'x': rng.random((2, 2049)), 'start': [0, 0]}\n"
            f"def reference(x, start):\n    return {{'result0': x[:, :{columns}].sum(1, float)}}"
        )
        assert api.check(module, "asc-compile", oracle=oracle).ok == is_right


@pytest.mark.parametrize("ratio", [0, 3])
@pytest.mark.parametrize(
    ("name", "shapes"),
    [("biased", {"bias": ["n", 64], "y": ["n", 64]}), ("columns", {"x": [3, "n"], "y": [3, "n"]})],
)
def test_batching_a_side_input_changes_only_the_number_of_copies(name, shapes, ratio):
    module, sweep = alone("passes/batch_copies.mlir", name), {"n": [0, 1, 3, 4, 53, 54, 100]}
    before, after = (
        assert_equivalent(module, pipeline, sweep, shapes=shapes).cases[-1].statistics.copy_calls
        for pipeline in ("asc-compile", f"asc-batch-copies{{ratio={ratio}}},asc-compile")
    )
    trips = {"biased": 100, "columns": 6}[name]
    assert before - after == trips - -(-trips // (ratio or trips))
