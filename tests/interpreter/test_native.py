"""The native engine must leave exactly what the reference engine leaves."""

import random
import runpy
from itertools import count

import generators
import numpy as np
import pytest
from native_harness import calls, on_both

from support import EXAMPLES, compiled_example, kernel
from xasc import api
from xasc.dialects.diagnostics import InputError
from xasc.frontend.mlir import entry_function
from xasc.interpreter.engine import Engine


def inputs_of(name, **params):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLES)
        return runpy.run_path(EXAMPLES / f"{name}.py")["inputs"](np.random.default_rng(0), **params)


def test_the_softmax_step_runs_natively_at_any_width():
    module = compiled_example("softmax_tail", "asc-compile").module
    runs = on_both(module, *(inputs_of("softmax_tail", n=n) for n in (1, 7, 130, 256)))
    assert [calls(run, "native") for run in runs] == [1] * 4


@pytest.mark.parametrize("name", ["fill_overrun", "missing_barrier", "old_copy", "short_fill"])
def test_planted_faults_are_found_alike(name):
    module = api.parse_module((EXAMPLES / "faults" / f"{name}.mlir").read_text())
    runs = on_both(module, *(inputs_of("softmax_tail", n=n) for n in (17, 256)))
    assert any(run.findings() for run in runs)
    assert not any(use.not_covered for run in runs for use in run.statistics.engines.values())


def test_an_exp_near_a_tie_is_settled_by_numpy():
    module = kernel(
        "%x: memref<64xf32, #asc.ub>",
        """%v = ascv.load_align %x + %c0 : !reg
        %e = ascv.exp %v, %all : !reg
        ascv.store_align %e, %x + %c0, %all""",
    )
    runs = on_both(module, {"x": -(2.0**-25)}, {"x": -(2.0**-26)})
    assert [calls(run, "native") for run in runs] == [1, 1]


@pytest.mark.parametrize("seed", range(2))
def test_generated_programs_with_and_without_their_barriers(seed):
    text, _ = generators.overlapping_accesses(random.Random(seed))
    arguments = {"x": np.random.default_rng(0).standard_normal((64, 16)), "n": 4}
    for pipeline in ("asc-lower-layouts", "asc-compile"):
        (run,) = on_both(api.compile(api.parse_module(text), pipeline).module, arguments)
    assert calls(run, "native") == 1


def test_wild_addresses_are_found_alike():
    module = kernel(
        "%x: memref<1024xf32, #asc.ub>, %y: memref<1024xf32, #asc.ub>, "
        "%from: index, %to: index, %stride: index, %n: index",
        """%old = ascv.load_align %y + %c0 : !reg
        %twice = ascv.add %old, %old, %all : !reg
        ascv.store_align %twice, %y + %c0, %all
        %m, %left = ascv.update_mask b32 %n
        %v = ascv.load_blocks %x + %from stride %stride, %m : !reg
        ascv.store_blocks %v, %y + %to stride %stride, %m""",
    )
    usual = {"x": np.arange(1024), "y": 1, "from": 0, "to": 256, "stride": 16, "n": 61}
    wild = (-32, 4, 4064, 4096, 2**31, 2**32, 2**63 - 32, -(2**63))
    cases = [usual | {name: each} for name in ("from", "to", "stride") for each in wild]
    cases += [usual | {"n": -1}, usual | {"stride": 0}, usual | {"to": 0}]
    fine, *runs = on_both(module, usual, *(case for case in cases if case["stride"] != 4))
    assert calls(fine, "native") == 1
    assert fine.statistics.bank_conflict_cycles > 0
    assert all(run.findings() for run in runs)
    (junk,) = on_both(module, usual | {"from": 4064, "n": 8, "stride": 0})
    assert (calls(junk, "native"), junk.findings()) == (1, [])


@pytest.mark.parametrize(
    ("first", "second", "barrier"),
    [
        ("store", "load", "store -> load"),
        ("store", "store", "store -> store"),
        ("load", "store", "load -> store"),
    ],
)
def test_each_missing_barrier_is_noticed(first, second, barrier):
    text = {
        "load": "%v = ascv.load_align %x + {} : !reg\nascv.store_align %v, %y + %c0, %all",
        "store": "ascv.store_align %k, %x + {}, %all",
    }
    for between in ("", f"asc.barrier {barrier}"):
        module = kernel(
            "%x: memref<128xf32, #asc.ub>, %y: memref<64xf32, #asc.ub>, %at: index, %s: f32",
            "\n".join(
                (
                    "%k = ascv.duplicate %s : !reg",
                    text[first].format("%c0"),
                    between,
                    text[second].format("%at"),
                )
            ),
        )
        apart, meeting = on_both(module, *({"x": 1, "at": at, "s": 2} for at in (256, 224)))
        assert calls(apart, "native") == 1
        assert bool(between) != bool(meeting.findings())


