// RUN: xasc-opt %s -p asc-multi-buffer{depth=3} 2> %t.err | filecheck %s
// RUN: filecheck %s --check-prefix REMARK --input-file %t.err
// RUN: xasc-opt %s -p asc-multi-buffer{depth=1} 2>&1 | filecheck %s --check-prefix ONE
// RUN: xasc check %s -p asc-multi-buffer{depth=3} --each-pass --entry outside --sweep n=0..5
// RUN: xasc check %s -p asc-multi-buffer{depth=3} --each-pass --entry nest --sweep n=0..4

// ONE-NOT: slot

!gm = memref<16x64xf32>
!row = memref<1x64xf32, #asc.ub>

// %a is dead between trips, so it moves in. %once is filled only once.
// CHECK-LABEL: @outside
// CHECK:       %once = asc.alloc :
// CHECK:       scf.for %t
// CHECK-NEXT:    %slot = arith.remui %t, %c3
// CHECK-NEXT:    %a = asc.alloc slot %slot of 3
func.func @outside(%x: !gm, %y: !gm, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %a = asc.alloc : !row
  %once = asc.alloc : !row
  asc.copy %x[%c0, %c0] to %once[%c0, %c0] size [%c1, %c64]
  scf.for %t = %c0 to %n step %c1 {
    asc.copy %x[%t, %c0] to %a[%c0, %c0] size [%c1, %c64]
    asc.vf {
      %all = ascv.create_mask b32 all
      %p = ascv.load %a[%c0, %c0] : !ascv.reg<f32>
      %q = ascv.load %once[%c0, %c0] : !ascv.reg<f32>
      %sum = ascv.add %p, %q, %all : !ascv.reg<f32>
      ascv.store %sum, %a[%c0, %c0], %all
    }
    asc.copy %a[%c0, %c0] to %y[%t, %c0] size [%c1, %c64]
  }
  func.return
}

// %last outlives the inner loop, so it turns with the outer one, which has only two trips. The slots
// of %a go on turning from one run of the inner loop to the next. No copy touches %unused.
// CHECK-LABEL: @nest
// CHECK:       %[[OUTER:\w+]] = arith.remui %i, %c2
// CHECK-NEXT:  %last = asc.alloc slot %[[OUTER]] of 2
// CHECK:       %unused = asc.alloc :
// CHECK:       %[[BEFORE:\w+]] = arith.muli %i
// CHECK:       %[[TURN:\w+]] = arith.addi %[[BEFORE]], %j
// CHECK-NEXT:  %[[INNER:\w+]] = arith.remui %[[TURN]], %c3
// CHECK-NEXT:  %a = asc.alloc slot %[[INNER]] of 3
func.func @nest(%x: !gm, %y: !gm, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c64 = arith.constant 64 : index
  scf.for %i = %c0 to %c2 step %c1 {
    %last = asc.alloc : !row
    %unused = asc.alloc : !row
    asc.copy %x[%i, %c0] to %last[%c0, %c0] size [%c1, %c64]
    scf.for %j = %c0 to %n step %c1 {
      %a = asc.alloc : !row
      asc.copy %x[%j, %c0] to %a[%c0, %c0] size [%c1, %c64]
      asc.copy %a[%c0, %c0] to %last[%c0, %c0] size [%c1, %c64]
    }
    asc.copy %last[%c0, %c0] to %y[%i, %c0] size [%c1, %c64]
  }
  func.return
}

// CHECK-LABEL: @declined
// CHECK-NOT:   slot
func.func @declined(%x: !gm, %y: !gm, %given: !row, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  // REMARK: .mlir:[[# @LINE + 1]]:3: remark: %delayed keeps one slot: a trip may read what an earlier one wrote
  %delayed = asc.alloc : !row
  // REMARK: .mlir:[[# @LINE + 1]]:3: remark: %kept keeps one slot: it is also used outside the loop
  %kept = asc.alloc : !row
  scf.for %t = %c0 to %n step %c1 {
    asc.copy %delayed[%c0, %c0] to %y[%t, %c0] size [%c1, %c64]
    asc.copy %x[%t, %c0] to %delayed[%c0, %c0] size [%c1, %c64]
    asc.copy %x[%t, %c0] to %kept[%c0, %c0] size [%c1, %c64]
    // REMARK: .mlir:[[# @LINE + 1]]:5: remark: %given keeps one slot: it is an argument
    asc.copy %x[%t, %c0] to %given[%c0, %c0] size [%c1, %c64]
  }
  asc.copy %kept[%c0, %c0] to %y[%c0, %c0] size [%c1, %c64]
  func.return
}
