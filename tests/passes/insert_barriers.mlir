// RUN: xasc-opt %s -p asc-insert-barriers | filecheck %s
// RUN: xasc-opt %s -p asc-insert-barriers,asc-insert-barriers | filecheck %s
// RUN: xasc check %s -p asc-insert-barriers,asc-lower-layouts --entry each_kind
// RUN: xasc check %s -p asc-insert-barriers,asc-lower-layouts --entry across_trips
// RUN: xasc check %s -p asc-insert-barriers,asc-lower-layouts --entry none_needed
// RUN: xasc check %s -p asc-lower-layouts --entry none_needed
// RUN: not xasc check %s -p asc-lower-layouts --entry across_trips

!reg = !ascv.reg<f32>
!tile = memref<64x8xf32, strided<[1, 64]>, #asc.ub>

// CHECK-LABEL: @each_kind
// CHECK:       %old = ascv.load
// CHECK-NEXT:  asc.barrier load -> store
// CHECK-NEXT:  ascv.store %ones
// CHECK-NEXT:  asc.barrier store -> store
// CHECK-NEXT:  ascv.store %old
// CHECK-NEXT:  asc.barrier store -> load
// CHECK-NEXT:  %new = ascv.load
// CHECK-NEXT:  ascv.store %new
func.func @each_kind(%x: !tile, %one: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  asc.vf {
    %all = ascv.create_mask b32 all
    %ones = ascv.duplicate %one : !reg
    %old = ascv.load %x[%c0:, %c0] : !reg
    ascv.store %ones, %x[%c0:, %c0], %all
    ascv.store %old, %x[%c0:, %c0], %all
    %new = ascv.load %x[%c0:, %c0] : !reg
    ascv.store %new, %x[%c0:, %c1], %all
  }
  func.return
}

// One barrier orders everything: each store waits for its load, and that for the store before.
// CHECK-LABEL: @across_trips
// CHECK-NOT:   asc.barrier
// CHECK:       ascv.store
// CHECK-NEXT:  asc.barrier store -> load
// CHECK-NEXT:  }
// CHECK-NOT:   asc.barrier
func.func @across_trips(%x: !tile) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  asc.vf {
    %all = ascv.create_mask b32 all
    scf.for %c = %c1 to %c8 step %c1 {
      %sum = ascv.load %x[%c0:, %c0] : !reg
      %column = ascv.load %x[%c0:, %c] : !reg
      %total = ascv.add %sum, %column, %all : !reg
      ascv.store %total, %x[%c0:, %c0], %all
    }
  }
  func.return
}

// The stores wait for the first loop's loads through %max, and a new vector function starts clean.
// CHECK-LABEL: @none_needed
// CHECK-NOT:   asc.barrier
func.func @none_needed(%x: !tile, %y: !tile, %floor: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  asc.vf {
    %all = ascv.create_mask b32 all
    %start = ascv.duplicate %floor : !reg
    %max = scf.for %c = %c0 to %c8 step %c1 iter_args(%m = %start) -> (!reg) {
      %column = ascv.load %x[%c0:, %c] : !reg
      %greater = ascv.max %m, %column, %all : !reg
      scf.yield %greater : !reg
    }
    scf.for %c = %c0 to %c8 step %c1 {
      %column = ascv.load %x[%c0:, %c] : !reg
      %e = ascv.exp_sub %column, %max, %all : !reg
      ascv.store %e, %x[%c0:, %c], %all
    }
  }
  asc.vf {
    %all = ascv.create_mask b32 all
    %column = ascv.load %x[%c0:, %c0] : !reg
    ascv.store %column, %y[%c0:, %c0], %all
  }
  func.return
}
