"""The cycle model of a vector function, one mechanism at a time."""

from dataclasses import replace

import pytest
from timing_harness import workload

from support import EXAMPLES, compiled_example, kernel
from xasc import api
from xasc.analysis.structure import vector_functions_in
from xasc.dialects import ascv
from xasc.dialects.diagnostics import InputError
from xasc.targets.vector_timing import VECTOR_TIMINGS
from xasc.timing.vector import VectorModel
from xasc.timing.vector_costs import NO_INSTRUCTION, costs_of

TIMING = VECTOR_TIMINGS["ascend950"]
ARGUMENTS = "%ub: memref<?xf32, #asc.ub>, %n: index, %k: index, %s: f32"
STEP = "%at = arith.muli %i, %c256 : index\n"


def model(body, timing=TIMING):
    module = kernel(ARGUMENTS, f"%one = ascv.duplicate %s : !reg\n{body}", constants=(0, 1, 4, 256))
    return VectorModel(vector_functions_in(module)[0], timing)


def inputs(of, **values):
    return tuple(values.get(value.name_hint, 0) for value in of.inputs)


def time(of, **values):
    return of.time(inputs(of, **values))


def loop(body):
    return f"ascv.loop %i to %n {{\n{body}\n}}"


def chain(name, software=False):
    head = "scf.for %i = %c0 to %n step %c1" if software else "ascv.loop %i to %n"
    return f"""%r = {head} iter_args(%a = %one) {"-> (!reg)" * software} {{
      %b = ascv.{name} %a, %one, %all : !reg
      {"scf" if software else "ascv"}.yield %b : !reg
    }}""".replace("ascv.yield %b : !reg", "ascv.yield %b")


def copies(text, count, separator="\n"):
    return separator.join(text.replace("#", str(number)) for number in range(count))


def per_trip(body, timing=TIMING, **values):
    of = model(body, timing)
    more = time(of, n=320, **values).cycles - time(of, n=160, **values).cycles
    return round(more / 160, 9)  # The fraction in the cycles of a call does not cancel exactly.


@pytest.mark.parametrize(("name", "cycles"), [("max", 2), ("add", 3), ("mul", 4), ("div", 14)])
def test_a_chain_runs_at_the_published_distance(name, cycles):
    assert per_trip(chain(name)) == cycles
    assert time(model(chain(name)), n=99).limit.startswith("the dependence chain through line")


@pytest.mark.parametrize(
    ("instruction", "cycles"),
    [
        ("ascv.add %one, %one, %all : !reg", 0.5),
        ("ascv.exp %one, %all : !reg", 2),
        ("ascv.reduce max %one, %all : !reg", 1),
        ("ascv.merging add %one, %one, %one, %all : !reg", 1),
    ],
)
def test_independent_instructions_run_at_the_rate_of_their_units(instruction, cycles):
    assert per_trip(loop(copies(f"%x# = {instruction}", 4))) == pytest.approx(4 * cycles, rel=0.02)


def test_another_chip_is_only_data():
    body = loop(copies("%x# = ascv.add %one, %one, %all : !reg", 4))
    assert per_trip(body, replace(TIMING, compute_ports=1)) == 4
    assert per_trip(body, replace(TIMING, register_writes=1)) == 4


@pytest.mark.parametrize("scarce", [{"physical_registers": 34}, {"queue_entries": 12}])
def test_trips_overlap_as_far_as_the_window_reaches(scarce):
    steps = "".join(f"%x{j + 1} = ascv.mul %x{j}, %one, %all : !reg\n" for j in range(8))
    body = loop(f"%x0 = ascv.load_align %ub + %c0 : !reg\n{steps}")
    assert 1.3 * per_trip(body) < per_trip(body, replace(TIMING, **scarce))


@pytest.mark.parametrize(("stride", "cycles"), [(17, 1), (2, 2), (4, 4), (16, 8)])
def test_a_strided_store_takes_a_cycle_for_each_block_in_a_group(stride, cycles):
    body = loop("ascv.store_blocks %one, %ub + %c0 stride %k, %all")
    found = time(model(body), n=100, k=stride)
    assert per_trip(body, k=stride) == cycles
    assert found.lost_cycles["banks"] == pytest.approx(100 * (cycles - 1), abs=2)
    assert found.limit.startswith("bank conflicts on line") == (cycles > 1)
    assert (sum(found.bank_reads), sum(found.bank_writes)) == (0, 800)


@pytest.mark.parametrize(("apart", "cycles"), [(256, 1), (512, 2)])
def test_two_loads_share_a_cycle_only_in_different_banks(apart, cycles):
    body = "%x = ascv.load_align %ub + %c0 : !reg\n%y = ascv.load_align %ub + %k : !reg"
    assert per_trip(loop(body), k=apart) == cycles


