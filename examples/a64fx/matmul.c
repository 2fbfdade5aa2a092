// C11 for the A64FX and its 512-bit vectors, written by xasc from matmul.mlir.
// Build: aarch64-linux-gnu-gcc -O2 -mcpu=a64fx -msve-vector-bits=512 -c matmul.c
// For Clang, add -fno-strict-aliasing.

#ifdef __FAST_MATH__
#error "This code relies on infinities, NaN and the order of its sums; drop -ffast-math."
#endif
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("fp-contract=off", "no-strict-aliasing", "no-schedule-insns")
#else
#pragma STDC FP_CONTRACT OFF
#endif

#include <arm_sve.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

static inline int64_t min64(int64_t a, int64_t b) { return a < b ? a : b; }

static inline int64_t max64(int64_t a, int64_t b) { return a > b ? a : b; }

// Whole cache lines, and at least one.
static inline void *new_scratch(int64_t bytes)
{
    size_t lines = (size_t)bytes / 256 + 1;
    return bytes < 0 ? NULL : aligned_alloc(256, lines * 256);
}

// The caller provides each array, in row-major order. None may overlap another.
//   a: a_dim0 x a_dim1 of f16
//   b: b_dim0 x b_dim1 of f16
//   result0: a_dim0 x b_dim1 of f32
// It takes on trust that:
//   a_dim1 == b_dim0
// It returns 0, or else:
//   1: there is no memory for scratch
int matmul(const float16_t *restrict a, const float16_t *restrict b, int64_t a_dim0, int64_t a_dim1,
    int64_t b_dim0, int64_t b_dim1, float *restrict result0)
{
    (void)b_dim0;
    svbool_t all = svptrue_b8();
    float *right_block = new_scratch(min64((b_dim1 + 47) / 48, 18) * 196864);
    _Alignas(256) float left_panel[8256];
    if (!right_block) {
        return 1;
    }
    int64_t trips = (b_dim1 + 863) / 864;
    int64_t trips_1 = max64((a_dim1 + 1023) / 1024, 1);
    int64_t trips_2 = (a_dim0 + 7) / 8;
    for (int64_t n_block = 0; n_block < trips; ++n_block) {
        int64_t block_columns = min64(864, b_dim1 - n_block * 864);
        int64_t trips_3 = (block_columns + 47) / 48;
        for (int64_t k_block = 0; k_block < trips_1; ++k_block) {
            int64_t depth = min64(1024, a_dim1 - k_block * 1024);
            svbool_t written = svwhilelt_b32_s64(0, 48);
            for (int64_t step = 0; step < depth; ++step) {
                for (int64_t panel = 0; panel < trips_3; ++panel) {
                    svbool_t inside = svwhilelt_b32_s64(panel * 48, block_columns);
                    const float16_t *b_at = &b[n_block * 864 + k_block * b_dim1 * 1024 + step * b_dim1
                        + panel * 48];
                    svuint32_t part = svld1uh_u32(inside, (const uint16_t *)b_at);
                    svfloat32_t part_1 = svcvt_f32_f16_x(all, svreinterpret_f16_u32(part));
                    float *right_block_at = &right_block[step * 48 + panel * 49216];
                    svst1_f32(written, right_block_at, part_1);
                    svbool_t inside_1 = svwhilelt_b32_s64(panel * 48 + 16, block_columns);
                    svuint32_t part_2 = svld1uh_u32(inside_1, (const uint16_t *)&b_at[16]);
                    svfloat32_t part_3 = svcvt_f32_f16_x(all, svreinterpret_f16_u32(part_2));
                    svst1_f32(written, &right_block_at[16], part_3);
                    svbool_t inside_2 = svwhilelt_b32_s64(panel * 48 + 32, block_columns);
                    svuint32_t part_4 = svld1uh_u32(inside_2, (const uint16_t *)&b_at[32]);
                    svfloat32_t part_5 = svcvt_f32_f16_x(all, svreinterpret_f16_u32(part_4));
                    svst1_f32(written, &right_block_at[32], part_5);
                }
            }
            int64_t trips_4 = (depth + 15) / 16;
            for (int64_t m_panel = 0; m_panel < trips_2; ++m_panel) {
                int64_t rows = min64(8, a_dim0 - m_panel * 8);
                int64_t least = min64(1, rows - 1);
                int64_t least_1 = min64(2, rows - 1);
                int64_t least_2 = min64(3, rows - 1);
                int64_t least_3 = min64(4, rows - 1);
                int64_t least_4 = min64(5, rows - 1);
                int64_t least_5 = min64(6, rows - 1);
                for (int64_t chunk = 0; chunk < trips_4; ++chunk) {
                    svbool_t inside = svwhilelt_b32_s64(chunk * 16, depth);
                    const float16_t *a_at = &a[k_block * 1024 + m_panel * a_dim1 * 8 + chunk * 16];
                    svuint32_t part = svld1uh_u32(inside, (const uint16_t *)a_at);
                    svfloat32_t part_1 = svcvt_f32_f16_x(all, svreinterpret_f16_u32(part));
                    svuint32_t part_2 = svld1uh_u32(inside, (const uint16_t *)&a_at[a_dim1 * least]);
                    svfloat32_t part_3 = svcvt_f32_f16_x(all, svreinterpret_f16_u32(part_2));
                    svuint32_t part_4 = svld1uh_u32(inside, (const uint16_t *)&a_at[a_dim1 * least_1]);
                    svfloat32_t part_5 = svcvt_f32_f16_x(all, svreinterpret_f16_u32(part_4));
                    svuint32_t part_6 = svld1uh_u32(inside, (const uint16_t *)&a_at[a_dim1 * least_2]);
                    svfloat32_t part_7 = svcvt_f32_f16_x(all, svreinterpret_f16_u32(part_6));
                    svuint32_t part_8 = svld1uh_u32(inside, (const uint16_t *)&a_at[a_dim1 * least_3]);
                    svfloat32_t part_9 = svcvt_f32_f16_x(all, svreinterpret_f16_u32(part_8));
                    svuint32_t part_10 = svld1uh_u32(inside, (const uint16_t *)&a_at[a_dim1 * least_4]);
                    svfloat32_t part_11 = svcvt_f32_f16_x(all, svreinterpret_f16_u32(part_10));
                    svuint32_t part_12 = svld1uh_u32(inside, (const uint16_t *)&a_at[a_dim1 * least_5]);
                    svfloat32_t part_13 = svcvt_f32_f16_x(all, svreinterpret_f16_u32(part_12));
                    svuint32_t part_14 = svld1uh_u32(inside, (const uint16_t *)&a_at[a_dim1 * rows - a_dim1]);
                    svfloat32_t part_15 = svcvt_f32_f16_x(all, svreinterpret_f16_u32(part_14));
                    svfloat32_t zip = svzip1_f32(part_1, part_9);
                    svfloat32_t zip_1 = svzip2_f32(part_1, part_9);
                    svfloat32_t zip_2 = svzip1_f32(part_5, part_13);
                    svfloat32_t zip_3 = svzip2_f32(part_5, part_13);
                    svfloat32_t zip_4 = svzip1_f32(zip, zip_2);
                    svfloat32_t zip_5 = svzip2_f32(zip, zip_2);
                    svfloat32_t zip_6 = svzip1_f32(zip_1, zip_3);
                    svfloat32_t zip_7 = svzip2_f32(zip_1, zip_3);
                    svfloat32_t zip_8 = svzip1_f32(part_3, part_11);
                    svfloat32_t zip_9 = svzip2_f32(part_3, part_11);
                    svfloat32_t zip_10 = svzip1_f32(part_7, part_15);
                    svfloat32_t zip_11 = svzip2_f32(part_7, part_15);
                    svfloat32_t zip_12 = svzip1_f32(zip_8, zip_10);
                    svfloat32_t zip_13 = svzip2_f32(zip_8, zip_10);
                    svfloat32_t zip_14 = svzip1_f32(zip_9, zip_11);
                    svfloat32_t zip_15 = svzip2_f32(zip_9, zip_11);
                    svfloat32_t zip_16 = svzip1_f32(zip_4, zip_12);
                    svfloat32_t zip_17 = svzip2_f32(zip_4, zip_12);
                    svfloat32_t zip_18 = svzip1_f32(zip_5, zip_13);
                    svfloat32_t zip_19 = svzip2_f32(zip_5, zip_13);
                    svfloat32_t zip_20 = svzip1_f32(zip_6, zip_14);
                    svfloat32_t zip_21 = svzip2_f32(zip_6, zip_14);
                    svfloat32_t zip_22 = svzip1_f32(zip_7, zip_15);
                    svfloat32_t zip_23 = svzip2_f32(zip_7, zip_15);
                    svst1_f32(all, &left_panel[chunk * 128], zip_16);
                    svst1_f32(all, &left_panel[chunk * 128 + 16], zip_17);
                    svst1_f32(all, &left_panel[chunk * 128 + 32], zip_18);
                    svst1_f32(all, &left_panel[chunk * 128 + 48], zip_19);
                    svst1_f32(all, &left_panel[chunk * 128 + 64], zip_20);
                    svst1_f32(all, &left_panel[chunk * 128 + 80], zip_21);
                    svst1_f32(all, &left_panel[chunk * 128 + 96], zip_22);
                    svst1_f32(all, &left_panel[chunk * 128 + 112], zip_23);
                }
                for (int64_t n_panel = 0; n_panel < trips_3; ++n_panel) {
                    int64_t columns = min64(48, block_columns - n_panel * 48);
                    svbool_t inside = svwhilelt_b32_s64(0, columns);
                    svbool_t inside_1 = svwhilelt_b32_s64(16, columns);
                    svbool_t inside_2 = svwhilelt_b32_s64(32, columns);
                    int64_t value = k_block * 1024 - 1 >= 0 ? columns : 0;
                    svbool_t kept = svwhilelt_b32_s64(0, value);
                    svbool_t kept_1 = svwhilelt_b32_s64(16, value);
                    svbool_t kept_2 = svwhilelt_b32_s64(32, value);
                    float *result0_at = &result0[n_block * 864 + m_panel * b_dim1 * 8 + n_panel * 48];
                    svfloat32_t sum = svld1_f32(kept, result0_at);
                    svfloat32_t sum_1 = svld1_f32(kept_1, &result0_at[16]);
                    svfloat32_t sum_2 = svld1_f32(kept_2, &result0_at[32]);
                    svfloat32_t sum_3 = svld1_f32(kept, &result0_at[b_dim1 * least]);
                    svfloat32_t sum_4 = svld1_f32(kept_1, &result0_at[b_dim1 * least + 16]);
                    svfloat32_t sum_5 = svld1_f32(kept_2, &result0_at[b_dim1 * least + 32]);
                    svfloat32_t sum_6 = svld1_f32(kept, &result0_at[b_dim1 * least_1]);
                    svfloat32_t sum_7 = svld1_f32(kept_1, &result0_at[b_dim1 * least_1 + 16]);
                    svfloat32_t sum_8 = svld1_f32(kept_2, &result0_at[b_dim1 * least_1 + 32]);
                    svfloat32_t sum_9 = svld1_f32(kept, &result0_at[b_dim1 * least_2]);
                    svfloat32_t sum_10 = svld1_f32(kept_1, &result0_at[b_dim1 * least_2 + 16]);
                    svfloat32_t sum_11 = svld1_f32(kept_2, &result0_at[b_dim1 * least_2 + 32]);
                    svfloat32_t sum_12 = svld1_f32(kept, &result0_at[b_dim1 * least_3]);
                    svfloat32_t sum_13 = svld1_f32(kept_1, &result0_at[b_dim1 * least_3 + 16]);
                    svfloat32_t sum_14 = svld1_f32(kept_2, &result0_at[b_dim1 * least_3 + 32]);
                    svfloat32_t sum_15 = svld1_f32(kept, &result0_at[b_dim1 * least_4]);
                    svfloat32_t sum_16 = svld1_f32(kept_1, &result0_at[b_dim1 * least_4 + 16]);
                    svfloat32_t sum_17 = svld1_f32(kept_2, &result0_at[b_dim1 * least_4 + 32]);
                    svfloat32_t sum_18 = svld1_f32(kept, &result0_at[b_dim1 * least_5]);
                    svfloat32_t sum_19 = svld1_f32(kept_1, &result0_at[b_dim1 * least_5 + 16]);
                    svfloat32_t sum_20 = svld1_f32(kept_2, &result0_at[b_dim1 * least_5 + 32]);
                    svfloat32_t sum_21 = svld1_f32(kept, &result0_at[b_dim1 * rows - b_dim1]);
                    svfloat32_t sum_22 = svld1_f32(kept_1, &result0_at[b_dim1 * rows + 16 - b_dim1]);
                    svfloat32_t sum_23 = svld1_f32(kept_2, &result0_at[b_dim1 * rows + 32 - b_dim1]);
                    for (int64_t k = 0; k < depth; ++k) {
                        float *right_block_at = &right_block[n_panel * 49216 + k * 48];
                        svfloat32_t b_1 = svld1_f32(inside, right_block_at);
                        svfloat32_t b_2 = svld1_f32(inside_1, &right_block_at[16]);
                        svfloat32_t b_3 = svld1_f32(inside_2, &right_block_at[32]);
                        svfloat32_t a_1 = svdup_n_f32(left_panel[k * 8]);
                        sum = svmla_f32_x(all, sum, b_1, a_1);
                        sum_1 = svmla_f32_x(all, sum_1, b_2, a_1);
                        sum_2 = svmla_f32_x(all, sum_2, b_3, a_1);
                        svfloat32_t a_2 = svdup_n_f32(left_panel[k * 8 + 1]);
                        sum_3 = svmla_f32_x(all, sum_3, b_1, a_2);
                        sum_4 = svmla_f32_x(all, sum_4, b_2, a_2);
                        sum_5 = svmla_f32_x(all, sum_5, b_3, a_2);
                        svfloat32_t a_3 = svdup_n_f32(left_panel[k * 8 + 2]);
                        sum_6 = svmla_f32_x(all, sum_6, b_1, a_3);
                        sum_7 = svmla_f32_x(all, sum_7, b_2, a_3);
                        sum_8 = svmla_f32_x(all, sum_8, b_3, a_3);
                        svfloat32_t a_4 = svdup_n_f32(left_panel[k * 8 + 3]);
                        sum_9 = svmla_f32_x(all, sum_9, b_1, a_4);
                        sum_10 = svmla_f32_x(all, sum_10, b_2, a_4);
                        sum_11 = svmla_f32_x(all, sum_11, b_3, a_4);
                        svfloat32_t a_5 = svdup_n_f32(left_panel[k * 8 + 4]);
                        sum_12 = svmla_f32_x(all, sum_12, b_1, a_5);
                        sum_13 = svmla_f32_x(all, sum_13, b_2, a_5);
                        sum_14 = svmla_f32_x(all, sum_14, b_3, a_5);
                        svfloat32_t a_6 = svdup_n_f32(left_panel[k * 8 + 5]);
                        sum_15 = svmla_f32_x(all, sum_15, b_1, a_6);
                        sum_16 = svmla_f32_x(all, sum_16, b_2, a_6);
                        sum_17 = svmla_f32_x(all, sum_17, b_3, a_6);
                        svfloat32_t a_7 = svdup_n_f32(left_panel[k * 8 + 6]);
                        sum_18 = svmla_f32_x(all, sum_18, b_1, a_7);
                        sum_19 = svmla_f32_x(all, sum_19, b_2, a_7);
                        sum_20 = svmla_f32_x(all, sum_20, b_3, a_7);
                        svfloat32_t a_8 = svdup_n_f32(left_panel[k * 8 + 7]);
                        sum_21 = svmla_f32_x(all, sum_21, b_1, a_8);
                        sum_22 = svmla_f32_x(all, sum_22, b_2, a_8);
                        sum_23 = svmla_f32_x(all, sum_23, b_3, a_8);
                    }
                    svst1_f32(inside_2, &result0_at[b_dim1 * rows + 32 - b_dim1], sum_23);
                    svst1_f32(inside_1, &result0_at[b_dim1 * rows + 16 - b_dim1], sum_22);
                    svst1_f32(inside, &result0_at[b_dim1 * rows - b_dim1], sum_21);
                    svst1_f32(inside_2, &result0_at[b_dim1 * least_5 + 32], sum_20);
                    svst1_f32(inside_1, &result0_at[b_dim1 * least_5 + 16], sum_19);
                    svst1_f32(inside, &result0_at[b_dim1 * least_5], sum_18);
                    svst1_f32(inside_2, &result0_at[b_dim1 * least_4 + 32], sum_17);
                    svst1_f32(inside_1, &result0_at[b_dim1 * least_4 + 16], sum_16);
                    svst1_f32(inside, &result0_at[b_dim1 * least_4], sum_15);
                    svst1_f32(inside_2, &result0_at[b_dim1 * least_3 + 32], sum_14);
                    svst1_f32(inside_1, &result0_at[b_dim1 * least_3 + 16], sum_13);
                    svst1_f32(inside, &result0_at[b_dim1 * least_3], sum_12);
                    svst1_f32(inside_2, &result0_at[b_dim1 * least_2 + 32], sum_11);
                    svst1_f32(inside_1, &result0_at[b_dim1 * least_2 + 16], sum_10);
                    svst1_f32(inside, &result0_at[b_dim1 * least_2], sum_9);
                    svst1_f32(inside_2, &result0_at[b_dim1 * least_1 + 32], sum_8);
                    svst1_f32(inside_1, &result0_at[b_dim1 * least_1 + 16], sum_7);
                    svst1_f32(inside, &result0_at[b_dim1 * least_1], sum_6);
                    svst1_f32(inside_2, &result0_at[b_dim1 * least + 32], sum_5);
                    svst1_f32(inside_1, &result0_at[b_dim1 * least + 16], sum_4);
                    svst1_f32(inside, &result0_at[b_dim1 * least], sum_3);
                    svst1_f32(inside_2, &result0_at[32], sum_2);
                    svst1_f32(inside_1, &result0_at[16], sum_1);
                    svst1_f32(inside, result0_at, sum);
                }
            }
        }
    }
    free(right_block);
    return 0;
}
