"""The mechanisms that the Atlas A2 adds, against figures worked out by hand."""

import json
from dataclasses import replace

import pytest
from timing_harness import KIB, ROUND, alloc, copy, launch, lines, loop, program, workload

from xasc.api import InputError
from xasc.cli import main
from xasc.targets.rates import RATES

CHIP = "ascend910b"
A2_ROUND = replace(ROUND, request_bytes=512, least_request_bytes=128, misaligned_share=0.7)
UB = alloc("ub", size_bytes=184 * KIB, element="f32")
BARRIER = "asc.pipe_barrier v"
FREE = 0x10100, 0x20000
"""A second source and a result that meet neither each other nor a first source at 0."""


def timed(body, *arguments, **rates):
    return workload(program(body, *arguments, chip=CHIP)).time(replace(A2_ROUND, **rates))


@pytest.mark.parametrize("is_write", [False, True])
@pytest.mark.parametrize(
    ("start", "length", "gap", "requests", "drawback"),
    [
        (0, 512, 512, 64, None),
        (0, 128, 0, 16, None),
        (128, 128, 512, 64, "rows of 128 B or less"),
        (32, 512, 512, 128, "rows that do not start on 512 B"),
        (256, 512, 0, 64 / 0.7, "rows that do not start on 512 B"),
    ],
)
def test_a_route_takes_as_long_for_each_request(is_write, start, length, gap, requests, drawback):
    sides = ("%ub", f"%y + %c{start}") if is_write else (f"%x + %c{start}", "%ub")
    timing = timed(lines(alloc("ub"), copy(*sides, length, 64, gap)))
    assert timing.cycles == pytest.approx(requests * 512 / 64, rel=1e-3)
    assert f"slowed by {drawback}" in timing.bound if drawback else "slowed" not in timing.bound


def test_fixpipe_pays_for_a_misaligned_place_in_a_workspace():
    def cycles(start):
        drain = f"asc.fixpipe %c + %c0 to %w + %c{start} rows %c64 columns %c128"
        body = lines(alloc("c", "l0c", element="f32"), f"{drain} src_pitch %c64 dst_pitch %c128")
        workspace = "%w = memref.alloc() : memref<65536xf32>"
        return timed(lines(workspace, launch(1, body, "cube"))).cycles

    assert [cycles(512), cycles(32)] == pytest.approx([512, 512 / 0.7], rel=1e-3)


def test_nd_to_nz_reads_adjacent_rows_as_one_run():
    def cycles(pitch):
        load = f"asc.nd_to_nz %x + %c0 to %a + %c0 rows %c64 columns %c64 src_pitch %c{pitch}"
        return timed(launch(1, lines(alloc("a", "l1"), f"{load} dst_pitch %c64"), "cube")).cycles

    assert [cycles(64), cycles(320)] == pytest.approx([16 * 8, 64 * 8])


def test_hbm_fetches_the_line_between_two_misaligned_rows_for_both():
    body = lines(alloc("ub"), copy("%x + %c32", "%ub", 2048, 16, 2048))
    assert timed(body, split_cost=1).hbm_bytes == pytest.approx(16 * (2048 + 512))


@pytest.mark.parametrize(("length", "first_cycles"), [(512, 24), (128, 16)])
def test_a_miss_holds_the_route_and_short_rows_share_it(length, first_cycles):
    read = copy("%x", "%ub", length, 64, 1024 - length)
    timing = timed(lines(alloc("ub"), read, read), miss_slowdown=3, fill_bytes=256)
    assert timing.cycles == pytest.approx(64 * (first_cycles + 8))


def test_cores_queue_for_a_line_even_if_it_is_in_l2():
    body = launch(11, lines(alloc("ub"), loop(4, copy("%x", "%ub", 32 * KIB))))
    timing = timed(body, same_line_cycles=2)
    assert timing.cycles == pytest.approx(4 * 64 * 10 * 2)
    assert "the same lines" in timing.bound


def test_l2_takes_longer_to_write_and_longer_still_to_add():
    rates = {"l2_bytes_per_cycle": 16, "l2_write_cost": 1.5, "l2_atomic_cost": 2.5}
    write = copy("%ub", "%y", 1600 * 8, 1)
    cycles = [timed(lines(alloc("ub"), op), **rates).cycles for op in (write, f"{write} atomic")]
    assert cycles == pytest.approx([800 * 1.5, 800 * 2.5])


def test_a_wait_for_the_cube_stops_every_pipe_of_its_core():
    load = "asc.nd_to_nz %x + %c0 to %a + %c0 rows %c50 columns %c256 src_pitch %c256"
    cube = lines(alloc("a", "l1"), f"{load} dst_pitch %c64", "asc.set_cross_flag mte2 %c0")
    vector = lines(alloc("ub"), "asc.wait_cross_flag mte2 %c0", copy("%ub", "%y", 5120))
    body = launch(1, lines(cube, f"asc.vector_cores {{\n{vector}\n}}"), "cube")
    assert timed(body).cycles == pytest.approx(400 + 80)
    assert workload(program(body)).time(ROUND).cycles == pytest.approx(400)


