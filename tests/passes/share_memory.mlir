// RUN: xasc-opt %s -p asc-compile{budget=96} 2>&1 | filecheck %s
// RUN: not xasc-opt %s -p asc-compile{budget=95} 2>&1 | filecheck %s --check-prefix OVER

// %c takes the place of %a. %b is live beside both, and %other has another type.
// CHECK:     remark: the temporaries take 96 B; the budget is 96 B
// CHECK:     %a = memref.alloc
// CHECK:     %b = memref.alloc
// CHECK-NOT: %c = memref.alloc
// CHECK:     %other = memref.alloc
// CHECK:     memref.store %y, %a[
// OVER: share_memory.mlir:12:1: error: can't keep to the budget of 95 B: the temporaries take 96 B; the largest are %a (32 B)
func.func @chain(%x: f32, %n: i32, %i: index) -> (f32, i32) {
  %a = memref.alloc() : memref<8xf32>
  %b = memref.alloc() : memref<8xf32>
  %c = memref.alloc() : memref<8xf32>
  %other = memref.alloc() : memref<8xi32>
  memref.store %x, %a[%i] : memref<8xf32>
  memref.store %x, %b[%i] : memref<8xf32>
  %y = memref.load %a[%i] : memref<8xf32>
  memref.store %y, %c[%i] : memref<8xf32>
  %u = memref.load %b[%i] : memref<8xf32>
  %v = memref.load %c[%i] : memref<8xf32>
  memref.store %n, %other[%i] : memref<8xi32>
  %m = memref.load %other[%i] : memref<8xi32>
  %sum = arith.addf %u, %v : f32
  return %sum, %m : f32, i32
}
