import pytest

from support import assert_equivalent, columns, kernel, ops_named
from xasc import api


@pytest.mark.parametrize(("column", "barriers"), [(0, 1), (40, 1), (78, 1), (1, 0), (79, 0)])
def test_a_load_after_many_stores(column, barriers):
    """More stores than the pass keeps apart: it must neither lose an old one nor blur the gaps."""
    stores = "".join(f"ascv.store %v, %x[%c0:, %c{even}], %all\n" for even in range(0, 80, 2))
    module = kernel(
        f"{columns('x', 80)}, {columns('out', 1)}, %s: f32",
        f"%v = ascv.duplicate %s : !reg\n{stores}%w = ascv.load %x[%c0:, %c{column}] : !reg\n"
        "ascv.store %w, %out[%c0:, %c0], %all",
        constants=range(80),
    )
    assert_equivalent(module, "asc-compile")
    # asc-compile would forward the last store to the load, which then needs no barrier.
    placed = api.compile(module, "asc-insert-barriers").module
    assert len(ops_named(placed, "asc.barrier")) == barriers
