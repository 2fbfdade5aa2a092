// RUN: xasc-opt %s -p sve-set-chip,asc-generalize,sve-lower-matmul 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix REMARK < %t

#product = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>]
!part = memref<4x4xf64, strided<[8, 1], offset: ?>>

// One block of a matrix is updated from another, in place. Only the scaled factor is packed.
func.func @update(%m: memref<8x8xf64>, %alpha: f64, %row: index) {
  %a = memref.subview %m[%row, 0] [4, 4] [1, 1] : memref<8x8xf64> to !part
  %c = memref.subview %m[%row, 4] [4, 4] [1, 1] : memref<8x8xf64> to !part
  linalg.generic {indexing_maps = #product, iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %a : !part, !part) outs(%c : !part) {
  ^bb0(%x: f64, %y: f64, %sum: f64):
    %scaled = arith.mulf %y, %alpha : f64
    %term = arith.mulf %x, %scaled : f64
    %next = arith.subf %sum, %term : f64
    linalg.yield %next : f64
  }
  return
}
// CHECK-LABEL: @update
// CHECK:         %right_block = memref.alloc
// CHECK-NOT:     memref.alloc
// CHECK:         sve.mul
// CHECK:         sve.st1 %{{.*}}, %right_block
// CHECK-COUNT-4: sve.mls
// CHECK-COUNT-4: sve.st1 %{{.*}}, %m +

func.func @shortest_paths(%a: memref<4x4xf32>, %c: memref<4x4xf32>) {
  // REMARK: scaled_products.mlir:[[# @LINE + 1]]:3: remark: this linalg.generic gets no microkernel: its body
  linalg.generic {indexing_maps = #product, iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %a : memref<4x4xf32>, memref<4x4xf32>) outs(%c : memref<4x4xf32>) {
  ^bb0(%x: f32, %y: f32, %least: f32):
    %path = arith.addf %x, %y : f32
    %next = arith.minimumf %least, %path : f32
    linalg.yield %next : f32
  }
  return
}
// CHECK-LABEL: @shortest_paths
// CHECK:         linalg.generic
