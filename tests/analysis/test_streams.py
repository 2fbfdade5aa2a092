"""The limit on unaligned registers, and what takes no register."""

import pytest

from support import kernel
from xasc import api

X = "%x: memref<4096xf32, #asc.ub>"


def found(lines):
    return [(each.rule, each.severity) for each in api.lint(kernel(X, "\n".join(lines))).findings]


def streams(count):
    """Load and store streams, so many of each live at once."""
    for i in range(count):
        yield f"%in{i} = ascv.load_unalign_pre %x + %c0\n%out{i} = ascv.empty_stream"
    for i in range(count):
        yield f"%v{i}, %next{i} = ascv.load_unalign %x + %c0, %in{i} : !reg"
        yield f"ascv.store_unalign_post %x + %c0, %out{i}"


@pytest.mark.parametrize(("count", "errors"), [(4, 0), (5, 2)])
def test_each_kind_of_stream_has_four_registers(count, errors):
    assert found(streams(count)) == [("stream-pressure", "error")] * errors


@pytest.mark.parametrize(("op", "spills"), [("bitcast", False), ("move", True)])
def test_a_bitcast_shares_the_register_of_its_source(op, spills):
    lines = [
        "%v = ascv.load_align %x + %c0 : !reg",
        *(f"%v{i} = ascv.{op} %v : !reg" for i in range(40)),
        *(f"%w{i} = ascv.neg %v{i}, %all : !reg" for i in range(40)),
    ]
    assert found(lines) == [("register-pressure", "warning")] * spills
