"""`xasc tune`. No test pins a modelled figure."""

import json
import os
import signal
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
from signalling import signalled
from xdsl.passes import ModulePass

from support import EXAMPLES, compiled_example, lanewise
from xasc import api
from xasc.api import tuning_trials
from xasc.api.compiling import parse_passes
from xasc.api.oracle import find_oracle
from xasc.api.plugins import with_plugins
from xasc.api.profiling import Profiler
from xasc.api.tuning_checks import affordable
from xasc.api.tuning_space import Space, tunables_of
from xasc.cli import main
from xasc.frontend.mlir import entry_function
from xasc.lowering.asc_compile import CompilePass
from xasc.passes.base import tunable

PLUGIN = str(Path(__file__).with_name("planted_options.py"))
RIGHT = "drop{cheat=false}"
SIZES = {"params": {"n": 4000}, "shapes": {"x0": ["n"]}}
FLAGS = ["--plugin", PLUGIN, "--set", "n=4000", "--shape", "x0=n"]


@cache
def kernel():
    """Compiled already, so that a candidate costs little."""
    chain = "".join(f"%v{i + 1} = math.absf %v{i} : f32\n" for i in range(5))
    body = f"%v0 = arith.negf %a : f32\n{chain}%r = math.exp %v5 : f32"
    return api.compile(lanewise(body, ["f32"], "f32"), "asc-compile{cores=1}").module


def tune(passes, **options):
    return api.tune(kernel(), passes, plugins=[PLUGIN], **SIZES | options)


@pytest.fixture
def call(capsys, tmp_path):
    (path := tmp_path / "k.mlir").write_text(str(kernel()))
    return lambda *flags: (main.main(["tune", str(path), *flags]), *capsys.readouterr())


def test_a_printed_pipeline_reproduces_its_time():
    path, params = EXAMPLES / "column_min.mlir", {"n": 40}
    report = api.tune(path, [CompilePass(prune=False)], params, budget=2)
    assert (report.check.ok, report.check.reference) == (True, "oracle")
    (other,) = set(report.ranking) - {report.default}
    assert api.profile(path, other.pipeline, params).timing.cycles == other.cycles


def test_written_options_stay_fixed():
    space = Space("cse,asc-compile{pack=groups ways=4}")
    assert not {"pack", "ways"} & {each.name for each in space.options}
    assert space.text(frozenset([(0, False)])) == "cse,asc-compile{pack=groups prune=false}"


def test_refused_and_idle_options_do_not_spend_the_budget():
    report = tune(RIGHT)
    assert report.winner.pipeline == "drop{count=4}"
    assert [each.pipeline for each in report.ranking][-1] == "drop"
    assert (report.timed, report.idle_options, report.stop) == (4, ["mood"], "exhausted")
    (dropped,) = report.dropped
    assert dropped.count >= 2
    assert dropped.reason.endswith("there is room for 4")
    assert (tune(RIGHT, budget=2).timed, tune(RIGHT, budget=1).winner.pipeline) == (2, "drop")


def test_a_faster_and_wrong_winner_gives_way(call):
    status, out, err = call("-p", "drop", *FLAGS, "--jobs", "1", "--json")
    report = json.loads(out)
    assert (status, report["pipeline"], report["checked"]) == (0, "drop{count=4}", [{"n": 4000}])
    (wrong,) = report["wrong"]
    assert (wrong["pipeline"], wrong["causes"]) == ("drop{count=4 cheat=true}", ["cheat"])
    assert "warning: drop{count=4 cheat=true} n=4000: " in err
    assert not any("cheat" in each["pipeline"] for each in report["runners_up"])
    _, out, _ = call("-p", "drop", *FLAGS, "--jobs", "1", "--no-check")
    assert out.endswith("the winner is NOT checked\ndrop{count=4 cheat=true}\n")


def test_a_wrong_default_has_no_winner(call):
    status, out, err = call("-p", "drop{cheat=true}", *FLAGS, "--jobs", "1")
    assert status == 1
    assert out.endswith("FAILED: the kernel is wrong with the default options too\n")
    assert "elements are wrong [mismatch]" in err


def test_the_result_does_not_depend_on_the_jobs():
    one, three = (tune("drop", budget=5, jobs=jobs, seed=7, check=False) for jobs in (1, 3))
    assert one == three


