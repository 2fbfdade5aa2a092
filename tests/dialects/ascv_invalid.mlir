// RUN: xasc-opt %s --split-input-file --verify-diagnostics --parsing-diagnostics | filecheck %s

func.func @f() {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.create_mask: must stand inside an asc.vf
  %m = ascv.create_mask b32 all
  func.return
}

// -----

func.func @f() {
  asc.vf {
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.create_mask: b32 has only 64 lanes
    %m = ascv.create_mask b32 vl128
  }
  func.return
}

// -----

func.func @f() {
  asc.vf {
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: expected one of b8, b16, b32
    %m = ascv.create_mask b64 all
  }
  func.return
}

// -----

func.func @f() {
  asc.vf {
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.create_mask: pattern is one of all, none
    %m = "ascv.create_mask"() <{width = "b32", pattern = "most"}> : () -> !ascv.mask
  }
  func.return
}

// -----

// CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: a register holds one of f32, f16, bf16, i32, i16, i8, {{.*}}, not f64
func.func @f(%r: !ascv.reg<f64>) {
  func.return
}

// -----

func.func @f(%s: f32) {
  asc.vf {
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.duplicate: its scalar must be f16, not f32
    %a = ascv.duplicate %s : !ascv.reg<f16>
  }
  func.return
}

// -----

func.func @f(%s: f32) {
  asc.vf {
    %m = ascv.create_mask b32 all
    %a = ascv.duplicate %s : !ascv.reg<f32>
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.add: expected !ascv.reg<f32>, found !ascv.reg<f16>
    %b = ascv.add %a, %a, %m : !ascv.reg<f16>
  }
  func.return
}

// -----

func.func @f(%s: f32) {
  asc.vf {
    %m = ascv.create_mask b32 all
    %a = ascv.duplicate %s : !ascv.reg<f32>
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.add takes 3 operands: lhs, rhs, mask
    %b = ascv.add %a, %a : !ascv.reg<f32>
  }
  func.return
}

// -----

func.func @f(%s: bf16) {
  asc.vf {
    %m = ascv.create_mask b32 all
    %a = ascv.duplicate %s : !ascv.reg<bf16>
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.muls: works on f32, f16, i32, i16, ui32, ui16, not bf16
    %b = ascv.muls %a, %s, %m : !ascv.reg<bf16>
  }
  func.return
}

// -----

func.func @f(%s: f32) {
  asc.vf {
    %m = ascv.create_mask b32 all
    %a = ascv.duplicate %s : !ascv.reg<f32>
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.muls: its scalar must be f32
    %b = ascv.muls %a, %a, %m : !ascv.reg<f32>
  }
  func.return
}

// -----

func.func @f(%s: f32) {
  asc.vf {
    %m = ascv.create_mask b32 all
    %a = ascv.duplicate %s : !ascv.reg<f32>
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.cast: converts f32 to f16, bf16, {{.*}}, not to i8
    %b = ascv.cast %a, %m : !ascv.reg<i8>
  }
  func.return
}

// -----

func.func @f(%s: f32) {
  asc.vf {
    %m = ascv.create_mask b32 all
    %a = ascv.duplicate %s : !ascv.reg<f32>
    %h = ascv.cast %a, %m : !ascv.reg<f16>
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.cast: f16 to f32 takes no
    %b = ascv.cast floor %h, %m : !ascv.reg<f32>
  }
  func.return
}

// -----

func.func @f(%x: memref<64xf32>, %i: index) {
  asc.vf {
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.load: registers reach only UB, and %x is in gm
    %a = ascv.load %x[%i] : !ascv.reg<f32>
  }
  func.return
}

// -----

func.func @f(%s: f32, %x: memref<64xf32, #asc.ub>, %i: index) {
  asc.vf {
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.load: has 2 indices for %x, which has 1 axes
    %a = ascv.load %x[%i, %i] : !ascv.reg<f32>
  }
  func.return
}

// -----

func.func @f(%s: f32, %x: memref<64xf32, #asc.ub>, %i: index) {
  asc.vf {
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: lanes run along one axis
    %a = ascv.load %x[%i:, %i:] : !ascv.reg<f32>
  }
  func.return
}

// -----

func.func @f(%s: f32, %x: memref<64xf32, #asc.ub>, %i: index) {
  asc.vf {
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.load: %x holds f32, but the register f16
    %a = ascv.load %x[%i] : !ascv.reg<f16>
  }
  func.return
}

// -----

func.func @f(%s: f32, %x: memref<64xf32, #asc.ub>, %i: index) {
  asc.vf {
    %m = ascv.create_mask b32 all
    %a = ascv.duplicate %s : !ascv.reg<f32>
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.store: pack moves 8- or 16-bit elements
    ascv.store pack %a, %x[%i], %m
  }
  func.return
}

