// RUN: xasc-opt %s -p sve-set-chip,asc-generalize,asc-expand-math | filecheck %s

// CHECK-LABEL: func.func @kept
// CHECK:         math.sin {{.*}} : f64
// CHECK:         math.exp2 {{.*}} : f64
// CHECK:         math.rsqrt {{.*}} : f64
// CHECK:         arith.maxnumf {{.*}} : f64
// CHECK:         arith.cmpf uno
// CHECK:         arith.fptoui {{.*}} : f64 to i64
func.func @kept(%x: tensor<8xf64>) -> (tensor<8xi1>, tensor<8xi64>) {
  %a = math.sin %x : tensor<8xf64>
  %b = math.exp2 %a : tensor<8xf64>
  %c = math.rsqrt %b : tensor<8xf64>
  %d = arith.maxnumf %c, %x : tensor<8xf64>
  %e = arith.cmpf uno, %d, %x : tensor<8xf64>
  %f = arith.fptoui %d : tensor<8xf64> to tensor<8xi64>
  return %e, %f : tensor<8xi1>, tensor<8xi64>
}

// CHECK-LABEL: func.func @halves
// CHECK:         arith.addf {{.*}} : f16
// CHECK:         arith.extf {{.*}} : bf16 to f32
// CHECK:         arith.addf {{.*}} : f32
// CHECK-NEXT:    arith.truncf {{.*}} : f32 to bf16
func.func @halves(%x: tensor<8xf16>, %y: tensor<8xbf16>) -> (tensor<8xf16>, tensor<8xbf16>) {
  %a = arith.addf %x, %x : tensor<8xf16>
  %b = arith.addf %y, %y : tensor<8xbf16>
  return %a, %b : tensor<8xf16>, tensor<8xbf16>
}
