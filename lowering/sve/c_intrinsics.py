"""The intrinsic of `arm_sve.h` for each `sve` op."""

from collections.abc import Sequence

from xdsl.ir import Attribute

from ...dialects import sve
from ..c_code import Binding, Text
from .c_scalars import call

_FORMS = {"any": "x", "merge": "m", "zero": "z"}
_ROUNDINGS = {"even": "n", "away": "a", "trunc": "z", "floor": "m", "ceil": "p"}
_NARROW = {1: "b", 2: "h", 4: "w"}
_LOGIC = {"pand": "and", "porr": "orr", "peor": "eor", "pnot": "not"}


def suffix(element: Attribute) -> str:
    kind = "f" if element in sve.FLOATS else "s" if element in sve.SIGNED else "u"
    return f"{kind}{8 * sve.VectorType(element).lane_bytes}"


def memory_type(op: sve.AccessOperation) -> str:
    """What its pointer points to."""
    lanes = suffix(op.vector.element)
    if lanes[0] == "f":
        return {"f16": "float16_t", "f32": "float", "f64": "double"}[lanes]
    return f"{'u' * (lanes[0] == 'u')}int{8 * op.element_bytes}_t"


def access(op: sve.AccessOperation, operands: Sequence[Text]) -> Text:
    """One operand stands for the buffer and its offset."""
    lanes = suffix(op.vector.element)
    if isinstance(op, sve.BroadcastOp):
        (address,) = operands
        is_element = address.text.startswith("&")
        element = address.text[1:] if is_element else f"*{address.within(Binding.UNARY)}"
        return call(f"svdup_n_{lanes}", element)
    narrow = "" if op.bytes is None else lanes[0] * (not op.IS_STORE) + _NARROW[op.element_bytes]
    name = f"sv{'st' if op.IS_STORE else 'ld'}1{narrow}"
    if isinstance(op, sve.GatherOp | sve.ScatterOp):
        if op.element_bytes == 1:  # An index of bytes is an offset.
            return call(f"{name}_{op.name[4:]}_s{lanes[1:]}offset_{lanes}", *operands)
        name += f"_{op.name[4:]}_s{lanes[1:]}index"
    return call(f"{name}_{lanes}", *operands)


def prefetch(op: sve.PrefetchOp, address: Text) -> Text:
    locality = {"l1": "3", "l2": "2"}[op.cache.data]
    return call("__builtin_prefetch", address, str(int(op.purpose.data == "store")), locality)


def _stem(op: sve.Instruction) -> str:
    mnemonic = op.name.removeprefix("sve.")
    match op:
        case sve.DuplicateOp():
            return "dup_n"
        case sve.RoundOp():
            return f"rint{_ROUNDINGS[op.rounding.data]}"
        case sve.CompareOp():
            return f"cmp{op.relation.data}"
        case sve.ReduceOp():
            return f"{op.kind.data.replace('orr', 'or')}v"
        case sve.UnpackOp():
            return mnemonic + ("lo" if op.part.data == "first" else "hi")
        case sve.PairOperation():
            return mnemonic + ("1" if op.part.data == "first" else "2")
        case _:
            return mnemonic


def intrinsic(op: sve.Instruction, operands: Sequence[Text]) -> Text:
    """Of an op that has no address."""
    mnemonic = op.name.removeprefix("sve.")
    if isinstance(op, sve.LeadingOperation):
        return call(f"sv{mnemonic}_{op.width.data}{'_s64' * bool(operands)}", *operands)
    if isinstance(op, sve.LogicOperation):
        return call(f"sv{_LOGIC[mnemonic]}_b_z", *operands)
    parts = [f"sv{_stem(op)}", suffix(op.vector.element)]
    if isinstance(op, sve.ConvertOp | sve.ReinterpretOp):
        parts.append(suffix(sve.vector_type(op.operands[-1]).element))
    if isinstance(op, sve.PredicatedOperation):
        parts.append(_FORMS[op.inactive_lanes])
    if isinstance(op, sve.TrigStepOp):
        operands = [*operands, Text(str(op.term.value.data))]
    return call("_".join(parts), *operands)
