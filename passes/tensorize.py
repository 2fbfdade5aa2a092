"""From generics on memrefs in global memory to generics on tensors.

A *run* is a stretch of a block in which only such generics touch memory. Within it each buffer is
a series of tensors; it is read at its first use, and written once, after the run.
The arguments of a function are taken not to overlap.
"""

from collections.abc import Container, Hashable, Sequence
from itertools import product

from xdsl.dialects import arith, bufferization, cf, func, memref, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, UnitAttr
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import SymbolTable

from ..analysis.indices import integer_constant
from ..analysis.structure import all_ops, blocks_of
from ..dialects import asc
from ..dialects.linalg_structure import is_permutation
from ..dialects.memory import GLOBAL_MEMORY, function_of, is_buffer, space_of
from ..dialects.stock import is_tensor, shape_of
from .array_builder import ArrayBuilder, shape_source, splat_element

_Views = memref.SubviewOp | memref.CastOp | memref.ExpandShapeOp | memref.CollapseShapeOp
_Allocations = memref.AllocOp | memref.AllocaOp
_BOOKKEEPING = _Views | _Allocations | memref.DimOp | memref.GetGlobalOp | memref.DeallocOp
_COMPUTING = ("arith", "math", "tensor", "linalg", "scf", "affine")


def _touches_memory(op: Operation) -> bool:
    if isinstance(op, _BOOKKEEPING | asc.AssumeOp | asc.BoundOp | cf.AssertOp):
        return False
    return any(
        each.dialect_name() not in _COMPUTING or any(map(is_buffer, each.operands))
        for each in op.walk()
        if not isinstance(each, memref.DimOp)
    )


def _root(buffer: SSAValue) -> Hashable | None:
    """What tells the memory behind `buffer` from other memory; None if it may be any."""
    while isinstance(buffer.owner, _Views):
        buffer = buffer.owner.operands[0]
    if isinstance(buffer.owner, memref.GetGlobalOp):
        return buffer.owner.name_
    return buffer if isinstance(buffer.owner, _Allocations) or function_of(buffer) else None


def _overlap(first: SSAValue, second: SSAValue) -> bool:
    """Whether two different views may share memory."""
    roots = (_root(first), _root(second))
    return first is not second and (None in roots or roots[0] == roots[1])


def _loads(op: GenericOp) -> list[memref.LoadOp]:
    return [each for each in op.body.walk() if isinstance(each, memref.LoadOp)]


def _buffers(op: Operation) -> list[SSAValue]:
    """The buffers that `op` uses, if it is a generic that can do without them."""
    if not isinstance(op, GenericOp) or not all(map(is_buffer, op.operands)):
        return []
    if any(_touches_memory(each) and each not in _loads(op) for each in op.body.ops):
        return []
    buffers = [*op.operands, *(load.memref for load in _loads(op))]
    return buffers if all(space_of(each) == GLOBAL_MEMORY for each in buffers) else []


def _conflicts(op: GenericOp, run: Sequence[GenericOp]) -> bool:
    """Whether `op` and the run reach one buffer through two views, and one of them writes."""
    used = {buffer for each in run for buffer in _buffers(each)}
    written = {buffer for each in run for buffer in each.outputs}
    pairs = (*product(_buffers(op), written), *product(op.outputs, used))
    return any(_overlap(first, second) for first, second in pairs)


def _runs(block: Block, kept: Container[Operation]) -> list[list[GenericOp]]:
    runs: list[list[GenericOp]] = [[]]
    for op in block.ops:
        if isinstance(op, GenericOp) and _buffers(op) and op not in kept:
            if _conflicts(op, runs[-1]):
                runs.append([])
            runs[-1].append(op)
        elif runs[-1] and _touches_memory(op):
            runs.append([])
    return [run for run in runs if run]


def _is_overwritten(op: GenericOp, position: int) -> bool:
    position += len(op.inputs)
    is_unread = op.body.block.args[position].first_use is None
    return is_unread and is_permutation(op.indexing_maps.data[position].data)


def _content_users(buffer: SSAValue) -> list[Operation]:
    users = (use.operation for use in buffer.uses)
    return [op for op in users if not isinstance(op, memref.DimOp | memref.DeallocOp)]


def _is_local(buffer: SSAValue, block: Block) -> bool:
    return isinstance(buffer.owner, _Allocations) and buffer.owner.parent is block


def _is_fresh(buffer: SSAValue, at: Operation) -> bool:
    """Whether nothing can have written `buffer` before `at`."""
    block = at.parent
    assert block is not None
    if not _is_local(buffer, block):
        return False
    users = (block.find_ancestor_op_in_block(op) for op in _content_users(buffer))
    return not any(op is None or op.is_before_in_block(at) for op in users)


def _is_seen_later(buffer: SSAValue, end: Operation) -> bool:
    block = end.parent
    assert block is not None
    if not isinstance(buffer.owner, _Allocations):
        return True
    finished = bufferization.ToTensorOp | bufferization.MaterializeInDestinationOp
    return not all(
        isinstance(op, finished)
        and _is_local(buffer, block)
        and op.parent is block
        and op.is_before_in_block(end)
        for op in _content_users(buffer)
    )


