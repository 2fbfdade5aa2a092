// RUN: xasc-opt %s --split-input-file --verify-diagnostics --parsing-diagnostics | filecheck %s

func.func @f() {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.alloc: needs a memory space
  %b = asc.alloc : memref<64xf32>
  func.return
}

// -----

func.func @f() {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.alloc: %b needs a static shape
  %b = asc.alloc : memref<?xf32, #asc.ub>
  func.return
}

// -----

func.func @f() {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.alloc: %b has 2 axes but its layout has 1
  %b = asc.alloc : memref<4x8xf32, #asc.layout<(32:4)>, #asc.ub>
  func.return
}

// -----

func.func @f() {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.alloc: the layout of %b must declare a symbol for each dynamic extent
  %b = asc.alloc : memref<?xf32, #asc.layout<(32:4)>, #asc.ub>
  func.return
}

// -----

func.func @f() {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.alloc: axis 0 of %b has extent 64 but its layout has room for 32
  %b = asc.alloc : memref<64xf32, #asc.layout<(32:4)>, #asc.ub>
  func.return
}

// -----

func.func @f() {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.alloc: stride 8 in the layout of %b makes its 4-byte elements overlap
  %b = asc.alloc : memref<8x8xf32, #asc.layout<(8:4), (8:8)>, #asc.ub>
  func.return
}

// -----

func.func @f() {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.alloc: has 0 operands for a layout with 1 symbols
  %b = asc.alloc : memref<?xf32, #asc.layout<[n <= 8] (n:4)>, #asc.ub>
  func.return
}

// -----

func.func @f() {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: layout symbol n has no bound
  %b = asc.alloc : memref<8xf32, #asc.layout<(n:4)>, #asc.ub>
  func.return
}

// -----

func.func @f() {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: expected an extent or a stride, a positive integer
  %b = asc.alloc : memref<8xf32, #asc.layout<(8:0)>, #asc.ub>
  func.return
}

// -----

func.func @f() {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: a layout axis needs at least one extent:stride pair
  %b = asc.alloc : memref<8xf32, #asc.layout<()>, #asc.ub>
  func.return
}

// -----

func.func @f() {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: a layout symbol is declared twice
  %b = asc.alloc : memref<8xf32, #asc.layout<[n <= 1, n <= 2] (8:4)>, #asc.ub>
  func.return
}

// -----

func.func @f(%x: memref<?xf32, #asc.layout<[n <= 64] (n:4)>, #asc.ub>, %i: index) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.copy: the layout of %x uses n, so the function needs an argument %n: index
  asc.copy %x[%i] to %x[%i] size [%i]
  func.return
}

// -----

func.func @f(%n: index) {
  %m = arith.addi %n, %n : index
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.assume: states the range of a function argument
  asc.assume %m in [0, 1]
  func.return
}

// -----

func.func @f(%n: index) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.assume: the range [2, 1] is empty
  asc.assume %n in [2, 1]
  func.return
}

// -----

func.func @f(%n: index) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: expected a 64-bit integer
  asc.assume %n in [0.5, 1]
  func.return
}

// -----

func.func @f(%n: index) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: expected a number or -inf
  asc.assume %n in [inf, inf]
  func.return
}

// -----

func.func @f(%a: memref<64xf32, #asc.l1>, %b: memref<64xf32, #asc.ub>, %i: index) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.copy: the chip has no copy from l1 to ub
  asc.copy %a[%i] to %b[%i] size [%i]
  func.return
}

// -----

func.func @f(%a: memref<64xf16>, %b: memref<64xf32, #asc.ub>, %i: index) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.copy: can't convert f16 to f32
  asc.copy %a[%i] to %b[%i] size [%i]
  func.return
}

// -----

func.func @f(%a: memref<8x8xf32>, %b: memref<64xf32, #asc.ub>, %i: index) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.copy: has 1 sizes for buffers of 2 and 1 axes
  asc.copy %a[%i] to %b[%i] size [%i]
  func.return
}

// -----

func.func @f(%b: memref<64xf32, #asc.ub>, %i: index) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: both starts and the size need one entry per axis
  asc.copy %b[%i, %i] to %b[%i] size [%i]
  func.return
}

// -----

