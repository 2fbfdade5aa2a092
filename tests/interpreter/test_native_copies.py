"""`DataCopy` and `DataCopyPad` in both engines, on any fields."""

from itertools import product

import numpy as np
import pytest
from native_harness import CHIPS, fuzz, on_both, open_kernel, some
from vector_harness import DTYPES

TYPES = {**DTYPES, "i64": "i8"}
SIZE_BYTES = 2048
FIELDS = "bursts $bursts length $length src_gap $src_gap dst_gap $dst_gap"
ADDED = ("i8", "i16", "i32", "f16", "bf16", "f32")
MOVED = ("f32", "i8", "f16", "i64")

VARIANTS = [
    *product(["data_copy"], ("gm ub", "ub gm", "ub ub", "ub same"), MOVED, [""]),
    *product(["data_copy_pad"], ["ub gm"], MOVED, [""]),
    *product(
        ["data_copy_pad"],
        ["gm ub"],
        MOVED,
        ("", "left $left right $right", "left $left right $right fill %fill"),
    ),
    *product(("data_copy", "data_copy_pad"), ["ub gm"], ADDED, ["atomic"]),
]


@pytest.mark.parametrize(("variant", "chip"), some(product(VARIANTS, CHIPS), 7), ids=str)
def test_any_fields(variant, chip):
    (name, path, element, options), dtype = variant, np.dtype(TYPES[variant[2]])
    width, spaces, count = dtype.itemsize, path.split(), SIZE_BYTES // dtype.itemsize
    x, y = (f"memref<{count}x{element}{', #asc.ub' * (each != 'gm')}>" for each in spaces)
    module = open_kernel(
        chip,
        f"%x: {x}, %y: {y}, %fill: {element}",
        f"asc.{name} %x + $from to %{'x' if 'same' in path else 'y'} + $to {FIELDS} {options}",
    )

    def draw(dice):
        case = {"x": dice.noise(count, dtype), "y": dice.noise(count, dtype, 0.6)}
        case |= {"bursts": dice.below(5), "length": dice.below(7)}
        for offset, gap, space in zip(("from", "to"), ("src_gap", "dst_gap"), spaces, strict=True):
            case[offset] = dice.below(99, width) if space == "gm" else dice.below(40, 32)
            case[gap] = dice.below(4)
            if name == "data_copy_pad" and space == "gm":
                case["length"], case[gap] = dice.below(200 // width, width), dice.randint(-9, 70)
                case[gap] *= dice.pick(1, width, width)
        pads = {side: dice.pick(0, dice.below(32 // width + 1)) for side in ("left", "right")}
        return case | pads | {"fill": dtype.type(dice.pick(0, 0, 7))}

    fuzz(module, draw)


def test_an_atomic_copy_adds_whole_elements():
    module = open_kernel(
        CHIPS[0],
        "%x: memref<64xf32, #asc.ub>, %y: memref<64xf32>",
        f"asc.data_copy_pad %x + #0 to %y + #0 {FIELDS} atomic",
    )
    case = {"x": 1, "y": 2, "length": 8, "src_gap": 0, "dst_gap": 3}
    one, two = on_both(module, case | {"bursts": 1}, case | {"bursts": 2})
    assert one.outputs["y"].values[:3].tolist() == [3, 3, 2]
    assert [each.rule for each in two.findings()] == ["misaligned"]
