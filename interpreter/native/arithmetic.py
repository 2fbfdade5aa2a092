"""What `vector_semantics` computes, on any number of lanes of bits, without masks or poison."""

from collections.abc import Callable
from functools import partial

from xdsl.dialects.builtin import f32
from xdsl.ir import Attribute

from ..conversions import lane_dtype
from ..vector_semantics import COMPARISONS
from . import approximations, floats
from .assembly import Assembly, Value, like


def is_float(element: Attribute) -> bool:
    return element in floats.EXPONENT_BITS


def sign_letter(element: Attribute) -> str:
    """As in LLVM's `smax` and `umax`."""
    return "u" if lane_dtype(element).kind == "u" else "s"


def resized(code: Assembly, bits: Value, element: Attribute, width_bits: int) -> Value:
    """Integers of type `element` in lanes of another width."""
    extend = "sext" if sign_letter(element) == "s" else "zext"
    return code.cast(extend if width_bits > bits.bits else "trunc", bits, f"i{width_bits}")


def _basic(name: str, code: Assembly, element: Attribute, a: Value, b: Value) -> Value:
    if not is_float(element):
        return code.op(name, a, b)
    x, y = (floats.widened(code, each, element) for each in (a, b))
    return floats.narrowed(code, code.op(f"f{name}", x, y), element)


def _sqrt(code: Assembly, element: Attribute, a: Value) -> Value:
    return floats.narrowed(code, code.intrinsic("sqrt", floats.widened(code, a, element)), element)


def _integer_quotient(code: Assembly, element: Attribute, a: Value, b: Value) -> Value:
    """By way of floats, which have vector instructions for it. A divisor of 0 counts as 1."""
    real, whole = ("double", "i64") if a.bits == 32 else ("float", "i32")
    divisor = code.select(code.op("icmp ne", b, 0), b, 1)
    x, y = (code.cast(f"{sign_letter(element)}itofp", each, real) for each in (a, divisor))
    return code.cast("trunc", code.cast("fptosi", code.op("fdiv", x, y), whole), a.element)


def _flushing(
    function: Callable[..., Value], code: Assembly, element: Attribute, *x: Value
) -> Value:
    flush = partial(floats.flushed, code, element=element)
    return flush(function(code, element, *map(flush, x)))


def _divide(code: Assembly, element: Attribute, a: Value, b: Value) -> Value:
    if is_float(element):
        return _flushing(partial(_basic, "div"), code, element, a, b)
    return _integer_quotient(code, element, a, b)


def _extreme(name: str, code: Assembly, element: Attribute, a: Value, b: Value) -> Value:
    if not is_float(element):
        return code.intrinsic(sign_letter(element) + name, a, b)
    x, y = (floats.widened(code, each, element) for each in (a, b))
    wins = code.op("fcmp ogt" if name == "max" else "fcmp olt", x, y)
    # A choice between the very floats that were compared is one instruction.
    best = floats.as_bits(code, code.select(wins, *((x, y) if element == f32 else (a, b))))
    of_equals = code.op("and" if name == "max" else "or", a, b)
    best = code.select(code.op("fcmp oeq", x, y), of_equals, best)
    return code.select(code.op("fcmp uno", x, x), a, best)


def _relu(code: Assembly, element: Attribute, a: Value) -> Value:
    if not is_float(element):
        return code.intrinsic("smax", a, 0)
    return code.select(code.op("fcmp ugt", floats.widened(code, a, element), 0), a, 0)


def _bitwise(name: str, code: Assembly, _: Attribute, a: Value, b: Value) -> Value:
    return code.op(name, a, b)


def _shift(is_left: bool, code: Assembly, element: Attribute, a: Value, count: Value) -> Value:
    """A negative count shifts nothing."""
    most = code.intrinsic("smin", code.intrinsic("smax", count, 0), a.bits - 1)
    if not is_left and sign_letter(element) == "s":
        return code.op("ashr", a, most)
    shifted = code.op("shl" if is_left else "lshr", a, most)
    return code.select(code.op("icmp slt", count, a.bits), shifted, 0)


