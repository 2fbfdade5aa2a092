// RUN: ROUNDTRIP
// Every form here is MLIR's own: upstream.mlir has mlir-opt read this file, and print it back.

// CHECK: linalg.mul {foo} ins(%{{.*}}, %s : tensor<?x8xf32>, f32)
// CHECK: linalg.copy {cast = #linalg.type_fn<cast_unsigned>} ins(
// CHECK: linalg.elementwise kind=#linalg.elementwise_kind<add> indexing_maps = [
// CHECK: linalg.elementwise kind=#linalg.elementwise_kind<reciprocal> ins(
// CHECK: linalg.softmax dimension(1) ins(
// CHECK: linalg.reduce ins({{.*}} dimensions = [1] (%[[IN:.*]]: f32, %[[INIT:.*]]: f32) {
// CHECK-NEXT: arith.addf %[[INIT]], %[[IN]] fastmath<fast>
// CHECK: linalg.broadcast ins({{.*}} dimensions = [1]
// CHECK: linalg.transpose ins({{.*}} permutation = [1, 0]
// CHECK: } -> (tensor<?xf32>, tensor<?xf32>)
// CHECK: arith.select %c, %m, %a : tensor<4x8xi1>, tensor<4x8xf32>
// CHECK: arith.index_castui %n : index to i32
// CHECK: linalg.matmul ins(%a, %b : tensor<4x8xf16>, tensor<8x4xf16>)
// CHECK: bufferization.to_tensor %m restrict : memref<?x?xf32, strided<[?, ?], offset: ?>>

