"""The calls of a kernel: copies, the cube's instructions, flags and barriers."""

from abc import abstractmethod
from collections.abc import Mapping

from xdsl.dialects.builtin import bf16, f16, i8
from xdsl.ir import Operation, SSAValue

from ..analysis.indices import integer_constant
from ..dialects import asc
from ..dialects.diagnostics import InputError
from ..dialects.memory import GLOBAL_MEMORY, SCALE_TYPE, name_of, space_of
from ..dialects.stock import element_of
from ..targets.chips import SCALAR_PIPE
from .ascendc_spellings import Constant
from .c_blocks import BlockWriter
from .c_code import Binding, Text
from .c_scalars import choice, integer

_NO_EVENT = {(SCALAR_PIPE, "mte1"), ("mte1", SCALAR_PIPE), (SCALAR_PIPE, "m"), (SCALAR_PIPE, "fix")}
"""The pairs of pipes that `HardEvent` lacks."""
_QUANTISERS = {f16: "F322F16", bf16: "F322BF16"}

Fields = Mapping[str, SSAValue | Text | str | None]


class CallWriter(BlockWriter):
    constant: Constant

    @abstractmethod
    def tensor(self, buffer: SSAValue) -> tuple[str, str, int]:
        """Its variable, the C++ type of its elements, and their bytes."""

    def _place(self, buffer: SSAValue, offset_bytes: SSAValue, seen_as: str | None = None) -> str:
        variable, element, width = self.tensor(buffer)
        variable += self.subscript(offset_bytes, width)
        return (
            variable if seen_as in (None, element) else f"{variable}.ReinterpretCast<{seen_as}>()"
        )

    def _ends(self, op: asc.CopyInstruction, seen_as: str | None = None) -> list[str]:
        """The destination and the source."""
        return [self._place(op.operands[n], op.operands[n + 2], seen_as) for n in (1, 0)]

    def _parameters(self, type_: str, name: str, fields: Fields) -> str:
        """Fields that are left out, or 0, keep their default of 0."""
        variable = self.variables.new(name)
        self.line(f"{type_} {variable};")
        for field, value in fields.items():
            text = str(self.value(value) if isinstance(value, SSAValue) else value or 0)  # pyright: ignore[reportUnknownArgumentType]
            if text != "0" or field == "blockCount":
                self.line(f"{variable}.{field} = {text};")
        return variable

    def _call(self, op: Operation, name: str, *arguments: str) -> None:
        is_atomic = isinstance(op, asc.CopyOperation) and "atomic" in op.properties
        if is_atomic:
            self.line(f"SetAtomicAdd<{self.tensor(op.operands[1])[1]}>();")
        self.line(f"{name}({', '.join(arguments)});")
        if is_atomic:
            self.line("DisableDmaAtomic();")

    def _burst_copy(self, op: asc.BurstCopyOperation) -> None:
        if op.path == (GLOBAL_MEMORY, "l1") and not asc.is_on_cube(op):
            raise InputError(
                op, "can't write this copy as Ascend C: only a cube core loads L1 from GM"
            )
        outer = op.destination if op.path[1] != "ub" else op.source
        element, is_padded = self.tensor(outer)[1], isinstance(op, asc.DataCopyPadOp)
        gaps = ("srcStride", "dstStride") if is_padded else ("srcGap", "dstGap")
        fields: Fields = dict(zip(("blockCount", "blockLen", *gaps), op.operands[4:8], strict=True))
        name = f"{name_of(op.destination if op.path[1] != GLOBAL_MEMORY else op.source)}_copy"
        given = [self._parameters(f"DataCopy{'Ext' * is_padded}Params", name, fields)]
        if is_padded and op.path[0] == GLOBAL_MEMORY:
            type_, pads = f"DataCopyPadExtParams<{element}>", op.operands[8:]
            own: Fields = dict(
                zip(("leftPadding", "rightPadding", "paddingValue"), pads, strict=False)
            )
            own = {"isPad": "true" if pads[2:] else None, **own}
            given.append(self._parameters(type_, "padding", own) if pads else f"{type_}()")
        self._call(op, "DataCopyPad" if is_padded else "DataCopy", *self._ends(op, element), *given)

    def _nd_to_nz(self, op: asc.NdToNzOp) -> None:
        order = "dn" if op.transposed else "nd"
        fields: Fields = {
            f"{order}Num": "1",
            "nValue": op.rows,
            "dValue": op.columns,
            "srcDValue": op.source_pitch_elements,
            "dstNzC0Stride": op.destination_pitch_rows,
            "dstNzNStride": "1",
        }
        given = self._parameters(
            f"{order.title()}2NzParams", f"{name_of(op.destination)}_copy", fields
        )
        self._call(
            op,
            "DataCopy",
            *self._ends(op, "half" if element_of(op.source) == SCALE_TYPE else None),
            given,
        )

    def load_data(self, op: asc.LoadDataOp, scales: asc.LoadScalesOp | None = None) -> None:
        names = "mStartPosition", "kStartPosition", "mStep", "kStep", "srcStride", "dstStride"
        fields: Fields = dict(zip(names, op.operands[4:], strict=True))
        fields = {**fields, "ifTranspose": "true" if op.transposed else None}
        given = [self._parameters("LoadData2DParamsV2", f"{name_of(op.destination)}_load", fields)]
        if scales is not None:
            names = "xStartPosition", "yStartPosition", "xStep", "yStep", *names[4:]
            own: Fields = dict(zip(names, scales.operands[4:], strict=True))
            given.insert(0, self._place(scales.source, scales.source_offset_bytes))
            given.append(
                self._parameters("LoadData2DMxParams", f"{name_of(scales.destination)}_load", own)
            )
        self._call(op, "LoadData", *self._ends(op, _packed(op.source) if scales else None), *given)

    def _load_line(self, op: asc.LineLoadOperation) -> None:
        names = "repeatTimes", "srcStride", "dstGap", "dstFracGap"
        fields: Fields = dict(zip(names, op.operands[4:], strict=False))
        fields = {**fields, "ifTranspose": "true" if "transposed" in op.properties else None}
        call, type_ = "LoadData", "LoadData2DParams"
        if isinstance(op, asc.LoadSquaresOp):
            call, type_ = "LoadDataWithTranspose", "LoadData2dTransposeParams"
        given = self._parameters(type_, f"{name_of(op.destination)}_load", fields)
        self._call(op, call, *self._ends(op), given)

    def _mmad(self, op: asc.MmadOp) -> None:
        fields: dict[str, SSAValue | Text | str | None] = {"m": op.m, "n": op.n, "k": op.k}
        if op.accumulate is not None:
            fields["cmatrixInitVal"] = f"!{self.value(op.accumulate).within(Binding.ATOM)}"
        if op.is_last is not None:
            fields["unitFlag"] = choice(self.value(op.is_last), integer(3), integer(2))
        fields["disableGemv"] = "true" if op.no_gemv else None
        fields["kDirectionAlign"] = "true" if op.k_align else None
        given = self._parameters("MmadParams", f"{name_of(op.product)}_mmad", fields)
        types = [_packed(each) if op.scales else None for each in op.operands[:3]]
        places = (self._place(op.operands[n], op.operands[n + 3], types[n]) for n in (2, 0, 1))
        self._call(op, "MmadMx" if op.scales else "Mmad", *places, given)

    def _fixpipe(self, op: asc.FixpipeOp) -> None:
        quantiser = _QUANTISERS.get(element_of(op.destination))  # pyright: ignore[reportArgumentType]
        fields: Fields = {
            "mSize": op.rows,
            "nSize": op.columns,
            "srcStride": op.source_pitch_rows,
            "dstStride": op.destination_pitch_elements,
            "quantPre": quantiser and f"QuantMode_t::{quantiser}",
            "reluEn": "true" if op.relu else None,
            "unitFlag": ("2" if op.keep_full else "3") if op.unit_flag else None,
            "dualDstCtl": None if op.dual_axis is None else str(op.dual_axis + 1),
            "subBlockId": "true" if op.second else None,
        }
        type_ = "FixpipeParamsArch3510<CO2Layout::ROW_MAJOR>"
        if not asc.chip_of(op).meets_on_chip:  # The older struct has all but the fields for UB.
            type_ = "FixpipeParamsV220"
        given, config = (
            self._parameters(type_, f"{name_of(op.source)}_out", fields),
            "CFG_ROW_MAJOR",
        )
        if op.path[1] == "ub":
            config = self.constant("FixpipeConfig", "ROWS_TO_UB", "{CO2Layout::ROW_MAJOR, true}")
        types = ", ".join(self.tensor(each)[1] for each in (op.destination, op.source))
        self._call(op, f"Fixpipe<{types}, {config}>", *self._ends(op), given)

    def _fill(self, op: asc.FillOp) -> None:
        fields = {"repeatTimes": "1", "blockNum": op.blocks}
        given = self._parameters("InitConstValueParams<uint16_t>", "zeros", fields)
        self._call(op, "Fill", self._place(op.buffer, op.offset_bytes, "uint16_t"), given)

    def _signal(self, op: asc.SignalOperation) -> None:
        verb, id_ = "Set" if op.IS_SET else "Wait", str(self.value(op.id))
        if isinstance(op, asc.CrossFlagOperation):
            mode = 4 if op.single else 2
            self._call(op, f"CrossCore{verb}Flag<{mode}, PIPE_{op.pipe.data.upper()}>", id_)
        elif isinstance(op, asc.FlagOperation):
            if op.pipes in _NO_EVENT:
                message = "Ascend C has no flag {} -> {}; use asc.pipe_barrier all"
                raise InputError(op, message.format(*op.pipes))
            id_ = id_ if integer_constant(op.id) is None else f"EVENT_ID{id_}"
            self._call(op, f"{verb}Flag<HardEvent::{'_'.join(op.pipes).upper()}>", id_)

    def write_call(self, op: Operation) -> bool:
        """Returns whether it is one of ours."""
        match op:
            case asc.BurstCopyOperation():
                self._burst_copy(op)
            case asc.NdToNzOp():
                self._nd_to_nz(op)
            case asc.LoadDataOp():
                self.load_data(op)
            case asc.LineLoadOperation():
                self._load_line(op)
            case asc.MmadOp():
                self._mmad(op)
            case asc.FixpipeOp():
                self._fixpipe(op)
            case asc.FillOp():
                self._fill(op)
            case asc.SignalOperation():
                self._signal(op)
            case asc.PipeBarrierOp():
                self._call(op, f"PipeBarrier<PIPE_{op.pipe.data.upper()}>")
            case _:
                return False
        return True


def _packed(buffer: SSAValue) -> str | None:
    """The type of an MX factor, if it is not that of its buffer."""
    is_fp4 = element_of(buffer) == i8 and space_of(buffer) != "l0c"
    return "fp4x2_e2m1_t" if is_fp4 else None
