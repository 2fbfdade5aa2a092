// RUN: xasc-opt %s -p asc-generalize,asc-vectorize | filecheck %s
// RUN: xasc check %s -p asc-compile --entry two_registers --sweep n=0,1,64,65,100
// RUN: xasc check %s -p asc-compile --entry may_end_sooner --sweep n=1,65

#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
!tile = memref<9x104xf32, #asc.ub>
!part = memref<9x?xf32, strided<[104, 1]>, #asc.ub>
!rows = memref<9xf32, #asc.ub>

// There is no loop along a row, and both masks are made once.
// CHECK-LABEL: @two_registers
// CHECK-COUNT-2: ascv.update_mask
// CHECK:       scf.for %row
// CHECK-NOT:     scf.for
// CHECK-NOT:     ascv.update_mask
// CHECK:         ascv.store {{.*}} %x[%row, %c0:]
// CHECK-NOT:     scf.for
// CHECK-NOT:     ascv.update_mask
// CHECK:         ascv.store {{.*}} %x[%row, %c64:]
func.func @two_registers(%x: !tile, %factors: !rows, %n: index) {
  asc.assume %n in [0, 104]
  %part = memref.subview %x[0, 0] [9, %n] [1, 1] : !tile to !part
  linalg.generic {indexing_maps = [#row, #all], iterator_types = ["parallel", "parallel"]}
      ins(%factors : !rows) outs(%part : !part) {
  ^bb0(%factor: f32, %old: f32):
    %new = arith.mulf %old, %factor : f32
    linalg.yield %new : f32
  }
  return
}

// This buffer may have no column 64.
// CHECK-LABEL: @may_end_sooner
// CHECK:       scf.for %row
// CHECK:         scf.for %i
!ragged = memref<9x?xf32, #asc.layout<[n <= 128] (9:4*align8(n)), (align8(n):4)>, #asc.ub>
func.func @may_end_sooner(%x: !ragged, %factors: !rows, %n: index) {
  linalg.generic {indexing_maps = [#row, #all], iterator_types = ["parallel", "parallel"]}
      ins(%factors : !rows) outs(%x : !ragged) {
  ^bb0(%factor: f32, %old: f32):
    %new = arith.mulf %old, %factor : f32
    linalg.yield %new : f32
  }
  return
}
