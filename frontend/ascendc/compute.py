"""The calls that work on registers and masks."""

from collections.abc import Callable, Mapping
from typing import cast

from xdsl.dialects.builtin import f16
from xdsl.ir import SSAValue

from ...analysis.expr import ZERO
from ...dialects import asc, ascv
from .calls import OPS, Call
from .scalars import Int
from .types import INT16, INT64, UINT32
from .variables import Value

Keywords = dict[str, str | int]

_ROUNDINGS = {"CAST_NONE": "rint", "CAST_ODD": "to_odd"}
_LAYOUTS: Mapping[str | None, Keywords] = {
    "ONE": {"odd": True},
    "TWO": {"lane2": True},
    "THREE": {"lane3": True},
}
_PATTERNS = {"ALLF": "none", "H": "half", "Q": "quarter"}
_KEYWORDS: Mapping[str, tuple[str, Mapping[str, str]]] = {
    "predicate": ("CMPMODE", {}),
    "kind": ("ReduceType", {}),
    "half": ("HighLowPart", {"LOWEST": "low", "HIGHEST": "high"}),
    "order": ("IndexOrder", {"INCREASE_ORDER": "increasing", "DECREASE_ORDER": "decreasing"}),
    "rounding": ("RoundMode", _ROUNDINGS),
    "pattern": ("MaskPattern", _PATTERNS),
    "precision": (
        "Algo",
        {
            "PRECISION_1ULP_FTZ_TRUE": "intrinsic",
            "PRECISION_1ULP_FTZ_FALSE": "subnormal",
            "PRECISION_0ULP_FTZ_TRUE": "exact",
            "PRECISION_0ULP_FTZ_FALSE": "exact_subnormal",
            "DIFF_COMPENSATION": "compensated",
        },
    ),
}
"""The enum behind each keyword, and the enumerators that are not the keyword in capitals."""
_ON_BITS = ("and", "or", "xor", "not", "select", "move", "move_merging", "squeeze")
"""These take lanes of any type, as the unsigned integers of that width."""
_MERGING = {
    "duplicate_masked": "duplicate_merging",
    "move_merging": "move_merging",
    **dict.fromkeys(("add", "max", "min"), "merging"),
}


def _keywords(call: Call, mnemonic: str) -> Keywords:
    keywords: Keywords = {}
    for keyword in OPS[mnemonic].KEYWORDS:
        if keyword.property == "width":
            if call.numbers[1:] not in ([], [1]):
                raise call.error("RegTraitNumTwo is not supported")
            keywords["width"] = call.width(call.numbers[0])
        else:
            enum, spellings = _KEYWORDS[keyword.property]
            mode = call.mode(enum) or ""
            keywords[keyword.property] = spellings.get(mode, mode.removeprefix("CAST_").lower())
    return keywords


def _lane_scalar(call: Call) -> SSAValue:
    """C++ converts the scalar to the type of the lanes."""
    register = next(name for name in ("a", "dst") if name in call.operands)
    call.register_type(register)
    type_ = INT16 if call.mnemonic.startswith("shift") else call.type(register).target
    assert type_ is not None
    return call.scalars.value(call.scalars.convert(call.number("s"), type_))


def _instruction(call: Call, mnemonic: str, keywords: Keywords) -> None:
    outputs = [name for name in call.operands if name in ("dst", "dst1", "acc")]
    type_ = call.register_type(outputs[0])
    operands = [
        _lane_scalar(call) if name == "s" else call.register(name)
        for name in call.operands
        if name not in ("dst", "dst1")
    ]
    if call.mode("MaskMergeMode") == "MERGING":
        if mnemonic not in _MERGING:
            raise call.error("only Add, Max, Min, Duplicate and Move have MERGING")
        keywords = {"kind": mnemonic} if _MERGING[mnemonic] == "merging" else keywords
        mnemonic, operands = _MERGING[mnemonic], [call.register("dst"), *operands]
    elif mnemonic == "move_merging":
        raise call.error("with a mask it has only MERGING")
    elements = (
        cast(type[ascv.ComputeOperation], OPS[mnemonic]).ELEMENTS if mnemonic in _ON_BITS else None
    )
    if elements and isinstance(type_, ascv.RegisterType) and type_.element not in elements:
        lanes, type_ = type_, ascv.integer_register(type_.lane_bytes, signed=False)
        operands = [call.variables.bitcast(v, type_) if v.type == lanes else v for v in operands]
    op = call.emit(mnemonic, operands, type_, **keywords)
    for name, result in zip(outputs, op.results, strict=True):
        call.write(name, result)