def _first_version(buffer: SSAValue, at: Operation) -> SSAValue:
    build = ArrayBuilder(at)
    if _is_fresh(buffer, at):
        return build.empty_like(buffer)
    if isinstance(getter := buffer.owner, memref.GetGlobalOp):
        symbol = SymbolTable.lookup_symbol(getter, getter.name_)
        named = symbol.properties if symbol is not None else {}
        if "constant" in named and (x := splat_element(named.get("initial_value"))) is not None:
            return build.fill(build.add(arith.ConstantOp(x)), build.empty_like(buffer))
    version = build.add(bufferization.ToTensorOp(buffer, restrict=True))
    version.name_hint = buffer.name_hint
    return version


def _convert(run: Sequence[GenericOp]) -> None:
    versions: dict[SSAValue, SSAValue] = {}
    writers: dict[SSAValue, Operation] = {}
    block, end = run[-1].parent, run[-1].next_op
    assert block is not None
    assert end is not None
    deallocations = [
        op
        for op in block.ops
        if isinstance(op, memref.DeallocOp)
        and run[0].is_before_in_block(op)
        and op.is_before_in_block(end)
    ]

    def version(buffer: SSAValue, at: Operation) -> SSAValue:
        if buffer not in versions:
            versions[buffer] = _first_version(buffer, at)
        return versions[buffer]

    for op in run:
        build, buffers = ArrayBuilder(op), list(op.outputs)
        for load in _loads(op):
            extract = tensor.ExtractOp(version(load.memref, op), load.indices, load.res.type)
            Rewriter.replace_op(load, [], [ArrayBuilder(load).add(extract)])
        inputs = [version(buffer, op) for buffer in op.inputs]
        outputs = [
            build.empty_like(buffer) if _is_overwritten(op, position) else version(buffer, op)
            for position, buffer in enumerate(buffers)
        ]
        twin = GenericOp.create(
            operands=[*inputs, *outputs],
            result_types=[output.type for output in outputs],
            properties=dict(op.properties),
            attributes=dict(op.attributes),
            regions=[Rewriter.move_region_contents_to_new_regions(op.body)],
        )
        build.insert(twin)
        Rewriter.erase_op(op)
        for buffer, result in zip(buffers, twin.results, strict=True):
            versions[buffer], writers[buffer], result.name_hint = result, twin, buffer.name_hint
    for buffer, writer in writers.items():
        if _is_seen_later(buffer, end):
            ArrayBuilder(end, like=writer).insert(
                bufferization.MaterializeInDestinationOp.create(
                    operands=[versions[buffer], buffer], properties={"writable": UnitAttr()}
                )
            )
    for op in deallocations:
        op.detach()
        Rewriter.insert_op(op, InsertPoint.before(end))


def _cut_false_dependences(op: Operation) -> None:
    """An op that needs only the shape of a tensor need not wait for its contents."""
    if isinstance(op, GenericOp):
        for position, output in enumerate(op.outputs):
            is_computed = is_tensor(output) and not isinstance(output.owner, tensor.EmptyOp)
            if is_computed and _is_overwritten(op, position):
                empty = ArrayBuilder(op).empty_like(output)
                if empty.type == output.type:
                    op.operands[len(op.inputs) + position] = empty
    elif isinstance(op, tensor.DimOp | memref.DimOp):
        axis, source = integer_constant(op.index), shape_source(op.source)
        if axis is None or not 0 <= axis < len(shape_of(source)):
            return
        is_made = isinstance(source.owner, tensor.EmptyOp | _Allocations)
        if is_made or source is not op.source or shape_of(source)[axis] != DYNAMIC_INDEX:
            Rewriter.replace_op(op, [], [ArrayBuilder(op).extent(source, axis)])


def _erase_if_unused(op: Operation) -> None:
    if isinstance(op, _Allocations):
        users = [use.operation for use in op.results[0].uses]
        if all(isinstance(user, memref.DeallocOp) for user in users):
            for each in (*users, op):
                Rewriter.erase_op(each)
    elif op.results and all(result.first_use is None for result in op.results):
        is_pure = op.dialect_name() in ("arith", "math", "tensor", "linalg", "memref")
        if is_pure and not _touches_memory(op):
            Rewriter.erase_op(op)


def _share_extents(block: Block, known: dict[Hashable, SSAValue]) -> None:
    """Equal extents become one value, so that later passes see which shapes agree."""
    for op in list(block.ops):
        is_index = isinstance(op, arith.ConstantOp) and integer_constant(op.result) is not None
        if is_index or isinstance(op, tensor.DimOp | memref.DimOp):
            key = (op.name, *op.operands, *op.properties.values())
            if known.setdefault(key, op.results[0]) is not op.results[0]:
                Rewriter.replace_op(op, [], [known[key]])
        elif op.dialect_name() == "scf":
            for inner in blocks_of(op):
                _share_extents(inner, dict(known))


def tensorize(function: func.FuncOp, kept: Container[Operation] = ()) -> None:
    """The ops that are `kept` stay on their memrefs."""
    for block in [block for op in all_ops(function) for block in blocks_of(op)]:
        for run in _runs(block, kept):
            _convert(run)
    for op in all_ops(function):
        _cut_false_dependences(op)
    _share_extents(function.body.block, {})
    for op in list(function.body.walk(reverse=True, region_first=True)):
        if op.parent is not None:
            _erase_if_unused(op)
