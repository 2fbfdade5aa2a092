"""The call of `AscendC::Reg` that each `ascv` instruction stands for."""

from collections.abc import Callable
from typing import cast

from xdsl.dialects.builtin import IntegerAttr, StringAttr
from xdsl.ir import Attribute, Operation, SSAValue

from ..dialects import ascv
from .c_scalars import type_name

Constant = Callable[[str, str, str], str]
"""Gives the name of a constant at file scope, from its type, a name for it and its value."""

_IRREGULAR = {
    "deinterleave": "DeInterleave",
    "unpack": "UnPack",
    "gather_lanes": "Gather",
    "gather_blocks": "GatherB",
    "reduce_block": "ReduceDataBlock",
    "reduce_pairs": "PairReduceElem",
    "exp_sub_widen": "ExpSub",
    "from_bits": "MaskGenWithRegTensor",
    "load_unalign": "LoadUnAlign",
    "load_unalign_pre": "LoadUnAlignPre",
    "store_unalign_post": "StoreUnAlignPost",
    "move_merging": "Move",
    **dict.fromkeys(("store_unalign", "store_mask_unalign"), "StoreUnAlign"),
    **dict.fromkeys(("duplicate_masked", "duplicate_merging"), "Duplicate"),
    **dict.fromkeys(("load_blocks", "load_deinterleave", "load_mask"), "LoadAlign"),
    **dict.fromkeys(("store_blocks", "store_interleave", "store_mask"), "StoreAlign"),
}
_PATTERNS = {"none": "ALLF", "half": "H", "quarter": "Q"}
_DISTRIBUTIONS = {
    "broadcast": "BRC_B{bits}",
    "unpack": "UNPACK_B{bits}",
    "unpack4": "UNPACK4_B8",
    "per_block": "E2B_B{bits}",
    "block": "BLK",
    "upsample": "US_B{bits}",
    "downsample": "DS_B{bits}",
    "deinterleave": "DINTLV_B{bits}",
    "pack": "PACK_B{wide}",
    "pack4": "PACK4_B32",
    "first": "FIRST_ELEMENT_B{bits}",
    "interleave": "INTLV_B{bits}",
}
_MASK_DISTRIBUTIONS = {"upsample": "US", "downsample": "DS", "pack": "PACK"}
_ALGORITHMS = {
    "subnormal": "PRECISION_1ULP_FTZ_FALSE",
    "exact": "PRECISION_0ULP_FTZ_TRUE",
    "exact_subnormal": "PRECISION_0ULP_FTZ_FALSE",
    "compensated": "DIFF_COMPENSATION",
    "fast_inverse": "FAST_INVERSE",
}
_LAYOUTS = "ZERO", "ONE", "TWO", "THREE"
_MERGING, _ZEROING = "Reg::MaskMergeMode::MERGING", "Reg::MaskMergeMode::ZEROING"


def lane_name(value: SSAValue | Attribute) -> str:
    type_ = value if isinstance(value, Attribute) else value.type
    return type_name(type_.element if isinstance(type_, ascv.RegisterType) else type_) or ""


def _word(op: Operation, name: str) -> str | None:
    found = op.properties.get(name)
    return found.data if isinstance(found, StringAttr) else None


def width_type(op: Operation) -> str:
    return f"uint{(_word(op, 'width') or 'b8')[1:]}_t"


def function_name(op: Operation) -> str:
    mnemonic = op.name.partition(".")[2].removeprefix("mask_")
    mnemonic = (_word(op, "kind") or "") if mnemonic == "merging" else mnemonic
    return _IRREGULAR.get(mnemonic, mnemonic.title().replace("_", ""))


def rounding_mode(op: Operation) -> str:
    return f"RoundMode::CAST_{(_word(op, 'rounding') or '').removeprefix('to_').upper()}"


