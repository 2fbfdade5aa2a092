"""Logical loads, stores, copies and views leave the same in both engines."""

import random

import generators
import numpy as np
import pytest
from native_harness import calls, on_both

from support import EXAMPLES, kernel
from xasc import api

BLOCKED = "memref<128x12xf16, #asc.layout<(16:2, 9:512), (12:32)>, #asc.ub>"
PLAIN = "memref<12x160xf16, #asc.ub>"


def ramp(*shape):
    return np.arange(np.prod(shape)).reshape(shape) % 2039


def check(runs):
    """Native code runs all that has no fault. Gives the rules of the faults."""
    assert [calls(run, "native") for run in runs] == [not run.faults for run in runs]
    return [fault.rule for run in runs for fault in run.faults]


def test_the_softmax_step_needs_no_pipeline():
    report = api.check(
        EXAMPLES / "softmax_tail.mlir",
        sweep={"n": [7, 130]},
        oracle=EXAMPLES / "softmax_tail.py",
        engine="native",
    )
    assert [(calls(case, "native"), case.findings) for case in report.cases] == [(1, [])] * 2


def test_each_mode_along_each_axis_within_and_past_the_room():
    pairs = [
        ("%x[%i:, %j]", "norm"),
        ("%p[%j, %i:]", "norm"),
        ("%p[%j, %i:] every 3", "first"),
        ("%p[%j, %i:] repeat 4", "norm"),
        ("unpack %x[%i, %j:]", "pack"),
        ("broadcast %p[%j, %i]", "norm"),
        ("per_block %x[%i:, %j]", "norm"),
    ]
    body = "".join(
        f"%v{row} = ascv.load {load} : !ascv.reg<f16>\n"
        f"ascv.store {store} %v{row}, %y[%c{row}, %k:], %m\n"
        for row, (load, store) in enumerate(pairs)
    )
    module = kernel(
        f"%x: {BLOCKED}, %p: {PLAIN}, %y: {PLAIN}, %z: {BLOCKED}, "
        "%i: index, %j: index, %k: index, %n: index",
        f"""%m, %left = ascv.update_mask b16 %n
        {body}ascv.store %v1, %z[%k:, %c0] and [%c8:, %c1], %m""",
    )
    draw, wild = random.Random(0).choice, (-1, -(2**63), 2**63 - 1)
    arrays = {"x": ramp(128, 12), "p": np.ma.masked_equal(ramp(12, 160), 5), "y": -1, "z": -1}
    numbers = {"i": (0, 16, 5, 32, 33, 143, -3), "j": (0, 1, 11), "k": (0, 16, 7), "n": (128, 9, 0)}
    cases = [arrays | {name: draw(x) for name, x in numbers.items()} for _ in range(24)]
    usual = arrays | {"i": 0, "j": 1, "k": 0, "n": 128}
    cases += [usual | {"j": -1}] + [usual | {"k": each} for each in (-1, 33)]
    runs = on_both(module, *cases)
    assert check(runs) == ["out-of-bounds"] * 2
    assert len({run.statistics.bank_conflict_cycles for run in runs}) > 3
    assert check(on_both(module, *(usual | {"k": each} for each in wild))) == ["out-of-bounds"] * 3
    # Loads so far out are junk, not faults, and are left to the reference engine.
    far = on_both(module, *(usual | {"j": each} for each in wild[1:]))
    assert [(run.faults, calls(run, "native")) for run in far] == [([], 0)] * 2


def test_trips_that_run_together_count_the_conflicts_of_each():
    module = kernel(
        f"%x: {BLOCKED}",
        "scf.for %i = %c0 to %c16 step %c1 { %v = ascv.load %x[%i:, %c1] : !ascv.reg<f16> }",
        constants=(0, 1, 16),
    )
    (run,) = on_both(module, {"x": 1})
    assert (calls(run, "native"), run.statistics.bank_conflict_cycles > 0) == (1, True)


@pytest.mark.parametrize(
    ("after", "faults"),
    [
        (
            "memref.store %s, %x[%c1] : memref<64xf32, #asc.ub>\n"
            "asc.copy %x[%c0] to %y[%c0] size [%c8]",
            [],
        ),
        (
            "asc.data_copy %x + %c0 to %y + %c0 bursts %c1 length %c1 src_gap %c0 dst_gap %c0",
            ["race"],
        ),
    ],
    ids=["in order", "instruction"],
)
def test_logical_accesses_follow_each_other_and_the_scalar_pipe(after, faults):
    module = kernel(
        "%x: memref<64xf32, #asc.ub>, %y: memref<64xf32>, %s: f32",
        """%a = ascv.load %x[%c0:] : !reg
        %k = ascv.duplicate %s : !reg
        ascv.store %k, %x[%c0:], %all
        %b = ascv.load %x[%c0:] : !reg
        %c = ascv.add %a, %b, %all : !reg
        ascv.store %c, %x[%c0:], %all""",
        before="memref.store %s, %x[%c2] : memref<64xf32, #asc.ub>",
        after=after,
    )
    assert check(on_both(module, {"x": ramp(64), "y": 0, "s": 2})) == faults