def _not(code: Assembly, _: Attribute, a: Value) -> Value:
    return code.op("xor", a, -1)


def _neg(code: Assembly, element: Attribute, a: Value) -> Value:
    if is_float(element):
        return code.op("xor", a, 1 << (a.bits - 1))
    return code.op("sub", like(a, 0), a)


def _abs(code: Assembly, element: Attribute, a: Value) -> Value:
    if is_float(element):
        return code.op("and", a, (1 << (a.bits - 1)) - 1)
    return code.intrinsic("smax", a, _neg(code, element, a)) if sign_letter(element) == "s" else a


def _of_difference(
    function: Callable[..., Value], code: Assembly, element: Attribute, a: Value, b: Value
) -> Value:
    return function(code, element, _basic("sub", code, element, a, b))


def _mul_add_dst(code: Assembly, element: Attribute, addend: Value, a: Value, b: Value) -> Value:
    if is_float(element):
        return floats.fused_multiply_add(code, element, a, b, addend)
    return code.op("add", code.op("mul", a, b), addend)


def _compare(name: str, code: Assembly, element: Attribute, a: Value, b: Value) -> Value:
    if not is_float(element):
        return code.op(f"icmp {'' if name in ('eq', 'ne') else sign_letter(element)}{name}", a, b)
    x, y = (floats.widened(code, each, element) for each in (a, b))
    return code.op(f"fcmp {'u' if name == 'ne' else 'o'}{name}", x, y)


_WITH_SCALAR_FORMS: dict[str, Callable[..., Value]] = {
    **{name: partial(_basic, name) for name in ("add", "sub", "mul")},
    **{name: partial(_extreme, name) for name in ("max", "min")},
    "shift_left": partial(_shift, True),
    "shift_right": partial(_shift, False),
}
_LANEWISE: dict[str, Callable[..., Value]] = {
    **{name + s: function for name, function in _WITH_SCALAR_FORMS.items() for s in ("", "s")},
    **{name: partial(_bitwise, name) for name in ("and", "or", "xor")},
    **{name: partial(_compare, name) for name in COMPARISONS},
    "div": _divide,
    "sqrt": partial(_flushing, _sqrt),
    "not": _not,
    "neg": _neg,
    "abs": _abs,
    "abs_sub": partial(_of_difference, _abs),
    "relu": _relu,
    "exp": approximations.exp,
    "exp_sub": partial(_of_difference, approximations.exp),
    "ln": approximations.ln,
    "mul_add_dst": _mul_add_dst,
    "axpy": _mul_add_dst,
    "mul_dst_add": floats.fused_multiply_add,
}
_KEEPING_SUBNORMALS: dict[str, Callable[..., Value]] = {
    "div": partial(_basic, "div"),
    "sqrt": _sqrt,
    "exp": partial(approximations.exp, keeps_subnormals=True),
    "ln": partial(approximations.ln, keeps_subnormals=True),
}


def lanewise(
    code: Assembly,
    kind: str,
    element: Attribute,
    *operands: Value,
    rounding: str = "rint",
    keeps_subnormals: bool = False,
) -> Value:
    """`kind` is an op's name within `ascv`, or a predicate, which gives lanes of `i1`.

    All operands have the same lanes. `rounding` is that of `truncate`.
    """
    if kind == "truncate":
        whole = floats.integral(code, floats.widened(code, operands[0], element), rounding)
        return floats.narrowed(code, whole, element)
    return (_KEEPING_SUBNORMALS if keeps_subnormals else _LANEWISE)[kind](code, element, *operands)


def reduce_tree(code: Assembly, kind: str, element: Attribute, bits: Value, results: int) -> Value:
    """Combine adjacent lanes until so many are left, by `sum` or a kind of `lanewise`."""
    while bits.lanes > results:
        a, b = (code.shuffle(bits, range(first, bits.lanes, 2)) for first in (0, 1))
        bits = lanewise(code, kind.replace("sum", "add"), element, a, b)
    return bits
