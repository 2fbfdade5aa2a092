"""`asc-split-reductions`: let many cores share a long reduction that has few results.

    %total = sum(%x[i])

becomes

    %parts[i floordiv 4096] = sum(%x[i]);  %total = sum(%parts[p])

Only a plain fold is split, and only where its results alone would keep few cores busy.
"""

from dataclasses import dataclass, replace
from math import prod

from xdsl.dialects import arith, func
from xdsl.dialects.linalg.ops import GenericOp

from ..analysis.formulas import READ, Access
from ..analysis.nests import Nest, Output, covers, try_read_nest
from ..analysis.structure import ops_in
from ..analysis.subscripts import Subscript, digits_in, identity
from ..dialects.diagnostics import remark
from ..targets.chips import REGISTER_BYTES
from .base import FunctionPass
from .emitter import insert_before
from .generics import erase_generic, write_generic, write_nest
from .shapes import Extent, Shapes, as_value, empty_tensor

_FEW_TILES = 4
_LEAST_ELEMENTS = 2**16
"""Below this, a second launch costs more than the other cores save."""
_PART_ELEMENTS = 2**13
"""Of all operands together. Parts must fit UB beside whatever fuses with them."""
_LEAST_ROW = 16
_F32_LANES = REGISTER_BYTES // 4


def _part_size(nest: Nest, extents: list[Extent], reduced: dict[int, int]) -> int | None:
    """How many trips of the first reduced loop make a part, if splitting pays."""
    static = {loop: extent for loop, extent in enumerate(extents) if isinstance(extent, int)}
    kept = [loop for loop in range(nest.rank) if loop not in reduced]
    accesses = [each.index for each in (*nest.reads, *nest.outputs)]
    if not static.keys() >= set(kept) or any(d.group > 1 for i in accesses for d in digits_in(i)):
        return None
    innermost = max(accesses, key=len)[-1:]
    tiles = prod(
        -(-static[loop] // _F32_LANES) if (Subscript.of(loop),) == innermost else static[loop]
        for loop in kept
    )
    if tiles > _FEW_TILES or (len(static) == nest.rank and prod(static.values()) < _LEAST_ELEMENTS):
        return None
    first, operands = min(reduced), len(accesses) - 1
    # A short row takes a block in UB, and may be padded by another.
    static |= {k: max(n, _LEAST_ROW) for k, n in static.items() if (Subscript.of(k),) == innermost}
    others = prod(static.get(loop, _PART_ELEMENTS) for loop in range(nest.rank) if loop != first)
    return 2 ** max((_PART_ELEMENTS // max(others * operands, 1)).bit_length() - 1, 0)


def _split(shapes: Shapes, nest: Nest, loop: int, length: Extent, size: int) -> None:
    op, parts = nest.op, length
    if isinstance(length, int):
        parts = -(-length // size)
    elif size > 1:
        parts = insert_before(op, arith.CeilDivUIOp(length, as_value(size, op)), "parts").result

    def partial(output: Output) -> Output:
        if not (nest.reduced_by(output) and (fold := output.fold)):
            return output
        shape = [parts, *shapes.shape(output.init)]
        empty = empty_tensor(shape, fold.term.type, op)
        fill = write_generic(
            len(shape), [], [Output(empty, identity(len(shape)), fold.identity, None)], op
        )
        index = (Subscript.of(loop, size), *output.index)
        return replace(output, init=fill.results[0], index=index, result=None)

    first = write_nest(shapes, replace(nest, outputs=tuple(map(partial, nest.outputs))), op)
    for output, result in zip(nest.outputs, first.results, strict=True):
        if nest.reduced_by(output) and (fold := output.fold) and output.result:
            access = Access(result, identity(len(output.index) + 1))
            total = output.previous.apply(
                fold.name, replace(output.previous, name=READ, detail=access)
            )
            joined = replace(output, index=access.index[1:], value=total)
            (final,) = write_generic(len(access.index), [access], [joined], op).results
            result.name_hint, final.name_hint = "partial", output.result.name_hint
            output.result.replace_all_uses_with(final)
    erase_generic(op)


@dataclass(frozen=True)
class SplitReductionsPass(FunctionPass):
    name = "asc-split-reductions"

    def rewrite(self, function: func.FuncOp) -> bool:
        shapes = Shapes()
        generics = [op for op in ops_in(function, GenericOp) if op.results]
        for nest in filter(None, map(try_read_nest, generics)):
            reductions = [each for each in nest.outputs if nest.reduced_by(each)]
            kinds = [nest.reduced_by(each) for each in reductions]
            is_plain = all(covers(each.init, each.index) for each in nest.outputs)
            if not reductions or not is_plain or kinds.count(kinds[0]) < len(kinds):
                continue
            extents = [
                min((shapes.extent(*each) for each in given), key=lambda n: not isinstance(n, int))
                for given in nest.extents
            ]
            if (size := _part_size(nest, extents, kinds[0])) is None:
                continue
            if nest.is_order_free:
                _split(shapes, nest, loop := min(kinds[0]), extents[loop], size)
            else:
                remark(nest.op, self.name, "few cores share this reduction: it is no plain fold")
        return False
