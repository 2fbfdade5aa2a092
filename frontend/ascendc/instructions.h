// The calls of AscendC::Reg, in xasc's own declarations.
//
// OP names what a call becomes. The importer finds operands by the names of the parameters:
// `dst` and `dst1` are written, `acc` is read and written, `s` is a scalar for the lanes,
// `p` is the address, and `step` is what a post-update adds to it. MODES lists the template
// arguments that matter.

#define OP(name) __attribute__((annotate(#name)))
#define MODES(...) class = ::xasc::Modes<__VA_ARGS__>

namespace AscendC {
enum class RoundMode {
    CAST_NONE, CAST_RINT, CAST_FLOOR, CAST_CEIL, CAST_ROUND, CAST_TRUNC, CAST_ODD, CAST_HYBRID,
    UNKNOWN
};
enum class CMPMODE { LT, GT, EQ, LE, GE, NE };
enum class ReduceType { SUM, MAX, MIN };
enum class ExpAlgo { INTRINSIC, PRECISION_1ULP_FTZ_TRUE, PRECISION_1ULP_FTZ_FALSE };
enum class LnAlgo { INTRINSIC, PRECISION_1ULP_FTZ_TRUE, PRECISION_1ULP_FTZ_FALSE };
enum class LogAlgo { INTRINSIC, PRECISION_1ULP_FTZ_TRUE, PRECISION_1ULP_FTZ_FALSE };
enum class DivAlgo {
    INTRINSIC, DIFF_COMPENSATION, PRECISION_1ULP_FTZ_TRUE, PRECISION_0ULP_FTZ_TRUE,
    PRECISION_0ULP_FTZ_FALSE, PRECISION_1ULP_FTZ_FALSE
};
enum class SqrtAlgo {
    INTRINSIC, FAST_INVERSE, PRECISION_1ULP_FTZ_TRUE, PRECISION_0ULP_FTZ_FALSE,
    PRECISION_1ULP_FTZ_FALSE
};

namespace Reg {
using ReduceType = AscendC::ReduceType;
enum class RegLayout { UNKNOWN = -1, ZERO, ONE, TWO, THREE };
enum class SatMode { UNKNOWN = -1, NO_SAT, SAT };
enum class MaskMergeMode { UNKNOWN, MERGING, ZEROING };
enum class IndexOrder { INCREASE_ORDER, DECREASE_ORDER };
enum class HighLowPart { LOWEST, HIGHEST };
enum class PostLiteral { POST_MODE_NORMAL, POST_MODE_UPDATE };
enum class DataCopyMode { DATA_BLOCK_COPY };
enum class GatherMaskMode { NO_STORE_REG, STORE_REG };
enum class PairReduce { SUM };
enum class MemType { VEC_STORE, VEC_LOAD, SCALAR_STORE, SCALAR_LOAD, VEC_ALL, SCALAR_ALL };
enum class MaskPattern {
    ALL, VL1, VL2, VL3, VL4, VL8, VL16, VL32, VL64, VL128, M3, M4, H, Q, ALLF
};
enum class MaskDist { DIST_NORM, DIST_US, DIST_DS, DIST_PACK };
enum class LoadDist {
    DIST_NORM, DIST_BLK, DIST_BRC_B8, DIST_BRC_B16, DIST_BRC_B32, DIST_E2B_B16, DIST_E2B_B32,
    DIST_US_B8, DIST_US_B16, DIST_DS_B8, DIST_DS_B16, DIST_UNPACK_B8, DIST_UNPACK_B16,
    DIST_UNPACK_B32, DIST_UNPACK4_B8, DIST_DINTLV_B8, DIST_DINTLV_B16, DIST_DINTLV_B32
};
enum class StoreDist {
    DIST_NORM, DIST_NORM_B8, DIST_NORM_B16, DIST_NORM_B32, DIST_FIRST_ELEMENT_B8,
    DIST_FIRST_ELEMENT_B16, DIST_FIRST_ELEMENT_B32, DIST_PACK_B16, DIST_PACK_B32, DIST_PACK_B64,
    DIST_PACK4_B32, DIST_INTLV_B8, DIST_INTLV_B16, DIST_INTLV_B32
};

struct DefaultType {};
struct RegTrait { int REG_NUM = 1; };
constexpr RegTrait RegTraitNumOne{1}, RegTraitNumTwo{2};
template <class T, const RegTrait& regTrait = RegTraitNumOne> struct RegTensor {
    using ActualT = T;
    static constexpr RegTrait trait = regTrait;
    static constexpr int REG_NUM = regTrait.REG_NUM;
};
struct MaskReg {};
struct AddrReg {};
struct UnalignReg {};
using UnalignRegForLoad = UnalignReg;
using UnalignRegForStore = UnalignReg;

struct CastTrait {
    RegLayout layoutMode = RegLayout::UNKNOWN;
    SatMode satMode = SatMode::UNKNOWN;
    MaskMergeMode mrgMode = MaskMergeMode::UNKNOWN;
    RoundMode roundMode = RoundMode::UNKNOWN;
};
#define ZEROING_ MaskMergeMode::ZEROING
#define PRECISION(Name, ...)                     \
    struct Name##SpecificMode {                  \
        MaskMergeMode mrgMode = ZEROING_;        \
        __VA_ARGS__                              \
        Name##Algo algo = Name##Algo::INTRINSIC; \
    };
PRECISION(Exp) PRECISION(Ln) PRECISION(Log)
PRECISION(Div, bool precisionMode = false;) PRECISION(Sqrt, bool precisionMode = false;)
}  // namespace Reg
namespace MicroAPI = Reg;
}  // namespace AscendC

