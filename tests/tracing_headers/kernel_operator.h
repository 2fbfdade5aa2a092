// A stand-in for Ascend C that moves no data. Each call prints the core that makes it, the op that
// it stands for, and the operands of that op. Fields are as narrow as the vendor's.
#pragma once
#include <cstdint>
#include <cstdio>

#define __global__
#define __aicore__
#define __vector__
#define __cube__
#define __mix__(cubes, vectors)
#define __gm__
#define __ubuf__
#define ASCEND_IS_AIC (AscendC::isCube)
#define ASCEND_IS_AIV (!AscendC::isCube)

template <typename Bits, int>
struct NarrowFloat {
    NarrowFloat(float = 0) {}
    operator float() const { return 0; }
    Bits bits = 0;
};
using half = NarrowFloat<uint16_t, 0>;
using bfloat16_t = NarrowFloat<uint16_t, 1>;
using fp8_e4m3fn_t = NarrowFloat<uint8_t, 0>;
using fp8_e5m2_t = NarrowFloat<uint8_t, 1>;
using fp8_e8m0_t = NarrowFloat<uint8_t, 2>;
using fp4x2_e2m1_t = NarrowFloat<uint8_t, 3>;

enum class CacheMode { CACHE_MODE_DISABLE };
enum { PIPE_S, PIPE_V, PIPE_M, PIPE_MTE1, PIPE_MTE2, PIPE_MTE3, PIPE_FIX, PIPE_ALL };
enum { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };
enum class QuantMode_t { NoQuant, F322F16, F322BF16 };