@pytest.mark.parametrize("seed", range(2))
def test_copies_between_random_layouts(seed):
    text, sweep = generators.layout_copy(random.Random(seed))
    module = api.parse_module(text)
    shape = next(iter(module.ops)).args[0].type.get_shape()
    assert check(on_both(module, *({"a": ramp(*shape), "b": -1, "n": n} for n in sweep["n"]))) == []


def test_a_copy_unwrites_the_padding_that_it_reaches_and_may_not_overlap():
    padded = "memref<3x5xf32, #asc.layout<(4:32), (8:4)>, #asc.ub>"
    module = kernel(
        "%x: memref<4x8xf32>, %y: memref<4x8xf32>, %m: index, %n: index, %to: index",
        "",
        after=f"""%b = asc.alloc : {padded}
        asc.copy %x[%c0, %c0] to %b[%c0, %c0] size [%c4, %c8]
        asc.copy %b[%c0, %c0] to %b[%c0, %c0] size [%c0, %c8]
        asc.copy %x[%c0, %c0] to %b[%c0, %c0] size [%m, %n]
        asc.copy %b[%c0, %c0] to %b[%c0, %to] size [%c1, %c2]
        asc.copy %b[%c0, %c0] to %y[%c0, %c0] size [%c4, %c8]""",
    )
    boxes = [
        (2, 4, 2),
        (3, 4, 2),
        (2, 5, 2),
        (3, 6, 2),
        (0, 9, 2),
        (5, 1, 2),
        (-1, 0, 2),
        (1, 1, 1),
    ]
    runs = on_both(module, *({"x": ramp(4, 8), "m": m, "n": n, "to": to} for m, n, to in boxes))
    assert check(runs) == ["out-of-bounds", "out-of-bounds", "overlap"]
    assert [run.outputs["y"].undefined.sum() for run in runs[:4]] == [0, 4, 6, 14]


@pytest.mark.parametrize("flag", ["", "atomic"])
def test_cores_copy_through_views(flag):
    view = "memref<?x8xf32, #asc.layout<[m, pitch] (m:4*pitch), (8:4)>>"
    module = api.parse_module(
        f"""func.func @kernel(%x: memref<8x4xf32>, %y: memref<?xf32>, %first: index, %apart: index,
            %m: index, %pitch: index) {{
        %c0 = arith.constant 0 : index  %c3 = arith.constant 3 : index
        %c8 = arith.constant 8 : index
        %turned = asc.view %x + %c0 : memref<4x8xf32, #asc.layout<(4:4), (8:16)>>
        asc.launch %core to %c3 {{
          %b = asc.alloc : memref<4x8xf32, #asc.ub>
          %step = arith.muli %core, %apart : index  %at = arith.addi %first, %step : index
          %v = asc.view %y + %at (%m, %pitch) : {view}
          asc.copy %turned[%c0, %c0] to %b[%c0, %c0] size [%m, %c8]
          asc.copy %b[%c0, %c0] to %v[%c0, %c0] size [%m, %c8] {flag}
        }}
        return }}"""
    )
    usual = {"x": ramp(8, 4), "y": ramp(120), "first": 4, "apart": 36, "m": 4, "pitch": 27}
    (fine, meeting) = on_both(module, usual, usual | {"apart": 28})
    assert (check([fine]), check([meeting])) == ([], [] if flag else ["race"])
    wild = (-4, 5, 2**31, 2**62, 2**63 - 4, -(2**63))
    cases = [usual | {name: each} for name in ("first", "m", "pitch") for each in wild]
    assert len(check(on_both(module, *cases))) == len(cases)


def test_a_function_may_allocate_late_and_return_its_buffers():
    module = api.parse_module(
        """func.func @kernel(%x: memref<8xf32>) -> (memref<8xf32, #asc.ub>, memref<?xf32>) {
        %c0 = arith.constant 0 : index  %c8 = arith.constant 8 : index
        %a = asc.alloc : memref<8xf32, #asc.ub>
        asc.copy %x[%c0] to %a[%c0] size [%c8]
        %c9 = arith.constant 9 : index
        %b = asc.alloc : memref<8xf32, #asc.ub>
        %y = memref.alloc(%c9) : memref<?xf32>
        asc.copy %a[%c0] to %b[%c0] size [%c8]
        asc.copy %b[%c0] to %y[%c0] size [%c8]
        return %b, %y : memref<8xf32, #asc.ub>, memref<?xf32> }"""
    )
    (run,) = on_both(module, {"x": ramp(8)})
    assert (calls(run, "native"), run.outputs["result1"].undefined.sum()) == (1, 1)