def plain(call: Call) -> None:
    """The parameters are the op's results and operands, in order."""
    if call.mode("GatherMaskMode") == "STORE_REG":
        raise call.error("STORE_REG is not supported")
    if call.mnemonic == "duplicate_masked" and call.mode("HighLowPart") == "HIGHEST":
        raise call.error("HIGHEST is not supported")
    keywords = _keywords(call, call.mnemonic) | _LAYOUTS.get(call.mode("RegLayout"), {})
    _instruction(call, call.mnemonic, keywords)


def _exp_sub(call: Call) -> None:
    if call.register_type("a") == ascv.RegisterType(f16):
        _instruction(call, "exp_sub_widen", _LAYOUTS.get(call.mode("RegLayout"), {}))
    else:
        _instruction(call, "exp_sub", {})


def _cast(call: Call) -> None:
    """The fields of the trait that do not apply to the two types are ignored."""
    source, result = (cast(ascv.RegisterType, call.register_type(name)) for name in ("a", "dst"))
    what = f"from {call.type('a').name} to {call.type('dst').name}"
    if (conversion := ascv.CASTS.get((source.element, result.element))) is None:
        raise call.error(f"no instruction converts {what}")
    keywords: Keywords = {}
    for enum, applies, chosen in (
        ("RoundMode", conversion.roundings, _keywords(call, "cast")),
        ("RegLayout", conversion.ratio > 1, _LAYOUTS.get(call.mode("RegLayout"), {})),
        ("SatMode", conversion.may_saturate, {"sat": call.mode("SatMode") == "SAT"}),
    ):
        if applies and call.mode(enum) == "UNKNOWN":
            raise call.error(f"{what} it needs a {enum}, and its trait has UNKNOWN")
        keywords |= chosen if applies else {}
    _instruction(call, "cast", keywords)


def _create_mask(call: Call) -> Value:
    return call.emit("create_mask", [], None, **_keywords(call, "create_mask")).results[0]


def _update_mask(call: Call) -> Value:
    count = call.scalars.exact(call.integer("count"))
    operands = [call.builder.index(count)]
    mask, rest = call.emit("update_mask", operands, None, **_keywords(call, "update_mask")).results
    left = call.builder.leaf(rest, (0, call.builder.range_of(count)[1]))
    call.write("count", Int(left, UINT32))
    rest.name_hint = "rest"
    return mask


def _address(call: Call) -> Value:
    offsets = [call.scalars.offset(call.integer(name)) for name in call.operands]
    pairs = zip(offsets[::2], offsets[1::2], strict=True)
    return Int(sum((index * stride for index, stride in pairs), ZERO) * call.numbers[0], INT64)


def _barrier(call: Call) -> None:
    earlier, later = (mode.removeprefix("VEC_").lower() for mode in call.modes("MemType"))
    if "scalar" in earlier + later:
        raise call.error("barriers for scalar accesses are not supported")
    for kind in asc.BARRIER_KINDS if earlier == later == "all" else [(earlier, later)]:
        call.builder.add(asc.BarrierOp(*kind))


COMPUTE: Mapping[str, Callable[[Call], Value | None]] = {
    "exp_sub": _exp_sub,
    "cast": _cast,
    "create_mask": _create_mask,
    "update_mask": _update_mask,
    "mask_copy": lambda call: call.write("dst", call.register("a")),
    "mask_from_bits": lambda call: _instruction(
        call, call.mnemonic, {"part": call.numbers[0] or False}
    ),
    "address": _address,
    "barrier": _barrier,
}
