"""Lint on the A2's vector instructions: each planted fault, beside a kernel that differs little."""

import re

import numpy as np
import pytest
from ascm_harness import ascm_kernel, run_ascm

from xasc import api

BARRIER = "asc.pipe_barrier v"
FILL = "ascm.duplicate %y + %c0, %one count %c128 : f32"
EXP = "ascm.exp %x + %c0, %y + %c256 count %c64 : f32"


def scaled(to="%c0 [%c1, %c8]", source="%c0 [%c1, %c8]", extent="repeats %c4 mask %c64"):
    return f"ascm.muls %y + {to}, %x + {source}, %one {extent} : f32"


def looped(trips, body):
    step = "%at = arith.muli %i, %c1024 : index"
    return f"scf.for %i = %c0 to %c{trips} step %c1 {{ {step}\n{body} }}"


def kernel(body):
    """%y lies 64 KiB after %x, and so in other banks."""
    return ascm_kernel(body, "%one = arith.constant 1.0 : f32", x="16384xf32", y="1024xf32")


def rules_of(body):
    return [each.rule for each in api.lint(kernel(body)).findings]


FAULTS = {
    "repeats": (
        "field-range",
        *(scaled("%c0 [%c1, %c0]", extent=f"repeats %c{n} mask %c8") for n in (256, 255)),
    ),
    "mask": ("field-range", scaled(extent="repeats %c1 mask %c65"), scaled()),
    "no stride": ("field-range", scaled("%c0 [%c0, %c8]"), scaled(source="%c0 [%c0, %c8]")),
    "offset": ("misaligned", scaled(source="%c16 [%c1, %c8]"), scaled(source="%c32 [%c1, %c8]")),
    "last repeat": ("out-of-bounds", scaled("%c3104 [%c1, %c8]"), scaled("%c3072 [%c1, %c8]")),
    "count": ("out-of-bounds", *(scaled("%c0", "%c0", f"count %c{n}") for n in (1025, 1024))),
    "last trip": ("out-of-bounds", *(looped(n, scaled("%at [%c1, %c8]")) for n in (5, 4))),
    "read after write": ("missing-barrier", f"{FILL}\n{EXP}", f"{FILL}\n{BARRIER}\n{EXP}"),
    "write after read": (
        "missing-barrier",
        f"{EXP}\n{FILL}",
        f"{EXP}\n{FILL.replace('128', '64')}",
    ),
    "next trip": ("missing-barrier", *(looped(n, f"{FILL}\n{BARRIER}\n{EXP}") for n in (2, 1))),
}


@pytest.mark.parametrize("name", FAULTS)
def test_lint_finds_what_a_run_finds(name):
    rule, wrong, right = FAULTS[name]
    for body, rules in ((wrong, [rule]), (right, [])):
        assert rules_of(body) == rules
        run = run_ascm(kernel(body), x=np.zeros(16384), y=np.zeros(1024))
        assert [each.rule for each in run.faults] == rules


def added(to, second):
    return f"ascm.add {to}, %x + %c0, %x + %c{second} count %c512 : f32"


@pytest.mark.parametrize(
    ("wrong", "right", "words"),
    [
        (*(scaled(source=f"%c0 [%c{n}, %c1]") for n in (16, 17)), "block stride 16 .* 8 cycles"),
        (added("%y + %c0", 4096), added("%y + %c0", 4352), "two sources in one bank group"),
        (
            *(f"ascm.abs %x + %c{n}, %x + %c0 count %c512 : f32" for n in (4352, 4096)),
            "a source and the destination in one bank",
        ),
        (
            *(
                f"ascm.{op} %y + %c0 [%c4, %c1], %x + %c0 [%c1, %c8] repeats %c4 mask %c64 : f32"
                for op in ("abs", "exp")
            ),
            "2 cycles in place of 1",
        ),
    ],
)
def test_bank_conflicts(wrong, right, words):
    (finding,) = api.lint(kernel(wrong)).findings
    assert finding.rule == "bank-conflict"
    assert re.search(words, finding.message), finding
    assert rules_of(right) == []
