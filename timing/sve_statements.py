"""Which block of a function each statement of its C comes from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from xdsl.dialects import func, scf
from xdsl.ir import Block

from ..lowering.sve.c_target import CSource

NEVER = Block()
"""Stands for what follows a failed check, and for an arm that the IR lacks."""


@dataclass
class _Statement:
    lines: list[tuple[int, str]]
    """With their numbers. Of a loop or a branch, those of its head."""
    arms: list[list["_Statement"]] = field(default_factory=list[list["_Statement"]])

    def starts_with(self, *words: str) -> bool:
        return self.lines[0][1].lstrip().startswith(words)

    @property
    def is_check(self) -> bool:
        return any(each.starts_with("return ", "goto ") for arm in self.arms for each in arm)


def _read(lines: Iterator[tuple[int, str]]) -> list[list[_Statement]]:
    """Up to the closing brace: one list, or two if there is an `else`."""
    body, pending = list[_Statement](), list[tuple[int, str]]()
    for number, line in lines:
        if (text := line.strip()).startswith("}"):
            return [body, *(_read(lines) if text.endswith("{") else ())]
        if not text.startswith(("#", "//")):
            pending.append((number, line))
            if text.endswith((";", "{")):
                body.append(_Statement(pending, _read(lines) if text.endswith("{") else []))
                pending = []
    return [body]


class Statements:
    def __init__(self, function: func.FuncOp, source: CSource):
        """`source` holds no other function."""
        self._loops = {lines.start: loop for loop, lines in source.loop_lines.items()}
        self._starts: dict[tuple[int, int], Block] = {}
        self._steps: dict[int, tuple[int, Block]] = {}
        """By line: the column after which a loop's head moves its counter on, and its body."""
        lines = list(enumerate(source.text.splitlines(), 1))
        head = max(number for number, line in lines if line.startswith("int "))
        self.function_name = lines[head - 1][1].removeprefix("int ").partition("(")[0]
        brace = next(number for number, line in lines[head:] if line == "{")
        self._match(_read(iter(lines[brace:]))[0], function.body.block)

    def _match(self, body: Sequence[_Statement], block: Block | None) -> None:
        ours = [op for op in block.ops if isinstance(op, scf.IfOp)] if block else []
        theirs = [each for each in body if each.starts_with("if (") and not each.is_check]
        # A branch that does nothing has no C, and then the others can't be told apart.
        branches = dict(zip(map(id, theirs), ours, strict=True)) if len(ours) == len(theirs) else {}
        for each in body:
            number, line = each.lines[0]
            if block is not None:
                self._starts[number, len(line) - len(line.lstrip()) + 1] = block
            arms: list[Block | None] = [NEVER if each.is_check else None] * 2
            if (loop := self._loops.get(number)) is not None:
                arms = [own := loop.regions[0].block]
                number, line = next(pair for pair in reversed(each.lines) if ";" in pair[1])
                self._steps[number] = line.rindex(";") + 1, own
            elif (branch := branches.get(id(each))) is not None:
                arms = [region.first_block or NEVER for region in branch.regions]
            for inner, arm in zip(each.arms, arms, strict=False):
                self._match(inner, arm)

    def block_at(self, place: tuple[int, int]) -> Block | None:
        """The one that runs as often as the statement at this line and column."""
        line, column = place
        if line in self._steps and column > self._steps[line][0]:
            return self._steps[line][1]
        return self._starts.get(place)
