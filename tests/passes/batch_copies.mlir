// RUN: xasc-opt %s -p 'asc-batch-copies{ratio=4}' 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix REMARK < %t

!rows = memref<?x64xf32>
!row = memref<1x64xf32, #asc.ub>

// A bias for each row comes four rows at a time, and fewer at the end.
// CHECK-LABEL: @biased
// CHECK:       scf.for %batch
// CHECK:         %[[BIAS:\w+]] = asc.alloc(%[[ROWS:\w+]]) : memref<?x64xf32, #asc.layout<[batched0 <= 4] (4:256), (64:4)>, #asc.ub>
// CHECK-NEXT:    asc.copy %bias[{{.*}}] to %[[BIAS]][%c0, %c0] size [%[[ROWS]], %c64]
// CHECK:         scf.for %r
// CHECK-NOT:       asc.copy %bias
// CHECK:           ascv.load %[[BIAS]][%r, %c0:]
func.func @biased(%bias: !rows, %y: !rows) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %n = memref.dim %bias, %c0 : !rows
  scf.for %r = %c0 to %n step %c1 {
    %shift = asc.alloc : !row
    %sum = asc.alloc : !row
    asc.copy %bias[%r, %c0] to %shift[%c0, %c0] size [%c1, %c64]
    // REMARK: batch_copies.mlir:[[# @LINE + 1]]:5: remark: the copy to %sum stays: its buffer is written again
    asc.copy %y[%r, %c0] to %sum[%c0, %c0] size [%c1, %c64]
    asc.vf {
      %all = ascv.create_mask b32 all
      %a = ascv.load %shift[%c0, %c0] : !ascv.reg<f32>
      %b = ascv.load %sum[%c0, %c0] : !ascv.reg<f32>
      %c = ascv.add %a, %b, %all : !ascv.reg<f32>
      ascv.store %c, %sum[%c0, %c0], %all
    }
    asc.copy %sum[%c0, %c0] to %y[%r, %c0] size [%c1, %c64]
  }
  func.return
}

// Along an inner axis the outer strides grow. The loop starts late, and its last box is short.
// CHECK-LABEL: @columns
// CHECK:       asc.alloc({{.*}}) : memref<3x?xf32, #asc.layout<[batched1 <= 64] (3:256), (64:4)>, #asc.ub>
!part = memref<3x?xf32, #asc.layout<[n <= 16] (3:64), (16:4)>, #asc.ub>
func.func @columns(%x: memref<3x?xf32>, %y: memref<3x?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %c5 = arith.constant 5 : index
  %c16 = arith.constant 16 : index
  %n = memref.dim %x, %c1 : memref<3x?xf32>
  scf.for %j = %c5 to %n step %c16 {
    %left = arith.subi %n, %j : index
    %size = arith.minsi %left, %c16 : index
    %part = asc.alloc(%size) : !part
    asc.copy %x[%c0, %j] to %part[%c0, %c0] size [%c3, %size]
    asc.copy %part[%c0, %c0] to %y[%c0, %j] size [%c3, %size]
  }
  func.return
}

// CHECK-LABEL: @declined
// CHECK-NOT:   %batch
func.func @declined(%x: memref<9x64xf32>, %y: memref<9x64xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c8 = arith.constant 8 : index
  %c64 = arith.constant 64 : index
  scf.for %r = %c0 to %c8 step %c1 {
    %row = asc.alloc : !row
    %next = arith.addi %r, %c1 : index
    // REMARK: remark: the copy to %row stays: the loop may write what it reads
    asc.copy %x[%r, %c0] to %row[%c0, %c0] size [%c1, %c64]
    asc.copy %row[%c0, %c0] to %x[%next, %c0] size [%c1, %c64]
  }
  scf.for %r = %c0 to %c8 step %c2 {
    %even = asc.alloc : !row
    // REMARK: remark: the copy to %even stays: its box does not move on by 1
    asc.copy %x[%r, %c0] to %even[%c0, %c0] size [%c1, %c64]
    asc.copy %even[%c0, %c0] to %y[%r, %c0] size [%c1, %c64]
  }
  scf.for %r = %c0 to %c8 step %c1 {
    %stale = asc.alloc : !row
    // REMARK: remark: the copy to %stale stays: the loop may write what it reads
    asc.copy %x[%r, %c0] to %stale[%c0, %c0] size [%c1, %c64]
    linalg.add ins(%x, %x : memref<9x64xf32>, memref<9x64xf32>) outs(%x : memref<9x64xf32>)
  }
  %c20 = arith.constant 20 : index
  scf.for %r = %c0 to %c20 step %c1 {
    %left = arith.subi %c8, %r : index
    %some = arith.maxsi %left, %c0 : index
    %size = arith.minsi %some, %c1 : index
    %idle = asc.alloc(%size) : memref<?x64xf32, #asc.layout<[n <= 1] (1:256), (64:4)>, #asc.ub>
    // REMARK: remark: the copy to %idle stays: its box may be empty in some trips
    asc.copy %x[%r, %c0] to %idle[%c0, %c0] size [%size, %c64]
  }
  scf.for %j = %c0 to %c8 step %c1 {
    %column = asc.alloc : memref<8x1xf32, #asc.layout<(8:32), (1:4)>, #asc.ub>
    // REMARK: remark: the copy to %column stays: each trip's part would not start a block
    asc.copy %x[%c0, %j] to %column[%c0, %c0] size [%c8, %c1]
  }
  func.return
}
