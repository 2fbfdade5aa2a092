// RUN: xasc-opt %s -p asc-set-chip{chip=ascend910b},asc-generalize,asc-fuse,asc-choose-layouts 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix REMARK < %t
// RUN: xasc-opt %s -p asc-set-chip{chip=ascend910b},asc-generalize,asc-fuse,asc-choose-layouts,asc-fuse,asc-tile-mixed,asc-tile-matmul | filecheck %s --check-prefix TILED

#weights = affine_map<(b, i, j, d) -> (b, i, j)>
#middle = affine_map<(b, i, j, d) -> (j, b, d)>
#packed = affine_map<(b, i, j, d) -> (b, j, d)>
#result = affine_map<(b, i, j, d) -> (b, i, d)>
!p = tensor<8x4096x4096xf16>
!o = tensor<8x4096x64xf32>
!v = tensor<4096x8x64xf16>

// CHECK-LABEL: @batch_in_the_middle
// CHECK:       %[[TURNED:\w+]] = linalg.generic {{.*}}(d1, d0, d2){{.*}} : tensor<4096x8x64xf16>) outs
// CHECK:       %v_packed = memref.alloc() : memref<8x4096x64xf16>
// CHECK-NEXT:  materialize_in_destination %[[TURNED]] in writable %v_packed
// TILED-LABEL: @batch_in_the_middle
// TILED:       asc.view %v_packed {{.*}} #asc.layout<(4096:128), (64:2)>>
// REMARK:      choose_layouts.mlir:23:3: remark: %v is read about 32 times in strided rows of 128 B, so it is transposed first; to save that, pass %v with its axes in the order [1, 0, 2] [asc-choose-layouts]
func.func @batch_in_the_middle(%p: !p, %v: !v) -> !o {
  %zero = arith.constant 0.0 : f32
  %zeros = tensor.splat %zero : !o
  %o = linalg.contract indexing_maps = [#weights, #middle, #result] ins(%p, %v : !p, !v) outs(%zeros : !o) -> !o
  return %o : !o
}

// The stride may come from a transposition that the product would look through.
// CHECK-LABEL: @seen_through_a_transposition
// CHECK:       %x_packed = memref.alloc() : memref<8x4096x64xf16>
// REMARK-NEXT: pass %x with its axes in the order [1, 0, 2]
func.func @seen_through_a_transposition(%p: !p, %x: !v) -> !o {
  %zero = arith.constant 0.0 : f32
  %zeros = tensor.splat %zero : !o
  %empty = tensor.empty() : tensor<8x4096x64xf16>
  %v = linalg.transpose ins(%x : !v) outs(%empty : tensor<8x4096x64xf16>) permutation = [1, 0, 2]
  %o = linalg.batch_matmul ins(%p, %v : !p, tensor<8x4096x64xf16>) outs(%zeros : !o) -> !o
  return %o : !o
}

// CHECK-LABEL: @contiguous
// CHECK-NOT:   _packed
func.func @contiguous(%p: !p, %v: tensor<8x4096x64xf16>) -> !o {
  %zero = arith.constant 0.0 : f32
  %zeros = tensor.splat %zero : !o
  %o = linalg.contract indexing_maps = [#weights, #packed, #result]
      ins(%p, %v : !p, tensor<8x4096x64xf16>) outs(%zeros : !o) -> !o
  return %o : !o
}

// CHECK-LABEL: @rows_of_whole_requests
// CHECK-NOT:   _packed
func.func @rows_of_whole_requests(%p: !p, %v: tensor<4096x8x256xf16>) -> tensor<8x4096x256xf32> {
  %zero = arith.constant 0.0 : f32
  %zeros = tensor.splat %zero : tensor<8x4096x256xf32>
  %o = linalg.contract indexing_maps = [#weights, #middle, #result]
      ins(%p, %v : !p, tensor<4096x8x256xf16>) outs(%zeros : tensor<8x4096x256xf32>) -> tensor<8x4096x256xf32>
  return %o : tensor<8x4096x256xf32>
}

// It gets no remark either.
// CHECK-LABEL: @read_once
// CHECK-NOT:   _packed
func.func @read_once(%p: tensor<8x128x4096xf16>, %v: !v) -> tensor<8x128x64xf32> {
  %zero = arith.constant 0.0 : f32
  %zeros = tensor.splat %zero : tensor<8x128x64xf32>
  %o = linalg.contract indexing_maps = [#weights, #middle, #result]
      ins(%p, %v : tensor<8x128x4096xf16>, !v) outs(%zeros : tensor<8x128x64xf32>) -> tensor<8x128x64xf32>
  return %o : tensor<8x128x64xf32>
}

// CHECK-LABEL: @in_a_loop
// CHECK:       %v_packed = memref.alloc
// CHECK:       scf.for
// CHECK-NOT:   memref.alloc
// REMARK-NEXT: %v is read about 32 times in strided rows of 128 B, so it is transposed first
// REMARK-NEXT: but %now is not there before scf.for on line {{[0-9]+}}; pass %changing with its axes
// REMARK-NOT:  remark
func.func @in_a_loop(%p: !p, %v: !v, %changing: memref<4096x8x64xf16>, %out: memref<8x4096x64xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %zeros = tensor.splat %zero : !o
  scf.for %trip = %c0 to %n step %c1 {
    %o = linalg.contract indexing_maps = [#weights, #middle, #result] ins(%p, %v : !p, !v) outs(%zeros : !o) -> !o
    bufferization.materialize_in_destination %o in writable %out : (!o, memref<8x4096x64xf32>) -> ()
    %now = bufferization.to_tensor %changing : memref<4096x8x64xf16> to !v
    %other = linalg.contract indexing_maps = [#weights, #middle, #result] ins(%p, %now : !p, !v) outs(%zeros : !o) -> !o
    bufferization.materialize_in_destination %other in writable %out : (!o, memref<8x4096x64xf32>) -> ()
  }
  return
}
