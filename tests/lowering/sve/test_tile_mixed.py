"""Attention and other mixed kernels on the A64FX, against their oracles or their sources."""

import random
import sys
from math import prod
from pathlib import Path

import numpy as np
import pytest
from mixed_programs import mixed_program
from sve_harness import assert_engines_agree, needs_mca, needs_qemu

from support import (
    EXAMPLES,
    LONG_RUN,
    ROOT,
    assert_equivalent,
    executions,
    failures,
    in_long_run,
    ops_named,
)
from xasc import api
from xasc.analysis.indices import Indices
from xasc.api.oracle import Oracle
from xasc.frontend.mlir import entry_function

sys.path.insert(0, str(ROOT / "benchmarks"))

from a64fx_attention import retyped

ATTENTION = ["a64fx/attention_f32", *sorted(x.stem for x in EXAMPLES.glob("flash_attention*.mlir"))]
ALIKE = [f"flash_attention{each}" for each in ("", "_grouped", "_backward", "_backward_bsh")]
ALIKE += ["flash_attention_backward_causal"]
"""Their tiles have no work that those of the others lack, so a short run only tiles them."""
TINY = {"n": 1, "s1": 19, "s2": 13, "d": 9}


def tiling(options=""):
    head = "sve-set-chip,asc-generalize,asc-online-softmax,asc-fuse"
    return f"{head},sve-tile-mixed{{{options}}},asc-skip-masked"


def source(name, element=None, *edits):
    text = (EXAMPLES / f"{name}.mlir").read_text()
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    return api.parse_module(retyped(text, element) if element else text)


def checked(name, module, passes, **sweep):
    """The compiled module and the cases. Nothing was declined, and no product is on tensors."""
    sweep = {key: each if isinstance(each, list) else [each] for key, each in sweep.items()}
    report = api.check(module, passes, sweep, oracle=EXAMPLES / f"{name}.py")
    assert failures(report) == []
    compiled = api.compile(module, passes)
    assert list(map(str, compiled.remarks)) == []
    assert not any(op.results for op in ops_named(compiled.module, "linalg.contract"))
    return compiled.module, report.cases


@pytest.mark.parametrize("name", [in_long_run(x) if x in ALIKE else x for x in ATTENTION])
def test_each_example_compiles_to_instructions(name):
    module, _ = checked(name, source(name), "sve-compile", **TINY)
    assert not any(op.dialect_name() in ("linalg", "tensor") for op in module.walk())


@pytest.mark.parametrize(
    ("name", "element", "options"),
    [
        ("flash_attention_causal", "f64", "threads=true"),
        ("flash_attention_grouped", None, "threads=true"),
        ("flash_attention_backward_causal", "f32", "threads=true"),
        in_long_run("flash_attention_tnd", "f32", "threads=true"),
        ("flash_attention_backward_bsh", None, "tile_rows=32 tile_columns=50"),
        ("flash_attention_backward", None, ""),
        in_long_run("flash_attention_backward_dropout", "f64", ""),
    ],
)
def test_tails_empty_extents_and_rows_that_see_no_key(name, element, options):
    checked(name, source(name, element), tiling(options), s1=[0, 140], s2=[0, 131], d=5)


@pytest.mark.parametrize("name", ["flash_attention_causal", "flash_attention_backward_causal"])
def test_no_buffer_grows_with_both_lengths_and_masked_tiles_are_skipped(name):
    passes = tiling("tile_rows=128 tile_columns=128")
    module, (case,) = checked(name, source(name), passes, n=1, s1=384, s2=384, d=1)
    # A triangle of three tiles to a side has six.
    assert executions(case, "linalg.contract") == 6 * len(ops_named(module, "linalg.contract"))
    indices, lengths = Indices(entry_function(module)), []
    for alloc in ops_named(module, "memref.alloc"):
        calls = [call for extent in indices.shape(alloc.memref) for call in extent.calls()]
        lengths.append(sum(call.kind == "dim" and call.arguments[1] == 2 for call in calls))
    assert max(lengths) == 1


