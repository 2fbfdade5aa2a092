// RUN: ROUNDTRIP
// RUN: xdsl-opt %s | filecheck %s

// CHECK:      func.func @ops(%gm: memref<16x16xf16>,
// CHECK-SAME: %l1: memref<64x?xf16, #asc.layout<[n <= 256] (16:2, 4:32*align16(n)), (align16(n):32)>, #asc.l1> {asc.scratch}
func.func @ops(%gm: memref<16x16xf16>,
               %l1: memref<64x?xf16, #asc.layout<[n <= 256] (16:2, 4:32 * align16(n)), (align16(n):32)>, #asc.l1> {asc.scratch},
               %n: index, %scale: f32) {
  // CHECK-NEXT: asc.assume %n in [-3, 256]
  // CHECK-NEXT: asc.assume %n in [0, inf]
  // CHECK-NEXT: asc.assume %scale in [-inf, 1.0e-08]
  // CHECK-NEXT: asc.assume %scale in [-2.0, 1.5e+30]
  asc.assume %n in [-3, 256]
  asc.assume %n in [0, inf]
  asc.assume %scale in [-inf, 1.0e-8]
  asc.assume %scale in [-2, 1.5e30]
  // CHECK-NEXT: %open = asc.alloc : memref<16x16xf16, #asc.ub>
  // CHECK-NEXT: %split = asc.alloc(%n) : memref<8xf32, #asc.layout<[half <= 4] (half:4, 2:32)>, #asc.ub>
  %open = asc.alloc : memref<16x16xf16, #asc.ub>
  %split = asc.alloc(%n) : memref<8xf32, #asc.layout<[half <= 4] (half:4, 2:32)>, #asc.ub>
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  // CHECK:      asc.copy %gm[%c0, %c1] to %open[%c1, %c0] size [%n, %c1] {note}
  // CHECK-NEXT: asc.data_copy %open + %c0 to %l1 + %n bursts %c1 length %n src_gap %c0 dst_gap %c1
  asc.copy %gm[%c0, %c1] to %open[%c1, %c0] size [%n, %c1] {note}
  asc.data_copy %open + %c0 to %l1 + %n bursts %c1 length %n src_gap %c0 dst_gap %c1
  // CHECK-NEXT: %rows = asc.bound %n in [-1, 512]
  // CHECK-NEXT: %view = asc.view %gm + %c0 (%rows, %n) : memref<?x16xf16, #asc.layout<[m, pitch] (m:2*pitch), (16:2)>>
  // CHECK-NEXT: %flat = asc.view %gm + %c0 : memref<256xf16>
  %rows = asc.bound %n in [-1, 512]
  %view = asc.view %gm + %c0 (%rows, %n) : memref<?x16xf16, #asc.layout<[m, pitch] (m:2*pitch), (16:2)>>
  %flat = asc.view %gm + %c0 : memref<256xf16>
  // CHECK-NEXT: asc.launch %core to %n {
  asc.launch %core to %n {
    // CHECK-NEXT: %tile = asc.alloc(%rows) slot %c1 of 2 at 4096 : memref<?xf16, #asc.layout<[m <= 512] (m:2) within 64>, #asc.ub>
    %tile = asc.alloc(%rows) slot %c1 of 2 at 4096 : memref<?xf16, #asc.layout<[m <= 512] (m:2) within 64>, #asc.ub>
    %one = arith.constant 1.0 : f16
    // CHECK:      asc.data_copy_pad %tile + %c0 to %gm + %core bursts %c1 length %n src_gap %c0 dst_gap %c1{{$}}
    // CHECK-NEXT: asc.data_copy_pad %gm + %c0 to %tile + %c0 bursts %c1 length %n src_gap %c0 dst_gap %c0 left %c1 right %c0{{$}}
    // CHECK-NEXT: dst_gap %c0 left %c1 right %c0 fill %one
    asc.data_copy_pad %tile + %c0 to %gm + %core bursts %c1 length %n src_gap %c0 dst_gap %c1
    asc.data_copy_pad %gm + %c0 to %tile + %c0 bursts %c1 length %n src_gap %c0 dst_gap %c0 left %c1 right %c0
    asc.data_copy_pad %gm + %c0 to %tile + %c0 bursts %c1 length %n src_gap %c0 dst_gap %c0 left %c1 right %c0 fill %one
    // CHECK-NEXT: asc.set_flag mte2 -> v %c1
    // CHECK-NEXT: asc.wait_flag mte2 -> v %c1
    // CHECK-NEXT: asc.pipe_barrier mte3
    // CHECK-NEXT: asc.pipe_barrier all
    asc.set_flag mte2 -> v %c1
    asc.wait_flag mte2 -> v %c1
    asc.pipe_barrier mte3
    asc.pipe_barrier all
  }
  // CHECK-NEXT: }
  // CHECK-NEXT: asc.launch %idle to %c0 {
  // CHECK-NEXT: }
  asc.launch %idle to %c0 {}
  // CHECK-NEXT: asc.vf {
  // CHECK-NEXT:   asc.barrier store -> load
  // CHECK-NEXT:   asc.barrier store -> store
  // CHECK-NEXT:   asc.barrier load -> store
  // CHECK-NEXT: }
  // CHECK-NEXT: asc.vf {
  // CHECK-NEXT: }
  asc.vf {
    asc.barrier store -> load
    asc.barrier store -> store
    asc.barrier load -> store
  }
  asc.vf {}
  %fp4 = tensor.empty() : tensor<8x32xi8>
  %e8m0 = tensor.empty() : tensor<8x2xf8E8M0FNU>
  // CHECK: %product = asc.scaled_matmul %fp4 by %e8m0, %fp4 by %e8m0 : tensor<8x8xf32>
  %product = asc.scaled_matmul %fp4 by %e8m0, %fp4 by %e8m0 : tensor<8x8xf32>
  %yes = arith.constant true
  // CHECK: asc.launch cube %cube to %n
  asc.launch cube %cube to %n {
    // CHECK: %staged = asc.alloc slot %n of 2 at 0 apart 262144 : memref<16x16xf16, #asc.l1>
    %staged = asc.alloc slot %n of 2 at 0 apart 262144 : memref<16x16xf16, #asc.l1>
    %exponents = asc.alloc : memref<16x16xf8E8M0FNU, #asc.l1>
    %left = asc.alloc : memref<16x16xf16, #asc.l0a>
    %right = asc.alloc : memref<16x16xf16, #asc.l0b>
    %left_fp4 = asc.alloc : memref<16x16xi8, #asc.l0a>
    %right_fp4 = asc.alloc : memref<16x16xi8, #asc.l0b>
    %left_scales = asc.alloc : memref<16x16xf8E8M0FNU, #asc.l0a_mx>
    %right_scales = asc.alloc : memref<16x16xf8E8M0FNU, #asc.l0b_mx>
    %sums = asc.alloc : memref<16x16xf32, #asc.l0c>
    // CHECK: asc.copy %gm[%n, %n] to %staged[%n, %n] size [%n, %n] zero_fill
    asc.copy %gm[%n, %n] to %staged[%n, %n] size [%n, %n] zero_fill
    // CHECK: asc.nd_to_nz %gm + %n to %staged + %n rows %n columns %n src_pitch %n dst_pitch %n transposed
    asc.nd_to_nz %gm + %n to %staged + %n rows %n columns %n src_pitch %n dst_pitch %n transposed
    // CHECK: asc.fill %staged + %n blocks %n
    asc.fill %staged + %n blocks %n
    // CHECK: asc.load_data %staged + %n to %left + %n first_row %n first_column %n rows %n columns %n src_pitch %n dst_pitch %n transposed
    asc.load_data %staged + %n to %left + %n first_row %n first_column %n rows %n columns %n src_pitch %n dst_pitch %n transposed
    // CHECK: asc.load_scales %exponents + %n to %left_scales + %n first_row %n first_column %n rows %n columns %n src_pitch %n dst_pitch %n
    asc.load_scales %exponents + %n to %left_scales + %n first_row %n first_column %n rows %n columns %n src_pitch %n dst_pitch %n
    // CHECK: asc.matmul %left, %right to %sums accumulate %yes
    asc.matmul %left, %right to %sums accumulate %yes
    // CHECK: asc.mmad %left_fp4 + %n, %right_fp4 + %n to %sums + %n m %n n %n k %n scales %left_scales, %right_scales accumulate %yes no_gemv
    asc.mmad %left_fp4 + %n, %right_fp4 + %n to %sums + %n m %n n %n k %n scales %left_scales, %right_scales accumulate %yes no_gemv
    // CHECK: asc.copy %sums[%n, %n] to %gm[%n, %n] size [%n, %n] relu atomic
    asc.copy %sums[%n, %n] to %gm[%n, %n] size [%n, %n] relu atomic
    // CHECK: asc.fixpipe %sums + %n to %gm + %n rows %n columns %n src_pitch %n dst_pitch %n relu atomic
    asc.fixpipe %sums + %n to %gm + %n rows %n columns %n src_pitch %n dst_pitch %n relu atomic
    // CHECK: asc.mmad {{.*}} k %n accumulate %yes unit_flag %yes
    asc.mmad %left + %n, %right + %n to %sums + %n m %n n %n k %n accumulate %yes unit_flag %yes
    // CHECK: asc.mmad {{.*}} k %n unit_flag %yes no_gemv
    asc.mmad %left + %n, %right + %n to %sums + %n m %n n %n k %n unit_flag %yes no_gemv
    %shared = asc.alloc : memref<16x16xf32, #asc.ub>
    // CHECK: asc.copy %sums[%n, %n] to %shared[%n, %n] size [%n, %n] dual_columns
    asc.copy %sums[%n, %n] to %shared[%n, %n] size [%n, %n] dual_columns
    // CHECK: asc.fixpipe {{.*}} dst_pitch %n second unit_flag keep_full
    asc.fixpipe %sums + %n to %shared + %n rows %n columns %n src_pitch %n dst_pitch %n second unit_flag keep_full
    // CHECK: asc.set_cross_flag fix %n single
    asc.set_cross_flag fix %n single
    // CHECK: asc.vector_cores %half {
    asc.vector_cores %half {
      // CHECK-NEXT: asc.wait_cross_flag v %half
      asc.wait_cross_flag v %half
    }
    // CHECK: asc.vector_cores {
    asc.vector_cores {}
  }
  func.return
}
