"""What follows when native code gives up, is spread over processes, or is interrupted."""

import os
import signal

import numpy as np
import pytest
from native_harness import assert_same_run, calls, on_both, open_kernel

from support import compiled_example
from xasc import api
from xasc.api.workers import Workers
from xasc.frontend.mlir import entry_function
from xasc.interpreter import pipes
from xasc.interpreter.engine import Engine
from xasc.interpreter.native import session

ROW = "bursts #1 length $length src_gap #0 dst_gap #0"
# Each core copies a row. The one that is `%odd` shifts its target, and may leave a flag set.
MODULE = open_kernel(
    "ascend950",
    "%x: memref<600xi8>, %y: memref<600xi8>",
    f"""asc.launch %core to #6 {{
    %t = asc.alloc : memref<128xi8, #asc.ub>
    %from = arith.muli %core, $length : index
    %is_odd = arith.cmpi eq, %core, $odd : index
    %shift = arith.select %is_odd, $shifted, #0 : index
    %to = arith.addi %from, %shift : index
    %left = arith.select %is_odd, $sets, #0 : index
    asc.data_copy_pad %x + %from to %t + #0 {ROW}
    asc.set_flag mte2 -> mte3 #0
    asc.wait_flag mte2 -> mte3 #0
    scf.if %is_odd {{
      asc.data_copy_pad %t + #0 to %y + %to {ROW}
    }} else {{
      asc.data_copy_pad %t + #0 to %y + %to {ROW}
    }}
    scf.for %i = #0 to %left step #1 {{ asc.set_flag mte2 -> mte3 #1 }}
    }}""",
)
X = np.arange(600).astype(np.int8)
USUAL = {"x": X, "length": 37, "odd": 4, "shifted": 0, "sets": 0}
POISONED = {"x": np.ma.array(X, mask=np.arange(600) == 120)}
FAULTS = [
    ({"shifted": 600}, "out-of-bounds"),
    ({"sets": 1}, "flag-left-set"),
    ({"sets": 2}, "flag-set-twice"),
    ({"shifted": -1}, "race"),
    ({"shifted": -74}, "race"),
    ({"shifted": -148}, "race"),
    ({"shifted": -1, "sets": 1}, "race"),
]


@pytest.fixture
def reference_cores(monkeypatch):
    """Gets an entry for each core that the reference engine starts."""
    started, core = [], pipes.Core
    monkeypatch.setattr(pipes, "Core", lambda *given: started.append(given) or core(*given))
    return started


def native_run(changes, jobs=1):
    engine = Engine(entry_function(MODULE), engine="native")
    engine.spread = Workers(jobs).for_cores(MODULE)
    return engine.run(USUAL | changes)


@pytest.mark.parametrize(("changes", "rule"), FAULTS, ids=str)
def test_a_fault_of_a_late_core_is_the_reference_engines(changes, rule):
    (run,) = on_both(MODULE, USUAL | changes)
    assert ([each.rule for each in run.findings()], calls(run, "replayed")) == ([rule], 1)


def test_only_the_core_with_the_fault_is_replayed(reference_cores):
    assert native_run({"shifted": 600}).faults
    assert len(reference_cores) == 1


def test_a_race_replays_the_cores_from_the_rival_on(reference_cores):
    (fault,) = native_run({"shifted": -1}).faults
    assert (fault.rule, len(reference_cores)) == ("race", 2)


def test_poison_is_traced_through_one_core(reference_cores):
    (finding,) = (run := native_run(POISONED)).findings()
    assert (len(reference_cores), calls(run, "traced")) == (1, 1)
    assert "byte 120 of %x, which nothing has written (at %core = 3)" in finding.message


@pytest.fixture
def spreads(monkeypatch):
    """Gets, for each attempt to spread a launch, whether the processes' work was kept."""
    kept, run_apart = [], session.run_apart

    def noted(*given):
        kept.append(run_apart(*given))
        return kept[-1]

    monkeypatch.setattr(session, "LEAST_SECONDS_TO_SPREAD", 0)
    monkeypatch.setattr(session, "run_apart", noted)
    return kept


@pytest.mark.parametrize(
    ("changes", "is_kept"),
    [
        *(({"length": length}, True) for length in (5, 64, 99)),
        ({"shifted": 333} | POISONED, True),
        *((changes, False) for changes, _ in FAULTS[:6]),
    ],
    ids=lambda each: str(each)[:20],
)
def test_two_processes_leave_what_one_does(changes, is_kept, spreads):
    want = Engine(entry_function(MODULE), engine="reference").run(USUAL | changes)
    assert_same_run(native_run(changes, jobs=2), want)
    assert spreads[0] is is_kept


def test_a_dead_worker_gives_no_result(spreads, monkeypatch):
    parent, run = os.getpid(), session.Session.run

    def dying(self, core):
        if core == 4 and os.getpid() != parent:
            os._exit(0)
        return run(self, core)

    monkeypatch.setattr(session.Session, "run", dying)
    with pytest.raises(api.WorkerError, match="died"):
        api.run(MODULE, arguments=USUAL, engine="native", jobs=2)


def test_ctrl_c_ends_an_endless_loop():
    module = open_kernel(
        "ascend950",
        "%goes_on: i1",
        "asc.launch %core to #1 { scf.while () : () -> () { scf.condition(%goes_on) } "
        "do { scf.yield } }",
    )
    engine = Engine(entry_function(module), engine="native")
    assert calls(engine.run({"goes_on": False}), "native") == 1
    # The timer counts this process's own time, and its signal gets the handler of Ctrl-C.
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
        with pytest.raises(KeyboardInterrupt) as caught:
            engine.run({"goes_on": True})
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert "_answer" in [entry.name for entry in caught.traceback]


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="needs an x86-64 host")
def test_a_whole_launch_as_plain_x86_64():
    rng, module = np.random.default_rng(0), compiled_example("matmul", "asc-compile").module
    a, b = (rng.normal(size=size).astype(np.float16) for size in ((33, 40), (40, 21)))
    (run,) = on_both(module, {"a": a, "b": b}, processor=("x86-64", ""))
    assert (calls(run, "native"), run.findings()) == (1, [])
