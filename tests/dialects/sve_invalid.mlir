// RUN: xasc-opt %s --split-input-file --verify-diagnostics --parsing-diagnostics | filecheck %s

// CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: a lane is one of f16, f32, f64, i8,
func.func @f(%v: !sve.vec<bf16>) {
  return
}

// -----

func.func @f(%s: f32) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: sve.dup: expected a !sve.vec, found f32
  %r = sve.dup %s : f32
  return
}

// -----

func.func @f(%s: f32) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: sve.reinterpret: expected a !sve.vec, found f32
  %r = sve.reinterpret %s : !sve.vec<i8>
  return
}

// -----

func.func @f(%n: index) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: sve.dup: %n must be f32, not index
  %r = sve.dup %n : !sve.vec<f32>
  return
}

// -----

func.func @f(%v: !sve.vec<f32>) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: sve.add: %v must be !sve.pred, not !sve.vec<f32>
  %r = sve.add %v, %v, %v : !sve.vec<f32>
  return
}

// -----

func.func @f(%p: !sve.pred, %v: !sve.vec<f32>, %w: !sve.vec<i32>) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: sve.add: %w must be !sve.vec<f32>, not !sve.vec<i32>
  %r = sve.add %p, %v, %w : !sve.vec<f32>
  return
}

// -----

func.func @f(%p: !sve.pred, %w: !sve.vec<i32>) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: sve.lsl: %w must be !sve.vec<ui32>, not
  %r = sve.lsl %p, %w, %w : !sve.vec<i32>
  return
}

// -----

func.func @f(%w: !sve.vec<i32>, %h: !sve.vec<i16>) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: sve.dot: %h must be !sve.vec<i8>, not
  %r = sve.dot %w, %h, %h : !sve.vec<i32>
  return
}

// -----

func.func @f(%b: !sve.vec<i8>) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: sve.unpk: %b must be !sve.vec<i16>, not
  %r = sve.unpk first %b : !sve.vec<i32>
  return
}

// -----

func.func @f(%p: !sve.pred, %w: !sve.vec<i32>) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: sve.sqrt: takes lanes of f16, f32, f64; not i32
  %r = sve.sqrt %p, %w : !sve.vec<i32>
  return
}

// -----

func.func @f(%p: !sve.pred, %v: !sve.vec<f32>) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: sve.add: takes 3 operands, not 2
  %r = "sve.add"(%p, %v) <{inactive = "any"}> : (!sve.pred, !sve.vec<f32>) -> !sve.vec<f32>
  return
}

// -----

func.func @f(%p: !sve.pred, %v: !sve.vec<f32>) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: sve.neg: inactive is one of any, zero, not "merge"
  %r = "sve.neg"(%p, %v) <{inactive = "merge"}> : (!sve.pred, !sve.vec<f32>) -> !sve.vec<f32>
  return
}

// -----

func.func @f(%p: !sve.pred, %v: !sve.vec<f32>) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: sve.neg: needs the property inactive
  %r = "sve.neg"(%p, %v) : (!sve.pred, !sve.vec<f32>) -> !sve.vec<f32>
  return
}

// -----

func.func @f(%p: !sve.pred, %v: !sve.vec<f32>) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: sve.rint: has no choice of what its inactive lanes hold
  %r = "sve.rint"(%p, %v) <{rounding = "even", inactive = "zero"}> : (!sve.pred, !sve.vec<f32>) -> !sve.vec<f32>
  return
}

// -----

func.func @f(%v: !sve.vec<f32>) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: sve.tmad: term is from 0 to 7
  %r = sve.tmad %v, %v term 8 : !sve.vec<f32>
  return
}

// -----

func.func @f(%p: !sve.pred, %w: !sve.vec<i32>) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: sve.cmp: uo takes floats
  %r = sve.cmp uo %p, %w, %w
  return
}

// -----

func.func @f(%p: !sve.pred, %h: !sve.vec<i16>) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: sve.cvt: no instruction converts i16 to f32
  %r = sve.cvt %p, %h : !sve.vec<f32>
  return
}

// -----

func.func @f(%p: !sve.pred, %w: !sve.vec<i32>) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: sve.cvt: no instruction converts i32 to i64
  %r = sve.cvt %p, %w : !sve.vec<i64>
  return
}

// -----

func.func @f(%p: !sve.pred, %v: !sve.vec<f32>) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: sve.reduce: gives f32, not f64
  %r = sve.reduce add %p, %v : f64
  return
}

// -----

func.func @f(%p: !sve.pred, %v: !sve.vec<f32>) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: sve.reduce: orr takes integers
  %r = sve.reduce orr %p, %v : f32
  return
}

// -----

func.func @f(%p: !sve.pred, %n: index) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: sve.ld1: %n must be a memref, not index
  %r = sve.ld1 %p, %n + %n : !sve.vec<f32>
  return
}

// -----

func.func @f(%p: !sve.pred, %x: memref<64xf32>, %s: f32) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: sve.ld1: %s must be index, not f32
  %r = sve.ld1 %p, %x + %s : !sve.vec<f32>
  return
}

// -----

func.func @f(%n: index, %ub: memref<64xf32, #asc.ub>) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: sve.ld1r: %ub must be a whole buffer in main memory
  %r = sve.ld1r %ub + %n : !sve.vec<f32>
  return
}

// -----

func.func @f(%p: !sve.pred, %v: !sve.vec<f32>, %x: memref<64xf32>, %n: index) {
  %c = memref.cast %x : memref<64xf32> to memref<?xf32>
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: sve.st1: %c must be a whole buffer in main memory
  sve.st1 %p, %c + %n, %v
  return
}

// -----

func.func @f(%x: memref<64xf32>) {
  %c = memref.cast %x : memref<64xf32> to memref<?xf32>
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: sve.tag: %c must be a whole buffer in main memory
  %r = sve.tag %c tag 1 : memref<?xf32>
  return
}

// -----

func.func @f(%p: !sve.pred, %v: !sve.vec<f32>, %x: memref<64xf32>, %n: index) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: sve.st1: bytes is 1, 2 or 4, and less than an integer lane has
  sve.st1 %p, %x + %n, %v bytes 2
  return
}

// -----

func.func @f(%p: !sve.pred, %w: !sve.vec<i32>, %x: memref<64xf32>, %n: index) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: sve.st1: bytes is 1, 2 or 4, and less than an integer lane has
  sve.st1 %p, %x + %n, %w bytes 4
  return
}

// -----

func.func @f(%p: !sve.pred, %h: !sve.vec<i16>, %x: memref<64xf32>, %n: index) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: sve.gather: takes lanes of f32, f64, i32, i64, ui32, ui64; not i16
  %r = sve.gather %p, %x + %n, %h : !sve.vec<i16>
  return
}

// -----

func.func @f(%x: memref<64xf32>) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: sve.tag: gives the type of its operand
  %r = sve.tag %x tag 1 : memref<?xf32>
  return
}

// -----

func.func @f(%x: memref<64xf32>) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: sve.tag: a tag may have only bits 0, 1, 4, 5 and 6
  %r = sve.tag %x tag 128 : memref<64xf32>
  return
}
