// What the Ascend C compiler and its standard headers provide around a vector function.
// These declarations are xasc's own. They serve only to give names and types to libclang.

#define __NPU_DEVICE__ 1
#ifndef __NPU_ARCH__
#define __NPU_ARCH__ 3510
#endif
#define __CCE_AICORE__ 310

#define __simd_vf__ __attribute__((annotate("vector function")))
#define __VEC_SCOPE__ if (::xasc::vector_scope)
#define __ubuf__ __attribute__((address_space(6)))
#define __local_mem__ __ubuf__
#define __gm__ __attribute__((address_space(1)))
#define GM_ADDR __gm__ uint8_t*
#define __simd_callee__
#define __no_simd_vf_fusion__
#define __aicore__
#define __global__
#define __vector__
#define __cube__
#define __host__
#define __host_aicore__
#define __forceinline__ inline
#define __mix__(...)

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long;
using size_t = unsigned long;
using half = _Float16;
using float16_t = _Float16;
using float32_t = float;
using bfloat16_t = __bf16;

namespace xasc {
constexpr bool vector_scope = true;
// The last template argument of an instruction. The importer reads the modes from its name.
template <auto...> struct Modes {};
struct fp8_e4m3fn_t { uint8_t bits; };
struct fp8_e5m2_t { uint8_t bits; };
struct fp8_e8m0_t { uint8_t bits; };
struct hifloat8_t { uint8_t bits; };
struct fp4x2_e2m1_t { uint8_t bits; };
struct fp4x2_e1m2_t { uint8_t bits; };
}  // namespace xasc
using xasc::fp8_e4m3fn_t, xasc::fp8_e5m2_t, xasc::fp8_e8m0_t;
using xasc::hifloat8_t, xasc::fp4x2_e2m1_t, xasc::fp4x2_e1m2_t;
using float8_e4m3_t = fp8_e4m3fn_t;
using float8_e5m2_t = fp8_e5m2_t;
using float8_e8m0_t = fp8_e8m0_t;
using float4_e2m1x2_t = fp4x2_e2m1_t;
using float4_e1m2x2_t = fp4x2_e1m2_t;

#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define FLT_MAX __FLT_MAX__
#define FLT_MIN __FLT_MIN__
#define FLT_EPSILON __FLT_EPSILON__
#define INT8_MAX 127
#define INT8_MIN (-128)
#define INT16_MAX 32767
#define INT16_MIN (-32768)
#define INT32_MAX 2147483647
#define INT32_MIN (-2147483647 - 1)
#define UINT8_MAX 255
#define UINT16_MAX 65535
#define UINT32_MAX 4294967295U
#define likely(condition) (condition)
#define unlikely(condition) (condition)

namespace std {
using ::int8_t, ::int16_t, ::int32_t, ::int64_t, ::size_t;
using ::uint8_t, ::uint16_t, ::uint32_t, ::uint64_t;

template <class T, T v> struct integral_constant { static constexpr T value = v; };
template <bool v> using bool_constant = integral_constant<bool, v>;
using true_type = bool_constant<true>;
using false_type = bool_constant<false>;
template <class T, class U> struct is_same : bool_constant<__is_same(T, U)> {};
template <class T, class U> constexpr bool is_same_v = __is_same(T, U);
template <class T> constexpr bool is_integral_v = __is_integral(T);
template <class T> constexpr bool is_floating_point_v = __is_floating_point(T);
template <class T> constexpr bool is_signed_v = __is_signed(T);
template <class T> constexpr bool is_unsigned_v = __is_unsigned(T);
template <bool, class T, class U> struct conditional { using type = T; };
template <class T, class U> struct conditional<false, T, U> { using type = U; };
template <bool c, class T, class U> using conditional_t = typename conditional<c, T, U>::type;
template <bool, class T = void> struct enable_if {};
template <class T> struct enable_if<true, T> { using type = T; };
template <bool c, class T = void> using enable_if_t = typename enable_if<c, T>::type;
template <class T> constexpr T min(T a, T b) { return b < a ? b : a; }
template <class T> constexpr T max(T a, T b) { return a < b ? b : a; }

template <class T> struct numeric_limits {
    static_assert(__is_integral(T), "xasc knows the limits of integers and of float");
    static constexpr T max() { return T(~0UL >> (64 - 8 * sizeof(T) + __is_signed(T))); }
    static constexpr T min() { return T(~max()); }
    static constexpr T lowest() { return min(); }
};
template <> struct numeric_limits<float> {
    static constexpr float max() { return FLT_MAX; }
    static constexpr float min() { return FLT_MIN; }
    static constexpr float lowest() { return -FLT_MAX; }
    static constexpr float epsilon() { return FLT_EPSILON; }
    static constexpr float infinity() { return INFINITY; }
    static constexpr float quiet_NaN() { return NAN; }
};
}  // namespace std

// Takes the place of an initializer that can't be read.
struct xasc_unknown { template <class T> operator T() const; };
extern xasc_unknown $;

template <auto function, class... Arguments> void asc_vf_call(Arguments...);

namespace AscendC {
namespace Std {
using namespace std;
template <class T, class U> using IsSame = is_same<T, U>;
}  // namespace Std
template <class T, class U> using IsSameType = std::is_same<T, U>;
template <class T, class... Choices> constexpr bool SupportType() {
    return (__is_same(T, Choices) || ...);
}
template <class T, int... bytes> constexpr bool SupportBytes() {
    return ((sizeof(T) == bytes) || ...);
}

constexpr uint32_t VECTOR_REG_WIDTH = 256;
constexpr uint16_t ONE_BLK_SIZE = 32;
constexpr uint32_t ONE_BLOCK_SIZE = 32;
constexpr int32_t ONE_REPEAT_BYTE_SIZE = 256, DEFAULT_BLK_NUM = 8;
constexpr int32_t B16_DATA_NUM_PER_REPEAT = 128, B32_DATA_NUM_PER_REPEAT = 64;
constexpr uint32_t GetVecLen() { return VECTOR_REG_WIDTH; }
constexpr int16_t GetDataBlockSizeInBytes() { return ONE_BLK_SIZE; }
// As templates, these give way to a user's own functions of the same names.
template <int...> constexpr uint32_t DivCeil(uint32_t a, uint32_t b) { return (a + b - 1) / b; }
template <int...> constexpr uint32_t Ceil(uint32_t a, uint32_t b) { return (a + b - 1) / b; }
template <int...> constexpr uint32_t AlignUp(uint32_t a, uint32_t b) { return Ceil(a, b) * b; }
template <int...> constexpr int32_t CeilDivision(int32_t a, int32_t b) {
    return b == 0 ? 0 : (a + b - 1) / b;
}

// Enough for the code that leads up to a __VEC_SCOPE__ block to take its pointers.
template <class T> struct LocalTensor {
    __ubuf__ T* GetPhyAddr(uint32_t offset = 0) const;
    LocalTensor operator[](uint32_t offset) const;
    template <class U> LocalTensor<U> ReinterpretCast() const;
    T GetValue(uint32_t index) const;
};
template <class T> struct GlobalTensor {};
class TPipe;
template <auto function, class... Arguments> void VF_CALL(Arguments...);
}  // namespace AscendC
