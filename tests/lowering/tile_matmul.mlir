// RUN: xasc-opt %s -p 'asc-generalize,asc-tile-matmul{base_m=64 base_n=128 base_k=64 l1_k=128}' | filecheck %s
// RUN: xasc-opt %s -p 'asc-compile{base_m=64 base_n=128 base_k=64 l1_k=128}' | xasc-opt | filecheck %s --check-prefix LOW

// CHECK-LABEL: @plain
// CHECK:       asc.launch cube %core to %c4
// CHECK:       %[[C:\w+]] = asc.alloc : memref<64x128xf32, #asc.layout<(64:64), (16:4, 8:4096)>, #asc.l0c>
// CHECK:       scf.for %chunk
// CHECK:         asc.alloc : memref<64x128xf16, #asc.layout<(64:32), (16:2, 8:2048)>, #asc.l1>
// CHECK:         scf.for %step
// CHECK:           %[[A:\w+]] = asc.alloc : memref<64x64xf16, #asc.layout<(64:32), (16:2, 4:2048)>, #asc.l0a>
// CHECK:           %[[B:\w+]] = asc.alloc : memref<64x128xf16, #asc.layout<(16:2, 4:4096), (128:32)>, #asc.l0b>
// CHECK:           asc.matmul %[[A]], %[[B]] to %[[C]] accumulate %goes_on
// CHECK:       asc.copy %[[C]]{{.*}} size [%c64, %c128]{{$}}

// B lies as [K, N], so it is transposed on its way to L0B. The product is large enough to need no barrier.
// LOW-LABEL: @plain
// LOW:       asc.nd_to_nz %a + {{.*}} rows %c64 columns %c128 src_pitch %c512 dst_pitch %c64{{$}}
// LOW:       asc.load_data %a_l1 {{.*}} rows %c4 columns %c4 src_pitch %c4 dst_pitch %c4{{$}}
// LOW:       asc.load_data %b_l1 {{.*}} rows %c4 columns %c8 src_pitch %c8 dst_pitch %c8 transposed
// LOW:       asc.mmad {{.*}} m %c64 n %c128 k %c64 accumulate %goes_on{{$}}
// LOW-NOT:   asc.pipe_barrier
// LOW:       asc.fixpipe {{.*}} rows %c64 columns %c128 src_pitch %c64 dst_pitch %c256{{$}}
func.func @plain(%a: tensor<128x512xf16>, %b: tensor<512x256xf16>) -> tensor<128x256xf32> {
  %zeros = arith.constant dense<0.0> : tensor<128x256xf32>
  %c = linalg.matmul ins(%a, %b : tensor<128x512xf16>, tensor<512x256xf16>)
      outs(%zeros : tensor<128x256xf32>) -> tensor<128x256xf32>
  return %c : tensor<128x256xf32>
}

// CHECK-LABEL: @onto_what_is_there
// CHECK:       asc.copy {{.*}} size [%c1, %c8] atomic

// Bytes are transposed in squares of 32, so the product is computed that wide.
// LOW-LABEL: @onto_what_is_there
// LOW:       asc.mmad {{.*}} m %c1 n %c32 {{.*}} no_gemv
// LOW:       asc.pipe_barrier m
// LOW:       asc.fixpipe {{.*}} atomic
func.func @onto_what_is_there(%a: memref<1x200xi8>, %b: memref<200x8xi8>, %c: memref<1x8xi32>) {
  linalg.matmul ins(%a, %b : memref<1x200xi8>, memref<200x8xi8>) outs(%c : memref<1x8xi32>)
  return
}

// CHECK-LABEL: @no_product
// CHECK-NOT:   asc.launch
// CHECK:       linalg.generic
func.func @no_product(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = arith.mulf %x, %x : tensor<8xf32>
  return %y : tensor<8xf32>
}
