"""`sve-lower-matmul`: from contractions to blocked loops around a microkernel.

    linalg.matmul ins(%a, %b)      for each block of b:  pack it
                             ->      for each panel of rows of a:  pack it
                                       for each panel of the block:
                                         for k:  sve.ld1, sve.ld1r and sve.mla or sve.dot

It also takes a `linalg.generic` that is a product, negated or scaled. What no microkernel suits
becomes or stays a generic. The signature becomes one of memrefs.
"""

from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.dialects.builtin import AffineMapAttr, IntegerAttr, f16, i64
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Operation, SSAValue

from ...analysis.indices import Indices
from ...analysis.rounding import F16_SUMS_ATTR
from ...analysis.scaled_products import NoProductError
from ...analysis.structure import threads_around
from ...dialects import asc
from ...dialects.diagnostics import remark
from ...dialects.linalg_named import ContractionOperation
from ...dialects.stock import element_of
from ...passes.base import DeclinedError, FunctionPass, check_range, tunable
from ...passes.emitter import Emitter, insert_before, replace_op
from ...passes.generics import drop_dead_tensors, drop_unused, erase_generic
from ...passes.shapes import Shapes
from ...passes.tensorize import tensorize
from ...targets.a64fx import A64FX
from ..contractions import casts_unsigned
from ..matrices import BATCH, M, N
from ..signature import bufferize_signature, leave_the_stack
from ..storage import VIEWS
from .gemm_cursor import Cursor
from .gemm_loops import Choices, GemmWriter, Packing
from .gemm_reader import GemmReader
from .gemm_terms import looks_like_product, place_scales, product_in
from .gemm_types import arithmetic_for
from .microkernel_shape import MOST_VECTORS, SPARE_REGISTERS, Shape

_MOST_BLOCK = 2**20


def _to_generic(op: ContractionOperation) -> None:
    maps: list[AffineMapAttr] = list(op.get_indexing_maps())
    iterators, body = list(op.get_iterator_types()), op.body.clone()
    generic = GenericOp(op.inputs, op.outputs, body, maps, iterators, op.res.types)
    for each in body.walk():
        each.location = op.location
    replace_op(op, insert_before(op, generic).results)


def _is_tile(buffer: SSAValue) -> bool:
    return isinstance(buffer.owner, asc.ViewOp)


@dataclass(frozen=True)
class LowerMatmulPass(FunctionPass):
    """A size of 0 is derived from the chip and the shapes."""

    name = "sve-lower-matmul"

    kernel_rows: int = tunable(0, (4, 5, 6, 8, 10, 12))
    kernel_vectors: int = tunable(0, (2, 3, 4, 5))
    block_k: int = tunable(0, (128, 256, 512, 1024, 2048))
    block_n: int = tunable(0, (192, 384, 768, 1536, 3072))
    packing: Packing = "auto"
    """With `never` a factor is still packed if the microkernel can't read it where it lies."""
    flush: int = 0
    """Multiply f16 factors in f16, and add the sums to ones in f32 after so many steps."""
    threads: bool = False

    def __post_init__(self) -> None:
        check_range("kernel_rows", self.kernel_rows, 0, A64FX.vector_registers)
        check_range("kernel_vectors", self.kernel_vectors, 0, MOST_VECTORS)
        for name in ("block_k", "block_n", "flush"):
            check_range(name, getattr(self, name), 0, _MOST_BLOCK)
        least = Shape(self.kernel_rows or 1, self.kernel_vectors or 1)
        if least.registers >= A64FX.vector_registers:
            raise ValueError(
                f"a microkernel of {least} needs {least.registers + 1} vector registers, "
                f"and there are {A64FX.vector_registers}"
            )

    def _judge(self, shape: Shape, op: Operation) -> None:
        """A shape that the user has chosen."""
        if shape.registers + SPARE_REGISTERS > A64FX.vector_registers:
            spare = A64FX.vector_registers - shape.registers
            cause = f"has only {spare} of the registers left for broadcasts, so it may spill"
            remark(op, self.name, f"a microkernel of {shape} {cause}")
        if shape.accumulators < A64FX.least_accumulators:
            cause = f"has {shape.accumulators} of the {A64FX.least_accumulators} accumulators"
            remark(op, self.name, f"a microkernel of {shape} {cause} that keep the pipes busy")

    def _lower(self, emitter: Emitter, reader: GemmReader, op: Operation) -> None:
        structure, term = product_in(op)
        left, right, result = map(element_of, structure.operands)
        # A generic's sums are as wide as its body says.
        flush = 0 if isinstance(op, GenericOp) else self.flush
        is_unsigned = term.is_unsigned if term else casts_unsigned(structure)
        arithmetic = arithmetic_for(left, right, result, is_unsigned, flush)
        reader.check(op, structure)
        arithmetic, (*own, shared) = place_scales(term, arithmetic, op)
        if arithmetic.total.element == f16:
            function = emitter.indices.function
            function.attributes[F16_SUMS_ATTR] = IntegerAttr(flush, i64)
        matmul = reader.read_as(op, structure, own)
        if all(matmul.extent(loop) != 0 for loop in (BATCH, M, N)):
            asked = Shape(self.kernel_rows, self.kernel_vectors)
            threads = self.threads and threads_around(op) is None
            choices = Choices(asked, self.block_k, self.block_n, self.packing, threads)
            before = matmul.anchor
            location, before.location = before.location, op.location
            writer = GemmWriter(Cursor(emitter, before), matmul, arithmetic, choices, shared)
            writer.write()
            before.location = location
            if asked != Shape(0, 0):
                self._judge(writer.shape, op)
        erase_generic(op)

    def rewrite(self, function: func.FuncOp) -> bool:
        if not any(map(looks_like_product, function.walk())):
            return False
        leave_the_stack(function)
        bufferize_signature(function, shapes := Shapes())
        drop_dead_tensors(function)
        emitter = Emitter(Indices(function))
        reader = GemmReader(emitter.indices, shapes)
        untiled = list[Operation]()
        for op in list(filter(looks_like_product, function.walk())):
            try:
                self._lower(emitter, reader, op)
            except (DeclinedError, NoProductError) as reason:
                if isinstance(op, ContractionOperation):
                    remark(op, self.name, f"{op.name} becomes a linalg.generic: {reason}")
                    _to_generic(op)
                else:
                    remark(op, self.name, f"this {op.name} gets no microkernel: {reason}")
                    untiled += [] if op.results or any(map(_is_tile, op.operands)) else [op]
        if untiled:  # `sve-tile` takes generics on tensors.
            tensorize(function, kept=set(function.walk()).difference(untiled))
        drop_dead_tensors(function)
        drop_unused(function, VIEWS)
        return True
