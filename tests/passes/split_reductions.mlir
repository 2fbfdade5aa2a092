// RUN: xasc-opt %s -p asc-generalize,asc-split-reductions 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix=REMARK < %t

// CHECK-LABEL: @total
// CHECK:       %parts = arith.ceildivui %{{\w+}}, %c8192
// CHECK:       %partial = linalg.generic {{.*}}(d0 floordiv 8192){{.*}} ins(%x :
// CHECK:       %sum = linalg.generic {{.*}} ins(%partial : tensor<?xf32>) outs(%init :
func.func @total(%x: tensor<?xf32>, %init: tensor<f32>) -> tensor<f32> {
  %sum = linalg.reduce { arith.addf } ins(%x : tensor<?xf32>) outs(%init : tensor<f32>) dimensions = [0]
  return %sum : tensor<f32>
}

// CHECK-LABEL: @tall
// CHECK:       %partial = linalg.generic {{.*}}((d0 floordiv 128), d1){{.*}} outs(%{{\w+}} : tensor<40x64xi32>)
func.func @tall(%x: tensor<5000x64xi32>, %init: tensor<64xi32>) -> tensor<64xi32> {
  %max = linalg.reduce { arith.maxsi } ins(%x : tensor<5000x64xi32>) outs(%init : tensor<64xi32>) dimensions = [0]
  return %max : tensor<64xi32>
}

// One is small, one has results enough, and the order of the last matters.
// CHECK-LABEL: @declined
// CHECK-NOT:   %partial
func.func @declined(%a: tensor<999xf32>, %b: tensor<64x?xf32>, %c: tensor<?xf32>, %one: tensor<f32>,
                    %many: tensor<64xf32>) -> (tensor<f32>, tensor<64xf32>, tensor<f32>) {
  %small = linalg.reduce { arith.addf } ins(%a : tensor<999xf32>) outs(%one : tensor<f32>) dimensions = [0]
  %rows = linalg.reduce { arith.addf } ins(%b : tensor<64x?xf32>) outs(%many : tensor<64xf32>) dimensions = [1]
  // REMARK: :[[# @LINE + 1]]:3: remark: few cores share this reduction: it is no plain fold
  %ordered = linalg.reduce { arith.subf } ins(%c : tensor<?xf32>) outs(%one : tensor<f32>) dimensions = [0]
  return %small, %rows, %ordered : tensor<f32>, tensor<64xf32>, tensor<f32>
}
