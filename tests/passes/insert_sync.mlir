// RUN: xasc-opt %s -p asc-multi-buffer,asc-plan-memory,asc-insert-sync 2> %t.err | filecheck %s
// RUN: filecheck %s --check-prefix REMARK --input-file %t.err

!reg = !ascv.reg<f32>
!gm = memref<16x64xf32>
!row = memref<1x64xf32, #asc.ub>
!tile = memref<?x?xf32, #asc.layout<[rows <= 1024, n <= 64] (rows:4*align8(n)), (align8(n):4) within 32768>, #asc.ub>

// Ping/pong. One flag covers both inputs, and the tiles of %z need no barrier.
// CHECK-LABEL: @tiles
// CHECK:       asc.set_flag mte3 -> v %c0
// CHECK-NEXT:  asc.set_flag mte3 -> v %c1
// CHECK-NEXT:  asc.set_flag v -> mte2 %c0
// CHECK-NEXT:  asc.set_flag v -> mte2 %c1
// CHECK-NEXT:  scf.for
// CHECK-NEXT:  %slot = arith.remui %t, %c2
// CHECK-NEXT:  %a = asc.alloc slot %slot of 2 at 0
// CHECK-NEXT:  asc.wait_flag v -> mte2 %slot
// CHECK-NEXT:  asc.copy %x
// CHECK-NEXT:  %b = asc.alloc slot %slot of 2 at 512
// CHECK-NEXT:  asc.copy %y
// CHECK-NEXT:  asc.set_flag mte2 -> v %slot
// CHECK-NEXT:  %out = asc.alloc slot %slot of 2 at 1024
// CHECK-NEXT:  asc.wait_flag mte2 -> v %slot
// CHECK-NEXT:  asc.wait_flag mte3 -> v %slot
// CHECK-NEXT:  asc.vf
// CHECK:       }
// CHECK-NEXT:  asc.set_flag v -> mte3 %slot
// CHECK-NEXT:  asc.set_flag v -> mte2 %slot
// CHECK-NEXT:  asc.wait_flag v -> mte3 %slot
// CHECK-NEXT:  asc.copy %out
// CHECK-NEXT:  asc.set_flag mte3 -> v %slot
// CHECK-NEXT:  }
// CHECK-NEXT:  asc.wait_flag mte3 -> v %c0
// CHECK-NEXT:  asc.wait_flag mte3 -> v %c1
// CHECK-NEXT:  asc.wait_flag v -> mte2 %c0
// CHECK-NEXT:  asc.wait_flag v -> mte2 %c1
// CHECK-NEXT:  func.return
func.func @tiles(%x: !gm, %y: !gm, %z: !gm, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  scf.for %t = %c0 to %n step %c1 {
    %a = asc.alloc : !row
    asc.copy %x[%t, %c0] to %a[%c0, %c0] size [%c1, %c64]
    %b = asc.alloc : !row
    asc.copy %y[%t, %c0] to %b[%c0, %c0] size [%c1, %c64]
    %out = asc.alloc : !row
    asc.vf {
      %all = ascv.create_mask b32 all
      %p = ascv.load %a[%c0, %c0] : !reg
      %q = ascv.load %b[%c0, %c0] : !reg
      %sum = ascv.add %p, %q, %all : !reg
      ascv.store %sum, %out[%c0, %c0], %all
    }
    asc.copy %out[%c0, %c0] to %z[%t, %c0] size [%c1, %c64]
  }
  func.return
}

