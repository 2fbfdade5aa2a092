// RUN: xasc-opt %s -p asc-multi-buffer,asc-plan-memory,asc-insert-sync 2> %t.err | filecheck %s
// RUN: filecheck %s --check-prefix REMARK --input-file %t.err

!reg = !ascv.reg<f32>
!gm = memref<16x64xf32>
!row = memref<1x64xf32, #asc.ub>
!tile = memref<?x?xf32, #asc.layout<[rows <= 1024, n <= 64] (rows:4*align8(n)), (align8(n):4) within 32768>, #asc.ub>

// Ping/pong. One flag covers both inputs, and the tiles of %z need no barrier.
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
func.func @streamed(%x: !gm, %y: !gm, %z: !gm, %n: index, %m: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %c64 = arith.constant 64 : index
  %zero = arith.constant 0.0 : f32
  %rows = arith.minsi %m, %c4 : index
  %chunks = arith.minsi %n, %c4 : index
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
func.func @strides(%x: !gm, %y: !gm, %n: index, %m: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %step = arith.addi %m, %c1 : index
  scf.for %r = %c0 to %n step %step {
    %a = asc.alloc(%step, %c64) : !tile
    asc.copy %x[%r, %c0] to %a[%c0, %c0] size [%step, %c64]
    asc.copy %a[%c0, %c0] to %y[%r, %c0] size [%step, %c64]
  }
  func.return
}

// A flag that is there counts, and keeps its id.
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
