// RUN: xasc-opt %s --split-input-file -p asc-generalize,asc-fuse,sve-tile-mixed 2> %t | filecheck %s
// RUN: filecheck %s --check-prefix REMARK < %t
// RUN: xasc-opt %s --split-input-file -p 'asc-generalize,asc-fuse,sve-tile-mixed{threads=true tile_rows=32}' 2> %t | filecheck %s --check-prefix THREADS
// RUN: filecheck %s --check-prefix ALONE < %t

// A loop that sums tanh(X W) U over slices. W and U are widened once, X is transposed for each tile
// of rows, the rounded values stay wide in the place of the product, and Y is added to in place.
func.func @walk(%x: tensor<96x16xf16>, %w: tensor<16x64xf16>, %u: tensor<64x8xf16>) -> tensor<96x8xf32> {
  %c0 = arith.constant 0 : index   %c32 = arith.constant 32 : index   %c64 = arith.constant 64 : index
  %none = arith.constant dense<0.0> : tensor<96x32xf32>
  %blank = arith.constant dense<0.0> : tensor<96x8xf32>
  %y = scf.for %first = %c0 to %c64 step %c32 iter_args(%sum = %blank) -> tensor<96x8xf32> {
    %own_w = tensor.extract_slice %w[0, %first] [16, 32] [1, 1] : tensor<16x64xf16> to tensor<16x32xf16>
    %own_u = tensor.extract_slice %u[%first, 0] [32, 8] [1, 1] : tensor<64x8xf16> to tensor<32x8xf16>
    %h = linalg.matmul ins(%x, %own_w : tensor<96x16xf16>, tensor<16x32xf16>) outs(%none : tensor<96x32xf32>) -> tensor<96x32xf32>
    %active = math.tanh %h : tensor<96x32xf32>
    %narrow = arith.truncf %active : tensor<96x32xf32> to tensor<96x32xf16>
    %new = linalg.matmul ins(%narrow, %own_u : tensor<96x32xf16>, tensor<32x8xf16>) outs(%sum : tensor<96x8xf32>) -> tensor<96x8xf32>
    scf.yield %new : tensor<96x8xf32>
  }
  return %y : tensor<96x8xf32>
}
// CHECK-LABEL: @walk
// CHECK:         %own_w_buffer = memref.alloc() : memref<16x64xf32>
// CHECK-NEXT:    %own_u_buffer = memref.alloc() : memref<64x8xf32>
// CHECK-NEXT:    %sum_buffer = memref.alloc() : memref<8x48xf32>
// CHECK-NEXT:    %x_buffer = memref.alloc() : memref<16x48xf32>
// CHECK-NEXT:    %h_buffer = memref.alloc() : memref<32x48xf32>
// CHECK-NOT:     memref.alloc
// CHECK-COUNT-2: arith.extf
// CHECK:         scf.for %row_tile = %{{.*}} to %c2
// CHECK:           affine_map<(d0, d1) -> (d1, d0)>{{.*}} ins(%x_part :
// CHECK:           scf.for %first =
// CHECK:             linalg.contract {{.*}} outs(%[[H:h_buffer_part]] :
// CHECK-NEXT:        linalg.generic {{.*}} ins(%[[H]] : {{.*}} outs(%[[H]] :
// CHECK:               arith.truncf
// CHECK-NEXT:          arith.extf
// CHECK-NOT:         linalg.generic
// CHECK:             linalg.contract {{.*}}, %[[H]] : {{.*}} outs(%sum_buffer_part
// CHECK-NEXT:      }
// CHECK:           linalg.generic {{.*}} outs(%result0_part :

// THREADS-LABEL: @walk
// THREADS:         %own_u_buffer = memref.alloc()
// THREADS:         scf.for %tile = %{{.*}} to %c3
// THREADS-NEXT:      %sum_buffer = memref.alloc() : memref<8x32xf32>
// THREADS:         } {sve.threads}

// -----

