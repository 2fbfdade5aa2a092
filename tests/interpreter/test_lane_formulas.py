"""Each instruction against its formula in plain Python, under random masks and with poison."""

import math
import operator

import numpy as np
import pytest
from vector_harness import assert_same_bits, dtype, execute, rows_of

from support import short

TRIPS = 2


def random_rows(element, seed, low=None, high=None):
    """Floats are small multiples of 1/4, so that Python's arithmetic on them is exact."""
    rng, type_ = np.random.default_rng(seed), dtype(element)
    shape = TRIPS, 256 // type_.itemsize
    if type_.kind not in "iu":
        return (rng.integers(-16, 17, shape) / 4).astype(type_)
    info = np.iinfo(type_)
    return rng.integers(info.min if low is None else low, high or info.max, shape).astype(type_)


def random_mask(seed):
    """The bits that no lane obeys are random too."""
    return np.random.default_rng(seed).random((TRIPS, 256)) < 0.6


def wrapped(rows, element):
    if dtype(element).kind in "iu":
        return [[value % 2 ** (8 * dtype(element).itemsize) for value in row] for row in rows]
    return rows


def away(a):
    return math.copysign(math.floor(abs(a) + 0.5), a)


LANEWISE = [
    ("and %a, %b", "ui8", operator.and_),
    ("or %a, %b", "i16", operator.or_),
    ("xor %a, %b", "ui32", operator.xor),
    ("not %a", "i32", lambda a, _: ~a),
    ("add %a, %b", "ui8", operator.add),
    ("sub %a, %b", "ui16", operator.sub),
    ("mul %a, %b", "ui32", operator.mul),
    ("max %a, %b", "ui32", max),
    ("min %a, %b", "ui8", min),
    ("adds %a, %i8", "ui8", lambda a, _: a + 253),
    ("maxs %a, %i32", "ui32", lambda a, _: max(a, 2**32 - 3)),
    ("div %a, %odd", "i32", lambda a, b: abs(a) // abs(b) * (1 if a * b > 0 else -1)),
    ("div %a, %odd", "ui16", operator.floordiv),
    ("shift_left %a, %count", "ui32", operator.lshift),
    ("shift_left %a, %count", "i16", operator.lshift),
    ("shift_right %a, %count", "i8", operator.rshift),
    ("shift_right %a, %count", "ui16", operator.rshift),
    ("shift_lefts %a, %i16", "ui8", lambda a, _: a << 3),
    ("shift_rights %a, %i16", "i32", lambda a, _: a >> 3),
    ("relu %a", "f16", lambda a, _: max(a, 0.0)),
    ("relu %a", "i32", lambda a, _: max(a, 0)),
    ("abs_sub %a, %b", "f32", lambda a, b: abs(a - b)),
    ("axpy %a, %b, %f16", "f16", lambda a, b: 1.5 * b + a),
    ("mul_dst_add %a, %a, %b", "f32", lambda a, b: a * a + b),
    ("mul_add_dst %a, %a, %b", "ui16", lambda a, b: a * b + a),
    ("truncate %a", "f32", lambda a, _: math.copysign(round(a), a)),
    ("truncate round %a", "bf16", lambda a, _: away(a)),
    ("truncate floor %a", "f16", lambda a, _: math.floor(a)),
    ("truncate ceil %a", "f32", lambda a, _: math.copysign(math.ceil(a), a)),
    ("truncate trunc %a", "f32", lambda a, _: math.copysign(int(a), a)),
    ("duplicate_masked %f32", "f32", lambda *_: 1.5),
]


@pytest.mark.parametrize(("op", "element", "formula"), LANEWISE, ids=short)
def test_lanewise(op, element, formula):
    width, name = dtype(element).itemsize, next((n for n in ("odd", "count") if n in op), "b")
    b_type = f"i{8 * width}" if name == "count" else element
    b = random_rows(
        b_type, 1, *{"count": (0, 40), "odd": (-40 * (element[0] == "i"), 40)}.get(name, ())
    )
    a, b, mask = random_rows(element, 0), b | 1 if name == "odd" else b, random_mask(2)
    active = mask[:, ::width]
    # What is poison only in inactive lanes must not spread.
    inputs = {"a": (element, np.ma.array(a, mask=~active)), name: (b_type, b), "m": ("mask", mask)}
    expected = [
        [formula(x.item(), y.item()) if on else 0 for x, y, on in zip(*row, strict=True)]
        for row in zip(a, b, active, strict=True)
    ]
    got = execute(f"%r = ascv.{op}, %m : $", element, **inputs)
    assert_same_bits(got, wrapped(expected, element))


def only(values, on, otherwise=0):
    return [value if flag else otherwise for value, flag in zip(values, on, strict=True)]


def merged(new, old, on):
    return [x if flag else y for x, y, flag in zip(new, old, on, strict=True)]


def chunks(values, size):
    return [values[first : first + size] for first in range(0, len(values), size)]


def extreme(choose, identity):
    def formula(a, _, on):
        counted = only(a, on, identity)
        return [choose(counted), counted.index(choose(counted))]

    return formula


ACROSS = [
    ("reduce sum %a, %m", "f32", "f32", lambda a, _, on: [sum(only(a, on))]),
    ("reduce sum %a, %m", "i16", "i32", lambda a, _, on: [sum(only(a, on))]),
    ("reduce sum %a, %m", "ui32", "ui32", lambda a, _, on: [sum(only(a, on))]),
    ("reduce max %a, %m", "i32", "i32", extreme(max, -(2**31))),
    ("reduce min %a, %m", "ui16", "ui16", extreme(min, 2**16 - 1)),
    ("reduce_block sum %a, %m", "ui16", "ui32", lambda a, _, on: map(sum, chunks(only(a, on), 16))),
    (
        "reduce_block max %a, %m",
        "f16",
        "f16",
        lambda a, _, on: map(max, chunks(only(a, on, -math.inf), 16)),
    ),
    (
        "reduce_block min %a, %m",
        "i32",
        "i32",
        lambda a, _, on: map(min, chunks(only(a, on, 2**31 - 1), 8)),
    ),
    ("reduce_pairs %a, %m", "f16", "f16", lambda a, _, on: map(sum, chunks(only(a, on), 2))),
    (
        "squeeze %a, %m",
        "i8",
        "i8",
        lambda a, _, on: [x for x in only(a, on, None) if x is not None],
    ),
    ("move_merging %b, %a, %m", "i16", "i16", merged),
    (
        "merging add %b, %a, %a, %m",
        "f32",
        "f32",
        lambda a, b, on: merged([2 * x for x in a], b, on),
    ),
    ("merging max %b, %a, %b, %m", "i8", "i8", lambda a, b, on: merged(map(max, a, b), b, on)),
    ("merging min %b, %a, %b, %m", "ui32", "ui32", lambda a, b, on: merged(map(min, a, b), b, on)),
    ("duplicate_masked %b, %m", "i16", "i16", lambda _, b, on: only(b[:1] * 128, on)),
    ("duplicate_merging %b, %b, %m", "i32", "i32", lambda _, b, on: merged(b[:1] * 64, b, on)),
    ("duplicate_merging %b, %i8, %m", "ui8", "ui8", lambda _, b, on: merged([253] * 256, b, on)),
    ("move %a", "i32", "i32", lambda a, *_: a),
    ("arange decreasing %i16", "i16", "i16", lambda *_: range(130, 2, -1)),
    ("gather_lanes %a, %b", "ui16", "ui16", lambda a, b, _: [a[i % 128] for i in b]),
    ("pack %a", "i32", "ui16", lambda a, *_: a),
    ("pack high %a", "ui16", "ui8", lambda a, *_: [0] * 128 + a),
    ("unpack %a", "i8", "i16", lambda a, *_: a[:128]),
    ("unpack high %a", "ui16", "ui32", lambda a, *_: a[64:]),
    (
        "bitcast %a",
        "ui16",
        "ui32",
        lambda a, *_: [low + (high << 16) for low, high in chunks(a, 2)],
    ),
    ("bitcast %a", "i16", "ui8", lambda a, *_: [byte for x in a for byte in (x, x >> 8)]),
]


@pytest.mark.parametrize(("op", "element", "result", "formula"), ACROSS, ids=short)
def test_across_lanes(op, element, result, formula):
    a, b, mask = random_rows(element, 3), random_rows(element, 4), random_mask(5)
    active, lanes = mask[:, :: dtype(element).itemsize], 256 // dtype(result).itemsize

    def run(hidden):
        inputs = {"a": (element, np.ma.array(a, mask=hidden)), "b": (element, b)}
        return execute(f"%r = ascv.{op} : $", result, m=("mask", mask), **inputs)

    rows = [list(formula(*(x.tolist() for x in row))) for row in zip(a, b, active, strict=True)]
    expected = np.array(wrapped([row + [0] * (lanes - len(row)) for row in rows], result))
    assert_same_bits(run(~active if "%m" in op else False), expected)

    # Unwritten bytes read as 0, so a lane that needs them and is not poison would be wrong.
    spoilt = run(np.random.default_rng(6).random(a.shape) < 0.1)
    assert spoilt.mask.any() == ("%a" in op)
    assert_same_bits(spoilt.compressed(), expected[~spoilt.mask])
    assert spoilt.mask.mean() < 0.3


def test_a_sum_is_a_balanced_tree_that_rounds_at_each_level():
    # In order, f16 would lose each 1 beside 2048. The tree loses only the first.
    a = rows_of([2048, 1, 1, 1, 1, 1, 1, 1], "f16")
    assert execute("%r = ascv.reduce sum %a, %all : $", "f16", a=("f16", a))[0, 0] == 2054


@pytest.mark.parametrize(
    ("kind", "values", "mask", "value", "lane"),
    [
        ("max", [1, 7, 7], "all", 7, 1),
        ("max", [9, 1, np.nan, np.nan], "all", np.nan, 2),
        ("max", [-0.0, 0.0], "vl2", 0.0, 1),
        ("min", [0.0, -0.0], "vl2", -0.0, 1),
        ("max", [1], "none", -np.inf, 0),
        ("min", [1], "none", np.inf, 0),
    ],
)
def test_a_float_extreme_comes_with_its_first_lane(kind, values, mask, value, lane):
    body = f"%m = ascv.create_mask b32 {mask}\n%r = ascv.reduce {kind} %a, %m : $"
    got = execute(body, "f32", a=("f32", rows_of(values, "f32")))
    assert_same_bits(got[0, :1], [value])
    assert got.data.view(np.uint32)[0, 1:].tolist() == [lane] + [0] * 62


@pytest.mark.parametrize(("op", "b"), [("div", [1, 0, 0]), ("shift_right", [0, -1, -1])])
def test_an_undefined_integer_lane_is_poison_unless_it_is_inactive(op, b):
    got = execute(
        f"%m = ascv.create_mask b32 vl2\n%r = ascv.{op} %a, %b, %m : $",
        "i32",
        a=("i32", rows_of([5, 5, 5], "i32")),
        b=("i32", rows_of(b, "i32")),
    )
    assert got[0, :3].tolist() == [5, None, 0]


def bitwise(function):
    return lambda *masks: list(map(function, *masks))


def interleaved(a, b, width):
    pairs = zip(chunks(a, width), chunks(b, width), strict=True)
    return [bit for first, second in pairs for bit in first + second]


def dealt(bits, width, which):
    return [bit for lane in chunks(bits, width)[which::2] for bit in lane]


MASKS = [
    ("%r = ascv.mask_and %a, %b, %m", bitwise(lambda a, b, m: a and b and m)),
    ("%r = ascv.mask_or %a, %b, %m", bitwise(lambda a, b, m: (a or b) and m)),
    ("%r = ascv.mask_xor %a, %b, %m", bitwise(lambda a, b, m: a != b and m)),
    ("%r = ascv.mask_not %a, %m", bitwise(lambda a, _, m: not a and m)),
    ("%r = ascv.mask_move %a, %m", bitwise(lambda a, _, m: a and m)),
    ("%r = ascv.mask_select %a, %b, %m", bitwise(lambda a, b, m: a if m else b)),
    ("%r = ascv.mask_pack %a", lambda a, *_: a[::2] + [0] * 128),
    ("%r = ascv.mask_pack high %a", lambda a, *_: [0] * 128 + a[::2]),
    ("%r = ascv.mask_unpack %a", lambda a, *_: interleaved(a[:128], [0] * 128, 1)),
    ("%r = ascv.mask_unpack high %a", lambda a, *_: interleaved(a[128:], [0] * 128, 1)),
    ("%r, %_ = ascv.mask_interleave b16 %a, %b", lambda a, b, _: interleaved(a, b, 2)[:256]),
    ("%_, %r = ascv.mask_interleave b8 %a, %b", lambda a, b, _: interleaved(a, b, 1)[256:]),
    ("%r, %_ = ascv.mask_deinterleave b8 %a, %b", lambda a, b, _: dealt(a + b, 1, 0)),
    ("%_, %r = ascv.mask_deinterleave b32 %a, %b", lambda a, b, _: dealt(a + b, 4, 1)),
    ("%r = ascv.create_mask b16 m3", lambda *_: [bit % 6 == 0 for bit in range(256)]),
    ("%r = ascv.create_mask b32 m4", lambda *_: [bit % 16 == 0 for bit in range(256)]),
]


@pytest.mark.parametrize(("body", "formula"), MASKS, ids=short)
def test_masks(body, formula):
    a, b, m = map(random_mask, range(3))
    expected = np.array([formula(*(x.tolist() for x in row)) for row in zip(a, b, m, strict=True)])
    others = {"b": ("mask", b), "m": ("mask", m)}
    assert_same_bits(execute(body, "mask", a=("mask", a), **others), expected)
    spoilt = execute(
        body, "mask", a=("mask", np.ma.array(a, mask=np.indices(a.shape)[1] // 64 == 1)), **others
    )
    assert_same_bits(spoilt.compressed(), expected[~spoilt.mask])


@pytest.mark.parametrize(("op", "settled"), [("mask_and", False), ("mask_or", True)])
def test_a_good_bit_can_settle_a_poisoned_one(op, settled):
    junk, good = np.ma.masked_all((1, 256), bool), np.full((1, 256), settled)
    inputs = {"a": ("mask", junk), "b": ("mask", good), "c": ("mask", ~good)}
    assert_same_bits(execute(f"%r = ascv.{op} %a, %b, %all", "mask", **inputs), good)
    assert execute(f"%r = ascv.{op} %a, %c, %all", "mask", **inputs).mask.all()


@pytest.mark.parametrize(("element", "part"), [("ui16", 15), ("ui32", 3)])
def test_mask_from_bits(element, part):
    a, width = random_rows(element, 0), dtype(element).itemsize
    numbers = [int.from_bytes(row.tobytes(), "little") >> (part * len(row)) for row in a]
    expected = [[number >> (bit // width) & 1 for bit in range(256)] for number in numbers]
    got = execute(f"%r = ascv.mask_from_bits %a part {part}", "mask", a=(element, a))
    assert_same_bits(got, expected)


def test_a_squeeze_is_poison_from_its_first_doubtful_mask_bit():
    mask = np.ma.array(np.arange(256)[None] % 8 == 0, mask=np.arange(256)[None] // 8 == 3)
    a = ("i32", rows_of(range(64), "i32"))
    got = execute("%r = ascv.squeeze %a, %m : $", "i32", a=a, m=("mask", mask))
    assert got[0].tolist() == [0, 2, 4] + [None] * 61
