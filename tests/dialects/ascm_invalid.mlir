// RUN: xasc-opt %s --split-input-file --verify-diagnostics --parsing-diagnostics | filecheck %s

module attributes {asc.chip = "ascend950"} {
func.func @f(%x: memref<64xf32, #asc.ub>, %g: memref<64xf32>, %n: index) {
  asc.vf {
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascm.abs is for a chip without vector registers, unlike ascend950; put the function in `module attributes {asc.chip = "ascend910b"} { ... }`
    ascm.abs %x + %n, %x + %n count %n : f32
  }
  func.return
}
}

// -----

module attributes {asc.chip = "ascend910b"} {
func.func @f(%x: memref<64xf32, #asc.ub>, %g: memref<64xf32>, %n: index) {
  asc.vf {
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascv.create_mask needs vector registers, and ascend910b has none
    %all = ascv.create_mask b32 all
  }
  func.return
}
}

// -----

module attributes {asc.chip = "ascend910b"} {
func.func @f(%x: memref<64xf32, #asc.ub>, %g: memref<64xf32>, %n: index) {
  asc.vf {
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.pipe_barrier can't stand inside a vector function
    asc.pipe_barrier mte2
  }
  func.return
}
}

// -----

module attributes {asc.chip = "ascend910b"} {
func.func @f(%x: memref<64xf32, #asc.ub>, %g: memref<64xf32>, %n: index) {
  asc.vf {
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascm.add: takes f16, f32, i16, i32, not bf16
    ascm.add %x + %n, %x + %n, %x + %n count %n : bf16
  }
  func.return
}
}

// -----

module attributes {asc.chip = "ascend910b"} {
func.func @f(%x: memref<64xf32, #asc.ub>, %g: memref<64xf32>, %n: index) {
  asc.vf {
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascm.cast: no Cast turns i8 into f32
    ascm.cast %x + %n, %x + %n count %n : i8 to f32
  }
  func.return
}
}

// -----

module attributes {asc.chip = "ascend910b"} {
func.func @f(%x: memref<64xf32, #asc.ub>, %g: memref<64xf32>, %n: index) {
  asc.vf {
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascm.cast: from f32 to bf16, its rounding is one of rint,
    ascm.cast %x + %n, %x + %n count %n : f32 to bf16
  }
  func.return
}
}

// -----

module attributes {asc.chip = "ascend910b"} {
func.func @f(%x: memref<64xf32, #asc.ub>, %g: memref<64xf32>, %n: index) {
  asc.vf {
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascm.compare: compares i32 only by eq
    ascm.compare lt %x + %n, %x + %n [%n, %n], %x + %n [%n, %n] repeats %n : i32
  }
  func.return
}
}

// -----

module attributes {asc.chip = "ascend910b"} {
func.func @f(%x: memref<64xf32, #asc.ub>, %g: memref<64xf32>, %n: index) {
  asc.vf {
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascm.brcb: takes `repeats` alone
    ascm.brcb %x + %n, %x + %n count %n : f32
  }
  func.return
}
}

// -----

module attributes {asc.chip = "ascend910b"} {
func.func @f(%x: memref<64xf32, #asc.ub>, %g: memref<64xf32>, %n: index) {
  asc.vf {
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascm.adds: %n must be f32, not index
    ascm.adds %x + %n, %x + %n, %n count %n : f32
  }
  func.return
}
}

// -----

module attributes {asc.chip = "ascend910b"} {
func.func @f(%x: memref<64xf32, #asc.ub>, %g: memref<64xf32>, %n: index) {
  asc.vf {
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: ascm.abs: %g must lie in #asc.ub
    ascm.abs %x + %n, %g + %n count %n : f32
  }
  func.return
}
}

// -----

module attributes {asc.chip = "ascend910b"} {
func.func @f(%x: memref<64xf32, #asc.ub>, %g: memref<64xf32>, %n: index) {
  asc.vf {
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: the buffers of this ascm.abs take 2, 2 strides
    ascm.abs %x + %n, %x + %n repeats %n mask %n : f32
  }
  func.return
}
}
