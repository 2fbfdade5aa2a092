// Kernels that the passes were not written for. test_linalg_kernels.py checks what they compute.
// RUN: xasc-opt %s -p asc-compile | filecheck %s

// CHECK:     func.func
// CHECK-NOT: {{linalg|tensor}}

func.func @window(%x: tensor<5x80xf32>, %w: tensor<3xf32>, %init: tensor<5x39xf32>) -> tensor<5x39xf32> {
  %y = linalg.generic {indexing_maps = [affine_map<(i, j, k) -> (i, j * 2 + k)>, affine_map<(i, j, k) -> (k)>,
                                        affine_map<(i, j, k) -> (i, j)>],
                       iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%x, %w : tensor<5x80xf32>, tensor<3xf32>) outs(%init : tensor<5x39xf32>) {
  ^bb0(%a: f32, %b: f32, %total: f32):
    %r = math.fma %a, %b, %total : f32
    linalg.yield %r : f32
  } -> tensor<5x39xf32>
  return %y : tensor<5x39xf32>
}

func.func @slices(%x: tensor<6x70xf16>) -> (tensor<3x35xf16>, tensor<105xf16>, tensor<6x70xf16>) {
  %even = tensor.extract_slice %x[0, 0] [3, 35] [2, 2] : tensor<6x70xf16> to tensor<3x35xf16>
  %late = tensor.extract_slice %x[3, 35] [3, 35] [1, 1] : tensor<6x70xf16> to tensor<3x35xf16>
  %table = arith.constant dense<[1.0, 2.0, -3.0]> : tensor<3xf16>
  %wide = linalg.broadcast ins(%table : tensor<3xf16>) outs(%even : tensor<3x35xf16>) dimensions = [1]
  %sum = arith.addf %even, %late : tensor<3x35xf16>
  %y = arith.mulf %sum, %wide : tensor<3x35xf16>
  %flat = tensor.collapse_shape %late [[0, 1]] : tensor<3x35xf16> into tensor<105xf16>
  return %y, %flat, %x : tensor<3x35xf16>, tensor<105xf16>, tensor<6x70xf16>
}

func.func @scan(%x: tensor<9x300xi32>, %start: tensor<9xi32>) -> tensor<9x300xi32> {
  %y, %last = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>],
                              iterator_types = ["parallel", "reduction"]}
      outs(%x, %start : tensor<9x300xi32>, tensor<9xi32>) {
  ^bb0(%a: i32, %total: i32):
    %r = arith.addi %a, %total : i32
    linalg.yield %r, %r : i32, i32
  } -> (tensor<9x300xi32>, tensor<9xi32>)
  return %y : tensor<9x300xi32>
}

!row = memref<50xf32, strided<[1], offset: ?>>
func.func @in_a_loop(%x: memref<4x50xf32>, %nz: memref<4x50xf32, #asc.layout<(4:32), (8:4, 7:128)>>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  scf.for %i = %c0 to %c3 step %c1 {
    %next = arith.addi %i, %c1 : index
    %above = memref.subview %x[%i, 0] [1, 50] [1, 1] : memref<4x50xf32> to !row
    %below = memref.subview %x[%next, 0] [1, 50] [1, 1] : memref<4x50xf32> to !row
    linalg.add ins(%above, %below : !row, !row) outs(%below : !row)
  }
  linalg.copy ins(%x : memref<4x50xf32>) outs(%nz : memref<4x50xf32, #asc.layout<(4:32), (8:4, 7:128)>>)
  return
}

func.func @swap(%a: memref<9x9xf32>, %b: memref<9x9xf32>) {
  %t = memref.alloc() : memref<9x9xf32>
  linalg.transpose ins(%a : memref<9x9xf32>) outs(%t : memref<9x9xf32>) permutation = [1, 0]
  memref.copy %b, %a : memref<9x9xf32> to memref<9x9xf32>
  memref.copy %t, %b : memref<9x9xf32> to memref<9x9xf32>
  return
}

func.func @conditions(%x: tensor<5x77xf32>, %keep: tensor<5x77xi1>, %limit: f32) -> (tensor<5xi1>, tensor<5x77xi1>) {
  %limits = tensor.splat %limit : tensor<5x77xf32>
  %over = arith.cmpf ogt, %x, %limits : tensor<5x77xf32>
  %both = arith.andi %over, %keep : tensor<5x77xi1>
  %none = arith.constant dense<false> : tensor<5xi1>
  %any = linalg.reduce { arith.xori } ins(%both : tensor<5x77xi1>) outs(%none : tensor<5xi1>) dimensions = [1]
  return %any, %both : tensor<5xi1>, tensor<5x77xi1>
}

func.func @per_three_rows(%x: tensor<?x64xf32>, %gain: tensor<?xf32>) -> tensor<?x64xf32> {
  %y = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i floordiv 3)>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%gain : tensor<?xf32>) outs(%x : tensor<?x64xf32>) {
  ^bb0(%g: f32, %a: f32):
    %r = arith.mulf %a, %g : f32
    linalg.yield %r : f32
  } -> tensor<?x64xf32>
  return %y : tensor<?x64xf32>
}

func.func @half_sum(%x: tensor<3000x8xf16>, %zeros: tensor<8xf16>) -> tensor<8xf16> {
  %y = linalg.reduce { arith.addf } ins(%x : tensor<3000x8xf16>) outs(%zeros : tensor<8xf16>) dimensions = [0]
  return %y : tensor<8xf16>
}

!tile = memref<64x256xf32, strided<[1, 64]>, #asc.ub>
!padding = memref<64x?xf32, strided<[1, 64], offset: ?>, #asc.ub>
func.func @row_max(%x: !tile {asc.scratch}, %max: memref<64xf32, #asc.ub>, %n: index) {
  asc.assume %n in [1, 256]
  %lowest = arith.constant 0xFF800000 : f32
  %width = arith.constant 256 : index
  %rest = arith.subi %width, %n : index
  %padding = memref.subview %x[0, %n] [64, %rest] [1, 1] : !tile to !padding
  linalg.fill ins(%lowest : f32) outs(%padding : !padding)
  linalg.fill ins(%lowest : f32) outs(%max : memref<64xf32, #asc.ub>)
  linalg.reduce { arith.maximumf } ins(%x : !tile) outs(%max : memref<64xf32, #asc.ub>) dimensions = [1]
  return
}
