"""Draws P in UB under each packing, from the layouts that the passes derive.

Usage: python docs/draw_layouts.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np

from xasc import api
from xasc.dialects.asc import AllocOp
from xasc.dialects.memory import declared_layout
from xasc.interpreter.memory import axis_offsets

HERE = Path(__file__).parent
N = 37
CELL_WIDTH, ROW_HEIGHT, LEFT, TOP = 5, 20, 135, 46
COLOURS = {
    "real column": "#3b7dd8",
    "computed for nothing": "#f2a541",
    "untouched": "#e4e4e4",
    "pad": "#444",
    "one store": "#d1303a",
}

# The passes that lay P out, the columns that the exp loop covers, and the distance within a pair.
PACKINGS = {
    "strips": ("asc-pack-stores{pack=strips}", range(256), 128),
    "groups": ("asc-pack-stores{pack=groups}", [c for c in range(64) if c < 32 or c % 8 < 5], 16),
    "split": ("asc-prune-tail{granule=4},asc-pack-stores{pack=split}", range(40), 20),
}


def text(x, y, words, anchor="start"):
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{words}</text>'


def box(x, y, width, height, kind):
    return f'<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{COLOURS[kind]}"/>'


def picture(name, passes, computed, distance):
    module = api.compile(
        HERE.parent / "examples/softmax_tail.mlir", f"{passes},asc-pad-layout"
    ).module
    layout = declared_layout(next(op for op in module.walk() if isinstance(op, AllocOp)).buffer)
    rows, columns = axis_offsets(layout, {"half": distance})
    blocks = np.add.outer(rows[::16], columns) // 32
    stride, size_bytes = blocks[1, 0], layout.size_bytes(2)

    kinds = np.full(size_bytes // 32, "untouched", object)
    kinds[stride - 1 :: stride] = "pad"
    kinds[blocks[:, computed]] = "computed for nothing"
    kinds[blocks[:, :N]] = "real column"
    kinds[blocks[:, [0, distance]]] = "one store"

    title = f"pack={name} at n = {N}: block stride {stride}, {size_bytes:,} B. A cell is one block."
    parts = [text(LEFT, 16, title)]
    for block, kind in enumerate(kinds):
        (group, slot), within = divmod(block // stride, 8), block % stride
        x, y = LEFT + (group * (stride + 1) + within) * CELL_WIDTH, TOP + slot * ROW_HEIGHT
        parts.append(box(x, y, CELL_WIDTH - 1, ROW_HEIGHT - 3, kind))
        if slot == within == 0:
            parts.append(text(x, TOP - 6, f"block {block}"))
        if group == within == 0:
            member = f"c + {distance}" if slot > 3 else "c"
            parts.append(text(LEFT - 6, y + 13, f"{member}, rows {slot % 4 * 16}+", "end"))
    x, y = LEFT, TOP + 8 * ROW_HEIGHT + 10
    for kind in COLOURS:
        parts += [box(x, y, 12, 12, kind), text(x + 17, y + 11, kind)]
        x += 45 + 6 * len(kind)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="865" height="{y + 22}" '
        'font-family="sans-serif" font-size="12">\n<rect width="100%" height="100%" fill="#fff"/>\n'
        + "".join(parts)
        + "\n</svg>\n"
    )


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else HERE
    for name, packing in PACKINGS.items():
        (folder / f"layout-{name}.svg").write_text(picture(name, *packing))
