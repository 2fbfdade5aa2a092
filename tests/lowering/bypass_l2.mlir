// RUN: xasc-opt %s --split-input-file --verify-diagnostics --parsing-diagnostics -p asc-compile -t ascendc | filecheck %s

// The mark outlives bufferization, and reaches only its own argument.
func.func @add(%x: tensor<?xf32> {asc.bypass_l2}, %y: tensor<?xf32>) -> tensor<?xf32> {
  %z = linalg.add ins(%x, %y : tensor<?xf32>, tensor<?xf32>) outs(%y : tensor<?xf32>) -> tensor<?xf32>
  func.return %z : tensor<?xf32>
}
// CHECK:      x_gm.SetGlobalBuffer(x);
// CHECK-NEXT: x_gm.SetL2CacheHint(CacheMode::CACHE_MODE_DISABLE);
// CHECK-NOT:  SetL2CacheHint

// -----

// CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: func.func: asc.bypass_l2 takes no value, and marks a tensor or a buffer in global memory; argument 1 is
func.func @on_chip(%n: index, %x: memref<64xf32, #asc.ub> {asc.bypass_l2}) {
  func.return
}

// -----

// CHECK: error: func.func: asc.bypass_l2 takes no value
func.func @with_value(%x: memref<64xf32> {asc.bypass_l2 = false}) {
  func.return
}