def test_a_gather_conflicts_by_its_pitch():
    def gather(pitch):
        return f"""%zero = arith.constant 0 : i32
          %pitch = arith.constant {pitch} : i32
          %ramp = ascv.arange %zero : !ascv.reg<i32>
          %scaled = ascv.muls %ramp, %pitch, %all : !ascv.reg<i32>
          %index = ascv.bitcast %scaled : !ascv.reg<ui32>
          {loop("%x = ascv.gather %ub + %c0 index %index, %all : !reg")}"""

    assert per_trip(gather(1)) == 2
    assert per_trip(gather(64)) > 60


def test_a_barrier_waits_for_the_accesses_that_it_names():
    def body(kind):
        return loop(
            f"""%x = ascv.load_align %ub + %c0 : !reg
            ascv.store_align %x, %ub + %c256, %all
            asc.barrier {kind}"""
        )

    found = time(model(body("store -> load")), n=100)
    assert found.limit.startswith("the barrier on line")
    assert found.lost_cycles["barriers"] > 0.9 * found.cycles
    assert per_trip(body("store -> load")) > per_trip(body("store -> store")) > 9


@pytest.mark.parametrize(("live", "spills"), [(30, False), (40, True)])
def test_registers_spill_past_the_last_one(live, spills):
    loads = copies("%x# = ascv.load_align %ub + %c0 : !reg", live)
    stores = copies("ascv.store_align %x#, %ub + %c256, %all", live)
    found = time(model(loop(f"{loads}\n{stores}")), n=10)
    assert (found.lost_cycles["spills"] > 0) == spills
    assert (found.instructions > 2 + 20 * live) == spills


def accumulators(count, timing=TIMING):
    """Each starts from a value of its own, and adds a load in every trip."""
    trip = "".join(
        f"%x{j} = ascv.load_align %ub + %c{256 * (j % 2)} : !reg\n"
        f"%b{j} = ascv.add %a{j}, %x{j}, %all : !reg\n"
        for j in range(count)
    )
    carried, sums, results = (copies(each, count, ", ") for each in ("%a# = %z#", "%b#", "%r#"))
    body = f"""{copies("%z# = ascv.duplicate %s : !reg", count)}
      {results} = ascv.loop %i to %n iter_args({carried}) {{
        {trip}ascv.yield {sums}
      }}
      {copies("ascv.store_align %r#, %ub + %c0, %all", count)}"""
    return time(model(body, timing), n=32)


@pytest.mark.parametrize("count", [16, 31])
def test_an_accumulator_holds_one_register(count):
    found = accumulators(count)
    assert found.cycles < 1.25 * 32 * count
    assert found.limit == "register writes"


def test_scarce_rename_registers_are_named():
    found = accumulators(24, replace(TIMING, physical_registers=40))
    assert found.limit == "the supply of rename registers"


def test_spilled_accumulators_lose_cycles_to_spills():
    found, fitting = accumulators(40), accumulators(20)
    assert found.limit == "spilled registers"
    assert found.cycles - found.lost_cycles["spills"] == pytest.approx(2 * fitting.cycles, rel=0.15)
    assert found.peak_cycles == pytest.approx(2 * fitting.peak_cycles, rel=0.01)


@pytest.mark.parametrize("trips", [64, 1000])
def test_a_streaming_loop_is_bound_by_ub(trips):
    body = f"""{STEP}%x = ascv.load_align %ub + %at : !reg
      %y = ascv.mul %x, %one, %all : !reg
      ascv.store_align %y, %ub + %at, %all"""
    assert time(model(loop(body)), n=trips).limit == "the ports of UB"


def test_a_loop_of_one_instruction_is_bound_by_its_trips():
    found = time(model(loop("%x = ascv.add %one, %one, %all : !reg")), n=500)
    assert found.limit == "the rate of loop trips"


def test_waiting_is_not_part_of_the_share_of_the_peak():
    body = f"%one = ascv.duplicate %s : !reg\n{chain('mul')}"
    timing = workload(kernel(ARGUMENTS, body), n=1000).time()
    assert timing.busy_cycles["v"] > 0.99 * timing.cycles
    (limit,) = timing.limits
    assert (limit.name, limit.share) == ("vector", pytest.approx(0.5 / 4, rel=0.02))


def test_masks_spill_too():
    masks = copies("%m# = ascv.compare lt %one, %one, %all", 10)
    stores = copies("ascv.store_align %one, %ub + %c0, %m#", 10)
    assert time(model(loop(f"{masks}\n{stores}")), n=10).lost_cycles["spills"] > 0


def test_the_trips_of_a_software_loop_do_not_overlap():
    body = f"""{STEP}%x = ascv.load_align %ub + %at : !reg
      %e = ascv.exp %x, %all : !reg
      ascv.store_align %e, %ub + %at, %all"""
    software = f"scf.for %i = %c0 to %n step %c1 {{\n{body}\n}}"
    assert per_trip(loop(body)) < 2.5 < 20 < per_trip(software)
    found = time(model(software), n=100)
    assert found.limit.startswith("the Software Loop on line")
    assert found.lost_cycles["software loops"] > 0.8 * found.cycles


