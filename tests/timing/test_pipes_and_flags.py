"""Each mechanism of the event model, against a figure worked out by hand."""

import pytest
from timing_harness import KIB, ROUND, alloc, copy, launch, lines, loop, timed

from xasc.api import InputError
from xasc.targets.rates import Route
from xasc.timing.core import DeadlockError

IN, OUT = copy("%x", "%ub", 6400), copy("%ub", "%y", 3200)


def flag(kind, pipes, id_="%c0"):
    return f"asc.{kind}_flag {pipes} {id_}"


def hand_over(pipes, id_="%c0"):
    return lines(flag("set", pipes, id_), flag("wait", pipes, id_))


def routes(**fields):
    return {path: Route(64, **fields) for path in ROUND.routes}


def test_pipes_overlap_until_a_flag_orders_them():
    assert timed(lines(alloc("ub"), IN, OUT)).cycles == pytest.approx(100)
    ordered = lines(alloc("ub"), IN, hand_over("mte2 -> mte3"), OUT)
    assert timed(ordered).cycles == pytest.approx(150)
    assert timed(ordered, flag_cycles=7).cycles == pytest.approx(157)
    assert timed(ordered).busy_cycles == pytest.approx({"mte2": 100, "mte3": 50})


def test_a_wait_may_stand_before_its_set():
    early = lines(alloc("ub"), flag("wait", "mte2 -> mte3"), OUT, IN, flag("set", "mte2 -> mte3"))
    assert timed(early).cycles == pytest.approx(150)


def test_a_wait_that_nothing_sets_is_refused_by_line():
    with pytest.raises(InputError, match=r":3:.*never set \[deadlock\]"):
        timed(lines(alloc("ub"), flag("wait", "mte2 -> mte3"), OUT))


@pytest.mark.parametrize("trips", [1, 10**4])
@pytest.mark.parametrize(
    ("steps", "line"),
    [
        (["wait v -> mte3", "set mte3 -> mte2", "wait mte3 -> mte2"], 3),
        (["wait mte3 -> mte2", "wait v -> mte3", "set mte3 -> mte2"], 4),
        (["wait mte2 -> mte3", "set mte3 -> mte2", "wait mte3 -> mte2", "set mte2 -> mte3"], 3),
    ],
)
def test_a_deadlock_is_blamed_on_the_wait_that_holds_up_the_others(steps, line, trips):
    body = lines(*(flag(*step.split(" ", 1)) for step in steps))
    with pytest.raises(DeadlockError, match=rf":{line}:1: .*never set"):
        timed(loop(trips, body))


@pytest.mark.parametrize(
    ("between", "cycles"),
    [("", 9 * 40 + 200), ("asc.pipe_barrier mte2", 2000), ("asc.pipe_barrier all", 2000)],
)
def test_short_copies_pay_their_latency_only_when_waited_for(between, cycles):
    body = lines(alloc("ub"), loop(10, lines(copy("%x", "%ub", 128), between)))
    assert timed(body, routes=routes(least_cycles=40, floor_cycles=200)).cycles == pytest.approx(
        cycles
    )


@pytest.mark.parametrize(("slots", "per_trip"), [(1, 150), (2, 100)])
def test_double_buffering_hides_the_shorter_copy(slots, per_trip):
    trip = lines(
        f"%slot = arith.remui %i, %c{slots} : index",
        flag("wait", "mte3 -> mte2", "%slot"),
        IN,
        hand_over("mte2 -> mte3", "%slot"),
        OUT,
        flag("set", "mte3 -> mte2", "%slot"),
    )
    primed = [flag("set", "mte3 -> mte2", f"%c{slot}") for slot in range(slots)]
    timing = timed(lines(alloc("ub"), *primed, loop(100_000, trip)))
    assert timing.cycles == pytest.approx(100_000 * per_trip, abs=51)
    assert ("pipes that take turns" in timing.bound) == (slots == 1)
    assert len(timing.spans) < 100, "the trips are skipped"
    assert max(span.end_cycles for span in timing.spans) == pytest.approx(timing.cycles)


