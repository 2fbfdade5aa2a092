// RUN: xasc-opt %s -p sve-set-chip,asc-share-memory{budget=416} 2>&1 | filecheck %s
// RUN: not xasc-opt %s -p sve-set-chip,asc-share-memory{budget=415} 2>&1 | filecheck %s --check-prefix OVER

// CHECK: remark: the temporaries take 416 B, counting 32 B for each of 12 threads; the budget is 416 B
// OVER:  error: can't keep to the budget of 415 B: {{.*}} the largest are %own (384 B), %common (32 B)
func.func @threads(%x: f32, %n: index) {
  %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index
  %common = memref.alloc() : memref<8xf32>
  scf.for %i = %c0 to %n step %c1 {
    %own = memref.alloc() : memref<8xf32>
    memref.store %x, %own[%c0] : memref<8xf32>
    memref.store %x, %common[%i] : memref<8xf32>
  } {sve.threads}
  return
}
