// RUN: not xasc-opt %s -p asc-insert-sync 2>&1 | filecheck %s

func.func @never_set(%x: memref<64xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  asc.launch cube %core to %c1 {
    %tile = asc.alloc : memref<64xf32, #asc.ub>
    asc.vector_cores {
      // CHECK: .mlir:[[# @LINE + 1]]:7: error: this waits forever: flag 1 from the cube to the vector cores is never set [deadlock]
      asc.wait_cross_flag mte2 %c1
      asc.copy %x[%c0] to %tile[%c0] size [%c64]
    }
  }
  func.return
}
