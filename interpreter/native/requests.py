"""What native code asks of Python: products from BLAS, memory, and the rare hard result."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..numerics import Array
from .assembly import Value
from .records import State
from .terms import WORD_BYTES, Code, Int, Term, routine

Request = Callable[..., int | None]
"""Takes the session and some numbers. A negative result makes native code give up."""

_STEPS_BETWEEN_PAUSES = 2**20
_REQUESTS: list[Request] = []


@cache
def _number(request: Request) -> int:
    _REQUESTS.append(request)
    return len(_REQUESTS) - 1


def _in_python(code: Code, name: str, result: str, argument: Term) -> Value:
    address = ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value
    pointer = code.cast("inttoptr", argument.value, "ptr")
    call = f"call {result} inttoptr (i64 {address} to ptr)({pointer})"
    if result != "void":
        return code.emit(call, result)
    code.line(call)
    return pointer


@routine
def _serve(code: Code, request: Term) -> Term:
    """Through the C API, since a ctypes callback would swallow an exception, Ctrl-C included."""
    code.state[State.REQUEST] = request
    reply = _in_python(code, "PyObject_CallNoArgs", "ptr", code.state[State.ASK])
    code.require((returned := code.term(code.cast("ptrtoint", reply, "i64"))).differs(0))
    _in_python(code, "Py_DecRef", "void", returned)
    return code.state[State.ANSWER]


def ask(code: Code, request: Request, *arguments: Int) -> Term:
    record = code.scratch((2 + len(arguments)) * WORD_BYTES)
    for word, value in enumerate((_number(request), len(arguments), *arguments)):
        record[word] = value
    return _serve(code, record)


def serve(session: Any, record: int) -> int:
    """The answer to what `ask` has written at this address."""
    number, count = (ctypes.c_int64 * 2).from_address(record)
    arguments = (ctypes.c_int64 * count).from_address(record + 2 * WORD_BYTES)
    return _REQUESTS[int(number)](session, *arguments) or 0


def array_at(address: int, dtype: Any, count: int) -> Array:
    size_bytes = count * np.dtype(dtype).itemsize
    return np.frombuffer(memoryview((ctypes.c_char * size_bytes).from_address(address)), dtype)


def _nothing(_: object) -> None:
    return None


def pace(code: Code, steps: Int) -> None:
    """Let Python handle signals, and other threads run, once in so many steps."""
    code.state[State.STEPS] = total = code.state[State.STEPS] + steps
    with code.when(total > _STEPS_BETWEEN_PAUSES, likely=False):
        code.state[State.STEPS] = 0
        ask(code, _nothing)


@cache
def _on_bits(function: Callable[..., Any], *types: tuple[int, int]) -> Request:
    def apply(_: object, *addresses: int) -> int:
        pairs = zip(addresses, types, strict=True)
        result, *operands = (array_at(at, f"u{width}", lanes) for at, (width, lanes) in pairs)
        if (found := function(*operands)) is None:
            return -1
        result[:] = found
        return 0

    return apply


def in_numpy(code: Code, function: Callable[..., Any], model: Value, *operands: Value) -> Value:
    """`function` takes and gives arrays of unsigned bits; or None, which gives up.

    The result has the type of `model`.
    """
    types = [(each.bits // 8, max(each.lanes, 1)) for each in (model, *operands)]
    places = [code.scratch(width * lanes) for width, lanes in types]
    for place, operand in zip(places[1:], operands, strict=True):
        code.write(place, operand)
    ask(code, _on_bits(function, *types), *places)
    return code.read(places[0], model.element, model.lanes).value
