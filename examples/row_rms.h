// The root mean square of each row of a tile, in Ascend C as an engineer would write it.
//
//   xasc check examples/row_rms.h --template-args half --sweep n=1..256
#pragma once

#include "kernel_operator.h"

namespace rms {
using namespace AscendC::Reg;

constexpr uint32_t LANES = AscendC::GetVecLen() / sizeof(float);
constexpr CastTrait WIDEN = {
    RegLayout::ZERO, SatMode::UNKNOWN, MaskMergeMode::ZEROING, AscendC::RoundMode::UNKNOWN};

template <typename T>
__simd_callee__ inline void LoadAsFloat(RegTensor<float>& wide, __ubuf__ T* from, MaskReg& mask)
{
    if constexpr (sizeof(T) == sizeof(float)) {
        LoadAlign(wide, from);
    } else {
        RegTensor<T> narrow;
        LoadAlign<T, LoadDist::DIST_UNPACK_B16>(narrow, from);
        Cast<float, T, WIDEN>(wide, narrow, mask);
    }
}

template <typename T, uint32_t PITCH = 256>
__simd_vf__ inline void RowRms(__ubuf__ T* x, __ubuf__ float* rms, uint16_t rows, uint16_t n)
{
    RegTensor<float> value, sum;
    MaskReg all = CreateMask<float>();
    UnalignRegForStore out;
    const float share = 1.0f / n;
    const uint16_t chunks = (n + LANES - 1) / LANES;
    for (uint16_t row = 0; row < rows; ++row) {
        Duplicate(sum, 0.0f);
        uint32_t left = n;
        for (uint16_t chunk = 0; chunk < chunks; ++chunk) {
            MaskReg valid = UpdateMask<float>(left);
            LoadAsFloat(value, x + row * PITCH + chunk * LANES, valid);
            Mul(value, value, value, valid);
            Add(sum, sum, value, all);
        }
        Reduce<ReduceType::SUM>(sum, sum, all);
        Muls(sum, sum, share, all);
        Sqrt(sum, sum, all);
        StoreUnAlign(rms, sum, out, 1);
    }
    StoreUnAlignPost(rms, out, 0);
}
}  // namespace rms
