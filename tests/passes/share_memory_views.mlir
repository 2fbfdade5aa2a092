// RUN: xasc-opt %s -p 'asc-share-memory{budget=9999 extent=10}' 2>&1 | filecheck %s

!rows = memref<?xf32, #asc.layout<[n] (n:4)>>

// %b takes the place of %a, whose size may be less. The size of %late is not known by then.
// CHECK:     remark: the temporaries take 160 B, with unbounded extents taken as 10
// CHECK:     %a = memref.alloc(%room) : memref<?xf32>
// CHECK-NOT: %b = memref.alloc
// CHECK:     %b_gm = asc.view %a
// CHECK:     %late = memref.alloc(%count)
func.func @views(%x: memref<?xf32>, %m: index, %n: index, %counts: memref<index>) {
  %c0 = arith.constant 0 : index
  %a = memref.alloc(%m) : memref<?x2xf32>
  %a_gm = asc.view %a + %c0 (%m) : !rows
  linalg.copy ins(%a_gm : !rows) outs(%x : memref<?xf32>)
  %b = memref.alloc(%n) : memref<3x?xf32>
  %b_gm = asc.view %b + %c0 (%n) : !rows
  linalg.copy ins(%b_gm : !rows) outs(%x : memref<?xf32>)
  %count = memref.load %counts[] : memref<index>
  %late = memref.alloc(%count) : memref<?x1xf32>
  %late_gm = asc.view %late + %c0 (%count) : !rows
  linalg.copy ins(%late_gm : !rows) outs(%x : memref<?xf32>)
  return
}