def test_scalar_loops_and_branches():
    module = kernel(
        "%x: memref<512xf32, #asc.ub>, %first: index, %stop: index, %step: index",
        """%start = ascv.load_align %x + %c0 : !reg
        %end = scf.for %i = %first to %stop step %step iter_args(%v = %start) -> (!reg) {
          %rest = arith.remsi %i, %c3 : index
          %is_third = arith.cmpi eq, %rest, %c0 : index
          %next = scf.if %is_third -> (!reg) {
            %twice = ascv.add %v, %v, %all : !reg
            scf.yield %twice : !reg
          } else {
            %less = ascv.sub %v, %start, %all : !reg
            scf.yield %less : !reg
          }
          scf.yield %next : !reg
        }
        ascv.store_align %end, %x + %c256, %all""",
        constants=(0, 3, 256),
    )
    ranges = ((-7, 9, 2), (0, 10, 3), (4, 4, 1), (5, -5, 1), (0, 4, 0))
    cases = [{"x": 3, "first": first, "stop": stop, "step": step} for first, stop, step in ranges]
    assert [calls(run, "native") for run in on_both(module, *cases)] == [1, 1, 1, 1, 0]


def test_each_mode_of_load_and_store():
    loads = ("norm", "broadcast", "unpack", "per_block", "block", "upsample", "downsample")
    stores = ("first", "norm", "norm", "norm", "pack", "norm", "pack")
    body = "".join(
        f"%{load} = ascv.load_align {load} %x + %at : $\n"
        f"ascv.store_align {store} %{load}, %y + %c{256 * row}, %m\n"
        for row, (load, store) in enumerate(zip(loads, stores, strict=True))
    )
    module = kernel(
        "%x: memref<512xf16, #asc.ub>, %y: memref<1152xf16, #asc.ub>, %at: index, %n: index",
        f"""%m, %left = ascv.update_mask b16 %n
        {body}%even, %odd = ascv.load_deinterleave %x + %at : $
        ascv.store_interleave %odd, %even, %y + %c1792, %m""".replace("$", "!ascv.reg<f16>"),
        constants=range(0, 2048, 256),
    )
    x = np.ma.array(np.arange(512), mask=np.arange(512) == 259)
    cases = [{"x": x, "y": -1, "at": at, "n": n} for at, n in ((0, 128), (512, 37), (544, 0))]
    assert [calls(run, "native") for run in on_both(module, *cases)] == [1, 1, 1]


def test_stored_poison_is_traced_to_its_load():
    module = kernel(
        "%x: memref<64xf32, #asc.ub>, %y: memref<64xf32, #asc.ub>",
        "%v = ascv.load_align %x + %c0 : !reg\nascv.store_align %v, %y + %c0, %all",
    )
    (run,) = on_both(module, {"x": np.ma.array(np.ones(64), mask=np.arange(64) == 9)})
    assert calls(run, "native") == 1
    assert "byte 36 of %x" in run.findings()[0].message


def test_a_copy_that_races_with_native_code_is_found():
    module = kernel(
        "%x: memref<64xf32, #asc.ub>, %y: memref<64xf32>, %n: index, %s: f32",
        """%m, %left = ascv.update_mask b32 %n
        %k = ascv.duplicate %s : !reg
        ascv.store_align %k, %x + %c0, %m""",
        after="asc.data_copy %x + %c32 to %y + %c0 bursts %c1 length %c1 src_gap %c0 dst_gap %c0",
        constants=(0, 1, 32),
    )
    runs = on_both(module, *({"x": 1, "n": n, "s": 2} for n in (7, 8, 9, 64)))
    assert [[each.rule for each in run.findings()] for run in runs] == [[], [], ["race"], ["race"]]


def test_what_is_not_covered_runs_in_the_reference_engine():
    module = kernel(
        "%x: memref<64xf32, #asc.ub>",
        "",
        after="memref.copy %x, %x : $ to $".replace("$", "memref<64xf32, #asc.ub>"),
    )
    (use,) = api.run(module, arguments={"x": 1}, engine="native").statistics.engines.values()
    assert (use.native, use.reference, use.not_covered) == (0, 1, "memref.copy")
    with pytest.raises(InputError, match="auto, reference, native or qemu"):
        api.run(module, engine="chip")


def test_by_default_a_kernel_is_compiled_once_it_has_cost_as_much(monkeypatch):
    clock = count(step=0.04).__next__
    for module in ("engine", "machine", "native.policy"):
        monkeypatch.setattr(f"xasc.interpreter.{module}.thread_time", clock)

    def first_native_run(expected_runs):
        engine = Engine(entry_function(kernel("", "")))
        engine.expected_runs = expected_runs
        return [calls(engine.run({}), "native") for _ in range(9)].index(1)

    assert first_native_run(1000) < first_native_run(1) > 1


def test_by_default_a_large_input_is_run_natively_at_once():
    module = kernel("%x: memref<?xf32>", "")
    runs = [Engine(entry_function(module)).run({"x": np.ones(n)}) for n in (2**10, 2**20)]
    assert [calls(run, "native") for run in runs] == [0, 1]


@pytest.mark.parametrize(
    ("name", "pipeline"),
    [
        ("flash_attention", "asc-compile"),
        ("flash_attention", "asc-compile{chip=ascend910b}"),
        ("mx_matmul", "asc-compile"),
    ],
)
def test_whole_launches_of_the_examples(name, pipeline):
    (run,) = on_both(compiled_example(name, pipeline).module, inputs_of(name))
    assert (calls(run, "native"), run.findings()) == (1, [])
