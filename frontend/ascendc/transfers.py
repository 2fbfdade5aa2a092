"""The calls that load and store."""

import re
from collections.abc import Callable, Mapping
from typing import cast

from xdsl.ir import SSAValue

from ...analysis.expr import Expr
from ...dialects import ascv
from ...dialects.memory import memref_type, width_bytes
from ...targets.chips import BLOCK_BYTES, REGISTER_BYTES
from .calls import Call
from .variables import Pointer

_DISTRIBUTIONS = {
    "NORM": ("norm", 1),
    "BLK": ("block", 1),
    "BRC": ("broadcast", 1),
    "E2B": ("per_block", 1),
    "US": ("upsample", 1),
    "DS": ("downsample", 1),
    "UNPACK": ("unpack", 1),
    "UNPACK4": ("unpack4", 1),
    "FIRST_ELEMENT": ("first", 1),
    "PACK": ("pack", 2),
    "PACK4": ("pack4", 4),
    "DINTLV": ("pair", 1),
    "INTLV": ("pair", 1),
}
"""The op's mode, and how many of its elements make the width in the name."""


def _element_bytes(call: Call) -> int:
    target = call.type("p").target
    if target is None or not target.bits:
        raise call.error(f"can't tell the size of the elements of {call.type('p').name}")
    return target.size_bytes


def _locate(call: Call, unit_bytes: int | None = None, step: Expr | None = None) -> list[SSAValue]:
    """The buffer and the offset of the access. A post-update then moves the pointer."""
    pointer = call.value("p")
    if not isinstance(pointer, Pointer) or pointer.buffer is None:
        raise call.error("its pointer does not point into an argument")
    offset = pointer.offset_bytes
    if "offset" in call.operands:
        offset += call.integer("offset").expr
    if "step" in call.operands:
        step = call.scalars.offset(call.integer("step")) * (unit_bytes or _element_bytes(call))
    if step is not None and call.mode("PostLiteral") == "POST_MODE_NORMAL":
        if call.mnemonic in ("load_unalign", "store_unalign"):
            raise call.error("POST_MODE_NORMAL is not supported")
        offset += step
    elif step is not None:
        call.write("p", Pointer(pointer.buffer, offset + step))
    return [pointer.buffer, call.builder.index(offset, "at")]


def _lanes(
    call: Call, name: str, buffer: SSAValue, lane_bytes: int | None = None
) -> ascv.RegisterType:
    """The type in which the access moves a register: a mode may name another width than it has."""
    own = cast(ascv.RegisterType, call.register_type(name))
    if lane_bytes in (None, own.lane_bytes):
        return own
    call.width(lane_bytes)
    held = memref_type(buffer).element_type
    if width_bytes(held) == lane_bytes:
        return ascv.RegisterType(held)
    return ascv.integer_register(lane_bytes, signed=False)


def _distribution(call: Call) -> tuple[str, int | None]:
    name, bits = re.findall(r"DIST_(\w+?)(?:_B(\d+))?$", call.mode("Dist") or "")[0]
    mode, parts = _DISTRIBUTIONS[name]
    if (mode == "pair") != ("dst1" in call.operands or "b" in call.operands):
        raise call.error(
            f"{call.mode('Dist')} takes {'two registers' if mode == 'pair' else 'one register'}"
        )
    return mode, int(bits) // 8 // parts if bits else None


def _load(call: Call) -> None:
    (mode, lane_bytes), address = _distribution(call), _locate(call)
    type_ = _lanes(call, "dst", address[0], lane_bytes)
    if mode == "pair":
        op = call.emit("load_deinterleave", address, type_)
    else:
        op = call.emit("load_align", address, type_, mode=mode)
    for name, result in zip(("dst", "dst1"), op.results, strict=False):
        call.write(name, result)


def _store(call: Call) -> None:
    (mode, lane_bytes), (buffer, offset) = _distribution(call), _locate(call)
    type_ = _lanes(call, "a", buffer, lane_bytes)
    names = [name for name in ("a", "b") if name in call.operands]
    values = [call.variables.bitcast(call.register(name), type_) for name in names]
    operands = [buffer, *values, offset, call.register("mask")]
    if mode == "pair":
        call.emit("store_interleave", operands)
    else:
        call.emit("store_align", operands, mode=mode)


def _blocks(call: Call) -> None:
    buffer, offset = _locate(call, BLOCK_BYTES)
    stride = call.builder.index(call.scalars.offset(call.integer("stride")))
    rest = [offset, stride, call.register("mask")]
    if call.mnemonic == "store_blocks":
        call.emit("store_blocks", [buffer, call.register("a"), *rest])
    else:
        call.write(
            "dst", call.emit("load_blocks", [buffer, *rest], call.register_type("dst")).results[0]
        )


def _mask(call: Call) -> None:
    (mode, _), (buffer, offset) = _distribution(call), _locate(call, unit_bytes=1)
    if call.mnemonic == "store_mask":
        call.emit("store_mask", [buffer, call.register("a"), offset], mode=mode)
    else:
        call.write("dst", call.emit("load_mask", [buffer, offset], mode=mode).results[0])


def _indexed(call: Call) -> None:
    buffer, offset = _locate(call)
    rest = [offset, call.register("index"), call.register("mask")]
    if call.mnemonic == "scatter":
        call.emit("scatter", [buffer, call.register("a"), *rest])
    else:
        type_ = _lanes(
            call, "dst", buffer, _element_bytes(call) if call.mnemonic == "gather" else None
        )
        call.write("dst", call.emit(call.mnemonic, [buffer, *rest], type_).results[0])


def _prime(call: Call) -> None:
    call.write("stream", call.emit("load_unalign_pre", _locate(call)).results[0])


def _load_stream(call: Call) -> None:
    stream = call.variables.stream(call.cell("stream"), ascv.LoadStreamType())
    op = call.emit("load_unalign", [*_locate(call), stream], call.register_type("dst"))
    call.write("dst", op.results[0])
    call.write("stream", op.results[1])


def _store_stream(call: Call) -> None:
    stream = call.variables.stream(call.cell("stream"), ascv.StoreStreamType())
    lane_bytes = _element_bytes(call)
    if call.mnemonic == "store_unalign_post":
        call.emit(call.mnemonic, [*_locate(call), stream])
        call.variables.state[call.cell("stream")] = None
        return
    if call.mnemonic == "store_mask_unalign":
        buffer, offset = _locate(call, step=Expr.of(REGISTER_BYTES // lane_bytes // 8))
        op = call.emit(
            call.mnemonic,
            [buffer, call.register("a"), offset, stream],
            width=call.width(lane_bytes),
        )
    else:
        count = call.builder.index(call.scalars.offset(call.integer("step")))
        buffer, offset = _locate(call)
        value = call.variables.bitcast(call.register("a"), _lanes(call, "a", buffer, lane_bytes))
        op = call.emit(call.mnemonic, [buffer, value, offset, count, stream])
    call.write("stream", op.results[0])


TRANSFERS: Mapping[str, Callable[[Call], None]] = {
    "load_align": _load,
    "store_align": _store,
    "load_unalign_pre": _prime,
    "load_unalign": _load_stream,
    **dict.fromkeys(("load_blocks", "store_blocks"), _blocks),
    **dict.fromkeys(("load_mask", "store_mask"), _mask),
    **dict.fromkeys(("gather", "gather_blocks", "scatter"), _indexed),
    **dict.fromkeys(("store_unalign", "store_mask_unalign", "store_unalign_post"), _store_stream),
}
