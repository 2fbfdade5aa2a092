// RUN: xasc-opt %s -p asc-skip-masked 2> %t.err | filecheck %s
// RUN: filecheck %s --check-prefix REMARK --input-file %t.err

!gm = memref<8x64xf32>
!sum = memref<8x8xf32>
!tile = memref<8x8xf32, strided<[8, 1]>, #asc.ub>
#all = affine_map<(i, j) -> (i, j)>
#flip = affine_map<(i, j) -> (j, i)>

// Both ends move. The buffer is from outside the loop, but no trip reads what another left.
// CHECK-LABEL: @window
// CHECK:       %reach = asc.bound
// CHECK:       %skipped = asc.bound
// CHECK:       %start = arith.muli %skipped, %c8
// CHECK:       %stop = arith.minsi %c64, %reach
// CHECK:       scf.for %first = %start to %stop step %c8
func.func @window(%x: !gm, %y: !sum, %row: index, %width: index) {
  %c0 = arith.constant 0 : index  %c8 = arith.constant 8 : index  %c64 = arith.constant 64 : index
  %zero = arith.constant 0.0 : f32
  %t = asc.alloc : !tile
  scf.for %first = %c0 to %c64 step %c8 {
    asc.copy %x[%c0, %first] to %t[%c0, %c0] size [%c8, %c8]
    linalg.generic {indexing_maps = [#all], iterator_types = ["parallel", "parallel"]} outs(%t : !tile) {
    ^bb0(%a: f32):
      %di = linalg.index 0 : index  %i = arith.addi %row, %di : index
      %dj = linalg.index 1 : index  %j = arith.addi %first, %dj : index
      %age = arith.subi %i, %j : index
      %is_past = arith.cmpi sge, %age, %c0 : index
      %is_near = arith.cmpi slt, %age, %width : index
      %is_seen = arith.andi %is_past, %is_near : i1
      %e = math.exp %a : f32
      %p = arith.select %is_seen, %e, %zero : f32
      linalg.yield %p : f32
    }
    asc.copy %t[%c0, %c0] to %y[%c0, %c0] size [%c8, %c8] atomic
  }
  return
}

// CHECK-LABEL: @running_max
// CHECK:       %reach = asc.bound %{{.*}} in [0,
// CHECK:       scf.for %first = %c0 to %stop
func.func @running_max(%x: !gm, %y: !sum, %row: index) {
  %c0 = arith.constant 0 : index  %c8 = arith.constant 8 : index  %c64 = arith.constant 64 : index
  %fill = arith.constant 0xFF800000 : f32
  %held = asc.alloc : !tile
  asc.copy %y[%c0, %c0] to %held[%c0, %c0] size [%c8, %c8]
  scf.for %first = %c0 to %c64 step %c8 {
    %t = asc.alloc : !tile
    asc.copy %x[%c0, %first] to %t[%c0, %c0] size [%c8, %c8]
    linalg.generic {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel"]}
        ins(%t : !tile) outs(%held : !tile) {
    ^bb0(%a: f32, %old: f32):
      %dj = linalg.index 1 : index  %j = arith.addi %first, %dj : index
      %is_seen = arith.cmpi sle, %j, %row : index
      %p = arith.select %is_seen, %a, %fill : f32
      %m = arith.maximumf %old, %p : f32
      linalg.yield %m : f32
    }
  }
  asc.copy %held[%c0, %c0] to %y[%c0, %c0] size [%c8, %c8]
  return
}

// Only the first trip can raise the maximum to its floor.
// CHECK-LABEL: @floored_max
// CHECK:       %reach = asc.bound %{{.*}} in [1,
// CHECK:       scf.for %first = %c0 to %stop
func.func @floored_max(%x: !gm, %y: !sum, %row: index) {
  %c0 = arith.constant 0 : index  %c8 = arith.constant 8 : index  %c64 = arith.constant 64 : index
  %fill = arith.constant 0xFF800000 : f32  %floor = arith.constant -1.0 : f32
  %held = asc.alloc : !tile
  asc.copy %y[%c0, %c0] to %held[%c0, %c0] size [%c8, %c8]
  scf.for %first = %c0 to %c64 step %c8 {
    %t = asc.alloc : !tile
    asc.copy %x[%c0, %first] to %t[%c0, %c0] size [%c8, %c8]
    linalg.generic {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel"]}
        ins(%t : !tile) outs(%held : !tile) {
    ^bb0(%a: f32, %old: f32):
      %dj = linalg.index 1 : index  %j = arith.addi %first, %dj : index
      %is_seen = arith.cmpi sle, %j, %row : index
      %p = arith.select %is_seen, %a, %fill : f32
      %m = arith.maximumf %old, %p : f32
      %floored = arith.maximumf %m, %floor : f32
      linalg.yield %floored : f32
    }
  }
  asc.copy %held[%c0, %c0] to %y[%c0, %c0] size [%c8, %c8]
  return
}

// What the trips before it saw may all be less than the fill.
// CHECK-LABEL: @raised_max
// CHECK:       scf.for %first = %c0 to %c64
// REMARK: remark: this loop also runs the trips that the mask on line {{[0-9]+}} hides: in such a trip %held may change, since the mask's fill is the finite -1e+04; with a fill of -inf those trips would be skipped
func.func @raised_max(%x: !gm, %y: !sum, %row: index) {
  %c0 = arith.constant 0 : index  %c8 = arith.constant 8 : index  %c64 = arith.constant 64 : index
  %fill = arith.constant -1.0e4 : f32
  %held = asc.alloc : !tile
  asc.copy %y[%c0, %c0] to %held[%c0, %c0] size [%c8, %c8]
  scf.for %first = %c0 to %c64 step %c8 {
    %t = asc.alloc : !tile
    asc.copy %x[%c0, %first] to %t[%c0, %c0] size [%c8, %c8]
    linalg.generic {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel"]}
        ins(%t : !tile) outs(%held : !tile) {
    ^bb0(%a: f32, %old: f32):
      %dj = linalg.index 1 : index  %j = arith.addi %first, %dj : index
      %is_seen = arith.cmpi sle, %j, %row : index
      %p = arith.select %is_seen, %a, %fill : f32
      %m = arith.maximumf %old, %p : f32
      linalg.yield %m : f32
    }
  }
  asc.copy %held[%c0, %c0] to %y[%c0, %c0] size [%c8, %c8]
  return
}

// -1e4 - x may be anything.
// CHECK-LABEL: @finite_fill
// CHECK:       scf.for %first = %c0 to %c64
// REMARK: remark: this loop also runs the trips that the mask on line {{[0-9]+}} hides: in such a trip asc.copy on line {{[0-9]+}} adds anything in [0, inf] to %y
func.func @finite_fill(%x: !gm, %y: !sum, %row: index) {
  %c0 = arith.constant 0 : index  %c8 = arith.constant 8 : index  %c64 = arith.constant 64 : index
  %fill = arith.constant -1.0e4 : f32
  scf.for %first = %c0 to %c64 step %c8 {
    %t = asc.alloc : !tile
    asc.copy %x[%c0, %first] to %t[%c0, %c0] size [%c8, %c8]
    linalg.generic {indexing_maps = [#all], iterator_types = ["parallel", "parallel"]}
        outs(%t : !tile) {
    ^bb0(%a: f32):
      %dj = linalg.index 1 : index  %j = arith.addi %first, %dj : index
      %is_seen = arith.cmpi sle, %j, %row : index
      %p = arith.select %is_seen, %a, %fill : f32
      %d = arith.subf %p, %a : f32
      %e = math.exp %d : f32
      linalg.yield %e : f32
    }
    asc.copy %t[%c0, %c0] to %y[%c0, %c0] size [%c8, %c8] atomic
  }
  return
}

// Zeros that are stored are an effect.
// CHECK-LABEL: @stores_zeros
// CHECK:       scf.for %first = %c0 to %c64
// REMARK: remark: this loop also runs the trips that the mask on line {{[0-9]+}} hides: in such a trip asc.copy on line {{[0-9]+}} stores to %y
func.func @stores_zeros(%x: !gm, %y: !sum, %row: index) {
  %c0 = arith.constant 0 : index  %c8 = arith.constant 8 : index  %c64 = arith.constant 64 : index
  %fill = arith.constant 0.0 : f32
  scf.for %first = %c0 to %c64 step %c8 {
    %t = asc.alloc : !tile
    asc.copy %x[%c0, %first] to %t[%c0, %c0] size [%c8, %c8]
    linalg.generic {indexing_maps = [#all], iterator_types = ["parallel", "parallel"]}
        outs(%t : !tile) {
    ^bb0(%a: f32):
      %dj = linalg.index 1 : index  %j = arith.addi %first, %dj : index
      %is_seen = arith.cmpi sle, %j, %row : index
      %p = arith.select %is_seen, %a, %fill : f32
      linalg.yield %p : f32
    }
    asc.copy %t[%c0, %c0] to %y[%c0, %c0] size [%c8, %c8]
  }
  return
}

// It adds 0, but to other elements.
// CHECK-LABEL: @moves_its_state
// CHECK:       scf.for %first = %c0 to %c64
// REMARK: remark: this loop also runs the trips that the mask on line {{[0-9]+}} hides: in such a trip %held may change [asc-skip-masked]
func.func @moves_its_state(%x: !gm, %y: !sum, %row: index) {
  %c0 = arith.constant 0 : index  %c8 = arith.constant 8 : index  %c64 = arith.constant 64 : index
  %fill = arith.constant 0.0 : f32
  %held = asc.alloc : !tile
  asc.copy %y[%c0, %c0] to %held[%c0, %c0] size [%c8, %c8]
  scf.for %first = %c0 to %c64 step %c8 {
    %t = asc.alloc : !tile
    asc.copy %x[%c0, %first] to %t[%c0, %c0] size [%c8, %c8]
    linalg.generic {indexing_maps = [#flip, #all], iterator_types = ["parallel", "parallel"]}
        ins(%held : !tile) outs(%t : !tile) {
    ^bb0(%old: f32, %a: f32):
      %dj = linalg.index 1 : index  %j = arith.addi %first, %dj : index
      %is_seen = arith.cmpi sle, %j, %row : index
      %p = arith.select %is_seen, %a, %fill : f32
      %sum = arith.addf %old, %p : f32
      linalg.yield %sum : f32
    }
    asc.copy %t[%c0, %c0] to %held[%c0, %c0] size [%c8, %c8]
  }
  asc.copy %held[%c0, %c0] to %y[%c0, %c0] size [%c8, %c8]
  return
}

// Every trip has a column that is seen.
// CHECK-LABEL: @stripes
// CHECK:       scf.for %first = %c0 to %c64
// REMARK-NOT: remark
func.func @stripes(%x: !gm, %y: !sum, %row: index) {
  %c0 = arith.constant 0 : index  %c8 = arith.constant 8 : index  %c64 = arith.constant 64 : index
  %fill = arith.constant 0.0 : f32
  scf.for %first = %c0 to %c64 step %c8 {
    %t = asc.alloc : !tile
    asc.copy %x[%c0, %first] to %t[%c0, %c0] size [%c8, %c8]
    linalg.generic {indexing_maps = [#all], iterator_types = ["parallel", "parallel"]}
        outs(%t : !tile) {
    ^bb0(%a: f32):
      %dj = linalg.index 1 : index  %j = arith.addi %first, %dj : index
      %place = arith.remui %j, %c8 : index
      %is_seen = arith.cmpi eq, %place, %c0 : index
      %p = arith.select %is_seen, %a, %fill : f32
      linalg.yield %p : f32
    }
    asc.copy %t[%c0, %c0] to %y[%c0, %c0] size [%c8, %c8] atomic
  }
  return
}