namespace xasc {
using namespace AscendC;
using namespace AscendC::Reg;
constexpr CastTrait no_trait;
// A mode of Exp and its kin is a MaskMergeMode, or the address of a *SpecificMode.
constexpr MaskMergeMode merging(MaskMergeMode mode) { return mode; }
template <class M> constexpr MaskMergeMode merging(const M* mode) { return mode->mrgMode; }
constexpr ExpAlgo algo(MaskMergeMode) { return ExpAlgo::INTRINSIC; }
template <class M> constexpr auto algo(const M* mode) { return mode->algo; }
constexpr DivAlgo algo(const DivSpecificMode* mode) {
    return mode->precisionMode ? DivAlgo::DIFF_COMPENSATION : mode->algo;
}
constexpr SqrtAlgo algo(const SqrtSpecificMode* mode) {
    return mode->precisionMode ? SqrtAlgo::FAST_INVERSE : mode->algo;
}
}  // namespace xasc

namespace AscendC::Reg {
#define T_ class T = DefaultType
#define U_ class U = DefaultType
#define MERGE MaskMergeMode merge = ZEROING_
#define MASK const MaskReg& mask
#define HALF HighLowPart part = HighLowPart::LOWEST
#define LAYOUT RegLayout layout = RegLayout::ZERO
#define BYTES int(sizeof(T))

// Masks
template <class T, MaskPattern pattern = MaskPattern::ALL, const RegTrait& trait = RegTraitNumOne,
    MODES(BYTES, trait.REG_NUM, pattern)>
OP(create_mask) MaskReg CreateMask();
template <class T, const RegTrait& trait = RegTraitNumOne, MODES(BYTES, trait.REG_NUM)>
OP(update_mask) MaskReg UpdateMask(uint32_t& count);
template <T_, int16_t part, class R, MODES(int(part))>
OP(mask_from_bits) void MaskGenWithRegTensor(MaskReg& dst, R& a);
#define MASK_BINARY(Name, op) OP(op) void Name(MaskReg& dst, MaskReg& a, MaskReg& b, MASK);
#define MASK_UNARY(Name, op) OP(op) void Name(MaskReg& dst, MaskReg& a, MASK);
#define MASK_COPY(Name, op) OP(op) void Name(MaskReg& dst, MaskReg& a);
#define MASK_HALF(Name, op) template <HALF, MODES(part)> OP(op) void Name(MaskReg& dst, MaskReg& a);
#define MASK_SHUFFLE(Name, op)       \
    template <class T, MODES(BYTES)> \
    OP(op) void Name(MaskReg& dst, MaskReg& dst1, MaskReg& a, MaskReg& b);
// A call under its current name and its old one.
#define BOTH(SHAPE, Name, Old, op) SHAPE(Name, op) SHAPE(Old, op)
BOTH(MASK_BINARY, And, MaskAnd, mask_and)
BOTH(MASK_BINARY, Or, MaskOr, mask_or)
BOTH(MASK_BINARY, Xor, MaskXor, mask_xor)
BOTH(MASK_BINARY, Select, MaskSel, mask_select)
BOTH(MASK_UNARY, Not, MaskNot, mask_not)
BOTH(MASK_UNARY, Move, MaskMov, mask_move)
BOTH(MASK_COPY, Move, MaskMov, mask_copy)
BOTH(MASK_HALF, Pack, MaskPack, mask_pack)
BOTH(MASK_HALF, UnPack, MaskUnPack, mask_unpack)
BOTH(MASK_SHUFFLE, Interleave, MaskInterleave, mask_interleave)
BOTH(MASK_SHUFFLE, DeInterleave, MaskDeInterleave, mask_deinterleave)

// Lane by lane
#define UNARY(Name, op) \
    template <T_, MERGE, class R, MODES(merge)> OP(op) void Name(R& dst, R& a, MASK);
#define BINARY(Name, op) \
    template <T_, MERGE, class R, MODES(merge)> OP(op) void Name(R& dst, R& a, R& b, MASK);
#define FUSED(Name, op) \
    template <T_, MERGE, class R, MODES(merge)> OP(op) void Name(R& acc, R& a, R& b, MASK);
#define SCALAR(Name, op)                                 \
    template <T_, class S, MERGE, class R, MODES(merge)> \
    OP(op) void Name(R& dst, R& a, S s, MASK);
#define SHIFT(Name, op)                                      \
    template <T_, U_, MERGE, class R, class Q, MODES(merge)> \
    OP(op) void Name(R& dst, R& a, Q& b, MASK);
#define APPROXIMATE(Name, op, ...)                                                             \
    template <T_, auto mode = ZEROING_, class R, MODES(xasc::merging(mode), xasc::algo(mode))> \
    OP(op) void Name(R& dst, __VA_ARGS__, MASK);
#define COMPARES(Name, op)                                                   \
    template <T_, CMPMODE test = CMPMODE::EQ, class R, class S, MODES(test)> \
    OP(op) void Name(MaskReg& dst, R& a, S s, MASK);
UNARY(Abs, abs) UNARY(Neg, neg) UNARY(Relu, relu) UNARY(Not, not)
BINARY(Add, add) BINARY(Sub, sub) BINARY(Mul, mul) BINARY(Max, max) BINARY(Min, min)
BINARY(And, and) BINARY(Or, or) BINARY(Xor, xor) BOTH(BINARY, AbsSub, FusedAbsSub, abs_sub)
BOTH(FUSED, MulAddDst, Mula, mul_add_dst) BOTH(FUSED, MulDstAdd, FusedMulDstAdd, mul_dst_add)
SCALAR(Adds, adds) SCALAR(Muls, muls) SCALAR(Maxs, maxs) SCALAR(Mins, mins)
SCALAR(ShiftLefts, shift_lefts) SCALAR(ShiftRights, shift_rights)
SHIFT(ShiftLeft, shift_left) SHIFT(ShiftRight, shift_right)
APPROXIMATE(Exp, exp, R& a) APPROXIMATE(Ln, ln, R& a) APPROXIMATE(Log, ln, R& a)
APPROXIMATE(Sqrt, sqrt, R& a) APPROXIMATE(Div, div, R& a, R& b)
BOTH(COMPARES, Compares, CompareScalar, compares)
template <T_, CMPMODE test = CMPMODE::EQ, class R, MODES(test)>
OP(compare) void Compare(MaskReg& dst, R& a, R& b, MASK);
template <T_, class S, MERGE, class R, MODES(merge)> OP(axpy) void Axpy(R& acc, R& a, S s, MASK);
template <T_, RoundMode rounding = RoundMode::CAST_NONE, MERGE, class R, MODES(rounding, merge)>
OP(truncate) void Truncate(R& dst, R& a, MASK);

// Fills and merges
#define MOVE(Name, op)                                                                 \
    template <T_, class R> OP(op) void Name(R& dst, R& a);                             \
    template <T_, MaskMergeMode merge = MaskMergeMode::MERGING, class R, MODES(merge)> \
    OP(move_merging) void Name(R& dst, R& a, MASK);
BOTH(MOVE, Move, Copy, move)
template <T_, class R> OP(select) void Select(R& dst, R& a, R& b, MASK);
template <T_, class S, class R> OP(duplicate) void Duplicate(R& dst, S s);
template <T_, MERGE, class S, class R, class = std::enable_if_t<!__is_same(S, R)>, MODES(merge)>
OP(duplicate_masked) void Duplicate(R& dst, S s, MASK);
template <T_, HALF, MERGE, class R, MODES(part, merge)>
OP(duplicate_masked) void Duplicate(R& dst, R& a, MASK);
template <T_, IndexOrder order = IndexOrder::INCREASE_ORDER, class S, class R, MODES(order)>
OP(arange) void Arange(R& dst, S s);

// Casts
template <T_, U_, const CastTrait& trait = xasc::no_trait, class R, class Q,
    MODES(trait.layoutMode, trait.satMode, trait.mrgMode, trait.roundMode)>
OP(cast) void Cast(R& dst, Q& a, MASK);
#define EXP_SUB(Name, op)                                                    \
    template <T_, U_, LAYOUT, MERGE, class R, class Q, MODES(layout, merge)> \
    OP(op) void Name(R& dst, Q& a, Q& b, MASK);
#define MULS_CAST(Name, op)                                             \
    template <T_, U_, class S, LAYOUT, class R, class Q, MODES(layout)> \
    OP(op) void Name(R& dst, Q& a, S s, MASK);
BOTH(EXP_SUB, ExpSub, FusedExpSub, exp_sub)
BOTH(MULS_CAST, MulsCast, FusedMulsCast, muls_cast)

// Across lanes
#define SHUFFLE(Name, op) template <T_, class R> OP(op) void Name(R& dst, R& dst1, R& a, R& b);
#define RESIZE(Name, op) \
    template <T_, U_, HALF, class R, class Q, MODES(part)> OP(op) void Name(R& dst, Q& a);
#define SQUEEZE(Name, op)                                                                     \
    template <T_, GatherMaskMode store = GatherMaskMode::NO_STORE_REG, class R, MODES(store)> \
    OP(op) void Name(R& dst, R& a, MASK);
#define OLD_REDUCE(Name, op, kind)                                \
    template <T_, MERGE, class R, MODES(ReduceType::kind, merge)> \
    OP(op) void Name(R& dst, R a, MASK);
SHUFFLE(Interleave, interleave) SHUFFLE(DeInterleave, deinterleave)
RESIZE(Pack, pack) RESIZE(UnPack, unpack)
BOTH(SQUEEZE, Squeeze, GatherMask, squeeze)
template <T_, U_, class R, class Q> OP(gather_lanes) void Gather(R& dst, R& a, Q& index);
template <ReduceType kind = ReduceType::SUM, T_, U_, MERGE, class R, class Q, MODES(kind, merge)>
OP(reduce) void Reduce(R& dst, Q a, MASK);
template <ReduceType kind = ReduceType::SUM, T_, MERGE, class R, MODES(kind, merge)>
OP(reduce_block) void ReduceDataBlock(R& dst, R a, MASK);
template <ReduceType kind = ReduceType::SUM, T_, U_, MERGE, class R, class Q, MODES(kind, merge)>
OP(reduce_block) void ReduceDataBlock(R& dst, Q a, MASK);
template <PairReduce kind = PairReduce::SUM, T_, MERGE, class R, MODES(merge)>
OP(reduce_pairs) void PairReduceElem(R& dst, R a, MASK);
template <T_, U_, MERGE, class R, class Q, MODES(ReduceType::SUM, merge)>
OP(reduce) void ReduceSum(R& dst, Q a, MASK);
OLD_REDUCE(ReduceMax, reduce, MAX) OLD_REDUCE(ReduceMin, reduce, MIN)
OLD_REDUCE(ReduceSumWithDataBlock, reduce_block, SUM)
OLD_REDUCE(ReduceMaxWithDataBlock, reduce_block, MAX)
OLD_REDUCE(ReduceMinWithDataBlock, reduce_block, MIN)

// Aligned loads and stores
#define AT __ubuf__ T* p
#define MOVING __ubuf__ T*& p
#define LOAD_DIST LoadDist dist = LoadDist::DIST_NORM
#define STORE_DIST StoreDist dist = StoreDist::DIST_NORM
#define MASK_DIST MaskDist dist = MaskDist::DIST_NORM
#define REGISTER class R, class = typename R::ActualT
#define LOADS(Name, op)                                                                           \
    template <T_, LOAD_DIST, REGISTER, MODES(dist)> OP(op) void Name(R& dst, AT);                 \
    template <T_, LOAD_DIST, REGISTER, MODES(dist)> OP(op) void Name(R& dst, AT, AddrReg offset); \
    template <T_, PostLiteral post, LOAD_DIST, REGISTER, MODES(post, dist)>                       \
    OP(op) void Name(R& dst, MOVING, int32_t step);                                               \
    template <T_, LoadDist dist, REGISTER, MODES(dist)> OP(op) void Name(R& dst, R& dst1, AT);    \
    template <T_, LoadDist dist, REGISTER, MODES(dist)>                                           \
    OP(op) void Name(R& dst, R& dst1, AT, AddrReg offset);                                        \
    template <T_, PostLiteral post, LoadDist dist, REGISTER, MODES(post, dist)>                   \
    OP(op) void Name(R& dst, R& dst1, MOVING, int32_t step);                                      \
    template <T_, DataCopyMode, REGISTER>                                                         \
    OP(load_blocks) void Name(R& dst, AT, uint32_t stride, MASK);                                 \
    template <T_, DataCopyMode, PostLiteral post, REGISTER, MODES(post)>                          \
    OP(load_blocks) void Name(R& dst, MOVING, uint32_t stride, uint32_t step, MASK);              \
    template <class T, MASK_DIST, MODES(dist)> OP(load_mask) void Name(MaskReg& dst, AT);         \
    template <class T, MASK_DIST, MODES(dist)>                                                    \
    OP(load_mask) void Name(MaskReg& dst, AT, AddrReg offset);                                    \
    template <class T, PostLiteral post, MASK_DIST, MODES(post, dist)>                            \
    OP(load_mask) void Name(MaskReg& dst, MOVING, int32_t step);
#define STORES(Name, op)                                                                         \
    template <T_, STORE_DIST, REGISTER, MODES(dist)> OP(op) void Name(AT, R& a, MASK);           \
    template <T_, STORE_DIST, REGISTER, MODES(dist)>                                             \
    OP(op) void Name(AT, R& a, AddrReg offset, MASK);                                            \
    template <T_, PostLiteral post, STORE_DIST, REGISTER, MODES(post, dist)>                     \
    OP(op) void Name(MOVING, R& a, int32_t step, MASK);                                          \
    template <T_, StoreDist dist, REGISTER, MODES(dist)> OP(op) void Name(AT, R& a, R& b, MASK); \
    template <T_, StoreDist dist, REGISTER, MODES(dist)>                                         \
    OP(op) void Name(AT, R& a, R& b, AddrReg offset, MASK);                                      \
    template <T_, DataCopyMode, REGISTER>                                                        \
    OP(store_blocks) void Name(AT, R& a, uint32_t stride, MASK);                                 \
    template <T_, DataCopyMode, PostLiteral post, REGISTER, MODES(post)>                         \
    OP(store_blocks) void Name(MOVING, R& a, uint32_t stride, uint32_t step, MASK);              \
    template <class T, MASK_DIST, MODES(dist)> OP(store_mask) void Name(AT, MaskReg& a);         \
    template <class T, MASK_DIST, MODES(dist)>                                                   \
    OP(store_mask) void Name(AT, MaskReg& a, AddrReg offset);                                    \
    template <class T, PostLiteral post, MASK_DIST, MODES(post, dist)>                           \
    OP(store_mask) void Name(MOVING, MaskReg& a, int32_t step);
BOTH(LOADS, LoadAlign, DataCopy, load_align)
BOTH(STORES, StoreAlign, DataCopy, store_align)
template <class T, MODES(BYTES)>
OP(address) AddrReg CreateAddrReg(
    uint16_t i0, uint32_t s0, uint16_t i1 = 0, uint32_t s1 = 0, uint16_t i2 = 0, uint32_t s2 = 0,
    uint16_t i3 = 0, uint32_t s3 = 0);

// Indexed loads and stores
#define GATHER(Name, op)                                            \
    template <class D = DefaultType, class T, U_, class R, class Q> \
    OP(op) void Name(R& dst, AT, Q& index, MASK);
#define GATHER_BLOCKS(Name, op) \
    template <T_, class R, class Q> OP(op) void Name(R& dst, AT, Q& index, MASK);
#define SCATTER(Name, op) \
    template <T_, U_, class R, class Q> OP(op) void Name(AT, R& a, Q& index, MASK);
BOTH(GATHER, Gather, DataCopyGather, gather)
BOTH(GATHER_BLOCKS, GatherB, DataCopyGatherB, gather_blocks)
BOTH(SCATTER, Scatter, DataCopyScatter, scatter)

// Unaligned streams
#define STREAM UnalignReg& stream
#define POST PostLiteral post = PostLiteral::POST_MODE_UPDATE
#define PRIME(Name, op) template <class T> OP(op) void Name(STREAM, AT);
#define LOAD_STREAM(Name, op)                                     \
    template <T_, REGISTER> OP(op) void Name(R& dst, STREAM, AT); \
    template <T_, POST, REGISTER, MODES(post)>                    \
    OP(op) void Name(R& dst, STREAM, MOVING, uint32_t step);
#define STORE_STREAM(Name, op)                             \
    template <T_, POST, REGISTER, MODES(post)>             \
    OP(op) void Name(MOVING, R& a, STREAM, uint32_t step); \
    template <class T> OP(store_mask_unalign) void Name(MOVING, MaskReg& a, STREAM);
#define FLUSH(Name, op) \
    template <class T, POST, MODES(post)> OP(op) void Name(MOVING, STREAM, int32_t step);
BOTH(PRIME, LoadUnAlignPre, DataCopyUnAlignPre, load_unalign_pre)
BOTH(LOAD_STREAM, LoadUnAlign, DataCopyUnAlign, load_unalign)
BOTH(STORE_STREAM, StoreUnAlign, DataCopyUnAlign, store_unalign)
BOTH(FLUSH, StoreUnAlignPost, DataCopyUnAlignPost, store_unalign_post)
template <T_, class R> void Load(R& dst, AT) {
    UnalignReg stream;
    LoadUnAlignPre(stream, p);
    LoadUnAlign(dst, stream, p);
}
template <T_, class R> void Store(AT, R& a, uint32_t count = GetVecLen() / sizeof(T)) {
    UnalignReg stream;
    StoreUnAlign(p, a, stream, count);
    StoreUnAlignPost(p, stream, 0);
}

template <MemType earlier, MemType later, MODES(earlier, later)> OP(barrier) void LocalMemBar();
}  // namespace AscendC::Reg

namespace xasc {
template <auto earlier, auto later, MODES(earlier, later)>
OP(barrier) void mem_bar(Modes<earlier, later> modes);
constexpr Modes<MemType::VEC_STORE, MemType::VEC_LOAD> VST_VLD;
constexpr Modes<MemType::VEC_STORE, MemType::VEC_STORE> VST_VST;
constexpr Modes<MemType::VEC_LOAD, MemType::VEC_STORE> VLD_VST;
constexpr Modes<MemType::VEC_ALL, MemType::VEC_ALL> VV_ALL;
}  // namespace xasc
using xasc::mem_bar, xasc::VST_VLD, xasc::VST_VST, xasc::VLD_VST, xasc::VV_ALL;
