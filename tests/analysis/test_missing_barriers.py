"""Lint's `missing-barrier` on rows of a run-time pitch agrees with the sanitizer."""

import numpy as np
import pytest

from support import kernel
from xasc import api

LAYOUTS = {
    "run-time": "[m <= 8, n <= 200] (m:4*align8(n)), (align8(n):4)",
    "constant": "[m <= 8, n <= 200] (m:800), (200:4)",
}
BARRIER = "asc.barrier store -> load\n"


def over_columns(source, target):
    return f"""scf.for %i = %c0 to %trips step %c1 {{
          %c = arith.muli %i, %c64 : index
          %left = arith.subi %n, %c : index
          %tail, %_ = ascv.update_mask b32 %left
          %v = ascv.load {source} : !reg
          %w = ascv.add %v, %v, %all : !reg
          ascv.store %w, {target}, %tail
        }}\n"""


def over_rows(body, first="%c0"):
    return f"""scf.for %r = {first} to %m step %c1 {{
        %above = arith.subi %r, %c1 : index
        {body}}}\n"""


X, T, ABOVE = "%x[%r, %c:]", "%t[%r, %c:]", "%x[%above, %c:]"
DOWN_COLUMNS = """%rows, %more = ascv.update_mask b32 %m
    scf.for %c = %c0 to %n step %c1 {
      %v = ascv.load %x[%c0:, %c] : !reg
      ascv.store %v, %t[%c0:, %c], %rows
    }\n"""


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("body", "races"),
    [
        (over_rows(over_columns(X, T)), False),
        (over_rows(over_columns(X, X)), False),
        (over_rows(over_columns(X, T) + BARRIER + over_columns(T, T)), False),
        (over_rows(over_columns(X, T) + over_columns(T, T)), True),
        (over_rows(over_columns(ABOVE, X), "%c1"), True),
        (DOWN_COLUMNS, False),
        (DOWN_COLUMNS + over_rows(over_columns(T, T)), True),
    ],
    ids=["map", "in-place", "fenced", "unfenced", "recurrence", "scatter", "scatter-unfenced"],
)
def test_lint_warns_where_the_sanitizer_finds_a_race(layout, body, races):
    buffer = f"memref<?x?xf32, #asc.layout<{LAYOUTS[layout]}>, #asc.ub>"
    module = kernel(
        f"%x: {buffer}, %t: {buffer}, %m: index, %n: index",
        body,
        before="%trips = arith.ceildivui %n, %c64 : index",
        constants=(0, 1, 64),
    )
    lowered = api.compile(module, "asc-lower-layouts").module
    found = [each.message for each in api.lint(lowered).findings if each.rule == "missing-barrier"]
    assert ["store -> load" in message for message in found] == [True] * races
    x = np.ones((5, 100), np.float32)
    run = api.run(lowered, arguments={"x": x, "t": x, "m": 5, "n": 100})
    assert [finding.rule for finding in run.findings] == ["missing-barrier"] * races


@pytest.mark.parametrize(("plane", "races"), [("%p", False), ("%c0", True)])
def test_planes_of_a_run_time_count_of_rows(plane, races):
    module = kernel(
        "%x: memref<8192xf32, #asc.ub>, %rows: index, %vectors: index",
        f"""%pitch = arith.muli %vectors, %c256 : index
        scf.for %p = %c0 to %c2 step %c1 {{
          scf.for %r = %c0 to %rows step %c1 {{
            %before = arith.muli {plane}, %rows : index
            %row = arith.addi %before, %r : index
            %at = arith.muli %row, %pitch : index
            %v = ascv.load_align %x + %at : !reg
            ascv.store_align %v, %x + %at, %all
          }}
        }}""",
        constants=(0, 1, 2, 256),
    )
    assert ("missing-barrier" in {each.rule for each in api.lint(module).findings}) == races
