"""Cases at the edge of what pruning may do."""

import pytest

from support import EXAMPLES, assert_equivalent, columns, executions, kernel, ops_named
from xasc import api
from xasc.passes import prune_tail


def loads_after_pruning(fill, initial, steps, between="", mask="%all", fill_mask="%all"):
    module = kernel(
        f"{columns('x', 8)} {{asc.scratch}}, {columns('y', 8)}, {columns('out', 1)}, %n: index",
        f"""%half = ascv.create_mask b32 half
        %fill = ascv.duplicate %f : !reg
        %start = ascv.duplicate %i : !reg
        scf.for %c = %n to %c8 step %c1 {{
          ascv.store %fill, %x[%c0:, %c], {fill_mask}
        }}
        {between}
        %r = scf.for %c = %c0 to %c8 step %c1 iter_args(%a = %start) -> (!reg) {{
          %v = ascv.load %x[%c0:, %c] : !reg
          {steps}, {mask} : !reg
          scf.yield %next : !reg
        }}
        ascv.store %r, %out[%c0:, %c0], %all""",
        before=(
            f"asc.assume %n in [0, 8]\n%f = arith.constant {fill} : f32\n"
            f"%i = arith.constant {initial} : f32"
        ),
    )
    report = assert_equivalent(module, "asc-prune-tail", {"n": range(9)}, rtol=0, atol=0)
    return [executions(case, "ascv.load") for case in report.cases]


SUM, MAX = "%next = ascv.add %a, %v", "%next = ascv.max %a, %v"


def test_a_max_is_idle_only_below_its_start():
    assert loads_after_pruning("-1.0", "-1.0", MAX) == list(range(9))
    assert loads_after_pruning("-1.0", "-2.0", MAX) == [8] * 9


def test_a_masked_reduction_keeps_the_trip_that_zeroes_its_inactive_lanes():
    assert loads_after_pruning("0.0", "5.0", SUM, mask="%half", fill_mask="%half") == [
        1,
        *range(1, 9),
    ]


def test_a_fill_of_some_lanes_proves_nothing_about_the_others():
    assert loads_after_pruning("0.0", "0.0", SUM, fill_mask="%half") == [8] * 9


def test_a_later_store_overwrites_the_fill():
    between = "%other = ascv.neg %start, %all : !reg\nascv.store %other, %x[%c0:, %c5], %all"
    assert loads_after_pruning("0.0", "3.0", SUM, between) == [6] * 7 + [7, 8]


def test_zero_times_unknown_data_may_be_nan():
    steps = "%w = ascv.load %y[%c0:, %c] : !reg\n%next = ascv.mul_add_dst %a, %v, %w"
    assert loads_after_pruning("0.0", "0.0", steps) == [16] * 9


@pytest.mark.parametrize("budget", [20_000, 100_000, 200_000])
def test_running_out_of_budget_leaves_the_function_as_it_was(budget, monkeypatch):
    source = api.compile(
        EXAMPLES / "softmax_tail_causal.mlir", "asc-pack-stores{pack=groups},asc-nest-loops"
    )
    monkeypatch.setattr(prune_tail, "_BASE_BUDGET", budget)
    monkeypatch.setattr(prune_tail, "_BUDGET_PER_OP", 0)
    compiled = api.compile(source.module, "asc-prune-tail")
    assert str(compiled) == str(source)
    assert "too intricate" in compiled.remarks[-1].message


def test_the_limits_of_i64_stay_out_of_its_conditions():
    """Negating the least i64 would give a constant that no index holds."""
    module = kernel(
        f"{columns('x', 8)} {{asc.scratch}}, {columns('y', 8)}, %a: i64, %b: i64",
        """scf.for %i = %c0 to %m step %c1 {
          scf.for %j = %c0 to %n step %c1 {
            %v = ascv.load %x[%c0:, %j] : !reg
            ascv.store %v, %y[%c0:, %i], %all
          }
        }""",
        before="%m = arith.index_cast %a : i64 to index\n%n = arith.index_cast %b : i64 to index",
    )
    pruned = api.compile(module, "asc-prune-tail").module
    assert ops_named(pruned, "arith.select")
    assert max(abs(op.value.value.data) for op in ops_named(pruned, "arith.constant")) <= 8
    assert_equivalent(module, "asc-prune-tail", {"a": [-1, 0, 8], "b": [-1, 0, 3]})