#id = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
func.func @named(%a: tensor<?x8xf32>, %b: tensor<?x8xf32>, %c: tensor<?x8xi1>, %s: f32, %h: tensor<?x8xf16>, %i: tensor<?x8xi32>, %v: tensor<8xf32>) -> (tensor<?x8xf32>, tensor<?x8xi32>, tensor<?xf32>, tensor<?xf32>, tensor<8x?xf32>) {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %a, %c0 : tensor<?x8xf32>
  %e = tensor.empty(%n) : tensor<?x8xf32>
  %r = tensor.empty(%n) : tensor<?xf32>
  %t = tensor.empty(%n) : tensor<8x?xf32>
  %0 = linalg.add ins(%a, %b : tensor<?x8xf32>, tensor<?x8xf32>) outs(%e : tensor<?x8xf32>) -> tensor<?x8xf32>
  %1 = linalg.mul {foo} ins(%0, %s : tensor<?x8xf32>, f32) outs(%e : tensor<?x8xf32>) -> tensor<?x8xf32>
  %2 = linalg.select ins(%c, %1, %b : tensor<?x8xi1>, tensor<?x8xf32>, tensor<?x8xf32>) outs(%e : tensor<?x8xf32>) -> tensor<?x8xf32>
  %3 = linalg.copy ins(%h : tensor<?x8xf16>) outs(%e : tensor<?x8xf32>) -> tensor<?x8xf32>
  %4 = linalg.copy {cast = #linalg.type_fn<cast_unsigned>} ins(%i : tensor<?x8xi32>) outs(%e : tensor<?x8xf32>) -> tensor<?x8xf32>
  %5 = linalg.elementwise kind=#linalg.elementwise_kind<add> indexing_maps = [#id, affine_map<(i, j) -> (j)>, #id] ins(%2, %v : tensor<?x8xf32>, tensor<8xf32>) outs(%e : tensor<?x8xf32>) -> tensor<?x8xf32>
  %6 = linalg.elementwise kind=#linalg.elementwise_kind<reciprocal> ins(%5 : tensor<?x8xf32>) outs(%e : tensor<?x8xf32>) -> tensor<?x8xf32>
  %7 = linalg.map { arith.addf } ins(%6, %3 : tensor<?x8xf32>, tensor<?x8xf32>) outs(%e : tensor<?x8xf32>)
  %8 = linalg.map ins(%7, %4 : tensor<?x8xf32>, tensor<?x8xf32>) outs(%e : tensor<?x8xf32>) (%x: f32, %y: f32, %o: f32) {
    %k = linalg.index 0 : index
    %z = arith.subf %y, %x fastmath<nnan,ninf> : f32
    linalg.yield %z : f32
  }
  %9 = linalg.softmax dimension(1) ins(%8 : tensor<?x8xf32>) outs(%e : tensor<?x8xf32>) -> tensor<?x8xf32>
  %10 = linalg.div_unsigned ins(%i, %i : tensor<?x8xi32>, tensor<?x8xi32>) outs(%i : tensor<?x8xi32>) -> tensor<?x8xi32>
  %f = linalg.fill ins(%s : f32) outs(%r : tensor<?xf32>) -> tensor<?xf32>
  %11 = linalg.reduce { arith.addf {fastmath = #arith.fastmath<fast>} } ins(%9 : tensor<?x8xf32>) outs(%f : tensor<?xf32>) dimensions = [1]
  %12:2 = linalg.reduce ins(%9, %8 : tensor<?x8xf32>, tensor<?x8xf32>) outs(%f, %11 : tensor<?xf32>, tensor<?xf32>) dimensions = [1] {bar} (%x: f32, %y: f32, %p: f32, %q: f32) {
    %u = arith.addf %x, %p : f32
    %w = arith.maximumf %y, %q : f32
    linalg.yield %u, %w : f32, f32
  }
  %13 = linalg.broadcast ins(%12#0 : tensor<?xf32>) outs(%e : tensor<?x8xf32>) dimensions = [1]
  %14 = linalg.transpose ins(%13 : tensor<?x8xf32>) outs(%t : tensor<8x?xf32>) permutation = [1, 0]
  %15 = linalg.reduce { arith.subf } ins(%9 : tensor<?x8xf32>) outs(%f : tensor<?xf32>) dimensions = [1]
  %16 = linalg.map outs(%e : tensor<?x8xf32>) (%o: f32) { linalg.yield %s : f32 }
  %17:2 = linalg.generic {indexing_maps = [#id, #row, #row], iterator_types = ["parallel", "reduction"]} ins(%16 : tensor<?x8xf32>) outs(%15, %12#1 : tensor<?xf32>, tensor<?xf32>) {
  ^bb0(%x: f32, %p: f32, %q: f32):
    linalg.yield %x, %q : f32, f32
  } -> (tensor<?xf32>, tensor<?xf32>)
  return %9, %10, %17#0, %17#1, %14 : tensor<?x8xf32>, tensor<?x8xi32>, tensor<?xf32>, tensor<?xf32>, tensor<8x?xf32>
}
func.func @whole(%a: tensor<4x8xf32>, %i: tensor<4x8xi32>, %s: f32, %n: index, %d: tensor<?xf32>) -> (tensor<4x8xf32>, tensor<2x?xf32>, tensor<4xf32>, f32, i32, tensor<4x8xi8>, tensor<?xf32>, tensor<4x8xf8E4M3FN>) {
  %k = arith.constant dense<2.0> : tensor<4x8xf32>
  %p = tensor.splat %s : tensor<4x8xf32>
  %c = arith.cmpf ogt, %a, %k : tensor<4x8xf32>
  %ci = arith.cmpi slt, %i, %i : tensor<4x8xi32>
  %f = arith.sitofp %i : tensor<4x8xi32> to tensor<4x8xf32>
  %m = arith.remf %f, %p : tensor<4x8xf32>
  %x = arith.select %c, %m, %a : tensor<4x8xi1>, tensor<4x8xf32>
  %h = arith.truncf %x fastmath<fast> : tensor<4x8xf32> to tensor<4x8xf16>
  %h8 = arith.truncf %x to_nearest_even : tensor<4x8xf32> to tensor<4x8xf8E4M3FN>
  %w = arith.extf %h fastmath<contract> : tensor<4x8xf16> to tensor<4x8xf32>
  %y = math.fma %w, %a, %a fastmath<fast> : tensor<4x8xf32>
  %y2 = math.fpowi %y, %i : tensor<4x8xf32>, tensor<4x8xi32>
  %b = arith.trunci %i overflow<nsw> : tensor<4x8xi32> to tensor<4x8xi8>
  %ex = tensor.expand_shape %d [[0, 1]] output_shape [2, %n] : tensor<?xf32> into tensor<2x?xf32>
  %co = tensor.collapse_shape %y [[0, 1]] : tensor<4x8xf32> into tensor<32xf32>
  %sl = tensor.extract_slice %co[%n] [4] [2] : tensor<32xf32> to tensor<4xf32>
  %ca = tensor.cast %sl : tensor<4xf32> to tensor<?xf32>
  %el = tensor.extract %sl[%n] : tensor<4xf32>
  %u = arith.index_castui %n : index to i32
  %u2 = arith.shli %u, %u overflow<nsw> : i32
  %u3 = arith.divsi %u2, %u exact : i32
  %u4 = arith.shrui %u3, %u exact : i32
  return %y2, %ex, %sl, %el, %u4, %b, %ca, %h8 : tensor<4x8xf32>, tensor<2x?xf32>, tensor<4xf32>, f32, i32, tensor<4x8xi8>, tensor<?xf32>, tensor<4x8xf8E4M3FN>
}
func.func @mm(%a: tensor<4x8xf16>, %b: tensor<8x4xf16>, %c: tensor<4x4xf32>, %m: memref<?x?xf32, strided<[?, ?], offset: ?>>) -> tensor<4x4xf32> {
  %0 = linalg.matmul ins(%a, %b : tensor<4x8xf16>, tensor<8x4xf16>) outs(%c : tensor<4x4xf32>) -> tensor<4x4xf32>
  %t = bufferization.to_tensor %m restrict : memref<?x?xf32, strided<[?, ?], offset: ?>> to tensor<?x?xf32>
  bufferization.materialize_in_destination %t in writable %m : (tensor<?x?xf32>, memref<?x?xf32, strided<[?, ?], offset: ?>>) -> ()
  return %0 : tensor<4x4xf32>
}
