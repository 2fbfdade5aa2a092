"""A function with no launch: a device function on tensors, and an entry that feeds it from GM."""

from xdsl.ir import SSAValue

from ..analysis.conflicts import uses_of
from ..dialects import asc
from ..dialects.diagnostics import InputError
from ..dialects.memory import SCRATCH_ATTR, argument_attr, name_of
from .ascendc_kernel import POSITIONS, Entry, KernelWriter
from .ascendc_source import Program
from .c_code import Line


def is_written(program: Program, buffer: SSAValue) -> bool:
    """Whether the caller gets something back in this argument."""
    uses = (use for op in program.function.walk() for use in uses_of(op))
    writes = any(use.writes and use.buffer is buffer for use in uses)
    return writes and argument_attr(buffer, SCRATCH_ATTR) is None


def _write_body(program: Program) -> Entry:
    function = program.function
    writer = KernelWriter(program, function)
    writer.parameters.add_signature("__gm__ ")
    for argument in (each for each in function.args if each in program.placements):
        writer.take_tensor(argument)
    writer.write_block(function.body.block)
    if program.end.operands:
        message = (
            "can't write this return as Ascend C: a kernel gives its results in buffer arguments"
        )
        raise InputError(program.end, message)
    name = program.file.variables.new_global(f"{program.name.rstrip('_')}_body")
    return writer.finish("__aicore__ inline", name)


def write_one_core(program: Program) -> Entry:
    """Only the cube core can read L1, so it hands results there back through UB."""
    body, function = _write_body(program), program.function
    writer = KernelWriter(program, function)
    writer.prologue.append(Line("InitSocState();"))
    writer.parameters.add_signature("__gm__ ")
    staged = [each for each in function.args if each in program.placements and each in body.takes]
    outside = {each: writer.tensor(each)[0] for each in staged}
    inside = {each: writer.declare_tensor(program.placements[each]) for each in staged}
    counts = {each: program.placements[each].size_bytes // inside[each][2] for each in staged}
    in_l1 = [each for each in staged if program.placements[each].space == "l1"]
    relays = {each: writer.variables.new(f"{name_of(each)}_relay") for each in in_l1}
    for each, relay in relays.items():
        if program.placements[each].size_bytes > asc.chip_of(function).spaces["ub"].usable_bytes:
            raise InputError(function, f"can't write an entry: %{name_of(each)} is larger than UB")
        place = f"TPosition::{POSITIONS['ub']}, 0, {counts[each]}"
        writer.line(f"LocalTensor<{inside[each][1]}> {relay}({place});")

    def run() -> None:
        in_ub = [each for each in staged if each not in in_l1]
        writer.start_core(is_cube=False)
        for each in in_ub:
            writer.line(f"DataCopy({inside[each][0]}, {outside[each]}, {counts[each]});")
        tensors = {each: own[0] for each, own in inside.items()}
        given = (tensors.get(key) or writer.parameters.found[key][1] for key in body.takes)  # pyright: ignore[reportArgumentType]
        barrier = ["PipeBarrier<PIPE_ALL>();"] * bool(staged)
        for text in (*barrier, f"{body.name}({', '.join(given)});", *barrier):
            writer.line(text)
        for each in (each for each in in_ub if is_written(program, each)):
            writer.line(f"DataCopy({outside[each]}, {inside[each][0]}, {counts[each]});")
        for each, relay in relays.items():
            writer.line("CrossCoreSetFlag<4, PIPE_MTE3>(0);")
            writer.line("CrossCoreWaitFlag<4, PIPE_MTE3>(0);")
            writer.line(f"DataCopy({outside[each]}, {relay}, {counts[each]});")

    if in_l1:
        with writer.braces("if ASCEND_IS_AIV"), writer.braces("if (GetSubBlockIdx() == 0)"):
            run()
        with writer.braces("if ASCEND_IS_AIC"):
            for each, relay in relays.items():
                writer.line("CrossCoreWaitFlag<4, PIPE_MTE1>(0);")
                writer.line(f"DataCopyL1ToUB({relay}, {inside[each][0]}, {counts[each]});")
                writer.line("CrossCoreSetFlag<4, PIPE_MTE1>(0);")
    else:
        run()
    writer.end_core()
    name = program.file.variables.new_global(f"{program.name.rstrip('_')}_kernel")
    return writer.finish(f"__global__ {'__mix__(1, 2)' if in_l1 else '__vector__'}", name)
