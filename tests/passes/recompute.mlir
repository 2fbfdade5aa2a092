// RUN: xasc-opt %s -p asc-generalize,asc-fuse,asc-recompute 2> %t | filecheck %s
// RUN: filecheck %s --check-prefix REMARK < %t

!m = tensor<8192x8192xf32>
!gm = memref<8192x8192xf32>

// The reader has x at hand, so only the exp is done again.
// CHECK-LABEL: @beside_its_source
// CHECK:       %e = linalg.generic
// CHECK:       %p = linalg.matmul ins(%e, %w
// CHECK:       %y = linalg.generic {{.*}} ins(%p, %x :
// CHECK:         math.exp
// REMARK: recompute.mlir:15:3: remark: %e is recomputed for line 18: keeping takes a modelled 165 us for 268,435,456 B of HBM traffic, and recomputing 20 us for 0 B and 4 extra vector slots
func.func @beside_its_source(%x: !m, %w: !m) -> !m {
  %e = math.exp %x : !m
  %p = linalg.matmul ins(%e, %w : !m, !m) outs(%w : !m) -> !m
  %t = arith.mulf %p, %e : !m
  %y = arith.addf %t, %x : !m
  return %y : !m
}

// Reading both terms would move more than reading their sum.
// CHECK-LABEL: @two_sources
// CHECK:       %y = linalg.generic {{.*}} ins(%p, %sum :
func.func @two_sources(%x: !m, %z: !m, %w: !m) -> !m {
  %sum = arith.addf %x, %z : !m
  %p = linalg.matmul ins(%sum, %w : !m, !m) outs(%w : !m) -> !m
  %y = arith.mulf %p, %sum : !m
  return %y : !m
}

// CHECK-LABEL: @overwritten
// CHECK:       %y = linalg.generic {{.*}} ins(%z, %e :
// REMARK-NEXT: remark: %e is kept for line 39: line 38 may overwrite what it is made from
func.func @overwritten(%buffer: !gm, %w: !gm, %z: !m) -> !m {
  %x = bufferization.to_tensor %buffer restrict : !gm to !m
  %e = math.exp %x : !m
  linalg.matmul ins(%w, %w : !gm, !gm) outs(%buffer : !gm)
  %y = arith.mulf %z, %e : !m
  return %y : !m
}

// CHECK-LABEL: @only_read
// CHECK:       linalg.matmul
// CHECK:       math.exp
// REMARK-NEXT: remark: %e is recomputed
func.func @only_read(%buffer: !gm, %w: !gm, %z: !m) -> !m {
  %x = bufferization.to_tensor %buffer restrict : !gm to !m
  %e = math.exp %x : !m
  linalg.matmul ins(%buffer, %buffer : !gm, !gm) outs(%w : !gm)
  %y = arith.mulf %z, %e : !m
  return %y : !m
}
