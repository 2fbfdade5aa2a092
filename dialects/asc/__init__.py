"""The `asc` dialect: buffers, copies, cores, pipes and vector functions."""

from xdsl.ir import Dialect

from ..layout import LayoutAttr
from ..memory import (
    L0AAttr,
    L0AScalesAttr,
    L0BAttr,
    L0BScalesAttr,
    L0CAttr,
    L1Attr,
    UnifiedBufferAttr,
)
from .assume import INDEPENDENT_ATTR, AssumeOp, BoundOp
from .buffers import AllocOp, ViewOp, root_of, verify_whole_buffer
from .chip import CHIP_ATTR, chip_named, chip_of
from .copies import (
    BurstCopyOperation,
    CopyInstruction,
    CopyOp,
    CopyOperation,
    DataCopyOp,
    DataCopyPadOp,
)
from .cores import (
    ALL_PIPES,
    FlagOperation,
    LaunchOp,
    PipeBarrierOp,
    SetFlagOp,
    WaitFlagOp,
    is_on_cube,
)
from .cube import (
    ACCUMULATORS,
    CubeCopyOperation,
    FillOp,
    FixpipeOp,
    LoadDataOp,
    LoadScalesOp,
    MatmulOp,
    MmadOp,
    NdToNzOp,
    ProductOperation,
)
from .scaled_matmul import ScaledMatmulOp
from .vector_function import (
    BARRIER_KINDS,
    BarrierOp,
    VectorFunctionOp,
    enclosing_vector_function,
    verify_in_vector_function,
)

__all__ = [
    "ACCUMULATORS",
    "ALL_PIPES",
    "ASC",
    "BARRIER_KINDS",
    "CHIP_ATTR",
    "INDEPENDENT_ATTR",
    "AllocOp",
    "AssumeOp",
    "BarrierOp",
    "BoundOp",
    "BurstCopyOperation",
    "CopyInstruction",
    "CopyOp",
    "CopyOperation",
    "CubeCopyOperation",
    "DataCopyOp",
    "DataCopyPadOp",
    "FillOp",
    "FixpipeOp",
    "FlagOperation",
    "LaunchOp",
    "LoadDataOp",
    "LoadScalesOp",
    "MatmulOp",
    "MmadOp",
    "NdToNzOp",
    "PipeBarrierOp",
    "ProductOperation",
    "ScaledMatmulOp",
    "SetFlagOp",
    "VectorFunctionOp",
    "ViewOp",
    "WaitFlagOp",
    "chip_named",
    "chip_of",
    "enclosing_vector_function",
    "is_on_cube",
    "root_of",
    "verify_in_vector_function",
    "verify_whole_buffer",
]

ASC = Dialect(
    "asc",
    [
        AllocOp,
        ViewOp,
        AssumeOp,
        BoundOp,
        CopyOp,
        DataCopyOp,
        DataCopyPadOp,
        NdToNzOp,
        LoadDataOp,
        LoadScalesOp,
        FillOp,
        ScaledMatmulOp,
        MatmulOp,
        MmadOp,
        FixpipeOp,
        LaunchOp,
        SetFlagOp,
        WaitFlagOp,
        PipeBarrierOp,
        VectorFunctionOp,
        BarrierOp,
    ],
    [
        LayoutAttr,
        UnifiedBufferAttr,
        L1Attr,
        L0AAttr,
        L0BAttr,
        L0CAttr,
        L0AScalesAttr,
        L0BScalesAttr,
    ],
)
