// RUN: xasc-opt %s -p 'sve-set-chip,asc-generalize,sve-tile{threads=true}' | filecheck %s

// A tile's place is divided out once, and not in each address.
func.func @window(%x: memref<?x?xf32, strided<[?, 1]>>) {
  linalg.exp ins(%x : memref<?x?xf32, strided<[?, 1]>>) outs(%x : memref<?x?xf32, strided<[?, 1]>>)
  return
}
// CHECK-LABEL: @window
// CHECK:         sve.stride %x axis 0
// CHECK:         scf.for %tile
// CHECK:           %first_column{{.*}} = asc.bound
// CHECK:           %first_row{{.*}} = asc.bound
// CHECK-NOT:       {{arith.(rem|div|floordiv)}}
// CHECK:         } {sve.threads}