// Rows are streamed twice, in chunks, past an accumulator. The tokens are primed once per core.
// CHECK-LABEL: @streamed
// CHECK:       asc.launch
// CHECK:       asc.set_flag v -> mte2 %c3
// CHECK-NEXT:  scf.for %t
// CHECK-NOT:   {{pipe_barrier|v -> mte2 %c|mte2 -> mte3|mte3 -> mte2}}
// CHECK:       asc.copy %total
func.func @streamed(%x: !gm, %y: !gm, %n: index, %m: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %c64 = arith.constant 64 : index
  %zero = arith.constant 0.0 : f32
  asc.launch %core to %c2 {
    %first = arith.muli %core, %c2 : index
    %last = arith.addi %first, %c2 : index
    %stop = arith.minsi %last, %m : index
    scf.for %t = %first to %stop step %c1 {
      %base = arith.muli %t, %c4 : index
      %total = asc.alloc : !row
      asc.vf {
        %all = ascv.create_mask b32 all
        %zeros = ascv.duplicate %zero : !reg
        ascv.store %zeros, %total[%c0, %c0], %all
      }
      scf.for %c = %c0 to %n step %c1 {
        %r = arith.addi %base, %c : index
        %in = asc.alloc : !row
        asc.copy %x[%r, %c0] to %in[%c0, %c0] size [%c1, %c64]
        asc.vf {
          %all = ascv.create_mask b32 all
          %p = ascv.load %in[%c0, %c0] : !reg
          %q = ascv.load %total[%c0, %c0] : !reg
          %sum = ascv.add %p, %q, %all : !reg
          ascv.store %sum, %total[%c0, %c0], %all
        }
      } {asc.independent}
      scf.for %c = %c0 to %n step %c1 {
        %r = arith.addi %base, %c : index
        %in = asc.alloc : !row
        asc.copy %x[%r, %c0] to %in[%c0, %c0] size [%c1, %c64]
        %out = asc.alloc : !row
        asc.vf {
          %all = ascv.create_mask b32 all
          %p = ascv.load %in[%c0, %c0] : !reg
          %q = ascv.load %total[%c0, %c0] : !reg
          %product = ascv.mul %p, %q, %all : !reg
          ascv.store %product, %out[%c0, %c0], %all
        }
        asc.copy %out[%c0, %c0] to %x[%r, %c0] size [%c1, %c64]
      } {asc.independent}
      asc.copy %total[%c0, %c0] to %y[%t, %c0] size [%c1, %c64]
    } {asc.independent}
  }
  func.return
}

// Only some trips copy out. Each writes the same row, so they need a barrier too.
// CHECK-LABEL: @branch
// CHECK:       asc.wait_flag mte2 -> mte3 %slot
// CHECK-NEXT:  scf.if
// CHECK-NEXT:  asc.pipe_barrier mte3
// CHECK-NEXT:  asc.copy %a
// CHECK-NEXT:  }
// CHECK-NEXT:  asc.set_flag mte3 -> mte2 %slot
func.func @branch(%x: !gm, %y: !gm, %n: index, %m: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  scf.for %t = %c0 to %n step %c1 {
    %wanted = arith.cmpi ne, %t, %m : index
    %a = asc.alloc : !row
    asc.copy %x[%t, %c0] to %a[%c0, %c0] size [%c1, %c64]
    scf.if %wanted {
      asc.copy %a[%c0, %c0] to %y[%c0, %c0] size [%c1, %c64]
    }
  }
  func.return
}

// What goes out to a workspace comes back, and the scalar pipe reads it.
// CHECK-LABEL: @workspace
// CHECK:       to %w
// CHECK-NEXT:  asc.set_flag mte3 -> mte2 %c0
// CHECK-NEXT:  asc.wait_flag mte3 -> mte2 %c0
// CHECK-NEXT:  asc.copy %w
// CHECK-NEXT:  asc.set_flag mte2 -> s %c0
// CHECK-NEXT:  asc.copy %a
// CHECK-NEXT:  asc.wait_flag mte2 -> s %c0
// CHECK-NEXT:  memref.load
func.func @workspace(%x: !gm, %y: !gm) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %w = memref.alloc() : !gm
  %a = asc.alloc : !row
  %b = asc.alloc : !row
  asc.copy %x[%c0, %c0] to %a[%c0, %c0] size [%c1, %c64]
  asc.copy %a[%c0, %c0] to %w[%c1, %c0] size [%c1, %c64]
  asc.copy %w[%c1, %c0] to %b[%c0, %c0] size [%c1, %c64]
  asc.copy %a[%c0, %c0] to %y[%c0, %c0] size [%c1, %c64]
  %first = memref.load %b[%c0, %c0] : !row
  func.return %first : f32
}

// The halves of one buffer take turns, and the flags follow them.
// CHECK-LABEL: @halves
// CHECK:       %id = arith.remui %t, %c2
// CHECK-NEXT:  asc.wait_flag mte3 -> mte2 %id
func.func @halves(%x: !gm, %y: !gm, %n: index, %both: memref<2x64xf32, #asc.ub> {asc.scratch}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c64 = arith.constant 64 : index
  scf.for %t = %c0 to %n step %c1 {
    %half = arith.remui %t, %c2 : index
    asc.copy %x[%t, %c0] to %both[%half, %c0] size [%c1, %c64]
    asc.copy %both[%half, %c0] to %y[%t, %c0] size [%c1, %c64]
  }
  func.return
}

