"""HBM and L2, which the cores share."""

from dataclasses import replace

import pytest
from timing_harness import (
    KIB,
    MIB,
    ROUND,
    alloc,
    copy,
    launch,
    lines,
    loop,
    program,
    timed,
    workload,
)

from xasc.timing import cache

TILE = 32 * KIB
READ = copy("%x + %at", "%ub", TILE)
SHARED = {"hbm_bytes_per_cycle": 512, "l2_bytes_per_cycle": 2048, "l2_bytes": 16 * MIB}


def sweep(total_bytes, cores=64, step=READ, passes=1, shared=False):
    """Each core goes through its part of the bytes, or with `shared` through all of them."""
    part_bytes = total_bytes if shared else total_bytes // cores
    trip = lines(
        f"%first = arith.muli %core, %c{0 if shared else part_bytes} : index",
        f"%within = arith.muli %i, %c{TILE} : index",
        "%at = arith.addi %first, %within : index",
        step,
    )
    return launch(cores, lines(alloc("ub"), loop(passes, loop(part_bytes // TILE, trip), "pass")))


@pytest.mark.parametrize(
    ("cores", "bytes_per_cycle", "bound"),
    [(2, 128, "one core makes"), (64, 512, "bandwidth of HBM")],
)
def test_few_cores_are_bound_by_themselves_and_many_by_hbm(cores, bytes_per_cycle, bound):
    timing = timed(sweep(64 * MIB, cores), **SHARED)
    assert timing.cycles == pytest.approx(64 * MIB / bytes_per_cycle)
    assert bound in timing.bound
    assert ("only 2 of 64 cores" in timing.bound) == (cores == 2)


@pytest.mark.parametrize(("size_bytes", "fetches"), [(12 * MIB, 1), (20 * MIB, 4)])
def test_only_what_fits_in_l2_is_found_there_again(size_bytes, fetches):
    timing = timed(sweep(size_bytes, passes=4), **SHARED)
    assert timing.gm_bytes == 4 * size_bytes
    assert timing.hbm_bytes == pytest.approx(fetches * size_bytes)
    assert timing.cycles == pytest.approx(
        size_bytes * (fetches / 512 + (4 - fetches) / 2048), rel=0.05
    )


def test_bytes_that_all_cores_read_are_fetched_once():
    timing = timed(sweep(64 * MIB, shared=True), **SHARED)
    assert timing.hbm_bytes == pytest.approx(64 * MIB)
    assert "bandwidth of L2" in timing.bound


def test_cores_that_bypass_l2_queue_for_the_same_bytes():
    module = program(sweep(MIB, shared=True), "%x: memref<?xf16> {asc.bypass_l2}")
    timing = workload(module).time(replace(ROUND, contention_cycles=1))
    assert timing.hbm_bytes == pytest.approx(64 * MIB)
    assert timing.cycles == pytest.approx(MIB / 128 * 31)


def test_cores_queue_for_the_same_bytes_only_while_l2_fetches_them():
    timing = timed(sweep(MIB, shared=True, passes=2), merge_cycles=1)
    assert timing.hbm_bytes == pytest.approx(MIB)
    assert timing.cycles == pytest.approx(MIB / 128 * 31)


@pytest.mark.parametrize(("size_bytes", "written_bytes"), [(8 * MIB, 0), (64 * MIB, 48 * MIB)])
def test_a_result_reaches_hbm_only_when_it_is_evicted(size_bytes, written_bytes):
    timing = timed(sweep(size_bytes, step=copy("%ub", "%y + %at", TILE)), **SHARED)
    assert timing.hbm_bytes == pytest.approx(written_bytes, rel=0.01)
    assert timing.cycles == pytest.approx(max(size_bytes / 2048, written_bytes / 512), rel=0.05)


def test_it_makes_no_difference_at_which_copy_of_a_trip_l2_is_full():
    there_and_back = lines(READ, "asc.pipe_barrier all", copy("%ub", "%y + %at", TILE))
    load = workload(program(sweep(64 * MIB, 8, there_and_back)))
    sizes = (16 * MIB + trips * 8 * TILE for trips in range(4))
    cycles = [load.time(replace(ROUND, **SHARED | {"l2_bytes": size})).cycles for size in sizes]
    assert cycles == sorted(cycles, reverse=True)
    assert cycles[-1] == pytest.approx(cycles[0], rel=0.01)


def test_a_launch_finds_in_l2_what_the_one_before_wrote():
    write = sweep(8 * MIB, step=copy("%ub", "%y + %at", TILE))
    reads = [sweep(8 * MIB, step=copy(f"%{name} + %at", "%ub", TILE)) for name in "yx"]
    fetched = [timed(lines(write, read), **SHARED | {"l2_bytes": 32 * MIB}) for read in reads]
    assert [timing.hbm_bytes for timing in fetched] == pytest.approx([0, 8 * MIB])


@pytest.mark.parametrize(
    ("start", "length", "gap", "requested"),
    [(0, 256, 256, 256), (64, 256, 256, 384), (0, 32, 480, 128), (0, 256, 64, 320), (0, 32, 0, 32)],
)
def test_rows_are_moved_in_whole_requests(start, length, gap, requested):
    timing = timed(lines(alloc("ub"), copy(f"%x + %c{start}", "%ub", length, 64, gap)))
    assert timing.cycles == pytest.approx(requested)


def test_short_rows_are_slow_only_where_they_miss():
    read = copy("%x", "%ub", 128, 256, 128)
    assert timed(lines(alloc("ub"), read, read), missed_row_cycles=6).cycles == pytest.approx(
        256 * (6 + 128 / 64)
    )


def test_a_core_that_works_on_alone_gets_the_whole_bandwidth():
    body = lines(
        alloc("ub"),
        "%is_long = arith.cmpi eq, %core, %c0 : index",
        "%trips = arith.select %is_long, %c1100, %c100 : index",
        f"scf.for %i = %c0 to %trips step %c1 {{\n{copy('%x', '%ub', 6400)}\n}}",
    )
    timing = timed(launch(64, body), l2_bytes_per_cycle=1024)
    assert timing.cycles == pytest.approx(100 * 400 + 1000 * 100, rel=0.01)


def test_the_first_trips_stand_for_a_kernel_with_too_many_copies(monkeypatch):
    monkeypatch.setattr(cache, "MAX_COPIES", 2**13)
    timing = timed(sweep(64 * MIB, shared=True), **SHARED)
    assert timing.hbm_bytes == pytest.approx(64 * MIB)
