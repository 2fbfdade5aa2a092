"""The extents and strides that a caller chooses, such as the leading dimension of a BLAS."""

from xdsl.dialects import func
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    IndexType,
    IntegerAttr,
    MemRefType,
    StridedLayoutAttr,
    i64,
)
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from ..diagnostics import InputError
from ..memory import declared_layout, function_of, is_buffer, memref_type, name_of
from ..stock import is_tensor, shape_of

EXTENTS_ATTR = "sve.extents"
"""On a function: an `affine_set` that its `size_arguments`, as symbols, must lie in."""


def size_arguments(function: func.FuncOp) -> list[tuple[SSAValue, int | None]]:
    """Each argument of type `index`, and each axis of an array whose extent the caller passes."""
    found: list[tuple[SSAValue, int | None]] = []
    for each in function.args:
        if each.type == IndexType():
            found.append((each, None))
        elif is_tensor(each) or (is_buffer(each) and declared_layout(each) is None):
            found += ((each, axis) for axis, n in enumerate(shape_of(each)) if n == DYNAMIC_INDEX)
    return found


def open_layout(buffer: SSAValue) -> StridedLayoutAttr | None:
    """That of a `strided` argument, unless all of it is static and it has no offset."""
    layout = memref_type(buffer).layout if is_buffer(buffer) else None
    if not isinstance(layout, StridedLayoutAttr) or function_of(buffer) is None:
        return None
    return layout if declared_layout(buffer) is None else None


def dynamic_strides(buffer: SSAValue) -> list[int]:
    """The axes of an argument for which the caller passes one."""
    layout = open_layout(buffer)
    return [axis for axis, own in enumerate(layout.get_strides() if layout else ()) if own is None]


def check_layout(buffer: SSAValue, op: Operation) -> None:
    """Refuses a `strided` argument or allocation that the C could not honour."""
    type_ = memref_type(buffer)
    if not isinstance(layout := type_.layout, StridedLayoutAttr) or declared_layout(buffer):
        return
    strides, offset = layout.get_strides(), layout.get_offset() or 0
    if function_of(buffer) is None:
        remedy = "allocate it with no layout, and take a memref.subview"
    elif len(strides) != type_.get_num_dims():
        remedy = "give it one stride for each axis"
    elif any(each is not None and each < 1 for each in strides):
        remedy = "write ? for a stride below 1, and pass that to the function"
    elif offset < 0 or (offset and not strides):
        remedy = "write offset: ?, and add the offset to the pointer"
    else:
        return
    raise InputError(op, f"the A64FX can't take %{name_of(buffer)} as {layout}; {remedy}")


@irdl_op_definition
class StrideOp(IRDLOperation):
    """How many elements lie from one index of an argument's axis to the next.

    It is no instruction, but a parameter of the C function. It may have either sign.
    """

    name = "sve.stride"
    buffer = operand_def(MemRefType)
    axis = prop_def(IntegerAttr.constr(i64))
    result = result_def(IndexType)
    traits = traits_def(Pure())

    assembly_format = "$buffer `axis` $axis attr-dict `:` type($buffer)"

    def __init__(self, buffer: SSAValue, axis: int):
        properties = {"axis": IntegerAttr(axis, i64)}
        super().__init__(operands=[buffer], properties=properties, result_types=[IndexType()])

    def verify_(self) -> None:
        if (axis := self.axis.value.data) not in dynamic_strides(self.buffer):
            name = name_of(self.buffer)
            raise VerifyException(f"%{name} must be an argument with ? as stride {axis}")
