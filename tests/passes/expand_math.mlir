// RUN: xasc-opt %s -p asc-generalize,asc-expand-math | filecheck %s

// CHECK-LABEL: @narrow_root
// CHECK:       %[[WIDE:\w+]] = arith.extf %{{\w+}} : bf16 to f32
// CHECK-NEXT:  %[[ROOT:\w+]] = math.sqrt %[[WIDE]] : f32
// CHECK-NEXT:  %[[QUOTIENT:\w+]] = arith.divf %{{\w+}}, %[[ROOT]]
// CHECK-NEXT:  arith.truncf %[[QUOTIENT]] : f32 to bf16
func.func @narrow_root(%x: tensor<8xbf16>) -> tensor<8xbf16> {
  %y = math.rsqrt %x : tensor<8xbf16>
  return %y : tensor<8xbf16>
}

// CHECK-LABEL: @rational
// CHECK-NOT:   math.tanh
// CHECK-COUNT-6: math.fma
// CHECK:       arith.divf
// CHECK-NEXT:  linalg.yield
func.func @rational(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = math.tanh %x : tensor<8xf32>
  return %y : tensor<8xf32>
}

// CHECK-LABEL: @half_sum
// CHECK:       "reduction"]} ins(%x : tensor<4x9xf16>) outs(%{{\w+}} : tensor<4xf32>)
// CHECK:       arith.addf {{.*}} : f32
// CHECK:       arith.truncf {{.*}} : f32 to f16
func.func @half_sum(%x: tensor<4x9xf16>, %init: tensor<4xf16>) -> tensor<4xf16> {
  %y = linalg.reduce { arith.addf } ins(%x : tensor<4x9xf16>) outs(%init : tensor<4xf16>) dimensions = [1]
  return %y : tensor<4xf16>
}

// A start of NaN becomes the identity, and the step a plain maximum.
// CHECK-LABEL: @ignoring_nan
// CHECK:       arith.constant 0xff800000 : f32
// CHECK-NEXT:  linalg.yield
// CHECK:       arith.select
// CHECK-NEXT:  arith.maximumf
func.func @ignoring_nan(%x: tensor<4x9xf32>) -> tensor<4xf32> {
  %nan = arith.constant dense<0x7FC00000> : tensor<4xf32>
  %y = linalg.reduce { arith.maxnumf } ins(%x : tensor<4x9xf32>) outs(%nan : tensor<4xf32>) dimensions = [1]
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @by_comparison
// CHECK:       arith.minsi
// CHECK-NEXT:  linalg.yield
func.func @by_comparison(%x: tensor<4x9xi32>, %start: tensor<4xi32>) -> tensor<4xi32> {
  %y = linalg.reduce ins(%x : tensor<4x9xi32>) outs(%start : tensor<4xi32>) dimensions = [1]
    (%a: i32, %least: i32) {
      %is_less = arith.cmpi sgt, %least, %a : i32
      %r = arith.select %is_less, %a, %least : i32
      linalg.yield %r : i32
    }
  return %y : tensor<4xi32>
}

// Scalar work, what the chip has, and what we know no form of, all stay.
// CHECK-LABEL: @declined
// CHECK:       math.tanh %s
// CHECK-NEXT:  math.sin
// CHECK-NEXT:  arith.mulf
func.func @declined(%x: tensor<8xf32>, %s: f32) -> tensor<8xf32> {
  %y = linalg.map ins(%x : tensor<8xf32>) outs(%x : tensor<8xf32>) (%a: f32, %out: f32) {
    %gain = math.tanh %s : f32
    %wave = math.sin %a : f32
    %r = arith.mulf %gain, %wave : f32
    linalg.yield %r : f32
  }
  return %y : tensor<8xf32>
}

// CHECK-LABEL: @window
// CHECK:       %[[BELOW:\w+]] = arith.minsi %window, %c1152921504606846976
// CHECK-NEXT:  %[[WITHIN:\w+]] = arith.maxsi %[[BELOW]], %c_minus1152921504606846976
// CHECK-NEXT:  %saturated = asc.bound %[[WITHIN]]
// CHECK:       arith.cmpi slt, %{{\w+}}, %saturated
// CHECK:       arith.cmpi sge, %{{\w+}}, %extent
func.func @window(%window: index, %extent: index) -> tensor<?xi1> {
  %empty = tensor.empty(%extent) : tensor<?xi1>
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%empty : tensor<?xi1>) {
  ^bb0(%old: i1):
    %i = linalg.index 0 : index
    %is_near = arith.cmpi slt, %i, %window : index
    %is_past = arith.cmpi sge, %i, %extent : index
    %either = arith.ori %is_near, %is_past : i1
    linalg.yield %either : i1
  } -> tensor<?xi1>
  return %y : tensor<?xi1>
}
