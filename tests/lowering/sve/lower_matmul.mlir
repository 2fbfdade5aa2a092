// RUN: xasc-opt %s --split-input-file -p sve-lower-matmul 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix REMARK < %t

// A large product: blocks of b for L2, panels of a for L1, and 8 x 3 accumulators.
func.func @large(%a: memref<?x?xf32>, %b: memref<?x?xf32>, %c: memref<?x?xf32>) {
  linalg.matmul ins(%a, %b : memref<?x?xf32>, memref<?x?xf32>) outs(%c : memref<?x?xf32>)
  return
}
// CHECK-LABEL: @large
// CHECK:         %right_block = memref.alloc(
// CHECK:         %left_panel = memref.alloc()
// CHECK:         scf.for %n_block
// CHECK:           asc.bound %{{.*}} in [1, 864]
// CHECK:           scf.for %k_block
// CHECK:             asc.bound %{{.*}} in [0, 1024]
// CHECK:             sve.st1 %{{.*}}, %right_block
// CHECK:             scf.for %m_panel
// CHECK-COUNT-24:      sve.zip
// CHECK:               scf.for %n_panel
// CHECK-COUNT-24:        sve.ld1 %{{.*}}, %c +
// CHECK:                 scf.for %k =
// CHECK-COUNT-24:          sve.mla
// CHECK-NOT:               sve.mla
// CHECK-COUNT-24:        sve.st1 %{{.*}}, %c +

// -----

// A tile is read where it lies, and its zeros are never stored.
func.func @tile(%k: memref<128x64xf32>, %q: memref<64x48xf32>, %s: memref<128x48xf32>) {
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%s : memref<128x48xf32>)
  linalg.matmul ins(%k, %q : memref<128x64xf32>, memref<64x48xf32>) outs(%s : memref<128x48xf32>)
  return
}
// CHECK-LABEL: @tile
// CHECK-NOT:     {{memref.alloc|linalg.fill|minsi}}
// CHECK:         scf.for %m_panel
// CHECK-NOT:       sve.ld1
// CHECK:           scf.for %k_1
// CHECK:             sve.ld1 %{{.*}}, %q +
// CHECK:             sve.ld1r %k +

// -----

// Zeros in only a part of the result must be stored.
func.func @part(%a: memref<2x4xf64>, %b: memref<4x8xf64>, %c: memref<2x8xf64>) {
  %zero = arith.constant 0.0 : f64
  %row = memref.subview %c[0, 0] [1, 8] [1, 1] : memref<2x8xf64> to memref<1x8xf64, strided<[8, 1]>>
  linalg.fill ins(%zero : f64) outs(%row : memref<1x8xf64, strided<[8, 1]>>)
  linalg.matmul ins(%a, %b : memref<2x4xf64>, memref<4x8xf64>) outs(%c : memref<2x8xf64>)
  return
}
// CHECK-LABEL: @part
// CHECK:         linalg.fill
// CHECK-COUNT-2: sve.ld1 %{{.*}}, %c +
// CHECK-COUNT-2: sve.mla
// CHECK-NOT:     sve.mla

// -----

func.func @unsigned(%a: memref<1x8xi8>, %b: memref<8x16xi8>, %c: memref<1x16xi32>) {
  linalg.matmul {cast = #linalg.type_fn<cast_unsigned>}
      ins(%a, %b : memref<1x8xi8>, memref<8x16xi8>) outs(%c : memref<1x16xi32>)
  return
}
// CHECK-LABEL: @unsigned
// CHECK:         sve.zip first %{{.*}} : !sve.vec<ui8>
// CHECK:         scf.for %k = %c0 to %c2
// CHECK:           sve.dot %{{.*}} : !sve.vec<ui32>

// -----

func.func @narrowing(%a: memref<4x4xf64>, %b: memref<4x4xf64>, %c: memref<4x4xf32>) {
  // REMARK: remark: linalg.matmul becomes a linalg.generic: no microkernel multiplies f64 and f64 into f32
  linalg.matmul ins(%a, %b : memref<4x4xf64>, memref<4x4xf64>) outs(%c : memref<4x4xf32>)
  return
}
// CHECK-LABEL: @narrowing
// CHECK:         linalg.generic

// -----

func.func @scattered(%a: memref<8x8xf32>, %b: memref<4x4xf32>, %c: memref<4x4xf32>) {
  %even = memref.subview %a[0, 0] [4, 4] [2, 2] : memref<8x8xf32> to memref<4x4xf32, strided<[16, 2]>>
  // REMARK: remark: {{.*}} neither the rows nor the columns of %even are dense
  linalg.matmul ins(%even, %b : memref<4x4xf32, strided<[16, 2]>>, memref<4x4xf32>)
      outs(%c : memref<4x4xf32>)
  return
}
// CHECK-LABEL: @scattered
// CHECK:         linalg.generic
