"""Imports each vector function of emitted Ascend C, and puts it in the place that it came from."""

from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
from ascendc_harness import case_of
from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType
from xdsl.rewriter import InsertPoint, Rewriter

from support import bits, ops_named
from xasc.dialects.asc import chip_of
from xasc.frontend.ascendc import SourceFile
from xasc.frontend.mlir import entry_function, verify
from xasc.interpreter.engine import Engine
from xasc.lowering.ascendc import ascend_c
from xasc.lowering.ascendc_vector import VectorWriter


def _emit(module):
    """The text, and the op, name and arguments of each vector function in the writer's own copy."""
    calls, write = [], VectorWriter.write

    def recorded(writer, name):
        text, parameters = write(writer, name)
        calls.append((writer.root, name, [each.value for each in parameters]))
        return text, parameters

    with patch.object(VectorWriter, "write", recorded):
        return ascend_c(module), calls


def reimported(module, folder, edit=str):
    text, calls = _emit(module)
    (folder / "kernel.asc").write_text(edit(text))
    source = SourceFile(folder / "kernel.asc")
    assert len(source.functions) == len(calls) == len(ops_named(module, "asc.vf"))
    copy = calls[0][0].get_toplevel_object() if calls else module
    for vf, name, values in calls:
        block = entry_function(source.import_function(name)).body.block
        for argument, value in zip(block.args, values, strict=True):
            if value.type == IndexType():  # As the call narrows it.
                Rewriter.insert_op(
                    cast := arith.IndexCastOp(value, argument.type), InsertPoint.before(vf)
                )
                value = cast.result
            argument.replace_all_uses_with(value)
        block.erase_op(block.last_op)
        Rewriter.inline_block(block, InsertPoint.before(vf))
        Rewriter.erase_op(vf)
    verify(copy)
    return copy


def assert_same_run(module, other, arguments, shapes=None):
    _assert_same_runs(module, other, [(arguments, shapes)])


def _assert_same_runs(module, other, cases):
    engines = [Engine(entry_function(each)) for each in (module, other)]
    for case in cases:
        _assert_same_outputs(*(engine.run(*case) for engine in engines))


def _assert_same_outputs(before, after):
    """Every output has the same bits, and is undefined in the same places."""
    assert before.faults == [], before.faults
    assert after.faults == [], after.faults
    for name, output in before.outputs.items():
        got, defined = after.outputs[name], ~output.undefined
        np.testing.assert_array_equal(got.undefined, output.undefined, name)
        np.testing.assert_array_equal(bits(got.values[defined]), bits(output.values[defined]), name)


def assert_round_trips(module, sweep=(), shapes=()):
    """For a generated program, at the first and the last point of its sweep."""
    if not chip_of(module).has_registers:  # The importer reads only code on registers.
        return
    with TemporaryDirectory() as folder:
        other = reimported(module, Path(folder))
    first, last = ({name: list(v)[end] for name, v in dict(sweep).items()} for end in (0, -1))
    points = [first] if first == last else [first, last]
    _assert_same_runs(module, other, (case_of(module, None, each, shapes) for each in points))


def assert_round_trip(module, case, folder, edit=str):
    assert_same_run(module, reimported(module, folder, edit), *case)
