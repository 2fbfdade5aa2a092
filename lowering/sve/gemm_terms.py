"""Products that are written as `linalg.generic`, and where their signs and scales are applied.

A float is scaled while its factor is packed, so each term is rounded much as it was written, and
no unscaled sum can overflow. An integer would outgrow its lanes there, so its sum is scaled.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import mul

from xdsl.dialects import memref, tensor
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineMap

from ...analysis.formulas import READ, Formula, in_order
from ...analysis.nests import try_read_nest
from ...analysis.scaled_products import Term, has_maps_of_product, term_of
from ...dialects import sve
from ...dialects.linalg_named import ContractionOperation
from ...dialects.linalg_structure import Structure, structure_of
from ...dialects.stock import element_of, is_tensor
from ...passes.emitter import insert_before
from ...passes.generics import write_formulas
from .gemm_types import Arithmetic


def looks_like_product(op: Operation) -> bool:
    nest = try_read_nest(op)
    return has_maps_of_product(nest) if nest else isinstance(op, ContractionOperation)


def product_in(op: Operation) -> tuple[Structure, Term | None]:
    """The two factors and the output. A named op has no term."""
    structure, nest = structure_of(op), try_read_nest(op)
    assert structure is not None
    if nest is None:
        return structure, None
    term = term_of(nest)
    factors = [each.element.access for each in term.factors]
    maps = [AffineMap(nest.rank, 0, tuple(x.affine() for x in each.index)) for each in factors]
    inputs = [each.source for each in factors]
    return replace(structure, inputs=inputs, maps=[*maps, structure.maps[-1]]), term


def place_scales(
    term: Term | None, arithmetic: Arithmetic, op: Operation
) -> tuple[Arithmetic, list[Sequence[SSAValue]]]:
    """Also the scalars that multiply the left factor, the right, and either."""
    if term is None:
        return arithmetic, [(), (), ()]
    groups = [*(each.scales for each in term.factors), term.scales]
    lanes, values = arithmetic.total.scalar, dict[Formula, SSAValue]()

    def written(scale: Formula) -> SSAValue:
        wide = scale.convert("arith.extf" if scale.is_float else "arith.extsi", lanes)
        for read in (x for x in in_order([wide], values.__contains__) if x.name == READ):
            source = read.access.source
            load = (
                tensor.ExtractOp(source, [], read.type)
                if is_tensor(source)
                else memref.LoadOp.get(source, [])
            )
            values[read] = insert_before(op, load, source.name_hint).results[0]
        write_formulas([wide], values, op)
        return values[wide]

    if lanes in sve.FLOATS:
        scalars: list[Sequence[SSAValue]] = [list(map(written, each)) for each in groups]
        return replace(arithmetic, subtracts=term.is_negated), scalars
    scales = [each for group in groups for each in group]
    if term.is_negated:
        scales.append(term.factors[0].element.constant(-1, element_of(op.operands[-1])))
    scale = written(reduce(mul, scales)) if scales else None
    return replace(arithmetic, sum_scale=scale), [(), (), ()]
