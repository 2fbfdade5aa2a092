"""Every pair of the cast table, against a search of each type's values with exact comparisons."""

import math
from bisect import bisect_left
from functools import cache

import ml_dtypes
import numpy as np
import pytest
from vector_harness import assert_same_bits, dtype, execute, rows_of

from xasc.dialects import ascv

INF, NAN = math.inf, math.nan
E2M1, E1M2, HIF8 = "!ascv.fp4x2_e2m1", "!ascv.fp4x2_e1m2", "!ascv.hifloat8"
SPECIAL = {E2M1, E1M2, HIF8, "f8E8M0FNU"}
"""These have tests of their own."""
PAIRS = {(str(a), str(b)): conversion for (a, b), conversion in ascv.CASTS.items()}


def pick(value, below, above, below_is_even, rounding):
    """Round between two neighbours."""
    if value in (below, above):
        return value
    outwards, inwards = (above, below) if value > 0 else (below, above)
    even, odd = (below, above) if below_is_even else (above, below)
    if rounding in ("rint", "round"):
        if value - below != above - value:
            return below if value - below < above - value else above
        return even if rounding == "rint" else outwards
    return {"floor": below, "ceil": above, "trunc": inwards, "to_odd": odd}[rounding]


@cache
def ladder(element):
    """A narrow float's finite values in order, and at each end the one that it has no room for."""
    codes = np.arange(2 ** (8 * dtype(element).itemsize - 1)).astype(f"u{dtype(element).itemsize}")
    with np.errstate(invalid="ignore"):
        sizes = [size for size in codes.view(dtype(element)).astype(float) if size < INF]
    sizes.append(2 * sizes[-1] - sizes[-2])
    return [-size for size in sizes[:0:-1]] + sizes


