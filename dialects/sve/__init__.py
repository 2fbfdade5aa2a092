"""`sve`: the A64FX's vector instructions. One op is one intrinsic of `arm_sve.h`."""

from xdsl.dialects.builtin import StridedLayoutAttr
from xdsl.ir import Dialect, Operation, SSAValue

from .accesses import (
    AccessOperation,
    AddressOperation,
    BroadcastOp,
    GatherOp,
    LoadOp,
    LoadOperation,
    PrefetchOp,
    ScatterOp,
    StoreOp,
    StoreOperation,
    TagOp,
)
from .arithmetic import (
    FUNCTIONS,
    AbsOp,
    AddOp,
    AndOp,
    BinaryOperation,
    DivOp,
    DotOp,
    EstimateOperation,
    ExpTableOp,
    FunctionOp,
    MaxNumberOp,
    MaxOp,
    MinNumberOp,
    MinOp,
    MulOp,
    MultiplyAddOp,
    MultiplySubtractOp,
    NegOp,
    NotOp,
    OrOp,
    ReciprocalEstimateOp,
    ReciprocalStepOp,
    RootEstimateOp,
    RootStepOp,
    RoundOp,
    ScaleOp,
    SelectOp,
    ShiftLeftOp,
    ShiftOperation,
    ShiftRightOp,
    ShiftRightSignedOp,
    SqrtOp,
    SubOp,
    TernaryOperation,
    TrigSelectOp,
    TrigSquareOp,
    TrigStepOp,
    UnaryOperation,
    XorOp,
)
from .base import ComputeOperation, Instruction, PredicatedOperation, PredicateOperation
from .moves import (
    ConvertOp,
    DuplicateOp,
    IndexOp,
    PairOperation,
    ReduceOp,
    ReinterpretOp,
    TableOp,
    TransposeOp,
    UnpackOp,
    UnzipOp,
    ZipOp,
)
from .predicates import (
    CompareOp,
    LeadingOperation,
    LogicOperation,
    PredicateAndOp,
    PredicateNotOp,
    PredicateOrOp,
    PredicateXorOp,
    TrueOp,
    WhileOp,
)
from .strides import (
    EXTENTS_ATTR,
    StrideOp,
    check_layout,
    dynamic_strides,
    open_layout,
    size_arguments,
)
from .types import (
    FLOATS,
    INTEGERS,
    LANE_TYPES,
    SIGNED,
    UNSIGNED,
    PredicateType,
    VectorType,
    integer_vector,
    vector_type,
)

__all__ = [
    "CHIP_ATTR",
    "EXTENTS_ATTR",
    "FLOATS",
    "FUNCTIONS",
    "INTEGERS",
    "LANE_TYPES",
    "SIGNED",
    "SVE",
    "THREADS_ATTR",
    "UNSIGNED",
    "AbsOp",
    "AccessOperation",
    "AddOp",
    "AddressOperation",
    "AndOp",
    "BinaryOperation",
    "BroadcastOp",
    "CompareOp",
    "ComputeOperation",
    "ConvertOp",
    "DivOp",
    "DotOp",
    "DuplicateOp",
    "EstimateOperation",
    "ExpTableOp",
    "FunctionOp",
    "GatherOp",
    "IndexOp",
    "Instruction",
    "LeadingOperation",
    "LoadOp",
    "LoadOperation",
    "LogicOperation",
    "MaxNumberOp",
    "MaxOp",
    "MinNumberOp",
    "MinOp",
    "MulOp",
    "MultiplyAddOp",
    "MultiplySubtractOp",
    "NegOp",
    "NotOp",
    "OrOp",
    "PairOperation",
    "PredicateAndOp",
    "PredicateNotOp",
    "PredicateOperation",
    "PredicateOrOp",
    "PredicateType",
    "PredicateXorOp",
    "PredicatedOperation",
    "PrefetchOp",
    "ReciprocalEstimateOp",
    "ReciprocalStepOp",
    "ReduceOp",
    "ReinterpretOp",
    "RootEstimateOp",
    "RootStepOp",
    "RoundOp",
    "ScaleOp",
    "ScatterOp",
    "SelectOp",
    "ShiftLeftOp",
    "ShiftOperation",
    "ShiftRightOp",
    "ShiftRightSignedOp",
    "SqrtOp",
    "StoreOp",
    "StoreOperation",
    "StrideOp",
    "SubOp",
    "TableOp",
    "TagOp",
    "TernaryOperation",
    "TransposeOp",
    "TrigSelectOp",
    "TrigSquareOp",
    "TrigStepOp",
    "TrueOp",
    "UnaryOperation",
    "UnpackOp",
    "UnzipOp",
    "VectorType",
    "WhileOp",
    "XorOp",
    "ZipOp",
    "check_layout",
    "dynamic_strides",
    "integer_vector",
    "is_for_a64fx",
    "open_layout",
    "passed_layout",
    "size_arguments",
    "vector_type",
]

CHIP_ATTR = "sve.chip"
"""On a module that is for the A64FX."""
THREADS_ATTR = "sve.threads"
"""On an `scf.for` that carries nothing: OpenMP's threads share its trips."""


def is_for_a64fx(op: Operation) -> bool:
    """Whether the module around `op` says so, or holds an instruction of that chip."""
    while (parent := op.parent_op()) is not None:
        op = parent
    return CHIP_ATTR in op.attributes or any(isinstance(each, Instruction) for each in op.walk())


def passed_layout(buffer: SSAValue) -> StridedLayoutAttr | None:
    """An open layout that counts. Ascend's kernels take such an argument to be dense."""
    if (layout := open_layout(buffer)) is None:
        return None
    function = buffer.owner.parent_op()
    if function is None or not is_for_a64fx(function):
        return None
    check_layout(buffer, function)
    return layout


SVE = Dialect(
    "sve",
    [globals()[name] for name in __all__ if name.endswith("Op")],
    [VectorType, PredicateType],
)
