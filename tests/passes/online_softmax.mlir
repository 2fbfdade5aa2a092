// RUN: xasc-opt %s -p asc-generalize,asc-online-softmax{keys=64},asc-fuse 2> %t | filecheck %s
// RUN: filecheck %s --check-prefix REMARK < %t

!q = tensor<4x10x32xf16>
!k = tensor<4x32x256xf16>
!v = tensor<4x256x32xf16>
!s = tensor<4x10x256xf16>

// The scale waits until the maximum is known, the sums are carried in f32, and nothing in the loop divides.
// CHECK-LABEL: @heads
// CHECK:       scf.for %first = {{.*}} step %c64 {{.*}} -> (tensor<4x10xf32>, tensor<4x10xf16>, tensor<4x10xf32>, tensor<4x10x32xf32>)
// CHECK:         %k_tile = tensor.extract_slice %k[0, 0, %first] [4, 32, 64]
// CHECK:         %s = linalg.contract
// CHECK:         %top = linalg.generic {{.*}} ins(%s :
// CHECK-NOT:       arith.mulf
// CHECK:           linalg.yield
// CHECK-NOT:     arith.divf
// CHECK:         linalg.contract {{.*}} ins(%p, %v_tile
// CHECK-NEXT:    scf.yield
// CHECK:       arith.divf
// CHECK-NOT:   {{arith.divf|x256}}
// CHECK:       return
func.func @heads(%q: !q, %k: !k, %v: !v) -> !q {
  %none = arith.constant dense<0.0> : !s
  %blank = arith.constant dense<0.0> : !q
  %scale = arith.constant dense<0.125> : !s
  %s = linalg.batch_matmul ins(%q, %k : !q, !k) outs(%none : !s) -> !s
  %x = arith.mulf %s, %scale : !s
  %p = linalg.softmax dimension(2) ins(%x : !s) outs(%none : !s) -> !s
  %o = linalg.batch_matmul ins(%p, %v : !s, !v) outs(%blank : !q) -> !q
  return %o : !q
}

// CHECK-LABEL: @few_keys
// CHECK-NOT:   scf.for
func.func @few_keys(%q: tensor<32x32xf32>) -> tensor<32x32xf32> {
  %s = linalg.matmul ins(%q, %q : tensor<32x32xf32>, tensor<32x32xf32>) outs(%q : tensor<32x32xf32>) -> tensor<32x32xf32>
  %p = linalg.softmax dimension(1) ins(%s : tensor<32x32xf32>) outs(%q : tensor<32x32xf32>) -> tensor<32x32xf32>
  %o = linalg.matmul ins(%p, %q : tensor<32x32xf32>, tensor<32x32xf32>) outs(%q : tensor<32x32xf32>) -> tensor<32x32xf32>
  return %o : tensor<32x32xf32>
}

// CHECK-LABEL: @weights_too
// CHECK-NOT:   scf.for
// REMARK: online_softmax.mlir:49:3: remark: the softmax before this product stays whole: %p is needed whole by func.return on line 50
func.func @weights_too(%q: !q, %k: !k, %v: !v, %bias: !s) -> (!q, !s) {
  %s = linalg.batch_matmul ins(%q, %k : !q, !k) outs(%bias : !s) -> !s
  %p = linalg.softmax dimension(2) ins(%s : !s) outs(%bias : !s) -> !s
  %o = linalg.batch_matmul ins(%p, %v : !s, !v) outs(%q : !q) -> !q
  return %o, %p : !q, !s
}
