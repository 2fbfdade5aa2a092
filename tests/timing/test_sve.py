"""The model of the A64FX: against known shapes, against counts under QEMU, and as commands."""

import json
import sys
from functools import cache

import pytest
from counted_assembly import error_of
from sve_harness import needs_mca, needs_qemu
from sve_tiles import VEC, function, tile

from support import EXAMPLES, LONG_RUN, ROOT
from xasc import api
from xasc.api.profiling import Profiler
from xasc.cli import main
from xasc.cli.profile_sve import sve_text
from xasc.cli.source_lines import Sources
from xasc.frontend.mlir import entry_function
from xasc.timing import sve_kernel
from xasc.timing.sve_results import MOST_DOUBT

sys.path.insert(0, str(ROOT / "benchmarks"))

from a64fx_plain import hottest_loops

pytestmark = needs_mca
SGEMM = str(EXAMPLES / "a64fx" / "sgemm.mlir")

# Row i makes i trips. Every third row then has a loop that GCC unrolls, and the rest a long one.
TRIANGLE = f"""%c3 = arith.constant 3 : index
%end_of_row = arith.constant 640 : index
scf.for %i = %c0 to %n step %c1 {{
  %left = arith.subi %n, %i : index
  %live = sve.whilelt b32 %c0, %left
  {tile(2, 2, trips="%i", predicate="%live", place="%i")}
  %phase = arith.remui %i, %c3 : index
  %is_third = arith.cmpi eq, %phase, %c0 : index
  scf.if %is_third {{
    %end = arith.constant 128 : index
    scf.for %at = %c0 to %end step %c64 {{
      sve.st1 %live, %b + %at, %r0_0
    }}
  }} else {{
    %bytes = arith.muli %phase, %end_of_row : index
    scf.for %at = %c0 to %bytes step %c64 {{
      %v = sve.ld1 %all, %c + %at : {VEC}
      %w = sve.max %all, %v, %r1_1 : {VEC}
      sve.st1 %all, %a + %at, %w
    }}
  }}
}}"""


def profiler_of(body):
    return Profiler(entry_function(api.parse_module(function(body))))


shared_profiler = cache(profiler_of)


@pytest.mark.parametrize(
    ("shape", "share", "eco_share", "bound"),
    [
        ((5, 2), 10 / 18, 1, "latency"),
        ((4, 4), 16 / 18, 1, "latency"),
        ((6, 4), 1, 1, "vector pipes"),
    ],
)
def test_two_pipes_with_a_latency_of_9_need_18_sums(shape, share, eco_share, bound):
    timing = shared_profiler(tile(*shape)).time({"n": 10_000})
    loop = timing.loops[0]
    assert (loop.trips, loop.bound, any(loop.spills.values())) == (10_000, bound, False)
    assert (loop.share_of_peak, loop.eco_share_of_peak) == pytest.approx((share, eco_share), 0.005)
    assert loop.share_of_peak * 0.99 < timing.share_of_peak < loop.share_of_peak
    assert timing.multiply_adds == 10_000 * 16 * shape[0] * shape[1]
    assert sum(each.cycles for each in timing.loops) == pytest.approx(timing.cycles)


def test_the_code_around_a_short_loop_counts():
    timing = shared_profiler(tile(6, 4)).time({"n": 4})
    assert timing.cycles >= 4 * 12 + 24  # Each sum is stored through FLA.


def test_short_runs_of_a_loop_overlap():
    body = f"scf.for %i = %c0 to %n step %c1 {{\n{tile(1, 1, trips='%m', place='%i')}\n}}"
    timing = profiler_of(f"%m = arith.remui %n, %c16 : index\n{body}").time({"n": 1604})
    inner = next(each for each in timing.loops if each.is_innermost)
    assert inner.trips == 1604 * 4
    assert 1 <= inner.cycles_per_trip < 9 / 2
    assert min(each.cycles for each in timing.loops) > 0


def test_a_tile_of_33_registers_spills():
    loop = profiler_of(tile(7, 4)).time({"n": 1000}).loops[0]
    assert loop.spills["vector"] >= 1
    assert loop.share_of_peak < 0.98


@needs_qemu
def test_counts_are_those_of_an_emulated_run(tmp_path):
    workload = shared_profiler(TRIANGLE).workload({"n": 41})
    assert workload.flow.doubt == 0
    assert error_of(workload, tmp_path) == pytest.approx(0, abs=1e-9)


@needs_qemu
def test_loops_that_gcc_unrolls_and_peels_are_right_or_in_doubt(tmp_path, monkeypatch):
    flags = (*sve_kernel.DEBUG_FLAGS, "-O3", "-funroll-loops")
    plain = shared_profiler(TRIANGLE).workload({"n": 41})
    monkeypatch.setattr(sve_kernel, "DEBUG_FLAGS", flags)
    workload = profiler_of(TRIANGLE).workload({"n": 41})
    assert len(workload.flow.runs) > len(plain.flow.runs)
    assert error_of(workload, tmp_path) <= 2 * workload.flow.doubt + 1e-9 < 2