def test_no_stage_runs_twice_on_the_same_module():
    runs = []

    @dataclass(frozen=True)
    class Counting(ModulePass):
        name = "counting"
        tag: str = ""

        def apply(self, ctx, op):
            runs.append(self.tag)

    report = tune([Counting("before"), RIGHT, Counting("after")], check=False)
    assert report.repeats > 0
    assert (runs.count("before"), runs.count("after")) == (1, report.timed)


def test_modules_that_were_let_go_are_made_again(monkeypatch):
    kept = tune(f"{RIGHT},drop{{count=0 mood=calm}}", check=False)
    monkeypatch.setattr(tuning_trials, "_MODULES_KEPT", 0)
    assert tune(f"{RIGHT},drop{{count=0 mood=calm}}", check=False) == kept


def test_a_pipeline_offers_what_its_passes_declare():
    table = with_plugins([PLUGIN, EXAMPLES / "plugin" / "reciprocals.py"])
    strategy = tunables_of(table["strategy"]()())
    assert strategy == {"drops": (True, False), "how_many": (0, 1, 2, 4, 5, 6)}
    assert tune("strategy").winner.pipeline == "strategy{drops=true how_many=4}"
    ours, theirs = tunables_of(CompilePass()), tunables_of(table["my-compile"]()())
    assert theirs == ours | {"reciprocals": (0, 1, 2, 8)}
    assert sorted(ours["ways"]) == [1, 2, 4, 8, 16]
    assert ours["ahead"] != ours["depth"]


def test_asc_compile_offers_its_choices_and_their_values_are_legal():
    space = Space("asc-compile")
    choices = "base_m l1_k tile pack ways depth ahead ratio cores band deal grow skip share"
    assert set(choices.split()) <= {each.name for each in space.options}
    for at, option in enumerate(space.options):
        for value in option.values:
            point = space.moved(frozenset(), [(at, value)])
            assert parse_passes(space.text(point)) == space.passes(point)


def test_large_sizes_are_checked_at_ragged_ones_of_several_tiles():
    function = entry_function(compiled_example("matmul", "asc-compile").module)
    profiler = Profiler(function, find_oracle(EXAMPLES / "matmul.mlir", None))
    large, small = {"m": 1024, "n": 4096, "k": 2048}, {"m": 64}
    sizes = affordable(large, profiler.time(large), profiler.time)
    assert all(256 < size < 2048 and size % 16 for size in sizes.values())
    assert affordable(small, profiler.time(small), profiler.time) == small


def test_a_crash_and_the_time_limit_lose_only_their_candidates(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (dropped,) = tune("trouble{hang=false}", check=False).dropped
    assert dropped.reason.startswith("internal error: PassError: trouble failed at")
    report = tune("trouble{crash=false}", seconds=0.5)
    assert (report.stop, report.winner.pipeline, report.check.ok) == ("time", "trouble", True)


def test_ctrl_c_reports_the_best_so_far_and_leaves_no_process(tmp_path):
    (tmp_path / "k.mlir").write_text(str(kernel()))
    command = ["tune", "k.mlir", "-p", "trouble", *FLAGS, "--jobs", "2"]
    process, out, err = signalled(command, tmp_path, os.killpg, signal.SIGINT)
    assert (process.returncode, err) == (130, "xasc: interrupted\n")
    assert out.endswith("the winner is NOT checked\ntrouble\n")
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-p", "drop{cont=1}", *FLAGS], "drop has no option cont; it has count"),
        (["--budget", "0"], "the budget must be at least 1 kernel, not 0"),
        (["--jobs", "0"], "jobs must be from 1 to 64, not 0"),
        (["--seconds", "nan"], "the time limit must be above 0 seconds"),
        (["-p", "drop", "--plugin", PLUGIN], "--shape x0="),
        (["-p", "cse"], "nothing to tune in -p 'cse'"),
        (["-p", "drop{count=5}", *FLAGS], "can't tune from -p 'drop{count=5}': count is 5"),
        (["-p", "drop", "--plugin", PLUGIN, "--shape", "x0=100000000"], "too large for the inter"),
        (["-p", "drop", *FLAGS, "--check", "m=1"], "@kernel has no argument m"),
    ],
)
def test_bad_input_gets_one_message(call, flags, message):
    status, out, err = call(*flags)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_a_number_must_list_its_values():
    @dataclass(frozen=True)
    class Vague(ModulePass):
        name = "vague"
        size: int = tunable(1)

        def apply(self, ctx, op): ...

    with pytest.raises(api.InputError, match="vague: tunable needs a list of values for size"):
        tune([Vague()])
