// RUN: xasc-opt %s -p asc-nest-loops 2> %t | filecheck %s
// RUN: filecheck %s --check-prefix REMARK < %t
// RUN: xasc check %s -p asc-nest-loops --entry by_seven --sweep n=0..35
// RUN: xasc check %s -p asc-nest-loops --entry run_time_bounds --sweep lo=0..16 --sweep hi=0..35
// RUN: xasc check %s -p asc-nest-loops --entry three_digits
// RUN: xasc check %s -p asc-nest-loops --entry start_and_step --sweep lo=0..9
// RUN: xasc check %s -p asc-compile --entry branches --sweep n=0..8
// RUN: xasc check %s -p asc-compile --entry inner_bound_by_select --sweep n=0..32

!reg = !ascv.reg<f32>
!tile = memref<64x32xf32, strided<[1, 64]>, #asc.ub>

// CHECK-LABEL: @by_seven
// CHECK:       %[[GROUPS:\w+]] = arith.divui %{{\w+}}, %c7
// CHECK:       scf.for %group = %c0 to %[[GROUPS]] step %c1 {
// CHECK:         scf.for %i = %c0 to %c7 step %c1 {
// CHECK-NEXT:      memref.load %a[%group, %i]
// CHECK:       %[[REST:\w+]] = arith.remui %{{\w+}}, %c7
// CHECK:       scf.for %[[J:\w+]] = %c0 to %[[REST]] step %c1 {
// CHECK-NEXT:    memref.load %a[%[[GROUPS]], %[[J]]]
func.func @by_seven(%a: memref<5x7xf32>, %out: memref<35xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c7 = arith.constant 7 : index
  scf.for %i = %c0 to %n step %c1 {
    %row = arith.divsi %i, %c7 : index
    %column = arith.remsi %i, %c7 : index
    %x = memref.load %a[%row, %column] : memref<5x7xf32>
    memref.store %x, %out[%i] : memref<35xf32>
  }
  func.return
}

// A partial first group, whole groups, and a partial last one; no loop divides.
// CHECK-LABEL: @run_time_bounds
// CHECK:       scf.for
// CHECK-NOT:     arith.{{div|rem|floordiv}}
// CHECK:       }
// CHECK:       scf.for %group
// CHECK-NOT:     arith.{{div|rem|floordiv}}
// CHECK:         scf.for %{{\w+}} = %c0 to %c7
// CHECK-NOT:       arith.{{div|rem|floordiv}}
// CHECK:         }
// CHECK:       scf.for
// CHECK-NOT:     arith.{{div|rem|floordiv}}
// CHECK:       func.return
func.func @run_time_bounds(%a: memref<5x7xf32>, %out: memref<35xf32>, %lo: index, %hi: index) {
  %c1 = arith.constant 1 : index
  %c7 = arith.constant 7 : index
  scf.for %i = %lo to %hi step %c1 {
    %row = arith.divui %i, %c7 : index
    %column = arith.remui %i, %c7 : index
    %x = memref.load %a[%row, %column] : memref<5x7xf32>
    memref.store %x, %out[%i] : memref<35xf32>
  }
  func.return
}

// CHECK-LABEL: @three_digits
// CHECK:       scf.for %[[A:\w+]] = %c0 to %c2
// CHECK:         scf.for %[[B:\w+]] = %c0 to %c3
// CHECK:           scf.for %[[C:\w+]] = %c0 to %c4
// CHECK-NEXT:        memref.load %a[%[[A]], %[[B]], %[[C]]]
func.func @three_digits(%a: memref<2x3x4xi32>, %out: memref<24xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c12 = arith.constant 12 : index
  %c24 = arith.constant 24 : index
  scf.for %i = %c0 to %c24 step %c1 {
    %plane = arith.divui %i, %c12 : index
    %rows = arith.shrui %i, %c2 : index
    %row = arith.remui %rows, %c3 : index
    %column = arith.andi %i, %c3 : index
    %x = memref.load %a[%plane, %row, %column] : memref<2x3x4xi32>
    memref.store %x, %out[%i] : memref<24xi32>
  }
  func.return
}

