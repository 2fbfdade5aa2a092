// RUN: xasc-opt %s -p asc-generalize,asc-bufferize | filecheck %s
// RUN: xasc-opt %s -p asc-generalize,asc-bufferize{carried=false} | filecheck %s --check-prefix KEPT
// RUN: xasc check %s -p asc-compile --each-pass --entry in_parts
// RUN: xasc check %s -p asc-compile --entry swapped --sweep n=0..3
// RUN: xasc check %s -p asc-compile --entry still_needed

!all = tensor<4x40xf32>
!row = tensor<40xf32>

// CHECK-LABEL: @in_parts
// CHECK:       %[[ALL:\w+]] = memref.alloc
// CHECK-NEXT:  scf.for %i = %c0 to %c4 step %c1 {
// CHECK:         %part = memref.subview %[[ALL]][%i, 0] [1, 40] [1, 1]
// CHECK-NEXT:    bufferization.materialize_in_destination %twice in writable %part
// CHECK:       } {asc.independent}
// CHECK:       bufferization.to_tensor %[[ALL]]
// KEPT-LABEL:  @in_parts
// KEPT-NOT:    iter_args
func.func @in_parts(%x: !all) -> !all {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %empty = tensor.empty() : !all
  %y = scf.for %i = %c0 to %c4 step %c1 iter_args(%so_far = %empty) -> (!all) {
    %row = tensor.extract_slice %x[%i, 0] [1, 40] [1, 1] : !all to !row
    %twice = arith.addf %row, %row : !row
    %more = tensor.insert_slice %twice into %so_far[%i, 0] [1, 40] [1, 1] : !row into !all
    scf.yield %more : !all
  }
  return %y : !all
}

// CHECK-LABEL: @swapped
// CHECK:       scf.for %i = %c0 to %n step %c1 {
// CHECK-COUNT-2: bufferization.materialize_in_destination
// KEPT-LABEL:  @swapped
// KEPT:        iter_args
func.func @swapped(%x: !row, %y: !row, %n: index) -> (!row, !row) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %last:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x, %b = %y) -> (!row, !row) {
    %sum = arith.addf %a, %b : !row
    scf.yield %sum, %a : !row, !row
  }
  return %last#0, %last#1 : !row, !row
}

// The first result is returned too, so the second insertion may not overwrite it.
// CHECK-LABEL: @still_needed
// CHECK-COUNT-2: memref.alloc
func.func @still_needed(%x: !all, %row: !row) -> (!all, !all) {
  %once = tensor.insert_slice %row into %x[1, 0] [1, 40] [1, 1] : !row into !all
  %twice = tensor.insert_slice %row into %once[3, 0] [1, 40] [1, 1] : !row into !all
  return %once, %twice : !all, !all
}