def to_float(value, element, rounding, saturate):
    if element == "f32":
        unit = 2 ** max(abs(value).bit_length() - 24, 0) if isinstance(value, int) else None
        if unit is None:
            return value
        below = value // unit
        return pick(value, below * unit, (below + 1) * unit, below % 2 == 0, rounding)
    steps = ladder(element)
    if value != value:
        return 0.0 if saturate else NAN
    if saturate:
        value = min(max(value, steps[1]), steps[-2])
    if abs(value) < INF:
        near = min(max(value, (steps[0] + 3 * steps[1]) / 4), (steps[-1] + 3 * steps[-2]) / 4)
        is_far = abs(value) >= steps[-1]
        value = near if is_far and rounding not in ("rint", "round") else value
        if not is_far or value == near:
            index = bisect_left(steps, value)
            is_even = (index - 1 - len(steps) // 2) % 2 == 0
            value = math.copysign(
                pick(value, steps[index - 1], steps[index], is_even, rounding), value
            )
    if abs(value) < steps[-1]:
        return value
    return NAN if element == "f8E4M3FN" else math.copysign(INF, value)


def to_integer(value, element, rounding, saturate):
    info = np.iinfo(dtype(element))
    if value != value:
        return 0
    if abs(value) < INF:
        below = math.floor(value)
        value = int(pick(value, below, below + 1, below % 2 == 0, rounding))
    if saturate or abs(value) == INF:
        return min(max(value, info.min), info.max)
    return value % 2**info.bits


def samples(element):
    """Random bits, ties and the ends of the range."""
    rng, type_ = np.random.default_rng(0), dtype(element)
    noise = rng.integers(0, 256, 256, np.uint8).view(type_)
    if type_.kind in "iu":
        chosen = np.array([0, 1, -1, 255, 256, 2049, 2051, 2**24 + 1, 2**24 + 3, 65536, -32769])
    else:
        ties = [0.5, 1.5, 2.5, 1 + 2**-11, 1 + 2**-8, 1 + 3 * 2**-8, 1.0625, 1.125, 2**-25, 2**-10]
        ends = [0, 127.5, 257, 464, 465, 61440, 65519, 65520, 2**31, 3e9, 3.4e38, INF, NAN]
        chosen = np.array([*ties, *ends, *rng.normal(0, 30, 9)]) * [[1], [-1]]
    with np.errstate(all="ignore"):
        return np.concatenate((noise[None], rows_of(chosen, element)))


@pytest.mark.parametrize(("source", "result"), [p for p in PAIRS if SPECIAL.isdisjoint(p)])
def test_values_lanes_and_masks(source, result):
    conversion, a = PAIRS[source, result], samples(source)
    from_bytes, to_bytes = dtype(source).itemsize, dtype(result).itemsize
    ratio = max(from_bytes, to_bytes) // min(from_bytes, to_bytes)
    convert = to_integer if dtype(result).kind in "iu" else to_float
    mask = np.random.default_rng(1).random((len(a), 256)) < [[0.7], [1]]
    options = [
        (rounding, saturate)
        for rounding in conversion.roundings or ["rint"]
        for saturate in [False, True][: 1 + conversion.may_saturate]
    ]
    for turn in range(max(len(options), ratio)):
        (rounding, saturate), position = options[turn % len(options)], turn % ratio
        flags = "sat " * saturate + ["", "odd", "lane2", "lane3"][position]
        clamps = saturate or (source, result) == ("i16", "ui32")
        expected = np.zeros((len(a), 256 // to_bytes), object)
        for row, wide in np.ndindex(len(a), 256 // max(from_bytes, to_bytes)):
            narrow = ratio * wide + position
            lane, to = (wide, narrow) if to_bytes < from_bytes else (narrow, wide)
            if mask[row, lane * from_bytes]:
                expected[row, to] = convert(a[row, lane].item(), result, rounding, clamps)
        body = f"%r = ascv.cast {rounding} %a, %m {flags} : $"
        hidden = np.ma.array(a, mask=~mask[:, ::from_bytes])
        got = execute(body, result, a=(source, hidden), m=("mask", mask))
        assert_same_bits(got, expected.astype(np.int64 if convert is to_integer else float))


def cast(values, source, result, words="rint", flags=""):
    body = f"%r = ascv.cast {words} %a, %all {flags} : $"
    return execute(body, result, a=(source, rows_of(values, source))).ravel()


@pytest.mark.parametrize("rounding", ascv.ROUNDINGS)
@pytest.mark.parametrize(
    ("element", "sizes"), [(E2M1, [0, 0.5, 1, 1.5, 2, 3, 4, 6]), (E1M2, [i / 4 for i in range(8)])]
)
def test_to_fp4(element, sizes, rounding):
    def nibble(value):
        if value != value:
            return 0
        size = min(abs(value), sizes[-1])
        above = max(bisect_left(sizes, size), 1)
        mirrored = {"floor": "ceil", "ceil": "floor"}.get(rounding) if value < 0 else None
        rounded = pick(size, sizes[above - 1], sizes[above], above % 2, mirrored or rounding)
        return sizes.index(rounded) + 8 * (value < 0)

    values = [*np.arange(-62, 62) / 8, INF, -INF, NAN, 2.0**-100]
    codes = [
        nibble(low) + 16 * nibble(high) for low, high in zip(values[::2], values[1::2], strict=True)
    ]
    expected = [[0, 0, code, 0] for code in codes]
    assert_same_bits(cast(values, "bf16", element, rounding, "lane2"), expected)


@pytest.mark.parametrize("element", [E2M1, E1M2])
def test_from_fp4(element):
    table = np.arange(16, dtype=np.uint8).view(ml_dtypes.float4_e2m1fn).astype(float)
    if element == E1M2:
        table = np.copysign(np.arange(16) % 8 / 4, table)
    codes, mask = np.arange(256), np.arange(256)[None] != 5
    expected = [
        [table[code % 16], table[code // 16]] if code != 5 else [0, 0] for code in codes[1::4]
    ]
    inputs = {"a": (element, rows_of(codes, element)), "m": ("mask", mask)}
    assert_same_bits(execute("%r = ascv.cast %a, %m odd : $", "bf16", **inputs), expected)


def test_e8m0_is_the_exponent_of_a_bf16():
    codes = cast([1, 1.99, -4, 0, INF], "bf16", "f8E8M0FNU")
    assert codes[:10].tolist() == [127, 0, 127, 0, 129, 0, 0, 0, 255, 0]
    assert_same_bits(
        cast([127, 0, 254, 0, 0, 0, 255], "f8E8M0FNU", "bf16")[:4], [1, 2.0**127, 0, NAN]
    )


@pytest.mark.parametrize("element", ["f32", "f16"])
def test_hifloat8_values(element):
    ratio = dtype(element).itemsize
    values = cast(np.arange(256).repeat(ratio), HIF8, element)
    landmarks = {0x00: 0, 0x01: 2.0**-22, 0x08: 1, 0x18: 0.5, 0x2E: 14, 0x6E: 2.0**15, 0xEF: -INF}
    assert values[list(landmarks)].tolist() == list(landmarks.values())
    assert np.isnan(values[0x80])
    fraction_bits = {e: 3 if abs(e) < 4 else 2 if abs(e) < 8 else e > -16 for e in range(-22, 16)}
    sizes = [
        2.0**e * (1 + m / 2**bits) for e, bits in fraction_bits.items() for m in range(2**bits)
    ]
    assert sorted(values[1:128].tolist()) == [*sizes[:-1], INF]
    assert cast(values.data, element, HIF8, "round")[::ratio].tolist() == list(range(256))


@pytest.mark.parametrize(
    ("source", "words", "flags", "value", "expected"),
    [
        ("f32", "round", "", 1.0625, 1.125),
        ("f32", "round", "", -17.99, -16),
        ("f32", "round", "", 2.0**-23, 2.0**-22),
        ("f32", "round", "", -(2.0**-24), 0),
        ("f32", "round", "", 40960, INF),
        ("f32", "round", "sat", -INF, -32768),
        ("f32", "round", "sat", NAN, 0),
        ("f32", "hybrid", "", 1.03125, 1),
        # A quarter of a step is cut off, and is held against the last 14 bits.
        ("f32", "hybrid", "", 17 + 0x0FFF * 2.0**-19, 20),
        ("f32", "hybrid", "", 17 + 0x2000 * 2.0**-19, 16),
        ("f16", "hybrid", "", 17, 20),
        ("f16", "hybrid", "", 18 + 2.0**-6, 16),
    ],
)
def test_hifloat8_rounding(source, words, flags, value, expected):
    assert_same_bits(cast(cast([value], source, HIF8, words, flags), HIF8, "f32")[:1], [expected])


def test_muls_cast_rounds_ties_away():
    a = ("f32", rows_of([1366, -2], "f32"))
    got = execute("%r = ascv.muls_cast %a, %f32, %all odd : $", "f16", a=a)
    assert_same_bits(got[0, :4], [0, 2050, 0, -3])


def test_exp_sub_widens_before_it_subtracts():
    a, b = (("f16", rows_of(row, "f16")) for row in ([9, 20, 9, 1], [0, 2**-10, 0, 1]))
    body = "%m = ascv.create_mask b16 vl3\n%r = ascv.exp_sub_widen %a, %b, %m odd : $"
    assert_same_bits(execute(body, "f32", a=a, b=b)[0, :2], [math.exp(20 - 2**-10), 0])
