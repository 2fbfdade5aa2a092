"""What each call of AscendC::Reg becomes."""

# A line of C++ reads best whole.
# ruff: noqa: E501

import re

import numpy as np
import pytest

from support import bits
from xasc import api
from xasc.dialects import ascv
from xasc.frontend.ascendc import SourceFile

HEAD = """
constexpr CastTrait TO_HALF{RegLayout::ONE, SatMode::SAT, MaskMergeMode::ZEROING, RoundMode::CAST_ODD};
constexpr CastTrait TO_FP8{.layoutMode = RegLayout::THREE, .satMode = SatMode::NO_SAT, .roundMode = RoundMode::CAST_NONE};
constexpr DivSpecificMode EXACT{MaskMergeMode::ZEROING, false, DivAlgo::PRECISION_0ULP_FTZ_TRUE};
constexpr SqrtSpecificMode PRECISE{MaskMergeMode::ZEROING, true};
constexpr ExpSpecificMode TINY{.algo = ExpAlgo::PRECISION_1ULP_FTZ_FALSE};
constexpr auto POST = PostLiteral::POST_MODE_UPDATE;
constexpr auto BLOCKS = DataCopyMode::DATA_BLOCK_COPY;
constexpr auto MERGE = MaskMergeMode::MERGING;
"""
LOCALS = """
    RegTensor<float> a, b, d; RegTensor<half> h; RegTensor<uint32_t> u; RegTensor<int32_t> k;
    RegTensor<uint16_t> w; RegTensor<fp8_e5m2_t> e; MaskReg m, p, q; UnalignReg t;
"""
BINARY = "Add Sub Mul Div Max Min AbsSub ExpSub Select".split()  # noqa: SIM905


def snake(name):
    return re.sub("(?<=.)([A-Z])", r"_\1", name).lower()