def test_tiles_whose_fill_has_a_weight_are_not_skipped():
    module = source("flash_attention_causal", None, ("%score, %least", "%score, %zero"))
    (remark,) = api.compile(module, tiling()).remarks
    assert "this loop also runs the trips that the mask" in str(remark)


def test_one_query_has_its_lanes_along_the_head_and_copies_no_keys():
    bound = "%one_query = tensor.dim %q, %c2 : !half  %s1 = asc.bound %one_query in [1, 1]"
    module = source("flash_attention", None, ("%s1 = tensor.dim %q, %c2 : !half", bound))
    module, _ = checked("flash_attention", module, tiling(), s1=1, s2=131, d=20)
    assert ops_named(module, "linalg.contract") == []
    scratch = [op.memref for op in ops_named(module, "memref.alloc")]
    sizes = [prod(x.type.get_shape()) for x in scratch if "buffer" in x.name_hint]
    assert 0 < min(sizes) <= max(sizes) <= 128


def test_a_head_needs_no_bound():
    unbounded = ("asc.bound %size in [1, 128]", "tensor.dim %q, %c3 : !half")
    checked("flash_attention", source("flash_attention", None, unbounded), tiling(), s1=50, d=130)


def test_hidden_values_are_summed_across_tiles():
    passes = tiling("threads=true")
    checked("hidden_layer", source("hidden_layer"), passes, m=50, k=[0, 9], hidden=100, n=5)


def test_a_loop_with_gaps_widens_only_what_each_trip_reads():
    gaps = ("arith.minsi %left, %width", "arith.minsi %left, %c3")
    shapes = {"q": (1, 1, 50, 4), "k": (1, 1, 260, 4), "v": (1, 1, 260, 4)}
    module = source("flash_attention", None, gaps)
    assert_equivalent(module, tiling(), shapes=shapes, arguments={"scale": 0.5})
    allocs = ops_named(api.compile(module, tiling()).module, "memref.alloc")
    buffers = {op.memref.name_hint: op for op in allocs}
    assert buffers["keys_buffer"].memref.type.get_shape() == (3, 128)


@pytest.mark.parametrize("seed", range(LONG_RUN or 5))
def test_any_program_and_tile(seed):
    pick = (generator := random.Random(seed)).choice
    text, shapes, _ = mixed_program(generator)
    sizes = f"tile_rows={pick([0, 0, 1, 16, 24])} tile_columns={pick([0, 0, 1, 20])}"
    options = f"{sizes} threads={pick(['true', 'false'])}"
    passes = f"sve-compile{{{options}}}" if seed % 8 == 7 else tiling(options)
    assert_equivalent(api.parse_module(text), passes, shapes=shapes)


def test_a_loop_that_it_declines_still_compiles():
    cases = (Path(__file__).parent / "tile_mixed.mlir").read_text().split("// -----")
    (text,) = (each for each in cases if "@squaring" in each)
    module = api.parse_module(text.replace("64x64", "5x5"))
    report = assert_equivalent(module, "sve-compile", {"n": [0, 2]})
    assert any("goes through memory in each trip" in str(each) for each in report.remarks)


@needs_qemu
@pytest.mark.parametrize("name", ["flash_attention_causal", "flash_attention_backward_causal"])
def test_the_emulated_c_agrees_bit_for_bit(name):
    module = api.compile(source(name), "sve-compile").module
    arguments = Oracle(EXAMPLES / f"{name}.py").inputs(np.random.default_rng(0), TINY)
    assert np.any(assert_engines_agree(module, arguments)["result0"])


@needs_mca
def test_f32_attention_is_modelled_at_85_percent_of_peak():
    name, sizes = "a64fx/attention_f32", {"n": 1, "s1": 1024, "s2": 1024, "d": 128}
    module = api.compile(source(name), "sve-compile").module
    timing = api.profile(module, "", sizes, oracle=EXAMPLES / f"{name}.py").timing
    assert 0.85 <= timing.share_of_peak < 1
