"""The layouts in the manual, and those that the passes derive, against the published formulas."""

import numpy as np
import pytest

from support import ROOT, compiled_example, ops_named
from xasc import api
from xasc.dialects.memory import declared_layout
from xasc.frontend.mlir import entry_function
from xasc.interpreter.memory import axis_offsets

R, C = np.ogrid[:32, :64]


@pytest.mark.parametrize(
    ("layout", "element_bytes", "elements"),
    [
        ("(32:128), (64:2)", 2, R * 64 + C),
        ("(32:2), (64:64)", 2, C * 32 + R),
        ("(32:32), (16:2, 4:1024)", 2, C // 16 * 32 * 16 + R * 16 + C % 16),
        ("(16:2, 2:2048), (64:32)", 2, R // 16 * 64 * 16 + C * 16 + R % 16),
        (
            "(16:32, 2:2048), (16:2, 4:512)",
            2,
            R // 16 * 16 * 64 + C // 16 * 256 + R % 16 * 16 + C % 16,
        ),
        ("(16:2, 2:1024), (2:1, 32:32)", 1, R // 16 * 16 * 64 + C // 2 * 32 + R % 16 * 2 + C % 2),
    ],
    ids=["ND", "DN", "NZ", "ZN", "ZZ", "MX scales"],
)
def test_named_layouts(layout, element_bytes, elements):
    assert f"`{layout}`" in (ROOT / "docs" / "dialects.md").read_text()
    type_ = f"memref<32x64xi{8 * element_bytes}, #asc.layout<{layout}>>"
    (buffer,) = entry_function(
        api.parse_module(f"func.func @f(%x: {type_}) {{\nfunc.return\n}}")
    ).args
    parsed = declared_layout(buffer)
    np.testing.assert_array_equal(np.add.outer(*axis_offsets(parsed, {})), element_bytes * elements)
    assert parsed.size_bytes(element_bytes) == 32 * 64 * element_bytes


@pytest.mark.parametrize(
    ("pack", "formula"),
    [
        ("strips", lambda r, c: 32 * ((4 * (c // 128) + r // 16) * 129 + c % 128) + 2 * (r % 16)),
        (
            "groups",
            lambda r, c: (
                4352 * (c // 32)
                + 544 * (4 * (c % 32 // 16) + r // 16)
                + 32 * (c % 16)
                + 2 * (r % 16)
            ),
        ),
    ],
)
def test_derived_layouts_are_the_vendors(pack, formula):
    module = compiled_example(
        "softmax_tail", f"asc-pack-stores{{pack={pack}}},asc-pad-layout"
    ).module
    (alloc,) = ops_named(module, "asc.alloc")
    offsets = np.add.outer(*axis_offsets(declared_layout(alloc.buffer), {}))
    np.testing.assert_array_equal(offsets, formula(*np.ogrid[:64, :256]))
