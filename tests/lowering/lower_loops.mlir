// RUN: xasc-opt %s -p asc-lower-loops 2> %t | filecheck %s
// RUN: filecheck %s --check-prefix REMARK < %t
// RUN: xasc check %s -p asc-lower-loops --entry converted --sweep n=-2..8
// RUN: xasc check %s -p asc-lower-loops --entry kept --sweep n=0..8 | filecheck %s --check-prefix COUNT

!reg = !ascv.reg<f32>

// The count can't be negative, the division folds away, and the float product leaves the loop.
// CHECK-LABEL: @converted
// CHECK:       %squared = arith.mulf
// CHECK:       %trips = arith.maxsi %n, %c0
// CHECK:       asc.vf
// CHECK:       ascv.loop %i to %trips {
// CHECK-NEXT:    %at = arith.muli %i, %c256
func.func @converted(%x: memref<512xf32, #asc.ub>, %n: index, %s: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c1024 = arith.constant 1024 : index
  asc.vf {
    %all = ascv.create_mask b32 all
    scf.for %i = %c0 to %n step %c1 {
      %far = arith.muli %i, %c1024 : index
      %at = arith.divui %far, %c4 : index
      %squared = arith.mulf %s, %s : f32
      %v = ascv.load_align %x + %at : !reg
      %scaled = ascv.muls %v, %squared, %all : !reg
      ascv.store_align %scaled, %x + %at, %all
    }
  }
  func.return
}

// COUNT: Software Loops: 3
// CHECK-LABEL: @kept
// CHECK-NOT:   ascv.loop
func.func @kept(%x: memref<512xf32, #asc.ub>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c256 = arith.constant 256 : index
  asc.vf {
    scf.for %outer = %c0 to %c2 step %c1 {
      // REMARK: lower_loops.mlir:[[# @LINE + 1]]:7: remark: stays a Software Loop: the loop does not start at 0
      scf.for %i = %c1 to %c2 step %c1 {
        %v = ascv.load_align %x + %c0 : !reg
      }
    }
    // REMARK-NEXT: remark: stays a Software Loop: it holds a Software Loop
    // REMARK-NEXT: :[[# @LINE + 1]]:5: remark: stays a Software Loop: the trip count may exceed the 65535 of a 16-bit counter
    scf.for %i = %c0 to %n step %c1 {
      %v = ascv.load_align %x + %c256 : !reg
    }
  }
  func.return
}