// -----

func.func @f() {
  %n = arith.constant 65536 : index
  asc.vf {
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.loop: 65536 trips do not fit its unsigned 16-bit counter
    ascv.loop %i to %n {
    }
  }
  func.return
}

// -----

func.func @f(%s: f32, %n: index) {
  asc.vf {
    %m = ascv.create_mask b32 all
    %a = ascv.duplicate %s : !ascv.reg<f32>
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.loop: must yield one value of the right type
    %r = ascv.loop %i to %n iter_args(%b = %a) {
      ascv.yield %m
    }
  }
  func.return
}

// -----

func.func @f(%n: index) {
  asc.vf {
    ascv.loop %i to %n {
      ascv.loop %j to %n {
        ascv.loop %k to %n {
          ascv.loop %l to %n {
            // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.loop: Hardware Loops nest at most 4 deep
            ascv.loop %m to %n {
            }
          }
        }
      }
    }
  }
  func.return
}

// -----

func.func @f(%n: index) {
  asc.vf {
    ascv.loop %i to %n {
      // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: a Hardware Loop can't hold an scf.for
      scf.for %j = %n to %n step %n {
      }
    }
  }
  func.return
}

// -----

func.func @f(%n: index, %c: i1) {
  asc.vf {
    ascv.loop %i to %n {
      // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: a Hardware Loop can't hold this: scf.if is a run-time branch
      scf.if %c {
      }
    }
  }
  func.return
}

// -----

func.func @f(%n: index) {
  asc.vf {
    ascv.loop %i to %n {
      // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: a Hardware Loop can't hold this: arith.minsi is a scalar choice
      %j = arith.minsi %i, %n : index
    }
  }
  func.return
}

// -----

func.func @f(%n: index) {
  asc.vf {
    ascv.loop %i to %n {
      // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: a Hardware Loop can't hold this: arith.shrui rebuilds an index from the counter; write the loop as scf.for and run asc-nest-loops
      %j = arith.shrui %i, %n : index
    }
  }
  func.return
}

// -----

func.func @f(%n: index, %x: memref<64xf32, #asc.ub>) {
  asc.vf {
    %f = ascv.load_align %x + %n : !ascv.reg<f32>
    %m = ascv.create_mask b8 all
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.and: works on i32, i16, i8, ui32, ui16, ui8, not f32
    %r = ascv.and %f, %f, %m : !ascv.reg<f32>
  }
  func.return
}

// -----

func.func @f(%s: f32, %n: index, %x: memref<64xf32, #asc.ub>) {
  asc.vf {
    %u = ascv.load_align %x + %n : !ascv.reg<ui32>
    %m = ascv.create_mask b8 all
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.adds: its scalar must be i32, not f32
    %r = ascv.adds %u, %s, %m : !ascv.reg<ui32>
  }
  func.return
}

// -----

func.func @f(%n: index, %x: memref<64xf32, #asc.ub>) {
  asc.vf {
    %u = ascv.load_align %x + %n : !ascv.reg<ui32>
    %m = ascv.create_mask b8 all
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.shift_left: its rhs must be !ascv.reg<i32>, not !ascv.reg<ui32>
    %r = ascv.shift_left %u, %u, %m : !ascv.reg<ui32>
  }
  func.return
}

// -----

func.func @f(%n: index, %x: memref<64xf32, #asc.ub>) {
  asc.vf {
    %u = ascv.load_align %x + %n : !ascv.reg<ui32>
    %m = ascv.create_mask b8 all
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.shift_rights: its scalar must be i16, not index
    %r = ascv.shift_rights %u, %n, %m : !ascv.reg<ui32>
  }
  func.return
}

// -----

func.func @f(%n: index, %x: memref<64xf32, #asc.ub>) {
  asc.vf {
    %u = ascv.load_align %x + %n : !ascv.reg<ui32>
    %m = ascv.create_mask b8 all
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.div: has no precision subnormal for ui32
    %r = ascv.div subnormal %u, %u, %m : !ascv.reg<ui32>
  }
  func.return
}

// -----

func.func @f(%n: index, %x: memref<64xf32, #asc.ub>) {
  asc.vf {
    %f = ascv.load_align %x + %n : !ascv.reg<f32>
    %m = ascv.create_mask b8 all
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.cast: f32 to f8E5M2 rounds by rint, not floor
    %r = ascv.cast floor %f, %m : !ascv.reg<f8E5M2>
  }
  func.return
}

// -----

