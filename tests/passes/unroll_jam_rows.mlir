// RUN: xasc-opt %s -p asc-unroll-jam | filecheck %s
// RUN: xasc check %s -p asc-unroll-jam --entry folds_rows

!reg = !ascv.reg<f32>
!tile = memref<8x128xf32, #asc.ub>

// Jammed, four stores in a row would go to the same banks.
// CHECK-LABEL: @rewrites_rows
// CHECK-COUNT-2: ascv.store
// CHECK-NOT:     ascv.store
func.func @rewrites_rows(%x: !tile, %y: !tile) {
  %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index  %c64 = arith.constant 64 : index
  asc.vf {
    %all = ascv.create_mask b32 all
    scf.for %r = %c0 to %c8 step %c1 {
      %left = ascv.load %x[%r, %c0] : !reg
      ascv.store %left, %y[%r, %c0], %all
      %right = ascv.load %x[%r, %c64] : !reg
      ascv.store %right, %y[%r, %c64], %all
    }
  }
  func.return
}

// CHECK-LABEL: @folds_rows
// CHECK-COUNT-4: ascv.store
func.func @folds_rows(%x: !tile, %y: !tile) {
  %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index  %c64 = arith.constant 64 : index
  asc.vf {
    %all = ascv.create_mask b32 all
    scf.for %r = %c0 to %c8 step %c1 {
      %left = ascv.load %x[%r, %c0] : !reg
      %right = ascv.load %x[%r, %c64] : !reg
      %sum = ascv.add %left, %right, %all : !reg
      ascv.store %sum, %y[%r, %c0], %all
    }
  }
  func.return
}
