"""What GCC makes of plain C loops for the A64FX, modelled as `xasc profile` models ours."""

import re
from dataclasses import dataclass

from xasc.lowering.sve.toolchain import compile_to_assembly
from xasc.timing.sve_assembly import DEBUG_FLAGS, function_names, read_function
from xasc.timing.sve_mca import price

FLAGS = ("-O3", "-mcpu=a64fx")


@dataclass(frozen=True)
class PlainLoop:
    """One trip of an innermost loop of the assembly."""

    function: str
    line: int
    """The last line of the C that has an instruction in it."""
    depth: int
    cycles: float
    eco_cycles: float
    bound: str
    lanes: int
    """The most that one of its loads or stores has: 1 if GCC left it scalar."""
    multiply_adds: int
    """Over all lanes. A multiply counts as one, and a lane of a dot product as four."""
    calls: tuple[str, ...]
    """If there are any, `cycles` leaves them out and is only a floor."""
    spills: int
    assembly: str

    def share_of_peak(self, element_bytes):
        """For factors of this size."""
        return self.multiply_adds / self.cycles / (2 * 64 // element_bytes)


def _is_access(each):
    return re.match(r"ld|st", each.mnemonic) and not re.match(r"ld1r", each.mnemonic)


def _lanes(each, element_bytes):
    return 16 // element_bytes if each.operands.startswith("q") else each.lanes


def _usual_code(loop):
    """The shortest way round it, with no call if it can: one may only be there to set errno."""

    def length(code):
        return sum(each.callee is not None for each in code), len(code)

    ways = {loop.head: loop.head.code}
    for block in loop.blocks[1:]:
        before = [code for other, code in ways.items() if block in other.successors]
        ways[block] = min(before, key=length) + block.code
    return min((code for last, code in ways.items() if loop.head in last.successors), key=length)


def _innermost(loop, depth=0):
    for inner in loop.inner:
        yield from _innermost(inner, depth + 1) if inner.inner else [(inner, depth + 1)]


def plain_loops(text, extra_flags=(), element_bytes=4):
    """All innermost loops of all functions. `element_bytes` is only for the lanes of NEON."""
    assembly = compile_to_assembly(text, [*DEBUG_FLAGS, *extra_flags], FLAGS)
    found = [
        (name, _usual_code(loop), depth)
        for name in function_names(assembly)
        for loop, depth in _innermost(read_function(assembly, name))
    ]
    prices, _ = price(code for _, code, _ in found)
    return [
        PlainLoop(
            name,
            max(each.line for each in code),
            depth,
            prices[code].cycles,
            prices[code].eco_cycles,
            prices[code].bound,
            max((_lanes(each, element_bytes) for each in code if _is_access(each)), default=1),
            sum(x.lanes * (4 if "dot" in x.mnemonic else 1) for x in code if x.is_multiply),
            tuple(each.callee for each in code if each.callee),
            sum(each.spilled in ("vector", "predicate") for each in code),
            "\n".join(map(str, code)),
        )
        for name, code, depth in found
    ]


def hottest_loops(text, extra_flags=(), element_bytes=4):
    """One for each innermost loop of the C, in the order of its lines.

    Of the versions that GCC makes, it is the one with the most multiply-adds or else lanes in a
    trip: the main loop, and not its remainder or its fallback for arrays that overlap.
    """
    loops = plain_loops(text, extra_flags, element_bytes)
    loops.sort(key=lambda loop: (loop.multiply_adds, loop.lanes, -loop.cycles))
    return [loop for _, loop in sorted({loop.line: loop for loop in loops}.items())]
