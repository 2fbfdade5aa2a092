// RUN: xasc-opt %s -p asc-generalize,asc-tile{cores=4},asc-sink-loops{cores=4} 2> %t.err | filecheck %s
// RUN: filecheck %s --check-prefix REMARK --input-file %t.err
// RUN: xasc check %s -p 'asc-compile{cores=4 tile=64}' --entry nest --sweep n=0,1,70,200

!all = memref<3x2x200xf32>
!part = memref<?xf32, strided<[1], offset: ?>>

// CHECK-LABEL: @nest
// CHECK:       asc.launch %core to %c4 {
// CHECK:         scf.for %i = {{.*}} iter_args(%first_core = %c0
// CHECK:           scf.for %j = {{.*}} iter_args(%{{.*}} = %first_core)
// CHECK:             scf.if %has_work {
// CHECK:               asc.copy
// CHECK-NOT:   asc.launch
func.func @nest(%x: !all, %n: index) {
  asc.assume %n in [0, 200]
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  scf.for %i = %c0 to %c3 step %c1 {
    scf.for %j = %c0 to %c2 step %c1 {
      %row = memref.subview %x[%i, %j, 0] [1, 1, %n] [1, 1, 1] : !all to !part
      linalg.add ins(%row, %row : !part, !part) outs(%row : !part)
    } {asc.independent}
  } {asc.independent}
  return
}

// CHECK-LABEL: @not_marked
// CHECK:       scf.for %i
// CHECK:         asc.launch
func.func @not_marked(%x: memref<200xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  // REMARK: .mlir:[[# @LINE + 1]]:3: remark: the trips of this loop run in series, with launches on at most 1 of 4 vector cores; write the ops on whole tensors
  scf.for %i = %c0 to %n step %c1 {
    linalg.add ins(%x, %x : memref<200xf32>, memref<200xf32>) outs(%x : memref<200xf32>)
  }
  return
}

// The second launch of a trip needs all of the first.
// CHECK-LABEL: @two_launches
// CHECK:       scf.for %i
// CHECK-COUNT-2: asc.launch
// REMARK:      remark: each trip of this loop has its own launches: it also holds asc.launch
// REMARK-NEXT: remark: the trips of this loop run in series
// REMARK-NOT:  remark
func.func @two_launches(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    asc.launch %first to %c1 {}
    asc.launch %second to %c1 {}
  } {asc.independent}
  return
}

// Each trip has work for all cores, so there is nothing to say.
func.func @busy(%x: memref<?xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    linalg.add ins(%x, %x : memref<?xf32>, memref<?xf32>) outs(%x : memref<?xf32>)
  }
  return
}
