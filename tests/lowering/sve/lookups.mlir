// RUN: xasc-opt %s -p 'sve-compile{interleave=1}' | filecheck %s

#line = affine_map<(i) -> (i)>
#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>

// The load of the columns extends them, and the last vector gathers only its valid lanes.
// CHECK-LABEL: func.func @sparse
// CHECK:         [[AT:%\w+]] = sve.ld1 %all{{\w*}}, %col {{.*}} bytes 4
// CHECK-NEXT:    sve.gather %all{{\w*}}, %x + %c0, [[AT]]
// CHECK:         sve.gather %valid
func.func @sparse(%val: tensor<1x?xf64>, %col: tensor<1x?xi32>, %x: tensor<9xf64>, %y: tensor<1xf64>) -> tensor<1xf64> {
  %r = linalg.generic {indexing_maps = [#all, #all, #row], iterator_types = ["parallel", "reduction"]}
      ins(%val, %col : tensor<1x?xf64>, tensor<1x?xi32>) outs(%y : tensor<1xf64>) {
  ^bb0(%a: f64, %c: i32, %sum: f64):
    %at = arith.index_cast %c : i32 to index
    %e = tensor.extract %x[%at] : tensor<9xf64>
    %p = arith.mulf %a, %e : f64
    %s = arith.addf %p, %sum : f64
    linalg.yield %s : f64
  } -> tensor<1xf64>
  return %r : tensor<1xf64>
}

// Whole rows are plain loads.
// CHECK-LABEL: func.func @embed
// CHECK-NOT:     sve.gather
// CHECK:         sve.ld1 {{%\w+}}, %table
// CHECK-NOT:     sve.gather
func.func @embed(%ids: memref<3xi64>, %table: memref<9x21xf16>, %y: memref<3x21xf16>) {
  linalg.generic {indexing_maps = [#row, #all], iterator_types = ["parallel", "parallel"]}
      ins(%ids : memref<3xi64>) outs(%y : memref<3x21xf16>) {
  ^bb0(%id: i64, %old: f16):
    %at = arith.index_cast %id : i64 to index
    %j = linalg.index 1 : index
    %e = memref.load %table[%at, %j] : memref<9x21xf16>
    linalg.yield %e : f16
  }
  return
}

// The table is computed first, and whole. A negative label reads nothing.
// CHECK-LABEL: func.func @pick
// CHECK:         sve.neg
// CHECK:         %wanted = sve.
// CHECK:         sve.gather %wanted, {{.*}} : !sve.vec<f32>
func.func @pick(%x: tensor<19x9xf32>, %label: tensor<19xi32>, %y: tensor<19xf32>) -> tensor<19xf32> {
  %zero = arith.constant 0 : i32
  %loss = arith.negf %x : tensor<19x9xf32>
  %r = linalg.generic {indexing_maps = [#line, #line], iterator_types = ["parallel"]}
      ins(%label : tensor<19xi32>) outs(%y : tensor<19xf32>) {
  ^bb0(%c: i32, %old: f32):
    %i = linalg.index 0 : index
    %j = arith.index_cast %c : i32 to index
    %e = tensor.extract %loss[%i, %j] : tensor<19x9xf32>
    %is_ignored = arith.cmpi slt, %c, %zero : i32
    %s = arith.select %is_ignored, %old, %e : f32
    linalg.yield %s : f32
  } -> tensor<19xf32>
  return %r : tensor<19xf32>
}

// The result replaces the table, but only once all of that is read.
// CHECK-LABEL: func.func @reverse
// CHECK:         [[NEW:%\w+]] = memref.alloc
// CHECK:         sve.gather {{%\w+}}, %x
// CHECK:         sve.st1 {{%\w+}}, [[NEW]]
// CHECK:         sve.st1 {{%\w+}}, %x
func.func @reverse(%x: memref<40xi8>) {
  %last = arith.constant 39 : index
  %old = bufferization.to_tensor %x restrict : memref<40xi8> to tensor<40xi8>
  %empty = tensor.empty() : tensor<40xi8>
  %r = linalg.generic {indexing_maps = [#line], iterator_types = ["parallel"]} outs(%empty : tensor<40xi8>) {
  ^bb0(%out: i8):
    %i = linalg.index 0 : index
    %at = arith.subi %last, %i : index
    %e = tensor.extract %old[%at] : tensor<40xi8>
    linalg.yield %e : i8
  } -> tensor<40xi8>
  bufferization.materialize_in_destination %r in writable %x : (tensor<40xi8>, memref<40xi8>) -> ()
  return
}
