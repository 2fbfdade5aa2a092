// RUN: xasc-opt %s -p asc-unroll-jam{ways=2} 2> %t | filecheck %s
// RUN: filecheck %s --check-prefix REMARK < %t
// RUN: xasc-opt %s -p asc-unroll-jam{ways=16} 2>&1 | filecheck %s --check-prefix SPILL
// RUN: xasc check %s -p asc-unroll-jam --entry free_sum --sweep n=0..32
// RUN: xasc check %s -p asc-unroll-jam{ways=3} --entry ordered_sum --sweep n=0..32 --rtol 0 --atol 0
// RUN: xasc check %s -p asc-unroll-jam --entry recurrence --rtol 0 --atol 0

!reg = !ascv.reg<f32>
!tile = memref<64x32xf32, strided<[1, 64]>, #asc.ub>
!row = memref<64xf32, #asc.ub>

// The second accumulator starts from zero, not from the initial value again.
// CHECK-LABEL: @free_sum
// CHECK:       %zeros = ascv.duplicate
// CHECK:       %[[A:\w+]], %[[B:\w+]] = scf.for {{.*}} iter_args(%z = %start, %z_1 = %zeros)
// CHECK:         ascv.load
// CHECK:         ascv.load
// CHECK-NEXT:    ascv.add %z,
// CHECK-NEXT:    ascv.add %z_1,
// CHECK:       %[[BOTH:\w+]] = ascv.add %[[A]], %[[B]], %all reassoc
// CHECK-NEXT:  %sum = scf.for {{.*}} iter_args(%{{\w+}} = %[[BOTH]])
func.func @free_sum(%x: !tile, %out: !row, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  asc.vf {
    %all = ascv.create_mask b32 all
    %start = ascv.load %out[%c0] : !reg
    // SPILL: unroll_jam.mlir:[[# @LINE + 1]]:5: remark: unrolled by 8: 16 ways need 33 registers, and the chip has 32
    %sum = scf.for %c = %c0 to %n step %c1 iter_args(%z = %start) -> (!reg) {
      %column = ascv.load %x[%c0:, %c] : !reg
      %total = ascv.add %z, %column, %all reassoc : !reg
      scf.yield %total : !reg
    }
    %change = ascv.sub %sum, %start, %all : !reg
    ascv.store %change, %out[%c0], %all
  }
  func.return
}

// CHECK-LABEL: @ordered_sum
// CHECK:       iter_args(%z = %start) ->
// CHECK:         %total = ascv.add %z,
// CHECK:         ascv.add %total,
func.func @ordered_sum(%x: !tile, %out: !row, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  asc.vf {
    %all = ascv.create_mask b32 all
    %start = ascv.load %out[%c0] : !reg
    // REMARK: unroll_jam.mlir:[[# @LINE + 1]]:5: remark: unrolled in order, with no extra accumulators: the float sum on line {{[0-9]+}} is not marked reassoc
    %sum = scf.for %c = %c0 to %n step %c1 iter_args(%z = %start) -> (!reg) {
      %column = ascv.load %x[%c0:, %c] : !reg
      %total = ascv.add %z, %column, %all : !reg
      scf.yield %total : !reg
    }
    ascv.store %sum, %out[%c0], %all
  }
  func.return
}

// CHECK-LABEL: @recurrence
// CHECK:       ascv.load
// CHECK:       ascv.store
// CHECK:       ascv.load
// CHECK:       ascv.store
// CHECK-NOT:   scf.for
func.func @recurrence(%x: !tile) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c30 = arith.constant 30 : index
  asc.vf {
    %all = ascv.create_mask b32 all
    // REMARK-NEXT: unroll_jam.mlir:[[# @LINE + 1]]:5: remark: unrolled in order, {{.*}}: one trip may write what another reads
    scf.for %c = %c0 to %c30 step %c1 {
      %column = ascv.load %x[%c0:, %c] : !reg
      %negated = ascv.neg %column, %all : !reg
      %next = arith.addi %c, %c1 : index
      ascv.store %negated, %x[%c0:, %next], %all
    }
  }
  func.return
}

// Two rows share each load of the weights. The last row unrolls along itself.
// CHECK-LABEL: @shared_weights
// CHECK:       scf.for %r
// CHECK:         scf.for %j
// CHECK:           %weight = ascv.load %w
// CHECK-NEXT:      ascv.mul %{{\w+}}, %weight,
// CHECK-NEXT:      ascv.mul %{{\w+}}, %weight,
// CHECK:       scf.for %r
// CHECK-COUNT-2:   ascv.load %w
func.func @shared_weights(%x: memref<16x512xf32, #asc.ub>, %w: memref<512xf32, #asc.ub>, %n: index) {
  asc.assume %n in [0, 16]
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %c512 = arith.constant 512 : index
  asc.vf {
    %all = ascv.create_mask b32 all
    scf.for %r = %c0 to %n step %c1 {
      scf.for %j = %c0 to %c512 step %c64 {
        %value = ascv.load %x[%r, %j] : !reg
        %weight = ascv.load %w[%j] : !reg
        %product = ascv.mul %value, %weight, %all : !reg
        ascv.store %product, %x[%r, %j], %all
      }
    }
  }
  func.return
}
