"""Runs of adjacent generics on buffers, as the vectoriser of any chip takes them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from ..analysis.expr import Expr, ceil_div
from ..analysis.formulas import Access, Formula
from ..analysis.nests import Nest, Output
from ..analysis.structure import all_ops, blocks_of
from ..analysis.subscripts import groups_of
from ..dialects.diagnostics import InputError
from ..dialects.memory import name_of

Starts = Mapping[object, Formula]
"""By key, the one value that fills an output, where no op has stored it."""


def runs_of(
    function: func.FuncOp, is_ours: Callable[[Operation], bool], quiet: tuple[type[Operation], ...]
) -> Iterator[list[Operation]]:
    """Generics with nothing between them but scalar arithmetic and `quiet` ops."""
    for block in [block for op in all_ops(function) for block in blocks_of(op)]:
        run: list[Operation] = []
        for op in [*block.ops, None]:
            if op and is_ours(op):
                run.append(op)
            elif run and not (
                op and (op.dialect_name() in ("arith", "math") or isinstance(op, quiet))
            ):
                yield run
                run = []


def refusal(nest: Nest, cause: str) -> InputError:
    return InputError(nest.op, f"can't lower this linalg op: {cause}")


class RunLowering(ABC):
    @abstractmethod
    def _extent(self, buffer: SSAValue, axis: int) -> Expr: ...

    @abstractmethod
    def _root(self, operand: SSAValue) -> SSAValue:
        """The whole buffer that it is part of."""

    def _may_overlap(self, a: SSAValue, b: SSAValue) -> bool:
        return self._root(a) is self._root(b)

    def _is_same(self, a: SSAValue, b: SSAValue) -> bool:
        return a is b

    def _extents(self, nest: Nest) -> list[Expr]:
        given = ([self._extent(*each) for each in sources] for sources in nest.extents)
        return [min(extents, key=lambda extent: extent.size) for extents in given]

    def _check_outputs(self, nest: Nest) -> None:
        def is_own(access: Access, output: Output) -> bool:
            return access.index == output.index and self._is_same(access.source, output.init)

        for output in nest.outputs:
            shared = [each for each in nest.accesses if self._may_overlap(each.source, output.init)]
            if len(shared) > 1 and (
                nest.reduced_by(output) or not all(is_own(each, output) for each in shared)
            ):
                name = name_of(self._root(output.init))
                raise refusal(nest, f"it writes %{name} while it reads other parts of it")
        if len({tuple(nest.reduced_by(each).items()) for each in nest.outputs} - {()}) > 1:
            raise refusal(nest, "its outputs reduce along different loops; make it one op for each")

    def _fills(self, nest: Nest, output: Output) -> bool:
        """Whether the nest stores to every element of the output."""
        extents, groups = self._extents(nest), groups_of(output.index)
        return all(
            self._extent(output.init, axis)
            == (ceil_div(extents[d.loop], groups[d.loop]) if (d := each.digit) else 1)
            for axis, each in enumerate(output.index)
        )

    def _absorbed(self, fill: Nest, later: Sequence[Nest]) -> Output | None:
        """The output that starts from this fill, if nothing sees the fill before that."""
        own, *others = fill.outputs
        if others or not own.value.is_uniform or fill.reduced_by(own) or not self._fills(fill, own):
            return None
        for nest in later:
            reads = *nest.reads, *nest.lookups
            if any(self._root(each.source) is self._root(own.init) for each in reads):
                return None
            for output in nest.outputs:
                if self._root(output.init) is self._root(own.init):
                    return (
                        output
                        if self._is_same(output.init, own.init) and self._fills(nest, output)
                        else None
                    )
        return None

    def _with_starts(self, nests: Sequence[Nest]) -> Iterator[tuple[Nest, Starts]]:
        """The nests, less each fill that a later one can start from."""
        starts: dict[object, Formula] = {}
        for position, nest in enumerate(nests):
            if output := self._absorbed(nest, nests[position + 1 :]):
                starts[output.key] = nest.outputs[0].value
            else:
                yield nest, starts