def _cast_trait(op: ascv.CastOp, constant: Constant) -> str:
    """A field that does not apply is `UNKNOWN`."""
    conversion = op.conversion
    layout = _LAYOUTS[op.position] if conversion.ratio > 1 else "UNKNOWN"
    saturation = ("SAT" if op.sat else "NO_SAT") if conversion.may_saturate else "UNKNOWN"
    rounding = rounding_mode(op) if conversion.roundings else "RoundMode::UNKNOWN"
    words = (
        word for word in (rounding.rpartition(":")[2], layout, saturation) if word != "UNKNOWN"
    )
    name = "_".join(("TRAIT", *words)).replace("CAST_", "")
    fields = f"Reg::RegLayout::{layout}, Reg::SatMode::{saturation}, {_ZEROING}, {rounding}"
    return constant("Reg::CastTrait", name, f"{{{fields}}}")


def _precision(op: Operation, precision: str, constant: Constant) -> str:
    name = function_name(op)
    flag = "false, " * (name in ("Div", "Sqrt"))
    value = f"{{{_ZEROING}, {flag}{name}Algo::{_ALGORITHMS[precision]}}}"
    return "&" + constant(f"Reg::{name}SpecificMode", f"{name}_{precision}_MODE".upper(), value)


def _of_access(op: ascv.ByteAccessOperation) -> list[str]:
    element, mode, bits = lane_name(op.register), op.mode_name, 8 * op.register.lane_bytes
    if op.STRIDED:
        return [element, "Reg::DataCopyMode::DATA_BLOCK_COPY"]
    if mode == "norm" or isinstance(op, ascv.IndexedOperation):
        return []
    if isinstance(op, ascv.MaskAccessOperation):
        return [element, f"Reg::MaskDist::DIST_{_MASK_DISTRIBUTIONS[mode]}"]
    kind = _DISTRIBUTIONS[mode].format(bits=bits, wide=2 * bits)
    return [element, f"Reg::{'Store' if op.is_store else 'Load'}Dist::DIST_{kind}"]


def template_arguments(op: Operation, constant: Constant) -> list[str]:
    """Those that C++ can't deduce."""
    if isinstance(op, ascv.ByteAccessOperation):
        return _of_access(op)
    source, result = (lane_name((each or op.results)[0]) for each in (op.operands, op.results))
    half = [f"Reg::HighLowPart::{'HIGHEST' if _word(op, 'half') == 'high' else 'LOWEST'}"]
    if isinstance(op, ascv.CastOp):
        return [result, source, _cast_trait(op, constant)]
    if isinstance(op, ascv.ConvertOperation):
        scalar = ["float"] * isinstance(op, ascv.MulsCastOp)
        return [result, source, *scalar, f"Reg::RegLayout::{_LAYOUTS[op.position]}"]
    if pattern := _word(op, "pattern"):
        return [width_type(op), f"Reg::MaskPattern::{_PATTERNS.get(pattern, pattern.upper())}"]
    if isinstance(op, ascv.MaskFromBitsOp):
        part = cast(IntegerAttr | None, op.properties.get("part"))
        return [source, str(0 if part is None else part.value.data)]
    if op.name.endswith("merging") and not isinstance(op, ascv.MoveMergingOp):
        of_register = isinstance(op, ascv.DuplicateMergingOp) and op.source.type == op.old.type
        return [result, *half * of_register, _MERGING]
    options = {
        "width": lambda: [width_type(op)],
        "half": lambda: [result, source, *half] if source else half,
        "kind": lambda: [f"Reg::ReduceType::{(_word(op, 'kind') or '').upper()}"],
        "predicate": lambda: [source, f"CMPMODE::{(_word(op, 'predicate') or '').upper()}"],
        "rounding": lambda: [result, rounding_mode(op)],
    }
    if (precision := _word(op, "precision")) in _ALGORITHMS:
        return [result, _precision(op, precision or "", constant)]
    if _word(op, "order") == "decreasing":
        return [result, "Reg::IndexOrder::DECREASE_ORDER"]
    return next((spell() for word, spell in options.items() if word in op.properties), list[str]())