// The lanes of a shallow product follow its result, which the epilogue writes. A is read in place.
func.func @shallow(%a: tensor<?x64xf32>, %b: tensor<64x480xf32>, %c: tensor<?x480xf32>) -> tensor<?x480xf32> {
  %p = linalg.matmul ins(%a, %b : tensor<?x64xf32>, tensor<64x480xf32>) outs(%c : tensor<?x480xf32>) -> tensor<?x480xf32>
  %y = math.tanh %p : tensor<?x480xf32>
  return %y : tensor<?x480xf32>
}
// CHECK-LABEL: @shallow
// CHECK:         scf.for %row_tile
// CHECK:           scf.for %column_tile
// CHECK:             linalg.contract {{.*}} ins(%a_part, %b_buffer_part
// CHECK:             linalg.generic {{.*}} outs(%result0_part :
// CHECK:               math.tanh

// -----

// A deep one is left whole, to be blocked.
func.func @deep(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>, %c: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %p = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x?xf32>) outs(%c : tensor<?x?xf32>) -> tensor<?x?xf32>
  %y = math.tanh %p : tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}
// CHECK-LABEL: @deep
// CHECK-NOT:     scf.for
// CHECK:         %p = linalg.matmul

// -----

func.func @integers(%a: tensor<?x64xi8>, %b: tensor<64x?xi8>, %c: tensor<?x?xi32>) -> tensor<?x?xi32> {
  // REMARK: remark: {{.*}}this reads %p through memory: {{.*}} is not of f16, bf16, f32 or f64
  %p = linalg.matmul ins(%a, %b : tensor<?x64xi8>, tensor<64x?xi8>) outs(%c : tensor<?x?xi32>) -> tensor<?x?xi32>
  %y = arith.muli %p, %p : tensor<?x?xi32>
  return %y : tensor<?x?xi32>
}
// CHECK-LABEL: @integers
// CHECK:         %p = linalg.matmul

// -----

!m = tensor<64x64xf32>
func.func @squaring(%x: !m, %n: index) -> !m {
  %c0 = arith.constant 0 : index   %c1 = arith.constant 1 : index
  %zeros = arith.constant dense<0.0> : !m
  // REMARK: remark: {{.*}}this loop goes through memory in each trip: two axes of
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%power = %x) -> !m {
    %square = linalg.matmul ins(%power, %power : !m, !m) outs(%zeros : !m) -> !m
    scf.yield %square : !m
  }
  return %y : !m
}
// CHECK-LABEL: @squaring
// CHECK:         scf.for {{.*}} iter_args

// -----

!wide = tensor<96x8192xf32>
func.func @too_wide(%x: tensor<96x8xf32>, %w: tensor<8x8192xf32>, %y: !wide, %n: index) -> !wide {
  %c0 = arith.constant 0 : index   %c1 = arith.constant 1 : index
  %zeros = arith.constant dense<0.0> : !wide
  %nothing = arith.constant dense<0.0> : tensor<96xf32>
  // REMARK: remark: {{.*}}a tile of %{{.*}} takes 1,572,864 B, and a core's share of L2 is 611,669 B
  %z = scf.for %i = %c0 to %n step %c1 iter_args(%old = %y) -> !wide {
    %p = linalg.matmul ins(%x, %w : tensor<96x8xf32>, tensor<8x8192xf32>) outs(%old : !wide) -> !wide
    %sums = linalg.reduce { arith.addf } ins(%p : !wide) outs(%nothing : tensor<96xf32>) dimensions = [1]
    %all = linalg.broadcast ins(%sums : tensor<96xf32>) outs(%zeros : !wide) dimensions = [1]
    %new = arith.divf %p, %all : !wide
    scf.yield %new : !wide
  }
  return %z : !wide
}

// -----

// Sums along both axes of the tiles would race.
!long = tensor<600x16xf32>
!square = tensor<600x600xf32>
func.func @both_ways(%a: !long, %b: tensor<16x600xf32>, %c: !long) -> (!long, !long) {
  %none = arith.constant dense<0.0> : !square
  %blank = arith.constant dense<0.0> : !long
  %s = linalg.matmul ins(%a, %b : !long, tensor<16x600xf32>) outs(%none : !square) -> !square
  %p = math.tanh %s : !square
  %y = linalg.matmul ins(%p, %c : !square, !long) outs(%blank : !long) -> !long
  %z = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%p, %a : !square, !long) outs(%blank : !long) -> !long
  return %y, %z : !long, !long
}
// CHECK-LABEL: @both_ways
// CHECK:         %z_buffer = memref.alloc() : memref<600x16xf32>
// CHECK-NEXT:    %y_buffer = memref.alloc() : memref<16x48xf32>
// ALONE: remark: this runs on one thread: it sums along both the rows and the columns
