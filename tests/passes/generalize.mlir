// RUN: xasc-opt %s --split-input-file -p asc-generalize 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix=REMARK --input-file=%t

// A scalar input is captured, and an output that is only overwritten is not waited for.
// CHECK-LABEL: @named
// CHECK:      %[[N:.*]] = tensor.dim %x
// CHECK-NEXT: %[[E:.*]] = tensor.empty(%[[N]])
// CHECK-NEXT: %y = linalg.generic {{.*}} ins(%x : tensor<?xf32>) outs(%[[E]] :
// CHECK:        arith.mulf %{{.*}}, %s
// CHECK:      %[[F:.*]] = tensor.empty(%[[N]])
// CHECK-NEXT: %z = linalg.generic {{.*}} ins(%y : tensor<?xf32>) outs(%[[F]] : tensor<?xf16>)
// CHECK:        arith.truncf %{{.*}} : f32 to f16
func.func @named(%x: tensor<?xf32>, %s: f32) -> tensor<?xf16> {
  %y = linalg.mul ins(%x, %s : tensor<?xf32>, f32) outs(%x : tensor<?xf32>) -> tensor<?xf32>
  %z = arith.truncf %y : tensor<?xf32> to tensor<?xf16>
  return %z : tensor<?xf16>
}

// -----

// CHECK-LABEL: @softmax
// CHECK:      arith.constant 0xff800000 : f32
// CHECK:      %max = linalg.generic {{.*}} iterator_types = ["reduction", "parallel"]
// CHECK:        arith.extf
// CHECK-NEXT:   arith.maximumf
// CHECK:        math.exp %{{.*}} : f32
// CHECK:      %sum = linalg.generic {{.*}} iterator_types = ["reduction", "parallel"]
// CHECK:        arith.divf
// CHECK-NEXT:   arith.truncf %{{.*}} : f32 to bf16
!t = tensor<4x8xbf16>
func.func @softmax(%x: !t) -> !t {
  %y = linalg.softmax dimension(0) ins(%x : !t) outs(%x : !t) -> !t
  return %y : !t
}

// -----

// The callee and the temporary vanish, and %y is written once.
// CHECK-NOT:   @square
// CHECK-LABEL: @buffers
// CHECK-NOT:   memref.alloc
// CHECK:       bufferization.to_tensor %x restrict
// CHECK-NOT:   bufferization
// CHECK:       math.exp
// CHECK-NOT:   bufferization
// CHECK:       arith.addf
// CHECK:       bufferization.materialize_in_destination %{{.*}} in writable %y
// CHECK-NEXT:  func.return
!m = memref<8xf32>
func.func private @square(%in: !m, %out: !m) {
  linalg.square ins(%in : !m) outs(%out : !m)
  return
}
func.func @buffers(%x: !m, %y: !m) {
  %t = memref.alloc() : !m
  func.call @square(%x, %t) : (!m, !m) -> ()
  linalg.exp ins(%t : !m) outs(%y : !m)
  memref.dealloc %t : !m
  linalg.add ins(%x, %y : !m, !m) outs(%y : !m)
  return
}

// -----

// A second view of a written buffer ends the run.
// CHECK-LABEL: @views
// CHECK:      bufferization.materialize_in_destination %{{.*}} in writable %x
// CHECK-NEXT: bufferization.to_tensor %half restrict
// CHECK:      bufferization.materialize_in_destination %{{.*}} in writable %y
func.func @views(%x: memref<8xf32>, %y: memref<4xf32>, %s: f32) {
  %half = memref.subview %x[4] [4] [1] : memref<8xf32> to memref<4xf32, strided<[1], offset: 4>>
  linalg.fill ins(%s : f32) outs(%x : memref<8xf32>)
  memref.copy %half, %y : memref<4xf32, strided<[1], offset: 4>> to memref<4xf32>
  return
}

// -----

// CHECK-LABEL: @left_alone
// CHECK-NEXT: linalg.matmul ins(%a, %a :
// CHECK-NEXT: linalg.generic {{.*}} ins(%u : memref<8xf32, #asc.ub>) outs(%u : memref<8xf32, #asc.ub>)
// CHECK:      linalg.softmax
// REMARK: generalize.mlir:{{[0-9]+}}:3: remark: a softmax on the chip needs a static shape
!u = memref<8xf32, #asc.ub>
!d = memref<?xf32, #asc.ub>
func.func @left_alone(%a: memref<4x4xf16>, %c: memref<4x4xf32>, %u: !u, %d: !d) {
  linalg.matmul ins(%a, %a : memref<4x4xf16>, memref<4x4xf16>) outs(%c : memref<4x4xf32>)
  linalg.exp ins(%u : !u) outs(%u : !u)
  linalg.softmax dimension(0) ins(%d : !d) outs(%d : !d)
  return
}

// A lookup that a loop walks in step becomes an operand.
// CHECK-LABEL: @lookup
// CHECK:       %[[PART:.*]] = tensor.extract_slice %table[0] [4] [1]
// CHECK:       linalg.generic {{.*}} ins(%[[PART]] : tensor<4xf32>)
// CHECK-NOT:   tensor.extract
func.func @lookup(%table: tensor<9xf32>) -> tensor<4xf32> {
  %empty = tensor.empty() : tensor<4xf32>
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%empty : tensor<4xf32>) {
  ^bb0(%old: f32):
    %i = linalg.index 0 : index
    %entry = tensor.extract %table[%i] : tensor<9xf32>
    linalg.yield %entry : f32
  } -> tensor<4xf32>
  return %y : tensor<4xf32>
}
