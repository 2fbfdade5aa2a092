// RUN: xasc-opt %s -p asc-generalize,asc-pad-tail 2> %t.err | filecheck %s
// RUN: filecheck %s --check-prefix REMARK --input-file %t.err
// RUN: xasc check %s -p asc-generalize,asc-pad-tail --entry squares --sweep n=1,7,32
// RUN: xasc check %s -p asc-generalize,asc-pad-tail --entry least --sweep n=1,7,32

!gm = memref<32x64xf32>
!tile = memref<32x64xf32, #asc.ub>
!part = memref<?x64xf32, strided<[64, 1]>, #asc.ub>
!row = memref<64xf32, #asc.ub>
#trait = {indexing_maps = [affine_map<(j, i) -> (j, i)>, affine_map<(j, i) -> (j, i)>, affine_map<(j, i) -> (i)>],
          iterator_types = ["reduction", "parallel"]}

// Zeros add nothing to a sum of squares.
// CHECK-LABEL: @squares
// CHECK:       %[[REST:\w+]] = memref.subview %in[%n, 0]
// CHECK:       %fill = arith.constant 0.0
// CHECK:       linalg.generic {{.*}} outs(%[[REST]] :
// CHECK:       linalg.generic {{.*}} ins(%in : {{.*}}) outs(%out, %total :
func.func @squares(%x: !gm, %y: !gm, %total: !row, %n: index) {
  asc.assume %n in [1, 32]
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  %in = asc.alloc : !tile
  %out = asc.alloc : !tile
  asc.copy %x[%c0, %c0] to %in[%c0, %c0] size [%n, %c64]
  %read = memref.subview %in[0, 0] [%n, 64] [1, 1] : !tile to !part
  %written = memref.subview %out[0, 0] [%n, 64] [1, 1] : !tile to !part
  linalg.generic #trait ins(%read : !part) outs(%written, %total : !part, !row) {
  ^bb0(%a: f32, %unused: f32, %sum: f32):
    %square = arith.mulf %a, %a : f32
    %more = arith.addf %sum, %square : f32
    linalg.yield %square, %more : f32, f32
  }
  asc.copy %out[%c0, %c0] to %y[%c0, %c0] size [%n, %c64]
  return
}

// CHECK-LABEL: @least
// CHECK:       %fill = arith.constant 0x7f800000
func.func @least(%x: !gm, %y: !gm, %total: !row, %n: index) {
  asc.assume %n in [1, 32]
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  %in = asc.alloc : !tile
  %out = asc.alloc : !tile
  asc.copy %x[%c0, %c0] to %in[%c0, %c0] size [%n, %c64]
  %read = memref.subview %in[0, 0] [%n, 64] [1, 1] : !tile to !part
  %written = memref.subview %out[0, 0] [%n, 64] [1, 1] : !tile to !part
  linalg.generic #trait ins(%read : !part) outs(%written, %total : !part, !row) {
  ^bb0(%a: f32, %unused: f32, %low: f32):
    %size = math.absf %a : f32
    %lower = arith.minimumf %low, %size : f32
    linalg.yield %size, %lower : f32, f32
  }
  asc.copy %out[%c0, %c0] to %y[%c0, %c0] size [%n, %c64]
  return
}

// The sign of the scale is not known, so no fill surely gives an exp of 0.
// CHECK-LABEL: @any_scale
// CHECK-NOT:   %fill
// REMARK:      remark: the loops keep their exact width: with -inf there, %total would take in anything
// REMARK-SAME: it costs {{.*}} asc.assume that a scale is positive, and floor the running maximum
func.func @any_scale(%x: !gm, %total: !row, %n: index, %scale: f32) {
  asc.assume %n in [1, 32]
  %in = asc.alloc : !tile
  %out = asc.alloc : !tile
  %read = memref.subview %in[0, 0] [%n, 64] [1, 1] : !tile to !part
  %written = memref.subview %out[0, 0] [%n, 64] [1, 1] : !tile to !part
  linalg.generic #trait ins(%read : !part) outs(%written, %total : !part, !row) {
  ^bb0(%a: f32, %unused: f32, %sum: f32):
    %scaled = arith.mulf %a, %scale : f32
    %power = math.exp %scaled : f32
    %more = arith.addf %sum, %power : f32
    linalg.yield %power, %more : f32, f32
  }
  return
}

// CHECK-LABEL: @seen_whole
// CHECK-NOT:   %fill
// REMARK:      remark: the loops keep their exact width: others may use the rest of %out
func.func @seen_whole(%y: !gm, %n: index) {
  asc.assume %n in [1, 32]
  %c0 = arith.constant 0 : index
  %c32 = arith.constant 32 : index
  %c64 = arith.constant 64 : index
  %one = arith.constant 1.0 : f32
  %out = asc.alloc : !tile
  %written = memref.subview %out[0, 0] [%n, 64] [1, 1] : !tile to !part
  linalg.fill ins(%one : f32) outs(%written : !part)
  asc.copy %out[%c0, %c0] to %y[%c0, %c0] size [%c32, %c64]
  return
}
