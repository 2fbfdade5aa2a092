// RUN: xasc-opt %s -p sve-compile --print-pipeline | filecheck %s
// CHECK: sve-set-chip,asc-generalize,sve-note-extents,asc-fold-repeats,asc-online-softmax{{.*}},asc-expand-math,asc-fuse,asc-recompute
// CHECK-SAME: sve-tile-mixed{{.*}},asc-skip-masked,asc-bufferize{{.*}},sve-lower-matmul
// CHECK-SAME: sve-tile{tile=0 threads=false},sve-vectorize{{.*}},sve-expand-math{accuracy="default" divide_by_reciprocal=false}{{$}}

// RUN: xasc-opt %s -p 'sve-compile{mix=false recompute=false skip=false flush=32 threads=true tags=true}' --print-pipeline | filecheck %s --check-prefix CHOSEN
// CHOSEN: asc-generalize,sve-note-extents,asc-fold-repeats,asc-expand-math,asc-fuse,asc-bufferize
// CHOSEN-SAME: flush=32 threads=true},sve-tile{tile=0 threads=true}
// CHOSEN-SAME: sve-hint-cache{tags=true prefetch=0}

// RUN: xasc-opt %s -p sve-compile -o %t && xasc-opt %t -p sve-compile | filecheck %s --check-prefix TWICE
// TWICE:     module attributes {sve.chip = "a64fx"}
// TWICE-NOT: linalg
// TWICE:     sve.expa
// TWICE-NOT: linalg
func.func @exp(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = math.exp %x : tensor<?xf32>
  return %y : tensor<?xf32>
}
