"""Names in C for the A64FX: the helpers that a file may need, and what users' names must avoid."""

import re

from ...targets.a64fx import A64FX
from ..c_code import identifier

LINE_BYTES = A64FX.l1.line_bytes

_EXTREME = """\
// NaN wins, and +0 is above -0.
static inline {type} {name}({type} a, {type} b)
{{
    return a != a || a {beats} b || (a == b && __builtin_signbit({negative})) ? a : b;
}}"""

HELPERS = {
    "AT": """\
// The address that lies so many bytes past a pointer.
#define AT(type, pointer, bytes) ((type *)((const char *)(pointer) + (bytes)))""",
    "BIT_CAST": """\
#define BIT_CAST(to, from, value) ((union { from source; to target; }){value}.target)""",
    "TAGGED": """\
// The top byte of an address is a hint to the caches, and changes no result.
#define TAGGED(pointer, tag) ((void *)((uintptr_t)(pointer) | (uintptr_t)(tag) << 56))""",
    "min64": "static inline int64_t min64(int64_t a, int64_t b) { return a < b ? a : b; }",
    "max64": "static inline int64_t max64(int64_t a, int64_t b) { return a > b ? a : b; }",
    "new_scratch": f"""\
// Whole cache lines, and at least one.
static inline void *new_scratch(int64_t bytes)
{{
    size_t lines = (size_t)bytes / {LINE_BYTES} + 1;
    return bytes < 0 ? NULL : aligned_alloc({LINE_BYTES}, lines * {LINE_BYTES});
}}""",
    "from_bf16": """\
// A bf16 is held as its bits, which are the upper half of a float's.
static inline float from_bf16(uint16_t bits)
{
    return BIT_CAST(float, uint32_t, (uint32_t)bits << 16);
}""",
    "to_bf16": """\
// To nearest even. NaN stays NaN.
static inline uint16_t to_bf16(float value)
{
    uint32_t bits = BIT_CAST(uint32_t, float, value);
    return (uint16_t)((value != value ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}""",
    "round_to_odd": """\
// Rounding its result again, to fewer bits, is as good as rounding once.
static inline float round_to_odd(double value)
{
    float near = (float)value;
    bool is_beyond = __builtin_fabs(near) > __builtin_fabs(value);
    uint32_t bits = BIT_CAST(uint32_t, float, near) - is_beyond;
    return BIT_CAST(float, uint32_t, bits | (near != value));
}""",
    **{
        f"{name}_{suffix}": _EXTREME.format(
            type=type_, name=f"{name}_{suffix}", beats=beats, negative=negative
        )
        for name, beats, negative in (("maximum", ">", "b"), ("minimum", "<", "a"))
        for suffix, type_ in (("f32", "float"), ("f64", "double"))
    },
}
"""Each uses only those above it."""

_CALLED = re.compile(rf"sv.*_.*|free|aligned_alloc|{'|'.join(HELPERS)}")
_MATH = """a?(sin|cos|tan)h? atan2 cbrt ceil copysign erfc? exp(2|10|m1)? fabs fdim floor fma fmax
fmin fmod frexp hypot i?logb ldexp [lt]?gamma l{0,2}(rint|round) roundeven log(2|10|1p)? modf nan
nearbyint next(after|toward) pow(10)? remainder drem remquo scalb(l?n)? significand sincos sqrt
trunc finite signbit [jy][01n] c(abs|arg|imag|real|onj|proj|exp|log|pow|sqrt|a?(sin|cos|tan)h?)"""
_LIBRARY = """sv.* abort l{0,2}(abs|div) alloca (m|c|re|v)alloc at(exit|of|oi|ol|oll) exit bsearch
qsort [dejlmns]?rand(om|48|_r)? (get|put|set|unset|clear)env system realpath p?select r?index
b(copy|zero|cmp) ffsl{0,2} mem(cpy|pcpy|move|set|cmp|chr) st[rp]n?(cat|cmp|cpy|dup|len|r?chr|str)
strto[a-z]{1,3} [fsv]{0,2}n?(printf|scanf) f?(put|get)[cs] (put|get)char f?(open|close|read|write)
fflush remove rename fork exec[lv][ep]? time clock signal raise to(lower|upper|ascii) uint ulong
is(alnum|alpha|ascii|blank|cntrl|digit|graph|lower|print|punct|space|upper|xdigit|inf|nan)
ushort u_(char|short|int|long) fd_(set|mask) (omp|pthread|posix)_.*"""
_LINKED = re.compile("|".join([*(f"(?:{each})[fl]?" for each in _MATH.split()), *_LIBRARY.split()]))


def variable_name(wanted: str) -> str:
    """It hides nothing that the code calls."""
    name = identifier(wanted)
    return f"{name}_" if _CALLED.fullmatch(name) and not name.endswith("_") else name


def function_name(wanted: str) -> str:
    """Nor is it a function of the C library, which the linker would take it for."""
    name = variable_name(wanted)
    return f"{name.rstrip('_')}_kernel" if name.endswith("_") or _LINKED.fullmatch(name) else name


def helpers_for(text: str) -> list[str]:
    """The definitions of those that `text` calls."""
    found: list[str] = []
    for name, definition in reversed(HELPERS.items()):
        if re.search(rf"^(?! *//).*\b{name}\(", "\n".join([text, *found]), re.MULTILINE):
            found.insert(0, definition)
    return found
