// RUN: xasc-opt %s -p 'asc-generalize,asc-fuse,asc-batch-blocks{blocks_m=2 blocks_n=3}' 2> %t.err | tee %t.mlir | filecheck %s
// RUN: filecheck %s --check-prefix REMARK --input-file %t.err
// RUN: xasc-opt %t.mlir -p 'asc-tile-mixed{base_m=64 base_n=32}' | filecheck %s --check-prefix TILED
// RUN: xasc-opt %S/../../examples/hidden_layer.mlir -p 'asc-set-chip{chip=ascend910b},asc-generalize,asc-fuse,asc-batch-blocks' | filecheck %s --check-prefix LONG
// RUN: sed 's/tensor<?x?x/tensor<128x128x/; s/\[%m, %[a-z]*\]//' %S/../../examples/hidden_layer.mlir | xasc-opt -p 'asc-set-chip{chip=ascend910b},asc-generalize,asc-fuse,asc-batch-blocks' | filecheck %s --check-prefix SHORT
// RUN: sed 's/i64: 2, 3/i64: 2/' %t.mlir | not xasc-opt -p asc-tile-mixed 2>&1 | filecheck %s --check-prefix BAD

// LONG:      linalg.matmul {asc.blocks = array<i64: 4, 4>}
// SHORT:     linalg.matmul ins
// SHORT-NOT: asc.blocks

!half = tensor<?x?xf16>
!wide = tensor<?x?xf32>
!narrow = tensor<32x32xf16>
!state = tensor<32x32xf32>

module attributes {asc.chip = "ascend910b"} {

// The cube fills a workspace of six blocks, and each vector core takes its half of each in turn.
// CHECK-LABEL: @epilogue
// CHECK:       linalg.matmul {asc.blocks = array<i64: 2, 3>}
// TILED-LABEL: @epilogue
// TILED:       %c_workspace = asc.alloc : memref<128x96xf32, {{.*}} #asc.workspace>
// TILED:       asc.copy %c_l0c{{.*}} to %c_workspace
// TILED:       asc.vector_cores
// TILED:         scf.for %block_rows
// TILED:           scf.for %block_columns
// TILED:             %c_ub = asc.alloc : memref<32x32xf32
// TILED:             asc.copy %c_workspace{{.*}} to %c_ub
// BAD:         error: asc.blocks takes two numbers from 1 to 4096
func.func @epilogue(%a: !half, %b: !half, %like: !wide) -> !wide {
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%like : !wide) -> !wide
  %c = linalg.matmul ins(%a, %b : !half, !half) outs(%zeros : !wide) -> !wide
  %d = math.exp %c : !wide
  return %d : !wide
}

// CHECK-LABEL: @carrying
// CHECK-NOT:   asc.blocks
// REMARK:      remark: the cube computes one block at a time: %state stays in UB while the cube works
func.func @carrying(%start: !state, %x: !narrow, %w: !narrow, %trips: index) -> !state {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %last = scf.for %t = %c0 to %trips step %c1 iter_args(%state = %start) -> (!state) {
    %next = linalg.matmul ins(%x, %w : !narrow, !narrow) outs(%state : !state) -> !state
    scf.yield %next : !state
  }
  return %last : !state
}

}
