"""Native scalars and structured control flow, which cores and vector functions share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, cast

from xdsl.dialects import arith, cf, scf
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.traits import IsTerminator

from ...dialects import asc, ascv
from ...targets.chips import MAX_HARDWARE_LOOP_TRIPS
from ..loops import MAX_TRIPS
from .assembly import NotCoveredError, Value, like
from .records import State, Window
from .registers import Mask
from .requests import pace
from .scalars import scalar_dtype, scalar_result
from .terms import Code, Int, Term


def _parts(held: Any) -> list[Value]:
    if isinstance(held, Value):
        return [held]
    if isinstance(held, Mask):
        return [held.bits, held.poison or like(held.bits, 0)]
    return [each.value for each in held] if isinstance(held, Window) else list(held)


class Variables:
    """Values of any kind that pass from one block to another."""

    def __init__(self, code: Code, initial: Sequence[Any]):
        self._code, self._kinds = code, list(map(type, initial))
        self._cells = [[code.cell(code.term(part)) for part in _parts(each)] for each in initial]

    def read(self) -> list[Any]:
        values: list[Any] = []
        for kind, cells in zip(self._kinds, self._cells, strict=True):
            parts: list[Any] = [
                cell.value if kind is Window else cell.value.value for cell in cells
            ]
            values.append(parts[0] if kind is Value else kind(*parts))
        return values

    def write(self, values: Sequence[Any]) -> None:
        for held, cells in zip(values, self._cells, strict=True):
            for part, cell in zip(_parts(held), cells, strict=True):
                cell.value = self._code.term(part)


class Flow(ABC):
    """Raises `NotCoveredError` with the name of what it can't translate."""

    def __init__(self, code: Code, counted: list[Block]):
        self.code, self._counted = code, counted
        """`State.BLOCK_RUNS` has a word for each of these."""
        self.values: dict[SSAValue, Any] = {}

    @abstractmethod
    def instruction(self, op: Operation, operands: list[Any]) -> Any:
        """Its result, or a list of them."""

    def write(self, ops: Iterable[Operation]) -> list[Any]:
        """Gives what the terminator yields."""
        for op in ops:
            operands = [self.values[each] for each in op.operands]
            if op.has_trait(IsTerminator):
                return operands
            try:
                results: Any = self._op(op, operands)
            except NotCoveredError as error:
                raise NotCoveredError(str(error) or op.name) from None
            several = cast(list[Any], results) if type(results) is list else [results]
            self.values.update(zip(op.results, several, strict=False))
        return []

    def variables(self, initial: Sequence[Any]) -> Variables:
        return Variables(self.code, initial)

    def count_runs(self, block: Block, runs: Int) -> None:
        self.code.state[State.BLOCK_RUNS][len(self._counted)] += runs
        self._counted.append(block)

    def run_once(self, region: Region, arguments: Sequence[Any] = ()) -> list[Any]:
        if (block := region.first_block) is None:
            return []
        self.count_runs(block, 1)
        self.values.update(zip(block.args, arguments, strict=True))
        return self.write(block.ops)

    def trip(self, loop: Operation) -> list[Any]:
        return self.write(loop.regions[0].block.ops)

    def loop(self, op: Operation, start: Term, step: Int, trips: Term, initial: list[Any]) -> Any:
        code, block = self.code, op.regions[0].block
        self.count_runs(block, trips)
        if is_short := isinstance(op, ascv.LoopOp):
            pace(code, trips * len(block.ops))
        carried = self.variables(initial)
        with code.loop(trips) as trip:
            if not is_short:
                pace(code, len(block.ops))
            counter = (trip * step + start).to(start.value.element).value
            self.values.update(zip(block.args, (counter, *carried.read()), strict=True))
            carried.write(self.trip(op))
        return carried.read()

    def _for(self, op: scf.ForOp, operands: list[Any]) -> list[Any]:
        code = self.code
        start, stop, step = (code.term(code.cast("sext", each, "i64")) for each in operands[:3])
        code.require(step > 0)
        trips = (start < stop).chooses((stop - start - 1) // step + 1, 0)
        code.require(trips.is_within(0, MAX_TRIPS))
        return self.loop(op, code.term(operands[0]), step, trips, operands[3:])

    def _while(self, op: scf.WhileOp, initial: list[Any]) -> list[Any]:
        carried = self.variables(initial)
        with self.code.repeating() as go_on_if:
            pace(self.code, sum(1 for _ in op.walk()))
            condition, *results = self.run_once(op.before_region, carried.read())
            go_on_if(self.code.term(condition))
            carried.write(self.run_once(op.after_region, results))
        return results

    def _if(self, op: scf.IfOp, condition: Value) -> list[Any]:
        with self.code.either(self.code.term(condition)) as otherwise:
            results = self.variables(self.run_once(op.true_region))
            otherwise()
            results.write(self.run_once(op.false_region))
        return results.read()

    def _select(self, condition: Value, a: Any, b: Any) -> list[Any]:
        result = self.variables([b])
        with self.code.when(self.code.term(condition)):
            result.write([a])
        return result.read()

    def _bound(self, op: asc.BoundOp | asc.AssumeOp, value: Value) -> Value:
        if scalar_dtype(op.value).kind != "i":
            raise NotCoveredError
        least, greatest = (int(min(max(each, -(2**63)), 2**63 - 1)) for each in op.limits)
        wide = self.code.term(self.code.cast("sext", value, "i64"))
        self.code.require(wide.is_within(least, greatest))
        return value

    def _op(self, op: Operation, operands: list[Any]) -> Any:
        code = self.code
        match op:
            case ascv.LoopOp():
                trips = code.term(operands[0])
                code.require(trips.is_within(0, MAX_HARDWARE_LOOP_TRIPS))
                return self.loop(op, code.term(0), 1, trips, operands[1:])
            case scf.ForOp():
                return self._for(op, operands)
            case scf.WhileOp():
                return self._while(op, operands)
            case scf.IfOp():
                return self._if(op, *operands)
            case arith.SelectOp() if not isinstance(operands[1], Value):
                return self._select(*operands)
            case asc.BoundOp() | asc.AssumeOp():
                return self._bound(op, *operands)
            case cf.AssertOp():
                return code.guard(*operands)
            case _ if op.dialect_name() in ("arith", "math", "affine") and len(op.results) == 1:
                return scalar_result(code, op, *operands)
            case _:
                return self.instruction(op, operands)