func.func @f(%n: index, %x: memref<64xf32, #asc.ub>) {
  asc.vf {
    %f = ascv.load_align %x + %n : !ascv.reg<f32>
    %m = ascv.create_mask b8 all
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.cast: f32 to f16 has no layout lane2
    %r = ascv.cast %f, %m lane2 : !ascv.reg<f16>
  }
  func.return
}

// -----

func.func @f(%n: index, %x: memref<64xf32, #asc.ub>) {
  asc.vf {
    %h = ascv.load_align %x + %n : !ascv.reg<ui16>
    %m = ascv.create_mask b8 all
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.cast: ui16 to ui32 takes no sat
    %r = ascv.cast %h, %m sat : !ascv.reg<ui32>
  }
  func.return
}

// -----

func.func @f(%n: index, %x: memref<64xf32, #asc.ub>) {
  asc.vf {
    %h = ascv.load_align %x + %n : !ascv.reg<ui16>
    %m = ascv.create_mask b8 all
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.reduce: its result must be !ascv.reg<ui32>
    %r = ascv.reduce sum %h, %m : !ascv.reg<ui16>
  }
  func.return
}

// -----

func.func @f(%n: index, %x: memref<64xf32, #asc.ub>) {
  asc.vf {
    %u = ascv.load_align %x + %n : !ascv.reg<ui32>
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.pack: its result must be !ascv.reg<ui16>
    %r = ascv.pack %u : !ascv.reg<i16>
  }
  func.return
}

// -----

func.func @f(%s: f32) {
  asc.vf {
    %m = ascv.create_mask b8 all
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.duplicate_masked: its scalar must be f16
    %r = ascv.duplicate_masked %s, %m : !ascv.reg<f16>
  }
  func.return
}

// -----

func.func @f(%n: index, %x: memref<64xf32, #asc.ub>) {
  asc.vf {
    %f = ascv.load_align %x + %n : !ascv.reg<f32>
    %h = ascv.load_align %x + %n : !ascv.reg<ui16>
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.gather_lanes: its index must be !ascv.reg<ui32>
    %r = ascv.gather_lanes %f, %h : !ascv.reg<f32>
  }
  func.return
}

// -----

func.func @f(%n: index, %x: memref<64xf32, #asc.ub>) {
  asc.vf {
    %h = ascv.load_align %x + %n : !ascv.reg<ui16>
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.mask_from_bits: !ascv.reg<ui16> has parts 0 to 15
    %r = ascv.mask_from_bits %h part 16
  }
  func.return
}

// -----

func.func @f(%n: index, %x: memref<64xf32, #asc.ub>) {
  asc.vf {
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.load: takes every or repeat, not both
    %r = ascv.load %x[%n] every 2 repeat 2 : !ascv.reg<f32>
  }
  func.return
}

// -----

func.func @f(%n: index, %x: memref<64xf32, #asc.ub>) {
  asc.vf {
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.load: repeat must be from 1 to 32767
    %r = ascv.load %x[%n] repeat 0 : !ascv.reg<f32>
  }
  func.return
}

// -----

func.func @f(%n: index, %x: memref<64xf32, #asc.ub>) {
  asc.vf {
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.load: broadcast takes no every
    %r = ascv.load broadcast %x[%n] every 2 : !ascv.reg<f32>
  }
  func.return
}

// -----

func.func @f(%n: index, %x: memref<64xf32, #asc.ub>) {
  asc.vf {
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.load_align: upsample moves 8- or 16-bit elements
    %r = ascv.load_align upsample %x + %n : !ascv.reg<f32>
  }
  func.return
}

// -----

func.func @f(%n: index, %x: memref<64xf32, #asc.ub>) {
  asc.vf {
    %h = ascv.load_align %x + %n : !ascv.reg<ui16>
    %m = ascv.create_mask b8 all
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.store_align: pack4 moves 8-bit elements
    ascv.store_align pack4 %h, %x + %n, %m
  }
  func.return
}

// -----

func.func @f(%n: index, %x: memref<64xf32, #asc.ub>) {
  asc.vf {
    %f = ascv.load_align %x + %n : !ascv.reg<f32>
    %u = ascv.load_align %x + %n : !ascv.reg<ui32>
    %m = ascv.create_mask b8 all
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.store_interleave: expected !ascv.reg<f32>, found !ascv.reg<ui32>
    ascv.store_interleave %f, %u, %x + %n, %m
  }
  func.return
}

// -----

func.func @f(%n: index, %x: memref<64xf32, #asc.ub>) {
  asc.vf {
    %h = ascv.load_align %x + %n : !ascv.reg<ui16>
    %m = ascv.create_mask b8 all
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.gather: its index must be !ascv.reg<ui32>
    %r = ascv.gather %x + %n index %h, %m : !ascv.reg<f32>
  }
  func.return
}
