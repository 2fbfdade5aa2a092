// RUN: xasc-opt %s -p sve-vectorize | filecheck %s
// RUN: xasc-opt %s -p 'sve-vectorize{interleave=1 divide=exact}' | filecheck %s --check-prefix PLAIN

#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
#column = affine_map<(i, j) -> (j)>
#line = affine_map<(i) -> (i)>
!tile = memref<?x?xf32, strided<[64, 1]>>
!line = memref<?xf32, strided<[1]>>

// Eight vectors go together under ptrue, and the rest one by one.
// CHECK-LABEL: func.func @axpy
// CHECK:         sve.dup %a
// CHECK:         scf.for
// CHECK-COUNT-16:  sve.ld1 %all,
// CHECK-COUNT-8:   sve.mla %all,
// CHECK-COUNT-8:   sve.st1 %all,
// CHECK:         scf.for
// CHECK:           %valid = sve.whilelt b64
// CHECK:           sve.st1 %valid,
// PLAIN-LABEL: func.func @axpy
// PLAIN:         sve.mla
// PLAIN-NEXT:    sve.st1 %all,
func.func @axpy(%x: memref<?xf64>, %y: memref<?xf64>, %a: f64) {
  linalg.generic {indexing_maps = [#line, #line], iterator_types = ["parallel"]}
      ins(%x : memref<?xf64>) outs(%y : memref<?xf64>) {
  ^bb0(%v: f64, %old: f64):
    %p = arith.mulf %a, %v : f64
    %r = arith.addf %p, %old : f64
    linalg.yield %r : f64
  }
  return
}

// A whole row of the tile is in flight, with its maxima and sums in registers. The fill is gone.
// CHECK-LABEL: func.func @columns
// CHECK-NOT:     sve.st1
// CHECK-COUNT-4: sve.whilelt b32
// CHECK-COUNT-4: sve.ld1 %valid{{.*}}, %m +
// CHECK:         scf.for %k = {{.*}} -> (!sve.vec<f32>, !sve.vec<f32>, !sve.vec<f32>, !sve.vec<f32>) {
// CHECK-NOT:       sve.whilelt
// CHECK-COUNT-4:   sve.mul
// CHECK-COUNT-4:   sve.sub
// CHECK-NEXT:      sve.function exp
// CHECK-NEXT:      sve.function exp
// CHECK-NEXT:      sve.function exp
// CHECK-NEXT:      sve.function exp
// CHECK:           scf.yield
// CHECK-NOT:     scf.for
// CHECK-COUNT-4: sve.st1 %valid{{.*}}, %z +
// CHECK-NEXT:    func.return
func.func @columns(%s: memref<9x64xf32>, %m: memref<64xf32>, %z: memref<64xf32>, %scale: f32, %rows: index, %n: index) {
  asc.assume %rows in [0, 9]
  asc.assume %n in [1, 64]
  %zero = arith.constant 0.0 : f32
  %tile = memref.subview %s[0, 0] [%rows, %n] [1, 1] : memref<9x64xf32> to !tile
  %max = memref.subview %m[0] [%n] [1] : memref<64xf32> to !line
  %sum = memref.subview %z[0] [%n] [1] : memref<64xf32> to !line
  linalg.generic {indexing_maps = [#line], iterator_types = ["parallel"]} outs(%sum : !line) {
  ^bb0(%old: f32):
    linalg.yield %zero : f32
  }
  linalg.generic {indexing_maps = [#column, #all, #column], iterator_types = ["reduction", "parallel"]}
      ins(%max : !line) outs(%tile, %sum : !tile, !line) {
  ^bb0(%top: f32, %score: f32, %total: f32):
    %l = arith.mulf %score, %scale : f32
    %d = arith.subf %l, %top : f32
    %e = math.exp %d : f32
    %t = arith.addf %total, %e : f32
    linalg.yield %e, %t : f32, f32
  }
  return
}

// Four short rows share the steps across the lanes. The fifth has a reduction of its own.
// CHECK-LABEL: func.func @short_rows
// CHECK-NOT:     scf.for
// CHECK-COUNT-8: sve.ld1 %all, %x + {{.*}} bytes 1 : !sve.vec<i32>
// CHECK-COUNT-10: sve.uzp
// CHECK:         sve.st1
// CHECK:         sve.reduce max
// CHECK-NOT:     sve.reduce
func.func @short_rows(%x: memref<5x32xi8>, %y: memref<5xi32>) {
  linalg.generic {indexing_maps = [#all, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x : memref<5x32xi8>) outs(%y : memref<5xi32>) {
  ^bb0(%v: i8, %most: i32):
    %w = arith.extsi %v : i8 to i32
    %r = arith.maxsi %w, %most : i32
    linalg.yield %r : i32
  }
  return
}

// With rows of three the lanes go down the columns.
// CHECK-LABEL: func.func @triples
// CHECK:         sve.gather
// CHECK-NOT:     sve.{{reduce|uzp}}
func.func @triples(%x: memref<40x3xf32>, %y: memref<40xf32>) {
  linalg.generic {indexing_maps = [#all, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x : memref<40x3xf32>) outs(%y : memref<40xf32>) {
  ^bb0(%v: f32, %sum: f32):
    %r = arith.addf %v, %sum : f32
    linalg.yield %r : f32
  }
  return
}

// A transpose gathers, and widens as it loads. Whole vectors need no mask.
// CHECK-LABEL: func.func @transposed
// CHECK-NOT:     sve.whilelt
// CHECK:         sve.gather %all, %x + {{.*}} bytes 2 : !sve.vec<ui32>
// CHECK:         sve.lsl
// CHECK-NOT:     sve.{{scatter|whilelt}}
func.func @transposed(%x: memref<32x48xbf16>, %y: memref<48x32xf32>) {
  linalg.generic {indexing_maps = [affine_map<(i, j) -> (j, i)>, #all], iterator_types = ["parallel", "parallel"]}
      ins(%x : memref<32x48xbf16>) outs(%y : memref<48x32xf32>) {
  ^bb0(%v: bf16, %old: f32):
    %r = arith.extf %v : bf16 to f32
    linalg.yield %r : f32
  }
  return
}

// Only the first quotient becomes a product: the second is rounded, and the third has any divisor.
// CHECK-LABEL: func.func @quotients
// CHECK:         scf.for %row
// CHECK:           sve.ld1r %d
// CHECK:           sve.abs
// CHECK:           sve.function reciprocal
// CHECK:           scf.for %i
// CHECK-NOT:         sve.{{function|abs}}
// CHECK:             sve.mul
// CHECK:             sve.div
// CHECK:             sve.rint floor
// CHECK:             sve.div
// PLAIN-LABEL: func.func @quotients
// PLAIN-NOT:     sve.{{function|mul}}
func.func @quotients(%x: memref<3x256xf32>, %d: memref<3xf32>, %e: memref<3xf32>, %y: memref<3x256xf32>, %z: memref<3x256xf32>) {
  linalg.generic {indexing_maps = [#all, #row, #row, #all, #all], iterator_types = ["parallel", "parallel"]}
      ins(%x, %d, %e : memref<3x256xf32>, memref<3xf32>, memref<3xf32>) outs(%y, %z : memref<3x256xf32>, memref<3x256xf32>) {
  ^bb0(%v: f32, %a: f32, %b: f32, %y0: f32, %z0: f32):
    %p = arith.divf %v, %a : f32
    %q = arith.divf %v, %b : f32
    %f = math.floor %q : f32
    %r = arith.divf %f, %v : f32
    linalg.yield %p, %r : f32, f32
  }
  return
}

// A comparison of counters takes lanes of 32 bits, whatever the scalar.
// CHECK-LABEL: func.func @window
// PLAIN-LABEL: func.func @window
// CHECK:         sve.index {{.*}} : !sve.vec<i32>
// CHECK-NOT:     !sve.vec<i64>
func.func @window(%x: memref<20x20xf32>, %width: index) {
  %zero = arith.constant 0.0 : f32
  linalg.generic {indexing_maps = [#all], iterator_types = ["parallel", "parallel"]} outs(%x : memref<20x20xf32>) {
  ^bb0(%v: f32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %gap = arith.subi %i, %j : index
    %near = arith.cmpi slt, %gap, %width : index
    %r = arith.select %near, %v, %zero : f32
    linalg.yield %r : f32
  }
  return
}

// A remainder needs all 64.
// CHECK-LABEL: func.func @hashed
// CHECK:         sve.index {{.*}} : !sve.vec<i64>
// CHECK:         sve.st1 {{.*}} bytes 4
func.func @hashed(%y: memref<20xi32>) {
  %factor = arith.constant 2654435761 : index
  %prime = arith.constant 1000003 : index
  linalg.generic {indexing_maps = [#line], iterator_types = ["parallel"]} outs(%y : memref<20xi32>) {
  ^bb0(%old: i32):
    %i = linalg.index 0 : index
    %p = arith.muli %i, %factor : index
    %h = arith.remui %p, %prime : index
    %r = arith.index_cast %h : index to i32
    linalg.yield %r : i32
  }
  return
}

// Whole groups need no mask, and the short last one has loops of its own.
// CHECK-LABEL: func.func @groups
// CHECK-NOT:     sve.whilelt
// CHECK:         sve.ld1r %gain
// CHECK:         sve.st1 %all,
// CHECK:         sve.whilelt
func.func @groups(%x: memref<100xf32>, %gain: memref<4xf32>) {
  linalg.generic {indexing_maps = [affine_map<(i) -> (i floordiv 32)>, #line], iterator_types = ["parallel"]}
      ins(%gain : memref<4xf32>) outs(%x : memref<100xf32>) {
  ^bb0(%g: f32, %v: f32):
    %r = arith.mulf %g, %v : f32
    linalg.yield %r : f32
  }
  return
}

// Groups that don't nest leave no even stride, so one lane does all.
// CHECK-LABEL: func.func @uneven_groups
// CHECK:         %valid = sve.whilelt b32 %c0, %c1
// CHECK-NOT:     sve.ld1 %
func.func @uneven_groups(%a: memref<7xf32>, %b: memref<5xf32>, %y: memref<13xf32>) {
  linalg.generic {indexing_maps = [affine_map<(i) -> (i floordiv 2)>, affine_map<(i) -> (i floordiv 3)>, #line], iterator_types = ["parallel"]}
      ins(%a, %b : memref<7xf32>, memref<5xf32>) outs(%y : memref<13xf32>) {
  ^bb0(%u: f32, %v: f32, %old: f32):
    %r = arith.subf %u, %v : f32
    linalg.yield %r : f32
  }
  return
}

// A fold that reads in groups goes on from memory for the last one.
// CHECK-LABEL: func.func @scaled_total
// CHECK:         sve.reduce add
// CHECK:         sve.st1
// CHECK:         sve.reduce add
// CHECK:         sve.ld1r %y
func.func @scaled_total(%x: memref<150xf32>, %gain: memref<3xf32>, %y: memref<f32>) {
  %start = arith.constant 1.5 : f32
  linalg.generic {indexing_maps = [affine_map<() -> ()>], iterator_types = []} outs(%y : memref<f32>) {
  ^bb0(%old: f32):
    linalg.yield %start : f32
  }
  linalg.generic {indexing_maps = [#line, affine_map<(i) -> (i floordiv 64)>, affine_map<(i) -> ()>], iterator_types = ["reduction"]}
      ins(%x, %gain : memref<150xf32>, memref<3xf32>) outs(%y : memref<f32>) {
  ^bb0(%v: f32, %g: f32, %sum: f32):
    %p = arith.mulf %v, %g : f32
    %r = arith.addf %p, %sum : f32
    linalg.yield %r : f32
  }
  return
}

// Conditions are carried as predicates, in order.
// CHECK-LABEL: func.func @any_above
// CHECK:         scf.for {{.*}} -> (!sve.pred
// CHECK:           sve.porr
func.func @any_above(%x: memref<9x20xf32>, %y: memref<20xi1>, %limit: f32, %is_on: i1) {
  linalg.generic {indexing_maps = [#all, #column], iterator_types = ["reduction", "parallel"]}
      ins(%x : memref<9x20xf32>) outs(%y : memref<20xi1>) {
  ^bb0(%v: f32, %any: i1):
    %above = arith.cmpf ogt, %v, %limit : f32
    %counts = arith.andi %above, %is_on : i1
    %r = arith.ori %counts, %any : i1
    linalg.yield %r : i1
  }
  return
}
