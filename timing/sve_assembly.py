"""GCC's AArch64 assembly as blocks and loops, with the C lines that its debug directives give."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

from ..targets.a64fx import VECTOR_BYTES

DEBUG_FLAGS = ("-g", "-gstatement-frontiers", "-gcolumn-info")
"""They change no instruction. With them, GCC marks where each copy of a statement begins."""

_LOCATION = re.compile(r"\.loc (\d+) (\d+) (\d+)(?:.*is_stmt (\d))?")
_BRANCH = re.compile(r"b|[ct]bn?z|b\.\w+|b(eq|ne|cs|hs|cc|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)")
_MULTIPLY = re.compile(r"f?n?m(la|ls|ad|sb|ul|add|sub)|[su]m(add|la)l2?|[su]dot")
_REGISTER = re.compile(r"\b(?:z\d+\.([bhsd])|v\d+\.(\d+)([bhsd])|([bhsdqwx])\d+)\b")
_BYTES = {"b": 1, "h": 2, "s": 4, "w": 4, "d": 8, "x": 8, "q": 16}


@dataclass(frozen=True)
class Instruction:
    mnemonic: str
    operands: str
    line: int
    """Of the C text."""

    def __str__(self) -> str:
        return f"{self.mnemonic} {self.operands}"

    @property
    def target(self) -> str | None:
        return self.operands.rpartition(" ")[2] if _BRANCH.fullmatch(self.mnemonic) else None

    @property
    def callee(self) -> str | None:
        is_tail_call = self.target is not None and not self.target.startswith(".L")
        return self.operands if self.mnemonic in ("bl", "blr") or is_tail_call else None

    @property
    def is_multiply(self) -> bool:
        return _MULTIPLY.fullmatch(self.mnemonic) is not None

    @property
    def lanes(self) -> int:
        """Of its first register."""
        if (found := _REGISTER.search(self.operands)) is None:
            return 1
        return VECTOR_BYTES // _BYTES[found[1]] if found[1] else int(found[2] or 1)

    @property
    def spilled(self) -> str | None:
        """`vector`, `predicate` or `scalar`, if it saves or restores such a register. The
        intrinsics give LD1 and ST1, so an LDR or STR of a whole SVE register is the compiler's."""
        if self.mnemonic not in ("ldr", "str", "ldp", "stp"):
            return None
        if self.operands[0] in "xw" and re.search(r"\[(sp|x29)\b", self.operands):
            return "scalar"
        return {"z": "vector", "p": "predicate"}.get(self.operands[0])


Code: TypeAlias = tuple[Instruction, ...]


@dataclass(eq=False)
class Block:
    instructions: list[Instruction] = field(default_factory=list[Instruction])
    statements: Counter[tuple[int, int]] = field(default_factory=Counter[tuple[int, int]])
    """The line and column of each C statement that begins here."""
    successors: list["Block"] = field(default_factory=list["Block"], repr=False)

    @cached_property
    def code(self) -> Code:
        return tuple(self.instructions)


@dataclass(eq=False)
class Loop:
    head: Block
    blocks: list[Block]
    """In the order of a trip, those of inner loops included."""
    inner: list["Loop"] = field(default_factory=list["Loop"])

    @cached_property
    def own_blocks(self) -> list[Block]:
        nested = {block for loop in self.inner for block in loop.blocks}
        return [block for block in self.blocks if block not in nested]

    def walk(self) -> Iterator["Loop"]:
        """Inner loops come first."""
        for loop in self.inner:
            yield from loop.walk()
        yield self


def _blocks(text: str, function: str) -> Block:
    """The first, from which the others are reached."""
    body = text.partition(f"\n{function}:\n")[2].partition(f"\n\t.size\t{function},")[0]
    lines = [" ".join(line.partition("//")[0].split()) for line in body.splitlines()]
    targets = {line.rpartition(" ")[2] for line in lines if _BRANCH.fullmatch(line.split(" ")[0])}
    labelled = {label: Block() for label in targets}
    # Whether a directive marks a statement carries over from the one before.
    marks = re.findall(r"\.loc .*is_stmt (\d)", text.partition(f"\n{function}:\n")[0])
    is_statement, c_line = marks[-1:] != ["0"], 0
    first = block = Block()
    for line in lines:
        if found := _LOCATION.match(line):
            is_statement = is_statement if found[4] is None else found[4] == "1"
            if found[1] == "1":  # Other files are headers.
                c_line = int(found[2])
                block.statements[c_line, int(found[3])] += is_statement
        elif line.endswith(":") and line[:-1] in labelled:
            block.successors.append(labelled[line[:-1]])
            block = block.successors[-1]
        elif line and not line.startswith((".", "#")) and not line.endswith(":"):
            mnemonic, _, operands = line.partition(" ")
            block.instructions.append(instruction := Instruction(mnemonic, operands, c_line))
            stops = mnemonic in ("b", "br", "brk", "ret") or instruction.callee == "abort"
            if instruction.target or stops:
                following = Block()
                block.successors += [labelled[instruction.target]] if instruction.target else []
                block.successors += [] if stops else [following]
                block = following
    return first


def read_function(text: str, function: str) -> Loop:
    """The function, as a loop of one trip. A loop that has several entries begins at the first."""
    first = _blocks(text, function)
    entered, left = {first: 0}, dict[Block, int]()
    predecessors: dict[Block, list[Block]] = {first: []}
    path = [(first, iter(first.successors))]
    while path:
        block, rest = path[-1]
        if (following := next(rest, None)) is None:
            left[path.pop()[0]] = len(left)
            continue
        predecessors.setdefault(following, []).append(block)
        if following not in entered:
            entered[following] = len(entered)
            path.append((following, iter(following.successors)))

    order, outermost = list(reversed(left)), list[Loop]()
    for head in reversed(entered):
        below = {
            each for each in order if entered[each] >= entered[head] and left[each] <= left[head]
        }
        pending, members = [each for each in predecessors[head] if each in below], {head}
        if not pending:
            continue
        while pending:
            if (block := pending.pop()) in below and block not in members:
                members.add(block)
                pending += predecessors[block]
        inner = [loop for loop in outermost if loop.head in members]
        outermost = [loop for loop in outermost if loop.head not in members]
        outermost.append(Loop(head, [each for each in order if each in members], inner))
    return Loop(first, order, outermost)


def function_names(text: str) -> list[str]:
    return re.findall(r"\.type\s+(\S+), %function", text)
