"""One table of `sve` ops and hard inputs, on every engine."""

import platform
import re
from functools import cache

import numpy as np
import pytest
import sve_table
from native_harness import assert_same_run, calls
from sve_harness import needs_qemu

from support import EXAMPLES, LONG_RUN
from xasc import api
from xasc.api.engines import engine_of
from xasc.dialects import sve
from xasc.frontend.mlir import entry_function
from xasc.interpreter.engine import Engine
from xasc.lowering.sve.c_target import c_source

ROWS = LONG_RUN or 40


every_variant = cache(sve_table.register_variants)


@cache
def table():
    """Each op and keyword on each float type. Integers and kinds of inactive lanes take turns."""
    if LONG_RUN:
        return every_variant()
    groups = {}
    for op in every_variant():
        words = [each for name, each in op.properties.items() if name != "inactive"]
        groups.setdefault((op.name, *op.operand_types, *op.result_types, *words), []).append(op)
    ops = [group[turn % len(group)] for turn, group in enumerate(groups.values())]

    def is_always_in(op):
        if isinstance(op, sve.LeadingOperation | sve.LogicOperation):
            return True
        return op.vector.element in sve.FLOATS and not isinstance(op, sve.ReinterpretOp)

    return [op for turn, op in enumerate(ops) if is_always_in(op) or turn % 3 == 0]


def function_of(ops):
    return entry_function(api.parse_module(sve_table.program(ops)))


@cache
def instructions():
    ops = [op for op in table() if not isinstance(op, sve.FunctionOp)]
    function, arguments = (
        function_of(ops),
        sve_table.inputs(np.random.default_rng(0), ROWS, len(ops)),
    )
    return ops, function, arguments, engine_of(function, "reference").run(arguments)


def assert_agree(ops, got, want):
    assert got.faults == want.faults == []
    assert sve_table.mismatches(ops, got.outputs["out"], want.outputs["out"]) == []


@needs_qemu
def test_the_emulated_chip_computes_the_same_bits():
    ops, function, arguments, want = instructions()
    assert_agree(ops, engine_of(function, "qemu").run(arguments), want)


def test_native_code_computes_the_same_bits():
    ops, function, arguments, want = instructions()
    got = engine_of(function, "native").run(arguments)
    assert calls(got, "native") == 1
    assert_agree(ops, got, want)
    assert_same_run(got, want)


