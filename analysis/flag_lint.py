"""Flags that can't work on any path: an id that the chip lacks, or a wait that no set reaches."""

from xdsl.dialects import func
from xdsl.ir import Operation

from ..dialects import asc
from ..dialects.diagnostics import Diagnostic, Position
from ..targets.chips import CROSS_FLAG_IDS, SCALAR_PIPE, SECOND_CORE_FLAG_OFFSET
from .indices import Indices
from .structure import ancestors, is_called
from .task_graph import Scope

_Flag = tuple[str, int, int]
"""Its direction, its id, and the vector core that it concerns."""


def _is_single(op: asc.SignalOperation) -> bool:
    return isinstance(op, asc.CrossFlagOperation) and op.single is not None


def _id_count(op: asc.SignalOperation) -> int:
    return asc.chip_of(op).flag_ids if isinstance(op, asc.FlagOperation) else CROSS_FLAG_IDS


def _direction(op: asc.SignalOperation) -> str:
    is_beside = asc.is_beside_cube(op)
    if isinstance(op, asc.FlagOperation):
        return "{} -> {}".format(*op.pipes) + " of the vector cores" * is_beside
    is_to_cube = is_beside == op.IS_SET
    return (
        "from the vector cores to the cube" if is_to_cube else "from the cube to the vector cores"
    )


def _flags(indices: Indices, op: asc.SignalOperation) -> set[_Flag]:
    """All that `op` may name."""
    least, most = indices.bounds(indices.expr(op.id), op)
    step = SECOND_CORE_FLAG_OFFSET * (_is_single(op) and asc.is_on_cube(op))
    direction = _direction(op)
    return {
        (direction, id_, core)
        for id_ in range(_id_count(op))
        for core in (0, 1)
        if (least is None or least <= id_ + core * step)
        and (most is None or id_ + core * step <= most)
    }


def _out_of_range(indices: Indices, op: asc.SignalOperation) -> Diagnostic:
    known, is_cross = indices.expr(op.id).constant, isinstance(op, asc.CrossFlagOperation)
    message = (
        f"the id is {'out of range' if known is None else known}, and flags "
        f"{'between cores ' * is_cross}have ids 0..{_id_count(op) - 1}"
    )
    if _is_single(op) and asc.is_on_cube(op):
        message += f", plus {SECOND_CORE_FLAG_OFFSET} for the second vector core"
    return Diagnostic.at(op, "error", "field-range", message)


def _never_set(
    indices: Indices, wait: asc.SignalOperation, flags: dict[asc.SignalOperation, set[_Flag]]
) -> Diagnostic | None:
    sets = [op for op in flags if op.IS_SET and not flags[op].isdisjoint(flags[wait])]
    cores = {
        core
        for op in sets
        if _is_single(op) == _is_single(wait)
        for *_, core in flags[op] & flags[wait]
    }
    # Within a branch or a loop, it may be that only one of the two vector cores waits.
    if len(cores) > isinstance(wait.parent_op(), asc.VectorCoresOp):
        return None
    known = indices.expr(wait.id).constant
    name = f"{'single ' * _is_single(wait)}flag {'' if known is None else f'{known} '}"
    message = f"this waits forever: {name}{_direction(wait)} is never set"
    if cores:
        message += f" for the {'second' if 0 in cores else 'first'} of them"
    elif sets:
        message += f"; the set on line {Position.of(sets[0]).line} differs in `single`"
    return Diagnostic.at(wait, "error", "deadlock", message)


def _holds_up(wait: asc.CrossFlagOperation, later: Operation) -> bool:
    """Whether every way to `later`, which follows in the text, leads through a wait of its core."""
    if wait.acting_pipe != SCALAR_PIPE or asc.is_beside_cube(wait) != asc.is_beside_cube(later):
        return False
    around = wait.parent_op()
    block = around.parent if isinstance(around, asc.VectorCoresOp) else wait.parent
    return block is not None and block.is_ancestor(later)


def _waits_in_a_ring(flags: dict[asc.SignalOperation, set[_Flag]]) -> dict[Operation, Diagnostic]:
    """The first wait whose sets all stand behind waits that never end."""
    ops = [op for op in flags if isinstance(op, asc.CrossFlagOperation)]
    behind = {
        op: [wait for wait in ops[:position] if not wait.IS_SET and _holds_up(wait, op)]
        for position, op in enumerate(ops)
        if op.IS_SET
    }
    sets = {op: [each for each in behind if flags[each] & flags[op]] for op in ops if not op.IS_SET}
    stuck = [wait for wait in sets if sets[wait]]
    while freed := [w for w in stuck if any({*stuck}.isdisjoint(behind[s]) for s in sets[w])]:
        stuck = [wait for wait in stuck if wait not in freed]
    if not stuck:
        return {}
    first = sets[stuck[0]][0]
    holder = next(wait for wait in behind[first] if wait in stuck)
    message = (
        f"this waits forever: the set on line {Position.of(first).line} stands behind the wait on "
        f"line {Position.of(holder).line}, which stops its whole core; set before waiting"
    )
    return {stuck[0]: Diagnostic.at(stuck[0], "error", "deadlock", message)}


def _scope_of(op: Operation) -> Operation:
    return next(each for each in ancestors(op) if isinstance(each, Scope))


def broken_flags(indices: Indices, scope: Scope) -> dict[Operation, Diagnostic]:
    """By op. Code that is known never to run is left out."""
    kinds = asc.SignalOperation | func.CallOp
    ops = [op for op in scope.walk() if isinstance(op, kinds) and _scope_of(op) is scope]
    flags = {
        op: _flags(indices, op)
        for op in ops
        if isinstance(op, asc.SignalOperation) and not indices.context(op).is_empty()
    }
    # A caller or a callee may set the flags within a core.
    is_open = any(isinstance(op, func.CallOp) for op in ops) or (
        isinstance(scope, func.FuncOp) and is_called(scope)
    )
    found: dict[Operation, Diagnostic] = {}
    for op, named in flags.items():
        if not named:
            found[op] = _out_of_range(indices, op)
        elif op.IS_SET or (is_open and isinstance(op, asc.FlagOperation)):
            continue
        elif finding := _never_set(indices, op, flags):
            found[op] = finding
    return found or _waits_in_a_ring(flags)
