"""A masked store is packed only where writing its inactive lanes can do no harm."""

import pytest

from support import assert_equivalent, columns, executions, kernel


@pytest.mark.parametrize(("row_step", "is_packed"), [(64, True), (0, False)])
def test_a_masked_store_in_an_outer_loop(row_step, is_packed):
    nz = "memref<128x8xf16, #asc.layout<(16:2, 8:256), (8:32)>, #asc.l1>"
    module = kernel(
        f"{columns('x', 8, rows=128)}, %out: {nz}",
        f"""scf.for %pass = %c0 to %c2 step %c1 {{
          %from = arith.muli %pass, %c64 : index
          %to = arith.muli %pass, %c{row_step} : index
          %fewer = arith.muli %pass, %c32 : index
          %rows = arith.subi %c64, %fewer : index
          %mask, %rest = ascv.update_mask b32 %rows
          scf.for %c = %c0 to %c8 step %c1 {{
            %column = ascv.load %x[%from:, %c] : !reg
            %half = ascv.cast %column, %all : !ascv.reg<f16>
            ascv.store pack %half, %p[%to:, %c], %mask
          }}
        }}""",
        before="%p = asc.alloc : memref<128x8xf16, #asc.ub>",
        after=f"asc.copy %p[%c0, %c0] to %out[%c0, %c0] size [%c{96 if is_packed else 64}, %c8]",
        constants=(0, 1, 2, 8, 32, 64, 96),
    )
    report = assert_equivalent(module, "asc-pack-stores")
    assert bool(executions(report.cases[0], "ascv.deinterleave")) == is_packed
    assert len(report.remarks) == (not is_packed)
