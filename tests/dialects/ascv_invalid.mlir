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
