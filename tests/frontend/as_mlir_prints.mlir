// RUN: xasc-opt %s | xasc-opt | filecheck %s
// RUN: not xasc run %s --arg i=2 2>&1 | filecheck %s --check-prefix LINE
// RUN: xasc run %s --arg i=1 | filecheck %s --check-prefix VALUE

// Custom forms and locations that stock xDSL does not read.

// CHECK: "memref.global"
// VALUE: result0 = -inf
memref.global "private" constant @table : memref<2xf32> = dense<[1.0, 0xFF800000]> {alignment = 64 : i64}

func.func @f(%i: index loc(#loc1)) -> f32 {
  %table = memref.get_global @table : memref<2xf32> loc("a.mlir":2:3 to :9)
  %own = memref.alloc() : memref<2xf32>
  // CHECK: "memref.copy"(%table, %own)
  memref.copy %table, %own : memref<2xf32> to memref<2xf32>
  // CHECK: "memref.cast"(%own)
  %any = memref.cast %own : memref<2xf32> to memref<?xf32>
  // LINE: as_mlir_prints.mlir:[[# @LINE + 1]]:3: error: memref.load reaches %own[2]
  %x = memref.load %any[%i] : memref<?xf32> loc(#loc2)
  return %x : f32
}
#loc1 = loc("a.mlir":1:1)
#loc2 = loc("a.mlir":4:3 to 5:1)
