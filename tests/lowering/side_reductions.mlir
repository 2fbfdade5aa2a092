// RUN: xasc-opt %s -p asc-generalize,asc-fuse,asc-tile-mixed 2> %t.err | filecheck %s
// RUN: filecheck %s --check-prefix REMARK --input-file %t.err
// RUN: xasc check %s -p asc-generalize,asc-fuse,asc-tile-mixed --shape x=131x16 --shape w=16x270 | filecheck %s --check-prefix SAME
// SAME: ok: 1 case

!x = tensor<?x16xf16>
!w = tensor<16x?xf16>
!half = tensor<?x?xf16>
!wide = tensor<?x?xf32>
#x = affine_map<(m, n, k) -> (m, k)>
#w = affine_map<(m, n, k) -> (k, n)>
#y = affine_map<(m, n, k) -> (m, n)>

// A bias's gradient stands among the products. They still share one launch, and it follows them.
// CHECK:         asc.launch cube
// CHECK-COUNT-2: atomic
// CHECK-NOT:     asc.launch
// CHECK:         %db = linalg.generic {{.*}}["reduction", "parallel"]
// CHECK-NOT:     linalg.contract
module attributes {asc.chip = "ascend910b"} {
func.func @gradients(%x: !x, %w: !w) -> (tensor<?x16xf32>, tensor<16x?xf32>, tensor<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %m = tensor.dim %x, %c0 : !x
  %n = tensor.dim %w, %c1 : !w
  %no_y = tensor.splat %zero[%m, %n] : !wide
  %no_dx = tensor.splat %zero[%m] : tensor<?x16xf32>
  %no_dw = tensor.splat %zero[%n] : tensor<16x?xf32>
  %no_db = tensor.splat %zero[%n] : tensor<?xf32>
  %y = linalg.matmul ins(%x, %w : !x, !w) outs(%no_y : !wide) -> !wide
  %g = arith.truncf %y : !wide to !half
  %dx = linalg.contract indexing_maps = [#y, #w, #x] ins(%g, %w : !half, !w) outs(%no_dx : tensor<?x16xf32>) -> tensor<?x16xf32>
  %widened = arith.extf %g : !half to !wide
  // REMARK:     :[[# @LINE + 2]]:3: remark: this reads %g through GM: it reduces across the blocks
  // REMARK-NOT: remark
  %db = linalg.reduce { arith.addf } ins(%widened : !wide) outs(%no_db : tensor<?xf32>) dimensions = [0]
  %dw = linalg.contract indexing_maps = [#x, #y, #w] ins(%x, %g : !x, !half) outs(%no_dw : tensor<16x?xf32>) -> tensor<16x?xf32>
  return %dx, %dw, %db : tensor<?x16xf32>, tensor<16x?xf32>, tensor<?xf32>
}
}