def test_native_code_spreads_poison_alike():
    ops, function, *_ = instructions()
    random = np.random.default_rng(1)
    arguments = sve_table.inputs(random, max(ROWS // 8, 5), len(ops))
    for name in arguments.keys() - {"out", "bounds"}:
        unwritten = random.random(arguments[name].shape) < 1 / arguments[name].shape[1]
        arguments[name] = np.ma.array(arguments[name], mask=unwritten)
    want, got = (engine_of(function, each).run(arguments) for each in ("reference", "native"))
    assert calls(got, "native") == 1
    assert 0.1 < want.outputs["out"].undefined.mean() < 0.6
    assert_same_run(got, want)
    np.testing.assert_array_equal(got.outputs["out"].poison, want.outputs["out"].poison)


@pytest.mark.parametrize("processor", [("x86-64", ""), None])
def test_what_a_processor_lacks_is_made_up_for(processor):
    """No processor has `sve.function`, and the first has no fused product and no f16."""
    if processor and platform.machine() != "x86_64":
        pytest.skip("names an x86-64 processor")
    kinds = sve.MultiplyAddOp if processor else sve.FunctionOp
    ops = [op for op in table() if isinstance(op, kinds) and op.vector.element in sve.FLOATS]
    ops = table() if LONG_RUN else ops
    function, arguments = function_of(ops), sve_table.inputs(np.random.default_rng(2), 9, len(ops))
    want, got = (
        Engine(function, True, x, processor).run(arguments) for x in ("reference", "native")
    )
    assert calls(got, "native") == 1
    assert_same_run(got, want)


KNOWN = [
    # What a second rounding would get wrong.
    ("mla", "f16", (2.0**-24, 1 + 2.0**-5, 1 + 2.0**-6), 1 + 3 * 2.0**-6 + 2.0**-10),
    ("mla", "f32", (2.0**-100, 1 + 2.0**-12, 1 + 2.0**-12), 1 + 2.0**-11 + 2.0**-23),
    ("mla", "f64", (2.0**-200, 1 + 2.0**-26, 1 + 2.0**-27), 1 + 3 * 2.0**-27 + 2.0**-52),
    ("mls", "f64", (1e308, 1e308, 2), -1e308),
    ("max", "f32", (-0.0, 0.0), 0.0),
    ("min", "f16", (0.0, -0.0), -0.0),
    ("max", "f64", (1, np.nan), np.nan),
    ("maxnm", "f32", (np.nan, -1), -1),
    ("recpe", "f32", (1,), 511 / 512),
    ("recpe", "f32", (-(2.0**-129),), -np.inf),
    ("rsqrte", "f64", (2,), 361 / 512),
    ("rsqrte", "f16", (-0.0,), -np.inf),
    ("recps", "f32", (0, np.inf), 2),
    ("rsqrts", "f16", (60000, 2), -60000),
    ("expa", "f32", (127 * 64 + 32,), 2**0.5),
    ("scale", "f32", (3, -150), 2.0**-148),
    ("rint away", "f64", (-2.5,), -3),
    ("rint even", "f16", (-0.5,), -0.0),
    ("tssel", "f32", (5, 3), -1),
    ("function exp", "f32", (1,), np.e),
    ("function rsqrt", "f64", (2,), 0.5**0.5),
    ("div", "i32", (-7, 2), -3),
    ("div", "i64", (5, 0), 0),
    ("div", "i32", (-(2**31), -1), -(2**31)),
    ("asr", "i8", (-5, 9), -1),
    ("lsl", "i64", (1, 64), 0),
]


@pytest.mark.parametrize(("name", "element", "operands", "expected"), KNOWN)
def test_known_values(name, element, operands, expected):
    op = next(
        op
        for op in every_variant()
        if op.name in f"sve.{name}"
        and sve_table.spelled(op, op.SIGNATURE).startswith(f"sve.{name} ")
        and str(op.vector.element) == element
    )
    arguments = sve_table.inputs(np.random.default_rng(0), 1, 1)
    arguments["aflags"][:] = 1
    types = [each for each in op.operand_types if isinstance(each, sve.VectorType)]
    for letter, type_, value in zip(sve_table.OPERANDS, types, operands, strict=False):
        arguments[letter + sve_table.table_of(type_)][:] = value
    got = Engine(function_of([op]), engine="reference").run(arguments).outputs["out"].values
    dtype = arguments[f"a{element}"].dtype
    assert got.tobytes() == np.full(64 // dtype.itemsize, expected, dtype).tobytes()


def test_every_op_is_in_the_table_and_in_the_manual():
    """So it has semantics, a native form and a spelling. `test_sve_accesses` has the others."""
    addressing = {x for x in sve.SVE.operations if issubclass(x, sve.AddressOperation | sve.TagOp)}
    assert set(map(type, table())) == set(sve.SVE.operations) - addressing - {sve.StrideOp}
    manual = (EXAMPLES.parent / "docs" / "a64fx-dialect.md").read_text()
    rows = " ".join(line.split("|")[1] for line in manual.splitlines() if line.startswith("| `"))
    assert {x.name.removeprefix("sve.") for x in sve.SVE.operations} <= {*re.findall(r"\w+", rows)}
    ops, function, *_ = instructions()
    assert len(re.findall(r"= sv\w+\(", c_source(function.parent_op()).text)) >= len(ops)


def test_every_op_survives_a_round_trip():
    module = function_of(list({type(op): op for op in table()}.values())).parent_op()
    for generic in (False, True):
        text = sve_table.printed(module, generic)
        assert api.parse_module(text).is_structurally_equivalent(module)