def test_code_that_cant_be_matched_is_said_to_be(monkeypatch):
    monkeypatch.setattr(sve_kernel, "DEBUG_FLAGS", ())
    timing = profiler_of(tile(2, 2)).time({"n": 1000})
    assert timing.doubt > MOST_DOUBT
    assert "NOT certain: can't tell how often" in sve_text(timing, Sources(""))


def test_only_live_lanes_count_in_a_large_triangle():
    n = 200_000
    timing = shared_profiler(TRIANGLE).time({"n": n})
    assert timing.loops[0].trips == n * (n - 1) // 2
    assert timing.multiply_adds == 4 * sum(i * min(n - i, 16) for i in range(n))


def test_attention_counts_its_two_products_and_neither_exp_nor_padding():
    sizes = {"b": 1, "n": 1, "s1": 1001, "s2": 1003, "d": 72}
    timing = api.profile(EXAMPLES / "a64fx" / "attention_f32.mlir", "sve-compile", sizes).timing
    assert timing.multiply_adds == 2 * 1001 * 1003 * 72
    assert timing.share_of_peak == pytest.approx(timing.multiply_adds / 32 / timing.cycles)
    assert timing.doubt < MOST_DOUBT
    assert timing.gm_bytes >= 4 * 72 * 2 * (1001 + 1003)


@pytest.fixture
def call(capsys, tmp_path):
    (tmp_path / "k.mlir").write_text(function(tile(2, 2)))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        yield lambda *arguments: (main.main(arguments), *capsys.readouterr())


def test_json_keeps_the_keys_of_every_profile(call):
    status, out, _ = call("profile", "k.mlir", "--set", "n=1000", "--json")
    report = json.loads(out)
    assert status == 0
    assert report["time_us"] == pytest.approx(report["cycles"] / 2000)
    assert 0 < report["pipes"]["fla"] < report["time_us"]
    assert report["bound"].startswith("Bound by latency in the loop of line 10")
    assert report["eco"]["share_of_peak"] == pytest.approx(2 * report["share_of_peak"], 0.01)
    assert "hits L1" in report["assumes"]


def test_a_page_is_refused(call, tmp_path):
    status, _, err = call("profile", "k.mlir", "--set", "n=9", "--html", "r.html")
    assert (status, "no --trace or --html" in err) == (2, True)
    assert not (tmp_path / "r.html").exists()


def test_a_missing_tool_is_named_with_its_package(call, monkeypatch):
    monkeypatch.setenv("PATH", "")
    status, _, err = call("profile", "k.mlir", "--set", "n=9")
    assert (status, "packages gcc-aarch64-linux-gnu llvm-22" in err) == (2, True)


def test_compare_ranks_microkernels(call):
    small = "sve-compile{kernel_rows=2 kernel_vectors=2}"
    sizes = ["--set=m=960", "--set=n=1024", "--set=k=512", "--no-check", "--html=c.html"]
    status, out, _ = call("compare", SGEMM, "-p", small, "-p", "sve-compile", *sizes)
    assert status == 0
    assert "every load hits L1" in out
    assert 4 < float(out.partition("speed-up of B over A: ")[2]) <= 18 / 4


@pytest.mark.skipif(not LONG_RUN, reason="it runs GCC for each candidate")
def test_tune_searches_and_checks():
    sizes = {"m": 256, "n": 256, "k": 256}
    report = api.tune(SGEMM, "sve-compile{kernel_rows=2}", sizes, budget=5)
    assert report.check.ok
    assert report.winner.cycles <= report.default.cycles
    assert "cache blocks" in report.caveat


def test_the_two_chips_are_not_compared(call, tmp_path):
    (tmp_path / "none.mlir").write_text("func.func @none() {\n  return\n}")
    status, _, err = call("compare", "none.mlir", "-p", "", "-p", "sve-set-chip", "--no-check")
    assert (status, "can't be compared" in err) == (2, True)


def test_plain_c_gives_its_main_loops_and_their_calls():
    scaled, exp = hottest_loops("""float expf(float);
        void f(float *y, const float *x, float a, long n) {
            for (long i = 0; i < n; i++) y[i] += a * x[i];
            for (long i = 0; i < n; i++) y[i] = expf(y[i]);
        }""")
    assert (scaled.line, scaled.lanes, scaled.multiply_adds, scaled.calls) == (3, 16, 16, ())
    assert 0 < scaled.share_of_peak(4) < 0.5
    assert (exp.line, exp.lanes, exp.calls) == (4, 1, ("expf",))
