// RUN: xasc-opt %s --split-input-file -p asc-generalize,asc-fuse | filecheck %s

// The unpack moves into its reader, which reads the two words of each group.
func.func @fused(%w: tensor<4x2xi32>, %x: tensor<10xf32>) -> tensor<10xf32> {
  %weights = asc.unpack f21x3 %w : tensor<10xf32>
  %y = arith.mulf %weights, %x : tensor<10xf32>
  return %y : tensor<10xf32>
}
// CHECK-LABEL: @fused
// CHECK:         linalg.generic {{.*}}(d0 floordiv 3), 0){{.*}}(d0 floordiv 3), 1){{.*}} ins(%w, %w, %x :
// CHECK:           arith.bitcast
// CHECK-NEXT:      arith.mulf
// CHECK-NOT:     linalg.generic

// -----

// The producer moves into the pack, which folds each group into its four words.
func.func @packed(%x: tensor<?xf32>) -> tensor<?x4xi32> {
  %squares = arith.mulf %x, %x : tensor<?xf32>
  %w = asc.pack f18x7 %squares : tensor<?x4xi32>
  return %w : tensor<?x4xi32>
}
// CHECK-LABEL: @packed
// CHECK:         cf.assert {{.*}} "a packed row has at most 2^30 floats"
// CHECK:         linalg.generic {{.*}}d0 floordiv 7{{.*}}["reduction"]} ins(%x :
// CHECK:           arith.mulf
// CHECK:           linalg.yield {{.*}} : i32, i32, i32, i32
