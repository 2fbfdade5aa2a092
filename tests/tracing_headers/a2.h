// The calls that only the A2's code makes. A vector call prints the addresses of its tensors, its
// mask and repeats or its count, and then the strides of each tensor in turn.
#pragma once

namespace AscendC {
struct LoadData2DParams { uint16_t srcStride = 0, dstGap = 0; uint8_t repeatTimes = 0; bool ifTranspose = false; };
struct LoadData2dTransposeParams { uint16_t srcStride = 0, dstGap = 0, dstFracGap = 0; uint8_t repeatTimes = 0; };
struct FixpipeParamsV220 : FixpipeParamsArch3510<CO2Layout::ROW_MAJOR> {};

void LoadData(auto to, auto from, LoadData2DParams p)
{
    Trace("load_fractals", from.at, to.at, p.repeatTimes, p.srcStride, p.dstGap);
}
void LoadDataWithTranspose(auto to, auto from, LoadData2dTransposeParams p)
{
    Trace("load_squares", from.at, to.at, p.repeatTimes, p.srcStride, p.dstGap, p.dstFracGap);
}

enum class SaturationMode { FLOAT };
template <SaturationMode> bool GetSaturationFlag() { return true; }
template <SaturationMode> void SetSaturationFlag(bool) {}

enum class RoundMode { CAST_NONE, CAST_RINT, CAST_FLOOR, CAST_CEIL, CAST_ROUND, CAST_TRUNC, CAST_ODD };
enum class CMPMODE { LT, GT, EQ, LE, GE, NE };
enum class SELMODE { VSEL_TENSOR_SCALAR_MODE, VSEL_TENSOR_TENSOR_MODE };
enum class ReduceType { SUM, MAX, MIN };
enum class ReduceOrder { ORDER_ONLY_VALUE };

struct UnaryRepeatParams { uint16_t toBlock, aBlock; uint8_t toRepeat, aRepeat; };
struct BinaryRepeatParams { uint8_t toBlock, aBlock, bBlock, toRepeat, aRepeat, bRepeat; };
struct CopyRepeatParams { uint16_t toBlock, aBlock, toRepeat, aRepeat; };
struct BrcbRepeatParams { uint16_t toBlock, toRepeat; };

// A count of lanes, or two words of bits.
struct Mask {
    Mask(int64_t lanes) : low(lanes) {}
    Mask(const uint64_t (&bits)[2]) : low(bits[0]), high(bits[1]), isBits(true) {}
    uint64_t low, high = 0;
    bool isBits = false;
};

// Returns what takes the numbers that follow the mask.
auto Masked(const char* op, Mask mask, auto... tensors)
{
    return [=](auto... rest) {
        mask.isBits ? Trace(op, tensors.at..., mask.low, mask.high, rest...) : Trace(op, tensors.at..., mask.low, rest...);
    };
}

#define TO p.toBlock, p.toRepeat
#define A p.aBlock, p.aRepeat
#define B p.bBlock, p.bRepeat
#define BOTH_FORMS(name, sources, params, tensors, ...)                                          \
    template <typename T, typename U = T>                                                        \
    void name(Tensor<T> to, sources, Mask mask, uint8_t repeats, params p)                       \
    {                                                                                            \
        Masked(#name, mask, to, tensors)(repeats, __VA_ARGS__);                                  \
    }                                                                                            \
    template <typename T, typename U = T>                                                        \
    void name(Tensor<T> to, sources, int32_t count) { Masked(#name, count, to, tensors)(); }
#define LIST(...) __VA_ARGS__
#define UNARY(name) BOTH_FORMS(name, Tensor<T> a, UnaryRepeatParams, a, TO, A)
#define WITH_SCALAR(name) BOTH_FORMS(name, LIST(Tensor<T> a, T), UnaryRepeatParams, a, TO, A)
#define BINARY(name) BOTH_FORMS(name, LIST(Tensor<T> a, Tensor<T> b), BinaryRepeatParams, LIST(a, b), TO, A, B)

UNARY(Abs) UNARY(Exp) UNARY(Ln) UNARY(Sqrt) UNARY(Relu) UNARY(Not)
WITH_SCALAR(Adds) WITH_SCALAR(Muls) WITH_SCALAR(Maxs) WITH_SCALAR(Mins) WITH_SCALAR(Axpy)
WITH_SCALAR(ShiftLeft) WITH_SCALAR(ShiftRight)
BINARY(Add) BINARY(Sub) BINARY(Mul) BINARY(Div) BINARY(Max) BINARY(Min) BINARY(And) BINARY(Or)
BINARY(MulAddDst) BINARY(FusedMulAdd)
BOTH_FORMS(Cast, LIST(Tensor<U> a, RoundMode), UnaryRepeatParams, a, TO, A)
BOTH_FORMS(Select, LIST(Tensor<U> bits, Tensor<T> a, Tensor<T> b, SELMODE), BinaryRepeatParams, LIST(bits, a, b), TO, A, B)
BOTH_FORMS(Select, LIST(Tensor<U> bits, Tensor<T> a, T, SELMODE), BinaryRepeatParams, LIST(bits, a), TO, A)

template <typename T>
void Compare(Tensor<uint8_t> to, Tensor<T> a, Tensor<T> b, CMPMODE, Mask, uint8_t repeats, BinaryRepeatParams p)
{
    Trace("Compare", to.at, a.at, b.at, repeats, A, B);
}
template <typename T>
void Compares(Tensor<uint8_t> to, Tensor<T> a, T, CMPMODE, Mask, uint8_t repeats, UnaryRepeatParams p)
{
    Trace("Compares", to.at, a.at, repeats, A);
}
template <typename T>
void Duplicate(Tensor<T> to, T, Mask mask, uint8_t repeats, uint16_t toBlock, uint8_t toRepeat)
{
    Masked("Duplicate", mask, to)(repeats, toBlock, toRepeat);
}
template <typename T> void Duplicate(Tensor<T> to, T, int32_t count) { Trace("Duplicate", to.at, count); }
template <typename T>
void Copy(Tensor<T> to, Tensor<T> a, Mask mask, uint8_t repeats, CopyRepeatParams p)
{
    Masked("Copy", mask, to, a)(repeats, TO, A);
}
template <typename T>
void Brcb(Tensor<T> to, Tensor<T> a, uint8_t repeats, BrcbRepeatParams p) { Trace("Brcb", to.at, a.at, repeats, TO); }
template <typename T>
void Gather(Tensor<T> to, Tensor<T> a, Tensor<uint32_t> offsets, uint32_t base, Mask mask, auto... rest)
{
    Masked("Gather", mask, to, a[base / sizeof(T)], offsets)(rest...);
}
template <typename T> void Transpose(Tensor<T> to, Tensor<T> a) { Trace("Transpose", to.at, a.at, 256); }
template <ReduceType, typename T>
void ReduceRepeat(Tensor<T> to, Tensor<T> a, Mask mask, int32_t repeats, int32_t toRepeat, int32_t aBlock, int32_t aRepeat, ReduceOrder)
{
    Masked("ReduceRepeat", mask, to, a)(repeats, toRepeat, aBlock, aRepeat);
}
template <ReduceType, typename T>
void ReduceDataBlock(Tensor<T> to, Tensor<T> a, Mask mask, int32_t repeats, int32_t toRepeat, int32_t aBlock, int32_t aRepeat)
{
    Masked("ReduceDataBlock", mask, to, a)(repeats, toRepeat, aBlock, aRepeat);
}
#undef TO
#undef A
#undef B
}
