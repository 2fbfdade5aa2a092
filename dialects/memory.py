"""Memory spaces, and what a memref type says about a buffer."""

from math import prod
from typing import ClassVar, cast

from xdsl.dialects import func
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AnyFloat,
    FixedBitwidthType,
    Float8E8M0FNUType,
    IndexType,
    IntegerType,
    MemRefType,
    NoneAttr,
    StridedLayoutAttr,
    StringAttr,
    TensorType,
    UnitAttr,
)
from xdsl.ir import Attribute, BlockArgument, ParametrizedAttribute, SSAValue
from xdsl.irdl import irdl_attr_definition
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from .layout import UNBOUNDED, Layout, LayoutAttr

UNSIGNED_ATTR = "asc.unsigned"
"""Marks a signless scalar argument that takes no negative number."""
NAME_ATTR = "asc.name"
"""On an argument: its name in the source, where xDSL would print another."""

SCRATCH_ATTR = "asc.scratch"
"""On a buffer argument: the caller does not read it after the call. On an `asc.alloc`: no vector
function reads what another left there."""

BYPASS_L2_ATTR = "asc.bypass_l2"
"""On a buffer argument in GM: its copies go past L2, and leave nothing there."""

GLOBAL_MEMORY = "gm"
WORKSPACE = "workspace"
SCALE_TYPE = Float8E8M0FNUType()


class SpaceAttribute(ParametrizedAttribute):
    SPACE: ClassVar[str]


@irdl_attr_definition
class UnifiedBufferAttr(SpaceAttribute):
    """The vector core's Unified Buffer: the only memory that registers reach."""

    name = "asc.ub"
    SPACE: ClassVar[str] = "ub"


@irdl_attr_definition
class L1Attr(SpaceAttribute):
    """The cube core's L1 buffer."""

    name = "asc.l1"
    SPACE: ClassVar[str] = "l1"


@irdl_attr_definition
class L0AAttr(SpaceAttribute):
    """Where the cube reads its left factor."""

    name = "asc.l0a"
    SPACE: ClassVar[str] = "l0a"


@irdl_attr_definition
class L0BAttr(SpaceAttribute):
    """Where the cube reads its right factor."""

    name = "asc.l0b"
    SPACE: ClassVar[str] = "l0b"


@irdl_attr_definition
class L0CAttr(SpaceAttribute):
    """Where the cube accumulates its product."""

    name = "asc.l0c"
    SPACE: ClassVar[str] = "l0c"


@irdl_attr_definition
class L0AScalesAttr(SpaceAttribute):
    """The MX scales of what is in L0A."""

    name = "asc.l0a_mx"
    SPACE: ClassVar[str] = "l0a_mx"


@irdl_attr_definition
class L0BScalesAttr(SpaceAttribute):
    """The MX scales of what is in L0B."""

    name = "asc.l0b_mx"
    SPACE: ClassVar[str] = "l0b_mx"


@irdl_attr_definition
class WorkspaceAttr(SpaceAttribute):
    """A stretch of GM that only one cube core and its two vector cores use."""

    name = "asc.workspace"
    SPACE: ClassVar[str] = WORKSPACE


def memref_type(buffer: SSAValue) -> MemRefType[Attribute]:
    return cast("MemRefType[Attribute]", buffer.type)


def is_buffer(value: SSAValue) -> bool:
    return isinstance(value.type, MemRefType)


def space_of(buffer: SSAValue) -> str:
    """The name of its space, or `gm` for a memref with no space of ours."""
    space = memref_type(buffer).memory_space
    return space.SPACE if isinstance(space, SpaceAttribute) else GLOBAL_MEMORY


def _is_number(element: Attribute) -> bool:
    if isinstance(element, IntegerType | AnyFloat):
        return element.size in (1, 2, 4, 8)
    return isinstance(element, IndexType)


def width_bytes(element: Attribute) -> int:
    return element.size if isinstance(element, FixedBitwidthType) else 8


def element_bytes(buffer: SSAValue) -> int:
    return width_bytes(memref_type(buffer).element_type)


def row_major(shape: tuple[int, ...], width: int) -> Layout:
    return Layout.strided(shape, [width * prod(shape[axis + 1 :]) for axis in range(len(shape))])


def declared_layout(buffer: SSAValue) -> Layout | None:
    """The layout that the type spells out, if it is ours or static; row-major when it has none."""
    type_ = memref_type(buffer)
    if not _is_number(type_.element_type):
        return None
    shape, width = type_.get_shape(), element_bytes(buffer)
    match type_.layout:
        case LayoutAttr() as ours:
            return ours.data
        case NoneAttr() if DYNAMIC_INDEX not in shape:
            return row_major(shape, width)
        case StridedLayoutAttr() as stock if DYNAMIC_INDEX not in shape and stock.get_offset() == 0:
            strides = [stride * width for stride in stock.get_strides() if stride and stride > 0]
            return Layout.strided(shape, strides) if len(strides) == len(shape) else None
        case _:
            return None


