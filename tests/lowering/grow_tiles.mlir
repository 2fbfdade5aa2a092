// RUN: xasc-opt %s -p 'asc-generalize,asc-fuse,asc-grow-tiles' 2> %t.err | tee %t.mlir | filecheck %s
// RUN: not grep asc-grow-tiles %t.err
// RUN: xasc-opt %t.mlir -p asc-tile-mixed | filecheck %s --check-prefix TILED

!half = tensor<?x?xf16>
!wide = tensor<?x?xf32>
!weights = tensor<?x64xf16>
!sum = tensor<?x64xf32>

module attributes {asc.chip = "ascend910b"} {

// Each vector core goes from 64 rows to 128. Twice the columns would take 192 KiB.
// CHECK-LABEL: @two_layers
// CHECK:       linalg.matmul {asc.block = array<i64: 256, 128>}
// TILED-LABEL: @two_layers
// TILED:       %h_ub = asc.alloc : memref<128x128xf32
func.func @two_layers(%x: !half, %w1: !half, %w2: !weights, %like: !wide, %out: !sum) -> !sum {
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%like : !wide) -> !wide
  %h = linalg.matmul ins(%x, %w1 : !half, !half) outs(%zeros : !wide) -> !wide
  %active = math.exp %h : !wide
  %narrow = arith.truncf %active : !wide to !half
  %blank = linalg.fill ins(%zero : f32) outs(%out : !sum) -> !sum
  %y = linalg.matmul ins(%narrow, %w2 : !half, !weights) outs(%blank : !sum) -> !sum
  return %y : !sum
}

// A block that fills UB loses nothing, so it gets neither a note nor a remark.
// CHECK-LABEL: @full_already
// CHECK-NOT:   asc.block
// TILED-LABEL: @full_already
// TILED:       %c_ub = asc.alloc : memref<64x256xf32
func.func @full_already(%a: !half, %b: !half, %like: !wide) -> !wide {
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%like : !wide) -> !wide
  %c = linalg.matmul ins(%a, %b : !half, !half) outs(%zeros : !wide) -> !wide
  %d = math.exp %c : !wide
  return %d : !wide
}

}
