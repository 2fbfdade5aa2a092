"""Runs a few instructions on given registers, one row of each to a trip of a loop."""

from pathlib import Path
from tempfile import TemporaryDirectory

import ml_dtypes
import numpy as np
from ascendc_round_trip import assert_round_trip

from support import kernel, run_both_ways

DTYPES = {
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
    **{f"i{bits}": f"i{bits // 8}" for bits in (8, 16, 32)},
    **{f"ui{bits}": f"u{bits // 8}" for bits in (8, 16, 32)},
}
SCALARS = """%f32 = arith.constant 1.5 : f32
%f16 = arith.constant 1.5 : f16
%i32 = arith.constant -3 : i32
%i16 = arith.constant 3 : i16
%i8 = arith.constant -3 : i8"""


def dtype(element):
    return np.dtype(DTYPES.get(element, np.uint8))


def rows_of(values, element):
    """The values as whole registers, the last one filled with zeros."""
    values, lanes = np.asarray(values).astype(dtype(element)), 256 // dtype(element).itemsize
    rows = np.zeros(-(-values.size // lanes) * lanes, values.dtype)
    rows[: values.size] = values.ravel()
    return rows.reshape(-1, lanes)


_round_tripped = set()


def _round_trip_if_new(module, arguments):
    """So that each instruction that has a test of its meaning also goes out as C++ and back in."""
    if not (names := {op.name for op in module.walk()}) <= _round_tripped:
        _round_tripped.update(names)
        with TemporaryDirectory() as folder:
            assert_round_trip(module, (arguments, {}), Path(folder))


def execute(body, result, **inputs):
    """The lanes of `%r` in each trip, with those that are poison masked.

    Each input is (type, rows), and masked lanes are poison. The type `mask` has 256 booleans a row.
    """
    arguments, lines = {}, []
    for name, (element, rows) in inputs.items():
        data, hidden = np.ma.getdata(rows), np.ma.getmaskarray(rows)
        if element == "mask":
            data = np.tile(np.packbits(data, axis=-1, bitorder="little"), 8)
            hidden = np.tile(np.packbits(hidden, axis=-1) != 0, 8)
            lines.append(f"%{name} = ascv.load_mask %in_{name} + %at")
        else:
            data, hidden = data.view(np.uint8), hidden.repeat(data.itemsize, axis=-1)
            lines.append(f"%{name} = ascv.load_align %in_{name} + %at : !ascv.reg<{element}>")
        arguments[f"in_{name}"] = np.ma.array(data, mask=hidden)
    trips = len(data)
    store = "store_mask %r, %out + %at" if result == "mask" else "store_align %r, %out + %at, %all"
    module = kernel(
        ", ".join(f"%{name}: memref<{trips}x256xui8, #asc.ub>" for name in (*arguments, "out")),
        "\n".join(
            (
                f"ascv.loop %trip to %c{trips} {{\n%at = arith.muli %trip, %c256 : index",
                *lines,
                body.replace("$", f"!ascv.reg<{result}>"),
                f"ascv.{store}\n}}",
            )
        ),
        before=SCALARS,
        constants={0, trips, 256},
    )
    run = run_both_ways(module, arguments)
    assert run.faults == []
    _round_trip_if_new(module, arguments)
    data, poison = run.outputs["out"].values, run.outputs["out"].undefined
    if result == "mask":
        bits = np.unpackbits(data[:, :32], axis=-1, bitorder="little").astype(bool)
        return np.ma.array(bits, mask=poison[:, :32].repeat(8, axis=-1))
    return np.ma.array(data.view(dtype(result)), mask=poison[:, :: dtype(result).itemsize])


def assert_same_bits(got, expected):
    """Any NaN stands for any other."""
    assert not np.ma.is_masked(got)
    got = np.ma.getdata(got)
    expected = np.asarray(expected).astype(got.dtype).reshape(got.shape)
    with np.errstate(invalid="ignore"):
        numbers = (got == got) | (expected == expected)
    unsigned = f"u{got.itemsize}"
    np.testing.assert_array_equal(got.view(unsigned)[numbers], expected.view(unsigned)[numbers])
