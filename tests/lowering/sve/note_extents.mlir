// RUN: xasc-opt %s -p sve-compile | xasc-opt -t sve-c | filecheck %s

// An extent that two loops share is stated once.
func.func @product(%a: memref<?x?xf32>, %b: memref<?x16xf32>, %c: memref<?x?xf32>) {
  linalg.matmul ins(%a, %b : memref<?x?xf32>, memref<?x16xf32>) outs(%c : memref<?x?xf32>)
  linalg.abs ins(%c : memref<?x?xf32>) outs(%c : memref<?x?xf32>)
  return
}
// CHECK:      It takes on trust that:
// CHECK-NEXT:   a_dim0 == c_dim0
// CHECK-NEXT:   c_dim1 == 16
// CHECK-NEXT:   a_dim1 == b_dim0
// CHECK-NEXT: It returns
// CHECK:      int product(

func.func @groups(%x: memref<?xf32>, %scales: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  %part = memref.subview %x[1] [%n] [2] : memref<?xf32> to memref<?xf32, strided<[2], offset: 1>>
  linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i floordiv 32)>,
      affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%part, %scales : memref<?xf32, strided<[2], offset: 1>>, memref<?xf32>)
      outs(%y : memref<?xf32>) {
  ^bb0(%a: f32, %scale: f32, %out: f32):
    %scaled = arith.mulf %a, %scale : f32
    linalg.yield %scaled : f32
  }
  return
}
// CHECK:      It takes on trust that:
// CHECK-NEXT:   n == y_dim0
// CHECK-NEXT:   n >= 0
// CHECK-NEXT:   x_dim0 >= 2 * n
// CHECK-NEXT:   32 * scales_dim0 >= n
// CHECK-NEXT: It returns
// CHECK:      int groups(

// What may not run requires nothing.
func.func @perhaps(%x: memref<?xf32>, %y: memref<?xf32>, %does: i1) {
  scf.if %does {
    linalg.abs ins(%x : memref<?xf32>) outs(%y : memref<?xf32>)
  }
  return
}
// CHECK-NOT:  on trust
// CHECK:      int perhaps(
