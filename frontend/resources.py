"""Constants whose bytes stand at the end of the file, as torch-mlir writes its weights."""

from math import prod
from typing import Any

from xdsl.context import Context
from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.dialects.builtin import BytesAttr, DenseIntOrFPElementsAttr, DenseResourceAttr, ModuleOp
from xdsl.ir import Operation

from ..dialects.diagnostics import InputError

_HEADER_DIGITS = len("0x") + 8
"""A blob starts with its alignment, in four bytes."""


def _dense(op: Operation, resource: DenseResourceAttr, blob: str) -> DenseIntOrFPElementsAttr:
    type_: Any = resource.type
    try:
        data = bytes.fromhex(blob[_HEADER_DIGITS:])
    except ValueError:
        raise InputError(
            op, "the bytes of this dense_resource are not pairs of hex digits"
        ) from None
    wanted_bytes = prod(type_.get_shape()) * getattr(type_.element_type, "compile_time_size", 0)
    if len(data) != wanted_bytes:
        message = f"this dense_resource has {len(data):,} B, and a {type_} takes {wanted_bytes:,} B"
        raise InputError(op, message)
    return DenseIntOrFPElementsAttr(type_, BytesAttr(data))


def inline_resources(context: Context, module: ModuleOp) -> None:
    """Each `dense_resource` that has its bytes becomes a plain `dense` constant."""
    for op in module.walk():
        for key, value in op.properties.items():
            if isinstance(value, DenseResourceAttr):
                blobs = context.get_dialect("builtin").get_interface(OpAsmDialectInterface)
                if blobs and (blob := blobs.lookup(value.resource_handle.data)):
                    op.properties[key] = _dense(op, value, blob)
