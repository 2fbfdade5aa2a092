// RUN: xasc-opt %s -p asc-generalize,asc-fuse,asc-tile | filecheck %s

// Three adjacent loops become one, and each of 64 cores gets a tile.
// CHECK-LABEL: @flat
// CHECK-SAME:  (%x: memref<16x32x1024xf32>) -> memref<16x32x1024xf32>
// CHECK:       %result0 = memref.alloc()
// CHECK:       asc.launch %core to %c64 {
// CHECK:         %x_ub = asc.alloc : memref<8192xf32
// CHECK:         asc.copy %x_gm[%[[START:\w+]]] to %x_ub[%c0] size [%c8192]
// CHECK:         linalg.generic {{.*}} ins(%x_ub :
// CHECK:         asc.copy %y_ub[%c0] to %result0_gm[%[[START]]] size [%c8192]
// CHECK:       func.return %result0
func.func @flat(%x: tensor<16x32x1024xf32>) -> tensor<16x32x1024xf32> {
  %y = math.exp %x : tensor<16x32x1024xf32>
  return %y : tensor<16x32x1024xf32>
}

// Rows that fit stay in UB, at a run-time pitch. Longer ones pass three times, and no value is
// stored to GM on the way.
// CHECK-LABEL: @any_width
// CHECK:       scf.if %fits {
// CHECK:           %x_ub = asc.alloc({{.*}}(rows:4*align8(columns)), (align8(columns):4) within
// CHECK:           asc.copy %x_gm
// CHECK-NOT:       asc.copy %x_gm
// CHECK:       } else {
// CHECK-COUNT-3:   scf.for %chunk
// CHECK:           asc.copy %x_gm
// CHECK-NOT:       asc.copy %exp
// CHECK:           asc.copy %y_ub
func.func @any_width(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %y = linalg.softmax dimension(1) ins(%x : tensor<?x?xf32>) outs(%x : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

// The weights come in once, and the result goes straight back to where it was read from.
// CHECK-LABEL: @in_place
// CHECK-NOT:   memref.alloc
// CHECK:       asc.launch
// CHECK:         asc.copy %w_gm
// CHECK:         scf.for %round
// CHECK:           asc.copy %x_gm{{\w*}}[
// CHECK:           asc.copy %{{\w+}}[%c0, %c0] to %x_gm
func.func @in_place(%x: memref<?x200xf32>, %w: memref<200xf32>) {
  linalg.generic {indexing_maps = [affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>],
                  iterator_types = ["parallel", "parallel"]}
      ins(%w : memref<200xf32>) outs(%x : memref<?x200xf32>) {
  ^bb0(%weight: f32, %value: f32):
    %r = arith.mulf %value, %weight : f32
    linalg.yield %r : f32
  }
  return
}

// One core would overwrite what another has yet to read, so this takes a temporary.
// CHECK-LABEL: @not_in_place
// CHECK:       memref.alloc() : memref<300x300xf32>
// CHECK-COUNT-2: asc.launch
func.func @not_in_place(%x: memref<300x300xf32>) {
  %t = memref.alloc() : memref<300x300xf32>
  linalg.transpose ins(%x : memref<300x300xf32>) outs(%t : memref<300x300xf32>) permutation = [1, 0]
  memref.copy %t, %x : memref<300x300xf32> to memref<300x300xf32>
  return
}

// Sums down the columns need every row's softmax, so they get a launch of their own.
// CHECK-LABEL: @rows_then_columns
// CHECK-COUNT-2: asc.launch
// CHECK-NOT:   asc.launch
func.func @rows_then_columns(%x: tensor<90x900xf32>, %init: tensor<900xf32>) -> tensor<900xf32> {
  %p = linalg.softmax dimension(1) ins(%x : tensor<90x900xf32>) outs(%x : tensor<90x900xf32>) -> tensor<90x900xf32>
  %y = linalg.reduce { arith.addf } ins(%p : tensor<90x900xf32>) outs(%init : tensor<900xf32>) dimensions = [0]
  return %y : tensor<900xf32>
}

// CHECK-LABEL: @already_in_ub
// CHECK-NEXT:  linalg.generic {{.*}} outs(%x : memref<64xf32, #asc.ub>)
func.func @already_in_ub(%x: memref<64xf32, #asc.ub>) {
  linalg.exp ins(%x : memref<64xf32, #asc.ub>) outs(%x : memref<64xf32, #asc.ub>)
  return
}
