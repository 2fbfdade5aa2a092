// RUN: xasc-opt %s -p 'sve-compile{interleave=1}' | filecheck %s

// Two groups share a vector. Their loop has no comparison, choice or product left.
func.func @unpack(%w: tensor<8x4xi32>) -> tensor<56xf32> {
  %y = asc.unpack f18x7 %w : tensor<56xf32>
  return %y : tensor<56xf32>
}
// CHECK:         sve.sel
// CHECK:         scf.for
// CHECK:           sve.ld1 %{{.*}}, %w +
// CHECK-NOT:       {{sve\.(ld1|cmp|sel|mul)}}
// CHECK:           sve.st1
// CHECK-NOT:     sve.
