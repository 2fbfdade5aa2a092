// RUN: xasc-opt %s -p asc-share-blocks{cores=4} 2> %t.err | filecheck %s
// RUN: filecheck %s --check-prefix REMARK --input-file %t.err

!gm = memref<64x8xf32>
!row = memref<1x8xf32, strided<[8, 1]>, #asc.ub>

// CHECK-LABEL: @cut
// CHECK:       %cores = arith.minsi %most, %c4
// CHECK:       asc.launch %core to %cores
// CHECK:         scf.for %place = {{.*}} -> (index) {
// CHECK:           scf.for %place{{.*}} -> (index, index, index, index, index) {
// CHECK:           scf.for %round =
// CHECK:             %done = asc.bound
// CHECK:             scf.for %j = %done to %stop
// CHECK:               asc.copy
func.func @cut(%x: !gm, %y: !gm, %rows: index) {
  asc.assume %rows in [0, 64]
  %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index  %c8 = arith.constant 8 : index
  asc.launch %core to %c3 {
    scf.for %i = %core to %rows step %c3 {
      %stop = arith.addi %i, %c1 : index
      scf.for %j = %c0 to %stop step %c1 {
        %t = asc.alloc : !row
        asc.copy %x[%j, %c0] to %t[%c0, %c0] size [%c1, %c8]
        asc.copy %t[%c0, %c0] to %y[%i, %c0] size [%c1, %c8] atomic
      } {asc.independent}
    } {asc.independent}
  }
  return
}

// The last trip's copy is the row's result.
// CHECK-LABEL: @whole
// CHECK:           scf.for %place{{.*}} -> (index, index, index) {
// CHECK:           scf.for %round =
// CHECK:             scf.for %j = %c0 to
// CHECK:               asc.copy %x
// CHECK:             asc.copy %t
func.func @whole(%x: !gm, %y: !gm, %rows: index) {
  asc.assume %rows in [0, 64]
  %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index  %c8 = arith.constant 8 : index
  asc.launch %core to %c3 {
    scf.for %i = %core to %rows step %c3 {
      %t = asc.alloc : !row
      %stop = arith.addi %i, %c1 : index
      scf.for %j = %c0 to %stop step %c1 {
        asc.copy %x[%j, %c0] to %t[%c0, %c0] size [%c1, %c8]
      }
      asc.copy %t[%c0, %c0] to %y[%i, %c0] size [%c1, %c8]
    } {asc.independent}
  }
  return
}

// CHECK-LABEL: @resident
// CHECK:       asc.launch %core to %c3
// REMARK: remark: the cores get unequal counts of trips: %t may carry something from tile to tile
func.func @resident(%x: !gm, %y: !gm, %rows: index) {
  asc.assume %rows in [0, 64]
  %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index  %c8 = arith.constant 8 : index
  asc.launch %core to %c3 {
    %t = asc.alloc : !row
    scf.for %i = %core to %rows step %c3 {
      %stop = arith.addi %i, %c1 : index
      scf.for %j = %c0 to %stop step %c1 {
        asc.copy %x[%j, %c0] to %t[%c0, %c0] size [%c1, %c8]
        asc.copy %t[%c0, %c0] to %y[%i, %c0] size [%c1, %c8] atomic
      } {asc.independent}
    } {asc.independent}
  }
  return
}

// CHECK-LABEL: @even
// CHECK:       asc.launch %core to %c3
// REMARK-NOT: remark
func.func @even(%x: !gm, %y: !gm, %rows: index) {
  asc.assume %rows in [0, 64]
  %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index  %c8 = arith.constant 8 : index
  asc.launch %core to %c3 {
    scf.for %i = %core to %rows step %c3 {
      scf.for %j = %c0 to %c8 step %c1 {
        %t = asc.alloc : !row
        asc.copy %x[%j, %c0] to %t[%c0, %c0] size [%c1, %c8]
        asc.copy %t[%c0, %c0] to %y[%i, %c0] size [%c1, %c8] atomic
      } {asc.independent}
    } {asc.independent}
  }
  return
}