def test_branches_and_while_loops_are_followed():
    of = model(
        """%end = scf.while (%j = %c0) : (index) -> index {
          %more = arith.cmpi slt, %j, %n : index
          scf.condition(%more) %j : index
        } do {
        ^bb0(%i: index):
          %rest = arith.remui %i, %c4 : index
          %first = arith.cmpi eq, %rest, %c0 : index
          scf.if %first {
            ascv.store_align %one, %ub + %c0, %all
          }
          %next = arith.addi %i, %c1 : index
          scf.yield %next : index
        }"""
    )
    assert time(of, n=10).instructions == 2 + 3


def test_a_short_inner_loop_costs_its_entry():
    inner = "ascv.loop %j to %k {\n%x = ascv.add %one, %one, %all : !reg\n}"
    assert per_trip(loop(inner), k=2) == pytest.approx(2 + TIMING.loop_entry_cycles, abs=0.1)
    assert time(model(loop(inner)), n=99, k=2).limit == "entering short loops"


LONG_LOOPS = {
    "chain": chain("add"),
    "software": chain("add", software=True),
    "pointer": """%r = ascv.loop %i to %n iter_args(%p = %c0) {
        %x = ascv.load_align %ub + %p : !reg
        %e = ascv.exp %x, %all : !reg
        ascv.store_blocks %e, %ub + %p stride %c4, %all
        %q = arith.addi %p, %k : index
        ascv.yield %q
      }
      %last = ascv.load_align %ub + %r : !reg""",
    "nest": loop(
        f"""{STEP}ascv.loop %j to %c4 {{
          %x = ascv.load_align %ub + %at : !reg
          %y = ascv.reduce sum %x, %all : !reg
          ascv.store_align first %y, %ub + %at, %all
        }}"""
    ),
}


@pytest.mark.parametrize("name", LONG_LOOPS)
def test_skipping_the_steady_state_changes_little(name):
    of = model(LONG_LOOPS[name])
    values = inputs(of, n=5001, k=96)
    skipped, whole = of.follow(values), of.follow(values, skips=False)
    assert skipped.core.issued < 0.7 * whole.core.issued
    assert skipped.cycles == pytest.approx(whole.cycles, rel=0.005)
    assert skipped.runs == whole.runs
    assert skipped.core.touches == whole.core.touches


def test_unequal_trips_are_all_followed():
    of = model(loop("ascv.loop %j to %i {\n%x = ascv.add %one, %one, %all : !reg\n}"))
    assert time(of, n=150).instructions == 2 + 150 * 149 // 2


def test_only_what_matters_is_an_input_and_addresses_wrap():
    of = model(loop("%m, %rest = ascv.update_mask b32 %c4\nascv.store_align %one, %ub + %k, %m"))
    assert sorted(value.name_hint for value in of.inputs) == ["k", "n", "ub"]
    assert time(of, n=5, k=32, ub=512) is time(of, n=5, k=544)
    assert time(of, n=5) is not time(of, n=517)
    halved = model("%at = arith.shrui %k, %c1 : index\nascv.store_align %one, %ub + %at, %all")
    assert time(halved, k=0).bank_writes != time(halved, k=512).bank_writes


def test_every_instruction_has_a_cost_and_the_shares_add_up():
    text = (EXAMPLES.parent / "tests/dialects/ascv_ops.mlir").read_text()
    ops = [op for part in text.split("// -----") for op in api.parse_module(part).walk()]
    free = (*NO_INSTRUCTION, ascv.LogicalAccessOperation, ascv.LoopOp, ascv.YieldOp)
    wanted = {kind for kind in ascv.ASCV.operations if not issubclass(kind, free)}
    assert {type(op) for op in ops if type(op) in wanted and costs_of(op, TIMING)} == wanted
    (vf,) = vector_functions_in(compiled_example("softmax_tail", "asc-compile").module)
    of = VectorModel(vf, TIMING)
    found = of.time(tuple(0 if period else 3 for period in of.periods))
    assert sum(found.op_cycles.values()) == pytest.approx(found.cycles)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "%big = arith.cmpf ogt, %s, %s : f32\nscf.if %big {\n}",
            "depends on this float",
        ),
        ("scf.for %i = %c0 to %n step %k {\n}", "step is 0"),
        ("%t = arith.divui %n, %k : index\nascv.loop %i to %t {\n}", "divides by zero"),
        (loop(""), "70000 trips do not fit"),
    ],
)
def test_what_cannot_be_timed_is_refused(body, message):
    with pytest.raises(InputError, match=rf":\d+:\d+: error: .*{message}"):
        time(model(body), n=70000)


def test_the_buffer_level_is_refused():
    (vf,) = vector_functions_in(api.parse_module((EXAMPLES / "softmax_tail.mlir").read_text()))
    with pytest.raises(InputError, match=r":35:.*ascv.store .* -p asc-compile"):
        VectorModel(vf, TIMING)
