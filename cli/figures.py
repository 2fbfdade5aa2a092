"""Numbers, times and tables as text."""

import math
from collections.abc import Sequence


def figure(value: float, digits: int = 4) -> str:
    """With `digits` significant digits or all before the point, and no exponent."""
    before = math.floor(math.log10(abs(value))) + 1 if value else digits
    return f"{value:,.{min(max(digits - before, 0), 4)}f}"


def share(part: float, whole: float = 1) -> str:
    return f"{part / whole if whole else 0:.1%}"


def size(count_bytes: float) -> str:
    power = min(int(math.log2(max(count_bytes, 1))) // 10, 4)
    number = figure(count_bytes / 1024**power, 3)
    number = number.rstrip("0").rstrip(".") if "." in number else number
    return f"{number} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def table(rows: Sequence[Sequence[str]], alignments: str) -> list[str]:
    """`alignments` has `<` or `>` for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            f"{cell:{side}{width}}"
            for cell, side, width in zip(row, alignments, widths, strict=True)
        ).rstrip()
        for row in rows
    ]
