"""Flags that can't work on any path: an id that the chip lacks, or a wait that nothing sets."""

from xdsl.dialects import func
from xdsl.ir import Operation

from ..dialects import asc
from ..dialects.diagnostics import Diagnostic, Position
from ..targets.chips import CROSS_FLAG_IDS, SECOND_CORE_FLAG_OFFSET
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
    return found