func.func @f(%b: memref<64xf32, #asc.ub>, %i: index, %c: i1) {
  %v = arith.select %c, %b, %b : memref<64xf32, #asc.ub>
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.copy: %v must be a function argument or an asc.alloc
  asc.copy %v[%i] to %b[%i] size [%i]
  func.return
}

// -----

func.func @f(%b: memref<64xf32, #asc.ub>, %i: index) {
  asc.vf {
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: memref.load can't stand inside a vector function
    %x = memref.load %b[%i] : memref<64xf32, #asc.ub>
  }
  func.return
}

// -----

func.func @f() {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.barrier: must stand inside an asc.vf
  asc.barrier store -> load
  func.return
}

// -----

func.func @f() {
  asc.vf {
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.barrier: the chip has no barrier for load -> load
    asc.barrier load -> load
  }
  func.return
}

// -----

func.func @f(%i: index) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.alloc: only a view may leave n without a bound
  %b = asc.alloc(%i) : memref<?xf32, #asc.layout<[n] (n:4)>, #asc.ub>
  func.return
}

// -----

func.func @f() {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.alloc: its address must be a multiple of 32, not 40
  %b = asc.alloc at 40 : memref<64xf32, #asc.ub>
  func.return
}

// -----

func.func @f(%i: index) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.alloc: takes 1 to 64 slots
  %b = asc.alloc slot %i of 0 : memref<64xf32, #asc.ub>
  func.return
}

// -----

func.func @f(%b: memref<64xf32, #asc.ub>, %i: index) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.view: is a window in global memory
  %v = asc.view %b + %i : memref<64xf32>
  func.return
}

// -----

func.func @f(%x: memref<64xf32>, %i: index) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.view: can't see f32 as f16
  %v = asc.view %x + %i : memref<64xf16>
  func.return
}

// -----

func.func @f(%x: memref<64xf32>, %i: index) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.view: stride 2*p in the layout of %v is no multiple of its 4-byte elements
  %v = asc.view %x + %i (%i) : memref<8xf32, #asc.layout<[p] (8:2*p)>>
  func.return
}

// -----

func.func @f(%x: memref<64xf32>, %i: index) {
  %v = asc.view %x + %i : memref<64xf32>
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: memref.load can't take the view %v
  %e = memref.load %v[%i] : memref<64xf32>
  func.return
}

// -----

func.func @f(%i: index) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.bound: the range [2, 1] is empty
  %n = asc.bound %i in [2, 1]
  func.return
}

// -----

func.func @f(%a: memref<64xf32, #asc.ub>, %b: memref<64xf32, #asc.ub>, %i: index) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.data_copy_pad: copies between gm and ub, not from ub to ub
  asc.data_copy_pad %a + %i to %b + %i bursts %i length %i src_gap %i dst_gap %i
  func.return
}

// -----

func.func @f(%a: memref<64xf32, #asc.ub>, %x: memref<64xf32>, %i: index) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.data_copy_pad: pads only what it copies into UB
  asc.data_copy_pad %a + %i to %x + %i bursts %i length %i src_gap %i dst_gap %i left %i right %i
  func.return
}

// -----

func.func @f(%a: memref<64xf32, #asc.ub>, %x: memref<64xf32>, %i: index) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.data_copy_pad: left and right must be of type index, and fill of f32
  asc.data_copy_pad %x + %i to %a + %i bursts %i length %i src_gap %i dst_gap %i left %i right %i fill %i
  func.return
}

// -----

func.func @f(%i: index) {
  asc.launch %a to %i {
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.launch can't stand inside another
    asc.launch %b to %i {}
  }
  func.return
}

// -----

func.func @f(%b: memref<64xf32, #asc.ub>, %x: memref<64xf32>, %i: index) {
  asc.launch %core to %i {
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: each core has its own memory, so allocate %b inside the asc.launch
    asc.copy %x[%i] to %b[%i] size [%i]
  }
  func.return
}

// -----

func.func @f(%i: index) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.set_flag: a vector core has no pipe fix; it has s, mte2, v, mte3
  asc.set_flag fix -> v %i
  func.return
}

// -----

func.func @f(%i: index) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.wait_flag: a flag joins two pipes
  asc.wait_flag v -> v %i
  func.return
}

// -----

func.func @f() {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.pipe_barrier: the scalar pipe orders itself
  asc.pipe_barrier s
  func.return
}
