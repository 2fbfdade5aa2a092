"""The shape of a program: functions, loops, reductions, and what is defined where."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, TypeVar, cast

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import AnyFloat
from xdsl.ir import Block, Operation, SSAValue

from ..dialects import asc, ascm, ascv, sve
from ..dialects.asc import QueuedOperation, VectorFunctionOp

OpT = TypeVar("OpT", bound=Operation)
Loop: TypeAlias = scf.ForOp | ascv.LoopOp
ReductionKind: TypeAlias = Literal["sum", "max", "min"]

_REDUCTION_KINDS: dict[type[Operation], ReductionKind] = {
    ascv.AddOp: "sum",
    ascv.MulAddDstOp: "sum",
    ascv.MaxOp: "max",
    ascv.MinOp: "min",
}


def all_ops(root: Operation) -> list[Operation]:
    """As `root.walk()` gives them, but without its three generators for each level of nesting."""
    found = [root]
    for block in blocks_of(root):
        for op in block.ops:
            found += all_ops(op) if op.regions else (op,)
    return found


def ops_in(root: Operation, *kinds: type[OpT]) -> list[OpT]:
    """Those of `all_ops` that are of any of the kinds."""
    ops = all_ops(root)
    # Ops have abstract classes, which are slow to test for.
    wanted = {each for each in set(map(type, ops)) if issubclass(each, kinds)}
    return cast(list[OpT], [op for op in ops if type(op) in wanted])


def outermost_in(root: Operation, kind: type[OpT]) -> list[OpT]:
    """The ops of a kind with regions that no other holds; `root`, if it is one."""
    if isinstance(root, kind):
        return [root]
    nested = (op for block in blocks_of(root) for op in block.ops if op.regions)
    return [found for op in nested for found in outermost_in(op, kind)]


def functions_in(root: Operation) -> list[func.FuncOp]:
    """The functions with structured control flow: the only ones that passes and lint read."""
    return [op for op in outermost_in(root, func.FuncOp) if len(op.body.blocks) == 1]


def vector_functions_in(root: Operation) -> list[VectorFunctionOp]:
    return outermost_in(root, VectorFunctionOp)


def loops_in(root: Operation) -> list[Loop]:
    """The loops below `root`, outer ones first."""
    return [op for op in ops_in(root, scf.ForOp, ascv.LoopOp) if op is not root]


def innermost_loops_in(root: Operation) -> list[Loop]:
    return [loop for loop in loops_in(root) if not loops_in(loop)]


def accesses_in(root: Operation) -> list[ascv.AccessOperation]:
    return ops_in(root, ascv.AccessOperation)


def instructions_in(root: Operation) -> list[ascm.Instruction]:
    return ops_in(root, ascm.Instruction)


def blocks_of(op: Operation) -> list[Block]:
    return [block for region in op.regions for block in region.blocks]


def ancestors(op: Operation) -> Iterator[Operation]:
    while (parent := op.parent_op()) is not None:
        yield (op := parent)


def ops_after(op: Operation) -> Iterator[Operation]:
    """Those that follow it in its block."""
    while op.next_op is not None:
        yield (op := op.next_op)


def launch_around(op: Operation) -> asc.LaunchOp | None:
    return next((each for each in ancestors(op) if isinstance(each, asc.LaunchOp)), None)


def function_around(op: Operation) -> func.FuncOp:
    return next(each for each in ancestors(op) if isinstance(each, func.FuncOp))


def is_called(function: func.FuncOp) -> bool:
    calls = ops_in([function, *ancestors(function)][-1], func.CallOp)
    return any(call.callee.string_value() == function.sym_name.data for call in calls)


def enclosing_vector_loops(op: Operation) -> list[Loop]:
    """The loops around `op` within its vector function, innermost first."""
    loops: list[Loop] = []
    for parent in ancestors(op):
        if isinstance(parent, VectorFunctionOp):
            return loops
        if isinstance(parent, Loop):
            loops.append(parent)
    return []


def counter_of(loop: Loop) -> SSAValue:
    return loop.body.block.args[0]


def carried_by(loop: Loop) -> Sequence[SSAValue]:
    return loop.body.block.args[1:]


def terminator_of(block: Block) -> Operation:
    assert block.last_op is not None
    return block.last_op


def body_ops(loop: Loop) -> list[Operation]:
    return list(loop.body.block.ops)[:-1]


def defining_block(value: SSAValue) -> Block:
    block = value.owner if isinstance(value.owner, Block) else value.owner.parent
    assert block is not None
    return block


def is_defined_in(leaf: object, op: Operation) -> bool:
    """Whether `leaf` is a value from one of the regions of `op`."""
    return isinstance(leaf, SSAValue) and op.is_ancestor(defining_block(leaf))  # pyright: ignore[reportUnknownArgumentType]


def dominates(value: SSAValue, op: Operation) -> bool:
    """Whether `op` may use `value`."""
    block = defining_block(value)
    beside = next((each for each in (op, *ancestors(op)) if each.parent is block), None)
    if beside is None or isinstance(value.owner, Block):
        return beside is not None
    while (beside := beside.prev_op) is not None:
        if beside is value.owner:
            return True
    return False


def enables_every_lane(mask: SSAValue, lane_bytes: int) -> bool:
    maker = mask.owner
    return (
        isinstance(maker, ascv.CreateMaskOp)
        and maker.active_lanes == maker.lanes
        and maker.lane_bytes <= lane_bytes
    )


@dataclass(frozen=True)
class Reduction:
    """A carried register that is only ever folded with other values, by one kind of op."""

    kind: ReductionKind
    steps: tuple[ascv.LanewiseOperation, ...]
    """The folding ops in order, those of inner loops included."""
    accumulators: frozenset[SSAValue]

    def operands_folded_by(self, step: Operation) -> list[SSAValue]:
        return [value for value in step.operands[:-1] if value not in self.accumulators]

    @property
    def mask(self) -> SSAValue:
        return self.steps[0].operands[-1]

    @property
    def is_masked(self) -> bool:
        return not enables_every_lane(self.mask, self.steps[0].register.lane_bytes)

    @property
    def may_be_reordered(self) -> bool:
        is_float = isinstance(self.steps[0].register.element, AnyFloat)
        marked = all("reassoc" in step.properties for step in self.steps)
        return self.kind != "sum" or marked or not is_float


def reduction_of(loop: Loop, position: int) -> Reduction | None:
    """The reduction that the loop carries at `position`, if all its steps share one mask that
    does not change in the loop."""
    value, block = carried_by(loop)[position], loop.body.block
    steps: list[ascv.LanewiseOperation] = []
    accumulators = {value}
    while (use := value.get_unique_use()) is not None and use.operation.parent is block:
        user = use.operation
        if user is block.last_op:
            kinds: set[ReductionKind] = {_REDUCTION_KINDS[type(step)] for step in steps}
            if use.index != position or len(kinds) != 1:
                return None
            found = Reduction(kinds.pop(), tuple(steps), frozenset(accumulators))
            lane_bytes = steps[0].register.lane_bytes
            masks = {step.operands[-1] for step in steps}
            if all(enables_every_lane(mask, lane_bytes) for mask in masks):
                return found
            return found if len(masks) == 1 and not is_defined_in(found.mask, loop) else None
        if isinstance(user, Loop):
            inner_position = use.index - (len(user.operands) - len(user.results))
            if (inner := reduction_of(user, inner_position)) is None:
                return None
            steps += inner.steps
            accumulators |= inner.accumulators
            value = user.results[inner_position]
        elif isinstance(user, ascv.LanewiseOperation) and type(user) in _REDUCTION_KINDS:
            if isinstance(user, ascv.MulAddDstOp) and use.index != 0:
                return None
            steps.append(user)
            value = user.results[0]
        else:
            return None
        accumulators.add(value)
    return None


def reductions_of(loop: Loop) -> list[Reduction | None]:
    return [reduction_of(loop, position) for position in range(len(loop.results))]


def columns_per_trip(loop: Loop) -> int:
    """The most loads that one trip makes from one buffer: how far the loop is unrolled already."""
    buffers = [op.buffer for op in accesses_in(loop) if not op.is_store]
    return max(map(buffers.count, set(buffers)), default=0)


def is_coarse(op: Operation) -> bool:
    """Whether it holds whole copies, products or vector functions."""
    return any(isinstance(each, QueuedOperation | VectorFunctionOp) for each in op.walk())


def threads_around(op: Operation) -> Operation | None:
    """The outermost loop around it whose trips OpenMP's threads share."""
    return next((x for x in list(ancestors(op))[::-1] if sve.THREADS_ATTR in x.attributes), None)