// CHECK-LABEL: @start_and_step
// CHECK:       scf.for %i = %c0 to %trips step %c1 {
// CHECK-NEXT:    %[[SCALED:\w+]] = arith.muli %i, %c3
// CHECK-NEXT:    %[[AT:\w+]] = arith.addi %lo, %[[SCALED]]
// CHECK-NEXT:    memref.store %{{\w+}}, %out[%[[AT]]]
func.func @start_and_step(%out: memref<8xf32>, %lo: index, %x: f32) {
  %c3 = arith.constant 3 : index
  %c8 = arith.constant 8 : index
  scf.for %i = %lo to %c8 step %c3 {
    memref.store %x, %out[%i] : memref<8xf32>
  }
  func.return
}

// CHECK-LABEL: @branches
// CHECK-NOT:   scf.if
// CHECK:       ascv.neg
// CHECK:       ascv.update_mask b8
// CHECK-NEXT:  ascv.select
// CHECK:       scf.for %once = %c0 to
// CHECK-NEXT:    ascv.store
// CHECK-NOT:   scf.if
func.func @branches(%x: !tile, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  asc.vf {
    %all = ascv.create_mask b32 all
    scf.for %c = %c0 to %c8 step %c1 {
      %column = ascv.load %x[%c0:, %c] : !reg
      %early = arith.cmpi slt, %c, %n : index
      %chosen = scf.if %early -> (!reg) {
        %negated = ascv.neg %column, %all : !reg
        scf.yield %negated : !reg
      } else {
        scf.yield %column : !reg
      }
      %other = arith.cmpi ne, %c, %n : index
      scf.if %other {
        ascv.store %chosen, %x[%c0:, %c], %all
      }
    }
  }
  func.return
}

// The outer loop picks the inner trip count, as the vendor's kernel does.
// CHECK-LABEL: @inner_bound_by_select
// CHECK-NOT:   arith.select
// CHECK:       asc.vf
// CHECK-NOT:   arith.select
// CHECK:         scf.for %{{\w+}} = %c0 to %c8
// CHECK-NOT:   arith.select
// CHECK:         scf.for %{{\w+}} = %c0 to %count
func.func @inner_bound_by_select(%x: !tile, %n: index) {
  asc.assume %n in [0, 32]
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %groups = arith.ceildivui %n, %c8 : index
  %whole = arith.divui %n, %c8 : index
  %tail = arith.remui %n, %c8 : index
  asc.vf {
    %all = ascv.create_mask b32 all
    scf.for %g = %c0 to %groups step %c1 {
      %is_whole = arith.cmpi ult, %g, %whole : index
      %count = arith.select %is_whole, %c8, %tail : index
      %first = arith.muli %g, %c8 : index
      scf.for %j = %c0 to %count step %c1 {
        %c = arith.addi %first, %j : index
        %column = ascv.load %x[%c0:, %c] : !reg
        %negated = ascv.neg %column, %all : !reg
        ascv.store %negated, %x[%c0:, %c], %all
      }
    }
  }
  func.return
}

// CHECK-LABEL: @coprime
// CHECK:       scf.for %i = %c0 to %n
// CHECK-NEXT:    arith.remui %i, %c3
func.func @coprime(%out: memref<3x5xindex>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %c5 = arith.constant 5 : index
  // REMARK: nest_loops.mlir:[[# @LINE + 1]]:3: remark: not nested: its indices wrap every 3 and 5 trips
  scf.for %i = %c0 to %n step %c1 {
    %row = arith.remui %i, %c3 : index
    %column = arith.remui %i, %c5 : index
    memref.store %i, %out[%row, %column] : memref<3x5xindex>
  }
  func.return
}

// CHECK-LABEL: @may_be_negative
// CHECK:       arith.divsi
func.func @may_be_negative(%lo: index, %hi: index) -> index {
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  // REMARK-NEXT: nest_loops.mlir:[[# @LINE + 1]]:3: remark: not nested: the dividend on line {{[0-9]+}} may be negative
  %sum = scf.for %i = %lo to %hi step %c1 iter_args(%partial = %c1) -> (index) {
    %third = arith.divsi %i, %c3 : index
    %total = arith.addi %partial, %third : index
    scf.yield %total : index
  }
  func.return %sum : index
}
