"""Runs emitted Ascend C on the host, against headers that only print each call."""

import atexit
import re
import shutil
import subprocess
import tempfile
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from support import ROOT
from xasc.api.inputs import Inputs
from xasc.api.oracle import Oracle
from xasc.dialects import asc, ascm
from xasc.dialects.memory import space_of
from xasc.frontend.mlir import entry_function
from xasc.interpreter.engine import Engine
from xasc.interpreter.translate import Translator
from xasc.lowering.ascendc import ascend_c

HAS_COMPILER = bool(shutil.which("g++"))
needs_compiler = pytest.mark.skipif(not HAS_COMPILER, reason="needs g++")
CORES = {"__vector__": "false, 1", "__cube__": "true, 0", "__mix__(1, 2)": "true, 2"}
TRACED = (
    asc.QueuedOperation
    | asc.SignalOperation
    | asc.PipeBarrierOp
    | asc.VectorFunctionOp
    | ascm.Instruction
)


def case_of(module, oracle=None, params=(), shapes=()):
    """The arguments and shapes that a check would run."""
    engine, inputs = (
        Engine(entry_function(module)),
        Inputs(oracle and Oracle(oracle), {}, dict(shapes), 0),
    )
    shapes = inputs.shapes_for(engine, dict(params))
    values = inputs.values_for(engine, dict(params), shapes)
    return {k: v for k, v in values.items() if k in engine.signature.names}, shapes


def for_the_host(text):
    """Plain C++, without the vector functions."""
    for kind, name in re.findall(r"__global__ (__\w+__(?:\(1, 2\))?) void (\w+)", text):
        launch = rf"Launch(\1, {CORES[kind]}, [&] {{ (void)\2; {name}(\3); }});"
        text = re.sub(rf"(?s)\b{name}<<<([^;]*?),\s+0,\s+(\w+)>>>\((.*?)\);", launch, text)
    text = re.sub(r"(?ms)^__simd_vf__ inline void (\w+)\(.*?^}", r"constexpr int \1 = 0;", text)
    return re.sub(r"HardEvent::\w+", "0", re.sub(r"static constexpr Reg::[^;]*;", "", text))


@cache
def _precompiled(includes):
    """The standard headers take most of a build. The folder lasts as long as the process."""
    folder = tempfile.mkdtemp(prefix="xasc-")
    atexit.register(shutil.rmtree, folder)
    (header := Path(folder, "standard.h")).write_text("\n".join(includes))
    subprocess.run(["g++", "-std=c++20", header], check=True)
    return header


def build(text, folder):
    (folder / "kernel.cpp").write_text(for_the_host(text))
    flags = ["-std=c++20", "-Wall", "-Wextra", "-Werror", f"-I{ROOT / 'tests/tracing_headers'}"]
    flags += [f"-D__NPU_ARCH__={arch}" for arch in re.findall(r"--npu-arch=dav-(\d+)", text)]
    if includes := tuple(re.findall(r"(?m)^#include <.*>", text)):
        flags += ["-include", _precompiled(includes)]
    built = subprocess.run(
        ["g++", *flags, "kernel.cpp"], cwd=folder, capture_output=True, text=True
    )
    assert built.returncode == 0, built.stderr


def run_program(folder, *numbers):
    return subprocess.run(
        ["./a.out", *map(str, numbers)], cwd=folder, capture_output=True, text=True
    )


def _numbers(op, operands):
    """Those that the headers print. An offset on the chip is an address there."""
    if not isinstance(op, asc.QueuedOperation):
        return operands if isinstance(op, asc.SignalOperation) else ()
    count = 3 if isinstance(op, asc.MmadOp) else 1 if isinstance(op, asc.FillOp) else 2
    places = [
        offset + buffer.start_bytes * (space_of(value) != "gm")
        for value, buffer, offset in zip(
            op.operands, operands[:count], operands[count:], strict=False
        )
    ]
    if isinstance(op, asc.MmadOp):
        goes_on = op.accumulate is not None and operands[op.operands.index(op.accumulate)]
        return *places, *operands[6:9], goes_on
    return *places, *operands[2 * count : 8 if isinstance(op, asc.DataCopyPadOp) else None]


def _repeat_calls(op, operands):
    """The addresses, then the mask and repeats or the count, then the strides by operand."""
    value = dict(zip(op.operands, operands, strict=True))
    places = [value[each.buffer].start_bytes + value[each.offset_bytes] for each in op.places]
    if isinstance(op, ascm.RampOp):
        yield from [("set_flag", 7), ("wait_flag", 7)] * 2
        done, width = 32 // op.element.size, op.element.size
        while done < (count := value[op.count]):
            yield "Adds", places[0] + done * width, places[0], min(done, count - done)
            yield ("pipe_barrier",)
            done *= 2
        return
    strides = [stride for each in op.places for stride in (each.block_stride, each.repeat_stride)]
    rest = [op.count, op.mask, *op.mask_bits, op.repeats, *strides]
    yield op.CALL, *places, *(value[each] for each in rest if each is not None)


def _calls(op, operands):
    if isinstance(op, ascm.Instruction):
        return _repeat_calls(op, operands)
    if isinstance(op, asc.VectorFunctionOp) and not asc.chip_of(op).has_registers:
        return [("pipe_barrier",)]
    return [(op.name.removeprefix("asc."), *_numbers(op, operands))]


def interpreted_calls(module, arguments, shapes):
    # A run that meets a race starts again, on another machine.
    calls, translate = defaultdict(Counter), Translator.instruction

    def traced(translator, op):
        def run(machine, *operands):
            core = "cube" if asc.is_on_cube(op) else "vector"
            for name, *numbers in _calls(op, operands):
                calls[machine][" ".join([core, name, *(str(int(n)) for n in numbers)])] += 1
            return instruction(machine, *operands)

        instruction = translate(translator, op)
        is_for_all = isinstance(op, asc.PipeBarrierOp) and op.pipe.data == "all"
        return run if isinstance(op, TRACED) and not is_for_all else instruction

    with patch.object(Translator, "instruction", traced):
        run = Engine(entry_function(module)).run(arguments, shapes)
    assert run.faults == []
    return [Counter(), *calls.values()][-1], run


def assert_same_calls(module, case, folder, text=None):
    """The program makes the calls that the interpreter makes, with the same numbers."""
    text, (arguments, shapes) = text or ascend_c(module, main=True), case
    build(text, folder)
    expected, run = interpreted_calls(module, arguments, shapes)
    numbers = {name.rstrip("_"): value for name, value in arguments.items()}
    for name, output in run.outputs.items():
        numbers |= {f"{name}_dim{axis}": n for axis, n in enumerate(output.values.shape)}
        name = f"arg{name}" if name.isdigit() else name
        data = np.ascontiguousarray(output.values).tobytes()
        size = output.buffer.size_bytes if output.buffer else len(data)
        (folder / f"{name}.bin").write_bytes(data.ljust(size, b"\0"))
    wanted = re.search(r"usage: %s(.*)\\n", text)[1].split()
    done = run_program(folder, *(numbers[name.rstrip("_")] for name in wanted))
    assert done.returncode == 0, done.stderr
    got = Counter(done.stdout.splitlines())
    if not any(isinstance(op, asc.LaunchOp) for op in module.walk()):
        got = Counter({call: n for call, n in got.items() if "cross_flag" not in call})
    assert got == expected, f"the calls differ: {got - expected} for {expected - got}"
    return got
