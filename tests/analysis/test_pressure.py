import pytest

from support import columns, kernel
from xasc import api


def rules(body):
    return [each.rule for each in api.lint(kernel(f"{columns('x', 1)}, %n: index", body)).findings]


@pytest.mark.parametrize(("live", "expected"), [(32, []), (33, ["register-pressure"])])
def test_registers(live, expected):
    loads = [f"%v{i} = ascv.load %x[%c0:, %c0] : !reg" for i in range(live)]
    stores = [f"ascv.store %v{i}, %x[%c0:, %c0], %all" for i in range(live)]
    assert rules("\n".join(loads + stores)) == expected
    assert rules("\n".join(line for pair in zip(loads, stores, strict=True) for line in pair)) == []


@pytest.mark.parametrize(("live", "expected"), [(8, []), (9, ["mask-pressure"])])
def test_masks_used_in_a_loop_are_live_throughout(live, expected):
    outside = "".join(f"%m{i}, %rest{i} = ascv.update_mask b32 %n\n" for i in range(live - 1))
    uses = "".join(f"%w{i} = ascv.abs %v, %m{i} : !reg\n" for i in range(live - 1))
    body = f"""%v = ascv.load %x[%c0:, %c0] : !reg
    {outside}ascv.loop %i to %c2 {{
      {uses}%last, %rest = ascv.update_mask b32 %i
      ascv.store %v, %x[%c0:, %c0], %last
    }}"""
    assert rules(body) == expected
