// RUN: xasc-opt %s -p asc-generalize | filecheck %s

// CHECK:      [[EMPTY:%\w+]] = tensor.empty() : tensor<5x2xf32>
// CHECK-NEXT: [[FIRST:%\w+]] = tensor.insert_slice %a into [[EMPTY]][0, 0] [2, 2]
// CHECK-NEXT: %all = tensor.insert_slice %b into [[FIRST]][2, 0] [3, 2]
func.func @rows(%a: tensor<2x2xf32>, %b: tensor<3x2xf32>) -> tensor<5x2xf32> {
  %all = tensor.concat dim(0) %a, %b : (tensor<2x2xf32>, tensor<3x2xf32>) -> tensor<5x2xf32>
  return %all : tensor<5x2xf32>
}