def is_dynamic_row_major(buffer: SSAValue) -> bool:
    type_ = memref_type(buffer)
    is_plain = isinstance(type_.layout, NoneAttr) and _is_number(type_.element_type)
    return is_plain and DYNAMIC_INDEX in type_.get_shape()


def function_of(value: SSAValue) -> func.FuncOp | None:
    """The function that takes `value` as an argument."""
    owner = value.block.parent_op() if isinstance(value, BlockArgument) else None
    if isinstance(owner, func.FuncOp) and owner.body.first_block is value.owner:
        return owner
    return None


def argument_attr(value: SSAValue, name: str) -> Attribute | None:
    function = function_of(value)
    if function is None or function.arg_attrs is None:
        return None
    return function.arg_attrs.data[cast(BlockArgument, value).index].data.get(name)


def bypasses_l2(buffer: SSAValue) -> bool:
    return argument_attr(buffer, BYPASS_L2_ATTR) is not None


def verify_l2_hints(function: func.FuncOp) -> None:
    types = function.function_type.inputs
    for position, (type_, marks) in enumerate(zip(types, function.arg_attrs or (), strict=False)):
        if (hint := marks.data.get(BYPASS_L2_ATTR)) is None:
            continue
        is_global = isinstance(type_, TensorType) or (
            isa(type_, MemRefType) and not isinstance(type_.memory_space, SpaceAttribute)
        )
        if not is_global or hint != UnitAttr():
            raise VerifyException(
                f"{BYPASS_L2_ATTR} takes no value, and marks a tensor or a buffer in global "
                f"memory; argument {position} is {type_}"
            )


def name_of(value: SSAValue) -> str:
    """The name that the user gave to `value`, without the `%`."""
    if isinstance(recorded := argument_attr(value, NAME_ATTR), StringAttr):
        return recorded.data
    if value.name_hint is None and isinstance(value, BlockArgument):
        return str(value.index)
    return value.name_hint or "buffer"


def argument_named(function: func.FuncOp, name: str) -> SSAValue | None:
    return next((arg for arg in function.args if name_of(arg) == name), None)


def _fitting_layout(buffer: SSAValue) -> Layout:
    name, shape = f"%{name_of(buffer)}", memref_type(buffer).get_shape()
    if not _is_number(element := memref_type(buffer).element_type):
        raise VerifyException(f"{name} must hold numbers of up to 8 bytes, not {element}")
    layout = declared_layout(buffer)
    if layout is None:
        raise VerifyException(
            f"{name} needs a static shape with positive static strides, or an #asc.layout that "
            "bounds its dynamic extents"
        )
    if len(layout.axes) != len(shape):
        raise VerifyException(f"{name} has {len(shape)} axes but its layout has {len(layout.axes)}")
    if len(layout.bounds) < shape.count(DYNAMIC_INDEX):
        raise VerifyException(f"the layout of {name} must declare a symbol for each dynamic extent")
    return layout


def verify_view_layout(view: SSAValue) -> None:
    """What depends on the symbols of a view is checked when it runs."""
    width = element_bytes(view)
    for mode in _fitting_layout(view).modes():
        if mode.stride_bytes.scale * mode.stride_bytes.granule % width:
            raise VerifyException(
                f"stride {mode.stride_bytes} in the layout of %{name_of(view)} is no multiple of "
                f"its {width}-byte elements; strides count bytes"
            )


def verify_layout(buffer: SSAValue) -> None:
    """Check that the layout of `buffer` is one that xasc can size, and that it fits the shape."""
    name, shape = f"%{name_of(buffer)}", memref_type(buffer).get_shape()
    layout = _fitting_layout(buffer)
    for symbol, bound in layout.bounds:
        if bound == UNBOUNDED:
            raise VerifyException(
                f"only a view may leave {symbol} without a bound; declare [{symbol} <= ...]"
            )
    largest, bounds = dict(layout.bounds), iter(layout.bounds)
    for axis, (extent, room) in enumerate(zip(shape, layout.capacity(largest), strict=True)):
        needed = next(bounds)[1] if extent == DYNAMIC_INDEX else extent
        if room < needed:
            raise VerifyException(
                f"axis {axis} of {name} has extent {needed} but its layout has room for {room}"
            )
    width = reach_bytes = element_bytes(buffer)
    for mode in sorted(layout.modes(), key=lambda mode: mode.stride_bytes.value(largest)):
        extent, stride = mode.extent.value(largest), mode.stride_bytes.value(largest)
        if extent > 1 and (stride < reach_bytes or stride % width):
            raise VerifyException(
                f"stride {mode.stride_bytes} in the layout of {name} makes its {width}-byte "
                "elements overlap; strides count bytes"
            )
        reach_bytes += (extent - 1) * stride
    if (function := function_of(buffer)) is not None:
        for symbol in layout.symbols:
            bound_to = argument_named(function, symbol)
            if bound_to is None or not isinstance(bound_to.type, IndexType):
                raise VerifyException(
                    f"the layout of {name} uses {symbol}, so the function needs an argument "
                    f"%{symbol}: index"
                )
