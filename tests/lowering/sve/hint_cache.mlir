// RUN: xasc-opt %s -p 'sve-hint-cache{tags=true prefetch=2}' 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix REMARK < %t
// RUN: xasc-opt %s -p 'sve-hint-cache{tags=true}' | filecheck %s --check-prefix TAGS
// RUN: xasc-opt %s -p sve-hint-cache | filecheck %s --check-prefix OFF

// OFF-NOT: {{sve.tag|sve.prefetch}}

// Each row of x streams into y. The weights are large, but the same 4 KiB serve every row.
func.func @scale_rows(%x: memref<?xf32>, %w: memref<?xf32>, %y: memref<?xf32>, %rows: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %c4096 = arith.constant 4096 : index
  %all = sve.ptrue b8
  scf.for %row = %c0 to %rows step %c1 {
    %start = arith.muli %row, %c4096 : index
    scf.for %at = %c0 to %c4096 step %c64 {
      %here = arith.addi %start, %at : index
      %a = sve.ld1 %all, %x + %here : !sve.vec<f32>
      %b = sve.ld1 %all, %w + %at : !sve.vec<f32>
      %c = sve.mul %all, %a, %b : !sve.vec<f32>
      sve.st1 %all, %y + %here, %c
    }
  }
  return
}
// CHECK-LABEL: @scale_rows
// CHECK-DAG:     %x_tagged = sve.tag %x tag 65
// CHECK-DAG:     %y_tagged = sve.tag %y tag 66
// CHECK:         %[[AHEAD:.*]] = arith.addi %{{.*}}, %c512
// CHECK-NEXT:    sve.prefetch l1 load %x_tagged + %[[AHEAD]]
// CHECK-NEXT:    sve.ld1 %all, %x_tagged +
// CHECK-NEXT:    sve.ld1 %all, %w +
// CHECK:         sve.prefetch l1 store %y_tagged + %[[AHEAD]]
// CHECK-NEXT:    sve.st1 %all, %y_tagged +

// Without software prefetch, that of the hardware stays on.
// TAGS-DAG:  sve.tag %x tag 1 :
// TAGS-DAG:  sve.tag %y tag 2 :
// TAGS-NOT:  sve.prefetch

// REMARK:     mlir:44:1: remark: no hints are added, since no loop streams vectors
// REMARK-NOT: remark
func.func @small(%x: memref<1024xf32>, %y: memref<1024xf32>) {
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  %c4096 = arith.constant 4096 : index
  %all = sve.ptrue b8
  scf.for %at = %c0 to %c4096 step %c64 {
    %a = sve.ld1 %all, %x + %at : !sve.vec<f32>
    sve.st1 %all, %y + %at, %a
  }
  return
}
// CHECK-LABEL: @small
// CHECK-NOT:     {{sve.tag|sve.prefetch}}