CALLS = {
    **{f"{name}(d, a, b, m)": f"{snake(name)} %a, %b, %m" for name in BINARY},
    **{f"{name}(d, a, m)": f"{snake(name)} %a, %m" for name in ("Abs", "Neg", "Relu", "Not", "Ln")},
    **{f"{name}(d, a, s, m)": f"{snake(name)} %a, %s" for name in ("Adds", "Muls", "Maxs", "Mins")},
    **{f"{name}(u, u, u, m)": f"{snake(name)} %u, %u, %m" for name in ("And", "Or", "Xor")},
    **{f"{n}(q, p, q, m)": f"mask_{snake(n)} %p, %q, %m" for n in ("And", "Or", "Xor", "Select")},
    **{f"{name}(u, u, k, m)": f"{snake(name)} %u, %k" for name in ("ShiftLeft", "ShiftRight")},
    **{
        f"{name}(u, u, 3, m)": f"{snake(name)} %u, %c3_i16"
        for name in ("ShiftLefts", "ShiftRights")
    },
    "And(d, a, b, m)": "and %a, %b, %m : !ascv.reg<ui32>",
    "Mula(d, a, b, m)": "mul_add_dst %d, %a, %b, %m",
    "FusedMulDstAdd(d, a, b, m)": "mul_dst_add %d, %a, %b, %m",
    "Axpy(d, a, s, m)": "axpy %d, %a, %s, %m",
    "Div<float, &EXACT>(d, a, b, m)": "div exact %a",
    "Sqrt<float, &PRECISE>(d, a, m)": "sqrt fast_inverse %a",
    "Exp<float, &TINY>(d, a, m)": "exp subnormal %a",
    "Truncate<float, RoundMode::CAST_FLOOR>(d, a, m)": "truncate floor %a",
    "Compare<float, CMPMODE::LE>(p, a, b, m)": "compare le %a, %b, %m",
    "CompareScalar(p, a, s, m)": "compares eq %a, %s, %m",
    "Max<float, MERGE>(d, a, b, m)": "merging max %d, %a, %b, %m",
    "Duplicate(w, -1)": "duplicate %c65535_i16",
    "Duplicate(d, a, m)": "duplicate_masked %a, %m",
    "Duplicate<float, MERGE>(d, s, m)": "duplicate_merging %d, %s, %m",
    "Arange<float, IndexOrder::DECREASE_ORDER>(d, s)": "arange decreasing %s",
    "Copy(d, a)": "move %a",
    "Move(d, a, m)": "move_merging %d, %a, %m",
    "Cast<half, float, TO_HALF>(h, a, m)": "cast to_odd %a, %m sat odd : !ascv.reg<f16>",
    "Cast<float, half, TO_HALF>(d, h, m)": "cast %h, %m odd : !ascv.reg<f32>",
    "Cast<fp8_e5m2_t, float, TO_FP8>(e, a, m)": "cast %a, %m lane3 : !ascv.reg<f8E5M2>",
    "MulsCast<half, float, float, RegLayout::ONE>(h, a, s, m)": "muls_cast %a, %s, %m odd",
    "ExpSub<float, half, RegLayout::ONE>(d, h, h, m)": "exp_sub_widen %h, %h, %m odd",
    "Move(d, b); Abs(k, (RegTensor<int32_t>&)d, m)": "bitcast %d : !ascv.reg<i32>",
    "Reduce<ReduceType::MIN>(d, a, m)": "reduce min %a",
    "ReduceSum(u, w, m)": "reduce sum %w, %m : !ascv.reg<ui32>",
    "ReduceMaxWithDataBlock(d, a, m)": "reduce_block max %a",
    "ReduceDataBlock(d, a, m)": "reduce_block sum %a",
    "PairReduceElem(d, a, m)": "reduce_pairs %a",
    "Interleave(d, a, a, b)": "%d, %a = ascv.interleave %a, %b",
    "DeInterleave(d, a, a, b)": "deinterleave %a, %b",
    "Pack<uint16_t, uint32_t, HighLowPart::HIGHEST>(w, u)": "pack high %u",
    "UnPack(u, w)": "unpack %w",
    "Gather(d, a, u)": "gather_lanes %a, %u",
    "GatherMask(d, a, m)": "squeeze %a, %m",
    "p = CreateMask<half, MaskPattern::Q>()": "create_mask b16 quarter",
    "p = UpdateMask<fp8_e5m2_t>(n)": "update_mask b8",
    "MaskNot(q, p, m)": "mask_not %p, %m",
    "Move(q, p, m)": "mask_move %p, %m",
    "Move(q, p); Not(q, q, m)": "mask_not %p, %m",
    "Pack<HighLowPart::HIGHEST>(q, p)": "mask_pack high %p",
    "MaskUnPack(q, p)": "mask_unpack %p",
    "Interleave<half>(p, q, p, m)": "mask_interleave b16 %p, %m",
    "DeInterleave<float>(p, q, p, m)": "mask_deinterleave b32 %p, %m",
    "MaskGenWithRegTensor<uint32_t, 3>(p, u)": "mask_from_bits %u part 3",
    "LoadAlign<float, LoadDist::DIST_E2B_B32>(d, x + 8)": "load_align per_block %x + %c32",
    "DataCopy<float, LoadDist::DIST_UNPACK_B16>(d, &x[16])": "unpack %x + %c64 : !ascv.reg<ui16>",
    "LoadAlign<float, POST>(d, x, 8); LoadAlign(d, x)": "load_align %x + %c32",
    "LoadAlign(d, x, CreateAddrReg<float>(2, 64, 1, 8))": "load_align %x + %c544",
    "LoadAlign<float, LoadDist::DIST_DINTLV_B32>(a, b, x)": "%a, %b = ascv.load_deinterleave",
    "StoreAlign<float, StoreDist::DIST_INTLV_B32>(x, a, b, m)": "store_interleave %a, %b, %x",
    "StoreAlign<half, StoreDist::DIST_PACK_B32>((__ubuf__ half*)x + 16, h, m)": "pack %h, %x + %c32",
    "StoreAlign<float, BLOCKS, POST>(x, a, 5, 2, m); DataCopy(x, a, m)": "store_align %a, %x + %c64",
    "DataCopy<float, BLOCKS>(x, a, 5, m)": "store_blocks %a, %x + %c0 stride %c5, %m",
    "LoadAlign<float, BLOCKS, PostLiteral::POST_MODE_NORMAL>(d, x, 5, 2, m)": "load_blocks %x + %c64",
    "LoadAlign<float, POST, MaskDist::DIST_US>(p, x, 16); StoreAlign(x, p)": "store_mask %p, %x + %c16",
    "LoadAlign<float, MaskDist::DIST_DS>(p, x)": "load_mask downsample %x",
    "DataCopyGather(d, x, u, m)": "gather %x + %c0 index %u, %m",
    "Gather(w, (__ubuf__ uint8_t*)x, w, m)": "gather %x + %c0 index %w, %m : !ascv.reg<ui8>",
    "GatherB(d, x, u, m)": "gather_blocks %x + %c0 index %u",
    "Scatter(x, a, u, m)": "scatter %a, %x + %c0 index %u",
    "Load(d, x + 1)": "load_unalign %x + %c4",
    "LoadUnAlignPre(t, x); LoadUnAlign(d, t, x, 64); LoadUnAlign(d, t, x)": "unalign %x + %c256, %t",
    "Store(x, a, 3)": "store_unalign_post %x + %c12",
    "StoreUnAlign(x, p, t); StoreUnAlignPost(x, t, 0)": "store_unalign_post %x + %c8",
    "LocalMemBar<MemType::VEC_ALL, MemType::VEC_ALL>()": "asc.barrier load -> store",
    "mem_bar(VST_VLD)": "asc.barrier store -> load",
}