def test_a_full_queue_holds_up_the_other_pipes():
    body = lines(alloc("ub"), loop(10, IN), copy("%ub", "%y", 64_000))
    assert timed(body, queue_depth=32).cycles == pytest.approx(1000)
    assert timed(body, queue_depth=4).cycles == pytest.approx(500 + 1000)


def test_the_scalar_unit_can_be_the_bound():
    timing = timed(lines(alloc("ub"), loop(1000, copy("%x", "%ub", 128))), issue_cycles=10)
    assert timing.cycles == pytest.approx(10_000, abs=3)
    assert "the scalar unit" in timing.bound


def test_each_launch_is_paid_for():
    timing = timed(loop(500, launch(2, lines(alloc("ub"), IN))), launch_cycles=1000)
    assert timing.cycles == pytest.approx(500 * 1100)
    assert timing.bound.startswith("Bound by launching 500 times")


CUBE = lines(
    alloc("a", "l0a", 32 * KIB),
    alloc("b", "l0b", 32 * KIB),
    alloc("acc", "l0c", 64 * KIB, element="f32"),
)


def mmad(m=128, k=64, options=""):
    return f"asc.mmad %a + %c0, %b + %c0 to %acc + %c0 m %c{m} n %c128 k %c{k} {options}"


def fixpipe(target="%y", options=""):
    fields = "rows %c128 columns %c128 src_pitch %c128 dst_pitch %c128"
    return f"asc.fixpipe %acc + %c0 to {target} + %c0 {fields} {options}"


def test_the_cube_pays_for_whole_fractals():
    timing = timed(launch(32, lines(CUBE, mmad(m=17, k=17)), "cube"))
    assert timing.cycles == pytest.approx(2 * 8 * 2)
    assert timing.limits[0].name == "cube"
    assert timing.limits[0].share == pytest.approx((17 / 32) ** 2)


def test_unit_flags_overlap_the_product_with_its_way_out():
    flagged = lines(mmad(), hand_over("m -> fix"), fixpipe(), hand_over("fix -> m"))
    unit = lines(mmad(options="unit_flag %last"), fixpipe(options="unit_flag"))
    last = "%last = arith.constant true"
    cycles = [
        timed(launch(1, lines(CUBE, last, loop(100, b)), "cube")).cycles for b in (flagged, unit)
    ]
    assert cycles == pytest.approx([100 * (256 + 512), 100 * 512], rel=0.01)


@pytest.mark.parametrize(("address", "cycles"), [(64 * KIB, 512 + 512 / 16), (256 * KIB, 512)])
def test_a_write_and_a_read_collide_in_one_half_of_l1(address, cycles):
    body = lines(
        CUBE,
        alloc("read", "l1"),
        alloc("written", "l1", at=address),
        "asc.load_data %read + %c0 to %a + %c0 first_row %c0 first_column %c0 rows %c8 "
        "columns %c8 src_pitch %c8 dst_pitch %c8",
        "asc.nd_to_nz %x + %c0 to %written + %c0 rows %c128 columns %c128 src_pitch %c128 "
        "dst_pitch %c128",
    )
    # Each holds the bank for a quarter of its time.
    assert timed(launch(1, body, "cube")).cycles == pytest.approx(cycles)


@pytest.mark.parametrize("is_cube_first", [True, False])
def test_cube_and_vector_cores_take_turns_in_either_order_of_the_text(is_cube_first):
    cube = loop(20, lines(mmad(), "asc.set_cross_flag m %c0", "asc.wait_cross_flag m %c1"))
    trip = lines("asc.wait_cross_flag mte2 %c0", IN, "asc.set_cross_flag mte2 %c1")
    vector = f"asc.vector_cores {{\n{alloc('ub')}\n{loop(20, trip)}\n}}"
    sides = (cube, vector) if is_cube_first else (vector, cube)
    timing = timed(launch(1, lines(CUBE, *sides), "cube"), cross_flag_cycles=10)
    assert timing.cycles == pytest.approx(20 * (256 + 100 + 2 * 10))
    assert timing.busy_cycles == pytest.approx({"m": 20 * 256, "aiv_mte2": 20 * 100})
