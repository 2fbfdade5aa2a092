"""The sizes at which `tune` checks its winner."""

from collections.abc import Callable
from contextlib import suppress

from ..dialects.diagnostics import InputError
from ..timing.results import Timing
from .comparing_pipelines import is_small
from .inputs import Params

_SHRUNK_US = 5
"""Sizes are cut until the work takes this long at the chip's peaks: a product of 1,024³."""
_LARGEST_COUNT = 64
"""A parameter up to this counts things, such as heads, and two of them show as much as many."""
_RAGGED = 6
"""Taken off a round size. It is even, since some elements come in pairs."""


def affordable(params: Params, timing: Timing, time: Callable[[Params], Timing]) -> Params:
    """`params`, if their `timing` is small. Else the integers are cut down, and made ragged, as
    far as the kernel and its oracle accept it."""
    if is_small(timing):
        return params

    def resize(name: str, size: int) -> bool:
        nonlocal params, timing
        with suppress(InputError):
            timing, params = time(params | {name: size}), params | {name: size}
        return params[name] == size

    integers = [name for name, value in params.items() if type(value) is int and value > 2]
    extents = [name for name in integers if params[name] > _LARGEST_COUNT]
    for name in integers:
        if name not in extents and not is_small(timing, _SHRUNK_US):
            resize(name, 2)
    free = list(extents)
    while free and not is_small(timing, _SHRUNK_US):
        name = max(free, key=lambda each: params[each])
        if params[name] <= _LARGEST_COUNT or not resize(name, params[name] // 4 * 2):
            free.remove(name)
    for name in extents:
        if params[name] % 8 == 0:
            resize(name, params[name] - _RAGGED)
    if not is_small(timing):
        message = (
            "these sizes are too large for the interpreter to check, and no parameter of --set "
            "shrinks them; name the extents as in --shape x=mxn --set m=4096, or use --no-check"
        )
        raise InputError(None, message)
    return params