def instruction(name, result, *sources, repeats="%c64", element="f32", mask=64):
    """A place is an address, or that with its two strides."""
    places = (each if isinstance(each, tuple) else (each, 1, 8) for each in (result, *sources))
    text = ", ".join("%ub + %c{} [%c{}, %c{}]".format(*each) for each in places)
    return f"ascm.{name} {text} repeats {repeats} mask %c{mask} : {element}"


def add(repeats=64, second=FREE[0], result=FREE[1], first=0):
    return instruction("add", result, first, second, repeats=f"%c{repeats}")


def vf(*parts):
    return lines("asc.vf {", *parts, "}")


def call(*parts):
    ((_, time, _),) = timed(lines(UB, vf(*parts))).vector_calls
    return time


@pytest.mark.parametrize(
    ("op", "cycles"),
    [
        (add(), 24 + 64),
        (add(0), 0),
        (instruction("exp", FREE[1], 0), 31 + 2 * 64),
        (instruction("exp", FREE[1], 0, element="f16"), 31 + 4 * 64),
        ("ascm.abs %ub + %c0, %ub + %c0 count %c65 : f32", 27 + 2),
    ],
)
def test_an_instruction_takes_its_start_and_its_repeats(op, cycles):
    assert call(op).cycles == cycles


@pytest.mark.parametrize(
    ("op", "lost"),
    [
        (add(second=0x4000), 64),  # Two reads in a group.
        (add(second=0), 0),
        (add(result=0x4000), 0),  # The write trails the read, and so meets the other banks.
        (add(result=0x4100), 63),
        (add(result=0x10000 - 0x2000 + 0x100), 32),  # Only until it leaves the source's tier.
        (add(first=(0, 0, 8)), 0),
        (instruction("abs", (FREE[1], 16, 1), 0), 7 * 64),
        (instruction("abs", (FREE[1], 16, 1), 0, mask=16), 64),
        (instruction("abs", (FREE[1], 17, 1), 0), 0),
        (instruction("exp", FREE[1], (0, 4, 1)), 0),  # The unit is as slow as the banks.
    ],
)
def test_bank_conflicts(op, lost):
    assert call(op).lost_cycles["banks"] == pytest.approx(lost, abs=lost == 32)


def test_only_a_barrier_makes_the_pipe_start_again():
    assert call(add(), add()).cycles == 24 + 128
    time = call(loop(10**5, lines(add(1), BARRIER)))  # Its first trip counts and jumps.
    assert (time.cycles, time.instructions) == (2 + 25 * 10**5, 2 * 10**5)
    assert time.limit.startswith("barriers")
    assert sum(time.op_cycles.values()) == pytest.approx(time.cycles)


def test_short_instructions_wait_for_the_scalar_unit():
    time = call(loop(1000, add(1)))
    trip_cycles = 6 + 2 * RATES[CHIP].scalar_op_cycles
    assert time.cycles == pytest.approx(1000 * trip_cycles, abs=trip_cycles)
    assert time.limit.startswith("the scalar unit")


def test_trips_may_differ():
    assert call(loop(100, instruction("abs", 0, 0, repeats="%i"))).peak_cycles == sum(range(100))


@pytest.mark.parametrize(("count", "copy_start"), [(32, 0), (100, 2 + 24 + 67 * 64)])
def test_a_copy_after_a_function_is_issued_once_that_fits_in_the_queue(count, copy_start):
    body = lines(UB, alloc("far", size_bytes=512, at=184 * KIB), vf(loop(count, add())))
    copies = lines(*[copy("%x", "%far", 512)] * 3)
    slow = {path: replace(route, bytes_per_cycle=0.1) for path, route in ROUND.routes.items()}
    issue_cycles = 0 if copy_start else count * 8
    timing = timed(lines(body, copies), routes=slow)
    assert timing.cycles == pytest.approx(copy_start + issue_cycles + 3 * 5120)


def test_too_many_repeats_are_refused():
    with pytest.raises(InputError, match="1,000,000,000 repeats are more than UB has blocks"):
        call(add(10**9))


def test_the_page_and_the_trace_show_the_banks_of_all_tiers(tmp_path, capsys):
    source, page, trace = (tmp_path / name for name in ("k.mlir", "k.html", "k.json"))
    source.write_text(str(program(lines(UB, vf(add(second=0x4000))), "", CHIP)))
    assert main.main(["profile", str(source), "--html", str(page), "--trace", str(trace)]) == 0
    assert "Bound by bank conflicts on line" in capsys.readouterr().out
    assert "bank 0, group 0: 64 read, 0 written" in page.read_text()
    assert "bank 47, group 15: 0 read, 32 written" in page.read_text()
    assert any(event.get("dur") for event in json.loads(trace.read_text())["traceEvents"])
