"""The `sve` ops that reach memory, on every engine."""

from functools import cache

import numpy as np
import sve_table
from native_harness import WILD, calls, on_both, some
from sve_harness import assert_engines_agree, needs_qemu
from sve_table import kernel

from xasc import api
from xasc.dialects import sve

KINDS = (sve.LoadOp, sve.BroadcastOp, sve.GatherOp, sve.StoreOp, sve.ScatterOp)


@cache
def table():
    """Each access has 256 B of `%y` for each row of predicates and indices."""
    ops = [op for kind in KINDS for op in some(sve_table.variants(kind), 3)]
    lines = []
    for number, op in enumerate(ops):
        there = f"%o{number}"
        names = {"p": "%p", "m": "%x", "o": "#8", "s": f"%index{op.lane_bytes}", "v": f"%v{number}"}
        lines.append(f"%o{number + 1} = arith.addi {there}, #256 : index")
        if op.IS_STORE:
            lines.append(f"%v{number} = sve.ld1 %all, %x + #0 : {op.vector}")
            lines.append(
                sve_table.spelled(op, map((names | {"m": "%t", "o": there}).get, op.SIGNATURE))
            )
        else:
            lines.append(f"%v{number} = {sve_table.spelled(op, map(names.get, op.SIGNATURE))}")
            lines.append(f"sve.st1 %all, %y + {there}, %v{number}")
    body = "\n".join(lines)
    return len(ops), kernel(
        "%x: memref<256xi8>, %y: memref<?xi8>, %flags: memref<?xi8>, "
        "%words: memref<?xi32>, %longs: memref<?xi64>",
        f"""%t = sve.tag %y tag 65 : memref<?xi8>
        %zero = arith.constant 0 : i8
        %zeros = sve.dup %zero : !i8
        %size = memref.dim %flags, #0 : memref<?xi8>
        scf.for %at = #0 to %size step #64 {{
          sve.prefetch l2 store %t + #1000000
          %flag = sve.ld1 %all, %flags + %at : !i8
          %p = sve.cmp ne %all, %flag, %zeros
          %index4 = sve.ld1 %all, %words + %at : !i32
          %index8 = sve.ld1 %all, %longs + %at : !i64
          %o0 = arith.muli %at, #{4 * len(ops)} : index
          {body}
        }}""",
    )


def inputs(count, rows=6):
    random = np.random.default_rng(0)
    shares = np.array([1, 0, *[0.6] * (rows - 2)])[:, None]
    return {
        "x": random.integers(-128, 128, 256),
        "y": np.ones(256 * count * rows, np.int8),
        "flags": (random.random((rows, 64)) < shares).ravel().astype(np.int8),
        "words": random.integers(0, 24, 16 * rows),
        "longs": random.integers(0, 12, 8 * rows),
    }


def test_the_table_has_every_op_with_an_address_and_survives_a_round_trip():
    _, module = table()
    wanted = {x for x in sve.SVE.operations if issubclass(x, sve.AddressOperation | sve.TagOp)}
    assert wanted <= set(map(type, module.walk()))
    for generic in (False, True):
        assert api.parse_module(sve_table.printed(module, generic)).is_structurally_equivalent(
            module
        )


@needs_qemu
def test_the_emulated_chip_moves_the_same_bytes():
    count, module = table()
    assert_engines_agree(module, inputs(count))


def test_native_code_moves_the_same_bytes_and_poison():
    count, module = table()
    clean = inputs(count)
    holed = clean | {"x": np.ma.array(clean["x"], mask=np.arange(256) % 11 == 9)}
    runs = on_both(module, clean, holed)
    assert [(calls(run, "native"), bool(run.findings())) for run in runs] == [(1, False), (1, True)]


def test_narrow_elements_extend_by_the_sign_of_their_lanes_and_the_last_of_equal_indices_wins():
    module = kernel(
        "%x: memref<16xi8>, %y: memref<3x16xi32>",
        """%signed = sve.ld1 %all, %x + #0 bytes 1 : !i32
        %unsigned = sve.ld1 %all, %x + #0 bytes 1 : !ui32
        sve.st1 %all, %y + #0, %signed
        sve.st1 %all, %y + #64, %unsigned
        %minus = sve.ld1r %x + #0 bytes 1 : !i32
        sve.scatter %all, %y + #160, %minus, %signed""",
    )
    (run,) = on_both(module, {"x": (x := np.arange(-8, 8)), "y": 0})
    assert run.outputs["y"].values.tolist() == [[*x], [*x % 256], [7] + [0] * 15]


def test_wild_addresses_are_found_alike_and_at_once():
    module = kernel(
        "%x: memref<64xf32>, %y: memref<64xf32>, %step: i64",
        """%p = sve.whilelt b64 #0, $n
        %zero = arith.constant 0 : i64
        %index = sve.index %zero, %step : !i64
        %a = sve.ld1 %p, %x + $load : !f64
        %b = sve.ld1r %x + $broadcast : !f64
        %c = sve.gather %p, %x + $gather, %index : !f64
        %sum = sve.mla %p, %a, %b, %c : !f64
        sve.st1 %p, %y + $store, %sum
        sve.scatter %p, %y + $scatter, %index, %sum""",
    )
    places = ("load", "broadcast", "gather", "store", "scatter", "step")
    usual = {"x": 1, "y": 0, "n": 8, "step": 1} | dict.fromkeys(places[:-1], 0)
    wild = [each for each in (*WILD, 260) if each not in (0, 1)]
    fine, *runs = on_both(module, usual, *(usual | {x: y} for x in places for y in some(wild, 2)))
    assert fine.findings() == []
    assert all(run.faults and calls(run, "native") == 1 for run in runs)
    idle = usual | {"n": 0} | dict.fromkeys({*places} - {"broadcast"}, 2**63 - 1)
    assert on_both(module, idle)[0].findings() == []
