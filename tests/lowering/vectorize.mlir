// RUN: xasc-opt %s -p asc-generalize,asc-vectorize | filecheck %s

#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
#column = affine_map<(i, j) -> (j)>
!tile = memref<8x200xf32, #asc.ub>
!rows = memref<8xf32, #asc.ub>

// The fill becomes the accumulator's start, the row's value is loaded outside the inner loop, the
// subtraction joins the exponential, and the last 8 columns take a masked trip of their own.
// CHECK-LABEL: @along_rows
// CHECK:       asc.vf {
// CHECK-NOT:     ascv.store
// CHECK:         scf.for %row = %c0 to %c8
// CHECK-NEXT:      %[[MAX:\w+]] = ascv.load broadcast %max[%row:]
// CHECK-NEXT:      scf.for %i = %c0 to %c3
// CHECK:             ascv.exp_sub %{{\w+}}, %[[MAX]]
// CHECK-NEXT:        ascv.add {{.*}} reassoc
// CHECK:           ascv.load %x[%row, %c192:]
// CHECK:           %[[ALL:\w+]] = ascv.select {{.*}}, %valid
// CHECK-NEXT:      %[[SUM:\w+]] = ascv.reduce sum %[[ALL]]
// CHECK-NEXT:      ascv.store first %[[SUM]], %sum[%row:]
func.func @along_rows(%x: !tile, %max: !rows, %sum: !rows) {
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%sum : !rows)
  linalg.generic {indexing_maps = [#all, #row, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x, %max : !tile, !rows) outs(%sum : !rows) {
  ^bb0(%a: f32, %m: f32, %total: f32):
    %d = arith.subf %a, %m : f32
    %e = math.exp %d : f32
    %r = arith.addf %total, %e : f32
    linalg.yield %r : f32
  }
  return
}

// No lanes cross. Halves are unpacked beside the f32 sums, and the product is fused.
// CHECK-LABEL: @down_columns
// CHECK:       %[[START:\w+]] = ascv.load %sum[
// CHECK-NEXT:  scf.for %k = %c0 to %c8 step %c1 iter_args(%[[SUM:\w+]] = %[[START]])
// CHECK-NEXT:    ascv.load unpack %x[%k, %{{\w+}}:] : !ascv.reg<f16>
// CHECK-NEXT:    %wide = ascv.cast
// CHECK-NEXT:    ascv.mul_add_dst %[[SUM]], %wide, %wide, %all reassoc
// CHECK-NOT:   ascv.reduce
// CHECK:       ascv.store %{{\w+}}, %sum[%{{\w+}}:], %valid
func.func @down_columns(%x: memref<8x208xf16, #asc.ub>, %sum: memref<208xf32, #asc.ub>) {
  linalg.generic {indexing_maps = [#all, #column], iterator_types = ["reduction", "parallel"]}
      ins(%x : memref<8x208xf16, #asc.ub>) outs(%sum : memref<208xf32, #asc.ub>) {
  ^bb0(%a: f16, %total: f32):
    %wide = arith.extf %a : f16 to f32
    %square = arith.mulf %wide, %wide : f32
    %r = arith.addf %square, %total : f32
    linalg.yield %r : f32
  }
  return
}

// Two registers merge until each group of 16 is one block.
// CHECK-LABEL: @in_groups
// CHECK:       %[[EVEN:\w+]], %[[ODD:\w+]] = ascv.deinterleave
// CHECK-NEXT:  %[[PAIRS:\w+]] = ascv.max %[[EVEN]], %[[ODD]]
// CHECK-NEXT:  ascv.reduce_block max %[[PAIRS]]
func.func @in_groups(%x: memref<256xf32, #asc.ub>, %most: memref<16xf32, #asc.ub>) {
  linalg.generic {indexing_maps = [affine_map<(j) -> (j)>, affine_map<(j) -> (j floordiv 16)>],
                  iterator_types = ["reduction"]}
      ins(%x : memref<256xf32, #asc.ub>) outs(%most : memref<16xf32, #asc.ub>) {
  ^bb0(%a: f32, %m: f32):
    %r = arith.maximumf %a, %m : f32
    linalg.yield %r : f32
  }
  return
}

// A difference must be taken in order, so the lanes run down the rows instead.
// CHECK-LABEL: @in_order
// CHECK:       scf.for %k = %c0 to %c200
// CHECK-NEXT:    ascv.load %x[%c0:, %k]
// CHECK-NEXT:    ascv.sub
// CHECK-NOT:   ascv.reduce
func.func @in_order(%x: !tile, %rest: !rows) {
  linalg.reduce { arith.subf } ins(%x : !tile) outs(%rest : !rows) dimensions = [1]
  return
}

// CHECK-LABEL: @not_in_ub
// CHECK-NOT:   asc.vf
// CHECK:       linalg.generic
func.func @not_in_ub(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = math.exp %x : tensor<8xf32>
  return %y : tensor<8xf32>
}
