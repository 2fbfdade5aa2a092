// RUN: xasc-opt %s -p asc-generalize,asc-fuse | filecheck %s

!m = tensor<8x100xf32>
!v = tensor<8xf32>

// A diamond and a transposition close into one op, and the shared value is computed once.
// CHECK-LABEL: @chain
// CHECK:       linalg.generic {{.*}} ins(%x : tensor<8x100xf32>) outs(%{{\w+}} : tensor<100x8xf32>)
// CHECK-NEXT:  ^bb0
// CHECK-NEXT:    math.exp
// CHECK-NEXT:    arith.negf
// CHECK-NEXT:    arith.mulf
// CHECK-NEXT:    linalg.yield
// CHECK-NOT:   linalg.generic
func.func @chain(%x: !m, %out: tensor<100x8xf32>) -> tensor<100x8xf32> {
  %e = math.exp %x : !m
  %n = arith.negf %e : !m
  %p = arith.mulf %e, %n : !m
  %t = linalg.transpose ins(%p : !m) outs(%out : tensor<100x8xf32>) permutation = [1, 0]
  return %t : tensor<100x8xf32>
}

// The square is cheap, so both readers compute it. The root of the sum is computed once a row.
// CHECK-LABEL: @norm
// CHECK:       %sum = linalg.generic {{.*}} ins(%x :
// CHECK-NEXT:  ^bb0
// CHECK-NEXT:    arith.mulf
// CHECK:       %root = linalg.generic {{.*}} ins(%sum : tensor<8xf32>)
// CHECK:       %y = linalg.generic {{.*}} ins(%x, %root :
// CHECK-NEXT:  ^bb0
// CHECK-NEXT:    arith.mulf
// CHECK-NEXT:    arith.divf
func.func @norm(%x: !m, %init: !v) -> !m {
  %square = arith.mulf %x, %x : !m
  %sum = linalg.reduce { arith.addf } ins(%square : !m) outs(%init : !v) dimensions = [1]
  %root = math.sqrt %sum : !v
  %wide = linalg.broadcast ins(%root : !v) outs(%x : !m) dimensions = [1]
  %y = arith.divf %square, %wide : !m
  return %y : !m
}

// The exponential is costly, so it is kept, and made in the loop of its sum.
// CHECK-LABEL: @kept
// CHECK:       %e, %sum = linalg.generic
// CHECK:         math.exp
// CHECK:       %y = linalg.generic {{.*}} ins(%e, %sum :
// CHECK-NOT:     math.exp
func.func @kept(%x: !m, %init: !v) -> !m {
  %e = math.exp %x : !m
  %sum = linalg.reduce { arith.addf } ins(%e : !m) outs(%init : !v) dimensions = [1]
  %wide = linalg.broadcast ins(%sum : !v) outs(%x : !m) dimensions = [1]
  %y = arith.divf %e, %wide : !m
  return %y : !m
}

// Two reductions along the rows share their loads. The one down the columns can't join them.
// CHECK-LABEL: @siblings
// CHECK:       %down = linalg.generic
// CHECK:       %sum, %max = linalg.generic
func.func @siblings(%x: !m, %init: !v, %row: tensor<100xf32>) -> (!v, !v, tensor<100xf32>) {
  %sum = linalg.reduce { arith.addf } ins(%x : !m) outs(%init : !v) dimensions = [1]
  %down = linalg.reduce { arith.addf } ins(%x : !m) outs(%row : tensor<100xf32>) dimensions = [0]
  %max = linalg.reduce { arith.maximumf } ins(%x : !m) outs(%init : !v) dimensions = [1]
  return %sum, %max, %down : !v, !v, tensor<100xf32>
}

// A reshape that only adds an axis of 1 is seen through. Any other parts two ops.
// CHECK-LABEL: @reshapes
// CHECK:       linalg.generic {{.*}} ins(%x : tensor<8xf32>) outs(%{{\w+}} : tensor<8x1xf32>)
// CHECK:         math.exp
// CHECK-NEXT:    math.log
// CHECK:       tensor.collapse_shape
// CHECK:       tensor.expand_shape
// CHECK:       linalg.generic
// CHECK:         math.sqrt
func.func @reshapes(%x: !v) -> tensor<2x4xf32> {
  %e = math.exp %x : !v
  %column = tensor.expand_shape %e [[0, 1]] output_shape [8, 1] : !v into tensor<8x1xf32>
  %l = math.log %column : tensor<8x1xf32>
  %flat = tensor.collapse_shape %l [[0, 1]] : tensor<8x1xf32> into !v
  %square = tensor.expand_shape %flat [[0, 1]] output_shape [2, 4] : !v into tensor<2x4xf32>
  %r = math.sqrt %square : tensor<2x4xf32>
  return %r : tensor<2x4xf32>
}
