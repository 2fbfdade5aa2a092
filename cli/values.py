"""Reading the values of `--arg`, `--set`, `--sweep` and `--shape`.

`xasc import` uses this too, so NumPy is loaded only where it is needed.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from ..dialects.diagnostics import InputError, Position

T = TypeVar("T")


def by_name(flag: str, items: Sequence[str], parse: Callable[[str], T]) -> dict[str, T]:
    values: dict[str, T] = {}
    for item in items:
        name, equals, text = (part.strip() for part in item.partition("="))
        if not (name and equals and text):
            raise InputError(None, f"{flag} takes NAME=VALUE, not {item!r}")
        if name in values:
            raise InputError(None, f"{flag} gives {name} twice")
        try:
            values[name] = parse(text)
        except ValueError as error:
            raise InputError(None, f"{flag} {name}: {error}") from None
    return values


def parameter(text: str) -> int | float | str:
    """A number if it reads as one. An oracle may take words too."""
    if text in ("true", "false"):
        return text == "true"
    for parse in (int, float):
        with suppress(ValueError):
            return parse(text)
    return text


def number(text: str) -> float:
    if isinstance(value := parameter(text), str):
        raise ValueError(f"{text!r} is not a number")
    return value


def argument(text: str) -> Any:
    if not text.lower().endswith(".npy"):
        if isinstance(value := parameter(text), str):
            raise ValueError(f"{text!r} is neither a number nor a .npy file")
        return value
    import numpy as np

    try:
        return np.lib.format.open_memmap(text, mode="r")
    except OSError as error:
        raise InputError(Position(text), f"can't read it: {error.strerror}") from None
    except ValueError as error:
        raise InputError(Position(text), f"not a numeric .npy file: {error}") from None


def sweep(text: str) -> list[Any]:
    """`1..256`, `1,7,64`, or both at once."""
    from ..api.checking import MAX_CASES

    values: list[Any] = []
    for part in map(str.strip, text.split(",")):
        if bounds := re.fullmatch(r"(-?\d{1,18})\.\.(-?\d{1,18})", part):
            first, last = map(int, bounds.groups())
            if not 0 <= last - first < MAX_CASES:
                raise ValueError(f"{part} must count up, through at most {MAX_CASES:,} values")
            values += range(first, last + 1)
        elif not part or ".." in part:
            raise ValueError(
                f"write a range of integers as 1..256 and a list as 1,7,64, not {text!r}"
            )
        else:
            values.append(parameter(part))
    return values


def shape(text: str) -> list[int | str]:
    """`64x256`. An extent may be the name of a parameter, as in `64xn`."""
    if not re.fullmatch(r"\w+", text) or not all(parts := text.split("x")):
        raise ValueError(f"write a shape as 64x256, not {text!r}")
    return [int(part) if part.isdecimal() else part for part in parts]