// No trip waits for another's data, but a flag must be taken before it is set again.
// CHECK-LABEL: @gathers
// CHECK:       scf.for
// CHECK-NEXT:  asc.copy %x
// CHECK-NEXT:  asc.wait_flag mte3 -> mte2 %c0
// CHECK-NEXT:  asc.set_flag mte2 -> mte3 %c0
// CHECK-NEXT:  asc.wait_flag mte2 -> mte3 %c0
// CHECK-NEXT:  asc.set_flag mte3 -> mte2 %c0
// CHECK-NEXT:  asc.copy %all
func.func @gathers(%x: !gm, %y: !gm, %n: index, %all: memref<16x64xf32, #asc.ub>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  scf.for %t = %c0 to %n step %c1 {
    asc.copy %x[%t, %c0] to %all[%t, %c0] size [%c1, %c64]
    asc.copy %all[%t, %c0] to %y[%t, %c0] size [%c1, %c64]
  }
  func.return
}

// The step is a run-time value.
// CHECK-LABEL: @strides
// CHECK:       asc.wait_flag mte3 -> mte2 %slot
// CHECK-NOT:   pipe_barrier
func.func @strides(%x: !gm, %y: !gm, %n: index, %m: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  asc.assume %m in [0, 15]
  %step = arith.addi %m, %c1 : index
  scf.for %r = %c0 to %n step %step {
    %a = asc.alloc(%step, %c64) : !tile
    asc.copy %x[%r, %c0] to %a[%c0, %c0] size [%step, %c64]
    asc.copy %a[%c0, %c0] to %y[%r, %c0] size [%step, %c64]
  }
  func.return
}

// A flag that is there counts, and keeps its id.
// CHECK-LABEL: @half_done
// CHECK:       asc.set_flag mte2 -> mte3 %c0
// CHECK-NEXT:  asc.copy
// CHECK-NEXT:  asc.set_flag mte2 -> mte3 %c1
// CHECK-NEXT:  asc.wait_flag mte2 -> mte3 %c0
// CHECK-NEXT:  asc.copy
// CHECK-NEXT:  asc.wait_flag mte2 -> mte3 %c1
// CHECK-NEXT:  asc.copy
// CHECK-NEXT:  func.return
func.func @half_done(%x: !gm, %y: !gm, %z: !gm) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %a = asc.alloc : !row
  %b = asc.alloc : !row
  asc.copy %x[%c0, %c0] to %a[%c0, %c0] size [%c1, %c64]
  asc.set_flag mte2 -> mte3 %c0
  asc.copy %x[%c1, %c0] to %b[%c0, %c0] size [%c1, %c64]
  asc.wait_flag mte2 -> mte3 %c0
  asc.copy %a[%c0, %c0] to %y[%c0, %c0] size [%c1, %c64]
  asc.copy %b[%c0, %c0] to %z[%c0, %c0] size [%c1, %c64]
  func.return
}

// The second copy runs first here, so program order says nothing about what is wanted.
// CHECK-LABEL: @waits_first
// CHECK-NOT:   mte3 -> mte2
// CHECK:       func.return
func.func @waits_first(%x: !gm, %y: !gm) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %a = asc.alloc : !row
  // REMARK: .mlir:[[# @LINE + 1]]:3: remark: no flags added: this waits for a later op
  asc.wait_flag mte2 -> mte3 %c0
  asc.copy %a[%c0, %c0] to %y[%c0, %c0] size [%c1, %c64]
  asc.copy %x[%c0, %c0] to %a[%c0, %c0] size [%c1, %c64]
  asc.set_flag mte2 -> mte3 %c0
  func.return
}

// A function that is called finishes its work before it returns.
// CHECK-LABEL: @callee
// CHECK:       asc.copy %a
// CHECK-NEXT:  asc.set_flag mte3 -> s %c0
// CHECK-NEXT:  asc.wait_flag mte3 -> s %c0
// CHECK-NEXT:  func.return
func.func @callee(%a: !row, %y: !gm) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  asc.copy %a[%c0, %c0] to %y[%c0, %c0] size [%c1, %c64]
  func.return
}

// CHECK-LABEL: @caller
// CHECK:       asc.pipe_barrier all
// CHECK-NEXT:  func.call
// REMARK:      .mlir:[[# @LINE + 1]]:1: remark: no ids are left for mte2 -> s, so barriers drain all pipes
func.func @caller(%x: !gm, %y: !gm) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %a = asc.alloc : !row
  asc.copy %x[%c0, %c0] to %a[%c0, %c0] size [%c1, %c64]
  func.call @callee(%a, %y) : (!row, !gm) -> ()
  func.return
}