def test_every_instruction_has_a_call(tmp_path):
    functions = (
        f"__simd_vf__ void f{number}(__ubuf__ float* x, float s, uint32_t n) {{ {LOCALS} {call}; }}"
        for number, call in enumerate(CALLS)
    )
    (tmp_path / "f.h").write_text(HEAD + "\n".join(functions))
    source, seen = SourceFile(tmp_path / "f.h"), set()
    for number, (call, expected) in enumerate(CALLS.items()):
        module = source.import_function(f"f{number}")
        assert expected in re.sub(r"(%[a-z])_\d\b", r"\1", str(module)), call
        seen.update(op.name for op in module.walk())
    others = {"ascv.load", "ascv.store", "ascv.loop", "ascv.yield"}
    assert {op.name for op in ascv.ASCV.operations} - seen == others


def test_a_signed_left_shift_moves_a_bit_into_the_sign(imported):
    """Unpacking 4-bit numbers counts on it."""
    module = imported("""__simd_vf__ void f(__ubuf__ int8_t* x) {
        RegTensor<int8_t> r; MaskReg all = CreateMask<int8_t>();
        LoadAlign(r, x); ShiftLefts(r, r, 4, all); ShiftRights(r, r, 4, all); StoreAlign(x, r, all);
    }""")
    x = np.arange(-128, 128)
    assert api.run(module, "", {"x": x}).outputs["x"].tolist() == ((x + 8) % 16 - 8).tolist()


def test_a_block_strided_store_obeys_its_mask_within_a_block(imported):
    module = imported("""__simd_vf__ void f(__ubuf__ float* y, uint32_t n) {
        RegTensor<float> r; Duplicate(r, 1); MaskReg m = UpdateMask<float>(n);
        StoreAlign<float, DataCopyMode::DATA_BLOCK_COPY>(y, r, 2, m);
    }""")
    result = api.run(module, "", {"y": np.zeros((8, 16)), "n": 11})
    assert (result.findings, result.outputs["y"].sum(axis=1).tolist()) == ([], [8, 3, *[0] * 6])


def test_the_width_in_a_mode_governs_the_mask_whatever_the_register_holds(imported):
    module = imported("""__simd_vf__ void f(__ubuf__ float* y) {
        RegTensor<float> r; Duplicate(r, 1.1f); MaskReg m = CreateMask<float>();
        StoreAlign<float, StoreDist::DIST_NORM_B16>(y, r, m);
    }""")
    stored = api.run(module, "", {"y": np.zeros(64)}).outputs["y"]
    assert set(bits(stored)) == {bits(np.float32([1.1]))[0] & 0xFFFF}


@pytest.mark.parametrize(("n", "rules"), [(64, []), (63, ["uninitialised"])])
def test_a_register_that_nothing_wrote_is_poison(imported, n, rules):
    module = imported("""__simd_vf__ void f(__ubuf__ float* y, uint32_t n) {
        RegTensor<float> sum; MaskReg all = CreateMask<float>(), m = UpdateMask<float>(n);
        Duplicate<float, MaskMergeMode::MERGING>(sum, 1, m);
        StoreAlign(y, sum, all);
    }""")
    findings = api.run(module, "", {"n": n}, shapes={"y": [64]}).findings
    assert [(each.rule, each.position.line) for each in findings] == [(rule, 3) for rule in rules]
