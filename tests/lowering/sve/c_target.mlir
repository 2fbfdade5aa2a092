// RUN: xasc-opt %s --split-input-file -t sve-c | filecheck %s

// CHECK: // Build: aarch64-linux-gnu-gcc -O2 -mcpu=a64fx -msve-vector-bits=512 -c dot.c
// CHECK: #pragma GCC optimize("fp-contract=off", "no-strict-aliasing", "no-schedule-insns")
func.func @dot(%x: memref<?xf32>, %y: memref<?xf32>) -> f32 {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c16 = arith.constant 16 : index
  %zero = arith.constant 0.0 : f32
  %n = memref.dim %x, %c0 : memref<?xf32>
  %0 = sve.dup %zero : !sve.vec<f32>
  %1 = scf.for %i = %c0 to %n step %c16 iter_args(%sum = %0) -> !sve.vec<f32> {
    %2 = arith.muli %i, %c4 : index
    %inside = sve.whilelt b32 %i, %n
    %3 = sve.ld1 %inside, %x + %2 : !sve.vec<f32>
    %4 = sve.ld1 %inside, %y + %2 : !sve.vec<f32>
    %5 = sve.mla merge %inside, %sum, %3, %4 : !sve.vec<f32>
    scf.yield %5 : !sve.vec<f32>
  }
  %6 = sve.ptrue b32
  %total = sve.reduce add %6, %1 : f32
  return %total : f32
}
// CHECK:      //   x: x_dim0 of f32
// CHECK:      // It returns 0.
// CHECK-NEXT: int dot(const float *restrict x, const float *restrict y, int64_t x_dim0, int64_t y_dim0,
// CHECK-NEXT:     float *restrict result0)
// CHECK:          svfloat32_t sum = svdup_n_f32(0.0f);
// CHECK-NEXT:     for (int64_t i = 0; i < x_dim0; i += 16) {
// CHECK-NEXT:         svbool_t inside = svwhilelt_b32_s64(i, x_dim0);
// CHECK-NEXT:         svfloat32_t x_lanes = svld1_f32(inside, &x[i]);
// CHECK-NEXT:         svfloat32_t y_lanes = svld1_f32(inside, &y[i]);
// CHECK-NEXT:         sum = svmla_f32_m(inside, sum, x_lanes, y_lanes);
// CHECK-NEXT:     }
// CHECK-NEXT:     float total = svaddv_f32(all, sum);
// CHECK-NEXT:     *result0 = total;

// -----

func.func @addresses(%x: memref<?xbf16>, %raw: memref<?xi64>, %bytes: index, %i: index) {
  %c4 = arith.constant 4 : index
  %0 = arith.muli %i, %c4 : index
  %all = sve.ptrue b32
  %stream = sve.tag %x tag 65 : memref<?xbf16>
  sve.prefetch l2 load %stream + %0
  %wide = sve.ld1 %all, %stream + %0 bytes 2 : !sve.vec<ui32>
  sve.st1 %all, %raw + %0, %wide
  sve.st1 %all, %raw + %bytes, %wide
  return
}
// CHECK-LABEL: int addresses(
// CHECK:      const uint16_t *stream = TAGGED(x, 0x41);
// CHECK-NEXT: __builtin_prefetch(&stream[i * 2], 0, 2);
// CHECK-NEXT: svuint32_t wide = svld1uh_u32(all, &stream[i * 2]);
// CHECK-NEXT: svst1_u32(all, (uint32_t *)raw + i, wide);
// CHECK-NEXT: svst1_u32(all, AT(uint32_t, raw, bytes), wide);

// -----

func.func @scratch(%n: index, %fine: i1) -> memref<?x4xf32> {
  asc.assume %n in [1, 99]
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %one = arith.constant 1.0 : f32
  %more = arith.addi %n, %c1 : index
  %y = memref.alloc(%more) : memref<?x4xf32>
  %shared = memref.alloc(%n) : memref<?xf32>
  scf.for %i = %c0 to %n step %c1 {
    %small = memref.alloc() : memref<8xf32>
    %own = memref.alloc(%n) : memref<?xf32>
    cf.assert %fine, "it must be fine"
    memref.store %one, %small[%c1] : memref<8xf32>
  } {sve.threads}
  return %y : memref<?x4xf32>
}
// CHECK:      -msve-vector-bits=512 -fopenmp -c scratch.c
// CHECK:      //   result0: (n + 1) x 4 of f32
// CHECK-NEXT: // It returns 0, or else:
// CHECK-NEXT: //   1: there is no memory for scratch
// CHECK-NEXT: //   2: n is not in [1, 99]
// CHECK-NEXT: //   3: it must be fine
// CHECK:      float *shared = new_scratch(n * 4);
// CHECK:      #pragma omp parallel for reduction(max : status)
// CHECK-NEXT: for (int64_t i = 0; i < n; ++i) {
// CHECK-NEXT:     _Alignas(256) float small[8];
// CHECK-NEXT:     float *own = new_scratch(n * 4);
// CHECK:          if (!fine) {
// CHECK-NEXT:         free(own);
// CHECK-NEXT:         status = 3;
// CHECK-NEXT:         goto NEXT_TRIP;
// CHECK-NEXT:     }
// CHECK-NEXT:     small[1] = one;
// CHECK-NEXT:     free(own);
// CHECK-NEXT:     NEXT_TRIP:;
// CHECK-NEXT: }
// CHECK-NEXT: if (status != 0) {
// CHECK-NEXT:     free(shared);
// CHECK-NEXT:     return status;
