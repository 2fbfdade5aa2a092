"""What lies between two matrix products, as formulas of one element.

The second product sums over *keys*. The loops of the formulas are the axes of its factor, and all
but the keys' tell the *row*. A value is *late* if it needs a finished reduction over the keys.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from xdsl.dialects import scf, tensor
from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, DenseArrayBase, i32
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Attribute, Operation, SSAValue

from ..analysis.formulas import (
    PREVIOUS,
    READ,
    Access,
    Formula,
    element_read,
    in_order,
    in_other_loops,
    reads_in,
    rewritten,
)
from ..analysis.nests import Nest, Output, splat_of, try_read_nest
from ..analysis.subscripts import Index, IrregularError, Subscript, loops_of
from ..dialects.diagnostics import Position, described
from ..dialects.linalg_axes import projection
from ..dialects.linalg_named import ContractionOperation, ContractOp
from ..dialects.linalg_structure import plain_loops, structure_of
from ..dialects.memory import name_of
from ..dialects.stock import shape_of
from .base import DeclinedError
from .emitter import insert_before
from .fuse import through_views
from .generics import is_tensor_value_op, touches_no_memory

EXPONENTIALS = "math.exp", "math.exp2"
MAXIMA = "arith.maximumf", "arith.maxnumf"
MOST_OPS = 100
"""Between the products."""
_Reshape = tensor.CastOp | tensor.ExpandShapeOp | tensor.CollapseShapeOp


def line_of(op: Operation) -> str:
    return f"line {Position.of(op).line}"


def without_widening(value: Formula) -> Formula:
    while value.name == "arith.extf":
        value = value.operands[0]
    return value


@dataclass(frozen=True)
class Product:
    """A named contraction on tensors, or a generic that is one."""

    op: Operation
    operands: Sequence[SSAValue]
    """The factors and the init."""
    loops: Sequence[Sequence[int]]
    """The loop of each of their axes."""

    @staticmethod
    def of(op: object) -> "Product | None":
        is_named = isinstance(op, ContractionOperation)
        if not (isinstance(op, ContractionOperation | GenericOp) and len(op.results) == 1):
            return None
        structure = structure_of(op)
        if structure is None or len(structure.operands) != 3 or not any(structure.reduces):
            return None
        loops = [plain_loops(each) for each in structure.maps]
        if None in loops or not (is_named or _multiplies_matrices(try_read_nest(op))):
            return None
        return Product(op, structure.operands, [each or [] for each in loops])

    def summed_axes(self, side: int) -> list[int]:
        own = zip(self.loops[side], shape_of(self.operands[side]), strict=True)
        return [i for i, (loop, n) in enumerate(own) if loop not in self.loops[2] and n != 1]

    def write(self, operands: Sequence[SSAValue], before: Operation) -> SSAValue:
        """The same product of other tensors."""
        rank = 1 + max(loop for each in self.loops for loop in each)
        properties: dict[str, Attribute] = {
            name: value for name, value in self.op.properties.items() if name == "cast"
        }
        maps = (AffineMapAttr(projection(rank, each)) for each in self.loops)
        properties["indexing_maps"] = ArrayAttr(maps)
        properties["operandSegmentSizes"] = DenseArrayBase.from_list(i32, [2, 1])
        body = ContractOp.get_hidden_region(operands[:2], operands[2:], properties)
        op = ContractOp.create(
            operands=operands,
            result_types=[operands[2].type],
            properties=properties,
            regions=[body],
        )
        insert_before(before, op, self.op.results[0].name_hint)
        for each in op.walk():
            each.location = self.op.location
        return op.results[0]


def _multiplies_matrices(nest: Nest | None) -> bool:
    fold = nest.outputs[0].fold if nest else None
    if not (nest and fold and (fold.name, fold.term.name) == ("arith.addf", "arith.mulf")):
        return False
    left, right = map(without_widening, fold.term.operands)
    summed = set(nest.reduced_by(nest.outputs[0]))
    is_crossed = bool(left.loops - right.loops and right.loops - left.loops)
    return left.name == right.name == READ and is_crossed and summed <= left.loops & right.loops


def makers_of(value: SSAValue) -> list[Operation]:
    """The generics and reshapes that lead to it, and the products at which they start."""
    found, pending = dict[Operation, None](), [value]
    while pending:
        op = pending.pop().owner
        if isinstance(op, GenericOp | ContractionOperation | _Reshape) and op not in found:
            found[op] = None
            pending += () if Product.of(op) else op.operands
    return list(found)


def is_on_values(op: Operation) -> bool:
    """Whether it has no effect and reads no memory that may change, so that others may pass it."""
    return all(
        touches_no_memory(each)
        or isinstance(each, scf.ForOp | scf.YieldOp | tensor.ExtractOp)
        or (isinstance(each, ContractionOperation) and bool(each.results))
        or each.name in ("linalg.yield", "linalg.index")
        for each in op.walk()
    )


@dataclass(frozen=True, eq=False)
class Reduction:
    """`output`, which is in the loops of the scores, folds `term` over the keys."""

    op: Operation
    output: Output
    name: str
    term: Formula


class Scores:
    """Equal formulas are one object here. Raises `DeclinedError`."""

    def __init__(self, last: Product, side: int, key: int):
        self.last, self.side, self.key = last, side, key
        self.tensor = last.operands[side]
        self.loops = tuple(
            Subscript() if extent == 1 else Subscript.of(axis)
            for axis, extent in enumerate(shape_of(self.tensor))
        )
        self.products: dict[SSAValue, tuple[Product, Index, Formula | None]] = {}
        """Those that make the scores, in order, each with its index and what it starts from."""
        self.reductions: list[Reduction] = []
        self.late_ops: list[Operation] = []
        self._shared: dict[Hashable, Formula] = {}
        self._elements: dict[Access, Formula] = {}
        try:
            self.factor = self._element(Access(self.tensor, self.loops))
            self._find_reductions()
        except IrregularError:
            raise DeclinedError("an op between the products takes the scores in groups") from None
        self._late = {result for op in self.late_ops for result in op.results}

    def is_late(self, value: Formula) -> bool:
        used = (x.access.source if x.name == READ else x.detail for x in in_order([value]))
        return not self._late.isdisjoint(used)

    def is_per_score(self, value: Formula) -> bool:
        return self.key in value.loops

    def needs_product(self, value: Formula) -> bool:
        return any(access.source in self.products for access in reads_in([value]))

    def _unique(self, formula: Formula) -> Formula:
        key = formula.name, formula.type, formula.detail, formula.operands
        return self._shared.setdefault(key, formula)

    def _inlined(self, value: Formula, nest: Nest, loops: dict[int, Subscript]) -> Formula:
        inits = {each.key: Access(each.init, each.index) for each in nest.outputs}

        def from_init(each: Formula) -> Formula:
            is_previous = each.name == PREVIOUS
            return replace(each, name=READ, detail=inits[each.detail]) if is_previous else each

        def rule(each: Formula) -> Formula:
            return self._element(each.access) if each.name == READ else self._unique(each)

        return rewritten(in_other_loops(rewritten([value], from_init), loops), rule)[0]

    def _element(self, access: Access) -> Formula:
        access = _plain(access)
        if access not in self._elements:
            self._elements[access] = self._computed(access.source, access.index)
        return self._elements[access]

    def _computed(self, source: SSAValue, index: Index) -> Formula:
        read = element_read(source, index, self.last.op)
        if splat := splat_of(source):
            return rewritten([splat], self._unique)[0]
        op = source.owner
        if not self.is_per_score(read) or op.parent is not self.last.op.parent:
            return read
        if product := Product.of(op):
            if source in self.products:
                raise DeclinedError(f"%{name_of(source)} is read in two ways")
            init = product.operands[2]
            is_empty = isinstance(init.owner, tensor.EmptyOp)
            start = None if is_empty else self._element(Access(init, index))
            self.products[source] = product, index, start
            return read
        nest = try_read_nest(op)
        output = next((x for x in nest.outputs if x.result is source), None) if nest else None
        if not (nest and output and nest.is_pointwise(output)):
            return read
        if len(nest.needed_for([output]).outputs) > 1:
            return read
        pairs = zip(output.index, index, strict=True)
        value = self._inlined(
            output.value, nest, {x.loop: y for x, y in pairs if x.loop is not None}
        )
        is_repeated = loops_of(index) < loops_of(self.loops) and self.is_per_score(value)
        is_costly = any(x.name.startswith(("math.", "arith.divf")) for x in in_order([value]))
        return read if is_repeated and is_costly and not self.needs_product(value) else value

    def _find_reductions(self) -> None:
        """It follows the scores forwards, since their sum may be needed only after the product."""
        placed = {source: index for source, (_, index, _) in self.products.items()}
        late = set[SSAValue]()
        assert self.last.op.parent is not None
        for op in self.last.op.parent.ops:
            if op is self.last.op:
                continue
            nest = None if Product.of(op) else try_read_nest(op)
            loops = _loops_on(nest, placed) if nest else None
            count = len(self.reductions)
            for output in nest.outputs if nest and loops else ():
                assert nest is not None
                assert loops is not None
                index = tuple(each.substitute(loops) for each in output.index)
                if output.result is None or output.result.first_use is None:
                    continue
                if self.key in loops_of(index) and loops_of(index) == loops_of(loops.values()):
                    placed[output.result] = _plain(Access(output.result, index)).index
                elif loops_of(index) != loops_of(self.loops) - {self.key}:
                    raise DeclinedError(
                        f"{line_of(op)} reduces the scores along other axes than this product sums"
                    )
                elif (fold := output.fold) is None:
                    raise DeclinedError(f"the reduction on {line_of(op)} must run in order")
                else:
                    term = self._inlined(fold.term, nest, loops)
                    own = replace(output, index=index)
                    self.reductions.append(Reduction(op, own, fold.name, term))
            uses = (value for each in op.walk() for value in each.operands)
            if len(self.reductions) > count or (late and not late.isdisjoint(uses)):
                self.late_ops.append(op)
                late.update(op.results)

    def check_unneeded(self, kept: Iterable[SSAValue]) -> None:
        """That no op needs the scores whole, once the product and the reductions are replaced."""
        replaced = {self.last.op.results[0], *(each.output.result for each in self.reductions)}
        kept, pending, seen = set(kept), list(self.products), set[SSAValue]()
        moved = {self.last.op, *(each.owner for each in self.products)}
        while pending:
            if (value := pending.pop()) in replaced or value in seen:
                continue
            seen.add(value)
            if value in kept:
                raise DeclinedError(f"%{name_of(value)} needs all of the scores at once")
            for user in (use.operation for use in value.uses):
                if user not in moved and (Product.of(user) or not is_tensor_value_op(user)):
                    what = f"%{name_of(value)} is needed whole by {described(user)}"
                    raise DeclinedError(what)
                pending += user.results


def _plain(access: Access) -> Access:
    """Past reshapes that keep the axes, and with no loop on an axis of extent 1."""
    access = through_views(access)
    pairs = zip(access.index, shape_of(access.source), strict=True)
    return Access(access.source, tuple(Subscript() if n == 1 else each for each, n in pairs))


def _loops_on(nest: Nest, placed: dict[SSAValue, Index]) -> dict[int, Subscript] | None:
    """Each loop of a nest as one of the scores, if it reads them in step."""
    inits = [Access(x.init, x.index) for x in nest.outputs if x.value.recurs]
    for access in map(_plain, (*nest.reads, *inits)):
        if (index := placed.get(access.source)) is not None:
            loops = {
                loop: Subscript()
                for loop, extents in enumerate(nest.extents)
                if any(shape_of(source)[axis] == 1 for source, axis in extents)
            }
            pairs = zip(access.index, index, strict=True)
            loops |= {own.loop: theirs for own, theirs in pairs if own.loop is not None}
            if len(loops) == nest.rank:
                return loops
    return None
