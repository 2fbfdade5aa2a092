// RUN: xasc-opt %s --split-input-file --verify-diagnostics -p asc-lower-copies | filecheck %s
// RUN: sed '/^\/\/ -----/,$d' %s > %t.mlir
// RUN: xasc check %t.mlir -p asc-lower-copies --entry dense
// RUN: xasc check %t.mlir -p asc-lower-copies --entry nd_to_nz
// RUN: xasc check %t.mlir -p asc-lower-copies --entry ragged --sweep n=0..40

// CHECK-LABEL: @dense
// CHECK:       asc.data_copy %a + %c0 to %b + %c0 bursts %c1 length %c64 src_gap %c0 dst_gap %c0
// CHECK-NEXT:  func.return
func.func @dense(%a: memref<8x64xf32>, %b: memref<8x64xf32, #asc.ub>) {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %c64 = arith.constant 64 : index
  asc.copy %a[%c0, %c0] to %b[%c0, %c0] size [%c8, %c64]
  func.return
}

// Two calls of 48 bursts, not 48 calls of two.
// CHECK-LABEL: @nd_to_nz
// CHECK:       asc.data_copy %a + %c0 to %b + %c0 bursts %c48 length %c1 src_gap %c1 dst_gap %c0
// CHECK-NEXT:  asc.data_copy %a + %c32 to %b + %c1536 bursts %c48 length %c1 src_gap %c1 dst_gap %c0
// CHECK-NEXT:  func.return
func.func @nd_to_nz(%a: memref<48x32xf16, #asc.ub>, %b: memref<48x32xf16, #asc.layout<(48:32), (16:2, 2:1536)>, #asc.l1>) {
  %c0 = arith.constant 0 : index
  %c32 = arith.constant 32 : index
  %c48 = arith.constant 48 : index
  asc.copy %a[%c0, %c0] to %b[%c0, %c0] size [%c48, %c32]
  func.return
}

// The rows are widened to whole blocks, into the destination's padding.
// CHECK-LABEL: @ragged
// CHECK:       %length = arith.divui %{{\w+}}, %c8
// CHECK:       asc.data_copy %a + %c0 to %b + %c0 bursts %c4 length %length
// CHECK-NEXT:  func.return
func.func @ragged(%a: memref<4x40xf32, #asc.ub>, %b: memref<4x?xf32, #asc.layout<[n <= 40] (4:256), (align8(n):4)>, #asc.ub>, %n: index) {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  asc.copy %a[%c0, %c0] to %b[%c0, %c0] size [%c4, %n]
  func.return
}

// -----

// Widening would overwrite elements that the caller can see.
func.func @no_padding(%a: memref<40xf32, #asc.ub>, %b: memref<40xf32, #asc.ub>) {
  %c0 = arith.constant 0 : index
  %c5 = arith.constant 5 : index
  // CHECK: lower_copies.mlir:[[# @LINE + 1]]:3: error: DataCopy moves aligned runs of whole 32 B blocks, and the size along axis 0 may not be a multiple of 8 elements
  asc.copy %a[%c0] to %b[%c0] size [%c5]
  func.return
}
