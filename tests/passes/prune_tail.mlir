// RUN: xasc-opt %s -p asc-prune-tail 2> %t | filecheck %s
// RUN: filecheck %s --check-prefix REMARK < %t
// RUN: xasc-opt %s -p asc-prune-tail{granule=4} 2> %t | filecheck %s --check-prefix GRANULE
// RUN: xasc check %s -p asc-prune-tail --entry inert --sweep n=0..32
// RUN: xasc check %s -p asc-prune-tail{granule=4} --entry inert --sweep n=0..32
// RUN: xasc check %s -p asc-prune-tail --entry nest --sweep n=0..32
// RUN: xasc check %s -p asc-prune-tail --entry unread_stores --sweep n=0..32

!reg = !ascv.reg<f32>
!tile = memref<64x32xf32, strided<[1, 64]>, #asc.ub>
!row = memref<64xf32, #asc.ub>

// CHECK-LABEL:   @inert
// CHECK:         scf.for %c = %n to %n step
// CHECK:         scf.for %c_1 = %c0 to %n step
// GRANULE-LABEL: @inert
// GRANULE:       %[[QUADS:\w+]] = arith.divui %{{\w+}}, %c4
// GRANULE-NEXT:  %[[END:\w+]] = arith.muli %[[QUADS]], %c4
// GRANULE:       scf.for %c = %n to %[[END]] step
// GRANULE:       scf.for %c_1 = %c0 to %[[END]] step
func.func @inert(%x: !tile {asc.scratch}, %out: !row, %n: index) {
  asc.assume %n in [0, 32]
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %zero = arith.constant 0.0 : f32
  asc.vf {
    %all = ascv.create_mask b32 all
    %zeros = ascv.duplicate %zero : !reg
    scf.for %c = %n to %c32 step %c1 {
      ascv.store %zeros, %x[%c0:, %c], %all
    }
    %sum = scf.for %c = %c0 to %c32 step %c1 iter_args(%z = %zeros) -> (!reg) {
      %column = ascv.load %x[%c0:, %c] : !reg
      %size = ascv.abs %column, %all : !reg
      %total = ascv.add %z, %size, %all : !reg
      scf.yield %total : !reg
    }
    ascv.store %sum, %out[%c0], %all
  }
  func.return
}

// The last group gets a loop of its own. The caller can read %x, so all of the fill stays.
// CHECK-LABEL: @nest
// CHECK:       scf.for %c = %n to %c32 step
// CHECK:       %[[WHOLE:\w+]] = scf.for %g = %c0 to %{{\w+}} step
// CHECK:         scf.for %j = %c0 to %c8 step
// CHECK:       scf.for %j_1 = %c0 to %{{\w+}} step %c1 iter_args(%{{\w+}} = %[[WHOLE]])
func.func @nest(%x: !tile, %out: !row, %n: index) {
  asc.assume %n in [0, 32]
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c8 = arith.constant 8 : index
  %c32 = arith.constant 32 : index
  %low = arith.constant -9.0 : f32
  asc.vf {
    %all = ascv.create_mask b32 all
    %fill = ascv.duplicate %low : !reg
    // REMARK-DAG: prune_tail.mlir:[[# @LINE + 1]]:5: remark: the fill stays whole, since the caller can read %x; mark the argument {asc.scratch}
    scf.for %c = %n to %c32 step %c1 {
      ascv.store %fill, %x[%c0:, %c], %all
    }
    %max = scf.for %g = %c0 to %c4 step %c1 iter_args(%outer = %fill) -> (!reg) {
      %first = arith.muli %g, %c8 : index
      %group_max = scf.for %j = %c0 to %c8 step %c1 iter_args(%m = %outer) -> (!reg) {
        %c = arith.addi %first, %j : index
        %column = ascv.load %x[%c0:, %c] : !reg
        %greater = ascv.max %m, %column, %all : !reg
        scf.yield %greater : !reg
      }
      scf.yield %group_max : !reg
    }
    ascv.store %max, %out[%c0], %all
  }
  func.return
}

// No fill is needed to drop trips whose stores nobody reads.
// CHECK-LABEL: @unread_stores
// CHECK:       scf.for %c = %c0 to %n step
func.func @unread_stores(%x: !tile, %out: !tile, %n: index) {
  asc.assume %n in [0, 32]
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %c64 = arith.constant 64 : index
  %scratch = asc.alloc : memref<64x32xf32, #asc.ub>
  asc.vf {
    %all = ascv.create_mask b32 all
    scf.for %c = %c0 to %c32 step %c1 {
      %column = ascv.load %x[%c0:, %c] : !reg
      %e = ascv.exp %column, %all : !reg
      ascv.store %e, %scratch[%c0:, %c], %all
    }
  }
  asc.copy %scratch[%c0, %c0] to %out[%c0, %c0] size [%c64, %n]
  func.return
}

// CHECK-LABEL:   @not_inert
// CHECK:         scf.for %c = %n to %c32 step
// CHECK-COUNT-4: scf.for %{{\w+}} = %c0 to %c32 step
func.func @not_inert(%x: !tile {asc.scratch}, %out: !tile, %n: index) {
  asc.assume %n in [0, 32]
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  asc.vf {
    %all = ascv.create_mask b32 all
    %zeros = ascv.duplicate %zero : !reg
    %ones = ascv.duplicate %one : !reg
    scf.for %c = %n to %c32 step %c1 {
      ascv.store %zeros, %x[%c0:, %c], %all
    }
    // REMARK-DAG: :[[# @LINE + 1]]:5: remark: the trips over padding stay: there the sum on line {{[0-9]+}} takes in 1, which must be 0
    %sum = scf.for %c = %c0 to %c32 step %c1 iter_args(%z = %zeros) -> (!reg) {
      %column = ascv.load %x[%c0:, %c] : !reg
      %e = ascv.exp %column, %all : !reg
      %total = ascv.add %z, %e, %all reassoc : !reg
      scf.yield %total : !reg
    }
    // REMARK-DAG: :[[# @LINE + 1]]:5: remark: the trips over padding stay: there the min on line {{[0-9]+}} takes in 0, which must be at least its initial value
    %min = scf.for %c = %c0 to %c32 step %c1 iter_args(%m = %ones) -> (!reg) {
      %column = ascv.load %x[%c0:, %c] : !reg
      %lesser = ascv.min %m, %column, %all : !reg
      scf.yield %lesser : !reg
    }
    // REMARK-DAG: :[[# @LINE + 1]]:5: remark: the trips over padding stay: the loop holds a barrier, or carries a value that is no sum
    %product = scf.for %c = %c0 to %c32 step %c1 iter_args(%m = %ones) -> (!reg) {
      %column = ascv.load %x[%c0:, %c] : !reg
      %next = ascv.mul %m, %column, %all : !reg
      scf.yield %next : !reg
    }
    // REMARK-DAG: :[[# @LINE + 1]]:5: remark: the trips over padding stay: what they store to %out may be read later
    scf.for %c = %c0 to %c32 step %c1 {
      %column = ascv.load %x[%c0:, %c] : !reg
      ascv.store %column, %out[%c0:, %c], %all
    }
  }
  func.return
}
