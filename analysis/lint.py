"""What would make a kernel slow or crash on the chip, found without running it."""

from collections.abc import Iterator

from xdsl.dialects import func, scf
from xdsl.ir import Operation

from ..dialects import asc, ascv
from ..dialects.diagnostics import Diagnostic
from ..dialects.memory import name_of
from ..targets.chips import BLOCK_BYTES
from .addressing import Address, address_of
from .banks import pitched_conflict_cycles, strided_conflict_cycles
from .buffers import is_private, place_buffers
from .hardware_loops import breaches
from .indices import Indices
from .lanes import Ramp
from .memory_lint import alignment_rule, memory_rules
from .registers import Pressure
from .repeat_lint import repeat_rules
from .structure import (
    accesses_in,
    enclosing_vector_loops,
    functions_in,
    loops_in,
    vector_functions_in,
)


def _loop_rules(indices: Indices, vf: asc.VectorFunctionOp) -> Iterator[Diagnostic]:
    for loop in loops_in(vf):
        for breach in breaches(indices, loop):
            if breach.rule == "loop-scalar-float":
                message = f"{breach.cause}, which a vector function can't do; {breach.remedy}"
                yield Diagnostic.at(breach.op, "error", breach.rule, message)
            else:
                message = f"not a Hardware Loop: {breach.cause}; {breach.remedy}"
                yield Diagnostic.at(breach.op, "warning", breach.rule, message)
    for op in vf.walk():
        if isinstance(op, scf.WhileOp) and not enclosing_vector_loops(op):
            message = "not a Hardware Loop: scf.while has no trip count; write an scf.for"
            yield Diagnostic.at(op, "warning", "loop-while", message)


def _pressure(vf: asc.VectorFunctionOp) -> Iterator[Diagnostic]:
    chip = asc.chip_of(vf)
    for kind, name, limit, remedy in (
        (ascv.RegisterType, "register", chip.vector_registers, "lower ways=, or split the loop"),
        (ascv.MaskType, "mask", chip.mask_registers, "make each mask just before its use"),
    ):
        at, live = Pressure(vf, kind).peak()
        if live > limit:
            message = f"{live} {name}s are live here and the chip has {limit}, so some spill"
            yield Diagnostic.at(at, "warning", f"{name}-pressure", f"{message}; {remedy}")
    for kind, name in ((ascv.LoadStreamType, "load"), (ascv.StoreStreamType, "store")):
        at, live = Pressure(vf, kind).peak()
        if live > ascv.MAX_LIVE_STREAMS:
            message = (
                f"{live} {name} streams are live here, and with more than {ascv.MAX_LIVE_STREAMS} "
                "the vendor's compiler stops; finish one before starting the next"
            )
            yield Diagnostic.at(at, "error", "stream-pressure", message)


def _element_conflicts(op: ascv.AccessOperation, lanes: Ramp) -> Iterator[Diagnostic]:
    """Only conflicts that padding by whole blocks would lessen."""
    step = lanes.step.constant
    if step is None or lanes.repeats > 1 or step % BLOCK_BYTES:
        return
    lost, least = (pitched_conflict_cycles(op, each) for each in (step, step | BLOCK_BYTES))
    if lost > least and step:
        remedy = (
            "run asc-pad-layout" if is_private(op.buffer) else "pad it to an odd count of blocks"
        )
        message = (
            f"a pitch of {step:,} B costs this access to %{name_of(op.buffer)} {lost - least} more "
            f"cycles than {step + BLOCK_BYTES:,} B would; {remedy}"
        )
        yield Diagnostic.at(op, "warning", "bank-conflict", message)


def _access_rules(indices: Indices, op: ascv.AccessOperation) -> Iterator[Diagnostic]:
    address = address_of(indices, op)
    if not isinstance(address, Address):
        message = f"no instruction makes this access: {address}; change the layout or the lane axis"
        yield Diagnostic.at(op, "error", "access-shape", message)
        return
    yield from alignment_rule(indices, op, op.buffer, address.offset_bytes, op.alignment_bytes)
    if address.lanes is not None:
        yield from _element_conflicts(op, address.lanes)
    if address.stride_blocks == 1:
        return

    banks = asc.chip_of(op).ub_banks.banks
    for stride in range(banks):
        # Conflicts repeat with the number of banks, and a stride of 0 merges its reads.
        if not (lost := strided_conflict_cycles(op, stride + banks)):
            continue
        points = indices.solver.equal(address.stride_blocks % banks, stride, indices.context(op))
        if not indices.solver.at_most(
            int(not op.is_store), address.stride_blocks, points
        ).is_empty():
            known = address.stride_blocks.constant
            which = f"block stride {known}" if known is not None else "a run-time block stride"
            remedy = "run asc-pad-layout" if is_private(op.buffer) else "pad the stride to be odd"
            message = (
                f"{which} {'makes' if known is not None else 'can make'} this access to "
                f"%{name_of(op.buffer)} take {lost + 1} cycles in place of 1; {remedy}"
            )
            yield Diagnostic.at(op, "warning", "bank-conflict", message)
            return


def _function_rules(function: func.FuncOp) -> Iterator[Diagnostic]:
    indices, placements = Indices(function), place_buffers(function)
    yield from memory_rules(indices)
    for vf in vector_functions_in(function):
        if not asc.chip_of(vf).has_registers:
            yield from repeat_rules(indices, placements, vf)
            continue
        yield from _loop_rules(indices, vf)
        yield from _pressure(vf)
        for access in accesses_in(vf):
            yield from _access_rules(indices, access)


def lint_functions(root: Operation) -> list[Diagnostic]:
    return [found for function in functions_in(root) for found in _function_rules(function)]
