// RUN: xasc-opt %s --split-input-file --verify-diagnostics -p 'asc-set-chip{chip=ascend910b},asc-vectorize' | filecheck %s

#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
#column = affine_map<(i, j) -> (j)>
!tile = memref<96x128xf32, #asc.ub>

// A row's value is spread over a block, and read with a block stride of 0. All is done in place.
// CHECK-LABEL: func.func @in_place
// CHECK:      asc.alloc {asc.scratch} : memref<3072xi8, #asc.ub>
// CHECK:      ascm.brcb %scratch + %c0 [%c1, %c8], %max + %c0 repeats %c12 : f32
// CHECK-NEXT: asc.pipe_barrier v
// CHECK-NEXT: ascm.sub %x + %c0 [%c1, %c16], %x + %c0 [%c1, %c16], %scratch + %c0 [%c0, %c1] repeats %c96 mask %c64
// CHECK-NEXT: ascm.sub %x + %c256 [%c1, %c16], %x + %c256 [%c1, %c16], %scratch + %c0 [%c0, %c1] repeats %c96 mask %c64
// CHECK-NEXT: asc.pipe_barrier v
// CHECK-NEXT: ascm.exp %x + %c0 [%c1, %c8], %x + %c0 [%c1, %c8] repeats %c192 mask %c64 : f32
// CHECK-NEXT: }
func.func @in_place(%x: !tile, %max: memref<96xf32, #asc.ub>) {
  linalg.generic {indexing_maps = [#row, #all], iterator_types = ["parallel", "parallel"]}
      ins(%max : memref<96xf32, #asc.ub>) outs(%x : !tile) {
  ^bb0(%m: f32, %a: f32):
    %d = arith.subf %a, %m : f32
    %e = math.exp %d : f32
    linalg.yield %e : f32
  }
  return
}

// Each side of the comparison is a ramp along one loop.
// CHECK-LABEL: func.func @triangle
// CHECK:      ascm.ramp {{.*}} count %c128 : f32
// CHECK:      ascm.brcb
// CHECK-COUNT-2: ascm.compare le {{.*}} [%c1, %c0], {{.*}} [%c0, %c1] repeats %c96 : f32
// CHECK-NEXT: asc.pipe_barrier v
// CHECK-COUNT-2: ascm.select_scalar %x + {{.*}}, %fill repeats %c96 mask %c64 : f32
// CHECK-NEXT: }
func.func @triangle(%x: !tile, %line: index, %fill: f32) {
  linalg.generic {indexing_maps = [#all], iterator_types = ["parallel", "parallel"]} outs(%x : !tile) {
  ^bb0(%a: f32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %last = arith.addi %i, %line : index
    %is_seen = arith.cmpi sle, %j, %last : index
    %r = arith.select %is_seen, %a, %fill : f32
    linalg.yield %r : f32
  }
  return
}

// Rows reduce block by block, and columns by folding the repeats. The two need no barrier.
// CHECK-LABEL: func.func @sums
// CHECK:      ascm.reduce_block sum %scratch + {{.*}} [%c1], %x + %c0 [%c1, %c8] repeats %c192 mask %c64
// CHECK:      ascm.reduce_block sum {{.*}} [%c1, %c2] repeats %c96 mask %c16
// CHECK:      ascm.reduce_block sum {{.*}} repeats %c12 mask %c64
// CHECK:      ascm.add %rows + %c256 {{.*}} mask %c32
// CHECK-NEXT: ascm.max %columns + %c0 [%c1, %c0], %x + %c0 [%c1, %c16], %columns + %c0 [%c1, %c0] repeats %c96
func.func @sums(%x: !tile, %rows: memref<96xf32, #asc.ub>, %columns: memref<128xf32, #asc.ub>) {
  linalg.generic {indexing_maps = [#all, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x : !tile) outs(%rows : memref<96xf32, #asc.ub>) {
  ^bb0(%a: f32, %total: f32):
    %r = arith.addf %a, %total : f32
    linalg.yield %r : f32
  }
  linalg.generic {indexing_maps = [#all, #column], iterator_types = ["reduction", "parallel"]}
      ins(%x : !tile) outs(%columns : memref<128xf32, #asc.ub>) {
  ^bb0(%a: f32, %top: f32):
    %r = arith.maximumf %a, %top : f32
    linalg.yield %r : f32
  }
  return
}

// UB is nearly full, so the temporary holds a strip.
// CHECK-LABEL: func.func @strips
// CHECK:      asc.alloc {asc.scratch} : memref<16{{[0-3][0-9][0-9]}}xi8, #asc.ub>
// CHECK:      scf.for %strip
// CHECK:      ascm.cast %scratch + {{.*}} : bf16 to f32
// CHECK:      ascm.muls %scratch
// CHECK:      ascm.cast rint %x + {{.*}} : f32 to bf16
func.func @strips(%x: memref<672x128xbf16, #asc.ub>, %s: bf16) {
  linalg.generic {indexing_maps = [#all], iterator_types = ["parallel", "parallel"]}
      outs(%x : memref<672x128xbf16, #asc.ub>) {
  ^bb0(%a: bf16):
    %r = arith.mulf %a, %s : bf16
    linalg.yield %r : bf16
  }
  return
}

// -----

func.func @fp8(%x: memref<64xf32, #asc.ub>, %y: memref<64xf8E4M3FN, #asc.ub>) {
  linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%x : memref<64xf32, #asc.ub>) outs(%y : memref<64xf8E4M3FN, #asc.ub>) {
  ^bb0(%a: f32, %b: f8E4M3FN):
    // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: {{.*}}ascend910b has no f8E4M3FN
    %r = arith.truncf %a : f32 to f8E4M3FN
    linalg.yield %r : f8E4M3FN
  }
  return
}

// -----

func.func @unaligned(%x: memref<8x5xf32, #asc.ub>) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: can't lower this linalg op: no loop runs along adjacent elements of %x
  linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      outs(%x : memref<8x5xf32, #asc.ub>) {
  ^bb0(%a: f32):
    %r = math.exp %a : f32
    linalg.yield %r : f32
  }
  return
}
