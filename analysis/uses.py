"""How often each formula is used, which tells whether two ops may become one instruction."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from .formulas import Formula, in_order


class Uses:
    def __init__(self, roots: Sequence[Formula]):
        self._roots, operands = roots, (each for f in in_order(roots) for each in f.operands)
        self._counts = Counter([*roots, *operands])

    def is_single(self, formula: Formula) -> bool:
        return self._counts[formula] == 1

    def is_spare(self, part: Formula, whole: Formula) -> bool:
        """Whether nothing else needs its register, in this trip or a later one."""
        is_as_frequent = part.recurs or part.loops == whole.loops
        return self.is_single(part) and not part.is_uniform and is_as_frequent

    def rewritten(self, choose: Callable[[Formula], Formula | None]) -> list[Formula]:
        """The roots, from the leaves up. Each new formula inherits the count of the old."""
        new: dict[Formula, Formula] = {}
        for old in in_order(self._roots):
            moved = replace(old, operands=tuple(new[each] for each in old.operands))
            new[old] = choose(moved) or moved
            self._counts[new[old]] = self._counts[old]
        return [new[root] for root in self._roots]
