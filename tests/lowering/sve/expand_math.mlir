// RUN: xasc-opt %s --split-input-file -p 'sve-expand-math{divide-by-reciprocal=true}' | filecheck %s
// RUN: xasc-opt %s --split-input-file -p 'sve-expand-math{accuracy=exact}' | filecheck %s --check-prefix EXACT

// Ten instructions for each exp. The two take turns, and their constants leave both loops.
!v = !sve.vec<f32>
func.func @in_turns(%x: memref<?xf32>, %from: index, %to: index, %step: index) {
  %p = sve.ptrue b32
  scf.for %i = %from to %to step %step {
    scf.for %j = %from to %to step %step {
      %a = sve.ld1 %p, %x + %i : !v
      %ea = sve.function exp %p, %a : !v
      %b = sve.ld1 %p, %x + %j : !v
      %eb = sve.function exp %p, %b : !v
      %sum = sve.add %p, %ea, %eb : !v
      sve.st1 %p, %x + %j, %sum
    }
  }
  return
}
// CHECK-LABEL:   @in_turns
// CHECK-COUNT-8:   sve.dup
// CHECK-NEXT:      scf.for %i
// CHECK-NEXT:        scf.for %j
// CHECK-COUNT-2:       sve.ld1
// CHECK-NEXT:          sve.max %p, %a, %[[LEAST:.*]] :
// CHECK-NEXT:          sve.max %p, %b, %[[LEAST]] :
// CHECK-COUNT-2:       sve.mla
// CHECK-COUNT-2:       sve.min
// CHECK-COUNT-2:       sve.sub
// CHECK-COUNT-4:       sve.mls
// CHECK-COUNT-2:       sve.mla
// CHECK-COUNT-2:       sve.mul
// CHECK-COUNT-2:       sve.expa
// CHECK-NEXT:          %ea = sve.mla
// CHECK-NEXT:          %eb = sve.mla
// CHECK-NEXT:          %sum = sve.add %p, %ea, %eb

// -----

// No constant is live in the loop between, which may need every register. Nor do threads share one.
!v = !sve.vec<f64>
func.func @pressure(%x: memref<?xf64>, %from: index, %to: index, %step: index) {
  scf.for %tile = %from to %to step %step {
    %p = sve.ptrue b64
    scf.for %i = %from to %to step %step {
      %a = sve.ld1 %p, %x + %i : !v
      %r = sve.function reciprocal %p, %a : !v
      sve.st1 %p, %x + %i, %r
    }
    scf.for %between = %from to %to step %step {
      %a = sve.ld1 %p, %x + %between : !v
      sve.st1 %p, %x + %tile, %a
    }
    scf.for %j = %from to %to step %step {
      %all = sve.ptrue b64
      %a = sve.ld1 %all, %x + %j : !v
      %r = sve.function reciprocal %all, %a : !v
      sve.st1 %all, %x + %j, %r
    } {sve.threads}
  }
  return
}
// CHECK-LABEL:   @pressure
// CHECK-NEXT:      scf.for %tile
// CHECK-COUNT-2:     sve.dup
// CHECK-NEXT:        scf.for %i
// CHECK:               sve.recpe
// CHECK-NEXT:          sve.mls
// CHECK-NEXT:          %[[ORDINARY:.*]] = sve.cmp gt
// CHECK-COUNT-3:       sve.mla merge %[[ORDINARY]],
// CHECK:             scf.for %between
// CHECK-NOT:         sve.dup
// CHECK:             scf.for %j
// CHECK-COUNT-2:       sve.dup

// EXACT-LABEL: @pressure
// EXACT-NOT:     sve.recpe
// EXACT:         %r = sve.div

// -----

// What reads a function waits for it. Inactive lanes keep their meaning.
!v = !sve.vec<f32>
func.func @chain(%x: memref<?xf32>, %at: index, %n: index) {
  %p = sve.whilelt b32 %at, %n
  %a = sve.ld1 %p, %x + %at : !v
  %root = sve.function sqrt %p, %a : !v
  %q = sve.div merge %p, %a, %root : !v
  sve.st1 %p, %x + %at, %q
  return
}
// CHECK-LABEL: @chain
// CHECK:         sve.rsqrte %a
// CHECK:         %root = sve.mla merge
// CHECK:         sve.abs %p, %root
// CHECK:         %q = sve.sel %p, %{{.*}}, %a :

// -----

// The reciprocal of a divisor that stays the same leaves the loop. Integers keep their division.
!v = !sve.vec<f32>
func.func @quotients(%x: memref<?xf32>, %s: f32, %from: index, %to: index, %step: index) {
  %divisor = sve.dup %s : !v
  scf.for %i = %from to %to step %step {
    %p = sve.whilelt b32 %i, %to
    %a = sve.ld1 %p, %x + %i : !v
    %q = sve.div %p, %a, %divisor : !v
    %bits = sve.reinterpret %q : !sve.vec<i32>
    %whole = sve.div %p, %bits, %bits : !sve.vec<i32>
    sve.st1 %p, %x + %i, %whole
  }
  return
}
// CHECK-LABEL: @quotients
// CHECK:         sve.recpe
// CHECK:         scf.for
// CHECK:           %a = sve.ld1
// CHECK-NEXT:      sve.mul %p, %a,
// CHECK-NEXT:      %q = sve.mul
// CHECK:           %whole = sve.div

// EXACT-LABEL: @quotients
// EXACT:         %q = sve.div %p, %a, %divisor
