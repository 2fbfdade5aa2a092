"""The softmax step's ops for `xdsl.interpreter.Interpreter`, as a baseline.

It uses xasc's own NumPy semantics, on unboxed integers and with no masks, bounds or sanitizer, so
what it adds to them is only xDSL's dispatch.
"""

import operator

import numpy as np
from xdsl.dialects import arith, func
from xdsl.interpreter import (
    Interpreter,
    InterpreterFunctions,
    ReturnedValues,
    impl,
    impl_terminator,
    register_impls,
)

from xasc.dialects import asc, ascv
from xasc.interpreter import vector_semantics as semantics
from xasc.interpreter.numerics import narrow


def _loop(interpreter, op, trips, *carried):
    for counter in range(trips):
        carried = interpreter.run_ssacfg_region(op.body, (counter, *carried))
    return carried


def _vector_function(interpreter, op):
    for inner in op.body.block.ops:
        results = interpreter.run_op(inner, interpreter.get_values(inner.operands))
        interpreter.set_values(zip(inner.results, results, strict=True))
    return ()


def _constant(_, op):
    value = op.value.value.data
    return (value if isinstance(value, int) else np.float32(value),)


def _store(memory, value, offset, _):
    memory[offset : offset + 256] = value.view(np.uint8)


def _store_blocks(memory, value, offset, stride, _):
    blocks = np.ascontiguousarray(value).view(np.uint8).reshape(8, 32)
    memory.reshape(-1, 32)[offset // 32 :: stride][:8] = blocks


def _data_copy(source, destination, start, to, bursts, length, source_gap, destination_gap):
    for burst in range(bursts):
        read = start + 32 * burst * (length + source_gap)
        write = to + 32 * burst * (length + destination_gap)
        destination[write : write + 32 * length] = source[read : read + 32 * length]


def _result(function):
    return lambda _, op, *operands: (function(*operands),)


def _effect(function):
    return lambda _, op, *operands: function(*operands) or ()


def _lanewise(function):
    return lambda _, op, *operands: (function(*operands[:-1]),)


_RUN = {
    arith.ConstantOp: _constant,
    arith.AddiOp: _result(operator.add),
    arith.SubiOp: _result(operator.sub),
    arith.MuliOp: _result(operator.mul),
    arith.DivUIOp: _result(operator.floordiv),
    arith.FloorDivSIOp: _result(operator.floordiv),
    arith.MinSIOp: _result(min),
    asc.AssumeOp: _effect(lambda _: None),
    asc.BarrierOp: _effect(lambda: None),
    asc.SetFlagOp: _effect(lambda _: None),
    asc.WaitFlagOp: _effect(lambda _: None),
    asc.AllocOp: lambda _, op: (np.zeros(op.buffer.type.get_shape(), np.uint8),),
    asc.VectorFunctionOp: _vector_function,
    asc.DataCopyOp: _effect(_data_copy),
    ascv.LoopOp: _loop,
    ascv.CreateMaskOp: _result(lambda: None),
    ascv.DuplicateOp: _result(lambda value: np.full(64, value)),
    ascv.LoadAlignOp: _result(lambda memory, at: memory[at : at + 256].view(np.float32).copy()),
    ascv.StoreAlignOp: _effect(_store),
    ascv.StoreBlocksOp: _effect(_store_blocks),
    ascv.CastOp: _lanewise(lambda x: semantics.spread(narrow(x, np.dtype("f2"), "round", True), 2)),
    ascv.DeinterleaveOp: lambda _, op, a, b: semantics.deinterleave(a, b),
    **{op: _lanewise(function) for op, function in semantics.LANEWISE.items()},
}


def interpreter_for(module):
    def method(run):
        return lambda _, interpreter, op, operands: run(interpreter, op, *operands)

    methods = {op.name: impl(op)(method(run)) for op, run in _RUN.items()}
    for op in (ascv.YieldOp, func.ReturnOp):
        methods[op.name] = impl_terminator(op)(lambda *call: (ReturnedValues(call[-1]), ()))
    interpreter = Interpreter(module)
    functions = register_impls(type("Functions", (InterpreterFunctions,), methods))
    interpreter.register_implementations(functions())
    return interpreter
