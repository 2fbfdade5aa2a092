// RUN: xasc-opt %s -p asc-generalize,asc-fold-repeats 2> %t.err | filecheck %s
// RUN: filecheck %s --check-prefix REMARK --input-file %t.err

!q = tensor<6x4x8xf32>
!s = tensor<6x4x5xf32>
!k = tensor<2x8x5xf32>
!r = tensor<2x3x8x5xf32>

// CHECK-LABEL: @grouped
// CHECK:       %[[Q:.*]] = tensor.expand_shape %q {{.*}} into tensor<2x3x4x8xf32>
// CHECK:       linalg.contract {{.*}} -> (d0, d4, d3)>{{.*}} ins(%[[Q]], %k :
// CHECK:       math.exp
// CHECK:       tensor.collapse_shape {{.*}} : tensor<2x3x4x5xf32> into tensor<6x4x5xf32>
func.func @grouped(%q: !q, %k: !k, %init: !s) -> !s {
  %room = tensor.empty() : !r
  %r = linalg.broadcast ins(%k : !k) outs(%room : !r) dimensions = [1]
  %all = tensor.collapse_shape %r [[0, 1], [2], [3]] : !r into tensor<6x8x5xf32>
  %s = linalg.batch_matmul ins(%q, %all : !q, tensor<6x8x5xf32>) outs(%init : !s) -> !s
  %e = math.exp %s : !s
  return %e : !s
}

// The repeats are folded into the summed axis.
// CHECK-LABEL: @along_the_sum
// CHECK:       %all = tensor.collapse_shape %r
// CHECK:       linalg.batch_matmul ins(%q, %all
// REMARK: fold_repeats.mlir:[[# @LINE + 5]]:3: remark: %all is stored with all of its repeats: it is not repeated along the batch alone
func.func @along_the_sum(%q: tensor<2x4x24xf32>, %k: !k, %init: tensor<2x4x5xf32>) -> tensor<2x4x5xf32> {
  %room = tensor.empty() : !r
  %r = linalg.broadcast ins(%k : !k) outs(%room : !r) dimensions = [1]
  %all = tensor.collapse_shape %r [[0], [1, 2], [3]] : !r into tensor<2x24x5xf32>
  %s = linalg.batch_matmul ins(%q, %all : tensor<2x4x24xf32>, tensor<2x24x5xf32>) outs(%init : tensor<2x4x5xf32>) -> tensor<2x4x5xf32>
  return %s : tensor<2x4x5xf32>
}