namespace AscendC {
inline bool isCube;
inline int64_t block, subBlock;
inline int64_t GetBlockIdx() { return block; }
inline int64_t GetSubBlockIdx() { return subBlock; }

template <typename Kernel>
void Launch(int64_t count, bool hasCube, int vectors, Kernel kernel)
{
    for (int64_t core = 0; core < count; ++core) {
        for (int unit = -hasCube; unit < vectors; ++unit) {
            isCube = unit < 0;
            subBlock = isCube ? 0 : unit;
            block = isCube ? core : core * vectors + unit;
            kernel();
        }
    }
}

template <typename... Numbers>
void Trace(const char* op, Numbers... numbers)
{
    std::printf("%s %s", isCube ? "cube" : "vector", op);
    (std::printf(" %lld", static_cast<long long>(numbers)), ...);
    std::printf("\n");
}

enum class TPosition { VECCALC, A1, A2, B2, CO1 };
enum class CO2Layout { ROW_MAJOR };
struct FixpipeConfig { CO2Layout layout; bool toUb; };
constexpr FixpipeConfig CFG_ROW_MAJOR{};

template <typename T>
struct Tensor {
    Tensor() = default;
    Tensor(TPosition, uint32_t address, uint32_t) : at(address) {}
    void SetGlobalBuffer(T* pointer) { data = pointer; }
    void SetL2CacheHint(CacheMode) {}
    void* GetPhyAddr() const { return nullptr; }
    T GetValue(int64_t index) const { return data ? data[index] : T(); }
    void SetValue(int64_t, T) const {}
    Tensor operator[](int64_t index) const { return Moved<T>(at + index * sizeof(T)); }
    template <typename U> Tensor<U> ReinterpretCast() const { return Moved<U>(at); }
    template <typename U> static Tensor<U> Moved(int64_t to) { Tensor<U> moved; moved.at = to; return moved; }
    int64_t at = 0;
    T* data = nullptr;
};
template <typename T> using LocalTensor = Tensor<T>;
template <typename T> using GlobalTensor = Tensor<T>;

struct DataCopyParams { uint16_t blockCount = 1, blockLen = 0, srcGap = 0, dstGap = 0; };
struct DataCopyExtParams { uint16_t blockCount = 1; uint32_t blockLen = 0; int64_t srcStride = 0, dstStride = 0; };
template <typename T>
struct DataCopyPadExtParams { bool isPad = false; uint8_t leftPadding = 0, rightPadding = 0; T paddingValue{}; };
struct Nd2NzParams {
    uint16_t ndNum = 0, dnNum = 0, nValue = 0, dstNzC0Stride = 0, dstNzNStride = 0;
    uint32_t dValue = 0;
#if __NPU_ARCH__ == 2201
    uint16_t srcDValue = 0;
#else
    uint64_t srcDValue = 0;
#endif
};
using Dn2NzParams = Nd2NzParams;
struct LoadData2DParamsV2 {
    uint32_t mStartPosition = 0, kStartPosition = 0;
    uint16_t mStep = 0, kStep = 0, dstStride = 0;
    int32_t srcStride = 0;
    bool ifTranspose = false;
};
struct LoadData2DMxParams {
    uint16_t xStartPosition = 0, yStartPosition = 0, srcStride = 0, dstStride = 0;
    uint8_t xStep = 0, yStep = 0;
};
struct MmadParams {
    uint16_t m = 0, n = 0, k = 0;
    uint8_t unitFlag = 0;
    bool cmatrixInitVal = true, disableGemv = false, kDirectionAlign = false;
};
template <CO2Layout>
struct FixpipeParamsArch3510 {
    uint16_t mSize = 0, nSize = 0, srcStride = 0;
    uint32_t dstStride = 0;
    uint8_t unitFlag = 0, dualDstCtl = 0;
    bool reluEn = false, subBlockId = false;
    QuantMode_t quantPre{};
};
template <typename T> struct InitConstValueParams { uint16_t repeatTimes = 0, blockNum = 0; };

void DataCopy(auto to, auto from, DataCopyParams p)
{
    Trace("data_copy", from.at, to.at, p.blockCount, p.blockLen, p.srcGap, p.dstGap);
}
void DataCopyPad(auto to, auto from, DataCopyExtParams p, auto...)
{
    Trace("data_copy_pad", from.at, to.at, p.blockCount, p.blockLen, p.srcStride, p.dstStride);
}
void DataCopy(auto to, auto from, Nd2NzParams p)
{
    Trace("nd_to_nz", from.at, to.at, p.nValue, p.dValue, p.srcDValue, p.dstNzC0Stride);
}
void LoadData(auto to, auto from, LoadData2DParamsV2 p)
{
    Trace("load_data", from.at, to.at, p.mStartPosition, p.kStartPosition, p.mStep, p.kStep, p.srcStride, p.dstStride);
}
// The place of scales in L0 is a sixteenth of that of their factor.
void LoadData(auto to, auto from, auto scales, LoadData2DParamsV2 data, LoadData2DMxParams p)
{
    LoadData(to, from, data);
    Trace("load_scales", scales.at, to.at / 16, p.xStartPosition, p.yStartPosition, p.xStep, p.yStep, p.srcStride, p.dstStride);
}
void Mmad(auto c, auto a, auto b, MmadParams p) { Trace("mmad", a.at, b.at, c.at, p.m, p.n, p.k, !p.cmatrixInitVal); }
void MmadMx(auto... arguments) { Mmad(arguments...); }
template <typename To, typename From, const FixpipeConfig&>
void Fixpipe(Tensor<To> to, Tensor<From> from, auto p)
{
    Trace("fixpipe", from.at, to.at, p.mSize, p.nSize, p.srcStride, p.dstStride);
}
void Fill(auto to, auto p) { Trace("fill", to.at, p.blockNum); }
template <int> void asc_vf_call(auto...) { Trace("vf"); }
template <int> void SetFlag(int32_t id) { Trace("set_flag", id); }
template <int> void WaitFlag(int32_t id) { Trace("wait_flag", id); }
template <int, int> void CrossCoreSetFlag(uint16_t id) { Trace("set_cross_flag", id); }
template <int, int> void CrossCoreWaitFlag(uint16_t id) { Trace("wait_cross_flag", id); }
template <int pipe> void PipeBarrier() { if (pipe != PIPE_ALL) Trace("pipe_barrier"); }

// No op stands for these.
void DataCopy(auto, auto, int) {}
void DataCopyL1ToUB(auto, auto, int) {}
template <int, int> void SetCtrlSpr(int) {}
template <int, int> void ResetCtrlSpr() {}
template <typename> void SetAtomicAdd() {}
inline void DisableDmaAtomic() {}
inline void InitSocState() {}
}

#if __NPU_ARCH__ == 2201
#include "a2.h"
#endif
